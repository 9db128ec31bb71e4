#include "onnx/ops/recurrences.h"

#include "onnx/ops/activations.h"
#include "onnx/ops/elements.h"

namespace dynotune::onnx {
namespace {

enum class Cell : std::uint8_t { rnn, gru, lstm };

using Squash = std::function<Expr(const Expr&)>;

/// The activations of all directions, in order.
std::vector<Squash> activations_of(const Node& node, std::vector<std::string> defaults,
                                   std::int64_t directions) {
  if (directions == 2) defaults = joined(defaults, defaults);
  const std::vector<std::string> names =
      node.has("activations") ? node.texts("activations") : defaults;
  require(names.size() >= defaults.size(), "it needs {} activations", defaults.size());
  std::vector<double> alphas = node.reals("activation_alpha");
  std::vector<double> betas = node.reals("activation_beta");
  const auto take = [](std::vector<double>& given, std::optional<double> fallback) {
    if (!fallback || given.empty()) return fallback.value_or(0);
    const double first = given.front();
    given.erase(given.begin());
    return first;
  };
  std::vector<Squash> functions;
  for (const std::string& name : names) {
    const Activation& kind = activation_named(name);
    functions.emplace_back(
        [apply = kind.apply, alpha = take(alphas, kind.alpha),
         beta = take(betas, kind.beta)](const Expr& x) { return apply(x, alpha, beta); });
  }
  return functions;
}

void require_only_time_and_batch_ranged(Node& node) {
  compact_inputs(node);
  const size_t batch_of_state = node.flag("layout") ? 0 : 1;
  for (size_t position = 0; position < node.input_count(); ++position) {
    const TrueShape shape = node.has_input(position) ? node.true_shape(position) : TrueShape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const bool may_vary = (position == 0 && axis < 2) || position == 4 ||
                            ((position == 5 || position == 6) && axis == batch_of_state);
      require(may_vary || !shape[axis].is_ranged(), "{}", kRangedAxisRefusal);
    }
  }
}

/// One direction of a recurrent layer, unrolled. The inputs of all steps go through one matmul.
/// Over a range there is a step for all the room, and those past the end keep the state.
class Sweep {
 public:
  Sweep(Node& node, Cell cell, std::int64_t direction, std::int64_t directions,
        BeforeProduct prepare)
      : node_(node),
        graph_(node.graph),
        cell_(cell),
        prepare_(prepare),
        direction_(direction),
        directions_(directions),
        type_(node.float_type(0)),
        size_(node.shape_of_rank(2, 3)[2]),
        gates_(size_ * (cell == Cell::lstm  ? 4
                        : cell == Cell::gru ? 3
                                            : 1)) {
    const Shape x = node.shape_of_rank(0, 3);
    const Value inputs = time_major(0);
    steps_ = node.ranges.shape_of(inputs)[0].size();
    batch_ = node.ranges.shape_of(inputs)[1].size();
    shape_ = {graph_.shape(inputs)[1], size_};
    const Value weights = graph_.transpose(parameter(1, {gates_, x[2]}), {1, 0});
    projected_ = graph_.matmul(prepare_(node, inputs), weights);
    recurrent_ = graph_.transpose(parameter(2, {gates_, size_}), {1, 0});
    bias_ = parameter(3, {2 * gates_});
    peepholes_ = parameter(7, {3 * size_});
    if (node.has_input(4)) lengths_ = node.input_shaped(4, {shape_[0]});
    hidden = initial_state(5);
    memory = initial_state(6);
    std::vector<std::string> defaults{"Sigmoid", "Tanh", "Tanh"};
    if (cell != Cell::lstm) defaults.pop_back();
    if (cell == Cell::rnn) defaults = {"Tanh"};
    squash_ = part(activations_of(node, defaults, directions), direction * std::ssize(defaults));
  }

