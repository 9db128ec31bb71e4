#include "ir/index.h"

#include <gmock/gmock.h>

#include <random>

#include "ir/transform.h"

namespace dynotune::ir {
namespace {

TEST(Index, ReshapesComposeIntoStrides) {
  const Shape heads{4, 12, 128, 64};
  const Index at = axis_variables(heads);
  const Expr position = flatten({at[0], at[2], at[1], at[3]}, {4, 128, 12, 64});
  const Index packed = unflatten(position, {512, 768});
  const auto view = as_strided(packed[0] * 2304 + packed[1] + 768, heads);
  ASSERT_TRUE(view);
  EXPECT_EQ(view->offset, 768);
  EXPECT_EQ(view->strides, (Shape{128 * 2304, 64, 2304, 1}));
}

TEST(Index, RangesDecideComparisonsOfPositionsAsData) {
  const Expr position = cast(variable(0, 512), DType::i64);
  EXPECT_EQ(constant_value(position >= 0), 1);
  EXPECT_EQ(constant_value(equal(position, 512)), 0);
  EXPECT_EQ(constant_value(position >= 1), std::nullopt);
  EXPECT_EQ(constant_value(position < cast(variable(1, 512), DType::i64)), std::nullopt);
}

TEST(Index, UnflattenThenFlattenIsTheIdentity) {
  const Shape shape{3, 7, 5, 16};
  const Expr position = variable(0, 210) * 8 + 3;
  EXPECT_TRUE(flatten(unflatten(position, shape), shape).same_as(position));
}

TEST(Index, SimplifiedRandomArithmeticKeepsItsValueAndRange) {
  std::mt19937 random(1);
  const auto pick = [&](int low, int high) {
    return low + static_cast<int>(random() % (high - low + 1));
  };
  for (int round = 0; round < 3000; ++round) {
    const Shape extents{pick(2, 40), pick(2, 9), pick(2, 4)};
    std::vector<Expr> symbolic = axis_variables(extents);
    std::vector<std::int64_t> exact;
    for (const std::int64_t extent : extents) exact.push_back(random() % extent);
    const Index point(exact.begin(), exact.end());
    for (int step = 0; step < 10; ++step) {
      const size_t a = random() % exact.size();
      const size_t b = random() % exact.size();
      const int number = pick(1, 4) << pick(0, 2);
      const int scale = pick(0, 4) == 0 ? -number : number;
      const int offset = pick(-2, 2);
      const std::int64_t quotient = floor_quotient(exact[a], number);
      const int kind = pick(0, 4);
      symbolic.push_back(kind == 0   ? floor_div(symbolic[a], number)
                         : kind == 1 ? floor_mod(symbolic[a], number)
                         : kind == 2 ? select(symbolic[a] < symbolic[b], symbolic[a], offset)
                                     : symbolic[a] * scale + symbolic[b] + offset);
      exact.push_back(kind == 0   ? quotient
                      : kind == 1 ? exact[a] - quotient * number
                      : kind == 2 ? (exact[a] < exact[b] ? exact[a] : offset)
                                  : exact[a] * scale + exact[b] + offset);
      ASSERT_EQ(substitute(symbolic.back(), point)->integer, exact.back());
      ASSERT_GE(exact.back(), symbolic.back()->range.low);
      ASSERT_LE(exact.back(), symbolic.back()->range.high);
    }
  }
}

}  // namespace
}  // namespace dynotune::ir
