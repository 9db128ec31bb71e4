#include "cuda/tensor_core/run_code.h"

#include <algorithm>

#include "ir/codes.h"
#include "ir/graph.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

using ir::Expr;
using ir::Op;

/// Beyond this, constants are fetched with each row: a Column is copied to shared memory per warp.
constexpr int kMostColumnRegisters = 24;

bool is_vector_load(const Expr& expr, const RunSpace& space,
                    const std::vector<ir::Buffer>& buffers) {
  const auto access = GuardedLoad::of(expr);
  if (!access || access->condition.depends_on(space.lane())) return false;
  const ir::Buffer& buffer = buffers[access->load->integer];
  const Expr& address = access->load.operand(0);
  const Expr first = address - space.lane();
  const std::int64_t unit = std::min<std::int64_t>(space.lanes, 16 / size_of(buffer.type));
  return size_of(buffer.type) <= 4 && buffer.type != DType::boolean &&
         space.lanes * size_of(buffer.type) >= 4 && !address->has_load &&
         !first.depends_on(space.lane()) && ir::alignment_of(first, unit) == unit &&
         (address->range.within(0, buffer.readable()->range.low - 1) ||
          (ir::alignment_of(buffer.readable(), space.lanes) == space.lanes &&
           ir::alignment_of(first, space.lanes) == space.lanes));
}

int instructions_in(const std::vector<Expr>& roots,
                    const std::function<bool(const Expr&)>& is_free) {
  int count = 0;
  ir::visit(roots, [&](const Expr& expr) {
    if (expr->is_index || !expr->has_load || is_accumulator(expr) || is_free(expr)) return;
    const bool is_function = ir::kind_of(expr->op) == ir::OpKind::function;
    // Rounding, both limits and the conversion are one instruction.
    count += is_function ? 8 : ir::real_behind(expr) ? -2 : 1;
  });
  return count;
}

}  // namespace

Expr is_before(const Expr& place, std::int64_t count, int lanes) {
  const std::int64_t together = ir::alignment_of(count, lanes);
  return ir::floor_div(place, together) < count / together;
}

RunCode::RunCode(const RunSpace& space, const Expr& value, DType result_type,
                 const std::vector<ir::Buffer>& buffers)
    : space_(space), value_(by_lanes(value)), result_type_(result_type) {
  find_parts(value_, buffers);
}

Expr RunCode::by_lanes(const Expr& value) const {
  return ir::replace_loads(value, [&](const Expr& load) {
    if (!is_accumulator(load)) return load;
    const Expr column = is_neighbour(load) ? load.operand(0) : space_.column();
    return ir::load(ir::kAccumulator, load->type, {column - space_.run() * space_.lanes});
  });
}

RunCode RunCode::storing(const RunSpace& space, const ir::Kernel& kernel, const ir::Index& point,
                         const std::vector<ir::Buffer>& buffers) {
  RunCode code(space, ir::substitute(kernel.value, point), buffers[kernel.buffer].type, buffers);
  const Expr is_inside = is_before(space.column(), space.columns, space.lanes);
  code.returns_values_ = false;
  code.stored_bytes_ = 0;
  for (const auto& [buffer, address, value, condition] : kernel.stores()) {
    const ir::Store store{buffer, ir::substitute(address, point),
                          code.by_lanes(ir::substitute(value, point)),
                          ir::substitute(condition, point) && is_inside};
    if (!code.stores_.empty()) code.find_parts(store.value, buffers);
    code.stores_.push_back({store, buffers[buffer].type});
    code.stored_bytes_ +=
        1.0 * size_of(buffers[buffer].type) * code.lanes_of(store.address).size() / space.lanes;
  }
  if (ir::reads_neighbours(kernel.value)) {
    std::vector<Expr> results;
    for (const RunStore& each : code.stores_)
      std::ranges::copy(code.lanes_of(each.store.value), std::back_inserter(results));
    const auto is_fetched = std::not_fn(ir::reads_accumulator);
    code.shared_instructions_ = instructions_in(results, is_fetched) / space.lanes;
  }
  code.add_count("rows_in_use", code.rows_in_use());
  return code;
}

Expr RunCode::rows_in_use() const {
  return ir::max(ir::count_in_use(stores_[0].store.condition, space_.row()), 1);
}

