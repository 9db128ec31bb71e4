#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ir/codes.h"
#include "ir/transform.h"
#include "passes/quantization/decoding.h"
#include "passes/quantization/passes.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Op;
using ir::Value;

Expr real(double number) { return ir::real_constant(DType::f32, number); }

/// offset + the sum of factor * value, in float32. The factors and the offset are constants.
struct Linear {
  struct Term {
    Expr value;
    Expr factor = real(1);
  };

  std::vector<Term> terms;
  Expr offset = real(0);
  /// A code, or a sum of products of codes, is among the values.
  bool has_codes = false;

  bool has_sums() const {
    return has_codes && std::ranges::any_of(terms, [](const Term& term) {
             return term.value->op == Op::cast && term.value.operand(0)->type == DType::i32;
           });
  }
  Linear times(const Expr& factor) const {
    Linear result = *this;
    for (Term& term : result.terms) term.factor = term.factor * factor;
    if (ir::constant_value(offset) != 0.0) result.offset = offset * factor;
    return result;
  }
  Linear plus(const Linear& other) const {
    Linear result{terms, offset + other.offset, has_codes || other.has_codes};
    result.terms.insert(result.terms.end(), other.terms.begin(), other.terms.end());
    return result;
  }
};

/// Numbers as loads from one small constant.
class LoadedNumbers {
 public:
  explicit LoadedNumbers(ir::Graph& graph) : graph_(graph) {}

  Expr stand_in(double number) {
    numbers_.push_back(number);
    return ir::load(kStandIn, DType::f32, {std::ssize(numbers_) - 1});
  }

  /// `expr` with its stand-ins made loads.
  Expr finish(const Expr& expr) {
    if (numbers_.empty()) return expr;
    const Tensor tensor = Tensor::of_reals(DType::f32, {std::ssize(numbers_)}, numbers_);
    const Value stored =
        graph_.add({.operation = ir::Constant{.tensor = tensor, .is_always_loaded = true},
                    .shape = tensor.shape()});
    return ir::replace_loads(expr, [&](const Expr& load) {
      return load->integer == kStandIn ? graph_.at(stored, load->operands) : load;
    });
  }

 private:
  static constexpr int kStandIn = ir::kAccumulator - 1;

  ir::Graph& graph_;
  std::vector<double> numbers_;
};

/// Rewrites one map.
class ScaleFolder {
 public:
  ScaleFolder(ir::Graph& graph, const Readers& readers, Value map)
      : graph_(graph), readers_(readers), shape_(graph.shape(map)), origins_(graph[map].origins) {
    graph.set_origins(origins_);
  }

  Expr run(const Expr& body) {
    ir::visit({body}, [&](const Expr& part) {
      for (const Expr& operand : part->operands) ++uses_[operand->id];
    });
    return numbers_.finish(folded(body));
  }
  const std::vector<std::string>& origins() const { return origins_; }

 private:
  Expr folded(const Expr& expr) {
    if (!expr->has_load || expr->is_index || expr->op == Op::load) return expr;
    if (const auto found = done_.find(expr->id); found != done_.end()) return found->second;
    return done_[expr->id] = fold(expr);
  }

  Expr fold(const Expr& expr) {
    if (const auto behind = ir::real_behind(expr))
      return ir::nearest_code(before_rounding(*behind), expr->type);
    if (expr->type == DType::f32 && is_linear(expr->op)) {
      const Linear sum = linear(expr);
      if (sum.has_codes) return spelled(sum);
    }
    if (const auto largest = pooled_codes(expr)) return spelled(*largest);
    return with_folded_operands(expr);
  }

  Expr with_folded_operands(const Expr& expr) {
    std::vector<Expr> operands;
    for (const Expr& operand : expr->operands) operands.push_back(folded(operand));
    return operands.empty() ? expr : ir::with_operands(expr, std::move(operands));
  }

  /// A max pool compares the codes, and decodes only the largest.
  std::optional<Linear> pooled_codes(const Expr& pool) {
    if (pool->op != Op::reduce || ir::combiner_of(pool) != Op::max || pool->type != DType::f32)
      return std::nullopt;
    const Expr& term = pool.operand(1);
    const bool is_padded = term->op == Op::select && !term.operand(0)->has_load &&
                           ir::constant_value(term.operand(2)) == -HUGE_VAL;
    Linear decoded = linear(is_padded ? term.operand(1) : term);
    if (decoded.terms.size() != 1 || !ir::is_converted_code(decoded.terms[0].value) ||
        !(ir::constant_value(decoded.terms[0].factor) > 0.0))
      return std::nullopt;
    Expr code = decoded.terms[0].value.operand(0);
    if (is_padded) code = select(term.operand(0), code, ir::identity_of(Op::max, code->type));
    decoded.terms[0].value = cast(ir::with_operands(pool, {pool.operand(0), code}), DType::f32);
    return decoded;
  }

