#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/error.h"
#include "ir/transform.h"
#include "passes/graph_passes.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Op;
using ir::Value;

const Knob kFuseAttention({
    .name = "fuse:attention",
    .values = {"on", "off"},
    .help = "Run attention as one kernel that never stores its scores.",
    .per_site = true,
    .gain = 0.002,
    .rebuild = Rebuild::retime,
});

/// The size, if `element` is `position < size ? ... : filler`.
Expr size_behind_mask(const Expr& element, const Expr& position, double filler) {
  if (element->op != Op::select || ir::constant_value(element.operand(2)) != filler) return {};
  const Expr& test = element.operand(0);
  if (test->op != Op::less || !test.operand(0)->is_index || position->op != Op::variable) return {};
  const Expr size = test.operand(1) - test.operand(0) + position;
  // Only the batch may have sizes of its own.
  const bool is_size = (size->has_extent || size->has_load) && size->free_variables <= 1 &&
                       !size.depends_on(position);
  return is_size ? size : Expr();
}

/// A node's element as a pointwise function of one earlier node, through maps that serve it alone.
struct Chain {
  Value start{};
  /// Over the axes of the chain's end, with kAccumulator for the start's element.
  Expr element;
  std::vector<std::string> origins;

  /// Takes a mask of the last axis's padding off the element. Returns the true size of that axis.
  Expr take_padding_mask(const Shape& shape, double filler) {
    const Expr size = size_behind_mask(element, ir::axis_variables(shape).back(), filler);
    if (size.defined()) element = Expr(element.operand(1));
    return size;
  }
};

class AttentionMatcher {
 public:
  explicit AttentionMatcher(ir::Graph& graph) : graph_(graph), readers_(graph) {}

  /// The node that pointwise maps lead to from `start`, with the chain up to it, if there is one.
  std::optional<std::pair<Value, Chain>> follow(Value start) const {
    constexpr size_t kLongestChain = 24;
    const Shape shape = graph_.shape(start);
    std::map<Value, Expr> elements{{start, ir::load(ir::kAccumulator, DType::f32, {})}};
    std::set<Value> pending(readers_.of(start).begin(), readers_.of(start).end());
    Chain chain{start, elements[start], graph_[start].origins};
    Value last = start;
    while (!pending.empty() && elements.size() < kLongestChain) {
      const Value next = pending.extract(pending.begin()).value();
      if (next == Readers::kOutput) break;
      const ir::Node& node = graph_[next];
      if (node.as<ir::Map>() == nullptr) {
        const auto in_chain = [&](Value input) { return elements.contains(input); };
        if (!pending.empty() || node.inputs[0] != last ||
            std::ranges::count_if(node.inputs, in_chain) != 1) {
          break;
        }
        return std::pair(next, chain);
      }
      if (element_count(node.shape) != element_count(shape)) break;
      bool in_order = node.as<ir::Map>()->body->reduce_depth == 0;
      chain.element = elements[next] = ir::replace_loads(
          body_at(graph_, next, reshaped_axes(shape, node.shape)), [&](const Expr& load) {
            const auto member = elements.find(source_of(load));
            if (member == elements.end()) return load;
            in_order &= reads_in_order(load, graph_.shape(member->first), shape);
            return member->second;
          });
      if (!in_order) break;
      add_origins(chain.origins, node.origins);
      pending.insert(readers_.of(next).begin(), readers_.of(next).end());
      last = next;
    }
    return std::nullopt;
  }

