#pragma once

#include "custom/description.h"
#include "engine/devices.h"
#include "engine/session.h"
#include "onnx/writer.h"
#include "plan/altered_backend.h"
#include "plan/custom_reference.h"

namespace dynotune::test {

using onnx::test::Writer;

/// The CPU as a back end that takes users' kernels, so that all around them is tested with no GPU.
class StandInBackend : public AlteredBackend {
 public:
  StandInBackend() : AlteredBackend(open_device("cpu")) {}

  /// What each configuration does wrong, after it has computed the reference; null for nothing.
  std::map<std::string, std::function<void(Emitter&)>> kernels{{"custom:right", nullptr}};

  Target target(const Route& route) const override {
    Target altered = AlteredBackend::target(route);
    altered.custom_kernels = CustomKernels::checked;
    return altered;
  }

  std::vector<Tactic> tactics(const Region& region, Choices& choices) override {
    if (!region.custom) return AlteredBackend::tactics(region, choices);
    std::vector<Tactic> offered;
    offered.reserve(kernels.size());
    for (const auto& [name, slip] : kernels) {
      offered.push_back({name, [this, &region, slip = slip](Emitter& emitter) {
                           reference_tactic(region, *this).emit(emitter);
                           if (slip) slip(emitter);
                         }});
    }
    return offered;
  }
};

/// "Mine", with two inputs and two outputs: by default tanh(a) * b and a + b.
inline CustomOperator my_operator(Writer body = Writer()
                                                    .node("Tanh", {"a"}, {"t"})
                                                    .node("Mul", {"t", "b"}, {"p"})
                                                    .node("Add", {"a", "b"}, {"q"})) {
  body.input("a", {"rows", "columns"}).input("b", {"height", "width"}).output("p").output("q");
  return {.description = R"({"name": "Mine", "cuda": {
              "source": "", "inputs": ["a", "b"], "outputs": ["p", "q"],
              "launches": {"function": "mine", "arguments": ["a"], "grid": 1, "block": 1}}})",
          .reference = body.bytes()};
}

inline std::shared_ptr<const onnx::Model> model_with(const Writer& writer,
                                                     const CustomOperator& custom = my_operator()) {
  return onnx::Model::parse(SharedBytes::from(writer.bytes()), {}, read_operators({custom}));
}

inline std::vector<std::string> tactics_of(const Plan& plan) {
  std::vector<std::string> names;
  for (const Step& step : plan.steps) {
    if (names.empty() || names.back() != step.tactic) names.push_back(step.tactic);
  }
  return names;
}

}  // namespace dynotune::test
