#include "plan/product_pairs.h"

#include <algorithm>

#include "ir/transform.h"
#include "passes/region_tools.h"

namespace dynotune {
namespace {

const Knob kJoinProducts({
    .name = "fuse:products",
    .values = {"auto", "on", "off"},
    .help = "Run the two products of a narrow MLP or a squeeze-excite gate, or a depthwise "
            "convolution and the layer before or after it, as one kernel; auto does where that was "
            "timed to be faster.",
    .per_site = true,
    .gain = 0.002,
    .site_gain = 0.05,
    .rebuild = Rebuild::retime,
});

/// Every timing includes a share of its own graph's launch, so each one more in a sum makes it this
/// much too long.
constexpr double kTimingOverheadMilliseconds = 0.4e-3;

bool is_plain_product(const Region& region) {
  return (region.as<ir::MatMul>() != nullptr || region.as<ir::Conv>() != nullptr) &&
         !region.buffers[region.kernel.buffer].is_constant() && !region.operands[1].stays_encoded &&
         region.kernel.further_stores.empty();
}

/// Whether nothing of `second` but its left operand reads the result of `first`.
bool feeds_left_operand(const PlacedRegion& first, const PlacedRegion& second) {
  const auto reads_hidden = [&](const std::vector<ir::Expr>& roots) {
    return std::ranges::any_of(ir::loads_in(roots), [&](const ir::Expr& load) {
      return load->integer >= 0 && second.buffers[load->integer] == passes::written_by(first);
    });
  };
  const Region& reader = second.region;
  return is_plain_product(reader) && passes::written_by(second) != passes::written_by(first) &&
         !first.region.band_sums && reads_hidden({reader.operands[0].element}) &&
         !reads_hidden({reader.operands[1].element, reader.kernel.value, reader.kernel.address,
                        reader.kernel.condition});
}

/// Whether region `number` can run after `last`: none up to there writes what it reads.
bool can_run_after(const Program& program, size_t number, size_t last) {
  const std::span later = std::span(program.regions).subspan(number + 1, last - number);
  return std::ranges::none_of(later, [&](const PlacedRegion& each) {
    return std::ranges::any_of(passes::all_written_by(each), [&](int buffer) {
      return std::ranges::count(program.regions[number].buffers, buffer) > 0;
    });
  });
}

/// A region, and the next one that uses its result.
struct Link {
  size_t maker = 0;
  size_t reader = 0;
  /// Later regions or the caller read that result too.
  bool is_kept = false;
};

std::vector<Link> links_in(const Program& program) {
  std::vector<std::vector<size_t>> users(program.buffers.size());
  for (size_t number = 0; number < program.regions.size(); ++number) {
    for (const int buffer : program.regions[number].buffers) users[buffer].push_back(number);
  }
  std::vector<Link> links;
  for (size_t number = 0; number < program.regions.size(); ++number) {
    const int result = passes::written_by(program.regions[number]);
    const std::vector<size_t>& own = users[result];
    if (own.size() < 2 || own[0] != number || program.aliases.contains(result)) continue;
    links.push_back({number, own[1],
                     own.size() > 2 || program.buffers[result].role != ir::BufferRole::scratch});
  }
  return links;
}

/// `product`, with what the reduction `pool` computes in place of its left operand.
std::optional<PlacedRegion> with_pool(const PlacedRegion& product, const PlacedRegion& pool) {
  const ir::Kernel& kernel = pool.region.kernel;
  if (!pool.region.is_loop() || kernel.value->reduce_depth == 0 || kernel.steps != 1 ||
      !ir::is_always(kernel.condition) || !kernel.further_stores.empty() ||
      !feeds_left_operand(pool, product))
    return std::nullopt;
  const ir::Expr read = product.region.operands[0].element;
  if (read->op != ir::Op::load || read.operand(0)->has_load) return std::nullopt;
  const ir::Index point = ir::unflatten(read.operand(0), kernel.domain);
  if (!ir::substitute(kernel.address, point).same_as(read.operand(0))) return std::nullopt;
  PlacedRegion both = product;
  const ir::Expr value = ir::substitute(passes::moved_into(both, kernel.value, pool), point);
  both.region.operands[0].element = value;
  return both;
}

/// Infinite if none was timed.
double fastest_milliseconds(const RegionClass& group, TimingCache& timings) {
  double fastest = INFINITY;
  for (const Tactic& tactic : group.tactics) {
    const auto timing = timings.find(group.timing_key(tactic));
    if (timing && timing->failure.empty()) fastest = std::min(fastest, timing->milliseconds);
  }
  return fastest;
}

}  // namespace

ProductPairs::ProductPairs(const Program& program, std::vector<RegionClass>& classes,
                           Backend& backend, Choices& choices)
    : program_(program), classes_(classes), choices_(choices) {
  // The plans of a range share their packed weights, and a state is written in place.
  if (!program.extents.empty() || !program.states.empty()) return;
  const std::vector<PlacedRegion>& regions = program.regions;
  // By the number of a product: its reduction, and both as one.
  std::map<size_t, std::pair<size_t, PlacedRegion>> pools;
  for (const auto& [first, second, is_kept] : links_in(program)) {
    if (auto both = is_kept ? std::nullopt : with_pool(regions[second], regions[first]))
      pools[second] = {first, std::move(*both)};
    if (!is_plain_product(regions[first].region) ||
        !feeds_left_operand(regions[first], regions[second]) ||
        !can_run_after(program, first, second))
      continue;
    const auto pool = pools.find(first);
    if (pool == pools.end() || !can_run_after(program, pool->second.first, second) ||
        !enter({pool->second.first, first, second}, pool->second.second, is_kept, backend))
      enter({first, second}, regions[first], is_kept, backend);
  }
  // A class goes by its first member, so all wishes are read before any member leaves.
  std::vector<std::pair<Pair*, bool>> wishes;
  for (Pair& pair : pairs_) {
    if (const std::optional<bool> wish = wish_of_route(pair)) wishes.emplace_back(&pair, *wish);
  }
  for (const auto& [pair, wish] : wishes) decide(*pair, wish && is_free(*pair));
  // What a joined pair has taken, no other can.
  for (Pair& pair : pairs_) {
    if (!pair.is_joined && !is_free(pair)) decide(pair, false);
  }
  drop_empty_classes();
}

bool ProductPairs::enter(std::vector<size_t> parts, const PlacedRegion& first, bool keeps_hidden,
                         Backend& backend) {
  Pair& pair = pairs_.emplace_back(Pair{std::move(parts)});
  pair.first = first.region;
  pair.second = program_.regions[pair.second_number()];
  const int hidden = passes::written_by(first);
  pair.first.kernel.buffer = passes::take_buffer(pair.second, hidden, program_.buffers[hidden]);
  pair.first.transform(
      [&](const ir::Expr& expr) { return passes::moved_into(pair.second, expr, first); });
  if (keeps_hidden)
    pair.second.region.buffers[pair.first.kernel.buffer].role = ir::BufferRole::output;
  pair.first.buffers = pair.second.region.buffers;
  pair.signature = pair.first.signature() + pair.second.region.signature() +
                   timing_conditions(choices_.route()).text();
  if (std::ranges::count(classes_, pair.signature, &RegionClass::signature) == 0) {
    std::vector<Tactic> tactics = backend.pair_tactics(pair.first, pair.second.region, choices_);
    if (tactics.empty()) {
      pairs_.pop_back();
      return false;
    }
    classes_.push_back({&pair.second.region, pair.signature});
    classes_.back().tactics = std::move(tactics);
  }
  class_of(pair).members.push_back(pair.first_number());
  return true;
}

RegionClass& ProductPairs::class_of(const Pair& pair) const {
  return *std::ranges::find(classes_, pair.signature, &RegionClass::signature);
}

RegionClass& ProductPairs::class_of(size_t number) const {
  // Those of pairs come last.
  return *std::ranges::find_if(classes_, [&](const RegionClass& group) {
    return std::ranges::binary_search(group.members, number);
  });
}

std::optional<bool> ProductPairs::wish_of_route(const Pair& pair) const {
  const std::string form = choices_.get(kJoinProducts, program_.regions[pair.first_number()].site);
  if (form != "auto") return form == "on";
  const auto any_part = [&](const auto& test) {
    return std::ranges::any_of(pair.parts,
                               [&](size_t number) { return test(class_of(number), number); });
  };
  const auto has_pin = [&](const RegionClass& group, size_t number) {
    return is_pinned(program_, group, number, choices_);
  };
  const auto has_preferred = [&](const RegionClass& group, size_t) {
    return std::ranges::any_of(group.tactics, [&](const Tactic& tactic) {
      return tactic.is_named(preferred_tactic(choices_));
    });
  };
  // An engine's route pins every site, and so keeps the form that was chosen.
  if (any_part(has_pin)) return false;
  if (has_pin(class_of(pair), pair.first_number())) return true;
  if (any_part(has_preferred)) return false;
  return has_preferred(class_of(pair), pair.first_number()) ? std::optional(true) : std::nullopt;
}

bool ProductPairs::is_free(const Pair& pair) const {
  return std::ranges::none_of(pair.parts, [&](size_t number) {
    return runs_later(number) || ending_at(number) != nullptr;
  });
}

void ProductPairs::decide(Pair& pair, bool is_joined) {
  pair.is_joined = is_joined;
  if (is_joined) {
    for (const size_t number : pair.parts) std::erase(class_of(number).members, number);
  } else {
    std::erase(class_of(pair).members, pair.first_number());
  }
  // A search need not try the form that it has.
  const std::string& site = program_.regions[pair.first_number()].site;
  if (choices_.peek(kJoinProducts, site) == "auto")
    choices_.record({kJoinProducts.name, site}, {{"auto", is_joined ? "off" : "on"}, "auto"});
}

void ProductPairs::drop_empty_classes() {
  std::erase_if(classes_, [](const RegionClass& group) { return group.members.empty(); });
}

void ProductPairs::settle(TimingCache* timings) {
  const auto saving = [&](const Pair& pair) {
    double apart = kTimingOverheadMilliseconds;
    for (const size_t number : pair.parts)
      apart += fastest_milliseconds(class_of(number), *timings) - kTimingOverheadMilliseconds;
    return std::isfinite(apart) ? apart - fastest_milliseconds(class_of(pair), *timings) : 0;
  };
  // Of two pairs that share a layer, the one that saves more gets it.
  std::multimap<double, Pair*, std::greater<>> open;
  for (Pair& pair : pairs_) {
    if (!pair.is_joined) open.emplace(timings != nullptr ? saving(pair) : 0, &pair);
  }
  for (const auto& [saved, pair] : open) decide(*pair, saved > 0 && is_free(*pair));
  drop_empty_classes();
}

const ProductPairs::Pair* ProductPairs::ending_at(size_t number) const {
  const auto found = std::ranges::find(pairs_, number, &Pair::second_number);
  return found != pairs_.end() && found->is_joined == true ? &*found : nullptr;
}

bool ProductPairs::runs_later(size_t number) const {
  return std::ranges::any_of(pairs_, [&](const Pair& pair) {
    return pair.is_joined == true && number != pair.second_number() &&
           std::ranges::count(pair.parts, number) > 0;
  });
}

}  // namespace dynotune
