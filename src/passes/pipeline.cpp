#include "passes/pipeline.h"

#include "passes/graph_passes.h"
#include "passes/second_stores.h"
#include "passes/stages.h"

namespace dynotune {

Program lower_to_regions(const ir::Graph& model, const Target& target, Choices& choices,
                         const Calibration& calibration) {
  using namespace passes;
  const SitePrecisions precisions(target, choices);
  std::vector<std::string> remarks;

  ir::Graph graph = simplify(model);
  const auto apply = [&](const Replacements& replacements) {
    if (!replacements.empty()) graph = simplify(graph, replacements);
  };
  apply(hoist_constants(graph));
  apply(split_long_reductions(graph, choices));
  // Attention takes the scales of Q and K first, which would otherwise keep them from merging.
  apply(fuse_attention(graph, target, precisions, choices, remarks));
  apply(merge_siblings(graph, precisions, choices));
  apply(sink_transposes(graph, choices));
  apply(quantize_products(graph, precisions, calibration));

  Stages stages = make_stages(graph, precisions);
  // Work is free inside an epilogue, so heavy operations choose before the maps after them do.
  grow_epilogues(stages, choices);
  inline_maps(stages, choices);
  // Only what is still stored has a type and a layout to choose.
  choose_storage_types(stages, precisions, choices);
  choose_layouts(stages);

  Program program = make_program(stages, graph);
  if (target.has_second_stores) add_second_stores(program, choices);
  program.remarks = std::move(remarks);
  return program;
}

}  // namespace dynotune
