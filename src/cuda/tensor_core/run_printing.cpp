// RunCode as CUDA.
#include <bit>
#include <map>
#include <ranges>

#include "base/error.h"
#include "codegen/spelling.h"
#include "cuda/tensor_core/run_code.h"
#include "ir/codes.h"
#include "ir/graph.h"
#include "ir/transform.h"

namespace dynotune::cuda {

using codegen::SourceWriter;
using ir::Expr;

namespace {

struct Vector {
  Expr address;
  std::vector<Expr> lanes;
};

/// `stores` as aligned vectors of whole words, under one condition. None if they are not that.
std::vector<Vector> as_vectors(const std::vector<codegen::Store>& stores, DType type) {
  const Expr first = stores[0].address;
  std::map<std::int64_t, Expr> by_offset;
  for (const auto& [address, value, condition] : stores) {
    const Expr offset = address - first;
    if (offset->op != ir::Op::constant || !condition.same_as(stores[0].condition) ||
        (value->type != DType::f32 && !ir::is_code(value->type)))
      return {};
    by_offset[offset->integer] = value;
  }
  std::vector<Vector> vectors;
  for (const auto& [offset, value] : by_offset) {
    if (!by_offset.contains(offset - 1)) vectors.push_back({first + offset, {}});
    vectors.back().lanes.push_back(value);
  }
  const auto is_whole = [&](const Vector& vector) {
    const size_t count = vector.lanes.size();
    const auto unit = static_cast<std::int64_t>(std::min(count, 16 / size_of(type)));
    return std::has_single_bit(count) && count * size_of(type) >= 4 &&
           ir::alignment_of(vector.address, unit) == unit;
  };
  return std::ranges::all_of(vectors, is_whole) ? vectors : std::vector<Vector>();
}

}  // namespace

std::string RunCode::member(size_t number) const {
  return fmt::format("{}.p{}", parts_[number].is_column ? "column" : "fetched", number);
}

void RunCode::print_members(SourceWriter& writer, bool of_column) const {
  writer.open(of_column ? fmt::format("struct alignas({}) Column", 4 * column_unit())
                        : "struct Fetched");
  for (size_t number = 0; number < parts_.size(); ++number) {
    const Part& part = parts_[number];
    if (part.is_column != of_column) continue;
    const bool is_word = part.vector_of || (of_column && part.expr->type == DType::boolean);
    writer.line(fmt::format("{} p{}[{}];", is_word ? "unsigned" : codegen::value_type(part.expr),
                            number, words_of(part)));
  }
  writer.close(";");
}

void RunCode::print_vector_load(SourceWriter& writer, size_t number) const {
  const Part& part = parts_[number];
  const GuardedLoad access = *GuardedLoad::of(part.expr);
  const Expr address = at_lane(access.load.operand(0), 0);
  const Expr is_inside =
      access.condition && ir::in_range(address, part.vector_of->readable() - space_.lanes + 1);
  const std::string pointer = writer.pointer(static_cast<int>(access.load->integer));
  const std::string offset = writer.value(address);
  writer.line(fmt::format("tc::load_words({}, {} + {}, {});", member(number), pointer, offset,
                          writer.value(is_inside)));
}

void RunCode::print_fetch(SourceWriter& writer, bool of_column) const {
  for (size_t number = 0; number < parts_.size(); ++number) {
    const Part& part = parts_[number];
    if (part.is_column != of_column || part.is_row) continue;
    if (part.vector_of) {
      print_vector_load(writer, number);
      continue;
    }
    const std::vector<Expr>& lanes = part.lanes;
    writer.expect(lanes);
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      writer.line(fmt::format("{}[{}] = {};", member(number), lane, writer.value(lanes[lane])));
    }
  }
}

void RunCode::print_row_functions(SourceWriter& writer) const {
  const Expr place = ir::variable(4, 4);
  const auto shared_by_quad = [&](const Expr& part) {
    if (part->op != ir::Op::reduce) return part;
    const ir::Op op = ir::combiner_of(part);
    const std::int64_t length = ir::extent_of(part);
    const std::int64_t share = ceil_div(length, 4);
    Expr total;
    for (std::int64_t k = 0; k < share; ++k) {
      const Expr term = select(place * share + k < length, ir::term_of(part, place * share + k),
                               ir::identity_of(op, part->type));
      total = k == 0 ? term : ir::binary(op, total, term);
    }
    return ir::across_threads(op, total);
  };
  std::map<size_t, Expr> shared;
  for (size_t number = 0; number < parts_.size(); ++number) {
    if (parts_[number].is_row) shared[number] = ir::rewrite(parts_[number].expr, shared_by_quad);
  }
  writer.open("TC_INLINE void fetch_row(int row, Fetched& fetched) const");
  writer.bind(place, "(int)(threadIdx.x % 4)");
  for (const auto& [number, expr] : shared) writer.expect({expr});
  for (const auto& [number, expr] : shared)
    writer.line(fmt::format("{}[0] = {};", member(number), writer.value(expr)));
  writer.close();
  writer.open("TC_INLINE static void take_row(const Fetched& from, Fetched& fetched)");
  for (const auto& [number, expr] : shared)
    writer.line(fmt::format("{}[0] = from.p{}[0];", member(number), number));
  writer.close();
}

