#include "plan/product_pairs.h"

#include <algorithm>

#include "ir/transform.h"
#include "passes/region_tools.h"

namespace dynotune {
namespace {

const Knob kJoinProducts({
    .name = "fuse:products",
    .values = {"auto", "on", "off"},
    .help = "Run the two products of a narrow MLP, or a depthwise convolution and the pointwise "
            "one after it, as one kernel; auto does where that was timed to be faster.",
    .per_site = true,
    .gain = 0.002,
    .site_gain = 0.05,
    .rebuild = Rebuild::retime,
});

/// Every timing includes a share of its own graph's launch, so the sum of two is this much too
/// long.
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
  return is_plain_product(first.region) && is_plain_product(reader) && !first.region.band_sums &&
         reads_hidden({reader.operands[0].element}) &&
         !reads_hidden({reader.operands[1].element, reader.kernel.value, reader.kernel.address,
                        reader.kernel.condition});
}

/// Whether none of `later` writes what `placed` reads.
bool can_run_after(const PlacedRegion& placed, std::span<const PlacedRegion> later) {
  return std::ranges::none_of(later, [&](const PlacedRegion& each) {
    return std::ranges::any_of(passes::all_written_by(each), [&](int buffer) {
      return std::ranges::count(placed.buffers, buffer) > 0;
    });
  });
}

/// The numbers of each product and of the one product that reads it.
std::vector<std::pair<size_t, size_t>> products_in_a_row(const Program& program) {
  const std::span regions(program.regions);
  std::vector<std::vector<size_t>> users(program.buffers.size());
  for (size_t number = 0; number < regions.size(); ++number) {
    for (const int buffer : regions[number].buffers) users[buffer].push_back(number);
  }
  std::vector<std::pair<size_t, size_t>> found;
  for (size_t first = 0; first < regions.size(); ++first) {
    const int hidden = passes::written_by(regions[first]);
    if (program.buffers[hidden].role != ir::BufferRole::scratch || users[hidden].size() != 2 ||
        program.aliases.contains(hidden))
      continue;
    const size_t second = users[hidden][1];
    if (second > first && feeds_left_operand(regions[first], regions[second]) &&
        can_run_after(regions[first], regions.subspan(first + 1, second - first)))
      found.emplace_back(first, second);
  }
  return found;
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
  for (const auto& [first, second] : products_in_a_row(program)) {
    if (std::ranges::count(pairs_, first, &Pair::second_number) == 0) enter(first, second, backend);
  }
  // A class goes by its first member, so all wishes are read before any member leaves.
  for (Pair& pair : pairs_) pair.is_joined = wish_of_route(pair);
  for (Pair& pair : pairs_) {
    if (pair.is_joined) decide(pair, *pair.is_joined);
  }
  drop_empty_classes();
}

void ProductPairs::enter(size_t first_number, size_t second_number, Backend& backend) {
  const PlacedRegion& first = program_.regions[first_number];
  Pair& pair = pairs_.emplace_back(Pair{first_number, second_number});
  pair.first = first.region;
  pair.second = program_.regions[second_number];
  const int hidden = passes::written_by(first);
  pair.first.kernel.buffer = passes::take_buffer(pair.second, hidden, program_.buffers[hidden]);
  pair.first.transform(
      [&](const ir::Expr& expr) { return passes::moved_into(pair.second, expr, first); });
  pair.first.buffers = pair.second.region.buffers;
  pair.signature = pair.first.signature() + pair.second.region.signature() +
                   timing_conditions(choices_.route()).text();
  if (std::ranges::count(classes_, pair.signature, &RegionClass::signature) == 0) {
    std::vector<Tactic> tactics = backend.pair_tactics(pair.first, pair.second.region, choices_);
    if (tactics.empty()) return pairs_.pop_back();
    classes_.push_back({&pair.second.region, pair.signature});
    classes_.back().tactics = std::move(tactics);
  }
  class_of(pair).members.push_back(first_number);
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
  const std::string form = choices_.get(kJoinProducts, program_.regions[pair.first_number].site);
  if (form != "auto") return form == "on";
  const auto any_part = [&](const auto& test) {
    return test(class_of(pair.first_number), pair.first_number) ||
           test(class_of(pair.second_number), pair.second_number);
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
  if (has_pin(class_of(pair), pair.first_number)) return true;
  if (any_part(has_preferred)) return false;
  return has_preferred(class_of(pair), pair.first_number) ? std::optional(true) : std::nullopt;
}

void ProductPairs::decide(Pair& pair, bool is_joined) {
  pair.is_joined = is_joined;
  if (is_joined) {
    for (const size_t number : {pair.first_number, pair.second_number})
      std::erase(class_of(number).members, number);
  } else {
    std::erase(class_of(pair).members, pair.first_number);
  }
  // A search need not try the form that it has.
  const std::string& site = program_.regions[pair.first_number].site;
  if (choices_.peek(kJoinProducts, site) == "auto")
    choices_.record({kJoinProducts.name, site}, {{"auto", is_joined ? "off" : "on"}, "auto"});
}

void ProductPairs::drop_empty_classes() {
  std::erase_if(classes_, [](const RegionClass& group) { return group.members.empty(); });
}

void ProductPairs::settle(TimingCache* timings) {
  const auto is_faster_joined = [&](const Pair& pair) {
    const double apart = fastest_milliseconds(class_of(pair.first_number), *timings) +
                         fastest_milliseconds(class_of(pair.second_number), *timings);
    return std::isfinite(apart) &&
           fastest_milliseconds(class_of(pair), *timings) + kTimingOverheadMilliseconds < apart;
  };
  for (Pair& pair : pairs_) {
    if (!pair.is_joined) decide(pair, timings != nullptr && is_faster_joined(pair));
  }
  drop_empty_classes();
}

const ProductPairs::Pair* ProductPairs::ending_at(size_t number) const {
  const auto found = std::ranges::find(pairs_, number, &Pair::second_number);
  return found != pairs_.end() && found->is_joined == true ? &*found : nullptr;
}

bool ProductPairs::runs_later(size_t number) const {
  const auto found = std::ranges::find(pairs_, number, &Pair::first_number);
  return found != pairs_.end() && found->is_joined == true;
}

}  // namespace dynotune
