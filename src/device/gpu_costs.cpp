#include "device/gpu_costs.h"

#include <array>

namespace dynotune::cuda {

std::span<const CostConstant> cost_constants() {
  static constexpr auto kConstants = std::to_array<CostConstant>({
      {"cycles_per_microsecond", &GpuCosts::cycles_per_microsecond, false},
      {"cached_bytes", &GpuCosts::cached_bytes, false},
      {"cached_bytes_per_microsecond", &GpuCosts::cached_bytes_per_microsecond},
      {"streamed_bytes_per_microsecond", &GpuCosts::streamed_bytes_per_microsecond},
      {"weight_bytes_per_microsecond", &GpuCosts::weight_bytes_per_microsecond},
      {"pass_launch", &GpuCosts::pass_launch},
      {"pass_bytes_per_microsecond", &GpuCosts::pass_bytes_per_microsecond},
      {"direct_launch", &GpuCosts::direct_launch},
      {"direct_move_factor", &GpuCosts::direct_move_factor},
      {"direct_arithmetic_factor", &GpuCosts::direct_arithmetic_factor},
      {"direct_latency_factor", &GpuCosts::direct_latency_factor},
      {"window_work_factor", &GpuCosts::window_work_factor},
      {"window_latency_factor", &GpuCosts::window_latency_factor},
      {"flash_launch", &GpuCosts::flash_launch},
      {"flash_work_factor", &GpuCosts::flash_work_factor},
      {"flash_copy_factor", &GpuCosts::flash_copy_factor},
      {"flash_wave_cycles", &GpuCosts::flash_wave_cycles},
      {"mma_launch", &GpuCosts::mma_launch},
      {"mma_half_cycles", &GpuCosts::mma_half_cycles},
      {"mma_int8_cycles", &GpuCosts::mma_int8_cycles},
      {"mma_fp8_cycles", &GpuCosts::mma_fp8_cycles},
      {"mma_fragment_cycles", &GpuCosts::mma_fragment_cycles},
      {"mma_copy_cycles", &GpuCosts::mma_copy_cycles},
      {"mma_short_row_factor", &GpuCosts::mma_short_row_factor},
      {"mma_copy_bytes_per_cycle", &GpuCosts::mma_copy_bytes_per_cycle},
      {"mma_step_cycles", &GpuCosts::mma_step_cycles},
      {"mma_window_cycles", &GpuCosts::mma_window_cycles},
      {"mma_landing_cycles", &GpuCosts::mma_landing_cycles},
      {"mma_block_cycles", &GpuCosts::mma_block_cycles},
      {"mma_exchange_cycles", &GpuCosts::mma_exchange_cycles},
      {"mma_unhidden_share", &GpuCosts::mma_unhidden_share},
      {"mma_finish_cycles", &GpuCosts::mma_finish_cycles},
      {"mma_store_cycles", &GpuCosts::mma_store_cycles},
      {"split_launch", &GpuCosts::split_launch},
      {"split_bytes_per_microsecond", &GpuCosts::split_bytes_per_microsecond},
  });
  static_assert(kConstants.size() * sizeof(double) == sizeof(GpuCosts));
  return kConstants;
}

GpuCosts costs_without_hopper() {
  return {.cached_bytes_per_microsecond = 3.8e6,
          .streamed_bytes_per_microsecond = 3.2e6,
          .weight_bytes_per_microsecond = 4.3e6,
          .pass_launch = 1.6,
          .pass_bytes_per_microsecond = 1.6e6,
          .direct_launch = 2.1,
          .direct_move_factor = 1.45,
          .direct_arithmetic_factor = 0.7,
          .flash_launch = 2,
          .flash_wave_cycles = 1000};
}

}  // namespace dynotune::cuda
