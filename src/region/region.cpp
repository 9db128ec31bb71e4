#include "region/region.h"

#include "base/error.h"
#include "ir/sort.h"
#include "ir/transform.h"
#include "region/custom_region.h"

namespace dynotune {

ir::OperandShapes shapes_of(const std::vector<Operand>& operands) {
  ir::OperandShapes shapes;
  shapes.reserve(operands.size());
  for (const Operand& operand : operands) shapes.push_back(operand.shape);
  return shapes;
}

std::vector<int> written_parts(const Aliases& aliases, int buffer) {
  const auto alias = aliases.find(buffer);
  return alias == aliases.end() || alias->second.parts.empty() ? std::vector{buffer}
                                                               : alias->second.parts;
}

void Region::transform(const std::function<ir::Expr(const ir::Expr&)>& change) {
  const auto change_store = [&](auto& store) {
    for (ir::Expr* expr : {&store.address, &store.value, &store.condition}) *expr = change(*expr);
  };
  for (Operand& operand : operands) operand.element = change(operand.element);
  if (operation) operation->transform(change);
  change_store(kernel);
  for (ir::Store& store : kernel.further_stores) change_store(store);
  for (ir::Kernel& prelude : preludes) change_store(prelude);
}

ir::OperandReader Region::reader() const {
  return [this](int position, const ir::Index& index) {
    return ir::substitute(operands[position].element, index);
  };
}

ir::Kernel Region::as_loop() const {
  return operation ? epilogue_of(operation->element(shapes_of(operands), reader())) : kernel;
}

ir::Kernel Region::epilogue_of(const ir::Expr& result) const {
  const auto with_neighbours = [&](const ir::Expr& value) {
    return ir::replace_loads(value, [&](const ir::Expr& load) {
      if (!is_neighbour(load)) return load;
      return cast(ir::substitute(result, ir::variable(1, kernel.domain[1]), load.operand(0)),
                  load->type);
    });
  };
  ir::Kernel finished = kernel;
  for (ir::Store& store : finished.further_stores) store.value = with_neighbours(store.value);
  finished.value = ir::rewrite(with_neighbours(kernel.value), [&](const ir::Expr& part) {
    if (is_accumulator(part)) return cast(result, part->type);
    // A sum of codes that was made in float32 need not pass through int32.
    const bool is_round_trip = part->op == ir::Op::cast && part->type == result->type &&
                               part.operand(0).same_as(cast(result, DType::i32));
    return is_round_trip ? result : part;
  });
  return finished;
}

ir::Kernel Region::band_summing() const {
  const ir::Buffer& result = buffers[kernel.buffer];
  const Shape domain{result.count / BandSums::kWidth, band_sums.value().kinds()};
  const ir::Index at = ir::axis_variables(domain);
  const ir::Expr sum = ir::reduce(ir::Op::add, BandSums::kWidth, [&](const ir::Expr& k) {
    const ir::Expr element = ir::load(kernel.buffer, result.type, {at[0] * BandSums::kWidth + k});
    return select(at[1] < 1, element * element, element);
  });
  return {.domain = domain,
          .buffer = band_sums.value().buffer,
          .address = ir::flatten(at, domain),
          .value = sum};
}

double Region::flops() const { return operation ? operation->flops(shapes_of(operands)) : 0; }

std::string Region::summary() const {
  if (custom)
    return fmt::format("{} {}", custom->call->op, to_string(custom->call->inputs[0].shape));
  if (operation) {
    return fmt::format("{} {} by {}", operation->name(), to_string(operands[0].shape),
                       to_string(operands[1].shape));
  }
  if (ir::Sort::of(kernel)) return "sort " + to_string(kernel.domain);
  const char* kind = kernel.steps > 1 ? "scan" : kernel.value->reduce_depth > 0 ? "reduce" : "map";
  return fmt::format("{} {}", kind, to_string(kernel.domain));
}

}  // namespace dynotune
