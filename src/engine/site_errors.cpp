#include "engine/site_errors.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/explicit_state.h"
#include "engine/session.h"
#include "measure/accuracy.h"
#include "onnx/samples.h"
#include "onnx/segments/waits.h"

namespace dynotune {
namespace {

constexpr double kLargestHalf = 65504;

struct ProbedRun {
  TensorMap tensors;
  /// The request for each segment.
  std::vector<onnx::Binding> requests;
};

/// `passes` make the segment that `binding` is for. Nothing if the run reads other sizes.
std::optional<ProbedRun> run_through(const std::shared_ptr<Compiler>& compiler,
                                     const TensorMap& inputs, const onnx::Binding& binding,
                                     const Route& route, std::span<const Pass> passes) {
  const ShapePlan plan = compiler->compile(binding, route, Timing::cached, passes);
  Session session(std::make_shared<Runtime>(compiler, compiler->image_of(route, {plan})));
  ProbedRun run;
  run.tensors = session.run(inputs);
  run.requests = session.requests();
  if (std::ranges::count(session.plans(), plan.plan.get()) == 0) return {};
  for (const Port& port : plan.plan->outputs) {
    if (onnx::is_handed_over(port.name)) run.tensors[port.name] = session.handed_over(port.name);
  }
  return run;
}

Tensor without_factor(const Tensor& stored, double factor) {
  if (factor == 1) return stored;
  Tensor plain(DType::f32, stored.shape());
  for (std::int64_t k = 0; k < stored.count(); ++k) plain.set_real(k, stored.real(k) / factor);
  return plain;
}

bool outgrows_type(const SiteError& site) {
  return (site.type == DType::f16 && site.magnitude() > kLargestHalf) ||
         (site.type == DType::f8e4m3 && site.magnitude() * site.factor > kLargestE4m3);
}

SiteError measure_site(const Probe& probe, const Tensor& tested, const Tensor& reference,
                       const std::vector<SiteError>& earlier) {
  SiteError site{probe};
  // An output such as NonMaxSuppression's may have another length.
  const bool is_comparable = tested.count() == reference.count();
  site.error = is_comparable
                   ? Difference(without_factor(tested, probe.factor).reshaped(reference.shape()),
                                reference)[ErrorMetric::rel_l2]
                   : INFINITY;
  bool has_range = false;
  for (std::int64_t k = 0; k < reference.count(); ++k) {
    const double element = reference.real(k);
    if (!std::isfinite(element)) continue;
    site.low = has_range ? std::min(site.low, element) : element;
    site.high = has_range ? std::max(site.high, element) : element;
    has_range = true;
  }
  double inherited = 0;
  for (const size_t source : site.sources) inherited = std::max(inherited, earlier[source].error);
  site.added = site.error > inherited ? site.error - inherited : 0;
  site.overflows = outgrows_type(site) || (std::isinf(site.added) && is_comparable);
  return site;
}

/// Those of the first `count` sites whose results go to later segments.
std::vector<size_t> handing_over(const std::vector<SiteError>& sites, size_t count) {
  std::vector<size_t> numbers;
  for (size_t number = 0; number < count; ++number) {
    if (onnx::is_held(sites[number].output)) numbers.push_back(number);
  }
  return numbers;
}

bool change(Route& route, const KnobKey& key, const std::string& value) {
  const auto before = route.settings().find(key);
  if (before != route.settings().end() && before->second == value) return false;
  route.set(key, value);
  return true;
}

/// One step: eight bits to fp16, and the others to fp32. False if it is as wide as can be.
bool widen_product(const SiteError& site, Route& route) {
  if (site.precision.value_or(Precision::fp32) == Precision::fp32) return false;
  return change(route, {"precision", site.site}, is_quantized(*site.precision) ? "fp16" : "fp32");
}

bool widen_store(const SiteError& site, Route& route) {
  return (site.type == DType::f16 || site.type == DType::bf16) &&
         change(route, {"precision:store", site.site}, "wide");
}

bool widen_site(const SiteError& site, Route& route) {
  const bool changed = widen_product(site, route);
  return (!is_quantized(site.precision.value_or(Precision::fp32)) && widen_store(site, route)) ||
         changed;
}

/// The reference's ranges show every overflow at once, though the first hides the others.
bool widen_overflows(const std::vector<SiteError>& sites, Route& route) {
  bool changed = false;
  for (const SiteError& site : sites) {
    const bool rounds_too_much = std::ranges::any_of(site.sources, [&](size_t number) {
      const SiteError& source = sites[number];
      return site.precision == Precision::fp8
                 ? source.type == DType::f8e4m3 && source.overflows
                 : site.precision == Precision::fp16 && source.magnitude() > kLargestHalf;
    });
    if (rounds_too_much) changed |= widen_product(site, route);
    if (site.type == DType::f16 && outgrows_type(site)) changed |= widen_store(site, route);
  }
  return changed;
}

std::vector<double> blame_for(const std::vector<SiteError>& sites, double bound) {
  // Behind a site where the error leaps past the bound, the others mostly pass that error on.
  constexpr double kLeapShare = 0.9;
  constexpr double kBlameOfLeap = 1e6;
  const auto leap = std::ranges::find_if(sites, [&](const SiteError& site) {
    return site.error > bound && site.added >= kLeapShare * site.error;
  });
  std::vector<double> blame(sites.size());
  if (leap != sites.end()) blame[leap - sites.begin()] = kBlameOfLeap;
  // A site may only magnify the rounding of its sources, so they take a share.
  for (size_t number = sites.size(); number-- > 0;) {
    blame[number] = std::max(blame[number], std::min(sites[number].added, 1.0));
    for (const size_t source : sites[number].sources)
      blame[source] = std::max(blame[source], blame[number] / 2);
  }
  return blame;
}

}  // namespace

std::vector<SiteError> site_errors(const std::shared_ptr<Compiler>& compiler,
                                   const TensorMap& inputs, const Route& tested,
                                   const Route& reference) {
  if (const onnx::StateLayout* state = compiler->model()->state()) {
    const auto plain = std::make_shared<Compiler>(state->stateless, compiler->shared_backend());
    plain->set_calibration(compiler->calibration());
    return site_errors(plain, with_explicit_state(*compiler, inputs), tested, reference);
  }
  std::vector<SiteError> sites;
  std::vector<onnx::Binding> requests{onnx::binding_of(*compiler->model(), inputs)};
  for (size_t k = 0; k < requests.size(); ++k) {
    Probes probes;
    const auto got = run_through(compiler, inputs, requests[k], tested, probes.tested_passes());
    const auto wanted =
        run_through(compiler, inputs, requests[k], reference, probes.reference_passes());
    if (!got || !wanted) break;
    requests = got->requests;
    const size_t first = sites.size();
    for (Probe probe : probes.all()) {
      for (size_t& source : probe.sources) source += first;
      // Any error from before the wait may have reached it.
      if (probe.sources.empty() && first > 0) probe.sources = handing_over(sites, first);
      sites.push_back(measure_site(probe, got->tensors.at(probe.output),
                                   wanted->tensors.at(probe.output), sites));
    }
  }
  return sites;
}

std::optional<Route> widened(const Route& route, const std::vector<SiteError>& sites, int count,
                             double bound) {
  Route wider = route;
  if (std::ranges::any_of(sites, &SiteError::overflows) && widen_overflows(sites, wider))
    return wider;

  const std::vector<double> blame = blame_for(sites, bound);
  std::vector<size_t> order(sites.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t number) { return blame[number]; });
  int changed = 0;
  for (const size_t number : order) {
    if (changed < count && widen_site(sites[number], wider)) ++changed;
  }
  return changed > 0 ? std::optional(wider) : std::nullopt;
}

}  // namespace dynotune
