#include <algorithm>

#include "base/error.h"
#include "custom/kernel.h"
#include "passes/custom_kernels.h"
#include "passes/graph_passes.h"

namespace dynotune::passes {
namespace {

const Knob kCustomKernel({
    .name = "custom:kernel",
    .values = {"checked", "off", "trusted"},
    .help =
        "Whether a custom operator runs as its CUDA kernel or, with off, as its reference, which "
        "fuses with its neighbours. A kernel that cannot be checked, as in a build for an "
        "absent GPU, runs only if it is trusted.",
    .per_site = true,
    .gain = 0.01,
    .rebuild = Rebuild::retime,
});

/// Why the reference runs although the route asks for the kernel; empty if it does not.
std::string obstacle_to(const CustomCall& call, const Target& target, const std::string& setting) {
  if (!call.refusal.empty()) return call.refusal;
  if (call.kernel->configurations(call, 1).empty())
    return "no configuration of its kernel meets the conditions";
  if (target.custom_kernels == CustomKernels::unchecked && setting != "trusted")
    return std::string(kUncheckedKernel);
  return {};
}

bool takes_kernel(const CustomCall& call, const Target& target, Choices& choices,
                  std::vector<std::string>& remarks) {
  const std::string site = site_name(call.node);
  const std::string setting = choices.peek(kCustomKernel, site);
  const std::string obstacle = obstacle_to(call, target, setting);
  if (obstacle.empty()) {
    // A search has a GPU, where trust changes nothing.
    for (const std::string& each : {std::string(), site}) {
      const std::string chosen = choices.peek(kCustomKernel, each);
      choices.record({kCustomKernel.name, each},
                     {{chosen == "off" ? "checked" : chosen, "off"}, chosen});
    }
  } else if (setting != "off") {
    remarks.push_back(fmt::format("{} ({}) runs as its reference: {}", site, call.op, obstacle));
  }
  return obstacle.empty() && setting != "off";
}

}  // namespace

Route trusting_kernels(const Route& route) {
  Route trusting;
  trusting.set({kCustomKernel.name}, "trusted");
  for (const auto& [key, value] : route.settings())
    trusting.set(key, key.knob == kCustomKernel.name && value == "checked" ? "trusted" : value);
  return trusting;
}

CustomCalls cut_custom_calls(ir::Graph& graph, const Target& target, Choices& choices,
                             std::vector<std::string>& remarks) {
  if (target.custom_kernels == CustomKernels::none) return {};
  // From the outputs back, since nothing inside a reference is needed once its kernel is taken.
  std::vector<bool> needed(graph.size());
  for (const ir::Value value : output_values(graph)) needed[static_cast<size_t>(value)] = true;
  std::map<const CustomCall*, bool> is_taken;
  std::map<const CustomCall*, std::vector<ir::Value>> marks;
  CustomCalls calls;
  for (int number = graph.size() - 1; number >= 0; --number) {
    if (!needed[number]) continue;
    const ir::Node& node = graph[static_cast<ir::Value>(number)];
    std::span<const ir::Value> read = node.inputs;
    if (const auto* map = node.as<ir::Map>(); map != nullptr && map->custom) {
      const auto [taken, is_new] = is_taken.try_emplace(map->custom.get());
      if (is_new) taken->second = takes_kernel(*map->custom, target, choices, remarks);
      if (is_new && taken->second) calls.push_back(map->custom);
      marks[map->custom.get()].push_back(static_cast<ir::Value>(number));
      read = taken->second ? read.subspan(1) : read.first(1);
    }
    for (const ir::Value input : read) needed[static_cast<size_t>(input)] = true;
  }
  std::ranges::reverse(calls);

  Replacements replacements;
  graph.set_origins({});
  for (const auto& call : calls) {
    const std::vector<ir::Value> read = graph[marks[call.get()][0]].inputs;
    for (const ir::Value input : std::span(read).subspan(1)) graph.add_output({call->node, input});
    std::vector<ir::Value> ports;
    for (const CustomTensor& output : call->outputs)
      ports.push_back(graph.input(call->node, output.type, output.shape));
    for (const ir::Value mark : marks[call.get()])
      replacements[mark] = ports.at(graph[mark].as<ir::Map>()->custom_output);
  }
  if (!calls.empty()) graph = simplify(graph, replacements);
  return calls;
}

}  // namespace dynotune::passes
