#include "search/strategies/axes.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>

namespace dynotune {
namespace {

constexpr size_t kMaxUncentredParameters = 24;
// Ridges are as many as the square of this.
constexpr size_t kMaxSizes = 10;
constexpr double kRidgeWidthsPerRange = 4;

/// Empty unless every value is a number or spells one.
std::vector<double> numeric_values(const Parameter& parameter) {
  std::vector<double> numbers;
  for (const Json& value : parameter.values) {
    const std::string text = value_text(value);
    const char* const last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data(), last, numbers.emplace_back());
    if (error != std::errc() || end != last || !std::isfinite(numbers.back())) return {};
  }
  return numbers;
}

/// Each number's rank among the distinct ones, from 0 to 1. Empty if all are equal.
std::vector<float> rank_positions(const std::vector<double>& numbers) {
  std::vector<double> distinct = numbers;
  std::ranges::sort(distinct);
  distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
  if (distinct.size() < 2) return {};
  std::vector<float> positions;
  positions.reserve(numbers.size());
  for (const double number : numbers) {
    const double rank = std::ranges::lower_bound(distinct, number) - distinct.begin();
    positions.push_back(rank / (distinct.size() - 1));
  }
  return positions;
}

/// 1 for zero or a power of two, else 0. Empty unless all are whole.
std::vector<double> roundness(const std::vector<double>& numbers) {
  std::vector<double> result;
  for (const double number : numbers) {
    if (number < 0 || number > 1e15 || number != std::floor(number)) return {};
    result.push_back(std::popcount(static_cast<std::uint64_t>(number)) <= 1);
  }
  return result;
}

/// Each parameter's part of the expected variance; 0 if it has one value.
std::vector<double> variance_shares(const Space& space) {
  std::vector<double> shares;
  for (const Parameter& parameter : space.parameters()) {
    shares.push_back(parameter.values.size() < 2 ? 0 : std::pow(parameter.importance, 2));
  }
  const double total = std::reduce(shares.begin(), shares.end());
  for (double& share : shares) share /= total;
  return shares;
}

/// The logarithms of the values. Empty unless they are positive and span a good range.
std::vector<float> log_sizes(const Parameter& parameter) {
  const std::vector<double> numbers = numeric_values(parameter);
  if (numbers.size() < 3) return {};
  const auto [lowest, highest] = std::ranges::minmax(numbers);
  if (lowest <= 0 || highest < 3 * lowest) return {};
  std::vector<float> logarithms(numbers.size());
  std::ranges::transform(numbers, logarithms.begin(),
                         [unit = lowest](double number) { return std::log(number / unit); });
  return logarithms;
}

Trend roundness_trend(const Space& space) {
  Trend trend;
  for (size_t index = 0; index < space.dimensions(); ++index) {
    std::vector<float> terms = rank_positions(roundness(numeric_values(space.parameters()[index])));
    if (!terms.empty()) trend.terms.emplace_back(index, std::move(terms));
  }
  return trend;
}

}  // namespace

bool is_centred(const Space& space) {
  std::vector<double> importances;
  for (const Parameter& parameter : space.parameters()) {
    if (parameter.values.size() > 1) importances.push_back(parameter.importance);
  }
  return importances.size() > kMaxUncentredParameters ||
         std::ranges::adjacent_find(importances, std::not_equal_to()) != importances.end();
}

std::vector<Axis> axes_of(const Space& space) {
  const std::vector<double> shares = variance_shares(space);
  // Smaller weights keep the points nearer each other, where effects simply add up.
  const double total_weight = is_centred(space) ? 1 : 1.5;
  std::vector<Axis> axes;
  for (size_t index = 0; index < space.dimensions(); ++index) {
    const Parameter& parameter = space.parameters()[index];
    if (parameter.values.size() < 2) continue;
    const size_t first = axes.size();
    const auto add = [&](std::vector<float> positions, double weight) {
      if (positions.empty() || (axes.size() > first && positions == axes[first].positions)) return;
      axes.push_back({index, std::move(positions), weight * shares[index] * total_weight});
    };
    if (parameter.values.size() > 2) {
      const std::vector<double> numbers = numeric_values(parameter);
      add(rank_positions(numbers), 1);
      add(rank_positions(roundness(numbers)), 0.3);
    }
    std::vector<float> apart(parameter.values.size());
    std::iota(apart.begin(), apart.end(), 0.0F);
    // The longer an ordered list, the less its values are likely to stand out from their
    // neighbours.
    add(std::move(apart), axes.size() == first ? 0.5 : 2.4 / std::pow(space.choices(index), 2));
  }
  return axes;
}

