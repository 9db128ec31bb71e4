#pragma once

#include "codegen/loop_shape.h"
#include "codegen/source_writer.h"

namespace dynotune::codegen {

/// How a loop nest is spread over GPU threads. All but `tile` and `lines` are powers of two.
struct GpuTuning {
  int vector = 1;     ///< neighbouring elements per thread
  int tile = 1;       ///< results per thread along the second-fastest axis, to share windows
  int lines = 1;      ///< the same along the axis before that
  int share = 1;      ///< threads that share a reduction
  int threads = 128;  ///< per block

  /// Such as "v8:p2:s32:t128", or "v2:p7x4:t128" with lines.
  std::string name() const;
  bool operator==(const GpuTuning&) const = default;
};

/// A transpose has the axis that it reads along as its second fastest, so that a thread's tile and
/// its neighbours use whole sectors on both sides.
LoopShape gpu_loop_shape(const ir::Kernel& kernel, const std::vector<ir::Buffer>& buffers);

/// The sensible tunings, the likeliest first.
std::vector<GpuTuning> gpu_tunings(const ir::Kernel& kernel, const std::vector<ir::Buffer>& buffers,
                                   int multiprocessors);

/// A kernel as the work of one thread: for each `step` in order, make `stores`. The threads that
/// differ only in `member` share their ir::across_threads.
struct GpuSchedule {
  ir::Expr item;
  ir::Expr member;
  ir::Expr step;
  /// For each of ir::Kernel::stores(), the thread's share.
  std::vector<std::vector<Store>> stores;
  int threads = 0;
  /// How far apart in a block the members of one item lie.
  int member_stride = 1;

  std::int64_t items() const { return item->range.high + 1; }
  int members() const { return static_cast<int>(member->range.high) + 1; }
  std::int64_t blocks() const { return ceil_div(items(), threads / members()); }
};

GpuSchedule schedule_for_gpu(const ir::Kernel& kernel, const std::vector<ir::Buffer>& buffers,
                             const GpuTuning& tuning);

}  // namespace dynotune::codegen