  /// If the scores and the values mask the same keys at the end, takes the masks off and returns
  /// the number of keys: a kernel does better by stopping there. There may be two such masks, one
  /// for a range's padding and one for a cache's unused slots.
  Expr take_key_count(Chain& scores, Chain& weights, Value softmax, Value& values) {
    const Shape shape = graph_.shape(values);
    const ir::Index at = ir::axis_variables(shape);
    Expr key_count;
    while (true) {
      Expr value = read_through(graph_, values, at);
      if (value->op == Op::load && graph_[source_of(value)].as<ir::Map>() != nullptr)
        value = body_at(graph_, source_of(value), value->operands);
      Chain bare = scores;
      const Expr count = bare.take_padding_mask(graph_.shape(scores.start), -HUGE_VAL);
      const Expr of_values = size_behind_mask(value, at.end()[-2], 0);
      if (!count.defined() || !of_values.defined() || !count.same_as(of_values) ||
          (count->free_variables != 0 && shape.size() != 4)) {
        return key_count;
      }
      scores = bare;
      bare = weights;
      const Expr of_weights = bare.take_padding_mask(graph_.shape(softmax), 0);
      if (of_weights.defined() && of_weights.same_as(count)) weights = bare;
      graph_.set_origins({});
      values = graph_.map(graph_.type(values), shape,
                          [&](const ir::Index&) { return value.operand(1); });
      key_count = key_count.defined() ? ir::min(key_count, count) : count;
    }
  }

  /// The attention node for products `first` and `second`, in the shape of the second.
  Value build(const Chain& scores, const Chain& weights, Value second, Value values,
              const Expr& key_count) {
    const std::vector<Value> factors = graph_[scores.start].inputs;
    const Shape product = graph_.shape(scores.start);
    const Shape result = graph_.shape(second);
    const std::int64_t rows = product.end()[-2];
    const std::int64_t keys = product.back();
    const std::int64_t depth = graph_[factors[0]].shape.back();
    const std::int64_t heads = head_count(factors[0]);
    const std::int64_t batch = element_count(product) / (rows * keys * heads);

    ir::Node node{.type = graph_.type(second),
                  .shape = {batch, heads, rows, result.back()},
                  .origins = scores.origins};
    add_origins(node.origins, weights.origins);
    add_origins(node.origins, graph_[second].origins);
    graph_.set_origins(node.origins);
    double scale = 1;
    const Value key = graph_.reshape(unscaled(factors[1], scale), {batch, heads, depth, keys});
    node.inputs = {graph_.reshape(unscaled(factors[0], scale), {batch, heads, rows, depth}),
                   graph_.transpose(key, {0, 1, 3, 2}),
                   graph_.reshape(values, {batch, heads, keys, result.back()})};
    const Expr score = ir::substitute(without_rounding(scores.element),
                                      reshaped_axes({batch, heads, rows, keys}, product));
    const auto by_input = [&](const Expr& load) {
      if (load->integer == ir::kAccumulator) return load * scale;
      node.inputs.push_back(source_of(load));
      return ir::load(static_cast<int>(node.inputs.size()) - 1, load->type, load->operands);
    };
    node.operation = ir::Attention{
        .score = ir::replace_loads(score, by_input),
        .zero_masked_rows = without_rounding(weights.element)->op != Op::load,
        .key_count = key_count.defined() ? ir::replace_loads(key_count, by_input) : Expr()};
    return graph_.reshape(graph_.add(std::move(node)), result);
  }

 private:
  /// Exporters that fold heads into the batch leave their number in the query's indexing.
  std::int64_t head_count(Value query) const {
    const Shape& shape = graph_[query].shape;
    std::int64_t heads = shape.size() > 2 ? shape.end()[-3] : 1;
    if (shape.size() != 3 || graph_[query].as<ir::Map>() == nullptr) return heads;
    ir::visit({body_at(graph_, query, {})}, [&](const Expr& part) {
      if (part->op == Op::floor_mod && part.operand(0).same_as(ir::variable(0, shape[0])) &&
          shape[0] % part->integer == 0) {
        heads = part->integer;
      }
    });
    return heads;
  }

