#include "ir/transform.h"

#include <numeric>
#include <unordered_set>

#include "base/error.h"
#include "ir/index.h"

namespace dynotune::ir {
namespace {

// A finished reduction numbers its variable by its depth, so equal reductions are equal
// expressions. While its body is being built, the variable has a number no other can have.
constexpr int kFirstDraftVariable = kMaxRank + 12;
thread_local int drafts_open = 0;

class DraftVariable {
 public:
  explicit DraftVariable(std::int64_t extent) {
    if (kFirstDraftVariable + drafts_open >= 64) fail<InputError>("reductions nest too deeply");
    expr = variable(kFirstDraftVariable + drafts_open++, extent);
  }
  DraftVariable(const DraftVariable&) = delete;
  DraftVariable& operator=(const DraftVariable&) = delete;
  ~DraftVariable() { --drafts_open; }

  Expr expr;
};

using Rule = std::function<Expr(const Expr&)>;

class Rewriter {
 public:
  Rewriter(Index values, const Rule* rule, bool loads_only)
      : values_(std::move(values)), rule_(rule), loads_only_(loads_only) {
    for (size_t number = 0; number < values_.size(); ++number) {
      if (values_[number].defined()) replaced_ |= std::uint64_t{1} << number;
    }
  }

  Expr operator()(const Expr& expr) {
    const bool ruled = rule_ != nullptr && (!loads_only_ || expr->has_load);
    if (!ruled && (expr->free_variables & replaced_) == 0) return expr;
    if (const auto found = done_.find(expr->id); found != done_.end()) return found->second;
    Expr result = rebuild(expr);
    if (rule_ != nullptr && (!loads_only_ || expr->op == Op::load)) result = (*rule_)(result);
    done_.emplace(expr->id, result);
    return result;
  }

 private:
  Expr rebuild(const Expr& expr) {
    if (expr->op == Op::variable && (expr->free_variables & replaced_) != 0) {
      return values_[expr->integer];
    }
    if (expr->op == Op::reduce) {
      return reduce(combiner_of(expr), extent_of(expr), [&](const Expr& position) {
        const size_t number = expr.operand(0)->integer;
        Index values = values_;
        values.resize(std::max(values.size(), number + 1));
        values[number] = position;
        return Rewriter(std::move(values), rule_, loads_only_)(expr.operand(1));
      });
    }
    std::vector<Expr> operands;
    operands.reserve(expr->operands.size());
    bool changed = false;
    for (const Expr& operand : expr->operands) {
      operands.push_back((*this)(operand));
      changed |= !operands.back().same_as(operand);
    }
    return changed ? with_operands(expr, std::move(operands)) : expr;
  }

