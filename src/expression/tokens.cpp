#include "expression/tokens.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"

namespace dynotune {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

int base_of(std::string_view number) {
  if (number.size() < 2 || number[0] != '0') return 10;
  const int mark = std::tolower(static_cast<unsigned char>(number[1]));
  if (mark == 'x') return 16;
  if (mark == 'o') return 8;
  return mark == 'b' ? 2 : 10;
}

Token number_token(std::string_view rest, size_t column) {
  const int base = base_of(rest);
  const auto continues = [&](size_t at) {
    const bool sign = rest[at] == '+' || rest[at] == '-';
    if (sign) return base == 10 && (rest[at - 1] == 'e' || rest[at - 1] == 'E');
    return is_word_letter(rest[at]) || rest[at] == '.';
  };
  size_t length = 1;
  while (length < rest.size() && continues(length)) ++length;
  Token token{Token::Kind::literal, rest.substr(0, length), column};
  std::string digits(token.text.substr(base == 10 ? 0 : 2));
  std::erase(digits, '_');

  const char* last = digits.data() + digits.size();
  std::from_chars_result result{};
  if (base == 10 && digits.find_first_of(".eE") != std::string::npos) {
    double real = 0;
    result = std::from_chars(digits.data(), last, real);
    token.value = real;
  } else {
    std::int64_t whole = 0;
    result = std::from_chars(digits.data(), last, whole, base);
    token.value = whole;
  }
  if (result.ec == std::errc::result_out_of_range)
    fail<InputError>("the number at column {} does not fit in 64 bits", column);
  if (result.ec != std::errc{} || result.ptr != last)
    fail<InputError>("'{:.40}' at column {} is not a number", token.text, column);
  return token;
}

Token string_token(std::string_view rest, size_t column) {
  std::string value;
  for (size_t at = 1; at < rest.size(); ++at) {
    if (rest[at] == rest[0]) return {Token::Kind::literal, rest.substr(0, at + 1), column, value};
    constexpr std::string_view kEscapes = "\\'\"ntr";
    const bool slash = rest[at] == '\\' && at + 1 < rest.size();
    const size_t escape = slash ? kEscapes.find(rest[at + 1]) : std::string_view::npos;
    if (escape == std::string_view::npos) {
      value += rest[at];
    } else {
      value += "\\'\"\n\t\r"[escape];
      ++at;
    }
  }
  fail<InputError>("the string at column {} is not closed", column);
}

Token word_token(std::string_view rest, size_t column) {
  const auto word = rest.substr(0, std::ranges::find_if_not(rest, is_word_letter) - rest.begin());
  if (word == "True" || word == "true") return {Token::Kind::literal, word, column, true};
  if (word == "False" || word == "false") return {Token::Kind::literal, word, column, false};
  return {word == "None" ? Token::Kind::literal : Token::Kind::word, word, column};
}

Token next_token(std::string_view rest, size_t column) {
  if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1])))
    return number_token(rest, column);
  if (rest[0] == '\'' || rest[0] == '"') return string_token(rest, column);
  if (is_word_letter(rest[0])) return word_token(rest, column);
  constexpr std::array<std::string_view, 8> kPairs{"**", "//", "<<", ">>", "<=", ">=", "==", "!="};
  const bool pair = std::ranges::count(kPairs, rest.substr(0, 2)) > 0;
  size_t length = pair ? 2 : 1;
  // A message quotes the token, so it holds the whole of a character such as a curly quote.
  while (length < rest.size() && (rest[length] & 0xc0) == 0x80) ++length;
  return {Token::Kind::symbol, rest.substr(0, length), column};
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  std::vector<Token> tokens;
  size_t at = 0;
  while ((at = text.find_first_not_of(" \t\r\n", at)) != std::string_view::npos) {
    tokens.push_back(next_token(text.substr(at), at + 1));
    at += tokens.back().text.size();
  }
  tokens.push_back({.column = text.size() + 1});
  return tokens;
}

bool is_identifier(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, is_word_letter);
}

}  // namespace dynotune
