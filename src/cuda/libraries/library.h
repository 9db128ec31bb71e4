#pragma once

#include <cuda.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "base/json.h"

// What the modules around cuBLASLt and cuDNN have in common.
namespace dynotune::cuda {

/// What a library call reads or writes. A convolution's input is `left`, its weights `right`.
/// Plans store these numbers: add new ones at the end.
enum class Slot : std::uint8_t {
  left,
  right,
  result,
  residual,
  bias,
  column_scales,
  row_scales,
  workspace,
  values,
};

/// Queries, keys, values and the result.
inline constexpr std::array kAttentionSlots{Slot::left, Slot::right, Slot::values, Slot::result};

struct Pointers {
  std::array<void*, static_cast<size_t>(Slot::values) + 1> all{};
  void* operator[](Slot slot) const { return all[static_cast<size_t>(slot)]; }
};

/// One of a library's ways to solve a problem. It holds for one version and one model of GPU.
struct Algorithm {
  std::vector<std::int64_t> recipe;
  std::int64_t workspace_bytes = 0;
  /// What the library compiled for it, if anything.
  std::string compiled;
};

/// An algorithm, ready to queue.
class Routine {
 public:
  virtual ~Routine() = default;
  virtual void enqueue(const Pointers& pointers, CUstream stream) = 0;
};

/// `problem` is one of problems.h, and `ordinal`'s context is current. Any thread
/// may call.
class VendorLibrary {
 public:
  virtual ~VendorLibrary() = default;
  virtual std::string version() = 0;
  /// At most `count`, the likeliest first; none for a problem that it cannot solve.
  virtual std::vector<Algorithm> algorithms(const Json& problem, int count,
                                            std::int64_t workspace_limit, int ordinal) = 0;
  /// Takes no timing and no compilation.
  virtual std::shared_ptr<Routine> load(const Json& problem, const Algorithm& algorithm,
                                        int ordinal) = 0;
};

/// The kinds of step, and the names of the modules.
inline constexpr const char* kCublasLt = "cublaslt";
inline constexpr const char* kCudnn = "cudnn";

/// Loads it on first use. Throws Error if it is missing.
VendorLibrary& vendor_library(const std::string& name);
/// Null if it is missing, which the first call reports in the log.
VendorLibrary* find_vendor_library(const std::string& name);

}  // namespace dynotune::cuda

/// Each module's entry point.
extern "C" dynotune::cuda::VendorLibrary* dynotune_vendor_library();
