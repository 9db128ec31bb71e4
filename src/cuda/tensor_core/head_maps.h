#pragma once

#include <array>

#include "cuda/tensor_core/attention_work.h"

namespace dynotune::cuda {

/// An attention's queries, keys and values where TMA can read them: in place, or else as copies.
class HeadMaps {
 public:
  HeadMaps(const Region& region, Emitter& emitter);

  /// Sets the constants that find a head's operands. Returns their maps, for boxes of 64 queries
  /// and of `step_keys` keys.
  std::vector<TensorMapSpec> add_to(TemplateKernel& kernel, std::int64_t step_keys) const;

 private:
  /// So many consecutive heads share each of its own.
  struct Heads {
    View view;
    Shape shape;
    std::int64_t sharers = 1;
  };

  static std::optional<Heads> in_place(const Operand& operand,
                                       const std::vector<ir::Buffer>& buffers);

  std::array<Heads, 3> operands_;
};

}  // namespace dynotune::cuda
