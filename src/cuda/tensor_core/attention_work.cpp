#include "cuda/tensor_core/attention_work.h"

#include "cuda/tensor_core/product.h"
#include "ir/transform.h"
#include "region/target.h"

namespace dynotune::cuda {

namespace {

ir::Expr masked_score(const Region& region) {
  return region.as<ir::Attention>()->masked_score(shapes_of(region.operands));
}

/// The narrowest that holds `part`, and of which two lanes are still one load.
DType type_to_tile(const ir::Expr& part, const std::vector<ir::Buffer>& buffers) {
  if (part->type == DType::boolean) return DType::i16;
  if (part->is_index) return part->range.within(INT16_MIN, INT16_MAX) ? DType::i16 : DType::i64;
  return part->op == ir::Op::load ? buffers[part->integer].type : part->type;
}

std::int64_t extent_along(size_t axis, const ir::Expr& part, const Shape& scores) {
  return part.depends_on(ir::axis_variables(scores)[axis]) ? scores[axis] : 1;
}

/// `part`, which is over the scores' axes, read from a copy in tiles of 8 queries by `width` keys.
ir::Expr in_tiles(const ir::Expr& part, const Shape& scores, std::int64_t width, Emitter& emitter) {
  const ir::Index at = ir::axis_variables(scores);
  const Shape shape{extent_along(0, part, scores),
                    extent_along(1, part, scores),
                    ceil_div(scores[2], 8),
                    ceil_div(scores[3], width),
                    8,
                    width};
  const DType type = type_to_tile(part, emitter.buffers());
  const ir::Index place = ir::axis_variables(shape);
  const View copy = emitter.materialize(
      type, shape,
      ir::substitute(part,
                     {place[0], place[1], place[2] * 8 + place[4], place[3] * width + place[5]}));
  const ir::Index index{at[0],
                        at[1],
                        ir::floor_div(at[2], 8),
                        ir::floor_div(at[3], width),
                        ir::floor_mod(at[2], 8),
                        ir::floor_mod(at[3], width)};
  const ir::Expr load = ir::load(copy.buffer, type, {ir::dot(index, copy.strides)});
  return part->is_index ? ir::to_index(load, part->range) : ir::cast(load, part->type);
}

/// Whether `part` of the scores is a mask small enough to be worth packing in every run.
bool is_worth_bits(const ir::Expr& part, const Shape& scores) {
  constexpr std::int64_t kMostBits = 1 << 21;
  return part->type == DType::boolean && !part->has_extent && part->reduce_depth == 0 &&
         !ir::reads_accumulator(part) && scores[2] > kFewRows &&
         extent_along(0, part, scores) * extent_along(1, part, scores) * scores[2] * scores[3] <=
             kMostBits;
}

/// The boolean `part`, read from bits. A thread has every fourth run of `lanes` keys, and one word
/// holds those among 128 keys.
ir::Expr in_bits(const ir::Expr& part, const Shape& scores, int lanes, Emitter& emitter) {
  const auto word = [](const ir::Expr& value) { return ir::cast(value, DType::u32); };
  const Shape shape{extent_along(0, part, scores), extent_along(1, part, scores),
                    ceil_div(scores[3], 128), scores[2], 4};
  const ir::Index place = ir::axis_variables(shape);
  const ir::Expr packed = ir::reduce(ir::Op::bit_or, 32, [&](const ir::Expr& bit) {
    const ir::Expr key = place[2] * 128 + (ir::floor_div(bit, lanes) * 4 + place[4]) * lanes +
                         ir::floor_mod(bit, lanes);
    const ir::Expr is_set =
        ir::substitute(part, {place[0], place[1], place[3], ir::min(key, scores[3] - 1)});
    return ir::binary(ir::Op::shift_left, word(is_set), word(bit));
  });
  const View words = emitter.materialize(DType::u32, shape, packed);

  const ir::Index at = ir::axis_variables(scores);
  const ir::Expr run = ir::floor_div(at[3], lanes);
  const ir::Index index{at[0], at[1], ir::floor_div(at[3], 128), at[2], ir::floor_mod(run, 4)};
  const ir::Expr bit =
      ir::floor_mod(ir::floor_div(run, 4), 32 / lanes) * lanes + ir::floor_mod(at[3], lanes);
  const ir::Expr one = ir::integer_constant(DType::u32, 1);
  const ir::Expr own = ir::load(words.buffer, DType::u32, {ir::dot(index, words.strides)});
  return ir::cast(ir::binary(ir::Op::bit_and, own, ir::binary(ir::Op::shift_left, one, word(bit))),
                  DType::boolean);
}

}  // namespace

AttentionWork::AttentionWork(const Region& region, int score_lanes)
    : region(region),
      heads(region.operands[0].shape[0] * region.operands[0].shape[1]),
      queries(region.operands[0].shape[2]),
      keys(region.operands[1].shape[2]),
      key_depth(region.operands[1].shape[3]),
      value_depth(region.operands[2].shape[3]),
      score(score_code(masked_score(region), score_lanes, region.buffers)),
      epilogue(epilogue_code()) {}

RunCode AttentionWork::score_code(const ir::Expr& value, int lanes,
                                  const std::vector<ir::Buffer>& buffers) const {
  const RunSpace space{queries, keys, lanes, heads, false};
  return RunCode::mapping(space, ir::substitute(value, point_of(space)), buffers);
}

RunCode AttentionWork::score_with_packed_parts(Emitter& emitter) const {
  const Shape whole = ir::Attention::score_shape(shapes_of(region.operands));
  const ir::Index at = ir::axis_variables(whole);
  const bool is_one_shape = !region.kernel.condition->has_extent && !region.is_in_step;
  std::unordered_map<ir::ExprId, ir::Expr> done;
  const std::function<ir::Expr(const ir::Expr&)> tiled = [&](const ir::Expr& part) {
    if (!part->has_load || part->op == ir::Op::reduce) return part;
    if (const auto found = done.find(part->id); found != done.end()) return found->second;
    const bool is_storable = !part->is_index || part->op == ir::Op::to_index;
    const bool is_matrix = is_storable && part.depends_on(at[2]) && part.depends_on(at[3]);
    if (is_matrix && is_one_shape && is_worth_bits(part, whole))
      return done[part->id] = in_bits(part, whole, score.lanes(), emitter);
    if (is_matrix && reads_only_constants(part, region.buffers))
      return done[part->id] = in_tiles(part, whole, 4 * score.lanes(), emitter);
    std::vector<ir::Expr> operands;
    for (const ir::Expr& operand : part->operands) operands.push_back(tiled(operand));
    return done[part->id] = operands.empty() ? part : ir::with_operands(part, std::move(operands));
  };
  const ir::Expr value = tiled(masked_score(region));
  return score_code(value, score.lanes(), emitter.buffers());
}

RunCode AttentionWork::epilogue_code() const {
  const RunSpace space{queries, value_depth, 4, heads, false};
  RunCode code = RunCode::storing(space, region.kernel, point_of(space), region.buffers);
  const ir::Expr& key_count = region.as<ir::Attention>()->key_count;
  const ir::Expr count = key_count.defined() ? ir::substitute(key_count, point_of(space)) : keys;
  code.add_count("keys_in_use", ir::max(count, 1));
  if (count->has_load) code.add_count("values_in_use", count);
  code.add_count("is_head_in_use", code.is_head_in_use());
  return code;
}

ir::Index AttentionWork::point_of(const RunSpace& space) const {
  const Shape& query = region.operands[0].shape;
  const ir::Index head = ir::unflatten(space.head(), {query[0], query[1]});
  return {head[0], head[1], space.row(), space.column()};
}

void AttentionWork::set_sizes(TemplateKernel& kernel) const {
  kernel.set({{"kQueries", queries},
              {"kKeys", keys},
              {"kKeysVary", region.as<ir::Attention>()->key_count.defined()},
              {"kQueriesVary", region.kernel.condition->has_extent},
              {"kResultRuns", ceil_div(value_depth, 4)},
              {"kBfloat", region.operands[0].type == DType::bf16},
              {"kZeroMaskedRows", region.as<ir::Attention>()->zero_masked_rows}});
}

std::optional<PlainRows> PlainRows::of(const Operand& operand,
                                       const std::vector<ir::Buffer>& buffers) {
  const ir::Expr& element = operand.element;
  if (element->op != ir::Op::load || operand.shape[3] % 8 != 0) return std::nullopt;
  const ir::Buffer& buffer = buffers[element->integer];
  const ir::Expr& address = element.operand(0);
  const ir::Expr start = ir::substitute(address, {{}, {}, 0, 0});
  const auto within = ir::as_strided(address - start, operand.shape);
  if (buffer.type != operand.type || !within || within->strides[3] != 1 ||
      within->strides[2] % 8 != 0 || start->has_load || ir::alignment_of(start, 8) < 8 ||
      !address->range.within(0, buffer.count - 1)) {
    return std::nullopt;
  }
  return PlainRows{static_cast<int>(element->integer), start, within->strides[2]};
}

PlainRows plain_rows(const Operand& operand, Emitter& emitter) {
  if (const auto rows = PlainRows::of(operand, emitter.buffers())) return *rows;
  const View copy = copy_with_whole_rows(operand, emitter);
  return {copy.buffer, copy.address({operand.shape[0], operand.shape[1], 1, 1}), copy.strides[2]};
}

View copy_with_whole_rows(const Operand& operand, Emitter& emitter) {
  Shape shape = operand.shape;
  shape[3] = round_up(shape[3], 8);
  const ir::Index at = ir::axis_variables(shape);
  return emitter.materialize(
      operand.type, shape,
      zero_unless(at[3] < operand.shape[3], ir::substitute(operand.element, at)));
}

}  // namespace dynotune::cuda
