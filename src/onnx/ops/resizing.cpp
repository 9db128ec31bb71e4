#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/log.h"
#include "onnx/ops/elements.h"

// Resizing is separable, and which elements each result mixes is known when planning: so each axis
// is one map over small tables of positions and weights.
namespace dynotune::onnx {
namespace {

constexpr std::int64_t kLargestTable = 1 << 24;

struct Stretch {
  int axis = 0;
  std::int64_t from = 0;
  std::int64_t to = 0;
  double scale = 1;
  /// `to` before it was made whole.
  double exact_to = 0;
  double crop_start = 0;
  double crop_end = 1;
};

bool has_elements(const Node& node, size_t position) {
  return node.has_input(position) && element_count(node.shape(position)) > 0;
}

class Resizer {
 public:
  explicit Resizer(Node& node)
      : node_(node),
        graph_(node.graph),
        is_old_(node.opset() < 11),
        mode_(node.choice("mode", {"nearest", "linear", "bilinear", "cubic"})),
        rule_(is_old_ ? "asymmetric"
                      : node.choice("coordinate_transformation_mode",
                                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                     "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                                     "tf_crop_and_resize"})) {}

  Value lower() {
    const DType type = node_.type(0);
    std::vector<Stretch> changes = stretches();
    std::erase_if(changes, [](const Stretch& s) {
      return s.from == s.to && s.scale == 1 && s.crop_start == 0 && s.crop_end == 1;
    });
    // Shrinking first leaves less for the other axes to do.
    std::ranges::stable_sort(changes, {}, &Stretch::scale);
    const bool rounds = mode_ != "nearest" && !is_float(type);
    Value image = rounds ? converted(graph_, node_.input(0), DType::f32) : node_.input(0);
    for (const Stretch& stretch : changes) {
      require(stretch.from > 0 && stretch.to <= kLargestTable,
              "it cannot resize an axis from {} to {}", stretch.from, stretch.to);
      image = stretched(image, stretch);
    }
    if (rule_ == "tf_crop_and_resize") {
      for (const Stretch& stretch : changes) image = extrapolated(image, stretch);
    }
    if (!rounds) return image;
    return graph_.pointwise(type, {image},
                            [&](const Elements& x) { return saturated(x[0], type); });
  }

 private:
  /// By a whole factor or divisor, which elements a result mixes does not depend on the size, but
  /// for the last one's repeating. So an axis with a range is filled up with that, and resized at
  /// capacity.
  Value stretched(Value image, const Stretch& stretch) const {
    const auto resize = [&](Value from) {
      return mode_ == "nearest" ? nearest(from, stretch) : mixed(from, stretch);
    };
    TrueShape shape = node_.ranges.shape_of(image);
    const AxisSize old = std::exchange(shape[stretch.axis], stretch.from);
    if (!old.is_ranged()) return resize(image);
    const Expr size = stretched_size(old.size(), stretch);
    const Value filled_up = node_.ranges.map(graph_.type(image), shape, [&](const Index& at) {
      return graph_.at(
          image, with(at, stretch.axis, old.position_of(min(at[stretch.axis], old.size() - 1))));
    });
    shape[stretch.axis] = size;
    return node_.ranges.set(resize(filled_up), shape);
  }

  Expr stretched_size(const Expr& size, const Stretch& stretch) const {
    const std::int64_t factor = stretch.to / stretch.from;
    const std::int64_t divisor = std::llround(1 / stretch.scale);
    const bool divides = divisor > 1 && rule_ != "half_pixel_symmetric" &&
                         stretch.scale == round_to(DType::f32, 1 / static_cast<double>(divisor));
    require((divides || stretch.scale == static_cast<double>(factor)) && rule_ != "align_corners" &&
                rule_ != "tf_crop_and_resize" && !node_.flag("exclude_outside"),
            "it can stretch an axis that has a range only by a whole factor or divisor, with no "
            "aligned corners");
    if (!divides) return size * factor;
    const Expr quotient = floor_div(size, divisor);
    SizeAlgebra& sizes = node_.ranges.sizes;
    // A third, say, is no float32.
    const Expr rounded = floor(cast(cast(size, DType::f64) * stretch.scale, DType::f32));
    sizes.require(equal(cast(rounded, DType::i64), cast(quotient, DType::i64)),
                  "a size that its scale divides");
    if (rule_ == "pytorch_half_pixel") sizes.require(quotient > 1, "a result longer than 1");
    return quotient;
  }

  std::vector<Stretch> stretches() const {
    Axes axes = checked_axes(node_.integers("axes"), node_.rank(0));
    if (axes.empty()) axes = axis_range(0, node_.rank(0));
    std::vector<Stretch> all;
    for (const int axis : axes) all.push_back({.axis = axis, .from = node_.shape(0)[axis]});
    has_elements(node_, 3) ? set_sizes(all) : set_scales(all);
    if (rule_ != "tf_crop_and_resize" || !has_elements(node_, 1)) return all;
    const std::vector<double> crop = node_.known(1).reals();
    require(crop.size() == 2 * all.size(), "its roi needs {} entries", 2 * all.size());
    for (size_t k = 0; k < all.size(); ++k) {
      all[k].crop_start = crop[k];
      all[k].crop_end = crop[k + all.size()];
      require(std::abs(crop[k]) + std::abs(all[k].crop_end) < kLargestTable,
              "its roi is too large");
    }
    return all;
  }

  void set_scales(std::vector<Stretch>& all) const {
    const std::vector<double> scales =
        node_.has("scales") ? node_.reals("scales") : node_.known(is_old_ ? 1 : 2).reals();
    require(scales.size() == all.size(), "it needs {} scales or sizes", all.size());
    for (size_t k = 0; k < all.size(); ++k) {
      require(scales[k] > 0 && scales[k] < kLargestTable, "it has the scale {}", scales[k]);
      all[k].scale = scales[k];
      all[k].exact_to = round_to(DType::f32, scales[k] * static_cast<double>(all[k].from));
      all[k].to = static_cast<std::int64_t>(all[k].exact_to);
      if (rule_ == "align_corners" && all[k].exact_to - static_cast<double>(all[k].to) > 1e-3) {
        log_warning(
            "a Resize aligns corners to the fractional size {:.2f}, as ONNX's tests ask; PyTorch "
            "and ONNX Runtime round it down. Export it with sizes to get their result",
            all[k].exact_to);
      }
    }
  }

  void set_sizes(std::vector<Stretch>& all) const {
    const Index asked = node_.known_sizes(3);
    const Shape sizes = rooms_of({asked.begin(), asked.end()});
    element_count(sizes);
    require(sizes.size() == all.size(), "it needs {} scales or sizes", all.size());
    for (size_t k = 0; k < all.size(); ++k) {
      const Expr own = node_.true_shape(0)[all[k].axis].size();
      if (own->has_extent || asked[k]->has_extent) {
        require(!node_.has("keep_aspect_ratio_policy") ||
                    node_.texts("keep_aspect_ratio_policy")[0] == "stretch",
                "it cannot keep the aspect ratio over a range");
        node_.ranges.sizes.require_equal(asked[k],
                                         own * (sizes[k] / std::max<std::int64_t>(all[k].from, 1)));
      }
      all[k].to = sizes[k];
      all[k].exact_to = static_cast<double>(sizes[k]);
      all[k].scale = all[k].from == 0 ? 1 : all[k].exact_to / static_cast<double>(all[k].from);
    }
    const std::string_view policy =
        node_.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (policy == "stretch") return;
    const auto [least, most] = std::ranges::minmax(all, {}, &Stretch::scale);
    for (Stretch& stretch : all) {
      stretch.scale = policy == "not_larger" ? least.scale : most.scale;
      stretch.exact_to = stretch.scale * static_cast<double>(stretch.from);
      stretch.to = std::llround(stretch.exact_to);
    }
  }

  double source_of(const Stretch& stretch, std::int64_t position) const {
    const auto x = static_cast<double>(position);
    const auto last = static_cast<double>(stretch.from - 1);
    if (rule_ == "asymmetric") return x / stretch.scale;
    if (rule_ == "tf_half_pixel_for_nn") return (x + 0.5) / stretch.scale;
    if (rule_ == "align_corners") return stretch.to == 1 ? 0 : x * last / (stretch.exact_to - 1);
    if (rule_ == "tf_crop_and_resize") {
      const double share = stretch.to == 1 ? 0.5 : x / static_cast<double>(stretch.to - 1);
      return std::lerp(stretch.crop_start, stretch.crop_end, share) * last;
    }
    if (rule_ == "pytorch_half_pixel" && stretch.to == 1) return 0;
    const double centred = (x + 0.5) / stretch.scale - 0.5;
    if (rule_ != "half_pixel_symmetric") return centred;
    return centred + (last + 1) / 2 * (1 - static_cast<double>(stretch.to) / stretch.exact_to);
  }

  Value nearest(Value image, const Stretch& stretch) const {
    std::string_view rounding =
        node_.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    if (is_old_) rounding = stretch.scale < 1 ? "ceil" : "floor";
    const std::int64_t repeats = std::max<std::int64_t>(stretch.to / stretch.from, 1);
    bool only_repeats = true;
    Integers sources;
    for (std::int64_t position = 0; position < stretch.to; ++position) {
      // Scales are float32, so a coordinate that close to a tie is one.
      const double x = round_to(DType::f32, source_of(stretch, position));
      const double whole = rounding == "floor"               ? std::floor(x)
                           : rounding == "ceil"              ? std::ceil(x)
                           : rounding == "round_prefer_ceil" ? std::floor(x + 0.5)
                                                             : std::ceil(x - 0.5);
      sources.push_back(std::clamp<std::int64_t>(truncate_to_integer(whole), 0, stretch.from - 1));
      only_repeats = only_repeats && sources.back() == position / repeats;
    }
    const Value table = graph_.constant(Tensor::of_integers(DType::i32, {stretch.to}, sources));
    return along(image, stretch, [&](const Index& at) {
      const Expr& x = at[stretch.axis];
      const Expr source = only_repeats ? floor_div(x, repeats)
                                       : to_index(graph_.at(table, {x}), {0, stretch.from - 1});
      return graph_.at(image, with(at, stretch.axis, source));
    });
  }

  double filter(double distance) const {
    const double d = std::abs(distance);
    if (mode_ != "cubic") return std::max(1 - d, 0.0);
    const double a = node_.real("cubic_coeff_a", -0.75);
    if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? (((d - 5) * d + 8) * d - 4) * a : 0;
  }

  Value mixed(Value image, const Stretch& stretch) const {
    const double squeeze = node_.flag("antialias") ? std::min(stretch.scale, 1.0) : 1;
    const std::int64_t reach = std::min(
        truncate_to_integer(std::ceil((mode_ == "cubic" ? 2 : 1) / squeeze)), kLargestTable);
    const Shape shape{stretch.to, 2 * reach};
    require(element_count(shape) <= kLargestTable, "its filter is too wide");
    Integers firsts;
    std::vector<double> weights;
    for (std::int64_t position = 0; position < stretch.to; ++position) {
      const double x = source_of(stretch, position);
      firsts.push_back(truncate_to_integer(std::floor(x)) - reach + 1);
      for (std::int64_t k = firsts.back(); k < firsts.back() + shape[1]; ++k) {
        const bool counts = (k >= 0 && k < stretch.from) || !node_.flag("exclude_outside");
        weights.push_back(counts ? filter((static_cast<double>(k) - x) * squeeze) : 0);
      }
      const std::span row = std::span(weights).last(shape[1]);
      const double total = std::accumulate(row.begin(), row.end(), 0.0);
      for (double& weight : row) weight /= total == 0 ? 1 : total;
    }
    const Value first_table =
        graph_.constant(Tensor::of_integers(DType::i32, {stretch.to}, firsts));
    const Value weight_table =
        graph_.constant(Tensor::of_reals(ir::arithmetic_type(graph_.type(image)), shape, weights));
    return along(image, stretch, [&](const Index& at) {
      const Expr& x = at[stretch.axis];
      const Expr first = to_index(graph_.at(first_table, {x}), {-shape[1], stretch.from});
      const auto term = [&](const Expr& tap) {
        return graph_.at(image, with(at, stretch.axis, clamp(first + tap, 0, stretch.from - 1))) *
               graph_.at(weight_table, {x, tap});
      };
      if (reach > 2) return ir::reduce(Op::add, shape[1], term);
      return reach == 1 ? term(0) + term(1) : term(0) + term(1) + term(2) + term(3);
    });
  }

  Value extrapolated(Value image, const Stretch& stretch) const {
    Integers inside;
    for (std::int64_t position = 0; position < stretch.to; ++position) {
      const double x = source_of(stretch, position);
      inside.push_back(x >= 0 && x <= static_cast<double>(stretch.from - 1) ? 1 : 0);
    }
    const Value table = graph_.constant(Tensor::of_integers(DType::boolean, {stretch.to}, inside));
    return along(image, stretch, [&](const Index& at) {
      return select(graph_.at(table, {at[stretch.axis]}), graph_.at(image, at),
                    node_.real("extrapolation_value", 0));
    });
  }

  Value along(Value image, const Stretch& stretch, const Element& body) const {
    return graph_.map(graph_.type(image), with(graph_.shape(image), stretch.axis, stretch.to),
                      body);
  }

  Node& node_;
  ir::Graph& graph_;
  bool is_old_;
  std::string_view mode_;
  std::string_view rule_;
};

}  // namespace

void add_resizing(OperatorTable& table) {
  const auto lower = [](Node& node) { return Resizer(node).lower(); };
  table["Upsample"] = {lower, {1}};
  table["Resize"] = {lower,
                     {1, 2, 3},
                     "With align_corners and a scale that gives a fractional size, it follows "
                     "ONNX's tests, which differ from PyTorch, and warns."};
  set_range_use(table, RangeUse::minds_padding, {"Upsample", "Resize"});
}

}  // namespace dynotune::onnx
