// After a nearest-neighbour resize by a whole factor, several taps of a window meet the same pixel,
// so their weights can be added. Which ones do depends on the window's phase in the repeated pixel.
// A convolution of the small image with a set of filters for each phase gives the same result:
// doubling and 3x3 become 2x2, with 4/9 of the products.
#include "passes/low_resolution.h"

#include "ir/transform.h"
#include "passes/graph_tools.h"
#include "passes/region_tools.h"

namespace dynotune::passes {
namespace {

using ir::Expr;

const Knob kJoinResize({
    .name = "fuse:resize",
    .values = {"auto", "on", "off"},
    .help = "Let a convolution after a nearest-neighbour resize read the small image, with filters "
            "for each phase; auto does unless the image is so small that the filters outweigh it.",
    .per_site = true,
    .gain = 0.002,
    .site_gain = 0.2,
    .rebuild = Rebuild::retime,
});

constexpr std::int64_t kLargestResizeFactor = 4;
/// With fewer windows, the time goes to reading the weights, of which there are more.
constexpr std::int64_t kFewestSmallWindows = 256;
/// The columns that a thread stores as one vector must have one phase.
constexpr std::int64_t kPhaseColumnMultiple = 8;

/// How many times in a row `input` has each element along `axis`.
std::int64_t repeats_along(const Operand& input, size_t axis) {
  const Expr position = ir::axis_variables(input.shape)[axis];
  for (std::int64_t factor = kLargestResizeFactor; factor > 1; --factor) {
    const Expr first = ir::floor_div(position, factor) * factor;
    if (input.shape[axis] % factor == 0 &&
        ir::substitute(input.element, position, first).same_as(input.element))
      return factor;
  }
  return 1;
}

/// One axis of the convolution. Output `factor * window + phase - lead` starts at that phase of the
/// small image's pixel `window - pad_before`.
struct PhasedAxis {
  std::int64_t factor = 1;
  std::int64_t taps = 1;
  std::int64_t pad_before = 0;
  std::int64_t lead = 0;
  std::int64_t windows = 0;
};

PhasedAxis phased_axis(const Region& region, size_t spatial) {
  const size_t axis = spatial + 2;
  const std::int64_t factor = repeats_along(region.operands[0], axis);
  const std::int64_t pad = region.as<ir::Conv>()->pads_before[spatial];
  const std::int64_t lead = round_up(pad, factor) - pad;
  return {.factor = factor,
          .taps = (factor + region.operands[1].shape[axis] - 2) / factor + 1,
          .pad_before = ceil_div(pad, factor),
          .lead = lead,
          .windows = ceil_div(region.kernel.domain[axis] + lead, factor)};
}

bool can_take_phases(const Region& region) {
  const auto* conv = region.as<ir::Conv>();
  if (conv == nullptr) return false;
  const Shape ones(conv->strides.size(), 1);
  return conv->groups == 1 && conv->strides == ones && conv->dilations == ones &&
         ones.size() <= 2 && region.flops() > 0 && is_half_float(region.precision) &&
         region.kernel.domain[1] % kPhaseColumnMultiple == 0 &&
         ir::is_always(region.kernel.condition) &&
         is_constant_in(region, region.operands[1].element);
}

/// The phase is the slower part of a filter's number.
Operand filters_by_phase(const Operand& old, const std::vector<PhasedAxis>& axes,
                         const Shape& phases) {
  Operand filters = old;
  filters.shape[0] *= element_count(phases);
  for (size_t k = 0; k < axes.size(); ++k) filters.shape[k + 2] = axes[k].taps;
  const ir::Index at = ir::axis_variables(filters.shape);
  const ir::Index phase = ir::unflatten(ir::floor_div(at[0], old.shape[0]), phases);
  for (std::int64_t repeat = 0; repeat < element_count(phases); ++repeat) {
    const ir::Index within = ir::unflatten(repeat, phases);
    ir::Index tap{ir::floor_mod(at[0], old.shape[0]), at[1]};
    Expr is_tap = ir::always();
    for (size_t k = 0; k < axes.size(); ++k) {
      tap.push_back(at[k + 2] * axes[k].factor + within[k] - phase[k]);
      is_tap = is_tap && ir::in_range(tap.back(), old.shape[k + 2]);
    }
    const Expr weight = select(is_tap, ir::substitute(old.element, tap), 0.0);
    filters.element = repeat == 0 ? weight : filters.element + weight;
  }
  return filters;
}

/// Nothing if no pixel is repeated.
std::optional<Region> at_low_resolution(Region region) {
  ir::Conv conv = *region.as<ir::Conv>();
  std::vector<PhasedAxis> axes;
  Shape phases;
  for (size_t k = 0; k < conv.strides.size(); ++k)
    phases.push_back(axes.emplace_back(phased_axis(region, k)).factor);
  if (element_count(phases) == 1) return std::nullopt;

  Operand& input = region.operands[0];
  ir::Kernel& kernel = region.kernel;
  const Shape result = kernel.domain;
  kernel.domain[1] *= element_count(phases);
  for (size_t k = 0; k < axes.size(); ++k) {
    input.shape[k + 2] /= axes[k].factor;
    kernel.domain[k + 2] = axes[k].windows;
    conv.pads_before[k] = axes[k].pad_before;
    conv.pads_after[k] =
        axes[k].windows + axes[k].taps - 1 - input.shape[k + 2] - axes[k].pad_before;
    if (conv.pads_after[k] < 0) return std::nullopt;
  }
  ir::Index pixel = ir::axis_variables(input.shape);
  ir::Index point = ir::axis_variables(kernel.domain);
  const ir::Index phase = ir::unflatten(ir::floor_div(point[1], result[1]), phases);
  point[1] = ir::floor_mod(point[1], result[1]);
  for (size_t k = 0; k < axes.size(); ++k) {
    pixel[k + 2] = pixel[k + 2] * axes[k].factor;
    point[k + 2] = point[k + 2] * axes[k].factor + phase[k] - axes[k].lead;
    kernel.condition = ir::both(kernel.condition, ir::in_range(point[k + 2], result[k + 2]));
  }
  input.element = ir::substitute(input.element, pixel);
  region.operands[1] = filters_by_phase(region.operands[1], axes, phases);
  region.operation = conv;
  kernel.address = ir::substitute(kernel.address, point);
  kernel.value = ir::substitute(kernel.value, point);
  return region;
}

}  // namespace

void convolve_at_low_resolution(Program& program, Choices& choices) {
  for (PlacedRegion& placed : program.regions) {
    if (!can_take_phases(placed.region)) continue;
    std::optional<Region> small = at_low_resolution(placed.region);
    if (!small) continue;
    const Shape& domain = small->kernel.domain;
    const bool usually = element_count(domain) >= kFewestSmallWindows * domain[1] &&
                         small->flops() <= placed.region.flops();
    if (takes_form(choices, kJoinResize, placed.site, "on", "off", usually))
      placed.region = std::move(*small);
  }
}

}  // namespace dynotune::passes
