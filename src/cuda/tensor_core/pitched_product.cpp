#include "cuda/tensor_core/pitched_product.h"

#include <algorithm>

#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

using ir::Expr;
using ir::Index;

/// The longest stride that TMA takes.
constexpr std::int64_t kLongestWindowStride = 8;
/// A tile past the last column copies, and ignores, up to this many columns of what follows.
constexpr std::int64_t kSpareWeightColumns = 512;

/// Every pixel of the input is then a row.
Product as_matrix(Product product) {
  const Shape pixels{product.images, product.y.input, product.x.input};
  product.input = [pixels, input = product.input](const Expr& row, const Expr&, const Expr&,
                                                  const Expr& channel) {
    const Index at = ir::unflatten(row, pixels);
    return input(at[0], at[1], at[2], channel);
  };
  product.images = element_count(pixels);
  product.y = product.x = {};
  return product;
}

/// For few channels or long strides: each stride-sized cell of the padded image becomes one deep
/// pixel, and the windows then move by one.
Product in_cells(const Product& old) {
  const WindowAxis y = old.y;
  const WindowAxis x = old.x;
  const Shape cell{old.channels, std::min(y.stride, y.taps), std::min(x.stride, x.taps)};
  const auto axis_of_cells = [](const WindowAxis& axis) {
    const std::int64_t taps = ceil_div(axis.taps, axis.stride);
    return WindowAxis{.input = axis.output + taps - 1, .output = axis.output, .taps = taps};
  };
  Product product = old;
  product.channels = element_count(cell);
  product.y = axis_of_cells(y);
  product.x = axis_of_cells(x);
  product.filter = [=](const Expr& column, const Expr& line, const Expr& pixel, const Expr& place) {
    const Index at = ir::unflatten(place, cell);
    const Expr dy = line * y.stride + at[1];
    const Expr dx = pixel * x.stride + at[2];
    return zero_unless(dy < y.taps && dx < x.taps, old.filter(column, dy, dx, at[0]));
  };
  product.input = [=](const Expr& image, const Expr& line, const Expr& pixel, const Expr& place) {
    const Index at = ir::unflatten(place, cell);
    const Expr old_y = line * y.stride + at[1] - y.pad_before;
    const Expr old_x = pixel * x.stride + at[2] - x.pad_before;
    return zero_unless(ir::in_range(old_y, y.input) && ir::in_range(old_x, x.input),
                       old.input(image, old_y, old_x, at[0]));
  };
  return product;
}

Product::Reader with_zeros_from(std::int64_t channels, const Product::Reader& read) {
  return [=](const Expr& outer, const Expr& y, const Expr& x, const Expr& channel) {
    return zero_unless(channel < channels, read(outer, y, x, channel));
  };
}

}  // namespace

PitchedProduct pitched(const Product& product) {
  const bool wants_cells = (product.channels < product.piece() && product.taps() > 1) ||
                           std::max(product.y.stride, product.x.stride) > kLongestWindowStride;
  const bool is_dense = product.y.dilation == 1 && product.x.dilation == 1;
  PitchedProduct result{wants_cells && is_dense ? in_cells(product) : product};
  if (!result.is_windowed()) result = {as_matrix(result)};
  result.input = with_zeros_from(result.channels, result.input);
  result.filter = with_zeros_from(result.channels, result.filter);
  result.channels = round_up(result.channels, product.piece());

  const Shape shape{result.images, result.y.input, result.x.input, result.channels};
  const Index at = ir::axis_variables(shape);
  const Expr element = result.input(at[0], at[1], at[2], at[3]);
  Shape strides = dense_strides(shape);
  const auto view = as_view(element, shape, product.type, product.region->buffers);
  // A port may move between runs, and its tensor map would then have to be encoded anew.
  if (view && !product.region->buffers[view->buffer].is_port() &&
      tma_can_read(*view, shape, product.region->buffers)) {
    result.place_input = [view](Emitter&) { return *view; };
    for (size_t axis = 3; axis-- > 0;) {
      strides[axis] = shape[axis] > 1 ? view->strides[axis] : strides[axis + 1] * shape[axis + 1];
    }
  } else {
    result.place_input = [shape, element, type = product.type](Emitter& emitter) {
      return emitter.materialize(type, shape, element);
    };
    result.copied_bytes = element_count(shape) * product.element_bytes();
  }
  result.image_pitch = strides[0];
  result.line_pitch = strides[1];
  result.pixel_pitch = strides[2];
  return result;
}

