#pragma once

#include "base/tensor.h"
#include "ir/expr.h"

namespace dynotune::ir {

/// Plans store these numbers: add new ones at the end.
enum class BufferRole : std::uint8_t {
  input,
  output,
  scratch,  ///< lives in a context's arena
  weight,   ///< one of the model's, as it is stored
  literal,  ///< a small constant held by the plan
  derived,  ///< computed from constants when the plan is loaded
  extents,  ///< the true sizes, which a context writes before a run
  state,    ///< a context's, which outlives a run
};

struct RoleTraits {
  std::string_view name;
  /// The caller owns it, and may move it between runs.
  bool is_port = false;
  /// It is the same in every run.
  bool is_constant = false;
  /// No step writes it.
  bool is_given = false;
};

/// An empty name for a number that is no role.
constexpr RoleTraits traits_of(BufferRole role) {
  // clang-format off
  switch (role) {
    case BufferRole::input: return {.name = "input", .is_port = true, .is_given = true};
    case BufferRole::output: return {.name = "output", .is_port = true};
    case BufferRole::scratch: return {.name = "scratch"};
    case BufferRole::weight: return {.name = "weight", .is_constant = true, .is_given = true};
    case BufferRole::literal: return {.name = "literal", .is_constant = true, .is_given = true};
    case BufferRole::derived: return {.name = "derived", .is_constant = true};
    case BufferRole::extents: return {.name = "extents", .is_given = true};
    case BufferRole::state: return {.name = "state"};
  }
  // clang-format on
  return {};
}

/// Flat storage that kernels load from and store to, aligned to at least 16 bytes.
struct Buffer {
  using Role = BufferRole;

  Role role = Role::scratch;
  DType type = DType::f32;
  std::int64_t count = 0;
  int weight = 0;  ///< which one, for Role::weight
  /// The elements of Role::literal; for Role::extents, those that tactics are timed with.
  Tensor literal;
  /// In a region for a range, of an input that is dense at its true sizes: its true count.
  Expr true_count;

  /// No load may go past so many elements.
  Expr readable() const { return true_count.defined() ? true_count : Expr(count); }
  bool is_port() const { return traits_of(role).is_port; }
  bool is_constant() const { return traits_of(role).is_constant; }
  size_t bytes() const { return count * size_of(type); }
};

/// A buffer as one kernel uses it.
struct Argument {
  int buffer = 0;
  bool written = false;  ///< and perhaps read too
};

}  // namespace dynotune::ir
