#include "kernel_tuning/problem/element_type.h"

#include <map>

#include "base/text.h"

namespace dynotune::kernel_tuning {

std::optional<ElementType> element_type_named(std::string_view name) {
  using enum DType;
  static const std::map<std::string, DType> lanes{
      {"bool", boolean}, {"int8", i8},     {"uint8", u8},      {"int16", i16},
      {"uint16", u16},   {"int32", i32},   {"uint32", u32},    {"int64", i64},
      {"uint64", u64},   {"char", i8},     {"uchar", u8},      {"short", i16},
      {"ushort", u16},   {"int", i32},     {"uint", u32},      {"long", i64},
      {"ulong", u64},    {"size_t", u64},  {"unsigned", u32},  {"unsigned int", u32},
      {"half", f16},     {"__half", f16},  {"bfloat16", bf16}, {"__nv_bfloat16", bf16},
      {"float", f32},    {"float32", f32}, {"double", f64},    {"float64", f64}};
  const std::string lower = lower_case(trimmed(name));
  for (const int count : {1, 2, 4, 8, 16}) {
    const std::string suffix = count == 1 ? "" : std::to_string(count);
    if (!lower.ends_with(suffix)) continue;
    const auto lane = lanes.find(lower.substr(0, lower.size() - suffix.size()));
    if (lane != lanes.end()) return ElementType{lane->second, count};
  }
  return std::nullopt;
}

}  // namespace dynotune::kernel_tuning
