#include "plan/constant_store.h"

#include "base/cancellation.h"
#include "base/error.h"
#include "base/hash.h"

namespace dynotune {

class ConstantStore::Loader {
 public:
  Loader(ConstantStore& store, const Plan& plan)
      : store_(store), plan_(plan), keys_(plan.buffers.size()), makers_(plan.buffers.size()) {
    for (size_t number = 0; number < keys_.size(); ++number) {
      const ir::Buffer& buffer = plan.buffers[number];
      if (buffer.role == Role::weight) keys_[number] = fmt::format("weight {}", buffer.weight);
      if (buffer.role == Role::literal) keys_[number] = content_hash(buffer.literal.bytes());
    }
    for (const Step& step : plan.setup) {
      std::string recipe = step.kind + step.code + to_text(step.parameters);
      for (const auto& [buffer, written] : step.arguments) {
        // An evaluated step takes its types from its buffers.
        recipe += fmt::format(" {} {} {}", name_of(plan.buffers[buffer].type),
                              plan.buffers[buffer].count, written ? "" : keys_[buffer]);
        if (!written && keys_[buffer].empty())
          fail<InputError>("a plan reads a constant before it is made");
      }
      for (const auto& [buffer, written] : step.arguments) {
        if (!written) continue;
        keys_[buffer] = content_hash(recipe);
        makers_[buffer] = &step;
      }
    }
  }

  DeviceMemory get(int number) {
    if (keys_[number].empty()) fail<InputError>("a plan reads a constant that it never makes");
    if (DeviceMemory found = store_.cache_.find(keys_[number])) return found;
    throw_if_cancelled();
    const ir::Buffer& buffer = plan_.buffers[number];
    DeviceMemory made =
        buffer.role == Role::derived ? derive(number) : store_.backend_.upload(bytes_of(buffer));
    return store_.cache_.insert(keys_[number], std::move(made), buffer.bytes() + 1);
  }

 private:
  using Role = ir::Buffer::Role;

  const SharedBytes& bytes_of(const ir::Buffer& buffer) const {
    if (buffer.role == Role::literal) return buffer.literal.shared_bytes();
    const auto& weights = store_.weights_;
    if (buffer.weight < 0 || buffer.weight >= std::ssize(weights) ||
        weights[buffer.weight].bytes().size() != buffer.bytes()) {
      fail<InputError>("a plan refers to a weight that the model does not have");
    }
    return weights[buffer.weight].shared_bytes();
  }

  DeviceMemory derive(int number) {
    // Whole vectors, as an uploaded constant has.
    const auto bytes = static_cast<std::int64_t>(plan_.buffers[number].bytes());
    DeviceMemory result = store_.backend_.allocate(round_up(bytes, 16));
    std::vector<DeviceMemory> held;
    std::vector<void*> addresses;
    for (const auto& [buffer, written] : makers_[number]->arguments) {
      held.push_back(buffer == number ? result
                     : written        ? store_.backend_.allocate(plan_.buffers[buffer].bytes())
                                      : get(buffer));
      addresses.push_back(held.back().get());
    }
    store_.backend_.run_setup(plan_, *makers_[number], addresses);
    return result;
  }

  ConstantStore& store_;
  const Plan& plan_;
  std::vector<std::string> keys_;
  std::vector<const Step*> makers_;
};

ConstantStore::ConstantStore(Backend& backend, const std::vector<Tensor>& weights,
                             size_t spare_bytes)
    : backend_(backend), weights_(weights), cache_(spare_bytes) {}

std::vector<DeviceMemory> ConstantStore::load(const Plan& plan) {
  Loader loader(*this, plan);
  std::vector<DeviceMemory> memory(plan.buffers.size());
  for (const Step& step : plan.steps) {
    for (const Argument& argument : step.arguments) {
      if (plan.buffers[argument.buffer].is_constant() && !memory[argument.buffer]) {
        memory[argument.buffer] = loader.get(argument.buffer);
      }
    }
  }
  return memory;
}

}  // namespace dynotune
