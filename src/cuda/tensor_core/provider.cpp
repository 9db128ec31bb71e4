// Offers the few most promising of the tensor-core candidates.
#include <algorithm>
#include <array>
#include <ranges>

#include "cuda/tensor_core/batched_product.h"
#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/estimated_tactic.h"
#include "cuda/tensor_core/product_pair.h"

namespace dynotune::cuda {
namespace {

const Knob kAccumulation({
    .name = "gemm:accumulate",
    .values = {"fp32", "fp16_if_short", "fp16"},
    .help = "The type in which our large GEMMs sum fp16 products. fp16 takes less power and allows "
            "larger tiles; fp16_if_short uses it for sums of up to 1024 terms.",
    .changes_numerics = true,
});

/// For each multiprocessor. Below this, neither the power limit nor the size of a tile holds a
/// product back.
constexpr double kFewestFlopsForHalfSums = 1.5e7;

/// Each candidate already taken makes the next of its kind count as this much slower.
constexpr double kLikenessPenalty = 1.04;
/// The model is not wrong by more than this.
constexpr double kHopelessRatio = 1.4;

/// From here on, one more candidate repays its compilation.
constexpr double kLongMicroseconds = 10;

/// So that `mma` takes no turn to be timed from a `wgmma` tiling.
constexpr double kMmaOnHopper = 1.5;

/// Each takes a third of a second to compile, which a kernel that is all latency does not repay.
size_t count_to_offer(int effort, double microseconds) {
  constexpr std::array<size_t, 6> kCountByEffort{1, 1, 3, 6, 14, 40};
  const size_t count = kCountByEffort.at(effort);
  return ceil_div(count * (microseconds < 1.5 ? 1 : microseconds < 2.2 ? 2 : 3), 3);
}

bool has_attention_kernel(Precision precision, std::int64_t key_depth, std::int64_t value_depth) {
  constexpr std::int64_t kDeepestHead = 256;
  return size_of(operand_type(precision)) == 2 && std::max(key_depth, value_depth) <= kDeepestHead;
}

std::vector<EstimatedTactic> attention_candidates(const Region& region, const GpuInfo& gpu) {
  const Shape& query = region.operands[0].shape;
  const Shape& value = region.operands[2].shape;
  if (!has_attention_kernel(region.precision, query[3], value[3]) || element_count(query) == 0 ||
      element_count(value) == 0 || std::max(query[0] * query[1] * query[2], value[2]) > 1 << 30) {
    return {};
  }
  std::vector<EstimatedTactic> all = hopper_attention_candidates(region, gpu);
  std::ranges::move(long_attention_candidates(region, gpu), std::back_inserter(all));
  std::ranges::move(warp_attention_candidates(region, gpu), std::back_inserter(all));
  return all;
}

/// Offers the likeliest of a family, however slow it looks, unless one is offered already.
void add_best_of(const std::string& family, const std::vector<EstimatedTactic>& rest,
                 std::vector<Tactic>& tactics) {
  const auto belongs = [&](const Tactic& tactic) { return tactic.is_named(family); };
  auto members = rest | std::views::filter([&](const auto& each) { return belongs(each.tactic); });
  if (members.empty() || std::ranges::any_of(tactics, belongs)) return;
  tactics.push_back(std::ranges::min_element(members, {}, &EstimatedTactic::microseconds)->tactic);
}

double least_microseconds(const std::vector<EstimatedTactic>& candidates) {
  return std::ranges::min_element(candidates, {}, &EstimatedTactic::microseconds)->microseconds;
}

/// Takes them out of `rest`, which is not empty.
std::vector<Tactic> take_likeliest(std::vector<EstimatedTactic>& rest, int effort) {
  const double fastest = least_microseconds(rest);
  std::vector<Tactic> tactics;
  while (!rest.empty() && tactics.size() < count_to_offer(effort, fastest)) {
    const auto best = std::ranges::min_element(rest, {}, &EstimatedTactic::microseconds);
    if (best->microseconds > fastest * (effort > 3 ? 2 : kHopelessRatio)) break;
    tactics.push_back(std::move(best->tactic));
    const std::string kind = best->kind;
    rest.erase(best);
    for (EstimatedTactic& other : rest)
      other.microseconds *= other.kind == kind ? kLikenessPenalty : 1;
  }
  return tactics;
}

std::vector<Tactic> likeliest_tactics(const TacticRequest& request) {
  std::vector<EstimatedTactic> rest = tensor_core_candidates(request);
  if (rest.empty()) return {};
  const double fastest = least_microseconds(rest);
  std::vector<Tactic> tactics = take_likeliest(rest, request.effort);
  // The model of `window` is too rough to rule out either it or its rival.
  const auto* conv = request.region.as<ir::Conv>();
  if (conv != nullptr && request.effort >= 3 && fastest > kLongMicroseconds) {
    add_best_of("window", rest, tactics);
    if (conv->groups > 1) add_best_of("direct", rest, tactics);
  }
  add_best_of(preferred_tactic(request.choices), rest, tactics);
  return tactics;
}

std::vector<Tactic> offer_tensor_cores(const TacticRequest& request) {
  return as_batched_product(request.region) ? std::vector<Tactic>{} : likeliest_tactics(request);
}

/// Where there is no library: ours take a pass of their own to pack the right operand.
std::vector<Tactic> offer_batched_products(const TacticRequest& request) {
  if (request.has_others || !as_batched_product(request.region)) return {};
  return likeliest_tactics(request);
}

const Registration kBatchedProducts({.rank = 60, .offer = offer_batched_products});
const Registration kTensorCoreProvider(TacticProvider{
    .rank = 20, .offer = offer_tensor_cores, .fuses_attention = has_attention_kernel});

}  // namespace

std::vector<Tactic> likeliest_pair_tactics(const Region& first, const Region& second,
                                           const GpuInfo& gpu, int effort) {
  std::vector<EstimatedTactic> candidates = pair_candidates(first, second, gpu);
  if (candidates.empty()) return {};
  std::vector<Tactic> tactics = take_likeliest(candidates, effort);
  const auto emit_plain = [&first, &second](Emitter& emitter) {
    emitter.loop(first.as_loop());
    emitter.loop(second.as_loop());
  };
  tactics.push_back({.name = "plain", .emit = emit_plain, .last_resort = true});
  return tactics;
}

bool sums_in_half(const Product& product, const TacticRequest& request) {
  if (product.type != DType::f16 ||
      product.region->flops() < kFewestFlopsForHalfSums * request.gpu.multiprocessors)
    return false;
  const std::string choice = request.choices.get(kAccumulation);
  return choice == "fp16" ||
         (choice == "fp16_if_short" && product.channels * product.taps() <= 1024);
}

std::vector<EstimatedTactic> tensor_core_candidates(const TacticRequest& request) {
  if (request.gpu.capability < 80) return {};
  if (request.region.as<ir::Attention>()) return attention_candidates(request.region, request.gpu);
  if (const auto batched = as_batched_product(request.region))
    return direct_gemm_candidates(*batched, request.gpu);
  const std::optional<Product> product = as_product(request.region);
  if (!product) return {};
  std::vector<EstimatedTactic> all = window_conv_candidates(request.region, request.gpu);
  const auto add = [&](std::vector<EstimatedTactic> more) {
    std::ranges::move(more, std::back_inserter(all));
  };
  if (product->bundles == 1) add(hopper_gemm_candidates(*product, request));
  if (const auto halves = product->in_halves()) add(direct_gemm_candidates(*halves, request.gpu));
  if (product->bundles == 1) add(warp_gemm_candidates(*product, request));
  for (EstimatedTactic& each : all) {
    if (request.gpu.has_wgmma() && each.tactic.is_named("mma")) each.microseconds *= kMmaOnHopper;
    // Only wgmma sums bands itself, and shares the sums of a row.
    if (!each.tactic.is_named("wgmma") &&
        (request.region.band_sums || request.region.kernel.value->reduce_depth > 0))
      each.microseconds += copy_microseconds(2 * element_count(request.region.kernel.domain));
  }
  return all;
}

}  // namespace dynotune::cuda
