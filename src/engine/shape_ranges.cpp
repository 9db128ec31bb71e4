#include "engine/shape_ranges.h"

#include <algorithm>

#include "base/error.h"
#include "onnx/segments/waits.h"
#include "onnx/state.h"

namespace dynotune {

using onnx::Binding;
using onnx::RangedDimension;

Binding range_between(const onnx::Model& model, const Binding& least, const Binding& most) {
  Binding whole{.shapes = most.shapes, .values = most.values, .waits = most.waits};
  if (model.state() != nullptr) {
    for (const auto& [name, input, axis, capacity] : model.state()->dimensions) {
      if (capacity == 0) continue;
      whole.shapes[input] = {capacity};
      whole.ranges.push_back({{name, {0, capacity}, capacity / 2}, {{input, 0}}});
    }
  }
  for (const onnx::TensorSpec& input : model.inputs()) {
    const Shape& low = least.shapes.at(input.name);
    const Shape& high = most.shapes.at(input.name);
    if (!std::ranges::equal(low, high, std::less_equal())) {
      fail<InputError>("input '{}' cannot range from {} to {}", input.name, to_string(low),
                       to_string(high));
    }
    for (int axis = 0; axis < std::ssize(high); ++axis) {
      if (low[axis] == high[axis]) continue;
      if (high[axis] > INT32_MAX) fail<InputError>("a range cannot reach {}", high[axis]);
      const std::string own = input.dimensions ? (*input.dimensions)[axis].name : "";
      const ir::Extent extent{own.empty() ? fmt::format("{}[{}]", input.name, axis) : own,
                              {low[axis], high[axis]},
                              (low[axis] + high[axis] + 1) / 2};
      auto same = std::ranges::find_if(whole.ranges, [&](const RangedDimension& each) {
        return each.extent.name == extent.name && each.extent.range.low == low[axis] &&
               each.extent.range.high == high[axis];
      });
      if (same == whole.ranges.end()) same = whole.ranges.insert(same, {extent});
      same->axes.emplace_back(input.name, axis);
    }
  }
  for (const std::string& name : onnx::sizes_read(most)) {
    for (int axis = 0; axis < std::ssize(most.shapes.at(name)); ++axis) {
      const ir::Range range{least.shapes.at(name)[axis], most.shapes.at(name)[axis]};
      if (range.low == range.high) continue;
      const ir::Extent extent{onnx::dimension_of_size(name, axis), range,
                              (range.low + range.high + 1) / 2};
      whole.ranges.push_back({extent, {{name, axis}}});
    }
  }
  return whole;
}

Binding narrowed(Binding whole, const std::vector<ir::Range>& ranges) {
  for (size_t k = 0; k < ranges.size(); ++k) {
    auto& [extent, axes] = whole.ranges[k];
    extent.range = ranges[k];
    extent.typical = (ranges[k].low + ranges[k].high + 1) / 2;
    for (const auto& [name, axis] : axes) whole.shapes[name][axis] = ranges[k].high;
  }
  std::erase_if(whole.ranges, [](const RangedDimension& each) {
    return each.extent.range.low == each.extent.range.high;
  });
  return whole;
}

std::vector<ir::Range> ranges_of(const Binding& binding) {
  std::vector<ir::Range> ranges;
  ranges.reserve(binding.ranges.size());
  for (const RangedDimension& each : binding.ranges) ranges.push_back(each.extent.range);
  return ranges;
}

Binding request_at(Binding binding, const std::function<std::int64_t(const ir::Extent&)>& pick) {
  for (const auto& [extent, axes] : std::exchange(binding.ranges, {})) {
    const std::int64_t size = pick(extent);
    for (const auto& [name, axis] : axes) binding.shapes[name][axis] = size;
  }
  return binding;
}

Binding typical_request(const Binding& binding) {
  return request_at(binding, &ir::Extent::typical);
}

std::optional<std::vector<std::int64_t>> extents_in(const Binding& binding,
                                                    const Binding& request) {
  std::vector<std::int64_t> extents;
  std::map<std::string, Shape> shapes = binding.shapes;
  for (const auto& [extent, axes] : binding.ranges) {
    const auto first = request.shapes.find(axes[0].first);
    if (first == request.shapes.end() || axes[0].second >= std::ssize(first->second)) return {};
    const std::int64_t size = extents.emplace_back(first->second[axes[0].second]);
    if (size < extent.range.low || size > extent.range.high) return {};
    for (const auto& [name, axis] : axes) shapes[name][axis] = size;
  }
  const auto same_value = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.bytes() == b.second.bytes();
  };
  if (shapes != request.shapes || binding.aliases != request.aliases ||
      binding.waits != request.waits ||
      !std::ranges::equal(binding.values, request.values, same_value))
    return {};
  return extents;
}

