#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dynotune/custom_operator.h"
#include "dynotune/dtype.h"
#include "dynotune/error.h"

// Builds, stores and runs engines. A failure is an exception from dynotune/error.h.
namespace dynotune {

/// Sizes by input name.
using Shapes = std::map<std::string, std::vector<std::int64_t>>;

struct TensorInfo {
  std::string name;
  DType type = DType::f32;
  /// -1 for a dynamic dimension.
  std::vector<std::int64_t> shape;
};

/// How to build an engine. The three functions for routes have TensorRT's names.
class BuilderConfig {
 public:
  /// "cpu", "cuda" or "cuda:N". Empty means the GPU if there is one, and otherwise the CPU.
  std::string device;
  /// A plan is built for each entry; inputs that it leaves out have the shapes the model declares.
  std::vector<Shapes> shapes;
  /// Sample inputs (.npz, .npy, .pb, or folders): more shapes to build for, and what a quantised
  /// precision is calibrated on.
  std::vector<std::filesystem::path> samples;
  /// Tensors to cut the model after, instead of its own outputs.
  std::vector<std::string> output_tensors;
  /// Empty for the one in the user's cache folder.
  std::filesystem::path timing_cache;
  /// Under a narrow precision, run some of `samples` in the model's own types too, and log how far
  /// apart the results are.
  bool check_accuracy = true;
  /// Sizes of the model's named dimensions: a range such as "length=1..512", all of which the
  /// engine then serves with no compilation, or exact sizes such as "batch=1,8".
  std::vector<std::string> dimensions;
  /// Fail if a dimension cannot take its range, and refuse shapes that were not built for.
  bool strict_shapes = false;
  /// Outputs that are the next values of inputs, such as "past_*=present_*". Each context keeps
  /// those, and `dimensions` gives their capacity, such as "past_length=0..2048".
  std::vector<std::string> states;
  /// More devices that the saved engine has plans for, such as "sm_86". They need not be present.
  std::vector<std::string> targets;
  /// Operators of your own that the model uses.
  std::vector<CustomOperator> operators;

  /// Such as "-precision=fp16 -schedule:pdl=off"; empty means the defaults. For a malformed route,
  /// an unknown knob or an unknown value it logs the cause, keeps the old route and returns false.
  bool setBuildRoute(const std::string& route);
  /// Empty if none was set.
  const char* getBuildRoute() const { return route_.c_str(); }
  /// Every knob with its values, default and help, as the JSON of `dynotune knobs --json`.
  static const char* getAllBuildRoutes();

 private:
  std::string route_;
};

struct LoaderConfig {
  /// Empty means the kind of device that the engine was built for.
  std::string device;
  /// Rebuild an engine that has no plans for this kind of device, instead of refusing it.
  bool allow_rebuild = false;
  /// Refuse shapes that the engine was not built for, instead of compiling them on first use.
  bool strict_shapes = false;
  /// Time the tactics of an engine that was not timed on this model of device. The result is kept
  /// in the user's cache, where every later load finds it.
  bool retime = false;
};

/// A weight's new elements, dense and on the host. Floats are converted to the weight's type.
struct NewWeight {
  TensorInfo tensor;
  const void* address = nullptr;
};

class Engine;

/// Runs an engine, with working memory and CUDA graphs of its own. One thread uses it at a time,
/// and its runs must follow one another, as they do on one stream. It keeps its engine alive.
class Context {
 public:
  explicit Context(const Engine& engine);
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  /// Inputs start with the first shapes that the engine was built for.
  void set_input_shape(const std::string& name, std::vector<std::int64_t> shape);
  /// Dense and row-major, on the host or the device. It may change between runs. An output may have
  /// the very address of an input of its shape and type, and must not overlap any other tensor.
  void set_input(const std::string& name, const void* address);
  void set_output(const std::string& name, void* address);
  /// Instead of set_output(): enqueue() asks this for each output's memory, once the shape is
  /// known. The memory stays the caller's. An empty function ends that.
  void set_output_allocator(std::function<void*(const TensorInfo&)> allocator);

  /// An input or output at the current input shapes, which it may have to compile for. Inputs that
  /// decide a shape, such as Reshape's, must have their addresses and values by now. A size that
  /// waits for find_sizes() is -1.
  TensorInfo tensor(const std::string& name);
  /// An output's true shape in the last run. For NonMaxSuppression and the like it is smaller than
  /// the bound that tensor() gives, and this waits for the run. The rows in use come first.
  std::vector<std::int64_t> result_shape(const std::string& name);