  static bool is_linear(Op op) {
    return op == Op::add || op == Op::sub || op == Op::mul || op == Op::div;
  }

  /// QuantizeLinear is round(x / scale) + zero. Its quotient and its ties stay exact, unless x
  /// comes from codes, and so has been rounded in an order of our own already.
  Expr before_rounding(const Expr& expr) {
    const bool has_zero = expr->op == Op::add && expr.operand(0)->op == Op::round;
    const Expr quotient = has_zero ? expr.operand(0).operand(0) : expr;
    const Expr zero = has_zero ? expr.operand(1) : real(0);
    if (quotient->op != Op::div) return has_zero ? folded(expr) : spelled(linear(expr));
    const Linear sum = linear(quotient);
    if (!sum.has_codes) {
      const Expr exact = folded(quotient.operand(0)) / loaded(quotient.operand(1));
      return has_zero ? ir::unary(Op::round, exact) + loaded(zero) : exact;
    }
    // With such a scale ties are common, and an odd zero point would send them the other way.
    int exponent = 0;
    const bool has_ties =
        std::frexp(ir::constant_value(quotient.operand(1)).value_or(0), &exponent) == 0.5 &&
        std::fmod(ir::constant_value(zero).value_or(1), 2) != 0;
    if (has_ties) return ir::unary(Op::round, spelled(sum)) + loaded(zero);
    return spelled(sum.plus(linear(zero)));
  }

  Linear linear(const Expr& expr) {
    if (is_constant(expr)) return {.offset = expr};
    if (expr->op == Op::add || expr->op == Op::sub) {
      const Linear left = linear(expr.operand(0));
      const Linear right = linear(expr.operand(1));
      // Only one product can have this in its epilogue, and the other must not store int32.
      if (left.has_sums() && right.has_sums()) return opaque(expr);
      return left.plus(expr->op == Op::add ? right : right.times(real(-1)));
    }
    if (expr->op == Op::div && is_constant(expr.operand(1)))
      return linear(expr.operand(0)).times(1 / expr.operand(1));
    for (const size_t side : {0, 1}) {
      if (expr->op == Op::mul && is_constant(expr.operand(side)))
        return linear(expr.operand(1 - side)).times(expr.operand(side));
    }
    if (expr->op == Op::mul) return scaled_at_run_time(expr);
    if (expr->op == Op::load) return linear_behind(expr);
    if (expr->op == Op::cast) return linear_in_integers(expr.operand(0)).value_or(opaque(expr));
    return opaque(expr);
  }

  /// Dynamic quantisation multiplies its sums by the product of two scales, one of them a constant.
  Linear scaled_at_run_time(const Expr& product) {
    const Expr& scales = product.operand(1);
    if (scales->op != Op::load || !is_plain_map(source_of(scales))) return opaque(product);
    const Expr both = body_at(graph_, source_of(scales), scales->operands);
    if (both->op != Op::mul || both.operand(0)->op != Op::load || !is_constant(both.operand(1)))
      return opaque(product);
    const Linear sums = linear(product.operand(0));
    if (!sums.has_codes) return opaque(product);
    return {{{spelled(sums.times(both.operand(1))) * both.operand(0)}}, real(0), true};
  }

  Linear opaque(const Expr& expr) { return {{{with_folded_operands(expr)}}}; }

  /// Takes over the map that `load` reads, if that leaves no work done twice but a decoding.
  Linear linear_behind(const Expr& load) {
    const Value source = source_of(load);
    const Linear stored{{{load}}};
    if (!is_plain_map(source) || graph_.type(source) != DType::f32 || depth_ == kDeepest)
      return stored;
    const Expr body = body_at(graph_, source, load->operands);
    if (!is_linear(body->op) && body->op != Op::load && body->op != Op::cast) return stored;
    const bool is_shared = !readers_.sole(source) || uses_[load->id] > 1 ||
                           element_count(graph_.shape(source)) != element_count(shape_);
    ++depth_;
    const Linear sum = linear(body);
    --depth_;
    const bool decodes = sum.terms.size() == 1 && ir::is_converted_code(sum.terms[0].value);
    if (!sum.has_codes || (is_shared && !decodes)) return stored;
    add_origins(origins_, graph_[source].origins);
    return sum;
  }

