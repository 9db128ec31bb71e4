#pragma once

#include "base/files.h"
#include "base/json.h"
#include "device/gpu_profiles.h"

// What `dynotune fit-costs` writes: one card's figures, and the constants that were fitted to it.
namespace dynotune::cuda {

Json costs_to_json(const GpuInfo& gpu);

/// The card that `document` describes. Throws an InputError that names `origin` and the fault.
GpuInfo costs_from_json(const Json& document, const std::string& origin);
GpuInfo read_costs(const fs::path& file);

/// Where the user's cache keeps those of this model of card, under this profile.
fs::path cached_costs_path(const GpuInfo& gpu);
/// `gpu` with the constants from there, if there are any. A file that is unreadable gets a warning.
GpuInfo with_cached_costs(GpuInfo gpu);

}  // namespace dynotune::cuda
