#include "kernel_tuning/devices/cuda_compiler.h"

#include <cxxabi.h>

#include <algorithm>
#include <sstream>

#include "base/text.h"
#include "device/cuda_headers.h"
#include "device/nvrtc.h"

namespace dynotune::kernel_tuning {
namespace {

/// Kernel Tuner's users write options for nvcc. Those for its host side mean nothing here, and the
/// architecture is always the device's.
std::vector<std::string> nvrtc_options(const std::vector<std::string>& given) {
  static const std::set<std::string> ignored_with_value{
      "-arch",      "--gpu-architecture", "-code", "-gencode",
      "-Xcompiler", "--compiler-options", "-ccbin"};
  static const std::set<std::string> ignored{"-O0",
                                             "-O1",
                                             "-O2",
                                             "-O3",
                                             "-g",
                                             "-m64",
                                             "--expt-relaxed-constexpr",
                                             "--expt-extended-lambda",
                                             "--extended-lambda"};
  std::vector<std::string> words;
  for (const std::string& option : given) {
    std::istringstream parts(option);
    if (option.starts_with("-D")) words.push_back(option);
    for (std::string word; !option.starts_with("-D") && parts >> word;) words.push_back(word);
  }
  std::vector<std::string> options;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string name = words[i].substr(0, words[i].find('='));
    if (ignored_with_value.contains(name)) {
      if (name == words[i]) ++i;
    } else if ((words[i] == "-Xptxas" || words[i] == "--ptxas-options") && i + 1 < words.size()) {
      options.push_back("--ptxas-options=" + words[++i]);
    } else if (!ignored.contains(name)) {
      options.push_back(words[i]);
    }
  }
  return options;
}

/// Over the kernel and the functions that it calls, which the log lists after it.
double spilled_bytes(const std::string& log, const std::string& entry) {
  const size_t first = log.find("Function properties for " + entry + "\n");
  const size_t end = log.find("Compiling entry function", first);
  double bytes = 0;
  for (size_t at = first; (at = log.find(" bytes spill stores", at)) < end; ++at)
    bytes += std::strtod(&log[log.rfind(' ', at - 1)], nullptr);
  return bytes;
}

}  // namespace

Binary compile_for_cuda(const KernelSource& source, const std::string& architecture) {
  std::vector<std::string> options = nvrtc_options(source.options);
  // NVRTC's cache would start the driver in every compiler process, and loses ptxas's report.
  options.insert(options.end(), {"--gpu-architecture=" + architecture, "--no-cache",
                                 "--ptxas-options=-v", "--device-as-default-execution-space"});
  for (const std::string& folder : source.include_folders) options.push_back("-I" + folder);
  std::ranges::copy(cuda::cuda_header_options(), std::back_inserter(options));
  try {
    cuda::Compilation compiled =
        cuda::compile_cuda(source.text, options, {source.kernel_name}, source.file_name);
    const std::string& entry = compiled.lowered_names.at(0);
    return {
        std::move(compiled.cubin), entry, {{"spill_bytes", spilled_bytes(compiled.log, entry)}}};
  } catch (const cuda::CompileError& error) {
    throw CompileFailure(error.what());
  }
}

Signature cuda_signature(const KernelSource& source, const std::string& architecture) {
  compile_for_cuda(source, architecture);
  // The name of a template's instance spells the type, even that of an extern "C" kernel.
  KernelSource probe = source;
  probe.text += "\ntemplate <class> __global__ void dynotune_signature() {}\n";
  probe.kernel_name = fmt::format("dynotune_signature<decltype(&{})>", source.kernel_name);
  const std::unique_ptr<char, void (*)(void*)> spelled(
      abi::__cxa_demangle(compile_for_cuda(probe, architecture).entry.c_str(), nullptr, nullptr,
                          nullptr),
      std::free);
  constexpr std::string_view kLead = "<void (*)";
  const std::string_view name = spelled ? spelled.get() : "";
  const size_t lead = name.find(kLead);
  if (lead == std::string_view::npos) return std::nullopt;
  return items_in_brackets(name.substr(lead + kLead.size()));
}

}  // namespace dynotune::kernel_tuning
