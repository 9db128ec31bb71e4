#include "cuda/libraries/modules/cudnn/descriptor.h"

#include <array>

#include "device/fork.h"

namespace dynotune::cuda::cudnn {
namespace {

std::vector<cudnnBackendDescriptor_t> raw_descriptors(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> raws;
  raws.reserve(descriptors.size());
  for (const Descriptor& descriptor : descriptors) raws.push_back(descriptor.raw());
  return raws;
}

}  // namespace

void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> reason{};
  cudnnGetLastErrorString(reason.data(), reason.size() - 1);
  const std::string message =
      fmt::format("cuDNN failed: {} {}", cudnnGetErrorString(status), reason.data());
  const int category = CUDNN_STATUS_CATEGORY(status);
  if (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM) {
    throw Unsupported(message);
  }
  throw Error(message);
}

Descriptor::State::~State() {
  if (raw != nullptr && !is_lost_to_fork()) cudnnBackendDestroyDescriptor(raw);
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  check(cudnnBackendCreateDescriptor(type, &state_->raw));
}

Descriptor& Descriptor::refer(Name name, const std::vector<Descriptor>& others) {
  state_->referred.insert(state_->referred.end(), others.begin(), others.end());
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raw_descriptors(others));
}

Descriptor& Descriptor::finalize() {
  check(cudnnBackendFinalize(raw()));
  return *this;
}

std::int64_t Descriptor::count(Name name, Type type) const {
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(raw(), name, type, 0, &count, nullptr));
  return count;
}

std::vector<Descriptor> Descriptor::parts(Name name, cudnnBackendDescriptorType_t type,
                                          std::int64_t most) const {
  if (most == 0) return {};
  // cuDNN fills descriptors that the caller has made.
  std::vector<Descriptor> parts;
  while (std::ssize(parts) < most) parts.emplace_back(type).state_->referred = {*this};
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(raw(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &count,
                                 raw_descriptors(parts).data()));
  parts.erase(parts.begin() + std::min(count, most), parts.end());
  return parts;
}

}  // namespace dynotune::cuda::cudnn
