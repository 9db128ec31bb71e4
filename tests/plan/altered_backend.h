#pragma once

#include "base/hash.h"
#include "passes/pipeline.h"
#include "plan/planner.h"

namespace dynotune::test {

/// A real back end with its tactics or plans changed, or its compiler switched off.
class AlteredBackend : public Backend {
 public:
  explicit AlteredBackend(std::shared_ptr<Backend> real)
      : real_(std::move(real)), info_(real_->device()) {
    // Keeps what it makes out of the real back end's caches.
    info_.versions += ", altered";
  }

  std::function<void(const Region&, std::vector<Tactic>&)> alter_tactics;
  std::function<void(Plan&, Choices&)> alter_plan;
  bool compiles = true;
  std::string compiler_suffix;

  const DeviceInfo& device() const override { return info_; }
  Target target(const Route& route) const override { return real_->target(route); }
  std::string library_version(const std::string& kind) override {
    return real_->library_version(kind);
  }
  std::string compiler_version() override { return real_->compiler_version() + compiler_suffix; }
  std::vector<Tactic> tactics(const Region& region, Choices& choices) override {
    std::vector<Tactic> offered = real_->tactics(region, choices);
    if (alter_tactics) alter_tactics(region, offered);
    return offered;
  }
  std::vector<Tactic> pair_tactics(const Region& first, const Region& second,
                                   Choices& choices) override {
    return real_->pair_tactics(first, second, choices);
  }
  void emit_loop(const ir::Kernel& kernel, Emitter& emitter) override {
    real_->emit_loop(kernel, emitter);
  }
  SharedBytes compile(const std::string& source) override {
    return compiles ? real_->compile(source) : SharedBytes::from(content_hash(source));
  }
  bool configure(Plan& plan, Choices& choices) override {
    if (alter_plan) alter_plan(plan, choices);
    return real_->configure(plan, choices);
  }
  DeviceMemory allocate(size_t bytes) override { return real_->allocate(bytes); }
  DeviceMemory upload(const SharedBytes& bytes) override { return real_->upload(bytes); }
  void copy(void* to, const void* from, size_t bytes, void* stream) override {
    real_->copy(to, from, bytes, stream);
  }
  void synchronize(void* stream) override { real_->synchronize(stream); }
  std::shared_ptr<void> make_stream() override { return real_->make_stream(); }
  bool is_on_device(const void* pointer) override { return real_->is_on_device(pointer); }
  void run_setup(const Plan& plan, const Step& step, const std::vector<void*>& addresses) override {
    real_->run_setup(plan, step, addresses);
  }
  std::unique_ptr<Executor> prepare(const Plan& plan, std::vector<void*> addresses) override {
    return real_->prepare(plan, std::move(addresses));
  }

 private:
  std::shared_ptr<Backend> real_;
  DeviceInfo info_;
};

inline Plan plan_of(const ir::Graph& graph, Backend& backend, Choices& choices, Timing timing,
                    const fs::path& timings = {}) {
  CodeCache code(backend);
  TimingCache cache(backend, timings);
  return make_plan(
      lower_to_regions(graph, backend.target(choices.route()), choices, {}, &PassResult::verify),
      backend, choices, code, cache, timing);
}

}  // namespace dynotune::test
