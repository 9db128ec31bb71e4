#include "cpu/backend.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/parallel.h"
#include "cpu/executor.h"
#include "cpu/host/compiler.h"
#include "cpu/host/instruction_set.h"
#include "cpu/loops/loops.h"
#include "cpu/onednn/library.h"
#include "cpu/steps/compiled.h"
#include "cpu/tactics.h"

namespace dynotune::cpu {
namespace {

const Knob kThreads({
    .name = "cpu:threads",
    .values = {"all", "..."},
    .help = "The most threads that one inference uses: a number, or all for one on each core that "
            "the process may run on.",
    .gain = 0.12,
    .rebuild = Rebuild::retime,
});

const Knob kGrain({
    .name = "cpu:grain",
    .values = {"262144", "32768", "2097152"},
    .help = "The fewest operations that are worth a thread of their own.",
});

const Knob kDenormals({
    .name = "cpu:denormals",
    .values = {"keep", "flush"},
    .help = "flush treats floats below 1e-38 as zero, which some processors are slow on.",
    .changes_numerics = true,
});

/// 0 for all.
int choose_threads(Choices& choices) {
  constexpr int kMostThreads = 1024;
  const std::string chosen = choices.peek(kThreads);
  Decision decision{.values = {"all"}, .chosen = chosen};
  for (int count = available_cores() / 2; count > 0; count /= 2) {
    decision.values.push_back(std::to_string(count));
  }
  choices.record({kThreads.name}, decision);
  if (chosen == "all") return 0;
  char* end = nullptr;
  const auto count = std::strtol(chosen.c_str(), &end, 10);
  if (*end != '\0' || count < 1 || count > kMostThreads) {
    fail<InputError>("knob '{}' takes all or a number from 1 to {}, not '{}'", kThreads.name,
                     kMostThreads, chosen);
  }
  return static_cast<int>(count);
}

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = 2 << 20;

class CpuBackend final : public Backend {
 public:
  const DeviceInfo& device() const override { return device_; }
  Target target(const Route& /*route*/) const override {
    return {.precisions = {Precision::fp32, Precision::fp16, Precision::bf16, Precision::int8,
                           Precision::int8_weights, Precision::int4},
            .beside_quantized = Precision::fp32,
            .fuses_cached_attention = has_host_compiler()};
  }
  std::string library_version(const std::string& step_kind) override {
    if (step_kind == kVnniStep && !host_instruction_set().has_vnni)
      fail("this processor has no AVX-512 VNNI");
    return step_kind == kOneDnnStep ? onednn().version() : "";
  }

  std::string compiler_version() override { return host_compiler_version(); }
  std::string timing_environment() override {
    return fmt::format("{}, {} cores", host_processor_name(), available_cores());
  }

  std::vector<Tactic> tactics(const Region& region, Choices& choices) override {
    return offer_tactics(region, choices);
  }
  void emit_loop(const ir::Kernel& kernel, Emitter& emitter) override {
    cpu::emit_loop(kernel, emitter);
  }
  SharedBytes compile(const std::string& source) override { return compile_for_host(source); }

  bool configure(Plan& plan, Choices& choices) override {
    const int threads = choose_threads(choices);
    const bool is_threaded = threads != 1 && available_cores() > 1;
    plan.settings = settings_to_json(
        {.threads = threads,
         .grain = std::stoi(is_threaded ? choices.get(kGrain) : choices.peek(kGrain)),
         .flush_denormals = choices.get(kDenormals) == "flush"});
    return false;
  }

  DeviceMemory allocate(size_t bytes) override {
    const size_t alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
    void* block = std::aligned_alloc(alignment, round_up(std::max<size_t>(bytes, 1), alignment));
    if (block == nullptr) fail("out of host memory: could not allocate {} bytes", bytes);
    // Huge pages are far quicker to touch for the first time, and to stream through.
    if (alignment == kHugePage) madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
    return {block, std::free};
  }

  DeviceMemory upload(const SharedBytes& bytes) override {
    char* data = const_cast<char*>(bytes.view.data());
    if (data != nullptr && reinterpret_cast<std::uintptr_t>(data) % kCacheLine == 0) {
      return {data, [owner = bytes.owner](void*) {}};
    }
    DeviceMemory aligned = allocate(bytes.view.size());
    copy(aligned.get(), data, bytes.view.size(), nullptr);
    return aligned;
  }

  void copy(void* to, const void* from, size_t bytes, void* /*stream*/) override {
    if (bytes > 0) std::memmove(to, from, bytes);
  }
  void synchronize(void* /*stream*/) override {}
  std::shared_ptr<void> make_stream() override { return nullptr; }
  bool is_on_device(const void* /*pointer*/) override { return true; }

  void run_setup(const Plan& plan, const Step& step, const std::vector<void*>& addresses) override {
    const Settings settings = settings_from_json(plan.settings);
    make_call(plan, step, {settings.threads, settings.grain})->run(addresses.data());
  }

  std::unique_ptr<Executor> prepare(const Plan& plan, std::vector<void*> addresses) override {
    return make_executor(plan, addresses);
  }

 private:
  DeviceInfo device_{.kind = "cpu",
                     .model = host_instruction_set().name,
                     .profile = host_instruction_set().name,
                     .versions = generated_code_version()};
};

}  // namespace

std::shared_ptr<Backend> make_backend() { return std::make_shared<CpuBackend>(); }

}  // namespace dynotune::cpu
