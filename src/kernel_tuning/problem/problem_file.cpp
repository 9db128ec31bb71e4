#include "kernel_tuning/problem/problem_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "kernel_tuning/formats/compressed.h"
#include "kernel_tuning/problem/known_keys.h"

namespace dynotune::kernel_tuning {

ProblemFile ProblemFile::read(const fs::path& path) {
  return parse(read_unpacked(path), path.string(), fs::absolute(path).parent_path());
}

ProblemFile ProblemFile::parse(std::string text, std::string name, const fs::path& folder) {
  Json document = parse_json(plain_text(std::move(text)), name);
  for (const std::string& line : unknown_keys(document)) log_warning("{}: {}", name, line);
  return {.name = std::move(name),
          .document = std::move(document),
          .folder = fs::weakly_canonical(fs::current_path() / folder),
          .working_folder = fs::current_path()};
}

std::optional<fs::path> ProblemFile::find(const fs::path& file) const {
  std::string forward = file.string();
  std::ranges::replace(forward, '\\', '/');
  for (const fs::path& base : {folder, working_folder, folder.parent_path()}) {
    const fs::path path = root / (base / forward).lexically_normal().relative_path();
    if (std::error_code ignored; fs::exists(path, ignored)) return path;
  }
  return std::nullopt;
}

fs::path ProblemFile::locate(const Field& field) const {
  const std::optional<fs::path> path = find(field.text());
  if (!path || fs::is_directory(*path)) {
    field.reject(fmt::format(
        "no file '{}' beside the problem, in the working folder or one level up", field.text()));
  }
  return *path;
}

void ProblemFile::send(WorkerSetup& setup, const std::vector<fs::path>& files) const {
  setup.body["problem"] = {{"name", name},
                           {"document", document},
                           {"folder", folder.string()},
                           {"working_folder", working_folder.string()}};
  for (const fs::path& file : files) setup.files[file.relative_path()] = file;
}

ProblemFile ProblemFile::receive(const WorkerSetup& setup) {
  const Json& sent = setup.body.at("problem");
  const auto& [relative, path] = *setup.files.begin();
  return {.name = sent.at("name"),
          .document = sent.at("document"),
          .folder = sent.at("folder").get<std::string>(),
          .working_folder = sent.at("working_folder").get<std::string>(),
          .root = path.string().substr(0, path.string().size() - relative.size())};
}

}  // namespace dynotune::kernel_tuning
