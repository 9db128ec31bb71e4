#include "base/error.h"
#include "cli/command.h"
#include "cuda/cost_fit/fit.h"
#include "device/cost_file.h"
#include "engine/devices.h"

namespace dynotune::cli {
namespace {

class FitCostsCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add("-o,--output", output_, "Also write the costs here, for `build --target FILE`");
    options.add("--device", device_, "cuda or cuda:N");
    options.add("--as", profile_, "Fit the costs that -gpu:as uses on this card")
        .one_of(cuda::known_profiles());
    options.add("--tilings", tilings_, "How many to time of each layer; 16 by default");
    options.add_duration("--budget", budget_, "Start no more layers after this long");
    options.add("--keep-timings", keeps_timings_, "Put the timings into the --output too");
    options.add("--from", from_,
                "Fit to the timings that this file kept, with no GPU, and leave the cache alone");
    options.add_json(json_);
  }

  void run() override {
    if (keeps_timings_ && output_.empty()) fail<InputError>("--keep-timings needs an --output");
    if (!output_.empty()) require_writable(output_);
    auto [gpu, timings] = from_.empty() ? measure() : recall();
    const cuda::CostFit fit = cuda::fit_costs(timings, gpu);
    gpu.fitted_costs = std::make_shared<const cuda::GpuCosts>(fit.costs);

    Json document = cuda::costs_to_json(gpu);
    std::vector<std::string> files;
    const auto write = [&](const fs::path& file) {
      write_file(file, to_text(document, 1) + "\n");
      files.push_back(file.string());
    };
    if (from_.empty()) write(cuda::cached_costs_path(gpu));
    if (keeps_timings_) document["timings"] = timings;
    if (!output_.empty()) write(output_);
    report(gpu, fit, files);
  }

 private:
  using Measurements = std::pair<cuda::GpuInfo, cuda::LayerTimings>;

  Measurements measure() const {
    if (tilings_ < 2) fail<InputError>("--tilings must be at least 2, or there is nothing to rank");
    const auto backend = open_device(device_.empty() ? "cuda" : device_);
    if (backend->device().kind != "cuda" || !backend->device().can_run)
      fail<InputError>("costs are fitted on a GPU that is present, not on {}",
                       describe(backend->device()));
    cuda::GpuInfo gpu = cuda::gpu_info(backend->device().ordinal);
    if (!profile_.empty())
      gpu = cuda::acting_as(gpu, std::stoi(profile_.substr(profile_.find('_') + 1)));
    return {gpu, cuda::time_sample_layers(*backend, gpu, tilings_, budget_.value_or(INFINITY))};
  }

  Measurements recall() const {
    if (!device_.empty() || !profile_.empty() || budget_)
      fail<InputError>("--from times nothing, so it takes no --device, --as or --budget");
    const Json document = parse_json(read_file(from_), from_.string());
    const cuda::GpuInfo gpu = cuda::costs_from_json(document, from_.string());
    try {
      return {gpu, document.at("timings").get<cuda::LayerTimings>()};
    } catch (const Json::exception&) {
      fail<InputError>("'{}' has no table of timings; write one with --keep-timings",
                       from_.string());
    }
  }

  void report(const cuda::GpuInfo& gpu, const cuda::CostFit& fit,
              const std::vector<std::string>& files) const {
    const auto as_json = [](const cuda::Ranking& each) {
      return Json{
          {"regret", each.regret}, {"worst_regret", each.worst_regret}, {"error", each.error}};
    };
    if (json_) {
      return print_json({{"card", gpu.name},
                         {"profile", gpu.profile()},
                         {"layers", fit.layers},
                         {"timings", fit.timings},
                         {"before", as_json(fit.before)},
                         {"after", as_json(fit.after)},
                         {"fitted", fit.is_better},
                         {"files", files}});
    }
    const auto row = [](const char* name, const cuda::Ranking& each) {
      const auto percent = [](double share) { return fmt::format("{:.1f}%", 100 * share); };
      return std::vector<std::string>{name, percent(each.regret), percent(each.worst_regret),
                                      percent(each.error)};
    };
    fmt::print("{} as {}: {} tilings of {} layers\n\n", printable(gpu.name), gpu.profile(),
               fit.timings, fit.layers);
    print_table({{"costs", "regret", "worst regret", "error"},
                 row("built in", fit.before),
                 row("fitted, on unseen layers", fit.after)});
    fmt::print("\nRegret is how much slower a layer's likeliest tiling is than its fastest.\n");
    if (!fit.is_better) fmt::print("The built-in costs rank better, so they are kept.\n");
    for (const std::string& file : files) fmt::print("Wrote {}\n", printable(file));
  }

  fs::path output_;
  fs::path from_;
  std::string device_;
  std::string profile_;
  int tilings_ = 16;
  std::optional<double> budget_;
  bool keeps_timings_ = false;
  bool json_ = false;
};

const Register<FitCostsCommand> kFitCostsCommand(
    "fit-costs", "Fit to this GPU the cost models that choose tilings where nothing is timed");

}  // namespace
}  // namespace dynotune::cli
