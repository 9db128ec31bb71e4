#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/tensor.h"
#include "ir/extents.h"
#include "ir/heavy/heavy.h"
#include "ir/softmax.h"

namespace dynotune {
struct CustomCall;
}

namespace dynotune::ir {

/// A node of a Graph, and the one tensor that it gives.
enum class Value : int {};

struct Input {
  std::string name;
  /// The true size of each axis, if any has an extent. The caller's tensor is dense in those.
  Index sizes;
  /// It is no tensor of the caller's: a context keeps it, laid out at its capacity.
  bool is_state = false;
};

// Two states that a graph may have of its own, whether or not its model has any.
/// The host can read it: a run sets it to the fault_code() of a requirement that its data broke.
inline constexpr std::string_view kFaultState = "#fault";
/// A seed and the number of runs since, as uint64.
inline constexpr std::string_view kNoiseState = "#noise";
inline bool is_built_in_state(std::string_view name) {
  return name == kFaultState || name == kNoiseState;
}

struct Constant {
  Tensor tensor;
  /// Its place among the model's weights, so that plans refer to it instead of holding it.
  std::optional<int> weight;
  /// Its elements never become literals, so that layers which differ only in them share kernels.
  bool is_always_loaded = false;
};

/// Each element is `body`, over axis_variables(shape). Load k reads the node's input k.
struct Map {
  Expr body;
  /// If set, the body copies input 0, which a custom operator's reference gives. The operator's
  /// kernel may make it instead, from the other inputs, as its output number `custom_output`.
  std::shared_ptr<const CustomCall> custom;
  int custom_output = 0;
};

/// The one sequential primitive (scatters, scans, sorts). The result starts as input 0. At every
/// point of `domain`, for each step in order, `result[target] = value` if `condition` holds. Load
/// 0 reads the result so far, and the step is the variable after the domain's. Points run in
/// parallel: none may read or write an element that another writes.
struct Update {
  Shape domain;
  std::int64_t steps = 1;
  Index target;
  Expr value;
  Expr condition;
};

using Operation = std::variant<Input, Constant, Map, Update, Softmax, Heavy>;

struct Node {
  Operation operation;
  std::vector<Value> inputs;
  DType type = DType::f32;
  Shape shape;
  /// The ONNX nodes that this stands for.
  std::vector<std::string> origins;
  /// No run-time input reaches it.
  bool is_constant = false;
  /// Size tests over axis_variables(shape). Where they fail, no result depends on the element.
  Expr valid = always();

  template <class Kind>
  const Kind* as() const {
    if constexpr (HeavyKind<Kind>) {
      return is_heavy() ? as<Heavy>()->template as<Kind>() : nullptr;
    } else {
      return std::get_if<Kind>(&operation);
    }
  }
  bool is_heavy() const { return std::holds_alternative<Heavy>(operation); }
};

struct Output {
  std::string name;
  Value value{};
  /// For a result with a bound on its size: an int64 scalar, the rows of `length_axis` in use.
  std::optional<Value> length;
  int length_axis = 0;
  /// As an Input's.
  Index sizes;
  /// The position of the input whose memory it takes over, and so whose shape it has.
  std::optional<int> next_of;
};

/// `node`'s element over axis_variables(node.shape), for any operation but Input, Constant and
/// Update. Load k reads input k, which has `shapes[k]` and `types[k]`.
Expr element_of(const Node& node, const std::vector<Shape>& shapes,
                const std::vector<DType>& types);

/// Its `valid`, and all that its operation holds.
std::vector<Expr> expressions_of(const Node& node);

/// What one step of an Update does.
struct Write {
  Index target;
  Expr value;
  Expr condition = integer_constant(DType::boolean, 1);
};

/// A model at fixed shapes, or capacities. Nodes come after their inputs. A shape at fault is an
/// InputError.
class Graph {
 public:
  const Node& operator[](Value value) const { return nodes_[static_cast<size_t>(value)]; }
  /// Copies, since adding a node moves the others.
  Shape shape(Value value) const { return (*this)[value].shape; }
  DType type(Value value) const { return (*this)[value].type; }
  std::vector<Shape> input_shapes(const Node& node) const;
  /// element_of() for a node whose inputs are in this graph.
  Expr element(const Node& node) const;
  int size() const { return static_cast<int>(nodes_.size()); }
  const std::vector<Value>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  /// Whether any of the model's outputs is an input's next value.
  bool carries_state() const;

  /// Names the ONNX nodes behind the nodes added from now on.
  void set_origins(std::vector<std::string> origins) { origins_ = std::move(origins); }

  Value input(std::string name, DType type, Shape shape, Index sizes = {}, bool is_state = false);
  Value constant(Tensor tensor, std::optional<int> weight = std::nullopt);
  void add_output(Output output) { outputs_.push_back(std::move(output)); }

  /// Element `index` of `value`, for the bodies of map() and update().
  Expr at(Value value, Index index) const;
  /// As at(), with `index` in a shape that `value` broadcasts to.
  Expr broadcast_at(Value value, const Index& index) const;

  /// `body`'s result is cast to `type`. Small constant maps are folded at once.
  /// One with a `valid` of its own is no constant, so that its readers go on loading it.
  Value map(DType type, Shape shape, const std::function<Expr(const Index&)>& body,
            const Expr& valid = always());
  /// at(initial, ...) inside `body` reads the result so far.
  Value update(Value initial, const Shape& domain, std::int64_t steps,
               const std::function<Write(const Index& point, const Expr& step)>& body);
  /// NumPy's matmul: broadcasts batches and takes vectors. Any numeric type.
  Value matmul(Value left, Value right);
  Value conv(Value input, Value weight, Conv geometry);
  Value softmax(Value input, int axis);

  // Views and other common maps. Axes are not negative.
  Value reshape(Value value, Shape shape);
  Value transpose(Value value, const std::vector<int>& order);
  Value expand(Value value, Shape shape);
  Value slice(Value value, int axis, std::int64_t start, std::int64_t size, std::int64_t step = 1);
  Value concat(const std::vector<Value>& parts, int axis);
  /// `body` gets one element of each operand, broadcast together.
  Value pointwise(DType type, const std::vector<Value>& operands,
                  const std::function<Expr(const std::vector<Expr>&)>& body);

  /// Adds a finished node, whose loads are numbered by its inputs.
  Value add(Node node);
  /// A constant is made whole, at load, and stays as it is.
  void set_valid(Value value, const Expr& valid);

  /// By slot.
  std::vector<Extent> extents;
  std::vector<Requirement> requirements;

 private:
  std::vector<Node> nodes_;
  std::vector<Value> inputs_;
  std::vector<Output> outputs_;
  std::vector<std::string> origins_;
  /// Its elements change during the update() being built, so reads of it must not fold.
  std::optional<Value> updating_;
};

}  // namespace dynotune::ir
