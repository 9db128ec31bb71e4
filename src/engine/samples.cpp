#include "engine/samples.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/error.h"
#include "engine/image.h"
#include "engine/later_segments.h"
#include "engine/range_cover.h"
#include "engine/sequences.h"
#include "onnx/samples.h"

namespace dynotune {
namespace {

/// Names may hold any character, so the split is at the last '='. `dots` is the place of a ".."
/// that counts as a separator too.
std::pair<std::string, Shape> parse_sizes(const std::string& text, char separator,
                                          std::string_view form, size_t dots = std::string::npos) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0)
    fail<InputError>("'{}' is not of the form {}", text, form);
  Shape sizes;
  const char* const end = text.data() + text.size();
  const bool is_scalar = separator == 'x' && text.substr(equals + 1) == "scalar";
  for (const char* next = text.data() + equals; next != end && !is_scalar;) {
    const auto parsed = std::from_chars(next + 1, end, sizes.emplace_back());
    const bool at_dots = static_cast<size_t>(parsed.ptr - text.data()) == dots;
    next = parsed.ptr + (at_dots ? 1 : 0);
    if (parsed.ec != std::errc() || sizes.back() < 0 ||
        (next != end && *next != separator && !at_dots)) {
      fail<InputError>("'{}' is not of the form {}", text, form);
    }
  }
  return {text.substr(0, equals), sizes};
}

std::vector<std::map<std::string, std::int64_t>> combinations(const SampleSources& sources) {
  constexpr size_t kMostShapes = 1024;
  std::vector<std::map<std::string, std::int64_t>> all(1);
  for (const auto& [name, sizes] : sources.dimensions) {
    if (all.size() * sizes.size() > kMostShapes)
      fail<InputError>("the dimensions give more than {} shapes", kMostShapes);
    for (auto partial : std::exchange(all, {})) {
      for (const std::int64_t size : sizes) {
        partial[name] = size;
        all.push_back(partial);
      }
    }
  }
  return all;
}

using GivenShapes = std::map<std::string, Shape>;

std::vector<GivenShapes> given_shapes(const SampleSources& sources) {
  return sources.shapes.empty() ? std::vector<GivenShapes>(1) : sources.shapes;
}

void add_exact_shapes(const onnx::Model& model, const SampleSources& sources,
                      std::vector<Sample>& samples) {
  std::set<GivenShapes> seen;
  for (const Sample& sample : samples) {
    // Inside a range a real sample gets no exact plan, so it cannot stand for this one.
    if (sources.ranges.empty()) seen.insert(onnx::binding_of(model, sample.inputs).shapes);
  }
  for (const GivenShapes& given : given_shapes(sources)) {
    for (const auto& dimensions : combinations(sources)) {
      const auto shapes = onnx::input_shapes(model, given, dimensions);
      if (seen.insert(shapes).second)
        samples.push_back({.inputs = inputs_for(model, {shapes}), .is_generated = true});
    }
  }
}

/// A dimension with only a list takes each of its sizes beside the others' ranges. One that nothing
/// names is as in the first sample or shape.
void add_named_ranges(const onnx::Model& model, const SampleSources& sources,
                      std::vector<Sample>& samples) {
  const bool lists_each = std::ranges::all_of(
      sources.ranges, [&](const auto& each) { return sources.dimensions.contains(each.first); });
  const onnx::Binding first = samples.empty() ? onnx::Binding{given_shapes(sources)[0]}
                                              : onnx::binding_of(model, samples[0].inputs);
  SampleSources exact = sources;
  if (!lists_each)
    std::erase_if(exact.dimensions,
                  [&](const auto& each) { return sources.ranges.contains(each.first); });
  if (lists_each || !sources.shapes.empty()) add_exact_shapes(model, exact, samples);

  const auto at = [&](const std::map<std::string, std::int64_t>& sizes) {
    return onnx::Binding{with_dimensions(model, first.shapes, sizes), first.values};
  };
  std::set<std::string> done;
  for (const auto& listed : combinations(sources)) {
    // A listed size beside other ranges, and the whole range once.
    for (const bool keeps_listed : {true, false}) {
      auto least = listed;
      auto most = listed;
      for (const auto& [name, range] : sources.ranges) {
        if (keeps_listed && listed.contains(name)) continue;
        least[name] = range.low;
        most[name] = range.high;
      }
      const onnx::Binding whole = range_between(model, at(least), at(most));
      if (!(keeps_listed && lists_each) && done.insert(key_of(whole)).second)
        add_range(model, whole, sources.strict_ranges, samples);
    }
  }
}

