// Times our tensor-core kernels beside the libraries' on common layers, as a build times them.
// Usage: bench_tensor_core [TEXT [ROUTE]], for the layers whose name holds TEXT.
#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "cuda/backend.h"
#include "plan/tactic_bench.h"
#include "region/sample_regions.h"

namespace dynotune::samples {
namespace {

struct NamedLayer {
  std::string name;
  Region region;
};

std::vector<NamedLayer> common_layers(std::int64_t batch) {
  using enum Finish;
  using enum ConvCase::Input;
  const auto conv = [&](std::int64_t channels, std::int64_t size, std::int64_t filters,
                        std::int64_t taps, std::int64_t stride, Finish finish,
                        ConvCase::Input form = channels_last) {
    return ConvCase{{batch, channels, size, size},
                    {filters, channels, taps, taps},
                    stride,
                    taps / 2,
                    finish,
                    form}
        .region();
  };
  return {
      {"matmul 768 to 2304, bias", MatMulCase{batch * 128, 768, 2304}.region()},
      {"matmul 768 to 768, residual", MatMulCase{batch * 128, 768, 768, residual}.region()},
      {"matmul 768 to 3072, GELU", MatMulCase{batch * 128, 768, 3072, gelu}.region()},
      {"matmul 3072 to 768, residual", MatMulCase{batch * 128, 3072, 768, residual}.region()},
      {"attention 12 x 128, masked",
       AttentionCase{batch, 12, 128, 128, 64, AttentionCase::Mask::padding}.region()},
      {"attention 12 x 197", AttentionCase{batch, 12, 197, 197}.region()},
      {"conv 7x7 stem, 224 px", conv(3, 224, 64, 7, 2, relu, planar_float)},
      {"conv 3x3, 64 at 56 px", conv(64, 56, 64, 3, 1, relu)},
      {"conv 3x3, 256 at 14 px", conv(256, 14, 256, 3, 1, relu)},
      {"conv 1x1, 256 to 1024 at 14 px, residual", conv(256, 14, 1024, 1, 1, residual)},
      {"conv 1x1, gated 144 to 24 at 56 px", conv(144, 56, 24, 1, 1, residual, gated)},
  };
}

bool is_ours(const std::string& tactic) {
  return std::ranges::any_of(std::array{"wgmma", "direct:", "mma:", "flash:"},
                             [&](const char* prefix) { return tactic.starts_with(prefix); });
}

struct Fastest {
  double milliseconds = INFINITY;
  std::string tactic = "none";
};

/// Prints one row of the table. Returns whether every tactic of ours gave the right result.
bool time_layer(const NamedLayer& layer, std::int64_t batch, Backend& backend, Choices& choices) {
  const std::vector<Tactic> tactics = backend.tactics(layer.region, choices);
  std::vector<Fragment> fragments(tactics.size());
  std::vector<const Fragment*> emitted;
  for (size_t k = 0; k < tactics.size(); ++k) {
    try {
      fragments[k] = emit_fragment(layer.region, tactics[k], backend, choices);
      emitted.push_back(&fragments[k]);
    } catch (const Error&) {
      if (is_ours(tactics[k].name)) throw;
    }
  }
  CodeCache cache(backend);
  std::map<std::string, std::string> errors;
  const auto code = compile_fragments(emitted, cache, errors);
  if (!errors.empty()) fail("{}: {}", layer.name, errors.begin()->second);

  TacticBench bench(backend, choices.route());
  bench.set_region(layer.region);
  const std::vector<double> expected = bench.run(fragments.back(), code);
  Fastest ours;
  Fastest others;
  double untimed = 0;
  bool is_right = true;
  for (size_t k = 0; k < tactics.size(); ++k) {
    if (fragments[k].steps.empty() || tactics[k].last_resort) continue;
    const std::string wrong = bench.disagreement(bench.run(fragments[k], code), expected);
    if (!wrong.empty()) {
      fmt::print(stderr, "{}, {}: {}\n", layer.name, tactics[k].name, wrong);
      is_right &= !is_ours(tactics[k].name);
      continue;
    }
    Fastest& side = is_ours(tactics[k].name) ? ours : others;
    const double milliseconds = bench.time(side.milliseconds);
    if (k == 0) untimed = milliseconds;
    if (milliseconds < side.milliseconds) side = {milliseconds, tactics[k].name};
  }
  fmt::print("| {} | {} | {:.1f} | {:.1f} | {:.1f} | `{}` | `{}` |\n", layer.name, batch,
             untimed * 1e3, ours.milliseconds * 1e3, others.milliseconds * 1e3, ours.tactic,
             others.tactic);
  std::fflush(stdout);
  return is_right;
}

}  // namespace
}  // namespace dynotune::samples

int main(int count, char** words) try {
  using namespace dynotune;
  const auto backend = cuda::make_backend(0);
  Choices choices(Route::parse(count > 2 ? words[2] : ""));
  fmt::print(
      "{}, microseconds\n\n| Layer | Batch | Ours, untimed | Ours | Others | Our tactic | Other "
      "tactic |\n|---|---|---|---|---|---|---|\n",
      backend->device().model);
  bool is_right = true;
  for (const std::int64_t batch : {1, 32}) {
    for (const auto& layer : samples::common_layers(batch)) {
      if (count > 1 && layer.name.find(words[1]) == std::string::npos) continue;
      is_right &= samples::time_layer(layer, batch, *backend, choices);
    }
  }
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
