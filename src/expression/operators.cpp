#include "expression/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "base/error.h"

namespace dynotune {
namespace {

bool is_whole(const Json& value) { return value.is_number_integer() || value.is_boolean(); }

[[noreturn]] void mismatch(Operator op, const Json& left, const Json& right) {
  fail<InputError>("'{}' cannot be applied to {:.40} and {:.40}", spelling(op), to_text(left),
                   to_text(right));
}

[[noreturn]] void overflow() { fail<InputError>("an integer does not fit in 64 bits"); }

std::int64_t checked_product(std::int64_t left, std::int64_t right) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) overflow();
  return product;
}

std::int64_t checked_power(std::int64_t base, std::int64_t exponent) {
  std::int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = checked_product(result, base);
    if (exponent > 1) base = checked_product(base, base);
  }
  return result;
}

std::int64_t integer_arithmetic(Operator op, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  switch (op) {
    case Operator::add:
      if (__builtin_add_overflow(left, right, &result)) overflow();
      return result;
    case Operator::subtract:
      if (__builtin_sub_overflow(left, right, &result)) overflow();
      return result;
    case Operator::multiply:
      return checked_product(left, right);
    case Operator::floor_divide:
      if (right == -1) return checked_product(left, -1);
      return left / right - (left % right != 0 && (left < 0) != (right < 0) ? 1 : 0);
    case Operator::modulo:
      result = right == -1 ? 0 : left % right;
      return result != 0 && (result < 0) != (right < 0) ? result + right : result;
    case Operator::power:
      return checked_power(left, right);
    case Operator::bit_and:
      return left & right;
    case Operator::bit_or:
      return left | right;
    case Operator::bit_xor:
      return left ^ right;
    default:
      if (right < 0) fail<UndefinedValue>("a shift by a negative count");
      if (op == Operator::shift_right) return left >> std::min<std::int64_t>(right, 63);
      return left == 0 ? 0 : checked_product(left, checked_power(2, right));
  }
}

Json arithmetic(Operator op, const Json& left, const Json& right) {
  const double a = real_of(left);
  const double b = real_of(right);
  const bool divides =
      op == Operator::divide || op == Operator::floor_divide || op == Operator::modulo;
  const bool inverts = op == Operator::power && b < 0;
  if ((divides && b == 0) || (inverts && a == 0)) fail<UndefinedValue>("a division by zero");
  if (is_whole(left) && is_whole(right) && op != Operator::divide && !inverts)
    return integer_arithmetic(op, integer_of(left), integer_of(right));
  switch (op) {
    case Operator::add:
      return a + b;
    case Operator::subtract:
      return a - b;
    case Operator::multiply:
      return a * b;
    case Operator::divide:
      return a / b;
    case Operator::floor_divide:
      return floored_quotient(a, b);
    case Operator::modulo:
      return floored_remainder(a, b);
    case Operator::power:
      if (a < 0 && b != std::floor(b)) fail<UndefinedValue>("a root of a negative number");
      return std::pow(a, b);
    default:
      mismatch(op, left, right);
  }
}

void require_length(double length) {
  if (length > kMaxListLength)
    fail<InputError>("a list or string would have more than {} elements", kMaxListLength);
}

void extend(Json& sequence, const Json& more) {
  if (sequence.is_string()) {
    sequence.get_ref<std::string&>() += more.get_ref<const std::string&>();
  } else {
    for (const Json& item : more) sequence.push_back(item);
  }
}

Json sequence_arithmetic(Operator op, const Json& left, const Json& right) {
  if (op == Operator::multiply && is_whole(left) && !is_numeric(right))
    return sequence_arithmetic(op, right, left);
  if (!left.is_array() && !left.is_string()) mismatch(op, left, right);
  if (op == Operator::add && left.type() == right.type()) {
    require_length(weight_of(left) + weight_of(right) - 2);
    Json joined = left;
    extend(joined, right);
    return joined;
  }
  if (op != Operator::multiply || !is_whole(right)) mismatch(op, left, right);
  const double length = (weight_of(left) - 1) * real_of(right);
  require_length(length);
  Json repeated(left.type());
  for (auto copies = length > 0 ? integer_of(right) : 0; copies > 0; --copies)
    extend(repeated, left);
  return repeated;
}

