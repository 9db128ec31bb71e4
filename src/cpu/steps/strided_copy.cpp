#include "cpu/steps/strided_copy.h"

#include <cstring>

#include "base/error.h"
#include "ir/transform.h"

namespace dynotune::cpu {
namespace {

/// One line of a copy. Strides are in elements.
using LineCopier = void (*)(char* to, const char* from, std::int64_t count, std::int64_t to_stride,
                            std::int64_t from_stride);

template <class Bits>
void move_line(char* to, const char* from, std::int64_t count, std::int64_t to_stride,
               std::int64_t from_stride) {
  if (to_stride == 1 && from_stride == 1) {
    std::memcpy(to, from, count * sizeof(Bits));
    return;
  }
  auto* target = reinterpret_cast<Bits*>(to);
  const auto* source = reinterpret_cast<const Bits*>(from);
  for (std::int64_t k = 0; k < count; ++k) target[k * to_stride] = source[k * from_stride];
}

template <class From, class To, To (*convert)(From)>
void cast_line(char* to, const char* from, std::int64_t count, std::int64_t to_stride,
               std::int64_t from_stride) {
  auto* target = reinterpret_cast<To*>(to);
  const auto* source = reinterpret_cast<const From*>(from);
  for (std::int64_t k = 0; k < count; ++k) target[k * to_stride] = convert(source[k * from_stride]);
}

/// Null where there is none.
LineCopier line_copier(DType from, DType to) {
  using Half = std::uint16_t;
  if (from == to) {
    const size_t size = size_of(to);
    return size == 1   ? move_line<std::uint8_t>
           : size == 2 ? move_line<std::uint16_t>
           : size == 4 ? move_line<std::uint32_t>
                       : move_line<std::uint64_t>;
  }
  if (from == DType::f32 && to == DType::f16) return cast_line<float, Half, float_to_half>;
  if (from == DType::f32 && to == DType::bf16) return cast_line<float, Half, float_to_bfloat>;
  if (from == DType::f16 && to == DType::f32) return cast_line<Half, float, half_to_float>;
  if (from == DType::bf16 && to == DType::f32) return cast_line<Half, float, bfloat_to_float>;
  return nullptr;
}

struct CopySide {
  DType type;
  std::int64_t offset;
  Shape strides;

  CopySide(const Json& json, const ir::Buffer& buffer, const Shape& shape)
      : type(buffer.type), offset(json.at("offset")), strides(json.at("strides")) {
    if (shape.empty() || strides.size() != shape.size() ||
        !View{0, offset, strides}.address(shape)->range.within(0, buffer.count - 1)) {
      fail<InputError>("a plan holds a copy that does not fit its buffers");
    }
  }
};

class CopyCall final : public Call {
 public:
  CopyCall(const Plan& plan, const Step& step, const Team& team)
      : shape_(step.parameters.at("shape").get<Shape>()),
        to_(step.parameters.at("to"), plan.buffers.at(step.arguments.at(0).buffer), shape_),
        from_(step.parameters.at("from"), plan.buffers.at(step.arguments.at(1).buffer), shape_),
        count_(element_count(shape_)),
        copy_line_(line_copier(from_.type, to_.type)),
        team_(team) {
    if (copy_line_ == nullptr) fail<InputError>("a plan holds a copy between unlike types");
  }

  void run(void* const* arguments) override {
    team_.share(count_, static_cast<double>(count_), [&](std::int64_t first, std::int64_t last) {
      copy(static_cast<char*>(arguments[0]), static_cast<const char*>(arguments[1]), first, last);
    });
  }

 private:
  void copy(char* to, const char* from, std::int64_t first, std::int64_t last) const {
    const auto to_size = static_cast<std::int64_t>(size_of(to_.type));
    const auto from_size = static_cast<std::int64_t>(size_of(from_.type));
    for (std::int64_t at = first; at < last;) {
      std::int64_t target = to_.offset;
      std::int64_t source = from_.offset;
      std::int64_t rest = at;
      for (size_t axis = shape_.size(); axis-- > 0; rest /= shape_[axis]) {
        target += rest % shape_[axis] * to_.strides[axis];
        source += rest % shape_[axis] * from_.strides[axis];
      }
      // Neighbouring lines follow without that arithmetic, which costs more than a short line.
      const std::int64_t line = shape_.back();
      const bool has_neighbours = shape_.size() > 1 && at % line == 0;
      const std::int64_t lines =
          has_neighbours ? shape_.end()[-2] - at / line % shape_.end()[-2] : 1;
      for (std::int64_t left = lines, count = line - at % line; left > 0 && at < last; --left) {
        copy_line_(to + target * to_size, from + source * from_size, std::min(count, last - at),
                   to_.strides.back(), from_.strides.back());
        at += count;
        if (!has_neighbours) break;
        target += to_.strides.end()[-2];
        source += from_.strides.end()[-2];
      }
    }
  }

  Shape shape_;
  CopySide to_;
  CopySide from_;
  std::int64_t count_;
  LineCopier copy_line_;
  Team team_;
};

}  // namespace

bool emit_if_copy(const ir::Kernel& kernel, Emitter& emitter) {
  const ir::Buffer& result = emitter.buffers()[kernel.buffer];
  const bool is_rounded = kernel.value->op == ir::Op::narrow &&
                          static_cast<DType>(kernel.value->integer) == result.type;
  const ir::Expr& read = is_rounded ? kernel.value.operand(0) : kernel.value;
  if (read->op != ir::Op::load || read->integer == kernel.buffer || kernel.steps != 1 ||
      ir::constant_value(kernel.condition) != 1.0) {
    return false;
  }
  const ir::Buffer& source = emitter.buffers()[read->integer];
  const Shape shape = kernel.domain.empty() ? Shape{1} : kernel.domain;
  const auto to = ir::as_strided(kernel.address, shape);
  const auto from = ir::as_strided(read.operand(0), shape);
  if (!to || !from || !read.operand(0)->range.within(0, source.count - 1) ||
      line_copier(source.type, result.type) == nullptr) {
    return false;
  }
  // Generated code is faster at casts and short lines, which counts where a step runs every time.
  constexpr std::int64_t kSmallCopy = 4096;
  constexpr std::int64_t kLongLine = 16;
  const bool is_fast = source.type == result.type && shape.back() >= kLongLine &&
                       to->strides.back() == 1 && from->strides.back() == 1;
  if (!result.is_constant() && !is_fast && element_count(shape) > kSmallCopy) return false;
  emitter.add({.kind = std::string(kKernelStep),
               .parameters = {{"by", "copy"},
                              {"shape", shape},
                              {"to", {{"offset", to->offset}, {"strides", to->strides}}},
                              {"from", {{"offset", from->offset}, {"strides", from->strides}}}},
               .arguments = {{kernel.buffer, true}, {static_cast<int>(read->integer)}}});
  return true;
}

std::unique_ptr<Call> make_copy_call(const Plan& plan, const Step& step, const Team& team) {
  return std::make_unique<CopyCall>(plan, step, team);
}

}  // namespace dynotune::cpu
