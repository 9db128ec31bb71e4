#include "engine/comparison.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "engine/calibration.h"
#include "engine/devices.h"
#include "engine/sequences.h"
#include "engine/session.h"
#include "engine/site_errors.h"
#include "onnx/samples.h"
#include "passes/precision.h"

namespace dynotune {
namespace {

/// Several times the rel_l2 that rounding alone gives a deep network.
double usual_bound(const Route& route) {
  for (const auto& [precision, bound] : {std::pair(Precision::int4, 0.5),
                                         {Precision::int8, 0.2},
                                         {Precision::fp8, 0.2},
                                         {Precision::int8_weights, 0.08},
                                         {Precision::bf16, 0.08}}) {
    if (passes::asks_for(route, precision)) return bound;
  }
  return 0.01;
}

Route without_precisions(const Route& route) {
  Route rest;
  for (const auto& [key, value] : route.settings()) {
    if (!key.knob.starts_with("precision")) rest.set(key, value);
  }
  return rest;
}

/// With no timing. Other shapes than those of `inputs` are planned when they come.
std::shared_ptr<Runtime> untimed_runtime(const std::shared_ptr<Compiler>& compiler,
                                         const Route& route, const TensorMap& inputs) {
  const ShapePlan plan =
      compiler->compile(binding_to_build(*compiler->model(), inputs), route, Timing::cached);
  return std::make_shared<Runtime>(compiler, compiler->image_of(route, {plan}));
}

std::shared_ptr<Runtime> runtime_on_cpu(const EngineImage& image, const TensorMap& inputs) {
  const auto compiler = std::make_shared<Compiler>(image.model, open_device("cpu"));
  compiler->set_calibration(image.calibration);
  return untimed_runtime(compiler, image.route, inputs);
}

struct WorstSample {
  AccuracyCheck check;
  size_t number = 0;
};

class Comparison {
 public:
  Comparison(std::shared_ptr<Runtime> runtime, std::vector<Sample> samples,
             std::vector<ErrorLimit> limits = {})
      : runtime_(std::move(runtime)),
        compiler_(runtime_->compiler()),
        route_(runtime_->image().route),
        samples_(std::move(samples)),
        limits_(std::move(limits)) {
    if (limits_.empty()) limits_.push_back({.bound = usual_bound(route_)});
    // Against its own types, a route that narrows nothing would show nothing.
    if (!passes::narrows(route_)) reference_route_.set({"precision"}, "fp32");
    reference_name_ = passes::narrows(route_) ? "the model's own types" : "fp32";
    std::optional<Session> reference;
    for (Sample& sample : samples_) {
      if (!sample.reference.empty()) {
        reference_name_ = "the given reference";
        continue;
      }
      if (!reference)
        reference.emplace(untimed_runtime(compiler_, reference_route_, sample.inputs));
      sample.reference = reference->run(sample.inputs);
    }
    worst_ = worst_under(runtime_);
  }

  const AccuracyCheck& check() const { return worst_.check; }

  /// Of the worst sample, with the engine's own tactics if it has a plan for that shape.
  std::vector<SiteError> sites() const {
    const TensorMap& inputs = samples_[worst_.number].inputs;
    const std::string key = key_of(onnx::binding_of(runtime_->model(), inputs));
    const std::vector<ShapePlan>& plans = runtime_->image().plans;
    const auto built =
        std::ranges::find(plans, key, [](const ShapePlan& each) { return key_of(each.binding); });
    return site_errors(compiler_, inputs, built == plans.end() ? route_ : built->resolved,
                       reference_route_);
  }

  /// The first that overflows, else the first past the limit, else the one that adds most.
  Json first_at_fault(const std::vector<SiteError>& sites) const {
    if (check().passed() || sites.empty()) return nullptr;
    auto found = std::ranges::find_if(sites, &SiteError::overflows);
    if (found == sites.end())
      found = std::ranges::find_if(
          sites, [&](const SiteError& each) { return each.error > site_bound(); });
    if (found == sites.end()) found = std::ranges::max_element(sites, {}, &SiteError::added);
    return found->added > 0 || found->overflows ? Json(found->site) : Json();
  }

