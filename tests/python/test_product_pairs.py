"""Narrow MLPs and separable convolutions as one kernel, against ONNX Runtime."""

import json

import dynotune
import numpy as np
import onnxruntime
import pytest
from commands import command

import onnx
from onnx import numpy_helper, parser

WIDTH, HIDDEN = 64, 200
# Each has two pairs. The transformer's norms fold into them, on both sides.
BODIES = {
    "transformer": """r = Reshape(x, tokens)  t = Transpose<perm = [0, 2, 1]>(r)
        s = MatMul(t, enter)
        n = LayerNormalization(s, scale, shift)  a = MatMul(n, up)  b = Add(a, bias)  h = Gelu(b)
        o = MatMul(h, down)  z = Add(o, s)
        m = LayerNormalization(z, scale, shift)  c = MatMul(m, up)  g = Relu(c)
        p = MatMul(g, down)  y = Add(p, z)""",
    "mobile": f"""e = Conv(x, expand, bias)  f = Relu(e)
        d = Conv<group = {HIDDEN}, pads = [1, 1, 1, 1]>(f, windows, bias)  h = HardSwish(d)
        o = Conv(h, project, shift)  z = Add(o, x)  k = Conv(z, expand)
        c = Conv<group = {HIDDEN}, pads = [0, 0, 1, 1], strides = [2, 2]>(k, windows)  g = Relu(c)
        y = Conv(g, project)""",
}
KERNELS = {"transformer": "mlp", "mobile": "separable"}
SHAPES = {
    "enter": (WIDTH, WIDTH),
    "up": (WIDTH, HIDDEN),
    "down": (HIDDEN, WIDTH),
    "expand": (HIDDEN, WIDTH, 1, 1),
    "windows": (HIDDEN, 1, 3, 3),
    "project": (WIDTH, HIDDEN, 1, 1),
    "bias": (HIDDEN,),
    "scale": (WIDTH,),
    "shift": (WIDTH,),
}
ON_GPU = pytest.mark.parametrize("device", [pytest.param("cuda", id="gpu")], indirect=True)
JOINED = "-fuse:products=on"


def network(kind, outputs="y", seed=0):
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 20]>
        g (float[batch,{WIDTH},13,9] x) => ({outputs})
        <int64[3] tokens = {{0, {WIDTH}, -1}}> {{ {BODIES[kind]} }}""")
    random = np.random.default_rng(seed)
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.float32(random.normal(0, 0.2, shape)), name)
        for name, shape in SHAPES.items()
        if name in used
    )
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def joined_sites(model, folder, route, *flags, device="offline:sm_90"):
    onnx.save(model, folder / "pairs.onnx")
    line = ["inspect", "pairs.onnx", f"--device={device}", "--precision=fp16", f"--route={route}"]
    plans = json.loads(command(folder, *line, "--json", *(flags or ["--dim=batch=3"])).stdout)
    steps = [step for plan in plans["plans"] for step in plan["steps"] if ", then " in step["work"]]
    return {step["site"]: step["tactic"].split(":")[0] for step in steps}


def assert_agrees(engine, model, batch):
    inputs = {"x": np.random.default_rng(1).standard_normal((batch, WIDTH, 13, 9), np.float32)}
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]
    assert np.linalg.norm(engine.run(inputs)["y"] - expected) < 2e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("device", ["offline:sm_90", "offline:sm_86"])
def test_the_route_joins_every_pair(tmp_path, device):
    for kind, sites in {"transformer": "ac", "mobile": "dc"}.items():
        found = joined_sites(network(kind), tmp_path, JOINED, device=device)
        assert found == dict.fromkeys(sites, KERNELS[kind])


def test_an_untimed_pair_stays_apart_unless_its_site_or_its_tactic_is_named(tmp_path):
    model = network("mobile")
    assert joined_sites(model, tmp_path, "") == {}
    assert joined_sites(model, tmp_path, "-fuse:products@d=on") == {"d": "separable"}
    assert joined_sites(model, tmp_path, "-tactic@c=separable") == {"c": "separable"}
    assert joined_sites(model, tmp_path, "-tactic=separable -tactic@o=direct") == {"c": "separable"}


def test_a_pair_stays_apart_around_an_output_and_in_a_range(tmp_path):
    assert joined_sites(network("transformer", "y, h"), tmp_path, JOINED) == {"c": "mlp"}
    assert joined_sites(network("transformer"), tmp_path, JOINED, "--dim=batch=3..4") == {}


@pytest.mark.parametrize("kind", BODIES)
def test_the_cpu_runs_a_route_that_joins(kind):
    model = network(kind)
    assert_agrees(dynotune.build(model, device="cpu", route=JOINED, dims={"batch": "3"}), model, 3)


@ON_GPU
@pytest.mark.parametrize("route", ["", JOINED, f"{JOINED} -build:effort=0 -gpu:as=sm_86"])
@pytest.mark.parametrize("kind", BODIES)
def test_a_pair_gives_the_same_result_and_takes_new_weights(device, kind, route):
    model = network(kind)
    engine = dynotune.build(
        model, device=device, precision="fp16", route=route, dims={"batch": "3"}
    )
    assert_agrees(engine, model, 3)
    assert_agrees(engine, model, 400)
    other = network(kind, seed=1)
    engine.refit(other)
    assert_agrees(engine, other, 3)
