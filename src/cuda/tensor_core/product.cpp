#include "cuda/tensor_core/product.h"

#include <algorithm>
#include <numeric>

#include "ir/codes.h"
#include "ir/transform.h"
#include "plan/emitter.h"

namespace dynotune::cuda {
namespace {

using ir::Expr;
using ir::Index;

const Knob kRowOrder({
    .name = "gemm:row_order",
    .values = {"alternate", "forward", "backward"},
    .help =
        "The order in which our large GEMMs take their rows. L2 still holds the end of what the "
        "kernel before went through; alternate starts there if the input is wider than the result.",
});

std::optional<Product> matmul_product(const Region& region) {
  const Operand& left = region.operands[0];
  const Operand& right = region.operands[1];
  const size_t batch_rank = right.shape.size() - 2;
  const Index right_point = ir::axis_variables(right.shape);
  for (size_t axis = 0; axis < batch_rank; ++axis) {
    if (right.element.depends_on(right_point[axis])) return std::nullopt;
  }
  const Shape row_shape(left.shape.begin(), left.shape.end() - 1);
  Product product{.images = element_count(row_shape),
                  .channels = left.shape.back(),
                  .columns = right.shape.back()};
  product.point = [row_shape](const Expr& row, const Expr& column) {
    Index point = ir::unflatten(row, row_shape);
    point.push_back(column);
    return point;
  };
  product.input = [&left, point = product.point](const Expr& row, const Expr&, const Expr&,
                                                 const Expr& channel) {
    return ir::substitute(left.element, point(row, channel));
  };
  product.filter = [&right, batch_rank](const Expr& column, const Expr&, const Expr&,
                                        const Expr& channel) {
    Index point(batch_rank, 0);
    point.insert(point.end(), {channel, column});
    return ir::substitute(right.element, point);
  };
  return product;
}

/// Takes as few groups together as make whole bands of columns.
void bundle_groups(Product& product, std::int64_t groups, std::int64_t band) {
  const std::int64_t all_channels = product.channels;
  const std::int64_t group_channels = all_channels / groups;
  const std::int64_t group_columns = product.columns / groups;
  const std::int64_t together = std::min(band / std::gcd(band, group_columns), groups);
  product.bundles = ceil_div(groups, together);
  product.bundle_columns = together * group_columns;
  product.channels = together * group_channels;

  const Expr first = RunSpace{.heads = product.bundles}.head() * product.channels;
  product.input = [=, input = product.input](const Expr& image, const Expr& y, const Expr& x,
                                             const Expr& channel) {
    // Lanes share their test where they can, or their loads would not merge.
    const std::int64_t run = ir::alignment_of(all_channels, 8);
    return zero_unless(ir::floor_div(first + channel, run) < all_channels / run,
                       input(image, y, x, first + channel));
  };
  product.filter = [=, filter = product.filter](const Expr& column, const Expr& y, const Expr& x,
                                                const Expr& channel) {
    const Expr group = ir::floor_mod(ir::floor_div(column, group_columns), together);
    return zero_unless(ir::equal(ir::floor_div(channel, group_channels), group),
                       filter(column, y, x, ir::floor_mod(channel, group_channels)));
  };
}

std::optional<Product> conv_product(const Region& region, std::int64_t band) {
  const ir::Conv& conv = *region.as<ir::Conv>();
  const Shape& input = region.operands[0].shape;
  const Shape& filters = region.operands[1].shape;
  const bool is_depthwise = conv.groups > 1 && filters[1] <= 2;
  if (is_depthwise || input.size() > 4) return std::nullopt;
  const auto axis = [&](size_t number) {
    return WindowAxis{.input = input[2 + number],
                      .output = region.kernel.domain[2 + number],
                      .taps = filters[2 + number],
                      .stride = conv.strides[number],
                      .dilation = conv.dilations[number],
                      .pad_before = conv.pads_before[number],
                      .pad_after = conv.pads_after[number]};
  };
  // A convolution in one dimension has a single line.
  const bool has_lines = input.size() == 4;
  const auto index = [has_lines](const Expr& outer, const Expr& y, const Expr& x,
                                 const Expr& channel) {
    return has_lines ? Index{outer, channel, y, x} : Index{outer, channel, x};
  };
  const auto reader = [index](const Expr& element) -> Product::Reader {
    return [index, element](const Expr& outer, const Expr& y, const Expr& x, const Expr& channel) {
      return ir::substitute(element, index(outer, y, x, channel));
    };
  };
  Product product{.images = input[0],
                  .channels = input[1],
                  .columns = filters[0],
                  .y = has_lines ? axis(0) : WindowAxis{},
                  .x = axis(input.size() - 3),
                  .input = reader(region.operands[0].element),
                  .filter = reader(region.operands[1].element)};
  const Shape row_shape{product.images, product.y.output, product.x.output};
  product.point = [index, row_shape](const Expr& row, const Expr& column) {
    const Index pixel = ir::unflatten(row, row_shape);
    return index(pixel[0], pixel[1], pixel[2], column);
  };
  if (conv.groups > 1) bundle_groups(product, conv.groups, band);
  return product;
}

}  // namespace

RunCode Product::epilogue(int lanes, bool has_quads) const {
  const RunSpace space{.rows = rows(), .columns = columns, .lanes = lanes, .has_quads = has_quads};
  const Expr sum = ir::load(ir::kAccumulator, is_float(type) ? DType::f32 : DType::i32, {});
  const ir::Kernel kernel = region->reads_neighbours() ? region->kernel : region->epilogue_of(sum);
  RunCode code =
      RunCode::storing(space, kernel, point(space.row(), space.column()), region->buffers);
  if (has_quads && region->band_sums) code.add_band_sums(*region->band_sums);
  return code;
}

std::optional<Product> Product::in_halves() const {
  constexpr std::int64_t kDeepestExactSum = (1 << 24) / (255 * 128);
  const std::int64_t depth = element_count(region->operands[1].shape) / columns;
  if (type == DType::f8e4m3 || (ir::is_code(type) && depth > kDeepestExactSum)) return std::nullopt;
  Product product = *this;
  if (element_bytes() == 1) product.type = DType::f16;
  return product;
}

std::optional<Product> as_product(const Region& region, std::int64_t band) {
  if (!region.as<ir::MatMul>() && !region.as<ir::Conv>()) return std::nullopt;
  const DType type = region.operands[0].type;
  if (size_of(type) > 2 || region.operands[1].type != (ir::is_code(type) ? DType::i8 : type) ||
      region.flops() == 0 || !reads_only_constants(region.operands[1].element, region.buffers)) {
    return std::nullopt;
  }
  auto product = region.as<ir::Conv>() ? conv_product(region, band) : matmul_product(region);
  if (!product || std::max({product->rows(), product->columns,
                            product->channels * product->taps()}) > kLargestProductExtent) {
    return std::nullopt;
  }
  product->region = &region;
  product->type = type;
  const auto extents =
      std::ranges::find(region.buffers, ir::BufferRole::extents, &ir::Buffer::role);
  if (extents != region.buffers.end()) {
    product->fullness =
        1.0 * ir::value_at(product->epilogue().rows_in_use(), extents->literal.integers()) /
        product->rows();
  }
  return product;
}

bool goes_backward(const Product& product, Choices& choices) {
  constexpr double kFewestElements = 6e6;
  const double inputs = 1.0 * product.images * product.y.input * product.x.input * product.channels;
  if (inputs + 1.0 * product.rows() * product.columns < kFewestElements) return false;
  const std::string order = choices.get(kRowOrder);
  return order == "alternate" ? inputs > 1.5 * product.rows() * product.columns
                              : order == "backward";
}

Expr zero_unless(const Expr& inside, const Expr& element) {
  return ir::select(inside, element, ir::real_constant(element->type, 0));
}

}  // namespace dynotune::cuda
