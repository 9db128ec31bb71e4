"""Sizes, branches and loops that depend on data, against ONNX Runtime."""

import json

import dynotune
import numpy as np
import onnxruntime
import pytest
from commands import command

import onnx
from onnx import numpy_helper, parser

ROWS = 24
RANDOM = np.random.default_rng(0)
CONSTANTS = {
    "w": np.float32(np.eye(4) + RANDOM.standard_normal((4, 4)) / 50),
    "zero": np.float32(0),
    "half": np.float32(0.5),
    "far": np.float32(40),
    "yes": np.array(True),
    "last": np.array([2**63 - 1]),
    "zeros": np.array([0, 0]),
    **{f"i{k}": np.array(k) for k in range(4)},
    **{f"l{k}": np.array([k]) for k in (0, 1, 2, 4, 10)},
    "back": np.array([-1]),
    "back3": np.array([-3]),
}
# `h` comes from a product, `score` is its first column, and `kept` its `count` rows above 0.
START = """
  h = MatMul(x, w)
  score = Gather<axis=1>(h, i0)
  mask = Greater(score, zero)
  found = NonZero(mask)
  rows = Transpose(found)
  kept = GatherND(h, rows)
  count = Shape<end=1>(kept)
"""
CASES = {
    "sum": "y = ReduceSum(kept, l0)",
    "softmax": "y = Softmax<axis=0>(kept)",
    "running_total": "y = CumSum(kept, i0)",
    "flattened": "y = Reshape(kept, back)",
    "regrouped": "size = Concat<axis=0>(count, l2, l2) y = Reshape(kept, size)",
    "joined": "other = Not(mask) rest = Compress<axis=0>(h, other) y = Concat<axis=0>(rest, kept)",
    "joined_many": "".join(
        f"m{k} = Greater(score, {limit}) p{k} = Compress<axis=0>(h, m{k}) "
        for k, limit in enumerate(["zero", "half", "far"] * 3)
    )
    + f"y = Concat<axis=0>({', '.join(f'p{k}' for k in range(9))})",
    "first_row": "y = Slice(kept, l0, l1)",
    "last_rows": "y = Slice(kept, back3, last)",
    "reversed": "least = Neg(last) y = Slice(kept, back, least, l0, back)",
    "padded": """some = Slice(kept, l0, l10) n = Shape<end=1>(some) gap = Sub(l10, n)
        pads = Concat<axis=0>(zeros, gap, l0) y = Pad(some, pads)""",
    "selected_twice": "again = Greater(kept, half) y = NonZero(again)",
    "two_selections_of_one_mask": "same = Compress<axis=0>(x, mask) y = Add(kept, same)",
    "assigned": "values = Slice(x, l0, count) y = ScatterND(h, rows, values)",
    "scattered": """size = Shape(kept) places = Expand(rows, size) other = Neg(kept)
        y = ScatterElements(h, places, other)""",
    "top": "k = Min(count, l4) y, places = TopK<axis=0>(kept, k)",
    "bottom": "v, places = TopK<axis=0, largest=0>(kept, count) y = Cast<to=1>(places)",
    "attended": """keys = Transpose(kept) scores = MatMul(kept, keys) shares = Softmax(scores)
        y = MatMul(shares, kept)""",
    "suppressed": """corners = Abs(kept) boxes = Unsqueeze(corners, l0) s = Gather<axis=1>(kept, i1)
        first = Concat<axis=0>(l0, l1) scores = Unsqueeze(s, first)
        y = NonMaxSuppression(boxes, scores, last, half)""",
    "cut_at_a_position": "end = ArgMax(score) y = Slice(h, l0, end)",
    "bounded_length": """lengths = Ceil(score) whole = Cast<to=7>(lengths) total = ReduceSum(whole)
        most = Min(total, l10) end = Squeeze(most) y = Range(i0, end, i1)""",
    "branch": """top = ReduceMax<keepdims=0>(score) large = Greater(top, half)
        y = If(large) <then_branch = a () => (p) { p = Tanh(h) },
                       else_branch = b () => (q) { q = MatMul(h, w) }>""",
    "branches_of_two_sizes": """none = Equal(count, l0)
        y = If(none) <then_branch = a () => (p) { p = Slice(h, l0, l2) },
                      else_branch = b () => (q) { q, places = TopK<axis=0>(kept, l1) }>""",
    "loop_over_rows": """trips = Squeeze(count)
        total, y = Loop(trips, yes, zero) <body = b (int64 i, bool on, float sum) => (go, s, s2) {
          go = Identity(on) row = Gather(kept, i) part = Gather(row, i1)
          s = Add(sum, part) s2 = Identity(s) }>""",
    "loop_until": """start = Abs(score) top = ReduceMax<keepdims=0>(start)
        y = Loop("", yes, top) <body = b (int64 i, bool on, float v) => (go, next) {
          next = Mul(v, half) go = Greater(next, half) }>""",
}