  /// `value` without a constant factor, which goes into `scale`, so that it can stay a view.
  Value unscaled(Value value, double& scale) {
    const Shape shape = graph_.shape(value);
    Expr element = read_through(graph_, value, ir::axis_variables(shape));
    while (element->op == Op::load && graph_[source_of(element)].as<ir::Map>() != nullptr) {
      const Expr body = body_at(graph_, source_of(element), element->operands);
      if (body->op != Op::mul && body->op != Op::div) break;
      const size_t side = body->op == Op::mul && body.operand(0)->op == Op::constant ? 1 : 0;
      const auto factor = ir::constant_value(body.operand(1 - side));
      if (!factor || body.operand(side)->op != Op::load) break;
      scale *= body->op == Op::mul ? *factor : 1 / *factor;
      element = body.operand(side);
    }
    return graph_.map(graph_.type(value), shape, [&](const ir::Index&) { return element; });
  }

  ir::Graph& graph_;
  Readers readers_;
};

bool only_zeroes_nan(const Expr& weight) {
  const Expr plain = ir::load(ir::kAccumulator, DType::f32, {});
  const Expr bare = without_rounding(weight);
  return bare.same_as(plain) || bare.same_as(ir::select(ir::is_nan(plain), 0, plain));
}

bool ends_alike(const Shape& a, const Shape& b) {
  return b.size() >= 2 && std::equal(a.end() - 2, a.end(), b.end() - 2);
}

}  // namespace

Replacements fuse_attention(ir::Graph& graph, const Target& target,
                            const SitePrecisions& precisions, Choices& choices,
                            std::vector<std::string>& remarks) {
  Replacements replacements;
  const bool fuses_any = target.fuses_cached_attention && graph.carries_state();
  if (!target.fuses_attention && !fuses_any) return replacements;
  AttentionMatcher matcher(graph);
  for (int number = 0, count = graph.size(); number < count; ++number) {
    const auto first = static_cast<Value>(number);
    if (graph[first].as<ir::MatMul>() == nullptr || !is_float(graph.type(first)) ||
        replacements.contains(first))
      continue;
    auto scores = matcher.follow(first);
    if (!scores || graph[scores->first].as<ir::Softmax>() == nullptr) continue;
    // Both are copies, since the matcher adds nodes, which moves the others.
    // NOLINTBEGIN(performance-unnecessary-copy-initialization)
    const ir::Node softmax = graph[scores->first];
    auto weights = matcher.follow(scores->first);
    if (!weights || graph[weights->first].as<ir::MatMul>() == nullptr) continue;
    const ir::Node second = graph[weights->first];
    // NOLINTEND(performance-unnecessary-copy-initialization)
    const Shape product = graph.shape(first);
    const std::string site = site_of(graph[first]);
    const std::int64_t depth = graph[graph[first].inputs[0]].shape.back();
    const Precision precision = precisions.of(graph, graph[first]);

    Value values = second.inputs[1];
    const Expr key_count =
        matcher.take_key_count(scores->second, weights->second, scores->first, values);

    std::string obstacle;
    if (softmax.as<ir::Softmax>()->axis + 1 != std::ssize(softmax.shape) ||
        softmax.shape.back() != product.back() ||
        !ends_alike(product, graph.shape(second.inputs[0])) || softmax.type == DType::f64) {
      obstacle = "its softmax does not run along the keys";
    } else if (precisions.keeps_wide(site_of(second)) != precisions.keeps_wide(site)) {
      obstacle = "only one of its products may be narrowed";
    } else if (!only_zeroes_nan(weights->second.element)) {
      obstacle = "its weights are changed after the softmax";
    } else if (!fuses_any && !target.fuses_attention(precision, depth, second.shape.back())) {
      obstacle = fmt::format("there is no {} kernel for head size {}", name_of(precision), depth);
    } else if (choices.on(kFuseAttention, site)) {
      replacements[weights->first] =
          matcher.build(scores->second, weights->second, weights->first, values, key_count);
    }
    if (!obstacle.empty())
      remarks.push_back(fmt::format("attention at {} is not fused: {}", site, obstacle));
  }
  return replacements;
}

}  // namespace dynotune::passes
