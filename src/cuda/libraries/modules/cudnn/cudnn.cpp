#include <algorithm>
#include <map>
#include <mutex>

#include "base/log.h"
#include "cuda/libraries/modules/cudnn/attention_graph.h"
#include "cuda/libraries/modules/cudnn/convolution_graph.h"

// An algorithm's recipe is an engine's number, then a type and a value for each of its knobs.
// Attention's engines are compiled for each problem, so its algorithms hold the whole plan too.
namespace dynotune::cuda::cudnn {
namespace {

using Recipe = std::vector<std::int64_t>;

/// A handle serves one thread at a time. It is never destroyed, since that waits for the whole GPU.
struct Gpu {
  std::mutex mutex;
  cudnnHandle_t handle = nullptr;
};

bool is_accurate(const Descriptor& engine, const Convolution& problem) {
  const auto notes = engine.get<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    // On float32, tensor cores mean TF32.
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE)
      return problem.type == DType::f32 && !problem.tf32;
    if (note == CUDNN_NUMERICAL_NOTE_WINOGRAD) return problem.type != DType::f32 || problem.tf32;
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC || note == CUDNN_NUMERICAL_NOTE_FFT ||
           note == CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13;
  });
}

bool is_precompiled(const Descriptor& engine) {
  const auto notes = engine.get<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

/// What cuDNN's heuristic suggests and we can use, best first.
std::vector<Recipe> suggestions(const Descriptor& graph, cudnnBackendHeurMode_t mode,
                                const std::function<bool(const Descriptor& engine)>& is_usable) {
  const Descriptor heuristic = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                   .refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
                                   .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                   .finalize();
  std::vector<Recipe> recipes;
  for (const Descriptor& config :
       heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                       heuristic.count(CUDNN_ATTR_ENGINEHEUR_RESULTS))) {
    const Descriptor engine =
        config.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    if (!is_usable(engine)) continue;
    Recipe& recipe = recipes.emplace_back(1, engine.integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
    for (const Descriptor& knob :
         config.parts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
                      CUDNN_KNOB_TYPE_COUNTS)) {
      recipe.push_back(
          knob.get<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE)
              .at(0));
      recipe.push_back(knob.integer(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE));
    }
  }
  return recipes;
}

Descriptor plan_for(const Descriptor& graph, const Recipe& recipe, cudnnHandle_t handle) {
  if (recipe.size() % 2 == 0) fail<InputError>("a stored cuDNN engine is damaged");
  const Descriptor engine = Descriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
                                .refer(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {graph})
                                .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, recipe[0])
                                .finalize();
  std::vector<Descriptor> knobs;
  for (size_t at = 1; at < recipe.size(); at += 2) {
    knobs.push_back(Descriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
                        .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE,
                             static_cast<cudnnBackendKnobType_t>(recipe[at]))
                        .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, recipe[at + 1])
                        .finalize());
  }
  Descriptor config(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  config.refer(CUDNN_ATTR_ENGINECFG_ENGINE, {engine});
  if (!knobs.empty()) config.refer(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs);
  return Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
      .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {config.finalize()})
      .finalize();
}

/// Calls `action`, for which a refusal is an ordinary answer.
void unless_unsupported(const std::function<void()>& action) {
  try {
    action();
  } catch (const Unsupported& refusal) {
    log_debug("{}", refusal.what());
  }
}

std::string plan_to_text(const Descriptor& plan) {
  constexpr auto kName = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
  const auto text = plan.get<char>(kName, CUDNN_TYPE_CHAR, plan.count(kName, CUDNN_TYPE_CHAR));
  return {text.begin(), std::ranges::find(text, 0)};
}

Descriptor plan_from_text(const std::string& text, cudnnHandle_t handle) {
  return Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
      .set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
           std::vector(text.c_str(), text.c_str() + text.size() + 1))
      .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .finalize();
}

class PlanRoutine : public Routine {
 public:
  using Arguments = std::function<Descriptor(const Pointers&)>;

