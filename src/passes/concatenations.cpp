#include "passes/concatenations.h"

#include <algorithm>
#include <numeric>

#include "ir/transform.h"
#include "passes/graph_tools.h"
#include "passes/pieces.h"

namespace dynotune::passes {
namespace {

using ir::Expr;

const Knob kInPlace({
    .name = kInPlaceKnob,
    .values = {"on", "off"},
    .help = "Let the parts of a concatenation be written straight into it, instead of copied.",
    .per_site = true,
    .gain = 0.001,
    .site_gain = 0.01,
    .rebuild = Rebuild::retime,
});

/// What vector accesses and TMA need of a start and of a pitch.
constexpr std::int64_t kVectorBytes = 16;
/// About as many as are copied in the time of one more launch.
constexpr std::int64_t kElementsPerLaunch = 1 << 18;

/// A library would copy to or from a dense tensor, and so undo the gain.
bool wants_dense(const Stages& stages, const Stage& stage, const Target& target) {
  if (!target.has_dense_libraries || !stage.is_heavy()) return false;
  const Operand& right = stage.operands[1];
  const bool is_ours = size_of(stage.operands[0].type) <= 2 &&
                       std::ranges::all_of(ir::loads_in({right.element}), [&](const Expr& load) {
                         return stages[load->integer].is_constant;
                       });
  return stage.operation->visit([&](const ir::MatMul&) { return !is_ours; },
                                [&](const ir::Conv& conv) {
                                  const bool is_depthwise = conv.groups > 1 && right.shape[1] == 1;
                                  return !is_depthwise && (!is_ours || right.shape.size() > 4);
                                },
                                [](const ir::Attention&) { return false; });
}

/// The memory of a concatenation, as its boxes see it.
struct Frame {
  int whole = 0;
  std::int64_t offset = 0;
  Shape strides;

  /// Slowest first.
  std::vector<int> order() const {
    std::vector<int> axes(strides.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::stable_sort(axes, std::greater(), [&](int axis) { return strides[axis]; });
    return axes;
  }
  Place place_of(const Shape& start, const Shape& shape) const {
    return {whole, std::inner_product(start.begin(), start.end(), strides.begin(), offset),
            ir::dot(ir::axis_variables(shape), strides)};
  }
  /// The addresses that a box would have on its own.
  Expr dense_address(const Box& box) const {
    return ir::dot(ir::axis_variables(box.shape), strides_in_order(box.shape, order()));
  }
  /// The address in `box` of the element that has `position` among those.
  Expr spread(const Box& box, const Expr& position) const {
    Shape sizes;
    Shape pitches;
    for (const int axis : order()) {
      sizes.push_back(box.shape[axis]);
      pitches.push_back(strides[axis]);
    }
    return ir::dot(ir::unflatten(position, sizes), pitches);
  }
  bool is_aligned(const Box& box, DType type) const {
    const Place place = place_of(box.start, box.shape);
    const std::int64_t lanes = kVectorBytes / static_cast<std::int64_t>(size_of(type));
    const Shape dense = strides_in_order(box.shape, order());
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (box.shape[axis] > 1 && strides[axis] != dense[axis] && strides[axis] % lanes != 0)
        return false;
    }
    return place.offset % lanes == 0;
  }
};

/// How a box is filled: by a stage that is stored there, or else by a piece.
struct Filling {
  Box box;
  std::optional<int> part;
  /// The part's place, or the piece with its own.
  Stage piece;
  /// The heavy operation that the piece takes over.
  std::optional<int> absorbed;
};

class PartPlacer {
 public:
  PartPlacer(Stages& stages, const Target& target, Choices& choices)
      : stages_(stages), target_(target), choices_(choices) {}

  /// The largest choose first, since the others may then lie inside them.
  void run() {
    std::vector<int> numbers(stages_.size());
    std::iota(numbers.rbegin(), numbers.rend(), 0);
    std::ranges::stable_sort(numbers, std::greater(),
                             [&](int number) { return element_count(stages_[number].shape); });
    for (const int number : numbers) {
      const std::vector<Box> boxes = boxes_of(stages_, stages_[number]);
      if (!boxes.empty() && !lies_in_another(number, boxes)) fill(number, boxes);
    }
  }

 private:
  struct Joined {
    Frame frame;
    DType type;
    std::vector<Filling> fillings;
  };

