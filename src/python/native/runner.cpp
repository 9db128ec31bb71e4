#include <nanobind/stl/string.h>

#include <algorithm>

#include "device/capture.h"
#include "device/run_order.h"
#include "engine/runtime.h"
#include "onnx/state.h"
#include "python/native/bindings.h"
#include "python/native/conversions.h"
#include "python/native/dlpack_array.h"
#include "python/native/interruption.h"

namespace dynotune::python {
namespace {

/// A Context on DLPack tensors. A run is two calls, since the caller's own library allocates the
/// outputs in between; the package holds a lock across both.
class Runner {
 public:
  explicit Runner(const Engine& engine)
      : backend_(engine.runtime()->backend()),
        ordinal_(backend_.device().kind == "cuda" ? backend_.device().ordinal : -1),
        context_(engine),
        own_stream_(backend_.make_stream()),
        inputs_(engine.inputs()),
        outputs_(engine.outputs()),
        states_(engine.states()),
        shapes_follow_values_(std::ranges::any_of(engine.runtime()->model().inputs(),
                                                  &onnx::TensorSpec::feeds_shape)),
        has_bounded_outputs_(std::ranges::any_of(engine.runtime()->image().plans[0].plan->outputs,
                                                 &Port::is_length)),
        has_growing_state_(onnx::has_growing_state(engine.runtime()->model())),
        order_(ordinal_) {}

  int ordinal() const { return ordinal_; }
  std::uintptr_t own_stream() const { return reinterpret_cast<std::uintptr_t>(own_stream_.get()); }
  std::int64_t graph_launches() const { return context_.graph_launches(); }
  std::int64_t plain_launches() const { return context_.plain_launches(); }

  /// Returns the shapes that the outputs need.
  nb::object set_inputs(const nb::list& sources, std::uintptr_t stream) {
    arrays_.clear();
    // Left empty by a failure, after which nothing is assumed of the context's shapes.
    nb::object shapes = std::exchange(output_shapes_, nb::object());
    bool is_unchanged = shapes.is_valid() && !has_growing_state_;
    for (size_t k = 0; k < inputs_.size(); ++k) {
      TensorInfo& input = inputs_[k];
      const Array& array = arrays_.emplace_back(import_input(sources[k], input, ordinal_));
      context_.set_input(input.name, array.data());
      if (is_unchanged && has_shape(array, input.shape)) continue;
      is_unchanged = false;
      input.shape = shape_of(array);
      context_.set_input_shape(input.name, input.shape);
    }
    output_shapes_ =
        is_unchanged && !shapes_follow_values_ && !has_segments_ ? shapes : select_plan(stream);
    return output_shapes_;
  }

  /// Returns the outputs' true shapes if they can be smaller than their arrays, and else None.
  nb::object run(const nb::list& sources, std::uintptr_t stream_number, bool wait) {
    std::vector<Array> arrays = std::exchange(arrays_, {});
    for (size_t k = 0; k < outputs_.size(); ++k) {
      const Array& array = arrays.emplace_back(import_output(sources[k], outputs_[k], ordinal_));
      context_.set_output(outputs_[k].name, const_cast<void*>(array.data()));
    }
    enqueue(reinterpret_cast<void*>(stream_number), wait || has_bounded_outputs_);
    if (!has_bounded_outputs_ && !has_segments_) return nb::none();
    nb::list shapes;
    for (const TensorInfo& output : outputs_)
      shapes.append(tuple_of(context_.result_shape(output.name)));
    return shapes;
  }

  void seed(std::uint64_t seed) { context_.seed(seed); }
  std::int64_t state_length() const { return context_.state_length(); }
  void truncate_state(std::int64_t length) { context_.truncate_state(length); }
  nb::tuple state_shape(const std::string& name) const {
    return tuple_of(context_.state(name).shape);
  }

  void reset() {
    after_last_run([&](void* stream) { context_.reset(stream); });
  }

  void read_state(const std::string& name, nb::handle target) {
    const Array array = import_output(target, context_.state(name), ordinal_);
    after_last_run(
        [&](void* stream) { context_.read_state(name, const_cast<void*>(array.data()), stream); });
  }

  void set_state(const std::string& name, nb::handle source) {
    const Array array =
        import_input(source, *std::ranges::find(states_, name, &TensorInfo::name), ordinal_);
    after_last_run(
        [&](void* stream) { context_.set_state(name, shape_of(array), array.data(), stream); });
  }

 private:
  void after_last_run(const std::function<void(void* stream)>& work) {
    const nb::gil_scoped_release released;
    order_.wait_for_last_run(own_stream_.get());
    work(own_stream_.get());
    backend_.synchronize(own_stream_.get());
    order_.note_ended();
  }

  nb::object select_plan(std::uintptr_t stream_number) {
    void* const stream = reinterpret_cast<void*>(stream_number);
    run_interruptibly([&] {
      // The context reads those values on another stream, so they must be written by then.
      if (shapes_follow_values_) backend_.synchronize(stream);
      has_segments_ = context_.has_segments();
      if (has_segments_) {
        const cuda::CaptureShield shield(capture_holding_gil);
        order_.wait_for_last_run(stream);
        context_.find_sizes(stream);
      }
      for (TensorInfo& output : outputs_) output = context_.tensor(output.name);
    });
    nb::list shapes;
    for (const TensorInfo& output : outputs_) shapes.append(tuple_of(output.shape));
    return shapes;
  }

  void enqueue(void* stream, bool wait) {
    const nb::gil_scoped_release released;
    const cuda::CaptureShield shield(capture_holding_gil);
    order_.wait_for_last_run(stream);
    context_.enqueue(stream);
    if (wait) {
      order_.note_ended();
      context_.synchronize(stream);
    } else {
      order_.note_queued(stream);
    }
  }

  Backend& backend_;
  int ordinal_;
  Context context_;
  std::shared_ptr<void> own_stream_;
  /// At the shapes of the last run.
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  std::vector<TensorInfo> states_;
  nb::object output_shapes_;
  bool shapes_follow_values_;
  bool has_bounded_outputs_;
  bool has_growing_state_;
  bool has_segments_ = false;
  std::vector<Array> arrays_;
  /// Runs share the context's memory, and Python code changes streams freely. Last, so that it has
  /// waited for the GPU before that memory is freed.
  cuda::RunOrder order_;
};

}  // namespace

void bind_runner(nb::module_& module) {
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const Engine&>())
      .def("ordinal", &Runner::ordinal)
      .def("own_stream", &Runner::own_stream)
      .def("graph_launches", &Runner::graph_launches)
      .def("plain_launches", &Runner::plain_launches)
      .def("seed", &Runner::seed)
      .def("state_length", &Runner::state_length)
      .def("truncate_state", &Runner::truncate_state)
      .def("state_shape", &Runner::state_shape)
      .def("reset", &Runner::reset)
      .def("read_state", &Runner::read_state)
      .def("set_state", &Runner::set_state)
      .def("set_inputs", &Runner::set_inputs)
      .def("run", &Runner::run);
}

}  // namespace dynotune::python
