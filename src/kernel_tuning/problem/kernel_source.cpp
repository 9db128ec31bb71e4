#include "kernel_tuning/problem/kernel_source.h"

#include <algorithm>
#include <sstream>

#include "expression/operators.h"
#include "expression/tokens.h"
#include "kernel_tuning/formats/header.h"

namespace dynotune::kernel_tuning {
namespace {

std::string with_values(std::string_view text, const Json& configuration) {
  std::string result;
  while (!text.empty()) {
    const size_t word = std::ranges::find_if_not(text, is_word_letter) - text.begin();
    const std::string part(text.substr(0, std::max<size_t>(word, 1)));
    result += configuration.contains(part) ? macro_body(configuration[part]) : part;
    text.remove_prefix(part.size());
  }
  return result;
}

/// Leaves the line empty, so that the compiler's line numbers stay right.
std::string without_unroll_pragma(const std::string& source, const std::string& factor) {
  std::string kept;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line); kept += '\n') {
    std::string code = line.substr(0, std::min(line.find("//"), line.find("/*")));
    std::erase_if(code, [](char c) { return c == ' ' || c == '\t' || c == '(' || c == ')'; });
    kept += code == "#pragmaunroll" + factor ? line.substr(std::min(line.find('/'), line.size()))
                                             : line;
  }
  return kept;
}

/// Declares the narrow types that parameters name, so that a kernel need not.
std::string type_prelude(Language language, const Json& configuration) {
  std::set<DType> types;
  for (const Json& value : configuration) {
    if (const auto type = element_type_named(python_text(value))) types.insert(type->lane);
  }
  std::string text;
  if (runs_on_host(language)) return text;
  if (language == Language::opencl) {
    for (const auto& [type, bits] : {std::pair(DType::f16, 16), std::pair(DType::f64, 64)}) {
      if (!types.contains(type)) continue;
      text += fmt::format(
          "#ifdef cl_khr_fp{0}\n#pragma OPENCL EXTENSION cl_khr_fp{0} : enable\n#endif\n", bits);
    }
    return text;
  }
  if (types.contains(DType::f16)) text += "#include <cuda_fp16.h>\n";
  if (types.contains(DType::bf16))
    text += "#include <cuda_bf16.h>\ntypedef __nv_bfloat16 bfloat16;\n";
  return text;
}

}  // namespace

Json launch_definitions(const KernelProblem& problem, const Json& configuration) {
  Json definitions = Json::object();
  if (!problem.geometry.follows_kernel_tuner() && !configuration.contains(kBlockSizeNames[0]))
    return definitions;
  const Launch launch = problem.geometry.launch(problem.space.scope(configuration));
  definitions["kernel_tuner"] = 1;
  for (size_t axis = 0; axis < launch.grid.size(); ++axis) {
    definitions[kGridSizeNames[axis]] = launch.grid[axis];
    definitions[kBlockSizeNames[axis]] = launch.block[axis];
  }
  for (const auto& parameter : configuration.items()) definitions.erase(parameter.key());
  return definitions;
}

KernelSource configured_source(const KernelProblem& problem, const Json& configuration) {
  KernelSource source{.text = type_prelude(problem.language, configuration),
                      .kernel_name = with_values(problem.kernel_name, configuration),
                      .file_name = problem.kernel_file.filename(),
                      .options = problem.compiler_options};
  for (std::string& option : source.options) {
    // The whole option, or what follows its last '='.
    const size_t start = option.rfind('=') + 1;
    if (const auto value = configuration.find(option.substr(start)); value != configuration.end())
      option.replace(start, std::string::npos, macro_body(*value));
  }
  std::erase(source.options, "");
  source.include_folders.assign(problem.include_folders.begin(), problem.include_folders.end());

  Json definitions = launch_definitions(problem, configuration);
  definitions.update(configuration);
  std::string body = problem.source;
  for (const auto& [name, value] : definitions.items()) {
    // As in Kernel Tuner: CUDA's pragma wants a constant, and 0 leaves the loop to the compiler.
    const bool is_factor = name.find("loop_unroll_factor") != std::string::npos;
    if (is_factor && value == 0) body = without_unroll_pragma(body, name);
    if (is_factor && problem.language == Language::cuda) {
      source.text += fmt::format("constexpr int {} = {};\n", name, macro_body(value));
    } else {
      source.text += fmt::format("#define {} {}\n", name, macro_body(value));
    }
  }
  // Some drivers cache by the text alone, and would miss an edited header.
  if (!runs_on_host(problem.language)) source.text += fmt::format("// {}\n", problem.source_hash);
  source.text += fmt::format("#line 1 {}\n{}\n", to_text(source.file_name), body);
  return source;
}

}  // namespace dynotune::kernel_tuning
