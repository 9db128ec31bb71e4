#include "cpu/products/packing.h"

#include "ir/transform.h"

namespace dynotune::cpu {
namespace {

using ir::Expr;

int pack_plain(const Product& product, int panel, Emitter& emitter) {
  const ProductSize& size = product.size;
  Shape shape{size.batches, ceil_div(size.columns, panel), size.depth, panel};
  if (product.has_codes()) shape.push_back(product.together);
  const ir::Index at = ir::axis_variables(shape);
  const Expr column = at[1] * panel + at[3];
  const Expr depth = product.has_codes() ? at[2] * product.together + at[4] : at[2];
  const Expr element = product.right(at[0], depth, ir::min(column, size.columns - 1));
  return emitter
      .materialize(product.right_type, shape, ir::select(column < size.columns, element, 0), {},
                   needs_columns_from(product, at[0], at[1] * panel))
      .buffer;
}

}  // namespace

PackedRight::PackedRight(const Product& product, int panel, Emitter& emitter) {
  const ProductSize& size = product.size;
  if (!product.encoding) {
    weights = pack_plain(product, panel, emitter);
    panel_weights = size.depth * panel;
    return;
  }
  const Encoding& encoding = *product.encoding;
  const auto shape_with = [&](std::int64_t per_span) {
    return Shape{ceil_div(size.columns, panel), size.depth / encoding.span(), per_span, panel};
  };
  const ir::Index at = ir::axis_variables(shape_with(4));
  const auto in_span = [&](const Expr& part, const Expr& within) {
    return ir::substitute(
        part, {at[1] * encoding.span() + within, ir::min(at[0] * panel + at[3], size.columns - 1)});
  };
  const int codes = 32 / encoding.bits;
  Expr word = ir::integer_constant(DType::u32, 0);
  for (int k = 0; k < codes; ++k) {
    const Expr code = cast(in_span(encoding.code, at[2] * codes + k), DType::u32);
    word = word || ir::binary(ir::Op::shift_left, code, k * encoding.bits);
  }
  weights = emitter.materialize(DType::u32, shape_with(4), word).buffer;
  panel_weights = size.depth / codes * panel;

  const Shape shape = shape_with(encoding.has_fixed_zero() ? 1 : 2);
  const Expr scale = in_span(encoding.scale, 0);
  factors = emitter
                .materialize(DType::f32, shape,
                             select(ir::variable(2, shape[2]) < 1, scale,
                                    -in_span(encoding.zero, 0) * scale))
                .buffer;
  panel_factors = element_count(shape) / shape[0];
}

}  // namespace dynotune::cpu
