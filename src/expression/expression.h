#pragma once

#include <memory>
#include <set>

#include "expression/syntax.h"

namespace dynotune {

/// An expression with Python's meaning. It can only compute a value, within the limits of syntax.h.
/// Every failure is an InputError that starts with the expression's origin.
class Expression {
 public:
  explicit Expression(std::string_view text, const std::string& origin = "expression");
  static Expression constant(Json value, std::string origin = "expression");

  const Syntax& syntax() const { return *root_; }
  /// The variables it reads.
  const std::set<std::string>& names() const { return names_; }
  /// `scope` is an object of variables.
  void require_names(const Json& scope) const;
  /// The operands of an outermost `and`, or else the expression itself.
  std::vector<Expression> conjuncts() const;

  Json evaluate(const Json& scope = Json::object()) const;
  double real(const Json& scope) const;
  /// A size: a number of at least 0, less its fraction.
  std::int64_t count(const Json& scope) const;

  [[noreturn]] void reject(std::string_view cause) const;

 private:
  Expression(std::shared_ptr<const Syntax> root, std::string origin);

  std::shared_ptr<const Syntax> root_;
  std::string origin_;
  std::set<std::string> names_;
};

}  // namespace dynotune
