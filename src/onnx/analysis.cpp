#include <algorithm>
#include <functional>
#include <iterator>
#include <sstream>

#include "base/error.h"
#include "onnx/operators.h"
#include "onnx/planning.h"
#include "onnx/resolved_model.h"

namespace dynotune::onnx {
namespace {

void for_each_call(const Block& block, const std::function<void(const Call&)>& visit) {
  for (const Call& call : block.calls) {
    visit(call);
    for (const Block& inner : call.blocks) for_each_call(inner, visit);
  }
}

std::vector<std::string> names_in(std::string_view list) {
  std::istringstream words{std::string(list)};
  return {std::istream_iterator<std::string>(words), {}};
}

std::string fault_against(const Signature& signature, const Call& call) {
  const auto lists = [](std::string_view list, std::string_view name) {
    return std::ranges::count(names_in(list), name) > 0;
  };
  for (const auto& [name, attribute] : call.attributes) {
    if (!lists(signature.attributes, name))
      return fmt::format("attribute '{}' of {}", name, call.op);
  }
  const std::vector<std::string> inputs = names_in(signature.inputs);
  for (size_t k = 0; k < call.inputs.size(); ++k) {
    if (call.inputs[k] == kAbsent) continue;
    if (k >= inputs.size() && signature.inputs.ends_with("...")) break;
    if (k >= inputs.size()) return fmt::format("input {} of {}", k, call.op);
    if (lists(signature.refused_inputs, inputs[k]))
      return fmt::format("input '{}' of {}", inputs[k], call.op);
  }
  return {};
}

/// What keeps `call` from being lowered whatever its shapes; empty if nothing does.
std::string fault_of(const Call& call) {
  if (call.definition == nullptr) return "operator " + call.op;
  if (call.opset < 1) return fmt::format("operator {} with no opset declared", call.op);
  for (const auto& [name, attribute] : call.attributes) {
    if (attribute->literal && !attribute->literal->unsupported.empty()) {
      return attribute->literal->unsupported;
    }
    if (attribute->literal && attribute->literal->nibbles && call.op != "Constant")
      return fmt::format("four-bit attribute of {}", call.op);
  }
  return call.definition->signature ? fault_against(*call.definition->signature, call) : "";
}

std::string name_list(std::string_view kind, const std::vector<std::string>& names) {
  constexpr size_t kMostNamed = 5;
  const std::span named(names.data(), std::min(names.size(), kMostNamed));
  return fmt::format(
      "{}{} '{}'{}", kind, names.size() > 1 ? "s" : "", fmt::join(named, "', '"),
      named.size() < names.size() ? fmt::format(" and {} more", names.size() - named.size()) : "");
}

Slot slot_at(const std::vector<Slot>& slots, size_t position) {
  return position < slots.size() ? slots[position] : kAbsent;
}

/// The slots that `links` lead to from `pending`, never entering one that is `barred`.
std::vector<bool> closure(const std::vector<std::vector<Slot>>& links, std::vector<Slot> pending,
                          const std::vector<bool>& barred) {
  std::vector<bool> reached(links.size());
  while (!pending.empty()) {
    const Slot slot = pending.back();
    pending.pop_back();
    if (slot == kAbsent || reached[slot] || barred[slot]) continue;
    reached[slot] = true;
    pending.insert(pending.end(), links[slot].begin(), links[slot].end());
  }
  return reached;
}

/// Which tensors' elements each tensor's elements come from.
struct ValueFlow {
  std::vector<std::vector<Slot>> sources;
  std::vector<Slot> planned;  ///< read directly when planning
  std::map<DataUse, std::vector<Slot>> results;

  /// For each tensor, whether the elements of one of `pending` reach it.
  std::vector<bool> reached_from(std::vector<Slot> pending) const {
    std::vector<std::vector<Slot>> readers(sources.size());
    for (Slot slot = 0; slot < std::ssize(sources); ++slot) {
      for (const Slot source : sources[slot]) {
        if (source != kAbsent) readers[source].push_back(slot);
      }
    }
    return closure(readers, std::move(pending), std::vector<bool>(sources.size()));
  }

  void link(Slot to, Slot from) {
    if (to != kAbsent) sources[to].push_back(from);
  }

  void add_custom(const Call& call) {
    const Block& reference = call.blocks[0];
    std::vector<Slot> given = call.inputs;
    std::erase(given, kAbsent);
    for (size_t k = 0; k < given.size(); ++k) link(reference.inputs[k], given[k]);
    for (size_t k = 0; k < call.outputs.size(); ++k) {
      link(call.outputs[k], reference.outputs[k]);
      for (size_t read = 0; call.kernel && read < given.size(); ++read)
        link(call.outputs[k], given[read]);
    }
  }

  void add(const Call& call) {
    if (call.reference != nullptr) return add_custom(call);
    for (const int position : call.definition->planned_inputs) {
      planned.push_back(slot_at(call.inputs, position));
    }
    for (const Block& block : call.blocks) add(call, block);
    if (!call.blocks.empty()) return;
    const size_t read = std::min(call.inputs.size(), call.definition->inputs_read);
    for (const Slot output : call.outputs) {
      if (output != kAbsent) results[call.definition->data].push_back(output);
      for (size_t k = 0; k < read; ++k) link(output, call.inputs[k]);
    }
  }

