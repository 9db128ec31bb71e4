#include "passes/row_norm.h"

#include <algorithm>

#include "ir/transform.h"
#include "passes/graph_tools.h"
#include "passes/region_tools.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Op;

enum class RowSum : std::uint8_t { elements, squares, centred_squares };

/// The input's element at `column` of the same row.
Expr input_at(const RowNorm& norm, const Expr& column) {
  const Expr& address = norm.input.operand(0);
  return ir::load(static_cast<int>(norm.input->integer), norm.input->type,
                  {ir::floor_div(address, norm.width) * norm.width + column});
}

Expr sum_over_row(const RowNorm& norm, const std::function<Expr(const Expr&)>& term) {
  return ir::reduce(Op::add, norm.width, [&](const Expr& k) { return term(input_at(norm, k)); });
}

bool is_row_mean(const RowNorm& norm, const Expr& expr) {
  return expr.same_as(sum_over_row(norm, std::identity()) / static_cast<double>(norm.width));
}

std::optional<RowSum> kind_of_sum(const RowNorm& norm, const Expr& sum) {
  const Expr elements = sum_over_row(norm, std::identity());
  const Expr mean = elements / static_cast<double>(norm.width);
  if (sum.same_as(elements)) return RowSum::elements;
  if (sum.same_as(sum_over_row(norm, [](const Expr& x) { return x * x; }))) return RowSum::squares;
  if (sum.same_as(sum_over_row(norm, [&](const Expr& x) { return (x - mean) * (x - mean); })))
    return RowSum::centred_squares;
  return {};
}

/// The share of a row's squares that fp32 can lose in adding them up, within bands and then across.
/// A row that varies by less spans only a few values of fp16.
double noise_of_sums(std::int64_t width) {
  return (16 + static_cast<double>(width) / BandSums::kWidth) * 0x1p-24;
}

class NormParser {
 public:
  NormParser(const Region& region, RowNorm norm)
      : region_(region),
        norm_(std::move(norm)),
        column_(ir::floor_mod(region.kernel.address, norm_.width)) {}

  /// Finds the parts of `expr`, from the input outwards.
  bool parse(const Expr& expr) {
    if (expr.same_as(norm_.input)) return true;
    if (expr->operands.size() != 2 || expr->op == Op::reduce) return false;
    if (expr->op == Op::sub && expr.operand(0).same_as(norm_.input))
      return norm_.is_centred = is_row_mean(norm_, expr.operand(1));
    const bool commutes = expr->op == Op::mul || expr->op == Op::add;
    const size_t side = commutes && !is_factor(expr.operand(1)) ? 1 : 0;
    const Expr& other = expr.operand(1 - side);
    if (!is_factor(other) || !parse(expr.operand(side))) return false;
    const bool scales = expr->op == Op::mul || expr->op == Op::div;
    if (!is_of_column(other)) {
      norm_.of_row = scales ? ir::binary(expr->op, norm_.of_row, other) : Expr();
      return scales && !has_offset_;
    }
    if (!scales && expr->op != Op::add && expr->op != Op::sub) return false;
    if (scales) norm_.of_column = ir::binary(expr->op, norm_.of_column, other);
    if (!scales || has_offset_) norm_.offset = ir::binary(expr->op, norm_.offset, other);
    has_offset_ |= !scales;
    return true;
  }

  const RowNorm& result() const { return norm_; }

 private:
  bool is_factor(const Expr& expr) const { return is_of_column(expr) || is_of_row(expr); }

  bool is_of_column(const Expr& expr) const {
    return (expr->free_variables & ~column_->free_variables) == 0 && is_constant_in(region_, expr);
  }

  bool is_of_row(const Expr& expr) const {
    if (expr->op == Op::reduce) return kind_of_sum(norm_, expr).has_value();
    if (expr->reduce_depth == 0) return expr->free_variables == 0 && is_of_column(expr);
    return std::ranges::all_of(expr->operands, [&](const Expr& part) { return is_of_row(part); });
  }

  const Region& region_;
  RowNorm norm_;
  Expr column_;
  bool has_offset_ = false;
};

}  // namespace

std::optional<RowNorm> RowNorm::of(const Region& region) {
  const ir::Kernel& kernel = region.kernel;
  if (!region.is_loop() || kernel.steps != 1 || kernel.value->reduce_depth == 0 ||
      kernel.domain.empty() || !kernel.further_stores.empty() ||
      !kernel.address.same_as(ir::flatten(ir::axis_variables(kernel.domain), kernel.domain)))
    return {};
  const std::vector<Expr> loads = ir::loads_in({kernel.value});
  const auto input = std::ranges::find_if(loads, [&](const Expr& load) {
    return load.operand(0).same_as(kernel.address) && !region.buffers[load->integer].is_constant();
  });
  if (input == loads.end() || (*input)->type != DType::f32) return {};
  const Expr one = ir::real_constant(DType::f32, 1);
  NormParser parser(
      region, {*input, kernel.domain.back(), false, one, one, ir::real_constant(DType::f32, 0)});
  return parser.parse(without_rounding(kernel.value)) ? std::optional(parser.result())
                                                      : std::nullopt;
}

bool RowNorm::needs_elements() const {
  bool is_needed = is_centred;
  ir::visit({of_row}, [&](const Expr& part) {
    is_needed |= part->op == Op::reduce && kind_of_sum(*this, part) != RowSum::squares;
  });
  return is_needed;
}

Expr RowNorm::factor_from(const Expr& elements, const Expr& squares) const {
  const Expr centred_squares = squares - elements * elements / static_cast<double>(width);
  const std::function<Expr(const Expr&)> put_in = [&](const Expr& part) {
    if (part->reduce_depth == 0) return part;
    if (part->op == Op::reduce) {
      const RowSum kind = kind_of_sum(*this, part).value();
      if (kind != RowSum::centred_squares) return kind == RowSum::elements ? elements : squares;
      return is_centred ? centred_squares : ir::max(centred_squares, 0);
    }
    std::vector<Expr> operands;
    for (const Expr& operand : part->operands) operands.push_back(put_in(operand));
    return ir::with_operands(part, std::move(operands));
  };
  if (!is_centred) return put_in(of_row);
  // Rounding leaves a trace of the mean, which the huge factor of a constant row would magnify.
  return select(centred_squares < squares * noise_of_sums(width), 0.0, put_in(of_row));
}

Expr RowNorm::value_from(const Expr& elements, const Expr& squares) const {
  const Expr centred = is_centred ? input - elements / static_cast<double>(width) : input;
  return centred * factor_from(elements, squares) * of_column + offset;
}

}  // namespace dynotune::passes
