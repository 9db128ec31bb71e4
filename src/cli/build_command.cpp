#include "base/error.h"
#include "base/stopwatch.h"
#include "cli/command.h"
#include "cli/model_flags.h"
#include "engine/compact_weights.h"
#include "engine/comparison.h"
#include "engine/devices.h"
#include "engine/engine_file.h"
#include "engine/targets.h"

namespace dynotune::cli {
namespace {

class BuildCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add("MODEL", flags_.path, "The ONNX model, or with --target or --compact an engine")
        .required();
    options.add("-o,--output", output_, "The engine file to write").required();
    flags_.declare_building(options);
    options
        .add("--target", targets_,
             "Build for these instead of a device that is here; the file runs on any card of each")
        .shown_as("sm_86,costs.json,cpu");
    options.add("--compact", is_compact_,
                "Store in 16 bits the weights that the route multiplies narrow");
    options.add("--no-check", skips_check_, "Do not check a narrow precision on the --inputs");
    declare_strict_shapes(options, flags_.sources);
    options.add_json(json_);
  }

  void run() override {
    const Stopwatch watch;
    require_distinct(output_, flags_.path);
    for (const CustomOperator& each : flags_.operators) require_distinct(output_, each.file);
    for (const auto& files : flags_.sources.files) require_distinct(output_, files.inputs);
    require_writable(output_);
    const auto [image, device, accuracy] =
        targets_.empty() && !(is_compact_ && is_engine_file(flags_.path)) ? build_here()
                                                                          : build_targets();
    if (json_) {
      return print_json({{"engine", output_.string()},
                         {"device", device},
                         {"route", image.route.text()},
                         {"plans", image.plans.size()},
                         {"steps", image.plans[0].plan ? image.plans[0].plan->steps.size() : 0},
                         {"accuracy", accuracy},
                         {"seconds", watch.seconds()}});
    }
    fmt::print("Built {} for {} in {:.1f} s\n", printable(output_.string()), device,
               watch.seconds());
    for (const ShapePlan& each : image.plans) {
      if (!each.plan) continue;
      fmt::print("  {}: {} steps, {:.1f} MB of activations\n", printable(describe(each.binding)),
                 each.plan->steps.size(), static_cast<double>(each.plan->arena_bytes) / 1e6);
    }
  }

 private:
  struct Built {
    EngineImage image;
    std::string device;
    Json accuracy;
  };

  void save(EngineImage image) const {
    if (is_compact_) make_compact(image);
    save_engine(image, output_);
  }

  Built build_here() {
    const std::shared_ptr<Compiler> compiler = flags_.open_model();
    const std::vector<Sample> samples = gather_samples(*compiler->model(), flags_.sources);
    const EngineImage image = build_for_samples(*compiler, samples, flags_.full_route());
    save(image);
    Json accuracy = skips_check_ ? Json() : check_narrowing(compiler, image, samples);
    return {image, describe(compiler->backend().device()), std::move(accuracy)};
  }

  Built build_targets() {
    const std::vector<std::string> targets = parse_targets(targets_);
    if (!flags_.device.empty()) fail<InputError>("--target and --device exclude each other");
    EngineImage image;
    if (is_engine_file(flags_.path)) {
      if (!flags_.sources.empty())
        fail<InputError>("an engine keeps its shapes and samples; others need the ONNX model");
      image = flags_.read_image();
      drop_invented_scales(image, flags_.path.string());
      add_targets(image, Route(image.route), targets);
    } else {
      const Route route = flags_.full_route();
      const auto model = flags_.load_model();
      image = build_for_targets(model, gather_samples(*model, flags_.sources), route, targets);
    }
    save(image);
    return {image,
            targets.empty() ? image.device_model : fmt::format("{}", fmt::join(targets, ", "))};
  }

  ModelFlags flags_;
  fs::path output_;
  std::vector<std::string> targets_;
  bool is_compact_ = false;
  bool skips_check_ = false;
  bool json_ = false;
};

const Register<BuildCommand> kBuildCommand("build",
                                           "Build an engine from an ONNX model, by one route");

}  // namespace
}  // namespace dynotune::cli
