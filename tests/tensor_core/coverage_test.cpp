// The heavy layers of the benchmarks' models, in their shapes, are planned for every profile.
// Nothing is compiled.
#include <gmock/gmock.h>

#include "cuda/backend.h"
#include "engine/compiler.h"
#include "engine/samples.h"
#include "engine_properties/model_builder.h"
#include "plan/tactic_choice.h"

namespace dynotune::testing {
namespace {

/// Layers side by side, each with inputs and an output of its own.
class LayerShelf : public properties::ModelBuilder {
 public:
  int layers = 0;

  std::string activation(const Shape& shape) {
    return node("Tanh", {input(fmt::format("x{}", inputs_++), shape)});
  }

  std::string weight(const Shape& shape, DType type = DType::f32) {
    Tensor tensor(type, shape);
    std::memset(tensor.mutable_data(), 0, tensor.bytes().size());
    // Equal elements would fold into a scalar.
    is_float(type) ? tensor.set_real(0, 1) : tensor.set_integer(0, 1);
    return constant(tensor);
  }

  void keep(const std::string& result) {
    output(fmt::format("y{}", layers++), node("Relu", {result}));
  }

  void linear(const Shape& shape, std::int64_t columns) {
    keep(node("MatMul", {activation(shape), weight({shape.back(), columns})}));
  }

  void conv(const Shape& shape, std::int64_t filters, std::int64_t taps, std::int64_t stride = 1,
            int groups = 1) {
    const size_t axes = shape.size() - 2;
    Shape bank{filters, shape[1] / groups};
    bank.resize(shape.size(), taps);
    keep(node("Conv", {activation(shape), weight(bank)},
              {{"strides", Shape(axes, stride)},
               {"pads", Shape(2 * axes, taps > stride ? taps / 2 : 0)},
               {"group", groups}}));
  }

  /// `query` is the batch, the heads, the tokens and the depth.
  void attention(const Shape& query, std::int64_t keys, const Shape& mask = {}) {
    std::string scores =
        node("MatMul", {activation(query), activation({query[0], query[1], query[3], keys})});
    if (!mask.empty()) scores = node("Add", {scores, activation(mask)});
    keep(node("MatMul",
              {node("Softmax", {scores}), activation({query[0], query[1], keys, query[3]})}));
  }

  /// As a quantised file spells it.
  void quantized(const std::string& operation, const Shape& shape, const Shape& weights,
                 DType type) {
    const std::string scale = scalar(0.01);
    const Tensor zero =
        is_float(type) ? Tensor::of_reals(type, {}, {0}) : Tensor::of_integers(type, {}, {0});
    const std::string codes = node("QuantizeLinear", {activation(shape), scale, constant(zero)});
    keep(node(operation, {node("DequantizeLinear", {codes, scale, constant(zero)}),
                          node("DequantizeLinear", {weight(weights, type), scale})}));
  }

