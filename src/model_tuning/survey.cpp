#include "model_tuning/survey.h"

#include <algorithm>
#include <cmath>

#include "model_tuning/route_space.h"

namespace dynotune::model_tuning {
namespace {

/// Every trial records its groups, so they are kept short.
double to_four_decimals(double value) { return std::round(value * 1e4) / 1e4; }

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Site, name, kind, milliseconds, fused)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Survey, knobs, sites, tactics, seconds,
                                                has_untimed_tactics, lacks_fp16)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TacticGroup, site, share, slowdowns)

void Survey::add(const Survey& later) {
  for (const auto& [key, values] : later.knobs) knobs[key] = values;
  sites = later.sites;
  tactics = later.tactics;
  has_untimed_tactics = has_untimed_tactics || later.has_untimed_tactics;
}

bool Survey::offers(const std::string& knob, const std::string& value) const {
  const auto found = knobs.find(knob);
  return found != knobs.end() && std::ranges::count(found->second, value) > 0;
}

std::vector<TacticGroup> tactic_groups(const Decisions& decisions) {
  std::vector<TacticGroup> groups;
  double total = 0;
  for (const auto& [key, decision] : decisions) {
    const std::vector<double>& times = decision.milliseconds;
    if (key.knob != kAlikeKnob || times.empty() || times[0] <= 0) continue;
    TacticGroup& group = groups.emplace_back(TacticGroup{key.site, times[0] * decision.sites});
    total += group.share;
    for (size_t rank = 1; rank < std::min(times.size(), kRankWords.size() + 1); ++rank) {
      group.slowdowns.push_back(to_four_decimals(times[rank] / times[0]));
    }
  }
  for (TacticGroup& group : groups) group.share = to_four_decimals(group.share / total);
  return groups;
}

Json survey_to_json(const Survey& survey) { return survey; }
Survey survey_from_json(const Json& json) { return json.get<Survey>(); }
Json groups_to_json(const std::vector<TacticGroup>& groups) { return groups; }
std::vector<TacticGroup> groups_from_json(const Json& json) {
  return json.get<std::vector<TacticGroup>>();
}

}  // namespace dynotune::model_tuning
