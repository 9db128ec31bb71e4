// Works from the outputs back, so that each map is judged inside the kernels it would end up in.
#include <algorithm>

#include "ir/transform.h"
#include "passes/graph_tools.h"
#include "passes/stages.h"
#include "passes/states.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Op;

const Knob kRows({
    .name = "fuse:rows",
    .values = {"on", "off"},
    .help = "Compute a norm's statistics and its result in one pass over each row.",
    .gain = 0.002,
    .rebuild = Rebuild::retime,
});

const Knob kRecompute({
    .name = "fuse:recompute",
    .values = {"8", "0", "32"},
    .help = "How many extra operations per element are worth spending to avoid storing a tensor.",
    .gain = 0.002,
    .rebuild = Rebuild::retime,
});

const Knob kMask({
    .name = "attention:mask",
    .values = {"auto", "stored", "computed"},
    .help = "Whether attention reads its mask or bias as one stored tensor, or computes it from "
            "smaller ones; auto computes the large ones, and on a GPU those that are one bit for "
            "each query and key.",
    .gain = 0.012,
    .rebuild = Rebuild::retime,
});

const Knob kPrologue({
    .name = "fuse:prologue",
    .values = {"on", "off"},
    .help =
        "Let a kernel compute its input as it reads it: a 1x1 convolution a scale or gate, and a "
        "decoder's kernels for a few rows a norm, an activation or a rotation.",
    .per_site = true,
    .gain = 0.002,
    .site_gain = 0.05,
    .rebuild = Rebuild::retime,
});

constexpr int kLargestKernel = 400;
/// About the work that one more kernel costs in time.
constexpr double kOperationsPerLaunch = 2e5;

double operations_in(const Expr& expr) {
  double operations = 0;
  ir::visit({expr}, [&](const Expr& part) {
    const ir::OpKind kind = ir::kind_of(part->op);
    if (part->is_index || kind == ir::OpKind::source) return;
    operations += kind == ir::OpKind::function || kind == ir::OpKind::quotient ? 8 : 1;
  });
  return std::max(operations, 1.0);
}

std::vector<Expr> loads_of(int source, const std::vector<Expr>& expressions) {
  std::vector<Expr> loads = ir::loads_in(expressions);
  std::erase_if(loads, [&](const Expr& load) { return load->integer != source; });
  return loads;
}

double points_in(const Shape& domain, std::uint64_t axes) {
  double points = 1;
  for (size_t axis = 0; axis < domain.size(); ++axis) {
    if ((axes >> axis & 1) != 0) points *= static_cast<double>(domain[axis]);
  }
  return points;
}

/// How often `reader` would compute the elements that `loads` read.
double evaluations(const std::vector<Expr>& loads, const Stage& reader) {
  double total = 0;
  for (const Expr& load : loads) {
    const bool along_row = (load->free_variables & reader.row_axes) != 0;
    double count = points_in(reader.domain, along_row ? ~0ULL : ~reader.row_axes);
    ir::visit({load}, [&](const Expr& part) {
      if (part->op == Op::variable && part->integer >= ir::kMaxRank) {
        count *= static_cast<double>(part->range.high + 1);
      }
    });
    // The passes over a row share what they compute.
    total = reader.row_axes != 0 ? std::max(total, count) : total + count;
  }
  return total;
}

class Inliner {
 public:
  Inliner(Stages& stages, Choices& choices, bool fills_prologues, bool packs_masks)
      : stages_(stages),
        choices_(choices),
        fills_prologues_(fills_prologues),
        packs_masks_(packs_masks),
        reduced_lengths_(stages.size()) {
    for (size_t number = 0; number < stages.size(); ++number) {
      const Stage& stage = stages[number];
      if (!stage.is_map() || stage.row_axes != 0) continue;
      std::int64_t& length = reduced_lengths_[number];
      ir::visit({stage.value}, [&](const Expr& part) {
        if (part->op == Op::reduce) length = std::max(length, ir::extent_of(part));
        if (part->op == Op::load && count_of(part->integer) == count_of(number)) {
          length = std::max(length, reduced_lengths_[part->integer]);
        }
      });
    }
  }

  void run() {
    for (int number = static_cast<int>(stages_.size()) - 1; number >= 0; --number) {
      const Stage& stage = stages_[number];
      if (stage.kind != Stage::Kind::computed || !stage.is_map() || stage.is_kept) continue;
      const bool everywhere = stage.is_view || (!stage.is_constant && pays_everywhere(number));
      for (const int reader : std::set(stage.readers)) {
        if (everywhere || (stage.is_constant && joins_recipe(number, stages_[reader]))) {
          substitute_into(number, reader);
        }
      }
      if (!stage.readers.empty()) continue;
      for (const int source : stage.sources()) stages_[source].readers.erase(number);
    }
    link_stages(stages_);
  }