const ir::Requirement* unmet(const std::vector<ir::Requirement>& requirements,
                             const std::vector<std::int64_t>& extents) {
  const auto found = std::ranges::find_if(requirements, [&](const ir::Requirement& each) {
    return ir::value_at(each.holds, extents) == 0;
  });
  return found == requirements.end() ? nullptr : &*found;
}

std::string describe_span(const std::vector<Binding>& bindings) {
  std::map<std::string, std::vector<ir::Range>> spans;
  for (const Binding& binding : bindings) {
    const Binding least =
        request_at(binding, [](const ir::Extent& extent) { return extent.range.low; });
    for (const auto& [name, most] : binding.shapes) {
      std::vector<ir::Range>& span = spans[name];
      span.resize(std::max(span.size(), most.size()), {INT64_MAX, 0});
      for (size_t axis = 0; axis < most.size(); ++axis)
        span[axis] = {std::min(span[axis].low, least.shapes.at(name)[axis]),
                      std::max(span[axis].high, most[axis])};
    }
  }
  std::vector<std::string> inputs;
  for (const auto& [name, span] : spans) {
    std::vector<std::string> sizes;
    for (const auto& [low, high] : span)
      sizes.push_back(low == high ? std::to_string(low) : fmt::format("{}..{}", low, high));
    inputs.push_back(span.empty() ? name + "=scalar"
                                  : fmt::format("{}={}", name, fmt::join(sizes, "x")));
  }
  return fmt::format("{}", fmt::join(inputs, " "));
}

Json ranges_to_json(const std::vector<RangedDimension>& ranges) {
  Json list = Json::array();
  for (const auto& [extent, axes] : ranges) {
    Json places = Json::array();
    for (const auto& [name, axis] : axes) places.push_back({{"input", name}, {"axis", axis}});
    list.push_back({{"name", extent.name},
                    {"low", extent.range.low},
                    {"high", extent.range.high},
                    {"typical", extent.typical},
                    {"axes", places}});
  }
  return list;
}

std::vector<RangedDimension> ranges_from_json(const Json& json,
                                              const std::map<std::string, Shape>& shapes) {
  std::vector<RangedDimension> ranges;
  for (const Json& each : json) {
    const ir::Range range{each.at("low"), each.at("high")};
    const ir::Extent extent{each.at("name"), range, each.at("typical")};
    auto& axes = ranges.emplace_back(RangedDimension{extent}).axes;
    bool fits = range.low >= 0 && range.low < range.high && extent.typical >= range.low &&
                extent.typical <= range.high;
    for (const Json& place : each.at("axes")) {
      const auto& [name, axis] = axes.emplace_back(place.at("input"), place.at("axis"));
      fits = fits && shapes.contains(name) && axis >= 0 && axis < std::ssize(shapes.at(name)) &&
             shapes.at(name)[axis] == range.high;
    }
    if (!fits || axes.empty()) fail<InputError>("the range of '{}' is damaged", extent.name);
  }
  return ranges;
}

}  // namespace dynotune
