#pragma once

#include "model_tuning/worker/builder.h"
#include "plan/backend.h"
#include "workers/service.h"

namespace dynotune::model_tuning {

/// Builds the model of `setup` into real engines.
std::unique_ptr<Builder> engine_builder(const WorkerSetup& setup, std::shared_ptr<Backend> backend);

}  // namespace dynotune::model_tuning