  /// A concatenation of boxes that another has side by side is a view of that one.
  bool lies_in_another(int number, const std::vector<Box>& boxes) {
    Stage& stage = stages_[number];
    const auto is_filled_by = [](const Box& box, const Filling& filling) {
      return box.shape == filling.box.shape && box.value.same_as(filling.box.value) &&
             (filling.part || box.valid.same_as(filling.box.valid));
    };
    for (const auto& [frame, type, fillings] : joined_) {
      if (stage.place || type != stage.type) continue;
      const auto first = std::ranges::search(fillings, boxes, [&](auto& filling, auto& box) {
                           return is_filled_by(box, filling);
                         }).begin();
      if (first == fillings.end()) continue;
      const Shape& start = first->box.start;
      const auto is_in_line = [&](const Box& box, const Filling& filling) {
        Shape moved = box.start;
        std::ranges::transform(moved, start, moved.begin(), std::plus());
        return moved == filling.box.start;
      };
      const std::span own(first, boxes.size());
      if (!std::ranges::equal(boxes, own, is_in_line) ||
          !frame.dense_address({.shape = stage.shape})
               .same_as(stage.address(ir::axis_variables(stage.shape))))
        continue;
      stage.place = frame.place_of(start, stage.shape);
      join(number, own);
      return true;
    }
    return false;
  }

  /// A product packs the rows of a range, and so needs its operand to itself.
  bool may_be_packed(const Stage& stage) const {
    return stage.valid->has_extent && std::ranges::any_of(stage.readers, [&](int reader) {
             return stages_[reader].as<ir::MatMul>() != nullptr;
           });
  }

  /// Whether the heavy operations that make and read stage `number` lose nothing by `address`.
  bool suits_neighbours(int number, const Expr& address) const {
    const Stage& part = stages_[number];
    if (may_be_packed(part)) return false;
    if (address.same_as(part.address(ir::axis_variables(part.shape)))) return true;
    if (wants_dense(stages_, part, target_)) return false;
    if (!ir::as_strided(address, part.shape)) return part.is_heavy() && part.readers.size() == 1;
    for (const int each : part.readers) {
      const Stage& reader = stages_[each];
      for (const Operand& operand : reader.operands) {
        if (operand.element->op != ir::Op::load || operand.element->integer != number) continue;
        const ir::Index& at = operand.element->operands;
        if ((reader.as<ir::Conv>() != nullptr && wants_dense(stages_, reader, target_)) ||
            (ir::as_strided(part.address(at), operand.shape) &&
             !ir::as_strided(ir::substitute(address, at), operand.shape)))
          return false;
      }
    }
    return true;
  }

  /// Where in its box the stage that `load` reads would lie, if the box holds it all, in its order.
  std::optional<Expr> address_in_box(const Expr& load, const Box& box, const Frame& frame) const {
    const Stage& part = stages_[load->integer];
    if (part.kind != Stage::Kind::computed || part.is_constant || part.update || part.home ||
        part.next_of || part.place || element_count(part.shape) != element_count(box.shape) ||
        !part.address(load->operands).same_as(frame.dense_address(box)))
      return std::nullopt;
    const Expr address = frame.spread(box, part.address(ir::axis_variables(part.shape)));
    const bool ends_with_box =
        address->range.high == frame.place_of(box.start, box.shape).address->range.high;
    return ends_with_box && suits_neighbours(static_cast<int>(load->integer), address)
               ? std::optional(address)
               : std::nullopt;
  }

  /// Pointwise work that was fused into the concatenation, such as quantising, joins the epilogue
  /// of a heavy operation that nothing else reads.
  void absorb_maker(Filling& filling, int number, const std::vector<Box>& boxes,
                    const Frame& frame) const {
    const Box& box = filling.box;
    std::vector<Expr> loads = ir::loads_in({box.value});
    std::erase_if(loads, [&](const Expr& load) { return stages_[load->integer].is_constant; });
    const auto source =
        loads.size() == 1 ? read_as_it_is(stages_, loads[0], box.shape) : std::nullopt;
    if (!source) return;
    Stage maker = stages_[*source];
    const auto reads_it = [&](const Box& each) {
      return std::ranges::any_of(ir::loads_in({each.value}),
                                 [&](const Expr& load) { return load->integer == *source; });
    };
    const ir::Index at = reshaped_axes(maker.domain, maker.shape);
    if (!maker.is_heavy() || maker.type == DType::f8e4m3 || maker.readers != std::set{number} ||
        std::ranges::count_if(boxes, reads_it) > 1 || reads_state(stages_, maker) ||
        box.value->has_extent || !ir::substitute(box.valid, at).same_as(maker.valid) ||
        !address_in_box(loads[0], box, frame))
      return;
    maker.value = ir::replace_loads(ir::substitute(box.value, at), [&](const Expr& load) {
      return load->integer == *source ? maker.value : load;
    });
    maker.type = filling.piece.type;
    maker.place = filling.piece.place;
    add_origins(maker.origins, filling.piece.origins);
    filling.piece = std::move(maker);
    filling.absorbed = source;
  }

