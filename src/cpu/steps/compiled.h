#pragma once

#include "codegen/source_writer.h"
#include "cpu/steps/call.h"
#include "plan/emitter.h"

namespace dynotune::cpu {

/// A generated kernel that needs InstructionSet::has_vnni. As with a library's step, a machine that
/// lacks it rebuilds the plan.
inline constexpr std::string_view kVnniStep = "vnni";

/// The frame of a generated kernel.
struct CompiledWork {
  /// Independent parts, which threads share in runs.
  std::int64_t items = 1;
  /// In all, roughly.
  double operations = 0;
  /// Source that comes before the kernel.
  std::string helpers;
  std::string_view kind = kKernelStep;
};

/// The width of the vectors that generated code uses.
int choose_vector_bits(Choices& choices);

/// Adds a step that runs what `writer` has printed, which does items `first` to `last - 1`.
void emit_compiled(codegen::SourceWriter& writer, const CompiledWork& work, Emitter& emitter);

std::unique_ptr<Call> make_compiled_call(const Plan& plan, const Step& step, const Team& team);

}  // namespace dynotune::cpu
