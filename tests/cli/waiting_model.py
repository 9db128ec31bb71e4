"""A model whose engine has the optional parts of format 2 that data/format2.engine lacks.

They are a wait, a custom operator, a default that is given, a cut, 16-bit weights, and int4's
statistics. `python waiting_model.py FILE` wrote data/format2_waiting.engine, which stays as it is.
"""

import sys

import numpy as np

from onnx import numpy_helper, parser

W = (np.sin(np.arange(64 * 64) ** 1.5) / 8).reshape(64, 64).astype(np.float32)
MODEL = """<ir_version: 10, opset_import: ["" : 19, "my" : 1]>
waiting (float[4,64] x, float[1] shift) => (dropped) <float[1] shift = {0}, int64 one = {1}> {
  [dense] h = MatMul(x, w)
  twice = my.Twice(h)
  shifted = Add(twice, shift)
  turned = Transpose(x)
  products = MatMul(x, turned)
  top = ReduceMax<keepdims=0>(products)
  [count] count = Cast<to=7>(top)
  steps = Range(one, count, one)
  dropped = Neg(steps)
}"""
TWICE = '<domain: "my", opset_import: ["" : 19]> Twice (x) => (y) { y = Add(x, x) }'


def sample(seed):
    x = np.random.default_rng(seed).standard_normal((4, 64), np.float32)
    return {"x": x, "shift": np.float32([20])}


def expected(inputs):
    x = inputs["x"]
    return 2 * x @ W + inputs["shift"], np.arange(1, int((x @ x.T).max()))


def write_engine(path):
    import dynotune

    model = parser.parse_model(MODEL)
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    dynotune.build(
        model,
        operators={"name": "my.Twice", "reference": parser.parse_function(TWICE)},
        output_tensors=["shifted", "steps"],
        inputs=[sample(seed) for seed in range(4)],
        precision="int4",
        route="-build:effort=0",
        device="offline:sm_86",
    ).save(path, compact=True)


if __name__ == "__main__":
    write_engine(sys.argv[1])
