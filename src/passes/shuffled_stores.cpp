#include "passes/shuffled_stores.h"

#include <algorithm>

#include "ir/codes.h"
#include "ir/transform.h"
#include "passes/graph_tools.h"
#include "passes/shuffle.h"

namespace dynotune::passes {
namespace {

using ir::Expr;

const Knob kShuffle({
    .name = "fuse:shuffle",
    .values = {"on", "off"},
    .help = "Let a kernel store its result in the order of the pixel shuffle, window shuffle or "
            "transpose that follows it.",
    .per_site = true,
    .gain = 0.002,
    .site_gain = 0.02,
    .rebuild = Rebuild::retime,
});

/// The columns that a thread stores as one vector.
constexpr std::int64_t kVectorColumns = 8;
constexpr int kLargestShuffledEpilogue = 300;

/// Whether a layout of its source lets `view` be read with strides.
bool can_be_strided(const Stage& view, const Shape& source) {
  std::vector<std::vector<int>> orders{{}};
  if (source.size() > 2) orders.push_back(channels_last(source.size()));
  if (source.size() == 4) orders.push_back({0, 2, 1, 3});
  return std::ranges::any_of(orders, [&](const std::vector<int>& order) {
    const Expr address = ir::dot(view.value->operands, strides_in_order(source, order));
    return ir::as_strided(address, view.shape).has_value();
  });
}

/// Whether `reader` alone reads `source`, which has no padding and may run as late as `reader`.
bool is_private_to(const Stages& stages, const Stage& source, const Stage& reader) {
  return source.kind == Stage::Kind::computed && !source.is_constant && !source.update &&
         !source.home && !source.place && source.readers.size() == 1 &&
         ir::is_always(source.valid) && ir::is_always(reader.valid) &&
         !reads_state(stages, source) &&
         element_count(source.shape) == element_count(reader.shape) &&
         element_count(source.shape) > 0;
}

bool can_scatter(const Stages& stages, const Stage& heavy, const Target& target) {
  return heavy.is_heavy() && heavy.as<ir::Attention>() == nullptr && heavy.stored_at.empty() &&
         !wants_dense(stages, heavy, target);
}

/// The element of `reader` that takes each point of the stage that `load` reads.
std::optional<ir::Index> destination_of(const Expr& load, const Stage& source,
                                        const Stage& reader) {
  return unshuffled(ir::flatten(load->operands, source.shape), reader.shape,
                    ir::flatten(ir::axis_variables(source.domain), source.domain));
}

/// Reorders the columns of a product, by reordering its weights, so that neighbouring columns are
/// stored side by side. Returns whether they are.
bool align_columns(const Stages& stages, Stage& heavy) {
  const auto* conv = heavy.as<ir::Conv>();
  const Expr column =
      ir::axis_variables(heavy.domain)[conv != nullptr ? 1 : heavy.domain.size() - 1];
  const Expr address = heavy.address(heavy.stored_at);
  const std::optional<AxisDigits> along = AxisDigits::of(address, column);
  if (!along || along->start != 0 || along->digits.empty()) return false;
  std::vector<Digit> digits = along->digits;
  std::ranges::sort(digits, {}, &Digit::stride);
  if (digits[0].stride != 1 || (digits.size() > 1 && digits[0].radix % kVectorColumns != 0))
    return false;
  // A grouped convolution may be a loop nest, which is scheduled by its strides.
  if (conv != nullptr && conv->groups > 1) return ir::as_strided(address, heavy.domain).has_value();
  if (digits[0].unit == 1) return true;

  Operand& weights = heavy.operands[1];
  if (weights.stays_encoded || !reads_only_constants(stages, weights.element)) return false;
  const auto reorder = [&](Expr& expr, const Expr& variable) {
    Expr original = 0;
    std::int64_t unit = 1;
    for (const Digit& digit : digits) {
      original = original + ir::floor_mod(ir::floor_div(variable, unit), digit.radix) * digit.unit;
      unit *= digit.radix;
    }
    expr = ir::substitute(expr, variable, original);
  };
  const ir::Index filter = ir::axis_variables(weights.shape);
  reorder(weights.element, conv != nullptr ? filter.front() : filter.back());
  reorder(heavy.value, column);
  for (Expr& position : heavy.stored_at) reorder(position, column);
  return true;
}

/// Whether an earlier pass could have made `map` an epilogue, and chose not to.
bool is_left_apart(const Stage& map, const Expr& load, const Stage& source,
                   const Choices& choices) {
  const bool is_matmul = source.as<ir::MatMul>() != nullptr;
  if (reads_in_order(load, source.shape, map.shape)) return is_matmul || source.shape == map.shape;
  return is_matmul && choices.peek(knob_named("fuse:transposed")) == "off" &&
         ir::as_strided(ir::flatten(load->operands, source.shape), map.shape);
}

}  // namespace

std::optional<Stage> as_epilogue_of(const Stages& stages, const Stage& map, const Expr& load,
                                    const Target& target) {
  const Stage& source = stages[load->integer];
  if (!can_scatter(stages, source, target) || !is_private_to(stages, source, map)) return {};
  // Codes are smaller to store than their values, and fp8's rounding is part of its meaning.
  if ((size_of(source.type) == 1 && source.type != map.type) ||
      (source.type == DType::f8e4m3 && !map.value.same_as(load)))
    return {};
  const std::optional<ir::Index> destination = destination_of(load, source, map);
  if (!destination) return {};

  const Expr result = ir::load(ir::kAccumulator - 1, load->type, {});
  const auto swap = [](const Expr& in, const Expr& from, const Expr& to) {
    return ir::replace_loads(in, [&](const Expr& each) { return each.same_as(from) ? to : each; });
  };
  Stage merged = source;
  merged.value =
      swap(ir::substitute(swap(map.value, load, result), *destination), result, source.value);
  merged.stored_at = *destination;
  merged.type = map.type;
  merged.shape = map.shape;
  merged.order = map.order;
  merged.place = map.place;
  merged.readers = map.readers;
  add_origins(merged.origins, map.origins);
  if (merged.sources().contains(static_cast<int>(load->integer)) ||
      size_of({merged.value}) > kLargestShuffledEpilogue || !align_columns(stages, merged))
    return {};
  return merged;
}

void keep_shuffles(Stages& stages, const Target& target, Choices& choices) {
  for (int number = 0; number < std::ssize(stages); ++number) {
    Stage& view = stages[number];
    if (!view.is_view || view.value->op != ir::Op::load || view.readers.size() != 1) continue;
    const Stage& reader = stages[*view.readers.begin()];
    const Stage& source = stages[view.value->integer];
    if (!reader.is_heavy() || reader.as<ir::Attention>() != nullptr ||
        !is_private_to(stages, source, view) || can_be_strided(view, source.shape))
      continue;
    const bool can_join = source.is_heavy() ? can_scatter(stages, source, target) &&
                                                  destination_of(view.value, source, view)
                                            : !source.is_view && source.value->reduce_depth == 0;
    view.is_kept |= can_join && choices.on(kShuffle, source.site);
  }
}

void store_shuffled(Stages& stages, const Target& target, Choices& choices) {
  for (int number = 0; number < std::ssize(stages); ++number) {
    Stage& map = stages[number];
    if (map.kind != Stage::Kind::computed || !map.is_map() || map.is_constant || map.next_of ||
        map.value->reduce_depth > 0)
      continue;
    for (const Expr& load : ir::loads_in({map.value})) {
      if (is_left_apart(map, load, stages[load->integer], choices)) continue;
      std::optional<Stage> merged = as_epilogue_of(stages, map, load, target);
      if (!merged || !choices.on(kShuffle, merged->site)) continue;
      const auto absorbed = static_cast<int>(load->integer);
      for (const int source : std::exchange(stages[absorbed], {}).sources()) {
        stages[source].readers.erase(absorbed);
        stages[source].readers.insert(number);
      }
      map = std::move(*merged);
      break;
    }
  }
}

}  // namespace dynotune::passes
