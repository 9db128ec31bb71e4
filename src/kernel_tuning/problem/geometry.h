#pragma once

#include <array>

#include "expression/field.h"

namespace dynotune::kernel_tuning {

enum class Language { cuda, opencl, c, cpp, fortran };

inline bool runs_on_host(Language language) { return language >= Language::c; }

struct Launch {
  /// In blocks, and in threads per block.
  std::array<std::int64_t, 3> grid{1, 1, 1};
  std::array<std::int64_t, 3> block{1, 1, 1};
  std::int64_t shared_bytes = 0;

  double threads_per_block() const { return 1.0 * block[0] * block[1] * block[2]; }
};

inline constexpr std::array<const char*, 3> kBlockSizeNames{"block_size_x", "block_size_y",
                                                            "block_size_z"};
inline constexpr std::array<const char*, 3> kGridSizeNames{"grid_size_x", "grid_size_y",
                                                           "grid_size_z"};

/// How a configuration is launched: by `ProblemSize` as in Kernel Tuner, else by `GlobalSize`.
class Geometry {
 public:
  /// `scope` has the names that expressions may use. Throws InputError.
  Geometry(const Field& kernel, Language language, const Json& scope);

  bool follows_kernel_tuner() const { return follows_kernel_tuner_; }
  /// Throws UndefinedValue if a size comes to zero.
  Launch launch(const Json& scope) const;
  /// Its block alone, and the names that decide it.
  std::array<std::int64_t, 3> block(const Json& scope) const;
  std::set<std::string> block_names() const;

 private:
  /// Blocks are `extent` over the product of `divisors`, rounded up.
  struct Axis {
    Expression block = Expression::constant(1);
    Expression extent = Expression::constant(1);
    std::vector<Expression> divisors;
  };

  static Axis kernel_tuner_axis(const Field& kernel, size_t index, const Json& scope);
  static Axis global_size_axis(const Field& kernel, size_t index, bool counts_threads);

  bool follows_kernel_tuner_;
  std::array<Axis, 3> axes_;
  Expression shared_bytes_ = Expression::constant(0);
};

}  // namespace dynotune::kernel_tuning
