#include "plan/planner.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "passes/graph_tools.h"
#include "plan/candidates.h"
#include "plan/custom_checks.h"
#include "plan/memory_plan.h"
#include "plan/product_pairs.h"
#include "plan/shared_steps.h"
#include "region/encoding.h"

namespace dynotune {
namespace {

struct Selection {
  /// Each is shared by the regions that chose it.
  std::vector<BuiltTactic> emitted;
  /// For each region, its place in `emitted`.
  std::vector<size_t> of_region;
  std::map<std::string, SharedBytes> code;
};

Selection emit_chosen(const Program& program, const std::vector<RegionClass>& classes,
                      Backend& backend, Choices& choices, CodeCache& code, TimingCache* timings) {
  Selection selection{.of_region = std::vector<size_t>(program.regions.size())};
  std::map<const Tactic*, size_t> places;
  for (const RegionClass& group : classes) {
    const std::vector<const Tactic*> chosen = choose_tactics(program, group, choices, timings);
    for (size_t k = 0; k < chosen.size(); ++k) {
      const auto [place, is_new] = places.try_emplace(chosen[k], selection.emitted.size());
      if (is_new) selection.emitted.push_back({&group, chosen[k]});
      selection.of_region[group.members[k]] = place->second;
    }
  }
  selection.code = build_candidates(selection.emitted, backend, choices, code);
  return selection;
}

/// A tactic that was not timed can still turn out not to build. Returns whether any was dropped.
bool drop_failed(const Selection& selection, std::vector<RegionClass>& classes,
                 std::vector<std::string>& remarks) {
  std::vector<std::pair<size_t, std::string>> failed;
  for (const BuiltTactic& each : selection.emitted) {
    if (each.failure.empty()) continue;
    const std::string what = fmt::format("tactic {} for {} cannot be built: {}", each.tactic->name,
                                         each.group->region->summary(), each.failure);
    if (each.tactic == &each.group->tactics.back()) fail("{}", what);
    remarks.push_back(what);
    failed.emplace_back(each.group - classes.data(), each.tactic->name);
  }
  report_setbacks(selection.emitted);
  for (const auto& [group, name] : failed) {
    std::erase_if(classes[group].tactics,
                  [&](const Tactic& tactic) { return tactic.name == name; });
  }
  return !failed.empty();
}

std::string_view precision_label(const Region& region) {
  if (region.is_loop()) return name_of(region.buffers[region.kernel.buffer].type);
  const Operand& weights = region.operands[1];
  const auto encoding = weights.stays_encoded ? Encoding::of(weights) : std::nullopt;
  if (!encoding) return name_of(region.precision);
  return name_of(encoding->bits == 4 ? Precision::int4 : Precision::int8_weights);
}

void label_steps(std::span<Step> steps, const PlacedRegion& placed, const Tactic& tactic) {
  const Region& region = placed.region;
  const std::string_view precision = precision_label(region);
  for (Step& step : steps) {
    step.site = placed.site;
    step.summary = region.summary();
    step.tactic = tactic.name;
    step.precision = precision;
    step.origins = placed.origins;
  }
  // Of a tactic's steps, a library call does the arithmetic if there is one, and else the last.
  auto main =
      std::ranges::find_if(steps, [](const Step& step) { return step.kind != kKernelStep; });
  if (!steps.empty()) (main == steps.end() ? steps.back() : *main).flops = region.flops();
}

/// For the parts of a pair other than its first product.
void add_to_labels(std::span<Step> steps, const Program& program, const ProductPairs::Pair& pair) {
  for (const size_t number : pair.parts) {
    if (number == pair.first_number()) continue;
    const PlacedRegion& placed = program.regions[number];
    const std::string summary = placed.region.summary();
    for (Step& step : steps) {
      step.summary = number == pair.second_number() ? step.summary + ", then " + summary
                                                    : summary + ", then " + step.summary;
      passes::add_origins(step.origins, placed.origins);
    }
    steps.back().flops += placed.region.flops();
  }
}

}  // namespace

Plan make_plan(const Program& program, Backend& backend, Choices& choices, CodeCache& code,
               TimingCache& timings, Timing timing) {
  Plan plan{.inputs = program.inputs,
            .outputs = program.outputs,
            .buffers = program.buffers,
            .remarks = program.remarks,
            .requirements = program.requirements,
            .states = program.states,
            .aliases = program.aliases};
  std::vector<RegionClass> classes = classify_regions(program, backend, choices);
  check_custom_kernels(program, classes, {backend, choices, code, timings, timing}, plan.remarks);
  ProductPairs pairs(program, classes, backend, choices);
  const bool has_choice =
      std::ranges::any_of(classes, [](const RegionClass& each) { return each.tactics.size() > 1; });
  const bool uses_timings = has_choice && build_effort(choices) > 0;
  if (uses_timings && timing.mode == Timing::measure)
    time_tactics(program, classes, backend, choices, code, timings, timing.most_timed);
  pairs.settle(uses_timings ? &timings : nullptr);

  Selection selection;
  do {
    selection =
        emit_chosen(program, classes, backend, choices, code, uses_timings ? &timings : nullptr);
  } while (drop_failed(selection, classes, plan.remarks));

  for (size_t number = 0; number < program.regions.size(); ++number) {
    if (pairs.runs_later(number)) continue;
    const ProductPairs::Pair* joined = pairs.ending_at(number);
    const size_t leader = joined != nullptr ? joined->first_number() : number;
    const PlacedRegion& placed = joined != nullptr ? joined->second : program.regions[number];
    const BuiltTactic& chosen = selection.emitted[selection.of_region[leader]];
    const size_t first = plan.steps.size();
    append_fragment(plan, chosen.fragment, placed.buffers, selection.code);
    const std::span steps = std::span(plan.steps).subspan(first);
    label_steps(steps, program.regions[leader], *chosen.tactic);
    if (joined != nullptr) add_to_labels(steps, program, *joined);
  }
  share_equal_steps(plan, program.buffers.size());
  const std::string preferred = preferred_tactic(choices);
  if (preferred != "auto" && std::ranges::none_of(selection.emitted, [&](const BuiltTactic& each) {
        return each.tactic->is_named(preferred);
      })) {
    plan.remarks.push_back(fmt::format("no site runs the preferred tactic, {}", preferred));
  }
  const bool parallel = backend.configure(plan, choices);
  plan_memory(plan, StepOrder(plan.steps, plan.buffers.size(), parallel, plan.aliases), choices);
  return plan;
}

}  // namespace dynotune
