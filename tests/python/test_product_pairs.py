"""Two layers as one kernel, against ONNX Runtime."""

import json

import dynotune
import numpy as np
import onnxruntime
import pytest
from commands import command
from small_models import with_seeded_weights

import onnx
from onnx import parser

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
    "residual": """e = Conv(x, expand, bias)  r = Relu(e)  n = Conv(r, project, shift)  t = Tanh(n)
        a = Conv(t, expand)  s = Add(a, r)  h = Relu(s)  o = Conv(h, project)  u = Tanh(o)
        c = Conv(u, expand)  y = Add(c, h)""",
    "excited": """e = Conv(x, expand, bias)  p = GlobalAveragePool(e)
        a = Conv(p, project, shift)  h = Relu(a)  b = Conv(h, expand, bias)  g = Sigmoid(b)
        m = Mul(e, g)  q = GlobalMaxPool(m)  f = Flatten(q)
        c = Gemm(f, down, shift)  t = Tanh(c)  y = Gemm(t, up, bias)""",
}
KERNELS = {"transformer": "mlp", "mobile": "expansion", "residual": "mlp", "excited": "bottleneck"}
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
    return with_seeded_weights(model, SHAPES, seed, 0.2)


def joined_steps(model, folder, route, *flags, device="offline:sm_90"):
    onnx.save(model, folder / "pairs.onnx")
    line = ["inspect", "pairs.onnx", f"--device={device}", "--precision=fp16", f"--route={route}"]
    plans = json.loads(command(folder, *line, "--json", *(flags or ["--dim=batch=3"])).stdout)
    return [step for plan in plans["plans"] for step in plan["steps"] if ", then " in step["work"]]


def joined_sites(*arguments, **options):
    steps = joined_steps(*arguments, **options)
    return {step["site"]: step["tactic"].split(":")[0] for step in steps}


def assert_agrees(engine, model, batch):
    inputs = {"x": np.random.default_rng(1).standard_normal((batch, WIDTH, 13, 9), np.float32)}
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]
    assert np.linalg.norm(engine.run(inputs)["y"] - expected) < 2e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("device", ["offline:sm_90", "offline:sm_86"])
def test_the_route_joins_every_pair(tmp_path, device):
    pairs = {"transformer": "ac", "mobile": "ek", "residual": "ea", "excited": "ac"}
    for kind, sites in pairs.items():
        found = joined_sites(network(kind), tmp_path, JOINED, device=device)
        assert found == dict.fromkeys(sites, KERNELS[kind])


def test_an_untimed_pair_stays_apart_unless_its_site_or_its_tactic_is_named(tmp_path):
    model = network("mobile")
    assert joined_sites(model, tmp_path, "") == {}
    assert joined_sites(model, tmp_path, "-fuse:products@d=on") == {"d": "separable"}
    assert joined_sites(model, tmp_path, "-tactic@c=separable") == {"c": "separable"}
    assert joined_sites(model, tmp_path, "-tactic=separable -tactic@o=direct") == {"c": "separable"}


def test_a_gate_takes_in_a_mean_that_it_alone_reads_but_no_maximum(tmp_path):
    def parts(outputs="y", route=JOINED):
        steps = joined_steps(network("excited", outputs), tmp_path, route)
        return {step["site"]: step["work"].count(", then ") + 1 for step in steps}

    assert parts() == {"a": 3, "c": 2}
    assert parts("y, p") == {"a": 2, "c": 2}
    assert parts(route="-tactic=bottleneck -tactic@p=loop") == {"c": 2}


def test_a_pair_stays_apart_in_a_range_and_where_its_kernel_cannot_store_an_output(tmp_path):
    found = joined_sites(network("mobile", "y, f"), tmp_path, JOINED)
    assert found == {"d": "separable", "k": "expansion"}
    assert joined_sites(network("transformer"), tmp_path, JOINED, "--dim=batch=3..4") == {}


@pytest.mark.parametrize("kind", BODIES)
def test_the_cpu_runs_a_route_that_joins(kind):
    model = network(kind)
    assert_agrees(dynotune.build(model, device="cpu", route=JOINED, dims={"batch": "3"}), model, 3)


@ON_GPU
def test_a_depthwise_layer_can_join_the_layer_after_it_instead(device):
    model, route = network("mobile"), "-tactic=separable"
    engine = dynotune.build(
        model, device=device, precision="fp16", route=route, dims={"batch": "3"}
    )
    assert_agrees(engine, model, 3)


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
