#pragma once

#include "cuda/tensor_core/template_kernel.h"

namespace dynotune::cuda {

/// An attention region as both of its templates see it. Heads count over the whole batch.
struct AttentionWork {
  /// A thread has the scores of `score_lanes` consecutive keys. `region` must outlive this.
  AttentionWork(const Region& region, int score_lanes);

  ir::Index point_of(const RunSpace& space) const;
  /// `score`, with each constant part that varies with both query and key made anew, in an order
  /// that gives a warp's eight rows by four runs one cache line instead of eight. A small mask
  /// is packed into bits instead, in every run if need be.
  RunCode score_with_packed_parts(Emitter& emitter) const;
  void set_sizes(TemplateKernel& kernel) const;

  const Region& region;
  std::int64_t heads;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t key_depth;
  std::int64_t value_depth;
  RunCode score;
  /// In runs of four.
  RunCode epilogue;

 private:
  RunCode score_code(const ir::Expr& value, int lanes,
                     const std::vector<ir::Buffer>& buffers) const;
  RunCode epilogue_code() const;
};

/// An operand whose rows are aligned 16-byte pieces of its own type, a fixed distance apart.
struct PlainRows {
  int buffer = 0;
  /// Of a head, over its first two axes.
  ir::Expr start;
  std::int64_t pitch = 0;

  static std::optional<PlainRows> of(const Operand& operand,
                                     const std::vector<ir::Buffer>& buffers);
};

/// `operand` where it lies, or else a copy.
PlainRows plain_rows(const Operand& operand, Emitter& emitter);

/// `operand` in a new buffer, with zeros that fill its rows up to whole 16-byte pieces.
View copy_with_whole_rows(const Operand& operand, Emitter& emitter);

}  // namespace dynotune::cuda
