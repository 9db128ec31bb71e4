"""Recurrent layers and the operators of vocoders over ranges of sizes, against ONNX Runtime."""

import json

import dynotune
import numpy as np
import onnxruntime
import pytest
from commands import command

import onnx
from onnx import numpy_helper, parser

RANDOM = np.random.default_rng(0)
CONSTANTS = {
    **{
        f"{name}{gates}": np.float32(RANDOM.standard_normal((2, 5 * gates, depth)) / 2)
        for name, depth in [("w", 3), ("r", 5)]
        for gates in (1, 3, 4)
    },
    "w_codes": RANDOM.integers(-60, 60, (2, 3, 20), np.int8),
    "r_codes": RANDOM.integers(-60, 60, (2, 5, 20), np.int8),
    "filter": RANDOM.integers(0, 255, (4, 3, 3), np.uint8),
    "middle": np.uint8(120),
    "steps": np.float32([0.01, 0.02]),
    "centres": np.int8([0, 0]),
    "window": np.float32(np.hanning(4)),
    "third": np.float32([1 / 3, 1, 1]),
    "half": np.float32([0.5, 1, 1]),
    **{f"i{k}": np.array(k) for k in (0, 2, 4)},
    **{f"l{k}": np.array([k]) for k in (1, 2, 3, 5)},
}
BOTH = 'hidden_size=5, direction="bidirectional"'
# Each takes x as [time, batch, 3].
CASES = {
    "rnn": f"y, z = RNN<{BOTH}>(x, w1, r1)",
    "gru": f"y, z = GRU<{BOTH}>(x, w3, r3)",
    "lstm": f"y, h, z = LSTM<{BOTH}>(x, w4, r4)",
    "lstm_with_lengths_and_state": f"""n = Shape<start=1, end=2>(x)
        size = Concat<axis=0>(l2, n, l5) first = Gather(x, i0) mean = ReduceMean(first, l1)
        start = Expand(mean, size) three = Expand(l3, n) lengths = Cast<to=6>(three)
        y, z = LSTM<{BOTH}>(x, w4, r4, "", lengths, start, start)""",
    "quantized_lstm": f"""y, z = com.microsoft.DynamicQuantizeLSTM<{BOTH}>(
        x, w_codes, r_codes, "", "", "", "", "", steps, centres, steps, centres)""",
    "integer_convolution": """turned = Transpose<perm=[1, 2, 0]>(x)
        codes, z, zero = DynamicQuantizeLinear(turned)
        y = ConvInteger<pads=[1, 1]>(codes, filter, zero, middle)""",
    "spectrum": """one = Slice(x, l1, l2, l2) z = Transpose<perm=[1, 0, 2]>(one)
        y = STFT(z, i2, window, i4)""",
    "shrunk": """y = Resize<mode="linear">(x, "", third)
        z = Resize<mode="nearest">(x, "", half)""",
}


def model_of(case):
    header = '<ir_version: 9, opset_import: ["" : 19, "com.microsoft" : 1]>'
    model = parser.parse_model(f"{header} g (float[time,batch,3] x) => (y, z) {{ {CASES[case]} }}")
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in CONSTANTS.items())
    return model


@pytest.mark.parametrize("case", CASES)
def test_one_plan_serves_every_length_and_batch(case, device):
    model = model_of(case)
    route = "-build:effort=0" + (" -cpu:evaluate_below=0" if device == "cpu" else "")
    dims = {"time": "6..15", "batch": "2..4"}
    engine = dynotune.build(model, dims=dims, device=device, route=route, strict_shapes=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    # A state's code may round the other way.
    tolerance = 2e-2 if case == "quantized_lstm" else 1e-5
    for time, batch in [(15, 4), (6, 2), (11, 3), (7, 4), (15, 2)]:
        x = np.random.default_rng(time).standard_normal((time, batch, 3)).astype(np.float32)
        got = engine.run({"x": x})
        for name, expected in zip("yz", session.run(None, {"x": x}), strict=True):
            assert got[name].shape == expected.shape
            np.testing.assert_allclose(got[name], expected, rtol=1e-4, atol=tolerance)


@pytest.mark.parametrize("case", ["lstm", "quantized_lstm", "integer_convolution", "spectrum"])
def test_the_kernels_compile_for_a_gpu_and_steps_share_them(case, tmp_path):
    onnx.save(model_of(case), tmp_path / "model.onnx")
    flags = ["--dim=time=33..64", "--dim=batch=2", "--device=offline:sm_90"]
    flags += ["--route=-build:effort=0", "--json"]
    [plan] = json.loads(command(tmp_path, "inspect", "model.onnx", *flags).stdout)["plans"]
    assert plan["ranges"]
    assert not [each for each in plan["remarks"] if "cannot be built" in each]
    assert len({step["code"] for step in plan["steps"]}) < 40
