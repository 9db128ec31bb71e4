#include "ort_provider/provider.h"

#include <algorithm>

#include "device/capture.h"
#include "engine/devices.h"
#include "ort_provider/ep_context.h"
#include "ort_provider/partitions.h"

namespace dynotune::ort {
namespace {

std::string notice_of(const Partitioning& found) {
  if (found.left.empty()) return {};
  std::vector<std::string> causes;
  causes.reserve(found.left.size());
  for (const auto& [cause, count] : found.left)
    causes.push_back(fmt::format("{} ({})", cause, count));
  return fmt::format("Left to ONNX Runtime: {}. It is not claimed whole, since {}.",
                     fmt::join(causes, "; "), found.obstacle);
}

}  // namespace

Provider::Provider(Options options, Logger logger)
    : ProviderFunctions{},
      options_(std::move(options)),
      logger_(logger),
      backend_(open_device(options_.loading.device)),
      compatibility_(compatibility_text(backend_->device(), options_.targets)) {
  constexpr std::uint32_t kVersionWithSync = 25;
  ort_version_supported = kVersionWithSync;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** parts, const OrtNode** fused, size_t count,
               OrtNodeComputeInfo** computers, OrtNode** contexts) noexcept {
    return guarded(
        [&] { static_cast<Provider*>(self)->compile({parts, count}, fused, computers, contexts); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** computers, size_t count) noexcept {
    for (OrtNodeComputeInfo* each : std::span(computers, count))
      delete static_cast<FusedNode*>(each);
  };
  GetCompiledModelCompatibilityInfo = [](OrtEp* self, const OrtGraph*) noexcept {
    return static_cast<Provider*>(self)->compatibility_.c_str();
  };
  Sync = [](OrtEp* self) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->synchronize(); });
  };
}

/// IOBinding asks for this when its tensors are written on streams that we know nothing of.
void Provider::synchronize() const {
  if (backend_->device().kind == "cuda") cuda::synchronize_device(backend_->device().ordinal);
}

std::vector<Nodes> Provider::groups_in(const OrtGraph* graph) {
  const Nodes nodes = nodes_of(graph);
  std::vector<Nodes> contexts;
  for (const OrtNode* node : nodes) {
    if (is_our_context(node)) contexts.push_back({node});
  }
  // What a precompiled model leaves to ONNX Runtime stays there, so that loading compiles nothing.
  if (!contexts.empty()) return contexts;
  try {
    if (!options_.engine.empty()) {
      graph_inputs_ = names_of(inputs_of(graph));
      return {nodes};
    }
    known_.emplace(graph, options_.sources);
    Partitioning found = partition(graph, *known_, options_);
    split_notice_ = notice_of(found);
    if (found.parts.empty()) logger_.warn("No node of this model runs in Dynotune.");
    return found.parts;
  } catch (const std::exception&) {
    failure_ = std::current_exception();
    return {nodes};
  }
}

void Provider::claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  // The bodies of If, Loop and Scan stay with their nodes.
  if (get(api().Graph_GetParentNode, graph) != nullptr || nodes_of(graph).empty()) return;
  // A precompiled model must not hold each weight twice.
  const bool drops_weights = !options_.checks_initializers || options_.writes_context;
  for (const Nodes& group : groups_in(graph)) {
    // ONNX Runtime may have folded an input of a precompiled engine into a constant.
    const OrtNodeFusionOptions fusion{kApiVersion, drops_weights && !is_our_context(group.at(0))};
    check(ep_api().EpGraphSupportInfo_AddNodesToFuse(support, group.data(), group.size(), &fusion));
  }
}

PartEngine Provider::engine_for(const OrtGraph* part, const OrtNode* fused, size_t parts) const {
  std::shared_ptr<Runtime> runtime;
  if (const OrtNode* first = nodes_of(part).at(0); is_our_context(first)) {
    runtime = load_context(first, path_of(part), options_);
  } else if (!options_.engine.empty()) {
    runtime = load_named_engine(path_of(part), graph_inputs_, options_, logger_);
  } else {
    return build_part(part, outputs_of(fused), parts, known_.value(), options_, logger_);
  }
  return {runtime->image().model, runtime};
}

void Provider::compile(std::span<const OrtGraph*> parts, const OrtNode** fused,
                       OrtNodeComputeInfo** computers, OrtNode** contexts) const {
  if (failure_) std::rethrow_exception(failure_);
  if (!split_notice_.empty()) {
    logger_.warn(fmt::format("The model runs as {} engine(s), each a launch of its own. {}",
                             parts.size(), split_notice_));
    if (options_.tunes())
      logger_.warn(
          "The error limit holds for each engine's outputs, not for the model's, and an "
          "engine that reads inner tensors is tuned on random ones.");
  }
  std::vector<std::unique_ptr<FusedNode>> nodes;
  std::vector<Held<OrtNode>> written;
  for (size_t k = 0; k < parts.size(); ++k) {
    PartEngine engine = engine_for(parts[k], fused[k], parts.size());
    if (engine.runtime) {
      logger_.info(fmt::format("{} runs on {} with the route '{}'.", name_of(fused[k]),
                               describe(backend_->device()), engine.runtime->image().route.text()));
      engine.at_first_run = [runtime = engine.runtime](const FirstRun&) { return runtime; };
    }
    const OrtNode* first = nodes_of(parts[k]).at(0);
    nodes.push_back(std::make_unique<FusedNode>(
        fused[k], is_our_context(first) ? present_names(first) : Entries(),
        BuiltWeights(parts[k], fused[k]), engine.model, backend_, engine.at_first_run,
        options_.stream));
    if (options_.writes_context && contexts != nullptr)
      written.push_back(
          make_context(fused[k], engine.runtime->image(), path_of(parts[k]), options_));
  }
  for (size_t k = 0; k < nodes.size(); ++k) computers[k] = nodes[k].release();
  for (size_t k = 0; k < written.size(); ++k) contexts[k] = written[k].release();
}

}  // namespace dynotune::ort