void add_shapes(const onnx::Model& model, const SampleSources& sources,
                std::vector<Sample>& samples) {
  const bool names_shapes = !sources.shapes.empty() || !sources.dimensions.empty();
  if (!sources.ranges.empty()) {
    add_named_ranges(model, sources, samples);
  } else if (names_shapes || samples.empty()) {
    add_exact_shapes(model, sources, samples);
  }
}

}  // namespace

void SampleSources::add_shape(const std::string& text) {
  auto [name, shape] = parse_sizes(text, 'x', "NAME=1x3x224x224");
  if (shapes.empty() || shapes.back().contains(name)) shapes.emplace_back();
  shapes.back()[name] = std::move(shape);
}

void SampleSources::add_dimension(const std::string& text) {
  constexpr std::string_view kForm = "NAME=32,64,128 or NAME=1..512";
  const size_t equals = text.rfind('=');
  const size_t dots = text.find("..", equals);
  // The ends of a range are read as two more sizes of the list, and then taken out.
  auto [name, sizes] = parse_sizes(text, ',', kForm, dots);
  if (dots != std::string::npos) {
    const auto low = sizes.begin() + std::count(text.begin() + equals, text.begin() + dots, ',');
    if (low[0] > low[1]) fail<InputError>("the range in '{}' ends before it starts", text);
    if (!ranges.try_emplace(name, ir::Range{low[0], low[1]}).second)
      fail<InputError>("dimension '{}' has two ranges; give one that holds both", name);
    sizes.erase(low, low + 2);
  }
  if (!sizes.empty()) dimensions[name].insert(dimensions[name].end(), sizes.begin(), sizes.end());
}

std::map<std::string, ir::Range> take_other_ranges(const onnx::Model& model,
                                                   SampleSources& sources) {
  std::map<std::string, ir::Range> others = std::exchange(sources.ranges, {});
  for (const onnx::TensorSpec& input : model.inputs()) {
    for (const onnx::Dimension& each : input.dimensions.value_or(std::vector<onnx::Dimension>()))
      sources.ranges.insert(others.extract(each.name));
  }
  return others;
}

GivenShapes with_dimensions(const onnx::Model& model, GivenShapes shapes,
                            const std::map<std::string, std::int64_t>& sizes) {
  for (const onnx::TensorSpec& input : model.inputs()) {
    if (!input.dimensions || !shapes.contains(input.name)) continue;
    onnx::require_allowed_shape(input, shapes[input.name]);
    for (size_t axis = 0; axis < input.dimensions->size(); ++axis) {
      const auto size = sizes.find((*input.dimensions)[axis].name);
      if (size != sizes.end()) shapes[input.name][axis] = size->second;
    }
  }
  return onnx::input_shapes(model, shapes, sizes);
}

std::vector<Sample> read_samples(const onnx::Model& model, const SampleSources::Files& files) {
  std::vector<TensorMap> inputs = onnx::read_samples(model, files.inputs);
  std::vector<TensorMap> references(inputs.size());
  if (!files.reference.empty())
    references = onnx::read_samples(model, files.reference, onnx::SampleRole::outputs);
  if (references.size() != inputs.size()) {
    fail<InputError>("'{}' has {} sample(s), and its reference '{}' has {}", files.inputs.string(),
                     inputs.size(), files.reference.string(), references.size());
  }
  std::vector<Sample> samples;
  samples.reserve(inputs.size());
  for (size_t k = 0; k < inputs.size(); ++k)
    samples.push_back({std::move(inputs[k]), std::move(references[k])});
  chain_steps(model, samples);
  return samples;
}

