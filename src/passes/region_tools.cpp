#include "passes/region_tools.h"

#include <algorithm>

#include "ir/transform.h"

namespace dynotune::passes {

std::set<int> all_written_by(const PlacedRegion& placed) {
  std::set<int> written{written_by(placed)};
  for (const ir::Store& store : placed.region.kernel.further_stores)
    written.insert(placed.buffers[store.buffer]);
  return written;
}

bool is_constant_in(const Region& region, const ir::Expr& expr) {
  return !expr->has_extent && std::ranges::all_of(ir::loads_in({expr}), [&](const ir::Expr& load) {
    return load->integer >= 0 && region.buffers[load->integer].is_constant();
  });
}

std::vector<PlacedRegion>::iterator put_constants_first(Program& program) {
  const auto is_constant = [&](const PlacedRegion& each) {
    return program.buffers[written_by(each)].is_constant();
  };
  return std::ranges::stable_partition(program.regions, is_constant).begin();
}

std::vector<ir::Expr> addresses_read(Region region, int source) {
  std::vector<ir::Expr> roots;
  region.transform([&](const ir::Expr& expr) { return roots.emplace_back(expr); });
  std::vector<ir::Expr> addresses;
  for (const ir::Expr& load : ir::loads_in(roots)) {
    if (load->integer == source) addresses.push_back(load.operand(0));
  }
  return addresses;
}

int own_number(const PlacedRegion& placed, int number) {
  return static_cast<int>(std::ranges::find(placed.buffers, number) - placed.buffers.begin());
}

int take_buffer(PlacedRegion& host, int number, const ir::Buffer& buffer) {
  const int own = own_number(host, number);
  if (own == std::ssize(host.buffers)) {
    host.buffers.push_back(number);
    host.region.buffers.push_back(buffer);
  }
  return own;
}

ir::Expr moved_into(PlacedRegion& host, const ir::Expr& expr, const PlacedRegion& from) {
  return ir::replace_loads(expr, [&](const ir::Expr& load) {
    if (load->integer < 0) return load;
    return ir::load(
        take_buffer(host, from.buffers[load->integer], from.region.buffers[load->integer]),
        load->type, load->operands);
  });
}

void drop_unused_buffers(PlacedRegion& placed) {
  const PlacedRegion old = placed;
  placed.buffers.clear();
  placed.region.buffers.clear();
  const auto keep = [&](int& own) {
    own = take_buffer(placed, old.buffers[own], old.region.buffers[own]);
  };
  keep(placed.region.kernel.buffer);
  placed.region.transform([&](const ir::Expr& expr) { return moved_into(placed, expr, old); });
  for (ir::Store& store : placed.region.kernel.further_stores) keep(store.buffer);
  if (placed.region.band_sums) keep(placed.region.band_sums->buffer);
}

}  // namespace dynotune::passes
