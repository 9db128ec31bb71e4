#include "codegen/spelling.h"

#include <cmath>
#include <limits>

#include "base/error.h"
#include "ir/transform.h"

namespace dynotune::codegen {
namespace {

using ir::Op;

bool fits_int(const ir::Expr& index) {
  const auto size = [](const ir::Expr& part) {
    return std::max(std::abs(static_cast<double>(part->range.low)),
                    std::abs(static_cast<double>(part->range.high)));
  };
  // Every partial sum must fit, not just the total.
  double bound =
      index->op == Op::affine ? std::abs(static_cast<double>(index->integer)) : size(index);
  for (size_t k = 0; index->op == Op::affine && k < index->operands.size(); ++k) {
    bound += std::abs(static_cast<double>(index->coefficients[k])) * size(index.operand(k));
  }
  return bound < std::numeric_limits<int>::max();
}

std::string_view infix_of(Op op) { return ir::traits_of(op).infix; }

std::string spell_index(const ir::Expr& expr, const std::vector<std::string>& x) {
  const std::string_view type = value_type(expr);
  switch (expr->op) {
    case Op::affine: {
      const char* suffix = fits_int(expr) ? "" : "LL";
      std::vector<std::string> terms;
      for (size_t k = 0; k < x.size(); ++k) {
        terms.push_back(fmt::format("{} * {}{}", x[k], expr->coefficients[k], suffix));
      }
      if (expr->integer != 0) terms.push_back(fmt::format("{}{}", expr->integer, suffix));
      return fmt::format("{}", fmt::join(terms, " + "));
    }
    case Op::floor_div:
    case Op::floor_mod:
      return fmt::format("(unsigned {}){} {} {}U", value_type(expr.operand(0)), x[0],
                         expr->op == Op::floor_div ? '/' : '%', expr->integer);
    case Op::to_index:
      return fmt::format("integer_min(integer_max({}, {}LL), {}LL)", x[0], expr->range.low,
                         expr->range.high);
    case Op::mul:
      return fmt::format("({}){} * {}", type, x[0], x[1]);
    default:
      return fmt::format("{0} {2} {1} ? {0} : {1}", x[0], x[1], expr->op == Op::min ? '<' : '>');
  }
}

std::string spell_real(Op op, DType type, const std::vector<std::string>& x) {
  if (op == Op::neg) return "-" + x[0];
  if (!infix_of(op).empty()) return fmt::format("{} {} {}", x[0], infix_of(op), x[1]);
  if (op == Op::min || op == Op::max)
    return fmt::format("real_{}({})", name_of(op), fmt::join(x, ", "));
  const std::string_view name = op == Op::abs     ? "fabs"
                                : op == Op::round ? "rint"
                                : op == Op::rem   ? "fmod"
                                                  : name_of(op);
  return fmt::format("{}{}({})", name, type == DType::f32 ? "f" : "", fmt::join(x, ", "));
}

bool is_size(const ir::Expr& value) {
  return value->op == Op::cast && size_of(value->type) >= 4 && value.operand(0)->is_index &&
         value.operand(0)->range.within(1, INT32_MAX);
}

std::string spell_integer(Op op, DType type, const std::vector<std::string>& x) {
  const std::string_view name = type == DType::boolean ? "bool" : storage_type(type);
  // Signed overflow is undefined in C++, and must wrap here.
  const char* wrapping = size_of(type) == 8 ? "unsigned long long" : "unsigned";
  if (op == Op::bit_not) return type == DType::boolean ? "!" + x[0] : "~" + x[0];
  if (op == Op::neg) return fmt::format("0 - ({}){}", wrapping, x[0]);
  if (op == Op::add || op == Op::sub || op == Op::mul) {
    return fmt::format("({0})(({1}){2} {3} ({1}){4})", name, wrapping, x[0], infix_of(op), x[1]);
  }
  if (op != Op::div && !infix_of(op).empty())
    return fmt::format("{} {} {}", x[0], infix_of(op), x[1]);
  return fmt::format("integer_{}<{}>({})", name_of(op), name, fmt::join(x, ", "));
}

std::string spell_cast(const ir::Expr& expr, const std::string& x) {
  if (expr->type == DType::boolean) return x + " != 0";
  if (!is_float(expr.operand(0)->type) || is_float(expr->type)) {
    return fmt::format("({}){}", value_type(expr), x);
  }
  return fmt::format("({}){}({})", value_type(expr),
                     expr->type == DType::u64 ? "to_uint64" : "to_integer", x);
}

}  // namespace

std::string_view storage_type(DType type) {
  // clang-format off
  switch (type) {
    case DType::boolean: case DType::u8: case DType::f8e4m3: return "unsigned char";
    case DType::i8: return "signed char";
    case DType::u16: case DType::f16: case DType::bf16: return "unsigned short";
    case DType::i16: return "short";
    case DType::u32: return "unsigned";
    case DType::i32: return "int";
    case DType::u64: return "unsigned long long";
    case DType::i64: return "long long";
    case DType::f32: return "float";
    case DType::f64: return "double";
  }
  // clang-format on
  return {};
}

std::string_view value_type(const ir::Expr& expr) {
  if (expr->is_index) return fits_int(expr) ? "int" : "long long";
  return expr->type == DType::boolean ? "bool" : storage_type(expr->type);
}

std::string_view narrow_suffix(DType type) {
  return type == DType::f16      ? "f16"
         : type == DType::bf16   ? "bf16"
         : type == DType::f8e4m3 ? "e4m3"
                                 : "";
}

std::string spell_constant(const ir::Expr& constant) {
  const std::string_view type = value_type(constant);
  if (type == "int" && constant->integer >= 0) return std::to_string(constant->integer);
  if (!is_float(constant->type)) {
    return fmt::format("(({}){:#x}ULL)", type, static_cast<std::uint64_t>(constant->integer));
  }
  const double value = constant->real;
  if (!std::isfinite(value)) {
    const unsigned bits = std::isnan(value) ? 0x7fc00000 : value > 0 ? 0x7f800000 : 0xff800000;
    return fmt::format("(({})float_from_bits({:#x}))", type, bits);
  }
  return fmt::format(fmt::runtime(constant->type == DType::f32 ? "({:.8e}F)" : "({:.16e})"), value);
}

std::string spell_from_storage(DType stored, const std::string& element) {
  if (stored == DType::boolean) return element + " != 0";
  if (narrow_suffix(stored).empty()) return element;
  return fmt::format("from_{}({})", narrow_suffix(stored), element);
}

std::string spell_to_storage(DType stored, const std::string& value) {
  if (narrow_suffix(stored).empty()) return value;
  return fmt::format("to_{}({})", narrow_suffix(stored), value);
}

std::string spell_operation(const ir::Expr& expr, const std::vector<std::string>& operands,
                            const Approximations& approximations) {
  const auto& x = operands;
  if (expr->op == Op::select) return fmt::format("{} ? {} : {}", x[0], x[1], x[2]);
  if (expr->is_index) return spell_index(expr, x);
  if (expr->op == Op::cast) return spell_cast(expr, x[0]);
  if (expr->op == Op::narrow) {
    const auto stored = static_cast<DType>(expr->integer);
    return spell_from_storage(stored, spell_to_storage(stored, x[0]));
  }
  const auto level = approximations.find(expr->op);
  if (level != approximations.end() && expr->type == DType::f32) {
    if (expr->op != Op::div)
      return fmt::format("{}_{}({})", level->second, name_of(expr->op), x[0]);
    const bool is_known = ir::constant_value(expr.operand(1)).has_value();
    return fmt::format("{} * {}{})", x[0], is_known ? "(1 / " : "fast_reciprocal(", x[1]);
  }
  const DType type = expr.operand(0)->type;
  // The test for a zero divisor is a branch, which keeps equal divisions from being merged.
  if (expr->op == Op::div && is_integer(type) && is_size(expr.operand(1)))
    return fmt::format("{} / {}", x[0], x[1]);
  return is_float(type) ? spell_real(expr->op, type, x) : spell_integer(expr->op, type, x);
}

std::string spell_combination(Op op, DType type, const std::string& a, const std::string& b) {
  return is_float(type) ? spell_real(op, type, {a, b}) : spell_integer(op, type, {a, b});
}

}  // namespace dynotune::codegen
