// Under a narrow precision activations are stored narrow. What is likely to leave fp16's range
// stays wide: masks and scores, squares, long sums and sums of products, and whatever follows from
// a site that the route keeps wide. So does what wide_values.h finds.
#include <algorithm>
#include <cmath>

#include "ir/transform.h"
#include "passes/stages.h"

namespace dynotune::passes {
namespace {

using ir::Expr;

const Knob kStore({
    .name = "precision:store",
    .values = {"narrow", "wide"},
    .help = "Under fp16 or bf16, whether results are stored in that type or in fp32.",
    .changes_numerics = true,
    .per_site = true,
    .gain = 0,
    .rebuild = Rebuild::retime,
});

const Knob kResidual({
    .name = "precision:residual",
    .values = {"narrow", "wide"},
    .help = "Under fp16 or bf16, whether sums with a residual are stored in that type or in fp32.",
    .changes_numerics = true,
    .gain = 0,
    .rebuild = Rebuild::retime,
});

bool is_activation_type(DType type) {
  return type == DType::f32 || type == DType::f16 || type == DType::bf16;
}

bool may_outgrow_fp16(const Stage& stage) {
  constexpr double kLargeConstant = 3e4;
  constexpr std::int64_t kLongSum = 64;
  const Expr& value = stage.value->op == ir::Op::narrow ? stage.value.operand(0) : stage.value;
  const bool is_unscaled_fp8_sum = stage.precision == Precision::fp8 && value->op == ir::Op::load;
  bool risky = stage.feeds_softmax || is_unscaled_fp8_sum ||
               (value->op == ir::Op::mul && value.operand(0).same_as(value.operand(1)));
  ir::visit({stage.value}, [&](const Expr& part) {
    risky |= part->op == ir::Op::constant && std::isfinite(part->real) &&
             std::abs(part->real) > kLargeConstant;
    risky |= part->op == ir::Op::reduce && stage.row_axes == 0 &&
             ir::combiner_of(part) != ir::Op::max &&
             (ir::extent_of(part) > kLongSum || part.operand(1)->op == ir::Op::mul);
  });
  return risky;
}

bool loads_from(const Expr& expr, int source) {
  return std::ranges::any_of(ir::loads_in({expr}),
                             [&](const Expr& load) { return load->integer == source; });
}

class StorageChooser {
 public:
  StorageChooser(Stages& stages, const SitePrecisions& precisions, Choices& choices)
      : stages_(stages), precisions_(precisions), choices_(choices), kept_wide_(stages.size()) {}

  void run(const std::vector<bool>& wide_stores) {
    for (int number = 0; number < std::ssize(stages_); ++number) {
      Stage& stage = stages_[number];
      if (stage.kind != Stage::Kind::computed || stage.is_constant || stage.update ||
          !is_activation_type(stage.type)) {
        continue;
      }
      DType type = preferred_type(number);
      if (type != DType::f32 && number < std::ssize(wide_stores) && wide_stores[number])
        type = stage.type;
      if (type != DType::f32 && choices_.get(kStore, stage.site) == "wide") {
        type = DType::f32;
        kept_wide_[number] = true;
      }
      stage.type = type;
    }
  }

 private:
  bool is_residual(int source, const Stage& heavy) const {
    return !stages_[source].is_constant && loads_from(heavy.value, source) &&
           element_count(stages_[source].shape) == element_count(heavy.shape);
  }

  DType preferred_type(int number) {
    const Stage& stage = stages_[number];
    std::set<DType> multiplied_as;
    bool is_activation = stage.is_heavy() || stage.type != DType::f32;
    for (const int each : stage.readers) {
      const Stage& reader = stages_[each];
      for (const Operand& operand : reader.operands) {
        if (is_float(operand.type) && loads_from(operand.element, number))
          multiplied_as.insert(operand.type);
      }
      is_activation |= reader.is_heavy() && is_residual(number, reader);
    }
    // Codes are the model's own choice, and say nothing of the floats around them.
    const bool has_own_type = stage.is_heavy() && stage.precision != Precision::int8;
    const DType narrow =
        has_own_type ? result_type(stage.precision) : precisions_.narrow_storage(stage.type);
    // Its readers round it anyway, so the producer may as well.
    const bool is_wide_site = has_own_type && narrow == DType::f32;
    if (multiplied_as.size() == 1 && (!is_wide_site || stage.readers.size() == 1))
      return *multiplied_as.begin();

    bool follows_wide = is_wide_site && !precisions_.keeps_wide(stage.site);
    for (const Expr& load : ir::loads_in({stage.value})) {
      if (load->integer < 0 || stages_[load->integer].is_constant) continue;
      follows_wide |= kept_wide_[load->integer];
      follows_wide |= narrow != DType::f32 && stage.is_heavy() &&
                      is_residual(static_cast<int>(load->integer), stage) &&
                      choices_.get(kResidual) == "wide";
      is_activation |= stages_[load->integer].type == narrow;
    }
    kept_wide_[number] = follows_wide;
    const bool stays_wide =
        follows_wide || !is_activation || !multiplied_as.empty() || may_outgrow_fp16(stage);
    return stays_wide ? DType::f32 : narrow;
  }

  Stages& stages_;
  const SitePrecisions& precisions_;
  Choices& choices_;
  std::vector<bool> kept_wide_;
};

}  // namespace

void choose_storage_types(Stages& stages, const ir::Graph& graph, const SitePrecisions& precisions,
                          Choices& choices) {
  StorageChooser(stages, precisions, choices).run(precisions.wide_stores(graph));
}

}  // namespace dynotune::passes
