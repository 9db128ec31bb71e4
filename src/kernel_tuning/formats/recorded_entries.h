#pragma once

#include "expression/field.h"
#include "kernel_tuning/formats/recorded.h"

namespace dynotune::kernel_tuning {

struct RecordedEntry {
  /// An object that has the parameters' values: in the document, or else `gathered`.
  const Json* configuration;
  Outcome outcome;
  std::shared_ptr<const Json> gathered;
};

// All also note in `recording` the parameters, with any declared values, and the units.
std::vector<RecordedEntry> read_cache_entries(const Field& root, Recording& recording);
std::vector<RecordedEntry> read_t4_entries(const Field& root, Recording& recording);
std::vector<RecordedEntry> read_ktt_entries(const Field& root, Recording& recording);

}  // namespace dynotune::kernel_tuning
