#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/log.h"
#include "exec/reports.h"
#include "measure/statistics.h"
#include "onnx/segments/waits.h"

namespace dynotune::exec {
namespace {

std::string tensorrt_name(DType type) {
  static const std::map<std::string_view, std::string> names{
      {"float32", "Float"}, {"float16", "Half"}, {"bfloat16", "BF16"}, {"int8", "Int8"},
      {"uint8", "UInt8"},   {"int32", "Int32"},  {"int64", "Int64"},   {"bool", "Bool"}};
  const auto found = names.find(name_of(type));
  return found != names.end() ? found->second : std::string(name_of(type));
}

/// The ONNX nodes of each step, with a number where that is not unique.
std::vector<std::string> layer_names(const Plan& plan) {
  std::vector<std::string> names;
  std::map<std::string, int> uses;
  for (const Step& step : plan.steps) {
    const std::string name =
        step.origins.empty() ? step.site : fmt::format("{}", fmt::join(step.origins, " + "));
    names.push_back(++uses[name] == 1 ? name : fmt::format("{} #{}", name, uses[name]));
  }
  return names;
}

Json detailed_layer(const Plan& plan, const Step& step, const std::string& name) {
  Json layer{{"Name", name},
             {"LayerType", step.summary},
             {"Inputs", Json::array()},
             {"Outputs", Json::array()},
             {"TacticName", step.tactic},
             {"Precision", step.precision},
             {"StreamId", 0}};
  for (const Argument& argument : step.arguments) {
    const ir::Buffer& buffer = plan.buffers[argument.buffer];
    Json tensor{{"Name", fmt::format("buffer{}", argument.buffer)},
                {"Dimensions", Shape{buffer.count}},
                {"Format/Datatype", tensorrt_name(buffer.type)}};
    for (const auto* ports : {&plan.inputs, &plan.outputs}) {
      const auto port = std::ranges::find(*ports, argument.buffer, &Port::buffer);
      if (port != ports->end()) tensor.update({{"Name", port->name}, {"Dimensions", port->shape}});
    }
    layer[argument.written ? "Outputs" : "Inputs"].push_back(std::move(tensor));
  }
  std::string nodes;
  for (const std::string& origin : step.origins) nodes += fmt::format("[ONNX Layer: {}]", origin);
  layer["Metadata"] = nodes;
  return layer;
}

/// A dimension that differs between the plans is dynamic.
Json io_tensor(const EngineImage& image, std::vector<Port> Plan::* side, size_t number) {
  const Port& port = (*image.plans[0].plan.*side)[number];
  Shape least = port.shape;
  Shape most = port.shape;
  Shape dimensions = port.shape;
  for (const ShapePlan& each : image.plans) {
    for (const auto end : {&ir::Range::low, &ir::Range::high}) {
      std::vector<std::int64_t> extents;
      for (const onnx::RangedDimension& ranged : each.binding.ranges)
        extents.push_back(ranged.extent.range.*end);
      const Shape shape = at_true_sizes({(*each.plan.*side)[number]}, extents)[0].shape;
      for (size_t axis = 0; axis < std::min(shape.size(), least.size()); ++axis) {
        least[axis] = std::min(least[axis], shape[axis]);
        most[axis] = std::max(most[axis], shape[axis]);
        if (least[axis] != most[axis]) dimensions[axis] = -1;
      }
    }
  }
  const bool is_input = side == &Plan::inputs;
  const bool feeds_shape = is_input && image.plans[0].binding.values.contains(port.name);
  return {{"Name", port.name},
          {"IOMode", is_input ? "Input" : "Output"},
          {"DataType", tensorrt_name(port.type)},
          {"Dimensions", dimensions},
          {"Location", feeds_shape || image.device_kind != "cuda" ? "Host" : "Device"},
          {"IsShapeInferenceIO", feeds_shape},
          {"ProfileInfo",
           Json::array({{{"MinShape", least}, {"OptShape", port.shape}, {"MaxShape", most}}})}};
}

/// What JSON lacks is written as Python's json module reads it.
std::string elements_text(const Tensor& tensor, std::string_view separator) {
  std::string text;
  for (std::int64_t k = 0; k < tensor.count(); ++k) {
    if (k > 0) text += separator;
    const double value = tensor.real(k);
    if (!std::isfinite(value)) {
      text += std::isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity";
    } else if (!is_float(tensor.type())) {
      text += tensor.type() == DType::u64
                  ? std::to_string(static_cast<std::uint64_t>(tensor.integer(k)))
                  : std::to_string(tensor.integer(k));
    } else {
      text += tensor.type() == DType::f64 ? fmt::to_string(value)
                                          : fmt::to_string(static_cast<float>(value));
    }
  }
  return text;
}

std::string trtexec_file_name(std::string stem, DType type) {
  const std::map<DType, std::string> floats{
      {DType::f32, "fp32"}, {DType::f16, "fp16"}, {DType::bf16, "bf16"}, {DType::f8e4m3, "fp8"}};
  for (char& letter : stem) {
    const bool is_plain = std::isalnum(static_cast<unsigned char>(letter)) != 0;
    if (!is_plain && std::string_view(".-,").find(letter) == std::string_view::npos) letter = '_';
  }
  return stem + (floats.contains(type) ? floats.at(type) : std::string(name_of(type))) + ".raw";
}

/// Under the names of trtexec 11, and under those of release 0.1.0.
void dump_raw(const TensorMap& tensors, std::string_view role) {
  for (const auto& [name, tensor] : tensors) {
    std::string dimensions;
    for (const std::int64_t size : tensor.shape()) dimensions += fmt::format("{}.", size);
    const std::string file = fmt::format("{}.{}.{}{}.raw", site_name(name), role, dimensions,
                                         tensorrt_name(tensor.type()));
    std::string flat;
    for (const char letter : file) flat += letter == '/' ? "%2F" : std::string(1, letter);
    write_file(flat, tensor.bytes());
    write_file(trtexec_file_name(fmt::format("{}.{}.{}", name, role, dimensions), tensor.type()),
               tensor.bytes());
  }
}

}  // namespace

void report_layers(const EngineImage& whole, const ReportSettings& settings) {
  if (!settings.layers.is_wanted()) return;
  Json layers = Json::array();
  size_t segments_seen = 0;
  for (const ShapePlan& each : whole.plans) {
    if (each.binding.waits.size() != segments_seen) continue;
    ++segments_seen;
    const std::vector<std::string> names = layer_names(*each.plan);
    for (size_t k = 0; k < names.size() && settings.verbosity != "none"; ++k) {
      layers.push_back(settings.verbosity == "detailed"
                           ? detailed_layer(*each.plan, each.plan->steps[k], names[k])
                           : Json(names[k]));
    }
  }
  // Only a last segment has the model's outputs.
  EngineImage image = whole;
  std::erase_if(image.plans, [](const ShapePlan& each) { return ends_in_wait(*each.plan); });
  if (image.plans.empty()) fail<InputError>("the engine has no plan for its last segment yet");
  const Plan& plan = *image.plans[0].plan;
  Json tensors = Json::array();
  std::vector<std::string> bindings;
  for (const auto side : {&Plan::inputs, &Plan::outputs}) {
    for (size_t k = 0; k < (plan.*side).size(); ++k) {
      if ((plan.*side)[k].is_length || onnx::is_held((plan.*side)[k].name)) continue;
      tensors.push_back(io_tensor(image, side, k));
      bindings.push_back((plan.*side)[k].name);
    }
  }
  const std::string text =
      to_text({{"Layers", layers}, {"I/O Tensors", tensors}, {"Bindings", bindings}}, 2);
  if (settings.layers.is_printed) log_info("Layer Information:\n{}", text);
  if (!settings.layers.file.empty()) write_file(settings.layers.file, text + "\n");
}

void report_tensors(const Plan& plan, const TensorMap& inputs, const TensorMap& outputs,
                    const ReportSettings& settings) {
  if (settings.dumps_raw) {
    dump_raw(inputs, "input");
    dump_raw(outputs, "output");
  }
  if (settings.output.is_printed) log_info("Output Tensors:");
  std::vector<std::string> entries;
  for (const Port& port : plan.outputs) {
    if (port.is_length) continue;
    const Tensor& tensor = outputs.at(port.name);
    if (settings.output.is_printed) {
      log_info("{}: ({})", port.name, to_string(tensor.shape()));
      log_info("{}", elements_text(tensor, " "));
    }
    if (settings.output.file.empty()) continue;
    entries.push_back(fmt::format(R"({{"name": {}, "dimensions": "{}", "values": [{}]}})",
                                  to_text(port.name), to_string(tensor.shape()),
                                  elements_text(tensor, ", ")));
  }
  if (!settings.output.file.empty())
    write_file(settings.output.file, fmt::format("[\n{}\n]\n", fmt::join(entries, ",\n")));
}

void report_profile(Session& session, const ReportSettings& settings) {
  constexpr int kRuns = 5;
  if (!settings.profile.is_wanted()) return;
  std::vector<std::string> names;
  for (const Plan* plan : session.plans())
    std::ranges::copy(layer_names(*plan), std::back_inserter(names));
  std::vector<std::vector<double>> times(names.size());
  double total = 0;
  for (int run = 0; run < kRuns; ++run) {
    const std::vector<double> added = session.profile();
    for (size_t k = 0; k < added.size(); ++k) times[k].push_back(added[k]);
    total += std::reduce(added.begin(), added.end());
  }
  const bool prints = settings.profile.is_printed;
  if (prints) log_info("=== Profile ({} iterations ) ===", kRuns);
  if (prints) log_info("   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer");
  Json rows = Json::array({{{"count", kRuns}}});
  for (size_t k = 0; k < names.size(); ++k) {
    const double sum = mean(times[k]) * kRuns;
    const double share = total > 0 ? 100 * sum / total : 0;
    rows.push_back({{"name", names[k]},
                    {"timeMs", sum},
                    {"averageMs", mean(times[k])},
                    {"medianMs", median(times[k])},
                    {"percentage", share}});
    if (!prints) continue;
    log_info("{:11.4f}  {:11.4f}  {:11.4f}  {:8.1f}   {}", sum, mean(times[k]), median(times[k]),
             share, names[k]);
  }
  if (prints)
    log_info("{:11.4f}  {:11.4f}  {:11}  {:8.1f}   Total", total, total / kRuns, "", 100.0);
  if (!settings.profile.file.empty()) write_file(settings.profile.file, to_text(rows, 2) + "\n");
}

}  // namespace dynotune::exec
