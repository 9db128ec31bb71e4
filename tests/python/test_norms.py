"""Norms over pixels and over channels, in each layout and spelling, against float64."""

import json
import re

import dynotune
import numpy as np
import pytest
from commands import command

import onnx
from onnx import numpy_helper, parser

RANDOM = np.random.default_rng(0)
CHANNELS = 40
# Each reads `c` and gives `n`; the number is that of the groups.
SPELLINGS = {
    "group": (4, "n = GroupNormalization<num_groups=4>(c, ones, zeros)"),
    "instance": (CHANNELS, "n = InstanceNormalization(c, ones, zeros)"),
    "reshaped_instance": (
        4,
        """r = Reshape(c, grouped)  i = InstanceNormalization(r, four_ones, four_zeros)
        s = Shape(c)  n = Reshape(i, s)""",
    ),
    "spelled_out": (
        CHANNELS,
        """m = ReduceMean(c, pixels)  d = Sub(c, m)  q = Mul(d, d)  v = ReduceMean(q, pixels)
        e = Add(v, epsilon)  s = Sqrt(e)  n = Div(d, s)""",
    ),
}
WEIGHTS = {
    "w": RANDOM.standard_normal((CHANNELS, 8, 1, 1), np.float32),
    "patches": RANDOM.standard_normal((1088, 8, 2, 2), np.float32),
    "wide_scale": np.ones(1088, np.float32),
    "by_token": np.array([0, 0, -1]),
    "phases": RANDOM.standard_normal((8, CHANNELS, 4, 4), np.float32),
    "ones": np.ones(CHANNELS, np.float32),
    "zeros": np.zeros(CHANNELS, np.float32),
    "four_ones": np.ones(4, np.float32),
    "four_zeros": np.zeros(4, np.float32),
    "grouped": np.array([0, 4, -1]),
    "pixels": np.array([2, 3]),
    "channels": np.array([1]),
    "epsilon": np.float32(1e-5),
}


def model_of(body, shape="batch,8,height,width"):
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 21]>
        g (float[{shape}] x) => (y) {{ {body} }}""")
    model.graph.initializer.extend(
        numpy_helper.from_array(values, name) for name, values in WEIGHTS.items() if name in body
    )
    return model


def after_convolution(spelling):
    return model_of(f"c = Conv(x, w)  {SPELLINGS[spelling][1]}  y = Relu(n)")


def normalised(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def expected(x, spelling):
    c = np.einsum("nchw,fc->nfhw", x.astype(np.float64), WEIGHTS["w"][:, :, 0, 0])
    groups = c.reshape(len(c), SPELLINGS[spelling][0], -1)
    return np.maximum(normalised(groups, 2).reshape(c.shape), 0)


@pytest.mark.parametrize("size, precision", [((37, 41), "fp32"), ((64, 64), "fp16")])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_norm_after_a_convolution(device, spelling, size, precision):
    x = RANDOM.standard_normal((2, 8, *size), np.float32) + 1
    model = after_convolution(spelling)
    engine = dynotune.build(model, device=device, precision=precision, inputs={"x": x})
    tolerance = 2e-2 if precision == "fp16" else 2e-5
    np.testing.assert_allclose(engine.run({"x": x})["y"], expected(x, spelling), atol=tolerance)


@pytest.mark.parametrize("oddity", ["large_mean", "first_pixel"])
def test_pieces_lose_no_digits(device, oddity):
    x = RANDOM.standard_normal((1, 8, 300, 300), np.float32)
    if oddity == "large_mean":
        x += 1000
    else:
        x[:, :, 0, 0] = 1e4
    model = model_of("y = MeanVarianceNormalization<axes=[2,3]>(x)")
    y = dynotune.build(model, device=device, inputs={"x": x}).run({"x": x})["y"]
    np.testing.assert_allclose(y, normalised(x.astype(np.float64), (2, 3)), rtol=1e-4, atol=5e-4)


@pytest.mark.parametrize("spelling", ["instance", "spelled_out"])
def test_pieces_follow_a_range(device, spelling):
    dims = {"batch": "2..4", "height": "33..64", "width": "33..40"}
    engine = dynotune.build(
        after_convolution(spelling), device=device, dims=dims, route="-build:effort=0"
    )
    for shape in [(4, 8, 64, 40), (2, 8, 33, 33), (3, 8, 50, 37)]:
        x = RANDOM.standard_normal(shape, np.float32) + 30
        np.testing.assert_allclose(engine.run({"x": x})["y"], expected(x, spelling), atol=2e-4)
    assert engine.compilations == 0


@pytest.mark.parametrize("shape", [(2, 40, 9, 31), (1, 7, 64, 64), (1, 300, 2, 5)])
def test_planar_channels(device, shape):
    x = RANDOM.standard_normal(shape, np.float32)
    model = model_of(
        "n = MeanVarianceNormalization<axes=[1]>(x)  y = Softmax<axis=1>(n)", "n,c,h,w"
    )
    powers = np.exp(normalised(x.astype(np.float64), 1, epsilon=0))
    y = dynotune.build(model, device=device, inputs={"x": x}).run({"x": x})["y"]
    np.testing.assert_allclose(y, powers / powers.sum(1, keepdims=True), atol=1e-4)


def inspected(model, folder, *flags):
    onnx.save(model, folder / "norm.onnx")
    plan = ["--device=offline:sm_90", "--precision=fp16", "--shape=x=2x8x64x64"]
    return command(folder, "inspect", "norm.onnx", *plan, *flags).stdout


def work_of(model, folder):
    (plan,) = json.loads(inspected(model, folder, "--json"))["plans"]
    return [step["work"] for step in plan["steps"]]


def test_a_wide_layer_norm_of_patches_is_one_kernel(tmp_path):
    model = model_of("""c = Conv<strides=[2,2]>(x, patches)  f = Reshape(c, by_token)
        t = Transpose<perm=[0,2,1]>(f)  a = Tanh(t)  y = LayerNormalization(a, wide_scale)""")
    assert [work for work in work_of(model, tmp_path) if not work.startswith("conv")] == [
        "reduce 2x1024x1088"
    ]


def test_a_norm_reads_neighbouring_channels_of_a_transposed_convolution(tmp_path):
    model = model_of("""c = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, phases)
        n = InstanceNormalization(c, ones, zeros)  y = GlobalMaxPool(n)""")
    stages = inspected(model, tmp_path, "--dump-after=choose_layouts")
    channels = re.findall(r"%\d+\[i0, ([^,]*% 2[^,]*),", stages)
    assert channels
    assert all(re.search(r"(?<!\*)i1", each) for each in channels)


def test_a_mean_over_many_pixels(device):
    x = RANDOM.standard_normal((2, 8, 190, 181), np.float32) + 1
    model = model_of("c = Conv(x, w)  y = GlobalAveragePool(c)")
    y = dynotune.build(model, device=device, inputs={"x": x}).run({"x": x})["y"]
    means = x.mean((2, 3), np.float64) @ WEIGHTS["w"][:, :, 0, 0].T
    np.testing.assert_allclose(y[:, :, 0, 0], means, atol=2e-5)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_gpu_reads_the_pixels_twice(tmp_path, spelling):
    steps = work_of(after_convolution(spelling), tmp_path)
    pieces, _, result = (work.split()[-1] for work in steps[1:])
    assert (pieces, result) == ("32x80", "2x40x64x64")
