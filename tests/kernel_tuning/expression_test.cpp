#include "expression/expression.h"

#include <random>

#include "expression/operators.h"
#include "kernel_tuning/space/tape.h"
#include "kernel_tuning/support.h"

namespace dynotune::kernel_tuning {
namespace {

TEST(KernelExpression, MeansWhatPythonMeans) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"7 / 2, 4 / 2, -7 // 2, 7 // -2, -7 % 3, 7 % -3", "[3.5,2.0,-4,-4,2,-2]"},
      {"7.5 % 2, -7.5 // 2, 1 // 0.1, 32 % (64 / 128)", "[1.5,-4.0,9.0,0.0]"},
      {"-2 ** 2, 2 ** -1, 2 ** 3 ** 2, 2 ** 62", "[-4,0.5,512,4611686018427387904]"},
      {"1 < 2 < 3, 3 > 2 > 2, 1 == 1.0 == True, 'a' == 1", "[true,false,true,false]"},
      {"0 or 5, 2 and 3, 0 and 1 / 0, not 1 == 2, not ''", "[5,3,0,true,true]"},
      {"8 & 7 == 0, 1 << 4 | 1, ~5, 6 ^ 3, 0x10 + 1_000", "[true,17,-6,5,1016]"},
      {"[1, 2] + list(range(32, 97, 32))", "[1,2,32,64,96]"},
      {"[2**i for i in range(5) if i != 2]", "[1,2,8,16]"},
      {"[a * b for a in (1, 2) for b in range(a, 0, -1)]", "[1,4,2]"},
      {"'a' if 2 in [1, 2] else 'b', 3 not in (3,), [4, 5][-1]", R"(["a",false,5])"},
      {"min(3, 1), max([2, 7]), round(2.5), int(-2.7), math.ceil(1e-3)", "[1,7,2,-2,1]"},
      {"sum(i for i in range(4)), len('ab' * 2), sorted([2, 1]), abs(-.5)", "[6,4,[1,2],0.5]"},
  };
  for (const auto& [text, value] : cases)
    EXPECT_EQ(to_text(Expression(text).evaluate()), value) << text;
}

TEST(KernelExpression, RefusesCodeAndExcess) {
  const auto repeated = [](const char* text, int times) {
    return fmt::to_string(fmt::join(std::vector(times, text), ""));
  };
  const std::vector<std::pair<std::string, const char*>> cases{
      {"__import__('os')", "unknown function '__import__'"},
      {"().__class__", "unexpected '.' at column 3"},
      {"[1, 2", "']' is missing"},
      {"", "ends too early"},
      {"x + 1", "unknown name 'x'"},
      {"'a' < 1", "cannot be applied"},
      {"1 % 0", "division by zero"},
      {"9 ** 9 ** 9", "64 bits"},
      {"range(10 ** 12)", "more than 1000000"},
      {"[[0] * 2000] * 2000", "more than 1000000"},
      {"[0 for s in ['a' * 999999] for i in range(999) if s]", "steps"},
      {repeated("(", 5000), "nests deeper"},
      {repeated("-", 5000) + "1", "nests deeper"},
      {repeated("1+", 5000) + "1", "chains more"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(refusal_of([&text = text] { Expression(text, "here").evaluate(); }),
                testing::AllOf(testing::StartsWith("here: "), HasSubstr(cause)));
  }
}

TEST(KernelExpression, LoopVariablesAreNotFree) {
  EXPECT_THAT(Expression("[i * a for i in range(n)] + [j]").names(), ElementsAre("a", "j", "n"));
}

std::string random_formula(std::mt19937& random, int depth) {
  const std::vector leaves{"x", "y", "0", "1", "3", "-2", "0.5", "3000000019"};
  const std::vector joints{"+", "-", "*", "/", "//", "%", "<", "==", "and", "or", "**", "<= x <"};
  if (depth == 0) return leaves[random() % leaves.size()];
  const std::string left = random_formula(random, random() % depth);
  const std::string right = random_formula(random, depth - 1);
  return fmt::format("({} {} {})", left, joints[random() % joints.size()], right);
}

TEST(KernelExpression, TapeAgreesOrAbstains) {
  std::mt19937 random(1);
  int answered = 0;
  for (int round = 0; round < 1500; ++round) {
    const std::string text = random_formula(random, 3);
    const Expression expression(text);
    Tape tape(expression.syntax(), {"x", "y"}, Json::object());
    tape.set(0, -7);
    for (const int y : {0, 4}) {
      tape.set(1, y);
      if (std::isnan(tape.result())) continue;
      ++answered;
      ASSERT_EQ(tape.result(), expression.real({{"x", -7}, {"y", y}})) << text << " with " << y;
    }
  }
  EXPECT_GT(answered, 2000);
}

}  // namespace
}  // namespace dynotune::kernel_tuning
