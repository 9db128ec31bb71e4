#include <gmock/gmock.h>

#include "engine/devices.h"
#include "passes/layers.h"
#include "plan/altered_backend.h"

namespace dynotune::test {
namespace {

Layers sums_and_broadcasts() {
  Layers net;
  const ir::Value scales = net.apply(ir::Op::exp, net.input("scales", {2, 1}));
  const ir::Value small = net.apply(ir::Op::mul, net.input("small", {2, 4}), scales);
  return net.finish(net.apply(ir::Op::add, small, net.mean(net.input("long", {2, 70000}))));
}

Layers narrow_mlp() {
  Layers net;
  const ir::Value hidden = net.gelu(net.linear("up", net.input("x", {40, 32}), 128));
  return net.finish(net.linear("down", hidden, 32));
}

Layers parallel_layers() {
  Layers net;
  const ir::Value first = net.linear("first", net.input("x", {40, 32}), 64);
  return net.finish(
      net.apply(ir::Op::add, first, net.linear("second", net.input("z", {40, 16}), 64)));
}

/// The back ends' and libraries' own knobs are tested beside them, the tactic knobs and the effort
/// in planner_test.cpp and offer_test.cpp, a decoder's in test_state.py, those for rounding in
/// test_quantiz*.py, and custom operators' in tests/custom. Any other knob must have its effect
/// here.
bool is_tested_here(const std::string& name) {
  return std::ranges::none_of(std::array{"cpu:", "gpu:", "gemm:", "attention:start_next",
                                         "library:", "tactic", "build:effort", "few_rows:shared_kb",
                                         "fuse:appends", "weights:encoded", "quant:", "custom:"},
                              [&](const char* start) { return name.starts_with(start); });
}

TEST(Knobs, EachChangesSomePlan) {
  AlteredBackend backend(open_device("offline:sm_90"));
  backend.compiles = false;
  const std::vector<Layers> nets{sums_and_broadcasts(), mobile_block(),
                                 transformer_block(),   norm_with_two_readers(2, 64),
                                 permuted_block(),      dense_block(),
                                 gated_upsampling(),    norm_over_pixels(),
                                 narrow_mlp(),          resized_convolution({2, 2}, 3),
                                 parallel_layers()};
  const auto fingerprint = [&](const Layers& net, Choices& choices) {
    return plan_of(net.graph, backend, choices, Timing::cached).fingerprint();
  };
  const Route base = Route::parse("-precision=fp16 -build:effort=0");
  std::set<std::string> effective;
  for (const Layers& net : nets) {
    Choices usual(base);
    const std::string plan = fingerprint(net, usual);
    for (const auto& [key, decision] : usual.decisions()) {
      if (!key.site.empty() || !is_tested_here(key.knob)) continue;
      for (const std::string& value : decision.values) {
        if (value == decision.chosen || effective.contains(key.knob)) continue;
        Route route = base;
        route.set(key, value);
        Choices changed(route);
        if (fingerprint(net, changed) != plan) effective.insert(key.knob);
      }
    }
  }
  for (const Knob* knob : all_knobs()) {
    if (!is_tested_here(knob->name)) continue;
    EXPECT_THAT(effective, testing::Contains(knob->name));
  }
}

}  // namespace
}  // namespace dynotune::test
