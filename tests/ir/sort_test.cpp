#include "ir/sort.h"

#include <gmock/gmock.h>

#include <cmath>

#include "ir/evaluate.h"

namespace dynotune::ir {
namespace {

/// Sorts two rows of buffer 1 into buffer 0.
Kernel sorting_kernel(std::int64_t size, std::int64_t count, bool is_descending) {
  const Index at = axis_variables({2, size});
  const Expr key = load(1, DType::f32, {at[0] * size + at[1]});
  const Expr rank = to_index(rank_in_row(key, at[1], is_descending), {0, count});
  return {.domain = {2, size},
          .address = at[0] * count + rank,
          .value = cast(at[1], DType::i32),
          .condition = rank < count};
}

TEST(Sort, IsFoundOnlyWhereEveryPositionGoesToItsRank) {
  Kernel kernel = sorting_kernel(100, 7, true);
  const std::optional<Sort> sort = Sort::of(kernel);
  EXPECT_TRUE(sort && sort->is_descending && sort->count == 7 &&
              sort->places.strides == Shape({7, 1}));

  kernel.condition = kernel.condition && variable(1, 100) < 50;
  EXPECT_FALSE(Sort::of(kernel));
  kernel = sorting_kernel(100, 7, true);
  kernel.value = kernel.value + 1;
  EXPECT_FALSE(Sort::of(kernel));
}

TEST(Sort, ALongRowIsEvaluatedAsItsMeaningIsWritten) {
  constexpr std::int64_t kSize = 300;
  Tensor keys(DType::f32, {2 * kSize});
  for (std::int64_t k = 0; k < keys.count(); ++k)
    keys.set_real(k, k % 11 == 0 ? NAN : static_cast<double>(k * k % 37 - 18));
  for (const bool is_descending : {false, true}) {
    Kernel kernel = sorting_kernel(kSize, 200, is_descending);
    ASSERT_TRUE(Sort::of(kernel));
    const Tensor sorted(DType::i32, {400});
    evaluate_kernel(kernel, {sorted, keys});

    // A second step stores the same again, but it is then no Sort.
    kernel.steps = 2;
    ASSERT_FALSE(Sort::of(kernel));
    const Tensor ranked(DType::i32, {400});
    evaluate_kernel(kernel, {ranked, keys});
    EXPECT_EQ(sorted.reals(), ranked.reals());
  }
}

}  // namespace
}  // namespace dynotune::ir
