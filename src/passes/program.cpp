#include "passes/program.h"

#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "ir/meaning.h"
#include "ir/transform.h"

namespace dynotune {

std::string_view name_of(Precision precision) {
  return std::array{"fp32", "tf32", "fp16", "bf16", "fp8"}[static_cast<size_t>(precision)];
}

DType operand_type(Precision precision) {
  return std::array{DType::f32, DType::f32, DType::f16, DType::bf16,
                    DType::f8e4m3}[static_cast<size_t>(precision)];
}

ir::Kernel Region::as_loop() const {
  if (as<Loop>() != nullptr) return kernel;
  const auto read = [&](int position, const ir::Index& index) {
    return ir::substitute(operands[position].element, index);
  };
  const Shape& first = operands[0].shape;
  const Shape& second = operands[1].shape;
  if (as<ir::MatMul>() != nullptr) return epilogue_of(ir::matmul_element(first, second, read));
  if (const auto* conv = as<ir::Conv>()) {
    return epilogue_of(ir::conv_element(*conv, first, second, read));
  }
  return epilogue_of(
      ir::attention_element(*as<ir::Attention>(), {first, second, operands[2].shape}, read));
}

ir::Kernel Region::epilogue_of(const ir::Expr& result) const {
  ir::Kernel finished = kernel;
  finished.value = ir::replace_loads(kernel.value, [&](const ir::Expr& load) {
    return load->integer == ir::kAccumulator ? result : load;
  });
  return finished;
}

double Region::flops() const {
  if (as<Loop>() != nullptr) return 0;
  const auto results = static_cast<double>(element_count(kernel.domain));
  if (as<ir::MatMul>() != nullptr) return 2 * results * operands[0].shape.back();
  const Shape& second = operands[1].shape;
  if (as<ir::Conv>() != nullptr) return 2 * results * element_count(second) / second[0];
  return 2 * (results + element_count(operands[0].shape)) * second[2];
}

std::string Region::signature() const {
  std::string text = fmt::format("{} {} {} {} {}", operation.index(), name_of(precision),
                                 kernel.domain, kernel.steps, kernel.buffer);
  std::vector<ir::Expr> parts{kernel.address, kernel.value, kernel.condition};
  for (const Operand& operand : operands) {
    text += fmt::format(" {} {}", operand.shape, name_of(operand.type));
    parts.push_back(operand.element);
  }
  if (const auto* conv = as<ir::Conv>()) {
    text += fmt::format(" {} {} {} {} {}", conv->strides, conv->dilations, conv->pads_before,
                        conv->pads_after, conv->groups);
  }
  if (const auto* attention = as<ir::Attention>()) {
    text += attention->zero_masked_rows ? " zero" : " nan";
    parts.push_back(attention->score);
  }
  if (kernel.second) parts.push_back(kernel.second->value);
  for (const ir::Expr& part : parts) text += fmt::format(" {:x}.{:x}", part->id.high, part->id.low);
  for (const ir::Buffer& buffer : buffers) {
    text +=
        fmt::format(" {} {} {}", static_cast<int>(buffer.role), name_of(buffer.type), buffer.count);
  }
  return content_hash(text);
}

std::string Region::summary() const {
  if (as<Loop>() != nullptr) {
    const char* kind = kernel.steps > 1                 ? "scan"
                       : kernel.value->reduce_depth > 0 ? "reduce"
                                                        : "map";
    return fmt::format("{} {}", kind, to_string(kernel.domain));
  }
  const char* kind = as<ir::MatMul>() ? "matmul" : as<ir::Conv>() ? "conv" : "attention";
  return fmt::format("{} {} by {}", kind, to_string(operands[0].shape),
                     to_string(operands[1].shape));
}

}  // namespace dynotune
