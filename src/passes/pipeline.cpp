#include "passes/pipeline.h"

#include "base/cancellation.h"
#include "base/stopwatch.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "passes/compilation.h"
#include "passes/concatenations.h"
#include "passes/gates.h"
#include "passes/graph_passes.h"
#include "passes/joined_columns.h"
#include "passes/low_resolution.h"
#include "passes/norm_folding.h"
#include "passes/padding.h"
#include "passes/quantization/passes.h"
#include "passes/second_stores.h"
#include "passes/shuffled_stores.h"
#include "passes/states.h"

namespace dynotune {
namespace {

/// A pass over the graph, followed by simplify() if it replaced anything.
Pass graph_pass(std::string_view name, passes::Replacements (*find)(Compilation&)) {
  return {name, [find](Compilation& c) {
            const passes::Replacements replacements = find(c);
            if (!replacements.empty()) c.graph = passes::simplify(c.graph, replacements);
          }};
}

/// A pass over the stages of a graph that has state.
Pass state_pass(std::string_view name, void (*run)(Compilation&)) {
  return {name, [run](Compilation& c) {
            if (c.graph.carries_state()) run(c);
          }};
}

/// A decoder's step is a long chain of short kernels, in which every launch counts.
bool saves_launches(const Compilation& c) {
  return c.target.has_few_row_kernels && c.graph.carries_state();
}

/// The plans of an engine with state share their packed weights, which joining would reorder.
bool joins_columns(const Compilation& c) {
  return c.target.has_free_epilogues && !c.graph.carries_state();
}

bool is_one_shape_on_tensor_cores(const Compilation& c) {
  return joins_columns(c) && c.graph.extents.empty();
}

passes::GateTest gate_test(const Compilation& c) {
  return [&c](const ir::Node& product) {
    return joins_columns(c) && passes::joins_gates(c.precisions.wanted(c.graph, product),
                                                   passes::site_of(product), c.choices);
  };
}

}  // namespace

std::span<const Pass> standard_passes() {
  using namespace passes;
  using C = Compilation;
  static const std::vector<Pass> kPasses{
      {"import", [](C&) {}},
      // Before simplify, which would drop their marks.
      {"cut_custom_calls",
       [](C& c) { c.custom_calls = cut_custom_calls(c.graph, c.target, c.choices, c.remarks); }},
      // Likewise, which would read through its slices.
      graph_pass("find_rolls", [](C& c) { return find_rolls(c.graph); }),
      {"simplify", [](C& c) { c.graph = simplify(c.graph); }},
      graph_pass("choose_code_types", [](C& c) { return choose_code_types(c.graph); }),
      graph_pass("multiply_integers", [](C& c) { return multiply_integers(c.graph); }),
      {"find_wide_sites", [](C& c) { c.precisions.find_wide_sites(c.graph, c.remarks); }},
      graph_pass("hoist_constants", [](C& c) { return hoist_constants(c.graph); }),
      graph_pass("split_moments", [](C& c) { return split_moments(c.graph, c.choices); }),
      graph_pass("split_long_reductions",
                 [](C& c) { return split_long_reductions(c.graph, c.choices); }),
      // Attention takes the scales of Q and K first, which would otherwise keep them from merging.
      graph_pass("fuse_attention",
                 [](C& c) {
                   return fuse_attention(c.graph, c.target, c.precisions, c.choices, c.remarks);
                 }),
      graph_pass("part_gates",
                 [](C& c) {
                   return saves_launches(c) ? Replacements()
                                            : part_gates(c.graph, c.choices, gate_test(c));
                 }),
      graph_pass("merge_siblings",
                 [](C& c) {
                   return merge_siblings(c.graph, c.precisions, c.choices, saves_launches(c),
                                         gate_test(c));
                 }),
      graph_pass("sink_transposes", [](C& c) { return sink_transposes(c.graph, c.choices); }),
      graph_pass("multiply_dequantized",
                 [](C& c) { return multiply_dequantized(c.graph, c.target, c.choices); }),
      graph_pass(
          "quantize_products",
          [](C& c) { return quantize_products(c.graph, c.precisions, c.choices, c.calibration); }),
      graph_pass("fold_scales", [](C& c) { return fold_scales(c.graph); }),
      graph_pass("merge_summed_products",
                 [](C& c) {
                   return is_one_shape_on_tensor_cores(c)
                              ? merge_summed_products(c.graph, c.precisions, c.choices)
                              : Replacements();
                 }),

      {"make_stages", [](C& c) { c.stages = make_stages(c.graph, c.precisions); }},
      {"find_padding",
       [](C& c) {
         if (!c.graph.extents.empty()) find_padding(*c.stages);
       }},
      // Work is free inside an epilogue, so heavy operations choose before the maps after them do.
      {"grow_epilogues", [](C& c) { grow_epilogues(*c.stages, c.choices); }},
      {"keep_chains", [](C& c) { keep_chains(*c.stages, c.target, c.choices); }},
      {"keep_shuffles", [](C& c) { keep_shuffles(*c.stages, c.target, c.choices); }},
      {"inline_maps",
       [](C& c) {
         inline_maps(*c.stages, c.choices, saves_launches(c), is_one_shape_on_tensor_cores(c));
       }},
      // Only now is it known when each state is last read.
      {"place_states", [](C& c) { place_states(*c.stages); }},
      state_pass("join_appends",
                 [](C& c) {
                   if (saves_launches(c)) join_appends(*c.stages, c.choices);
                 }),
      state_pass("keep_weights_encoded", [](C& c) { keep_weights_encoded(*c.stages, c.choices); }),
      // Only what is still stored has a type and a layout to choose.
      {"choose_storage_types",
       [](C& c) { choose_storage_types(*c.stages, c.graph, c.precisions, c.choices); }},
      state_pass("narrow_states", [](C& c) { narrow_states(*c.stages, c.precisions); }),
      {"choose_layouts", [](C& c) { choose_layouts(*c.stages, c.choices); }},
      {"store_shuffled", [](C& c) { store_shuffled(*c.stages, c.target, c.choices); }},
      {"place_parts", [](C& c) { place_parts(*c.stages, c.target, c.choices); }},

      {"make_regions", [](C& c) { c.program = make_program(*c.stages, c.graph); }},
      {"add_second_stores",
       [](C& c) {
         if (c.target.has_further_stores) add_second_stores(*c.program, c.choices);
       }},
      {"fold_norms",
       [](C& c) {
         if (c.target.sums_bands && !c.graph.carries_state() && c.custom_calls.empty())
           fold_norms(*c.program, c.choices);
       }},
      {"convolve_at_low_resolution",
       [](C& c) {
         if (c.target.has_free_epilogues) convolve_at_low_resolution(*c.program, c.choices);
       }},
      {"join_columns",
       [](C& c) {
         if (joins_columns(c)) join_columns(*c.program, c.choices);
       }},
      {"pack_rows", [](C& c) { pack_rows(*c.program); }},
      {"bind_extents", [](C& c) { bind_extents(*c.program); }},
      {"join_custom_calls", [](C& c) { join_custom_calls(*c.program, c.custom_calls, c.target); }},
  };
  return kPasses;
}

std::string PassResult::print() const {
  if (compilation.program) return dynotune::print(*compilation.program);
  return compilation.stages ? passes::print(*compilation.stages) : ir::print(compilation.graph);
}

void PassResult::verify() const {
  ir::verify_at([&] { return "after " + std::string(name); },
                [&] {
                  if (compilation.program) return dynotune::verify(*compilation.program);
                  if (compilation.stages) return passes::verify(*compilation.stages);
                  ir::verify(compilation.graph);
                });
}

Program lower_to_regions(const ir::Graph& graph, const Target& target, Choices& choices,
                         const Calibration& calibration, const PassObserver& after_each,
                         std::span<const Pass> passes) {
  Compilation compilation{
      .target = target, .choices = choices, .calibration = calibration, .graph = graph};
  for (const Pass& pass : passes) {
    throw_if_cancelled();
    const Stopwatch watch;
    pass.run(compilation);
    if (after_each) after_each({pass.name, watch.seconds(), compilation});
  }
  Program program = std::move(compilation.program).value();
  program.remarks = std::move(compilation.remarks);
  return program;
}

}  // namespace dynotune