def model_of(body, rows=ROWS):
    header = '<ir_version: 9, opset_import: ["" : 19]>'
    model = parser.parse_model(f"{header} g (float[{rows},4] x) => (y) {{ {START} {body} }}")
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in CONSTANTS.items())
    return model


def samples(rows=ROWS):
    """Some rows are chosen, then all, one and none."""
    drawn = [np.random.default_rng(k).standard_normal((rows, 4)) for k in range(5)]
    drawn[2][:, 0] = 3 + drawn[2][:, 0] / 4
    drawn[3][1:, 0], drawn[3][0, 0] = -3, 2
    drawn[4][:, 0] = -3 + drawn[4][:, 0] / 4
    return [{"x": x.astype(np.float32)} for x in drawn]


def assert_agrees(engine, model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for sample in inputs:
        [expected] = session.run(None, sample)
        got = engine.run(sample)["y"]
        assert got.shape == expected.shape or got.size == expected.size == 0
        np.testing.assert_allclose(got.ravel(), expected.ravel(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_one_plan_serves_all_data(case, device):
    model = model_of(CASES[case])
    route = "-build:effort=0" + (" -cpu:evaluate_below=0" if device == "cpu" else "")
    engine = dynotune.build(model, device=device, route=route, strict_shapes=True)
    assert_agrees(engine, model, samples())


@pytest.mark.parametrize("case", ["sum", "assigned", "padded", "branch"])
def test_a_result_of_fixed_size_takes_a_range_too(case, device):
    model = model_of(CASES[case], "n")
    engine = dynotune.build(model, dims={"n": "2..30"}, device=device, strict_shapes=True)
    assert_agrees(engine, model, [*samples(2), *samples(13), *samples(30)])


def test_sorting_and_scattering_take_ranges(device):
    body = "v, places = TopK<axis=0, largest=0>(h, l2) y = ScatterElements(x, places, v)"
    model = model_of(body, "n")
    engine = dynotune.build(model, dims={"n": "2..30"}, device=device, strict_shapes=True)
    assert_agrees(engine, model, [*samples(2)[:2], *samples(13)[:2], *samples(30)[:2]])


@pytest.mark.parametrize("case", ["suppressed", "joined_many", "attended", "branches_of_two_sizes"])
def test_the_kernels_compile_for_a_gpu(case, tmp_path):
    onnx.save(model_of(CASES[case]), tmp_path / "model.onnx")
    flags = ["--device=offline:sm_90", "--precision=fp16", "--route=-build:effort=0", "--json"]
    report = json.loads(command(tmp_path, "inspect", "model.onnx", *flags).stdout)
    assert not [each for each in report["plans"][0]["remarks"] if "cannot be built" in each]


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("y, places = TopK<axis=0>(kept, l2)", "node 'TopK_7' needs a k from 0"),
        (
            "other = Not(mask) rest = Compress<axis=0>(h, other) y = Add(kept, rest)",
            "two sizes to be equal",
        ),
        (
            """none = Equal(count, l0) stuck = Squeeze(none)
            y = Loop("", stuck, zero) <body = b (int64 i, bool on, float v) => (go, next) {
              next = Add(v, half) go = Identity(on) }>""",
            "to end within 256 steps",
        ),
    ],
    ids=["top", "sum", "loop"],
)
def test_data_that_breaks_the_model_is_an_error_and_the_next_run_is_right(body, complaint, device):
    model = model_of(body)
    engine = dynotune.build(model, device=device, route="-build:effort=0")
    with pytest.raises(dynotune.InputError, match=complaint):
        engine.run(samples()[4])
    balanced = samples()[0]
    balanced["x"][:, 0] = np.resize([3, -3], ROWS) + balanced["x"][:, 1] / 10
    assert_agrees(engine, model, [balanced])


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("keys = Transpose(kept) y = MatMul(kept, keys)", "more than one axis"),
        ("y = Squeeze(kept)", "it needs axes"),
        ("y = Hardmax<axis=0>(kept)", "depends on data"),
    ],
)
def test_what_cannot_be_bounded_is_refused(body, complaint):
    with pytest.raises(dynotune.InputError, match=complaint):
        dynotune.build(model_of(body), device="cpu")
