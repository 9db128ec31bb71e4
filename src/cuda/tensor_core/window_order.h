#pragma once

#include "cuda/tensor_core/product.h"
#include "cuda/tensor_core/template_kernel.h"

namespace dynotune::cuda {

/// The order in which a window's elements lie along the depth of a product that gathers them. Runs
/// go along the channels, or along a line of the window where the channels do not make whole runs.
class WindowOrder {
 public:
  explicit WindowOrder(const Product& product);

  /// Of 32 elements.
  std::int64_t chunks() const { return ceil_div(element_count(shape_), 32); }
  /// dy, dx and the channel at `place`, and whether it is in the window at all.
  ir::Index at(const ir::Expr& place, const Product& product) const;
  /// Gives each row's window, with zeros for padding.
  RunCode input_code(const Product& product) const;

 private:
  Shape shape_;
  bool along_lines_;
};

/// A buffer with the weights as tc_direct_gemm.cuh loads them, a chunk being 32 of their depth:
/// [band][chunk][2 x 2 instructions][8 x 4 lanes][2 x 2 registers][2 elements].
int pack_for_registers(const Product& product, Emitter& emitter);

/// For a kernel that forms the windows itself: gives each pixel of the input as a row.
RunCode pixel_code(const Product& product, int lanes);
/// Gives such a kernel the sizes of the images and the windows.
void set_windows(TemplateKernel& kernel, const Product& product);

}  // namespace dynotune::cuda
