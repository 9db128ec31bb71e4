#include "exec/build_flags.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "exec/knob_list.h"

namespace dynotune::exec {
namespace {

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

/// An input that a bound leaves out takes the next bound that names it.
ShapeRange read_range(Arguments& arguments) {
  const TensorList min = shape_list(arguments, "--minShapes");
  const TensorList opt = shape_list(arguments, "--optShapes");
  const TensorList max = shape_list(arguments, "--maxShapes");
  const auto joined = [](TensorList first, const TensorList& second, const TensorList& third) {
    for (const TensorList* list : {&second, &third})
      first.insert(first.end(), list->begin(), list->end());
    return first;
  };
  return {joined(min, opt, max), joined(opt, max, min), joined(max, opt, min)};
}

std::optional<double> workspace_mib(Arguments& arguments) {
  std::optional<double> mib;
  if (const auto old = arguments.real("--workspace", 0)) mib = old;
  for (auto [pool, size] : tensor_list(arguments, "--memPoolSize")) {
    if (size.ends_with("iB")) size.resize(size.size() - 2);
    const size_t unit = size.empty() ? std::string::npos : std::string("BKMG").find(size.back());
    if (unit != std::string::npos) size.pop_back();
    const double number = parse_real(size, "--memPoolSize");
    require(number >= 0, "--memPoolSize cannot be negative");
    if (pool == "workspace") {
      mib =
          unit == std::string::npos ? number : number * std::pow(1024, static_cast<int>(unit) - 2);
    } else if (!pool.starts_with("dla") && pool != "tacticSharedMem") {
      fail<InputError>("--memPoolSize has no pool '{}'; use workspace", pool);
    }
  }
  return mib;
}

/// Sources that are not libraries are always on.
void read_tactic_sources(Arguments& arguments, Route& route) {
  const std::map<std::string, std::string> knobs{{"cublas", ""},
                                                 {"cublas_lt", "library:cublaslt"},
                                                 {"cudnn", "library:cudnn"},
                                                 {"edge_mask_convolutions", ""},
                                                 {"jit_convolutions", ""}};
  const std::string text = arguments.text("--tacticSources").value_or("");
  if (text.empty()) return;
  for (const std::string& part : split_list(text)) {
    const bool is_signed = part.starts_with('+') || part.starts_with('-');
    const auto knob = is_signed ? knobs.find(lower_case(part.substr(1))) : knobs.end();
    if (knob == knobs.end())
      fail<InputError>("--tacticSources takes the likes of -CUDNN,+CUBLAS_LT, not '{}'", part);
    if (!knob->second.empty()) route.set({knob->second}, part[0] == '+' ? "on" : "off");
  }
}

Route read_route(Arguments& arguments) {
  Route route;
  read_tactic_sources(arguments, route);
  // Efforts 1 and 2 offer one and three of our kernels, and the default six.
  if (const int most = arguments.integer("--maxTactics", -1).value_or(-1); most >= 0 && most < 6)
    route.set({"build:effort"}, most < 3 ? "1" : "2");
  if (const auto level = arguments.integer("--builderOptimizationLevel", -1); level >= 0) {
    require(level <= 5, "--builderOptimizationLevel goes from 0 to 5");
    route.set({"build:effort"}, std::to_string(*level));
  }
  if (arguments.integer("--maxAuxStreams", -1) == 0) route.set({"schedule:branches"}, "serial");
  if (const auto mib = workspace_mib(arguments)) {
    const Knob& knob = knob_named("library:workspace_mib");
    int largest = 0;
    for (const std::string& value : knob.values) {
      if (std::stoi(value) <= *mib) largest = std::max(largest, std::stoi(value));
    }
    route.set({knob.name}, std::to_string(largest));
  }
  const std::string given = arguments.text("--setBuildRoute").value_or("");
  parse_terms(given);
  return route.with(Route::parse(given));
}

std::vector<std::string> read_formats(Arguments& arguments, std::string_view flag) {
  std::vector<std::string> types;
  const auto text = arguments.text(flag);
  if (!text) return types;
  for (const std::string& format : split_list(*text)) {
    const std::vector<std::string> parts = split_list(format, ':');
    if (parts.size() > 2 || std::ranges::count(split_list(parts.back(), '+'), "chw") == 0)
      fail<InputError>("{} has '{}', and the only layout is chw (row-major)", flag, format);
    types.push_back(parts.size() == 2 ? parts[0] : "");
  }
  return types;
}

void read_precisions(Arguments& arguments, BuildSettings& build,
                     std::vector<std::string>& warnings) {
  const bool is_best = arguments.flag("--best");
  for (const std::string name : {"int4", "int8", "fp8", "fp16", "bf16"}) {
    if (arguments.flag("--" + name) || (is_best && name == "fp16"))
      build.precisions.push_back(name);
  }
  build.wants_best = is_best;
  const TensorList layers = tensor_list(arguments, "--layerPrecisions");
  const TensorList outputs = tensor_list(arguments, "--layerOutputTypes");
  if (one_of(arguments, "--precisionConstraints", {"none", "obey", "prefer"}) != "none") {
    build.layer_precisions = layers;
    build.layer_output_types = outputs;
  } else if (!layers.empty() || !outputs.empty()) {
    warnings.emplace_back("Layers' types have no effect without --precisionConstraints=obey.");
  }
}

/// A shell leaves a tilde alone after an equals sign.
fs::path model_path(std::string text) {
  const char* home = std::getenv("HOME");
  if (text.starts_with("~/") && home != nullptr) text.replace(0, 1, home);
  return text;
}

}  // namespace

BuildSettings read_build(Arguments& arguments, std::vector<std::string>& warnings) {
  BuildSettings build{.onnx = model_path(arguments.text("--onnx").value_or("")),
                      .load_engine = arguments.text("--loadEngine").value_or(""),
                      .save_engine = arguments.text("--saveEngine").value_or(""),
                      .timing_cache = arguments.text("--timingCacheFile").value_or(""),
                      .device = arguments.text("--device").value_or(""),
                      .allows_tf32 = !arguments.flag("--noTF32"),
                      .route = read_route(arguments),
                      .input_types = read_formats(arguments, "--inputIOFormats"),
                      .output_types = read_formats(arguments, "--outputIOFormats")};
  require(!build.onnx.empty() || !build.load_engine.empty(),
          "no model: give --onnx=FILE or --loadEngine=FILE");
  require(build.load_engine.empty() || build.save_engine.empty(),
          "--saveEngine and --loadEngine exclude each other");
  // trtexec's default, written out, must also run where there is no GPU.
  if (build.device == "0") build.device.clear();
  if (!build.device.empty() && std::isdigit(static_cast<unsigned char>(build.device[0])) != 0)
    build.device = "cuda:" + build.device;
  read_precisions(arguments, build, warnings);
  build.refit_model = arguments.text("--refitFromOnnx").value_or("");
  require(build.refit_model.empty() || !build.load_engine.empty(),
          "--refitFromOnnx needs --loadEngine");
  for (const std::string& file : arguments.texts("--operator")) build.operators.push_back({file});
  require(build.operators.empty() || build.load_engine.empty(),
          "an engine holds its custom operators; leave --operator out");
  build.compatibility = lower_case(arguments.text("--hardwareCompatibilityLevel").value_or("none"));
  require(std::ranges::count(std::array{"none", "ampere+", "samecomputecapability"},
                             build.compatibility) > 0,
          "--hardwareCompatibilityLevel takes none, ampere+ or sameComputeCapability");
  for (Arguments& group :
       arguments.groups("--profile", {"--minShapes", "--optShapes", "--maxShapes"}))
    build.profiles.push_back(read_range(group));
  if (ShapeRange range = read_range(arguments); !range.opt.empty()) {
    require(build.profiles.empty(),
            "with --profile, every shape range must follow its --profile=N");
    build.profiles.push_back(std::move(range));
  }
  return build;
}

}  // namespace dynotune::exec
