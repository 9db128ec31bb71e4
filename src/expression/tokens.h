#pragma once

#include <string_view>
#include <vector>

#include "base/json.h"

namespace dynotune {

struct Token {
  enum class Kind { literal, word, symbol, end };

  Kind kind = Kind::end;
  std::string_view text;
  size_t column = 0;
  Json value;
};

/// The last token is `end`. Throws InputError.
std::vector<Token> tokenize(std::string_view text);

inline bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}
bool is_identifier(std::string_view text);

}  // namespace dynotune
