// A gate, a recurrent cell or a rotary embedding combines columns of one product that lie far
// apart. Once the weights are reordered so that those are neighbours, one thread holds all their
// sums, and the epilogue can do that work.
#include "passes/joined_columns.h"

#include <algorithm>
#include <set>

#include "ir/transform.h"
#include "passes/graph_tools.h"
#include "passes/grouped_product.h"
#include "passes/region_tools.h"
#include "passes/shuffle.h"

namespace dynotune::passes {
namespace {

using ir::Expr;

const Knob kJoinColumns({
    .name = "fuse:columns",
    .values = {"on", "off"},
    .help = "Let a product's epilogue combine its columns: a gate with what it gates, a recurrent "
            "cell's gates, or the pairs of a rotary embedding.",
    .per_site = true,
    .gain = 0.002,
    .site_gain = 0.08,
    .rebuild = Rebuild::retime,
});

constexpr int kLargestGroupEpilogue = 400;

/// Whether it multiplies by constant weights, and stores whole rows of columns, side by side.
bool can_reorder_columns(const Region& region) {
  const auto* conv = region.as<ir::Conv>();
  const ir::Kernel& kernel = region.kernel;
  const bool is_dense = conv != nullptr
                            ? conv->groups == 1 && kernel.domain.size() <= 4
                            : region.as<ir::MatMul>() != nullptr && kernel.domain.size() == 2;
  if (!is_dense || !is_half_float(region.precision) || region.band_sums ||
      region.reads_neighbours() || !is_constant_in(region, region.operands[1].element))
    return false;
  const ir::Buffer& result = region.buffers[kernel.buffer];
  const Expr column = ir::axis_variables(kernel.domain)[1];
  const Expr start = kernel.address - column;
  return result.role == ir::BufferRole::scratch && is_float(result.type) &&
         size_of(result.type) > 1 && result.count == element_count(kernel.domain) &&
         !start.depends_on(column) && !kernel.condition.depends_on(column) &&
         ir::floor_mod(start, kernel.domain[1]).same_as(0);
}

class ColumnJoiner {
 public:
  ColumnJoiner(Program& program, Choices& choices)
      : program_(program),
        regions_(program.regions),
        choices_(choices),
        users_(program.buffers.size()) {
    for (size_t number = 0; number < regions_.size(); ++number) put(number, regions_[number]);
  }

  void run() {
    for (size_t number = 0; number < regions_.size(); ++number) {
      if (!regions_[number].buffers.empty() && can_reorder_columns(regions_[number].region) &&
          !program_.aliases.contains(written_by(regions_[number])))
        join(number);
    }
    std::erase_if(regions_, [](const PlacedRegion& placed) { return placed.buffers.empty(); });
  }

 private:
  using Maps = std::map<size_t, GroupReader>;

  /// An empty region leaves the place free.
  void put(size_t number, PlacedRegion placed) {
    for (const int buffer : regions_[number].buffers) users_[buffer].erase(number);
    for (const int buffer : placed.buffers) users_[buffer].insert(number);
    regions_[number] = std::move(placed);
  }

  std::vector<size_t> writers_of(int buffer) const {
    std::vector<size_t> writers;
    for (const int part : written_parts(program_.aliases, buffer)) {
      std::ranges::copy_if(users_[part], std::back_inserter(writers), [&](size_t user) {
        return all_written_by(regions_[user]).contains(part);
      });
    }
    return writers;
  }

  /// The maps among `readers` of `product` that it can take over, if it runs at `place`.
  Maps maps_among(const std::vector<size_t>& readers, const PlacedRegion& product,
                  size_t place) const {
    const int result = written_by(product);
    Maps maps;
    for (const size_t reader : readers) {
      const PlacedRegion& map = regions_[reader];
      const auto found =
          GroupReader::of(map.region, own_number(map, result), product.region.kernel.domain[1]);
      if (!found) continue;
      const std::set<int> written = all_written_by(map);
      const auto is_ready = [&](int buffer) {
        return buffer == result || std::ranges::all_of(writers_of(buffer), [&](size_t writer) {
                 return written.contains(buffer) ? writer == reader : writer < place;
               });
      };
      if (std::ranges::all_of(map.buffers, is_ready)) maps.emplace(reader, *found);
    }
    return maps;
  }

