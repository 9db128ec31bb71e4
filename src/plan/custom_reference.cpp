#include "plan/custom_reference.h"

#include "base/error.h"
#include "plan/fragment.h"
#include "plan/tactic_choice.h"
#include "region/custom_region.h"

namespace dynotune {
namespace {

Fragment likeliest_fragment(const RegionClass& group, Backend& backend, Choices& choices) {
  for (const Tactic& tactic : group.tactics) {
    try {
      return emit_fragment(*group.region, tactic, backend, choices);
    } catch (const Error&) {
      if (&tactic == &group.tactics.back()) throw;
    }
  }
  fail<InternalError>("internal error: expected a tactic for every region");
}

int temporary_like(const ir::Buffer& buffer, Emitter& emitter) {
  return buffer.is_constant() ? emitter.derived(buffer.type, buffer.count)
                              : emitter.scratch(buffer.type, buffer.count);
}

/// `buffers` are the emitter's for those of the fragment's region.
void add_fragment(const Fragment& fragment, std::vector<int> buffers, Emitter& emitter) {
  while (buffers.size() < fragment.buffers.size())
    buffers.push_back(temporary_like(fragment.buffers[buffers.size()], emitter));
  for (const auto& [key, source] : fragment.sources) emitter.add_source(source);
  for (const auto* steps : {&fragment.setup, &fragment.steps}) {
    for (Step step : *steps) {
      for (Argument& argument : step.arguments) argument.buffer = buffers[argument.buffer];
      emitter.add(std::move(step));
    }
  }
}

void emit_reference(const CustomRegion& custom, Backend& backend, Emitter& emitter) {
  const Program& program = custom.reference;
  // It runs as it did when it judged the kernel, and its knobs are nothing for a search.
  Choices choices(timing_conditions(emitter.choices().route()));
  std::vector<Fragment> fragments(program.regions.size());
  for (const RegionClass& group : classify_regions(program, backend, choices)) {
    const Fragment fragment = likeliest_fragment(group, backend, choices);
    for (const size_t member : group.members) fragments[member] = fragment;
  }
  std::vector<std::optional<int>> places = custom.places;
  for (size_t number = 0; number < fragments.size(); ++number) {
    std::vector<int> buffers;
    for (const int buffer : program.regions[number].buffers) {
      if (!places[buffer]) places[buffer] = temporary_like(program.buffers[buffer], emitter);
      buffers.push_back(places[buffer].value());
    }
    add_fragment(fragments[number], std::move(buffers), emitter);
  }
}

}  // namespace

Tactic reference_tactic(const Region& region, Backend& backend) {
  return {.name = "reference",
          .emit = [&](Emitter& emitter) { emit_reference(*region.custom, backend, emitter); },
          .last_resort = true};
}

}  // namespace dynotune
