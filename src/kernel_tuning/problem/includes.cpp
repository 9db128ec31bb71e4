#include "kernel_tuning/problem/includes.h"

#include <algorithm>
#include <sstream>

#include "base/hash.h"
#include "base/text.h"

namespace dynotune::kernel_tuning {
namespace {

std::optional<std::string> delimited_name(std::string_view text) {
  const size_t open = text.find_first_of("\"<");
  if (open == std::string_view::npos) return std::nullopt;
  const size_t close = text.find_first_of("\">", open + 1);
  if (close == std::string_view::npos) return std::nullopt;
  return std::string(text.substr(open + 1, close - open - 1));
}

class IncludeScan {
 public:
  IncludeScan(const std::vector<fs::path>& folders, const std::vector<std::string>& macro_values)
      : folders_(folders) {
    for (const std::string& value : macro_values)
      guesses_.push_back(delimited_name(value).value_or(value));
  }

  std::vector<fs::path> from(const fs::path& source) {
    files_ = {source};
    for (size_t next = 0; next < files_.size(); ++next) scan(fs::path(files_[next]));
    return files_;
  }

 private:
  void scan(const fs::path& file) {
    std::istringstream lines(plain_text(read_file(file)));
    for (std::string line; std::getline(lines, line);) {
      if (!trimmed(line).starts_with('#')) continue;
      const std::string_view directive = trimmed(trimmed(line).substr(1));
      const std::optional<std::string> name = delimited_name(directive);
      if (!directive.starts_with("include")) {
        if (name) guesses_.push_back(*name);
      } else if (name) {
        add(*name, file.parent_path());
      } else {
        computed_in_.push_back(file.parent_path());
      }
    }
    for (const fs::path& folder : computed_in_) {
      for (const std::string& guess : guesses_) add(guess, folder);
    }
  }

  void add(const std::string& name, const fs::path& beside) {
    std::vector<fs::path> folders = folders_;
    folders.push_back(beside);
    for (const fs::path& folder : folders) {
      const fs::path path = (folder / name).lexically_normal();
      std::error_code ignored;
      if (fs::is_regular_file(path, ignored) && std::ranges::count(files_, path) == 0)
        files_.push_back(path);
    }
  }

  const std::vector<fs::path>& folders_;
  std::vector<std::string> guesses_;
  std::vector<fs::path> computed_in_;
  std::vector<fs::path> files_;
};

}  // namespace

std::vector<fs::path> with_includes(const fs::path& source, const std::vector<fs::path>& folders,
                                    const std::vector<std::string>& macro_values) {
  return IncludeScan(folders, macro_values).from(source);
}

std::string hash_of_files(const std::vector<fs::path>& files) {
  std::string hashes;
  for (const fs::path& file : files) hashes += content_hash(map_file(file).view);
  return content_hash(hashes);
}

}  // namespace dynotune::kernel_tuning
