#include "model_tuning/strategy/precision_ladder.h"

#include "model_tuning/quantized_space.h"
#include "model_tuning/strategy/overflow.h"
#include "model_tuning/strategy/precision_mix.h"

namespace dynotune::model_tuning {
namespace {

/// Another way of rounding may cost time, so it must take this share of the error at most.
constexpr double kClearlyFiner = 0.93;

class Ladder {
 public:
  Ladder(const History& history, double error_bound)
      : history_(history), error_bound_(error_bound) {}

  PrecisionSearch climb() {
    if (history_.offers({kPrecisionKnob}, "fp16")) {
      start_from_fp16();
    } else {
      awaits({whole_model_in("bf16"), whole_model_in("tf32")});
    }
    return search_;
  }

 private:
  void start_from_fp16() {
    Point narrow = whole_model_in("fp16");
    if (awaits({narrow})) return;
    if (is_accurate_at(narrow)) return quantize(narrow);

    if (looks_overflowed(history_.goal(), *history_.trial_at(narrow))) {
      // tf32 rounds as fp16 does, and has the range of fp32.
      const bool has_tf32 = history_.offers({kPrecisionKnob}, "tf32");
      const OverflowSearch overflow = find_overflows(history_, narrow, has_tf32 ? "tf32" : "fp32");
      search_.overflow_sites = overflow.sites;
      if (awaits(overflow.wanted) || awaits({whole_model_in("bf16")})) return;
      narrow = overflow.repaired.value_or(narrow);
      if (is_accurate_at(narrow)) return quantize(narrow);
    }

    narrow = history_.with(narrow, {kResidualKnob}, "wide");
    if (awaits({narrow}) || is_accurate_at(narrow)) return;
    const Point tf32 = whole_model_in("tf32");
    if (awaits({history_.with(narrow, {kStoreKnob}, "wide"), tf32})) return;
    if (looks_overflowed(history_.goal(), *history_.trial_at(narrow))) return;
    const bool tf32_will_do = history_.offers({kPrecisionKnob}, "tf32") && is_accurate_at(tf32);
    mix("fp16", {narrow, tf32_will_do ? "tf32" : "fp32", kUnset, error_bound_});
  }

  void quantize(Point base) {
    if (error_bound_ < kLeastBoundForQuantizing) return;
    const bool streams_weights = history_.offers({kPrecisionKnob}, "int4");
    if (history_.offers({kPrecisionKnob}, "int8")) {
      // On a CPU, fp16 is the slower one.
      const Point usual = history_.state().space.default_point();
      if (awaits({usual})) return;
      if (history_.beats(*history_.trial_at(usual), *history_.trial_at(base))) base = usual;
      MixFamily family{base, kUnset, streams_weights ? "int4" : "int8", error_bound_, true};
      if (!streams_weights && !choose_rounding(family)) return;
      base = mix(family.bold, family);
      if (!search_.wanted.empty()) return;
    }
    const std::string next = streams_weights ? "int8_weights" : "fp8";
    mix(next, {base, kUnset, next, error_bound_});
  }

  /// While all of int8 is too coarse, tries the other ways to calibrate, one knob after another.
  /// Returns whether that is over.
  bool choose_rounding(MixFamily& family) {
    const auto boldest_from = [&](const Point& base) {
      MixFamily changed = family;
      changed.base = base;
      return boldest_mix(history_, changed);
    };
    const auto error_from = [&](const Point& base) {
      return relative_error(*history_.trial_at(boldest_from(base)));
    };
    if (awaits({boldest_from(family.base)})) return false;
    for (const auto& [knob, value] : {std::pair("quant:residual", "float"),
                                      {"quant:clip", "least_error"},
                                      {"quant:scales", "token"}}) {
      if (is_accurate_at(boldest_from(family.base))) break;
      const Point other = history_.with(family.base, {knob}, value);
      if (awaits({boldest_from(other)})) return false;
      if (error_from(other) < kClearlyFiner * error_from(family.base)) family.base = other;
    }
    return true;
  }

  Point mix(const std::string& precision, const MixFamily& family) {
    MixSearch found = find_mix(history_, family);
    search_.wanted = std::move(found.wanted);
    if (!found.sensitivity.empty()) search_.sensitivity[precision] = std::move(found.sensitivity);
    return found.best;
  }

  Point whole_model_in(const std::string& precision) const {
    return history_.with(history_.state().space.default_point(), {kPrecisionKnob}, precision);
  }

  bool is_accurate_at(const Point& point) const {
    return is_accurate(history_.goal(), *history_.trial_at(point));
  }

  bool awaits(const std::vector<Point>& points) {
    search_.wanted = history_.missing(points);
    return !search_.wanted.empty();
  }

  const History& history_;
  double error_bound_;
  PrecisionSearch search_;
};

}  // namespace

PrecisionSearch find_precision(const History& history, double error_bound) {
  return Ladder(history, error_bound).climb();
}

}  // namespace dynotune::model_tuning
