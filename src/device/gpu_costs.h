#pragma once

#include <span>
#include <string_view>

#include "device/gpu_profiles.h"

namespace dynotune::cuda {

/// The constants of the cost models that rank the tilings of the kernels that every GPU has. The
/// defaults are fitted to an H200. Times are in microseconds unless they are named as cycles.
struct GpuCosts {
  double cycles_per_microsecond = 1700;
  /// Up to this many bytes of activations stay in L2 from one kernel to the next.
  double cached_bytes = 36e6;
  double cached_bytes_per_microsecond = 5e6;
  double streamed_bytes_per_microsecond = 4.2e6;
  double weight_bytes_per_microsecond = 3.5e6;
  /// Of a kernel that only passes over its data.
  double pass_launch = 1.65;
  double pass_bytes_per_microsecond = 1.26e6;

  // The factors of `direct`, `window` and `flash` multiply cycles that are counted for an H200.
  double direct_launch = 0.64;
  double direct_move_factor = 1;
  double direct_arithmetic_factor = 1;
  double direct_latency_factor = 1;
  double window_work_factor = 1.3;
  double window_latency_factor = 1;
  double flash_launch = 0.9;
  double flash_work_factor = 1;
  double flash_copy_factor = 1;
  double flash_wave_cycles = 900;

  double mma_launch = 1.5;
  /// Of one mma instruction, on one of a multiprocessor's four tensor cores. With fp16 sums it
  /// takes as long as in int8. Hopper has no such instruction for fp8, and emulates it.
  double mma_half_cycles = 6.5;
  double mma_int8_cycles = 6;
  double mma_fp8_cycles = 20;
  /// Of one ldmatrix, and of each 512 bytes copied, on one multiprocessor.
  double mma_fragment_cycles = 4.5;
  double mma_copy_cycles = 6;
  /// For copies of rows shorter than a cache line.
  double mma_short_row_factor = 1.2;
  /// What L2 gives all multiprocessors together.
  double mma_copy_bytes_per_cycle = 10000;
  /// What a warp spends on each step's barrier and on finding its windows, and what it waits for a
  /// copy to land.
  double mma_step_cycles = 60;
  double mma_window_cycles = 65;
  double mma_landing_cycles = 860;
  /// What a block takes to start and to end, and for each 512 bytes that its teams exchange.
  double mma_block_cycles = 1400;
  double mma_exchange_cycles = 10;
  /// The share of a block's waiting that the blocks beside it fail to fill.
  double mma_unhidden_share = 0.1;
  /// Of a warp, for each instruction of the epilogue and each 512 bytes that it moves.
  double mma_finish_cycles = 1;
  double mma_store_cycles = 10;
  /// Of the kernel that adds a split's sums.
  double split_launch = 1.6;
  double split_bytes_per_microsecond = 1.7e6;
};

struct CostConstant {
  std::string_view name;
  double GpuCosts::* member = nullptr;
  /// Otherwise timings cannot tell it from the others.
  bool is_fitted = true;
};

std::span<const CostConstant> cost_constants();

/// Fitted to an H200 that acts as sm_86.
GpuCosts costs_without_hopper();

/// Those fitted to this card, or else an H200's, scaled by NVIDIA's figures for the two.
GpuCosts costs_of(const GpuInfo& gpu);

}  // namespace dynotune::cuda
