#include "engine/later_segments.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "engine/devices.h"
#include "engine/handover.h"
#include "engine/range_cover.h"
#include "onnx/samples.h"
#include "onnx/segments/waits.h"

namespace dynotune {
namespace {

using onnx::Binding;

/// Follows a model's waits with the ranges that a user has given their sizes.
class SizeCover {
 public:
  SizeCover(const onnx::Model& model, const std::map<std::string, ir::Range>& ranges,
            bool is_strict)
      : model_(model), ranges_(ranges), is_strict_(is_strict) {}

  void add_after(const Binding& before) {
    const ir::Graph graph = model_.lower(before);
    Binding whole = before;
    if (whole.waits.emplace_back(onnx::handed_over(graph)).empty()) return;
    bool are_all_given = true;
    for (const ir::Output& output : graph.outputs()) {
      if (!onnx::is_size(output.name)) continue;
      whole.shapes[output.name].resize(element_count(graph.shape(output.value)));
      for (int k = 0; k < std::ssize(whole.shapes[output.name]); ++k)
        are_all_given &= add_range(whole, output.name, k);
    }
    if (!are_all_given) return;
    for (const Binding& piece : cover_range(model_, whole, {}, is_strict_)) {
      bindings.push_back(piece);
      add_after(piece);
    }
  }

  std::vector<Binding> bindings;
  std::set<std::string> dimensions;

 private:
  bool add_range(Binding& whole, const std::string& size, int element) {
    const std::string name = onnx::dimension_of_size(size, element);
    dimensions.insert(name);
    const auto given = ranges_.find(name);
    if (given == ranges_.end()) return false;
    if (given->second.high > INT32_MAX)
      fail<InputError>("a range cannot reach {}", given->second.high);
    whole.shapes[size][element] = given->second.high;
    whole.ranges.push_back({{name, given->second}, {{size, element}}});
    return true;
  }

  const onnx::Model& model_;
  const std::map<std::string, ir::Range>& ranges_;
  bool is_strict_;
};

/// Runs all segments but the last, which is the costly one to compile.
class WaitFollower {
 public:
  WaitFollower(const Compiler& compiler, const EngineImage& image)
      : runtime_(runtime_for(compiler, image)),
        backend_(runtime_->backend()),
        stream_(backend_.make_stream()),
        workspace_(*runtime_),
        handover_(backend_, workspace_) {}

  std::vector<Binding> later_requests(const TensorMap& inputs) {
    const onnx::Model& model = runtime_->model();
    std::vector<DeviceMemory> memory;
    std::vector<void*> addresses;
    for (const onnx::TensorSpec& input : model.inputs()) {
      const std::string_view bytes = inputs.at(input.name).bytes();
      addresses.push_back(memory.emplace_back(backend_.allocate(bytes.size())).get());
      if (!bytes.empty())
        backend_.copy(addresses.back(), bytes.data(), bytes.size(), stream_.get());
    }
    // As Session::load() does.
    workspace_.built_in().seed(0);
    std::vector<Binding> requests;
    for (Binding request = onnx::binding_of(model, inputs);
         !onnx::handed_over(model.lower(request)).empty();) {
      request = handover_.run(runtime_->plan_for(request), request, addresses, stream_.get());
      requests.push_back(request);
    }
    backend_.synchronize(stream_.get());
    return requests;
  }

 private:
  static std::shared_ptr<Runtime> runtime_for(const Compiler& compiler, EngineImage image) {
    const bool can_run = compiler.backend().device().can_run;
    const auto own = std::make_shared<Compiler>(
        compiler.model(), can_run ? compiler.shared_backend() : open_device("cpu"));
    own->set_calibration(compiler.calibration());
    std::erase_if(image.plans, [](const ShapePlan& each) { return !ends_in_wait(*each.plan); });
    if (!can_run)
      image = own->image_of({}, {own->compile(image.plans[0].binding, {}, Timing::cached)});
    return std::make_shared<Runtime>(own, std::move(image));
  }

