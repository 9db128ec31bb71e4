#include "base/error.h"
#include "base/stopwatch.h"
#include "cli/command.h"
#include "cli/model_flags.h"
#include "cli/request_mix.h"
#include "cli/step_table.h"
#include "device/nvml.h"
#include "engine/devices.h"
#include "engine/inspection.h"
#include "engine/session.h"
#include "measure/accuracy.h"
#include "measure/energy.h"

namespace dynotune::cli {
namespace {

class BenchCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add("ENGINE", flags_.path, "An engine, or an ONNX model to build first").required();
    flags_.declare_building(options);
    flags_.declare_loading(options);
    options.add("--runs", runs_,
                "Inferences to time, after a quarter as many to warm up; 200, or fewer if slow");
    options.add("--include-transfers", include_transfers_, "Time from host inputs to host outputs");
    options.add("--energy", energy_, "Also measure joules per inference under sustained load");
    options.add("--profile", profile_, "Also time every step");
    options.add_json(json_);
  }

  void run() override {
    if (runs_ == 0) fail<InputError>("--runs must be at least 1");
    const Stopwatch since_start;
    const auto [runtime, samples] = flags_.open_runtime();
    const DeviceInfo& device = runtime->backend().device();
    const bool is_gpu = device.kind == "cuda";
    Session session(runtime);
    const TensorMap outputs = session.run(samples[0].inputs);
    report_ = {{"device", describe(device)},
               {"first_result_s", since_start.seconds()},
               {"memory_bytes", session.device_bytes()}};
    rows_ = {{"device", describe(device)}};
    if (is_gpu) warn_if_gpu_is_shared(device.uuid);
    const auto sensor = !energy_ ? nullptr
                        : is_gpu ? gpu_energy_sensor(device.uuid)
                                 : cpu_energy_sensor();

    measure_latency(session);
    if (!samples[0].reference.empty()) {
      report_["error"] = check_accuracy(outputs, samples[0].reference, {}).error;
      rows_.push_back({"error", fmt::format("rel_l2 {:.3g}", report_["error"].get<double>())});
    }
    if (sensor) measure_joules(session, *sensor);
    if (profile_) measure_steps(session, device);
    if (samples.size() > 1) {
      report_["requests"] = measure_requests(session, samples, include_transfers_);
      std::ranges::copy(request_rows(report_["requests"]), std::back_inserter(rows_));
    }
    if (json_) return print_json(report_);
    if (profile_) print_steps(report_["steps"], report_["remarks"]);
    print_table(rows_);
  }

 private:
  void measure_latency(Session& session) {
    constexpr double kMillisecondsByDefault = 3000;
    const double once = std::max(session.time(1, include_transfers_)[0], 1e-3);
    const int runs =
        runs_.value_or(static_cast<int>(std::clamp(kMillisecondsByDefault / once, 5.0, 200.0)));
    const LaunchCounts before = session.counts();
    const std::vector<double> all = session.time(runs + runs / 4, include_transfers_);
    const std::span<const double> timed = std::span(all).last(runs);
    const auto graphs = session.counts().graph_launches - before.graph_launches;
    const auto plain = session.counts().plain_launches - before.plain_launches;
    report_.update({{"latency_ms", median(timed)},
                    {"latency_p99_ms", percentile(timed, 99)},
                    {"inferences_per_s", 1e3 / mean(timed)},
                    {"inferences", all.size()},
                    {"graph_launches", graphs},
                    {"plain_launches", plain}});
    rows_.push_back({"latency", fmt::format("{:.4f} ms (median of {}; 99th percentile {:.4f}){}",
                                            median(timed), runs, percentile(timed, 99),
                                            include_transfers_ ? ", with transfers" : "")});
    rows_.push_back({"launches", fmt::format("{} graph and {} plain in {} inferences", graphs,
                                             plain, all.size())});
    rows_.push_back(
        {"memory", fmt::format("{:.1f} MB", report_["memory_bytes"].get<double>() / 1e6)});
  }

  void measure_joules(Session& session, EnergySensor& sensor) {
    const auto load = [&](int runs) {
      session.replay(runs);
      session.wait();
    };
    const EnergyReading reading = measure_energy(sensor, load, kBenchWindow);
    double bytes = 0;
    for (const Plan* plan : session.plans()) {
      for (const Step& step : plan->steps) bytes += plan->bytes_moved(step);
    }
    report_.update(energy_to_json(reading));
    report_["bytes_moved"] = bytes;
    std::ranges::copy(energy_rows(reading), std::back_inserter(rows_));
    rows_.push_back(
        {"bytes moved", fmt::format("{:.1f} MB per inference, by the plan", bytes / 1e6)});
  }

  void measure_steps(Session& session, const DeviceInfo& device) {
    Json steps = Json::array();
    std::vector<std::string> remarks;
    for (const Plan* plan : session.plans()) {
      for (const Step& step : plan->steps) steps.push_back(inspect(*plan, step));
      remarks.insert(remarks.end(), plan->remarks.begin(), plan->remarks.end());
    }
    const std::vector<double> milliseconds = session.profile();
    for (size_t k = 0; k < steps.size(); ++k) steps[k]["milliseconds"] = milliseconds[k];
    report_.update({{"steps", steps}, {"remarks", remarks}});
    if (device.peak_bytes_per_second == 0) return;
    report_.update({{"peak_bytes_per_s", device.peak_bytes_per_second},
                    {"peak_fp16_flops", device.peak_narrow_flops}});
    std::string ceilings = fmt::format("{:.0f} GB/s", device.peak_bytes_per_second / 1e9);
    if (device.peak_narrow_flops > 0)
      ceilings +=
          fmt::format(", {:.0f} TFLOP/s in fp16 at the top clock", device.peak_narrow_flops / 1e12);
    rows_.push_back({"ceilings", ceilings});
  }

  ModelFlags flags_;
  std::optional<int> runs_;
  bool include_transfers_ = false;
  bool energy_ = false;
  bool profile_ = false;
  bool json_ = false;
  Json report_;
  std::vector<std::vector<std::string>> rows_;
};

const Register<BenchCommand> kBenchCommand(
    "bench", "Measure an engine's latency, and its energy or its steps");

}  // namespace
}  // namespace dynotune::cli
