#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "cli/command.h"
#include "cli/model_flags.h"
#include "cli/step_table.h"
#include "engine/devices.h"
#include "engine/dumps.h"
#include "engine/engine_file.h"
#include "engine/inspection.h"

namespace dynotune::cli {
namespace {

class InspectCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add("ENGINE", flags_.path, "An engine, or an ONNX model to plan first").required();
    flags_.declare_building(options);
    std::vector<std::string> passes = dump_names();
    passes.emplace_back("all");
    options
        .add("--dump-after", dump_after_,
             "Instead, time the compiler's passes and print the model after this one")
        .one_of(std::move(passes))
        .shown_as("PASS");
    options.add_json(json_);
  }

  void run() override {
    if (!dump_after_.empty()) return dump();
    const Json report = inspect(is_engine_file(flags_.path) ? stored() : build());
    if (json_) return print_json(report);
    const std::string route = report["route"];
    print_table(
        {{"device", report["device"]},
         {"has plans for",
          fmt::format("{}", fmt::join(report["devices"].get<std::vector<std::string>>(), ", "))},
         {"made by", report["versions"]},
         {"route", route.empty() ? "(the defaults)" : route},
         {"weights", fmt::format("{:.1f} MB", report["weight_bytes"].get<double>() / 1e6)}});
    for (const Json& plan : report["plans"]) {
      const int segment = plan["segment"];
      const Json wait = plan.value("wait", Json());
      fmt::print("\nPlan for {}{}\n", printable(plan["serves"]),
                 segment > 0 || !wait.is_null() ? fmt::format(", segment {}", segment) : "");
      if (!plan.contains("outputs")) continue;
      for (const Json& port : plan["outputs"]) {
        fmt::print("output {}: {} {}\n", printable(port["name"]), port["type"].get<std::string>(),
                   to_string(port["shape"].get<Shape>()));
      }
      fmt::print("activations: {:.1f} MB\n", plan["arena_bytes"].get<double>() / 1e6);
      print_steps(plan["steps"], plan["remarks"]);
      if (wait.is_null()) continue;
      fmt::print("Then the host waits, to read the size '{}' for {}\n",
                 printable(fmt::format(
                     "{}", fmt::join(wait["reads"].get<std::vector<std::string>>(), "', '"))),
                 printable(wait["cause"]));
    }
  }

 private:
  /// With the plans for --device in front.
  EngineImage stored() const {
    EngineImage image = flags_.read_image();
    if (flags_.device.empty() || image.other_devices.empty()) return image;
    const std::string model = open_device(flags_.device)->device().model;
    const std::vector<DevicePlans> devices = image.devices();
    const auto found = std::ranges::find(devices, model, &DevicePlans::device_model);
    if (found == devices.end()) fail<InputError>("the engine has no plans made for {}", model);
    image.use(*found);
    return image;
  }

  EngineImage build() {
    const std::shared_ptr<Compiler> compiler = flags_.open_model();
    const onnx::Model& model = *compiler->model();
    return build_for_samples(*compiler, gather_samples(model, flags_.sources), flags_.full_route());
  }

  void dump() {
    const std::shared_ptr<Compiler> compiler = flags_.open_model();
    const std::vector<Sample> samples = gather_samples(*compiler->model(), flags_.sources);
    calibrate_for(flags_.full_route(), *compiler, samples);
    const std::vector<PassDump> dumps = dump_passes(
        *compiler, bindings_of(*compiler->model(), samples)[0], flags_.full_route(), dump_after_);
    Json report{{"passes", Json::array()}};
    std::vector<std::vector<std::string>> times{{"pass", "ms"}};
    for (const auto& [pass, seconds, text] : dumps) {
      report["passes"].push_back({{"name", pass}, {"seconds", seconds}, {"dump", text}});
      times.push_back({pass, fmt::format("{:.1f}", seconds * 1e3)});
      if (json_ || text.empty()) continue;
      fmt::print("after {}\n", pass);
      std::istringstream lines(text);
      for (std::string line; std::getline(lines, line);) fmt::print("  {}\n", printable(line));
      fmt::print("\n");
    }
    json_ ? print_json(report) : print_table(times);
  }

  ModelFlags flags_;
  std::vector<std::string> dump_after_;
  bool json_ = false;
};

const Register<InspectCommand> kInspectCommand(
    "inspect", "List every step with its kernel, precision and ONNX nodes");

}  // namespace
}  // namespace dynotune::cli
