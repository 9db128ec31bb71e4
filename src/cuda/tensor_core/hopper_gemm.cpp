// Emits the Hopper GEMM for one layout.
#include "base/error.h"
#include "cuda/tensor_core/hopper_layout.h"
#include "cuda/tensor_core/template_kernel.h"
#include "cuda/tensor_core/wgmma.h"

namespace dynotune::cuda {
namespace {

const Knob kInputCache({
    .name = "gemm:input_cache",
    .values = {"normal", "evict_first", "evict_last"},
    .help = "How long L2 keeps the input that our Hopper GEMM has read.",
});

const Knob kWeightCache({
    .name = "gemm:weights_cache",
    .values = {"auto", "normal", "evict_first", "evict_last"},
    .help = "How long L2 keeps the weights that our Hopper GEMM has read. auto lets them go first "
            "after a short kernel, which reads them all at once.",
});

const Knob kPromotion({
    .name = "gemm:input_fetch",
    .values = {"128", "256", "64"},
    .help = "How many bytes L2 fetches at once when our Hopper GEMM misses on its input.",
});

const Knob kUnrollSteps({
    .name = "gemm:unroll",
    .values = {"on", "off"},
    .help =
        "Write out the main loop of a short Hopper GEMM: fewer instructions to run, more to fetch.",
});

/// What createpolicy gives for a whole range.
std::int64_t cache_policy(const Knob& knob, const HopperLayout& layout, Choices& choices) {
  std::string value = choices.get(knob);
  if (value == "auto") value = layout.is_long ? "normal" : "evict_first";
  if (value == "normal") return 0x1000000000000000;
  return value == "evict_first" ? 0x12F0000000000000 : 0x14F0000000000000;
}

/// Whether the loop over a tile's steps is written out, which turns its arithmetic into constants.
bool unrolls_steps(const HopperLayout& layout, Choices& choices) {
  constexpr int kMostUnrolledTaps = 24;
  return layout.turns() == 1 && layout.steps % layout.split == 0 && layout.block_steps() > 1 &&
         layout.block_steps() * layout.step_taps <= kMostUnrolledTaps && choices.on(kUnrollSteps);
}

TensorMapSpec input_map(const HopperLayout& layout, const PitchedProduct& product,
                        Choices& choices) {
  const auto size = [](std::int64_t value) { return static_cast<std::uint64_t>(value); };
  const auto bytes = [&](std::int64_t pitch) { return size(pitch * product.element_bytes()); };
  const auto depth = static_cast<std::uint32_t>(product.slice_depth());
  const auto rows = static_cast<std::uint32_t>(layout.input_rows / layout.cluster_columns);
  const int promotion = choices.number(kPromotion);
  TensorMapSpec map{.type = product.element_bytes() == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                                         : CU_TENSOR_MAP_DATA_TYPE_UINT16,
                    .swizzle = product.row_bytes() == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                               : product.row_bytes() == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                           : CU_TENSOR_MAP_SWIZZLE_32B,
                    .promotion = promotion == 256   ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B
                                 : promotion == 128 ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B
                                                    : CU_TENSOR_MAP_L2_PROMOTION_L2_64B};
  if (!product.is_windowed()) {
    map.sizes = {size(product.channels), size(product.images)};
    map.byte_strides = {bytes(product.image_pitch)};
    map.element_strides = {1, 1};
    map.box = {depth, rows};
    return map;
  }
  map.sizes = {size(product.channels), size(product.x.input), size(product.y.input),
               size(product.images)};
  map.byte_strides = {bytes(product.pixel_pitch), bytes(product.line_pitch),
                      bytes(product.image_pitch)};
  map.element_strides = {1, static_cast<std::uint32_t>(product.x.stride),
                         static_cast<std::uint32_t>(product.y.stride), 1};
  for (const auto& [axis, places] :
       {std::pair(product.x, layout.line_rows), std::pair(product.y, layout.image_lines)}) {
    map.lower_corner.push_back(static_cast<int>(-axis.pad_before));
    map.upper_corner.push_back(static_cast<int>(layout.halo ? places - axis.input - axis.pad_before
                                                            : axis.pad_after - axis.reach()));
  }
  map.channels_per_pixel = depth;
  map.pixels_per_column = rows;
  return map;
}

void set_layout(TemplateKernel& kernel, const HopperLayout& layout) {
  kernel.set({{"kRows", layout.all_rows},
              {"kLineRows", layout.line_rows},
              {"kImageLines", layout.image_lines},
              {"kTileRows", layout.rows},
              {"kTileColumns", layout.columns},
              {"kInputRows", layout.input_rows},
              {"kGroups", layout.groups},
              {"kAlternate", layout.alternate},
              {"kClusterRows", layout.cluster_rows},
              {"kClusterColumns", layout.cluster_columns},
              {"kSplit", layout.split},
              {"kHalo", layout.halo},
              {"kHalfSums", layout.half_sums},
              {"kBlocks", layout.blocks},
              {"kSteps", layout.steps},
              {"kStepTaps", layout.step_taps},
              {"kInputSteps", layout.input_steps},
              {"kKeepWeights", layout.keep_weights},
              {"kStages", layout.stages},
              {"kInputSlots", layout.input_slots},
              {"kSpareOffset", layout.spare_offset},
              {"kBarrierOffset", layout.barrier_offset},
              {"kConsumerRegisters", layout.consumer_registers},
              {"kProducerRegisters", kProducerRegisters},
              {"kFetchAhead", layout.fetch_ahead}});
}

}  // namespace

void emit_hopper_gemm(const HopperLayout& layout, const PitchedProduct& product,
                      const RunCode& epilogue, Emitter& emitter) {
  const View input = product.place_input(emitter);
  const int weights = product.pack_weights(emitter);
  Choices& choices = emitter.choices();
  const bool holds_weights = layout.turns() > 1 || layout.stages == layout.block_steps();

  TemplateKernel kernel(Template::hopper_gemm, emitter, {&epilogue}, "1, 4, 32");
  set_geometry(kernel, product);
  set_layout(kernel, layout);
  kernel.set({{"kRowsVary", epilogue.rows_in_use()->has_extent}});
  kernel.set({{"kFetchTwo", epilogue.fetched_registers() <= (layout.half_sums ? 4 : 8)},
              {"kUnroll", unrolls_steps(layout, choices) ? layout.block_steps() : 1},
              {"kBackward", layout.turns() > 1 && goes_backward(product, choices)},
              {"kPrefetchWeights", !holds_weights && prefetches_weights(choices)},
              {"kInputPolicy", cache_policy(kInputCache, layout, choices)},
              {"kWeightPolicy", cache_policy(kWeightCache, layout, choices)}});
  kernel.set({{"kIntegers", is_integer(product.type)}});
  kernel.add_to_config(fmt::format("using Sum = {};", sum_type(product.type, layout.half_sums)));
  kernel.add_to_config(wgmma_function(
      "multiply",
      {.columns = layout.columns, .type = product.type, .half_sums = layout.half_sums}));
  epilogue.print(kernel.writer(), "Epilogue", "0");

  TensorMapSpec map = input_map(layout, product, choices);
  map.argument = kernel.argument(input.buffer);
  map.byte_offset = input.offset * product.element_bytes();
  kernel.emit(fmt::format("tc::gemm<Config>(map0, {}, Epilogue{{arguments}})",
                          kernel.writer().pointer(weights)),
              {.grid = {static_cast<unsigned>(layout.blocks), 1, 1},
               .threads = static_cast<unsigned>(layout.threads()),
               .cluster = {static_cast<unsigned>(layout.cluster_size()), 1, 1},
               .shared_bytes = static_cast<unsigned>(layout.shared_bytes),
               .tensor_maps = {map}},
              layout.residents);
}

}  // namespace dynotune::cuda
