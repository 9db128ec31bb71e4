#pragma once

#include "expression/field.h"
#include "workers/service.h"

namespace dynotune::kernel_tuning {

/// A T1 document, and where to look for the files it names.
struct ProblemFile {
  /// For messages.
  std::string name;
  Json document;
  /// Both absolute, and as the machine that read the problem knows them.
  fs::path folder;
  fs::path working_folder;
  /// Where that machine's `/` is. A worker on another machine has copies of the files under it.
  fs::path root = "/";

  /// Both throw InputError, and warn of unknown keys.
  static ProblemFile read(const fs::path& path);
  static ProblemFile parse(std::string text, std::string name, const fs::path& folder);

  Field top() const { return {document, name}; }
  Field kernel() const { return top()["KernelSpecification"]; }
  /// Our extension of T1.
  Field extension() const { return top()["Dynotune"]; }

  /// Looks beside the problem, in the working folder, then one level above the problem.
  std::optional<fs::path> find(const fs::path& file) const;
  /// The file that `field` names. Throws InputError.
  fs::path locate(const Field& field) const;

  /// `files` are all that the worker will read; there is at least one.
  void send(WorkerSetup& setup, const std::vector<fs::path>& files) const;
  static ProblemFile receive(const WorkerSetup& setup);
};

}  // namespace dynotune::kernel_tuning
