#include "ir/print.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "ir/transform.h"

namespace dynotune::ir {
namespace {

class ExprPrinter {
 public:
  ExprPrinter(const Expr& root, const SourceNamer& name) : name_(name) {
    visit({root}, [&](const Expr& part) {
      for (const Expr& operand : part->operands) ++uses_[operand->id];
    });
    text_ = spelled(root);
    if (!definitions_.empty()) text_ += fmt::format(" where {}", fmt::join(definitions_, "; "));
  }

  const std::string& text() const { return text_; }

 private:
  bool is_named(const Expr& expr) {
    constexpr size_t kLongestRepeated = 16;
    if (names_.contains(expr->id)) return true;
    if (uses_[expr->id] < 2) return false;
    const std::string text = spelled(expr);
    if (text.size() <= kLongestRepeated) return false;
    names_[expr->id] = fmt::format("t{}", definitions_.size());
    definitions_.push_back(names_[expr->id] + " = " + text);
    return true;
  }

  std::string bare(const Expr& expr) { return is_named(expr) ? names_[expr->id] : spelled(expr); }

  std::string enclosed(const Expr& expr) {
    const bool has_sign = !traits_of(expr->op).infix.empty() || expr->op == Op::affine ||
                          expr->op == Op::floor_div || expr->op == Op::floor_mod;
    return has_sign && !is_named(expr) ? "(" + spelled(expr) + ")" : bare(expr);
  }

  std::string listed(const std::vector<Expr>& operands) {
    std::string text;
    for (const Expr& operand : operands) text += (text.empty() ? "" : ", ") + bare(operand);
    return text;
  }

  std::string sum(const Expr& expr) {
    std::string text;
    const auto add = [&](std::int64_t factor, const std::string& atom) {
      const std::string size = std::to_string(std::abs(factor));
      text += factor < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
      text += atom.empty() ? size : size == "1" ? atom : size + "*" + atom;
    };
    for (size_t k = 0; k < expr->operands.size(); ++k)
      add(expr->coefficients[k], enclosed(expr.operand(k)));
    if (expr->integer != 0) add(expr->integer, "");
    return text;
  }

  static std::string constant(const Expr& expr) {
    if (expr->type == DType::boolean) return expr->integer != 0 ? "true" : "false";
    if (!is_float(expr->type)) return std::to_string(expr->integer);
    return expr->type == DType::f32 ? fmt::format("{:#}", static_cast<float>(expr->real))
                                    : fmt::format("{:#}", expr->real);
  }

  std::string spelled(const Expr& expr) {
    const auto number = static_cast<int>(expr->integer);
    switch (expr->op) {
      case Op::constant:
        return constant(expr);
      case Op::variable:
        return number < kMaxRank ? fmt::format("i{}", number)
                                 : fmt::format("k{}", number - kMaxRank);
      case Op::extent:
        return fmt::format("n{}", slot_of(expr));
      case Op::load:
        if (number < 0 && expr->operands.empty()) return "acc";
        return fmt::format("{}[{}]", number < 0 ? "acc" : name_(number), listed(expr->operands));
      case Op::reduce:
        return fmt::format("{}({} < {}: {})",
                           combiner_of(expr) == Op::add ? "sum" : name_of(combiner_of(expr)),
                           bare(expr.operand(0)), extent_of(expr), bare(expr.operand(1)));
      case Op::affine:
        return sum(expr);
      case Op::floor_div:
      case Op::floor_mod:
        return fmt::format("{} {} {}", enclosed(expr.operand(0)),
                           expr->op == Op::floor_div ? "//" : "%", expr->integer);
      case Op::to_index:
        return fmt::format("clamp({}, {}, {})", listed(expr->operands), expr->range.low,
                           expr->range.high);
      case Op::cast:
      case Op::narrow:
        return fmt::format("{}({})",
                           name_of(expr->op == Op::cast ? expr->type : static_cast<DType>(number)),
                           listed(expr->operands));
      default:
        break;
    }
    if (const auto bound = SizeLimit::of(expr)) {
      const std::string position = enclosed(bound->position);
      return position + " < " + enclosed(bound->limit);
    }
    const OpTraits traits = traits_of(expr->op);
    if (traits.infix.empty()) return fmt::format("{}({})", traits.name, listed(expr->operands));
    const std::string left = enclosed(expr.operand(0));
    return fmt::format("{} {} {}", left, traits.infix, enclosed(expr.operand(1)));
  }

