#include "model_tuning/quantized_space.h"

#include <algorithm>

#include "base/log.h"
#include "model_tuning/route_space.h"

namespace dynotune::model_tuning {

std::vector<Sample> calibration_samples(const std::vector<Case>& cases) {
  std::vector<Sample> real;
  for (const Case& each : cases) {
    std::copy_if(each.samples.begin(), each.samples.begin() + static_cast<long>(each.searched),
                 std::back_inserter(real),
                 [](const Sample& sample) { return !sample.is_generated; });
  }
  real.resize(real.size() / 2);
  return real;
}

void settle_integer_precisions(Survey& survey, const std::vector<Case>& cases, double error_bound) {
  const auto is_offered = [&](const char* precision) {
    return std::ranges::any_of(survey.knobs, [&](const auto& knob) {
      return knob.first.starts_with("precision@") && survey.offers(knob.first, precision);
    });
  };
  const auto add_knobs = [&](std::initializer_list<const char*> names) {
    for (const char* name : names) survey.knobs[name] = knob_named(name).values;
  };
  const bool has_room = error_bound >= kLeastBoundForQuantizing && is_offered("int8");
  const bool may_calibrate = has_room && !calibration_samples(cases).empty();
  if (has_room && !may_calibrate) {
    log_warning(
        "int8 and int4 are not tried. They need at least two real samples: some to take scales "
        "from, and others to judge those by");
  }
  if (may_calibrate) {
    add_knobs({"quant:clip", "quant:scales", "quant:smoothing", "quant:bias_correction",
               "quant:residual"});
    if (is_offered("int4"))
      add_knobs({"quant:block", "quant:weight_range", "quant:weight_rounding"});
  }
  const bool streams_weights = is_offered("int4");
  for (auto& [name, values] : survey.knobs) {
    if (KnobKey::parse(name).knob != kPrecisionKnob) continue;
    std::erase_if(values, [&](const std::string& value) {
      return value.starts_with("int") && (!may_calibrate || (value != "int8" && !streams_weights));
    });
  }
}

}  // namespace dynotune::model_tuning
