// cuDNN's fused attention, which takes a scale but no mask.
#include "base/error.h"
#include "cuda/libraries/library_step.h"
#include "cuda/libraries/problems.h"
#include "cuda/libraries/tactics.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

/// The constant that `score` multiplies the product by, if that is all that it does.
std::optional<double> scale_of_score(const ir::Expr& score) {
  if (is_accumulator(score)) return 1;
  if (score->op != ir::Op::mul && score->op != ir::Op::div) return {};
  const size_t side = score->op == ir::Op::mul && score.operand(0)->op == ir::Op::constant ? 1 : 0;
  const auto scale = scale_of_score(score.operand(side));
  const auto factor = ir::constant_value(score.operand(1 - side));
  if (!scale || !(factor > 0)) return {};
  return score->op == ir::Op::mul ? *scale * *factor : *scale / *factor;
}

/// `operand` where it lies, if its rows are whole 16-byte pieces, or else a copy.
View place_heads(const Operand& operand, Emitter& emitter) {
  auto view = as_view(operand, emitter.buffers());
  bool suits = view && view->offset % 8 == 0 && view->strides[3] == 1;
  for (size_t axis = 0; suits && axis < 3; ++axis)
    suits = operand.shape[axis] == 1 || (view->strides[axis] > 0 && view->strides[axis] % 8 == 0);
  if (!suits) view = emitter.materialize(operand.type, operand.shape, operand.element);
  for (size_t axis = 0; axis < 3; ++axis) {
    if (operand.shape[axis] == 1) view->strides[axis] = element_count(operand.shape);
  }
  return *view;
}

void emit_library_attention(const Region& region, const AlgorithmChoice& choice, Emitter& emitter) {
  const std::vector<int> order{0, 2, 1, 3};
  const Shape& shape = region.kernel.domain;
  LibraryAttention problem{
      .type = region.operands[0].type,
      .scale = static_cast<float>(*scale_of_score(region.as<ir::Attention>()->score))};
  std::map<Slot, View> views;
  for (size_t k = 0; k < region.operands.size(); ++k) {
    const View& view = views[kAttentionSlots.at(k)] = place_heads(region.operands[k], emitter);
    problem.shapes.push_back(region.operands[k].shape);
    problem.strides.push_back(view.strides);
  }
  problem.shapes.push_back(shape);
  problem.strides.push_back(strides_in_order(shape, order));
  const Json stored = problem_to_json(problem);
  const std::optional<Algorithm> algorithm = choice.find(stored);
  if (!algorithm) fail<TacticUnsuited>("cuDNN has no engine for {}", region.summary());

  const SplitEpilogue split = split_epilogue(region, {}, problem.type, order);
  const View result = views[Slot::result] =
      split.destination ? *split.destination
                        : View{.buffer = emitter.scratch(problem.type, element_count(shape)),
                               .strides = problem.strides.back()};
  emit_library_call(kCudnn, stored, *algorithm, std::move(views), emitter);
  finish_epilogue(split, result, emitter);
}

}  // namespace

bool is_library_attention(const Region& region) {
  // cuDNN compiles each shape for about a second, which a short sequence never repays.
  constexpr std::int64_t kShortest = 1024;
  const auto* attention = region.as<ir::Attention>();
  if (attention == nullptr || attention->key_count.defined() || !region.preludes.empty())
    return false;
  const Shape& queries = region.operands[0].shape;
  const Shape& values = region.operands[2].shape;
  return size_of(region.operands[0].type) == 2 && scale_of_score(attention->score) &&
         std::min(queries[2], values[2]) >= kShortest && queries[3] % 8 == 0 && values[3] % 8 == 0;
}

std::vector<Tactic> attention_tactics(const TacticRequest& request, VendorLibrary& library) {
  return ranked_tactics(kCudnn, 1, library, request,
                        [&region = request.region](const auto& choice, Emitter& emitter) {
                          emit_library_attention(region, choice, emitter);
                        });
}

}  // namespace dynotune::cuda
