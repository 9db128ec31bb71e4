"""Layer and RMS norms that fold into the products around them, against ONNX Runtime."""

import json

import dynotune
import numpy as np
import onnxruntime
import pytest
from commands import command

import onnx
from onnx import numpy_helper, parser

WIDTH = 160
# Each makes `n` of `s`.
NORMS = {
    "layer": "n = LayerNormalization(s, scale, shift)",
    "rms": "n = RMSNormalization(s, scale)",
    "spelled_layer": """m = ReduceMean(s, last)  d = Sub(s, m)  q = Pow(d, two)
        v = ReduceMean(q, last)  e = Add(v, epsilon)  r = Sqrt(e)  u = Div(d, r)
        t = Mul(u, scale)  n = Add(t, shift)""",
    "spelled_rms": """q = Pow(s, two)  v = ReduceMean(q, last)  e = Add(v, epsilon)  r = Sqrt(e)
        i = Reciprocal(r)  u = Mul(s, i)  n = Mul(scale, u)""",
}
ON_GPU = pytest.mark.parametrize("device", [pytest.param("cuda", id="gpu")], indirect=True)


def block(norm, residual, outputs="y", spread=0.3):
    """`residual` is `s` in a model that normalises before its layers, and `n` after."""
    model = parser.parse_model(f"""<ir_version: 11, opset_import: ["" : 23]>
        g (float[batch,length,{WIDTH}] x) => ({outputs})
        <int64[1] last = {{-1}}, float two = {{2}}, float epsilon = {{1e-5}}> {{
        p = MatMul(x, enter)  s = Add(p, far)  {NORMS[norm]}
        a = MatMul(n, up)  b = Add(a, bias)  h = Relu(b)  o = MatMul(h, down)
        y = Add(o, {residual}) }}""")
    random = np.random.default_rng(0)
    shapes = {"enter": (WIDTH, WIDTH), "up": (WIDTH, 200), "down": (200, WIDTH), "bias": (200,)}
    weights = {name: random.normal(0, 0.08, shape) for name, shape in shapes.items()}
    # A mean of several deviations, which the centred weights must cancel.
    weights |= {"far": random.normal(3, spread, WIDTH), "shift": random.normal(0, 0.5, WIDTH)}
    weights["scale"] = random.uniform(0.2, 2, WIDTH)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.float32(values), name) for name, values in weights.items()
    )
    return model


def kinds_of_steps(model, folder, *flags):
    onnx.save(model, folder / "block.onnx")
    line = ["inspect", "block.onnx", "--device=offline:sm_90", "--precision=fp16", "--json"]
    plan = json.loads(command(folder, *line, *flags).stdout)["plans"][0]
    return [step["work"].split()[0] for step in plan["steps"]]


def assert_agrees(engine, model, shapes, deviation=1):
    peer = onnxruntime.InferenceSession(model.SerializeToString())
    for shape in shapes:
        noise = np.random.default_rng(1).standard_normal((*shape, WIDTH), np.float32)
        inputs = {"x": deviation * noise}
        expected = peer.run(None, inputs)[0]
        assert np.linalg.norm(engine.run(inputs)["y"] - expected) < 2e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("residual", ["s", "n"])
@pytest.mark.parametrize("norm", NORMS)
def test_a_norm_between_products_has_no_kernel(tmp_path, norm, residual):
    steps = kinds_of_steps(block(norm, residual), tmp_path, "--dim=batch=2", "--dim=length=100")
    assert set(steps) == {"matmul"} and len(steps) <= 4


def test_a_norm_stays_if_it_is_an_output_or_the_route_says_so(tmp_path):
    shape = ["--dim=batch=2", "--dim=length=100"]
    assert "reduce" in kinds_of_steps(block("layer", "s", "y, n"), tmp_path, *shape)
    assert "reduce" in kinds_of_steps(block("rms", "s"), tmp_path, *shape, "--route=-fuse:norm=off")


@ON_GPU
@pytest.mark.parametrize("tactic", ["wgmma", "direct", "cublaslt"])
@pytest.mark.parametrize("norm, residual", list(zip(NORMS, "nsns", strict=True)))
def test_any_tactic_runs_a_folded_norm(device, norm, residual, tactic):
    model = block(norm, residual)
    route = f"-fuse:norm=on -build:effort=0 -tactic={tactic}"
    engine = dynotune.build(
        model, device=device, precision="fp16", route=route, dims={"batch": "3", "length": "77"}
    )
    assert_agrees(engine, model, [(3, 77), (40, 1000)])


@ON_GPU
@pytest.mark.parametrize("tactic", ["wgmma", "direct", "cublaslt"])
def test_a_constant_row_is_normalised_to_the_shift(device, tactic):
    model = block("layer", "n", spread=0)
    route = f"-fuse:norm=on -build:effort=0 -tactic={tactic}"
    dims = {"batch": "3", "length": "77"}
    engine = dynotune.build(model, device=device, precision="fp16", route=route, dims=dims)
    assert_agrees(engine, model, [(3, 77)], deviation=0)


@ON_GPU
@pytest.mark.parametrize("norm, residual", [("layer", "n"), ("rms", "s")])
def test_a_folded_norm_takes_a_range(device, norm, residual):
    model = block(norm, residual)
    dims = {"batch": "5..16", "length": "33..64"}
    engine = dynotune.build(
        model, device=device, precision="fp16", dims=dims, route="-fuse:norm=on"
    )
    engine.run({"x": np.full((16, 64, WIDTH), np.nan, np.float32)})
    assert_agrees(engine, model, [(16, 64), (5, 33), (11, 47)])
    assert engine.compilations == 0
