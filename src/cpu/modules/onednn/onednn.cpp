#include <oneapi/dnnl/dnnl.hpp>

#include "base/error.h"
#include "cpu/onednn/library.h"
#include "plan/backend.h"

// Each compiler has an omp.h of its own, and this must be the runtime that oneDNN uses.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int threads);

namespace dynotune::cpu {
namespace {

using Layout = dnnl::memory::desc;

const dnnl::engine& cpu_engine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

[[noreturn]] void rethrow(const dnnl::error& error) {
  if (error.status == dnnl_unimplemented) fail<TacticUnsuited>("oneDNN {}", error.what());
  fail("oneDNN {}", error.what());
}

/// oneDNN takes its number of threads from the calling thread's OpenMP setting, which is the host
/// program's too.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads) { omp_set_num_threads(threads); }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

dnnl::memory::data_type type_of(const Json& parameters, std::string_view role) {
  using enum dnnl::memory::data_type;
  if (!parameters.contains("codes")) return f32;
  if (role == "result") return s32;
  return role == "source" && parameters["codes"] == name_of(DType::u8) ? u8 : s8;
}

Layout layout_of(const Json& parameters, const char* role) {
  if (!parameters.contains(role)) return {};
  return {parameters[role].at("shape"), type_of(parameters, role),
          parameters[role].at("strides").get<Shape>()};
}

dnnl::primitive_attr attributes_of(const Json& parameters) {
  using enum dnnl::algorithm;
  static const std::map<std::string, dnnl::algorithm> kActivations{
      {"relu", eltwise_relu},  {"gelu", eltwise_gelu_erf},    {"gelu_tanh", eltwise_gelu_tanh},
      {"silu", eltwise_swish}, {"sigmoid", eltwise_logistic}, {"tanh", eltwise_tanh}};
  dnnl::post_ops after;
  if (parameters.contains("residual"))
    after.append_binary(binary_add, layout_of(parameters, "residual"));
  if (const std::string name = parameters.at("activation"); !name.empty()) {
    after.append_eltwise(kActivations.at(name), name == "silu" ? 1 : 0, 0);
  }
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(after);
  // The library's own scratch memory would tie a call to the thread that made it.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

dnnl::primitive_desc describe(const Json& parameters, const Layout& weights) {
  const Layout source = layout_of(parameters, "source");
  const Layout bias = layout_of(parameters, "bias");
  const Layout result = layout_of(parameters, "result");
  if (parameters.at("operation") == "matmul") {
    return dnnl::matmul::primitive_desc(cpu_engine(), source, weights, bias, result,
                                        attributes_of(parameters));
  }
  Shape gaps = parameters.at("dilations");
  for (std::int64_t& gap : gaps) --gap;
  return dnnl::convolution_forward::primitive_desc(
      cpu_engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct, source,
      weights, bias, result, parameters.at("strides"), gaps, parameters.at("pads_before"),
      parameters.at("pads_after"), attributes_of(parameters));
}

/// Chosen for one thread, so that it is the same wherever the plan is loaded.
Layout packed_layout(const Json& parameters) {
  const ThreadLimit limit(1);
  const Layout any(parameters.at("weights").at("shape"), type_of(parameters, "weights"),
                   dnnl::memory::format_tag::any);
  return describe(parameters, any).weights_desc();
}

/// For some thread counts oneDNN wants another layout than the packed one, and would fall back on
/// its reference code, which is a thousand times slower than one thread.
int usable_threads(const Json& parameters, int threads) {
  if (threads == 1 || !parameters.contains("packed")) return threads;
  const Layout weights = packed_layout(parameters);
  const ThreadLimit limit(threads);
  const dnnl::primitive_desc description = describe(parameters, weights);
  return std::string_view(description.impl_info_str()).starts_with("ref") ? 1 : threads;
}

class PrimitiveCall final : public Call {
 public:
  PrimitiveCall(const Plan& plan, const Step& step, int threads) : threads_(threads) {
    const Json& parameters = step.parameters;
    const auto bind = [&](int slot, const char* role, const Layout& layout) {
      if (!parameters.contains(role)) return;
      Binding binding{{layout, cpu_engine(), nullptr},
                      parameters[role].at("argument"),
                      parameters[role].at("offset")};
      const ir::Buffer& buffer = plan.buffers.at(step.arguments.at(binding.argument).buffer);
      binding.offset *= size_of(buffer.type);
      if (binding.offset + layout.get_size() > buffer.bytes()) {
        fail("oneDNN lays out its {} differently on this machine: build the engine again", role);
      }
      bindings_.push_back(binding);
      memories_[slot] = binding.memory;
    };
    const ThreadLimit limit(threads);
    const Layout plain = layout_of(parameters, "weights");
    if (parameters.contains("packs")) {
      bind(DNNL_ARG_FROM, "weights", plain);
      bind(DNNL_ARG_TO, "result", packed_layout(parameters));
      primitive_ = dnnl::reorder(memories_[DNNL_ARG_FROM], memories_[DNNL_ARG_TO]);
      return;
    }
    const Layout weights = parameters.contains("packed") ? packed_layout(parameters) : plain;
    const dnnl::primitive_desc description = describe(parameters, weights);
    primitive_ = dnnl::primitive(description);
    bind(DNNL_ARG_WEIGHTS, "weights", weights);
    for (const auto& [slot, role] :
         {std::pair(DNNL_ARG_SRC, "source"),
          {DNNL_ARG_BIAS, "bias"},
          {DNNL_ARG_DST, "result"},
          {DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, "residual"}}) {
      bind(slot, role, layout_of(parameters, role));
    }
    memories_[DNNL_ARG_SCRATCHPAD] = dnnl::memory(description.scratchpad_desc(), cpu_engine());
  }

  void run(void* const* arguments) override {
    const ThreadLimit limit(threads_);
    for (const auto& [memory, argument, offset] : bindings_) {
      memory.set_data_handle(static_cast<char*>(arguments[argument]) + offset);
    }
    try {
      primitive_.execute(stream_, memories_);
    } catch (const dnnl::error& error) {
      rethrow(error);
    }
  }

 private:
  struct Binding {
    dnnl::memory memory;
    size_t argument;
    size_t offset;  ///< in bytes
  };

  int threads_;
  dnnl::stream stream_{cpu_engine()};
  dnnl::primitive primitive_;
  std::vector<Binding> bindings_;
  std::unordered_map<int, dnnl::memory> memories_;
};

class Library final : public OneDnn {
 public:
  std::string version() const override {
    const dnnl::version_t& version = *dnnl::version();
    return fmt::format("oneDNN {}.{}.{} isa {:#x}", version.major, version.minor, version.patch,
                       static_cast<unsigned>(dnnl::get_effective_cpu_isa()));
  }

  bool sums_codes_exactly() const override {
    const auto found = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
    const auto has = [&](unsigned wanted) { return (found & wanted) == wanted; };
    return has(dnnl_cpu_isa_avx2_vnni) || has(dnnl_cpu_isa_avx512_core_vnni);
  }

  size_t packed_bytes(const Json& parameters) const override try {
    return packed_layout(parameters).get_size();
  } catch (const dnnl::error& error) {
    rethrow(error);
  }

  std::unique_ptr<Call> make_call(const Plan& plan, const Step& step,
                                  const Team& team) const override try {
    const bool is_shared = team.threads_for(step.parameters.at("operations")) > 1;
    return std::make_unique<PrimitiveCall>(
        plan, step, usable_threads(step.parameters, is_shared ? team.size() : 1));
  } catch (const dnnl::error& error) {
    rethrow(error);
  }
};

}  // namespace

extern "C" const OneDnn* dynotune_onednn() {
  static const Library kLibrary;
  return &kLibrary;
}

}  // namespace dynotune::cpu
