#pragma once

#include <gmock/gmock.h>

#include <random>

#include "engine/session.h"
#include "engine_properties/model_builder.h"
#include "plan/device_test.h"

namespace dynotune::properties {

/// Builds and runs models on the test's device.
class OnDevice : public test::DeviceTest {
 protected:
  std::shared_ptr<Compiler> compiler_for(const ModelBuilder& builder,
                                         const CompilerOptions& options = {}) const;
  /// For the shapes of `sample`.
  std::shared_ptr<Runtime> build(const ModelBuilder& builder, const TensorMap& sample,
                                 const std::string& route = "") const;
  /// Output "y".
  Tensor run(const ModelBuilder& builder, const TensorMap& inputs,
             const std::string& route = "") const;
  /// Output "y" under each tactic of each site.
  std::map<std::string, Tensor> run_every_tactic(const ModelBuilder& builder,
                                                 const TensorMap& inputs,
                                                 const std::string& route = "") const;
};

/// Floats on a device, `misalignment` bytes past an aligned address.
class DeviceFloats {
 public:
  DeviceFloats(Backend& backend, const std::vector<float>& values, size_t misalignment = 0);

  void* address() const { return address_; }
  void write(const std::vector<float>& values, void* stream = nullptr);
  std::vector<float> read(void* stream = nullptr) const;

 private:
  Backend& backend_;
  size_t count_;
  DeviceMemory memory_;
  void* address_;
};

using onnx::test::evaluated;
using onnx::test::floats;

Tensor filled(const Shape& shape, double value);
/// Uniform in -scale to scale.
Tensor random_floats(const Shape& shape, std::mt19937& random, double scale = 1);

/// y = 2x.
ModelBuilder doubling_model(const Shape& shape);
/// y = softmax(relu(x w) v) for x of any rows by 24: several kernels, and weights to pack.
ModelBuilder layered_model();
TensorMap layered_input(std::int64_t rows);

std::string bytes_of(const EngineImage& image);
/// The norm of the difference over that of `wanted`, which counts as at least `floor` an element.
double relative_error(const Tensor& got, const Tensor& wanted, double floor = 1e-30);

/// 0 to count - 1. DYNOTUNE_TEST_SEEDS=FIRST-LAST asks for others, for a longer hunt or one case.
std::vector<unsigned> seeds(unsigned count);

template <class Items>
const auto& pick(const Items& items, std::mt19937& random) {
  return *std::next(items.begin(), random() % items.size());
}

}  // namespace dynotune::properties