int PitchedProduct::row_bytes() const {
  const std::int64_t bytes = channels * element_bytes();
  if (bytes <= 32) return 32;
  return bytes <= 64 ? 64 : most_row_bytes;
}

PitchedProduct PitchedProduct::with_lines_merged() const {
  if (x.taps == 1 || y.taps == 1 || x.dilation > 1 || x.pad_before + x.pad_after > 0 ||
      pixel_pitch != channels || row_bytes() == 128) {
    return *this;
  }
  PitchedProduct merged = *this;
  merged.filter = [read = filter, depth = channels](const Expr& column, const Expr& line,
                                                    const Expr&, const Expr& place) {
    return read(column, line, ir::floor_div(place, depth), ir::floor_mod(place, depth));
  };
  merged.channels *= x.taps;
  merged.x.input -= x.reach();
  merged.x.taps = 1;
  return merged;
}

int PitchedProduct::pack_weights(Emitter& emitter) const {
  const std::int64_t pieces = row_bytes() / 16;
  const Shape shape{slices(), y.taps, x.taps, packed_columns() / 32, 4, 8, pieces, piece()};
  const Index at = ir::axis_variables(shape);
  // The swizzle is an exclusive or of the piece's number with the number of its 128-byte line.
  const Expr line = ir::floor_div(at[5], 8 / pieces);
  Expr swizzled = 0;
  for (std::int64_t bit = 1; bit < pieces; bit *= 2) {
    swizzled =
        swizzled + ir::floor_mod(ir::floor_div(at[6], bit) + ir::floor_div(line, bit), 2) * bit;
  }
  // Of each 8 columns that an instruction gives, a thread holds 2. This makes its 4 pairs in a band
  // consecutive.
  const Expr column =
      at[3] * 32 + ir::floor_div(at[5], 2) * 8 + at[4] * 2 + ir::floor_mod(at[5], 2);
  const Expr channel = at[0] * slice_depth() + swizzled * piece() + at[7];
  const int buffer =
      emitter.derived(filter_type(), element_count(shape) + kSpareWeightColumns * slice_depth());
  emitter.loop({.domain = shape,
                .buffer = buffer,
                .address = ir::flatten(at, shape),
                .value = ir::cast(zero_unless(column < columns && channel < channels,
                                              filter(column, at[1], at[2], channel)),
                                  ir::arithmetic_type(filter_type()))});
  return buffer;
}

bool tma_can_read(const View& view, const Shape& shape, const std::vector<ir::Buffer>& buffers) {
  const ir::Buffer& buffer = buffers[view.buffer];
  const std::int64_t piece = 16 / static_cast<std::int64_t>(size_of(buffer.type));
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    const std::int64_t stride = view.strides[axis];
    if (shape[axis] > 1 && (stride == 0 || stride % piece != 0)) return false;
  }
  return view.strides.back() == 1 && view.offset % piece == 0;
}

void set_geometry(TemplateKernel& kernel, const PitchedProduct& product) {
  kernel.set({{"kColumns", product.columns},
              {"kPackedColumns", product.packed_columns()},
              {"kRowBytes", product.row_bytes()},
              {"kStepDepth", product.slice_depth()},
              {"kWindowed", product.is_windowed()},
              {"kTaps", product.taps()},
              {"kWindowWidth", product.x.taps},
              {"kOutputWidth", product.x.output},
              {"kOutputHeight", product.y.output},
              {"kStrideX", product.x.stride},
              {"kStrideY", product.y.stride},
              {"kDilationX", product.x.dilation},
              {"kDilationY", product.y.dilation},
              {"kPadX", product.x.pad_before},
              {"kPadY", product.y.pad_before}});
}

}  // namespace dynotune::cuda
