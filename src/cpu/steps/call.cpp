#include "cpu/steps/call.h"

#include "base/error.h"
#include "cpu/onednn/library.h"
#include "cpu/steps/compiled.h"
#include "cpu/steps/evaluated.h"
#include "cpu/steps/sort.h"
#include "cpu/steps/strided_copy.h"

namespace dynotune::cpu {

std::unique_ptr<Call> make_call(const Plan& plan, const Step& step, const Team& team) {
  if (step.kind == kOneDnnStep) return onednn().make_call(plan, step, team);
  if (step.kind == kVnniStep) return make_compiled_call(plan, step, team);
  const std::string by = step.kind == kKernelStep ? step.parameters.value("by", "") : "";
  if (by == "code") return make_compiled_call(plan, step, team);
  if (by == "evaluator") return make_evaluated_call(plan, step, team);
  if (by == "copy") return make_copy_call(plan, step, team);
  if (by == "sort") return make_sort_call(plan, step, team);
  fail<InputError>("the CPU cannot run this plan's step of kind '{}'", step.kind);
}

}  // namespace dynotune::cpu
