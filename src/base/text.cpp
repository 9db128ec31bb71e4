#include "base/text.h"

#include <iconv.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace dynotune {
namespace {

/// The byte-order mark gives the order. What is no character, such as half a pair, is left out.
std::string from_utf16(std::string bytes) {
  iconv_t converter = iconv_open("UTF-8//IGNORE", "UTF-16");
  ensure(reinterpret_cast<std::intptr_t>(converter) != -1, "the C library to convert UTF-16");
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
  return text;
}

}  // namespace

std::string plain_text(std::string bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    bytes = from_utf16(std::move(bytes));
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  size_t kept = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (bytes[at] != '\r' || bytes[at + 1] != '\n') bytes[kept++] = bytes[at];
  }
  bytes.resize(kept);
  return bytes;
}

std::string without_bare_non_finites(std::string_view json) {
  std::string strict;
  size_t copied = 0;
  bool quoted = false;
  for (size_t at = 0; at < json.size(); ++at) {
    if (json[at] == '"') quoted = !quoted;
    if (quoted && json[at] == '\\') ++at;
    if (quoted || std::strchr("NIni-", json[at]) == nullptr) continue;
    for (const std::string_view word :
         {"NaN", "Infinity", "-Infinity", "nan", "-nan", "inf", "-inf"}) {
      if (!json.substr(at).starts_with(word)) continue;
      strict.append(json.substr(copied, at - copied)).append("null");
      copied = at + word.size();
      at = copied - 1;
      break;
    }
  }
  return strict.append(json.substr(copied));
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = std::tolower(static_cast<unsigned char>(letter));
  return lower;
}

std::optional<Json> spelled_number(std::string_view text) {
  if (text.empty() || text.find_first_not_of("0123456789+-.eE ") != std::string_view::npos)
    return std::nullopt;
  Json number = Json::parse(text, nullptr, false);
  if (!number.is_number()) return std::nullopt;
  return number;
}

std::vector<std::string> items_in_brackets(std::string_view text) {
  std::vector<std::string> items;
  size_t start = 1;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (std::string_view("(<[").find(text[at]) != std::string_view::npos) ++depth;
    if (std::string_view(")>]").find(text[at]) != std::string_view::npos) --depth;
    if (depth > 1 || (depth == 1 && text[at] != ',')) continue;
    const std::string_view item = trimmed(text.substr(start, at - std::min(at, start)));
    if (!item.empty()) items.emplace_back(item);
    if (depth <= 0) break;
    start = at + 1;
  }
  return items;
}

}  // namespace dynotune
