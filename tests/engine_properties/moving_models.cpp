#include "engine_properties/moving_models.h"

namespace dynotune::properties {
namespace {

Wide dense_layers(Mover& m, int count, const std::function<Wide(const Wide&)>& layer) {
  std::vector<Wide> parts{m.image(32)};
  for (int k = 0; k < count; ++k) parts.push_back(layer(m.join(parts)));
  return m.join(parts);
}

/// Swin's: a product within windows of 4 by 4 tokens, which start `shift` tokens in.
Wide windowed_block(Mover& m, std::int64_t shift) {
  const auto rolled = [&](Wide x, std::int64_t by) {
    for (const int axis : {1, 2}) {
      if (by % 12 != 0)
        x = m.join({m.slice(x, axis, by, 12 - by), m.slice(x, axis, 0, by)}, axis, false);
    }
    return x;
  };
  const auto swapped = [&](const Wide& x, const Shape& split, const Shape& joined) {
    return m.reshape(
        m.apply("Transpose", m.reshape(x, split), {}, {{"perm", Shape{0, 1, 3, 2, 4, 5}}}), joined);
  };
  const Wide x = m.reshape(m.tokens(32, 144), {2, 12, 12, 32});
  const Wide normed = m.apply("LayerNormalization", x, {m.weight({32}), m.weight({32})});
  const Wide windows = swapped(rolled(normed, shift), {2, 3, 4, 3, 4, 32}, {18, 16, 32});
  const Wide mixed = m.apply("Add", m.linear(windows, 32), {m.weight({16, 32})});
  const Wide back = rolled(swapped(mixed, {2, 3, 3, 4, 4, 32}, {2, 12, 12, 32}), 12 - shift);
  return m.linear(m.apply("Add", back, {x.name}), 32);
}

Wide pixels_shuffled(Mover& m, const Wide& x, const std::string& mode) {
  return m.apply("DepthToSpace", {x.name, x.width / 4}, {}, {{"blocksize", 2}, {"mode", mode}});
}

Wide packed_gate(Mover& m, const Wide& both, int axis) {
  const std::int64_t half = both.width / 2;
  const Wide gate = m.apply("Sigmoid", {m.slice(both, axis, half, half).name, half});
  return m.apply("Mul", gate, {m.slice(both, axis, 0, half).name});
}

Wide separate_gate(Mover& m) {
  const Wide x = m.tokens(32);
  const Wide gate = m.linear(x, 64);
  const Wide activated = m.apply("Mul", m.apply("Sigmoid", gate), {gate.name});
  return m.linear(m.apply("Mul", m.linear(x, 64), {activated.name}), 32);
}

}  // namespace

const std::vector<Move>& all_moves() {
  static const std::vector<Move> kMoves{
      {"branches", 0,
       [](Mover& m) {
         const Wide x = m.image(32);
         return m.conv(m.join({m.conv(x, 16, 1), m.conv(x, 24, 3), m.pool(x)}), 32, 3);
       }},
      {"dense_block", 0,
       [](Mover& m) {
         return m.conv(dense_layers(m, 18, [&](const Wide& x) { return m.conv(x, 16, 1); }), 8, 3);
       }},
      {"dense_block_with_norms", 3,
       [](Mover& m) {
         const auto layer = [&](const Wide& x) { return m.conv(m.apply("Tanh", x), 16, 3); };
         return m.conv(dense_layers(m, 3, layer), 8, 1);
       }},
      {"split_and_rejoined", 0,
       [](Mover& m) {
         const Wide x = m.image(64);
         const Wide half = m.channels(x, 32, 32);
         const Wide sum = m.apply("Add", m.conv(half, 32, 3), {half.name});
         return m.conv(m.join({sum, m.channels(x, 0, 32), half}), 16, 1);
       }},
      {"pool_pyramid", 0,
       [](Mover& m) {
         const Wide x = m.image(16);
         const Wide once = m.pool(x);
         return m.conv(m.join({x, once, m.pool(once)}), 16, 1);
       }},
      {"skip", 1,
       [](Mover& m) {
         const Wide skip = m.image(16);
         const Wide small = m.apply("MaxPool", skip, {},
                                    {{"kernel_shape", Shape(2, 2)}, {"strides", Shape(2, 2)}});
         return m.conv(m.join({m.doubled(m.conv(small, 32, 3), "nearest"), skip}), 16, 3);
       }},
      {"part_of_two", 1,
       [](Mover& m) {
         const Wide x = m.image(16);
         const Wide next = m.conv(m.join({x, m.conv(x, 16, 3)}), 32, 1);
         return m.conv(m.join({next, x}), 16, 3);
       }},
      {"nested_on_two_axes", 0,
       [](Mover& m) {
         const Wide x = m.image(16);
         const Wide row = m.join({m.conv(x, 16, 1), m.conv(x, 16, 3)});
         return m.conv(m.join({row, m.conv(row, 32, 3)}, 3, false), 16, 3);
       }},
      {"along_tokens", 0,
       [](Mover& m) {
         const Wide x = m.tokens(32);
         return m.linear(m.join({m.linear(x, 64), m.apply("Tanh", m.linear(x, 64))}, 1, false), 32);
       }},
      {"along_features", 0,
       [](Mover& m) {
         const Wide x = m.tokens(32);
         return m.linear(m.join({x, m.apply("Softmax", m.linear(x, 64))}, 2), 32);
       }},
      {"activated_after", 0,
       [](Mover& m) {
         const Wide x = m.image(16);
         const Wide both = m.join({m.conv(x, 16, 1), m.conv(x, 32, 3)});
         return m.conv(m.apply("Tanh", m.apply("Mul", both, {m.weight({48, 1, 1})})), 16, 3);
       }},
      {"misaligned", 1,
       [](Mover& m) {
         const Wide x = m.image(16);
         return m.conv(m.join({m.conv(x, 13, 1), m.conv(x, 19, 3)}), 16, 3);
       }},
      {"bilinear_skip", 1,
       [](Mover& m) {
         const Wide skip = m.image(16);
         const Wide small = m.apply("MaxPool", skip, {},
                                    {{"kernel_shape", Shape(2, 2)}, {"strides", Shape(2, 2)}});
         return m.conv(m.join({skip, m.doubled(m.conv(small, 32, 3), "linear")}), 16, 3);
       }},
      {"pixel_shuffle", 0,
       [](Mover& m) {
         return m.conv(pixels_shuffled(m, m.conv(m.image(16), 64, 3), "CRD"), 8, 3);
       }},
      {"pixel_shuffle_into_a_concatenation", 0,
       [](Mover& m) {
         const Wide x = m.image(16);
         const Wide scaled =
             m.apply("Mul", pixels_shuffled(m, m.conv(x, 64, 1), "CRD"), {m.weight({16, 1, 1})});
         return m.conv(m.join({scaled, pixels_shuffled(m, m.conv(x, 32, 3), "DCR")}), 8, 3);
       }},
      {"windows", 0, [](Mover& m) { return windowed_block(m, 0); }},
      {"shifted_windows", 0, [](Mover& m) { return windowed_block(m, 3); }},
      {"image_to_tokens", 0,
       [](Mover& m) {
         const Wide flat = m.reshape(m.conv(m.image(16), 32, 3), {2, 32, 144});
         return m.linear(
             m.apply("Tanh", m.apply("Transpose", flat, {}, {{"perm", Shape{0, 2, 1}}})), 16);
       }},
      {"packed_gate", 0,
       [](Mover& m) {
         const Wide both = m.apply("Add", m.linear(m.tokens(32), 128), {m.weight({128})});
         return m.linear(packed_gate(m, both, 2), 32);
       },
       "-fuse:gate=apart"},
      {"convolved_gate", 0,
       [](Mover& m) {
         const Wide both = m.apply("Conv", {m.image(16).name, 64},
                                   {m.weight({64, 16, 1, 1}, 0.4), m.weight({64})});
         return m.conv(packed_gate(m, both, 1), 16, 3);
       },
       "-fuse:gate=apart"},
      {"separate_gate", 0, separate_gate, "-fuse:gate=apart"},
      {"merged_gate", 1, separate_gate, "-fuse:gate=merged -fuse:columns=off"},
      {"planar", 2,
       [](Mover& m) {
         const Wide x = m.image(16);
         return m.conv(m.join({m.conv(x, 16, 3), m.pool(x)}), 16, 3);
       },
       "-layout:channels=first"},
  };
  return kMoves;
}

}  // namespace dynotune::properties