  /// Nothing unless it is a code, or starts from a product of codes.
  std::optional<Linear> linear_in_integers(const Expr& expr) {
    if (ir::is_code(expr->type)) {
      const Decoding codes = Decoding::of_code(graph_, expr);
      return Linear{{{cast(folded(codes.code), DType::f32)}}, 0 - codes.zero, true};
    }
    if (expr->op == Op::add || expr->op == Op::sub) {
      const auto sum = linear_in_integers(expr.operand(0));
      if (!sum || expr->type != DType::i32) return std::nullopt;
      if (!is_constant(expr.operand(1))) return Linear{{{cast(expr, DType::f32)}}, real(0), true};
      const Expr constant = cast(expr.operand(1), DType::f32);
      return sum->plus({.offset = expr->op == Op::add ? constant : -constant});
    }
    if (expr->op != Op::load || expr->type != DType::i32) return std::nullopt;
    const Value source = source_of(expr);
    if (multiplies_codes(graph_, graph_[source]))
      return Linear{{{cast(expr, DType::f32)}}, real(0), true};
    if (!is_plain_map(source) || !readers_.sole(source)) return std::nullopt;
    return linear_in_integers(body_at(graph_, source, expr->operands));
  }

  bool is_plain_map(Value value) const {
    const auto* map = graph_[value].as<ir::Map>();
    return map != nullptr && map->body->reduce_depth == 0;
  }

  /// Stored constants are over the map's own axes, so none may use a reduction's variable.
  bool is_constant(const Expr& expr) const {
    return expr->free_variables >> ir::kMaxRank == 0 && is_constant_in(graph_, expr);
  }

  Expr spelled(const Linear& sum) {
    Expr total = loaded(sum.offset);
    for (const auto& [value, factor] : sum.terms) total = value * loaded(factor) + total;
    return total;
  }

  /// A constant as one load.
  Expr loaded(const Expr& constant) {
    const auto with_stand_ins = [](const Expr& expr, LoadedNumbers& numbers) {
      return ir::rewrite(expr, [&](const Expr& part) {
        const double number = part->is_index ? 0 : ir::constant_value(part).value_or(0);
        const bool varies = number != 0 && number != 1 && size_of(part->type) == 4 &&
                            number == static_cast<float>(number);
        return varies ? cast(numbers.stand_in(number), part->type) : part;
      });
    };
    if (constant->op == Op::constant) return with_stand_ins(constant, numbers_);
    if (constant->op == Op::load || !is_constant(constant)) return folded(constant);
    Shape distinct = shape_;
    for (size_t axis = 0; axis < distinct.size(); ++axis) {
      if ((constant->free_variables >> axis & 1) == 0) distinct[axis] = 1;
    }
    LoadedNumbers own(graph_);
    const Expr recipe = own.finish(with_stand_ins(constant, own));
    const Value stored = graph_.map(DType::f32, distinct, [&](const ir::Index&) { return recipe; });
    return graph_.at(stored, ir::axis_variables(distinct));
  }

  static constexpr int kDeepest = 12;

  ir::Graph& graph_;
  const Readers& readers_;
  Shape shape_;
  std::vector<std::string> origins_;
  LoadedNumbers numbers_{graph_};
  std::unordered_map<ir::ExprId, Expr> done_;
  std::unordered_map<ir::ExprId, int> uses_;
  int depth_ = 0;
};

}  // namespace

Replacements fold_scales(ir::Graph& graph) {
  Replacements replacements;
  const Readers readers(graph);
  bool has_products = false;
  for (int number = 0, count = graph.size(); number < count; ++number)
    has_products |= multiplies_codes(graph, graph[static_cast<Value>(number)]);
  for (int number = 0, count = graph.size(); has_products && number < count; ++number) {
    const auto value = static_cast<Value>(number);
    if (graph[value].as<ir::Map>() == nullptr || graph[value].is_constant ||
        !readers.is_live(value))
      continue;
    const Expr body = body_at(graph, value, {});
    ScaleFolder folder(graph, readers, value);
    const Expr folded = folder.run(body);
    if (folded.same_as(body)) continue;
    const ir::Node node = graph[value];
    graph.set_origins(folder.origins());
    replacements[value] =
        graph.map(node.type, node.shape, [&](const ir::Index&) { return folded; }, node.valid);
  }
  return replacements;
}

}  // namespace dynotune::passes
