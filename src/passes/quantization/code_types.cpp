#include "ir/codes.h"
#include "ir/transform.h"
#include "passes/quantization/decoding.h"
#include "passes/quantization/passes.h"

namespace dynotune::passes {

Replacements choose_code_types(ir::Graph& graph) {
  Replacements replacements;
  for (int number = 0, count = graph.size(); number < count; ++number) {
    const auto value = static_cast<ir::Value>(number);
    const DType type = graph.type(value);
    if (!ir::is_code(type) || graph[value].as<ir::Map>() == nullptr || graph[value].is_constant)
      continue;
    const auto real = ir::real_behind(body_at(graph, value, {}));
    if (!real || (*real)->op != ir::Op::add) continue;
    const auto zero = ir::constant_value(real->operand(1));
    if (!zero || (type == DType::u8 && *zero != 128)) continue;

    const ir::Node node = graph[value];
    const DType other = other_code_type(type);
    const ir::Expr moved = real->operand(0) + (other == DType::u8 ? *zero + 128 : 0);
    graph.set_origins(node.origins);
    const ir::Value stored = graph.map(
        other, node.shape,
        [&](const ir::Index&) {
          return ir::nearest_code(moved->op == ir::Op::round ? moved.operand(0) : moved, other);
        },
        node.valid);
    replacements[value] = graph.map(
        type, node.shape, [&](const ir::Index& at) { return flipped_code(graph.at(stored, at)); },
        node.valid);
  }
  return replacements;
}

}  // namespace dynotune::passes