std::vector<Ridge> ridges_of(const Space& space) {
  if (is_centred(space)) return {};
  std::vector<Axis> sizes;
  for (size_t index = 0; index < space.dimensions(); ++index) {
    std::vector<float> logarithms = log_sizes(space.parameters()[index]);
    if (!logarithms.empty()) sizes.push_back({index, std::move(logarithms)});
  }
  std::ranges::stable_sort(sizes, std::greater(),
                           [](const Axis& size) { return size.positions.size(); });
  sizes.resize(std::min(sizes.size(), kMaxSizes));

  const std::vector<double> shares = variance_shares(space);
  std::vector<Ridge> ridges;
  for (size_t first = 0; first < sizes.size(); ++first) {
    for (size_t second = 0; second < first; ++second) {
      const double width = std::max(std::ranges::max(sizes[first].positions),
                                    std::ranges::max(sizes[second].positions)) /
                           kRidgeWidthsPerRange;
      for (const int sign : {1, -1}) {
        Ridge& ridge =
            ridges.emplace_back(Ridge{{sizes[first], sizes[second]},
                                      1.5 * shares[sizes[first].parameter] / (sizes.size() - 1)});
        for (float& position : ridge.factors[0].positions) position /= width;
        for (float& position : ridge.factors[1].positions) position /= width * sign;
      }
    }
  }
  return ridges;
}

std::vector<std::vector<size_t>> sibling_groups(const Space& space) {
  std::map<std::pair<std::string, int>, std::vector<size_t>> by_values;
  for (size_t index = 0; index < space.dimensions(); ++index) {
    const Parameter& parameter = space.parameters()[index];
    if (parameter.values.size() < 2) continue;
    by_values[{to_text(parameter.values), parameter.default_choice}].push_back(index);
  }
  std::vector<std::vector<size_t>> groups;
  for (auto& [values, members] : by_values) {
    if (members.size() > 2) groups.push_back(std::move(members));
  }
  return groups;
}

std::vector<Trend> trends_of(const Space& space) {
  if (!is_centred(space)) return {roundness_trend(space)};
  const std::vector<double> shares = variance_shares(space);
  const auto add_terms = [&](Trend& trend, size_t index, const auto& term) {
    auto& terms = trend.terms.emplace_back(index, space.choices(index)).second;
    for (int choice = 0; choice < space.choices(index); ++choice) {
      if (choice == space.parameters()[index].default_choice) continue;
      terms[choice] = std::sqrt(shares[index]) * term(choice);
    }
  };
  std::vector<Trend> trends(2);
  for (size_t index = 0; index < space.dimensions(); ++index) {
    if (space.choices(index) < 2) continue;
    add_terms(trends[0], index, [](int) { return 1; });
    if (space.choices(index) < 3 || !numeric_values(space.parameters()[index]).empty()) continue;
    add_terms(trends[1], index, [](int choice) { return std::log(std::max(choice, 1)); });
  }
  for (const std::vector<size_t>& group : sibling_groups(space)) {
    for (int shared = 0; shared < space.choices(group[0]); ++shared) {
      if (shared == space.parameters()[group[0]].default_choice) continue;
      Trend& trend = trends.emplace_back();
      for (const size_t index : group) {
        add_terms(trend, index, [shared](int choice) { return choice == shared; });
      }
    }
  }
  return trends;
}

}  // namespace dynotune
