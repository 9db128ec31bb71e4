#include "model_tuning/strategy/site_groups.h"

namespace dynotune::model_tuning {
namespace {

/// The steps that a site's knobs change.
struct SiteWork {
  std::string kinds;
  double milliseconds = 0;
};

}  // namespace

std::vector<SiteGroup> site_groups(const Space& space, const Survey& survey) {
  std::map<std::string, SiteWork> work;
  double total = 0;
  for (const Site& site : survey.sites) {
    total += site.milliseconds;
    std::vector<std::string> names = site.fused;
    names.push_back(site.name.substr(0, site.name.rfind('#')));
    for (const std::string& name : names) {
      work[name].kinds += site.kind + ";";
      work[name].milliseconds += site.milliseconds;
    }
  }
  std::vector<SiteGroup> groups;
  std::map<std::string, size_t> places;
  for (size_t index = 0; index < space.dimensions() && total > 0; ++index) {
    const Parameter& parameter = space.parameters()[index];
    if (parameter.name.find('@') == std::string::npos) continue;
    const KnobKey key = KnobKey::parse(parameter.name);
    const Knob& knob = knob_named(key.knob);
    if (knob.site_gain == 0 || !work.contains(key.site)) continue;
    const SiteWork& own = work[key.site];
    const auto [place, is_new] =
        places.try_emplace(key.knob + to_text(parameter.values) + own.kinds, groups.size());
    if (is_new) groups.push_back({&knob});
    groups[place->second].parameters.push_back(index);
    groups[place->second].share += own.milliseconds / total;
  }
  return groups;
}

}  // namespace dynotune::model_tuning
