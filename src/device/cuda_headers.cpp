#include "device/cuda_headers.h"

#include <map>

#include "base/error.h"
#include "base/hash.h"
#include "base/shared_library.h"

namespace dynotune::cuda {
namespace {

constexpr const char* kCLibraryStandIn =
#include "embedded/c_library.cuh.inc"
    ;

/// The part for each header is chosen by a macro.
std::map<std::string, std::string> stand_in_headers() {
  std::map<std::string, std::string> headers{{"dynotune_c_library.h", kCLibraryStandIn}};
  for (const std::string name : {"assert", "float", "inttypes", "limits", "math", "stdbool",
                                 "stddef", "stdint", "stdio", "stdlib", "string"}) {
    headers[name + ".h"] = headers["c" + name] =
        fmt::format("#define DYNOTUNE_WANTS_{}\n#include <dynotune_c_library.h>\n", name);
  }
  for (const std::string name : {"array", "limits", "tuple", "type_traits", "utility"}) {
    headers[name] = fmt::format(
        "#include <cuda/std/{}>\nnamespace std {{ using namespace ::cuda::std; }}\n", name);
  }
  return headers;
}

fs::path stand_in_folder() {
  const std::map<std::string, std::string> headers = stand_in_headers();
  const std::string all = fmt::format("{}", headers);
  const fs::path folder = cache_folder(fmt::format("kernel-headers-{:016x}", checksum(all)));
  for (const auto& [name, text] : headers) {
    if (fs::exists(folder / name)) continue;
    AtomicFile file(folder / name);
    file.write(text);
    file.commit(false);
  }
  return folder;
}

std::vector<std::string> find_header_options() {
  std::vector<std::string> options{"-I" + stand_in_folder().string(),
                                   "--pre-include=dynotune_c_library.h"};
  const fs::path nvrtc = SharedLibrary::open("libnvrtc.so.13").path_of("nvrtcVersion");
  std::vector<fs::path> roots{nvrtc.parent_path().parent_path()};
  if (const char* home = std::getenv("CUDA_HOME")) roots.emplace_back(home);
  roots.emplace_back("/usr/local/cuda");
  for (const fs::path& root : roots) {
    for (const char* folder : {"include", "include/cccl"}) {
      // The system's own headers are for the host.
      if (fs::exists(root / folder) && !fs::exists(root / folder / "stdio.h"))
        options.push_back("-I" + (root / folder).string());
    }
  }
  return options;
}

}  // namespace

const std::vector<std::string>& cuda_header_options() {
  static const std::vector<std::string> options = find_header_options();
  return options;
}

}  // namespace dynotune::cuda
