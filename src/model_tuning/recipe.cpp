#include "model_tuning/recipe.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "engine/calibration.h"
#include "engine/compiler.h"
#include "engine/devices.h"
#include "engine/engine_file.h"
#include "model_tuning/job.h"
#include "onnx/defaults.h"
#include "onnx/state.h"

namespace dynotune::model_tuning {
namespace {

std::shared_ptr<const onnx::Model> studied_model(const Problem& problem, fs::path path) {
  if (path.empty()) {
    path = problem.context.at("model").get<std::string>();
    if (std::error_code ignored; !fs::exists(path, ignored)) {
      fail<InputError>("the model is no longer at '{}'; name it with --model", path.string());
    }
  }
  auto model =
      onnx::with_defaults_given(onnx::Model::load(path, problem.context.at("output_tensors"),
                                                  problem.context.value("operators", Json())),
                                problem.context.value("given_defaults", std::set<std::string>()));
  model = onnx::with_stored_state(model, problem.context.value("state", Json()));
  if (model_hash(*model) != problem.identity.at("model").get<std::string>()) {
    fail<InputError>("'{}' is not the model of this study: its graph or its weights differ",
                     path.string());
  }
  return model;
}

Calibration calibration_of(const Json& recipe, const StudyRecord& study) {
  if (recipe.contains("calibration")) return recipe["calibration"].get<Calibration>();
  for (const Trial& trial : study.trials) {
    const auto other = trial.details.find("recipe");
    if (other != trial.details.end() && other->contains("calibration") &&
        other->value("calibration_id", "") == recipe.at("calibration_id").get<std::string>())
      return other->at("calibration").get<Calibration>();
  }
  fail<InputError>("the study lacks the trial that held this one's calibration");
}

EngineImage rebuild(const StudyRecord& study, const Trial& trial, Compiler& compiler) {
  const Json& identity = study.problem.identity;
  const std::string then = identity.value("GPU", identity.value("CPU", ""));
  const std::string& now = compiler.backend().device().model;
  if (then != now)
    log_warning("the study was made on {}, so its figures do not hold for {}", then, now);

  const Json& recipe = trial.details.at("recipe");
  const Route route = Route::parse(trial.details.at("route").get<std::string>());
  compiler.set_calibration(calibration_of(recipe, study));
  std::vector<ShapePlan> plans;
  for (const Json& plan : recipe.at("plans")) {
    plans.push_back(
        compiler.compile(binding_from_json(plan.at("binding")),
                         then == now ? Route::parse(plan.at("route").get<std::string>()) : route));
  }
  return compiler.image_of(route, std::move(plans));
}

}  // namespace

Json recipe_of(const EngineImage& image) {
  Json recipe{{"calibration", image.calibration}};
  if (detail_of(image.calibration) > Detail::ranges)
    recipe["calibration_id"] = content_hash(to_text(recipe["calibration"]));
  for (const ShapePlan& each : image.plans) {
    recipe["plans"].push_back(
        {{"binding", binding_to_json(each.binding)}, {"route", each.resolved.text()}});
  }
  return recipe;
}

void store_calibration_once(Json& recipe, std::set<std::string>& stored) {
  if (recipe.contains("calibration_id") && !stored.insert(recipe["calibration_id"]).second)
    recipe.erase("calibration");
}

void write_trial_engine(const StudyRecord& study, const Trial& trial, const fs::path& engine,
                        fs::path model, std::string device) {
  try {
    const Json failed = study.notes.value("failed_on_held_out", Json::array());
    if (std::count(failed.begin(), failed.end(), trial.number) > 0) {
      log_warning("trial {} broke a limit on the samples that were held out", trial.number);
    }
    if (device.empty()) device = study.problem.context.at("device");
    Compiler compiler(studied_model(study.problem, std::move(model)), open_device(device));
    save_engine(rebuild(study, trial, compiler), engine);
  } catch (const Json::exception& error) {
    fail<InputError>("trial {} of the study is damaged: {}", trial.number, error.what());
  }
}

}  // namespace dynotune::model_tuning
