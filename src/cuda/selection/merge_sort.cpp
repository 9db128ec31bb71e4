// The tactics for an ir::Sort. merge_sort.cuh has the kernels.
#include <bit>

#include "cuda/providers.h"
#include "cuda/selection/source.h"
#include "ir/sort.h"

namespace dynotune::cuda {
namespace {

class MergeSort {
 public:
  MergeSort(const ir::Sort& sort, int result, Emitter& emitter)
      : sort_(sort), result_(result), emitter_(emitter), length_(sort.size), key_(sort.key) {}

  void emit(int tile) {
    emit_round(tile, tile / 2, ceil_div(length_, tile));
    while (run_ < length_) {
      // A thread searches every run of its span, so more of them cost more than another launch.
      constexpr std::int64_t kMostRuns = 16;
      constexpr int kThreads = 256;
      const std::int64_t runs = ceil_div(length_, run_);
      emit_round(runs <= kMostRuns ? length_ : run_ * kMostRuns / 2, kThreads,
                 ceil_div(length_, kThreads));
    }
  }

 private:
  /// Sorts each `span` of a row's elements, with so many `blocks` to a row.
  void emit_round(std::int64_t span, int threads, std::int64_t blocks) {
    const ir::Index from = ir::axis_variables({sort_.rows, length_});
    const std::int64_t run = std::min(span, sort_.count);
    const Shape kept{sort_.rows, length_ / span * run + std::min(length_ % span, run)};
    const std::string helpers = definitions(span, threads);

    codegen::SourceWriter writer(emitter_.buffers(), {});
    writer.line(fmt::format("const int row = blockIdx.x / {0}, block = blockIdx.x % {0};", blocks));
    writer.bind(from[0], "row");
    print_lambda(writer, "key_at", from[1], key_);
    const bool merges = position_.defined();
    if (merges) print_lambda(writer, "position_at", from[1], position_);
    print_write(writer, kept, span >= length_);
    writer.line(merges ? fmt::format("merge_runs<{}>(block * kThreads + threadIdx.x, key_at, "
                                     "position_at, write);",
                                     run_)
                       : fmt::format("sort_tile(block, {}, key_at, write);",
                                     writer.value(
                                         ir::last_in_order(sort_.key->type, sort_.is_descending))));
    emit_printed(writer, helpers,
                 {.grid = {static_cast<unsigned>(sort_.rows * blocks), 1, 1},
                  .threads = static_cast<unsigned>(threads),
                  .wants_l1 = merges},
                 emitter_);
    run_ = run;
    length_ = kept[1];
  }

  /// The last round stores positions in the result. Any other stores them with their keys, as the
  /// next one's input.
  void print_write(codegen::SourceWriter& writer, const Shape& kept, bool is_last) {
    const ir::Index to = ir::axis_variables(kept);
    writer.open("const auto write = [&](int at, Key key, int position)");
    writer.bind(to[1], "at");
    const auto store = [&](int buffer, const ir::Expr& address, const std::string& name) {
      const ir::Expr element = ir::load(buffer, emitter_.buffers()[buffer].type, {address});
      writer.bind(element, name);
      writer.store(buffer, {{address, element}});
      return element;
    };
    if (is_last) {
      store(result_, ir::dot(to, sort_.places.strides) + sort_.places.offset, "position");
    } else {
      const std::int64_t count = element_count(kept);
      key_ = store(emitter_.scratch(key_->type, count), ir::flatten(to, kept), "key");
      position_ = store(emitter_.scratch(DType::i32, count), ir::flatten(to, kept), "position");
    }
    writer.close(";");
  }

  std::string definitions(std::int64_t span, int threads) const {
    const ir::Expr a = ir::load(0, key_->type, {0});
    const ir::Expr b = ir::load(0, key_->type, {1});
    codegen::SourceWriter writer(emitter_.buffers(), {});
    writer.bind(a, "a");
    writer.bind(b, "b");
    writer.line(fmt::format("return {};", writer.value(ir::precedes(a, b, sort_.is_descending))));
    return fmt::format(
        "using Key = {};\nDT_FUNCTION bool precedes(Key a, Key b) {{\n{}}}\n"
        "constexpr int kCount = {}, kThreads = {}, kLength = {}, kSpan = {};\n{}",
        codegen::value_type(key_), writer.take(), sort_.count, threads, length_, span,
#include "embedded/merge_sort.cuh.inc"
    );
  }

  const ir::Sort& sort_;
  int result_;
  Emitter& emitter_;
  // What the rounds so far have left of a row: `length_` elements in sorted runs of `run_`.
  std::int64_t length_;
  std::int64_t run_ = 1;
  ir::Expr key_;
  ir::Expr position_;
};

std::vector<Tactic> offer_merge_sort(const TacticRequest& request) {
  // Positions are ints, with room to step past the end.
  constexpr std::int64_t kLongestRow = 1 << 30;
  const Region& region = request.region;
  const auto sort = region.is_loop() ? ir::Sort::of(region.kernel) : std::nullopt;
  if (!sort || sort->size > kLongestRow) return {};
  constexpr std::uint64_t kLargeTile = 1024;
  constexpr int kSmallTile = 256;
  std::vector tiles{
      static_cast<int>(std::min(std::bit_ceil<std::uint64_t>(sort->size), kLargeTile))};
  if (tiles[0] > kSmallTile && request.effort > 1) tiles.push_back(kSmallTile);
  std::vector<Tactic> tactics;
  tactics.reserve(tiles.size());
  for (const int tile : tiles) {
    tactics.push_back({fmt::format("merge_sort:{}", tile), [&region, sort, tile](Emitter& emitter) {
                         MergeSort(*sort, region.kernel.buffer, emitter).emit(tile);
                       }});
  }
  return tactics;
}

const Registration kMergeSort({.rank = 2, .offer = offer_merge_sort});

}  // namespace
}  // namespace dynotune::cuda
