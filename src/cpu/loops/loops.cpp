#include "cpu/loops/loops.h"

#include "cpu/host/compiler.h"
#include "cpu/loops/loop_nest.h"
#include "cpu/loops/reshape_loops.h"
#include "cpu/steps/evaluated.h"
#include "cpu/steps/sort.h"
#include "cpu/steps/strided_copy.h"

namespace dynotune::cpu {
namespace {

const Knob kEvaluateBelow({
    .name = "cpu:evaluate_below",
    .values = {"16384", "0"},
    .help = "A loop of fewer operations than this runs in the evaluator, which saves a compiler "
            "run but takes some nanoseconds an operation.",
});

// A setup step runs once, so the evaluator may take about as long as a compiler run would.
constexpr double kMostEvaluatedAtSetup = 1 << 21;
constexpr double kFewestWorthCompiling = 256;

}  // namespace

bool is_left_to_evaluator(const ir::Kernel& kernel, const std::vector<ir::Buffer>& buffers,
                          Choices& choices) {
  const double operations = count_operations(kernel);
  const bool is_small = buffers[kernel.buffer].is_constant()
                            ? operations < kMostEvaluatedAtSetup
                            : operations < std::stoi(kEvaluateBelow.fallback()) &&
                                  operations < choices.number(kEvaluateBelow);
  return is_small || !has_host_compiler();
}

void emit_loop(const ir::Kernel& kernel, Emitter& emitter, bool runs_often) {
  if (element_count(kernel.domain) == 0 || kernel.steps == 0) return;
  if (emit_if_sort(kernel, emitter)) return;
  const ir::Kernel merged = merge_axes(kernel);
  if (emit_if_copy(merged, emitter)) return;
  const bool repays_compiling = runs_often && has_host_compiler() &&
                                !emitter.buffers()[kernel.buffer].is_constant() &&
                                count_operations(kernel) > kFewestWorthCompiling;
  if (!repays_compiling && is_left_to_evaluator(kernel, emitter.buffers(), emitter.choices())) {
    return emit_evaluated(kernel, emitter);
  }
  emit_loop_nest(merged, emitter);
}

}  // namespace dynotune::cpu