/// Unordered for values of different types.
std::partial_ordering order(const Json& left, const Json& right) {
  if (is_numeric(left) && is_numeric(right)) {
    // A long double holds every integer and every double.
    const auto exact = [](const Json& value) -> long double {
      return value.is_boolean() ? integer_of(value) : value.get<long double>();
    };
    return exact(left) <=> exact(right);
  }
  if (left.type() != right.type()) return std::partial_ordering::unordered;
  if (left.is_string())
    return left.get_ref<const std::string&>() <=> right.get_ref<const std::string&>();
  for (size_t i = 0; left.is_array() && i < std::min(left.size(), right.size()); ++i) {
    if (const auto items = order(left[i], right[i]); items != 0) return items;
  }
  return left.size() <=> right.size();
}

bool holds_item(const Json& sequence, const Json& item) {
  if (sequence.is_string() && item.is_string())
    return sequence.get<std::string>().find(item.get<std::string>()) != std::string::npos;
  return std::ranges::any_of(list_of(sequence).get_ref<const Json::array_t&>(),
                             [&](const Json& held) { return order(held, item) == 0; });
}

Json item_at(const Json& sequence, std::int64_t index) {
  const std::int64_t size =
      sequence.is_string() ? weight_of(sequence) - 1 : list_of(sequence).size();
  if (index < -size || index >= size)
    fail<InputError>("index {} is outside a list of {}", index, size);
  if (index < 0) index += size;
  if (sequence.is_string()) return sequence.get<std::string>().substr(index, 1);
  return sequence[index];
}

}  // namespace

Json apply(Operator op, const Json& left, const Json& right) {
  const bool numbers = is_numeric(left) && is_numeric(right);
  if (op < Operator::less)
    return numbers ? arithmetic(op, left, right) : sequence_arithmetic(op, left, right);
  if (op < Operator::equal && !numbers && left.type() != right.type()) mismatch(op, left, right);
  switch (op) {
    case Operator::less:
      return order(left, right) < 0;
    case Operator::at_most:
      return order(left, right) <= 0;
    case Operator::greater:
      return order(left, right) > 0;
    case Operator::at_least:
      return order(left, right) >= 0;
    case Operator::equal:
      return order(left, right) == 0;
    case Operator::unequal:
      return order(left, right) != 0;
    case Operator::in:
      return holds_item(right, left);
    case Operator::not_in:
      return !holds_item(right, left);
    default:
      return item_at(left, integer_of(right));
  }
}

bool is_true(const Json& value) {
  if (is_numeric(value)) return real_of(value) != 0;
  return value.is_string() ? weight_of(value) > 1 : !value.empty();
}

double real_of(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (!value.is_number()) fail<InputError>("{:.40} is not a number", to_text(value));
  return value.get<double>();
}

std::int64_t integer_of(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (!is_whole(value)) fail<InputError>("{:.40} is not an integer", to_text(value));
  if (value.is_number_unsigned() && value.get<std::int64_t>() < 0) overflow();
  return value.get<std::int64_t>();
}

const Json& list_of(const Json& value) {
  if (!value.is_array()) fail<InputError>("{:.40} is not a list", to_text(value));
  return value;
}

std::string python_text(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_boolean()) return value.get<bool>() ? "True" : "False";
  return value.is_null() ? "None" : to_text(value);
}

size_t weight_of(const Json& value) {
  if (value.is_string()) return 1 + value.get_ref<const std::string&>().size();
  size_t weight = 1;
  if (value.is_array()) {
    for (const Json& item : value) weight += weight_of(item);
  }
  return weight;
}

double floored_remainder(double left, double right) {
  const double rest = std::fmod(left, right);
  return rest != 0 && (rest < 0) != (right < 0) ? rest + right : rest;
}

double floored_quotient(double left, double right) {
  const double rest = std::fmod(left, right);
  const double toward_zero = std::round((left - rest) / right);
  return rest != 0 && (rest < 0) != (right < 0) ? toward_zero - 1 : toward_zero;
}

}  // namespace dynotune
