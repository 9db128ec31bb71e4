// The product that makes a norm's input also sums each band of its rows. A product that multiplies
// the norm's result reads that input instead: the norm's scale is in its weights, which are centred
// so that the mean drops out, and its epilogue divides by the deviation. One that adds the norm's
// result as a residual works it out from the input and the sums.
#include "passes/norm_folding.h"

#include <algorithm>

#include "ir/transform.h"
#include "passes/graph_tools.h"
#include "passes/region_tools.h"
#include "passes/row_norm.h"
#include "region/target.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Op;

const Knob kFoldNorm({
    .name = "fuse:norm",
    .values = {"auto", "on", "off"},
    .help = "Fold a layer or RMS norm into the products on either side of it; auto folds "
            "small ones, whose time is that of a launch.",
    .per_site = true,
    .gain = 0.01,
    .site_gain = 0.1,
    .rebuild = Rebuild::retime,
});

/// Every tile of the next product adds up a row's sums again.
constexpr std::int64_t kWidestFolded = 4096;
/// Above this, the longer epilogues cost more than the norm's own kernel.
constexpr std::int64_t kMostFoldedElements = 1'250'000;

bool is_narrow_product(const Region& region) {
  return region.as<ir::MatMul>() != nullptr && region.kernel.domain.size() == 2 &&
         is_half_float(region.precision) && is_constant_in(region, region.operands[1].element);
}

/// Where the row starts, if `address` goes along a whole one with a matrix's second axis.
std::optional<Expr> start_of_row(const Expr& address, const Shape& matrix, std::int64_t width) {
  const Expr start = address - ir::variable(1, matrix[1]);
  const bool is_row = matrix[1] == width && !address->has_load &&
                      !start.depends_on(ir::variable(1, width)) &&
                      ir::constant_value(ir::floor_mod(start, width)) == 0.0;
  return is_row ? std::optional(start) : std::nullopt;
}

class NormFolder {
 public:
  NormFolder(Program& program, PlacedRegion nest, RowNorm norm)
      : program_(program),
        nest_(std::move(nest)),
        norm_(std::move(norm)),
        input_(nest_.buffers[norm_.input->integer]),
        result_(written_by(nest_)) {}

  /// The product that makes the input, if the norm can fold into it and into all its readers.
  PlacedRegion* find_maker() const {
    const ir::Buffer& input = program_.buffers[input_];
    const ir::Buffer& result = program_.buffers[result_];
    if (input.role != ir::BufferRole::scratch || result.role != input.role ||
        result.type != input.type || program_.aliases.contains(input_) ||
        program_.aliases.contains(result_) || norm_.width % BandSums::kWidth != 0 ||
        norm_.width > kWidestFolded ||
        (input.count <= kFewRows * norm_.width && program_.extents.empty()))
      return nullptr;
    PlacedRegion* maker = nullptr;
    for (PlacedRegion& placed : program_.regions) {
      if (written_by(placed) == input_) {
        if (maker != nullptr || !can_sum_bands(placed.region)) return nullptr;
        maker = &placed;
      } else if (reads_result(placed) && !can_take_norm(placed)) {
        return nullptr;
      }
    }
    return maker;
  }

  /// Returns the regions that make the readers' new constants.
  std::vector<PlacedRegion> fold(PlacedRegion& maker) {
    const std::int64_t bands = norm_.width / BandSums::kWidth;
    const bool needs_elements = norm_.needs_elements();
    const int kinds = needs_elements ? 2 : 1;
    const int sums = add_buffer(ir::BufferRole::scratch,
                                program_.buffers[input_].count / BandSums::kWidth * kinds);
    maker.region.band_sums = {take_buffer(maker, sums, program_.buffers[sums]), needs_elements};
    const int own = take_buffer(nest_, sums, program_.buffers[sums]);
    const Expr first = ir::floor_div(nest_.region.kernel.address, norm_.width) * bands;
    const auto total = [&](int kind) {
      return ir::reduce(Op::add, bands, [&](const Expr& band) {
        return ir::load(own, DType::f32, {(first + band) * kinds + kind});
      });
    };
    of_row_ = norm_.factor_from(total(kinds - 1), total(0));
    value_ = norm_.value_from(total(kinds - 1), total(0));
    for (PlacedRegion& placed : program_.regions) {
      if (reads_result(placed)) fold_into(placed);
    }
    return std::move(constants_);
  }

 private:
  bool reads_result(const PlacedRegion& placed) const {
    return written_by(placed) != result_ && std::ranges::count(placed.buffers, result_) > 0;
  }

  bool can_sum_bands(const Region& region) const {
    const ir::Kernel& kernel = region.kernel;
    return is_narrow_product(region) && !region.band_sums &&
           kernel.domain == Shape{program_.buffers[input_].count / norm_.width, norm_.width} &&
           start_of_row(kernel.address, kernel.domain, norm_.width);
  }

  bool can_take_norm(const PlacedRegion& placed) const {
    const Region& region = placed.region;
    if (!is_narrow_product(region)) return false;
    const auto reads_rows = [&](const Expr& expr, const Shape& matrix) {
      return std::ranges::all_of(ir::loads_in({expr}), [&](const Expr& load) {
        return !is_result(placed, load) || start_of_row(load.operand(0), matrix, norm_.width);
      });
    };
    const Operand& left = region.operands[0];
    const std::vector<Expr> loads = ir::loads_in({left.element});
    const bool multiplies =
        std::ranges::any_of(loads, [&](const Expr& load) { return is_result(placed, load); });
    return reads_rows(region.kernel.value, region.kernel.domain) &&
           reads_rows(left.element, left.shape) &&
           (!multiplies || (is_result(placed, left.element) && loads.size() == 1 &&
                            left.type == program_.buffers[input_].type));
  }

