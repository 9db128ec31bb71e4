#pragma once

#include <Eigen/Core>
#include <span>

#include "search/strategies/axes.h"

namespace dynotune {

/// How alike the standardised values at two points are expected to be: the sum of a part that fades
/// with their distance along the axes and the ridges, one for each ridge alone, one for the trends,
/// and a constant.
class Covariance {
 public:
  explicit Covariance(const Space& space);

  /// Logarithms: each axis's weight, each ridge's weight, each ridge's variance, then the amplitude
  /// of the fading part, the trends' variance and the noise. Their prior is normal.
  Eigen::ArrayXd settings;
  Eigen::ArrayXd prior;
  Eigen::ArrayXd prior_spread;

  /// The points that the rows of every result belong to.
  void place(std::vector<Point> points);

  struct Block {
    /// A column for each point.
    Eigen::ArrayXXf with_placed;
    Eigen::ArrayXf own;
  };
  Block of(std::span<const Point> points) const;
  /// Among the placed points, noise included.
  Eigen::MatrixXd of_placed() const;
  /// A function's slopes by the settings, from its slopes by the entries of `of_placed`.
  Eigen::ArrayXd slopes(const Eigen::ArrayXXf& by_entry) const;

 private:
  enum Scale { amplitude, trend_variance, noise, scale_count };

  size_t first_variance() const { return axes_.size() + ridges_.size(); }
  float scale(Scale which) const;
  auto gaps(const Point& point, size_t axis) const;
  auto ridge_gaps(const Point& point, size_t ridge) const;
  auto nearness(const Point& point, size_t ridge) const;
  float trend_size(const Point& point, size_t trend) const;
  Eigen::ArrayXXf distances_to(std::span<const Point> points) const;

  std::vector<Axis> axes_;
  std::vector<Ridge> ridges_;
  std::vector<Trend> trends_;

  std::vector<Point> points_;
  Eigen::ArrayXXf axis_positions_;
  Eigen::ArrayXXf ridge_positions_;
  Eigen::ArrayXXf trend_sizes_;
};

}  // namespace dynotune
