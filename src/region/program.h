#pragma once

#include <map>

#include "ir/extents.h"
#include "region/region.h"

// What the passes leave: a list of regions over flat buffers. A back end gives each a tactic.
namespace dynotune {

struct PlacedRegion {
  Region region;
  /// The program's buffer for each of the region's.
  std::vector<int> buffers;
  std::string site;
  std::vector<std::string> origins;
};

/// An input or output at its planned shape: dense, row-major, in the model's type.
struct Port {
  std::string name;
  DType type = DType::f32;
  Shape shape;
  int buffer = 0;
  /// For a bounded output: the number of the output that holds how many rows are in use.
  std::optional<int> length_port;
  int length_axis = 0;
  /// It only holds another output's length.
  bool is_length = false;
  /// If an axis has an extent, `shape` is the capacity, and these are the true sizes.
  ir::Index sizes;
  /// Of a state: a run replaces it by a function of itself, so nothing of its past can be undone.
  bool is_recurrent = false;
};

/// A scratch buffer that lies in a concatenation: a part of it, several, or the whole. Its elements
/// may interleave with those of others, and its count is the span from its first to its last.
struct Alias {
  /// The buffer of the whole concatenation, which has the memory.
  int whole = 0;
  /// In elements, and whole 16-byte vectors.
  std::int64_t offset = 0;
  /// How many elements of its span are its own.
  std::int64_t elements = 0;
  /// The aliases whose writers fill it. None if it has a writer itself.
  std::vector<int> parts;
};

/// By buffer.
using Aliases = std::map<int, Alias>;

/// The buffers whose writers a reader of `buffer` waits for.
std::vector<int> written_parts(const Aliases& aliases, int buffer);

struct Program {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<ir::Buffer> buffers;
  /// In an order that they can run in.
  std::vector<PlacedRegion> regions;
  /// Fusions that did not apply, and why.
  std::vector<std::string> remarks;
  std::vector<ir::Extent> extents;
  std::vector<ir::Requirement> requirements;
  /// Each is row-major at its capacity, in the type it is stored in. `sizes` are those after a run.
  std::vector<Port> states;
  Aliases aliases;
};

/// Equal for programs that differ only in what their weights and literal buffers hold, so that one
/// plan runs both.
std::string digest(const Program& program);
std::string print(const Program& program);
/// Throws an InternalError that names the site at fault.
void verify(const Program& program);

}  // namespace dynotune
