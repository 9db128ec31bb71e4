#include "cuda/backend.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "codegen/prelude.h"
#include "cuda/custom_source.h"
#include "cuda/custom_tactics.h"
#include "cuda/executor.h"
#include "cuda/launch.h"
#include "cuda/loop_tactics.h"
#include "cuda/providers.h"
#include "cuda/staged_copies.h"
#include "cuda/tensor_core/product_pair.h"
#include "device/capture.h"
#include "device/cost_file.h"
#include "device/nvrtc.h"
#include "device/usable_gpus.h"
#include "dynotune_version.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

const Knob kBranches({
    .name = "schedule:branches",
    .values = {"parallel", "serial"},
    .help = "Whether steps that do not depend on each other may run at the same time.",
    .gain = 0.01,
    .rebuild = Rebuild::relaunch,
});

const Knob kPdl({
    .name = "schedule:pdl",
    .values = {"chains", "all", "off"},
    .help = "Which of our kernels start before their inputs are ready (programmatic dependent "
            "launch): those that wait for one kernel, all of them, or none.",
    .gain = 0.01,
    .rebuild = Rebuild::relaunch,
});

const Knob kCarveout({
    .name = "schedule:carveout",
    .values = {"auto", "shared", "own"},
    .help = "Whether all kernels get the most shared memory, so that none waits for the split with "
            "L1 cache to change, or each its own split. auto shares, except in pooling and "
            "depthwise kernels, which live on L1, and in plans that have many of those.",
    .gain = 0.01,
    .rebuild = Rebuild::relaunch,
});

