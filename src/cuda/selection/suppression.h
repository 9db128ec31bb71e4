#pragma once

#include <optional>

#include "codegen/source_writer.h"
#include "plan/emitter.h"

namespace dynotune::cuda {

/// A greedy scan that keeps each step in the next free slot unless a kept one suppresses it, as
/// onnx::unsuppressed_boxes() writes it. Its first steps are settled from a matrix of all pairs.
class Suppression {
 public:
  /// `kernel` must outlive the result.
  static std::optional<Suppression> of(const ir::Kernel& kernel);

  /// What the matrix covers: a multiple of 32.
  std::int64_t marked_steps() const { return marked_steps_; }

  /// Adds the step that makes the matrix, and returns its buffer.
  int emit_marks(Emitter& emitter) const;
  /// Prints the scan of those steps by a block of `warps` for the domain's `point`. It sets
  /// `first`, the step to go on from.
  void print_scan(codegen::SourceWriter& writer, const ir::Expr& point, int marks, int warps) const;

  /// The CUDA text that print_scan() calls.
  static const char* helpers();

 private:
  explicit Suppression(const ir::Kernel& kernel) : kernel_(&kernel) {}

  ir::Expr at_point(const ir::Expr& expr, const ir::Expr& point) const;
  /// Whether `step`, which may lie past the last, has yet to be tried.
  void print_is_pending(codegen::SourceWriter& writer, const ir::Expr& point) const;
  std::string marks_of(codegen::SourceWriter& writer, int marks, bool written) const;

  const ir::Kernel* kernel_;
  /// The reduction that finds the free slot, the load of a slot in it, and the test of that.
  ir::Expr search_;
  ir::Expr rival_;
  ir::Expr suppresses_;
  std::int64_t marked_steps_ = 0;
};

}  // namespace dynotune::cuda
