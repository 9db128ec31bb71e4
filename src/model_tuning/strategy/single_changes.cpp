#include "model_tuning/strategy/single_changes.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "model_tuning/strategy/site_groups.h"

namespace dynotune::model_tuning {
namespace {

// A change's promise is the share of the time that it is expected to save.
constexpr double kLeastPromise = 5e-5;
/// For a global knob that lost once: the changes since may have turned it around.
constexpr double kSecondTurn = 0.08;

/// What a trial costs, beside one that compiles its kernels anew.
double cost_of(Rebuild rebuild) {
  // clang-format off
  switch (rebuild) {
    case Rebuild::relaunch: return 1.0 / 15;
    case Rebuild::recompile: return 1;
    case Rebuild::retime: return 4;
  }
  // clang-format on
  return 1;
}

/// A value that lost in earlier studies comes later, but still has its turn.
double promise_of(const Knob& knob, const std::string& value, std::optional<double> earlier) {
  const auto own = knob.gain_by_value.find(value);
  const double usual = own == knob.gain_by_value.end() ? knob.gain : own->second;
  const double promise = usual / cost_of(knob.rebuild);
  if (!earlier || (*earlier <= 0 && promise < kLeastPromise)) return promise;
  return std::max({*earlier / cost_of(knob.rebuild), promise * kSecondTurn, 3 * kLeastPromise});
}

/// After a change to one of these, a tactic's rank means another kernel.
constexpr std::array kRerankers{kPrecisionKnob, kBatchParameter, kEffortKnob, kRankingParameter};

struct Change {
  size_t parameter;
  int choice;
  double promise;
  /// The same knob at alike sites, which change with it.
  std::vector<size_t> alike;
};

class Changes {
 public:
  Changes(const History& history, const Trial& best, double seconds, const EarlierGains& earlier)
      : history_(history),
        space_(history.state().space),
        best_(best),
        seconds_(seconds),
        earlier_(earlier) {
    for (const char* name : kRerankers) {
      if (const auto index = history.parameter({name})) rerankers_.push_back(*index);
    }
    count_turns();
  }

  std::optional<Point> likeliest() {
    add_global_changes();
    add_site_changes();
    add_tactic_swaps();
    std::ranges::stable_sort(changes_, std::greater(), &Change::promise);
    for (const Change& change : changes_) {
      if (change.promise < kLeastPromise) break;
      if (Point point = changed(change); history_.state().is_new(point)) return point;
    }
    return std::nullopt;
  }

 private:
  const std::string& name_of(size_t parameter) const { return space_.parameters()[parameter].name; }
  bool is_tactic(size_t parameter) const { return name_of(parameter).starts_with(kAlikeKnob); }
  bool is_reranker(size_t parameter) const { return std::ranges::count(rerankers_, parameter) > 0; }
  bool has_same_ranks(const Point& point) const {
    return std::ranges::all_of(rerankers_,
                               [&](size_t index) { return point[index] == best_.point[index]; });
  }

  static std::optional<size_t> only_difference(const Point& first, const Point& second) {
    const auto [one, other] = std::ranges::mismatch(first, second);
    if (one == first.end() || !std::equal(one + 1, first.end(), other + 1)) return std::nullopt;
    return one - first.begin();
  }

  /// A value has had a turn when it lost to another, all else being equal. One that won on another
  /// GPU, beside the change that made the best, is still owed its turn on top of that.
  void count_turns() {
    const std::vector<Trial>& trials = history_.state().trials;
    for (const Trial& trial : trials) {
      const Trial* rival = nullptr;
      for (const Trial* earlier = trials.data(); earlier != &trial; ++earlier) {
        if (!only_difference(trial.point, earlier->point)) continue;
        if (rival == nullptr || history_.beats(*earlier, *rival)) rival = earlier;
      }
      if (rival == nullptr) continue;
      const size_t parameter = *only_difference(trial.point, rival->point);
      if (is_tactic(parameter) && !has_same_ranks(trial.point)) continue;
      ++turns_[{parameter, (history_.beats(trial, *rival) ? rival : &trial)->point[parameter]}];
    }
    for (const Point& point : history_.state().in_flight) {
      for (size_t index = 0; index < point.size(); ++index) {
        if (point[index] != best_.point[index]) ++turns_[{index, point[index]}];
      }
    }
  }

