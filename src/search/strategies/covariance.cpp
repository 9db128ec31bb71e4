#include "search/strategies/covariance.h"

#include <array>
#include <cmath>

namespace dynotune {
namespace {

using Eigen::ArrayXd;
using Eigen::ArrayXf;
using Eigen::ArrayXXf;

constexpr double kMinNoise = 1e-3;
constexpr float kOffsetVariance = 1;

/// What is expected before any trial, as the median and the spread of a log-normal distribution.
struct ScalePrior {
  double median;
  double spread;
};
constexpr std::array<ScalePrior, 3> kScalePriors{{{0.6, 1}, {1, 1}, {0.01, 1.5}}};
/// Here the first trials see only a small part of all the variation.
constexpr std::array<ScalePrior, 3> kCentredScalePriors{{{20, 2}, {10, 2}, {0.01, 1.5}}};

/// Matern 3/2, of squared distances.
ArrayXXf correlation(const ArrayXXf& distances) {
  const ArrayXXf r = (distances.max(0) * 3).sqrt();
  return (1 + r) * (-r).exp();
}

ArrayXXf correlation_slope(const ArrayXXf& distances) {
  return -1.5F * (-(distances.max(0) * 3).sqrt()).exp();
}

}  // namespace

Covariance::Covariance(const Space& space)
    : axes_(axes_of(space)), ridges_(ridges_of(space)), trends_(trends_of(space)) {
  std::vector<ScalePrior> priors;
  priors.reserve(axes_.size() + 2 * ridges_.size() + scale_count);
  for (const Axis& axis : axes_) priors.push_back({axis.expected_weight, 1});
  // As axes, the ridges together count as much as one parameter's whole range.
  for (size_t ridge = 0; ridge < ridges_.size(); ++ridge)
    priors.push_back({1.0 / ridges_.size(), 1.3});
  for (const Ridge& ridge : ridges_) priors.push_back({ridge.expected_variance, 1.3});
  for (const ScalePrior& each : is_centred(space) ? kCentredScalePriors : kScalePriors) {
    priors.push_back(each);
  }
  prior.resize(priors.size());
  prior_spread.resize(priors.size());
  for (size_t at = 0; at < priors.size(); ++at) {
    prior[at] = std::log(priors[at].median);
    prior_spread[at] = priors[at].spread;
  }
  settings = prior;
}

float Covariance::scale(Scale which) const { return std::exp(settings.tail(scale_count)[which]); }

/// Squared, from `point` to each placed point.
auto Covariance::gaps(const Point& point, size_t axis) const {
  return (axis_positions_.col(axis) - axes_[axis].position(point)).square().min(1.0F);
}

auto Covariance::ridge_gaps(const Point& point, size_t ridge) const {
  return ((ridge_positions_.col(ridge) - ridges_[ridge].position(point)).square() / 2).min(1.0F);
}

/// From 1 to 0, between `point` and each placed point.
auto Covariance::nearness(const Point& point, size_t ridge) const {
  return (1 - (ridge_positions_.col(ridge) - ridges_[ridge].position(point)).abs()).max(0.0F);
}

/// Relative to the first placed point, which keeps the numbers small.
float Covariance::trend_size(const Point& point, size_t trend) const {
  float size = 0;
  for (const auto& [parameter, terms] : trends_[trend].terms) {
    size += terms[point[parameter]] - terms[points_.front()[parameter]];
  }
  return size;
}

void Covariance::place(std::vector<Point> points) {
  points_ = std::move(points);
  const auto tabulate = [this](size_t columns, const auto& entry) {
    ArrayXXf table(points_.size(), columns);
    for (size_t column = 0; column < columns; ++column) {
      for (size_t row = 0; row < points_.size(); ++row)
        table(row, column) = entry(points_[row], column);
    }
    return table;
  };
  axis_positions_ = tabulate(
      axes_.size(), [this](const Point& point, size_t at) { return axes_[at].position(point); });
  ridge_positions_ = tabulate(ridges_.size(), [this](const Point& point, size_t at) {
    return ridges_[at].position(point);
  });
  trend_sizes_ = tabulate(trends_.size(),
                          [this](const Point& point, size_t at) { return trend_size(point, at); });
}

/// A column of squared distances for each of `points`. In a wide space they share most values, so
/// each column is worked out as a change to that of the first placed point.
ArrayXXf Covariance::distances_to(std::span<const Point> points) const {
  const ArrayXf weights = settings.exp().cast<float>();
  const Point& base = points_.front();
  ArrayXXf base_terms(points_.size(), axes_.size());
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    base_terms.col(axis) = weights[axis] * gaps(base, axis);
  }
  const ArrayXf base_distances = base_terms.rowwise().sum();
  ArrayXXf distances(points_.size(), points.size());
  for (size_t column = 0; column < points.size(); ++column) {
    distances.col(column) = base_distances;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      if (points[column][axes_[axis].parameter] == base[axes_[axis].parameter]) continue;
      distances.col(column) += weights[axis] * gaps(points[column], axis) - base_terms.col(axis);
    }
    for (size_t ridge = 0; ridge < ridges_.size(); ++ridge)
      distances.col(column) += weights[axes_.size() + ridge] * ridge_gaps(points[column], ridge);
  }
  return distances;
}

