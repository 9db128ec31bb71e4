#pragma once

#include <optional>

#include "plan/emitter.h"

namespace dynotune::cuda {

/// tc::BlockKind has the same numbers. In a binary block a bit says all that there is to each
/// score.
enum class BlockKind : std::uint8_t { empty, masked, plain, binary };

/// Each is over [batch, heads, ...], with a stride of 0 where the mask does not differ.
struct BlockTables {
  /// A BlockKind as uint8, over [..., tiles of queries, steps of keys].
  View kinds;
  // These two are there if the mask differs from query to query.
  /// Over [..., queries]: a row's greatest offset, as float32.
  std::optional<View> bests;
  /// Over [..., queries, steps of keys, 4 lanes], as int64. The low bits are for a lane's keys, in
  /// the order of its sums: a key has the score `product * plain_scale() + best`, or no weight.
  std::optional<View> bits;
};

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
  BlockTables emit_tables(std::int64_t tile_queries, std::int64_t step_keys,
                          Emitter& emitter) const;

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
  /// Minus infinity for the keys that do not count.
  ir::Expr offset() const;
  ir::Expr key_counts() const;
  View emit_bits(const Shape& by_row, std::int64_t step_keys, const View& bests,
                 Emitter& emitter) const;

  const Region& region_;
  std::optional<Parts> parts_;
};

}  // namespace dynotune::cuda
