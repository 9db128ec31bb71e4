#include "engine/inspection.h"

#include "base/error.h"
#include "dynotune_version.h"
#include "engine/shape_ranges.h"
#include "onnx/segments/waits.h"

namespace dynotune {
namespace {

Json ports_to_json(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    if (!port.is_length && !ir::is_built_in_state(port.name))
      list.push_back({{"name", port.name}, {"type", name_of(port.type)}, {"shape", port.shape}});
  }
  return list;
}

/// Null for a last segment.
Json wait_to_json(const Plan& plan) {
  std::vector<std::string> dimensions;
  for (const Port& port : plan.outputs) {
    for (std::int64_t k = 0; onnx::is_size(port.name) && k < element_count(port.shape); ++k)
      dimensions.push_back(onnx::dimension_of_size(port.name, k));
  }
  const std::string cause = onnx::cause_of_wait(plan.requirements);
  return cause.empty() ? Json() : Json{{"reads", dimensions}, {"cause", cause}};
}

Json knob_to_json(const Knob& knob) {
  return {{"name", knob.name},
          {"values", knob.values},
          {"default", knob.fallback()},
          {"help", knob.help},
          {"changes_numerics", knob.changes_numerics},
          {"per_site", knob.per_site}};
}

}  // namespace

Json inspect(const Plan& plan, const Step& step) {
  return {
      {"site", step.site},     {"work", step.summary},         {"kind", step.kind},
      {"tactic", step.tactic}, {"precision", step.precision},  {"nodes", step.origins},
      {"after", step.after},   {"flops", step.flops},          {"bytes", plan.bytes_moved(step)},
      {"code", step.code},     {"parameters", step.parameters}};
}

Json inspect(const EngineImage& image) {
  size_t weight_bytes = 0;
  for (const Tensor& weight : image.model->weights()) weight_bytes += weight.bytes().size();
  Json report{{"device", image.device_model}, {"versions", image.versions},
              {"route", image.route.text()},  {"weight_bytes", weight_bytes},
              {"devices", Json::array()},     {"plans", Json::array()}};
  for (const DevicePlans& each : image.devices()) report["devices"].push_back(each.device_model);
  for (const ShapePlan& each : image.plans) {
    Json& entry = report["plans"].emplace_back(Json{{"shapes", each.binding.shapes},
                                                    {"ranges", ranges_to_json(each.binding.ranges)},
                                                    {"serves", describe(each.binding)},
                                                    {"segment", each.binding.waits.size()},
                                                    {"steps", Json::array()}});
    if (!each.plan) continue;
    entry.update({{"inputs", ports_to_json(each.plan->inputs)},
                  {"outputs", ports_to_json(each.plan->outputs)},
                  {"states", ports_to_json(each.plan->states)},
                  {"wait", wait_to_json(*each.plan)},
                  {"arena_bytes", each.plan->arena_bytes},
                  {"fingerprint", each.plan->fingerprint()},
                  {"remarks", each.plan->remarks}});
    for (const Step& step : each.plan->steps) entry["steps"].push_back(inspect(*each.plan, step));
  }
  return report;
}

Json describe_as_tensorrt(const std::vector<const Knob*>& knobs) {
  Json options = Json::array();
  for (const Knob* knob : knobs) {
    options.push_back(
        {{"option", "-" + knob->name},
         {"allowed_values", fmt::format("-{}=[{}]", knob->name, fmt::join(knob->values, "|"))},
         {"default_value", knob->fallback()},
         {"help", knob->help}});
  }
  return {{"tuner_version", DYNOTUNE_VERSION}, {"tuner_options", options}};
}

Json describe_knobs() {
  Json list = Json::array();
  for (const Knob* knob : all_knobs()) list.push_back(knob_to_json(*knob));
  Json report = describe_as_tensorrt(all_knobs());
  report["knobs"] = list;
  return report;
}

Json describe_knobs(const Decisions& decisions) {
  Json list = Json::array();
  for (const auto& [key, decision] : decisions) {
    Json& entry = list.emplace_back(knob_to_json(knob_named(key.knob)));
    entry.update({{"name", key.text()}, {"values", decision.values}, {"chosen", decision.chosen}});
    if (!key.site.empty()) entry.erase("help");
    if (!decision.milliseconds.empty()) entry["milliseconds"] = decision.milliseconds;
  }
  return {{"knobs", list}};
}

}  // namespace dynotune
