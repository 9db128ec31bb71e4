"""RNN, GRU and LSTM against ONNX Runtime, and the size of their plans."""

import json

import dynotune
import numpy as np
import onnxruntime
import pytest
from commands import command

import onnx
from onnx import numpy_helper, parser

RANDOM = np.random.default_rng(0)
WIDTH = 64
# The operator, its gates, further attributes, and its inputs after the biases.
LAYERS = {
    "rnn": ("RNN", 1, "", ""),
    "gru": ("GRU", 3, "", ""),
    "gru_that_resets_late": ("GRU", 3, ", linear_before_reset=1", ", lengths, start"),
    "lstm": ("LSTM", 4, "", ""),
    "lstm_with_everything": ("LSTM", 4, ", clip=2.0", ", lengths, start, start, peepholes"),
}


def layer(kind, steps, batch):
    op, gates, attributes, inputs = LAYERS[kind]
    model = parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 19]>
        g (float[{steps},{batch},{WIDTH}] x, int32[{batch}] lengths) => (y, last) {{
        y, last = {op}<hidden_size={WIDTH}, direction="bidirectional"{attributes}>(
            x, w, r, b{inputs}) }}""")
    matrix = (gates * WIDTH, WIDTH)
    shapes = {"w": matrix, "r": matrix, "b": (2 * gates * WIDTH,)}
    shapes |= {"start": (batch, WIDTH), "peepholes": (3 * WIDTH,)}
    for name, shape in shapes.items():
        values = RANDOM.standard_normal((2, *shape), np.float32) / 12
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model


@pytest.mark.parametrize("batch, precision", [(3, "fp32"), (130, "fp16")])
@pytest.mark.parametrize("kind", LAYERS)
def test_a_layer_agrees_with_onnx_runtime(device, kind, batch, precision):
    model = layer(kind, 19, batch)
    inputs = {
        "x": RANDOM.standard_normal((19, batch, WIDTH), np.float32),
        "lengths": RANDOM.integers(1, 20, batch, np.int32),
    }
    engine = dynotune.build(model, device=device, precision=precision, route="-build:effort=0")
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for got, wanted in zip(engine.run(inputs).values(), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-2 if precision == "fp16" else 1e-5)


def test_a_layer_builds_for_a_device_that_cannot_pack_its_weights(tmp_path):
    inputs = {"x": np.ones((3, 2, WIDTH), np.float32), "lengths": np.int32([3, 2])}
    options = {"device": "offline:sm_90", "precision": "fp16", "inputs": inputs}
    engine = dynotune.build(layer("lstm", 3, 2), tmp_path / "e", **options)
    report = json.loads(command(tmp_path, "inspect", "e", "--json").stdout)
    assert report["device"] == "offline sm_90"
    with pytest.raises(dynotune.InputError, match="only plans and compiles"):
        engine.run(inputs)


@pytest.mark.parametrize("kind", LAYERS)
def test_more_steps_add_two_launches_each_and_no_kernel(tmp_path, kind):
    def kernels(steps):
        onnx.save(layer(kind, steps, 4), tmp_path / "layer.onnx")
        report = command(tmp_path, "inspect", "layer.onnx", "--device=offline:sm_90", "--json")
        return [step["code"] for step in json.loads(report.stdout)["plans"][0]["steps"]]

    short, long = kernels(32), kernels(64)
    assert len(set(long)) <= len(set(short))
    # In each direction. Sixteen steps' outputs are joined by one more.
    assert len(long) - len(short) <= 2 * (2 * 32 + 2)


@pytest.mark.parametrize("kind", ["rnn", "gru_that_resets_late", "lstm"])
def test_a_step_in_fp16_is_one_launch(tmp_path, kind):
    def launches(steps):
        onnx.save(layer(kind, steps, 4), tmp_path / "layer.onnx")
        flags = ["--device=offline:sm_90", "--precision=fp16", "--json"]
        report = command(tmp_path, "inspect", "layer.onnx", *flags)
        return len(json.loads(report.stdout)["plans"][0]["steps"])

    assert launches(64) - launches(32) <= 2 * (32 + 2)
