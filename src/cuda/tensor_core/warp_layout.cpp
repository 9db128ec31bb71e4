#include "cuda/tensor_core/warp_layout.h"

#include <algorithm>

#include "base/error.h"

namespace dynotune::cuda {
namespace {

constexpr int kMostWarpStages = 8;

/// Returns the registers that a thread then needs.
int fit_epilogue(WarpLayout& layout, const PitchedProduct& product, const RunCode& epilogue) {
  constexpr int kWorking = 28;
  constexpr int kMostEarly = 40;
  const int sums = layout.slabs() * layout.bands() * (layout.half_sums ? 8 : 16);
  const int fragments = 8 * (layout.slabs() + 2 * layout.bands());
  const auto passes =
      static_cast<int>(ceil_div(layout.rows * layout.row_bytes, 512 * layout.team_warps()));
  const int main_loop = kWorking + sums + fragments + (product.is_windowed() ? 2 * passes : 0);
  layout.batch = layout.own_patches();
  if (layout.split > 1) return main_loop;

  const auto fetched = [&](int patches) {
    const bool shares_columns = 2 * layout.slabs() % layout.teams == 0;
    const auto bands =
        shares_columns ? ceil_div(patches * layout.teams, 2 * layout.slabs()) : patches;
    return patches * epilogue.fetched_registers() +
           static_cast<int>(bands) * epilogue.column_registers();
  };
  const int early = fetched(layout.batch);
  layout.fetches_early =
      early > 0 && early <= kMostEarly &&
      main_loop + early <= std::min(registers_per_thread(layout.warps()), 240) - 8;
  if (layout.fetches_early) return main_loop + early;
  // After the products, the fragments' registers are free.
  while (layout.batch > 1 && fetched(layout.batch) > fragments + 16)
    layout.batch = static_cast<int>(ceil_div(layout.batch, 2));
  return std::max(main_loop, kWorking + sums + fetched(layout.batch) - 16);
}

}  // namespace

std::string WarpLayout::name() const {
  std::string text = fmt::format("mma:{}x{}:w{}x{}", rows, columns, warps_down, warps_across);
  if (teams > 1) text += fmt::format("x{}", teams);
  text += fmt::format(":b{}:s{}", row_bytes, stages);
  if (split > 1) text += fmt::format(":k{}", split);
  return half_sums ? text + ":f16" : text;
}

std::optional<WarpLayout> lay_out(const WarpTiling& tiling, const PitchedProduct& product,
                                  const RunCode& epilogue, const GpuInfo& gpu) {
  WarpLayout layout{tiling};
  layout.row_bytes = product.row_bytes();
  layout.tiles = ceil_div(product.rows(), tiling.rows) * ceil_div(product.columns, tiling.columns);
  layout.steps = product.slices() * static_cast<int>(product.taps());
  const int shares = tiling.teams * tiling.split;
  if (layout.tiles > 1 << 30 || (shares > 1 && layout.steps < 2 * shares - 1)) return std::nullopt;

  const int room = (gpu.shared_bytes_per_block + 1024) / tiling.sharing - 1024;
  const int all_teams = tiling.teams * layout.stage_bytes();
  layout.stages = std::min({layout.team_steps(), kMostWarpStages, room / all_teams});
  const int inbox = tiling.teams > 1 ? tiling.teams * tiling.rows * tiling.columns * 4 : 0;
  layout.shared_bytes = std::max(layout.stages * all_teams, inbox);
  if (layout.stages < std::min(layout.team_steps(), 2) || layout.shared_bytes > room)
    return std::nullopt;

  const int registers = fit_epilogue(layout, product, epilogue);
  if (registers > registers_per_thread(tiling.warps())) return std::nullopt;
  layout.residents = std::min(residents_with(registers, tiling.warps()),
                              gpu.blocks_in_shared_memory(layout.shared_bytes));
  return layout;
}

}  // namespace dynotune::cuda
