"""Gates, rotary embeddings and resizes that join a product, against ONNX Runtime."""

import json

import dynotune
import numpy as np
import onnxruntime
import pytest
from commands import command

import onnx
from onnx import numpy_helper, parser

WIDTH = 96
HEADS = """p = MatMul(x, packed)  b = Add(p, packed_bias)  h = Reshape(b, head_shape)
    t = Transpose<perm=[0,2,1,3]>(h)  q, k, v = Split<axis=1, num_outputs=3>(t)
    length = Shape<start=1, end=2>(x)  rows = Slice(angles, zero, length)
    c = Cos(rows)  s = Sin(rows)  all_c = Cos(angles)  all_s = Sin(angles)"""
ATTEND = """kt = Transpose<perm=[0,1,3,2]>(kr)  scores = MatMul(qr, kt)  w = Softmax(scores)
    y = MatMul(w, v)"""
# Each makes `{x}r` of `{x}`, from `c` and `s` of half a head.
ROTATIONS = {
    "rotate_half": """{x}1, {x}2 = Split<axis=3, num_outputs=2>({x})  {x}n = Neg({x}2)
        {x}o = Concat<axis=3>({x}n, {x}1)  {x}c = Concat<axis=1>(c, c)  {x}s = Concat<axis=1>(s, s)
        {x}a = Mul({x}, {x}c)  {x}b = Mul({x}o, {x}s)  {x}r = Add({x}a, {x}b)""",
    "halves": """{x}1, {x}2 = Split<axis=3, num_outputs=2>({x})  {turn}
        {x}r = Concat<axis=3>({x}e, {x}f)""",
    "stacked": """{x}1 = Slice({x}, zero, end, last, two)  {x}2 = Slice({x}, one, end, last, two)
        {turn}  {x}g = Unsqueeze({x}e, last)  {x}h = Unsqueeze({x}f, last)
        {x}j = Concat<axis=4>({x}g, {x}h)  {x}r = Reshape({x}j, rejoined)""",
    "partial": """{x}m, {x}u = Split<axis=3, num_outputs=2>({x})
        {x}1, {x}2 = Split<axis=3, num_outputs=2>({x}m)  {x}n = Neg({x}2)
        {x}o = Concat<axis=3>({x}n, {x}1)  {x}a = Mul({x}m, c)  {x}b = Mul({x}o, s)
        {x}e = Add({x}a, {x}b)  {x}r = Concat<axis=3>({x}e, {x}u)""",
    "operator": "{x}r = RotaryEmbedding({x}, all_c, all_s, {x}p)",
    "interleaved": "{x}r = RotaryEmbedding<interleaved=1>({x}, all_c, all_s, {x}p)",
}
TURN = """{x}a = Mul({x}1, c)  {x}b = Mul({x}2, s)  {x}e = Sub({x}a, {x}b)
    {x}c = Mul({x}2, c)  {x}d = Mul({x}1, s)  {x}f = Add({x}c, {x}d)"""
POSITIONS = """{x}z = Shape<end=2>(x)  {x}l = Squeeze(length)  {x}i = Range(start, {x}l, step)
    {x}p = Expand({x}i, {x}z)"""
TOKEN_LAYERS = {
    "packed_gate": """p = MatMul(x, packed)  b = Add(p, packed_bias)
        g, u = Split<axis=2, num_outputs=2>(b)  a = Gelu(g)  m = Mul(a, u)  y = MatMul(m, down)""",
    "twin_gate": """g = MatMul(x, gate)  u = MatMul(x, up)  e = Sigmoid(g)  a = Mul(g, e)
        m = Mul(a, u)  y = MatMul(m, down)""",
} | {
    name: " ".join(
        [HEADS, *(f"{POSITIONS} {text}".format(x=x, turn=TURN.format(x=x)) for x in "qk"), ATTEND]
    )
    for name, text in ROTATIONS.items()
}
# A folded norm leaves its own work in the same epilogue.
NORMED = "entered = MatMul(x, square)  normed = LayerNormalization(entered, scale, shift) "
TOKEN_LAYERS |= {
    f"normed_{name}": NORMED + TOKEN_LAYERS[name].replace("MatMul(x,", "MatMul(normed,")
    for name in ("twin_gate", "rotate_half")
}
RESIZED = """e = Conv(x, enter)  r = Resize<mode="nearest", nearest_mode="floor",
    coordinate_transformation_mode="asymmetric">(e, , {})"""
IMAGE_LAYERS = {
    "convolved_gate": """b = Conv<pads=[1,1,1,1]>(x, window, bias)
        g, u = Split<axis=1, num_outputs=2>(b)  a = Sigmoid(g)  m = Mul(a, u)
        y = Conv(m, leave)""",
    "doubled": RESIZED.format("twice") + " c = Conv<pads=[1,1,1,1]>(r, window, bias)  y = Relu(c)",
    "uneven": RESIZED.format("unevenly") + " c = Conv<pads=[0,2,1,0]>(r, window)  y = Tanh(c)",
}
SIZES = {"batch": "3", "length": "77"}
ON_GPU = pytest.mark.parametrize("device", [pytest.param("cuda", id="gpu")], indirect=True)


def shape_of(layer, batch, length):
    return (batch, length, WIDTH) if layer in TOKEN_LAYERS else (batch, 24, 9, length)


