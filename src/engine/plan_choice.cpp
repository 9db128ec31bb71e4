// Which of a Runtime's plans serves a request, and the plans that it makes for unseen shapes.
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "engine/later_segments.h"
#include "engine/range_cover.h"
#include "engine/runtime.h"
#include "onnx/state.h"

namespace dynotune {
namespace {

constexpr size_t kMostSpecialised = 512;
constexpr size_t kMostLearned = 128;
/// Room for neighbours must not be what exhausts the device.
constexpr size_t kLargestLearnedContext = size_t{4} << 30;

std::int64_t elements_in(const onnx::Binding& binding) {
  std::int64_t count = 0;
  for (const auto& [name, shape] : binding.shapes) count += element_count(shape);
  return count;
}

/// Throws the InputError that says why a step cannot run, unless only a plan for it is lacking.
void require_possible_step(const onnx::Model& model, const onnx::Binding& request) {
  const onnx::Binding around = neighbourhood(model, request, {});
  const std::vector<std::int64_t> extents = extents_in(around, request).value();
  std::vector<ir::Requirement> requirements = model.lower(around).requirements;
  std::ranges::stable_partition(
      requirements, [](const ir::Requirement& each) { return each.origin == ir::kStateCapacity; });
  const ir::Requirement* failed = unmet(requirements, extents);
  if (failed == nullptr) return;
  if (failed->origin != ir::kStateCapacity) {
    fail<InputError>(
        "node '{}' does not take {}. A mask must cover both the state and the new tokens",
        failed->origin, describe(request));
  }
  std::vector<std::string> capacities;
  for (const auto& [name, capacity] : model.state()->settings.capacities)
    capacities.push_back(fmt::format("{}=0..{}", name, capacity));
  fail<InputError>(
      "a run of {} would pass the state's capacity, {}. The state is unchanged: reset it, cut it "
      "back, or build with a larger --dim",
      describe(request), fmt::join(capacities, " "));
}

}  // namespace

ServingPlan Runtime::plan_for(const onnx::Binding& request) {
  const std::string key = key_of(request);
  if (const auto found = built_.find(key); found != built_.end()) return {found->second};
  if (auto found = specialised_.find(key)) return {found};
  if (auto found = find_in_ranges(request)) return *found;
  for (const onnx::TensorSpec& input : model().inputs()) {
    if (!request.shapes.contains(input.name)) fail<InputError>("input '{}' is missing", input.name);
    onnx::require_allowed_shape(input, request.shapes.at(input.name));
  }
  if (!request.aliases.empty()) return with_aliases(request);
  const bool grows = onnx::has_growing_state(model());
  if (grows) require_possible_step(model(), request);
  if (strict_shapes_) refuse(request);
  learn_around(request);
  if (auto found = find_in_ranges(request)) return *found;
  if (grows) fail<InputError>("no plan could be made for {}; build for it", describe(request));
  return {specialise(request)};
}

/// The plan that serves the same shapes with no aliases, made again with them.
ServingPlan Runtime::with_aliases(const onnx::Binding& request) {
  onnx::Binding plain = request;
  plain.aliases.clear();
  const std::shared_ptr<LoadedPlan> served = plan_for(plain).loaded;
  onnx::Binding ranged;
  {
    const std::scoped_lock lock(ranges_mutex_);
    const auto found = std::ranges::find(ranges_, served, &RangePlan::loaded);
    if (found != ranges_.end()) ranged = found->stored.binding;
  }
  ranged.aliases = request.aliases;
  if (!ranged.ranges.empty()) learn(ranged);
  if (auto found = find_in_ranges(request)) return *found;
  return {specialise(request)};
}

std::optional<ServingPlan> Runtime::find_in_ranges(const onnx::Binding& request) const {
  const std::scoped_lock lock(ranges_mutex_);
  std::optional<ServingPlan> best;
  std::int64_t least = INT64_MAX;
  for (const auto& [stored, loaded, is_learned] : ranges_) {
    const std::int64_t room = elements_in(stored.binding);
    const auto extents = room < least ? extents_in(stored.binding, request) : std::nullopt;
    if (!extents || unmet(stored.plan->requirements, *extents) != nullptr) continue;
    best = {loaded, *extents};
    least = room;
  }
  return best;
}

void Runtime::refuse(const onnx::Binding& request) const {
  std::vector<onnx::Binding> ranged;
  for (const ShapePlan& each : image_.plans) {
    if (each.binding.ranges.empty() || each.binding.waits != request.waits) continue;
    ranged.push_back(each.binding);
    if (const auto extents = extents_in(each.binding, request)) {
      fail<InputError>("the engine's shapes are strict, and node '{}' does not take {}",
                       unmet(each.plan->requirements, *extents)->origin, describe(request));
    }
  }
  const auto padded = smallest_built(request.shapes);
  fail<InputError>("the engine was not built for {}, and its shapes are strict; {}",
                   describe(request),
                   !ranged.empty()          ? "its range is " + describe_span(ranged)
                   : !request.waits.empty() ? "give the size that it reads a range, with --dim"
                   : padded                 ? "pad to " + describe({*padded})
                                            : "no built shape is large enough to pad to");
}

/// Only threads that want the same plan wait for each other.
std::shared_ptr<std::mutex> Runtime::turn_for(const std::string& key) {
  // By process too: a forked child must not wait for a thread that only its parent has.
  return specialising_.insert(fmt::format("{} {}", getpid(), key), std::make_shared<std::mutex>());
}

void Runtime::learn_around(const onnx::Binding& request) {
  std::vector<onnx::Binding> known{image_.plans[0].binding};
  {
    const std::scoped_lock lock(ranges_mutex_);
    if (tried_.size() >= kMostLearned) return;
    for (const RangePlan& each : ranges_) known.push_back(each.stored.binding);
  }
  const onnx::Binding around = segment_neighbourhood(model(), request, std::move(known));
  if (!around.ranges.empty()) learn(around);
}

void Runtime::learn(const onnx::Binding& around) {
  const std::string key = key_of(around);
  const std::shared_ptr<std::mutex> turn = turn_for(key);
  const std::scoped_lock own_turn(*turn);
  {
    const std::scoped_lock lock(ranges_mutex_);
    if (tried_.contains(key)) return;
  }
  std::optional<RangePlan> learned;
  try {
    ShapePlan made = compiler_->compile(around, image_.route, Timing::cached);
    ++compilations_;
    if (made.plan->context_bytes() <= kLargestLearnedContext || !made.plan->states.empty())
      learned = {made, with_constants(made.plan), true};
  } catch (const InputError& error) {
    log_debug("no plan for {}: {}", describe(around), error.what());
  }
  const std::scoped_lock lock(ranges_mutex_);
  tried_.insert(key);
  if (learned) ranges_.push_back(std::move(*learned));
}

std::shared_ptr<LoadedPlan> Runtime::specialise(const onnx::Binding& request) {
  const std::string key = key_of(request);
  const std::shared_ptr<std::mutex> turn = turn_for(key);
  const std::scoped_lock lock(*turn);
  if (auto found = specialised_.find(key)) return found;
  const auto loaded =
      with_constants(compiler_->compile(request, image_.route, Timing::cached).plan);
  ++compilations_;
  size_t cost = kSpecialisedBytes / kMostSpecialised;
  for (size_t buffer = 0; buffer < loaded->constants.size(); ++buffer) {
    if (loaded->constants[buffer].use_count() == 1) cost += loaded->plan->buffers[buffer].bytes();
  }
  return specialised_.insert(key, loaded, cost);
}

EngineImage Runtime::image_with_learned() const {
  std::vector<ShapePlan> plans = image_.plans;
  const std::scoped_lock lock(ranges_mutex_);
  for (const RangePlan& each : ranges_) {
    if (each.is_learned && each.stored.binding.aliases.empty()) plans.push_back(each.stored);
  }
  EngineImage image = image_;
  if (plans.size() > image_.plans.size())
    image.use(compiler_->image_of(image_.route, std::move(plans)));
  return image;
}

std::vector<std::shared_ptr<LoadedPlan>> Runtime::range_plans() const {
  std::vector<std::shared_ptr<LoadedPlan>> plans;
  const std::scoped_lock lock(ranges_mutex_);
  for (const RangePlan& each : ranges_) {
    if (!each.is_learned) plans.push_back(each.loaded);
  }
  return plans;
}

}  // namespace dynotune
