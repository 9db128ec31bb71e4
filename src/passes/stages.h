#pragma once

#include <set>

#include "ir/graph.h"
#include "passes/precision.h"

// The graph while it is being fused. A stage is a tensor with the way to compute it; a load's
// source is a stage's number. Fusing substitutes one stage into others, and the stages that remain
// become regions.
namespace dynotune::passes {

/// Where a stage lies in the memory of a concatenation.
struct Place {
  /// The outermost concatenation's stage.
  int whole = 0;
  std::int64_t offset = 0;
  /// From the offset on, over axis_variables(shape).
  ir::Expr address;
};

struct Stage {
  enum class Kind : std::uint8_t { gone, input, tensor, computed, output };

  Kind kind = Kind::gone;
  DType type = DType::f32;
  Shape shape;
  /// The axes in memory, slowest first; empty for row-major.
  std::vector<int> order;
  bool is_constant = false;
  /// For Kind::tensor.
  ir::Constant constant;

  std::optional<ir::Heavy> operation;
  std::vector<Operand> operands;
  Precision precision = Precision::fp32;
  /// What `value` is over: as many points as `shape`, in the same row-major order unless
  /// `stored_at` says which element each gives.
  Shape domain;
  ir::Index stored_at;
  ir::Expr value;
  /// Size tests over the domain. Where they fail, nothing is stored.
  ir::Expr valid = ir::always();
  /// For an input or output that has an extent: the true sizes, in which it is dense.
  ir::Index sizes;
  /// Applied after `value` is stored.
  std::optional<ir::Update> update;

  /// Of an input: a context keeps it, or an output takes over the caller's tensor.
  bool is_state = false;
  bool is_carried = false;
  /// Of an output: the input whose next value it is.
  std::optional<int> next_of;
  /// The input whose buffer it is stored in. An update then starts from what that holds.
  std::optional<int> home;
  /// Of an update in place: the attention that runs it as a prelude.
  std::optional<int> run_by;

  std::optional<Place> place;
  /// Of a concatenation that has no kernel: the stages that are stored in it, and the pieces that
  /// it computes itself, each with a place. A piece that another has computed is not repeated.
  std::vector<int> parts;
  std::vector<Stage> pieces;

  bool is_view = false;
  /// Of a map: it is stored, however cheap it would be to compute in its readers.
  bool is_kept = false;
  /// Scores, which may hold masks far outside the narrow types.
  bool feeds_softmax = false;
  /// A bit for each axis that its reductions are shared along.
  std::uint64_t row_axes = 0;
  std::string site;
  std::vector<std::string> origins;
  std::set<int> readers;

  bool is_computed() const { return kind == Kind::computed || kind == Kind::output; }
  bool is_heavy() const { return operation.has_value(); }
  template <ir::HeavyKind Wanted>
  const Wanted* as() const {
    return operation ? operation->as<Wanted>() : nullptr;
  }
  bool is_joined() const { return !parts.empty() || !pieces.empty(); }
  bool is_map() const { return is_computed() && !is_heavy() && !update && !is_joined(); }
  std::vector<ir::Expr> expressions() const;
  void transform(const std::function<ir::Expr(const ir::Expr&)>& change);
  /// The other stages that it loads.
  std::set<int> sources() const;
  Shape strides() const { return strides_in_order(shape, order); }
  /// The element that each point of the domain gives.
  ir::Index position() const;
  /// Of element `index`, within its buffer.
  ir::Expr address(const ir::Index& index) const;
};

/// Sources come before their readers.
using Stages = std::vector<Stage>;

/// A stage for each node, under its number, then a copy for each of output_values(graph).
Stages make_stages(const ir::Graph& graph, const SitePrecisions& precisions);
/// Sets every stage's readers, and drops those that no output needs.
void link_stages(Stages& stages);

bool reads_only_constants(const Stages& stages, const ir::Expr& expr);
/// Whether it reads memory that is overwritten during a run, so that it cannot run any later.
bool reads_state(const Stages& stages, const Stage& stage);
/// Whether a library runs it, which would copy to or from a dense tensor.
bool wants_dense(const Stages& stages, const Stage& stage, const Target& target);

std::string print(const Stages& stages);
/// Throws an InternalError that shows the stage at fault.
void verify(const Stages& stages);

/// Each heavy operation takes over the pointwise maps that follow it.
void grow_epilogues(Stages& stages, Choices& choices);
/// Substitutes maps into their readers where that beats storing them.
/// `fills_prologues` lets kernels for a few rows compute their own inputs.
void inline_maps(Stages& stages, Choices& choices, bool fills_prologues, bool packs_masks);
void choose_storage_types(Stages& stages, const ir::Graph& graph, const SitePrecisions& precisions,
                          Choices& choices);
void choose_layouts(Stages& stages, Choices& choices);
Program make_program(const Stages& stages, const ir::Graph& graph);

}  // namespace dynotune::passes
