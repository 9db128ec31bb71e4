"""Small ONNX models, each with its meaning in NumPy."""

import numpy as np

from onnx import TensorProto, helper, numpy_helper

WIDTH = 32
WEIGHT = (np.random.default_rng(0).standard_normal((WIDTH, WIDTH)) / 4).astype(np.float32)


def model_of(nodes, inputs, outputs, weights=None):
    """`inputs` and `outputs` hold (name, type, shape)."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(*each) for each in inputs],
        [helper.make_tensor_value_info(*each) for each in outputs],
        [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)])


def layer_model():
    x, y = ((name, TensorProto.FLOAT, ["batch", WIDTH]) for name in "xy")
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"], "dense"),
        helper.make_node("Relu", ["product"], ["y"], "relu"),
    ]
    return model_of(nodes, [x], [y], {"w": WEIGHT})


def layer(x):
    return np.maximum(x @ WEIGHT, 0)


def batch(rows=4, seed=1):
    return np.random.default_rng(seed).standard_normal((rows, WIDTH)).astype(np.float32)


def assert_layer(y, x, tolerance=1e-5):
    np.testing.assert_allclose(y, layer(x), rtol=tolerance, atol=tolerance)


def sum_model(element=TensorProto.FLOAT, shape=("n",)):
    a, b, c = ((name, element, shape) for name in "abc")
    return model_of([helper.make_node("Add", ["a", "b"], ["c"])], [a, b], [c])


def reshape_model():
    inputs = [("x", TensorProto.FLOAT, [6]), ("shape", TensorProto.INT64, [2])]
    node = helper.make_node("Reshape", ["x", "shape"], ["y"])
    return model_of([node], inputs, [("y", TensorProto.FLOAT, None)])


def nonzero_model():
    node = helper.make_node("NonZero", ["x"], ["y"])
    return model_of([node], [("x", TensorProto.FLOAT, [2, 3])], [("y", TensorProto.INT64, None)])


def with_seeded_weights(model, shapes, seed, deviation):
    """Adds those of `shapes` that it reads, and names each node after its result."""
    random = np.random.default_rng(seed)
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.float32(random.normal(0, deviation, shape)), name)
        for name, shape in shapes.items()
        if name in used
    )
    for node in model.graph.node:
        node.name = node.output[0]
    return model
