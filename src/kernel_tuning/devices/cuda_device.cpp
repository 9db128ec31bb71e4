#include "base/text.h"
#include "device/nvrtc.h"
#include "kernel_tuning/devices/cuda_compiler.h"
#include "kernel_tuning/devices/cuda_kernel.h"

namespace dynotune::kernel_tuning {
namespace {

constexpr int kCudaThreadsPerBlock = 1024;

class CudaDevice : public Device {
 public:
  CudaDevice(int ordinal, const cuda::GpuInfo& gpu) : ordinal_(ordinal), context_(ordinal) {
    cache_bytes_ = gpu.l2_bytes;
    facts_ = {.name = gpu.name,
              .card = gpu.uuid,
              .compiler = "NVRTC " + cuda::nvrtc_version(),
              .architecture = gpu.architecture(),
              .max_threads_per_block = kCudaThreadsPerBlock};
  }

  const DeviceFacts& facts() const override { return facts_; }

  Binary compile(const KernelSource& source) override {
    return compile_for_cuda(source, facts_.architecture);
  }

  Signature signature(const KernelSource& source) override {
    return cuda_signature(source, facts_.architecture);
  }

  std::unique_ptr<Kernel> load(const Binary& binary) override {
    return load_cuda_kernel(ordinal_, stream_.get(), binary);
  }

  std::unique_ptr<Buffer> allocate(std::int64_t bytes, std::int64_t margin) override {
    return std::make_unique<CudaBuffer>(ordinal_, stream_.get(), bytes, margin);
  }

  void flush_cache() override {
    const size_t bytes = 2 * cache_bytes_;
    if (!scratch_) scratch_ = cuda::allocate(ordinal_, bytes);
    CUDA_CALL(cuMemsetD8Async, cuda::device_pointer(scratch_.get()), 0, bytes, stream_.get());
  }

  void finish() override { CUDA_CALL(cuStreamSynchronize, stream_.get()); }
  bool is_usable() override { return CUDA_DRIVER(cuCtxSynchronize)() == CUDA_SUCCESS; }

 private:
  int ordinal_;
  cuda::ContextScope context_;
  cuda::Stream stream_ = cuda::make_stream();
  DeviceFacts facts_;
  std::int64_t cache_bytes_ = 0;
  std::shared_ptr<void> scratch_;
};

/// Kernel Tuner takes `Name` as a number. A name that is not here was another machine's.
int wanted_gpu(const Field& wanted) {
  if (wanted["DeviceId"]) return std::min<std::int64_t>(wanted["DeviceId"].count(), INT_MAX);
  const std::string name = lower_case(trimmed(wanted["Name"].text_or("")));
  if (const auto number = device_number("cuda:" + name, "cuda")) return *number;
  for (int ordinal = 0; !name.empty() && ordinal < cuda::gpu_count(); ++ordinal) {
    if (lower_case(cuda::gpu_info(ordinal).name).find(name) != std::string::npos) return ordinal;
  }
  return 0;
}

}  // namespace

std::unique_ptr<Device> open_cuda_device(const std::string& flag, const Field& wanted) {
  const std::optional<int> ordinal =
      flag.empty() ? wanted_gpu(wanted) : device_number(flag, "cuda");
  if (!ordinal) fail<InputError>("a CUDA kernel runs on cuda or cuda:N, not on '{}'", flag);
  return std::make_unique<CudaDevice>(*ordinal, cuda::gpu_info(*ordinal));
}

}  // namespace dynotune::kernel_tuning
