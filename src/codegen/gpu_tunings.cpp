// Which schedules are worth timing for a kernel.
#include <algorithm>
#include <bit>
#include <numeric>

#include "base/error.h"
#include "codegen/gpu_schedule.h"
#include "ir/transform.h"

namespace dynotune::codegen {
namespace {

int power_of_two_above(std::int64_t count, int most) {
  return static_cast<int>(std::min<std::uint64_t>(std::bit_ceil<std::uint64_t>(count), most));
}

class TuningList {
 public:
  TuningList(const ir::Kernel& kernel, const std::vector<ir::Buffer>& buffers, int multiprocessors)
      : kernel_(kernel),
        loop_(gpu_loop_shape(kernel, buffers)),
        sizes_(sizes_of(loop_.outer_axes, kernel.domain)),
        results_(element_count(sizes_)),
        filling_threads_(256 * multiprocessors),
        widest_(std::min(8, 16 / loop_.narrowest_bytes)) {}

  std::vector<GpuTuning> list() {
    if (loop_.kind == LoopShape::Kind::sequential) return {{.threads = 64}};
    const bool is_row = loop_.kind == LoopShape::Kind::row;
    if (loop_.kind == LoopShape::Kind::map) {
      offer_maps();
    } else if (!is_row && has_nested_loops()) {
      offer({.threads = 64});
    } else if (!is_row && loop_.reduction_length <= (loop_.reduces_along_memory ? 16 : 64)) {
      offer_windows();
    } else if (is_row && loop_.rows_lie_side_by_side) {
      offer_neighbouring_rows();
    } else if (is_row || loop_.reduces_along_memory) {
      offer_shared_vectors();
    } else {
      offer_shared_columns();
    }
    return offered_;
  }

 private:
  void offer(GpuTuning tuning) {
    tuning.vector = std::max(tuning.vector, 1);
    if (std::ranges::count(offered_, tuning) == 0) offered_.push_back(tuning);
  }

  bool has_nested_loops() const {
    bool is_nested = false;
    ir::visit({kernel_.value}, [&](const ir::Expr& part) {
      is_nested |= part->op == ir::Op::reduce && !is_outermost_reduction(part);
    });
    return is_nested;
  }

  /// Vectors stay inside the fastest axis, unless every access is flat anyway.
  int result_vector() const {
    if (sizes_.empty()) return 1;
    const bool flat = std::ranges::all_of(ir::loads_in({kernel_.value}), [&](const ir::Expr& load) {
      return load.operand(0).same_as(kernel_.address);
    });
    return static_cast<int>(std::gcd<std::int64_t>(widest_, flat ? results_ : sizes_.back()));
  }

  void offer_maps() {
    const int vector = result_vector();
    const bool is_large = results_ / vector >= filling_threads_;
    const bool tiles = is_large && sizes_.size() >= 2 && sizes_.back() % vector == 0;
    if (tiles && loop_.read_axis) {
      offer({.vector = std::min(vector, 4), .tile = widest_, .threads = 128});
      offer({.vector = vector, .tile = 4, .threads = 128});
    }
    const bool shares_much = tiles && loads_shared_by_tile() >= 3 && sizes_.end()[-2] >= 16;
    if (shares_much && results_ / vector >= 4 * filling_threads_)
      offer({.vector = vector, .tile = 4, .threads = 128});
    // With few threads, the time is that of one thread's chain of slow functions.
    if (results_ <= 2 * filling_threads_ && ir::functions_in(kernel_.value) >= 3)
      offer({.vector = results_ <= filling_threads_ / 2 ? 1 : std::min(vector, 2)});
    offer({.vector = vector, .threads = is_large ? 256 : 128});
    if (results_ < 4096) return;
    offer({.vector = vector / 2, .threads = 256});
    if (tiles) offer({.vector = vector, .tile = 2, .threads = 256});
  }

  /// Such as a norm's statistics, scale and bias, which outweigh the element that they apply to.
  std::int64_t loads_shared_by_tile() const {
    const ir::Index axes = ir::axis_variables(kernel_.domain);
    return std::ranges::count_if(ir::loads_in({kernel_.value}), [&](const ir::Expr& load) {
      return load.depends_on(axes[loop_.outer_axes.back()]) &&
             !load.depends_on(axes[loop_.outer_axes.end()[-2]]);
    });
  }

  /// Neighbouring threads take neighbouring rows, and others split each row between them.
  void offer_neighbouring_rows() {
    const int most = power_of_two_above(ceil_div(loop_.reduction_length, 4), 64);
    const int least = power_of_two_above(ceil_div(loop_.reduction_length, 32), most);
    const int filling = power_of_two_above(ceil_div(2 * filling_threads_, results_), most);
    for (const int share : {std::max(least, filling), least, most})
      offer({.share = share, .threads = std::clamp(16 * share, 128, 1024)});
  }

  /// Windows over an image overlap both ways, so a patch of results shares the most loads. Narrow
  /// vectors leave it the registers. Returns whether any was offered.
  bool offer_patches(int vector) {
    const std::int64_t taps = loop_.reduction_length;
    if (sizes_.size() < 3 || vector < 2 || taps < 9) return false;
    const std::int64_t width = sizes_.end()[-2];
    const std::int64_t height = sizes_.end()[-3];
    const auto offer_patch = [&](int lanes, int tile, int lines) {
      constexpr double kMostWaste = 1.2;
      const std::int64_t covered = round_up(width, tile) * round_up(height, lines);
      if (lanes <= vector && covered <= kMostWaste * width * height)
        offer({.vector = lanes, .tile = tile, .lines = lines});
    };
    offer_patch(2, 4, 4);
    if (taps > 9 && offered_.empty()) offer_patch(1, 7, 7);
    offer_patch(2, 7, 2);
    offer_patch(2, 4, 2);
    if (taps == 9) offer_patch(4, 2, 2);
    return !offered_.empty();
  }

