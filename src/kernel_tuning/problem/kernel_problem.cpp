#include "kernel_tuning/problem/kernel_problem.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "expression/operators.h"
#include "kernel_tuning/problem/includes.h"
#include "kernel_tuning/problem/reference_kernel.h"

namespace dynotune::kernel_tuning {
namespace {

Language read_language(const Field& kernel) {
  kernel.json();
  return static_cast<Language>(
      kernel["Language"].choice({"CUDA", "OpenCL", "C", "C++", "Fortran"}));
}

void read_compiler_options(KernelProblem& problem) {
  problem.include_folders = {problem.kernel_file.parent_path()};
  const std::vector<std::string> given = problem.file.kernel()["CompilerOptions"].texts();
  for (size_t i = 0; i < given.size(); ++i) {
    std::string option(trimmed(given[i]));
    // NVRTC takes an option and its value as one word.
    if ((option == "-I" || option == "-D") && i + 1 < given.size()) option += given[++i];
    if (option.starts_with("--include-path=")) option.replace(0, option.find('=') + 1, "-I");
    if (!option.starts_with("-I")) {
      if (!option.empty()) problem.compiler_options.push_back(option);
    } else if (const auto folder = problem.file.find(trimmed(option.substr(2)))) {
      problem.include_folders.push_back(*folder);
    }
  }
  // Kernel Tuner's compilers search the working folder.
  problem.include_folders.push_back(problem.file.root /
                                    problem.file.working_folder.relative_path());
}

void read_arguments(KernelProblem& problem) {
  const std::vector<Field> fields = problem.file.kernel()["Arguments"].items();
  const bool marks_outputs =
      std::ranges::any_of(fields, [](const Field& field) { return field["Output"].flag(); });
  const Argument::Context context{
      .file = problem.file,
      .space = problem.space,
      .normal_randoms = problem.geometry.follows_kernel_tuner(),
      .access = marks_outputs ? Argument::Access::read_only : Argument::Access::read_write};
  for (const Field& field : fields) {
    Argument argument(field, problem.arguments.size(), context);
    if (std::ranges::count(problem.arguments, argument.name, &Argument::name) > 0)
      argument.name += fmt::format("#{}", problem.arguments.size());
    problem.arguments.push_back(std::move(argument));
  }
  for (const Field& field : problem.file.kernel()["ReferenceArguments"].items()) {
    const Reference& reference = problem.references.emplace_back(field, problem.arguments, context);
    Argument& target = problem.arguments[reference.target];
    if (!target.is_output()) target.access = Argument::Access::read_write;
  }
}

/// Some OpenCL drivers crash on a program without one.
void require_a_kernel(const KernelProblem& problem) {
  const auto has_keyword = [](const std::string& text) {
    return text.find("kernel") != std::string::npos;
  };
  const auto file_has_keyword = [&](const fs::path& path) {
    return has_keyword(plain_text(read_file(path)));
  };
  if (std::ranges::any_of(problem.compiler_options, has_keyword) ||
      std::ranges::any_of(problem.source_files(), file_has_keyword))
    return;
  problem.file.kernel()["KernelFile"].reject(
      fmt::format("'{}' defines no kernel: '{}' must be declared __kernel",
                  problem.kernel_file.filename().string(), problem.kernel_name));
}

bool names_a_real_type(const Json& value) {
  const auto type = element_type_named(python_text(value));
  return type && is_float(type->lane);
}

}  // namespace

KernelProblem::KernelProblem(ProblemFile problem_file)
    : file(std::move(problem_file)),
      space(file),
      language(read_language(file.kernel())),
      kernel_name(trimmed(file.kernel()["KernelName"].text())),
      geometry(file.kernel(), language, space.scope()) {
  read_arguments(*this);
  kernel_file = file.locate(file.kernel()["KernelFile"]);
  source = plain_text(read_file(kernel_file));
  read_compiler_options(*this);
  if (language == Language::opencl) require_a_kernel(*this);
  source_hash = hash_of_files(source_files());
  if (const Field reference = file.extension()["ReferenceKernel"])
    reference_kernel = std::make_shared<ReferenceKernel>(*this, reference);
}

DeviceChoice KernelProblem::device_choice() const {
  const Field wanted = file.kernel()["Device"];
  return {language, wanted ? wanted.json() : Json(), file.extension()["Compiler"].text_or("")};
}

std::vector<fs::path> KernelProblem::source_files() const {
  std::vector<std::string> macro_values = compiler_options;
  for (const Parameter& parameter : space.parameters) {
    for (const Json& value : parameter.values) {
      if (value.is_string()) macro_values.push_back(value);
    }
  }
  return with_includes(kernel_file, include_folders, macro_values);
}

std::vector<fs::path> KernelProblem::data_files() const {
  std::vector<fs::path> files;
  files.reserve(arguments.size() + references.size());
  for (const Argument& argument : arguments) files.push_back(argument.fill.file());
  for (const Reference& reference : references) files.push_back(reference.fill.file());
  std::erase(files, fs::path());
  return files;
}

std::vector<fs::path> KernelProblem::input_files() const {
  std::vector<fs::path> files = source_files();
  std::ranges::copy(data_files(), std::back_inserter(files));
  if (reference_kernel)
    std::ranges::copy(reference_kernel->kernel.source_files(), std::back_inserter(files));
  return files;
}

std::vector<size_t> KernelProblem::checked_outputs() const {
  std::vector<size_t> outputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool has_reference = std::ranges::count(references, i, &Reference::target) > 0;
    if (references.empty() ? arguments[i].is_output() : has_reference) outputs.push_back(i);
  }
  return outputs;
}

std::vector<std::vector<int>> KernelProblem::precisions() const {
  std::vector<std::vector<int>> precisions;
  for (const Parameter& parameter : space.parameters) {
    const bool has_types = std::ranges::all_of(parameter.values, names_a_real_type);
    Json scope = space.scope();
    std::vector<int>& row = precisions.emplace_back();
    for (const Json& value : parameter.values) {
      scope[parameter.name] = value;
      int precision = has_types ? element_type_named(python_text(value))->precision() : 0;
      for (const Argument& argument : arguments) {
        if (argument.type_parameters().contains(parameter.name))
          precision += argument.type(scope).precision();
      }
      row.push_back(precision);
    }
  }
  return precisions;
}

bool KernelProblem::has_mixed_precision() const {
  return std::ranges::any_of(precisions(), [](const std::vector<int>& row) {
    return std::ranges::min(row) != std::ranges::max(row);
  });
}

}  // namespace dynotune::kernel_tuning
