// A group or instance norm sums over pixels, which lie far apart when channels are last, and it has
// too few results to fill a GPU. So each channel's pixels are cut into pieces, and one pass finds
// every piece's mean and squared deviations, with neighbouring threads on neighbouring channels.
// The pieces are merged by Chan's formula, which loses no digits to a large mean.
#include <algorithm>
#include <bit>

#include "ir/transform.h"
#include "passes/graph_passes.h"
#include "passes/value_facts.h"

namespace dynotune::passes {
namespace {

using ir::Expr;
using ir::Op;
using ir::Value;

const Knob kPieces({
    .name = "reduce:pieces",
    .values = {"on", "off"},
    .help = "Find a group or instance norm's mean and variance in one pass over pieces of each "
            "channel.",
    .per_site = true,
    .gain = 0.002,
    .rebuild = Rebuild::retime,
});

/// The sum of `(element - mean)^2` where `counts` holds. All are over the axes of its map, and all
/// but the mean over `position` too.
struct Deviations {
  Expr position;
  Expr counts;
  Expr element;
  Expr mean;

  std::int64_t length() const { return position->range.high + 1; }
  Expr sum_of_elements() const {
    return ir::reduce(Op::add, length(), [&](const Expr& at) {
      return ir::substitute(ir::select(counts, element, 0), position, at);
    });
  }
};

class MomentSplitter {
 public:
  MomentSplitter(ir::Graph& graph, Choices& choices) : graph_(graph), choices_(choices) {}

  Replacements run() {
    const Readers readers(graph_);
    for (int number = 0, count = graph_.size(); number < count; ++number) {
      const auto value = static_cast<Value>(number);
      has_channels_last_.push_back(has_channels_last(value));
      const auto* map = graph_[value].as<ir::Map>();
      if (map != nullptr && map->body->reduce_depth == 1 && readers.is_live(value) &&
          !graph_[value].is_constant)
        split(value);
    }
    return replacements_;
  }

 private:
  /// Whether its second axis will be the fastest in memory. Tokens that a convolution made have
  /// their channels there too, but as their last axis.
  bool has_channels_last(Value value) const {
    const ir::Node& node = graph_[value];
    if (node.as<ir::Map>() == nullptr || node.shape.size() < 3)
      return node.as<ir::Conv>() != nullptr;
    const Expr channel = ir::axis_variables(node.shape)[1];
    return std::ranges::any_of(ir::loads_in({body_at(graph_, value, {})}), [&](const Expr& load) {
      if (has_channels_last_[load->integer]) return load.operand(1).depends_on(channel);
      return load->operands.size() == 3 && node.shape.size() == 4 &&
             load.operand(2).same_as(channel);
    });
  }

  /// `expr`, or what it loads if that is pointwise work: an exporter may spell each step.
  Expr opened(const Expr& expr) const {
    if (expr->op != Op::load) return expr;
    const auto* map = graph_[source_of(expr)].as<ir::Map>();
    if (map == nullptr || map->body->reduce_depth > 0) return expr;
    const Expr body = body_at(graph_, source_of(expr), expr->operands);
    return body->op == Op::narrow ? body.operand(0) : body;
  }

  std::optional<Deviations> as_deviations(const Expr& sum) const {
    if (sum->op != Op::reduce || ir::combiner_of(sum) != Op::add || !is_float(sum->type)) return {};
    const Expr& term = sum.operand(1);
    const bool is_padded = term->op == Op::select && ir::is_size_test(term.operand(0)) &&
                           ir::constant_value(term.operand(2)) == 0.0;
    const Expr square = opened(is_padded ? term.operand(1) : term);
    if (!is_square(square)) return {};
    const Expr centred = opened(square.operand(0));
    if (centred->op != Op::sub) return {};
    const Deviations found{sum.operand(0), is_padded ? term.operand(0) : ir::always(),
                           centred.operand(0), centred.operand(1)};
    const bool is_centring = found.element->op == Op::load && found.mean->op == Op::load &&
                             !found.mean.depends_on(found.position) &&
                             graph_[source_of(found.mean)].as<ir::Map>() != nullptr;
    return is_centring ? std::optional(found) : std::nullopt;
  }

