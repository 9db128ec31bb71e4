#include "kernel_tuning/problem/reference_kernel.h"

#include "expression/tokens.h"
#include "kernel_tuning/problem/baseline.h"

namespace dynotune::kernel_tuning {
namespace {

Json json_or_null(const Field& field) { return field ? field.json() : Json(); }

ProblemFile reference_file(ProblemFile file, const Field& reference) {
  const Field tuned = file.kernel();
  Json kernel{{"Language", tuned["Language"].json()}};
  for (const char* key : {"KernelName", "KernelFile", "CompilerOptions", "SharedMemory",
                          "LocalSize", "GlobalSize", "GlobalSizeType"})
    kernel[key] = json_or_null(reference[key] ? reference[key] : tuned[key]);
  // A grid of its own owes nothing to how the tuned kernel divides its work.
  const bool has_own_grid = reference["ProblemSize"] || reference["GlobalSize"];
  for (const char* key : {"ProblemSize", "GridDivX", "GridDivY", "GridDivZ"})
    kernel[key] = json_or_null(reference[key] || has_own_grid ? reference[key] : tuned[key]);

  Json document = Json::object();
  document["ConfigurationSpace"] = file.top()["ConfigurationSpace"].json();
  document["Dynotune"]["Constants"] = ConfigurationSpace(file).constants;
  for (Json& constant : document["Dynotune"]["Constants"]) {
    // Text would be read as an expression again.
    if (constant.is_string()) constant = to_text(constant);
  }
  document["KernelSpecification"] = std::move(kernel);
  file.document = std::move(document);
  file.name += " (its ReferenceKernel)";
  return file;
}

}  // namespace

ReferenceKernel::ReferenceKernel(const KernelProblem& tuned, const Field& field)
    : kernel(reference_file(tuned.file, field)), tolerance(field) {
  if (!tuned.references.empty()) field.reject("give this or ReferenceArguments, not both");
  for (const auto& [name, value] : field["Parameters"].members()) {
    if (!is_identifier(name)) value.reject("a parameter's name must be an identifier");
    parameters[name] = value.json();
  }
}

Json ReferenceKernel::configuration(const KernelProblem& tuned) const {
  const Space space = tuned.space.space();
  const std::vector<Point> widest = baseline_candidates(tuned, 1);
  Json values = space.values_of(widest.empty() ? space.default_point() : widest[0]);
  values.update(parameters);
  return values;
}

}  // namespace dynotune::kernel_tuning
