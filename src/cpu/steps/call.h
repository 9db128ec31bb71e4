#pragma once

#include <memory>

#include "cpu/host/team.h"
#include "plan/plan.h"

namespace dynotune::cpu {

/// A step, ready to run. One thread uses it at a time.
class Call {
 public:
  virtual ~Call() = default;
  /// `arguments` has the address of each of the step's.
  virtual void run(void* const* arguments) = 0;
};

/// A step of kKernelStep says in its parameter "by" what runs it: generated code, the evaluator, or
/// a precompiled copy or sort.
std::unique_ptr<Call> make_call(const Plan& plan, const Step& step, const Team& team);

}  // namespace dynotune::cpu
