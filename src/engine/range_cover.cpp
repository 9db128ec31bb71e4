#include "engine/range_cover.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "engine/image.h"
#include "engine/range_ladders.h"
#include "onnx/state.h"

namespace dynotune {
namespace {

using onnx::Binding;
using onnx::RangedDimension;

constexpr size_t kMostPlans = 32;

struct Attempt {
  std::optional<ir::Graph> graph;
  std::string refusal;

  Attempt(const onnx::Model& model, const Binding& binding) {
    try {
      graph = model.lower(binding);
    } catch (const InputError& error) {
      refusal = error.what();
    }
  }
};

/// Axes that the model names apart, or not at all, but needs equal, become one dimension.
bool join_equal_dimensions(Binding& binding, const ir::Graph& graph) {
  for (const auto& [holds, origin] : graph.requirements) {
    if (holds->op != ir::Op::equal || holds.operand(0)->op != ir::Op::extent ||
        holds.operand(1)->op != ir::Op::extent)
      continue;
    const auto [first, second] =
        std::minmax({ir::slot_of(holds.operand(0)), ir::slot_of(holds.operand(1))});
    RangedDimension& kept = binding.ranges[first];
    const RangedDimension& other = binding.ranges[second];
    if (kept.extent.range.low != other.extent.range.low ||
        kept.extent.range.high != other.extent.range.high)
      continue;
    kept.axes.insert(kept.axes.end(), other.axes.begin(), other.axes.end());
    binding.ranges.erase(binding.ranges.begin() + second);
    return true;
  }
  return false;
}

Binding without_size_one(const Binding& binding) {
  std::vector<ir::Range> ranges = ranges_of(binding);
  for (ir::Range& range : ranges) range.low += range.low == 1 ? 1 : 0;
  return narrowed(binding, ranges);
}

/// What of a binding the model can take.
struct Takeable {
  Binding binding;
  /// Of `binding`, less any size of 1 if `splits_off_one`.
  ir::Graph graph;
  /// Exporters branch on whether a size is 1.
  bool splits_off_one = false;
  /// By the name of each dimension that was made exact.
  std::map<std::string, std::string> refusals;