  /// The outputs of all steps, as [time, batch, hidden].
  Value run(bool is_backward) {
    const std::int64_t length = graph_.shape(projected_)[0];
    require_unrollable(length);
    std::vector<Value> outputs(length);
    for (std::int64_t step = 0; step < length; ++step) {
      const std::int64_t time = is_backward ? length - 1 - step : step;
      time_ = loaded(time, length);
      cell_ == Cell::lstm ? step_lstm() : cell_ == Cell::gru ? step_gru() : step_rnn();
      outputs[time] = hidden;
    }
    const Value all = stacked(graph_, outputs, 0);
    if (!lengths_ && !steps_->has_extent) return all;
    return node_.ranges.map(type_, {steps_, batch_, size_}, [&](const Index& at) {
      return select(is_in_sequence(at[1], at[0]), graph_.at(all, at), 0);
    });
  }

  Value hidden;
  Value memory;

 private:
  /// Steps that load their time share their kernels.
  Expr loaded(std::int64_t time, std::int64_t length) const {
    const ir::Constant number{.tensor = Tensor::of_integers(DType::i32, {}, {time}),
                              .is_always_loaded = true};
    const Value stored = graph_.add({.operation = number, .type = DType::i32});
    return to_index(graph_.at(stored, {}), {0, length - 1});
  }

  Value time_major(size_t position) const {
    return graph_.transpose(node_.input(position),
                            node_.flag("layout") ? Axes{1, 0, 2} : Axes{0, 1, 2});
  }

  Value parameter(size_t position, const Shape& shape) const {
    if (position > 2 && !node_.has_input(position)) return filled(graph_, type_, shape, 0);
    return picked(graph_, node_.input_shaped(position, joined({directions_}, shape)), 0,
                  direction_);
  }

  Value initial_state(size_t position) const {
    if (!node_.has_input(position) || !node_.flag("layout")) return parameter(position, shape_);
    return picked(graph_, node_.input_shaped(position, {shape_[0], directions_, size_}), 1,
                  direction_);
  }

  Expr is_in_sequence(const Expr& sequence, const Expr& time) const {
    if (!lengths_) return always();
    // Compared as data, the time would be cast, and that cast folded into a literal.
    return to_index(graph_.at(*lengths_, {sequence}), {0, graph_.shape(projected_)[0]}) > time;
  }

  Expr is_live(const Index& at) const { return time_ < steps_ && is_in_sequence(at[0], time_); }

  Expr from_input(int gate, const Index& at) const {
    const Expr column = at[1] + gate * size_;
    return graph_.at(projected_, {time_, at[0], column}) + graph_.at(bias_, {column});
  }

  /// `product` holds the gates from `first` on.
  Expr from_state(Value product, int gate, const Index& at, int first = 0) const {
    return graph_.at(product, {at[0], at[1] + (gate - first) * size_}) +
           graph_.at(bias_, {at[1] + gate * size_ + gates_});
  }

  Expr activated(int function, const Expr& x) const {
    const double limit = node_.real("clip", 0);
    return squash_[function](node_.has("clip") ? clamp(x, -limit, limit) : x);
  }

  /// A sequence that has ended keeps its state.
  Value advanced(Value state, const Element& next) const {
    return graph_.map(type_, shape_, [&](const Index& at) {
      return select(is_live(at), next(at), graph_.at(state, at));
    });
  }

  void step_rnn() {
    const Value product = graph_.matmul(hidden, recurrent_);
    hidden = advanced(hidden, [&](const Index& at) {
      return activated(0, from_input(0, at) + from_state(product, 0, at));
    });
  }

