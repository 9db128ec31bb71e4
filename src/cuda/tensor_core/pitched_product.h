#pragma once

#include "cuda/tensor_core/product.h"
#include "cuda/tensor_core/template_kernel.h"

namespace dynotune::cuda {

/// A product for the kernels that copy their input to shared memory. Its pixels are `channels`
/// consecutive elements of its own type, and they and every pitch are whole 16-byte pieces.
struct PitchedProduct : Product {
  /// Elements from one image, line and pixel to the next.
  std::int64_t image_pitch = 0;
  std::int64_t line_pitch = 0;
  std::int64_t pixel_pitch = 0;
  /// Where the input starts, after any step that puts it in this form.
  std::function<View(Emitter&)> place_input;
  /// What that step writes; 0 if the input is read in place.
  std::int64_t copied_bytes = 0;
  /// 64 halves a stage, for a GPU with little shared memory.
  int most_row_bytes = 128;

  bool is_windowed() const { return !y.is_pointwise() || !x.is_pointwise(); }
  /// The kernels walk through the channels in slices of this many bytes, and take every tap of a
  /// slice before the next.
  int row_bytes() const;
  int slice_depth() const { return row_bytes() / element_bytes(); }
  int slices() const { return static_cast<int>(ceil_div(channels, slice_depth())); }
  std::int64_t packed_columns() const { return round_up(columns, 32); }

  /// With the shallow pixels that a window covers on one line read as one, where they adjoin.
  PitchedProduct with_lines_merged() const;

  /// A constant that holds the weights in the order and the swizzle of the kernels' shared memory:
  /// [slice][tap][packed column][row_bytes].
  int pack_weights(Emitter& emitter) const;
};

PitchedProduct pitched(const Product& product);

/// Whether TMA can read `view`, with its last axis as rows of whole 16-byte pieces.
bool tma_can_read(const View& view, const Shape& shape, const std::vector<ir::Buffer>& buffers);

/// Gives `kernel` the constants that describe the windows and the packed weights.
void set_geometry(TemplateKernel& kernel, const PitchedProduct& product);

}  // namespace dynotune::cuda
