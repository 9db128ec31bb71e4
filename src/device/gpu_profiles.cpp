#include "device/gpu_profiles.h"

#include <array>
#include <utility>

#include "base/error.h"
#include "device/gpu_costs.h"

namespace dynotune::cuda {
namespace {

struct CardFigures {
  int capability = 0;
  /// Every card of the capability has this much.
  int shared_kib_per_block = 0;
  /// The rest only guide the choice of tiles.
  int multiprocessors = 0;
  int l2_mib = 0;
  double megahertz = 0;
  double gigabytes_per_second = 0;
  /// The cycles of one m16n8k16 mma with float32 sums, and of an m16n8k32 in int8, on a tensor
  /// core. 0 where NVIDIA's rates are for newer instructions, so that an H200's are taken.
  double half_cycles = 0;
  double int8_cycles = 0;
};

// One common card stands for each capability.
constexpr std::array<CardFigures, 6> kCardFigures{{
    {80, 163, 108, 40, 1410, 1555, 8, 8},    // A100
    {86, 99, 82, 6, 1695, 936, 32, 16},      // RTX 3090
    {89, 99, 128, 72, 2520, 1008, 32, 16},   // RTX 4090
    {90, 227, 132, 50, 1980, 3350},          // H100
    {100, 227, 148, 126, 1965, 8000},        // B200
    {120, 99, 170, 96, 2407, 1792, 32, 16},  // RTX 5090
}};

CardFigures figures_of(int capability) {
  CardFigures card = kCardFigures[0];
  for (const CardFigures& each : kCardFigures) {
    if (each.capability <= capability) card = each;
  }
  return card;
}

void scale_to_card(GpuCosts& costs, const GpuInfo& gpu, const CardFigures& card) {
  constexpr double kH200BytesPerSecond = 4.8e12;
  constexpr double kH200Multiprocessors = 132;
  const double clock =
      (gpu.peak_clock_hz > 0 ? gpu.peak_clock_hz / 1e6 : card.megahertz) / figures_of(90).megahertz;
  const double dram = (gpu.peak_bytes_per_second > 0 ? gpu.peak_bytes_per_second
                                                     : card.gigabytes_per_second * 1e9) /
                      kH200BytesPerSecond;
  const double l2 = clock * gpu.multiprocessors / kH200Multiprocessors;
  costs.cycles_per_microsecond *= clock;
  costs.cached_bytes = 0.7 * static_cast<double>(gpu.l2_bytes);
  costs.cached_bytes_per_microsecond *= l2;
  costs.pass_bytes_per_microsecond *= l2;
  costs.split_bytes_per_microsecond *= l2;
  costs.mma_copy_bytes_per_cycle *= gpu.multiprocessors / kH200Multiprocessors;
  costs.streamed_bytes_per_microsecond *= dram;
  costs.weight_bytes_per_microsecond *= dram;
  if (card.half_cycles == 0) return;
  const double slowdown = card.half_cycles / costs.mma_half_cycles;
  costs.direct_arithmetic_factor *= slowdown;
  // About half of what these two do is not on the tensor cores.
  costs.window_work_factor *= (1 + slowdown) / 2;
  costs.flash_work_factor *= (1 + slowdown) / 2;
  costs.mma_half_cycles = costs.mma_fp8_cycles = card.half_cycles;
  costs.mma_int8_cycles = card.int8_cycles;
}

}  // namespace

GpuCosts costs_of(const GpuInfo& gpu) {
  if (gpu.fitted_costs) return *gpu.fitted_costs;
  if (gpu.has_wgmma()) return {};
  GpuCosts costs = costs_without_hopper();
  const CardFigures card = figures_of(gpu.own_capability > 0 ? gpu.own_capability : gpu.capability);
  if (card.capability != 90) scale_to_card(costs, gpu, card);
  return costs;
}

int GpuInfo::blocks_in_shared_memory(int shared_bytes) const {
  // The driver keeps this much for each block.
  constexpr int kReserved = 1024;
  const int most = own_capability > 0 ? figures_of(own_capability).shared_kib_per_block << 10
                                      : shared_bytes_per_block;
  return (most + kReserved) / (shared_bytes + kReserved);
}

std::string GpuInfo::profile() const { return fmt::format("sm_{}", capability); }

std::string GpuInfo::architecture() const { return profile() + (has_wgmma() ? "a" : ""); }

std::vector<std::string> known_profiles() {
  std::vector<std::string> names;
  names.reserve(kCardFigures.size());
  for (const CardFigures& each : kCardFigures)
    names.push_back(typical_gpu(each.capability).profile());
  return names;
}

GpuInfo typical_gpu(int capability) {
  const CardFigures card = figures_of(capability);
  return {.name = fmt::format("offline sm_{}", capability),
          .capability = capability,
          .multiprocessors = card.multiprocessors,
          .shared_bytes_per_block = card.shared_kib_per_block << 10,
          .l2_bytes = std::int64_t{card.l2_mib} << 20};
}

GpuInfo acting_as(GpuInfo gpu, int capability) {
  if (capability == gpu.capability) return gpu;
  const GpuInfo other = typical_gpu(capability);
  const auto require_that = [&](bool has_it, std::string_view what) {
    if (!has_it)
      fail<InputError>("{} cannot act as {}: it lacks {}", gpu.name, other.profile(), what);
  };
  require_that(gpu.has_wgmma() || !other.has_wgmma(), "Hopper's instructions");
  require_that(gpu.has_clusters() || !other.has_clusters(), "clusters");
  require_that(gpu.has_fp8() || !other.has_fp8(), "fp8");
  require_that(gpu.shared_bytes_per_block >= other.shared_bytes_per_block, "as much shared memory");
  gpu.own_capability = std::exchange(gpu.capability, capability);
  gpu.fitted_costs = nullptr;
  gpu.shared_bytes_per_block = other.shared_bytes_per_block;
  return gpu;
}

}  // namespace dynotune::cuda
