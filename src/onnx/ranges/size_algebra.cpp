#include "onnx/ranges/size_algebra.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "base/error.h"
#include "ir/transform.h"

namespace dynotune::onnx {
namespace {

using ir::Expr;
using ir::Op;

/// float32 holds every integer up to here.
constexpr std::int64_t kLargestExact = 1 << 24;

/// The index that `data` is a conversion of, with no loss.
std::optional<Expr> index_behind(const Expr& data) {
  if (data->is_index) return data;
  if (data->op == Op::constant && data->type != DType::boolean) {
    const double value = *ir::constant_value(data);
    if (value != std::floor(value) || std::abs(value) > kMaxElements) return {};
    return Expr(static_cast<std::int64_t>(value));
  }
  const bool converts = data->op == Op::cast && (data->type == DType::i64 ||
                                                 data->type == DType::i32 || is_float(data->type));
  const auto index = converts ? index_behind(data.operand(0)) : std::nullopt;
  const std::int64_t limit = data->type == DType::i64 ? INT64_MAX
                             : is_float(data->type)   ? kLargestExact
                                                      : INT32_MAX;
  return index && (*index)->range.within(-limit, limit) ? index : std::nullopt;
}

std::optional<Expr> as_index_operation(const Expr& part) {
  const Expr& first = part.operand(0);
  // Exporters spell a division that rounds down in floats too.
  if (part->op == Op::floor && first->op == Op::div) {
    const auto top = index_behind(first.operand(0));
    const auto bottom = index_behind(first.operand(1));
    if (top && bottom && (*bottom)->op == Op::constant && (*bottom)->integer > 0)
      return ir::floor_div(*top, (*bottom)->integer);
  }
  const auto a = index_behind(part->op == Op::select ? part.operand(1) : first);
  const auto b = index_behind(part->operands.back());
  if (!a || !b) return {};
  const bool divides = !is_float(part->type) && (*b)->op == Op::constant && (*b)->integer > 0 &&
                       (*a)->range.low >= 0;
  switch (part->op) {
    case Op::add:
    case Op::sub:
    case Op::mul:
    case Op::min:
    case Op::max:
    case Op::equal:
    case Op::less:
    case Op::less_equal:
      return ir::binary(part->op, *a, *b);
    case Op::neg:
    case Op::abs:
      return ir::unary(part->op, *a);
    case Op::floor:
    case Op::ceil:
    case Op::round:
      return a;
    case Op::cast:
      return part->type == DType::boolean ? !ir::equal(*a, 0) : index_behind(part);
    case Op::select:
      return ir::select(first, *a, *b);
    case Op::div:
      return divides ? std::optional(ir::floor_div(*a, (*b)->integer)) : std::nullopt;
    case Op::rem:
      return divides ? std::optional(ir::floor_mod(*a, (*b)->integer)) : std::nullopt;
    default:
      return {};
  }
}

/// With arithmetic on sizes done on indices, where ranges decide comparisons and sums cancel.
Expr lifted(const Expr& data) {
  return ir::rewrite(data, [](const Expr& part) {
    if (part->is_index || !part->has_extent) return part;
    const auto index = as_index_operation(part);
    return index ? ir::cast(*index, part->type) : part;
  });
}

Expr unrolled(const Expr& expr) {
  return ir::rewrite(expr, [](const Expr& part) {
    if (part->op != Op::reduce || ir::extent_of(part) > kMostShapeElements) return part;
    Expr total = ir::term_of(part, 0);
    for (std::int64_t k = 1; k < ir::extent_of(part); ++k)
      total = ir::binary(ir::combiner_of(part), total, ir::term_of(part, k));
    return total;
  });
}

/// Their places among the computed sizes.
std::set<size_t> computed_in(const ir::Graph& graph, const Expr& expr) {
  std::set<size_t> places;
  if (!expr->has_extent) return places;
  ir::visit({expr}, [&](const Expr& part) {
    if (part->op == Op::extent && ir::slot_of(part) >= std::ssize(graph.extents))
      places.insert(ir::slot_of(part) - graph.extents.size());
  });
  return places;
}

}  // namespace

bool is_computed(const ir::Graph& graph, const Expr& expr) {
  return !computed_in(graph, expr).empty();
}

Expr SizeAlgebra::computed(const Expr& element, ir::Range range) {
  if (element->op == Op::constant) return ir::cast(element, DType::i64)->integer;
  const auto slot = static_cast<int>(graph_.extents.size() + computed_.size());
  const auto [entry, is_new] = computed_extents_.try_emplace(element->id, ir::extent(slot, range));
  if (is_new) {
    computed_.push_back({element, range});
    trials_.clear();
  }
  return entry->second;
}

void SizeAlgebra::require_bounded(const Expr& size) const {
  constexpr std::int64_t kLargestLikelyAxis = 1 << 24;
  if (size->range.high <= kLargestLikelyAxis) return;
  for (const size_t place : computed_in(graph_, size)) {
    if (computed_[place].range.high < kAnySize.high) continue;
    fail<InputError>(
        "its size depends on data, and nothing bounds it, as a Min with a constant would");
  }
}

void SizeAlgebra::check(const Expr& holds, std::string origin) {
  const Expr guarded = !guard || holds;
  const auto is_same = [&](const Check& each) { return each.holds.same_as(guarded); };
  if (!ir::is_always(guarded) && std::ranges::none_of(checks_, is_same))
    checks_.push_back({guarded, std::move(origin)});
}

/// Two kinds get an extent of their own: a long sum, which every kernel would add up again, and a
/// size of at most 1, whose axis would have no variable to follow.
Expr SizeAlgebra::as_computed_index(const Expr& index) {
  constexpr size_t kMostTerms = 4;
  if (index->range.high != 1 && computed_in(graph_, index).size() <= kMostTerms) return index;
  if (const auto known = computed_extents_.find(index->id); known != computed_extents_.end())
    return known->second;
  const ir::Value stored = graph_.map(DType::i64, {}, [&](const ir::Index&) { return index; });
  const ir::Range range{index->range.low, std::max(index->range.high, kLeastComputedRoom)};
  return computed_extents_[index->id] = computed(graph_.at(stored, {}), range);
}

const std::vector<std::vector<std::int64_t>>& SizeAlgebra::trials() {
  if (!trials_.empty()) return trials_;
  constexpr int kMostCorners = 16;
  constexpr int kInside = 24;
  std::vector<ir::Extent> extents = graph_.extents;
  for (const Computed& each : computed_) extents.push_back({.range = each.range});
  const int corners = extents.size() < 4 ? 1 << extents.size() : kMostCorners;
  std::minstd_rand random;
  for (int trial = 0; trial < corners + kInside; ++trial) {
    std::vector<std::int64_t>& sizes = trials_.emplace_back();
    for (const auto& [name, range, typical] : extents) {
      const bool is_high = (trial >> sizes.size() % 4 & 1) == 0;
      sizes.push_back(trial < corners ? (is_high ? range.high : range.low)
                                      : range.low + static_cast<std::int64_t>(random()) %
                                                        (range.high - range.low + 1));
    }
  }
  return trials_;
}

void SizeAlgebra::require(const Expr& holds, std::string_view what) {
  if (is_computed(graph_, holds))
    return check(holds, fmt::format("node '{}' needs {}", origin_, what));
  const auto is_known = [&](const ir::Requirement& each) { return each.holds.same_as(holds); };
  if (ir::is_always(holds) || std::ranges::any_of(graph_.requirements, is_known)) return;
  // A mask must be as wide as the past and the step together, which few trial sizes are.
  const bool sets_extent =
      holds->op == Op::equal && holds.operand(0)->is_index &&
      (holds.operand(0)->op == Op::extent || holds.operand(1)->op == Op::extent);
  if (!sets_extent && std::ranges::none_of(graph_.extents, &ir::Extent::is_of_state) &&
      std::ranges::none_of(trials(),
                           [&](const auto& sizes) { return ir::value_at(holds, sizes) != 0; }))
    fail<InputError>("it needs {}", what);
  graph_.requirements.push_back({holds, origin_});
}

void SizeAlgebra::require_equal(const Expr& a, const Expr& b) {
  if (a.same_as(b)) return;
  if (is_computed(graph_, a) || is_computed(graph_, b)) {
    const Expr same = ir::equal(a, b);
    if (same->has_extent) return require(same, "two sizes to be equal");
  }
  if (!a->has_extent || !b->has_extent)
    fail<InputError>("it needs a size of exactly {}", (a->has_extent ? b : a)->integer);
  require(ir::equal(a, b), "two sizes to be equal that differ");
}

bool SizeAlgebra::seem_equal(const Expr& a, const Expr& b) {
  return a.same_as(b) || std::ranges::all_of(trials(), [&](const auto& sizes) {
           return ir::value_at(a, sizes) == ir::value_at(b, sizes);
         });
}

Expr SizeAlgebra::within_capacity(const Expr& size, std::int64_t capacity) {
  const Expr fits = size <= capacity;
  if (!fits->has_extent && !ir::is_always(fits))
    fail<InputError>("it needs a length of {}, past the capacity of {}", size->range.low, capacity);
  const std::string origin = std::exchange(origin_, ir::kStateCapacity);
  require(fits, "a larger capacity");
  origin_ = origin;
  return capped_[size->id] = ir::min(size, capacity);
}

Expr SizeAlgebra::as_index(const Expr& integer) {
  // A Slice's end may be the largest int64, which index arithmetic would overflow on.
  if (integer->op == Op::constant)
    return std::clamp(ir::cast(integer, DType::i64)->integer, -kMaxElements, kMaxElements);
  const bool has_computed = is_computed(graph_, integer);
  const Expr exact = index_behind(has_computed ? lifted(integer) : integer)
                         .value_or(ir::cast(integer, DType::i64));
  // Trials may miss the largest value, and no other plan could serve that data.
  if (has_computed && exact->is_index) return as_computed_index(exact);
  if (exact->op == Op::extent) return exact;
  if (const auto capped = capped_.find(exact->id); capped != capped_.end()) return capped->second;
  ir::Range seen{INT64_MAX, INT64_MIN};
  for (const std::vector<std::int64_t>& sizes : trials()) {
    const std::int64_t value = std::clamp(ir::value_at(exact, sizes), -kMaxElements, kMaxElements);
    seen = {std::min(seen.low, value), std::max(seen.high, value)};
  }
  if (exact->is_index && exact->range.high == seen.high && seen.low < seen.high) return exact;
  require(exact >= seen.low && exact <= seen.high, "a smaller size");
  return seen.low == seen.high ? Expr(seen.low) : ir::to_index(exact, seen);
}

void SizeAlgebra::learn(ir::Value value) {
  const ir::Node& node = graph_[value];
  const auto* map = node.as<ir::Map>();
  const auto is_known = [&](ir::Value input) {
    return elements_.contains(input) || graph_[input].as<ir::Constant>() != nullptr;
  };
  if (map == nullptr || node.is_constant || element_count(node.shape) > kMostShapeElements ||
      !std::ranges::all_of(node.inputs, is_known)) {
    return;
  }
  if (auto elements = worked_out(value, [this](ir::Value input) { return elements_of(input); }))
    elements_[value] = std::move(*elements);
}

std::optional<ir::Index> SizeAlgebra::worked_out(
    ir::Value value, const std::function<const ir::Index*(ir::Value)>& known) const {
  const ir::Node& node = graph_[value];
  std::vector<Expr> elements;
  const Expr body = unrolled(node.as<ir::Map>()->body);
  for (std::int64_t position = 0; position < element_count(node.shape); ++position) {
    const Expr own = ir::substitute(body, ir::unflatten(position, node.shape));
    const Expr element = ir::replace_loads(own, [&](const Expr& load) {
      const ir::Value input = node.inputs[load->integer];
      const Expr place = ir::flatten(load->operands, graph_[input].shape);
      const ir::Index* given = known(input);
      if (given == nullptr) return graph_.at(input, load->operands);
      const bool is_there =
          place->op == Op::constant && place->range.within(0, std::ssize(*given) - 1);
      return is_there ? (*given)[place->integer] : load;
    });
    if (element->has_load || element->reduce_depth > 0) return std::nullopt;
    elements.push_back(lifted(ir::cast(element, node.type)));
  }
  return elements;
}

const std::vector<Expr>* SizeAlgebra::elements_of(ir::Value value) const {
  const auto found = elements_.find(value);
  return found == elements_.end() ? nullptr : &found->second;
}

ir::Value SizeAlgebra::restated(ir::Value value) {
  const std::vector<Expr>* elements = elements_of(value);
  if (elements == nullptr) return value;
  const Shape shape = graph_.shape(value);
  return graph_.map(graph_.type(value), shape, [&](const ir::Index& at) {
    Expr element = elements->front();
    for (std::int64_t k = 1; k < std::ssize(*elements); ++k)
      element = ir::select(ir::flatten(at, shape) < k, element, (*elements)[k]);
    return element;
  });
}

}  // namespace dynotune::onnx
