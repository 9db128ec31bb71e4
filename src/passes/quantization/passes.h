#pragma once

#include "passes/graph_tools.h"
#include "passes/pipeline.h"
#include "passes/precision.h"

// One path for quantised layers, whether the model has the scales or calibration found them: the
// product multiplies the codes, and its epilogue takes the sums to the next layer's codes.
namespace dynotune::passes {

/// Tensor cores pad a convolution with code 0. So activations change between int8 and uint8 where
/// that makes their zero point 0, and are uint8 where neither does.
Replacements choose_code_types(ir::Graph& graph);

/// MatMulInteger and its kin become products of codes, and other int32 products plain maps.
Replacements multiply_integers(ir::Graph& graph);

/// So do float products of dequantised operands.
Replacements multiply_dequantized(ir::Graph& graph, const Target& target, Choices& choices);

/// Rounds the operands of each product whose site has a quantised precision.
Replacements quantize_products(ir::Graph& graph, const SitePrecisions& precisions, Choices& choices,
                               const Calibration& calibration);

/// Between codes and codes, all scales, biases and zero points become one factor for each term and
/// one offset. Those are loads, so alike layers share their kernels.
Replacements fold_scales(ir::Graph& graph);

}  // namespace dynotune::passes
