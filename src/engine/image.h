#pragma once

#include "onnx/model.h"
#include "passes/pipeline.h"
#include "plan/plan.h"
#include "route/route.h"

namespace dynotune {

struct ShapePlan {
  onnx::Binding binding;
  /// The route with every site's tactic pinned: it gives this plan again with no timing.
  Route resolved;
  /// Null if the file's could not be read; it is then rebuilt.
  std::shared_ptr<const Plan> plan;
  /// The digest of the Program that it runs; empty in format 1.
  std::string program;
};

/// An engine's plans for one device. They are a cache, good for the profile and versions named
/// here.
struct DevicePlans {
  Route route;
  std::string device_kind;
  /// What the tactics were chosen for.
  std::string device_model;
  std::string device_profile;
  std::string versions;
  /// By kind of step.
  std::map<std::string, std::string> library_versions;
  std::vector<ShapePlan> plans;
};

/// What an engine file holds. The model, route, calibration and bindings are its durable part. Its
/// own plans are the ones in use.
struct EngineImage : DevicePlans {
  std::shared_ptr<const onnx::Model> model;
  Calibration calibration;
  std::vector<DevicePlans> other_devices;
  /// Its file holds compact_weights().
  bool is_compact = false;
  /// Of the file that it was read from, if it still is what that holds.
  std::optional<std::uint64_t> checksum;

  /// Its own plans, then the others.
  std::vector<DevicePlans> devices() const;
  /// Makes `plans` its own. Those for the same model of device go, and all others are kept.
  void use(DevicePlans plans);
};

std::vector<onnx::Binding> bindings_of(const DevicePlans& device);

/// Equal for equal bindings.
std::string key_of(const onnx::Binding& binding);
/// Such as "ids=1x128 mask=1x128", or "ids=1x65..128".
std::string describe(const onnx::Binding& binding);

}  // namespace dynotune