  const SourceNamer& name_;
  std::unordered_map<ExprId, int> uses_;
  std::unordered_map<ExprId, std::string> names_;
  std::vector<std::string> definitions_;
  std::string text_;
};

std::string name_of(Value value) { return numbered(static_cast<int>(value)); }

std::string print_constant(const Constant& constant) {
  constexpr std::int64_t kMostShown = 8;
  const Tensor& tensor = constant.tensor;
  if (constant.weight) return fmt::format("weight {}", *constant.weight);
  if (tensor.count() > kMostShown) return "constant";
  return is_float(tensor.type()) ? fmt::format("constant {}", tensor.reals())
                                 : fmt::format("constant {}", tensor.integers());
}

}  // namespace

std::string numbered(int source) { return fmt::format("%{}", source); }

std::string print(const Expr& expr, const SourceNamer& name) {
  return ExprPrinter(expr, name).text();
}

std::string print(DType type, const Shape& shape) {
  return fmt::format("{}[{}]", name_of(type), fmt::join(shape, "x"));
}

std::string print_origins(const std::vector<std::string>& origins) {
  return origins.empty() ? "" : fmt::format("  from {}", fmt::join(origins, ", "));
}

std::string print_valid(const Expr& valid) {
  return is_always(valid) ? "" : "  if " + print(valid);
}

std::string print(const std::vector<Extent>& extents) {
  std::string text;
  for (size_t slot = 0; slot < extents.size(); ++slot) {
    const auto& [name, range, typical] = extents[slot];
    text += fmt::format("n{} = '{}' in {}..{}\n", slot, name, range.low, range.high);
  }
  return text;
}

std::string print(const Update& update, const Speller& spell) {
  const auto& [domain, steps, target, value, condition] = update;
  std::vector<std::string> positions;
  for (const Expr& position : target) positions.push_back(spell(position));
  return fmt::format("over {} in {} steps: [{}] = {} if {}", to_string(domain), steps,
                     fmt::join(positions, ", "), spell(value), spell(condition));
}

std::string print(const Graph& graph, Value value) {
  const Node& node = graph[value];
  // The verifier prints broken nodes too.
  const SourceNamer input = [&](int position) {
    return position < std::ssize(node.inputs) ? name_of(node.inputs[position]) : "%?";
  };
  const Speller spell = [&](const Expr& expr) { return print(expr, input); };
  const auto print_heavy = [&](const Heavy& heavy) {
    std::vector<std::string> operands(heavy.operand_count());
    for (int k = 0; k < std::ssize(operands); ++k) operands[k] = input(k);
    const std::string fields = heavy.fields(spell);
    return fmt::format("{}({}){}{}", heavy.name(), fmt::join(operands, ", "),
                       fields.empty() ? "" : " ", fields);
  };
  const std::string work = std::visit(
      Overloaded{[](const Input& own) {
                   return fmt::format("{} '{}'", own.is_state ? "state" : "input", own.name);
                 },
                 [](const Constant& constant) { return print_constant(constant); },
                 [&](const Map& map) { return spell(map.body); },
                 [&](const Update& update) {
                   return fmt::format("update({}) {}", input(0), print(update, spell));
                 },
                 [&](const Softmax& softmax) {
                   return fmt::format("softmax({}) along i{}", input(0), softmax.axis);
                 },
                 print_heavy},
      node.operation);
  return fmt::format("{}: {} = {}{}{}", name_of(value), print(node.type, node.shape), work,
                     print_valid(node.valid), print_origins(node.origins));
}

std::string print(const Graph& graph) {
  std::vector<bool> shown(graph.size());
  const auto show = [&](Value value) { shown[static_cast<size_t>(value)] = true; };
  std::ranges::for_each(graph.inputs(), show);
  std::string outputs;
  for (const Output& output : graph.outputs()) {
    show(output.value);
    outputs += fmt::format("output '{}' = {}", output.name, name_of(output.value));
    if (output.length) {
      show(*output.length);
      outputs += fmt::format(", {} long in i{}", name_of(*output.length), output.length_axis);
    }
    if (output.next_of) outputs += ", in place of " + name_of(graph.inputs()[*output.next_of]);
    outputs += '\n';
  }
  for (int number = graph.size() - 1; number >= 0; --number) {
    if (shown[number]) std::ranges::for_each(graph[static_cast<Value>(number)].inputs, show);
  }
  std::string text = print(graph.extents);
  for (int number = 0; number < graph.size(); ++number) {
    if (shown[number]) text += print(graph, static_cast<Value>(number)) + '\n';
  }
  return text + outputs;
}

}  // namespace dynotune::ir
