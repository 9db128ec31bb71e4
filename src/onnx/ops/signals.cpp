#include <cmath>
#include <numbers>

#include "onnx/ops/elements.h"

namespace dynotune::onnx {
namespace {

Expr turn_angle(const Expr& share, std::int64_t whole) {
  return cast(share, DType::f64) * (2 * std::numbers::pi / static_cast<double>(whole));
}

/// a - b cos(x) + c cos(2x).
Operator cosine_window(double a, double b, double c) {
  const auto lower = [=](Node& node) {
    const std::int64_t size = node.known_integer(0);
    const DType type = node.type_attribute("output_datatype", DType::f32);
    return node.graph.map(type, {size}, [&](const Index& at) {
      const Expr angle = turn_angle(at[0], node.flag("periodic", true) ? size : size - 1);
      return a - ir::unary(Op::cos, angle) * b + ir::unary(Op::cos, angle * 2) * c;
    });
  };
  return {lower, {0}};
}

/// The Fourier transform of `signal` [..., time, 1 or 2], as a product with a constant matrix.
Value fourier_transform(ir::Graph& graph, Value signal, std::int64_t length, bool is_inverse,
                        bool is_one_sided) {
  constexpr std::int64_t kLongest = 8192;
  const Shape shape = graph.shape(signal);
  const std::int64_t parts = shape.back();
  require(parts == 1 || parts == 2, "the last axis of its signal must have size 1 or 2");
  require(length > 0 && length <= kLongest, "its length is {}, and from 1 to {} is supported",
          length, kLongest);
  const bool gives_reals = is_inverse && is_one_sided;
  const std::int64_t half = length / 2 + 1;
  const int axis = static_cast<int>(shape.size()) - 2;
  const std::int64_t used = std::min(shape[axis], gives_reals ? half : length);
  const Shape result{is_one_sided && !is_inverse ? half : length, gives_reals ? 1 : 2};
  const Value basis =
      graph.map(graph.type(signal), joined({used, parts}, result), [&](const Index& at) {
        const Expr angle =
            turn_angle(floor_mod(at[0] * at[2], length), is_inverse ? length : -length);
        const Expr sine = ir::unary(Op::sin, angle);
        Expr entry =
            select(equal(at[1], at[3]), ir::unary(Op::cos, angle), select(at[1] < 1, sine, -sine));
        // The half of the spectrum that is left out mirrors the inner frequencies.
        if (gives_reals) entry = select(at[0] > 0 && at[0] * 2 < length, entry * 2, entry);
        return is_inverse ? entry / length : entry;
      });
  const Shape batch = part(shape, 0, -2);
  const Value rows =
      graph.reshape(graph.slice(signal, axis, 0, used), joined(batch, {used * parts}));
  const Value product =
      graph.matmul(rows, graph.reshape(basis, {used * parts, element_count(result)}));
  return graph.reshape(product, joined(batch, result));
}

Results lower_dft(Node& node) {
  ir::Graph& graph = node.graph;
  node.float_type(0);
  const std::int64_t given = node.opset() < 20   ? node.integer("axis", 1)
                             : node.has_input(2) ? node.known_integer(2)
                                                 : -2;
  const int axis = checked_axis(given, node.rank(0));
  require(axis < node.rank(0) - 1, "its axis must come before the last one");
  Axes order = axis_range(0, node.rank(0));
  std::swap(order[axis], order[order.size() - 2]);
  const bool is_inverse = node.flag("inverse");
  const bool is_one_sided = node.flag("onesided");
  const std::int64_t size = node.shape(0)[axis];
  const std::int64_t length = node.has_input(1)            ? node.known_integer(1)
                              : is_inverse && is_one_sided ? 2 * (size - 1)
                                                           : size;
  return graph.transpose(fourier_transform(graph, graph.transpose(node.input(0), order), length,
                                           is_inverse, is_one_sided),
                         order);
}

Results lower_stft(Node& node) {
  ir::Graph& graph = node.graph;
  compact_inputs(node);
  // PyTorch exports a real signal without its last axis.
  const Shape shape = node.rank(0) == 2 ? joined(node.shape(0), {1}) : node.shape_of_rank(0, 3);
  const Value signal = node.input_shaped(0, shape);
  const std::int64_t hop = node.known_integer(1);
  const std::int64_t length = node.has_input(3)   ? node.known_integer(3)
                              : node.has_input(2) ? node.shape_of_rank(2, 1)[0]
                                                  : shape[1];
  require(hop > 0 && length > 0 && length <= shape[1],
          "frames of {} with a step of {} do not fit a signal of {}", length, hop, shape[1]);
  const Value window =
      node.has_input(2) ? node.input_shaped(2, {length}) : filled(graph, node.type(0), {length}, 1);
  const Index sizes = sizes_of(node.ranges.shape_of(signal));
  require(!sizes[2]->has_extent && !node.ranges.is_ranged(window) &&
              (!sizes[1]->has_extent || node.has_input(2) || node.has_input(3)),
          "{}", kRangedAxisRefusal);
  node.ranges.sizes.require(sizes[1] >= length, "a signal as long as a frame");
  const TrueShape framed{sizes[0], floor_div(max(sizes[1] - length, 0), hop) + 1, length, shape[2]};
  const Value frames = node.ranges.map(node.float_type(0), framed, [&](const Index& at) {
    return graph.at(signal, {at[0], at[1] * hop + at[2], at[3]}) * graph.at(window, {at[2]});
  });
  return fourier_transform(graph, frames, length, false, node.flag("onesided", true));
}

Results lower_mel_weight_matrix(Node& node) {
  const std::int64_t bands = node.known_integer(0);
  const std::int64_t length = node.known_integer(1);
  const auto mel_of = [&](size_t position) { return std::log1p(node.known_real(position) / 700); };
  const DType type = node.type_attribute("output_datatype", DType::f32);
  return node.graph.map(type, {length / 2 + 1, bands}, [&](const Index& at) {
    const double step = (mel_of(4) - mel_of(3)) / static_cast<double>(bands + 2);
    const auto bin_of = [&](int corner) {
      const Expr hertz =
          ir::unary(Op::expm1, cast(at[1] + corner, DType::f64) * step + mel_of(3)) * 700;
      return floor(hertz * (length + 1) / node.known_real(2));
    };
    const Expr bin = cast(at[0], DType::f64);
    const Expr foot = select(bin < bin_of(1), bin_of(0), bin_of(2));
    const Expr slope = select(equal(foot, bin_of(1)), 0, (bin - foot) / (bin_of(1) - foot));
    return select(equal(bin, bin_of(1)), 1, max(slope, 0));
  });
}

}  // namespace

void add_signals(OperatorTable& table) {
  constexpr std::string_view kNote = "A matrix product, for lengths up to 8192.";
  table["HannWindow"] = cosine_window(0.5, 0.5, 0);
  table["HammingWindow"] = cosine_window(25.0 / 46, 21.0 / 46, 0);
  table["BlackmanWindow"] = cosine_window(0.42, 0.5, 0.08);
  table["DFT"] = {lower_dft, {1, 2}, kNote};
  table["STFT"] = {lower_stft, {1, 3}, kNote};
  table["MelWeightMatrix"] = {lower_mel_weight_matrix, {0, 1, 2, 3, 4}};
  set_range_use(table, RangeUse::minds_padding, {"STFT"});
}

}  // namespace dynotune::onnx