  bool is_result(const PlacedRegion& placed, const Expr& expr) const {
    return expr->op == Op::load && expr->integer >= 0 && placed.buffers[expr->integer] == result_;
  }

  /// `expr` of the norm, at the element `address`, as `host` reads it.
  Expr at(PlacedRegion& host, const Expr& expr, const Expr& address) const {
    const Expr placed = ir::substitute(expr, ir::unflatten(address, nest_.region.kernel.domain));
    return moved_into(host, placed, nest_);
  }

  void fold_into(PlacedRegion& placed) {
    const Expr value = ir::replace_loads(Expr(placed.region.kernel.value), [&](const Expr& load) {
      return is_result(placed, load) ? at(placed, value_, load.operand(0)) : load;
    });
    placed.region.kernel.value = value;
    if (is_result(placed, placed.region.operands[0].element)) multiply_input(placed);
    add_origins(placed.origins, nest_.origins);
    drop_unused_buffers(placed);
  }

  void multiply_input(PlacedRegion& placed) {
    const Expr address = placed.region.operands[0].element.operand(0);
    const Expr weights = placed.region.operands[1].element;
    const Expr depth = ir::variable(0, norm_.width);
    const auto over_depth = [&](const Expr& term) {
      return ir::reduce(Op::add, norm_.width,
                        [&](const Expr& k) { return ir::substitute(term, depth, k); });
    };
    Expr scaled = weights * at(placed, norm_.of_column, depth);
    if (norm_.is_centred)
      scaled = scaled - per_column(placed, over_depth(scaled) / static_cast<double>(norm_.width));
    const Expr sum = ir::load(ir::kAccumulator, DType::f32, {});
    const Expr start = ir::substitute(address, ir::variable(1, norm_.width), 0);
    const Expr normalised = sum * at(placed, of_row_, start);
    Expr whole = normalised;
    Expr replaced = sum;
    if (ir::constant_value(norm_.offset) != 0.0) {
      const auto bias = bias_of(placed, sum);
      const Expr shift = over_depth(weights * at(placed, norm_.offset, depth));
      whole = normalised + per_column(placed, bias ? shift + bias->second : shift);
      if (bias) replaced = bias->first;
    }
    Region& region = placed.region;
    region.kernel.value = with_part(region.kernel.value, replaced, whole);
    region.operands[0].element = at(placed, norm_.input, address);
    region.operands[1].element = scaled;
  }

  /// The one use of `sum`, if that adds a constant for each column, and that constant.
  static std::optional<std::pair<Expr, Expr>> bias_of(const PlacedRegion& placed, const Expr& sum) {
    std::vector<Expr> uses;
    ir::visit({placed.region.kernel.value}, [&](const Expr& part) {
      if (std::ranges::any_of(part->operands, [&](const Expr& each) { return each.same_as(sum); }))
        uses.push_back(part);
    });
    if (uses.size() != 1 || uses[0]->op != Op::add) return {};
    const Expr& bias = uses[0].operand(uses[0].operand(0).same_as(sum) ? 1 : 0);
    const bool is_bias = (bias->free_variables & 1) == 0 && is_constant_in(placed.region, bias);
    return is_bias ? std::optional(std::pair(uses[0], bias)) : std::nullopt;
  }

  /// A load of `value`, which is over `host`'s columns, from a new constant.
  Expr per_column(PlacedRegion& host, const Expr& value) {
    const Shape domain{1, host.region.kernel.domain[1]};
    const Expr column = ir::axis_variables(domain)[1];
    const int buffer = add_buffer(ir::BufferRole::derived, domain[1]);
    PlacedRegion maker{.site = fmt::format("{}#norm{}", host.site, constants_.size()),
                       .origins = nest_.origins};
    take_buffer(maker, buffer, program_.buffers[buffer]);
    const Expr own = moved_into(maker, value, host);
    maker.region.kernel = {.domain = domain, .address = column, .value = own};
    constants_.push_back(std::move(maker));
    return ir::load(take_buffer(host, buffer, program_.buffers[buffer]), DType::f32, {column});
  }

  int add_buffer(ir::BufferRole role, std::int64_t count) {
    program_.buffers.push_back({.role = role, .type = DType::f32, .count = count});
    return static_cast<int>(program_.buffers.size()) - 1;
  }

  Program& program_;
  PlacedRegion nest_;
  RowNorm norm_;
  int input_;
  int result_;
  // As the norm's own, but from the sums of bands.
  Expr of_row_;
  Expr value_;
  std::vector<PlacedRegion> constants_;
};

}  // namespace

void fold_norms(Program& program, Choices& choices) {
  std::vector<PlacedRegion> constants;
  for (auto nest = program.regions.begin(); nest != program.regions.end();) {
    const auto norm = RowNorm::of(nest->region);
    auto folder = norm ? std::optional(NormFolder(program, *nest, *norm)) : std::nullopt;
    PlacedRegion* maker = folder ? folder->find_maker() : nullptr;
    // The plans of a range share their packed weights, which a folded norm changes.
    const bool usually =
        program.extents.empty() && element_count(nest->region.kernel.domain) <= kMostFoldedElements;
    if (maker == nullptr || !takes_form(choices, kFoldNorm, nest->site, "on", "off", usually)) {
      ++nest;
      continue;
    }
    std::ranges::move(folder->fold(*maker), std::back_inserter(constants));
    nest = program.regions.erase(nest);
  }
  if (constants.empty()) return;
  program.regions.insert(put_constants_first(program), constants.begin(), constants.end());
}

}  // namespace dynotune::passes
