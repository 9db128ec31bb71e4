#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "dynotune/error.h"
#include "plan/emitter.h"
#include "plan/plan.h"
#include "region/target.h"

namespace dynotune {

/// A tactic cannot serve its region, and never will on this device with these libraries. Timing
/// caches keep this. Any other error may pass, so the tactic is tried again.
class TacticUnsuited : public Error {
 public:
  using Error::Error;
};

/// One way to run a region.
struct Tactic {
  /// One word that routes and timing caches store, such as `wgmma:128x64:k2`. With the region it
  /// must decide the steps that are timed: those that `emit` gives under timing_conditions().
  std::string name;
  /// May run on any thread, after tactics() has returned. Throws TacticUnsuited if it cannot serve
  /// after all.
  std::function<void(Emitter&)> emit;
  /// Too slow to be worth timing while any other works.
  bool last_resort = false;
  /// Of the library that it calls, if any. Its timing holds for that version alone.
  std::string library_version;

  /// A name may be cut short at a colon.
  bool is_named(const std::string& text) const {
    return name == text || name.starts_with(text + ":");
  }
};

struct DeviceInfo {
  std::string kind;   ///< "cpu" or "cuda"
  int ordinal = 0;    ///< of a GPU
  std::string model;  ///< tactics are timed on one model of device
  /// Devices of one profile run each other's kernels: "sm_86", or a CPU's level.
  std::string profile;
  /// What else machine code and timings depend on. Finding it must not load the large libraries.
  std::string versions;
  /// Ceilings for profiles, where known.
  double peak_bytes_per_second = 0;
  double peak_narrow_flops = 0;
  /// Of a GPU, as NVML writes it.
  std::string uuid;
  /// False for a device that is only compiled for.
  bool can_run = true;
};

struct LaunchCounts {
  std::int64_t graph_launches = 0;
  std::int64_t plain_launches = 0;
};

/// Memory on the back end's device, aligned to 256 bytes on a GPU and 64 on a CPU.
using DeviceMemory = std::shared_ptr<void>;

/// The address of each input, then of each output, on the device and aligned to 16 bytes.
using PortAddresses = std::span<void* const>;

/// A plan's steps, ready to run on fixed buffers. One thread uses it at a time.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Does now what the first run would have to do first. It touches no port's memory.
  virtual void get_ready(PortAddresses /*ports*/) {}
  /// One inference, queued on `stream`.
  virtual void run(PortAddresses ports, void* stream) = 0;
  /// Milliseconds for each of `runs` inferences, back to back. `cold` empties the cache before
  /// each.
  virtual std::vector<double> time(PortAddresses ports, int runs, bool cold) = 0;
  /// The milliseconds that each step adds.
  virtual std::vector<double> profile(PortAddresses ports) = 0;
  virtual LaunchCounts counts() const = 0;
};

/// How many tactics to offer: 0 to 5, and 3 by default. With 0 nothing is timed.
int build_effort(Choices& choices);
/// The tactic, or the family of them, that the route asks for wherever it can serve.
std::string preferred_tactic(const Choices& choices);

/// A device with its tactics. Every function may be called from any thread.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceInfo& device() const = 0;
  virtual Target target(const Route& route) const = 0;
  /// The version of the library behind steps of this kind; empty for kKernelStep. A stored plan is
  /// rebuilt where it differs. Throws Error if the library is missing.
  virtual std::string library_version(const std::string& step_kind) = 0;
  /// Of what compile() runs. Asked only when something is compiled or timed, since an engine runs
  /// without it.
  virtual std::string compiler_version() { return {}; }
  /// What a timing depends on and machine code does not: the very chip, its cores, the driver.
  virtual std::string timing_environment() { return {}; }

  /// The candidates, the likeliest first: a plan made without timing takes that one. The last is
  /// the plainest, and serves any region; the others' results are checked against it. For a custom
  /// region they are only the user's kernel in its configurations.
  /// Both arguments outlive the tactics.
  virtual std::vector<Tactic> tactics(const Region& region, Choices& choices) = 0;
  /// The same for two products as one kernel, or none. They number their buffers alike, and only
  /// the left operand of `second` reads what `first` makes, which must be stored only if its role
  /// is output. The last candidate runs them apart.
  virtual std::vector<Tactic> pair_tactics(const Region& /*first*/, const Region& /*second*/,
                                           Choices& /*choices*/) {
    return {};
  }
  /// Emits any loop nest with a sound default schedule.
  virtual void emit_loop(const ir::Kernel& kernel, Emitter& emitter) = 0;
  /// Source given to Emitter::add_source, as machine code. Throws Error.
  virtual SharedBytes compile(const std::string& source) = 0;
  /// Fills Plan::settings. Returns whether independent steps may run at the same time.
  virtual bool configure(Plan& plan, Choices& choices) = 0;

  virtual DeviceMemory allocate(size_t bytes) = 0;
  /// Memory that both the host and the steps can use as it is, though the steps slowly.
  virtual DeviceMemory allocate_mapped(size_t bytes) { return allocate(bytes); }
  /// `bytes` on the device, to be read only. A CPU need not copy them.
  virtual DeviceMemory upload(const SharedBytes& bytes) = 0;
  /// Between any two places, host or device, queued on `stream`.
  virtual void copy(void* to, const void* from, size_t bytes, void* stream) = 0;
  virtual void synchronize(void* stream) = 0;
  /// A stream that waits for no other; null on a CPU.
  virtual std::shared_ptr<void> make_stream() = 0;
  /// Whether steps can read `pointer` as it is.
  virtual bool is_on_device(const void* pointer) = 0;
  /// Whether the caller is capturing what is queued on `stream` into a graph of their own.
  virtual bool is_capturing(void* /*stream*/) { return false; }

  /// Runs one setup step to its end. `addresses` has one entry per argument.
  virtual void run_setup(const Plan& plan, const Step& step,
                         const std::vector<void*>& addresses) = 0;
  /// `addresses` has one entry per buffer, null for the ports. `plan` outlives the executor.
  virtual std::unique_ptr<Executor> prepare(const Plan& plan, std::vector<void*> addresses) = 0;
};

}  // namespace dynotune
