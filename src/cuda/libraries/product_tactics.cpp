#include <algorithm>

#include "base/error.h"
#include "cuda/libraries/library_step.h"
#include "cuda/libraries/product_operands.h"
#include "cuda/libraries/tactics.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

const Knob kLibraryTanhGelu({.name = "library:tanh_gelu",
                             .values = {"off", "on"},
                             .help = "Let cuBLASLt's tanh form of GELU stand in for the exact one.",
                             .changes_numerics = true,
                             .gain = 0.005});
const Knob kLibraryFastSums({.name = "library:fp8_fast_sums",
                             .values = {"off", "on"},
                             .help = "Let cuBLASLt keep fp8 partial sums below float32.",
                             .changes_numerics = true});

struct ProductOptions {
  bool padded = false;
  bool tanh_for_exact_gelu = false;
  bool fast_sums = false;
};

bool is_fp8(const Region& region) { return region.operands[0].type == DType::f8e4m3; }

/// A region whose epilogue no longer multiplies the accumulator by `scale`.
struct Unscaled {
  Region region;
  ir::Expr scale = ir::real_constant(DType::f32, 1);
};

/// Takes out a factor that is a number or, with `vectors`, any constant per column.
Unscaled take_scale(const Region& region, bool vectors) {
  std::vector<ir::Expr> uses;
  ir::visit({region.kernel.value}, [&](const ir::Expr& part) {
    if (std::ranges::any_of(part->operands, ir::is_accumulator)) uses.push_back(part);
  });
  if (uses.size() != 1 || uses[0]->op != ir::Op::mul) return {region};
  const size_t side = ir::is_accumulator(uses[0].operand(0)) ? 0 : 1;
  const ir::Expr& factor = uses[0].operand(1 - side);
  const Shape& shape = region.kernel.domain;
  const size_t axis = region.as<ir::Conv>() != nullptr ? 1 : shape.size() - 1;
  const ir::Expr column = ir::axis_variables(shape)[axis];
  const bool per_column = (factor->free_variables & ~column->free_variables) == 0 &&
                          reads_only_constants(factor, region.buffers);
  // With a factor of 0 the library would skip the product, and lose its NaNs.
  if (ir::constant_value(factor).value_or(vectors && per_column ? 1 : 0) == 0) return {region};

  Unscaled unscaled{region, factor};
  if (shape[axis] > 1)
    unscaled.scale = ir::substitute(factor, column, ir::variable(0, shape[axis]));
  unscaled.region.kernel.value = ir::rewrite(region.kernel.value, [&](const ir::Expr& part) {
    return part.same_as(uses[0]) ? uses[0].operand(side) : part;
  });
  return unscaled;
}

DType product_result_type(const Region& region, const Unscaled& unscaled) {
  const DType stored = region.buffers[region.kernel.buffer].type;
  const DType operand = region.operands[0].type;
  if (!is_fp8(region)) return size_of(stored) <= 2 && is_float(stored) ? operand : DType::f32;
  // Sums of fp8 values fit a narrow type only once they are scaled.
  if (ir::constant_value(unscaled.scale) == 1.0 || size_of(stored) > 2) return DType::f32;
  return stored == DType::f16 ? DType::f16 : DType::bf16;
}

SplitEpilogue split_for_product(const Region& region, DType result_type,
                                const std::vector<int>& order, bool exact_gelu) {
  // With fp8 operands and a float32 result, the library wants its bias in bfloat16.
  EpilogueAbilities abilities{.bias = !is_fp8(region) || result_type != DType::f32,
                              .residual = true,
                              .activations = {Activation::relu}};
  // The library's tanh is an approximation, too coarse for strict fp32.
  if (region.precision != Precision::fp32) abilities.activations.push_back(Activation::gelu_tanh);
  if (exact_gelu) abilities.activations.push_back(Activation::gelu);
  return split_epilogue(region, abilities, result_type, order);
}

