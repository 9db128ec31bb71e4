#include "passes/padding.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "ir/transform.h"

namespace dynotune::passes {
namespace {

using ir::Expr;

std::uint64_t all_axes(const Shape& shape) { return (std::uint64_t{1} << shape.size()) - 1; }

/// Where every element that `expr` always uses is valid. A select may discard what it loads, and so
/// may a boolean operation.
Expr reads_valid(const Expr& expr, const Stages& stages) {
  Expr valid = ir::always();
  std::unordered_set<ir::ExprId> seen;
  const std::function<void(const Expr&)> search = [&](const Expr& part) {
    if (!part->has_load || !seen.insert(part->id).second) return;
    if (part->op == ir::Op::select) return search(part.operand(0));
    if (part->op == ir::Op::bit_and || part->op == ir::Op::bit_or) return;
    if (part->op == ir::Op::load && part->integer >= 0)
      valid = valid && ir::substitute(stages[part->integer].valid, part->operands);
    for (const Expr& operand : part->operands) search(operand);
  };
  search(expr);
  return valid;
}

Expr heavy_reads_valid(const Stage& stage, const Stages& stages) {
  const auto operand = [&](size_t position, std::uint64_t axes) {
    return ir::conjuncts_over(reads_valid(stage.operands[position].element, stages), axes);
  };
  const std::uint64_t axes = all_axes(stage.shape);
  const std::uint64_t last = (axes + 1) / 2;
  return stage.operation->visit(
      [&](const ir::MatMul&) { return operand(0, axes & ~last) && operand(1, axes & ~(last / 2)); },
      [&](const ir::Conv&) { return operand(0, 1); },
      [&](const ir::Attention&) { return operand(0, axes & ~last); });
}

}  // namespace

void find_padding(Stages& stages) {
  for (Stage& stage : stages) {
    if (stage.kind != Stage::Kind::computed || stage.is_constant || stage.update) continue;
    const Expr inferred =
        stage.is_heavy() ? heavy_reads_valid(stage, stages) : reads_valid(stage.value, stages);
    stage.valid = ir::both(stage.valid, ir::conjuncts_over(inferred, all_axes(stage.shape)));
  }
}

void bind_extents(Program& program) {
  if (program.extents.empty()) return;
  std::vector<std::int64_t> typical;
  typical.reserve(program.extents.size());
  for (const ir::Extent& extent : program.extents) typical.push_back(extent.typical);
  const ir::Buffer sizes{
      .role = ir::Buffer::Role::extents,
      .type = DType::i32,
      .count = std::ssize(typical),
      .literal = Tensor::of_integers(DType::i32, {std::ssize(typical)}, typical)};
  program.buffers.push_back(sizes);
  std::map<int, Expr> true_counts;
  for (const Port& port : program.inputs) {
    const Expr count =
        std::accumulate(port.sizes.begin(), port.sizes.end(), Expr(1), std::multiplies());
    if (count->has_extent && program.buffers[port.buffer].role == ir::Buffer::Role::input)
      true_counts[port.buffer] = count;
  }
  for (PlacedRegion& placed : program.regions) {
    const auto own = static_cast<int>(placed.buffers.size());
    bool needs_them = false;
    const auto bound = [&](const Expr& expr) {
      if (!expr->has_extent) return expr;
      needs_them = true;
      return ir::rewrite(expr, [&](const Expr& part) {
        return part->op == ir::Op::extent ? ir::extent(ir::slot_of(part), part->range, own) : part;
      });
    };
    placed.region.transform(bound);
    for (size_t number = 0; number < placed.buffers.size(); ++number) {
      const auto count = true_counts.find(placed.buffers[number]);
      if (count != true_counts.end())
        placed.region.buffers[number].true_count = bound(count->second);
    }
    if (!needs_them) continue;
    placed.buffers.push_back(static_cast<int>(program.buffers.size()) - 1);
    placed.region.buffers.push_back(sizes);
  }
}

}  // namespace dynotune::passes
