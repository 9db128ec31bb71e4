#pragma once

#include <array>

#include "search/space.h"

namespace dynotune {

/// Whether a space is best searched outward from its default, as a model's routes are: it has many
/// parameters, or says which matter. A uniformly random point of such a space teaches little.
bool is_centred(const Space& space);

/// One way in which two values of a parameter can differ.
struct Axis {
  size_t parameter = 0;
  /// For each value. The difference of two is how far apart they are, but at most 1.
  std::vector<float> positions;
  /// How much a difference is expected to matter before any trial says so.
  double expected_weight = 1;

  float position(const Point& point) const { return positions[point[parameter]]; }
};

/// Every varied parameter has an axis for "equal or not". Numbers add one for their order, and
/// integers one for being a power of two, which hardware favours.
std::vector<Axis> axes_of(const Space& space);

/// The product or the ratio of two sizes, such as the threads in a block or the work for each.
/// Good kernels often lie where one of these is just right, whatever the two sizes are.
struct Ridge {
  std::array<Axis, 2> factors;
  double expected_variance = 1;

  /// Points that are 1 or more apart have nothing in common.
  float position(const Point& point) const {
    return factors[0].position(point) + factors[1].position(point);
  }
};

/// For each pair of the parameters that look like sizes. A centred space has none.
std::vector<Ridge> ridges_of(const Space& space);

/// Parameters with the same values and default, such as one knob at many sites. At least three.
std::vector<std::vector<size_t>> sibling_groups(const Space& space);

/// A tendency that several parameters may share, so that what one shows carries over to the others.
/// Its size at a point is the sum of its terms there.
struct Trend {
  /// By parameter, a term for each value.
  std::vector<std::pair<size_t, std::vector<float>>> terms;
};

/// In a centred space: leaving the default, taking a value late in the list, and each value of each
/// group of siblings. Elsewhere: being a power of two.
std::vector<Trend> trends_of(const Space& space);

}  // namespace dynotune
