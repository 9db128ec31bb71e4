#pragma once

#include "passes/calibration.h"
#include "passes/quantization/decoding.h"
#include "route/choices.h"

namespace dynotune::passes {

/// How a layer's activation is rounded.
struct RoundedActivation {
  Decoding codes;
  /// A constant for each channel. The activation was divided by it, so the weights must be
  /// multiplied by it.
  std::optional<ir::Value> smoothing;
};

/// Rounds the activations of one graph's layers, each as early as it can be.
class ActivationRounder {
 public:
  ActivationRounder(ir::Graph& graph, const Readers& readers, Choices& choices)
      : graph_(graph), readers_(readers), choices_(choices) {}

  RoundedActivation to_fp8(const ir::Node& layer, const SiteStatistics& statistics);
  RoundedActivation to_int8(const ir::Node& layer, const SiteStatistics& statistics);

  /// Lets residual sums read the codes too, so that the floats need not be stored.
  void share_with_residuals(Replacements& replacements);

 private:
  /// One scale and one zero point for a whole tensor.
  struct Grid {
    DType type = DType::u8;
    double scale = 1;
    double zero = 0;

    ir::Expr encode(const ir::Expr& real) const;
    Decoding decoding(const ir::Expr& code) const;
  };

  Decoding on_grid(const ir::Node& layer, const Grid& grid);
  ir::Value codes_of(ir::Value value, const Grid& grid);
  std::optional<ir::Expr> selected_codes(const ir::Expr& selection, const Grid& grid);
  Decoding by_channel(const ir::Node& layer, const SiteStatistics& statistics, ir::Value smoothing);
  Decoding by_token(const ir::Node& layer, std::optional<ir::Value> smoothing);
  ir::Value map_before_view(ir::Value value, DType type,
                            const std::function<ir::Expr(const ir::Expr&, const ir::Index&)>& body);

  ir::Graph& graph_;
  const Readers& readers_;
  Choices& choices_;
  /// For a tensor whose residual sums are to read its codes.
  std::map<ir::Value, std::pair<ir::Value, Grid>> shared_;
};

}  // namespace dynotune::passes
