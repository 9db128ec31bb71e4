#include "device/capture.h"

#include <mutex>
#include <utility>

namespace dynotune::cuda {
namespace {

thread_local CaptureWrapper* capture_wrapper = nullptr;
std::mutex capture_mutex;

}  // namespace

CaptureShield::CaptureShield(CaptureWrapper* wrapper)
    : outer_(std::exchange(capture_wrapper, wrapper)) {}

CaptureShield::~CaptureShield() { capture_wrapper = outer_; }

void capture_shielded(const std::function<void()>& capture) {
  const auto in_turn = [&] {
    const std::scoped_lock lock(capture_mutex);
    capture();
  };
  capture_wrapper != nullptr ? capture_wrapper(in_turn) : in_turn();
}

bool is_capturing(int ordinal, void* stream) {
  // The legacy stream cannot be captured, and asking about it fails while another is.
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return false;
  const ContextScope scope(ordinal);
  CUstreamCaptureStatus status{};
  CUDA_CALL(cuStreamIsCapturing, static_cast<CUstream>(stream), &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

RelaxedCapture::RelaxedCapture() { CUDA_CALL(cuThreadExchangeStreamCaptureMode, &other_mode_); }

RelaxedCapture::~RelaxedCapture() { CUDA_DRIVER(cuThreadExchangeStreamCaptureMode)(&other_mode_); }

void synchronize_device(int ordinal) {
  const ContextScope scope(ordinal);
  const std::scoped_lock lock(capture_mutex);
  CUDA_CALL(cuCtxSynchronize);
}

}  // namespace dynotune::cuda