  std::vector<Filling> fillings_of(int number, const std::vector<Box>& boxes,
                                   const Frame& frame) const {
    const Stage& stage = stages_[number];
    std::vector<Filling> fillings;
    std::set<std::int64_t> taken;
    for (const Box& box : boxes) {
      Filling& filling = fillings.emplace_back(Filling{.box = box});
      filling.piece = {.kind = Stage::Kind::computed,
                       .type = stage.type,
                       .shape = box.shape,
                       .domain = box.shape,
                       .value = box.value,
                       .valid = box.valid,
                       .place = frame.place_of(box.start, box.shape),
                       .site = stage.site,
                       .origins = stage.origins};
      const bool is_copy =
          box.value->op == ir::Op::load && stages_[box.value->integer].type == stage.type;
      const auto address = is_copy ? address_in_box(box.value, box, frame) : std::nullopt;
      if (address && taken.insert(box.value->integer).second) {
        filling.part = static_cast<int>(box.value->integer);
        filling.piece.place->address = *address;
      } else {
        absorb_maker(filling, number, boxes, frame);
      }
    }
    return fillings;
  }

  /// Each piece is a kernel, where the concatenation was one. That one loads for all its boxes at
  /// every point, so large boxes that share no source are worth a kernel each.
  bool pays(const Stage& stage, const std::vector<Filling>& fillings) const {
    std::int64_t kernels = 0;
    std::set<int> sources;
    bool shares_source = false;
    for (const Filling& filling : fillings) {
      if (filling.part || filling.absorbed) continue;
      ++kernels;
      for (const int source : filling.piece.sources())
        shares_source |= !stages_[source].is_constant && !sources.insert(source).second;
    }
    const bool saves_copy = kernels < std::ssize(fillings);
    return kernels <= 1 || ((saves_copy || !shares_source) &&
                            element_count(stage.shape) >= kernels * kElementsPerLaunch);
  }

  void fill(int number, const std::vector<Box>& boxes) {
    Stage& stage = stages_[number];
    const auto view = ir::as_strided(stage.address(ir::axis_variables(stage.shape)), stage.shape);
    if (!view || may_be_packed(stage)) return;
    const Frame frame{stage.place ? stage.place->whole : number,
                      stage.place ? stage.place->offset : 0, view->strides};
    const auto is_aligned = [&](const Box& box) { return frame.is_aligned(box, stage.type); };
    if (!std::ranges::all_of(boxes, is_aligned)) return;
    std::vector<Filling> fillings = fillings_of(number, boxes, frame);
    if (!pays(stage, fillings) || !choices_.on(kInPlace, stage.site)) return;

    stage.place = frame.place_of(Shape(stage.shape.size(), 0), stage.shape);
    for (const Filling& filling : fillings) {
      if (filling.part) stages_[*filling.part].place = filling.piece.place;
    }
    join(number, fillings);
    joined_.push_back({frame, stage.type, std::move(fillings)});
  }

  void join(int number, std::span<const Filling> fillings) {
    Stage& stage = stages_[number];
    const std::set<int> before = stage.sources();
    stage.value = 0;
    for (const Filling& filling : fillings) {
      if (filling.part) {
        stage.parts.push_back(*filling.part);
      } else {
        stage.pieces.push_back(filling.piece);
      }
    }
    const std::set<int> after = stage.sources();
    for (const int source : after) stages_[source].readers.insert(number);
    for (const int source : before) {
      if (!after.contains(source)) stop_reading(source, number);
    }
  }

  void stop_reading(int source, int reader) {
    Stage& stage = stages_[source];
    stage.readers.erase(reader);
    if (!stage.readers.empty() || stage.kind != Stage::Kind::computed || stage.home) return;
    for (const int each : std::exchange(stage, {}).sources()) stop_reading(each, source);
  }

  Stages& stages_;
  const Target& target_;
  Choices& choices_;
  std::vector<Joined> joined_;
};

}  // namespace

void keep_chains(Stages& stages, const Target& target, Choices& choices) {
  const auto is_stored_anyway = [&](const Box& box) {
    const std::optional<int> number = read_as_it_is(stages, box.value, box.shape);
    // Whatever its type turns out to be.
    if (!number || std::ranges::any_of(box.start, [](auto at) { return at % kVectorBytes != 0; }))
      return false;
    const Stage& part = stages[*number];
    return !part.is_constant && !wants_dense(stages, part, target) &&
           (part.is_heavy() || (part.is_map() && part.value->reduce_depth > 0));
  };
  const auto grows = [&](const Box& box) { return stages[box.value->integer].readers.size() > 1; };
  for (Stage& stage : stages) {
    if (!stage.is_map() || stage.value->op != ir::Op::select) continue;
    const std::vector<Box> boxes = boxes_of(stages, stage);
    stage.is_kept |= boxes.size() > 2 && std::ranges::all_of(boxes, is_stored_anyway) &&
                     std::ranges::any_of(boxes, grows) && choices.on(kInPlace, stage.site);
  }
}

void place_parts(Stages& stages, const Target& target, Choices& choices) {
  PartPlacer(stages, target, choices).run();
}

}  // namespace dynotune::passes
