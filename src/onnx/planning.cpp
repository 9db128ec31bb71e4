#include "onnx/planning.h"

#include <algorithm>
#include <set>

#include "ir/evaluate.h"
#include "onnx/node.h"

namespace dynotune::onnx {
namespace {

constexpr std::int64_t kLargestPlannedConstant = 1 << 24;

bool starts_data(const ir::Graph& graph, const ir::Node& node) {
  return node.as<ir::Input>() != nullptr || node.is_heavy() ||
         element_count(node.shape) > kLargestPlannedFromInputs ||
         std::ranges::any_of(ir::expressions_of(node),
                             [&](const Expr& part) { return is_computed(graph, part); });
}

void require_plannable(const ir::Node& node) {
  if (node.as<ir::Constant>() != nullptr) return;
  require(std::ranges::none_of(ir::expressions_of(node),
                               [](const Expr& part) { return part->has_extent; }),
          "what it must know when planning depends on a size that has a range");
  require(element_count(node.shape) <= kLargestPlannedConstant,
          "its shape depends on a computed tensor of more than {} elements",
          kLargestPlannedConstant);
}

}  // namespace

bool Planning::depends_on_data(Value value) {
  std::set<Value> undecided;
  for (std::vector<Value> pending{value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (is_data_.contains(next)) continue;
    if (graph_[next].is_constant || known_.contains(next)) {
      is_data_[next] = false;
    } else if (starts_data(graph_, graph_[next])) {
      is_data_[next] = true;
    } else if (undecided.insert(next).second) {
      pending.insert(pending.end(), graph_[next].inputs.begin(), graph_[next].inputs.end());
    }
  }
  for (const Value next : undecided) {
    is_data_[next] =
        std::ranges::any_of(graph_[next].inputs, [&](Value input) { return is_data_.at(input); });
  }
  return is_data_.at(value);
}

Tensor Planning::known(Value value) {
  require(!depends_on_data(value),
          "what it must know when planning depends on data computed at run time");
  std::set<Value> missing;
  for (std::vector<Value> pending{value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (known_.contains(next) || !missing.insert(next).second) continue;
    require_plannable(graph_[next]);
    pending.insert(pending.end(), graph_[next].inputs.begin(), graph_[next].inputs.end());
  }
  for (const Value next : missing) {
    std::vector<Tensor> operands;
    for (const Value input : graph_[next].inputs) operands.push_back(known_.at(input));
    known_[next] = ir::evaluate_node(graph_[next], operands);
  }
  return known_.at(value);
}

}  // namespace dynotune::onnx
