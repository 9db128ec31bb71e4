#include "passes/quantization/decoding.h"

#include <cmath>

#include "ir/codes.h"
#include "ir/transform.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Op;

/// Exporters put a few views and casts between the codes and their product.
constexpr int kDeepestDecoding = 24;

int shift_to(DType type) { return type == DType::u8 ? 128 : -128; }

class Decoder {
 public:
  explicit Decoder(const ir::Graph& graph) : graph_(graph) {}

  std::optional<Decoding> decode(const Expr& expr, int depth = 0) const {
    if (depth > kDeepestDecoding || !expr->has_load) return std::nullopt;
    switch (expr->op) {
      case Op::load:
        return decode_load(expr, depth);
      case Op::narrow:
        if (static_cast<DType>(expr->integer) == DType::f8e4m3) return std::nullopt;
        return decode(expr.operand(0), depth + 1);
      case Op::cast:
        if (!ir::is_code(expr.operand(0)->type) || size_of(expr->type) < 4) return std::nullopt;
        return Decoding::of_code(graph_, expr.operand(0));
      case Op::sub:
        return centred(decode(expr.operand(0), depth + 1), expr.operand(1));
      case Op::mul:
        return decode_product(expr, depth);
      case Op::select:
        return decode_choice(expr, depth);
      default:
        return std::nullopt;
    }
  }

 private:
  std::optional<Decoding> decode_load(const Expr& load, int depth) const {
    const ir::Node& source = graph_[source_of(load)];
    if (source.type == DType::f8e4m3) return Decoding{load, source.type};
    const auto* map = source.as<ir::Map>();
    if (map == nullptr || map->body->reduce_depth > 0) return std::nullopt;
    return decode(body_at(graph_, source_of(load), load->operands), depth + 1);
  }

  std::optional<Decoding> centred(std::optional<Decoding> codes, const Expr& zero) const {
    if (!codes || !ir::is_code(codes->type) || ir::constant_value(codes->scale) != 1.0) return {};
    const auto shift = ir::constant_value(codes->zero);
    if (!shift) return std::nullopt;
    // Codes that were flipped have a zero point already, and the model's is of their first type.
    const DType type = *shift == 0 ? codes->type : other_code_type(codes->type);
    const auto [low, high] = ir::code_range(type);
    const auto number = ir::constant_value(zero);
    const bool fits = number ? *number == std::floor(*number) && *number >= low && *number <= high
                             : zero->op == Op::cast && zero.operand(0)->type == type;
    if (!fits) return std::nullopt;
    codes->zero = cast(number ? zero : zero.operand(0), DType::f32) + codes->zero;
    return codes;
  }

  std::optional<Decoding> decode_product(const Expr& product, int depth) const {
    if (product->type != DType::f32) return std::nullopt;
    auto codes = decode(product.operand(0), depth + 1);
    if (codes) codes->scale = codes->scale * product.operand(1);
    return codes;
  }

  std::optional<Decoding> decode_choice(const Expr& choice, int depth) const {
    const Expr& test = choice.operand(0);
    const auto a = decode(choice.operand(1), depth + 1);
    if (!a) return std::nullopt;
    if (ir::constant_value(choice.operand(2)) == 0.0)
      return Decoding{select(test, a->code, cast(a->zero, a->type)), a->type, a->zero, a->scale};
    const auto b = decode(choice.operand(2), depth + 1);
    if (!b || b->type != a->type) return std::nullopt;
    return Decoding{select(test, a->code, b->code), a->type, select(test, a->zero, b->zero),
                    select(test, a->scale, b->scale)};
  }

  const ir::Graph& graph_;
};

}  // namespace

std::optional<Decoding> Decoding::of(const ir::Graph& graph, ir::Value value) {
  return Decoder(graph).decode(graph.at(value, ir::axis_variables(graph[value].shape)));
}

Decoding Decoding::of_code(const ir::Graph& graph, const Expr& code) {
  Expr made = code;
  for (int depth = 0; depth < kDeepestDecoding && made->op == Op::load &&
                      graph[source_of(made)].as<ir::Map>() != nullptr;
       ++depth) {
    made = body_at(graph, source_of(made), made->operands);
  }
  const std::vector<Expr> loads = ir::loads_in({made});
  if (loads.size() == 1 && ir::is_code(loads[0]->type) && flipped_code(loads[0]).same_as(made))
    return {loads[0], loads[0]->type, ir::real_constant(DType::f32, shift_to(loads[0]->type))};
  return {code, code->type};
}

Decoding Decoding::flipped() const {
  const DType other = other_code_type(type);
  return {flipped_code(code), other, zero + shift_to(other), scale};
}

Expr flipped_code(const Expr& code) {
  const DType other = other_code_type(code->type);
  return cast(cast(code, DType::i32) + shift_to(other), other);
}

}  // namespace dynotune::passes
