// Regions as text. A region's signature is made from the same text, and each struct is taken apart
// by a structured binding: one with a new field does not compile until the field is printed.
#include "ir/print.h"

#include "base/error.h"
#include "base/hash.h"
#include "region/custom_region.h"

namespace dynotune {
namespace {

std::string buffer_name(int number) { return fmt::format("b{}", number); }

std::string print_buffer(const ir::Buffer& buffer) {
  // Which weight it is, and what a literal holds, makes no difference to the code.
  [[maybe_unused]] const auto& [role, type, count, weight, literal, true_count] = buffer;
  const std::string text = fmt::format("{} {}", ir::traits_of(role).name, ir::print(type, {count}));
  if (true_count.defined())
    return fmt::format("{}, of which {}", text, ir::print(true_count, buffer_name));
  return role == ir::Buffer::Role::extents
             ? fmt::format("{}, timed at {}", text, literal.integers())
             : text;
}

std::string print_store(const ir::Store& store, const ir::Speller& spell) {
  const auto& [buffer, address, value, condition] = store;
  const bool is_sure = condition->op == ir::Op::constant && condition->integer != 0;
  return fmt::format("  {}[{}] = {}{}\n", buffer_name(buffer), spell(address), spell(value),
                     is_sure ? "" : " if " + spell(condition));
}

std::string print_kernel(const ir::Kernel& kernel, const ir::Speller& spell) {
  const auto& [domain, steps, buffer, address, value, condition, further_stores] = kernel;
  std::string text = fmt::format("  over {}{}\n", to_string(domain),
                                 steps > 1 ? fmt::format(" in {} steps", steps) : "");
  text += print_store({buffer, address, value, condition}, spell);
  for (const ir::Store& store : further_stores) text += print_store(store, spell);
  return text;
}

std::string print_region(const Region& region, const ir::Speller& spell) {
  const auto& [operation, operands, precision, kernel, buffers, preludes, is_in_step, custom,
               band_sums] = region;
  std::string text = is_in_step ? "  in a step\n" : "";
  for (int number = 0; number < std::ssize(buffers); ++number)
    text += fmt::format("  {}: {}\n", buffer_name(number), print_buffer(buffers[number]));
  if (custom) return text + fmt::format("  {}, as {}\n", region.summary(), custom->identity());
  for (const ir::Kernel& prelude : preludes) text += print_kernel(prelude, spell);
  if (operation) {
    const std::string fields = operation->fields(spell);
    text += fmt::format("  acc = {} in {}{}{}\n", operation->name(), name_of(precision),
                        fields.empty() ? "" : ", ", fields);
  }
  for (const auto& [shape, type, element, stays_encoded] : operands) {
    text += fmt::format("    of {}{} = {}\n", stays_encoded ? "encoded " : "",
                        ir::print(type, shape), spell(element));
  }
  text += print_kernel(kernel, spell);
  return band_sums ? text + print_kernel(region.band_summing(), spell) : text;
}

}  // namespace

std::string print(const Region& region) {
  return print_region(region, [](const ir::Expr& expr) { return ir::print(expr, buffer_name); });
}

std::string Region::signature() const {
  return content_hash(print_region(*this, [](const ir::Expr& expr) {
    return fmt::format("{:x}.{:x}", expr->id.high, expr->id.low);
  }));
}

std::string print(const Program& program) {
  std::string text = ir::print(program.extents);
  for (const auto& [kind, ports] :
       {std::pair("input", &program.inputs), std::pair("output", &program.outputs),
        std::pair("state", &program.states)}) {
    for (const Port& port : *ports) {
      text += fmt::format("{} '{}': {} in buffer {}\n", kind, port.name,
                          ir::print(port.type, port.shape), port.buffer);
    }
  }
  for (const auto& [buffer, alias] : program.aliases) {
    text += fmt::format("buffer {} is at {} in buffer {}{}\n", buffer, alias.offset, alias.whole,
                        alias.parts.empty() ? "" : fmt::format(", made of {}", alias.parts));
  }
  for (const auto& [region, buffers, site, origins] : program.regions) {
    text += fmt::format("region {} on buffers {}{}\n{}", site, fmt::join(buffers, ", "),
                        ir::print_origins(origins), print(region));
  }
  return text;
}

}  // namespace dynotune
