"""Small networks in floats, and in each of the forms that quantisation tools write."""

import itertools

import numpy as np

from onnx import TensorProto, helper, numpy_helper

FLOAT8 = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)


class Builder:
    """Each attribute is an operator. Arrays among its inputs become weights."""

    def __init__(self, seed=0):
        self.nodes, self.weights = [], []
        self.random = np.random.default_rng(seed)
        self.numbers = itertools.count()

    def name_of(self, value):
        if isinstance(value, str):
            return value
        name = f"w{next(self.numbers)}"
        self.weights.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            name = f"{operator}{next(self.numbers)}"
            results = [f"{name}_{k}" for k in range(outputs)]
            inputs = [self.name_of(each) for each in inputs]
            self.nodes.append(helper.make_node(operator, inputs, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def normal(self, *shape, size=1.0):
        return (size * self.random.standard_normal(shape)).astype(np.float32)

    def codes(self, *shape, kind=np.int8):
        if kind == FLOAT8:
            return self.normal(*shape, size=70).clip(-448, 448).astype(FLOAT8)
        return self.random.integers(np.iinfo(kind).min, np.iinfo(kind).max + 1, shape, kind)

    def scales(self, size, *shape):
        return (size * self.random.uniform(0.7, 1.3, shape)).astype(np.float32)

    def rounded(self, x, scale, zero):
        grid = self.scales(scale), zero
        return self.DequantizeLinear(self.QuantizeLinear(x, *grid), *grid)

    def model(self, shape, result, element=TensorProto.FLOAT, result_element=TensorProto.FLOAT):
        self.nodes.append(helper.make_node("Identity", [result], ["y"]))
        x = helper.make_tensor_value_info("x", element, shape)
        y = helper.make_tensor_value_info("y", result_element, None)
        graph = helper.make_graph(self.nodes, "test", [x], [y], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def qdq_network(zeros, weight_zero=np.int8(0), per_channel=True, blocks=2, width=24, side=13):  # noqa: B008
    """A stem, a pool, residual blocks with a grouped and a depthwise layer, and a classifier."""
    g = Builder()
    zero = itertools.cycle(zeros).__next__

    def weights(*shape, axis=0):
        each = shape[axis : axis + 1] if per_channel else ()
        scales = g.scales(1 / 74 / np.sqrt(np.prod(shape) / shape[axis]), *each)
        codes = g.codes(*shape, kind=weight_zero.dtype)
        return g.DequantizeLinear(codes, scales, np.full(each, weight_zero), axis=axis)

    def conv(x, channels, taps, groups=1, **window):
        filters = weights(width, channels // groups, taps, taps)
        bias = g.normal(width, size=0.1)
        y = g.Conv(x, filters, bias, pads=[taps // 2] * 4, group=groups, **window)
        return g.rounded(y, 0.03, zero())

    x = conv(g.rounded("x", 0.03, zero()), 3, 5, strides=[2, 1])
    x = g.rounded(g.MaxPool(x, kernel_shape=[2, 2]), 0.03, zero())
    for _ in range(blocks):
        y = conv(conv(conv(conv(x, width, 3), width, 3, width), width, 3, 4), width, 1)
        x = g.rounded(g.Relu(g.Add(x, y)), 0.04, zero())
    x = g.rounded(g.Transpose(x, perm=[0, 2, 3, 1]), 0.04, zero())
    return g.model(["n", 3, side, 11], g.MatMul(x, weights(width, 17, axis=1)))


def qlinear_network(kind, weight_zero):
    g = Builder()

    def grid(scale, place):
        return g.scales(scale), kind(np.iinfo(kind).min + place)

    first, second, third, fourth = grid(0.03, 131), grid(0.02, 0), grid(0.03, 77), grid(0.03, 128)

    def conv(x, before, after, *shape):
        scales = g.scales(1 / 74 / np.sqrt(np.prod(shape[1:])), shape[0])
        filters = g.codes(*shape, kind=weight_zero.dtype), scales, weight_zero
        bias = g.random.integers(-2000, 2000, shape[0], np.int32)
        return g.QLinearConv(x, *before, *filters, *after, bias, pads=[1, 1, 1, 1])

    x = conv(g.QuantizeLinear("x", *first), first, second, 21, 3, 3, 3)
    x = conv(x, second, third, 32, 21, 3, 3)
    matrix = g.codes(11, 19, kind=weight_zero.dtype), g.scales(0.004), weight_zero
    y = g.QLinearMatMul(x, *third, *matrix, *fourth)
    return g.model(["n", 3, 13, 11], g.DequantizeLinear(y, *fourth))


def dynamic_network(weight_zero, layers=2):
    g = Builder()
    x = "x"
    for _ in range(layers):
        codes, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
        sums = g.MatMulInteger(codes, g.codes(75, 75, kind=weight_zero.dtype), zero, weight_zero)
        y = g.Mul(g.Cast(sums, to=TensorProto.FLOAT), g.Mul(scale, g.scales(0.002)))
        x = g.Tanh(g.Add(y, g.normal(75)))
    return g.model(["n", 9, 75], x)


def dynamic_convolution():
    g = Builder()
    codes, scale, zero = g.DynamicQuantizeLinear("x", outputs=3)
    filters = g.codes(20, 3, 3, 3, kind=np.uint8)
    sums = g.ConvInteger(codes, filters, zero, np.uint8(119), pads=[1, 0, 2, 1])
    y = g.Mul(g.Cast(sums, to=TensorProto.FLOAT), g.Mul(scale, g.scales(0.002)))
    return g.model(["n", 3, 13, 11], y)


def fp8_network():
    g = Builder()
    zero = np.zeros((), FLOAT8)
    filters = g.DequantizeLinear(g.codes(64, 64, 3, 3, kind=FLOAT8), g.scales(6e-4, 64), axis=0)
    x = g.Relu(g.Conv(g.rounded("x", 0.01, zero), filters, pads=[1, 1, 1, 1]))
    return g.model(["n", 64, 7, 5], x)


def float_convolutions(projects=False):
    g = Builder()

    def conv(x, inputs, taps):
        filters = g.normal(32, inputs, taps, taps, size=1.2 / np.sqrt(inputs) / taps)
        return g.Conv(x, filters, g.normal(32, size=0.1), pads=[taps // 2] * 4)

    x = g.MaxPool(g.Relu(conv("x", 3, 3)), kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    for _ in range(2):
        x = g.Relu(g.Add(conv(x, 32, 1) if projects else x, conv(g.Relu(conv(x, 32, 3)), 32, 3)))
    both = g.Concat(g.Relu(conv(x, 32, 1)), g.Relu(conv(x, 32, 3)), axis=1)
    return g.model(["n", 3, 20, 18], conv(both, 64, 1))


def float_perceptron(outlier=1.0):
    """Three of its input channels are `outlier` times larger, and their weights as much smaller."""
    g = Builder()
    sizes = np.ones(128, np.float32)
    sizes[[3, 40, 77]] = outlier
    x = g.Mul(g.LayerNormalization("x", np.ones(128, np.float32)), sizes)
    x = g.Gelu(g.Add(g.MatMul(x, g.normal(128, 256, size=0.1) / sizes[:, None]), g.normal(256)))
    return g.model(["n", 24, 128], g.MatMul(x, g.normal(256, 64, size=0.1)))


def float_transformer(outlier):
    """One layer, whose norms make a few channels `outlier` times larger."""
    g = Builder()
    sizes = np.ones(128, np.float32)
    sizes[[3, 40]] = outlier

    def linear(x, *shape, size=0.1):
        return g.Add(g.MatMul(x, g.normal(*shape, size=size) / sizes[:, None]), g.normal(shape[1]))

    def heads(x, *order):
        return g.Transpose(g.Reshape(x, np.int64([0, 0, 2, 64])), perm=order)

    x = g.LayerNormalization("x", sizes)
    query, key = heads(linear(x, 128, 128), 0, 2, 1, 3), heads(linear(x, 128, 128), 0, 2, 3, 1)
    weights = g.Softmax(g.Mul(g.MatMul(query, key), np.float32(0.1)))
    values = g.MatMul(x, g.normal(128, 128, size=0.1) / sizes[:, None] * sizes)
    mixed = g.MatMul(weights, heads(g.Add(values, g.normal(128)), 0, 2, 1, 3))
    mixed = g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), np.int64([0, 0, 128]))
    x = g.LayerNormalization(g.Add(x, linear(mixed, 128, 128)), sizes)
    y = g.MatMul(g.Gelu(linear(x, 128, 256)), g.normal(256, 128, size=0.1))
    return g.model(["n", 40, 128], g.Add(x, y))


def sample(model, seed=0, batch=2):
    shape = [each.dim_value or batch for each in model.graph.input[0].type.tensor_type.shape.dim]
    return {"x": np.random.default_rng(seed).standard_normal(shape, np.float32)}


def distance(result, expected):
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)
