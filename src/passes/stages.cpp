#include "passes/stages.h"

#include "ir/transform.h"
#include "passes/graph_tools.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Value;

Expr whole(const ir::Graph& graph, Value value) {
  return graph.at(value, ir::axis_variables(graph[value].shape));
}

void describe_heavy(Stage& stage, const ir::Graph& graph, const ir::Node& node) {
  stage.operation = *node.as<ir::Heavy>();
  stage.operation->transform([&](const Expr& expr) { return by_value(graph, node, expr); });
  for (size_t position = 0; position < stage.operation->operand_count(); ++position) {
    const Value input = node.inputs[position];
    const DType type =
        stage.precision == Precision::int8 ? graph.type(input) : operand_type(stage.precision);
    stage.operands.push_back({graph.shape(input), type, whole(graph, input)});
  }
  stage.value = ir::load(ir::kAccumulator, traits_of(stage.precision).accumulator, {});
}

ir::Update reading_itself(const ir::Graph& graph, Value value) {
  const ir::Node& node = graph[value];
  const auto renumber = [&](Expr& expr) {
    expr = ir::replace_loads(expr, [&](const Expr& load) {
      return load->integer == 0 ? ir::load(static_cast<int>(value), load->type, load->operands)
                                : graph.at(node.inputs[load->integer], load->operands);
    });
  };
  ir::Update update = *node.as<ir::Update>();
  for (Expr& position : update.target) renumber(position);
  renumber(update.value);
  renumber(update.condition);
  return update;
}

void set_output_sizes(Stages& stages, const ir::Graph& graph) {
  int number = graph.size();
  for (const ir::Output& output : graph.outputs()) {
    Stage& stage = stages[number];
    number += output.length ? 2 : 1;
    stage.sizes = output.sizes;
    const ir::Index at = ir::axis_variables(stage.shape);
    for (size_t axis = 0; axis < stage.sizes.size(); ++axis)
      stage.valid = ir::both(stage.valid, at[axis] < stage.sizes[axis]);
    if (!output.next_of) continue;
    stage.next_of = static_cast<int>(graph.inputs()[*output.next_of]);
    stages[*stage.next_of].is_carried = true;
    stage.sizes = stages[*stage.next_of].sizes;
  }
}

void mark_scores(Stages& stages, const ir::Graph& graph) {
  for (int number = graph.size() - 1; number >= 0; --number) {
    const Stage& stage = stages[number];
    if (!stage.is_map()) continue;
    const bool is_softmax = graph[static_cast<Value>(number)].as<ir::Softmax>() != nullptr;
    if (!is_softmax && (!stage.feeds_softmax || stage.value->reduce_depth > 0)) continue;
    for (const int source : stage.sources()) {
      if (stages[source].readers.size() == 1) stages[source].feeds_softmax = true;
    }
  }
}

}  // namespace

std::vector<Expr> Stage::expressions() const {
  if (!is_computed()) return {};
  std::vector<Expr> all;
  all.reserve(operands.size() + 1);
  for (const Operand& operand : operands) all.push_back(operand.element);
  if (operation) std::ranges::copy(operation->expressions(), std::back_inserter(all));
  all.push_back(value);
  for (const Stage& piece : pieces) std::ranges::copy(piece.expressions(), std::back_inserter(all));
  if (update) {
    all.insert(all.end(), update->target.begin(), update->target.end());
    all.insert(all.end(), {update->value, update->condition});
  }
  return all;
}

void Stage::transform(const std::function<Expr(const Expr&)>& change) {
  for (Operand& operand : operands) operand.element = change(operand.element);
  if (operation) operation->transform(change);
  value = change(value);
  if (!update) return;
  for (Expr& position : update->target) position = change(position);
  update->value = change(update->value);
  update->condition = change(update->condition);
}

std::set<int> Stage::sources() const {
  std::set<int> numbers(parts.begin(), parts.end());
  for (const Expr& load : ir::loads_in(expressions())) {
    if (load->integer >= 0) numbers.insert(static_cast<int>(load->integer));
  }
  return numbers;
}

Expr Stage::address(const ir::Index& index) const {
  if (place) return ir::substitute(place->address, index);
  return sizes.empty() ? ir::dot(index, strides()) : ir::dense_position(index, sizes);
}

void link_stages(Stages& stages) {
  for (Stage& stage : stages) stage.readers.clear();
  for (int number = static_cast<int>(stages.size()) - 1; number >= 0; --number) {
    Stage& stage = stages[number];
    const bool is_port = stage.kind == Stage::Kind::input || stage.kind == Stage::Kind::output;
    if (!is_port && stage.readers.empty()) stage = {};
    for (const int source : stage.sources()) {
      if (source != number) stages[source].readers.insert(number);
    }
  }
}

Stages make_stages(const ir::Graph& graph, const SitePrecisions& precisions) {
  const Readers readers(graph);
  Stages stages(graph.size());
  for (int number = 0; number < graph.size(); ++number) {
    const auto value = static_cast<Value>(number);
    const ir::Node& node = graph[value];
    if (!readers.is_live(value) && node.as<ir::Input>() == nullptr) continue;
    Stage& stage = stages[number];
    stage = {.kind = Stage::Kind::computed,
             .type = node.type,
             .shape = node.shape,
             .domain = node.shape,
             .site = site_of(node),
             .origins = node.origins};
    // An update writes its buffer twice, which a constant's recipe cannot.
    stage.is_constant = node.is_constant && node.as<ir::Update>() == nullptr;
    for (const Value input : node.inputs)
      stage.is_constant &= stages[static_cast<size_t>(input)].is_constant;
    if (!stage.is_constant && node.as<ir::Update>() == nullptr) stage.valid = node.valid;
    if (const auto* input = node.as<ir::Input>()) {
      stage.kind = Stage::Kind::input;
      stage.is_state = input->is_state;
      if (!stage.is_state) stage.sizes = input->sizes;
    } else if (const auto* constant = node.as<ir::Constant>()) {
      stage.kind = Stage::Kind::tensor;
      stage.constant = *constant;
    } else if (node.as<ir::Update>() != nullptr) {
      stage.value = whole(graph, node.inputs[0]);
      stage.update = reading_itself(graph, value);
    } else if (node.is_heavy() && !stage.is_constant) {
      stage.precision = precisions.of(graph, node);
      describe_heavy(stage, graph, node);
    } else {
      stage.value = by_value(graph, node, graph.element(node));
      stage.is_view = is_view(graph, value);
      const auto* softmax = node.as<ir::Softmax>();
      if (softmax != nullptr && node.shape[softmax->axis] > 1)
        stage.row_axes = 1ULL << softmax->axis;
    }
  }
  for (const Value value : output_values(graph)) {
    const ir::Node& node = graph[value];
    stages.push_back({.kind = Stage::Kind::output,
                      .type = node.type,
                      .shape = node.shape,
                      .domain = node.shape,
                      .value = read_through(graph, value, ir::axis_variables(node.shape)),
                      .site = site_of(node),
                      .origins = node.origins});
  }
  set_output_sizes(stages, graph);
  link_stages(stages);
  mark_scores(stages, graph);
  return stages;
}

}  // namespace dynotune::passes
