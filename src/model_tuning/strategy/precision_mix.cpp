#include "model_tuning/strategy/precision_mix.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dynotune::model_tuning {
namespace {

constexpr size_t kMaxProbesOfAKind = 8;
constexpr size_t kMaxRefinements = 8;
constexpr int kFittingPasses = 200;
constexpr int kTimingPasses = 6;
/// With all sites bold and this share of the cost, hardly any of them can be losing.
constexpr double kClearGain = 0.85;

/// For each site, whether it is bold.
using Mix = std::vector<bool>;

struct Observation {
  Mix mix;
  double error = 0;
  bool accurate = false;
  /// Of the first objective, against every site safe; 0 if it is not known.
  double saved = 0;
};

/// Scales the `shares` that `is_in` selects half of the way, in ratio, to adding up to `total`.
/// Such steps keep each share positive, and settle where the observations disagree.
void pull_towards(double total, std::vector<double>& shares,
                  const std::function<bool(size_t)>& is_in) {
  double predicted = 0;
  for (size_t at = 0; at < shares.size(); ++at) predicted += is_in(at) ? shares[at] : 0;
  if (total <= 0 || predicted <= 0) return;
  for (size_t at = 0; at < shares.size(); ++at)
    shares[at] *= is_in(at) ? std::sqrt(total / predicted) : 1;
}

class Mixer {
 public:
  Mixer(const History& history, const MixFamily& family) : history_(history), family_(family) {
    for (const Site& site : history.survey().sites) {
      const KnobKey key{kPrecisionKnob, site.name};
      // A site that the base sets was kept wide for its range.
      if (history.offers(key, family.safe) && history.offers(key, family.bold) &&
          history.with(family.base, key, kUnset) == family.base) {
        sites_.push_back(site);
        parameters_.push_back(*history.parameter(key));
      }
    }
    all_safe_ = all_bold_ = family.base;
    for (const Site& site : sites_) {
      all_safe_ = history.with(all_safe_, {kPrecisionKnob, site.name}, family.safe);
      all_bold_ = history.with(all_bold_, {kPrecisionKnob, site.name}, family.bold);
    }
  }

  Point boldest() const { return point_of(Mix(sites_.size(), true)); }

  Point best_tried() const {
    const Trial* best = nullptr;
    for (const Trial& trial : history_.state().trials) {
      if (mix_at(trial.point) && (best == nullptr || history_.beats(trial, *best))) best = &trial;
    }
    return best != nullptr ? best->point : family_.base;
  }

  MixSearch search() {
    if (sites_.empty()) return {};
    const Point safest = point_of(Mix(sites_.size(), false));
    const Point boldest = this->boldest();
    MixSearch search{.wanted = history_.missing({boldest, safest})};
    if (!search.wanted.empty() ||
        !is_worth_mixing(*history_.trial_at(safest), *history_.trial_at(boldest))) {
      return search;
    }
    const std::vector<Point> probes = probe_points();
    search.wanted = history_.missing(probes);
    if (!search.wanted.empty()) return search;

    observe(*history_.trial_at(safest));
    fit();
    for (size_t at = 0; at < sites_.size(); ++at) {
      search.sensitivity[sites_[at].name] = std::sqrt(squares_[at]);
    }
    if (observations_.size() >= probes.size() + 2 + kMaxRefinements + (wants_front() ? 4 : 0))
      return search;
    std::vector<Point> mixes{point_of(best_mix(allowed_error()))};
    for (int quarter = 1; wants_front() && quarter < 4; ++quarter) {
      const double ceiling = std::min(allowed_error(), relative_error(*history_.trial_at(boldest)));
      const double target = ceiling * quarter / 4;
      // One mix for each is enough, though every refit would choose other sites.
      const auto is_near = [&](const Observation& seen) {
        return seen.error > 0.8 * target && seen.error < 1.1 * target &&
               std::ranges::count(probes, point_of(seen.mix)) == 0;
      };
      if (std::ranges::none_of(observations_, is_near)) mixes.push_back(point_of(best_mix(target)));
    }
    search.wanted = history_.missing(mixes);
    return search;
  }

 private:
  bool wants_front() const {
    return std::ranges::any_of(history_.goal().objectives, [](const Objective& objective) {
      return !cost_units().contains(objective.name);
    });
  }

  bool is_worth_mixing(const Trial& safest, const Trial& boldest) const {
    const Goal& goal = history_.goal();
    if (!is_accurate(goal, safest)) return false;
    const bool is_measured = goal.is_measured(safest) && goal.is_measured(boldest);
    if (family_.may_lose && is_measured &&
        goal.costs(boldest)[0] > kClearGain * goal.costs(safest)[0])
      return true;
    if (is_accurate(goal, boldest) && !wants_front()) return false;
    if (!is_measured) return true;
    const std::vector<double> bold = goal.costs(boldest);
    return !std::ranges::equal(bold, goal.costs(safest), std::greater_equal());
  }

  Point point_of(const Mix& mix) const {
    Point point = family_.base;
    for (size_t at = 0; at < mix.size(); ++at) {
      point[parameters_[at]] = (mix[at] ? all_bold_ : all_safe_)[parameters_[at]];
    }
    return point;
  }

  /// Nothing for a point outside the family.
  std::optional<Mix> mix_at(const Point& point) const {
    Mix mix;
    for (const size_t parameter : parameters_)
      mix.push_back(point[parameter] == all_bold_[parameter]);
    return point_of(mix) == point ? std::optional(mix) : std::nullopt;
  }

