// Threads past the end of a loop still load, and a caller's tensor ends at its true size.
#include <gmock/gmock.h>

#include "codegen/source_writer.h"

namespace dynotune::test {
namespace {

using ir::Expr;
using testing::HasSubstr;
using testing::Not;

/// Loads elements `first` to `first + 3` of up to 8 rows of `width`, of which 1 or more are there.
std::string source_for(std::int64_t width, const Expr& first) {
  const std::vector<ir::Buffer> buffers{
      {.role = ir::BufferRole::input,
       .count = 8 * width,
       .true_count = ir::extent(0, {1, 8}, 1) * width},
      {.role = ir::BufferRole::extents, .type = DType::i32, .count = 1}};
  codegen::SourceWriter writer(buffers, {});
  if (first->op == ir::Op::affine) writer.bind(first.operand(0), "i");
  std::vector<Expr> loads;
  loads.reserve(4);
  for (int lane = 0; lane < 4; ++lane) loads.push_back(ir::load(0, DType::f32, {first + lane}));
  writer.expect(loads);
  for (const Expr& load : loads) writer.value(load);
  return writer.take();
}

TEST(Guards, ALoadWithinTheCapacityIsTestedAgainstTheTrueSize) {
  const std::string source = source_for(8, ir::variable(0, 16) * 4);
  EXPECT_THAT(source, testing::ContainsRegex(R"(v[0-9]+ \? \*\(const uint4\*\))"));
  EXPECT_THAT(source, HasSubstr("b1[0]"));
}

TEST(Guards, WhatEverySizeHasNeedsNoTest) { EXPECT_THAT(source_for(8, 4), Not(HasSubstr("?"))); }

TEST(Guards, NoVectorLiesAcrossTheEnd) {
  // With one row of 6, a vector of elements 4 to 7 would have to be left out whole.
  EXPECT_THAT(source_for(6, 4), Not(HasSubstr("uint4")));
}

}  // namespace
}  // namespace dynotune::test
