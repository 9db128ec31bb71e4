"""TopK against NumPy's stable sort, and NonMaxSuppression against ONNX Runtime."""

import dynotune
import numpy as np
import onnxruntime
import pytest

from onnx import helper, parser

RANDOM = np.random.default_rng(0)
UNTIMED = "-build:effort=0"


def model_of(text):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19]> g {text}')


def tactics_of(engine):
    return {step["tactic"] for plan in engine.inspect()["plans"] for step in plan["steps"]}


def top_k(x, count, axis, largest):
    declared = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    model = model_of(f"""(float[1] x) => (y) <int64[1] k = {{{count}}}>
        {{ values, y = TopK<axis={axis}, largest={largest}>(x, k) }}""")
    model.graph.input[0].CopyFrom(declared)
    return model


def keys_with_ties(shape, kind):
    """Half of them are extreme or odd values, each many times."""
    if np.issubdtype(kind, np.integer):
        limits = np.iinfo(kind)
        odd = np.array([limits.min, limits.max, limits.max - 1, 0, 1], kind)
        drawn = RANDOM.integers(limits.min, limits.max, shape, kind)
    else:
        odd = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1], kind)
        drawn = RANDOM.standard_normal(shape).astype(kind)
    return np.where(RANDOM.random(shape) < 0.5, drawn, RANDOM.choice(odd, shape))


def stable_order(x, axis, largest):
    """NaN is the largest."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if largest else ranks, axis, kind="stable")


SORTS = [
    ((5, 64), 1, 64, np.float32),
    ((300, 65), 1, 65, np.float32),
    ((3, 1025, 2), 1, 1025, np.float32),
    ((2, 20_011), 1, 20_011, np.float32),
    ((70_001,), 0, 1, np.float32),
    ((2, 70_001), 1, 3000, np.float16),
    ((2100, 3), 0, 2000, np.float64),
    ((3000,), 0, 3000, np.int64),
    ((3000,), 0, 2999, np.uint64),
    ((2, 3000), 1, 7, np.int8),
]


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("shape, axis, count, kind", SORTS)
def test_sorts_are_stable_with_nan_largest(device, shape, axis, count, kind, largest):
    x = keys_with_ties(shape, kind)
    # The GPU's other tile, for one of the two orders.
    route = "-tactic=merge_sort:256" if device == "cuda" and largest else UNTIMED
    engine = dynotune.build(top_k(x, count, axis, largest), device=device, route=route)
    for keys in (x, np.sort(x, axis), np.zeros_like(x), np.nan_to_num(x, posinf=1, neginf=-1)):
        expected = stable_order(keys, axis, largest).take(range(count), axis)
        np.testing.assert_array_equal(engine.run({"x": keys})["y"], expected)


def suppression(shape, most, least=None, centred=0):
    images, classes, boxes = shape
    return model_of(f"""(float[{images},{boxes},4] boxes, float[{images},{classes},{boxes}] scores)
        => (y) <int64 most = {{{most}}}, float overlap = {{0.4}}, float least = {{{least or 0}}}> {{
        y = NonMaxSuppression<center_point_box={centred}>(
            boxes, scores, most, overlap{"" if least is None else ", least"}) }}""")


def scene(shape, spread):
    """The less their `spread`, the more boxes suppress each other."""
    corners = RANDOM.integers(0, spread, (shape[0], shape[2], 2))
    boxes = np.concatenate([corners, corners + RANDOM.integers(8, 40, corners.shape)], -1)
    scores = RANDOM.integers(0, 500, shape) / 500
    # An overlap of exactly 0.4 would leave the result to rounding.
    boxes = boxes + RANDOM.random(boxes.shape)
    return {"boxes": boxes.astype(np.float32), "scores": scores.astype(np.float32)}


def assert_suppresses_alike(engine, model, shape):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    crowded, sparse, faint = scene(shape, 20), scene(shape, 600), scene(shape, 100)
    faint["scores"][:, 0] /= 100
    for inputs in (crowded, sparse, faint):
        np.testing.assert_array_equal(engine.run(inputs)["y"], session.run(None, inputs)[0])


@pytest.mark.parametrize(
    "shape, most, least, centred",
    [
        ((2, 3, 2500), 50, 0.25, 0),
        ((1, 1, 700), 2**63 - 1, None, 0),
        ((1, 1, 9001), 2**63 - 1, 0.1, 0),
        ((4, 70, 130), 33, 0.9, 1),
        ((1, 2, 9), 1, 0.1, 0),
    ],
)
def test_suppression_agrees_with_onnx_runtime(device, shape, most, least, centred):
    model = suppression(shape, most, least, centred)
    engine = dynotune.build(model, device=device)
    before = engine.graph_launches
    assert_suppresses_alike(engine, model, shape)
    if device == "cuda":
        assert (engine.graph_launches - before, engine.plain_launches) == (3, 0)
        assert most == 1 or any(name.startswith("speculate") for name in tactics_of(engine))


@pytest.mark.parametrize("least", ["", ", least"])
def test_suppression_of_as_many_boxes_as_data_decides(device, least):
    model = model_of(f"""(float[2,300,4] boxes, float[2,3,300] scores) => (y)
        <int64 most = {{20}}, float overlap = {{0.4}}, float least = {{0.5}}, int64 i = {{0}}> {{
        image = Gather(scores, i) row = Gather(image, i) wanted = Greater(row, least)
        some = Compress<axis=1>(boxes, wanted) theirs = Compress<axis=2>(scores, wanted)
        y = NonMaxSuppression(some, theirs, most, overlap{least}) }}""")
    engine = dynotune.build(model, device=device, route=UNTIMED)
    assert_suppresses_alike(engine, model, (2, 3, 300))


def test_a_score_of_nan_comes_first_unless_there_is_a_threshold(device):
    inputs = scene((1, 1, 100), 10_000)
    inputs["scores"][0, 0, [7, 8, 9]] = np.nan, -np.inf, 2
    for least, first in [(None, 7), (-1, 9)]:
        engine = dynotune.build(suppression((1, 1, 100), 100, least), device=device, route=UNTIMED)
        chosen = engine.run(inputs)["y"][:, 2]
        assert chosen[0] == first and (8 in chosen) == (7 in chosen) == (least is None)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_sort_and_a_greedy_scan_are_still_found_after_the_passes(precision):
    model = model_of("""(float[3,600,4] boxes, float[3,600,8] x, float[8,8] w) => (y)
        <int64 most = {10}, float overlap = {0.4}, float least = {0.1}> {
        logits = MatMul(x, w) shares = Sigmoid(logits) scores = Transpose<perm=[0,2,1]>(shares)
        y = NonMaxSuppression(boxes, scores, most, overlap, least) }""")
    engine = dynotune.build(model, device="offline:sm_80", precision=precision, route=UNTIMED)
    assert {"merge_sort:1024", "speculate:32"} <= tactics_of(engine)
    # The matrix of overlaps, and the scan.
    (plan,) = engine.inspect()["plans"]
    assert [step["tactic"] for step in plan["steps"]].count("speculate:32") == 2


def test_a_sort_over_ranges_is_still_found_after_the_passes():
    model = model_of("(float[n,m,2] x) => (y) <int64[1] k = {9}> { v, y = TopK<axis=1>(x, k) }")
    dims = {"n": "3..4", "m": "200..256"}
    engine = dynotune.build(model, device="offline:sm_80", dims=dims, strict_shapes=True)
    assert "merge_sort:256" in tactics_of(engine)
