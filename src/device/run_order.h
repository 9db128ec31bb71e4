#pragma once

#include <utility>

#include "device/capture.h"
#include "device/cuda_handles.h"
#include "device/fork.h"

namespace dynotune::cuda {

/// Lets a stream or the host wait for a context's last run. That run's stream may be gone by then;
/// an event is not. A run that is captured is the caller's to order.
class RunOrder {
 public:
  /// -1 for the CPU, where a run has ended when it returns.
  explicit RunOrder(int ordinal) : ordinal_(ordinal) {}
  RunOrder(const RunOrder&) = delete;
  RunOrder& operator=(const RunOrder&) = delete;
  ~RunOrder() {
    if (is_pending_ && !is_lost_to_fork()) (void)CUDA_DRIVER(cuEventSynchronize)(event_.get());
  }

  void wait_for_last_run(void* stream) const {
    if (!is_pending_ || is_capturing(ordinal_, stream)) return;
    const ContextScope scope(ordinal_);
    CUDA_CALL(cuStreamWaitEvent, static_cast<CUstream>(stream), event_.get(), 0);
  }

  void wait_on_host() {
    if (!std::exchange(is_pending_, false)) return;
    const ContextScope scope(ordinal_);
    CUDA_CALL(cuEventSynchronize, event_.get());
  }

  void note_queued(void* stream) {
    if (ordinal_ < 0 || is_capturing(ordinal_, stream)) return;
    const ContextScope scope(ordinal_);
    if (!event_) event_ = make_event(false);
    CUDA_CALL(cuEventRecord, event_.get(), static_cast<CUstream>(stream));
    is_pending_ = true;
  }

  void note_ended() { is_pending_ = false; }

 private:
  int ordinal_;
  Event event_;
  bool is_pending_ = false;
};

}  // namespace dynotune::cuda
