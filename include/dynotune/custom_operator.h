#pragma once

#include <filesystem>
#include <string>

namespace dynotune {

/// An operator of your own, described as in docs/custom-operators.md. An engine keeps a copy, so
/// only building needs this. Its CUDA source is run as it is: give only what you trust.
struct CustomOperator {
  /// A description in JSON. The files that it names are found beside it.
  std::filesystem::path file;
  /// Instead of `file`, that JSON itself. Its files are found from the working folder.
  std::string description;
  /// Instead of the description's "reference": a serialised ONNX ModelProto or FunctionProto.
  std::string reference;
};

}  // namespace dynotune
