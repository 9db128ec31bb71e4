#include "passes/precision.h"

#include <algorithm>

#include "base/error.h"
#include "passes/graph_tools.h"
#include "passes/wide_values.h"

namespace dynotune::passes {
namespace {

const Knob kPrecision({
    .name = "precision",
    .values = {"model", "fp32", "tf32", "fp16", "bf16", "fp8", "int8", "int8_weights", "int4"},
    .help = "What products and convolutions multiply in, and what activations are stored in; model "
            "keeps the model's own types. Sums, norms and softmax always compute in fp32, and "
            "positions, angles and divisors stay wide. fp8 and int8 are for layers with weights, "
            "with scales from the samples; int8_weights and int4 round only the weights of linear "
            "layers. With those four, the rest is fp16 on a GPU and fp32 on the CPU.",
    .changes_numerics = true,
    .per_site = true,
    .gain = 0,
    .rebuild = Rebuild::retime,
});

std::vector<std::string> settings_for(const Target& target) {
  std::vector<std::string> settings{"model"};
  for (const Precision precision : target.precisions) settings.emplace_back(name_of(precision));
  return settings;
}

std::string_view own_setting(DType type) {
  return type == DType::f16 ? "fp16" : type == DType::bf16 ? "bf16" : "fp32";
}

bool is_narrow(const std::string& setting) { return setting != "model" && setting != "fp32"; }

}  // namespace

bool narrows(const Route& route) {
  return std::ranges::any_of(route.settings(), [](const auto& setting) {
    return setting.first.knob == kPrecision.name && is_narrow(setting.second);
  });
}

bool asks_for(const Route& route, Precision precision) {
  return std::ranges::any_of(route.settings(), [&](const auto& setting) {
    return setting.first.knob == kPrecision.name && setting.second == name_of(precision);
  });
}

SitePrecisions::SitePrecisions(const Target& target, Choices& choices)
    : target_(target), choices_(choices) {
  const std::vector<std::string> settings = settings_for(target);
  for (const auto& [key, value] : choices.route().settings()) {
    if (key.knob == kPrecision.name && std::ranges::count(settings, value) == 0) {
      fail<InputError>("this device has no precision {}; it has {}", value,
                       fmt::join(settings, ", "));
    }
  }
}

void SitePrecisions::find_wide_sites(const ir::Graph& graph, std::vector<std::string>& remarks) {
  if (!narrows(choices_.route())) return;
  is_mixed_ = is_mixed_precision(graph);
  const std::string setting = choices_.peek(kPrecision);
  if (!is_narrow(setting)) return;
  for (const auto& [value, reason] : find_wide_values(graph, is_mixed_).products) {
    const std::string site = site_of(graph[value]);
    // tf32 holds every value of fp16 and bf16.
    const DType type = graph.type(value);
    const bool gains = setting == "tf32" ? type == DType::f32 : setting != own_setting(type);
    if (gains && !choices_.route().settings().contains({kPrecision.name, site}) &&
        wide_sites_.insert(site).second) {
      remarks.push_back(fmt::format("{} is not narrowed to {}: {}", site, setting, reason));
    }
  }
}

std::vector<bool> SitePrecisions::wide_stores(const ir::Graph& graph) const {
  if (!narrows(choices_.route())) return {};
  return find_wide_values(graph, is_mixed_).stored;
}

Precision SitePrecisions::resolve(const std::string& setting, DType type) const {
  choices_.record({kPrecision.name}, {settings_for(target_), choices_.peek(kPrecision)});
  for (const Precision precision : target_.precisions) {
    if (name_of(precision) == (setting == "model" ? own_setting(type) : setting)) return precision;
  }
  return Precision::fp32;
}

Precision SitePrecisions::wanted(const ir::Graph& graph, const ir::Node& node) const {
  const std::string site = site_of(node);
  Decision decision{settings_for(target_), choices_.peek(kPrecision, site)};
  if (keeps_wide(site)) {
    std::erase_if(decision.values, is_narrow);
    decision.chosen = "model";
  }
  for (const Precision each : target_.precisions) {
    if (!is_quantized(each)) continue;
    const bool is_suited = suits(each, graph, node);
    // Only a decoder's kernels keep weights packed, so nothing else is worth a search.
    const bool may_gain =
        each == Precision::fp8 || each == Precision::int8 || graph.carries_state();
    if (!is_suited || !may_gain) std::erase(decision.values, name_of(each));
    if (!is_suited && decision.chosen == name_of(each))
      decision.chosen = name_of(unquantized(each));
  }
  choices_.record({kPrecision.name, site}, decision);
  return resolve(decision.chosen, node.type);
}

Precision SitePrecisions::of(const ir::Graph& graph, const ir::Node& node) const {
  if (multiplies_codes(graph, node)) return Precision::int8;
  if (graph.type(node.inputs[0]) == DType::f8e4m3) return Precision::fp8;
  return unquantized(wanted(graph, node));
}

Precision SitePrecisions::unquantized(Precision precision) const {
  return is_quantized(precision) ? target_.beside_quantized : precision;
}

bool SitePrecisions::sets_apart(const ir::Node& node, const ir::Node& leader) const {
  if (keeps_wide(site_of(node)) != keeps_wide(site_of(leader))) return true;
  const auto own = choices_.route().settings().find({kPrecision.name, site_of(node)});
  return own != choices_.route().settings().end() &&
         own->second != choices_.peek(kPrecision, site_of(leader));
}

bool suits(Precision precision, const ir::Graph& graph, const ir::Node& node) {
  const auto* conv = node.as<ir::Conv>();
  const bool is_linear = node.as<ir::MatMul>() != nullptr && node.shape.size() == 2;
  const bool is_dense = conv != nullptr && conv->groups == 1 && node.shape.size() <= 4;
  if ((!is_linear && !is_dense) || node.is_constant || !graph[node.inputs[1]].is_constant ||
      ir::arithmetic_type(node.type) != DType::f32 || size_of(graph.type(node.inputs[0])) == 1) {
    return false;
  }
  const std::int64_t columns = node.shape[1];
  const std::int64_t channels = graph[node.inputs[0]].shape[1];
  if (precision == Precision::fp8)
    return std::min(columns, channels) >= 64 && columns % 16 == 0 && channels % 16 == 0;
  const std::int64_t depth = element_count(graph[node.inputs[1]].shape) / columns;
  if (precision == Precision::int8) return columns >= 16 && depth >= 16 && depth <= kDeepestSum;
  return is_linear && columns >= 16 && depth % 32 == 0 && depth <= kDeepestSum;
}

DType SitePrecisions::narrow_storage(DType type) const {
  return result_type(unquantized(resolve(choices_.peek(kPrecision), type)));
}

}  // namespace dynotune::passes