def model_of(layer):
    shape = ",".join(map(str, shape_of(layer, "batch", "length")))
    model = parser.parse_model(f"""<ir_version: 11, opset_import: ["" : 23]>
        g (float[{shape}] x) => (y)
        <int64[4] head_shape = {{0, 0, 9, 32}}, int64[1] zero = {{0}}, int64 start = {{0}},
         int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] end = {{32}}, int64[1] last = {{-1}},
         int64[4] rejoined = {{0, 0, 0, 32}},
         int64 step = {{1}}, float[4] twice = {{1, 1, 2, 2}}, float[4] unevenly = {{1, 1, 2, 3}}> {{
        {(TOKEN_LAYERS | IMAGE_LAYERS)[layer]} }}""")
    shapes = {"packed": (WIDTH, 288), "packed_bias": (288,), "down": (144, 40)}
    shapes |= {"gate": (WIDTH, 144), "up": (WIDTH, 144), "enter": (24, 24, 1, 1)}
    shapes |= {"window": (48, 24, 3, 3), "bias": (48,), "leave": (8, 24, 1, 1)}
    shapes |= {"square": (WIDTH, WIDTH), "shift": (WIDTH,)}
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.07, shape) for name, shape in shapes.items()}
    weights["angles"] = random.uniform(0, 6, (128, 16))
    weights["scale"] = random.uniform(0.5, 1.5, WIDTH)
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.float32(weights[name]), name)
        for name in sorted(read & {*weights})
    )
    return model


def steps_of(layer, folder, route="", **dims):
    onnx.save(model_of(layer), folder / "layer.onnx")
    line = ["inspect", "layer.onnx", "--device=offline:sm_90", "--precision=fp16", "--json"]
    line += [f"--dim={name}={sizes}" for name, sizes in (SIZES | dims).items()]
    report = command(folder, *line, f"--route=-build:effort=0 -tactic=wgmma {route}")
    assert "cannot take a range" not in report.stderr
    return [step["work"] for step in json.loads(report.stdout)["plans"][0]["steps"]]


def assert_agrees(engine, layer, sizes):
    peer = onnxruntime.InferenceSession(model_of(layer).SerializeToString())
    for size in sizes:
        inputs = {"x": np.random.default_rng(1).standard_normal(shape_of(layer, *size), np.float32)}
        expected = peer.run(None, inputs)[0]
        assert np.linalg.norm(engine.run(inputs)["y"] - expected) < 3e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("dims", [{}, {"length": "65..96"}], ids=["exact", "range"])
@pytest.mark.parametrize("layer", TOKEN_LAYERS)
def test_gates_and_rotations_have_no_kernel(tmp_path, layer, dims):
    apart = steps_of(layer, tmp_path, "-fuse:columns=off -fuse:gate=merged", **dims)
    saved = 1 if layer.endswith("gate") else 2
    assert len(steps_of(layer, tmp_path, **dims)) == len(apart) - saved


def test_a_rotation_that_clears_its_padding_keeps_its_kernel(tmp_path, monkeypatch):
    # Linear attention sums over the tokens, so those past the true length must be zeros.
    linear = TOKEN_LAYERS["rotate_half"].replace(
        ATTEND, "vt = Transpose<perm=[0,1,3,2]>(v)  y = MatMul(vt, kr)"
    )
    monkeypatch.setitem(TOKEN_LAYERS, "linear", linear)
    exact, ranged = (steps_of("linear", tmp_path, length=sizes) for sizes in ("96", "65..96"))
    assert ranged.count("map 3x3x96x32") == exact.count("map 3x3x96x32") + 1


def test_a_sibling_keeps_an_activation_that_is_spelled_out(tmp_path, monkeypatch):
    parallel = """g = MatMul(x, gate)  e = Sigmoid(g)  a = Mul(g, e)  m = MatMul(a, down)
        q = MatMul(x, square)  k = MatMul(x, up)  y = Concat<axis=2>(m, q, k)"""
    monkeypatch.setitem(TOKEN_LAYERS, "parallel", parallel)
    steps = steps_of("parallel", tmp_path)
    assert {"matmul 231x96 by 96x144", "matmul 231x96 by 96x240"} <= {*steps}
    assert "map 3x77x144" not in steps


def test_a_convolution_reads_the_image_before_its_resize(tmp_path):
    assert "conv 3x24x9x77 by 192x24x2x2" in steps_of("doubled", tmp_path)
    assert "conv 3x24x18x154 by 48x24x3x3" in steps_of("doubled", tmp_path, "-fuse:resize=off")


@ON_GPU
@pytest.mark.parametrize(
    "layer, tactic",
    [(layer, tactic) for layer in TOKEN_LAYERS for tactic in ("wgmma", "direct")]
    + [("packed_gate", "mma"), ("rotate_half", "mma"), ("rotate_half", "cublaslt")]
    + [(layer, tactic) for layer in IMAGE_LAYERS for tactic in ("wgmma", "direct", "cudnn")]
    + [("convolved_gate", "window"), ("doubled", "mma")],
)
def test_any_tactic_runs_joined_work(device, layer, tactic):
    route = f"-build:effort=0 -tactic={tactic}"
    engine = dynotune.build(
        model_of(layer), device=device, precision="fp16", route=route, dims=SIZES
    )
    assert_agrees(engine, layer, [(3, 77), (130, 128)] if tactic == "wgmma" else [(3, 77)])


@ON_GPU
@pytest.mark.parametrize("layer", ["twin_gate", "rotate_half", "convolved_gate"])
def test_joined_work_takes_a_range(device, layer):
    dims = {"batch": "5..16", "length": "52..64"}
    engine = dynotune.build(model_of(layer), device=device, precision="fp16", dims=dims)
    engine.run({"x": np.full(shape_of(layer, 16, 64), np.nan, np.float32)})
    assert_agrees(engine, layer, [(16, 64), (5, 52), (11, 57)])
    assert engine.compilations == 0
