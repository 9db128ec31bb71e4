#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "codegen/approximations.h"

namespace dynotune::codegen {

/// `buffer[address] = value` if `condition` holds.
struct Store {
  ir::Expr address;
  ir::Expr value;
  ir::Expr condition = ir::integer_constant(DType::boolean, 1);
};

struct WriterOptions {
  /// CUDA merges neighbouring loads and stores into accesses of up to 16 bytes.
  bool cuda = true;
  Approximations approximations;
  /// For ir::across_threads: "stride, count, threads", as the CUDA prelude takes them.
  std::string sharing;
};

/// Prints expressions as C++ or CUDA statements, each distinct part once per scope. A load that
/// might fall outside its buffer is guarded. No text from a model gets into the source.
class SourceWriter {
 public:
  SourceWriter(const std::vector<ir::Buffer>& buffers, WriterOptions options);

  /// Gives a variable, or any other expression such as an accumulator, its text in this scope.
  /// A variable must hold a value inside its range, or loads are not safe.
  void bind(const ir::Expr& expr, std::string text);
  /// In CUDA: binds element `lane` of a vector of `stored`, which lies in that 32-bit word.
  void bind_lane(const ir::Expr& element, DType stored, const std::string& word, int lane);
  /// Announces what will be printed, so that neighbouring loads become one vector load and
  /// reductions of one length share a loop.
  void expect(const std::vector<ir::Expr>& roots);
  void expect(const std::vector<Store>& stores);

  /// Prints what `expr` still needs, and returns its name.
  std::string value(const ir::Expr& expr);
  /// Prints the expected loads that `wanted` picks and whose variables are bound, ahead of their
  /// use.
  void load_early(const std::function<bool(const ir::Expr& load)>& wanted);
  /// In CUDA: the 32-bit words that hold `lanes` as `type`.
  std::vector<std::string> words(DType type, std::span<const ir::Expr> lanes);
  /// Prints every value, then the stores, merged where they are adjacent and aligned.
  void store(int buffer, const std::vector<Store>& stores);

  void line(const std::string& text);
  /// `header {`. Names made inside are forgotten at close().
  void open(const std::string& header);
  void close(const std::string& after = "");
  /// The text printed since the last call.
  std::string take() { return std::exchange(text_, {}); }

  /// The name of `buffer`'s pointer, which makes it an argument.
  std::string pointer(int buffer, bool written = false);
  /// In order of first use; argument k is named bk.
  const std::vector<ir::Argument>& arguments() const { return arguments_; }
  /// Such as "const float* b0, unsigned short* b1".
  std::string parameter_list() const;

 private:
  /// A load that gives zero unless `condition` holds.
  struct Access {
    int buffer;
    ir::Expr address;
    ir::Expr condition;

    static std::optional<Access> of(const ir::Expr& expr);
    /// Equal for accesses that differ only in their constant offset.
    std::tuple<int, ir::ExprId, ir::ExprId> family() const;
    std::int64_t offset() const;
  };

  struct Scope {
    std::unordered_map<ir::ExprId, std::string> names;
    std::uint64_t bound_variables = 0;
  };

  const std::string* known(const ir::ExprId& id) const;
  std::string declare(std::string_view type, const std::string& text);
  std::string print(const ir::Expr& expr);
  std::string print_reduction(const ir::Expr& reduction);

  // In memory_access.cpp.
  std::string print_load(const Access& access, const ir::Expr& expr);
  std::string guard(const Access& access, int width);
  std::string place(int buffer, const ir::Expr& address, bool written);
  int load_width(const Access& access) const;
  int store_width(int buffer, std::span<const Store> stores) const;

  const std::vector<ir::Buffer>& buffers_;
  WriterOptions options_;
  std::string text_;
  std::vector<Scope> scopes_{1};
  std::vector<ir::Argument> arguments_;
  std::vector<ir::Expr> expected_loads_;
  std::vector<ir::Expr> expected_reductions_;
  std::map<std::tuple<int, ir::ExprId, ir::ExprId>, std::set<std::int64_t>> expected_offsets_;
  int next_name_ = 0;
};

}  // namespace dynotune::codegen