 private:
  int inputs_ = 0;
};

void expect_tensor_cores(const LayerShelf& shelf, const std::vector<std::string>& dimensions = {}) {
  const auto model = shelf.model();
  SampleSources sources;
  for (const std::string& each : dimensions) sources.add_dimension(each);
  const std::vector<onnx::Binding> bindings = bindings_of(*model, gather_samples(*model, sources));
  for (const std::string& profile : cuda::known_profiles()) {
    Compiler compiler(model, cuda::make_offline_backend(std::stoi(profile.substr(3))));
    Choices choices(Route::parse("-precision=fp16 -build:effort=0"));
    const Program program = compiler.lower(bindings.back(), choices);
    int heavy = 0;
    for (const RegionClass& group : classify_regions(program, compiler.backend(), choices)) {
      if (group.region->is_loop()) continue;
      heavy += static_cast<int>(group.members.size());
      EXPECT_THAT(group.tactics[0].name,
                  ::testing::ContainsRegex("^(wgmma|mma|direct|window|flash)"))
          << group.region->summary() << " on " << profile;
    }
    // Or a layer has become a loop nest.
    EXPECT_GE(heavy, shelf.layers) << profile;
  }
}

TEST(EveryProfile, HasTensorCoresForConvolutionalNetworks) {
  LayerShelf shelf;
  for (const std::int64_t batch : {1, 32}) {
    shelf.conv({batch, 3, 224, 224}, 64, 7, 2);
    shelf.conv({batch, 64, 56, 56}, 64, 3);
    shelf.conv({batch, 512, 7, 7}, 512, 3);
    shelf.conv({batch, 256, 56, 56}, 512, 1, 2);
    shelf.conv({batch, 24, 56, 56}, 144, 1);
  }
  shelf.conv({8, 128, 56, 56}, 128, 3, 1, 32);  // ResNeXt
  shelf.conv({8, 216, 28, 28}, 216, 3, 2, 9);   // RegNet
  shelf.conv({1, 64, 256, 256}, 3, 3);          // a decoder's last layer
  shelf.conv({2, 4, 64, 64}, 320, 3);           // a denoiser's first
  shelf.conv({1, 32, 128, 128}, 32, 8, 8);      // SegFormer's reduction of keys
  shelf.keep(shelf.node("ConvTranspose",
                        {shelf.activation({1, 256, 64, 64}), shelf.weight({256, 128, 2, 2})},
                        {{"strides", Shape{2, 2}}}));
  expect_tensor_cores(shelf);
}

TEST(EveryProfile, HasTensorCoresForTransformers) {
  LayerShelf shelf;
  for (const std::int64_t batch : {1, 32}) {
    shelf.conv({batch, 3, 224, 224}, 768, 16, 16);
    shelf.linear({batch, 197, 768}, 2304);
    shelf.linear({batch, 128, 3072}, 768);
    shelf.attention({batch, 12, 128, 64}, 128, {batch, 1, 1, 128});
  }
  shelf.attention({64, 3, 49, 32}, 49, {1, 3, 49, 49});  // Swin
  shelf.attention({2, 8, 4096, 40}, 77);                 // a denoiser's text
  shelf.attention({2, 8, 256, 160}, 256);
  shelf.attention({1, 4, 2048, 128}, 2048, {2048, 2048});
  shelf.attention({1, 2, 1024, 256}, 1024);
  // A head too deep to fuse, and DeBERTa's scores of relative positions.
  shelf.attention({1, 1, 1024, 512}, 1024);
  shelf.keep(
      shelf.node("MatMul", {shelf.activation({4, 12, 512, 64}), shelf.weight({12, 64, 512})}));
  expect_tensor_cores(shelf);
}

TEST(EveryProfile, HasTensorCoresForSpeech) {
  LayerShelf shelf;
  shelf.conv({1, 1, 16000}, 512, 10, 5);
  shelf.conv({1, 80, 3000}, 768, 3);
  shelf.conv({1, 512, 3199}, 512, 3, 2);
  shelf.conv({1, 768, 499}, 768, 128, 1, 16);
  shelf.attention({1, 12, 1500, 64}, 1500);
  expect_tensor_cores(shelf);
}

TEST(EveryProfile, HasTensorCoresForQuantizedFiles) {
  LayerShelf shelf;
  for (const DType type : {DType::i8, DType::f8e4m3}) {
    shelf.quantized("MatMul", {128, 3072}, {3072, 768}, type);
    shelf.quantized("Conv", {8, 128, 30, 30}, {128, 128, 3, 3}, type);
  }
  expect_tensor_cores(shelf);
}

TEST(EveryProfile, HasTensorCoresForRanges) {
  LayerShelf shelf;
  const std::string tokens = shelf.activation({2, 4, -1, 64});
  const std::string keys = shelf.node("Transpose", {tokens}, {{"perm", Shape{0, 1, 3, 2}}});
  const std::string queries = shelf.node("MatMul", {tokens, shelf.weight({64, 64})});
  shelf.keep(queries);
  shelf.keep(shelf.node("MatMul",
                        {shelf.node("Softmax", {shelf.node("MatMul", {queries, keys})}), tokens}));
  shelf.keep(shelf.node("MatMul", {keys, queries}));
  expect_tensor_cores(shelf, {"x0_2=300..512"});
}

}  // namespace
}  // namespace dynotune::testing
