#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

// Text as people and other tuners save it.
namespace dynotune {

/// As UTF-8 with plain line ends and no byte-order mark; UTF-16 needs its mark.
std::string plain_text(std::string bytes);

/// Replaces by null the bare NaN and Infinity that Python writes in JSON, and printf's nan and inf.
std::string without_bare_non_finites(std::string_view json);

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
/// The parts, between commas, of the bracket that `text` starts with. Inner brackets stay whole.
std::vector<std::string> items_in_brackets(std::string_view text);
/// The number that all of `text` spells.
std::optional<Json> spelled_number(std::string_view text);

}  // namespace dynotune
