#pragma once

#include "model_tuning/trials.h"
#include "search/rival.h"

namespace dynotune::model_tuning {

/// The number of the default route's trial in fp16, if that is worth timing again. As a finalist it
/// keeps a search whose timings were disturbed from ending below where it began.
std::optional<int> plain_fp16_to_time_again(const Study& study);

/// The default route in fp16, timed again beside the winner: the gain over strict fp32 says little
/// about the search. Nothing if the search had no such trial, as on a device without fp16.
std::optional<Rival> plain_fp16_beside(const Trial& winner, Study& study, Trials& trials,
                                       FinalOptions options);

}  // namespace dynotune::model_tuning
