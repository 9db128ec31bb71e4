#pragma once

#include <string>

namespace dynotune::cpu {

/// A family of processors that can run the same machine code.
struct InstructionSet {
  std::string name;  ///< as the compiler's -march takes it
  int vector_bits = 128;
  int vector_registers = 16;
  /// AVX-512's products of four codes. It is no part of the family, so only steps that name it
  /// may use it.
  bool has_vnni = false;
};

const InstructionSet& host_instruction_set();

/// As its maker sells it; empty where Linux does not say.
std::string host_processor_name();

}  // namespace dynotune::cpu
