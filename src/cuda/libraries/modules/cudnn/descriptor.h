#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <vector>

#include "base/error.h"

// cuDNN's graph interface, which is made of untyped descriptors. Its C++ front end would add a
// minute to the build.
namespace dynotune::cuda::cudnn {

/// cuDNN does not take this graph, or this engine for it.
class Unsupported : public Error {
 public:
  using Error::Error;
};

void check(cudnnStatus_t status);

/// Copies share one descriptor, which keeps alive those that it refers to.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);
  cudnnBackendDescriptor_t raw() const { return state_->raw; }

  /// `Value` must be the type that `type` names.
  template <class Value>
  Descriptor& set(Name name, Type type, const Value& value) {
    check(cudnnBackendSetAttribute(raw(), name, type, 1, &value));
    return *this;
  }
  template <class Value>
  Descriptor& set(Name name, Type type, const std::vector<Value>& values) {
    check(cudnnBackendSetAttribute(raw(), name, type, std::ssize(values), values.data()));
    return *this;
  }
  Descriptor& refer(Name name, const std::vector<Descriptor>& others);
  Descriptor& finalize();

  /// At most `most` values.
  template <class Value>
  std::vector<Value> get(Name name, Type type, std::int64_t most = 1) const {
    std::vector<Value> values(most);
    std::int64_t count = 0;
    check(cudnnBackendGetAttribute(raw(), name, type, most, &count, values.data()));
    values.resize(std::min(count, most));
    return values;
  }
  std::int64_t integer(Name name) const { return get<std::int64_t>(name, CUDNN_TYPE_INT64).at(0); }
  /// How many values an attribute holds.
  std::int64_t count(Name name, Type type = CUDNN_TYPE_BACKEND_DESCRIPTOR) const;
  std::vector<Descriptor> parts(Name name, cudnnBackendDescriptorType_t type,
                                std::int64_t most) const;

 private:
  struct State {
    ~State();
    cudnnBackendDescriptor_t raw = nullptr;
    std::vector<Descriptor> referred;
  };
  std::shared_ptr<State> state_;
};

}  // namespace dynotune::cuda::cudnn
