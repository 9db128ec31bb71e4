#include "model_tuning/plain_fp16.h"

#include "model_tuning/measurements.h"
#include "model_tuning/route_space.h"

namespace dynotune::model_tuning {

std::optional<int> plain_fp16_to_time_again(const Study& study) {
  const Trial* const plain = default_trial_with(study.record(), kPrecisionKnob, "fp16");
  // Energy would take another dozen windows of a second, which the budget has not set aside.
  if (plain == nullptr || finals_need_energy(study.goal())) return std::nullopt;
  const Trial* const usual = default_trial(study.record());
  if (usual != nullptr && study.goal().prefers(*usual, *plain)) return std::nullopt;
  return plain->number;
}

std::optional<Rival> plain_fp16_beside(const Trial& winner, Study& study, Trials& trials,
                                       FinalOptions options) {
  const Trial* const plain = default_trial_with(study.record(), kPrecisionKnob, "fp16");
  if (plain == nullptr) return std::nullopt;
  Rival rival{"plain fp16", plain->number == winner.number ? winner : *plain};
  if (!plain_fp16_to_time_again(study)) return rival;
  options.seconds /= 4;
  compare_with_winner(
      rival, winner, study, [&](const Trial& trial) { return trials.time_again(trial); }, options);
  return rival;
}

}  // namespace dynotune::model_tuning