const Knob kActAs({
    .name = "gpu:as",
    .values = {"own", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"},
    .help = "Plan with only the instructions and the shared memory of a lesser card, to try its "
            "kernels on this one.",
    .gain = 0,
});

bool wants_l1(const Step& step) {
  return step.kind == kKernelStep && step.parameters.value("wants_l1", false);
}

/// Dense fp16 tensor-core operations per multiprocessor and clock, from NVIDIA's data sheets.
double narrow_flops_per_clock(int capability) {
  return capability == 80 ? 2048 : capability == 90 ? 4096 : 0;
}

/// What the kernels of a short step gain is mostly each other's early start, which no timing of one
/// alone shows. Their likeliest tactic is taken unless more effort is asked for.
bool is_judged_in_chain(const Region& region, Choices& choices) {
  return region.is_in_step && region.kernel.domain.end()[-2] <= 4 && build_effort(choices) <= 3;
}

bool is_ranked_by_library(const Tactic& tactic) {
  return !tactic.library_version.empty() && !tactic.last_resort;
}

/// For a tactic that knows nothing of preludes and encodings.
void emit_with_rest(const Region& region, const std::function<void(Emitter&)>& emit,
                    Emitter& emitter) {
  for (const ir::Kernel& prelude : region.preludes) emitter.loop(prelude);
  emit(emitter);
  if (std::ranges::none_of(region.operands, &Operand::stays_encoded)) return;
  for (const ir::Expr& load : ir::loads_in({region.operands[0].element})) {
    if (region.buffers[load->integer].is_constant()) continue;
    for (Step& step : emitter.derive_in_every_run(static_cast<int>(load->integer))) {
      if (step.kind == kKernelStep) step.parameters[kWaitsToStart] = true;
    }
    return;
  }
}

class CudaBackend : public Backend {
 public:
  CudaBackend(GpuInfo gpu, int ordinal)
      : gpu_(std::move(gpu)),
        info_{.kind = "cuda",
              .ordinal = ordinal,
              .model = gpu_.name,
              .profile = gpu_.profile(),
              .versions = fmt::format("Dynotune {}, {}, prelude {:.8}", DYNOTUNE_VERSION,
                                      gpu_.architecture(), content_hash(codegen::cuda_prelude())),
              .peak_bytes_per_second = gpu_.peak_bytes_per_second,
              .peak_narrow_flops = narrow_flops_per_clock(gpu_.capability) * gpu_.multiprocessors *
                                   gpu_.peak_clock_hz,
              .uuid = gpu_.uuid,
              .can_run = ordinal >= 0},
        loader_(std::make_shared<StepLoader>(gpu_, ordinal)) {}

  const DeviceInfo& device() const override { return info_; }

  Target target(const Route& route) const override {
    std::vector precisions{Precision::fp32, Precision::tf32, Precision::fp16, Precision::bf16};
    if (planned_for(Choices(route)).has_fp8()) precisions.push_back(Precision::fp8);
    precisions.insert(precisions.end(),
                      {Precision::int8, Precision::int8_weights, Precision::int4});
    return {.precisions = precisions,
            .fuses_attention =
                [](Precision precision, std::int64_t depth, std::int64_t width) {
                  return std::ranges::any_of(
                      tactic_providers(), [&](const TacticProvider& provider) {
                        return provider.fuses_attention &&
                               provider.fuses_attention(precision, depth, width);
                      });
                },
            .has_further_stores = true,
            .has_few_row_kernels = true,
            .has_dense_libraries = true,
            .sums_bands = planned_for(Choices(route)).has_wgmma(),
            .has_free_epilogues = true,
            .custom_kernels = info_.can_run ? CustomKernels::checked : CustomKernels::unchecked};
  }

  std::string library_version(const std::string& step_kind) override {
    return step_kind == kKernelStep ? "" : cuda::library_version(step_kind);
  }

  std::string compiler_version() override { return "NVRTC " + nvrtc_version(); }
  std::string timing_environment() override {
    return fmt::format("{} multiprocessors, driver for CUDA {}.{}", gpu_.multiprocessors,
                       gpu_.driver_version / 1000, gpu_.driver_version % 1000 / 10);
  }

  std::vector<Tactic> tactics(const Region& region, Choices& choices) override {
    const auto scope = scope_if_present();
    const GpuInfo& gpu = planned_for(choices);
    if (region.custom) return custom_tactics(region, gpu, choices);
    std::vector<Tactic> all;
    bool is_settled = false;
    for (const TacticProvider& provider : tactic_providers()) {
      if (is_settled && &provider != &tactic_providers().back()) continue;
      for (Tactic& tactic : provider.offer(
               {region, choices, gpu, info_.ordinal, build_effort(choices), !all.empty()})) {
        tactic.emit = [this, &region, is_whole = provider.takes_whole_region,
                       emit = std::move(tactic.emit)](Emitter& emitter) {
          const auto inner = scope_if_present();
          is_whole ? emit(emitter) : emit_with_rest(region, emit, emitter);
        };
        all.push_back(std::move(tactic));
        is_settled = provider.takes_whole_region && is_judged_in_chain(region, choices);
        if (is_settled) break;
      }
    }
    if (!gpu.has_fitted_costs()) std::ranges::stable_partition(all, is_ranked_by_library);
    return all;
  }

  std::vector<Tactic> pair_tactics(const Region& first, const Region& second,
                                   Choices& choices) override {
    return likeliest_pair_tactics(first, second, planned_for(choices), build_effort(choices));
  }

  void emit_loop(const ir::Kernel& kernel, Emitter& emitter) override {
    emit_default_loop(kernel, gpu_, emitter);
  }

  SharedBytes compile(const std::string& source) override {
    if (is_custom_source(source)) return compile_custom_source(source, gpu_);
    return SharedBytes::from(
        compile_cuda(std::string(codegen::cuda_prelude()) + source,
                     {"--gpu-architecture=" + gpu_.architecture(), "--std=c++20"})
            .cubin);
  }

  bool configure(Plan& plan, Choices& choices) override {
    const bool overlaps = plan.steps.size() > 1;
    plan.settings["pdl"] = !planned_for(choices).has_clusters() ? "off"
                           : overlaps                           ? choices.get(kPdl)
                                                                : choices.peek(kPdl);
    std::string carveout = overlaps ? choices.get(kCarveout) : choices.peek(kCarveout);
    if (carveout == "auto" &&
        10 * std::ranges::count_if(plan.steps, wants_l1) > std::ssize(plan.steps))
      carveout = "own";
    plan.settings["carveout"] = carveout;
    return overlaps && choices.get(kBranches) == "parallel";
  }

  DeviceMemory allocate(size_t bytes) override { return cuda::allocate(ordinal(), bytes); }

  DeviceMemory allocate_mapped(size_t bytes) override {
    return cuda::allocate_mapped(ordinal(), bytes);
  }

  DeviceMemory upload(const SharedBytes& bytes) override {
    // The assembler may widen the load of a constant's last elements to their aligned 16 bytes.
    DeviceMemory memory = allocate(round_up(std::ssize(bytes.view), 16));
    copy(memory.get(), bytes.view.data(), bytes.view.size(), CU_STREAM_PER_THREAD);
    synchronize(CU_STREAM_PER_THREAD);
    return memory;
  }

  void copy(void* to, const void* from, size_t bytes, void* stream) override {
    if (bytes == 0) return;
    const ContextScope scope(ordinal());
    auto* const queue = static_cast<CUstream>(stream);
    // Other threads would each have a per-thread stream of their own.
    if (bytes >= StagedCopies::kFewestBytes && queue != CU_STREAM_PER_THREAD) {
      if (is_pageable(from) && is_on_device(to)) return staged_.to_device(to, from, bytes, queue);
      if (is_pageable(to) && is_on_device(from)) return staged_.to_host(to, from, bytes, queue);
    }
    CUDA_CALL(cuMemcpyAsync, device_pointer(to), device_pointer(from), bytes, queue);
  }

  void synchronize(void* stream) override {
    const ContextScope scope(ordinal());
    CUDA_CALL(cuStreamSynchronize, static_cast<CUstream>(stream));
  }

  std::shared_ptr<void> make_stream() override {
    const ContextScope scope(ordinal());
    return cuda::make_stream();
  }

  bool is_on_device(const void* pointer) override {
    const auto [memory_type, owner] = place_of(pointer);
    return memory_type == CU_MEMORYTYPE_DEVICE && owner == info_.ordinal;
  }

  bool is_capturing(void* stream) override { return cuda::is_capturing(ordinal(), stream); }

  void run_setup(const Plan& plan, const Step& step, const std::vector<void*>& addresses) override {
    const ContextScope scope(ordinal());
    BoundStep bound = loader_->load(plan, step);
    bound.bind(addresses);
    bound.enqueue(CU_STREAM_PER_THREAD);
    synchronize(CU_STREAM_PER_THREAD);
  }

  std::unique_ptr<Executor> prepare(const Plan& plan, std::vector<void*> addresses) override {
    const ContextScope scope(ordinal());
    return make_executor(loader_, plan, std::move(addresses));
  }

 private:
  int ordinal() const {
    if (!info_.can_run)
      fail<InputError>("an offline device only plans and compiles; it cannot run");
    return info_.ordinal;
  }

  /// Its CUmemorytype, which is 0 for memory that the driver does not know, and its GPU.
  std::pair<unsigned, int> place_of(const void* pointer) const {
    unsigned memory_type = 0;
    int owner = -1;
    std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    std::array<void*, 2> answers{&memory_type, &owner};
    const ContextScope scope(ordinal());
    CUDA_CALL(cuPointerGetAttributes, names.size(), names.data(), answers.data(),
              device_pointer(pointer));
    return {memory_type, owner};
  }

  bool is_pageable(const void* pointer) const { return place_of(pointer).first == 0; }

  /// The knob is not recorded, so that no search tries it.
  const GpuInfo& planned_for(const Choices& choices) const {
    std::string profile = choices.peek(kActAs);
    if (profile == kActAs.fallback() && info_.can_run && gpu_.has_wgmma())
      profile = DYNOTUNE_ACT_AS;
    const int capability = profile == kActAs.fallback()
                               ? gpu_.capability
                               : std::stoi(profile.substr(profile.find('_') + 1));
    const std::scoped_lock lock(planned_mutex_);
    if (const auto found = planned_.find(capability); found != planned_.end()) return found->second;
    const GpuInfo gpu = acting_as(gpu_, capability);
    return planned_[capability] = info_.can_run ? with_cached_costs(gpu) : gpu;
  }

  std::unique_ptr<ContextScope> scope_if_present() const {
    return info_.can_run ? std::make_unique<ContextScope>(info_.ordinal) : nullptr;
  }

  GpuInfo gpu_;
  DeviceInfo info_;
  std::shared_ptr<StepLoader> loader_;
  StagedCopies staged_{info_.ordinal};
  mutable std::mutex planned_mutex_;
  /// Tactics refer to these.
  mutable std::map<int, GpuInfo> planned_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(int ordinal) {
  GpuInfo gpu = gpu_info(ordinal);
  require_supported(gpu);
  return std::make_shared<CudaBackend>(std::move(gpu), ordinal);
}

std::shared_ptr<Backend> make_offline_backend(int capability) {
  return make_offline_backend(typical_gpu(capability));
}

std::shared_ptr<Backend> make_offline_backend(GpuInfo gpu) {
  gpu.name = typical_gpu(gpu.capability).name;
  require_supported(gpu);
  return std::make_shared<CudaBackend>(std::move(gpu), -1);
}

}  // namespace dynotune::cuda