  std::shared_ptr<Runtime> runtime_;
  Backend& backend_;
  std::shared_ptr<void> stream_;
  Workspace workspace_;
  Handover handover_;
};

/// Tactics are timed at the sizes of the sample.
Binding timed_at(Binding binding, const Binding& request) {
  const std::vector<std::int64_t> extents = extents_in(binding, request).value();
  for (size_t k = 0; k < extents.size(); ++k) binding.ranges[k].extent.typical = extents[k];
  return binding;
}

}  // namespace

Binding segment_neighbourhood(const onnx::Model& model, const Binding& request,
                              std::vector<Binding> known) {
  for (const std::string& name : onnx::sizes_read(request)) {
    for (Binding& other : known) other.shapes[name] = Shape(request.shapes.at(name).size(), 0);
  }
  return neighbourhood(model, request, known);
}

std::vector<Binding> cover_sizes(const onnx::Model& model, const std::vector<Binding>& first,
                                 const std::map<std::string, ir::Range>& ranges, bool is_strict) {
  SizeCover cover(model, ranges, is_strict);
  for (const Binding& binding : first) cover.add_after(binding);
  if (cover.dimensions.empty()) return {};
  for (const auto& [name, range] : ranges) {
    if (cover.dimensions.contains(name) && !cover.bindings.empty()) continue;
    fail<InputError>(
        "no plan can be built for dimension '{}'. Besides those of its inputs the model has '{}', "
        "which it reads during a run; give each of them a range",
        name, fmt::join(cover.dimensions, "', '"));
  }
  return std::move(cover.bindings);
}

bool has_waits(const EngineImage& image) {
  return std::ranges::any_of(image.plans,
                             [](const ShapePlan& each) { return ends_in_wait(*each.plan); });
}

std::vector<Binding> later_bindings(const Compiler& compiler, const EngineImage& image,
                                    const std::vector<Sample>& samples) {
  if (!has_waits(image)) return {};
  std::vector<Sample> run = samples;
  std::erase_if(run, [](const Sample& each) { return each.is_generated; });
  if (run.empty() && samples.at(0).later.empty()) run = {samples[0]};
  if (run.empty()) return {};

  WaitFollower follower(compiler, image);
  std::vector<Binding> known = bindings_of(image);
  for (const Sample& sample : run) {
    const Binding built = binding_to_build(*image.model, sample);
    for (const Binding& request : follower.later_requests(sample.inputs)) {
      const auto holds = [&](const Binding& each) { return extents_in(each, request).has_value(); };
      if (std::ranges::none_of(known, holds))
        known.push_back(timed_at(segment_neighbourhood(*image.model, request, {built}), request));
    }
  }
  return {known.begin() + std::ssize(image.plans), known.end()};
}

EngineImage with_later_segments(Compiler& compiler, EngineImage image,
                                const std::vector<Sample>& samples) {
  const std::vector<Binding> later = later_bindings(compiler, image, samples);
  if (later.empty()) return image;
  for (CompiledShape& shape : compiler.compile_more(later, image.route, image.plans.size()))
    image.plans.push_back(std::move(shape));
  return compiler.image_of(image.route, std::move(image.plans));
}

std::vector<Port> open_outputs(const EngineImage& image) {
  const auto last = std::ranges::find_if(
      image.plans, [](const ShapePlan& each) { return !ends_in_wait(*each.plan); });
  std::vector<Port> ports;
  for (const auto& [name, type, dimensions, feeds_shape] : image.model->outputs()) {
    Port port{.name = name, .type = type};
    if (dimensions) {
      for (const onnx::Dimension& each : *dimensions) port.shape.push_back(each.size.value_or(-1));
    }
    // A model need not declare them, and may declare them wrongly.
    if (last != image.plans.end()) {
      const Port& planned = last->plan->outputs.at(ports.size());
      port.type = planned.type;
      if (!std::ranges::equal(port.shape, planned.shape,
                              [](auto own, auto size) { return own == -1 || own == size; }))
        port.shape.assign(planned.shape.size(), -1);
    }
    ports.push_back(std::move(port));
  }
  return ports;
}

}  // namespace dynotune
