#include "engine/handover.h"

#include <algorithm>

#include "base/error.h"
#include "onnx/segments/waits.h"

namespace dynotune {

bool ends_in_wait(const Plan& plan) {
  return std::ranges::any_of(plan.outputs, onnx::is_size, &Port::name);
}

onnx::Binding Handover::run(const ServingPlan& serving, onnx::Binding request, PortAddresses inputs,
                            void* stream) {
  const std::vector<void*> ports = addresses(serving, inputs);
  workspace_.executor(serving, stream).run(ports, stream);
  std::vector<std::string>& names = request.waits.emplace_back();
  for (const Port& port : serving.loaded->plan->outputs) {
    if (onnx::is_handed_over(port.name)) names.push_back(port.name);
    if (onnx::is_size(port.name)) onnx::set_size(request, port.name, read(port.name, stream));
  }
  workspace_.built_in().require_no_fault();
  return request;
}

std::vector<void*> Handover::addresses(const ServingPlan& serving, PortAddresses given) {
  const Plan& plan = *serving.loaded->plan;
  const auto memory_of = [&](const Port& port) {
    return workspace_.handed_over(port.name, bytes_of(port));
  };
  std::vector<void*> all;
  auto next = given.begin();
  for (const Port& port : at_true_sizes(plan.inputs, serving.extents)) {
    if (!onnx::is_held(port.name)) {
      all.push_back(*next++);
      continue;
    }
    const Port& written = written_.at(port.name);
    ensure(written.shape == port.shape && written.type == port.type,
           "segments to agree on what they hand over");
    all.push_back(memory_of(port));
  }
  if (!ends_in_wait(plan)) {
    all.insert(all.end(), next, given.end());
    return all;
  }
  for (const Port& port : at_true_sizes(plan.outputs, serving.extents))
    all.push_back(memory_of(written_[port.name] = port));
  return all;
}

Tensor Handover::read(const std::string& name, void* stream) {
  const Port& port = written_.at(name);
  Tensor tensor(port.type, port.shape);
  if (const size_t bytes = tensor.bytes().size(); bytes > 0)
    backend_.copy(tensor.mutable_data(), workspace_.handed_over(name, bytes), bytes, stream);
  backend_.synchronize(stream);
  return tensor;
}

}  // namespace dynotune
