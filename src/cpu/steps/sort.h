#pragma once

#include "cpu/steps/call.h"
#include "plan/emitter.h"

namespace dynotune::cpu {

/// Adds a step of precompiled code, if `kernel` is an ir::Sort.
bool emit_if_sort(const ir::Kernel& kernel, Emitter& emitter);

std::unique_ptr<Call> make_sort_call(const Plan& plan, const Step& step, const Team& team);

}  // namespace dynotune::cpu
