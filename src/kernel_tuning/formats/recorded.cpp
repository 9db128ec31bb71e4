#include "kernel_tuning/formats/recorded.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "kernel_tuning/formats/compressed.h"
#include "kernel_tuning/formats/recorded_entries.h"

namespace dynotune::kernel_tuning {
namespace {

/// Kernel Tuner closes a cache only at a clean exit. This keeps the entries that are whole.
void close_cache(std::string& text) {
  const size_t cache = text.find("\"cache\"");
  if (cache == std::string::npos) return;
  int depth = 0;
  size_t whole = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') quoted = !quoted;
    if (quoted && letter == '\\') ++at;
    if (quoted || (letter != '{' && letter != '}')) continue;
    depth += letter == '{' ? 1 : -1;
    if (depth == 2 && at > cache) whole = at + 1;
  }
  if (depth > 0 && whole > 0) text.replace(whole, std::string::npos, "}}");
}

/// KTT writes every value in quotes.
Json unquoted(const Json& value) {
  if (!value.is_string()) return value;
  return spelled_number(value.get_ref<const std::string&>()).value_or(value);
}

/// Tools that keep a table of floats write 16 as 16.0, which would not do in a `#define`.
void restore_integers(std::vector<Json>& values) {
  const auto is_whole = [](const Json& value) {
    if (!value.is_number_float()) return true;
    const double real = value;
    return real == std::floor(real) && std::abs(real) < 0x1p53;
  };
  if (!std::ranges::all_of(values, is_whole)) return;
  for (Json& value : values) {
    if (value.is_number_float()) value = value.get<std::int64_t>();
  }
}

/// Fills the parameters' values and the outcomes. A value that the file does not declare takes its
/// place in sorted order, so that the order of the entries tells a strategy nothing.
void index_entries(Recording& recording, std::vector<RecordedEntry> entries) {
  std::vector<Point> points(entries.size());
  for (Parameter& parameter : recording.parameters) {
    std::vector<Json> column;
    column.reserve(entries.size());
    for (const RecordedEntry& entry : entries)
      column.push_back(unquoted(entry.configuration->value(parameter.name, Json())));
    const std::set<Json> used(column.begin(), column.end());

    std::map<Json, int> choices;
    std::vector<Json> candidates = std::exchange(parameter.values, {});
    candidates.insert(candidates.end(), used.begin(), used.end());
    for (const Json& candidate : candidates) {
      const Json value = unquoted(candidate);
      if (used.contains(value) && choices.emplace(value, parameter.values.size()).second)
        parameter.values.push_back(value);
    }
    restore_integers(parameter.values);
    for (size_t i = 0; i < entries.size(); ++i) points[i].push_back(choices.at(column[i]));
  }
  for (size_t i = 0; i < entries.size(); ++i) {
    // Of a repeated configuration, the first that worked counts.
    const auto [place, added] = recording.outcomes.try_emplace(points[i]);
    if (added || !place->second.ok()) place->second = std::move(entries[i].outcome);
  }
}

class ListedPoints : public Constraint {
 public:
  explicit ListedPoints(std::vector<Point> sorted) : points_(std::move(sorted)) {}

  bool allows(const Point& point) const override {
    return std::ranges::binary_search(points_, point);
  }
  std::optional<std::vector<Point>> list(size_t limit) const override {
    if (points_.size() > limit) return std::nullopt;
    return points_;
  }
  std::optional<Point> sample(Random& random) const override {
    return points_[random_index(random, points_.size())];
  }

 private:
  std::vector<Point> points_;
};

}  // namespace

Recording read_recording(const fs::path& path) {
  std::string text = without_bare_non_finites(plain_text(read_unpacked(path)));
  if (trimmed(text).starts_with('<'))
    fail<InputError>("{} is XML, which is not supported; have KTT save JSON", path.string());
  close_cache(text);
  const Json document = parse_json(text, path.string());
  const Field root(document, path.string());
  if (!root["cache"] && !root["results"]) {
    root.reject("this has neither 'results', as T4 has, nor 'cache', as a Kernel Tuner cache has");
  }

  Recording recording{.name = root["kernel_name"].text_or(path.filename().string()),
                      .device = root["device_name"].text_or(""),
                      .hash = content_hash(text)};
  if (root["problem_size"]) recording.problem_size = root["problem_size"].json();
  const std::vector<Field> results = root["results"].items();
  const bool is_ktts = !results.empty() && results[0]["Status"];
  const auto read = root["cache"] ? read_cache_entries
                    : is_ktts     ? read_ktt_entries
                                  : read_t4_entries;
  std::vector<RecordedEntry> entries = read(root, recording);
  if (entries.empty()) fail<InputError>("{} holds no results", path.string());
  index_entries(recording, std::move(entries));
  return recording;
}

std::shared_ptr<const Constraint> constraint_to(std::vector<Point> points) {
  std::ranges::sort(points);
  return std::make_shared<ListedPoints>(std::move(points));
}

std::shared_ptr<const Constraint> constraint_to(const std::map<Point, Outcome>& outcomes) {
  std::vector<Point> points;
  points.reserve(outcomes.size());
  for (const auto& [point, outcome] : outcomes) points.push_back(point);
  return constraint_to(std::move(points));
}

}  // namespace dynotune::kernel_tuning
