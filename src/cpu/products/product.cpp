#include "cpu/products/product.h"

#include "base/error.h"
#include "codegen/spelling.h"
#include "cpu/loops/lane_writer.h"
#include "cpu/products/packing.h"
#include "cpu/steps/compiled.h"
#include "ir/transform.h"

namespace dynotune::cpu {
namespace {

using codegen::value_type;
using ir::Expr;

/// The depth as a run of evenly spaced elements for each tap.
struct DepthWalk {
  std::int64_t run = 1;
  std::int64_t stride = 1;
  std::int64_t taps = 1;
  std::string tap_offset = "0";

  explicit DepthWalk(const Product& product) {
    for (size_t axis = product.depth_extents.size(); axis-- > 0;) {
      const std::int64_t extent = product.depth_extents[axis];
      if (extent == 1) continue;
      if (run == 1) stride = product.depth_strides[axis];
      if (taps == 1 && product.depth_strides[axis] == run * stride) {
        run *= extent;
        continue;
      }
      tap_offset +=
          fmt::format(" + tap / {} % {} * {}LL", taps, extent, product.depth_strides[axis]);
      taps *= extent;
    }
  }
};

struct Stream {
  int buffer;
  /// The address for a row's first column in the block.
  Expr start;
};

class ProductWriter {
 public:
  ProductWriter(const Product& product, const Tiling& tiling, Emitter& emitter)
      : product_(product),
        size_(product.size),
        tiling_(tiling),
        emitter_(emitter),
        packed_(product, tiling.panel(), emitter),
        writer_(emitter) {}

  void emit() {
    const std::int64_t items = size_.batches * row_blocks_ * column_blocks_;
    open_block(items);
    multiply_block();
    finish_block();
    writer_.close();
    const double multiplications = 1.0 * size_.batches * size_.rows * size_.columns * size_.depth;
    // With a few rows, the time goes to reading the right side.
    const double operations = std::ceil(multiplications / std::min<double>(size_.rows, 4));
    emit_compiled(
        writer_.source(),
        {items, operations, helpers() + decoding_helpers(), has_quads() ? kVnniStep : kKernelStep},
        emitter_);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> text, Args&&... args) {
    writer_.source().line(fmt::format(text, std::forward<Args>(args)...));
  }

  bool has_quads() const { return product_.together == 4; }
  /// What a lane takes of the right side at once.
  DType weight_unit() const {
    return has_quads() ? DType::f32 : product_.has_codes() ? DType::u16 : product_.right_type;
  }

  std::string helpers() const {
    const DepthWalk walk(product_);
    const std::int64_t ahead_step =
        std::min<std::int64_t>(ceil_div(4 * ahead_bytes(), size_.depth), 64);
    // Where the rows do not divide evenly, the last tiles have one fewer.
    const std::int64_t full_tiles = size_.rows - tiles_ * (tiling_.rows - 1);
    return fmt::format(
        "constexpr int kLanes = {}, kVectors = {}, kBlockColumns = {}, kAheadStep = {};\n"
        "constexpr long long kTaps = {}, kRun = {}, kStride = {}, kFullTiles = {};\n"
        "constexpr int kTogether = {};\ntypedef {} Weight;\n#define DT_LOAD_WEIGHTS load_{}\n"
        "DT_FUNCTION long long tap_offset(unsigned tap) {{ return {}; }}\n"
        "DT_FUNCTION long long first_row_of(long long tile) {{\n"
        "  return tile * {} - integer_max(tile - kFullTiles, 0LL);\n}}\n{}",
        tiling_.lanes, tiling_.vectors, block_columns_, ahead_step, walk.taps, walk.run,
        walk.stride, full_tiles, product_.together, codegen::storage_type(weight_unit()),
        name_of(has_quads() ? DType::f32 : product_.right_type), walk.tap_offset, tiling_.rows,
#include "embedded/tile.cxx.inc"
    );
  }

  std::string decoding_helpers() const {
    const auto& encoding = product_.encoding;
    if (!encoding) return {};
    return fmt::format(
        "constexpr int kBits = {}, kHasZeros = {:d};\nconstexpr float kZero = {};\n{}",
        encoding->bits, !encoding->has_fixed_zero(), std::llround(encoding->zero->real),
#include "embedded/encoded_tile.cxx.inc"
    );
  }

