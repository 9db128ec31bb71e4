#include "kernel_tuning/problem/known_keys.h"

#include <map>

#include "base/error.h"
#include "base/nearest_name.h"
#include "base/text.h"

namespace dynotune::kernel_tuning {
namespace {

/// By the key that holds them. Those that we have no use for are here too.
const std::map<std::string, std::vector<std::string_view>> kKeysBySection{
    {"$",
     {"$schema", "General", "ConfigurationSpace", "KernelSpecification", "Search", "Budget",
      "Dynotune"}},
    {"General",
     {"BenchmarkName", "FormatVersion", "LoggingLevel", "TimeUnit", "OutputFile", "OutputFormat"}},
    {"ConfigurationSpace", {"TuningParameters", "Conditions"}},
    {"TuningParameters", {"Name", "Type", "Values", "Default"}},
    {"Conditions", {"Expression", "Parameters"}},
    {"KernelSpecification",
     {"Language", "KernelName", "KernelFile", "CompilerOptions", "Device", "Profiling",
      "SimulationInput", "ProblemSize", "GridDivX", "GridDivY", "GridDivZ", "GlobalSize",
      "GlobalSizeType", "LocalSize", "SharedMemory", "Arguments", "ReferenceArguments"}},
    {"Device", {"PlatformId", "DeviceId", "Name"}},
    {"GlobalSize", {"X", "Y", "Z"}},
    {"LocalSize", {"X", "Y", "Z"}},
    {"Arguments",
     {"Name", "Type", "TypeSize", "Size", "MemoryType", "MemType", "AccessType", "Output",
      "FillType", "FillValue", "DataSource", "RandomSeed"}},
    {"ReferenceArguments",
     {"Name", "TargetName", "Size", "FillType", "FillValue", "DataSource", "RandomSeed",
      "ValidationMethod", "ValidationThreshold"}},
    {"Search", {"Name", "Attributes"}},
    {"Budget", {"Type", "BudgetValue"}},
    {"Dynotune",
     {"Constants", "Metrics", "Minimize", "Maximize", "Limits", "MaxError", "Sources", "Compiler",
      "ReferenceKernel"}},
    {"ReferenceKernel",
     {"KernelName", "KernelFile", "CompilerOptions", "SharedMemory", "LocalSize", "GlobalSize",
      "GlobalSizeType", "ProblemSize", "GridDivX", "GridDivY", "GridDivZ", "Parameters",
      "ValidationMethod", "ValidationThreshold"}}};

/// The sections in which `key` would be right.
std::vector<std::string> homes_of(const std::string& key) {
  std::vector<std::string> homes;
  for (const auto& [section, keys] : kKeysBySection) {
    // A reference kernel only borrows its keys.
    if (section != "ReferenceKernel" && lower_case(nearest_name(key, keys)) == lower_case(key))
      homes.push_back(section == "$" ? "the top level" : section);
  }
  return homes;
}

void add_unknown(const Json& json, const std::string& section, const std::string& path,
                 std::vector<std::string>& lines) {
  for (size_t at = 0; json.is_array() && at < json.size(); ++at)
    add_unknown(json[at], section, fmt::format("{}[{}]", path, at), lines);
  if (!json.is_object()) return;
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    const std::string nearest = nearest_name(key, kKeysBySection.at(section));
    if (lower_case(nearest) == lower_case(key)) {
      if (kKeysBySection.contains(nearest))
        add_unknown(value, nearest, fmt::format("{}.{}", path, nearest), lines);
      continue;
    }
    const std::vector<std::string> homes = homes_of(key);
    lines.push_back(fmt::format("{}: the unknown key {:.60} is ignored; {}", path, to_text(key),
                                homes.size() == 1 ? "it belongs in " + homes[0]
                                                  : "the nearest known is " + to_text(nearest)));
  }
}

}  // namespace

std::vector<std::string> unknown_keys(const Json& document) {
  std::vector<std::string> lines;
  add_unknown(document, "$", "$", lines);
  return lines;
}

}  // namespace dynotune::kernel_tuning
