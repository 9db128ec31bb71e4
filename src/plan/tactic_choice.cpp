#include "plan/tactic_choice.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "plan/custom_reference.h"

namespace dynotune {
namespace {

const Knob kTactic({
    .name = "tactic",
    .values = {"auto", "..."},
    .help = "The kernel for one site; auto is the fastest when timed on its own. A name may be cut "
            "short at a colon, and for the whole model it is a preference: -tactic=cudnn.",
    .per_site = true,
});

const Knob kTacticAlike({
    .name = "tactic:alike",
    .values = {"auto", "..."},
    .help = "As tactic, for a site and every later one with the same shapes and epilogue.",
    .per_site = true,
});

const Knob kEffort({
    .name = "build:effort",
    .values = {"3", "0", "1", "2", "4", "5"},
    .help = "How many tactics a build times: from 0, none, to 5, all.",
});

std::string own_setting(const Choices& choices, const Knob& knob, const std::string& site) {
  const auto& settings = choices.route().settings();
  const auto found = settings.find({knob.name, site});
  return found == settings.end() ? knob.fallback() : found->second;
}

std::string pin_for(const Program& program, const RegionClass& group, size_t member,
                    const Choices& choices) {
  const std::string own = own_setting(choices, kTactic, program.regions[member].site);
  return own != "auto" ? own
                       : own_setting(choices, kTacticAlike, program.regions[group.members[0]].site);
}

const Tactic* first_named(const std::vector<const Tactic*>& tactics, const std::string& name) {
  auto found = std::ranges::find(tactics, name, &Tactic::name);
  if (found == tactics.end()) {
    found = std::ranges::find_if(tactics, [&](const Tactic* each) { return each->is_named(name); });
  }
  return found == tactics.end() ? nullptr : *found;
}

/// The usable tactics: the timed ones, fastest first, then the others.
std::vector<const Tactic*> rank(const RegionClass& group, TimingCache* timings,
                                Decision& decision) {
  std::vector<std::pair<double, const Tactic*>> ranked;
  for (const Tactic& tactic : group.tactics) {
    const auto timing = timings != nullptr ? timings->find(group.timing_key(tactic)) : std::nullopt;
    if (timing && !timing->failure.empty() && &tactic != &group.tactics.back()) continue;
    ranked.emplace_back(timing && timing->failure.empty() ? timing->milliseconds : INFINITY,
                        &tactic);
  }
  std::ranges::stable_sort(
      ranked, {}, [](const auto& each) { return std::pair(each.first, each.second->last_resort); });
  std::vector<const Tactic*> tactics;
  for (const auto& [milliseconds, tactic] : ranked) {
    tactics.push_back(tactic);
    if (tactic->last_resort && !decision.values.empty()) continue;
    decision.values.push_back(tactic->name);
    if (std::isfinite(milliseconds)) decision.milliseconds.push_back(milliseconds);
  }
  return tactics;
}

}  // namespace

int build_effort(Choices& choices) { return choices.number(kEffort); }

std::string preferred_tactic(const Choices& choices) { return choices.peek(kTactic); }

Route timing_conditions(const Route& route) {
  Route conditions;
  for (const char* knob : {"cpu:threads", "cpu:vector_bits", "gpu:as"}) {
    const auto found = route.settings().find({knob});
    if (found != route.settings().end()) conditions.set(found->first, found->second);
  }
  return conditions;
}

TimingKey RegionClass::timing_key(const Tactic& tactic) const {
  const std::string& version = tactic.library_version;
  return {version.empty() ? signature : signature + " with " + version, tactic.name};
}

std::vector<RegionClass> classify_regions(const Program& program, Backend& backend,
                                          Choices& choices) {
  std::vector<RegionClass> classes;
  std::map<std::string, size_t> by_signature;
  const std::string conditions = timing_conditions(choices.route()).text();
  for (size_t number = 0; number < program.regions.size(); ++number) {
    const Region& region = program.regions[number].region;
    const auto [entry, is_new] = by_signature.try_emplace(region.signature(), classes.size());
    if (is_new) classes.push_back({&region, entry->first + conditions});
    classes[entry->second].members.push_back(number);
  }
  parallel_for(classes.size(), [&](size_t number) {
    const Region& region = *classes[number].region;
    if (region.buffers[region.kernel.buffer].is_constant()) {
      classes[number].tactics = {
          {"setup", [&region](Emitter& emitter) { emitter.loop(region.as_loop()); }}};
    } else {
      classes[number].tactics = backend.tactics(region, choices);
    }
    if (region.custom) classes[number].tactics.push_back(reference_tactic(region, backend));
    ensure(!classes[number].tactics.empty(), "a tactic for every region");
  });
  return classes;
}

bool is_pinned(const Program& program, const RegionClass& group, size_t member,
               const Choices& choices) {
  const std::string pin = pin_for(program, group, member, choices);
  return std::ranges::any_of(group.tactics, [&](const Tactic& each) { return each.is_named(pin); });
}

bool is_pinned(const Program& program, const RegionClass& group, const Choices& choices) {
  return std::ranges::all_of(group.members, [&](size_t member) {
    return std::ranges::count(group.tactics, pin_for(program, group, member, choices),
                              &Tactic::name) > 0;
  });
}

std::vector<const Tactic*> choose_tactics(const Program& program, const RegionClass& group,
                                          Choices& choices, TimingCache* timings) {
  Decision decision{.first_alike = program.regions[group.members[0]].site};
  const std::vector<const Tactic*> ranked = rank(group, timings, decision);
  const Tactic* preferred = first_named(ranked, preferred_tactic(choices));
  std::vector<const Tactic*> chosen;
  for (const size_t member : group.members) {
    const std::string& site = program.regions[member].site;
    const std::string pin = pin_for(program, group, member, choices);
    const Tactic* tactic = first_named(ranked, pin);
    // A route outlives the shapes, the precision and the GPU that it was tuned for.
    if (tactic == nullptr && pin != "auto") {
      log_debug("site {} has no tactic {} here; it has {}", site, pin,
                fmt::join(decision.values, ", "));
    }
    chosen.push_back(tactic != nullptr ? tactic : preferred != nullptr ? preferred : ranked[0]);
    if (group.tactics.size() == 1) continue;
    decision.chosen = chosen.back()->name;
    decision.sites = 1;
    choices.record({kTactic.name, site}, decision);
    decision.sites = static_cast<int>(group.members.size());
    if (chosen.size() == 1) choices.record({kTacticAlike.name, site}, decision);
  }
  return chosen;
}

}  // namespace dynotune
