"""Parts that are written in place, beside codes, state, probes and new weights."""

import json

import dynotune
import numpy as np
import onnx.parser
import pytest
from commands import command
from onnx.reference import ReferenceEvaluator
from quantized_models import Builder, distance, sample

import onnx

UNTIMED = "-build:effort=0"
# `early` reads the state before the run replaces it, and the concatenation comes after that.
STATEFUL = """<ir_version: 10, opset_import: ["" : 21]>
g (float[16, 16] x, float[16, 16] old) => (y, new) {
  early = MatMul(old, x)
  new = MatMul(x, early)
  late = MatMul(new, x)
  both = Concat<axis=1>(early, late)
  bounded = Tanh(both)
  y = MatMul(x, bounded)
}"""


def branches(seed=0, is_quantised=False):
    """Inception's block, and a second that grows from it."""
    g = Builder(seed)

    def rounded(x):
        return g.rounded(x, 0.03, np.int8(-20)) if is_quantised else x

    def conv(x, channels, filters, side):
        shape, size = (filters, channels, side, side), 1 / side / np.sqrt(channels)
        weights = g.normal(*shape, size=size)
        if is_quantised:
            weights = g.DequantizeLinear(g.codes(*shape), g.scales(size / 74, filters), axis=0)
        return rounded(g.Relu(g.Conv(x, weights, pads=[side // 2] * 4)))

    x = conv(rounded("x"), 16, 32, 1)
    first = rounded(g.Concat(conv(x, 32, 32, 1), conv(x, 32, 48, 3), axis=1))
    second = rounded(g.Concat(conv(first, 80, 32, 3), conv(first, 80, 32, 1), axis=1))
    return g.model([2, 16, 9, 9], conv(second, 64, 16, 1))


def expected(model):
    return ReferenceEvaluator(model).run(None, sample(model))[0]


def test_each_part_is_requantised_by_its_own_layer(device, tmp_path):
    model = branches(is_quantised=True)
    result = dynotune.build(model, device=device, route=UNTIMED).run(sample(model))["y"]
    assert distance(result, expected(model)) < 4e-3
    onnx.save(model, tmp_path / "model.onnx")
    report = command(tmp_path, "inspect", "model.onnx", "--device=offline:sm_90", "--json")
    steps = json.loads(report.stdout)["plans"][0]["steps"]
    maps = [step["site"] for step in steps[1:] if step["flops"] == 0]
    # These pad an input with its zero point.
    assert [site[:4] for site in maps] == ["Conv"] * 2


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_a_narrow_engine_is_compared_site_by_site(precision, device):
    model = branches()
    samples = [sample(model, seed) for seed in range(1, 5)]
    engine = dynotune.build(
        model, device=device, precision=precision, inputs=samples, route=UNTIMED
    )
    limit = 0.04 if precision == "int8" else 3e-3
    assert distance(engine.run(sample(model))["y"], expected(model)) < limit
    if precision == "fp16":
        sites = engine.compare(samples[0])["sites"]
        assert sum(site["site"].startswith("Conv") for site in sites) == 6
        assert max(site["error"] for site in sites) < limit


def test_new_weights_keep_the_plan(device):
    engine = dynotune.build(branches(), device=device, precision="fp16", route=UNTIMED)
    before, model = engine.inspect()["plans"][0]["fingerprint"], branches(1)
    engine.refit(model)
    assert engine.inspect()["plans"][0]["fingerprint"] == before
    assert distance(engine.run(sample(model))["y"], expected(model)) < 3e-3


def test_a_part_reads_its_state_before_that_is_replaced(device):
    model = onnx.parser.parse_model(STATEFUL)
    context = dynotune.build(model, device=device, state={"old": "new"}, route=UNTIMED).context()
    random = np.random.default_rng(0)
    old = random.standard_normal((16, 16), np.float32)
    for given in ({"old": old}, {}, {}):
        x = random.standard_normal((16, 16), np.float32) / 4
        y, old = ReferenceEvaluator(model).run(None, {"x": x, "old": old})
        assert distance(context.run({"x": x} | given)["y"], y) < 1e-5