  void step_gru() {
    const bool resets_late = node_.flag("linear_before_reset");
    Value product =
        graph_.matmul(hidden, graph_.slice(recurrent_, 1, 0, resets_late ? gates_ : 2 * size_));
    const auto gate = [&](int which, const Index& at) {
      return activated(0, from_input(which, at) + from_state(product, which, at));
    };
    Value from_reset = product;
    if (!resets_late) {
      // The reset state takes its gate's place, so that it is the first product's epilogue.
      product = graph_.map(type_, graph_.shape(product), [&](const Index& at) {
        const Index unit{at[0], at[1] - size_};
        return select(at[1] < size_, graph_.at(product, at),
                      gate(1, unit) * graph_.at(hidden, unit));
      });
      from_reset = graph_.matmul(graph_.slice(product, 1, size_, size_),
                                 graph_.slice(recurrent_, 1, 2 * size_, size_));
    }
    hidden = advanced(hidden, [&](const Index& at) {
      const Expr recalled =
          resets_late ? gate(1, at) * from_state(product, 2, at) : from_state(from_reset, 2, at, 2);
      const Expr candidate = activated(1, from_input(2, at) + recalled);
      return (1 - gate(0, at)) * candidate + gate(0, at) * graph_.at(hidden, at);
    });
  }

  void step_lstm() {
    constexpr int kInput = 0;
    constexpr int kOutput = 1;
    constexpr int kForget = 2;
    constexpr int kCandidate = 3;
    const Value product = graph_.matmul(prepare_(node_, hidden), recurrent_);
    const auto gate = [&](int which, const Index& at) {
      Expr sum = from_input(which, at) + from_state(product, which, at);
      if (which == kCandidate) return activated(1, sum);
      if (node_.has_input(7)) {
        sum = sum + graph_.at(peepholes_, {at[1] + which * size_}) * graph_.at(memory, at);
      }
      return activated(0, sum);
    };
    memory = advanced(memory, [&](const Index& at) {
      const Expr kept = node_.flag("input_forget") ? 1 - gate(kInput, at) : gate(kForget, at);
      return kept * graph_.at(memory, at) + gate(kInput, at) * gate(kCandidate, at);
    });
    hidden = advanced(hidden, [&](const Index& at) {
      return gate(kOutput, at) * squash_[2](graph_.at(memory, at));
    });
  }

  Node& node_;
  ir::Graph& graph_;
  Cell cell_;
  BeforeProduct prepare_;
  std::int64_t direction_;
  std::int64_t directions_;
  DType type_;
  std::int64_t size_;
  std::int64_t gates_;
  Shape shape_;
  Value projected_;
  Value recurrent_;
  Value bias_;
  Value peepholes_;
  std::optional<Value> lengths_;
  std::vector<Squash> squash_;
  Expr steps_;
  Expr batch_;
  Expr time_;
};

Results lower_recurrence(Node& node, Cell cell, BeforeProduct prepare) {
  ir::Graph& graph = node.graph;
  require_only_time_and_batch_ranged(node);
  const std::string_view way = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const std::int64_t directions = way == "bidirectional" ? 2 : 1;
  std::vector<Value> outputs;
  std::vector<Value> hidden;
  std::vector<Value> memory;
  for (std::int64_t direction = 0; direction < directions; ++direction) {
    Sweep sweep(node, cell, direction, directions, prepare);
    outputs.push_back(sweep.run(way == "reverse" || direction == 1));
    hidden.push_back(sweep.hidden);
    memory.push_back(sweep.memory);
  }
  const int axis = node.flag("layout") ? 1 : 0;
  const Value all = stacked(graph, outputs, 1);
  return {axis == 1 ? graph.transpose(all, {2, 0, 1, 3}) : all, stacked(graph, hidden, axis),
          stacked(graph, memory, axis)};
}

Operator recurrence(Cell cell) {
  const auto lower = [cell](Node& node) {
    return lower_recurrence(node, cell, [](Node&, Value unchanged) { return unchanged; });
  };
  return {lower, {}, "Unrolled over time."};
}

}  // namespace

Results lower_lstm(Node& node, BeforeProduct prepare) {
  return lower_recurrence(node, Cell::lstm, prepare);
}

void add_recurrences(OperatorTable& table) {
  table["RNN"] = recurrence(Cell::rnn);
  table["GRU"] = recurrence(Cell::gru);
  table["LSTM"] = recurrence(Cell::lstm);
  set_range_use(table, RangeUse::minds_padding, {"RNN", "GRU", "LSTM"});
}

}  // namespace dynotune::onnx