/// Where the region's result lies in the dense [batches, rows, columns] of `product`.
View product_scratch(const Region& region, const LibraryProduct& product,
                     const std::vector<int>& order, Emitter& emitter) {
  Shape shape = region.kernel.domain;
  shape[order.empty() ? shape.size() - 1 : order.back()] = product.columns;
  return {.buffer = emitter.scratch(product.result_type, element_count(shape)),
          .strides = strides_in_order(shape, order)};
}

void emit_product(const Region& region, const ProductOptions& options,
                  const AlgorithmChoice& choice, Emitter& emitter) {
  ProductOperands operands = product_operands(region);
  if (options.padded) operands = with_aligned_sizes(operands);
  const std::vector<int>& order = operands.result_order;
  const Matrix left = place_matrix(operands.left, region.precision, emitter);
  const Matrix right = place_matrix(operands.right, region.precision, emitter);
  LibraryProduct product{.batches = operands.left.shape[0],
                         .rows = operands.left.shape[1],
                         .columns = operands.right.shape[1],
                         .depth = operands.left.shape[2],
                         .left = left.layout,
                         .right = right.layout,
                         .operand_type = operands.left.type,
                         .tf32 = region.precision == Precision::tf32,
                         .fast_sums = options.fast_sums};
  const bool extra_columns =
      product.batches * product.rows * product.columns > element_count(region.kernel.domain);

  // Not every epilogue goes with every type and layout, so the bare product is the second try.
  for (const bool fused : {!extra_columns, false}) {
    const Unscaled unscaled = take_scale(region, fused && is_fp8(region));
    product.result_type = product_result_type(region, unscaled);
    SplitEpilogue split{.rest = unscaled.region.kernel};
    if (!extra_columns) split = split_epilogue(unscaled.region, {}, product.result_type, order);
    if (fused) {
      SplitEpilogue whole = split_for_product(unscaled.region, product.result_type, order,
                                              options.tanh_for_exact_gelu);
      // If a loop must follow anyway, it does all of the epilogue, in float32.
      if (whole.destination) split = std::move(whole);
    }
    const std::optional<double> number = ir::constant_value(unscaled.scale);
    product.scale = static_cast<float>(number.value_or(1));
    product.scale_vectors = !number;
    product.bias = split.bias.has_value();
    product.residual = split.residual.has_value();
    product.activation =
        split.activation == Activation::gelu ? Activation::gelu_tanh : split.activation;
    const std::optional<Algorithm> algorithm = choice.find(problem_to_json(product));
    if (!algorithm) continue;

    const View result =
        split.destination ? *split.destination : product_scratch(region, product, order, emitter);
    std::map<Slot, View> views{
        {Slot::left, left.view}, {Slot::right, right.view}, {Slot::result, result}};
    if (split.residual) views[Slot::residual] = *split.residual;
    if (split.bias) {
      views[Slot::bias] = emitter.materialize(product.result_type, {product.columns}, *split.bias);
    }
    if (product.scale_vectors) {
      views[Slot::column_scales] =
          emitter.materialize(DType::f32, {product.columns}, unscaled.scale);
      views[Slot::row_scales] = emitter.materialize(DType::f32, {product.rows}, 1.0);
    }
    emit_library_call(kCublasLt, problem_to_json(product), *algorithm, std::move(views), emitter);
    finish_epilogue(split, result, emitter);
    return;
  }
  fail<TacticUnsuited>("cuBLASLt has no algorithm for {}", region.summary());
}

