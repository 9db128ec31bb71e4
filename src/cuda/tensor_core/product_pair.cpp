#include "cuda/tensor_core/product_pair.h"

#include <algorithm>

#include "base/error.h"
#include "cuda/tensor_core/cost.h"
#include "cuda/tensor_core/window_order.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

using ir::Expr;
using ir::Index;

bool has_one_filter_for_each_channel(const Region& region) {
  const auto* conv = region.as<ir::Conv>();
  return conv != nullptr && conv->groups > 1 && conv->groups == region.operands[0].shape[1] &&
         conv->groups == region.operands[1].shape[0];
}

/// The dense convolution with the same windows.
Region without_groups(Region region) {
  ir::Conv conv = *region.as<ir::Conv>();
  region.operands[1].shape[1] = std::exchange(conv.groups, 1);
  region.operation = conv;
  return region;
}

bool is_dense_in_halves(const std::optional<Product>& product) {
  return product && product->bundles == 1 && product->element_bytes() == 2;
}

/// Whether `second` reads each element, unchanged, where `first` stores it.
bool reads_in_place(const Product& first, const Product& second) {
  const ir::Kernel& store = first.region->kernel;
  if (first.rows() != second.images * second.y.input * second.x.input ||
      first.columns != second.channels || !ir::is_always(store.condition) ||
      first.region->buffers[store.buffer].type != second.type)
    return false;
  const Index at = ir::axis_variables({first.rows(), first.columns});
  const Index pixel = ir::unflatten(at[0], {second.images, second.y.input, second.x.input});
  const Expr address = ir::substitute(store.address, first.point(at[0], at[1]));
  return second.input(pixel[0], pixel[1], pixel[2], at[1])
      .same_as(ir::load(store.buffer, second.type, {address}));
}

}  // namespace

std::optional<ProductPair> ProductPair::of(const Region& first, const Region& second) {
  const Depthwise depthwise = has_one_filter_for_each_channel(first)    ? Depthwise::first
                              : has_one_filter_for_each_channel(second) ? Depthwise::second
                                                                        : Depthwise::neither;
  std::shared_ptr<const Region> dense;
  if (depthwise != Depthwise::neither) {
    dense = std::make_shared<const Region>(
        without_groups(depthwise == Depthwise::first ? first : second));
  }
  const std::optional<Product> before = as_product(depthwise == Depthwise::first ? *dense : first);
  const std::optional<Product> after = as_product(depthwise == Depthwise::second ? *dense : second);
  if (!is_dense_in_halves(before) || !is_dense_in_halves(after) || before->type != after->type ||
      first.reads_neighbours() || second.reads_neighbours() || !reads_in_place(*before, *after) ||
      (depthwise != Depthwise::second && !(after->y.is_pointwise() && after->x.is_pointwise())))
    return std::nullopt;
  return ProductPair{*before, *after, depthwise, dense};
}

bool ProductPair::has_row_reductions() const {
  return first.region->kernel.value->reduce_depth > 0 ||
         second.region->kernel.value->reduce_depth > 0;
}

bool ProductPair::keeps_hidden() const {
  return first.region->buffers[first.region->kernel.buffer].role == ir::BufferRole::output;
}

RunCode ProductPair::hidden_code(std::int64_t padded_columns, int lanes) const {
  const RunSpace space{.rows = first.rows(),
                       .columns = padded_columns,
                       .lanes = lanes,
                       .has_quads = depthwise == Depthwise::neither};
  const ir::Kernel& kernel = first.region->kernel;
  const Index point = first.point(space.row(), space.column());
  const Expr is_inside = is_before(space.column(), first.columns, lanes);
  RunCode code = RunCode::mapping(
      space, zero_unless(is_inside, ir::substitute(kernel.value, point)), first.region->buffers);
  if (keeps_hidden())
    code.store_too(kernel.buffer, second.type, ir::substitute(kernel.address, point), is_inside);
  return code;
}

double ProductPair::memory_microseconds(const RunCode& epilogue, const GpuCosts& costs) const {
  Traffic traffic(second, epilogue);
  traffic.activations += 2.0 * first.images * first.y.input * first.x.input * first.channels -
                         2.0 * second.rows() * second.channels * (keeps_hidden() ? 0 : 1);
  return traffic.microseconds(costs);
}

int ProductPair::pack_slices(const Product& product, std::int64_t slices, std::int64_t columns,
                             std::int64_t tile_columns, Emitter& emitter) const {
  // A band's rows are 4 instructions of 4 pairs, and a row is 2 x 2 pieces of 4 pairs.
  const Shape shape{
      ceil_div(columns, tile_columns), slices, tile_columns / 32, 4, 4, 2, 2, 2, 4, 2};
  const Index at = ir::axis_variables(shape);
  const Expr column = at[0] * tile_columns + at[2] * 32 + at[4] * 8 + at[3] * 2 + at[5];
  // The swizzle is an exclusive or of the piece's number with the number of its pair of rows.
  const Expr piece =
      ir::floor_mod(at[6] + ir::floor_div(at[4], 2), 2) * 2 + ir::floor_mod(at[7] + at[4], 2);
  const Expr pair = depthwise == Depthwise::first ? piece * 4 + at[8] : at[8] * 4 + piece;
  const Index tap = WindowOrder(product).at(at[1] * 32 + pair * 2 + at[9], product);
  const Expr weight = product.filter(column, tap[0], tap[1], tap[2]);
  return emitter
      .materialize(product.type, shape, zero_unless(tap[3] && column < product.columns, weight))
      .buffer;
}

int staged_column_bytes(const RunCode& code, std::int64_t runs) {
  return static_cast<int>(round_up(runs * code.column_registers() * 4, 16));
}

std::string PairArguments::call(std::string_view function, TemplateKernel& kernel) const {
  codegen::SourceWriter& writer = kernel.writer();
  input.print(writer, "Input", input_head);
  hidden.print(writer, "Hidden", "0");
  epilogue.print(writer, "Epilogue", "0");
  // Pointers are numbered as they are first named.
  const std::string first_weights = writer.pointer(first);
  return fmt::format(
      "tc::{}<Config>(Input{{arguments}}, {}, Hidden{{arguments}}, {}, Epilogue{{arguments}})",
      function, first_weights, writer.pointer(second));
}

std::vector<EstimatedTactic> pair_candidates(const Region& first, const Region& second,
                                             const GpuInfo& gpu) {
  const auto pair = gpu.capability >= 80 ? ProductPair::of(first, second) : std::nullopt;
  if (!pair) return {};
  const bool is_pooled = first.operands[0].element->reduce_depth > 0;
  if (pair->depthwise == ProductPair::Depthwise::neither) {
    if (!is_pooled && pair->first.rows() > kFewRows) return mlp_candidates(*pair, gpu);
    return pair->keeps_hidden() ? std::vector<EstimatedTactic>{}
                                : bottleneck_candidates(*pair, gpu);
  }
  if (is_pooled || pair->keeps_hidden()) return {};
  return pair->depthwise == ProductPair::Depthwise::first ? separable_conv_candidates(*pair, gpu)
                                                          : expansion_candidates(*pair, gpu);
}

}  // namespace dynotune::cuda
