#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "onnx/custom/calls.h"
#include "onnx/limits.h"
#include "onnx/operators.h"
#include "onnx/resolved_model.h"

namespace dynotune::onnx {
namespace {

using Attributes = decltype(Call::attributes);

/// The names that one graph or function call defines.
struct Scope {
  const Scope* outer = nullptr;
  const Opsets* opsets = nullptr;
  const Attributes* arguments = nullptr;  ///< of the enclosing call
  std::string prefix;
  int depth = 0;
  std::unordered_map<std::string_view, Slot> slots;
};

class Resolver {
 public:
  explicit Resolver(const Document& document) : document_(document) {}

  ResolvedModel run() && {
    const Attributes none;
    resolved_.main = block_of(document_.graph, {.opsets = &document_.opsets, .arguments = &none});
    return std::move(resolved_);
  }

 private:
  Block block_of(const Body& body, Scope scope) {
    Block block;
    for (const Declaration& input : body.inputs) {
      block.inputs.push_back(define(input.spec.name, scope));
    }
    add_statements(body, scope, block);
    for (const Declaration& output : body.outputs) {
      block.outputs.push_back(look_up(output.spec.name, scope));
    }
    return block;
  }

  void add_statements(const Body& body, Scope& scope, Block& block) {
    require_nesting(scope.depth);
    // Defining every name first lets the nodes come in any order.
    for (const Statement& statement : body.statements) {
      for (const std::string& name : statement.outputs) define(name, scope);
    }
    for (size_t position = 0; position < body.statements.size(); ++position) {
      require_node_count(++nodes_);
      const Statement& statement = body.statements[position];
      Call call = step_of(statement, scope);
      call.name = position < body.initializers
                      ? statement.name
                      : unique_name(statement, scope, position - body.initializers);
      const std::string key = function_key(statement.domain, statement.op, statement.overload);
      const auto function = document_.functions.find(key);
      if (document_.custom_operators.contains(call.op)) {
        add_reference(call, key, scope);
        block.calls.push_back(std::move(call));
      } else if (function != document_.functions.end()) {
        inline_call(function->second, std::move(call), scope, block);
      } else {
        add_blocks(call, scope);
        block.calls.push_back(std::move(call));
      }
    }
  }

  Call step_of(const Statement& statement, const Scope& scope) {
    Call call{.op =
                  statement.domain.empty() ? statement.op : statement.domain + "." + statement.op};
    call.definition = find_operator(call.op);
    for (const Opsets* opsets : {&document_.opsets, scope.opsets}) {
      if (opsets->contains(statement.domain)) call.opset = opsets->at(statement.domain);
    }
    for (const std::string& name : statement.inputs) call.inputs.push_back(look_up(name, scope));
    for (const std::string& name : statement.outputs) call.outputs.push_back(look_up(name, scope));
    for (const Attribute& attribute : statement.attributes) {
      if (attribute.reference.empty()) {
        call.attributes[attribute.name] = &attribute;
      } else if (scope.arguments->contains(attribute.reference)) {
        call.attributes[attribute.name] = scope.arguments->at(attribute.reference);
      }
    }
    return call;
  }

  void add_blocks(Call& call, const Scope& scope) {
    for (const auto& [name, attribute] : call.attributes) {
      if (!attribute->body) continue;
      call.blocks.push_back(block_of(*attribute->body, {&scope, scope.opsets, scope.arguments,
                                                        call.name + "/", scope.depth + 1}));
      call.blocks.back().name = name;
    }
  }

  /// `own_key` is that of the model's own function for the node, if it has one.
  void add_reference(Call& call, const std::string& own_key, const Scope& caller) {
    const CustomDefinition& custom = document_.custom_operators.at(call.op);
    const auto found =
        document_.functions.find(custom.function.empty() ? own_key : custom.function);
    if (found == document_.functions.end()) {
      fail<InputError>("{} has no reference, and the model has no function of that name", call.op);
    }
    const Body& body = found->second.body;
    bind_custom_call(call, found->second, custom);
    Scope scope{nullptr, &found->second.opsets, &call.attributes, call.name + "/",
                caller.depth + 1};
    Block block{.name = "reference"};
    for (size_t k = 0; k < body.inputs.size(); ++k) {
      if (call.inputs[k] == kAbsent) {
        scope.slots[body.inputs[k].spec.name] = kAbsent;
      } else {
        block.inputs.push_back(define(body.inputs[k].spec.name, scope));
      }
    }
    add_statements(body, scope, block);
    for (const Declaration& output : body.outputs)
      block.outputs.push_back(look_up(output.spec.name, scope));
    call.blocks.push_back(std::move(block));
  }

  void inline_call(const Function& function, Call call, const Scope& caller, Block& block) {
    const Body& body = function.body;
    if (call.inputs.size() > body.inputs.size() || call.outputs.size() > body.outputs.size()) {
      fail<InputError>("node '{}' has more inputs or outputs than function {}", call.name, call.op);
    }
    for (const Attribute& fallback : function.defaults) {
      call.attributes.emplace(fallback.name, &fallback);
    }
    Scope scope{nullptr, &function.opsets, &call.attributes, call.name + "/", caller.depth + 1};
    call.inputs.resize(body.inputs.size(), kAbsent);
    for (size_t k = 0; k < body.inputs.size(); ++k) {
      scope.slots[body.inputs[k].spec.name] = call.inputs[k];
    }
    add_statements(body, scope, block);
    for (size_t k = 0; k < call.outputs.size(); ++k) {
      block.calls.push_back({.name = call.name,
                             .op = "Identity",
                             .definition = find_operator("Identity"),
                             .opset = kNewestOpset,
                             .inputs = {look_up(body.outputs[k].spec.name, scope)},
                             .outputs = {call.outputs[k]}});
    }
  }

  std::string unique_name(const Statement& statement, const Scope& scope, size_t position) {
    const std::string wanted =
        scope.prefix +
        (statement.name.empty() ? fmt::format("{}_{}", statement.op, position) : statement.name);
    std::string name = wanted;
    for (size_t suffix = nodes_; !node_names_.insert(name).second; ++suffix) {
      name = fmt::format("{}_{}", wanted, suffix);
    }
    return name;
  }

  Slot new_slot(const std::string& name) {
    resolved_.tensor_names.push_back(name);
    return static_cast<Slot>(resolved_.tensor_names.size() - 1);
  }

  Slot define(const std::string& name, Scope& scope) {
    if (name.empty()) return kAbsent;
    const Slot slot = new_slot(name);
    if (!scope.slots.emplace(name, slot).second) {
      fail<InputError>("tensor '{}' is defined twice", name);
    }
    return slot;
  }

  /// An unknown name gets a slot that nothing fills, which only matters if an output needs it.
  Slot look_up(const std::string& name, const Scope& innermost) {
    if (name.empty()) return kAbsent;
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->slots.find(name); found != scope->slots.end()) {
        return found->second;
      }
    }
    return new_slot(name);
  }

  const Document& document_;
  ResolvedModel resolved_;
  std::unordered_set<std::string> node_names_;
  size_t nodes_ = 0;
};

}  // namespace

ResolvedModel resolve(const Document& document) { return Resolver(document).run(); }

}  // namespace dynotune::onnx