 private:
  double count_of(size_t number) const {
    return static_cast<double>(element_count(stages_[number].shape));
  }

  bool fits(int number, const Stage& reader) const {
    const std::vector<Expr> expressions = reader.expressions();
    const auto copies = std::ssize(loads_of(number, expressions));
    return size_of(expressions) + copies * size_of({stages_[number].value}) <= kLargestKernel;
  }

  /// A constant is computed at load, inside the recipe that reads it if there is one.
  bool joins_recipe(int number, const Stage& reader) const {
    if (stages_[number].value->reduce_depth > 0 || !fits(number, reader)) return false;
    if (reader.is_constant) return reader.value->reduce_depth == 0;
    // Attention's operands are activations as a rule, and its kernels pack none of them.
    const bool packs_weights =
        reader.is_heavy() && reader.operation->visit([](const ir::MatMul&) { return true; },
                                                     [](const ir::Conv&) { return true; },
                                                     [](const ir::Attention&) { return false; });
    return packs_weights && loads_of(number, {reader.value}).empty();
  }

  /// The axes of `reader` that a row statistic is shared along, or 0 if it is none.
  std::uint64_t row_axes_for(int number, const Stage& reader) const {
    const std::int64_t length = reduced_lengths_[number];
    if (!reader.is_map() || length <= 1 || length > kLongestRow) return 0;
    const std::vector<Expr> loads = loads_of(number, {reader.value});
    if (loads.size() != 1 || loads[0]->free_variables >> ir::kMaxRank != 0) return 0;
    std::uint64_t axes = 0;
    for (const Expr& axis : ir::axis_variables(reader.domain)) axes |= axis->free_variables;
    axes &= ~loads[0]->free_variables;
    const bool is_row = points_in(reader.domain, axes) == static_cast<double>(length) &&
                        points_in(reader.domain, ~axes) <= count_of(number) &&
                        (reader.row_axes == 0 || reader.row_axes == axes);
    return is_row && choices_.on(kRows) ? axes : 0;
  }

  /// The bytes that computing it reads, over the bytes that it takes.
  double traffic_ratio(int number) const {
    const auto bytes = [&](int each) {
      return count_of(each) * static_cast<double>(size_of(stages_[each].type));
    };
    double read = 0;
    for (const int source : stages_[number].sources()) read += bytes(source);
    return read / bytes(number);
  }

  bool pays_everywhere(int number) {
    const Stage& stage = stages_[number];
    const bool reduces = stage.value->reduce_depth > 0;
    double computed = 0;
    for (const int each : stage.readers) {
      Stage& reader = stages_[each];
      if (!fits(number, reader)) return false;
      if (fills_prologues_ && stage.readers.size() == 1 && feeds_few_rows(stages_, number, reader))
        return choices_.on(kPrologue, reader.site);
      if (const std::uint64_t axes = stage.readers.size() == 1 ? row_axes_for(number, reader) : 0) {
        reader.row_axes = axes;
        return true;
      }
      const std::vector<Expr> loads = loads_of(number, {reader.value});
      if (const auto* attention = reader.as<ir::Attention>();
          attention != nullptr && !loads_of(number, {attention->score}).empty()) {
        if (reduces || !joins_scores(number, reader)) return false;
        continue;
      }
      if (gathers_codes(number, reader)) return choices_.on(kPrologue, reader.site);
      if (is_prologue(number, reader)) return choices_.on(kPrologue, reader.site);
      Stage rest = reader;
      rest.value = 0;
      if (!loads_of(number, rest.expressions()).empty()) return false;
      if (reduces) return stage.readers.size() == 1 && takes_reduction(stage, reader, loads);
      if (is_interpolated(number, reader, loads)) return choices_.number(kRecompute) > 0;
      computed += evaluations(loads, reader);
    }
    const double extra = (computed - count_of(number)) * operations_in(stage.value);
    // A number that a step or two give is worked out once by each thread.
    if (extra <= 0 || (count_of(number) == 1 && operations_in(stage.value) <= 2)) return true;
    if (stage.readers.size() > 1 && (traffic_ratio(number) > 1.1 || ends_norm(number)))
      return false;
    const int allowed = choices_.number(kRecompute);
    return allowed > 0 && extra <= allowed * count_of(number) + kOperationsPerLaunch;
  }

  /// One axis of a linear enlargement, which the next mixes in pairs: four loads from the small
  /// tensor are cheaper than a pass over a larger one.
  bool is_interpolated(int number, const Stage& reader, const std::vector<Expr>& loads) const {
    const Stage& stage = stages_[number];
    const auto looks_up = [](const Expr& load) {
      return std::ranges::any_of(load->operands, [](const Expr& at) { return at->has_load; });
    };
    return stage.readers.size() == 1 && reader.is_map() && reader.value->reduce_depth == 0 &&
           loads.size() == 2 && looks_up(loads[0]) && operations_in(stage.value) <= 4 &&
           traffic_ratio(number) < 1;
  }

