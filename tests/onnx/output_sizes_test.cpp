// Outputs whose sizes depend on data, through the public API on each device.

#include "base/files.h"
#include "device/cuda_driver.h"
#include "dynotune/engine.h"
#include "engine/runtime.h"
#include "onnx/writer.h"

namespace dynotune::onnx::test {
namespace {

class OutputSizes : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "cuda" && cuda::gpu_count() == 0) GTEST_SKIP() << "no GPU";
  }

  /// `nodes` make "y" of "sums", which are the two halves of "x" added by a product.
  static Engine engine_of(Writer nodes) {
    nodes.input("x", {"3", "2"}).weight("ones", floats({2}, {1, 1})).output("y");
    nodes.node("MatMul", {"x", "ones"}, {"sums"});
    const TemporaryFolder folder;
    write_file(folder / "model.onnx", nodes.bytes());
    BuilderConfig config;
    config.device = GetParam();
    return Engine::build(folder / "model.onnx", config);
  }

  /// It counts up to the largest of the sums.
  static Engine counter() {
    Writer nodes;
    nodes.weight("zero", floats({}, {0})).weight("one", floats({}, {1}));
    nodes.node("ReduceMax", {"sums"}, {"top"}, attribute("keepdims", 0));
    return engine_of(nodes.node("Range", {"zero", "top", "one"}, {"y"}));
  }

  std::vector<float> x_{1, 2, 0, 0, 1, 1};
};

TEST_P(OutputSizes, AnAllocatorGetsEachRunsShape) {
  Context context(counter());
  std::vector<float> y;
  context.set_output_allocator([&](const TensorInfo& output) {
    EXPECT_EQ(output.name, "y");
    y.assign(output.shape.at(0), -1);
    return y.data();
  });
  context.set_input("x", x_.data());
  context.enqueue();
  EXPECT_THAT(y, testing::ElementsAre(0, 1, 2));
  x_[2] = 5;
  context.enqueue();
  EXPECT_THAT(y, testing::ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(context.result_shape("y"), testing::ElementsAre(5));
}

TEST_P(OutputSizes, WithNoAllocatorEachRunFindsItsSizesFirst) {
  Context context(counter());
  std::vector<float> y(3, -1);
  context.set_input("x", x_.data());
  context.set_output("y", y.data());
  EXPECT_TRUE(context.has_segments());
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT(refusal_of([&] { context.enqueue(); }), testing::HasSubstr("find_sizes()"));
    EXPECT_THAT(context.tensor("y").shape, testing::ElementsAre(-1));
    context.find_sizes();
    EXPECT_THAT(context.tensor("y").shape, testing::ElementsAre(3));
    context.enqueue();
    EXPECT_THAT(y, testing::ElementsAre(0, 1, 2));
  }
}

TEST_P(OutputSizes, ABoundedOutputOnTheDeviceHasItsLengthWhenAsked) {
  const Engine engine = engine_of(Writer().node("NonZero", {"sums"}, {"y"}));
  Backend& backend = engine.runtime()->backend();
  const auto stream = backend.make_stream();
  std::vector<std::int64_t> y(3);
  const DeviceMemory memory = backend.allocate(y.size() * sizeof(std::int64_t));
  Context context(engine);
  EXPECT_FALSE(context.has_segments());
  context.set_input("x", x_.data());
  context.set_output("y", memory.get());
  context.enqueue(stream.get());
  EXPECT_THAT(context.result_shape("y"), testing::ElementsAre(1, 2));
  x_[2] = 5;
  context.enqueue(stream.get());
  EXPECT_THAT(context.result_shape("y"), testing::ElementsAre(1, 3));
  backend.copy(y.data(), memory.get(), y.size() * sizeof(std::int64_t), stream.get());
  backend.synchronize(stream.get());
  EXPECT_THAT(y, testing::ElementsAre(0, 1, 2));
}

INSTANTIATE_TEST_SUITE_P(Cpu, OutputSizes, testing::Values("cpu"));
INSTANTIATE_TEST_SUITE_P(Gpu, OutputSizes, testing::Values("cuda"));

}  // namespace
}  // namespace dynotune::onnx::test
