"""Models that a tool has quantised keep their meaning, and run on their codes."""

import json

import dynotune
import numpy as np
import pytest
import quantized_models as models
from commands import command
from onnx.reference import ReferenceEvaluator
from quantized_models import Builder, distance, sample

import onnx
from onnx import TensorProto

UNTIMED = "-build:effort=0"
INT8, UINT8 = np.int8, np.uint8
FILES = {
    "symmetric": lambda: models.qdq_network([INT8(0)]),
    "after_relu": lambda: models.qdq_network([INT8(-128), INT8(-3), INT8(20)]),
    "unsigned": lambda: models.qdq_network([UINT8(128), UINT8(0), UINT8(97)], UINT8(128), False),
    "asymmetric_weights": lambda: models.qdq_network([UINT8(120)], UINT8(125)),
    "qlinear_uint8": lambda: models.qlinear_network(UINT8, INT8(0)),
    "qlinear_int8": lambda: models.qlinear_network(INT8, UINT8(131)),
    "dynamic": lambda: models.dynamic_network(INT8(0)),
    "dynamic_uint8": lambda: models.dynamic_network(UINT8(121)),
    "dynamic_convolution": models.dynamic_convolution,
    "fp8": models.fp8_network,
}


def expected(model, inputs):
    return ReferenceEvaluator(model).run(None, inputs)[0]


def gpu_steps(folder, model, *flags):
    onnx.save(model, folder / "model.onnx")
    flags = ["--device=offline:sm_90", "--dim=n=2", "--json", *flags]
    return json.loads(command(folder, "inspect", "model.onnx", *flags).stdout)["plans"][0]["steps"]


@pytest.mark.parametrize("name", FILES)
def test_a_file_keeps_its_meaning(name, device):
    model = FILES[name]()
    inputs = sample(model)
    result = dynotune.build(model, device=device, route=UNTIMED).run(inputs)["y"]
    # A sum on the edge between two codes may go either way, and later layers spread that.
    assert distance(result, expected(model, inputs)) < 4e-3


@pytest.mark.parametrize("name", ["after_relu", "dynamic"])
def test_a_file_takes_a_range(name, device):
    model = FILES[name]()
    engine = dynotune.build(
        model, device=device, dims={"n": "2..4"}, route=UNTIMED, strict_shapes=True
    )
    inputs = sample(model, batch=3)
    assert distance(engine.run(inputs)["y"], expected(model, inputs)) < 4e-3


def test_padding_of_a_ranged_image_is_the_zero_point(device):
    model = models.qdq_network([INT8(-40), INT8(-128)], blocks=1, side="side")
    dims = {"n": 2, "side": "17..24"}
    engine = dynotune.build(model, device=device, dims=dims, route=UNTIMED, strict_shapes=True)
    inputs = {"x": Builder().normal(2, 3, 19, 11)}
    assert distance(engine.run(inputs)["y"], expected(model, inputs)) < 4e-3


@pytest.mark.parametrize("kind", [INT8, UINT8])
def test_integer_sums_are_exact_at_the_ends_of_the_range(kind, device):
    g = Builder()
    low, high = np.iinfo(kind).min, np.iinfo(kind).max
    weights = g.random.choice(INT8([-128, 127]), (4099, 40))
    weights[:, 0] = -128
    x = g.random.choice(kind([low, high]), (70, 4099))
    x[0] = high
    sums = g.MatMulInteger("x", weights, kind(low + 1))
    model = g.model(x.shape, sums, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), TensorProto.INT32)
    result = dynotune.build(model, device=device).run({"x": x})["y"]
    np.testing.assert_array_equal(result, (x.astype(np.int64) - low - 1) @ weights)


def test_ties_go_to_the_even_code_beside_an_odd_zero_point(device):
    g = Builder()
    x = g.DequantizeLinear(g.QuantizeLinear("x", np.float32(2), INT8(3)), np.float32(2), INT8(3))
    weights = g.DequantizeLinear(g.random.integers(-1, 2, (32, 32), INT8), np.float32(0.25))
    y = g.QuantizeLinear(g.MatMul(x, weights), np.float32(1), INT8(5))
    model = g.model([64, 32], y, result_element=TensorProto.INT8)
    inputs = {"x": g.random.integers(-9, 10, (64, 32)).astype(np.float32)}
    result = dynotune.build(model, device=device).run(inputs)["y"]
    np.testing.assert_array_equal(result, expected(model, inputs))


@pytest.mark.parametrize("name", FILES)
def test_every_layer_multiplies_codes_on_a_gpu(name, tmp_path):
    layers = [step for step in gpu_steps(tmp_path, FILES[name]()) if step["flops"] > 0]
    assert {step["precision"] for step in layers} == {"fp8" if name == "fp8" else "int8"}
    families = {step["tactic"].split(":")[0] for step in layers}
    assert families <= {"wgmma", "direct", "mma", "depthwise", "gemv"}


def test_activations_stay_codes_from_layer_to_layer(tmp_path):
    onnx.save(models.qdq_network([INT8(-128)]), tmp_path / "model.onnx")
    flags = ["--device=offline:sm_90", "--dim=n=2", "--dump-after=make_regions"]
    lines = command(tmp_path, "inspect", "model.onnx", *flags).stdout.splitlines()
    assert {line.split()[2].split("[")[0] for line in lines if ": scratch " in line} == {"uint8"}


@pytest.mark.parametrize(
    "network",
    [
        lambda count: models.qdq_network([INT8(-128), INT8(-9)], blocks=count, width=80),
        lambda count: models.dynamic_network(INT8(0), count),
    ],
    ids=["static", "dynamic"],
)
def test_alike_layers_share_kernels_whatever_their_scales(network, tmp_path):
    def kernels(count):
        onnx.save(network(count), tmp_path / "model.onnx")
        cache = tmp_path / str(count)
        flags = ["--device=offline:sm_90", "--dim=n=2"]
        command(tmp_path, "inspect", "model.onnx", *flags, DYNOTUNE_CACHE_DIR=str(cache))
        return len(list(cache.rglob("*.source")))

    assert 0 < kernels(3) == kernels(5)


def test_a_knob_keeps_the_floats(tmp_path):
    steps = gpu_steps(tmp_path, FILES["symmetric"](), "--route=-quant:multiply_codes=off")
    assert {step["precision"] for step in steps if step["flops"] > 0} == {"fp32"}