  void add(const Call& call, const Block& block) {
    // A Loop's body also takes the iteration's number first, and gives its condition first.
    const size_t shift = call.op == "Loop" ? 1 : 0;
    if (shift > 0) planned.push_back(slot_at(block.outputs, 0));
    for (size_t k = shift; k < block.inputs.size(); ++k) {
      link(block.inputs[k], slot_at(call.inputs, k));
      link(block.inputs[k], slot_at(block.outputs, k - shift));
    }
    for (size_t k = 0; k < call.outputs.size(); ++k) {
      link(call.outputs[k], slot_at(block.outputs, k + shift));
      link(call.outputs[k], slot_at(block.inputs, k + 2 * shift));
      if (call.op != "Scan") link(call.outputs[k], slot_at(call.inputs, 0));
    }
  }
};

bool is_too_large_to_plan(const TensorSpec& input) {
  double least = 1;
  for (const Dimension& each : input.dimensions.value_or(std::vector<Dimension>()))
    least *= static_cast<double>(each.size.value_or(1));
  return least > kLargestPlannedFromInputs;
}

/// The tensors that only a run can work out. What depends on one is left to the device, so the
/// inputs behind it need not be read on the host.
std::vector<bool> data_slots(ValueFlow& flow, const ResolvedModel& resolved, const Body& declared) {
  std::vector<Slot> origins = flow.results[DataUse::draws];
  const std::vector<bool> varies = flow.reached_from(resolved.main.inputs);
  std::ranges::copy_if(flow.results[DataUse::computes], std::back_inserter(origins),
                       [&](Slot slot) { return varies[slot]; });
  std::set<std::string_view> large;
  for (const Declaration& input : declared.inputs) {
    if (is_too_large_to_plan(input.spec)) large.insert(input.spec.name);
  }
  std::ranges::copy_if(resolved.main.inputs, std::back_inserter(origins),
                       [&](Slot slot) { return large.contains(resolved.tensor_names[slot]); });
  return flow.reached_from(origins);
}

/// GroupQueryAttention's total length sizes a cache that grows. If a model takes that length as an
/// input, only its declarations tell such a cache from one of fixed capacity.
std::optional<Slot> length_of_growing_cache(const Call& call, const ResolvedModel& resolved,
                                            const Body& declared) {
  const Slot length = slot_at(call.inputs, 6);
  if (call.op != kGroupQueryAttention || std::ranges::count(resolved.main.inputs, length) == 0)
    return {};
  const auto capacity = [&](const std::vector<Declaration>& list, Slot slot) {
    for (const Declaration& each : list) {
      const auto& axes = each.spec.dimensions;
      if (slot != kAbsent && each.spec.name == resolved.tensor_names[slot] && axes &&
          axes->size() == 4) {
        return (*axes)[2].size ? std::to_string(*(*axes)[2].size) : (*axes)[2].name;
      }
    }
    return std::string();
  };
  const std::string past = capacity(declared.inputs, slot_at(call.inputs, 3));
  const bool is_fixed =
      !past.empty() && past == capacity(declared.outputs, slot_at(call.outputs, 1));
  return is_fixed ? std::nullopt : std::optional(length);
}

}  // namespace

void require_supported(const ResolvedModel& resolved, std::vector<std::string> other_faults) {
  std::map<std::pair<std::string, std::string_view>, std::vector<std::string>> nodes_by_fault;
  bool lacks_operator = false;
  for_each_call(resolved.main, [&](const Call& call) {
    lacks_operator |= call.definition == nullptr;
    if (const std::string fault = fault_of(call); !fault.empty()) {
      // An initializer is held as a Constant with its tensor's name.
      const Slot result = slot_at(call.outputs, 0);
      const bool is_weight =
          call.op == "Constant" && result != kAbsent && resolved.tensor_names[result] == call.name;
      nodes_by_fault[{fault, is_weight ? "weight" : "node"}].push_back(call.name);
    }
  });
  for (const auto& [fault, nodes] : nodes_by_fault) {
    other_faults.push_back(fmt::format("{} ({})", fault.first, name_list(fault.second, nodes)));
  }
  if (other_faults.empty()) return;
  fail<InputError>(
      "unsupported {}{}{}", fmt::join(other_faults, "; "),
      lacks_operator ? ". --operator FILE adds a custom operator (docs/custom-operators.md)" : "",
      nodes_by_fault.empty() ? "" : ". --output-tensor NAME cuts the graph earlier");
}

std::vector<bool> slots_feeding_shapes(const ResolvedModel& resolved, const Body& declared) {
  ValueFlow flow{.sources = std::vector<std::vector<Slot>>(resolved.tensor_names.size())};
  for (const Call& call : resolved.main.calls) {
    if (const auto length = length_of_growing_cache(call, resolved, declared))
      flow.planned.push_back(*length);
  }
  for_each_call(resolved.main, [&](const Call& call) { flow.add(call); });
  return closure(flow.sources, flow.planned, data_slots(flow, resolved, declared));
}

}  // namespace dynotune::onnx
