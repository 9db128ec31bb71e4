#include "codegen/approximations.h"

#include "ir/codes.h"
#include "ir/transform.h"

namespace dynotune::codegen {
namespace {

KnobFacts math_knob(const std::string& function, bool has_rough) {
  KnobFacts facts{.name = "math:" + function,
                  .values = {"auto", "exact", "fast"},
                  .help = "How " + function +
                          " is computed. fast is within about 1e-6; auto uses it where the result "
                          "is stored in 16 bits or fewer.",
                  .changes_numerics = true,
                  .gain = 0,
                  .gain_by_value = {{"fast", 0.0005}, {"rough", 0.02}}};
  if (has_rough) {
    facts.values.emplace_back("rough");
    facts.help += " rough is within about 1e-3.";
  }
  return facts;
}

const Knob kExp(math_knob("exp", false));
const Knob kDiv(math_knob("div", false));
const Knob kSqrt(math_knob("sqrt", false));
const Knob kErf(math_knob("erf", true));
const Knob kTanh(math_knob("tanh", true));
const Knob kSigmoid(math_knob("sigmoid", true));

}  // namespace

Approximations choose_approximations(const std::vector<ir::Expr>& expressions, DType stored,
                                     Choices& choices) {
  static const std::map<ir::Op, const Knob*> kKnobs{
      {ir::Op::exp, &kExp}, {ir::Op::div, &kDiv},   {ir::Op::sqrt, &kSqrt},
      {ir::Op::erf, &kErf}, {ir::Op::tanh, &kTanh}, {ir::Op::sigmoid, &kSigmoid}};
  const bool narrow = is_float(stored) && size_of(stored) <= 2;
  const bool is_code = !expressions.empty() && ir::real_behind(expressions.back());
  Approximations chosen;
  ir::visit(expressions, [&](const ir::Expr& part) {
    const auto knob = kKnobs.find(part->op);
    if (knob == kKnobs.end() || part->type != DType::f32 || chosen.contains(part->op)) return;
    const std::string level = choices.get(*knob->second);
    // QuantizeLinear's quotient decides its ties.
    const bool is_coarse = narrow || (is_code && part->op != ir::Op::div);
    chosen[part->op] = level != "auto" ? level : is_coarse ? "fast" : "exact";
  });
  std::erase_if(chosen, [](const auto& entry) { return entry.second == "exact"; });
  return chosen;
}

}  // namespace dynotune::codegen
