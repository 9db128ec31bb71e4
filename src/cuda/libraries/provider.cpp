#include <algorithm>

#include "cuda/libraries/library_step.h"
#include "cuda/libraries/tactics.h"

namespace dynotune::cuda {
namespace {

const Knob kUseCublasLt({.name = "library:cublaslt",
                         .values = {"on", "off"},
                         .help = "Let cuBLASLt compete for matmuls and 1x1 convolutions."});
const Knob kUseCudnn({.name = "library:cudnn",
                      .values = {"on", "off"},
                      .help = "Let cuDNN compete for convolutions and attention."});

std::vector<Tactic> offer_library_tactics(const TacticRequest& request) {
  const Region& region = request.region;
  const auto is_empty = [](const Operand& operand) { return element_count(operand.shape) == 0; };
  if (request.ordinal < 0 || std::ranges::any_of(region.operands, is_empty)) return {};
  // A library works on the whole capacity, where our kernels stop at the true size.
  if (region.kernel.condition->has_extent && request.has_others && request.effort <= 3) return {};

  std::vector<Tactic> tactics;
  if (is_product(region) && request.choices.on(kUseCublasLt)) {
    if (auto* library = find_vendor_library(kCublasLt))
      tactics = product_tactics(request, *library);
  }
  if (is_library_convolution(region) && request.choices.on(kUseCudnn)) {
    if (auto* library = find_vendor_library(kCudnn)) {
      std::ranges::move(convolution_tactics(request, *library), std::back_inserter(tactics));
    }
  }
  if (is_library_attention(region) && request.choices.on(kUseCudnn)) {
    // Earlier versions have known faults in attention.
    constexpr std::int64_t kOldestSound = 91900;
    auto* library = find_vendor_library(kCudnn);
    if (library != nullptr && std::stoll(library->version()) >= kOldestSound)
      tactics = attention_tactics(request, *library);
  }
  return tactics;
}

Registration register_library_steps(const char* name) {
  return {name,
          [name](const Step& step, int ordinal) {
            return load_library_call(vendor_library(name), step, ordinal);
          },
          [name] { return vendor_library(name).version(); }};
}

const Registration kLibraryTactics({.rank = 50, .offer = offer_library_tactics});
const Registration kCublasLtSteps = register_library_steps(kCublasLt);
const Registration kCudnnSteps = register_library_steps(kCudnn);

}  // namespace
}  // namespace dynotune::cuda
