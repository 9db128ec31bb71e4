#include "engine/activation_record.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <ranges>

#include "base/error.h"

namespace dynotune {
namespace {

/// An engine stores its statistics as text, and no scale needs more digits than these.
std::vector<double> shortened(std::vector<double> values, double divisor = 1) {
  for (double& value : values) value = std::stod(fmt::format("{:.3e}", value / divisor));
  return values;
}

/// A channel that the samples left quiet may not stay so. Only the loudest keep ends of their own:
/// a tenth, or fewer if there were few `rows`. The others reach as far as the least of those.
template <class Further>
std::vector<double> with_common_reach(std::vector<double> ends, double rows, Further is_further) {
  std::vector<double> sorted = ends;
  std::ranges::sort(sorted, is_further);
  const double common = sorted[std::min(sorted.size() / 10, static_cast<size_t>(rows) / 32)];
  for (double& end : ends) end = std::min(end, common, is_further);
  return ends;
}

}  // namespace

bool ActivationRecord::add(Observed what, const Tensor& tensor) {
  const std::vector<double> values = tensor.reals();
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) return false;
  if (what == Observed::rows) {
    rows_ += values[0];
  } else if (what == Observed::sample) {
    std::vector<int> counts(1 << 16);
    for (const double value : values)
      ++counts[(std::bit_cast<std::uint32_t>(static_cast<float>(value)) + 0x8000) >> 16];
    for (std::uint32_t bits = 0; bits < counts.size(); ++bits) {
      if (counts[bits] > 0) histogram_[std::bit_cast<float>(bits << 16)] += counts[bits];
    }
  } else {
    // The products of a recurrence share a site, and may differ in their channels.
    std::vector<double>& own = channels_[what];
    own.resize(std::max(own.size(), values.size()));
    for (size_t k = 0; k < values.size(); ++k) {
      own[k] = what == Observed::lows    ? std::min(own[k], values[k])
               : what == Observed::highs ? std::max(own[k], values[k])
                                         : own[k] + values[k];
    }
  }
  return true;
}

SiteStatistics ActivationRecord::statistics() const {
  const Range whole{std::ranges::min(channels_.at(Observed::lows)),
                    std::ranges::max(channels_.at(Observed::highs))};
  SiteStatistics statistics{.largest = std::max(-whole[0], whole[1])};
  if (histogram_.empty()) return statistics;
  statistics.ranges["none"] = whole;
  statistics.ranges["percentile"] = by_percentile(whole);
  statistics.ranges["least_error"] = of_least_error(whole);
  statistics.lows = shortened(with_common_reach(channels_.at(Observed::lows), rows_, std::less()));
  statistics.highs =
      shortened(with_common_reach(channels_.at(Observed::highs), rows_, std::greater()));
  statistics.means = shortened(channels_.at(Observed::sums), rows_);
  statistics.mean_squares = shortened(channels_.at(Observed::squares), rows_);
  if (channels_.contains(Observed::products)) statistics.factors = factors();
  return statistics;
}

/// Nystrom's approximation: each mixture, less what the earlier ones explain, is one direction.
std::vector<std::int8_t> ActivationRecord::factors() const {
  const std::vector<double>& squares = channels_.at(Observed::squares);
  const std::vector<double>& given = channels_.at(Observed::products);
  const size_t channels = squares.size();
  if (given.size() != (channels + kFactors) * kFactors) return {};
  // What a direction of pure noise would seem to explain, in channels. It is taken off.
  const double by_chance = 1 + static_cast<double>(channels) / rows_;
  std::vector<double> left = given;
  std::vector<std::int8_t> result(channels * kFactors);
  for (size_t c = 0; c < kFactors; ++c) {
    const double* own = &left[(channels + c) * kFactors];
    const std::vector<double> pivots(own, own + kFactors);
    if (pivots[c] <= 1e-5 * given[(channels + c) * kFactors + c]) continue;
    std::vector<double> shares(channels);
    for (size_t k = 0; k < channels + kFactors; ++k) {
      double* row = &left[k * kFactors];
      if (k < channels && squares[k] > 0) shares[k] = row[c] / std::sqrt(pivots[c] * squares[k]);
      for (size_t later = c + 1; later < kFactors; ++later)
        row[later] -= row[c] * pivots[later] / pivots[c];
    }
    const double explained = std::inner_product(shares.begin(), shares.end(), shares.begin(), 0.0);
    const double kept = std::sqrt(1 - by_chance / std::max(explained, by_chance));
    for (size_t k = 0; k < channels; ++k) {
      result[k * kFactors + c] = static_cast<std::int8_t>(
          std::lround(std::clamp(shares[k] * kept, -1.0, 1.0) * kWholeFactor));
    }
  }
  return result;
}

ActivationRecord::Range ActivationRecord::by_percentile(const Range& whole) const {
  constexpr double kClippedShare = 1e-4;
  double all = 0;
  for (const auto& [value, count] : histogram_) all += count;
  const auto first_kept = [&](const auto& bins) {
    double passed = 0;
    const auto kept = std::ranges::find_if(
        bins, [&](const auto& bin) { return (passed += bin.second) > kClippedShare * all; });
    return (*kept).first;
  };
  return {std::clamp(first_kept(histogram_), whole[0], 0.0),
          std::clamp(first_kept(std::views::reverse(histogram_)), 0.0, whole[1])};
}

double ActivationRecord::squared_error(const Range& range) const {
  const double rounding = std::pow((range[1] - range[0]) / 255, 2) / 12;
  double error = 0;
  for (const auto& [value, count] : histogram_) {
    const double clipped = value - std::clamp(value, range[0], range[1]);
    // Zero has a code of its own.
    if (value != 0) error += count * (rounding + clipped * clipped);
  }
  return error;
}

ActivationRecord::Range ActivationRecord::of_least_error(const Range& whole) const {
  constexpr int kTrials = 80;
  constexpr double kShrinking = 0.97;
  Range best = whole;
  double least = squared_error(best);
  for (const size_t end : {1, 0, 1}) {
    Range trial = best;
    for (int step = 0; step < kTrials; ++step) {
      trial[end] = whole[end] * std::pow(kShrinking, step);
      const double error = squared_error(trial);
      if (error < least) std::tie(best, least) = std::pair(trial, error);
    }
  }
  return best;
}

}  // namespace dynotune