  /// Timing more tactics takes about as long as compiling the present ones anew.
  bool affords_more_effort() const {
    constexpr double kSecondsPerTactic = 0.4;
    const unsigned threads = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
    return 4 * kSecondsPerTactic * history_.survey().tactics / threads < seconds_;
  }

  double global_promise(size_t parameter, int choice) const {
    const std::string& name = name_of(parameter);
    const Json& value = space_.parameters()[parameter].values[choice];
    if (name == kEffortKnob || name == kRankingParameter) {
      const auto has_it = [&](const Point& point) {
        return point[parameter] == choice && std::ranges::all_of(rerankers_, [&](size_t index) {
                 return name == kEffortKnob || index == parameter ||
                        point[index] == best_.point[index];
               });
      };
      if (choice != 1 || std::ranges::any_of(history_.state().taken, has_it)) return 0;
      if (name == kEffortKnob) return affords_more_effort() ? 2 * kLeastPromise : 0;
      return seconds_ > 2 * kRankingSeconds ? 0.1 : 0.004;
    }
    if (name.find('@') != std::string::npos) return 0;
    // What is no knob is the user's own request: a setting of the application or of the card.
    if (name.starts_with("app:")) return 1;
    if (name.starts_with("gpu:")) return 0.5;
    return promise_of(knob_named(name), value.is_string() ? value.get<std::string>() : "",
                      earlier_.of(name, value));
  }

  void add_global_changes() {
    for (size_t index = 0; index < space_.dimensions(); ++index) {
      for (int choice = 0; choice < space_.choices(index); ++choice) {
        // Likelier values are listed first.
        const double promise = global_promise(index, choice) / std::sqrt(std::max(choice, 1));
        changes_.push_back(
            {index, choice, promise * std::pow(kSecondTurn, turns_[{index, choice}])});
      }
    }
  }

  /// What to fuse and how to lay it out. Only the sites that change are timed anew, so such a trial
  /// costs about what one with a new hint does. Each has one turn.
  void add_site_changes() {
    for (const SiteGroup& group : site_groups(space_, history_.survey())) {
      const size_t first = group.parameters[0];
      for (int choice = 1; choice < space_.choices(first); ++choice) {
        const auto has_it = [&](const Point& point) { return point[first] == choice; };
        if (std::ranges::any_of(history_.state().taken, has_it)) continue;
        changes_.push_back(
            {first, choice, group.share * group.knob->site_gain / choice, group.parameters});
      }
    }
  }

  /// A rival's true time is its estimate, give or take a few percent and now and then much more.
  void add_tactic_swaps() {
    constexpr double kSpread = 0.04;
    if (!best_.details.contains("groups")) return;
    for (const TacticGroup& group : groups_from_json(best_.details["groups"])) {
      const auto index = history_.parameter({kAlikeKnob, group.site});
      if (!index) continue;
      for (int rank = 1; rank <= std::ssize(group.slowdowns); ++rank) {
        if (turns_[{*index, rank}] > 0) continue;
        const double behind = std::max(group.slowdowns[rank - 1] - 1, 0.0) / kSpread;
        changes_.push_back({*index, rank, group.share * kSpread / (1.5 + behind * behind)});
      }
    }
  }

  Point changed(const Change& change) const {
    Point point = best_.point;
    if (point[change.parameter] == change.choice) return point;
    point[change.parameter] = change.choice;
    for (const size_t index : change.alike) point[index] = change.choice;
    for (size_t index = 0; is_reranker(change.parameter) && index < point.size(); ++index) {
      if (is_tactic(index)) point[index] = space_.parameters()[index].default_choice;
    }
    return point;
  }

  const History& history_;
  const Space& space_;
  const Trial& best_;
  double seconds_;
  const EarlierGains& earlier_;
  std::vector<size_t> rerankers_;
  std::map<std::pair<size_t, int>, int> turns_;
  std::vector<Change> changes_;
};

}  // namespace

std::optional<Point> next_single_change(const History& history, double seconds,
                                        const EarlierGains& earlier) {
  const Trial* best = nullptr;
  for (const Trial& trial : history.state().trials) {
    if (trial.ok() && (best == nullptr || history.beats(trial, *best))) best = &trial;
  }
  return best == nullptr ? std::nullopt : Changes(history, *best, seconds, earlier).likeliest();
}

}  // namespace dynotune::model_tuning
