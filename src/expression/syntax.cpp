#include "expression/syntax.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "expression/functions.h"
#include "expression/tokens.h"

namespace dynotune {
namespace {

struct OperatorEntry {
  std::string_view spelling;
  /// Higher binds tighter; -1 for those with rules of their own.
  int precedence;
};

constexpr int kComparing = 0;
constexpr int kTightest = 6;
// In the order of Operator.
constexpr std::array<OperatorEntry, 21> kOperators{{
    {"+", 5}, {"-", 5},  {"*", 6},  {"/", 6},  {"//", 6}, {"%", 6},       {"**", -1},
    {"&", 3}, {"|", 1},  {"^", 2},  {"<<", 4}, {">>", 4}, {"<", 0},       {"<=", 0},
    {">", 0}, {">=", 0}, {"==", 0}, {"!=", 0}, {"in", 0}, {"not in", -1}, {"[]", -1},
}};

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(tokenize(text)) {}

  Syntax whole() {
    Syntax root = sequence("", false);
    if (peek().kind != Token::Kind::end) unexpected();
    return root;
  }

 private:
  using Kind = Syntax::Kind;

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  bool take(std::string_view text) {
    if (peek().text != text) return false;
    ++at_;
    return true;
  }
  void expect(std::string_view text) {
    if (!take(text)) fail<InputError>("'{}' is missing at column {}", text, peek().column);
  }
  [[noreturn]] void unexpected() const {
    if (peek().kind == Token::Kind::end) fail<InputError>("the expression ends too early");
    fail<InputError>("unexpected '{:.40}' at column {}", peek().text, peek().column);
  }

  static void adopt(Syntax& parent, Syntax child) {
    // Each clause of a comprehension runs inside those before it.
    const bool clause = child.kind == Kind::loop || child.kind == Kind::filter;
    parent.height = std::max(parent.height + (clause ? 1 : 0), child.height + 1);
    if (parent.height > kMaxExpressionHeight)
      fail<InputError>("the expression chains more than {} operations", kMaxExpressionHeight);
    parent.operands.push_back(std::move(child));
  }
  static Syntax around(Kind kind, Syntax child, Json value = {}) {
    Syntax node{.kind = kind, .value = std::move(value)};
    adopt(node, std::move(child));
    return node;
  }
  static Syntax binary(Operator op, Syntax left, Syntax right) {
    Syntax node = around(Kind::binary, std::move(left));
    node.operators = {op};
    adopt(node, std::move(right));
    return node;
  }

  /// Every recursion of the grammar passes through here.
  Syntax nested(Syntax (Parser::*rule)()) {
    if (++nesting_ > kMaxExpressionNesting)
      fail<InputError>("the expression nests deeper than {} levels", kMaxExpressionNesting);
    Syntax node = (this->*rule)();
    --nesting_;
    return node;
  }

  /// Items up to `closer`. One item without a comma stands for itself, unless `always_list`.
  Syntax sequence(std::string_view closer, bool always_list) {
    Syntax list{.kind = Kind::list};
    if (peek().text == closer && !closer.empty()) return list;
    Syntax first = nested(&Parser::conditional);
    if (peek().text == "for") return comprehension(std::move(first));
    if (!always_list && peek().text != ",") return first;
    adopt(list, std::move(first));
    while (take(",") && peek().text != closer) adopt(list, nested(&Parser::conditional));
    return list;
  }

  Syntax comprehension(Syntax element) {
    Syntax node = around(Kind::comprehension, std::move(element));
    while (true) {
      if (take("for")) {
        const std::string variable = word();
        expect("in");
        adopt(node, around(Kind::loop, nested(&Parser::disjunction), variable));
      } else if (take("if")) {
        adopt(node, around(Kind::filter, nested(&Parser::disjunction)));
      } else {
        return node;
      }
    }
  }

  Syntax conditional() {
    Syntax value = disjunction();
    if (!take("if")) return value;
    Syntax node = around(Kind::conditional, std::move(value));
    adopt(node, disjunction());
    expect("else");
    adopt(node, nested(&Parser::conditional));
    return node;
  }