  /// Whether the model has a size with no bound, such as a length from predicted durations. It then
  /// runs as segments, and its outputs need find_sizes() or an allocator.
  bool has_segments();
  /// Runs all segments but the last on the inputs, and waits. tensor() then has every size, and the
  /// next enqueue() ends this run: the inputs must stay as they are until then.
  void find_sizes(void* stream = nullptr);

  /// Queues one inference on `stream`, a cudaStream_t; on a GPU that is one graph launch. If an
  /// output is on the host, it returns once that is written. If `stream` is being captured, the
  /// kernels join that graph, which then needs this context.
  void enqueue(void* stream = nullptr);

  /// Waits for `stream`. Throws InputError if a run's data broke what the model needs, such as a
  /// cache's capacity; without this, the next enqueue() does.
  void synchronize(void* stream = nullptr);

  /// Starts the model's random operators again. Without this, each context has a seed of its own.
  void seed(std::uint64_t seed);

  // The state, if the engine has any. `stream` is the one that the last run was queued on.
  /// Empties the states that grow, and fills the others with zeros.
  void reset(void* stream = nullptr);
  /// The tokens that the growing states hold.
  std::int64_t state_length() const;
  /// Forgets all but the first `length` of them.
  void truncate_state(std::int64_t length);
  /// A state, by its input's name, at its present shape.
  TensorInfo state(const std::string& name) const;
  /// Both copy a dense tensor of the model's type, on the host or the device, and wait for that.
  /// States that share a dimension must all be given the same size along it before the next run.
  void read_state(const std::string& name, void* address, void* stream = nullptr) const;
  void set_state(const std::string& name, const std::vector<std::int64_t>& shape,
                 const void* address, void* stream = nullptr);

  std::int64_t graph_launches() const;
  std::int64_t plain_launches() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

class LiveEngine;
class Runtime;

/// A compiled model with its weights on the device. Copies share it, and so may threads.
class Engine {
 public:
  static Engine build(const std::filesystem::path& onnx_model, const BuilderConfig& config = {});
  /// An engine file holds machine code: load only ones that you trust.
  static Engine load(const std::filesystem::path& engine_file, const LoaderConfig& config = {});
  /// With the ranges that unseen shapes have added. Atomic: an existing file stays whole until the
  /// new one is.
  void save(const std::filesystem::path& engine_file) const;
  /// With plans for these devices too, such as "sm_86", by its route and calibration.
  void save_for(const std::filesystem::path& engine_file,
                const std::vector<std::string>& targets) const;
  /// The same, with only 16 bits of the weights that the route multiplies narrow.
  void save_compact(const std::filesystem::path& engine_file,
                    const std::vector<std::string>& targets = {}) const;

  /// Takes the weights of a model that has the same nodes, with no search. Its copies change too,
  /// and each context at its next run, keeping its state. After an exception the old weights stay.
  /// `samples` redo the calibration, and check a narrow precision.
  void refit(const std::filesystem::path& onnx_model,
             const std::vector<std::filesystem::path>& samples = {});
  /// The same for some weights, by the names of the model's initializers.
  void refit_weights(const std::vector<NewWeight>& weights,
                     const std::vector<std::filesystem::path>& samples = {});

  std::vector<TensorInfo> inputs() const;
  /// At the first shapes that it was built for; Context::tensor gives them for any others. A size
  /// that only a run can tell is -1.
  std::vector<TensorInfo> outputs() const;
  /// The inputs that contexts keep, which inputs() leaves out.
  std::vector<TensorInfo> states() const;
  /// How many plans it has compiled for shapes that it was not built for.
  std::int64_t compilations() const;
  /// Such as "cuda:0 (NVIDIA H200)".
  std::string device() const;
  std::string route() const;
  /// Every step with its kernel, precision and ONNX nodes, as the JSON of `dynotune inspect
  /// --json`.
  std::string inspect() const;
  /// Each site's error on `samples`, the first at fault, and a route that meets `max_errors` (such
  /// as "rel_l2=1e-3"), as the JSON of `dynotune compare --json`.
  std::string compare(const std::vector<std::filesystem::path>& samples,
                      const std::vector<std::string>& max_errors = {}) const;
  /// The smallest built shapes that `shapes` can be padded to.
  std::optional<Shapes> smallest_built_shapes(const Shapes& shapes) const;

  /// For Dynotune's own front ends.
  explicit Engine(std::shared_ptr<Runtime> runtime);
  std::shared_ptr<Runtime> runtime() const;
  const std::shared_ptr<LiveEngine>& live() const { return live_; }

 private:
  std::shared_ptr<LiveEngine> live_;
};

}  // namespace dynotune