  /// Some of its sizes follow others, so not every corner of a range is a request.
  bool has_ties() const {
    return graph.carries_state() ||
           !std::ranges::all_of(ladders_for(binding, graph, 1), &Ladder::cuts);
  }
};

/// `fixed` gives the size of a dimension that must be exact.
Takeable takeable_part(const onnx::Model& model, Binding binding,
                       const std::function<std::int64_t(const RangedDimension&)>& fixed) {
  const auto with_fixed = [&](const std::function<bool(size_t)>& is_fixed) {
    std::vector<ir::Range> ranges = ranges_of(binding);
    for (size_t k = 0; k < ranges.size(); ++k) {
      if (is_fixed(k)) ranges[k].low = ranges[k].high = fixed(binding.ranges[k]);
    }
    return narrowed(binding, ranges);
  };
  std::map<std::string, std::string> refusals;
  std::string first_refusal;
  while (!binding.ranges.empty()) {
    Attempt whole(model, binding);
    if (first_refusal.empty()) first_refusal = whole.refusal;
    if (whole.graph && join_equal_dimensions(binding, *whole.graph)) continue;
    if (whole.graph) return {binding, std::move(*whole.graph), false, refusals};
    const Binding larger = without_size_one(binding);
    if (Attempt rest(model, larger); rest.graph && larger.ranges.size() == binding.ranges.size())
      return {binding, std::move(*rest.graph), true, refusals};
    // The dimension without which the others do, or else the last: a batch is the likeliest to do.
    // The lengths of a state come first.
    size_t culprit = binding.ranges.size() - 1;
    if (binding.ranges[culprit].extent.is_of_state()) fail<InputError>("{}", first_refusal);
    for (size_t k = 0; k < culprit; ++k) {
      const bool last_does =
          k == 0 && Attempt(model, with_fixed([&](size_t each) { return each == culprit; })).graph;
      if (last_does) break;
      if (!binding.ranges[k].extent.is_of_state() &&
          Attempt(model, with_fixed([&](size_t each) { return each == k; })).graph)
        culprit = k;
    }
    refusals[binding.ranges[culprit].extent.name] = whole.refusal;
    binding = with_fixed([&](size_t each) { return each == culprit; });
  }
  return {.binding = binding, .refusals = refusals};
}

void warn_of_requirements(const Takeable& part) {
  for (const auto end : {&ir::Range::low, &ir::Range::high}) {
    std::vector<std::int64_t> extents;
    for (const ir::Extent& extent : part.graph.extents) extents.push_back(extent.range.*end);
    if (const ir::Requirement* failed = unmet(part.graph.requirements, extents)) {
      return log_warning(
          "Node '{}' does not take every size of the range, such as {}. Such a request is planned "
          "on its own, if the model allows it.",
          failed->origin,
          describe(request_at(part.splits_off_one ? without_size_one(part.binding) : part.binding,
                              [&](const ir::Extent& extent) { return extent.range.*end; })));
    }
  }
}

std::vector<Binding> pieces_of(const Takeable& part, bool keeps_all = false) {
  std::vector<Ladder> ladders = ladders_for(part.binding, part.graph, 2);
  std::vector<std::vector<ir::Range>> cuts(ladders.size());
  for (size_t count = kMostPlans + 1; count > kMostPlans;) {
    count = 1;
    for (size_t k = 0; k < ladders.size(); ++k) {
      cuts[k] = ladders[k].cut(part.binding.ranges[k].extent.range);
      count *= cuts[k].size();
    }
    const auto finest = std::ranges::max_element(cuts, {}, &std::vector<ir::Range>::size);
    if (count <= kMostPlans || finest->size() <= 2) break;
    Ladder& ladder = ladders[finest - cuts.begin()];
    if (!std::exchange(ladder.halves_long_pieces, false)) ladder.octaves *= 1.5;
  }
  std::vector<std::vector<ir::Range>> boxes(1);
  for (std::vector<ir::Range>& cut : cuts) {
    if (part.splits_off_one && ladders[&cut - cuts.data()].cuts() && cut[0].low == 1 &&
        cut[0].high > 1) {
      cut[0].low = 2;
      cut.insert(cut.begin(), {1, 1});
    }
    for (const std::vector<ir::Range>& box : std::exchange(boxes, {})) {
      for (const ir::Range& range : cut) boxes.emplace_back(box).push_back(range);
    }
  }
  const bool has_ties = part.has_ties();
  std::vector<Binding> pieces;
  pieces.reserve(boxes.size());
  for (const std::vector<ir::Range>& box : boxes) {
    const auto typical = has_ties ? typical_sizes(part.graph, ladders, box) : std::nullopt;
    // Such as a past and a step that are longer together than the mask can be.
    if (has_ties && !typical && !pieces.empty() && !keeps_all) continue;
    Binding& piece = pieces.emplace_back(narrowed(part.binding, box));
    for (size_t k = 0, kept = 0; typical && k < box.size(); ++k) {
      if (box[k].low < box[k].high) piece.ranges[kept++].extent.typical = (*typical)[k];
    }
  }
  return pieces;
}

/// Returns how many of `requests` it holds.
size_t time_at_median(Binding& piece, const std::vector<Binding>& requests, bool has_ties) {
  std::vector<std::vector<std::int64_t>> held;
  for (const Binding& request : requests) {
    if (auto extents = extents_in(piece, request)) held.push_back(std::move(*extents));
  }
  for (size_t k = 0; k < piece.ranges.size() && !held.empty(); ++k) {
    // Sizes that follow others must all come from one request.
    if (k == 0 || !has_ties)
      std::ranges::sort(held, {}, [k](const auto& extents) { return extents[k]; });
    piece.ranges[k].extent.typical = held[held.size() / 2][k];
  }
  return held.size();
}

std::int64_t size_in(const Binding& request, const RangedDimension& dimension) {
  return request.shapes.at(dimension.axes[0].first)[dimension.axes[0].second];
}

/// Every dimension of a step may follow the state's length, so all but the batch get ranges.
Binding neighbourhood_with_state(const onnx::Model& model, const Binding& request) {
  Binding least = request;
  Binding most = request;
  std::int64_t longest = 0;
  for (const onnx::StateDimension& each : model.state()->dimensions)
    longest = std::max(longest, each.capacity);
  for (const onnx::TensorSpec& input : model.inputs()) {
    const Shape& shape = request.shapes.at(input.name);
    for (size_t axis = 1; input.dimensions && !input.feeds_shape && axis < shape.size(); ++axis) {
      if ((*input.dimensions)[axis].size || shape[axis] == 0) continue;
      least.shapes[input.name][axis] = 1;
      most.shapes[input.name][axis] = std::max(longest, shape[axis]);
    }
  }
  const Takeable part = takeable_part(model, range_between(model, least, most),
                                      std::bind_front(size_in, std::cref(request)));
  for (const Binding& piece : pieces_of(part, true)) {
    if (extents_in(piece, request)) return piece;
  }
  fail<InputError>("the model does not take {}: dimensions of one name differ", describe(request));
}

}  // namespace

std::vector<Binding> cover_range(const onnx::Model& model, Binding whole,
                                 const std::vector<Binding>& requests, bool is_strict) {
  // An empty tensor is no padding of a larger one: it is planned exactly, when it comes.
  std::vector<ir::Range> ranges = ranges_of(whole);
  for (size_t k = 0; k < ranges.size(); ++k) {
    if (model.state() == nullptr || !whole.ranges[k].axes[0].first.starts_with(onnx::kLengthPrefix))
      ranges[k].low = std::max<std::int64_t>(ranges[k].low, 1);
  }
  whole = narrowed(whole, ranges);
  const Takeable part = takeable_part(
      model, whole, [](const RangedDimension& each) { return each.extent.range.high; });
  // What the model refuses at one shape is no fault of the range.
  if (!part.refusals.empty()) model.lower(part.binding);
  for (const auto& [name, refusal] : part.refusals) {
    if (is_strict) fail<InputError>("dimension '{}' cannot take a range: {}", name, refusal);
    log_warning(
        "Dimension '{}' cannot take a range: {}. Its largest size is built, and each other is "
        "compiled on first use.",
        name, refusal);
  }
  if (!part.has_ties()) warn_of_requirements(part);

  std::vector<Binding> pieces = pieces_of(part);
  std::vector<std::pair<size_t, bool>> weights;
  weights.reserve(pieces.size());
  for (Binding& piece : pieces)
    weights.emplace_back(
        time_at_median(piece, requests, part.has_ties()),
        model.state() == nullptr && extents_in(piece, typical_request(part.binding)).has_value());
  const auto first = pieces.begin() + (std::ranges::max_element(weights) - weights.begin());
  std::rotate(pieces.begin(), first, first + 1);
  return pieces;
}

Binding neighbourhood(const onnx::Model& model, const Binding& request,
                      const std::vector<Binding>& known) {
  if (onnx::has_growing_state(model)) return neighbourhood_with_state(model, request);
  // A first guess, wide enough to see how the model uses each dimension.
  Binding least = request;
  Binding most = request;
  for (const auto& [name, shape] : request.shapes) {
    if (element_count(shape) == 0) return request;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const auto differs = [&](const Binding& other) {
        const auto is_it = [&](const RangedDimension& each) {
          return std::ranges::count(each.axes, std::pair(name, axis)) > 0;
        };
        const Shape& theirs = other.shapes.at(name);
        return theirs.size() == shape.size() &&
               (theirs[axis] != shape[axis] || std::ranges::any_of(other.ranges, is_it));
      };
      if (request.values.contains(name) || shape[axis] == 1 || shape[axis] > INT32_MAX / 2 ||
          std::ranges::none_of(known, differs))
        continue;
      const ir::Range range = Ladder{1, axis == 0 ? 4 : kShortLength}.around(shape[axis]);
      least.shapes[name][axis] = std::max<std::int64_t>(range.low, 2);
      most.shapes[name][axis] = range.high;
    }
  }
  const auto size_asked = std::bind_front(size_in, std::cref(request));
  const Takeable part = takeable_part(model, range_between(model, least, most), size_asked);
  const std::vector<Ladder> ladders = ladders_for(part.binding, part.graph, 1);
  std::vector<ir::Range> ranges = ranges_of(part.binding);
  for (size_t k = 0; k < ranges.size(); ++k) {
    if (!ladders[k].cuts() || ladders[k].octaves >= 1) continue;
    const ir::Range finer = ladders[k].around(size_asked(part.binding.ranges[k]));
    ranges[k] = {std::max(ranges[k].low, finer.low), std::min(ranges[k].high, finer.high)};
  }
  return narrowed(part.binding, ranges);
}

}  // namespace dynotune