Expr RunCode::is_head_in_use() const {
  return ir::conjuncts_over(stores_[0].store.condition, space_.head()->free_variables);
}

RunCode RunCode::mapping(const RunSpace& space, const Expr& value,
                         const std::vector<ir::Buffer>& buffers) {
  return {space, value, DType::f32, buffers};
}

RunCode RunCode::packing(const RunSpace& space, const Expr& value, DType type,
                         const std::vector<ir::Buffer>& buffers) {
  RunCode code(space, value, type, buffers);
  code.packs_ = true;
  return code;
}

void RunCode::find_parts(const Expr& root, const std::vector<ir::Buffer>& buffers) {
  std::set<ir::ExprId> seen;
  for (const Part& part : parts_) seen.insert(part.expr->id);
  const std::function<void(const Expr&)> search = [&](const Expr& expr) {
    if (!expr->has_load || is_accumulator(expr) || !seen.insert(expr->id).second) return;
    const std::vector<Expr> loads = ir::loads_in({expr});
    const bool is_vector = is_vector_load(expr, space_, buffers);
    const bool is_by_row = space_.has_quads && expr->reduce_depth == 1;
    if (is_by_row && !expr.depends_on(space_.run()) && !expr.depends_on(space_.lane()))
      return parts_.push_back({.expr = expr, .lanes = {expr}, .is_row = true});
    const bool holds_more =
        (is_by_row && expr->op != Op::reduce) || std::ranges::any_of(loads, [&](const Expr& load) {
          if (is_accumulator(load)) return true;
          const bool holds_bits = load->type == DType::u32 && expr.depends_on(space_.lane()) &&
                                  !load.depends_on(space_.lane());
          return expr->reduce_depth == 0 &&
                 (holds_bits || (!GuardedLoad::of(expr) && is_vector_load(load, space_, buffers)));
        });
    if (holds_more) {
      if (expr->op == Op::reduce) return;
      for (const Expr& operand : expr->operands) search(operand);
      return;
    }
    Part part{expr, lanes_of(expr)};
    if (is_vector) part.vector_of = buffers[GuardedLoad::of(expr)->load->integer];
    part.is_column = (size_of(expr->type) == 4 || expr->type == DType::boolean) &&
                     !expr.depends_on(space_.row()) &&
                     registers(true) + words_of(part) <= kMostColumnRegisters &&
                     std::ranges::all_of(loads, [&](const Expr& load) {
                       return !space_.early_columns || buffers[load->integer].is_constant();
                     });
    parts_.push_back(part);
  };
  search(root);
}

Expr RunCode::at_lane(const Expr& expr, int lane) const {
  return ir::substitute(expr, space_.lane(), lane);
}

std::vector<Expr> RunCode::lanes_of(const Expr& expr) const {
  if (!expr.depends_on(space_.lane())) return {expr};
  std::vector<Expr> lanes;
  for (int lane = 0; lane < space_.lanes; ++lane) {
    const Expr own = at_lane(expr, lane);
    if (std::ranges::none_of(lanes, [&](const Expr& each) { return each.same_as(own); }))
      lanes.push_back(own);
  }
  return lanes;
}

int RunCode::words_of(const Part& part) const {
  if (part.vector_of) return space_.lanes * static_cast<int>(size_of(part.vector_of->type)) / 4;
  return static_cast<int>(part.lanes.size());
}

int RunCode::registers(bool of_column) const {
  int count = 0;
  for (const Part& part : parts_) count += part.is_column == of_column ? words_of(part) : 0;
  return count;
}

int RunCode::fetched_loads() const {
  int count = 0;
  for (const Part& part : parts_) {
    if (!part.is_column && !part.is_row)
      count += static_cast<int>(ceil_div(words_of(part), part.vector_of ? 4 : 1));
  }
  return count;
}

int RunCode::instructions() const {
  if (packs_ && GuardedLoad::of(value_)) return 0;
  if (shared_instructions_) return *shared_instructions_;
  const int count = instructions_in({value_}, [&](const Expr& expr) {
    return space_.has_quads && !expr.depends_on(space_.lane()) && value_->reduce_depth > 0;
  });
  return count + (band_sums_ ? band_sums_->kinds() + 1 : 0);
}

}  // namespace dynotune::cuda
