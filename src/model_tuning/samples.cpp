#include "model_tuning/samples.h"

#include <algorithm>

#include "base/error.h"
#include "engine/shape_ranges.h"
#include "model_tuning/range_cases.h"
#include "onnx/samples.h"

namespace dynotune::model_tuning {
namespace {

DType stored_type(const Json& json) {
  const std::optional<DType> type = dtype_named(json.get<std::string>());
  if (!type) fail<InputError>("there is no type {}", to_text(json));
  return *type;
}

/// `count` rows from `first` on, going round.
Tensor rows_of(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  Shape shape = tensor.shape();
  const std::int64_t rows = std::exchange(shape[0], count);
  const size_t row_bytes = tensor.bytes().size() / rows;
  Tensor taken(tensor.type(), shape);
  for (std::int64_t row = 0; row < count; ++row) {
    tensor.bytes().copy(static_cast<char*>(taken.mutable_data()) + row * row_bytes, row_bytes,
                        (first + row) % rows * row_bytes);
  }
  return taken;
}

}  // namespace

std::vector<Case> group_into_cases(const onnx::Model& model, const std::vector<Sample>& samples,
                                   std::optional<size_t> searched) {
  std::vector<Case> cases;
  std::map<std::string, size_t> places;
  for (int number = 0; number < std::ssize(samples); ++number) {
    // A sequence's last step runs all those before it.
    if (is_inner_step(samples, number)) continue;
    onnx::Binding binding = binding_to_build(model, samples[number]);
    const auto [place, is_new] =
        places.try_emplace(to_text(binding_to_json(binding)), cases.size());
    if (is_new) cases.push_back({std::move(binding)});
    cases[place->second].samples.push_back(samples[number]);
    cases[place->second].numbers.push_back(number);
  }
  for (Case& each : cases) {
    const size_t count = each.samples.size();
    const size_t held_out = count < 3 ? 0 : std::max<size_t>(count / 4, 1);
    each.searched = std::clamp<size_t>(searched.value_or(count - held_out), 1, count);
  }
  cases = with_ranges_thinned(model, std::move(cases));
  for (const Sample& sample : samples)
    std::ranges::copy(sample.later, std::back_inserter(cases[0].untried));
  return cases;
}

std::set<std::string> batched_inputs(const onnx::Model& model) {
  std::set<std::string> names;
  for (const onnx::TensorSpec& input : model.inputs()) {
    const auto& dimensions = input.dimensions;
    if (dimensions && !dimensions->empty() && !dimensions->front().size && !input.feeds_shape) {
      names.insert(input.name);
    }
  }
  return names;
}

std::int64_t batch_size(const onnx::Binding& binding, const std::set<std::string>& batched) {
  return batched.empty() ? 1 : typical_request(binding).shapes.at(*batched.begin())[0];
}

onnx::Binding with_batch_size(onnx::Binding binding, const std::set<std::string>& batched,
                              std::int64_t size) {
  for (const std::string& name : batched) binding.shapes.at(name).at(0) = size;
  return binding;
}

Case with_batch_size(const Case& whole, const std::set<std::string>& batched, std::int64_t size) {
  if (whole.samples[0].served_by || !whole.binding.ranges.empty())
    fail<InputError>("the batch size cannot be tuned over a range of shapes; give exact sizes");
  const std::int64_t rows = batch_size(whole.binding, batched);
  const auto cut = [&](const std::string& name, Tensor& tensor, std::int64_t first) {
    if (rows == 0 || tensor.shape().empty() || tensor.shape()[0] != rows) {
      fail<InputError>("the batch size cannot be tuned: '{}' has shape {} in a batch of {}", name,
                       to_string(tensor.shape()), rows);
    }
    tensor = rows_of(tensor, first, size);
  };
  Case split{with_batch_size(whole.binding, batched, size)};
  for (size_t at = 0; at < whole.samples.size(); ++at) {
    for (std::int64_t first = 0; first == 0 || first < rows; first += size) {
      Sample& sample = split.samples.emplace_back(whole.samples[at]);
      for (const std::string& name : batched) cut(name, sample.inputs.at(name), first);
      for (auto& [name, tensor] : sample.reference) cut(name, tensor, first);
      split.numbers.push_back(whole.numbers[at]);
    }
    if (at < whole.searched) split.searched = split.samples.size();
  }
  return split;
}

Json pack_tensors(const TensorMap& tensors, std::string& bytes) {
  Json json = Json::object();
  for (const auto& [name, tensor] : tensors) {
    json[name] = {
        {"type", name_of(tensor.type())}, {"shape", tensor.shape()}, {"at", bytes.size()}};
    bytes += tensor.bytes();
  }
  return json;
}

TensorMap unpack_tensors(const Json& json, std::string_view bytes) {
  TensorMap tensors;
  for (const auto& [name, stored] : json.items()) {
    const Tensor tensor(stored_type(stored.at("type")), stored.at("shape").get<Shape>());
    bytes.copy(static_cast<char*>(tensor.mutable_data()), tensor.bytes().size(), stored.at("at"));
    tensors[name] = tensor;
  }
  return tensors;
}

Json pack_cases(const std::vector<Case>& cases, std::string& bytes) {
  Json json = Json::array();
  for (const Case& each : cases) {
    json.push_back({{"binding", binding_to_json(each.binding)},
                    {"searched", each.searched},
                    {"numbers", each.numbers}});
    // A study names its samples by a hash of this, so what has its default is left out.
    if (each.weight != 1) json.back()["weight"] = each.weight;
    for (const onnx::Binding& other : each.untried)
      json.back()["untried"].push_back(binding_to_json(other));
    for (const Sample& sample : each.samples) {
      Json& stored = json.back()["samples"].emplace_back();
      stored["is_generated"] = sample.is_generated;
      stored["inputs"] = pack_tensors(sample.inputs, bytes);
      stored["reference"] = pack_tensors(sample.reference, bytes);
    }
  }
  return json;
}

std::vector<Case> unpack_cases(const Json& json, std::string_view bytes) {
  std::vector<Case> cases;
  for (const Json& stored : json) {
    Case& each = cases.emplace_back(Case{.binding = binding_from_json(stored.at("binding")),
                                         .searched = stored.at("searched"),
                                         .numbers = stored.at("numbers"),
                                         .weight = stored.value("weight", 1.0)});
    for (const Json& other : stored.value("untried", Json::array()))
      each.untried.push_back(binding_from_json(other));
    for (const Json& sample : stored.at("samples")) {
      each.samples.push_back({unpack_tensors(sample.at("inputs"), bytes),
                              unpack_tensors(sample.at("reference"), bytes),
                              sample.at("is_generated")});
    }
  }
  return cases;
}

Json binding_to_json(const onnx::Binding& binding) {
  Json json{{"shapes", binding.shapes}, {"values", Json::object()}};
  if (!binding.ranges.empty()) json["ranges"] = ranges_to_json(binding.ranges);
  if (!binding.waits.empty()) json["waits"] = binding.waits;
  for (const auto& [name, tensor] : binding.values) {
    json["values"][name] = {
        {"type", name_of(tensor.type())},
        {"elements", is_float(tensor.type()) ? Json(tensor.reals()) : Json(tensor.integers())}};
  }
  return json;
}

onnx::Binding binding_from_json(const Json& json) {
  onnx::Binding binding;
  json.at("shapes").get_to(binding.shapes);
  binding.ranges = ranges_from_json(json.value("ranges", Json::array()), binding.shapes);
  binding.waits = json.value("waits", binding.waits);
  for (const auto& [name, stored] : json.at("values").items()) {
    const DType type = stored_type(stored.at("type"));
    const Shape& shape = binding.shapes.at(name);
    const Json& elements = stored.at("elements");
    if (std::ssize(elements) != element_count(shape)) fail<InputError>("'{}' is damaged", name);
    binding.values[name] = is_float(type) ? Tensor::of_reals(type, shape, elements)
                                          : Tensor::of_integers(type, shape, elements);
  }
  return binding;
}

}  // namespace dynotune::model_tuning
