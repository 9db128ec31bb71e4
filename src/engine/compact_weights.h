#pragma once

#include "engine/image.h"

namespace dynotune {

/// The model's weights as a compact file holds them: a matrix, a filter bank or a table in 16 bits,
/// if only narrow work of the engine's plans uses it and that type has its range.
std::vector<Tensor> compact_weights(const EngineImage& image);

/// Marks `image` to be saved so, and says what that gives up.
void make_compact(EngineImage& image);

}  // namespace dynotune
