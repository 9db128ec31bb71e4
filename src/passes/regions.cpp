// Turns the stages that remain into regions over flat buffers.
#include <algorithm>

#include "ir/transform.h"
#include "passes/graph_tools.h"
#include "passes/stages.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using Role = ir::Buffer::Role;

ir::Buffer buffer_for(const Stage& stage) {
  ir::Buffer buffer{.type = stage.type, .count = element_count(stage.shape)};
  if (stage.kind == Stage::Kind::input) {
    buffer.role = stage.is_state ? Role::state : stage.is_carried ? Role::output : Role::input;
  } else if (stage.kind == Stage::Kind::output) {
    buffer.role = Role::output;
  } else if (stage.kind == Stage::Kind::computed) {
    buffer.role = stage.is_constant ? Role::derived : Role::scratch;
  } else if (stage.constant.weight) {
    buffer.role = Role::weight;
    buffer.weight = *stage.constant.weight;
  } else {
    buffer.role = Role::literal;
    buffer.literal = stage.constant.tensor;
  }
  return buffer;
}

/// The caller's tensor ends at its true size, so a load of padding takes the nearest element.
Expr load_address(const Stage& stage, ir::Index index) {
  for (size_t axis = 0; axis < stage.sizes.size(); ++axis)
    index[axis] = ir::min(ir::max(index[axis], 0), stage.sizes[axis] - 1);
  return stage.address(index);
}

/// From the first element of a placed stage to its last.
std::int64_t span_of(const Stage& stage) { return stage.place->address->range.high + 1; }

/// It still loads from stages, and has no buffer to store into.
Region computing(const Stage& stage) {
  return {.operation = stage.operation,
          .operands = stage.operands,
          .precision = stage.precision,
          .kernel = {.domain = stage.domain,
                     .address = stage.address(reshaped_axes(stage.domain, stage.shape)),
                     .value = stage.value,
                     .condition = stage.valid}};
}

class RegionMaker {
 public:
  explicit RegionMaker(const Stages& stages) : stages_(stages), buffer_numbers_(stages.size()) {}

  Program run(const ir::Graph& graph) {
    for (int number = 0; number < std::ssize(stages_); ++number) {
      const Stage& stage = stages_[number];
      if (stage.kind == Stage::Kind::gone) continue;
      buffer_numbers_[number] = stage.home ? buffer_numbers_[*stage.home] : add_buffer(stage);
      if (stage.is_joined()) {
        join(stage, buffer_numbers_[number]);
      } else if (stage.is_computed() && element_count(stage.shape) > 0) {
        add_regions(number);
      }
    }
    for (const ir::Value input : graph.inputs()) {
      const ir::Input& own = *graph[input].as<ir::Input>();
      if (!own.is_state) program_.inputs.push_back(port(own.name, static_cast<int>(input)));
    }
    add_outputs(graph);
    number_sites();
    const bool has_state = graph.carries_state();
    for (PlacedRegion& placed : program_.regions) placed.region.is_in_step = has_state;
    program_.extents = graph.extents;
    program_.requirements = graph.requirements;
    return std::move(program_);
  }

 private:
  int add_buffer(const ir::Buffer& buffer) {
    program_.buffers.push_back(buffer);
    return static_cast<int>(program_.buffers.size()) - 1;
  }

  /// Each place is a buffer of its own, so that regions which differ only in it stay equal.
  int add_buffer(const Stage& stage) {
    ir::Buffer buffer = buffer_for(stage);
    if (!stage.place) return add_buffer(buffer);
    const auto& [whole, offset, address] = *stage.place;
    if (!wholes_.contains(whole)) wholes_[whole] = add_buffer(buffer_for(stages_[whole]));
    const std::int64_t elements = std::exchange(buffer.count, span_of(stage));
    const int number = &stage == &stages_[whole] ? wholes_[whole] : add_buffer(buffer);
    program_.aliases[number] = {wholes_[whole], offset, elements};
    return number;
  }

  void join(const Stage& stage, int buffer) {
    std::vector<int> parts;
    for (const int part : stage.parts) {
      std::ranges::copy(written_parts(program_.aliases, buffer_numbers_[part]),
                        std::back_inserter(parts));
    }
    for (const Stage& piece : stage.pieces) {
      const auto [made, is_new] = pieces_.try_emplace({piece.place->whole, piece.place->offset});
      if (is_new) add(piece, made->second = add_buffer(piece), computing(piece));
      parts.push_back(made->second);
    }
    program_.aliases[buffer].parts = std::move(parts);
  }

