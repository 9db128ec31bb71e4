#include "expression/functions.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "base/error.h"
#include "expression/operators.h"

namespace dynotune {
namespace {

struct Function {
  size_t fewest;
  size_t most;
  Json (*call)(const Json& arguments);
};

Json::array_t items_of(const Json& list) { return list_of(list).get<Json::array_t>(); }
bool comes_before(const Json& left, const Json& right) {
  return is_true(apply(Operator::less, left, right));
}

Json range(const Json& arguments) {
  const bool from_zero = arguments.size() == 1;
  const __int128_t start = from_zero ? 0 : integer_of(arguments[0]);
  const __int128_t stop = integer_of(arguments[from_zero ? 0 : 1]);
  const __int128_t step = arguments.size() == 3 ? integer_of(arguments[2]) : 1;
  if (step == 0) fail<InputError>("range() has a step of zero");
  const __int128_t count = (stop - start + step + (step > 0 ? -1 : 1)) / step;
  if (count > static_cast<__int128_t>(kMaxListLength))
    fail<InputError>("range() would have more than {} elements", kMaxListLength);
  Json values = Json::array();
  for (int i = 0; i < count; ++i) values.push_back(static_cast<std::int64_t>(start + i * step));
  return values;
}

template <Operator Beats>
Json extreme(const Json& arguments) {
  const Json& items = arguments.size() == 1 ? list_of(arguments[0]) : arguments;
  if (items.empty()) fail<InputError>("an empty list has no least or greatest element");
  const Json* best = &items[0];
  for (const Json& item : items) {
    if (is_true(apply(Beats, item, *best))) best = &item;
  }
  return *best;
}

Json number_from(const Json& value) {
  if (!value.is_string()) return value;
  const Json parsed = Json::parse(value.get_ref<const std::string&>(), nullptr, false);
  return parsed.is_number() ? parsed : value;
}

template <double (*Round)(double)>
Json rounded(const Json& arguments) {
  const Json value = number_from(arguments[0]);
  if (!value.is_number_float()) return integer_of(value);
  const double whole = Round(real_of(value));
  if (!(std::abs(whole) < 0x1p63)) fail<InputError>("{} does not fit an integer", whole);
  return static_cast<std::int64_t>(whole);
}

template <double (*Map)(double)>
Json mapped(const Json& arguments) {
  const double result = Map(real_of(arguments[0]));
  if (!std::isfinite(result))
    fail<UndefinedValue>("{} is outside a function's domain", to_text(arguments[0]));
  return result;
}

Json logarithm(const Json& arguments) {
  if (arguments.size() == 1) return mapped<std::log>(arguments);
  return apply(Operator::divide, mapped<std::log>(arguments),
               mapped<std::log>(Json::array({arguments[1]})));
}

Json sum(const Json& arguments) {
  Json total = 0;
  for (const Json& item : list_of(arguments[0])) total = apply(Operator::add, total, item);
  return total;
}

Json product(const Json& arguments) {
  Json total = 1;
  for (const Json& item : list_of(arguments[0])) total = apply(Operator::multiply, total, item);
  return total;
}

Json sorted(const Json& arguments) {
  Json::array_t items = items_of(arguments[0]);
  std::multiset<Json, decltype(&comes_before)> ordered(items.begin(), items.end(), comes_before);
  return Json::array_t(ordered.begin(), ordered.end());
}

Json absolute(const Json& arguments) {
  return apply(real_of(arguments[0]) < 0 ? Operator::subtract : Operator::add, 0, arguments[0]);
}

Json length(const Json& arguments) {
  const Json& value = arguments[0];
  return value.is_string() ? weight_of(value) - 1 : list_of(value).size();
}

const std::map<std::string, Function>& functions() {
  using A = const Json&;
  static const std::map<std::string, Function> table{
      {"abs", {1, 1, absolute}},
      {"all", {1, 1, [](A a) -> Json { return std::ranges::all_of(items_of(a[0]), is_true); }}},
      {"any", {1, 1, [](A a) -> Json { return std::ranges::any_of(items_of(a[0]), is_true); }}},
      {"bool", {1, 1, [](A a) -> Json { return is_true(a[0]); }}},
      {"ceil", {1, 1, rounded<std::ceil>}},
      {"cos", {1, 1, mapped<std::cos>}},
      {"exp", {1, 1, mapped<std::exp>}},
      {"float", {1, 1, [](A a) -> Json { return real_of(number_from(a[0])); }}},
      {"floor", {1, 1, rounded<std::floor>}},
      {"int", {1, 1, rounded<std::trunc>}},
      {"len", {1, 1, length}},
      {"list", {1, 1, [](A a) { return list_of(a[0]); }}},
      {"log", {1, 2, logarithm}},
      {"log2", {1, 1, mapped<std::log2>}},
      {"max", {1, kMaxListLength, extreme<Operator::greater>}},
      {"min", {1, kMaxListLength, extreme<Operator::less>}},
      {"pow", {2, 2, [](A a) { return apply(Operator::power, a[0], a[1]); }}},
      {"prod", {1, 1, product}},
      {"range", {1, 3, range}},
      {"round", {1, 1, rounded<std::nearbyint>}},
      {"sin", {1, 1, mapped<std::sin>}},
      {"sorted", {1, 1, sorted}},
      {"sqrt", {1, 1, mapped<std::sqrt>}},
      {"str", {1, 1, [](A a) -> Json { return python_text(a[0]); }}},
      {"sum", {1, 1, sum}},
      {"tuple", {1, 1, [](A a) { return list_of(a[0]); }}},
  };
  return table;
}

}  // namespace

void require_function(const std::string& name) {
  if (functions().contains(name)) return;
  fail<InputError>("unknown function '{:.40}'; the functions are {}", name,
                   fmt::join(std::views::keys(functions()), ", "));
}

Json call_function(const std::string& name, const Json& arguments) {
  const Function& function = functions().at(name);
  if (arguments.size() < function.fewest || arguments.size() > function.most)
    fail<InputError>("{}() cannot take {} arguments", name, arguments.size());
  return function.call(arguments);
}

}  // namespace dynotune