Covariance::Block Covariance::of(std::span<const Point> points) const {
  const ArrayXf variances = settings.segment(first_variance(), ridges_.size()).exp().cast<float>();
  const float by_trend = scale(trend_variance);
  Block block{
      correlation(distances_to(points)) * scale(amplitude) + kOffsetVariance,
      ArrayXf::Constant(points.size(), scale(amplitude) + kOffsetVariance + variances.sum())};
  for (size_t column = 0; column < points.size(); ++column) {
    for (size_t ridge = 0; ridge < ridges_.size(); ++ridge) {
      block.with_placed.col(column) += variances[ridge] * nearness(points[column], ridge);
    }
    for (size_t trend = 0; trend < trends_.size(); ++trend) {
      const float size = trend_size(points[column], trend);
      block.with_placed.col(column) += by_trend * size * trend_sizes_.col(trend);
      block.own[column] += by_trend * size * size;
    }
  }
  return block;
}

Eigen::MatrixXd Covariance::of_placed() const {
  Eigen::MatrixXd matrix = of(points_).with_placed.cast<double>();
  // The last part covers the rounding of the entries, which are worked out as floats.
  matrix.diagonal().array() += kMinNoise + scale(noise) + 1e-5 * matrix.maxCoeff();
  return matrix;
}

ArrayXd Covariance::slopes(const ArrayXXf& by_entry) const {
  const ArrayXXf distances = distances_to(points_);
  const ArrayXXf by_distance = by_entry * correlation_slope(distances) * scale(amplitude);
  ArrayXd result = ArrayXd::Zero(settings.size());
  auto by_scale = result.tail(scale_count);
  for (size_t row = 0; row < points_.size(); ++row) {
    const Point& point = points_[row];
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      result[axis] += 2 * (by_distance.col(row) * gaps(point, axis)).head(row).sum();
    }
    for (size_t ridge = 0; ridge < ridges_.size(); ++ridge) {
      result[axes_.size() + ridge] +=
          2 * (by_distance.col(row) * ridge_gaps(point, ridge)).head(row).sum();
      result[first_variance() + ridge] +=
          by_entry(row, row) + 2 * (by_entry.col(row) * nearness(point, ridge)).head(row).sum();
    }
    for (size_t trend = 0; trend < trends_.size(); ++trend) {
      by_scale[trend_variance] +=
          trend_sizes_(row, trend) * (by_entry.col(row) * trend_sizes_.col(trend)).sum();
    }
    by_scale[noise] += by_entry(row, row);
  }
  by_scale[amplitude] = (by_entry * correlation(distances)).sum();
  return result * settings.exp();
}

}  // namespace dynotune
