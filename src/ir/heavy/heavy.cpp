#include "ir/heavy/heavy.h"

#include "ir/codes.h"

namespace dynotune::ir {

std::string_view Heavy::name() const {
  return visit([]<class Kind>(const Kind&) { return Kind::kName; });
}

size_t Heavy::operand_count() const {
  return visit([]<class Kind>(const Kind&) { return Kind::kOperands; });
}

Shape Heavy::result_shape(const OperandShapes& shapes) const {
  return visit([&](const auto& kind) { return kind.result_shape(shapes); });
}

Expr Heavy::element(const OperandShapes& shapes, const OperandReader& read) const {
  const auto widened = [&](int position, const Index& index) {
    const Expr element = read(position, index);
    return is_code(element->type) ? cast(element, DType::i32) : element;
  };
  return visit([&](const auto& kind) { return kind.element(shapes, widened); });
}

double Heavy::flops(const OperandShapes& shapes) const {
  return visit([&](const auto& kind) { return kind.flops(shapes); });
}

std::string Heavy::fields(const Speller& spell) const {
  return visit([&](const auto& kind) { return kind.fields(spell); });
}

std::vector<Expr> Heavy::expressions() const {
  std::vector<Expr> all;
  Heavy(*this).transform([&](const Expr& expr) { return all.emplace_back(expr); });
  return all;
}

void Heavy::transform(const std::function<Expr(const Expr&)>& change) {
  for (Expr* expr : std::visit([](auto& kind) { return kind.expressions(); }, kind_))
    *expr = change(*expr);
}

}  // namespace dynotune::ir
