// The tactic for a greedy scan, such as NonMaxSuppression's: a reduction over what it has stored
// decides whether each step stores. speculation.cuh has the kernel. A Suppression settles its first
// steps faster.
#include "cuda/providers.h"
#include "cuda/selection/source.h"
#include "cuda/selection/suppression.h"
#include "ir/early_exit.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

constexpr int kWarpLanes = 32;

/// `expr`, with the terms of each reduction dealt out to the lanes of a warp.
ir::Expr shared_by_lanes(const ir::Expr& expr, const ir::Expr& lane) {
  return ir::rewrite(expr, [&](const ir::Expr& part) {
    if (part->op != ir::Op::reduce) return part;
    const ir::Op op = ir::combiner_of(part);
    const std::int64_t length = ir::extent_of(part);
    const auto term = [&](const ir::Expr& round) {
      const ir::Expr k = round * kWarpLanes + lane;
      return ir::select(k < length, ir::term_of(part, k), ir::identity_of(op, part->type));
    };
    const ir::Expr in_use =
        ir::terms_in_use(part).value_or(ir::integer_constant(DType::i32, length));
    const std::int64_t rounds = ceil_div(length, kWarpLanes);
    const ir::Expr used_rounds = (min(in_use, length) + (kWarpLanes - 1)) / kWarpLanes;
    return ir::across_threads(op, ir::reduce_first(op, rounds, used_rounds, term));
  });
}

/// A block for each point of the domain.
void emit_speculation(const ir::Kernel& kernel, int warps, Emitter& emitter) {
  const ir::Expr point = ir::variable(ir::kMaxRank - 1, element_count(kernel.domain));
  const ir::Expr lane = ir::variable(ir::kMaxRank - 2, kWarpLanes);
  const ir::Expr address = ir::variable(ir::kMaxRank - 3, emitter.buffers()[kernel.buffer].count);
  const ir::Expr value = ir::load(ir::kAccumulator, kernel.value->type, {});
  const auto in_block = [&](const ir::Expr& expr) {
    return shared_by_lanes(ir::substitute(expr, ir::unflatten(point, kernel.domain)), lane);
  };
  const std::optional<Suppression> suppression = Suppression::of(kernel);
  const int marks = suppression ? suppression->emit_marks(emitter) : 0;
  const int threads = warps * kWarpLanes;
  codegen::SourceWriter writer(emitter.buffers(),
                               {.sharing = fmt::format("1, {}, {}", kWarpLanes, threads)});
  writer.line(fmt::format("const int point = blockIdx.x, lane = threadIdx.x % {};", kWarpLanes));
  writer.line(fmt::format("{} address = 0;", codegen::value_type(address)));
  writer.line(fmt::format("{} value = 0;", codegen::value_type(value)));
  writer.bind(point, "point");
  writer.bind(lane, "lane");
  writer.line("int first = 0;");
  if (suppression) suppression->print_scan(writer, point, marks, warps);
  print_lambda(writer, "can_still_store", kernel.step(), in_block(ir::can_still_store(kernel)));

  writer.open("const auto attempt = [&](int step) -> bool");
  writer.bind(kernel.step(), "step");
  // So that a box's corners are one vector load.
  writer.expect({in_block(kernel.condition)});
  writer.line(fmt::format("address = {};", writer.value(in_block(kernel.address))));
  writer.line(fmt::format("value = {};", writer.value(in_block(kernel.value))));
  writer.line(fmt::format("return {};", writer.value(in_block(kernel.condition))));
  writer.close(";");

  writer.open("const auto commit = [&]");
  writer.bind(address, "address");
  writer.bind(value, "value");
  writer.store(kernel.buffer, {{address, value}});
  writer.close(";");
  writer.line(fmt::format("speculate<{}>(first, {}, can_still_store, attempt, commit);", warps,
                          kernel.steps));
  const std::string helpers =
#include "embedded/speculation.cuh.inc"
      ;
  emit_printed(writer, helpers + Suppression::helpers(),
               {.grid = {static_cast<unsigned>(element_count(kernel.domain)), 1, 1},
                .threads = static_cast<unsigned>(threads),
                .wants_l1 = true},
               emitter);
}

std::vector<Tactic> offer_speculation(const TacticRequest& request) {
  const ir::Kernel& kernel = request.region.kernel;
  constexpr std::int64_t kMost = 1 << 30;
  const std::int64_t points = element_count(kernel.domain);
  if (!request.region.is_loop() || kernel.steps < 2 || std::max(kernel.steps, points) > kMost ||
      kernel.condition->reduce_depth != 1 || kernel.value->reduce_depth > 1 ||
      kernel.address->reduce_depth > 1 || !kernel.further_stores.empty() ||
      !ir::can_still_store(kernel)->has_load)
    return {};
  // Timing cannot choose, since how often steps store depends on the data. Large blocks pass over
  // idle steps sooner, while all of them fit on the card at once.
  const int warps = points <= request.gpu.multiprocessors ? 32 : 8;
  return {{fmt::format("speculate:{}", warps),
           [&kernel, warps](Emitter& emitter) { emit_speculation(kernel, warps, emitter); }}};
}

const Registration kSpeculation({.rank = 2, .offer = offer_speculation});

}  // namespace
}  // namespace dynotune::cuda
