#include "onnx/segments/tensor_links.h"

#include "base/error.h"
#include "onnx/operators.h"

namespace dynotune::onnx {
namespace {

void add_slots_read(const Call& call, std::vector<Slot>& slots) {
  slots.insert(slots.end(), call.inputs.begin(), call.inputs.end());
  for (const Block& block : call.blocks) {
    slots.insert(slots.end(), block.outputs.begin(), block.outputs.end());
    for (const Call& inner : block.calls) add_slots_read(inner, slots);
  }
}

}  // namespace

TensorLinks::TensorLinks(const Block& main) {
  for (const Call& call : main.calls) {
    for (size_t k = 0; k < call.outputs.size(); ++k) {
      const Slot slot = call.outputs[k];
      if (slot == kAbsent) continue;
      std::string name = k == 0 ? call.name : fmt::format("{}#{}", call.name, k);
      while (!slots_.try_emplace(name, slot).second) name += '#';
      names_[slot] = std::move(name);
      producers_[slot] = &call;
    }
  }
}

const Call* TensorLinks::producer(Slot slot) const {
  const auto found = producers_.find(slot);
  return found == producers_.end() ? nullptr : found->second;
}

Slot TensorLinks::named(std::string_view name) const {
  const auto found = slots_.find(name);
  if (found == slots_.end()) fail<InputError>("the model has no node '{}' to wait for", name);
  return found->second;
}

std::vector<const Call*> TensorLinks::calls_behind(
    std::vector<Slot> wanted, const std::function<bool(Slot)>& is_given) const {
  // They lie in one array, in an order that runs.
  std::set<const Call*> calls;
  while (!wanted.empty()) {
    const Slot slot = wanted.back();
    wanted.pop_back();
    const Call* const call = producer(slot);
    if (call != nullptr && !is_given(slot) && calls.insert(call).second)
      add_slots_read(*call, wanted);
  }
  return {calls.begin(), calls.end()};
}

std::vector<Slot> planned_slots(const Call& call) {
  std::vector<Slot> slots;
  for (const int position : call.definition->planned_inputs) {
    if (position < std::ssize(call.inputs)) slots.push_back(call.inputs[position]);
  }
  for (const Block& block : call.blocks) {
    for (const Call& inner : block.calls)
      std::ranges::copy(planned_slots(inner), std::back_inserter(slots));
  }
  return slots;
}

}  // namespace dynotune::onnx