  /// Widens more and more sites until the limits hold on every sample. Null if they never do.
  Json mend(std::vector<SiteError> sites) const {
    constexpr int kMostRounds = 8;
    Route route = route_;
    for (int round = 0; round <= kMostRounds; ++round) {
      const auto wider =
          round < kMostRounds ? widened(route, sites, 1 << round, site_bound()) : std::nullopt;
      route = wider ? *wider : without_precisions(route_).with(reference_route_);
      log_debug("trying {}", route.text());
      const WorstSample worst = worst_under(untimed_runtime(compiler_, route, samples_[0].inputs));
      if (worst.check.passed()) return {{"route", route.text()}, {"error", worst.check.error}};
      if (!wider) break;
      sites = site_errors(compiler_, samples_[worst.number].inputs, route, reference_route_);
    }
    return nullptr;
  }

  Json summary() const {
    Json limits = Json::array();
    for (const ErrorLimit& limit : limits_) limits.push_back(to_string(limit));
    return {{"device", describe(runtime_->backend().device())},
            {"route", route_.text()},
            {"reference", reference_name_},
            {"limits", limits},
            {"samples", samples_.size()},
            {"worst_sample", worst_.number},
            {"error", check().error},
            {"failure", check().passed() ? Json() : Json(check().failure)},
            {"first_at_fault", nullptr}};
  }

 private:
  double site_bound() const {
    const auto limit = std::ranges::find(limits_, ErrorMetric::rel_l2, &ErrorLimit::metric);
    return limit == limits_.end() ? usual_bound(route_) : limit->bound;
  }

