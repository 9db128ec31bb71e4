#include "passes/graph_tools.h"

#include <algorithm>

#include "ir/codes.h"
#include "ir/transform.h"
#include "route/route.h"

namespace dynotune::passes {

using ir::Expr;
using ir::Value;

std::vector<Value> output_values(const ir::Graph& graph) {
  std::vector<Value> values;
  for (const ir::Output& output : graph.outputs()) {
    values.push_back(output.value);
    if (output.length) values.push_back(*output.length);
  }
  return values;
}

Readers::Readers(const ir::Graph& graph) : readers_(graph.size()) {
  for (const Value value : output_values(graph)) {
    readers_[static_cast<size_t>(value)].push_back(kOutput);
  }
  for (int number = graph.size() - 1; number >= 0; --number) {
    const auto reader = static_cast<Value>(number);
    if (!is_live(reader)) continue;
    for (const Value input : graph[reader].inputs) {
      readers_[static_cast<size_t>(input)].push_back(reader);
    }
  }
}

std::optional<Value> Readers::sole(Value value) const {
  if (of(value).size() != 1 || of(value)[0] == kOutput) return std::nullopt;
  return of(value)[0];
}

Expr by_value(const ir::Graph& graph, const ir::Node& node, const Expr& expr) {
  return ir::replace_loads(expr, [&](const Expr& load) {
    return load->integer < 0 ? load : graph.at(node.inputs[load->integer], load->operands);
  });
}

Expr body_at(const ir::Graph& graph, Value map, const ir::Index& index) {
  const ir::Node& node = graph[map];
  return ir::substitute(by_value(graph, node, node.as<ir::Map>()->body), index);
}

bool is_view(const ir::Graph& graph, Value value) {
  // Chains of reshapes and transposes can compose into index arithmetic without bound.
  constexpr int kLargestView = 100;
  constexpr int kLargestPattern = 12;
  const ir::Node& node = graph[value];
  const auto* map = node.as<ir::Map>();
  if (map == nullptr || map->body->reduce_depth > 0) return false;
  if (!map->body->has_load) return size_of({map->body}) <= kLargestPattern;
  const bool rounds = node.type != map->body->type && node.type != graph.type(node.inputs[0]);
  return map->body->op == ir::Op::load && !rounds && ir::loads_in({map->body}).size() == 1 &&
         size_of({map->body}) <= kLargestView;
}

Expr read_through(const ir::Graph& graph, Value value, const ir::Index& index) {
  return is_view(graph, value) ? body_at(graph, value, index) : graph.at(value, index);
}

bool is_constant_in(const ir::Graph& graph, const Expr& expr) {
  return !expr->has_extent && std::ranges::all_of(ir::loads_in({expr}), [&](const Expr& load) {
    return graph[source_of(load)].is_constant;
  });
}

bool multiplies_codes(const ir::Graph& graph, const ir::Node& node) {
  return node.is_heavy() && node.type == DType::i32 && ir::is_code(graph.type(node.inputs[0]));
}

ir::Index reshaped_axes(const Shape& from, const Shape& to) {
  const ir::Index axes = ir::axis_variables(from);
  return from == to ? axes : ir::unflatten(ir::flatten(axes, from), to);
}

bool reads_in_order(const Expr& load, const Shape& shape, const Shape& domain) {
  return element_count(shape) == element_count(domain) &&
         ir::flatten(load->operands, shape)
             .same_as(ir::flatten(ir::axis_variables(domain), domain));
}

std::optional<Expr> pointwise_reader(const ir::Graph& graph, const Readers& readers, Value value) {
  const auto reader = readers.sole(value);
  const Shape& shape = graph[value].shape;
  if (!reader || graph[*reader].as<ir::Map>() == nullptr || is_view(graph, *reader) ||
      element_count(graph[*reader].shape) != element_count(shape)) {
    return std::nullopt;
  }
  const Expr body = body_at(graph, *reader, reshaped_axes(shape, graph[*reader].shape));
  const bool in_order = std::ranges::all_of(ir::loads_in({body}), [&](const Expr& load) {
    return source_of(load) != value || reads_in_order(load, shape, shape);
  });
  return in_order && body->reduce_depth == 0 ? std::optional(body) : std::nullopt;
}

Expr with_part(const Expr& expr, const Expr& old_part, const Expr& new_part) {
  return ir::rewrite(expr,
                     [&](const Expr& part) { return part.same_as(old_part) ? new_part : part; });
}

Expr without_rounding(const Expr& expr) {
  return ir::rewrite(
      expr, [](const Expr& part) { return part->op == ir::Op::narrow ? part.operand(0) : part; });
}

int size_of(const std::vector<Expr>& expressions) {
  int size = 0;
  ir::visit(expressions, [&](const Expr&) { ++size; });
  return size;
}

void add_origins(std::vector<std::string>& origins, const std::vector<std::string>& more) {
  constexpr size_t kMostOrigins = 256;
  for (const std::string& origin : more) {
    if (origins.size() < kMostOrigins && std::ranges::count(origins, origin) == 0) {
      origins.push_back(origin);
    }
  }
}

std::string choose_among(Choices& choices, const Knob& knob, const std::string& site,
                         std::vector<std::string> offered) {
  std::string value = choices.get(knob, site);
  choices.record({knob.name, site}, {std::move(offered), value});
  return value;
}

bool takes_form(Choices& choices, const Knob& knob, const std::string& site,
                const std::string& form, const std::string& other, bool usually) {
  const std::string chosen = choose_among(choices, knob, site, {"auto", usually ? other : form});
  return chosen == "auto" ? usually : chosen == form;
}

std::string site_of(const ir::Node& node) {
  return site_name(node.origins.empty() ? "unnamed" : node.origins.front());
}

}  // namespace dynotune::passes