  void open_block(std::int64_t items) {
    writer_.open(fmt::format("for (unsigned {} item = first; item < last; ++item)",
                             value_type(Expr(items))));
    line("const long long batch = item / {};", row_blocks_ * column_blocks_);
    line("const long long column_block = item % {};", column_blocks_);
    line("const long long first_tile = item / {} % {} * {}LL;", column_blocks_, row_blocks_,
         tiling_.block_tiles);
    line("int tiles = integer_min({}LL - first_tile, {}LL);", tiles_, tiling_.block_tiles);
    line("const long long first_row = first_row_of(first_tile);");
    writer_.define(batch_, "batch");
    writer_.define(column_block_, "column_block");
    skip_padding();
    line("const int rows = first_row_of(first_tile + tiles) - first_row;");
  }

  void skip_padding() {
    const Expr valid = ir::substitute(product_.epilogue.condition,
                                      product_.point(batch_, row_, ir::variable(3, size_.columns)));
    if (!valid->has_extent) return;
    codegen::SourceWriter& source = writer_.source();
    const std::string rows = source.value(ir::count_in_use(valid, row_));
    line("if (!{} || first_row >= {}) continue;",
         source.value(needs_columns_from(product_, batch_, column_block_ * block_columns_)), rows);
    line("while (first_row_of(first_tile + tiles - 1) >= {}) --tiles;", rows);
  }

  void open_rows() {
    writer_.open("for (int row = 0; row < rows; ++row)");
    writer_.define(row_, "first_row + row");
  }

  /// What the epilogue walks through along a row.
  std::vector<Stream> epilogue_streams() const {
    const ir::Kernel& epilogue = product_.epilogue;
    std::vector<Stream> streams;
    const auto consider = [&](int buffer, const Expr& address) {
      if (buffer < 0 || emitter_.buffers()[buffer].is_constant() || address->has_load ||
          address->free_variables >> ir::kMaxRank != 0)
        return;
      const auto at = [&](const Expr& column) {
        return ir::substitute(address, product_.point(batch_, row_, column));
      };
      if (ir::constant_value(at(1) - at(0)) != 1.0 || !at(0).depends_on(row_)) return;
      streams.push_back({buffer, at(column_block_ * block_columns_)});
    };
    consider(epilogue.buffer, epilogue.address);
    for (const Expr& load : ir::loads_in({epilogue.value})) {
      if (load->integer >= 0) consider(static_cast<int>(load->integer), load.operand(0));
    }
    return streams;
  }

  /// The epilogue does too little work to hide its own waits for memory, so each tile asks for the
  /// lines that its results will need.
  void fetch_for_epilogue(const std::vector<Stream>& streams) {
    for (size_t k = 0; k < streams.size(); ++k) {
      const size_t bytes = tiling_.panel() * size_of(emitter_.buffers()[streams[k].buffer].type);
      line("for (int r = row; r < integer_min(row + {}, rows); ++r)", tiling_.rows);
      line(
          "  for (int at = 0; at < {0}; at += 64) __builtin_prefetch(lines[r][{1}] + panel * {0} + "
          "at, 0, 2);",
          bytes, k);
    }
  }

  /// A tile's share of what comes next: the next panel of the right side, unless that is all in the
  /// cache. Then it is what lies after the block's last row, which usually is the next block's
  /// rows.
  std::int64_t ahead_bytes() const {
    if (tiling_.keeps_right)
      return ceil_div(tiling_.rows * size_.depth * 4, ceil_div(size_.columns, tiling_.panel()));
    return size_.depth * tiling_.panel() * static_cast<std::int64_t>(size_of(weight_unit())) /
           tiling_.block_tiles;
  }

  std::string ahead_of_tile() const {
    if (!tiling_.keeps_right) {
      return fmt::format("(const char*)(weights + {}LL) + tile * {}LL",
                         size_.depth * tiling_.panel(), ahead_bytes());
    }
    return fmt::format(
        "(const char*)(starts[rows - 1] + {}LL) + ((column_block * {} + panel) * tiles + tile) * "
        "{}LL",
        size_.depth, tiling_.block_panels, ahead_bytes());
  }

