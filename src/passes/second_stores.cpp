// A norm whose result is both a residual and an eight-bit operand is needed in two types. One
// kernel can store both, where a second would read it all back. So can an LSTM's step
// store its cell and its output, and one pass over a tensor both its mean and its variance.
#include "passes/second_stores.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/graph.h"
#include "ir/transform.h"
#include "passes/graph_tools.h"
#include "passes/region_tools.h"

namespace dynotune::passes {
namespace {

const Knob kSecondStore({
    .name = "fuse:second_store",
    .values = {"on", "off"},
    .help = "Let a generated kernel also store a pointwise function of its result, such as the "
            "same in fp8, or a second result of the same sums.",
    .gain = 0.002,
    .rebuild = Rebuild::retime,
});

bool fills_its_result(const PlacedRegion& placed, const Aliases& aliases) {
  const ir::Kernel& kernel = placed.region.kernel;
  const ir::Buffer& result = placed.region.buffers[kernel.buffer];
  const auto alias = aliases.find(written_by(placed));
  return placed.region.is_loop() && !result.is_constant() && kernel.steps == 1 &&
         element_count(kernel.domain) ==
             (alias == aliases.end() ? result.count : alias->second.elements);
}

/// Whether `region` reads all of the buffer of `load`, each element at the address that it writes.
bool is_pointwise_load(const Region& region, const ir::Expr& load) {
  const ir::Kernel& kernel = region.kernel;
  const std::int64_t count = element_count(kernel.domain);
  return load.operand(0).same_as(kernel.address) && region.buffers[load->integer].count == count &&
         region.buffers[kernel.buffer].count == count;
}

/// The store of `region`, as a function of its input's element, if `maker` can make it at each of
/// its own points. Its buffer is left to set.
std::optional<ir::Store> as_store_of(const ir::Expr& load, const Region& region,
                                     const ir::Kernel& maker, bool has_alias) {
  const DType type = region.buffers[load->integer].type;
  // Without the store between them, the input's rounding is skipped; fp8's is part of its meaning.
  if (!is_float(type) || size_of(type) == 1) return std::nullopt;
  const ir::Expr function = ir::replace_loads(region.kernel.value, [&](const ir::Expr& each) {
    return each.same_as(load) ? ir::load(ir::kAccumulator, type, {}) : each;
  });
  const bool is_pointwise = is_pointwise_load(region, load);
  const bool has_same_points =
      maker.domain == region.kernel.domain && maker.address.same_as(load.operand(0));
  // A part of a concatenation has the strides of the whole.
  const bool fits =
      has_same_points ? is_pointwise || has_alias : is_pointwise && function->free_variables == 0;
  if (!fits || function->reduce_depth > 0) return std::nullopt;
  return ir::Store{.address = has_same_points ? region.kernel.address : maker.address,
                   .value = function,
                   .condition = maker.condition};
}

std::set<ir::ExprId> reductions_in(const ir::Expr& expr) {
  std::set<ir::ExprId> found;
  ir::visit({expr}, [&](const ir::Expr& part) {
    if (part->op == ir::Op::reduce) found.insert(part->id);
  });
  return found;
}

/// `host` with `guest`'s stores too, if they are at the same points and need a reduction of its.
std::optional<PlacedRegion> sharing_reduction(PlacedRegion host, const PlacedRegion& guest) {
  ir::Kernel& kernel = host.region.kernel;
  const ir::Kernel& other = guest.region.kernel;
  if (kernel.domain != other.domain || !kernel.address.same_as(other.address) ||
      !kernel.condition.same_as(other.condition) || !other.further_stores.empty())
    return {};
  const ir::Expr value = moved_into(host, other.value, guest);
  const std::set<ir::ExprId> own = reductions_in(kernel.value);
  if (std::ranges::none_of(reductions_in(value), [&](ir::ExprId id) { return own.contains(id); }))
    return {};
  const int buffer = take_buffer(host, written_by(guest), guest.region.buffers[other.buffer]);
  kernel.further_stores.push_back({buffer, kernel.address, value, kernel.condition});
  add_origins(host.origins, guest.origins);
  return host;
}

void join_shared_reductions(Program& program, const std::vector<int>& writers, Choices& choices) {
  constexpr int kFarthestHost = 8;
  const auto reduces = [&](const PlacedRegion& placed) {
    return writers[written_by(placed)] == 1 && fills_its_result(placed, program.aliases) &&
           placed.region.kernel.value->reduce_depth > 0;
  };
  std::vector<PlacedRegion> kept;
  const auto joins = [&](const PlacedRegion& guest) {
    for (PlacedRegion& host : kept | std::views::reverse | std::views::take(kFarthestHost)) {
      const std::set<int> written = all_written_by(host);
      const auto is_written = [&](int read) {
        return std::ranges::any_of(written_parts(program.aliases, read),
                                   [&](int part) { return written.contains(part); });
      };
      if (std::ranges::any_of(guest.buffers, is_written)) return false;
      auto both = reduces(host) ? sharing_reduction(host, guest) : std::nullopt;
      if (!both || !choices.on(kSecondStore)) continue;
      host = std::move(*both);
      return true;
    }
    return false;
  };
  for (PlacedRegion& placed : program.regions) {
    if (!reduces(placed) || !joins(placed)) kept.push_back(std::move(placed));
  }
  program.regions = std::move(kept);
}

}  // namespace

void add_second_stores(Program& program, Choices& choices) {
  std::vector<int> writers(program.buffers.size());
  for (const PlacedRegion& placed : program.regions) ++writers[written_by(placed)];
  // What holds an input or a state must not be written any earlier.
  for (const auto* ports : {&program.inputs, &program.states}) {
    for (const Port& port : *ports) ++writers[port.buffer];
  }

  // A maker may come to read constants that were derived after it.
  put_constants_first(program);

  std::vector<PlacedRegion> kept;
  std::map<int, size_t> makers;
  // By buffer, the region that last wrote it.
  std::map<int, size_t> written_in;
  // What a plain map reads, or what was read to make that, is there to read with no more waiting.
  const auto is_at_hand = [&](int buffer, size_t number) {
    const PlacedRegion& host = kept[number];
    if (host.region.kernel.value->reduce_depth > 0 || writers[buffer] > 1 ||
        buffer == written_by(host))
      return false;
    return std::ranges::any_of(host.buffers, [&](int read) {
      const auto source = written_in.find(read);
      return read == buffer || (source != written_in.end() && source->second < number &&
                                std::ranges::count(kept[source->second].buffers, buffer) > 0);
    });
  };
  const auto join_maker = [&](const PlacedRegion& map, const ir::Expr& load) {
    const auto maker = makers.find(map.buffers[load->integer]);
    if (maker == makers.end()) return false;
    PlacedRegion& host = kept[maker->second];
    const auto can_read = [&](const ir::Expr& other) {
      return other.same_as(load) || map.region.buffers[other->integer].is_constant() ||
             is_at_hand(map.buffers[other->integer], maker->second);
    };
    if (!std::ranges::all_of(ir::loads_in({map.region.kernel.value}), can_read)) return false;
    ir::Kernel& kernel = host.region.kernel;
    const bool has_alias =
        program.aliases.contains(maker->first) || program.aliases.contains(written_by(map));
    std::optional<ir::Store> store = as_store_of(load, map.region, kernel, has_alias);
    if (!store || !kernel.condition.same_as(map.region.kernel.condition) ||
        !choices.on(kSecondStore))
      return false;

    store->value = moved_into(host, store->value, map);
    store->buffer = take_buffer(host, written_by(map), program.buffers[written_by(map)]);
    kernel.further_stores.push_back(*store);
    add_origins(host.origins, map.origins);
    makers.erase(maker);
    return true;
  };
  for (PlacedRegion& placed : program.regions) {
    if (writers[written_by(placed)] == 1 && fills_its_result(placed, program.aliases)) {
      const auto joins = [&](const ir::Expr& load) { return join_maker(placed, load); };
      if (std::ranges::any_of(ir::loads_in({placed.region.kernel.value}), joins)) continue;
      makers[written_by(placed)] = kept.size();
    }
    written_in[written_by(placed)] = kept.size();
    kept.push_back(std::move(placed));
  }
  program.regions = std::move(kept);
  join_shared_reductions(program, writers, choices);
}

}  // namespace dynotune::passes
