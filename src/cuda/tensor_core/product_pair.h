#pragma once

#include "cuda/tensor_core/estimated_tactic.h"
#include "cuda/tensor_core/template_kernel.h"

// Two layers as one kernel, in which the second takes its input from registers or shared memory.
namespace dynotune::cuda {

/// Each row and column of `first`'s result is that row and channel of `second`'s input.
struct ProductPair {
  enum class Depthwise : std::uint8_t { neither, first, second };

  /// A depthwise one has its filters repeated along the channels.
  Product first;
  Product second;
  Depthwise depthwise = Depthwise::neither;
  /// What the depthwise one refers to.
  std::shared_ptr<const Region> dense_region;

  /// Nothing unless both multiply in one 16-bit type, and `second` is pointwise, or depthwise after
  /// a dense layer. Both must outlive the result.
  static std::optional<ProductPair> of(const Region& first, const Region& second);

  /// Whether an epilogue has any, as a folded norm's does.
  bool has_row_reductions() const;
  /// Whether others read the first result too.
  bool keeps_hidden() const;
  /// The first epilogue, which leaves its results in place, and zeros past the last column. It
  /// stores them too if they are kept.
  RunCode hidden_code(std::int64_t padded_columns, int lanes) const;
  /// A constant with either one's weights as tc_pair.cuh has them: [tile][slice][column][64 bytes].
  /// It has so many `slices`, and enough tiles for `columns`.
  int pack_slices(const Product& product, std::int64_t slices, std::int64_t columns,
                  std::int64_t tile_columns, Emitter& emitter) const;
  /// To move the input and the result once.
  double memory_microseconds(const RunCode& epilogue, const GpuCosts& costs) const;
};

/// The shared memory for the Columns of so many runs, in whole pieces.
int staged_column_bytes(const RunCode& code, std::int64_t runs);

/// What every template of a pair takes, in order. The numbers are the buffers of its weights.
struct PairArguments {
  const RunCode& input;
  int first;
  const RunCode& hidden;
  int second;
  const RunCode& epilogue;
  /// The C++ expression for the head of `input`.
  std::string input_head = "0";

  /// Prints the three structs, and returns the statement that calls `function` on them.
  std::string call(std::string_view function, TemplateKernel& kernel) const;
};

// Each kernel's own.
std::vector<EstimatedTactic> mlp_candidates(const ProductPair& pair, const GpuInfo& gpu);
std::vector<EstimatedTactic> separable_conv_candidates(const ProductPair& pair, const GpuInfo& gpu);
std::vector<EstimatedTactic> expansion_candidates(const ProductPair& pair, const GpuInfo& gpu);
std::vector<EstimatedTactic> bottleneck_candidates(const ProductPair& pair, const GpuInfo& gpu);

/// Every workable candidate, in no order.
std::vector<EstimatedTactic> pair_candidates(const Region& first, const Region& second,
                                             const GpuInfo& gpu);
/// As Backend::pair_tactics.
std::vector<Tactic> likeliest_pair_tactics(const Region& first, const Region& second,
                                           const GpuInfo& gpu, int effort);

}  // namespace dynotune::cuda
