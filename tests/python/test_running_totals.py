"""CumSum along long axes, against NumPy."""

import dynotune
import numpy as np
import pytest

from onnx import parser

RANDOM = np.random.default_rng(0)


def totals_of(kind, axis, attributes=""):
    return parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 19]>
        g ({kind}[rows,length] x) => (y) <int64 axis = {{{axis}}}>
        {{ y = CumSum{attributes}(x, axis) }}""")


def has_scan(engine):
    (plan,) = engine.inspect()["plans"]
    return any(step["work"].startswith("scan") for step in plan["steps"])


@pytest.mark.parametrize("shape, axis", [((3, 1001), 1), ((1, 40000), 1), ((4097, 5), 0)])
def test_integers_are_added_in_parallel(device, shape, axis):
    x = RANDOM.integers(-(2**40), 2**40, shape)
    engine = dynotune.build(totals_of("int64", axis), device=device, inputs={"x": x})
    np.testing.assert_array_equal(engine.run({"x": x})["y"], x.cumsum(axis))
    assert not has_scan(engine)


def test_blocks_run_backward_and_leave_out_their_own_element(device):
    x = RANDOM.integers(0, 9, (2, 2050), np.int32)
    model = totals_of("int32", 1, "<reverse=1, exclusive=1>")
    y = dynotune.build(model, device=device, inputs={"x": x}).run({"x": x})["y"]
    np.testing.assert_array_equal(y, x[:, ::-1].cumsum(1)[:, ::-1] - x)


def test_blocks_follow_a_range(device):
    dims = {"rows": "3..4", "length": "1025..1500"}
    engine = dynotune.build(totals_of("int64", 1), device=device, dims=dims)
    for shape in [(4, 1500), (3, 1025), (4, 1233)]:
        x = RANDOM.integers(0, 9, shape)
        np.testing.assert_array_equal(engine.run({"x": x})["y"], x.cumsum(1))
    assert engine.compilations == 0


def test_floats_are_added_in_order(device):
    x = RANDOM.standard_normal((2, 3000), np.float32)
    engine = dynotune.build(totals_of("float", 1), device=device, inputs={"x": x})
    np.testing.assert_array_equal(engine.run({"x": x})["y"], x.cumsum(1))
