#pragma once

#include <map>
#include <vector>

#include "ir/graph.h"
#include "route/choices.h"

// What the passes over a Graph share. Here a load's source is a Value, not an input's position.
namespace dynotune::passes {

/// The most terms of a norm whose statistics and result are one kernel.
inline constexpr std::int64_t kLongestRow = 1 << 15;

inline ir::Value source_of(const ir::Expr& load) { return static_cast<ir::Value>(load->integer); }

/// For each node that an output needs, the needed nodes that read it; an output counts as kOutput.
class Readers {
 public:
  static constexpr auto kOutput = static_cast<ir::Value>(-1);

  explicit Readers(const ir::Graph& graph);
  const std::vector<ir::Value>& of(ir::Value value) const {
    return readers_[static_cast<size_t>(value)];
  }
  bool is_live(ir::Value value) const { return !of(value).empty(); }
  /// The one node that reads `value`, if it is no output.
  std::optional<ir::Value> sole(ir::Value value) const;

 private:
  std::vector<std::vector<ir::Value>> readers_;
};

/// Each output, followed by its length if it has one.
std::vector<ir::Value> output_values(const ir::Graph& graph);

/// `expr`, whose load k reads input k of `node`, with loads of values instead.
ir::Expr by_value(const ir::Graph& graph, const ir::Node& node, const ir::Expr& expr);
/// A Map's body at `index`.
ir::Expr body_at(const ir::Graph& graph, ir::Value map, const ir::Index& index);

/// A Map that only moves elements, or makes them from their index alone: free to inline.
bool is_view(const ir::Graph& graph, ir::Value value);
/// Element `index` of `value`, seen through it if it is a view.
ir::Expr read_through(const ir::Graph& graph, ir::Value value, const ir::Index& index);

/// Whether no run-time value reaches it.
bool is_constant_in(const ir::Graph& graph, const ir::Expr& expr);

/// Whether it is a product of eight-bit integers, summed as int32.
bool multiplies_codes(const ir::Graph& graph, const ir::Node& node);

/// The same position as axis_variables(from), in `to`.
ir::Index reshaped_axes(const Shape& from, const Shape& to);
/// Whether `load`, made over axis_variables(domain), reads all of `shape` in row-major order.
bool reads_in_order(const ir::Expr& load, const Shape& shape, const Shape& domain);

/// The body of the one map that reads `value`, over `value`'s own axes, if it reads it in order.
std::optional<ir::Expr> pointwise_reader(const ir::Graph& graph, const Readers& readers,
                                         ir::Value value);

/// `expr`, with `new_part` wherever it has `old_part`.
ir::Expr with_part(const ir::Expr& expr, const ir::Expr& old_part, const ir::Expr& new_part);
/// `expr`, with no rounding to narrow floats.
ir::Expr without_rounding(const ir::Expr& expr);

/// The number of distinct parts.
int size_of(const std::vector<ir::Expr>& expressions);
using dynotune::size_of;

void add_origins(std::vector<std::string>& origins, const std::vector<std::string>& more);
std::string site_of(const ir::Node& node);

/// As Choices::get, where only `offered` differ at this site, so that `tune` tries no others there.
std::string choose_among(Choices& choices, const Knob& knob, const std::string& site,
                         std::vector<std::string> offered);
/// For a knob of "auto", `form` and `other`: whether `site` has `form`. "auto" means `usually`.
bool takes_form(Choices& choices, const Knob& knob, const std::string& site,
                const std::string& form, const std::string& other, bool usually);

/// A pass appends nodes to its graph, and names the old ones that they stand for.
using Replacements = std::map<ir::Value, ir::Value>;

}  // namespace dynotune::passes
