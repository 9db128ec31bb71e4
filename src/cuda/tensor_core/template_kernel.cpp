#include "cuda/tensor_core/template_kernel.h"

#include <algorithm>

#include "base/error.h"

namespace dynotune::cuda {
namespace {

KnobFacts start_next_knob(const std::string& kernel) {
  return {.name = kernel + ":start_next",
          .values = {"after_wait", "at_once", "after_products", "at_end"},
          .help = "When our " + kernel +
                  " kernels let the next kernel start: once their inputs are ready, as they start "
                  "themselves, before their epilogue, or as they end."};
}

const Knob kGemmStartNext(start_next_knob("gemm"));
const Knob kAttentionStartNext(start_next_knob("attention"));

const Knob kFewRowsStartNext({
    .name = "few_rows:start_next",
    .values = {"at_once", "after_wait", "after_products"},
    .help =
        "When our kernels for a few rows let the next kernel start. The sooner it does, the more "
        "of its weights are on their way while this one waits.",
});

const Knob kPrefetchWeights({
    .name = "gemm:prefetch_weights",
    .values = {"on", "off"},
    .help =
        "While the kernel before still runs, call into L2 the weights that a block cannot hold.",
});

/// As tc::Moment numbers it.
std::int64_t moment_to_start_next(Template which, Choices& choices) {
  const bool is_attention = which == Template::warp_attention ||
                            which == Template::hopper_attention ||
                            which == Template::long_attention;
  const bool has_few_rows = which == Template::stream_gemm || which == Template::split_attention;
  const Knob& knob = has_few_rows   ? kFewRowsStartNext
                     : is_attention ? kAttentionStartNext
                                    : kGemmStartNext;
  const std::vector<std::string> moments{"at_once", "after_wait", "after_products"};
  return std::ranges::find(moments, choices.get(knob)) - moments.begin();
}

codegen::Approximations approximations_for(const std::vector<const RunCode*>& work,
                                           Choices& choices) {
  std::vector<ir::Expr> values;
  values.reserve(work.size());
  for (const RunCode* code : work) values.push_back(code->value());
  return codegen::choose_approximations(values, work.back()->result_type(), choices);
}

}  // namespace

TemplateKernel::TemplateKernel(Template which, Emitter& emitter,
                               const std::vector<const RunCode*>& work, std::string sharing)
    : which_(which),
      emitter_(emitter),
      writer_(emitter.buffers(), {.approximations = approximations_for(work, emitter.choices()),
                                  .sharing = std::move(sharing)}) {
  set({{"kStartNext", moment_to_start_next(which, emitter.choices())}});
}

void TemplateKernel::set(
    std::initializer_list<std::pair<std::string_view, std::int64_t>> constants) {
  for (const auto& [name, value] : constants) {
    add_to_config(fmt::format("static constexpr auto {} = {};", name, value));
  }
}

int TemplateKernel::argument(int buffer) {
  writer_.pointer(buffer);
  const auto& arguments = writer_.arguments();
  return static_cast<int>(std::ranges::find(arguments, buffer, &Argument::buffer) -
                          arguments.begin());
}

void TemplateKernel::emit(const std::string& call, const Launch& launch, int residents) {
  std::string parameters = writer_.parameter_list();
  std::string members = parameters;
  std::ranges::replace(members, ',', ';');
  for (size_t k = 0; k < launch.tensor_maps.size(); ++k) {
    parameters += fmt::format(", const __grid_constant__ tc::TensorMap map{}", k);
  }
  std::vector<std::string> names;
  for (size_t k = 0; k < writer_.arguments().size(); ++k) names.push_back(fmt::format("b{}", k));
  const std::string source = fmt::format(
      "{}\nstruct Config {{\n{}}};\n\nstruct Arguments {{ {}; }};\n\n{}\n"
      "extern \"C\" __global__ void __launch_bounds__({}, {}) {}({}) {{\n"
      "  const Arguments arguments{{{}}};\n  {};\n}}\n",
      template_source(which_), config_, members, writer_.take(), launch.threads, residents,
      codegen::kCudaEntry, parameters, fmt::join(names, ", "), call);
  emit_kernel(emitter_, source, writer_.arguments(), launch);
}

int registers_per_thread(int warps) {
  // Each quarter of a multiprocessor has 512 registers per lane, and grants them in eights.
  return std::min(512 / static_cast<int>(ceil_div(warps, 4)) / 8 * 8, 255);
}

int residents_with(int registers, int warps) {
  int blocks = 1;
  while (blocks < 16 && (blocks + 1) * warps <= 48 &&
         registers_per_thread((blocks + 1) * warps) >= registers + 8) {
    ++blocks;
  }
  return blocks;
}

bool prefetches_weights(Choices& choices) { return choices.on(kPrefetchWeights); }

}  // namespace dynotune::cuda
