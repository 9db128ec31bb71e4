#include "ir/verify.h"

#include <algorithm>

#include "base/error.h"
#include "ir/transform.h"
#include "region/custom_region.h"

namespace dynotune {
namespace {

/// `holds_data` is by the program's buffer, and gains the ones that the region writes.
void verify_region(const PlacedRegion& placed, const Program& program,
                   std::vector<bool>& holds_data) {
  const Region& region = placed.region;
  ensure(placed.buffers.size() == region.buffers.size(), "a place for each buffer");
  for (size_t own = 0; own < region.buffers.size(); ++own) {
    const int number = placed.buffers[own];
    ensure(number >= 0 && number < std::ssize(program.buffers), "buffers of the program");
    const ir::Buffer& buffer = program.buffers[number];
    ensure(buffer.role == region.buffers[own].role && buffer.type == region.buffers[own].type &&
               buffer.count == region.buffers[own].count,
           "each buffer to be as the program has it");
  }
  const auto is_filled = [&](int buffer) {
    return std::ranges::all_of(written_parts(program.aliases, buffer),
                               [&](int part) -> bool { return holds_data[part]; });
  };
  if (region.custom) {
    for (size_t own = 0; own < region.buffers.size(); ++own) {
      if (region.custom->writes(own)) holds_data[placed.buffers[own]] = true;
      ensure(is_filled(placed.buffers[own]), "a kernel's inputs to be made earlier");
    }
    return verify(region.custom->reference);
  }
  const auto is_buffer = [&](int own) { return own >= 0 && own < std::ssize(region.buffers); };
  ir::ExprScope scope{.source = [&](int own) -> std::optional<ir::LoadSource> {
    if (!is_buffer(own) || !is_filled(placed.buffers[own])) return {};
    return ir::LoadSource{region.buffers[own].type, 1};
  }};
  for (const ir::Kernel& prelude : region.preludes) {
    scope.domain = prelude.domain;
    for (const ir::Expr& expr : {prelude.address, prelude.value, prelude.condition})
      ir::verify(expr, scope);
  }
  for (const Operand& operand : region.operands) {
    scope.domain = operand.shape;
    ir::verify(operand.element, scope);
  }
  scope.domain = region.kernel.domain;
  if (region.operation) ir::verify(*region.operation, shapes_of(region.operands), scope);
  scope.domain.push_back(region.kernel.steps);
  scope.has_accumulator = !region.is_loop();
  const std::vector<ir::Store> stores = region.kernel.stores();
  for (const auto& [own, address, value, condition] : stores) {
    for (const ir::Expr& expr : {address, value, condition}) ir::verify(expr, scope);
    ensure(is_buffer(own) && !ir::traits_of(region.buffers[own].role).is_given,
           "no store into an input or a weight");
    ensure(condition->op != ir::Op::constant || condition->integer == 0 ||
               address->range.within(0, region.buffers[own].count - 1),
           "a store to stay inside its buffer");
  }
  for (const ir::Store& store : stores) holds_data[placed.buffers[store.buffer]] = true;
  if (region.band_sums) holds_data[placed.buffers.at(region.band_sums->buffer)] = true;
}

void verify_aliases(const Program& program) {
  for (const auto& [number, alias] : program.aliases) {
    const ir::Buffer& buffer = program.buffers.at(number);
    const ir::Buffer& whole = program.buffers.at(alias.whole);
    ensure(buffer.role == ir::BufferRole::scratch && whole.role == buffer.role &&
               whole.type == buffer.type && alias.offset * size_of(buffer.type) % 16 == 0 &&
               alias.offset >= 0 && alias.offset + buffer.count <= whole.count,
           fmt::format("buffer {} to lie aligned inside its concatenation", number));
  }
}

}  // namespace

void verify(const Program& program) {
  verify_aliases(program);
  std::vector<bool> holds_data;
  holds_data.reserve(program.buffers.size());
  for (const ir::Buffer& buffer : program.buffers)
    holds_data.push_back(ir::traits_of(buffer.role).is_given || buffer.count == 0);
  for (const auto* ports : {&program.inputs, &program.states}) {
    for (const Port& port : *ports) holds_data.at(port.buffer) = true;
  }
  for (const PlacedRegion& placed : program.regions) {
    ir::verify_at([&] { return "at region " + placed.site + ", " + placed.region.summary(); },
                  [&] { verify_region(placed, program, holds_data); });
  }
  for (const Port& port : program.outputs)
    ensure(holds_data.at(port.buffer), fmt::format("output '{}' to be written", port.name));
}

}  // namespace dynotune
