#pragma once

#include <gmock/gmock.h>

#include "device/cuda_driver.h"
#include "engine/devices.h"

namespace dynotune::test {

/// A test that runs on the CPU and on the GPU, and skips where there is none.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (std::string why_not; on_gpu() && cuda::gpu_count(&why_not) == 0) GTEST_SKIP() << why_not;
    backend_ = open_device(GetParam());
  }

  bool on_gpu() const { return GetParam() != "cpu"; }
  Backend& backend() const { return *backend_; }
  const std::shared_ptr<Backend>& shared_backend() const { return backend_; }

 private:
  std::shared_ptr<Backend> backend_;
};

#define RUN_ON_CPU_AND_GPU(Suite)                               \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, testing::Values("cpu")); \
  INSTANTIATE_TEST_SUITE_P(Gpu, Suite, testing::Values("cuda"))

}  // namespace dynotune::test