  /// How many terms each channel has, or nothing if a kernel does well to take whole rows.
  std::optional<std::int64_t> pixels_of(const Deviations& sum) const {
    constexpr std::int64_t kLongestColumn = 1 << 10;
    const Value source = source_of(sum.element);
    const Shape shape = graph_.shape(source);
    const Expr address = ir::flatten(sum.element->operands, shape);
    const bool is_in_order = !(address - sum.position).depends_on(sum.position);
    std::int64_t pixels = sum.length();
    if (is_in_order && shape.size() > 2) {
      pixels = element_count(Shape(shape.begin() + 2, shape.end()));
    } else if (!is_in_order) {
      ir::visit({address}, [&](const Expr& part) {
        if (part->op == Op::floor_div && part.operand(0).same_as(sum.position))
          pixels = part->integer;
      });
    }
    if (sum.length() % pixels != 0) return {};
    const bool is_across = !is_in_order || has_channels_last_[static_cast<size_t>(source)];
    const bool is_grouped = pixels < sum.length() && pixels > 1;
    if (sum.length() > kLongestRow || (is_across && (is_grouped || pixels > kLongestColumn)))
      return pixels;
    return {};
  }

  void split(Value variance) {
    const Expr body = body_at(graph_, variance, {});
    ir::visit({body}, [&](const Expr& part) {
      const auto sum = as_deviations(part);
      if (!sum || replacements_.contains(variance)) return;
      const Value mean = source_of(sum->mean);
      const auto pixels = pixels_of(*sum);
      if (!pixels || replacements_.contains(mean) ||
          !reads_in_order(sum->mean, graph_.shape(mean), graph_.shape(variance)))
        return;
      const Expr mean_body = body_at(graph_, mean, sum->mean->operands);
      const Expr total = sum->sum_of_elements();
      if (mean_body->reduce_depth != 1 ||
          with_part(mean_body, total, sum->mean)->reduce_depth > 0 ||
          !counts_only_pixels(*sum, *pixels) || !choices_.on(kPieces, site_of(graph_[variance])))
        return;
      graph_.set_origins(graph_[variance].origins);
      const Pieces pieces = cut(*sum, variance, *pixels);
      const Expr new_mean = with_part(mean_body, total, pieces.total());
      replace(mean, ir::substitute(new_mean, reshaped_axes(graph_.shape(mean), pieces.domain)));
      replace(variance, with_part(body, part, pieces.squared_deviations(new_mean)));
    });
  }

  static bool counts_only_pixels(const Deviations& sum, std::int64_t pixels) {
    const Expr channel = ir::variable(0, sum.length() / pixels);
    const Expr pixel = ir::variable(1, pixels);
    return (sum.counts->free_variables & ~sum.position->free_variables) == 0 &&
           !ir::substitute(sum.counts, sum.position, channel * pixels + pixel).depends_on(channel);
  }

  void replace(Value old, const Expr& body) {
    const Expr valid = graph_[old].valid;
    replacements_[old] =
        graph_.map(graph_.type(old), graph_.shape(old), [&](const ir::Index&) { return body; });
    graph_.set_valid(replacements_[old], valid);
  }

  /// The tensors are [piece, channel], with the channels of one result side by side.
  struct Pieces {
    const ir::Graph& graph;
    Shape domain;
    std::int64_t channels;
    /// Of one result, unless a range leaves that open.
    std::optional<std::int64_t> terms;
    Value counts;
    Value means;
    Value squares;

