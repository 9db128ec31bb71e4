#pragma once

#include <functional>

#include "device/cuda_driver.h"

// While any stream is being captured, CUDA forbids waiting for the whole device: both the wait and
// the capture fail, whichever threads they are on.
namespace dynotune::cuda {

/// Calls its argument while the host's other threads are kept from waiting for the device.
using CaptureWrapper = void(const std::function<void()>& capture);

/// While one lives, this thread's captures go through `wrapper`.
class CaptureShield {
 public:
  explicit CaptureShield(CaptureWrapper* wrapper);
  CaptureShield(const CaptureShield&) = delete;
  CaptureShield& operator=(const CaptureShield&) = delete;
  ~CaptureShield();

 private:
  CaptureWrapper* outer_;
};

/// Calls `capture` behind this thread's shield, and never during synchronize_device.
void capture_shielded(const std::function<void()>& capture);

bool is_capturing(int ordinal, void* stream);

/// While one lives, this thread may allocate and load kernels although it is capturing.
class RelaxedCapture {
 public:
  RelaxedCapture();
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  CUstreamCaptureMode other_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Waits for every stream of the GPU's primary context.
void synchronize_device(int ordinal);

}  // namespace dynotune::cuda
