#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "base/json.h"

namespace dynotune {

namespace ir {
class Graph;
}

inline constexpr double kLargestE4m3 = 448;
inline constexpr size_t kFactors = 16;
inline constexpr int kWholeFactor = 127;

/// How much a calibration records: enough for fp8, for int8 too, or for int4 too.
enum class Detail : std::uint8_t { ranges, channels, factors };

/// What samples showed of the activation that one layer multiplies.
struct SiteStatistics {
  /// The largest magnitude, which is all that fp8 needs.
  double largest = 0;
  /// The values to cover with codes, by the name of the rule that clipped them.
  std::map<std::string, std::array<double, 2>> ranges;
  /// For each channel.
  std::vector<double> lows;
  std::vector<double> highs;
  std::vector<double> means;
  std::vector<double> mean_squares;
  /// How the channels move together: each one's correlation with kFactors unrelated directions of
  /// the samples, times kWholeFactor.
  std::vector<std::int8_t> factors;

  bool is_detailed() const { return !ranges.empty(); }
};

/// By site.
using Calibration = std::map<std::string, SiteStatistics>;

/// One that is not detailed is a bare number, as in release 0.1.0.
void to_json(Json& json, const SiteStatistics& statistics);
void from_json(const Json& json, SiteStatistics& statistics);

/// An output of with_calibration_outputs() is named by one of these, a number, a space and a site.
enum class Observed : char {
  lows = '<',
  highs = '>',
  sums = '+',
  squares = '*',
  rows = '#',  ///< how many elements each channel has
  /// The sums of each channel times kFactors random mixtures of them all; then the mixtures' own.
  products = '&',
  sample = '~',  ///< some of the elements, from all over
};

/// `graph` with other outputs, which show the activation of each layer that could be quantised.
/// For Detail::ranges those are only the lows and the highs.
ir::Graph with_calibration_outputs(const ir::Graph& graph, Detail detail);

}  // namespace dynotune