  void multiply_block() {
    const std::int64_t block_rows = tiling_.block_tiles * tiling_.rows;
    line("const float* starts[{}];", block_rows);
    const std::vector<Stream> streams = epilogue_streams();
    line("const char* lines[{}][{}];", block_rows, streams.size() + 1);
    open_rows();
    for (size_t k = 0; k < streams.size(); ++k) {
      line("lines[row][{}] = (const char*)({} + {});", k,
           writer_.source().pointer(streams[k].buffer), writer_.source().value(streams[k].start));
    }
    line("starts[row] = (const float*){} + {};", writer_.source().pointer(product_.left_buffer),
         writer_.source().value(product_.row_start(batch_, row_)));
    writer_.close();
    line("alignas(64) float sums[{}][kBlockColumns];", block_rows);
    writer_.open(fmt::format("for (int panel = 0; panel < {}; ++panel)", tiling_.block_panels));
    line("const long long own_panel = (batch * {} + column_block) * {} + panel;", column_blocks_,
         tiling_.block_panels);
    line("const auto* weights = {}{} + own_panel * {}LL;",
         product_.has_codes() ? "(const Weight*)" : "", writer_.source().pointer(packed_.weights),
         packed_.panel_weights);
    writer_.open("for (int tile = 0; tile < tiles; ++tile)");
    line("const int row = first_row_of(first_tile + tile) - first_row;");
    fetch_for_epilogue(streams);
    const std::string more =
        product_.encoding
            ? fmt::format("{} + own_panel * {}LL", writer_.source().pointer(packed_.factors),
                          packed_.panel_factors)
            : ahead_of_tile();
    const auto call = [&](int rows) {
      return fmt::format("multiply_{}<{}>(starts + row, weights, {}, sums[row] + panel * {});",
                         product_.encoding ? "encoded" : "tile", rows, more, tiling_.panel());
    };
    if (size_.rows % tiling_.rows != 0) {
      line("if (first_tile + tile >= kFullTiles) {} else", call(tiling_.rows - 1));
    }
    line("{}", call(tiling_.rows));
    writer_.close();
    writer_.close();
  }

  void finish_block() {
    // Knowing where a block starts lets an address that divides the column stay a plain stride.
    const bool is_even = size_.columns % block_columns_ == 0;
    Lanes lanes{ir::variable(3, block_columns_), "0", std::to_string(block_columns_),
                block_columns_};
    Expr column = column_block_ * block_columns_ + lanes.variable;
    if (!is_even) {
      column = lanes.variable = ir::variable(3, size_.columns);
      lanes.start = writer_.declare(value_type(column), "column_block * kBlockColumns");
      lanes.count =
          writer_.declare("int", fmt::format("integer_min<long long>({} - {}, kBlockColumns)",
                                             size_.columns, lanes.start));
    }
    // The sum gets an index of its own, so that nothing made from it is taken for invariant.
    const Expr sum = ir::load(ir::kAccumulator, product_.has_codes() ? DType::i32 : DType::f32,
                              {ir::variable(4, 2)});
    const ir::Kernel& epilogue = product_.epilogue;
    const ir::Index point = product_.point(batch_, row_, column);
    const Expr value = ir::replace_loads(
        ir::substitute(epilogue.value, point),
        [&](const Expr& load) { return load->integer == ir::kAccumulator ? sum : load; });
    const Expr valid = ir::substitute(epilogue.condition, point);
    const Expr is_row = ir::conjuncts_over(valid, batch_->free_variables | row_->free_variables);
    open_rows();
    if (!ir::is_always(is_row)) line("if (!{}) continue;", writer_.source().value(is_row));
    writer_.hoist_across(value, lanes);
    writer_.open_lanes(lanes);
    writer_.source().bind(
        sum, product_.has_codes() ? "((const int*)sums[row])[lane]" : "sums[row][lane]");
    writer_.source().store(
        epilogue.buffer,
        {{ir::substitute(epilogue.address, point), value,
          ir::conjuncts_where(valid, [&](const Expr& test) { return test.depends_on(column); })}});
    writer_.close();
    writer_.close();
  }

  const Product& product_;
  const ProductSize& size_;
  const Tiling& tiling_;
  Emitter& emitter_;
  PackedRight packed_;
  LaneWriter writer_;
  std::int64_t tiles_ = ceil_div(size_.rows, tiling_.rows);
  std::int64_t row_blocks_ = ceil_div(tiles_, tiling_.block_tiles);
  std::int64_t block_columns_ = tiling_.block_panels * tiling_.panel();
  std::int64_t column_blocks_ = ceil_div(size_.columns, block_columns_);
  Expr batch_ = ir::variable(0, size_.batches);
  Expr row_ = ir::variable(1, size_.rows);
  Expr column_block_ = ir::variable(2, column_blocks_);
};

}  // namespace

Expr needs_columns_from(const Product& product, const Expr& batch, const Expr& first) {
  const ir::Index at =
      ir::axis_variables({product.size.batches, product.size.rows, product.size.columns});
  const Expr valid = ir::substitute(product.epilogue.condition, product.point(at[0], at[1], at[2]));
  // Padding may lie between columns in use, so the first alone does not tell.
  const Expr needed =
      ir::conjuncts_over(valid, at[0]->free_variables) && at[2] < ir::count_in_use(valid, at[2]);
  return ir::substitute(needed, {batch, 0, ir::min(first, product.size.columns - 1)});
}

void emit_product(const Product& product, const Tiling& tiling, Emitter& emitter) {
  ProductWriter(product, tiling, emitter).emit();
}

}  // namespace dynotune::cpu
