#pragma once

#include "ir/heavy/kind.h"

namespace dynotune::ir {

/// [N, C, spatial...] with [O, C / groups, window...]. The vectors have one entry per spatial axis.
struct Conv {
  static constexpr std::string_view kName = "conv";
  static constexpr size_t kOperands = 2;

  Shape strides;
  Shape dilations;
  Shape pads_before;
  Shape pads_after;
  std::int64_t groups = 1;

  /// `input` with the padding around it.
  Shape padded_shape(Shape input) const;
  Shape result_shape(const OperandShapes& shapes) const;
  Expr element(const OperandShapes& shapes, const OperandReader& read) const;
  double flops(const OperandShapes& shapes) const;
  std::string fields(const Speller& spell) const;
  static std::vector<Expr*> expressions() { return {}; }
};

}  // namespace dynotune::ir
