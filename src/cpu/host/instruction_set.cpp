#include "cpu/host/instruction_set.h"

#include <fstream>

namespace dynotune::cpu {
namespace {

InstructionSet detect_instruction_set() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("x86-64-v4"))
    return {"x86-64-v4", 512, 32, __builtin_cpu_supports("avx512vnni") != 0};
  if (__builtin_cpu_supports("x86-64-v3")) return {"x86-64-v3", 256, 16};
  return {__builtin_cpu_supports("x86-64-v2") ? "x86-64-v2" : "x86-64", 128, 16};
#elif defined(__aarch64__)
  return {"armv8-a", 128, 32};
#else
#error "The CPU back end knows x86-64 and AArch64."
#endif
}

}  // namespace

const InstructionSet& host_instruction_set() {
  static const InstructionSet kHost = detect_instruction_set();
  return kHost;
}

std::string host_processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return {};
}

}  // namespace dynotune::cpu
