// Every schedule of the generated loops, on sizes with tails and on views that are not aligned.
#include <gmock/gmock.h>

#include "device/cuda_driver.h"
#include "engine/devices.h"
#include "engine/session.h"
#include "ir/evaluate.h"
#include "passes/layers.h"

namespace dynotune::test {
namespace {

class GraphModel : public onnx::Model {
 public:
  explicit GraphModel(const Layers& net) : graph_(net.graph) {
    for (const auto& [name, tensor] : net.inputs) inputs_.push_back({name, tensor.type()});
  }
  const std::vector<onnx::TensorSpec>& inputs() const override { return inputs_; }
  const std::vector<onnx::TensorSpec>& outputs() const override { return outputs_; }
  std::string structure() const override { return {}; }
  const std::vector<Tensor>& weights() const override { return weights_; }
  ir::Graph lower(const onnx::Binding& /*binding*/) const override { return graph_; }

 private:
  ir::Graph graph_;
  std::vector<onnx::TensorSpec> inputs_;
  std::vector<onnx::TensorSpec> outputs_;
  std::vector<Tensor> weights_;
};

Layers network(const std::string& kind) {
  Layers net;
  if (kind == "transformer") return transformer_block(37);
  if (kind == "mobile") return mobile_block();
  if (kind == "permuted") return permuted_block();
  if (kind == "norm") return net.finish(net.norm(net.input("x", {37, 776})));
  if (kind == "odd_norm") return net.finish(net.norm(net.input("x", {1100, 51})));
  if (kind == "norm_stored_twice") return norm_with_two_readers(37, 264);
  if (kind == "long_softmax") return net.finish(net.graph.softmax(net.input("x", {2, 3001}), 1));
  if (kind == "column_softmax")
    return net.finish(net.graph.softmax(net.input("x", {3, 45, 33}), 1));
  if (kind == "misaligned_view") {
    return net.finish(
        net.apply(ir::Op::tanh, net.graph.slice(net.input("x", {301, 1003}), 1, 3, 1000)));
  }
  if (kind == "transpose") {
    const ir::Value pixels = net.input("x", {2, 61, 72, 43});
    return net.finish(net.apply(ir::Op::tanh, net.graph.transpose(pixels, {0, 3, 1, 2})));
  }
  if (kind == "class_softmax") return net.finish(net.graph.softmax(net.input("x", {34001, 21}), 1));
  if (kind == "class_mean") return net.finish(net.mean(net.input("x", {34001, 38})));
  if (kind == "matrix_vector") return net.finish(net.linear("fc", net.input("x", {2, 1032}), 37));
  if (kind == "short_rows") return net.finish(net.norm(net.input("x", {8451, 96})));
  if (kind == "wide_window") {
    const ir::Value pixels = net.conv("stem", net.input("x", {5, 1, 13, 14}), 304, 1);
    return net.finish(net.conv("head", net.conv("depthwise", pixels, 304, 5, 304), 8, 1));
  }
  const ir::Value image =
      net.apply(ir::Op::abs, net.conv("stem", net.input("x", {2, 1, 61, 67}), 40, 1));
  if (kind == "image_mean") return net.finish(net.mean(image, 2));
  return net.finish(net.conv("depthwise", image, 40, 3, 40, kind == "strided_depthwise" ? 2 : 1));
}

onnx::Binding binding_for(const Layers& net) {
  onnx::Binding binding;
  for (const auto& [name, tensor] : net.inputs) binding.shapes[name] = tensor.shape();
  return binding;
}

const auto kNetworks = testing::Values(
    "transformer", "mobile", "permuted", "norm", "odd_norm", "norm_stored_twice", "long_softmax",
    "column_softmax", "misaligned_view", "matrix_vector", "image_mean", "depthwise",
    "strided_depthwise", "short_rows", "wide_window", "transpose", "class_softmax", "class_mean");

class LoopsGpu : public testing::TestWithParam<const char*> {};

TEST_P(LoopsGpu, EveryScheduleMatchesTheEvaluator) {
  if (cuda::gpu_count() == 0) GTEST_SKIP() << "no GPU";
  const Layers net = network(GetParam());
  const Tensor expected = ir::evaluate(net.graph, net.inputs).at("y");
  const auto compiler =
      std::make_shared<Compiler>(std::make_shared<GraphModel>(net), open_device("cuda"));
  for (const auto& [precision, limit] : {std::pair("fp32", 1e-5), std::pair("fp16", 3e-3)}) {
    const Route base = Route::parse(std::string("-precision=") + precision);
    std::vector routes{base};
    for (const auto& [key, decision] :
         compiler->compile(binding_for(net), base, Timing::cached).decisions) {
      for (const std::string& tactic : decision.values) {
        const std::string family = tactic.substr(0, tactic.find(':'));
        if (key.knob == "tactic:alike" &&
            std::set<std::string>{"loop", "depthwise", "gemv", "two_pass"}.contains(family)) {
          routes.emplace_back(base).set(key, tactic);
        }
      }
    }
    for (const Route& route : routes) {
      const CompiledShape compiled = compiler->compile(binding_for(net), route, Timing::cached);
      Session session(std::make_shared<Runtime>(compiler, compiler->image_of(route, {compiled})));
      EXPECT_LT(relative_l2(session.run(net.inputs).at("y"), expected), limit) << route.text();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Networks, LoopsGpu, kNetworks);

class LoopsOffline : public testing::TestWithParam<const char*> {};

TEST_P(LoopsOffline, TheLikeliestScheduleCompilesForAmpere) {
  const Layers net = network(GetParam());
  Compiler compiler(std::make_shared<GraphModel>(net), open_device("offline:sm_80"));
  const CompiledShape compiled =
      compiler.compile(binding_for(net), Route::parse("-precision=fp16"));
  EXPECT_THAT(compiled.plan->remarks, testing::IsEmpty());
  for (const Step& step : compiled.plan->steps)
    EXPECT_TRUE(compiled.plan->code.at(step.code).view.starts_with("\177ELF"));
}

INSTANTIATE_TEST_SUITE_P(Networks, LoopsOffline, kNetworks);

}  // namespace
}  // namespace dynotune::test
