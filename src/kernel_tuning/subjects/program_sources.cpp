#include "kernel_tuning/subjects/program_sources.h"

#include <algorithm>
#include <sstream>

#include "base/text.h"
#include "kernel_tuning/problem/includes.h"

namespace dynotune::kernel_tuning {
namespace {

/// Other files on a command line may be what it writes.
bool is_source_file(const fs::path& path) {
  static const std::set<std::string> endings{".c",   ".cc", ".cl",  ".cpp", ".cu", ".cuh",
                                             ".cxx", ".f",  ".f90", ".go",  ".h",  ".hip",
                                             ".hpp", ".jl", ".mk",  ".py",  ".rs", ".sh"};
  std::error_code ignored;
  return (endings.contains(lower_case(path.extension().string())) || path == "Makefile") &&
         fs::is_regular_file(path, ignored);
}

std::vector<fs::path> sources_named_by(std::string line) {
  std::ranges::replace_if(line, [](char c) { return std::strchr(";&|()'\"=", c) != nullptr; }, ' ');
  std::vector<fs::path> files;
  std::istringstream words(line);
  for (std::string word; words >> word;) {
    if (word == "make") word = "Makefile";
    if (is_source_file(word)) files.emplace_back(word);
  }
  return files;
}

}  // namespace

std::vector<fs::path> program_sources(const ProblemFile& file, const ProgramSettings& commands) {
  std::vector<fs::path> roots;
  const Field listed = file.extension()["Sources"];
  for (const Field& source : listed.items()) roots.push_back(file.locate(source));
  if (!listed) {
    roots = sources_named_by(commands.build + " " + commands.run);
    const std::optional<fs::path> kernel = file.find(file.kernel()["KernelFile"].text_or(""));
    if (kernel && fs::is_regular_file(*kernel)) roots.push_back(*kernel);
  }
  std::vector<fs::path> files;
  for (const fs::path& root : roots) {
    for (const fs::path& path : with_includes(root, {})) {
      if (!map_file(path).view.starts_with(kTrialHeaderMark)) files.push_back(path);
    }
  }
  return files;
}

}  // namespace dynotune::kernel_tuning
