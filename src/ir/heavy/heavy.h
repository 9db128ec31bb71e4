#pragma once

#include <variant>

#include "base/overloaded.h"
#include "ir/heavy/attention.h"
#include "ir/heavy/conv.h"
#include "ir/heavy/matmul.h"

namespace dynotune::ir {

template <HeavyKind... Kinds>
using AnyOf = std::variant<Kinds...>;

/// An operation that has kernels of its own. What every kind can answer is a member of HeavyKind.
/// Code that must decide for each kind calls visit(), so a new kind fails to compile until every
/// such place handles it. as() is for code that knows one kind and leaves the others alone.
class Heavy {
 public:
  template <HeavyKind Kind>
  Heavy(Kind kind) : kind_(std::move(kind)) {}

  template <HeavyKind Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&kind_);
  }
  template <class... Cases>
  auto visit(Cases... cases) const {
    return std::visit(Overloaded{std::move(cases)...}, kind_);
  }

  std::string_view name() const;
  size_t operand_count() const;
  Shape result_shape(const OperandShapes& shapes) const;
  /// Codes are multiplied and summed as int32.
  Expr element(const OperandShapes& shapes, const OperandReader& read) const;
  double flops(const OperandShapes& shapes) const;
  std::string fields(const Speller& spell) const;
  std::vector<Expr> expressions() const;
  void transform(const std::function<Expr(const Expr&)>& change);

 private:
  AnyOf<MatMul, Conv, Attention> kind_;
};

}  // namespace dynotune::ir