/// The library takes only signed codes, and gives only their sums. So unsigned ones are copied less
/// 128, and the loop that runs the epilogue adds back what that takes from each column.
void emit_code_product(const Region& region, const AlgorithmChoice& choice, Emitter& emitter) {
  ProductOperands operands = product_operands(region);
  const bool is_shifted = operands.left.type == DType::u8;
  if (is_shifted) {
    operands.left.type = DType::i8;
    operands.left.element = cast(cast(operands.left.element, DType::i32) - 128, DType::i8);
  }
  operands = with_aligned_sizes(operands);
  const Matrix left = place_matrix(operands.left, region.precision, emitter);
  const Matrix right = place_matrix(operands.right, region.precision, emitter);
  const LibraryProduct product{.batches = operands.left.shape[0],
                               .rows = operands.left.shape[1],
                               .columns = operands.right.shape[1],
                               .depth = operands.left.shape[2],
                               .left = left.layout,
                               .right = right.layout,
                               .operand_type = DType::i8,
                               .result_type = DType::i32};
  const std::optional<Algorithm> algorithm = choice.find(problem_to_json(product));
  if (!algorithm) fail<TacticUnsuited>("cuBLASLt has no algorithm for {}", region.summary());
  const View result = product_scratch(region, product, operands.result_order, emitter);
  emit_library_call(kCublasLt, problem_to_json(product), *algorithm,
                    {{Slot::left, left.view}, {Slot::right, right.view}, {Slot::result, result}},
                    emitter);
  const Shape& domain = region.kernel.domain;
  ir::Expr sum = ir::load(result.buffer, DType::i32, {result.address(domain)});
  if (is_shifted) {
    const ir::Expr column = ir::variable(0, product.columns);
    const ir::Expr taken = ir::reduce(ir::Op::add, product.depth, [&](const ir::Expr& k) {
      return cast(ir::substitute(operands.right.element, {0, column, k}), DType::i32) * 128;
    });
    const View stored = emitter.materialize(DType::i32, {product.columns}, taken);
    sum = sum + ir::load(stored.buffer, DType::i32, {ir::variable(1, domain[1])});
  }
  emitter.loop(region.epilogue_of(sum));
}

bool ends_in_exact_gelu(const Region& region, const std::vector<int>& order) {
  const Unscaled unscaled = take_scale(region, is_fp8(region));
  const SplitEpilogue split =
      split_for_product(unscaled.region, product_result_type(region, unscaled), order, true);
  return split.destination && split.activation == Activation::gelu;
}

}  // namespace

bool is_product(const Region& region) {
  const auto* conv = region.as<ir::Conv>();
  if (conv == nullptr) return region.as<ir::MatMul>() != nullptr;
  for (size_t axis = 0; axis < conv->strides.size(); ++axis) {
    const bool one_window = region.kernel.domain[axis + 2] == 1;
    if (!one_window && region.operands[1].shape[axis + 2] > conv->strides[axis]) return false;
  }
  return conv->groups == 1;
}

std::vector<Tactic> product_tactics(const TacticRequest& request, VendorLibrary& library) {
  const Region& region = request.region;
  if (region.precision == Precision::int8) {
    // With a second kernel for the epilogue it seldom wins, so one algorithm will do.
    return ranked_tactics(kCublasLt, request.effort > 3 ? 3 : 1, library, request,
                          [&region](const auto& choice, Emitter& emitter) {
                            emit_code_product(region, choice, emitter);
                          });
  }
  const ProductOperands operands = product_operands(region);
  ProductOptions options{.tanh_for_exact_gelu = ends_in_exact_gelu(region, operands.result_order) &&
                                                request.choices.on(kLibraryTanhGelu),
                         .fast_sums = is_fp8(region) && request.choices.on(kLibraryFastSums)};
  std::vector<bool> paddings{false};
  if (region.precision != Precision::fp32 && !has_aligned_sizes(operands)) {
    paddings = is_fp8(region) ? std::vector{true} : std::vector{false, true};
  }
  // A convolution shares its candidates with cuDNN.
  const auto shares = std::ssize(paddings) * (region.as<ir::Conv>() != nullptr ? 2 : 1);
  const auto count = static_cast<int>(ceil_div(algorithms_at(request.effort), shares));

  std::vector<Tactic> tactics;
  for (const bool padded : paddings) {
    options.padded = padded;
    const std::string name =
        fmt::format("{}{}{}{}", kCublasLt, padded ? ":padded" : "",
                    options.tanh_for_exact_gelu ? ":tanh" : "", options.fast_sums ? ":fast" : "");
    std::ranges::move(ranked_tactics(name, count, library, request,
                                     [&region, options](const auto& choice, Emitter& emitter) {
                                       emit_product(region, options, choice, emitter);
                                     }),
                      std::back_inserter(tactics));
  }
  return tactics;
}

}  // namespace dynotune::cuda