  /// A mask or a bias that is cheap to compute from smaller tensors, or that has one use for each
  /// of its elements, so that storing it would save no work.
  bool joins_scores(int number, const Stage& attention) {
    constexpr double kMostStoredElements = 1 << 21;
    const Stage& stage = stages_[number];
    const Shape scores = ir::Attention::score_shape(shapes_of(attention.operands));
    const bool is_used_once =
        stage.readers.size() == 1 && element_count(stage.shape) == element_count(scores);
    if (!is_used_once && (operations_in(stage.value) > 4 || traffic_ratio(number) > 0.5))
      return false;
    const std::string setting = choices_.get(kMask);
    if (setting != "auto") return setting == "computed";
    return count_of(number) > kMostStoredElements || (packs_masks_ && is_bit_matrix(stage));
  }

  /// It is one of two numbers for each query and key.
  static bool is_bit_matrix(const Stage& mask) {
    const Expr value = without_rounding(mask.value);
    return mask.shape.size() > 1 && mask.shape.end()[-2] > kFewRows && value->op == Op::select &&
           ir::constant_value(value.operand(1)) && ir::constant_value(value.operand(2));
  }

  /// Copies of it in several readers would each need its row statistics stored.
  bool ends_norm(int number) const {
    return std::ranges::any_of(stages_[number].sources(), [&](int source) {
      return stages_[source].readers.size() == 1 && row_axes_for(source, stages_[number]) != 0;
    });
  }

  /// A cheap map of one tensor, such as squeeze-excite's gate, whose elements are each read once.
  bool is_prologue(int number, const Stage& reader) const {
    const Stage& stage = stages_[number];
    const auto* conv = reader.as<ir::Conv>();
    if (conv == nullptr || conv->groups > 1 || stage.readers.size() > 1 ||
        stage.value->op != Op::mul)
      return false;
    const Shape& weights = reader.operands[1].shape;
    return element_count(weights) == weights[0] * weights[1] && operations_in(stage.value) == 1 &&
           stage.value->reduce_depth == 0 && traffic_ratio(number) < 1.5 &&
           loads_of(number, {reader.operands[1].element, reader.value}).empty();
  }

  /// A convolution of a few channels gathers its input element by element, so it can pad the codes
  /// meanwhile, and make them too if each is read once.
  bool gathers_codes(int number, const Stage& reader) const {
    constexpr std::int64_t kFewestCopiedChannels = 16;
    const Stage& stage = stages_[number];
    const auto* conv = reader.as<ir::Conv>();
    if (conv == nullptr || reader.precision != Precision::int8 || stage.readers.size() > 1 ||
        stage.value->reduce_depth > 0 || !loads_of(number, {reader.value}).empty())
      return false;
    if (conv->groups > 1) return stage.value->op == Op::select;
    return reader.operands[1].shape[1] < kFewestCopiedChannels;
  }

  /// A reduction moves only into a plain map that needs each of its results once.
  static bool takes_reduction(const Stage& stage, const Stage& reader,
                              const std::vector<Expr>& loads) {
    if (!reader.is_map() || reader.value->reduce_depth > 0 || reader.row_axes != 0 ||
        loads.size() != 1) {
      return false;
    }
    if (stage.row_axes != 0) {
      return stage.shape == reader.shape && reads_in_order(loads[0], stage.shape, reader.shape);
    }
    return element_count(reader.domain) <= element_count(stage.shape);
  }

  void substitute_into(int number, int into) {
    Stage& stage = stages_[number];
    Stage& reader = stages_[into];
    const bool is_bare_copy = reader.is_map() && reader.value->op == Op::load;
    reader.transform([&](const Expr& expr) {
      return ir::replace_loads(expr, [&](const Expr& load) {
        return load->integer == number ? ir::substitute(stage.value, load->operands) : load;
      });
    });
    if (is_bare_copy) reader.site = stage.site;
    reader.row_axes |= stage.row_axes;
    if (!stage.is_constant) add_origins(reader.origins, stage.origins);
    stage.readers.erase(into);
    for (const int source : stage.sources()) stages_[source].readers.insert(into);
  }

  Stages& stages_;
  Choices& choices_;
  bool fills_prologues_;
  bool packs_masks_;
  /// For the result of a reduction, or a pointwise function of one: the reduction's length.
  std::vector<std::int64_t> reduced_lengths_;
};

}  // namespace

void inline_maps(Stages& stages, Choices& choices, bool fills_prologues, bool packs_masks) {
  Inliner(stages, choices, fills_prologues, packs_masks).run();
}

}  // namespace dynotune::passes
