#include "base/error.h"
#include "base/npy.h"
#include "base/stopwatch.h"
#include "cli/command.h"
#include "engine/engine_file.h"
#include "engine/refit.h"
#include "onnx/custom/descriptions.h"
#include "onnx/new_weights.h"

namespace dynotune::cli {
namespace {

class RefitCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add("ENGINE", engine_, "The engine").required();
    options.add("--model", model_, "An ONNX model with the same nodes, and the new weights");
    options.add("--weights", weights_, "An .npz of some weights, by their initializers' names");
    options.add("-o,--output", output_, "The engine file to write; it may be ENGINE").required();
    options
        .add(
            "--inputs", [this](const std::string& path) { sources_.files.push_back({path}); },
            "Sample inputs, to redo the calibration")
        .repeatable()
        .shown_as("FILE");
    options.add_json(json_);
  }

  void run() override {
    const Stopwatch watch;
    if (model_.empty() && weights_.empty()) fail<InputError>("give --model or --weights");
    for (const fs::path& source : {model_, weights_}) require_distinct(output_, source);
    for (const auto& files : sources_.files) require_distinct(output_, files.inputs);
    require_writable(output_);
    const EngineImage image = read_engine(engine_);
    std::shared_ptr<const onnx::Model> model = image.model;
    if (!model_.empty()) {
      const auto other = onnx::Model::load(model_, {}, onnx::operators_of(*model));
      model = onnx::with_weights_of(*model, *other);
    }
    if (!weights_.empty()) model = onnx::with_weights(*model, read_npz(weights_));
    std::vector<Sample> samples;
    if (!sources_.empty()) samples = gather_samples(*model, sources_);
    save_engine(refitted(image, model, samples), output_);
    if (json_) return print_json({{"engine", output_.string()}, {"seconds", watch.seconds()}});
    fmt::print("Refitted {} in {:.1f} s\n", printable(output_.string()), watch.seconds());
  }

 private:
  fs::path engine_;
  fs::path model_;
  fs::path weights_;
  fs::path output_;
  SampleSources sources_;
  bool json_ = false;
};

const Register<RefitCommand> kRefitCommand("refit", "Give an engine new weights, with no search");

}  // namespace
}  // namespace dynotune::cli