std::vector<Sample> gather_samples(const onnx::Model& model, const SampleSources& sources,
                                   std::vector<Sample> given) {
  std::vector<Sample> samples = std::move(given);
  const auto chained = std::ranges::stable_partition(samples, [&](const Sample& each) {
    return model.state() == nullptr || !starts_afresh(each.inputs);
  });
  chain_steps(model, {samples.begin(), chained.begin()});
  for (const SampleSources::Files& files : sources.files)
    std::ranges::move(read_samples(model, files), std::back_inserter(samples));
  if (onnx::has_growing_state(model)) {
    for (const onnx::Binding& whole : ranges_with_state(model, sources, samples))
      add_range(model, whole, sources.strict_ranges, samples);
    return samples;
  }
  SampleSources of_inputs = sources;
  const std::map<std::string, ir::Range> others = take_other_ranges(model, of_inputs);
  add_shapes(model, of_inputs, samples);
  if (others.empty()) return samples;
  samples[0].later = cover_sizes(model, bindings_of(model, samples), others, sources.strict_ranges);
  // This refuses the names, which the model does not have.
  if (samples[0].later.empty()) add_named_ranges(model, sources, samples);
  return samples;
}

void add_range(const onnx::Model& model, const onnx::Binding& whole, bool is_strict,
               std::vector<Sample>& samples) {
  std::vector<onnx::Binding> requests;
  for (const Sample& sample : samples) {
    if (!sample.is_generated) requests.push_back(onnx::binding_of(model, sample.inputs));
  }
  for (const onnx::Binding& piece : cover_range(model, whole, requests, is_strict)) {
    bool has_sample = false;
    for (Sample& sample : samples) {
      if (sample.is_generated || sample.served_by ||
          !extents_in(piece, onnx::binding_of(model, sample.inputs)))
        continue;
      sample.served_by = piece;
      has_sample = true;
    }
    if (!has_sample)
      samples.push_back(
          {.inputs = inputs_for(model, piece), .is_generated = true, .served_by = piece});
  }
}

void drop_range_samples(std::vector<Sample>& samples) {
  const Sample first = samples.at(0);
  std::erase_if(samples, [](const Sample& each) { return each.is_generated && each.served_by; });
  if (samples.empty()) samples.push_back(first);
}

onnx::Binding binding_to_build(const onnx::Model& model, const Sample& sample) {
  return sample.served_by ? *sample.served_by : binding_to_build(model, sample.inputs);
}

onnx::Binding binding_to_build(const onnx::Model& model, const TensorMap& inputs) {
  const onnx::Binding exact = onnx::binding_of(model, inputs);
  return onnx::has_growing_state(model) ? neighbourhood(model, exact, {}) : exact;
}

std::vector<onnx::Binding> bindings_of(const onnx::Model& model,
                                       const std::vector<Sample>& samples) {
  std::vector<onnx::Binding> bindings;
  std::set<std::string> seen;
  for (const Sample& sample : samples) {
    onnx::Binding binding = binding_to_build(model, sample);
    if (seen.insert(key_of(binding)).second) bindings.push_back(std::move(binding));
  }
  for (const Sample& sample : samples)
    std::ranges::copy(sample.later, std::back_inserter(bindings));
  return bindings;
}

TensorMap inputs_for(const onnx::Model& model, const onnx::Binding& binding) {
  TensorMap inputs =
      onnx::generate_inputs(model, typical_request(binding).shapes, 0, binding.values);
  if (model.state() != nullptr) start_afresh(inputs);
  return inputs;
}

}  // namespace dynotune