    Expr first() const { return ir::flatten(ir::axis_variables(domain), domain) * channels; }
    Expr merged(const std::function<Expr(const ir::Index&)>& term) const {
      return ir::reduce(Op::add, {graph[means].shape[0], channels},
                        [&](const ir::Index& at) { return term({at[0], first() + at[1]}); });
    }
    /// Around the first piece's mean, or a long sum would lose digits to a large one.
    Expr total() const {
      const Expr pivot = graph.at(means, {0, first()});
      const auto count = [&](const ir::Index& at) { return graph.at(counts, {at[0]}); };
      return pivot * (terms ? static_cast<double>(*terms) : merged(count)) +
             merged([&](const ir::Index& at) { return count(at) * (graph.at(means, at) - pivot); });
    }
    Expr squared_deviations(const Expr& mean) const {
      return merged([&](const ir::Index& at) {
        const Expr apart = graph.at(means, at) - mean;
        return graph.at(squares, at) + apart * apart * graph.at(counts, {at[0]});
      });
    }
  };

  Pieces cut(const Deviations& sum, Value variance, std::int64_t pixels) {
    // About as many results as keep a GPU busy, when a few dozen threads share each.
    constexpr std::int64_t kResults = 1 << 15;
    const Shape domain = graph_.shape(variance);
    const DType type = sum.element->type;
    const std::int64_t channels = sum.length() / pixels;
    const std::int64_t columns = element_count(domain) * channels;
    const auto ideal = std::bit_ceil<std::uint64_t>(ceil_div(columns * pixels, kResults));
    const std::int64_t length = std::min(pixels, std::clamp<std::int64_t>(ideal, 128, 1024));
    const Shape shape{ceil_div(pixels, length), columns};
    const ir::Index at = ir::axis_variables(shape);
    const ir::Index result = ir::unflatten(ir::floor_div(at[1], channels), domain);
    const Expr start = ir::floor_mod(at[1], channels) * pixels;
    const auto is_there = [&](const Expr& within) {
      const Expr pixel = at[0] * length + within;
      return pixel < pixels && ir::substitute(sum.counts, sum.position, ir::min(pixel, pixels - 1));
    };
    const Expr own = ir::substitute(sum.element, result);
    const auto element = [&](const Expr& pixel) {
      return ir::substitute(own, sum.position, start + ir::min(pixel, pixels - 1));
    };
    // Sums are taken around one of the piece's own elements, so that little cancels.
    const Expr pivot = ir::select(is_there(0), element(at[0] * length), element(0));
    const auto sum_of = [&](const std::function<Expr(const Expr&)>& function) {
      return ir::reduce(Op::add, length, [&](const Expr& within) {
        return function(ir::select(is_there(within), element(at[0] * length + within) - pivot, 0));
      });
    };
    const Value counts = graph_.map(type, {shape[0]}, [&](const ir::Index&) {
      if (ir::is_always(sum.counts))
        return ir::cast(ir::min(pixels - at[0] * length, length), type);
      return ir::reduce(Op::add, length,
                        [&](const Expr& within) { return ir::cast(is_there(within), type); });
    });
    const Expr share = 1 / ir::max(graph_.at(counts, {at[0]}), 1);
    const Expr offset = sum_of([](const Expr& apart) { return apart; });
    const Expr squares = sum_of([](const Expr& apart) { return apart * apart; });
    const auto stored = [&](const Expr& body) {
      const Value value = graph_.map(type, shape, [&](const ir::Index&) { return body; });
      graph_.set_valid(value, ir::substitute(graph_[variance].valid, result));
      return value;
    };
    return {graph_,
            domain,
            channels,
            ir::is_always(sum.counts) ? std::optional(sum.length()) : std::nullopt,
            counts,
            stored(pivot + offset * share),
            stored(ir::max(squares - offset * offset * share, 0))};
  }

  ir::Graph& graph_;
  Choices& choices_;
  std::vector<bool> has_channels_last_;
  Replacements replacements_;
};

}  // namespace

Replacements split_moments(ir::Graph& graph, Choices& choices) {
  return MomentSplitter(graph, choices).run();
}

}  // namespace dynotune::passes
