#include "codegen/source_writer.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/error.h"
#include "codegen/spelling.h"
#include "ir/codes.h"
#include "ir/early_exit.h"
#include "ir/transform.h"

namespace dynotune::codegen {

using ir::Expr;
using ir::Op;

SourceWriter::SourceWriter(const std::vector<ir::Buffer>& buffers, WriterOptions options)
    : buffers_(buffers), options_(std::move(options)) {}

void SourceWriter::bind(const Expr& expr, std::string text) {
  if (expr->op == Op::constant) return;
  scopes_.back().names[expr->id] = std::move(text);
  if (expr->op == Op::variable) scopes_.back().bound_variables |= expr->free_variables;
}

void SourceWriter::expect(const std::vector<Expr>& roots) {
  std::unordered_set<ir::ExprId> seen;
  const std::function<void(const Expr&)> search = [&](const Expr& part) {
    if (!seen.insert(part->id).second) return;
    if (const auto access = Access::of(part)) {
      search(access->address);
      search(access->condition);
      expected_offsets_[access->family()].insert(access->offset());
      expected_loads_.push_back(part);
      return;
    }
    for (const Expr& operand : part->operands) search(operand);
    if (part->op == Op::reduce) expected_reductions_.push_back(part);
  };
  for (const Expr& root : roots) search(root);
}

void SourceWriter::expect(const std::vector<Store>& stores) {
  std::vector<Expr> roots;
  for (const Store& store : stores) {
    roots.insert(roots.end(), {store.address, store.value, store.condition});
  }
  expect(roots);
}

const std::string* SourceWriter::known(const ir::ExprId& id) const {
  for (const Scope& scope : scopes_ | std::views::reverse) {
    if (const auto found = scope.names.find(id); found != scope.names.end()) return &found->second;
  }
  return nullptr;
}

std::string SourceWriter::value(const Expr& expr) {
  if (expr->op == Op::constant) return spell_constant(expr);
  if (const std::string* name = known(expr->id)) return *name;
  std::string name = print(expr);
  scopes_.back().names[expr->id] = name;
  return name;
}

std::string SourceWriter::print(const Expr& expr) {
  if (const auto access = Access::of(expr)) return print_load(*access, expr);
  ensure(expr->op != Op::variable && expr->op != Op::load,
         "variables and accumulators to be bound");
  if (expr->op == Op::extent) {
    return declare(
        "int", fmt::format("{}[{}]", pointer(static_cast<int>(expr->integer)), ir::slot_of(expr)));
  }
  if (expr->op == Op::reduce) return print_reduction(expr);
  if (const auto real = ir::real_behind(expr))
    return declare(value_type(expr), fmt::format("to_{}({})", name_of(expr->type), value(*real)));
  if (ir::is_converted_code(expr)) {
    const Expr& code = expr.operand(0);
    if (const auto real = ir::real_behind(code))
      return declare("float", fmt::format("rounded_to_{}({})", name_of(code->type), value(*real)));
    // A vector load binds the float too.
    value(code);
    if (const std::string* text = known(expr->id)) return *text;
  }
  std::vector<std::string> operands;
  for (const Expr& operand : expr->operands) operands.push_back(value(operand));
  if (expr->op != Op::across_threads) {
    return declare(value_type(expr), spell_operation(expr, operands, options_.approximations));
  }
  return declare(
      value_type(expr),
      fmt::format("across_threads<{0}, {1}>({2}, []({3} a, {3} b) -> {3} {{ return {4}; }})",
                  next_name_, options_.sharing, operands[0], value_type(expr),
                  spell_combination(ir::combiner_of(expr), expr->type, "a", "b")));
}

std::string SourceWriter::print_reduction(const Expr& reduction) {
  const Expr& position = reduction.operand(0);
  std::vector<Expr> group{reduction};
  for (const Expr& other : expected_reductions_) {
    if (other.operand(0).same_as(position) && !other.same_as(reduction) &&
        other->free_variables == reduction->free_variables && known(other->id) == nullptr) {
      group.push_back(other);
    }
  }
  std::vector<std::string> totals;
  for (const Expr& member : group) {
    for (const Expr& invariant : ir::invariants_of(member)) {
      // Sums of indices are left to the compiler, which folds them into addresses.
      if (invariant->reduce_depth > 0 || !invariant->is_index) value(invariant);
    }
  }
  for (const Expr& member : group) {
    totals.push_back(fmt::format("r{}", next_name_++));
    line(fmt::format("{} {} = {};", value_type(member), totals.back(),
                     spell_constant(ir::identity_of(ir::combiner_of(member), member->type))));
  }
  const std::string counter = fmt::format("k{}", next_name_++);
  const std::int64_t extent = ir::extent_of(reduction);
  const auto in_use = group.size() == 1 ? ir::terms_in_use(reduction) : std::nullopt;
  const std::string end = in_use ? value(min(*in_use, extent)) : std::to_string(extent);
  if (options_.cuda) line(reduction->reduce_depth == 1 ? "#pragma unroll 4" : "#pragma unroll 1");
  open(fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1})", value_type(position), counter, end));
  bind(position, counter);
  for (size_t k = 0; k < group.size(); ++k) {
    const std::string term = value(group[k].operand(1));
    line(
        fmt::format("{} = {};", totals[k],
                    spell_combination(ir::combiner_of(group[k]), group[k]->type, totals[k], term)));
  }
  close();
  for (size_t k = 0; k < group.size(); ++k) bind(group[k], totals[k]);
  return totals[0];
}

void SourceWriter::load_early(const std::function<bool(const Expr&)>& wanted) {
  std::uint64_t bound = 0;
  for (const Scope& scope : scopes_) bound |= scope.bound_variables;
  for (const Expr& expected : expected_loads_) {
    const Access access = *Access::of(expected);
    const bool is_ready = (expected->free_variables & ~bound) == 0 && !access.address->has_load &&
                          !access.condition->has_load;
    if (is_ready && wanted(expected->op == Op::load ? expected : expected.operand(1)))
      value(expected);
  }
}

std::string SourceWriter::declare(std::string_view type, const std::string& text) {
  std::string name = fmt::format("v{}", next_name_++);
  line(fmt::format("const {} {} = {};", type, name, text));
  return name;
}

void SourceWriter::line(const std::string& text) {
  text_.append(2 * scopes_.size(), ' ');
  text_ += text;
  text_ += '\n';
}

void SourceWriter::open(const std::string& header) {
  line(header + " {");
  scopes_.emplace_back();
}

void SourceWriter::close(const std::string& after) {
  scopes_.pop_back();
  line("}" + after);
}

std::string SourceWriter::pointer(int buffer, bool written) {
  auto found = std::ranges::find(arguments_, buffer, &ir::Argument::buffer);
  if (found == arguments_.end()) found = arguments_.insert(found, {buffer});
  found->written |= written;
  return fmt::format("b{}", found - arguments_.begin());
}

std::string SourceWriter::parameter_list() const {
  std::vector<std::string> parameters;
  for (const auto& [buffer, written] : arguments_) {
    // On a GPU, __restrict__ lets a load move above the wait for the kernel before.
    const bool restricted = !options_.cuda || buffers_[buffer].is_constant() ||
                            buffers_[buffer].role == ir::Buffer::Role::extents;
    parameters.push_back(fmt::format("{}{}* {}b{}", written ? "" : "const ",
                                     storage_type(buffers_[buffer].type),
                                     restricted ? "__restrict__ " : "", parameters.size()));
  }
  return fmt::format("{}", fmt::join(parameters, ", "));
}

}  // namespace dynotune::codegen
