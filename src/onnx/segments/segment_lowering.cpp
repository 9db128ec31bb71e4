#include "onnx/segments/segment_lowering.h"

#include <algorithm>

#include "onnx/node.h"
#include "onnx/segments/size_sources.h"
#include "onnx/segments/waits.h"

namespace dynotune::onnx {

SegmentLowering::SegmentLowering(const Block& main, const Binding& binding, Lowering& lowering)
    : main_(main), binding_(binding), lowering_(lowering) {
  for (const std::vector<std::string>& names : binding.waits) pass_wait(names);
}

const TensorLinks& SegmentLowering::links() { return links_ ? *links_ : links_.emplace(main_); }

std::vector<const Call*> SegmentLowering::calls_behind(const std::vector<Slot>& wanted) {
  return links().calls_behind(wanted, [&](Slot slot) { return given_.contains(slot); });
}

void SegmentLowering::run(const Call& call) {
  const std::uint64_t draws = lowering_.noise_draws;
  lowering_.run(call);
  if (lowering_.noise_draws != draws) drawing_.insert(&call);
  // It may have been run again for another of its outputs.
  for (const Slot slot : call.outputs) {
    if (given_.contains(slot)) lowering_.rebind(slot, given_.at(slot));
  }
}

std::optional<SegmentLowering::Stop> SegmentLowering::run_to_end() {
  std::vector<const Call*> calls;
  if (binding_.waits.empty()) {
    for (const Call& call : main_.calls) calls.push_back(&call);
  } else {
    calls = calls_behind(main_.outputs);
  }
  for (const Call* call : calls) {
    try {
      run(*call);
    } catch (const InputError& error) {
      // A fault that has another cause comes again, once those sizes are known.
      std::set<Slot> sizes = sizes_to_read(*call, links(), lowering_);
      if (sizes.empty()) throw;
      return Stop{std::move(sizes), error.what()};
    }
  }
  return {};
}

/// What is left out is worked out again: constants and shapes, which planning wants to see, and
/// results of a bounded size, from the mask or the like that they come from.
bool SegmentLowering::can_be_held(Slot slot) {
  const Value value = lowering_.value_of(slot).value();
  return lowering_.planning.depends_on_data(value) && !lowering_.ranges.has_computed_size(value) &&
         lowering_.ranges.sizes.elements_of(value) == nullptr;
}

void SegmentLowering::end_at(const Stop& stop) {
  const std::vector<const Call*> own = calls_behind({stop.sizes.begin(), stop.sizes.end()});
  for (const Call* call : own) run(*call);
  const auto is_own = [&](const Call* call) { return std::ranges::binary_search(own, call); };

  std::set<Slot> held;
  const std::vector<const Call*> later = links().calls_behind(main_.outputs, [&](Slot slot) {
    if (given_.contains(slot) || stop.sizes.contains(slot)) return true;
    if (is_own(links().producer(slot)) && can_be_held(slot)) held.insert(slot);
    return held.contains(slot);
  });
  ir::Graph& graph = lowering_.graph;
  const auto hand_over = [&](std::string_view prefix, Slot slot) {
    graph.set_origins({links().producer(slot)->name});
    graph.add_output(lowering_.dense_output(std::string(prefix) + links().name(slot),
                                            lowering_.value_of(slot).value()));
  };
  for (const Slot slot : stop.sizes) hand_over(kSizePrefix, slot);
  for (const Slot slot : held) hand_over(kHeldPrefix, slot);
  graph.requirements.push_back({ir::always(), std::string(kWaitPrefix) + stop.cause});

  std::vector<std::string> later_names;
  for (const Call* call : later) {
    require(!drawing_.contains(call) || !is_own(call),
            "{}; and node '{}' draws random numbers of a size that depends on data, which cannot "
            "be kept across a wait",
            stop.cause, call->name);
    later_names.push_back(call->name);
  }
  // Nothing reads this node. By it, a route may name the sites of later segments.
  graph.set_origins(std::move(later_names));
  graph.constant(Tensor());
  graph.set_origins({});
}

void SegmentLowering::pass_wait(const std::vector<std::string>& names) {
  const auto slot_of = [&](std::string_view name) {
    return links().named(name.substr(is_size(name) ? kSizePrefix.size() : kHeldPrefix.size()));
  };
  std::vector<Slot> slots;
  std::ranges::transform(names, std::back_inserter(slots), slot_of);
  for (const Call* call : calls_behind(slots)) run(*call);
  for (size_t k = 0; k < slots.size(); ++k) {
    const Value original = lowering_.value_of(slots[k]).value();
    lowering_.graph.set_origins({links().producer(slots[k])->name});
    lowering_.ranges.begin(links().name(slots[k]), true);
    given_[slots[k]] =
        is_size(names[k]) ? size_as_read(names[k], original) : held_input(names[k], original);
    lowering_.rebind(slots[k], given_[slots[k]]);
  }
  lowering_.ranges.sizes.forget_checks();
}

Value SegmentLowering::held_input(const std::string& name, Value original) {
  require(!lowering_.ranges.has_computed_size(original), "the size of '{}' depends on data", name);
  const Index sizes = sizes_of(lowering_.ranges.shape_of(original));
  const TrueShape shape(sizes.begin(), sizes.end());
  ir::Graph& graph = lowering_.graph;
  return lowering_.ranges.set(
      graph.input(name, graph.type(original), rooms_of(shape), is_ranged(shape) ? sizes : Index()),
      shape);
}

Value SegmentLowering::size_as_read(const std::string& name, Value original) {
  ir::Graph& graph = lowering_.graph;
  const DType type = graph.type(original);
  const Shape shape = graph.shape(original);
  require(!lowering_.ranges.is_ranged(original), "the number of sizes in '{}' has a range", name);
  if (const auto exact = binding_.values.find(name); exact != binding_.values.end())
    return graph.constant(exact->second);
  const Index sizes = sizes_of(shape_in(binding_, name));
  require(std::ssize(sizes) == element_count(shape), "'{}' has {} sizes, and {} were given", name,
          element_count(shape), sizes.size());
  if (sizes.empty()) return graph.constant(Tensor(type, shape));
  return graph.map(type, shape, [&](const Index& at) {
    Expr size = cast(sizes[0], DType::i64);
    for (std::int64_t k = 1; k < std::ssize(sizes); ++k)
      size = select(flatten(at, shape) < k, size, cast(sizes[k], DType::i64));
    return size;
  });
}

}  // namespace dynotune::onnx
