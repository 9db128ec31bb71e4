#pragma once

#include <string>

#include "base/json.h"

namespace dynotune {

/// Throws InputError, listing the functions, unless expressions may call `name`.
void require_function(const std::string& name);
/// `arguments` is a list.
Json call_function(const std::string& name, const Json& arguments);

}  // namespace dynotune
