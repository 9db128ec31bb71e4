// SourceWriter's loads and stores: bounds guards and vector accesses.
#include <algorithm>

#include "base/error.h"
#include "codegen/source_writer.h"
#include "codegen/spelling.h"
#include "ir/codes.h"
#include "ir/guarded_load.h"
#include "ir/index.h"
#include "ir/transform.h"

namespace dynotune::codegen {
namespace {

using ir::Expr;
using ir::Op;

std::int64_t constant_part(const Expr& index) {
  return index->op == Op::constant || index->op == Op::affine ? index->integer : 0;
}

/// Vectors are moved as 32-bit words, which keeps the compiler from splitting the access.
int widest_vector(DType type) {
  return size_of(type) == 8 ? 1 : 16 / static_cast<int>(size_of(type));
}

std::string_view vector_type(size_t bytes) {
  return bytes == 16 ? "uint4" : bytes == 8 ? "uint2" : bytes == 4 ? "unsigned" : "unsigned short";
}

std::string spell_lane(DType stored, const std::string& word, int lane) {
  if (stored == DType::f32) return fmt::format("__uint_as_float({})", word);
  if (stored == DType::f16 || stored == DType::bf16)
    return fmt::format("{}_{}({})", lane % 2 == 0 ? "low" : "high", narrow_suffix(stored), word);
  return spell_from_storage(stored, fmt::format("({})({} >> {})", storage_type(stored), word,
                                                lane * size_of(stored) % 4 * 8));
}

std::string pack_word(DType type, std::span<const std::string> lanes) {
  if (type == DType::f32) return fmt::format("__float_as_uint({})", lanes[0]);
  const size_t together = narrow_suffix(type).empty() ? 1 : 2;
  const size_t bits = 8 * size_of(type);
  std::vector<std::string> pieces;
  for (size_t lane = 0; lane < lanes.size(); lane += together) {
    const std::string piece =
        together == 2
            ? fmt::format("pack_{}({}, {})", narrow_suffix(type), lanes[lane], lanes[lane + 1])
            : fmt::format("((unsigned){} & {:#x}U)", lanes[lane], (1ULL << bits) - 1);
    pieces.push_back(lane == 0 ? piece : fmt::format("{} << {}", piece, lane * bits));
  }
  return fmt::format("{}", fmt::join(pieces, " | "));
}

std::string pack_vector(const std::vector<std::string>& words) {
  if (words.size() == 1) return words[0];
  return fmt::format("uint{}{{{}}}", words.size(), fmt::join(words, ", "));
}

}  // namespace

std::optional<SourceWriter::Access> SourceWriter::Access::of(const Expr& expr) {
  const auto guarded = ir::GuardedLoad::of(expr, 1);
  if (!guarded) return std::nullopt;
  return Access{static_cast<int>(guarded->load->integer), guarded->load.operand(0),
                guarded->condition};
}

std::int64_t SourceWriter::Access::offset() const { return constant_part(address); }

std::tuple<int, ir::ExprId, ir::ExprId> SourceWriter::Access::family() const {
  return {buffer, (address - offset())->id, condition->id};
}

int SourceWriter::load_width(const Access& access) const {
  const auto family = expected_offsets_.find(access.family());
  if (!options_.cuda || family == expected_offsets_.end()) return 1;
  const ir::Buffer& buffer = buffers_[access.buffer];
  const Expr count = buffer.readable();
  const Expr varying = access.address - access.offset();
  for (auto width = ir::alignment_of(varying, widest_vector(buffer.type)); width > 1; width /= 2) {
    const std::int64_t first = ir::floor_quotient(access.offset(), width) * width;
    const auto used =
        std::distance(family->second.lower_bound(first), family->second.lower_bound(first + width));
    // One guard serves the whole vector only if the buffer ends on a vector's edge.
    const bool is_safe = ir::alignment_of(count, width) == width ||
                         varying->range.high + first + width <= count->range.low;
    if (used == width && is_safe) return static_cast<int>(width);
  }
  return 1;
}

std::string SourceWriter::place(int buffer, const Expr& address, bool written) {
  const std::int64_t offset = constant_part(address);
  // The offset joins the pointer last, so that it becomes the instruction's immediate.
  return fmt::format("{} + {} + {}", pointer(buffer, written), value(address - offset), offset);
}

std::string SourceWriter::guard(const Access& access, int width) {
  std::vector<std::string> tests;
  if (access.condition->op != Op::constant) tests.push_back(value(access.condition));
  const Expr count = buffers_[access.buffer].readable();
  if (!access.address->range.within(0, count->range.low - width)) {
    tests.push_back(count->has_extent
                        ? value(ir::in_range(access.address, count - width + 1))
                        : fmt::format("(unsigned {}){} < {}U", value_type(access.address),
                                      value(access.address), count->integer - width + 1));
  }
  return fmt::format("{}", fmt::join(tests, " && "));
}

std::string SourceWriter::print_load(const Access& access, const Expr& expr) {
  const DType type = buffers_[access.buffer].type;
  const int width = load_width(access);
  const std::int64_t lane = access.offset() - ir::floor_quotient(access.offset(), width) * width;
  const Access first{access.buffer, access.address - lane, access.condition};
  const std::string_view moved =
      width > 1 ? vector_type(width * size_of(type)) : storage_type(type);
  const ir::ExprId id =
      ir::load(access.buffer, type, {first.address, width, ir::select(first.condition, 1, 0)})->id;
  if (known(id) == nullptr) {
    std::string text =
        fmt::format("*(const {}*)({})", moved, place(first.buffer, first.address, false));
    if (const std::string test = guard(first, width); !test.empty()) {
      text = fmt::format("{} ? {} : {}", test, text,
                         moved.starts_with("uint") ? std::string(moved) + "{}" : "0");
    }
    const std::string name = declare(moved, text);
    scopes_.back().names[id] = name;
  }
  const std::string bits = *known(id);
  if (width == 1) return declare(value_type(expr), spell_from_storage(type, bits));
  const size_t size = size_of(type);
  const std::string word =
      width * size <= 4 ? bits : fmt::format("{}.{}", bits, "xyzw"[lane * size / 4]);
  bind_lane(expr, type, word, static_cast<int>(lane));
  return declare(value_type(expr), *known(expr->id));
}

void SourceWriter::bind_lane(const Expr& element, DType stored, const std::string& word, int lane) {
  bind(element, spell_lane(stored, word, lane));
  if (ir::is_code(stored))
    bind(cast(element, DType::f32),
         fmt::format("from_{}({}, {})", name_of(stored), word, lane % 4));
}

int SourceWriter::store_width(int buffer, std::span<const Store> stores) const {
  if (!options_.cuda) return 1;
  const Store& first = stores[0];
  int adjacent = 1;
  while (adjacent < std::ssize(stores) && stores[adjacent].condition.same_as(first.condition) &&
         stores[adjacent].address.same_as(first.address + adjacent)) {
    ++adjacent;
  }
  auto width = ir::alignment_of(first.address, widest_vector(buffers_[buffer].type));
  while (width > adjacent) width /= 2;
  return static_cast<int>(width);
}

std::vector<std::string> SourceWriter::words(DType type, std::span<const Expr> lanes) {
  const size_t per_word = std::min(4 / size_of(type), lanes.size());
  std::vector<std::string> packed;
  for (; !lanes.empty(); lanes = lanes.subspan(per_word)) {
    const std::span<const Expr> own = lanes.first(per_word);
    const bool encodes = per_word == 4 && std::ranges::all_of(own, [](const Expr& lane) {
                           return ir::real_behind(lane).has_value();
                         });
    std::vector<std::string> names;
    for (const Expr& lane : own) names.push_back(value(encodes ? *ir::real_behind(lane) : lane));
    packed.push_back(encodes ? fmt::format("pack_{}({})", name_of(type), fmt::join(names, ", "))
                             : pack_word(type, names));
  }
  return packed;
}

void SourceWriter::store(int buffer, const std::vector<Store>& stores) {
  const DType type = buffers_[buffer].type;
  std::vector<std::string> values;
  values.reserve(stores.size());
  for (const Store& store : stores) values.push_back(value(store.value));
  for (size_t first = 0; first < stores.size();) {
    const Store& store = stores[first];
    const int width = store_width(buffer, std::span(stores).subspan(first));
    const std::string test = store.condition->op == Op::constant && store.condition->integer != 0
                                 ? ""
                                 : fmt::format("if ({}) ", value(store.condition));
    const std::string target = place(buffer, store.address, true);
    std::vector<Expr> lanes;
    for (const Store& each : std::span(stores).subspan(first, width)) lanes.push_back(each.value);
    line(width == 1
             ? fmt::format("{}*({}) = {};", test, target, spell_to_storage(type, values[first]))
             : fmt::format("{}*({}*)({}) = {};", test, vector_type(width * size_of(type)), target,
                           pack_vector(words(type, lanes))));
    first += width;
  }
}

}  // namespace dynotune::codegen