void RunCode::print_band_sums(SourceWriter& writer, const std::vector<Expr>& results) const {
  Expr squares = results[0] * results[0];
  Expr elements = results[0];
  for (const Expr& result : results | std::views::drop(1)) {
    squares = result * result + squares;
    elements = result + elements;
  }
  const BandSums& sums = band_sums_.value();
  const ir::Store& store = stores_[0].store;
  const Expr band = ir::floor_div(at_lane(store.address, 0), BandSums::kWidth);
  const std::vector<std::string> words{
      writer.pointer(sums.buffer, true) + " + " + writer.value(band * sums.kinds()),
      writer.value(squares), sums.has_plain_sums ? writer.value(elements) : "0",
      "is_real && " + writer.value(at_lane(store.condition, 0))};
  writer.line(fmt::format("tc::store_band_sums<{}>({});", sums.kinds(), fmt::join(words, ", ")));
}

void RunCode::bind_parts(SourceWriter& writer) const {
  for (size_t number = 0; number < parts_.size(); ++number) {
    const Part& part = parts_[number];
    const std::vector<Expr>& lanes = part.lanes;
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      const size_t word = part.vector_of ? lane * size_of(part.vector_of->type) / 4 : lane;
      const std::string text = fmt::format("{}[{}]", member(number), word);
      if (part.vector_of) {
        writer.bind_lane(lanes[lane], part.vector_of->type, text, static_cast<int>(lane));
      } else {
        writer.bind(lanes[lane], part.expr->type == DType::boolean ? "(bool)" + text : text);
      }
    }
  }
  for (int lane = 0; lane < space_.lanes; ++lane) {
    writer.bind(ir::load(ir::kAccumulator, DType::f32, {lane}), fmt::format("values[{}]", lane));
    writer.bind(ir::load(ir::kAccumulator, DType::i32, {lane}),
                fmt::format("__float_as_int(values[{}])", lane));
  }
}

void RunCode::print_store(SourceWriter& writer, const RunStore& run_store) const {
  const auto& [store, type] = run_store;
  // Neighbours that make one result store it once.
  std::vector<codegen::Store> stores;
  for (int lane = 0; lane < space_.lanes; ++lane) {
    const codegen::Store own{at_lane(store.address, lane), at_lane(store.value, lane),
                             at_lane(store.condition, lane)};
    if (std::ranges::none_of(stores, [&](const codegen::Store& each) {
          return each.address.same_as(own.address) && each.condition.same_as(own.condition);
        }))
      stores.push_back(own);
  }
  const std::vector<Vector> vectors = as_vectors(stores, type);
  for (const auto& [address, lanes] : vectors) {
    const std::string pointer = writer.pointer(store.buffer, true);
    const std::string offset = writer.value(address);
    writer.line(fmt::format("tc::store_words({} + {}, {{{}}}, is_real && {});", pointer, offset,
                            fmt::join(writer.words(type, lanes), ", "),
                            writer.value(stores[0].condition)));
  }
  if (!vectors.empty()) return;
  writer.open("if (is_real)");
  writer.store(store.buffer, stores);
  writer.close();
}

void RunCode::print_results(SourceWriter& writer) const {
  std::vector<Expr> lanes;
  std::vector<std::string> results;
  for (int lane = 0; lane < space_.lanes; ++lane)
    results.push_back(writer.value(lanes.emplace_back(at_lane(value_, lane))));
  if (band_sums_) print_band_sums(writer, lanes);
  for (const RunStore& store : stores_) print_store(writer, store);
  if (!returns_values_) return;
  if (packs_) results = writer.words(result_type_, lanes);
  const bool is_packed = packs_ && parts_.size() == 1 && parts_[0].expr.same_as(value_) &&
                         parts_[0].vector_of && parts_[0].vector_of->type == result_type_;
  for (size_t k = 0; k < results.size(); ++k) {
    writer.line(fmt::format("values[{}] = {};", k,
                            is_packed ? fmt::format("{}[{}]", member(0), k) : results[k]));
  }
}

void RunCode::print(SourceWriter& writer, const std::string& name, const std::string& head) const {
  writer.open(fmt::format("struct {} : Arguments", name));
  writer.bind(space_.head(), head);
  writer.bind(space_.row(), "row");
  writer.bind(space_.run(), "run");
  writer.line(fmt::format("static constexpr bool kHasColumn = {};", column_registers() > 0));
  for (const auto& [function, count] : counts_) {
    writer.open(fmt::format("TC_INLINE int {}() const", function));
    writer.line(fmt::format("return {};", writer.value(count)));
    writer.close();
  }
  print_members(writer, true);
  print_members(writer, false);
  writer.open("TC_INLINE void fetch_column(int run, Column& column) const");
  print_fetch(writer, true);
  writer.close();
  if (space_.has_quads) print_row_functions(writer);
  writer.open("TC_INLINE void fetch(int row, int run, Fetched& fetched) const");
  print_fetch(writer, false);
  writer.close();
  writer.open(
      fmt::format("TC_INLINE void finish(int row, int run, {}* values, const Column& column, "
                  "const Fetched& fetched, bool is_real = true) const",
                  packs_ ? "unsigned" : "float"));
  bind_parts(writer);
  print_results(writer);
  writer.close();
  writer.close(";");
}

}  // namespace dynotune::cuda
