#include <algorithm>
#include <fstream>
#include <sstream>

#include "base/process.h"
#include "base/text.h"
#include "kernel_tuning/modules/host/host.h"

namespace dynotune::kernel_tuning::host {
namespace {

struct Directives {
  const char* sentinel;
  const char* gnu_flag;
  const char* nvidia_flag;
};
constexpr std::array<Directives, 2> kDirectives{
    {{"omp", "-fopenmp", "-mp"}, {"acc", "-fopenacc", "-acc"}}};

/// The options, and the flag for each kind of directive in the source unless they speak of it.
std::vector<std::string> with_directive_flags(const std::string& program,
                                              const KernelSource& source) {
  std::vector<std::string> options;
  for (const std::string& option : source.options) {
    std::istringstream words(option);
    if (option.starts_with("-D")) options.push_back(option);
    for (std::string word; !option.starts_with("-D") && words >> word;) options.push_back(word);
  }
  const std::string text = lower_case(source.text);
  for (const Directives& kind : kDirectives) {
    const auto is_used = [&](const char* lead) {
      return text.find(std::string(lead) + kind.sentinel) != std::string::npos;
    };
    const auto is_given = [&](const std::string& option) {
      return option.find(kind.gnu_flag + 2) != std::string::npos ||
             option.starts_with(kind.nvidia_flag);
    };
    if ((!is_used("pragma ") && !is_used("!$")) || std::ranges::any_of(options, is_given)) continue;
    const bool is_nvidias = program.starts_with("nv") || program.starts_with("pg");
    options.push_back(program == "nvcc" ? std::string("-Xcompiler=") + kind.gnu_flag
                      : is_nvidias      ? kind.nvidia_flag
                                        : kind.gnu_flag);
  }
  return options;
}

/// Fortran's suffix tells the source form, and in capitals asks for the preprocessor.
std::string suffix_for(Language language, const std::string& program, const fs::path& file) {
  if (program == "nvcc") return ".cu";
  if (language != Language::fortran) return language == Language::c ? ".c" : ".cpp";
  const std::string given = lower_case(file.extension().string());
  return given == ".f" || given == ".for" ? ".F" : ".F90";
}

}  // namespace

Binary compile_function(Language language, const std::string& compiler,
                        const KernelSource& source) {
  const std::string program = fs::path(compiler).filename();
  const TemporaryFolder folder;
  const fs::path file = folder / ("function" + suffix_for(language, program, source.file_name));
  std::string text = source.text;
  if (language != Language::fortran) {
    // Through a pointer, so that C++ names, templates and static functions are all found.
    text += fmt::format("\n__attribute__((visibility(\"default\"))) void* {} = (void*)&{};\n",
                        kEntryPointer, source.kernel_name);
  }
  std::ofstream(file) << text;

  const fs::path library = folder / "function.so";
  ProcessSpec spec{.argv = {compiler, "-shared", program == "nvcc" ? "-Xcompiler=-fPIC" : "-fPIC",
                            file, "-o", library}};
  for (const std::string& path : source.include_folders) spec.argv.push_back("-I" + path);
  for (const std::string& option : with_directive_flags(program, source))
    spec.argv.push_back(option.starts_with("-L") && option.size() > 2
                            ? "-L" + fs::absolute(option.substr(2)).string()
                            : option);
  if (language == Language::c) spec.argv.emplace_back("-lm");
  if (source.text.find("CL/cl.h") != std::string::npos) spec.argv.emplace_back("-lOpenCL");
  // A Fortran compiler leaves its module files in the working folder.
  if (language == Language::fortran) spec.folder = folder.path();

  const ProcessResult result = run_process(spec);
  if (!result.succeeded())
    fail<CompileFailure>("{}{}{} {}", result.output, result.errors, program, result.ending());
  return {.code = read_file(library), .entry = to_text(convention_of(language, source))};
}

}  // namespace dynotune::kernel_tuning::host
