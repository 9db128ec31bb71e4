#include "device/cost_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "device/gpu_costs.h"

namespace dynotune::cuda {
namespace {

constexpr const char* kCostsKey = "dynotune_costs";
constexpr int kCostsFormat = 1;

double number_within(const Json& table, const std::string& name, double low, double high,
                     const std::string& origin) {
  const Json value = table.value(name, Json());
  if (!value.is_number() || value < low || value > high) {
    fail<InputError>("'{}' in '{}' must be a number from {} to {}, not {:.40}", name, origin, low,
                     high, to_text(value));
  }
  return value;
}

}  // namespace

Json costs_to_json(const GpuInfo& gpu) {
  const GpuCosts costs = costs_of(gpu);
  Json document{{kCostsKey, kCostsFormat},
                {"card", gpu.name},
                {"capability", gpu.capability},
                {"multiprocessors", gpu.multiprocessors},
                {"l2_bytes", gpu.l2_bytes}};
  if (gpu.own_capability > 0) document["own_capability"] = gpu.own_capability;
  for (const CostConstant& each : cost_constants())
    document["constants"][std::string(each.name)] =
        std::stod(fmt::format("{:.4g}", costs.*each.member));
  return document;
}

GpuInfo costs_from_json(const Json& document, const std::string& origin) {
  if (!document.is_object() || !document.value(kCostsKey, Json()).is_number_integer())
    fail<InputError>("'{}' is not a file of `dynotune fit-costs`", origin);
  if (document[kCostsKey] > kCostsFormat) {
    fail<InputError>("'{}' has format {}; this Dynotune reads up to {}", origin,
                     to_text(document[kCostsKey]), kCostsFormat);
  }
  if (!document.value("card", Json()).is_string() ||
      !document.value("constants", Json()).is_object())
    fail<InputError>("'{}' lacks its 'card' or its 'constants'", origin);
  const auto count = [&](const char* name, double low, double high) {
    return static_cast<int>(number_within(document, name, low, high, origin));
  };
  GpuInfo gpu = typical_gpu(count("capability", 80, 999));
  gpu.name = document["card"];
  gpu.multiprocessors = count("multiprocessors", 1, 4096);
  gpu.l2_bytes = count("l2_bytes", 1, 2e9);
  if (document.contains("own_capability")) gpu.own_capability = count("own_capability", 80, 999);

  GpuCosts costs = costs_of(gpu);
  const std::span<const CostConstant> known = cost_constants();
  for (const auto& item : document["constants"].items()) {
    const auto constant = std::ranges::find(known, item.key(), &CostConstant::name);
    if (constant == known.end())
      fail<InputError>("'{}' has an unknown constant, '{:.40}'", origin, item.key());
    costs.*constant->member = number_within(document["constants"], item.key(), 1e-6, 1e12, origin);
  }
  gpu.fitted_costs = std::make_shared<const GpuCosts>(costs);
  return gpu;
}

GpuInfo read_costs(const fs::path& file) {
  return costs_from_json(parse_json(read_file(file), file.string()), file.string());
}

fs::path cached_costs_path(const GpuInfo& gpu) {
  return cache_folder("costs") /
         fmt::format("{}-{:.12}.json", gpu.profile(),
                     content_hash(fmt::format("{} {}", gpu.name, gpu.multiprocessors)));
}

GpuInfo with_cached_costs(GpuInfo gpu) {
  const fs::path file = cached_costs_path(gpu);
  std::error_code ignored;
  if (!fs::exists(file, ignored)) return gpu;
  try {
    gpu.fitted_costs = read_costs(file).fitted_costs;
  } catch (const InputError& error) {
    log_warning("{}. The built-in costs are used until `dynotune fit-costs` is run again.",
                error.what());
  }
  return gpu;
}

}  // namespace dynotune::cuda
