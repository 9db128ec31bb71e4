#include "cuda/tensor_core/wgmma.h"

#include <vector>

#include "base/error.h"
#include "codegen/spelling.h"
#include "ir/codes.h"

namespace dynotune::cuda {

namespace {

std::string product_types(DType left, bool half_sums = false) {
  if (ir::is_code(left)) return left == DType::u8 ? "s32.u8.s8" : "s32.s8.s8";
  return fmt::format("{0}.{1}.{1}", half_sums ? "f16" : "f32", codegen::narrow_suffix(left));
}

}  // namespace

std::string_view sum_type(DType left, bool half_sums) {
  return ir::is_code(left) ? "int" : half_sums ? "unsigned" : "float";
}

std::string mma_function(const std::string& name, DType left, bool half_sums) {
  const bool has_codes = ir::is_code(left);
  std::vector<std::string> sums;
  for (int k = 0; k < (half_sums ? 2 : 4); ++k)
    sums.push_back(fmt::format(R"("+{}"(sums[{}]))", has_codes || half_sums ? 'r' : 'f', k));
  return fmt::format(
      "static TC_INLINE void {}({}* sums, const unsigned (&a)[4], const unsigned* b) {{\n"
      "    asm(\"mma.sync.aligned.m16n8k{}.row.col.{}.{} {};\"\n      : {}"
      R"( : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));)"
      "\n  }}",
      name, sum_type(left, half_sums), 32 / size_of(left), product_types(left, half_sums),
      has_codes   ? "s32"
      : half_sums ? "f16"
                  : "f32",
      half_sums ? "{%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1}"
                : "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}",
      fmt::join(sums, ", "));
}

std::string wgmma_function(const std::string& name, const Wgmma& instruction) {
  const auto& [columns, type, half_sums, left_in_registers, is_right_transposed] = instruction;
  const int count = columns / (half_sums ? 4 : 2);
  std::vector<std::string> numbers;
  std::vector<std::string> sums;
  for (int k = 0; k < count; ++k) {
    numbers.push_back(fmt::format("%{}", k));
    sums.push_back(fmt::format(R"("+{}"(sums[{}]))", half_sums || is_integer(type) ? 'r' : 'f', k));
  }
  const std::string left = left_in_registers ? fmt::format("{{%{}, %{}, %{}, %{}}}", count + 2,
                                                           count + 3, count + 4, count + 5)
                                             : fmt::format("%{}", count + 2);
  const char* of_right = is_right_transposed ? ", 1" : ", 0";
  const char* transposes = size_of(type) == 1 ? "" : left_in_registers ? of_right : ", 0, 0";
  const std::string text = fmt::format(
      "{{ .reg .pred p; setp.ne.b32 p, %{}, 0; "
      "wgmma.mma_async.sync.aligned.m64n{}k{}.{} {{{}}}, {}, %{}, p{}{}; }}",
      count, columns, 32 / size_of(type), product_types(type, half_sums), fmt::join(numbers, ", "),
      left, count + 1, is_integer(type) ? "" : ", 1, 1", transposes);
  return fmt::format(
      "static TC_INLINE void {}({}* sums, {} left, unsigned long long right, int add) {{\n"
      "    asm volatile(\"{}\"\n      : {}\n      : \"r\"(add), \"l\"(right), {});\n  }}",
      name, sum_type(type, half_sums),
      left_in_registers ? "const unsigned* " : "unsigned long long", text, fmt::join(sums, ", "),
      left_in_registers ? R"("r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]))"
                        : R"("l"(left))");
}

}  // namespace dynotune::cuda