  Syntax joined(Kind kind, std::string_view joint, Syntax (Parser::*operand)()) {
    Syntax first = (this->*operand)();
    if (peek().text != joint) return first;
    Syntax node = around(kind, std::move(first));
    while (take(joint)) adopt(node, (this->*operand)());
    return node;
  }
  Syntax disjunction() { return joined(Kind::disjunction, "or", &Parser::conjunction); }
  Syntax conjunction() { return joined(Kind::conjunction, "and", &Parser::negation); }
  Syntax negation() {
    return take("not") ? around(Kind::negation, nested(&Parser::negation)) : comparison();
  }

  std::optional<Operator> take_operator(int precedence) {
    if (precedence == kComparing && peek().text == "not" && peek(1).text == "in") {
      at_ += 2;
      return Operator::not_in;
    }
    for (size_t op = 0; op < kOperators.size(); ++op) {
      if (kOperators[op].precedence == precedence && take(kOperators[op].spelling))
        return static_cast<Operator>(op);
    }
    return std::nullopt;
  }

  Syntax comparison() {
    Syntax first = arithmetic(kComparing + 1);
    auto op = take_operator(kComparing);
    if (!op) return first;
    Syntax node = around(Kind::comparison, std::move(first));
    for (; op; op = take_operator(kComparing)) {
      node.operators.push_back(*op);
      adopt(node, arithmetic(kComparing + 1));
    }
    return node;
  }

  Syntax arithmetic(int precedence) {
    if (precedence > kTightest) return unary();
    Syntax node = arithmetic(precedence + 1);
    while (const auto op = take_operator(precedence))
      node = binary(*op, std::move(node), arithmetic(precedence + 1));
    return node;
  }

  Syntax unary() {
    if (take("-")) return binary(Operator::subtract, {.value = 0}, nested(&Parser::unary));
    if (take("+")) return binary(Operator::add, {.value = 0}, nested(&Parser::unary));
    if (take("~")) return binary(Operator::bit_xor, {.value = -1}, nested(&Parser::unary));
    Syntax node = atom();
    while (take("[")) {
      node = binary(Operator::index, std::move(node), nested(&Parser::conditional));
      expect("]");
    }
    if (take("**")) return binary(Operator::power, std::move(node), nested(&Parser::unary));
    return node;
  }

  Syntax enclosed(std::string_view closer, bool always_list) {
    Syntax node = sequence(closer, always_list);
    expect(closer);
    return node;
  }

  std::string word() {
    constexpr std::array<std::string_view, 9> kReserved{"and", "or",  "not", "if",    "else",
                                                        "in",  "for", "is",  "lambda"};
    if (peek().kind != Token::Kind::word || std::ranges::count(kReserved, peek().text) > 0)
      unexpected();
    return std::string(tokens_[at_++].text);
  }

  Syntax atom() {
    if (peek().kind == Token::Kind::literal) return {.value = tokens_[at_++].value};
    if (take("(")) return enclosed(")", false);
    if (take("[")) return enclosed("]", true);
    std::string name = word();
    if (name == "math" && take(".")) name = word();
    if (!take("(")) return {.kind = Kind::name, .value = name};
    require_function(name);
    Syntax arguments = enclosed(")", true);
    if (arguments.kind == Kind::comprehension)
      return around(Kind::call, std::move(arguments), name);
    arguments.kind = Kind::call;
    arguments.value = name;
    return arguments;
  }

  std::vector<Token> tokens_;
  size_t at_ = 0;
  int nesting_ = 0;
};

}  // namespace

std::string_view spelling(Operator op) { return kOperators[static_cast<size_t>(op)].spelling; }

Syntax parse_syntax(std::string_view text) {
  if (text.size() > kMaxExpressionLength)
    fail<InputError>("the expression is longer than {} characters", kMaxExpressionLength);
  return Parser(text).whole();
}

}  // namespace dynotune
