#pragma once

#include "plan/emitter.h"

namespace dynotune::cpu {

/// The operand's element, rounded to the type that it is multiplied in.
ir::Expr rounded_element(const Operand& operand, const std::vector<ir::Buffer>& buffers);

/// The operand in float32: where it lies if it is a strided view that `fits`, else a dense copy
/// laid out in `order`.
View float_view(const Operand& operand, const std::vector<int>& order,
                const std::function<bool(const View&)>& fits, Emitter& emitter);

/// A convolution's input in float32, channels last, as `padded`: it starts `before` the real one
/// on each spatial axis, with zeros around that.
View padded_input(const Operand& input, const Shape& before, const Shape& padded, Emitter& emitter);

/// As above, with the convolution's own padding.
View padded_input(const Operand& input, const ir::Conv& conv, Emitter& emitter);

/// A matmul's or a convolution's left codes, padded, with each group's channels adjoining and
/// filled up to whole lanes of `together`. The view counts in lanes.
View codes_in_lanes(const Region& region, int together, Emitter& emitter);

/// Four codes in a lane must be unsigned, so signed ones get this added.
inline constexpr int kCodeShift = 128;
inline bool shifts_codes(const Region& region, int together) {
  return together == 4 && region.operands[0].type == DType::i8;
}

inline ir::Expr load_float(const View& view, const ir::Index& index) {
  return ir::load(view.buffer, DType::f32, {ir::dot(index, view.strides) + view.offset});
}

}  // namespace dynotune::cpu