  void join(size_t number) {
    const int result = written_by(regions_[number]);
    const std::int64_t width = regions_[number].region.kernel.domain[1];
    const std::vector<size_t> readers(users_[result].upper_bound(number), users_[result].end());
    if (readers.empty() || writers_of(result).size() > 1) return;
    // The product takes its first reader's place, unless that one stays.
    size_t place = readers[0];
    Maps maps = maps_among(readers, regions_[number], place);
    if (!maps.empty() && !maps.contains(place))
      maps = maps_among(readers, regions_[number], place = number);
    if (maps.empty()) return;
    const GroupReader& first = maps.begin()->second;
    // A thread of `window` may hold only two columns.
    if (first.groups.members > 2 && regions_[number].region.as<ir::Conv>() != nullptr) return;
    GroupedProduct product(regions_[number], first.groups);
    std::optional<PlacedRegion> joined;
    if (first.is_gate()) {
      if (readers.size() == 1) joined = std::move(product).with_gate(regions_[readers[0]], first);
    } else if (can_rotate_in_place(result, width, readers, maps) &&
               std::ranges::all_of(maps, [&](const auto& each) {
                 return product.add_rotation(regions_[each.first], each.second);
               })) {
      joined = std::move(product).with_rotations();
    }
    if (!joined || size_of({joined->region.kernel.value}) > kLargestGroupEpilogue ||
        !choices_.on(kJoinColumns, joined->site))
      return;
    drop_unused_buffers(*joined);
    for (const auto& [reader, map] : maps) {
      if (!map.is_gate()) read_in_place(reader, map, result);
      put(reader, {});
    }
    put(number, {});
    put(place, std::move(*joined));
  }

  /// Whether each of `maps` rotates a slice that nothing else reads.
  bool can_rotate_in_place(int result, std::int64_t width, const std::vector<size_t>& readers,
                           const Maps& maps) const {
    return std::ranges::all_of(maps, [&](const auto& each) {
      const auto& [number, map] = each;
      const ir::Kernel& kernel = regions_[number].region.kernel;
      const int rotated = written_by(regions_[number]);
      const ir::Buffer& buffer = program_.buffers[rotated];
      const ir::Range slice = ir::floor_mod(map.anchor, width)->range;
      const auto stays_outside = [&](size_t reader) {
        if (reader == number) return true;
        const std::vector<Expr> addresses =
            maps.contains(reader)
                ? std::vector{maps.at(reader).anchor}
                : addresses_read(regions_[reader].region, own_number(regions_[reader], result));
        return std::ranges::all_of(addresses, [&](const Expr& address) {
          const ir::Range read = ir::floor_mod(address, width)->range;
          return read.high < slice.low || read.low > slice.high;
        });
      };
      return !map.is_gate() && map.groups == maps.begin()->second.groups &&
             buffer.role == ir::BufferRole::scratch && !program_.aliases.contains(rotated) &&
             buffer.type == program_.buffers[result].type &&
             unshuffled(kernel.address, kernel.domain, 0) &&
             std::ranges::all_of(readers, stays_outside);
    });
  }

  /// The readers of the rotation at `number` find its elements in the product's result.
  void read_in_place(size_t number, const GroupReader& rotation, int result) {
    const int rotated = written_by(regions_[number]);
    const ir::Kernel kernel = regions_[number].region.kernel;
    for (const size_t user : std::set(users_[rotated])) {
      if (user == number) continue;
      PlacedRegion reader = regions_[user];
      const int own = take_buffer(reader, result, program_.buffers[result]);
      reader.region.transform([&](const Expr& expr) {
        return ir::replace_loads(expr, [&](const Expr& load) {
          if (load->integer < 0 || reader.buffers[load->integer] != rotated) return load;
          const ir::Index point =
              unshuffled(kernel.address, kernel.domain, load.operand(0)).value();
          return ir::load(own, load->type, {ir::substitute(rotation.anchor, point)});
        });
      });
      drop_unused_buffers(reader);
      put(user, std::move(reader));
    }
  }

  Program& program_;
  std::vector<PlacedRegion>& regions_;
  Choices& choices_;
  /// By buffer, the regions that read or write it.
  std::vector<std::set<size_t>> users_;
};

}  // namespace

bool joins_gates(Precision precision, const std::string& site, const Choices& choices) {
  return is_half_float(precision) && choices.peek(kJoinColumns, site) == "on";
}

void join_columns(Program& program, Choices& choices) { ColumnJoiner(program, choices).run(); }

}  // namespace dynotune::passes
