"""Writes the operator's reference, and a model that uses it, beside copies of its other files.

usage: python write_models.py FOLDER
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx.parser

import onnx

# What the operator means, for any shape and any type of float.
REFERENCE = """<domain: "com.example", opset_import: ["" : 18]>
AddRmsNorm <epsilon: float = 1e-5> (x, residual, weight) => (y, sum) {
  sum = Add(x, residual)
  wide = Cast<to = 1>(sum)
  squares = Mul(wide, wide)
  last = Constant<value_ints = [-1]>()
  mean = ReduceMean(squares, last)
  least = Constant<value_float: float = @epsilon>()
  padded = Add(mean, least)
  size = Sqrt(padded)
  unit = Div(wide, size)
  narrow = CastLike(unit, x)
  y = Mul(narrow, weight)
}"""

MODEL = """<ir_version: 10, opset_import: ["" : 18, "com.example" : 1]>
block (float[batch, 256] x) => (float[batch, 256] y) {
  hidden = MatMul(x, first)
  [norm] normed, stream = com.example.AddRmsNorm<epsilon = 1e-6>(hidden, x, gain)
  update = MatMul(normed, second)
  y = Add(stream, update)
}"""


def write_models(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("add_rms_norm.cu", "add_rms_norm.json"):
        shutil.copy(Path(__file__).with_name(name), folder)
    reference = onnx.parser.parse_function(REFERENCE)
    (folder / "add_rms_norm.onnx").write_bytes(reference.SerializeToString())

    model = onnx.parser.parse_model(MODEL)
    random = np.random.default_rng(0)
    weights = {
        "first": random.normal(0, 1 / 16, (256, 256)),
        "second": random.normal(0, 1 / 16, (256, 256)),
        "gain": random.normal(1, 0.1, 256),
    }
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype("float32"), name))
    onnx.save(model, folder / "model.onnx")


if __name__ == "__main__":
    write_models(Path(sys.argv[1]))