  PlanRoutine(Gpu& gpu, Descriptor plan, Arguments arguments)
      : gpu_(gpu), plan_(std::move(plan)), arguments_(std::move(arguments)) {}

  void enqueue(const Pointers& pointers, CUstream stream) override {
    const std::scoped_lock lock(gpu_.mutex);
    check(cudnnSetStream(gpu_.handle, stream));
    const cudnnStatus_t status =
        cudnnBackendExecute(gpu_.handle, plan_.raw(), arguments_(pointers).raw());
    // The handle outlives the stream.
    cudnnSetStream(gpu_.handle, nullptr);
    check(status);
  }

 private:
  Gpu& gpu_;
  Descriptor plan_;
  Arguments arguments_;
};

class Cudnn : public VendorLibrary {
 public:
  std::string version() override { return std::to_string(cudnnGetVersion()); }

  std::vector<Algorithm> algorithms(const Json& stored, int count, std::int64_t workspace_limit,
                                    int ordinal) override {
    const auto attention = attention_from_json(stored);
    const Convolution problem = attention ? Convolution{} : convolution_from_json(stored);
    const auto is_usable = [&](const Descriptor& engine) {
      return attention || (is_precompiled(engine) && is_accurate(engine, problem));
    };
    Gpu& gpu = gpu_numbered(ordinal);
    const std::scoped_lock lock(gpu.mutex);
    std::vector<Algorithm> found;
    const auto add_suggestions = [&](cudnnBackendHeurMode_t mode) {
      const Descriptor graph = attention ? attention_graph(*attention, gpu.handle)
                                         : convolution_graph(problem, gpu.handle);
      for (const Recipe& recipe : suggestions(graph, mode, is_usable)) {
        if (std::ssize(found) == count) return;
        if (std::ranges::count(found, recipe, &Algorithm::recipe) > 0) continue;
        // Only making the plan shows whether a suggestion works.
        unless_unsupported([&] {
          const Descriptor plan = plan_for(graph, recipe, gpu.handle);
          const std::int64_t workspace = plan.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
          if (workspace <= workspace_limit)
            found.push_back({recipe, workspace, attention ? plan_to_text(plan) : ""});
        });
      }
    };
    unless_unsupported([&] { add_suggestions(CUDNN_HEUR_MODE_A); });
    // The fallback engines are slow: a bare convolution and a loop beat a fused one of them.
    if (found.empty() && !problem.bias) {
      unless_unsupported([&] { add_suggestions(CUDNN_HEUR_MODE_FALLBACK); });
    }
    return found;
  }

  std::shared_ptr<Routine> load(const Json& problem, const Algorithm& algorithm,
                                int ordinal) override {
    Gpu& gpu = gpu_numbered(ordinal);
    const std::scoped_lock lock(gpu.mutex);
    if (const auto attention = attention_from_json(problem)) {
      return std::make_shared<PlanRoutine>(gpu, plan_from_text(algorithm.compiled, gpu.handle),
                                           std::bind_front(attention_arguments, *attention));
    }
    const Convolution convolution = convolution_from_json(problem);
    return std::make_shared<PlanRoutine>(
        gpu, plan_for(convolution_graph(convolution, gpu.handle), algorithm.recipe, gpu.handle),
        std::bind_front(convolution_arguments, convolution));
  }

 private:
  Gpu& gpu_numbered(int ordinal) {
    const std::scoped_lock lock(mutex_);
    Gpu& gpu = gpus_[ordinal];
    if (gpu.handle == nullptr) check(cudnnCreate(&gpu.handle));
    return gpu;
  }

  std::mutex mutex_;
  std::map<int, Gpu> gpus_;
};

}  // namespace
}  // namespace dynotune::cuda::cudnn

dynotune::cuda::VendorLibrary* dynotune_vendor_library() {
  static auto* const library = new dynotune::cuda::cudnn::Cudnn;
  return library;
}
