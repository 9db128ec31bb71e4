#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/json.h"
#include "base/tensor.h"
#include "ir/graph.h"

namespace dynotune::onnx {

struct Dimension {
  std::optional<std::int64_t> size;  ///< unless it is dynamic
  std::string name;                  ///< of a dynamic one, if the model names it
};

/// An input or output as the model declares it.
struct TensorSpec {
  std::string name;
  DType type = DType::f32;
  std::optional<std::vector<Dimension>> dimensions;  ///< unless even the rank is open
  /// Its elements decide a shape or a branch, so they are read on the host, when planning.
  bool feeds_shape = false;
};

/// "[batch, 3, 224, 224]", with "?" for a dynamic dimension that has no name.
std::string to_string(const std::vector<Dimension>& dimensions);
using dynotune::to_string;

/// Throws an InputError that gives the input, the shape it declares and `shape`, unless they agree.
void require_allowed_shape(const TensorSpec& input, const Shape& shape);

/// A dimension that one plan serves a range of.
struct RangedDimension {
  ir::Extent extent;
  /// Each input and axis that has it.
  std::vector<std::pair<std::string, int>> axes;
};

/// What a plan is specialised for.
struct Binding {
  std::map<std::string, Shape> shapes;  ///< of every input; the largest, where it has a range
  TensorMap values;                     ///< of the inputs that feed a shape
  std::vector<RangedDimension> ranges;
  /// By input: the output that the caller gives the same address.
  std::map<std::string, std::string> aliases;
  /// By input: the output that is its next value. A model with state fills this in for itself.
  std::map<std::string, std::string> states;
  /// For each segment before this one, the outputs that it handed over; see onnx/segments/waits.h.
  std::vector<std::vector<std::string>> waits;
};

struct StateLayout;

/// An ONNX model, checked and immutable. Threads may share it.
class Model {
 public:
  /// `output_tensors`, if any, replace the outputs, and the nodes after them are dropped.
  /// `operators` are custom ones, as read_operators() gives them; it keeps those that it uses.
  /// Throws InputError for a missing or broken file, and for unsupported operators, all at once.
  static std::shared_ptr<const Model> load(const fs::path& path,
                                           const std::vector<std::string>& output_tensors = {},
                                           const Json& operators = {});
  /// A serialised ModelProto. External data is looked up in `folder`, or refused without one.
  static std::shared_ptr<const Model> parse(SharedBytes bytes, const fs::path& folder = {},
                                            const Json& operators = {});
  /// The inverse of structure() and the bytes of weights(), with no copy.
  static std::shared_ptr<const Model> assemble(std::string_view structure,
                                               std::vector<SharedBytes> weights,
                                               const Json& operators = {});

  virtual ~Model() = default;

  virtual const std::vector<TensorSpec>& inputs() const = 0;
  /// A model need not declare its outputs' types and shapes; a lowered graph always has them.
  virtual const std::vector<TensorSpec>& outputs() const = 0;

  /// The model less its weights' elements. Engine files store it, so later releases must read it.
  virtual std::string structure() const = 0;
  /// In the order that ir::Constant::weight numbers.
  virtual const std::vector<Tensor>& weights() const = 0;

  /// The files that its external data was read from, relative to the model's folder.
  virtual std::vector<fs::path> external_files() const { return {}; }

  /// Null unless with_state() made it.
  virtual const StateLayout* state() const { return nullptr; }

  /// The graph for `binding`, with one Input per entry of inputs(), in order, and its states.
  /// If the model must wait for a size, that is the graph of one segment.
  /// Throws InputError for shapes that the model does not allow, or ranges that it cannot take,
  /// naming the input or the node.
  virtual ir::Graph lower(const Binding& binding) const = 0;
};

}  // namespace dynotune::onnx