  /// Whether the narrowest mix that it was timed in lost time: one of its own kind, if there is
  /// one.
  bool loses(size_t site) const {
    std::map<std::pair<int, int>, double> saved_by_breadth;
    for (const Observation& seen : observations_) {
      if (!family_.may_lose || !seen.mix[site] || seen.saved == 0) continue;
      std::pair<int, int> breadth;
      for (size_t at = 0; at < sites_.size(); ++at) {
        if (seen.mix[at]) ++(sites_[at].kind == sites_[site].kind ? breadth.second : breadth.first);
      }
      saved_by_breadth[breadth] = seen.saved;
    }
    return !saved_by_breadth.empty() && saved_by_breadth.begin()->second < 0;
  }

  /// Bold stretches of the model, then bold kinds of layer; or each site alone if they are few.
  std::vector<Point> probe_points() const {
    std::map<std::string, Mix> by_kind;
    for (size_t at = 0; at < sites_.size(); ++at) {
      by_kind.try_emplace(sites_[at].kind, sites_.size(), false).first->second[at] = true;
    }
    if (sites_.size() <= kMaxProbesOfAKind || by_kind.size() > kMaxProbesOfAKind ||
        by_kind.size() == 1) {
      by_kind.clear();
    }
    const size_t stretches = std::min(sites_.size(), kMaxProbesOfAKind / (by_kind.empty() ? 1 : 2));
    std::vector<Point> points;
    for (size_t stretch = stretches; stretch-- > 0;) {
      Mix mix(sites_.size());
      for (size_t at = 0; at < mix.size(); ++at) mix[at] = at * stretches / mix.size() == stretch;
      points.push_back(point_of(mix));
    }
    for (const auto& [kind, mix] : by_kind) points.push_back(point_of(mix));
    return points;
  }

  void observe(const Trial& safest) {
    const Goal& goal = history_.goal();
    const bool has_costs =
        cost_units().contains(goal.objectives[0].name) && goal.is_measured(safest);
    for (const Trial& trial : history_.state().trials) {
      const std::optional<Mix> mix = mix_at(trial.point);
      if (!mix || !(trial.ok() || trial.status == TrialStatus::wrong)) continue;
      // An error of 1 is as wrong as can be told.
      observations_.push_back(
          {*mix, std::clamp(relative_error(trial), 1e-12, 1.0), is_accurate(goal, trial),
           has_costs && goal.is_measured(trial) ? goal.costs(safest)[0] - goal.costs(trial)[0]
                                                : 0});
    }
  }

  /// Sites that no probe tells apart get equal errors, and savings in proportion to their time.
  /// The last square is the error with every site safe.
  void fit() {
    squares_.assign(sites_.size() + 1, 1);
    for (const Site& site : sites_) savings_.push_back(std::max(site.milliseconds, 1e-6));
    for (int pass = 0; pass < kFittingPasses; ++pass) {
      for (const Observation& seen : observations_) {
        const auto is_in = [&](size_t at) { return at == sites_.size() || seen.mix[at]; };
        pull_towards(seen.error * seen.error, squares_, is_in);
        // Timings are noisy, and a closer fit would follow the noise.
        if (pass < kTimingPasses) pull_towards(seen.saved, savings_, is_in);
      }
    }
  }

  /// A limit on another metric or on a score is found by bisection on the relative error.
  double allowed_error() const {
    double passed = 0;
    double failed = INFINITY;
    for (const Observation& seen : observations_) {
      if (!seen.accurate) failed = std::min(failed, seen.error);
    }
    for (const Observation& seen : observations_) {
      if (seen.accurate && seen.error < failed) passed = std::max(passed, seen.error);
    }
    if (std::isinf(failed)) return family_.error_bound;
    if (family_.error_bound >= failed) return std::sqrt(passed * failed);
    const auto near_misses = std::ranges::count_if(observations_, [&](const Observation& seen) {
      return !seen.accurate && seen.error < 1.1 * family_.error_bound;
    });
    return family_.error_bound * std::pow(0.985, 1 + near_misses);
  }

  Mix best_mix(double allowed) const {
    std::vector<size_t> order(sites_.size());
    std::iota(order.begin(), order.end(), 0);
    // Of equals, late ones disturb less of the model.
    std::ranges::reverse(order);
    std::ranges::stable_sort(
        order, {}, [&](size_t at) { return static_cast<float>(squares_[at] / savings_[at]); });
    Mix mix(sites_.size(), false);
    double room = allowed * allowed - squares_.back();
    for (const size_t at : order) {
      mix[at] = squares_[at] <= room && !loses(at);
      if (mix[at]) room -= squares_[at];
    }
    return mix;
  }

  const History& history_;
  const MixFamily& family_;
  std::vector<Site> sites_;
  std::vector<size_t> parameters_;
  Point all_safe_;
  Point all_bold_;
  std::vector<Observation> observations_;
  std::vector<double> squares_;
  std::vector<double> savings_;
};

}  // namespace

MixSearch find_mix(const History& history, const MixFamily& family) {
  Mixer mixer(history, family);
  MixSearch search = mixer.search();
  if (search.wanted.empty()) search.best = mixer.best_tried();
  return search;
}

Point boldest_mix(const History& history, const MixFamily& family) {
  return Mixer(history, family).boldest();
}

}  // namespace dynotune::model_tuning
