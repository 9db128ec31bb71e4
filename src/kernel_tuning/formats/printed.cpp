#include "kernel_tuning/formats/printed.h"

#include <charconv>
#include <cmath>

#include "base/text.h"

namespace dynotune::kernel_tuning {
namespace {

constexpr int kMaxPrintedDepth = 16;
constexpr std::string_view kQuotes = "\"'";
constexpr std::string_view kPunctuation = "{}[],:\"'";

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

std::optional<double> printed_number(std::string_view text) {
  std::string word = lower_case(trimmed(text));
  if (word.starts_with('+')) word.erase(0, 1);
  if (word.empty()) return std::nullopt;
  if (word == "true" || word == "t" || word == ".true.") return 1;
  if (word == "false" || word == "f" || word == ".false.") return 0;
  if (word == "null" || word == "none") return NAN;
  // Fortran marks an exponent with D or Q, and one of three digits with nothing.
  const size_t mark = word.find_first_not_of("0123456789.", 1);
  if (mark != std::string::npos && is_one_of(word[mark], "dq")) word[mark] = 'e';
  if (mark != std::string::npos && is_one_of(word[mark], "+-") && word.size() == mark + 4 &&
      word.find('.') < mark)
    word.insert(mark, "e");
  double number = 0;
  const char* const end = word.data() + word.size();
  const std::from_chars_result read = std::from_chars(word.data(), end, number);
  return read.ec == std::errc() && read.ptr == end ? std::optional(number) : std::nullopt;
}

/// Of the string that starts `text`, with its quotes; 0 if it does not end on its line.
size_t string_length(std::string_view text) {
  for (size_t at = 1; at < text.size() && text[at] != '\n'; ++at) {
    if (text[at] == text[0]) return at + 1;
    if (text[at] == '\\') ++at;
  }
  return 0;
}

/// Takes the object that starts `text` off it, as JSON in which each bare word is a string.
/// Nothing is taken unless that is an object.
Json take_object(std::string_view& text) {
  std::string strict;
  int depth = 0;
  for (std::string_view rest = text;
       !(rest = trimmed(rest)).empty() && depth <= kMaxPrintedDepth;) {
    const char letter = rest[0];
    size_t length = 1;
    if (is_one_of(letter, kQuotes)) {
      length = string_length(rest);
      if (length == 0) break;
      const std::string_view quoted = rest.substr(0, length);
      strict += Json::accept(quoted) ? std::string(quoted) : to_text(quoted.substr(1, length - 2));
    } else if (!is_one_of(letter, kPunctuation)) {
      length = std::min(rest.find_first_of("{}[],:\"'\n"), rest.size());
      strict += to_text(trimmed(rest.substr(0, length)));
    } else {
      const bool closes = is_one_of(letter, "}]");
      if (closes && strict.ends_with(',')) strict.pop_back();
      strict += letter;
      depth += closes ? -1 : is_one_of(letter, "{[") ? 1 : 0;
    }
    rest.remove_prefix(length);
    if (depth > 0) continue;
    Json object = Json::parse(strict, nullptr, false);
    if (object.is_object()) text = rest;
    return object;
  }
  return {};
}

void add_unreadable(const std::string& name, std::string_view text, Printed& printed) {
  printed.numbers.erase(name);
  printed.unreadable[name] = trimmed(text);
}

void add_printed(const Json& object, const std::string& prefix, Printed& printed) {
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    const std::string name = prefix + key;
    if (value.is_object()) add_printed(value, name + ".", printed);
    const auto number =
        value.is_string() ? printed_number(value.get_ref<const std::string&>()) : std::nullopt;
    if (number) {
      printed.numbers[name] = *number;
      printed.unreadable.erase(name);
    } else {
      add_unreadable(name, to_text(value), printed);
    }
  }
}

/// A line that was meant as a result takes back what earlier ones said of its names.
void add_broken_line(std::string_view line, Printed& printed) {
  for (std::string_view rest = line; rest.find_first_of(kQuotes) != std::string_view::npos;) {
    rest.remove_prefix(rest.find_first_of(kQuotes));
    const size_t length = string_length(rest);
    if (length == 0) return;
    if (trimmed(rest.substr(length)).find_first_of(":=") == 0)
      add_unreadable(std::string(rest.substr(1, length - 2)), line, printed);
    rest.remove_prefix(length);
  }
}

}  // namespace

Printed printed_measurements(std::string_view output) {
  Printed printed;
  // Within an object that could not be read.
  bool is_broken = false;
  while (!(output = trimmed(output)).empty()) {
    const bool opens = output.starts_with('{');
    if (const Json object = opens ? take_object(output) : Json(); object.is_object()) {
      add_printed(object, "", printed);
      is_broken = false;
      continue;
    }
    const std::string_view line = output.substr(0, output.find('\n'));
    is_broken = opens || (is_broken && is_one_of(line[0], kQuotes));
    if (is_broken) add_broken_line(line, printed);
    output.remove_prefix(line.size());
  }
  return printed;
}

}  // namespace dynotune::kernel_tuning
