#pragma once

#include "onnx/model.h"

namespace dynotune {

/// Below this length an inference is all latency, and one plan does for all.
inline constexpr std::int64_t kShortLength = 32;

/// The sizes at which one plan ends and the next starts.
struct Ladder {
  /// From one rung to the next; 0 for a dimension that is never cut.
  double octaves = 1;
  std::int64_t lowest = 1;
  /// Attention's work grows with the square of this size, so long pieces are cut once more.
  bool halves_long_pieces = false;

  bool cuts() const { return octaves > 0; }
  ir::Range around(std::int64_t size) const;
  std::vector<ir::Range> cut(ir::Range whole) const;
};

/// Sizes inside `box` that the model takes, if any are found: the middle of each range, but for a
/// mask that must be as long as the past and the step.
std::optional<std::vector<std::int64_t>> typical_sizes(const ir::Graph& graph,
                                                       const std::vector<Ladder>& ladders,
                                                       const std::vector<ir::Range>& box);

/// One for each range of `binding`, whose graph is `graph`.
std::vector<Ladder> ladders_for(const onnx::Binding& binding, const ir::Graph& graph,
                                double batch_octaves);

}  // namespace dynotune