  void offer_windows() {
    const int vector = result_vector();
    const bool is_large = results_ / vector >= 4 * filling_threads_;
    const bool tiles = sizes_.size() >= 2 && sizes_.back() % vector == 0;
    // Long windows over tiles of wide vectors run out of registers, and take long to compile.
    const auto offer_tile = [&](int lanes, int tile) {
      if (tiles && tile <= sizes_.end()[-2] && lanes * tile * loop_.reduction_length <= 800) {
        offer({.vector = lanes, .tile = tile});
      }
    };
    const int wide_tile = tiles && sizes_.end()[-2] % 7 == 0 ? 7 : 8;
    const bool has_patches =
        tiles && results_ / vector >= filling_threads_ && offer_patches(vector);
    if (results_ / vector >= filling_threads_) offer_tile(vector, is_large ? 4 : 2);
    // Over a small image, the time is that of one thread's window.
    if (results_ / vector < filling_threads_ && results_ >= 256 && sizes_.size() >= 3 &&
        loop_.reduction_length >= 25)
      offer_tile(vector / 4, 2);
    offer({.vector = vector});
    if (results_ < 256) return;
    if (results_ / vector >= filling_threads_) {
      offer_tile(vector / 2, wide_tile);
      if (has_patches) return;
      offer_tile(vector, 2);
      offer_tile(vector / 2, 4);
    } else {
      offer({.vector = vector / 2});
      offer({.vector = vector / 4});
      offer_tile(vector / 4, 2);
      if (loop_.reduction_length >= 32) offer({.vector = vector, .share = 16});
    }
  }

  /// Threads walk along the reduction together, a vector each.
  void offer_shared_vectors() {
    const int vector = static_cast<int>(std::gcd<std::int64_t>(widest_, loop_.reduction_length));
    const auto offer_share = [&](int lanes, int most) {
      const int share = power_of_two_above(loop_.reduction_length / std::max(lanes, 1), most);
      const int threads = results_ * share >= filling_threads_ ? 128 : 32;
      if (share > 1 || loop_.kind == LoopShape::Kind::row) {
        offer({.vector = lanes, .share = share, .threads = std::max(share, threads)});
      }
    };
    const bool has_many_rows = results_ * 32 >= filling_threads_;
    const int in_registers = power_of_two_above(ceil_div(loop_.reduction_length, 32), 1024);
    // Such as a pixel's classes. With no wide vectors, a warp would mostly pass terms round.
    if (vector < 4 && results_ >= filling_threads_ && loop_.reduction_length <= 256) {
      const int terms = loop_.kind == LoopShape::Kind::row ? 8 : 32;
      const int share = power_of_two_above(ceil_div(loop_.reduction_length, terms), 32);
      offer({.vector = share > 1 ? vector : 1, .share = share});
    }
    // Short rows are quickest with a few vectors for each thread, and no thread idle.
    const std::int64_t vectors = loop_.reduction_length / vector;
    int even = static_cast<int>(ir::alignment_of(vectors, 32));
    while (even > 2 && vectors < 3 * even) even /= 2;
    if (even > 1 && even < 32 && vectors <= 8 * even && results_ * even >= filling_threads_)
      offer_share(vector, even);
    offer_share(vector, std::max(in_registers, has_many_rows ? 32 : 256));
    offer_share(vector, 32);
    offer_share(vector / 2, 64);
    offer_share(vector, 128);
    if (!has_many_rows) offer_share(vector / 2, 256);
  }

  /// Neighbouring threads take neighbouring results, and others split the reduction between them.
  void offer_shared_columns() {
    const int vector = result_vector();
    const std::int64_t items = results_ / vector;
    const int wanted = power_of_two_above(ceil_div(2 * filling_threads_, items),
                                          power_of_two_above(loop_.reduction_length / 4, 256));
    if (wanted == 1) return offer({.vector = vector});
    offer({.vector = vector, .share = wanted, .threads = std::max(wanted * 2, 256)});
    offer({.vector = vector, .share = std::max(wanted / 4, 2), .threads = 128});
    offer({.vector = vector, .share = wanted, .threads = std::clamp(wanted * 8, 128, 1024)});
  }

  const ir::Kernel& kernel_;
  LoopShape loop_;
  Shape sizes_;
  std::int64_t results_;
  std::int64_t filling_threads_;
  int widest_;
  std::vector<GpuTuning> offered_;
};

}  // namespace

std::string GpuTuning::name() const {
  return fmt::format("v{}{}{}{}:t{}", vector, tile > 1 ? fmt::format(":p{}", tile) : "",
                     lines > 1 ? fmt::format("x{}", lines) : "",
                     share > 1 ? fmt::format(":s{}", share) : "", threads);
}

std::vector<GpuTuning> gpu_tunings(const ir::Kernel& kernel, const std::vector<ir::Buffer>& buffers,
                                   int multiprocessors) {
  return TuningList(kernel, buffers, multiprocessors).list();
}

}  // namespace dynotune::codegen
