#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/buffer.h"
#include "ir/heavy/heavy.h"
#include "ir/kernel.h"
#include "region/precision.h"

namespace dynotune {

struct CustomRegion;

/// An operand of a heavy operation.
struct Operand {
  Shape shape;
  /// The type to multiply in, which need not be the one it is stored in.
  DType type = DType::f32;
  /// Over axis_variables(shape). Often one strided load; for a weight, its whole recipe.
  ir::Expr element;
  /// Its element has an Encoding, and the device must not keep it expanded.
  bool stays_encoded = false;
};

ir::OperandShapes shapes_of(const std::vector<Operand>& operands);

/// What a product leaves for a norm after it. For every kWidth elements of its result's buffer,
/// `buffer` gets the sum of their squares, then perhaps their plain sum.
struct BandSums {
  static constexpr std::int64_t kWidth = 32;

  int buffer = 0;
  bool has_plain_sums = false;

  int kinds() const { return has_plain_sums ? 2 : 1; }
};

/// One heavy operation with its epilogue, or one loop nest. It numbers its own buffers and holds no
/// names, so identical layers are equal regions.
struct Region {
  /// Nothing for a loop nest: pointwise work, reductions, norms, scatters.
  std::optional<ir::Heavy> operation;
  std::vector<Operand> operands;
  Precision precision = Precision::fp32;
  /// For a heavy operation this is the epilogue: its domain is the operation's result, and
  /// `load(ir::kAccumulator, ...)`, with no index, is the result's element at that point.
  ir::Kernel kernel;
  /// What the loads and the stores number, in the operation's own expressions too.
  std::vector<ir::Buffer> buffers;
  /// Appends to an attention's caches, which run before it. Each is over [batch, key heads, tokens,
  /// depth], and a point writes only among the keys or values of its own head. No other
  /// region writes those caches.
  std::vector<ir::Kernel> preludes;
  /// It belongs to a graph with state: a chain of short kernels that runs once for every token.
  bool is_in_step = false;
  /// A user's kernel does all its work. `kernel` is then an empty loop over its first output.
  std::shared_ptr<const CustomRegion> custom;
  /// A tactic need not make them; band_summing() then runs after it.
  std::optional<BandSums> band_sums;

  bool is_loop() const { return !operation; }
  template <ir::HeavyKind Kind>
  const Kind* as() const {
    return operation ? operation->as<Kind>() : nullptr;
  }

  /// Changes every expression.
  void transform(const std::function<ir::Expr(const ir::Expr&)>& change);

  /// Reads the operands. The region must outlive it.
  ir::OperandReader reader() const;
  /// The whole region as one loop nest, with the heavy operation written as a reduction.
  ir::Kernel as_loop() const;
  /// The epilogue, with `result` for the accumulator.
  ir::Kernel epilogue_of(const ir::Expr& result) const;
  /// Whether the epilogue combines columns. Several of them may then make the same store.
  bool reads_neighbours() const { return ir::reads_neighbours(kernel.value); }
  ir::Kernel band_summing() const;
  /// Of the heavy operation; 0 for a loop.
  double flops() const;
  /// Such as "matmul 128x768 by 768x3072".
  std::string summary() const;
  /// Equal for regions that the same code can run: a hash of all that print() shows.
  std::string signature() const;
};

std::string print(const Region& region);

}  // namespace dynotune
