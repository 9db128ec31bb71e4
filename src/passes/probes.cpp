#include "passes/probes.h"

#include <algorithm>

#include "base/error.h"
#include "ir/transform.h"
#include "passes/compilation.h"
#include "passes/graph_tools.h"

namespace dynotune {
namespace {

using passes::Stage;

std::vector<Pass>::iterator pass_named(std::vector<Pass>& passes, std::string_view name) {
  const auto found = std::ranges::find(passes, name, &Pass::name);
  ensure(found != passes.end(), "a pass of that name");
  return found;
}

/// Adds an output that copies stage `number`, in `type`.
void copy_out(Compilation& compilation, int number, DType type, const std::string& name) {
  passes::Stages& stages = *compilation.stages;
  const Shape shape = stages[number].shape;
  stages[number].readers.insert(static_cast<int>(stages.size()));
  stages.push_back({.kind = Stage::Kind::output,
                    .type = type,
                    .shape = shape,
                    .domain = shape,
                    .value = ir::load(number, type, ir::axis_variables(shape)),
                    .site = "#probe"});
  compilation.graph.add_output({name, static_cast<ir::Value>(number)});
}

/// The value and the factor, if `value` is another's elements in order, times a constant.
std::optional<std::pair<ir::Value, double>> as_scaling(const ir::Graph& graph, ir::Value value) {
  if (graph[value].as<ir::Map>() == nullptr) return std::nullopt;
  const ir::Expr body = passes::body_at(graph, value, {});
  const auto factor = body->op == ir::Op::mul ? ir::constant_value(body.operand(1)) : std::nullopt;
  const ir::Expr& read = factor ? body.operand(0) : body;
  if (read->op != ir::Op::load ||
      !passes::reads_in_order(read, graph.shape(passes::source_of(read)), graph.shape(value)))
    return std::nullopt;
  return std::pair(passes::source_of(read), factor.value_or(1));
}

/// For each output stage, its name; empty for one that only holds a length.
std::vector<std::string> names_of_output_stages(const ir::Graph& graph) {
  std::vector<std::string> names;
  for (const ir::Output& output : graph.outputs()) {
    names.push_back(output.name);
    if (output.length) names.emplace_back();
  }
  return names;
}

}  // namespace

std::vector<Pass> Probes::tested_passes() {
  std::vector<Pass> passes(standard_passes().begin(), standard_passes().end());
  // Nothing inside a user's kernel can be probed, so its reference stands in.
  passes.erase(pass_named(passes, "cut_custom_calls"));
  passes.insert(pass_named(passes, "quantize_products"),
                {"mark_values", [this](Compilation& c) { mark_values(c.graph); }});
  passes.insert(pass_named(passes, "make_stages"),
                {"follow_marks", [this](Compilation& c) { follow_marks(c.graph); }});
  passes.insert(pass_named(passes, "place_parts"),
                {"probe_stages", [this](Compilation& c) { probe_stages(c); }});
  return passes;
}

std::vector<Pass> Probes::reference_passes() const {
  std::vector<Pass> passes(standard_passes().begin(), standard_passes().end());
  passes.erase(passes.begin(), pass_named(passes, "make_stages"));
  passes.insert(passes.begin(), {"import", [this](Compilation& c) { c.graph = unscaled_; }});
  passes.insert(pass_named(passes, "grow_epilogues"),
                {"probe_stages", [this](Compilation& c) {
                   for (const auto& [name, value] : reference_outputs_) {
                     copy_out(c, static_cast<int>(value), ir::arithmetic_type(c.graph.type(value)),
                              name);
                   }
                 }});
  return passes;
}

/// A pass that rebuilds the graph renumbers its values, but keeps its outputs in order.
void Probes::mark_values(ir::Graph& graph) {
  unscaled_ = graph;
  const passes::Readers readers(graph);
  for (int number = 0; number < graph.size(); ++number) {
    const auto value = static_cast<ir::Value>(number);
    if (readers.is_live(value) && !graph[value].is_constant)
      graph.add_output({std::to_string(number), value});
  }
}

void Probes::follow_marks(ir::Graph& graph) {
  ir::Graph unmarked;
  for (int number = 0; number < graph.size(); ++number)
    unmarked.add(graph[static_cast<ir::Value>(number)]);
  for (const ir::Output& output : graph.outputs()) {
    if (unmarked.outputs().size() < unscaled_.outputs().size()) {
      unmarked.add_output(output);
    } else {
      counterparts_.emplace(output.value, static_cast<ir::Value>(std::stoi(output.name)));
    }
  }
  graph = std::move(unmarked);
}

void Probes::probe_stages(Compilation& compilation) {
  const ir::Graph& graph = compilation.graph;
  const std::vector<std::string> output_names = names_of_output_stages(graph);
  // For each stage, the nearest probes at it or behind it.
  std::vector<std::set<size_t>> behind(compilation.stages->size());
  for (int number = 0; number < std::ssize(behind); ++number) {
    const Stage stage = (*compilation.stages)[number];
    if (!stage.is_computed() || stage.is_constant || element_count(stage.shape) == 0) continue;
    for (const int source : stage.sources()) {
      if (source != number) behind[number].insert(behind[source].begin(), behind[source].end());
    }
    Probe probe{.site = stage.site, .nodes = stage.origins, .type = stage.type};
    if (stage.is_heavy()) probe.precision = stage.precision;
    probe.sources.assign(behind[number].begin(), behind[number].end());

    if (stage.kind == Stage::Kind::output) {
      probe.output = output_names[number - graph.size()];
    } else if (is_float(stage.type)) {
      auto value = static_cast<ir::Value>(number);
      while (!counterparts_.contains(value) && graph.type(value) == DType::f8e4m3) {
        const auto scaling = as_scaling(graph, value);
        if (!scaling) break;
        value = scaling->first;
        probe.factor *= scaling->second;
      }
      if (const auto found = counterparts_.find(value); found != counterparts_.end()) {
        probe.output = fmt::format("#probe {}", number);
        reference_outputs_[probe.output] = found->second;
        copy_out(compilation, number, stage.type, probe.output);
      }
    }
    if (probe.output.empty()) continue;
    behind[number] = {probes_.size()};
    probes_.push_back(std::move(probe));
  }
}

}  // namespace dynotune
