#include "cpu/loops/loop_nest.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "codegen/loop_shape.h"
#include "codegen/spelling.h"
#include "cpu/loops/lane_writer.h"
#include "cpu/loops/reshape_loops.h"
#include "cpu/steps/compiled.h"
#include "cpu/steps/evaluated.h"
#include "ir/early_exit.h"
#include "ir/transform.h"

namespace dynotune::cpu {
namespace {

using codegen::LoopShape;
using ir::Expr;

const Knob kStrip({
    .name = "cpu:strip",
    .values = {"1024", "256", "4096"},
    .help = "The most elements that a generated loop handles as one piece of work.",
});

const Knob kTile({
    .name = "cpu:tile",
    .values = {"32", "16", "64", "off"},
    .help = "The width of the tiles in which a generated loop transposes or reduces columns.",
});

/// Threads share the items: each point of `item_axes`, for each strip of the lanes' axis.
struct Nest {
  std::vector<int> item_axes;
  /// Loops inside an item, around the lanes.
  std::vector<int> inner_axes;
  std::optional<int> lane_axis;
  std::int64_t strip = 1;
  /// How many of the item axes vary faster than the strips.
  size_t axes_inside_strips = 0;
};

/// The item axis along which the largest load is consecutive, where the lanes' axis is not.
std::optional<size_t> transposed_axis(const ir::Kernel& kernel, const Nest& nest,
                                      const std::vector<ir::Buffer>& buffers) {
  const std::vector<Expr> loads = ir::loads_in({kernel.value});
  if (loads.empty()) return std::nullopt;
  const Expr largest =
      std::ranges::max(loads, {}, [&](const Expr& load) { return buffers[load->integer].count; });
  const auto strided = ir::as_strided(largest.operand(0), kernel.domain);
  constexpr std::int64_t kCacheLineFloats = 16;
  if (!strided || strided->strides[*nest.lane_axis] < kCacheLineFloats) return std::nullopt;
  for (size_t k = 0; k < nest.item_axes.size(); ++k) {
    if (strided->strides[nest.item_axes[k]] == 1) return k;
  }
  return std::nullopt;
}

Nest choose_nest(const ir::Kernel& kernel, const LoopShape& shape, Emitter& emitter) {
  Nest nest{.item_axes = shape.outer_axes, .inner_axes = shape.row_axes};
  const bool is_row = shape.kind == LoopShape::Kind::row;
  if (is_row && shape.row_axes.back() + 1 == std::ssize(kernel.domain)) {
    nest.lane_axis = nest.inner_axes.back();
    nest.inner_axes.pop_back();
    nest.strip = kernel.domain[*nest.lane_axis];
    return nest;
  }
  if (shape.kind == LoopShape::Kind::sequential || nest.item_axes.empty()) return nest;
  constexpr std::int64_t kLongReduction = 16;
  if (!is_row && shape.reduces_along_memory && shape.reduction_length >= kLongReduction)
    return nest;

  nest.lane_axis = nest.item_axes.back();
  nest.item_axes.pop_back();
  const std::int64_t extent = nest.strip = kernel.domain[*nest.lane_axis];
  const auto limit_by = [&](const Knob& knob, std::int64_t least) {
    const std::string value = extent > least ? emitter.choices().get(knob) : "off";
    if (value != "off") nest.strip = std::min<std::int64_t>(nest.strip, std::stoi(value));
  };
  if (const auto axis = transposed_axis(kernel, nest, emitter.buffers())) {
    limit_by(kTile, 16);
    nest.axes_inside_strips = nest.item_axes.size() - *axis;
  } else if (shape.reduction_length >= kLongReduction) {
    limit_by(kTile, 16);
  }
  if (nest.strip > 256) limit_by(kStrip, 256);
  return nest;
}

/// Opens the loop over items, and defines the item axes. Returns the item's lanes.
Lanes open_item(LaneWriter& writer, const ir::Kernel& kernel, const Nest& nest, std::int64_t strips,
                std::int64_t items) {
  const ir::Index axes = ir::axis_variables(kernel.domain);
  writer.open(fmt::format("for (unsigned {} item = first; item < last; ++item)",
                          codegen::value_type(Expr(items))));
  std::int64_t faster = 1;
  const auto next_digit = [&](std::int64_t extent) {
    return fmt::format("item / {} % {}", std::exchange(faster, faster * extent), extent);
  };
  std::string strip;
  for (size_t done = 0; done <= nest.item_axes.size(); ++done) {
    if (done == nest.axes_inside_strips) strip = next_digit(strips);
    if (done == nest.item_axes.size()) break;
    const int axis = nest.item_axes[nest.item_axes.size() - 1 - done];
    writer.define(axes[axis], next_digit(kernel.domain[axis]));
  }
  if (!nest.lane_axis) return {.variable = 0};
  const Expr& variable = axes[*nest.lane_axis];
  const std::string_view type = codegen::value_type(variable);
  const std::int64_t extent = kernel.domain[*nest.lane_axis];
  Lanes lanes{variable, writer.declare(type, fmt::format("({})({}) * {}", type, strip, nest.strip)),
              std::to_string(nest.strip), nest.strip};
  if (extent % nest.strip != 0) {
    lanes.count = writer.declare(
        "int", fmt::format("integer_min<{}>({} - {}, {})", type, extent, lanes.start, nest.strip));
  }
  return lanes;
}

/// Skips an item that is all padding, and the lanes that are. Returns what is left of `condition`.
Expr skip_padding(LaneWriter& writer, const Expr& condition, const Nest& nest, Lanes& lanes) {
  if (!condition->has_extent) return condition;
  std::uint64_t item_axes = 0;
  for (const int axis : nest.item_axes) item_axes |= std::uint64_t{1} << axis;
  const Expr has_work = ir::conjuncts_over(condition, item_axes);
  writer.source().line(fmt::format("if (!{}) continue;", writer.source().value(has_work)));
  const Expr in_use = ir::count_in_use(condition, lanes.variable);
  if (in_use->has_extent) {
    lanes.count =
        writer.declare("int", fmt::format("integer_min<long long>({}, {} - {})", lanes.count,
                                          writer.source().value(in_use), lanes.start));
  }
  return ir::conjuncts_where(condition, [&](const Expr& test) {
    const auto bound = ir::SizeLimit::of(test);
    return !(bound && bound->position.same_as(lanes.variable)) &&
           ir::is_always(ir::conjuncts_over(test, item_axes));
  });
}

/// No instruction loads bytes under a mask, so a guard would keep the lanes from being one vector.
/// A whole row of lanes lies inside its buffer or outside it, and outside any value will do.
Expr with_bytes_unguarded(const Expr& expr, const Expr& lane,
                          const std::vector<ir::Buffer>& buffers) {
  const std::int64_t width = lane->range.high + 1;
  return ir::replace_loads(expr, [&](const Expr& load) {
    const ir::Buffer& buffer = buffers[load->integer];
    const Expr start = load.operand(0) - lane;
    if (size_of(buffer.type) > 1 || start.depends_on(lane) || buffer.count % width != 0 ||
        start->range.within(0, buffer.count - width) ||
        ir::constant_value(ir::floor_mod(start, width)) != 0.0)
      return load;
    return ir::load(static_cast<int>(load->integer), load->type,
                    {ir::to_index(start, {0, buffer.count - width}) + lane});
  });
}

/// A step that a quick test rules out does not run the reductions that say where it would write.
void skip_idle_step(LaneWriter& writer, const Expr& condition) {
  if (condition->reduce_depth == 0) return;
  const Expr quick =
      ir::conjuncts_where(condition, [](const Expr& test) { return test->reduce_depth == 0; });
  if (!ir::is_always(quick))
    writer.source().line(fmt::format("if (!{}) continue;", writer.source().value(quick)));
}

}  // namespace

void emit_loop_nest(const ir::Kernel& kernel, Emitter& emitter) {
  const LoopShape shape(kernel, emitter.buffers());
  const Nest nest = choose_nest(kernel, shape, emitter);
  const std::int64_t strips =
      nest.lane_axis ? ceil_div(kernel.domain[*nest.lane_axis], nest.strip) : 1;
  const std::int64_t items =
      strips * element_count(codegen::sizes_of(nest.item_axes, kernel.domain));

  LaneWriter writer(emitter);
  Lanes lanes = open_item(writer, kernel, nest, strips, items);
  const Expr value = nest.lane_axis
                         ? with_bytes_unguarded(kernel.value, lanes.variable, emitter.buffers())
                         : kernel.value;
  const codegen::Store store{kernel.address, split_reductions(value),
                             skip_padding(writer, kernel.condition, nest, lanes)};
  const bool is_whole_row =
      shape.kind == LoopShape::Kind::row && std::ranges::count(shape.row_axes, nest.lane_axis) > 0;
  const auto hoist = [&] {
    writer.hoist_across(store.value, is_whole_row ? Lanes{.variable = 0} : lanes);
  };
  int loops = 1;
  if (shape.kind == LoopShape::Kind::sequential) {
    writer.open_loop(kernel.step());
    if (const Expr goes_on = ir::can_still_store(kernel); goes_on->has_load)
      writer.source().line(fmt::format("if (!{}) break;", writer.source().value(goes_on)));
    skip_idle_step(writer, store.condition);
    ++loops;
  }
  hoist();
  for (const int axis : nest.inner_axes) {
    writer.open_loop(ir::axis_variables(kernel.domain)[axis]);
    ++loops;
    hoist();
  }
  if (nest.lane_axis) {
    writer.open_lanes(lanes);
    ++loops;
  }
  writer.source().store(kernel.buffer, {store});
  while (loops-- > 0) writer.close();

  // The evaluator's count repeats a row's reductions for each of its elements.
  const double repeats = shape.kind == LoopShape::Kind::row ? shape.reduction_length : 1;
  emit_compiled(writer.source(), {items, std::ceil(count_operations(kernel) / repeats)}, emitter);
}

void emit_stores(const Shape& domain, int buffer, const std::vector<codegen::Store>& stores,
                 Emitter& emitter) {
  const int last = static_cast<int>(domain.size()) - 1;
  Nest nest{.item_axes = std::vector<int>(last), .lane_axis = last, .strip = domain[last]};
  std::iota(nest.item_axes.begin(), nest.item_axes.end(), 0);
  const std::int64_t items = element_count(domain) / domain[last];
  LaneWriter writer(emitter);
  writer.open_lanes(open_item(writer, {.domain = domain}, nest, 1, items));
  writer.source().store(buffer, stores);
  writer.close();
  writer.close();
  emit_compiled(writer.source(), {items, 8.0 * element_count(domain) * stores.size()}, emitter);
}

}  // namespace dynotune::cpu