  Port port(const std::string& name, int number) const {
    const Stage& stage = stages_[number];
    return {.name = name,
            .type = stage.type,
            .shape = stage.shape,
            .buffer = buffer_numbers_[number],
            .sizes = stage.sizes};
  }

  /// A node that becomes several regions numbers them; its heavy operation keeps the plain name.
  void number_sites() {
    std::map<std::string, int> uses;
    for (const bool heavy : {true, false}) {
      for (PlacedRegion& placed : program_.regions) {
        const Region& region = placed.region;
        if (region.is_loop() == heavy) continue;
        if (region.buffers[region.kernel.buffer].is_constant()) {
          placed.site += "#load";
        } else if (const int use = ++uses[placed.site]; use > 1) {
          placed.site += "#" + std::to_string(use);
        }
      }
    }
  }

  /// Lengths come after all the model's own outputs.
  void add_outputs(const ir::Graph& graph) {
    std::vector<Port> lengths;
    int number = graph.size();
    for (const ir::Output& output : graph.outputs()) {
      const int stage = number++;
      const int holder = output.next_of ? static_cast<int>(graph.inputs()[*output.next_of]) : stage;
      if (stages_[holder].is_state) {
        add_state(graph[ir::Value{holder}].as<ir::Input>()->name, holder, stage, output.sizes);
        continue;
      }
      Port& own = program_.outputs.emplace_back(port(output.name, holder));
      if (!output.length) continue;
      own.length_port = static_cast<int>(lengths.size());
      own.length_axis = output.length_axis;
      lengths.emplace_back(port(output.name + ":length", number++)).is_length = true;
    }
    for (Port& own : program_.outputs) {
      if (own.length_port) *own.length_port += static_cast<int>(program_.outputs.size());
    }
    program_.outputs.insert(program_.outputs.end(), lengths.begin(), lengths.end());
  }

  void add_state(const std::string& name, int input, int output, const ir::Index& sizes) {
    Port& state = program_.states.emplace_back(port(name, input));
    state.sizes = sizes;
    state.is_recurrent = stages_[output].is_computed() && !stages_[input].readers.empty();
  }

  /// It stores into stage `number`, and not yet into a buffer.
  ir::Kernel update_kernel(int number) const {
    const ir::Update& update = *stages_[number].update;
    return {.domain = update.domain,
            .steps = update.steps,
            .buffer = number,
            .address = stages_[number].address(update.target),
            .value = update.value,
            .condition = update.condition};
  }

  void add_regions(int number) {
    const Stage& stage = stages_[number];
    if (!stage.update || !stage.home) {
      Region region = computing(stage);
      region.preludes = preludes_[number];
      add(stage, buffer_numbers_[number], std::move(region));
    }
    if (stage.run_by) {
      preludes_[*stage.run_by].push_back(update_kernel(number));
    } else if (stage.update) {
      add(stage, buffer_numbers_[number], {.kernel = update_kernel(number)});
    }
  }

  /// `region` still loads from stages, by axis.
  void add(const Stage& stage, int result, Region region) {
    PlacedRegion placed{.site = stage.site, .origins = stage.origins};
    const auto own_number = [&](int buffer) {
      const auto position = std::ranges::find(placed.buffers, buffer) - placed.buffers.begin();
      if (position == std::ssize(placed.buffers)) {
        placed.buffers.push_back(buffer);
        region.buffers.push_back(program_.buffers[buffer]);
      }
      return static_cast<int>(position);
    };
    const auto addressed = [&](const Expr& expr) {
      return ir::replace_loads(expr, [&](const Expr& load) {
        if (load->integer < 0) return load;
        return ir::load(own_number(buffer_numbers_[load->integer]), load->type,
                        {load_address(stages_[load->integer], load->operands)});
      });
    };
    region.kernel.buffer = own_number(result);
    for (ir::Kernel& prelude : region.preludes) {
      add_origins(placed.origins, stages_[prelude.buffer].origins);
      prelude.buffer = own_number(buffer_numbers_[prelude.buffer]);
    }
    region.transform(addressed);
    placed.region = std::move(region);
    program_.regions.push_back(std::move(placed));
  }

  const Stages& stages_;
  std::vector<int> buffer_numbers_;
  std::map<int, std::vector<ir::Kernel>> preludes_;
  /// The buffers of concatenations by stage, and those of their pieces by stage and offset.
  std::map<int, int> wholes_;
  std::map<std::pair<int, std::int64_t>, int> pieces_;
  Program program_;
};

}  // namespace

Program make_program(const Stages& stages, const ir::Graph& graph) {
  return RegionMaker(stages).run(graph);
}

}  // namespace dynotune::passes