  Index values_;
  const Rule* rule_;
  bool loads_only_;
  std::uint64_t replaced_ = 0;
  std::unordered_map<ExprId, Expr> done_;
};

void visit_once(const Expr& expr, std::unordered_set<ExprId>& seen,
                const std::function<void(const Expr&)>& visitor) {
  if (!seen.insert(expr->id).second) return;
  for (const Expr& operand : expr->operands) visit_once(operand, seen, visitor);
  visitor(expr);
}

}  // namespace

Expr reduce(Op op, std::int64_t extent, const std::function<Expr(const Expr&)>& body) {
  const DraftVariable draft(extent);
  const Expr built = body(draft.expr);
  Expr term = cast(built, built->type);
  if (extent == 0) return identity_of(op, term->type);
  if (extent == 1) return term;
  const int number = kMaxRank + term->reduce_depth;
  if (number >= kFirstDraftVariable) fail<InputError>("reductions nest too deeply");
  const Expr position = variable(number, extent);
  return Expr(ExprNode{.op = Op::reduce,
                       .type = term->type,
                       .operands = {position, substitute(term, draft.expr, position)},
                       .integer = static_cast<std::int64_t>(op)});
}

Expr reduce(Op op, const Shape& extents, const std::function<Expr(const Index&)>& body) {
  return reduce(op, element_count(extents),
                [&](const Expr& position) { return body(unflatten(position, extents)); });
}

void visit(const std::vector<Expr>& roots, const std::function<void(const Expr&)>& visitor) {
  std::unordered_set<ExprId> seen;
  for (const Expr& root : roots) visit_once(root, seen, visitor);
}

std::vector<Expr> loads_in(const std::vector<Expr>& roots) {
  std::vector<Expr> loads;
  visit(roots, [&](const Expr& part) {
    if (part->op == Op::load) loads.push_back(part);
  });
  return loads;
}

Expr rewrite(const Expr& expr, const Rule& rule) { return Rewriter({}, &rule, false)(expr); }

Expr replace_loads(const Expr& expr, const Rule& rule) { return Rewriter({}, &rule, true)(expr); }

Expr substitute(const Expr& expr, const Index& values) {
  return Rewriter(values, nullptr, false)(expr);
}

Expr substitute(const Expr& expr, const Expr& variable, const Expr& value) {
  if (variable->op != Op::variable) return expr;
  Index values(variable->integer + 1);
  values.back() = value;
  return substitute(expr, values);
}

Expr with_operands(const Expr& like, std::vector<Expr> operands) {
  switch (like->op) {
    case Op::load:
      return load(static_cast<int>(like->integer), like->type, std::move(operands));
    case Op::reduce:
      return reduce(combiner_of(like), extent_of(like), [&](const Expr& position) {
        return substitute(operands[1], operands[0], position);
      });
    case Op::across_threads:
      return across_threads(combiner_of(like), operands[0]);
    case Op::select:
      return select(operands[0], operands[1], operands[2]);
    case Op::affine:
      return dot(operands, like->coefficients) + like->integer;
    case Op::floor_div:
      return floor_div(operands[0], like->integer);
    case Op::floor_mod:
      return floor_mod(operands[0], like->integer);
    case Op::to_index:
      return to_index(operands[0], like->range);
    case Op::cast:
      return cast(operands[0], like->type);
    case Op::narrow:
      return cast(operands[0], static_cast<DType>(like->integer));
    default:
      ensure(kind_of(like->op) != OpKind::source && kind_of(like->op) != OpKind::special,
             "an operation with plain operands");
      return operands.size() == 1 ? unary(like->op, operands[0])
                                  : binary(like->op, operands[0], operands[1]);
  }
}

int functions_in(const Expr& expr) {
  int count = 0;
  visit({expr}, [&](const Expr& part) { count += kind_of(part->op) == OpKind::function ? 1 : 0; });
  return count;
}

Expr in_two_passes(const Expr& reduction, Shape domain, std::int64_t pieces, std::int64_t length,
                   const std::function<Expr(const Shape&, const Expr&)>& store) {
  const Op op = combiner_of(reduction);
  domain.push_back(pieces);
  const Expr piece = axis_variables(domain).back();
  const Expr partial =
      store(domain, reduce(op, length, [&](const Expr& within) {
              const Expr position = piece * length + within;
              return select(position < extent_of(reduction), term_of(reduction, position),
                            identity_of(op, reduction->type));
            }));
  return reduce(op, pieces, [&](const Expr& which) { return substitute(partial, piece, which); });
}

std::vector<Expr> invariants_of(const Expr& reduction) {
  return invariants_of(reduction.operand(1), reduction.operand(0));
}

std::vector<Expr> invariants_of(const Expr& expr, const Expr& variable) {
  std::vector<Expr> invariants;
  std::unordered_set<ExprId> seen;
  const std::function<void(const Expr&, std::uint64_t)> search = [&](const Expr& part,
                                                                     std::uint64_t bound) {
    if (!seen.insert(part->id).second) return;
    if ((part->free_variables & bound) == 0) return invariants.push_back(part);
    if (part->op == Op::reduce) bound |= part.operand(0)->free_variables;
    for (const Expr& operand : part->operands) search(operand, bound);
  };
  search(expr, variable->free_variables);
  return invariants;
}

std::optional<Strided> as_strided(const Expr& index, const Shape& shape) {
  const Sum sum = Sum::of(index);
  Strided result{sum.offset, Shape(shape.size(), 0)};
  for (const auto& [atom, coefficient] : sum.terms) {
    if (atom->op != Op::variable || atom->integer >= std::ssize(shape)) return std::nullopt;
    result.strides[atom->integer] = coefficient;
  }
  return result;
}

std::optional<double> constant_value(const Expr& expr) {
  if (expr->op != Op::constant) return std::nullopt;
  return is_float(expr->type) ? expr->real : static_cast<double>(expr->integer);
}

std::int64_t alignment_of(const Expr& index, std::int64_t limit) {
  const Sum sum = Sum::of(index);
  std::int64_t factor = std::gcd(limit, sum.offset);
  for (const Term& term : sum.terms) factor = std::gcd(factor, term.coefficient);
  return factor;
}

}  // namespace dynotune::ir