  WorstSample worst_under(const std::shared_ptr<Runtime>& runtime) const {
    Session session(runtime);
    WorstSample worst;
    for (size_t number = 0; number < samples_.size(); ++number) {
      const Sample& sample = samples_[number];
      AccuracyCheck check = check_accuracy(session.run(sample.inputs), sample.reference, limits_);
      if (number == 0 || check.excess > worst.check.excess) worst = {std::move(check), number};
    }
    return worst;
  }

  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<Compiler> compiler_;
  Route route_;
  std::vector<Sample> samples_;
  std::vector<ErrorLimit> limits_;
  Route reference_route_;
  std::string reference_name_;
  WorstSample worst_;
};

Json site_to_json(const SiteError& site) {
  return {{"site", site.site},
          {"nodes", site.nodes},
          {"precision", site.precision ? Json(name_of(*site.precision)) : Json()},
          {"type", name_of(site.type)},
          {"error", site.error},
          {"added", site.added},
          {"min", site.low},
          {"max", site.high},
          {"overflows", site.overflows}};
}

/// Adds the first site at fault to `comparison`'s summary, and warns.
Json warn_of_failure(const Comparison& comparison) {
  Json summary = comparison.summary();
  std::string place;
  try {
    const Json& site = summary["first_at_fault"] = comparison.first_at_fault(comparison.sites());
    if (!site.is_null())
      place = fmt::format(" The first site at fault is {}.", site.get<std::string>());
  } catch (const Error& error) {
    // Holding every tensor at once may take more memory than there is.
    place = fmt::format(" The site at fault could not be found: {}.", error.what());
  }
  log_warning(
      "Narrow precision has changed the results. Against {}, {}.{} `dynotune compare` shows "
      "every site, and a route that mends it.",
      summary["reference"].get<std::string>(), comparison.check().failure, place);
  return summary;
}

/// A few of the real ones, from all over the list.
std::vector<Sample> samples_to_check(std::vector<Sample> samples) {
  constexpr size_t kMostChecked = 8;
  std::erase_if(samples, [](const Sample& sample) { return sample.is_generated; });
  if (samples.size() <= kMostChecked) return samples;
  std::vector<Sample> chosen;
  chosen.reserve(kMostChecked);
  for (size_t k = 0; k < kMostChecked; ++k)
    chosen.push_back(samples[k * (samples.size() - 1) / (kMostChecked - 1)]);
  return chosen;
}

bool is_all_finite(const Tensor& tensor) {
  for (std::int64_t k = 0; is_float(tensor.type()) && k < tensor.count(); ++k) {
    if (!std::isfinite(tensor.real(k))) return false;
  }
  return true;
}

}  // namespace

Json compare_engine(const std::shared_ptr<Runtime>& runtime, const std::vector<Sample>& samples,
                    const std::vector<ErrorLimit>& limits) {
  if (samples.empty()) fail<InputError>("there are no sample inputs to compare on");
  const Comparison comparison(runtime, samples, limits);
  const std::vector<SiteError> sites = comparison.sites();
  const auto overflow = std::ranges::find_if(sites, &SiteError::overflows);
  Json report = comparison.summary();
  report["sites"] = Json::array();
  for (const SiteError& site : sites) report["sites"].push_back(site_to_json(site));
  report["first_overflow"] = overflow == sites.end() ? Json() : Json(overflow->site);
  report["first_at_fault"] = comparison.first_at_fault(sites);
  report["mend"] = comparison.check().passed() ? Json() : comparison.mend(sites);
  return report;
}

Json check_narrowing(const std::shared_ptr<Compiler>& compiler, const EngineImage& image,
                     const std::vector<Sample>& samples) {
  const auto unseen =
      samples.begin() + static_cast<std::ptrdiff_t>(calibrating_count(image.route, samples));
  const std::vector<Sample> checked =
      samples_to_check({unseen == samples.end() ? samples.begin() : unseen, samples.end()});
  if (checked.empty() || !passes::narrows(image.route)) return nullptr;
  const bool can_run = compiler->backend().device().can_run;
  try {
    // The CPU rounds to fp16 and bf16 as a GPU does, so it stands in for one that is not here.
    const auto runtime = can_run ? std::make_shared<Runtime>(compiler, image)
                                 : runtime_on_cpu(image, checked[0].inputs);
    const Comparison comparison(runtime, checked);
    if (!comparison.check().passed()) return warn_of_failure(comparison);
    Json summary = comparison.summary();
    const bool is_flattered =
        unseen == samples.end() && detail_of(image.calibration) > Detail::ranges;
    log_info("Against {}, rel_l2 is at most {:.2g} on {} sample(s){}.",
             summary["reference"].get<std::string>(), comparison.check().error, checked.size(),
             is_flattered ? ", which it was calibrated on; give four or more, and some are held out"
                          : "");
    return summary;
  } catch (const Error& error) {
    log_warning("The engine's accuracy could not be checked{}: {}", can_run ? "" : " on the CPU",
                error.what());
    return nullptr;
  }
}

bool warn_of_overflow(const std::shared_ptr<Runtime>& runtime, const TensorMap& inputs,
                      const TensorMap& outputs) {
  // Inputs that go on from a context's state cannot be run again.
  if (!passes::narrows(runtime->image().route) ||
      (runtime->model().state() != nullptr && !starts_afresh(inputs)))
    return false;
  const auto faulty = std::ranges::find_if(
      outputs, [](const auto& output) { return !is_all_finite(output.second); });
  if (faulty == outputs.end()) return false;
  try {
    const Comparison comparison(runtime, {{inputs}});
    if (std::isfinite(comparison.check().error)) return false;
    log_warning("Output '{}' has NaN or infinity.", faulty->first);
    warn_of_failure(comparison);
  } catch (const Error& error) {
    log_warning(
        "Output '{}' has NaN or infinity, perhaps from narrow precision; the model's own types "
        "could not be run to tell: {}",
        faulty->first, error.what());
  }
  return true;
}

}  // namespace dynotune
