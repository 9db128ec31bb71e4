#include "cpu/steps/compiled.h"

#include <algorithm>

#include "base/error.h"
#include "codegen/spelling.h"
#include "cpu/host/compiler.h"
#include "cpu/host/instruction_set.h"
#include "cpu/host/machine_code.h"

namespace dynotune::cpu {
namespace {

const Knob kVectorBits({
    .name = "cpu:vector_bits",
    .values = {"widest", "256", "128"},
    .help = "The widest vectors that generated code uses. Some processors lower their clock for "
            "the widest they have.",
});

class CompiledCall final : public Call {
 public:
  CompiledCall(const Plan& plan, const Step& step, const Team& team)
      : code_(MachineCode::load(step.code, plan.code.at(step.code))),
        items_(step.parameters.at("items")),
        operations_(step.parameters.at("operations")),
        team_(team) {
    // The items in use come first, so threads take short runs in turn instead of one long one.
    constexpr std::int64_t kTurnsWithPadding = 16;
    const bool has_padding = std::ranges::any_of(step.arguments, [&](const Argument& each) {
      return plan.buffers[each.buffer].role == ir::Buffer::Role::extents;
    });
    parts_ = std::min<std::int64_t>(team.threads_for(operations_), items_);
    if (has_padding && parts_ > 1) turns_ = std::min(kTurnsWithPadding, ceil_div(items_, parts_));
  }

  void run(void* const* arguments) override {
    team_.share(parts_, operations_, [&](std::int64_t first_part, std::int64_t last_part) {
      const std::int64_t runs = turns_ * parts_;
      for (std::int64_t start = 0; start < runs; start += parts_) {
        code_->entry()(arguments, items_ * (start + first_part) / runs,
                       items_ * (start + last_part) / runs);
      }
    });
  }

 private:
  std::shared_ptr<const MachineCode> code_;
  std::int64_t items_;
  double operations_;
  Team team_;
  std::int64_t parts_ = 1;
  std::int64_t turns_ = 1;
};

}  // namespace

int choose_vector_bits(Choices& choices) {
  const int widest = host_instruction_set().vector_bits;
  if (widest == 128) return widest;
  Decision decision{.values = kVectorBits.values, .chosen = choices.peek(kVectorBits)};
  std::erase(decision.values, std::to_string(widest));
  choices.record({kVectorBits.name}, decision);
  return decision.chosen == "widest" ? widest : std::stoi(decision.chosen);
}

void emit_compiled(codegen::SourceWriter& writer, const CompiledWork& work, Emitter& emitter) {
  std::vector<std::string> pointers;
  for (const Argument& argument : writer.arguments()) {
    pointers.push_back(fmt::format("({}*)arguments[{}]",
                                   codegen::storage_type(emitter.buffers()[argument.buffer].type),
                                   pointers.size()));
  }
  // Only a function's own parameters are surely taken as __restrict__.
  const std::string source = fmt::format(
      "{}static __attribute__((noinline)) void work({}, long long first, long long last) {{\n{}}}\n"
      "extern \"C\" void {}(void* const* arguments, long long first, long long last) {{\n"
      "  work({}, first, last);\n}}\n",
      work.helpers, writer.parameter_list(), writer.take(), kEntryName, fmt::join(pointers, ", "));
  emitter.add(
      {.kind = std::string(work.kind),
       .parameters = {{"by", "code"}, {"items", work.items}, {"operations", work.operations}},
       .code = emitter.add_source(host_source(source, choose_vector_bits(emitter.choices()))),
       .arguments = writer.arguments()});
}

std::unique_ptr<Call> make_compiled_call(const Plan& plan, const Step& step, const Team& team) {
  return std::make_unique<CompiledCall>(plan, step, team);
}

}  // namespace dynotune::cpu
