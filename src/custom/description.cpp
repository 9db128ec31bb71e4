#include "custom/description.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/error.h"
#include "base/files.h"
#include "base/nearest_name.h"
#include "base/text.h"
#include "custom/kernel.h"

namespace dynotune {
namespace {

constexpr const char* kReferenceBytes = "reference_bytes";

/// The header in `#include "header"`, or empty for any other line.
std::string_view quoted_include(std::string_view line) {
  for (const std::string_view word : {"#", "include", "\""}) {
    line = trimmed(line);
    if (!line.starts_with(word)) return {};
    line.remove_prefix(word.size());
  }
  return line.substr(0, line.find('"'));
}

/// `text` with the headers that lie in `folder` written into it, each once. Line marks keep the
/// compiler's messages true.
std::string with_local_headers(const std::string& text, const fs::path& name,
                               const fs::path& folder, std::set<fs::path>& seen) {
  const auto mark = [&](int line) {
    return fmt::format("#line {} {}\n", line, to_text(name.filename().string()));
  };
  std::string whole = mark(1);
  std::istringstream lines(plain_text(text));
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    const fs::path header = folder / quoted_include(line);
    if (std::error_code ignored; !fs::is_regular_file(header, ignored)) {
      whole += trimmed(line) == "#pragma once" ? "\n" : line + "\n";
      continue;
    }
    if (seen.insert(fs::canonical(header)).second)
      whole += with_local_headers(read_file(header), header, header.parent_path(), seen);
    whole += mark(number + 1);
  }
  return whole;
}

std::string read_named(const Field& name, const fs::path& folder) {
  const fs::path path = folder / name.text();
  try {
    return read_file(path);
  } catch (const InputError& error) {
    name.reject(error.what());
  }
}

std::string whole_source(const Field& cuda, const fs::path& folder) {
  if (static_cast<bool>(cuda["source"]) == static_cast<bool>(cuda["file"]))
    cuda.reject("give either 'file' or 'source'");
  std::set<fs::path> seen;
  if (cuda["source"]) return with_local_headers(cuda["source"].text(), "source", folder, seen);
  const fs::path path = folder / cuda["file"].text();
  return with_local_headers(read_named(cuda["file"], folder), path, path.parent_path(), seen);
}

void require_attribute_default(const Field& value) {
  if (!value) return;
  const auto is_number = [](const Field& item) { return item && item.json().is_number(); };
  if (!value.json().is_string() && !std::ranges::all_of(value.items(), is_number))
    value.reject("a default is a number, a list of numbers, a string or null");
}

Json whole_description(const CustomOperator& given) {
  if (given.file.empty() == given.description.empty())
    fail<InputError>("a custom operator needs either a file or a description");
  const std::string origin = given.file.empty() ? "an operator" : given.file.string();
  const Json document = parse_json(
      plain_text(given.file.empty() ? given.description : read_file(given.file)), origin);
  const fs::path folder = given.file.parent_path();
  const Field root(document, origin);
  require_keys(root, {"name", "reference", "attributes", "cuda"});

  Json whole{{"name", root["name"].text()}};
  for (const auto& [name, value] : root["attributes"].members()) {
    require_attribute_default(value);
    whole["attributes"][name] = value ? value.json() : Json();
  }
  if (!given.reference.empty() || root["reference"]) {
    const std::string bytes =
        given.reference.empty() ? read_named(root["reference"], folder) : given.reference;
    if (bytes.empty()) root["reference"].reject("the file is empty");
    whole[kReferenceBytes] = fmt::format(
        "{:02x}", fmt::join(std::vector<unsigned char>(bytes.begin(), bytes.end()), ""));
  } else if (root["attributes"]) {
    root["attributes"].reject("with no 'reference', the model's own function declares them");
  }
  if (root["cuda"]) {
    const std::string source = whole_source(root["cuda"], folder);
    whole["cuda"] = root["cuda"].json();
    whole["cuda"].erase("file");
    whole["cuda"]["source"] = source;
    // Its faults are best reported now, with the file's name.
    const CustomKernel kernel(Field(whole, origin)["cuda"]);
  }
  return whole;
}

}  // namespace

Json read_operators(const std::vector<CustomOperator>& given) {
  Json all = Json::array();
  std::set<std::string> names;
  for (const CustomOperator& each : given) {
    all.push_back(whole_description(each));
    const std::string name = all.back().at("name");
    if (!names.insert(name).second) fail<InputError>("the operator {} is described twice", name);
  }
  return all;
}

std::string reference_in(const Json& description) {
  const std::string digits = description.value(kReferenceBytes, "");
  std::vector<unsigned char> bytes(digits.size() / 2);
  for (size_t k = 0; k < bytes.size(); ++k)
    std::from_chars(&digits[2 * k], &digits[2 * k + 2], bytes[k], 16);
  return {bytes.begin(), bytes.end()};
}

void require_keys(const Field& object, std::initializer_list<std::string_view> known) {
  for (const auto& [key, value] : object.members()) {
    if (std::ranges::count(known, key) == 0)
      value.reject(fmt::format("unknown key; the nearest is '{}'", nearest_name(key, known)));
  }
}

}  // namespace dynotune
