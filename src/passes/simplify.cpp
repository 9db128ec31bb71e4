#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/hash.h"
#include "ir/transform.h"
#include "passes/graph_passes.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Value;

class Simplifier {
 public:
  Simplifier(const ir::Graph& from, const Replacements& replacements)
      : from_(from), replacements_(replacements), copies_(from.size()) {}

  ir::Graph run() {
    for (const Value input : from_.inputs()) copy_of(input);
    // In the model's own order, which keeps the recursion shallow and few tensors alive.
    const std::vector<bool> live = live_nodes();
    for (int number = 0; number < from_.size(); ++number) {
      if (live[number]) copy_of(static_cast<Value>(number));
    }
    for (ir::Output output : from_.outputs()) {
      output.value = copy_of(output.value);
      if (output.length) output.length = copy_of(*output.length);
      to_.add_output(std::move(output));
    }
    to_.extents = from_.extents;
    to_.requirements = from_.requirements;
    return std::move(to_);
  }

 private:
  std::vector<Value> needs_of(Value value) const {
    const auto replaced = replacements_.find(value);
    return replaced == replacements_.end() ? from_[value].inputs : std::vector{replaced->second};
  }

  std::vector<bool> live_nodes() const {
    std::vector<bool> live(from_.size());
    for (std::vector<Value> pending = output_values(from_); !pending.empty();) {
      const Value value = pending.back();
      pending.pop_back();
      if (live[static_cast<size_t>(value)]) continue;
      live[static_cast<size_t>(value)] = true;
      std::ranges::copy(needs_of(value), std::back_inserter(pending));
    }
    return live;
  }

  Value copy_of(Value value) {
    std::optional<Value>& copy = copies_[static_cast<size_t>(value)];
    if (!copy) {
      const auto replaced = replacements_.find(value);
      copy = replaced == replacements_.end() ? rebuild(from_[value]) : copy_of(replaced->second);
    }
    return *copy;
  }

  Value once(const std::string& key, const std::function<Value()>& make) {
    const auto found = made_.find(key);
    return found != made_.end() ? found->second : made_[key] = make();
  }

  Value rebuild(ir::Node node) {
    for (Value& input : node.inputs) input = copy_of(input);
    to_.set_origins({});
    if (const auto* constant = node.as<ir::Constant>()) {
      const std::string content = constant->weight ? std::to_string(*constant->weight)
                                                   : content_hash(constant->tensor.bytes());
      return once(fmt::format("{} {} {} {}", content, name_of(node.type), node.shape,
                              constant->is_always_loaded),
                  [&] { return to_.add(node); });
    }
    const bool is_float32 = ir::arithmetic_type(node.type) == DType::f32;
    if (node.as<ir::Map>() == nullptr &&
        (is_float32 || !node.is_heavy() || node.type == DType::i32)) {
      const Expr valid = std::exchange(node.valid, ir::always());
      const Value copy = to_.add(std::move(node));
      to_.set_valid(copy, valid);
      return copy;
    }

    for (const Value input : node.inputs) {
      if (is_view(to_, input)) add_origins(node.origins, to_[input].origins);
    }
    to_.set_origins(node.origins);
    return add_map(node.type, node.shape, node.valid,
                   ir::replace_loads(to_.element(node), [&](const Expr& load) {
                     return read_through(to_, node.inputs[load->integer], load->operands);
                   }));
  }

  Value add_map(DType type, const Shape& shape, const Expr& valid, const Expr& body) {
    if (body->op == ir::Op::load) {
      const ir::Node& source = to_[source_of(body)];
      if (source.type == type && source.shape == shape && reads_in_order(body, shape, shape)) {
        return source_of(body);
      }
    }
    const auto key = fmt::format("{:x}.{:x} {:x} {} {}", body->id.high, body->id.low, valid->id.low,
                                 name_of(type), shape);
    return once(key, [&] {
      const Value whole = to_.map(type, shape, [&](const ir::Index&) { return body; });
      to_.set_valid(whole, valid);
      Shape distinct = shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if ((body->free_variables >> axis & 1) == 0) distinct[axis] = 1;
      }
      if (distinct == shape || to_[whole].as<ir::Map>() == nullptr || is_view(to_, whole)) {
        return whole;
      }
      return to_.expand(
          add_map(type, distinct, ir::conjuncts_over(valid, body->free_variables), body), shape);
    });
  }

  const ir::Graph& from_;
  const Replacements& replacements_;
  ir::Graph to_;
  std::vector<std::optional<Value>> copies_;
  std::unordered_map<std::string, Value> made_;
};

}  // namespace

ir::Graph simplify(const ir::Graph& graph, const Replacements& replacements) {
  return Simplifier(graph, replacements).run();
}

}  // namespace dynotune::passes
