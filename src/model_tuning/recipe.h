#pragma once

#include <set>

#include "engine/image.h"
#include "search/study.h"

// A trial keeps what it resolved to, so that its engine can be made again with no search.
namespace dynotune::model_tuning {

/// Each plan's binding and tactics, and the calibration.
Json recipe_of(const EngineImage& image);

/// A calibration may take megabytes, so a study holds each once. This takes it out of `recipe` if
/// it is among the `stored` ones, and else adds it to those.
void store_calibration_once(Json& recipe, std::set<std::string>& stored);

/// Builds and saves the engine of `trial`. An empty `model` or `device` means the study's. Throws
/// InputError for another model.
void write_trial_engine(const StudyRecord& study, const Trial& trial, const fs::path& engine,
                        fs::path model, std::string device);

}  // namespace dynotune::model_tuning
