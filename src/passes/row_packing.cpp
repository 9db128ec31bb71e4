// Element (sequence, token, k) of a packed buffer lies at (sequence * length + token) * width + k,
// with the true length. A product that reads it counts its rows the same way, and its other loads
// and stores find their sequence and token by division.
#include <algorithm>

#include "ir/transform.h"
#include "passes/padding.h"
#include "passes/region_tools.h"

namespace dynotune::passes {
namespace {

using ir::Expr;

struct Packing {
  std::int64_t width = 0;
  /// The most tokens in a sequence.
  std::int64_t room = 0;
  Expr length;

  Expr sequence_at(const Expr& address) const { return ir::floor_div(address, width * room); }
  Expr token_at(const Expr& address) const {
    return ir::floor_mod(ir::floor_div(address, width), room);
  }
  bool equals(const Packing& other) const {
    return width == other.width && room == other.room && length.same_as(other.length);
  }
};

/// A product's row, counted without padding.
struct PackedRow {
  Expr row;
  Expr sequence;
  Expr token;
  Expr length;
};

/// The packing of its left operand that would leave a product no gaps between its rows.
std::optional<Packing> wanted_by(const Region& region) {
  if (region.as<ir::MatMul>() == nullptr || region.kernel.domain.size() != 2) return {};
  const Operand& left = region.operands[0];
  if (left.element->op != ir::Op::load) return {};
  const auto view = ir::as_strided(left.element.operand(0), left.shape);
  if (!view || view->offset != 0 || view->strides != Shape{left.shape[1], 1}) return {};
  for (const Expr& test : ir::conjuncts_of(region.kernel.condition)) {
    const auto bound = ir::SizeLimit::of(test);
    if (bound && bound->position->op == ir::Op::floor_mod &&
        bound->position.operand(0).same_as(ir::variable(0, left.shape[0])) &&
        left.shape[0] % bound->position->integer == 0 &&
        bound->limit->range.within(1, bound->position->integer)) {
      return Packing{left.shape[1], bound->position->integer, bound->limit};
    }
  }
  return {};
}

/// A store into the padding would land on the next sequence.
bool spares_padding(const Program& program, int buffer, const Packing& packing) {
  for (const PlacedRegion& placed : program.regions) {
    if (std::ranges::count(placed.buffers, buffer) == 0) continue;
    for (const ir::Store& store : placed.region.kernel.stores()) {
      const Expr is_token = packing.token_at(store.address) < packing.length;
      if (placed.buffers[store.buffer] == buffer &&
          std::ranges::none_of(ir::conjuncts_of(store.condition),
                               [&](const Expr& test) { return test.same_as(is_token); })) {
        return false;
      }
    }
  }
  return program.buffers[buffer].role == ir::Buffer::Role::scratch &&
         !program.aliases.contains(buffer);
}

PackedRow count_rows_packed(Region& region, const Packing& packing) {
  ir::Kernel& kernel = region.kernel;
  const Expr row = ir::variable(0, kernel.domain[0]);
  const Expr each_sequence = ir::variable(0, kernel.domain[0] / packing.room);
  const Expr sequences = ir::count_in_use(
      ir::substitute(kernel.condition, row, each_sequence * packing.room), each_sequence);
  const Expr is_token = ir::floor_mod(row, packing.room) < packing.length;
  const Expr is_sequence = ir::floor_div(row, packing.room) < sequences;
  kernel.condition = ir::conjuncts_where(kernel.condition, [&](const Expr& test) {
    return !test.same_as(is_token) && !test.same_as(is_sequence);
  });

  const ir::Index at = ir::dense_index(row, {kernel.domain[0] / packing.room, packing.length});
  // The right operand's first variable is not the row.
  const Expr right = region.operands[1].element;
  region.transform(
      [&](const Expr& expr) { return ir::substitute(expr, row, at[0] * packing.room + at[1]); });
  region.operands[1].element = right;
  kernel.condition = ir::both(kernel.condition, row < sequences * packing.length);
  return {row, at[0], at[1], packing.length};
}

void readdress(PlacedRegion& placed, const std::map<int, Packing>& packings,
               const std::optional<PackedRow>& own_row) {
  const auto packed = [&](std::int64_t buffer, const Expr& address) {
    const auto found = buffer < 0 ? packings.end() : packings.find(placed.buffers[buffer]);
    if (found == packings.end()) return address;
    const Packing& packing = found->second;
    const Expr sequence = packing.sequence_at(address);
    const Expr token = packing.token_at(address);
    const bool is_own_row = own_row && sequence.same_as(own_row->sequence) &&
                            token.same_as(own_row->token) &&
                            packing.length.same_as(own_row->length);
    return (is_own_row ? own_row->row : sequence * packing.length + token) * packing.width +
           ir::floor_mod(address, packing.width);
  };
  ir::Kernel& kernel = placed.region.kernel;
  placed.region.transform([&](const Expr& expr) {
    return ir::replace_loads(expr, [&](const Expr& load) {
      if (load->integer < 0) return load;
      return ir::load(static_cast<int>(load->integer), load->type,
                      {packed(load->integer, load.operand(0))});
    });
  });
  kernel.address = packed(kernel.buffer, kernel.address);
  for (ir::Store& store : kernel.further_stores)
    store.address = packed(store.buffer, store.address);
}

}  // namespace

void pack_rows(Program& program) {
  if (program.extents.empty()) return;
  std::map<int, Packing> packings;
  std::vector<std::optional<Packing>> products(program.regions.size());
  for (size_t number = 0; number < products.size(); ++number) {
    const PlacedRegion& placed = program.regions[number];
    const std::optional<Packing> wanted = wanted_by(placed.region);
    if (!wanted) continue;
    const int buffer = placed.buffers[placed.region.operands[0].element->integer];
    if (spares_padding(program, buffer, *wanted) &&
        packings.try_emplace(buffer, *wanted).first->second.equals(*wanted)) {
      products[number] = wanted;
    }
  }
  for (const PlacedRegion& placed : program.regions) {
    const auto& sums = placed.region.band_sums;
    const auto found = packings.find(written_by(placed));
    if (!sums || found == packings.end()) continue;
    Packing& of_sums = packings[placed.buffers[sums->buffer]] = found->second;
    of_sums.width = of_sums.width / BandSums::kWidth * sums->kinds();
  }
  for (size_t number = 0; number < products.size() && !packings.empty(); ++number) {
    PlacedRegion& placed = program.regions[number];
    std::optional<PackedRow> own_row;
    if (products[number]) own_row = count_rows_packed(placed.region, *products[number]);
    readdress(placed, packings, own_row);
  }
}

}  // namespace dynotune::passes
