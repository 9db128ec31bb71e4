#pragma once

#include <set>

#include "ir/graph.h"
#include "passes/pipeline.h"

namespace dynotune::passes {

/// No sum of so many products of codes overflows an int32.
inline constexpr std::int64_t kDeepestSum = 1 << 15;

/// The `precision` knob, resolved against a back end and a node's own type.
class SitePrecisions {
 public:
  /// Throws InputError if the route names a precision that the back end lacks.
  SitePrecisions(const Target& target, Choices& choices);

  /// Finds the sites whose products a narrow precision leaves in the model's type, unless the
  /// route names them, and adds a remark on each.
  void find_wide_sites(const ir::Graph& graph, std::vector<std::string>& remarks);
  bool keeps_wide(const std::string& site) const { return wide_sites_.contains(site); }
  /// By value: whether a narrow precision must store it in the model's type.
  std::vector<bool> wide_stores(const ir::Graph& graph) const;

  /// What the route asks of a heavy operation, as far as it suits that.
  Precision wanted(const ir::Graph& graph, const ir::Node& node) const;
  /// What a heavy operation multiplies in as it stands: a quantised precision only if its operands
  /// are codes.
  Precision of(const ir::Graph& graph, const ir::Node& node) const;
  /// Whether `node`'s site has a precision of its own that `leader`'s does not have.
  bool sets_apart(const ir::Node& node, const ir::Node& leader) const;
  /// What a value of the float `type` is stored as, where nothing speaks for keeping it wide.
  DType narrow_storage(DType type) const;

 private:
  Precision resolve(const std::string& setting, DType type) const;
  Precision unquantized(Precision precision) const;

  const Target& target_;
  Choices& choices_;
  bool is_mixed_ = false;
  std::set<std::string> wide_sites_;
};

/// Whether it asks for anything narrower than fp32, other than the model's own types.
bool narrows(const Route& route);

/// Whether it asks for `precision` anywhere.
bool asks_for(const Route& route, Precision precision);

/// Whether `node` is a layer with weights, large and even enough for that quantised precision.
bool suits(Precision precision, const ir::Graph& graph, const ir::Node& node);

}  // namespace dynotune::passes
