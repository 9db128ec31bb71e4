#pragma once

#include <optional>

#include "plan/emitter.h"

namespace dynotune::cuda {

/// tc::BlockKind has the same numbers.
enum class BlockKind : std::uint8_t { empty, masked, plain };

/// What a mask does to an attention's blocks of queries by keys. It is found from the values that
/// the score gives, so it does not matter how the model spells it.
class KeyBlocks {
 public:
  /// `region` must outlive this.
  explicit KeyBlocks(const Region& region);

  /// In a plain block a score is the product times this. It is 0 if no block is plain.
  double plain_scale() const;
  /// Without a table, no block is empty, and all or none are plain.
  bool needs_table() const;
  /// A BlockKind as uint8, over [batch, heads, tiles of queries, steps of keys].
  View emit_table(std::int64_t tile_queries, std::int64_t step_keys, Emitter& emitter) const;

 private:
  /// A score as a term of moderate size that follows the product, plus an offset that does not.
  struct Parts {
    ir::Expr offset;
    /// Where the score is the product times `scale`, and no more.
    ir::Expr is_plain;
    double scale = 1;
  };

  static std::optional<Parts> split(const ir::Expr& score);
  static std::optional<Parts> combine(ir::Op op, Parts parts, const ir::Expr& other);

  const Region& region_;
  std::optional<Parts> parts_;
};

}  // namespace dynotune::cuda
