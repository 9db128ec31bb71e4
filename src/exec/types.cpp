#include "exec/types.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "onnx/outline.h"
#include "onnx/samples.h"

namespace dynotune::exec {
namespace {

bool has_narrow_weights(const onnx::Model& model) {
  std::int64_t lead = 0;
  for (const Tensor& weight : model.weights()) {
    if (is_float(weight.type()))
      lead += size_of(weight.type()) < 4 ? weight.count() : -weight.count();
  }
  return lead > 0;
}

bool is_quantised(const onnx::Model& model) {
  return std::ranges::any_of(onnx::outline_of(model), [](const onnx::NodeOutline& node) {
    return std::ranges::any_of(
        std::array{"uantize", "QLinear", "QGemm", "Integer", "NBits"},
        [&](const char* part) { return node.op.find(part) != std::string::npos; });
  });
}

void add_port_types(const std::vector<std::string>& names,
                    const std::vector<onnx::TensorSpec>& tensors, std::string_view flag,
                    std::map<std::string, DType>& types) {
  if (names.size() > 1 && names.size() != tensors.size())
    fail<InputError>("{} has {} entries for {} tensors", flag, names.size(), tensors.size());
  const std::map<std::string, DType> floats{
      {"fp32", DType::f32}, {"fp16", DType::f16}, {"bf16", DType::bf16}};
  for (size_t k = 0; k < tensors.size() && !names.empty(); ++k) {
    const std::string& name = names[k % names.size()];
    const DType own = tensors[k].type;
    const std::optional<DType> type = floats.contains(name) ? floats.at(name) : dtype_named(name);
    if (name.empty() || type == own) continue;
    // One entry for all is meant for the floats, not for ids and masks.
    if (names.size() < tensors.size() && floats.contains(name) && !is_float(own)) continue;
    const auto is_index = [](std::optional<DType> each) {
      return each == DType::i32 || each == DType::i64;
    };
    if (!(floats.contains(name) && is_float(own)) && !(is_index(type) && is_index(own))) {
      fail<InputError>(
          "{} asks for {}, but '{}' is {}. Floats can be fp32, fp16 or bf16, and integers int32 or "
          "int64; for others, convert inside the model",
          flag, name, tensors[k].name, name_of(own));
    }
    types[tensors[k].name] = *type;
  }
}

std::string whole_precision(const onnx::Model& model, const Sample& sample, const Backend& backend,
                            const BuildSettings& build) {
  const std::vector<Precision> offered = backend.target(build.route).precisions;
  // Outputs that are checked were given limits for fp16, which is all that --best once meant.
  const bool may_calibrate = !sample.is_generated && sample.reference.empty();
  // --best adds fp16 to the list, and a flag for fewer bits comes before that.
  if (build.wants_best && build.precisions.front() == "fp16" && may_calibrate &&
      !is_quantised(model))
    return "int8";
  for (const std::string& name : build.precisions) {
    if (name.starts_with("int") && is_quantised(model)) continue;
    if (std::ranges::any_of(offered, [&](Precision each) { return name_of(each) == name; }))
      return name;
    log_warning("This device has no {0}, so --{0} has no effect.", name);
  }
  const bool takes_tf32 =
      build.allows_tf32 && backend.device().kind == "cuda" && !has_narrow_weights(model);
  return takes_tf32 ? "tf32" : "";
}

/// Integer layers keep their types whatever the route.
std::optional<std::string> float_type(const TensorEntry& entry, std::string_view flag) {
  const std::string type = split_list(entry.value, '+')[0];
  if (std::ranges::count(std::array{"fp32", "fp16", "bf16", "fp8", "int8"}, type) > 0) return type;
  if (std::ranges::count(std::array{"int32", "int64", "bool"}, type) > 0) return std::nullopt;
  fail<InputError>("{} gives '{}' the type {}; use fp32, fp16, bf16, fp8 or int8", flag, entry.name,
                   type);
}

void set_layer_types(const ir::Graph& graph, const BuildSettings& build, Route& route) {
  std::map<std::string, bool> is_product;
  for (int number = 0; number < graph.size(); ++number) {
    const ir::Node& node = graph[static_cast<ir::Value>(number)];
    if (node.is_constant) continue;
    for (const std::string& origin : node.origins) is_product[origin] |= node.is_heavy();
  }
  std::set<const TensorEntry*> used;
  for (const auto& [name, multiplies] : is_product) {
    const auto type_in = [&, &name = name](const TensorList& list, std::string_view flag) {
      const TensorEntry* entry = find_entry(list, name);
      used.insert(entry);
      return entry != nullptr ? float_type(*entry, flag) : std::nullopt;
    };
    const auto type = type_in(build.layer_precisions, "--layerPrecisions");
    const auto stored = type_in(build.layer_output_types, "--layerOutputTypes");
    if (type && multiplies) route.set({"precision", site_name(name)}, *type);
    if ((stored ? stored : type) == "fp32") route.set({"precision:store", site_name(name)}, "wide");
  }
  for (const TensorList* list : {&build.layer_precisions, &build.layer_output_types}) {
    for (const TensorEntry& entry : *list) {
      if (!used.contains(&entry)) log_warning("No layer takes its type from '{}'.", entry.name);
    }
  }
}

}  // namespace

std::map<std::string, DType> other_port_types(const onnx::Model& model,
                                              const BuildSettings& build) {
  std::map<std::string, DType> types;
  add_port_types(build.input_types, model.inputs(), "--inputIOFormats", types);
  add_port_types(build.output_types, model.outputs(), "--outputIOFormats", types);
  return types;
}

Route precision_route(const onnx::Model& model, const Sample& sample, const Backend& backend,
                      const BuildSettings& build) {
  Route route;
  if (const std::string whole = whole_precision(model, sample, backend, build); !whole.empty())
    route.set({"precision"}, whole);
  if (!build.layer_precisions.empty() || !build.layer_output_types.empty())
    set_layer_types(model.lower(onnx::binding_of(model, sample.inputs)), build, route);
  return route;
}

}  // namespace dynotune::exec
