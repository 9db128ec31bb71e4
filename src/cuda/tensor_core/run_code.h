#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "codegen/source_writer.h"
#include "ir/guarded_load.h"
#include "region/region.h"

namespace dynotune::cuda {

using ir::GuardedLoad;

/// The variables of generated code that handles `lanes` consecutive columns of a row at a time.
struct RunSpace {
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  int lanes = 8;
  std::int64_t heads = 1;
  /// Whether fetch_column() may run before the wait for earlier kernels.
  bool early_columns = true;
  /// The four lanes of a quad have the runs of one band of a row, and go through it together. They
  /// then share the row's reductions, and can sum the band.
  bool has_quads = false;

  ir::Expr head() const { return ir::variable(0, heads); }
  ir::Expr row() const { return ir::variable(1, rows); }
  ir::Expr run() const { return ir::variable(2, ceil_div(columns, lanes)); }
  ir::Expr lane() const { return ir::variable(3, lanes); }
  /// The last run may go past the last column.
  ir::Expr column() const { return run() * lanes + lane(); }
};

/// `place < count`, spelled so that the `lanes` of a run share the test where they can. Otherwise
/// their loads and stores would not merge.
ir::Expr is_before(const ir::Expr& place, std::int64_t count, int lanes);

/// Pointwise work as the struct that tc_common.cuh describes, with its loads split off so that a
/// template can issue them early.
class RunCode {
 public:
  /// finish() runs `kernel`, whose domain is at `point`, on the sums in `values`.
  static RunCode storing(const RunSpace& space, const ir::Kernel& kernel, const ir::Index& point,
                         const std::vector<ir::Buffer>& buffers);
  /// finish() replaces the sums in `values` by `value`.
  static RunCode mapping(const RunSpace& space, const ir::Expr& value,
                         const std::vector<ir::Buffer>& buffers);
  /// finish() leaves `value` in `values` as pairs of `type`.
  static RunCode packing(const RunSpace& space, const ir::Expr& value, DType type,
                         const std::vector<ir::Buffer>& buffers);

  /// For code that maps: finish() also stores its values, as `type`.
  void store_too(int buffer, DType type, const ir::Expr& address, const ir::Expr& condition) {
    stores_.push_back({{buffer, address, value_, condition}, type});
  }
  /// For code that stores, in a space with quads.
  void add_band_sums(const BandSums& sums) { band_sums_ = sums; }

  /// The registers that a Column and a Fetched take. A Column is whole vectors.
  int column_registers() const {
    return static_cast<int>(round_up(registers(true), column_unit()));
  }
  int fetched_registers() const { return registers(false); }
  /// The load instructions of fetch().
  int fetched_loads() const;
  /// Roughly, the arithmetic instructions for one element.
  int instructions() const;
  const ir::Expr& value() const { return value_; }
  int lanes() const { return space_.lanes; }
  DType result_type() const { return result_type_; }
  /// For each column. Less than an element if neighbours make one result.
  double stored_bytes() const { return stored_bytes_; }

  /// Gives the struct a function `name()` that returns `count`, which may depend on the head.
  void add_count(std::string name, const ir::Expr& count) {
    counts_.emplace_back(std::move(name), count);
  }
  /// For code that stores: the rows after so many are all padding. At least 1.
  ir::Expr rows_in_use() const;
  /// The same: whether the head has anything but padding.
  ir::Expr is_head_in_use() const;

  /// `head` is the C++ expression for the space's head.
  void print(codegen::SourceWriter& writer, const std::string& name, const std::string& head) const;

 private:
  /// Something that needs loads but no sum.
  struct Part {
    ir::Expr expr;
    /// What it is in each lane, with none twice.
    std::vector<ir::Expr> lanes;
    bool is_column = false;
    /// It has a reduction that all of a row shares, and fetch_row() works it out.
    bool is_row = false;
    /// Set for one aligned vector load, which is kept as it lies in memory.
    std::optional<ir::Buffer> vector_of;
  };

  /// `store` is at a row and a column, and `type` is its buffer's.
  struct RunStore {
    ir::Store store;
    DType type = DType::f32;
  };

  RunCode(const RunSpace& space, const ir::Expr& value, DType result_type,
          const std::vector<ir::Buffer>& buffers);
  /// With the accumulators as elements of `values`.
  ir::Expr by_lanes(const ir::Expr& value) const;
  void find_parts(const ir::Expr& expr, const std::vector<ir::Buffer>& buffers);
  int registers(bool of_column) const;
  int column_unit() const { return std::min(space_.lanes, 4); }
  int words_of(const Part& part) const;
  /// In the order of the lanes, with none twice.
  std::vector<ir::Expr> lanes_of(const ir::Expr& expr) const;
  ir::Expr at_lane(const ir::Expr& expr, int lane) const;

  // In run_printing.cpp.
  void print_members(codegen::SourceWriter& writer, bool of_column) const;
  void print_fetch(codegen::SourceWriter& writer, bool of_column) const;
  void print_row_functions(codegen::SourceWriter& writer) const;
  void print_band_sums(codegen::SourceWriter& writer, const std::vector<ir::Expr>& results) const;
  void print_vector_load(codegen::SourceWriter& writer, size_t number) const;
  void bind_parts(codegen::SourceWriter& writer) const;
  void print_store(codegen::SourceWriter& writer, const RunStore& run_store) const;
  void print_results(codegen::SourceWriter& writer) const;
  std::string member(size_t number) const;

  RunSpace space_;
  ir::Expr value_;
  DType result_type_;
  std::vector<Part> parts_;
  bool packs_ = false;
  bool returns_values_ = true;
  /// The result's comes first.
  std::vector<RunStore> stores_;
  double stored_bytes_ = static_cast<double>(size_of(result_type_));
  /// Only where lanes share their work, which value() does not show.
  std::optional<int> shared_instructions_;
  std::optional<BandSums> band_sums_;
  std::vector<std::pair<std::string, ir::Expr>> counts_;
};

}  // namespace dynotune::cuda
