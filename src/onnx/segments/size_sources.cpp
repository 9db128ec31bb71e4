#include "onnx/segments/size_sources.h"

#include <algorithm>

namespace dynotune::onnx {
namespace {

bool is_shape_arithmetic(const Call& call) {
  static const std::set<std::string_view> kOperators{"Add",     "Cast",     "Concat",    "Div",
                                                     "Equal",   "Identity", "Mul",       "Reshape",
                                                     "Squeeze", "Sub",      "Unsqueeze", "Where"};
  return kOperators.contains(call.op);
}

class SizeSources {
 public:
  SizeSources(const TensorLinks& links, Lowering& lowering) : links_(links), lowering_(lowering) {}

  bool is_data(Slot slot) const {
    const auto value = lowering_.value_of(slot);
    return value && lowering_.planning.depends_on_data(*value);
  }

  bool can_be_read(Slot slot) const {
    return links_.producer(slot) != nullptr &&
           !lowering_.ranges.is_ranged(lowering_.value_of(slot).value());
  }

  /// Whether it only follows from sizes that have bounds.
  bool is_bounded(Slot slot) const {
    return lowering_.ranges.sizes.elements_of(lowering_.value_of(slot).value()) != nullptr;
  }

  const std::set<Slot>& of(Slot slot, int depth = 0) {
    if (!found_.contains(slot)) {
      const auto earlier = depth < kDeepest ? behind(*links_.producer(slot), depth) : std::nullopt;
      found_[slot] = earlier.value_or(std::set{slot});
    }
    return found_.at(slot);
  }

 private:
  static constexpr int kDeepest = 32;

  std::optional<std::set<Slot>> behind(const Call& call, int depth) {
    if (!is_shape_arithmetic(call)) return {};
    std::set<Slot> all;
    size_t most = 0;
    for (const Slot input : call.inputs) {
      if (!is_data(input)) continue;
      if (!can_be_read(input) || is_float(lowering_.graph.type(lowering_.value_of(input).value())))
        return {};
      const std::set<Slot>& own = of(input, depth + 1);
      all.insert(own.begin(), own.end());
      most = std::max(most, own.size());
    }
    // A sum of two lengths is better read as one.
    const bool merges = all.size() > most && call.op != "Concat";
    return all.empty() || merges ? std::nullopt : std::optional(all);
  }

  const TensorLinks& links_;
  Lowering& lowering_;
  std::map<Slot, std::set<Slot>> found_;
};

}  // namespace

std::set<Slot> sizes_to_read(const Call& call, const TensorLinks& links, Lowering& lowering) {
  SizeSources sources(links, lowering);
  std::set<Slot> all;
  for (const Slot slot : planned_slots(call)) {
    if (!sources.is_data(slot) || !sources.can_be_read(slot)) continue;
    const std::set<Slot>& own = sources.of(slot);
    all.insert(own.begin(), own.end());
  }
  std::set<Slot> unbounded = all;
  std::erase_if(unbounded, [&](Slot slot) { return sources.is_bounded(slot); });
  return unbounded.empty() ? all : unbounded;
}

}  // namespace dynotune::onnx
