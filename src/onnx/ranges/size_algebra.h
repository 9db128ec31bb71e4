#pragma once

#include <map>

#include "ir/graph.h"

namespace dynotune::onnx {

/// A model's shape arithmetic, as expressions of the extents.
///
/// Two sizes that a model takes for equal may be spelled differently, or be equal only for some
/// requests. Nothing here is guessed: what cannot be seen from the expressions becomes a
/// requirement of the graph, which is tested for each request before the plan serves it.
///
/// A size that depends on data is an extent too while a model is lowered, in a slot after the
/// graph's own. What is required of such a computed size becomes a check that a kernel makes.
class SizeAlgebra {
 public:
  struct Computed {
    /// Its load, as Graph::at gives it.
    ir::Expr element;
    ir::Range range;
  };
  struct Check {
    ir::Expr holds;
    std::string origin;
  };
  /// The range of a computed size of which nothing is known.
  static constexpr ir::Range kAnySize{-INT32_MAX, INT32_MAX};

  explicit SizeAlgebra(ir::Graph& graph) : graph_(graph) {}

  /// The extent for an integer that a kernel computes, and which lies in `range`.
  ir::Expr computed(const ir::Expr& element, ir::Range range);
  const std::vector<Computed>& computed_sizes() const { return computed_; }
  /// Throws InputError if only kAnySize limits it.
  void require_bounded(const ir::Expr& size) const;

  /// `holds` may load, and is tested on the device.
  void check(const ir::Expr& holds, std::string origin);
  const std::vector<Check>& checks() const { return checks_; }
  /// An earlier segment has made them.
  void forget_checks() { checks_.clear(); }
  /// Checks count only where this holds, as in the branch that is taken.
  ir::Expr guard = ir::always();

  /// Names the node behind the requirements that follow.
  void set_origin(std::string origin) { origin_ = std::move(origin); }
  /// Throws InputError if it holds at none of the trial sizes.
  void require(const ir::Expr& holds, std::string_view what);
  /// Throws InputError for a size that has a range and one that does not.
  void require_equal(const ir::Expr& a, const ir::Expr& b);
  /// At the ends of the ranges and a few sizes between.
  bool seem_equal(const ir::Expr& a, const ir::Expr& b);

  /// `size`, which must not exceed a state's `capacity`, with no more room than that.
  ir::Expr within_capacity(const ir::Expr& size, std::int64_t capacity);

  /// An integer that extents and constants give, as an index whose range is no wider than it need
  /// be.
  ir::Expr as_index(const ir::Expr& integer);

  /// Works out the elements of `value` if it is small and made of extents and constants alone.
  void learn(ir::Value value);
  /// The elements of the Map `value`, if those of its inputs that `known` gives are enough.
  std::optional<ir::Index> worked_out(
      ir::Value value, const std::function<const ir::Index*(ir::Value)>& known) const;
  /// Null unless learn() has.
  const std::vector<ir::Expr>* elements_of(ir::Value value) const;
  /// `value` as a node that loads nothing, or as a constant, if its elements are known.
  ir::Value restated(ir::Value value);

 private:
  const std::vector<std::vector<std::int64_t>>& trials();
  ir::Expr as_computed_index(const ir::Expr& index);

  ir::Graph& graph_;
  std::string origin_;
  std::vector<std::vector<std::int64_t>> trials_;
  std::map<ir::Value, std::vector<ir::Expr>> elements_;
  /// What within_capacity() gave for each size, since a model may work the same one out again.
  std::map<ir::ExprId, ir::Expr> capped_;
  std::vector<Computed> computed_;
  /// The extent for each element, and for each expression that one stands for.
  std::map<ir::ExprId, ir::Expr> computed_extents_;
  std::vector<Check> checks_;
};

/// An axis of size 1 has no variable to follow, so one of a computed size has at least this room.
inline constexpr std::int64_t kLeastComputedRoom = 2;
/// The most elements of a tensor that sizes are read from.
inline constexpr std::int64_t kMostShapeElements = 64;

/// Whether a computed size goes into `expr`.
bool is_computed(const ir::Graph& graph, const ir::Expr& expr);

}  // namespace dynotune::onnx
