"""Products whose results are added run as one, against ONNX Runtime."""

import json

import dynotune
import numpy as np
import onnxruntime
import pytest
from commands import command
from small_models import with_seeded_weights

import onnx
from onnx import parser

ENTER = "e = Conv(x, square)  r = Relu(e) "
BODIES = {
    "projection": ENTER
    + """m = Conv<pads = [1, 1, 1, 1]>(r, window)  h = Relu(m)
        a = Conv(h, wide, bias)  b = Conv(r, shortcut, bias)  s = Add(a, b)  y = Relu(s)""",
    "strided": ENTER
    + """b = Conv<strides = [2, 3]>(r, shortcut)
        m = Conv<pads = [1, 1, 1, 1], strides = [2, 3]>(r, window)  h = Relu(m)
        a = Conv(h, wide, bias)  s = Add(a, b)  y = Relu(s)""",
    "parallel": """t = Transpose<perm = [0, 2, 3, 1]>(x)  u = MatMul(t, up)  h = Gelu(u)
        a = MatMul(h, down)  c = Add(a, t)  g = Tanh(t)  b = MatMul(g, across)  y = Add(b, c)""",
}
# In each, something other than a sum comes between the two products.
UNMERGED = {
    "activated": ENTER + "a = Conv(r, wide)  h = Relu(a)  b = Conv(x, shortcut)  y = Add(h, b)",
    "subtracted": ENTER + "a = Conv(r, wide)  b = Conv(x, shortcut)  y = Sub(a, b)",
    "read_again": ENTER + "a = Conv(r, wide)  b = Conv(x, shortcut)  s = Add(a, b)  y = Mul(s, a)",
    "doubled": ENTER + "a = Conv(r, wide)  d = Add(a, a)  b = Conv(x, shortcut)  y = Add(d, b)",
}
SHAPES = {
    "square": (32, 32, 1, 1),
    "window": (32, 32, 3, 3),
    "wide": (128, 32, 1, 1),
    "shortcut": (128, 32, 1, 1),
    "bias": (128,),
    "up": (32, 72),
    "down": (72, 32),
    "across": (32, 32),
}
MERGED = "-fuse:sums=on"


def network(kind, seed=0):
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 20]>
        g (float[batch,32,13,10] x) => (y) {{ {(BODIES | UNMERGED)[kind]} }}""")
    return with_seeded_weights(model, SHAPES, seed, 0.15)


def steps_of(kind, folder, route, batch="3"):
    onnx.save(network(kind), folder / "sums.onnx")
    line = ["inspect", "sums.onnx", "--device=offline:sm_90", "--precision=fp16", "--json"]
    line += [f"--dim=batch={batch}", f"--route=-build:effort=0 -tactic=direct {route}"]
    return [step["work"] for step in json.loads(command(folder, *line).stdout)["plans"][0]["steps"]]


def products_in(steps):
    return sum(work.startswith(("conv", "matmul")) for work in steps)


@pytest.mark.parametrize(("kind", "copies"), [("projection", 0), ("strided", 1), ("parallel", 0)])
def test_one_product_goes_and_only_a_strided_input_is_copied(tmp_path, kind, copies):
    apart, merged = steps_of(kind, tmp_path, ""), steps_of(kind, tmp_path, MERGED)
    assert products_in(merged) == products_in(apart) - 1
    assert len(merged) <= len(apart) - 1 + copies


@pytest.mark.parametrize("kind", UNMERGED)
def test_only_plain_sums_merge(tmp_path, kind):
    assert steps_of(kind, tmp_path, MERGED) == steps_of(kind, tmp_path, "")


def test_large_results_merge_unless_a_route_or_a_range_parts_them(tmp_path):
    def products(route, batch="600"):
        return products_in(steps_of("projection", tmp_path, route, batch))

    assert products("") == 3
    assert products("-fuse:sums@b=off") == products("-precision@a=bf16") == 4
    assert products("", "599..600") == 4


@pytest.mark.parametrize("kind", BODIES | UNMERGED)
@pytest.mark.parametrize("device", [pytest.param("cuda", id="gpu")], indirect=True)
def test_the_result_is_the_same_with_new_weights_too(device, kind):
    inputs = {"x": np.random.default_rng(1).standard_normal((3, 32, 13, 10), np.float32)}
    engine = dynotune.build(
        network(kind), inputs=inputs, device=device, precision="fp16", route=MERGED
    )
    for seed in (0, 1):
        model = network(kind, seed)
        if seed > 0:
            engine.refit(model)
        expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]
        assert np.linalg.norm(engine.run(inputs)["y"] - expected) < 3e-3 * np.linalg.norm(expected)
