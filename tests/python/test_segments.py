"""Sizes that nothing bounds, for which a run waits between segments, against ONNX Runtime."""

import json
import subprocess

import dynotune
import numpy as np
import onnxruntime
import pytest
from commands import BUILD, command

import onnx
from onnx import numpy_helper, parser

RANDOM = np.random.default_rng(0)
CONSTANTS = {
    "w": np.float32(np.eye(4) + RANDOM.standard_normal((4, 4)) / 1000),
    "filter": np.float32(RANDOM.standard_normal((4, 4, 3))),
    "zero": np.float32(0),
    "one": np.float32(1),
    "half": np.float32(0.5),
    "yes": np.array(True),
    **{f"i{k}": np.array(k) for k in (0, 1, 2, 20)},
    **{f"l{k}": np.array([k]) for k in (0, 1, 4)},
    "back": np.array(-1),
}
# Row k of `h` lasts for its rounded first column. `frames` has a row for each of `total` frames.
START = """
  h = MatMul(x, w)
  score = Gather<axis=1>(h, i0)
  rounded = Round(score)
  durations = Cast<to=7>(rounded)
  ends = CumSum(durations, i0)
  total = Gather(ends, back)
"""
FRAMES = """
  times = Range(i0, total, i1)
  column = Unsqueeze(times, l1)
  passed = GreaterOrEqual(column, ends)
  counts = Cast<to=7>(passed)
  rows = ReduceSum<keepdims=0>(counts, l1)
  frames = Gather(h, rows)
"""
SPOKEN = """turned = Transpose(frames) signal = Unsqueeze(turned, l0)
    sound = Conv<pads=[1, 1]>(signal, filter) mean = ReduceMean(sound) y = Sub(sound, mean)"""
# These need no plan for each size. Each has its number of segments.
RANGED = {
    "frames": (2, FRAMES + "y = Identity(frames)"),
    "spoken": (2, FRAMES + SPOKEN),
    "float_limit": (2, "limit = ReduceSum<keepdims=0>(rounded) y = Range(zero, limit, one)"),
    "one_length_used_twice": (
        2,
        """twice = Mul(total, i2) n = Unsqueeze(twice, l0) size = Concat<axis=0>(n, l4)
        first = Slice(h, l0, l1) long = Expand(first, size)"""
        + FRAMES
        + "both = Concat<axis=0>(frames, frames) y = Add(both, long)",
    ),
    "two_waits": (
        3,
        FRAMES
        + """again = MatMul(frames, w) scores = Gather<axis=1>(again, i0) whole = Round(scores)
        sum = ReduceSum<keepdims=0>(whole) longer = Range(zero, sum, one)
        top = ReduceMax<keepdims=0>(h) y = Mul(longer, top)""",
    ),
    "selection_across_the_wait": (
        2,
        """large = Greater(score, half) kept = Compress<axis=0>(rounded, large)
        sum = ReduceSum<keepdims=0>(kept) steps = Range(zero, sum, one)
        column = Unsqueeze(steps, l1) grid = Mul(column, kept) y = ReduceSum(grid, l1)""",
    ),
}
# These get a plan for each value that is read.
EXACT = {
    "negative_size": "low = Neg(total) y = Range(low, i1, i1)",
    "fractional_limit": """sum = ReduceSum<keepdims=0>(rounded) limit = Add(sum, half)
        y = Range(zero, limit, one)""",
    "branches_of_two_ranks": """long = Greater(total, i20)
        y = If(long) <then_branch = a () => (p) { p = Tanh(h) },
                      else_branch = b () => (q) { q = Neg(score) }>""",
    "bounded_output": FRAMES + "large = Greater(frames, half) y = NonZero(large)",
}


def model_of(body, outputs="y"):
    header = '<ir_version: 9, opset_import: ["" : 19]>'
    model = parser.parse_model(f"{header} g (float[n,4] x) => ({outputs}) {{ {START} {body} }}")
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in CONSTANTS.items())
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def sample(total, rows=6):
    x = np.random.default_rng(total).standard_normal((rows, 4))
    x[:, 0] = np.diff(np.linspace(0, total, rows + 1).round())
    return {"x": x.astype(np.float32)}


def build(model, device, **options):
    return dynotune.build(model, device=device, route="-build:effort=0", **options)


def assert_agrees(engine, model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for each in inputs:
        got = engine.run(each)
        for output, expected in zip(model.graph.output, session.run(None, each), strict=True):
            assert (got[output.name].shape, got[output.name].dtype) == (
                expected.shape,
                expected.dtype,
            )
            np.testing.assert_allclose(got[output.name], expected, rtol=1e-4, atol=1e-4)


def plans_of(folder, *words):
    return json.loads(command(folder, "inspect", *words, "--json").stdout)["plans"]


@pytest.mark.parametrize("case", RANGED)
def test_one_plan_serves_the_sizes_near_a_samples(case, device):
    segments, body = RANGED[case]
    model = model_of(body)
    engine = build(model, device, inputs=sample(20))
    assert [plan["segment"] for plan in engine.inspect()["plans"]] == list(range(segments))
    assert_agrees(engine, model, [sample(total) for total in (20, 21, 24, 22)])
    assert engine.compilations == 0
    assert_agrees(engine, model, [sample(3), sample(100, rows=11), sample(1), sample(20)])


@pytest.mark.parametrize("case", EXACT)
def test_what_takes_no_range_is_planned_for_each_value(case, device):
    model = model_of(EXACT[case])
    engine = build(model, device, inputs=sample(20))
    assert_agrees(engine, model, [sample(total) for total in (20, 7, 23, 20)])


def test_a_size_may_be_zero_and_an_early_result_an_output(device):
    model = model_of(FRAMES, "frames, durations, total")
    engine = build(model, device, inputs=sample(20))
    assert [each.shape for each in engine.outputs] == [(-1, -1), (-1,), ()]
    assert_agrees(engine, model, [sample(0), sample(20), sample(0)])


def test_stalls_stop_and_a_saved_engine_keeps_what_it_learned(device, tmp_path):
    model = model_of(FRAMES + SPOKEN)
    engine = build(model, device, inputs=sample(20))
    requests = [sample(total, rows=5 + total % 4) for total in range(17, 129)]
    assert_agrees(engine, model, requests)
    # The first segment's range, and one for each doubling of the length.
    assert 0 < engine.compilations <= 4
    engine.save(tmp_path / "model.engine")
    loaded = dynotune.load(tmp_path / "model.engine", strict_shapes=True)
    assert_agrees(loaded, model, requests[::7])
    assert loaded.compilations == 0


def test_a_size_takes_a_range_by_its_nodes_name(device):
    model = model_of(FRAMES + SPOKEN)
    engine = build(model, device, dims={"n": "5..12", "total": "1..60"}, strict_shapes=True)
    assert_agrees(engine, model, [sample(total, 5 + total % 8) for total in (1, 2, 16, 17, 60)])
    with pytest.raises(dynotune.InputError, match="not built for .*total=61.* its range is"):
        engine.run(sample(61))
    assert_agrees(engine, model, [sample(33)])
    with pytest.raises(dynotune.InputError, match="dimension 'frames'.* has 'total'"):
        build(model, device, dims={"n": "5..12", "frames": "1..60"})


def test_a_refit_reaches_every_segment(device):
    model = model_of(FRAMES + SPOKEN)
    engine = build(model, device, inputs=sample(20))
    for weight in model.graph.initializer:
        if weight.name in ("w", "filter"):
            weight.CopyFrom(numpy_helper.from_array(2 * CONSTANTS[weight.name], weight.name))
    engine.refit(model)
    assert_agrees(engine, model, [sample(10), sample(20)])


def test_compare_measures_the_sites_of_every_segment(folder):
    flags = ["model.onnx", "--inputs=x.npz", "--device=cpu", "--precision=fp16", "--json"]
    report = json.loads(command(folder, "compare", *flags).stdout)
    assert 0 < report["error"] < 3e-3
    assert {"h", "sound"} <= {node for site in report["sites"] for node in site["nodes"]}


def test_noise_is_drawn_once_for_a_size_and_what_follows_it(device):
    model = model_of(
        """noise = RandomUniformLike<high=9.0>(score) noisy = Add(noise, score) whole = Ceil(noisy)
        sum = ReduceSum<keepdims=0>(whole) y = Range(zero, sum, one)""",
        "y, whole",
    )
    context = build(model, device, inputs=sample(20)).context()
    results = [context.run(sample(20)) for _ in range(12)]
    assert [len(each["y"]) for each in results] == [each["whole"].sum() for each in results]
    assert len({len(each["y"]) for each in results}) > 1


def test_a_fault_before_the_wait_is_reported_and_the_next_run_is_right(device):
    model = model_of(
        """large = Greater(score, half) kept = Compress<axis=0>(rounded, large)
        top, places = TopK<axis=0>(kept, l4) sum = ReduceSum<keepdims=0>(top)
        y = Range(zero, sum, one)"""
    )
    engine = build(model, device, inputs=sample(20))
    with pytest.raises(dynotune.InputError, match="node 'top' needs a k"):
        engine.run(sample(2))
    assert_agrees(engine, model, [sample(21)])


def test_what_no_wait_can_help_is_refused():
    inside = """y = Loop(i1, yes, score) <body = b (int64 i, bool on, float[] v) => (go, next) {
        go = Identity(on) sum = ReduceSum<keepdims=0>(v) end = Cast<to=7>(sum)
        whole = Range(i0, end, i1) next = Cast<to=1>(whole) }>"""
    with pytest.raises(dynotune.InputError, match="nothing bounds it"):
        build(model_of(inside), "cpu", inputs=sample(20))
    with pytest.raises(dynotune.InputError, match="a model with state cannot wait"):
        build(model_of(FRAMES, "frames, h"), "cpu", state={"x": "h"}, dims={"n": "0..8"})


@pytest.fixture
def folder(tmp_path):
    onnx.save(model_of(FRAMES + SPOKEN), tmp_path / "model.onnx")
    np.savez(tmp_path / "x.npz", **sample(20))
    return tmp_path


def test_inspect_says_where_and_why_it_waits_and_both_segments_compile_for_a_gpu(folder):
    flags = ["model.onnx", "--inputs=x.npz", "--device=offline:sm_90", "--precision=fp16"]
    first, last = plans_of(folder, *flags, "--route=-build:effort=0")
    assert first["wait"]["reads"] == ["total"]
    assert first["wait"]["cause"].startswith("node 'times' (Range): its size depends on data")
    assert (last["wait"], last["serves"]) == (None, "#size:total=17..32 x=6x4")
    assert not [step for step in last["steps"] if "h" in step["nodes"] and step["flops"] > 0]
    assert not [each for each in first["remarks"] + last["remarks"] if "cannot be built" in each]
    text = command(folder, "inspect", *flags, "--route=-build:effort=0").stdout
    assert "Then the host waits, to read the size 'total' for node 'times'" in text


def test_bench_counts_every_segment(folder, device):
    flags = ["model.onnx", "--inputs=x.npz", f"--device={device}", "--route=-build:effort=0"]
    report = json.loads(command(folder, "bench", *flags, "--runs=4", "--profile", "--json").stdout)
    assert {"h", "sound"} <= {node for step in report["steps"] for node in step["nodes"]}
    if device == "cuda":
        assert report["graph_launches"] == 2 * report["inferences"]


def test_a_route_names_a_later_segments_site(folder):
    flags = ["model.onnx", "--inputs=x.npz", "--device=cpu", "--route=-precision@sound=fp16"]
    steps = plans_of(folder, *flags)[1]["steps"]
    assert "fp16" in [step["precision"] for step in steps if step["site"] == "sound"]


def test_a_tuned_engine_has_every_segment(folder, device):
    flags = ["--inputs=x.npz", f"--device={device}", "--max-error=rel_l2=1e-5", "--trials=3"]
    command(folder, "tune", "model.onnx", "-o", "model.engine", *flags)
    engine = dynotune.load(folder / "model.engine", strict_shapes=True)
    assert_agrees(engine, model_of(FRAMES + SPOKEN), [sample(20), sample(31)])


def test_calibration_sees_both_segments(folder):
    flags = ["model.onnx", "--inputs=x.npz", "--device=cpu", "--precision=int8"]
    assert len(plans_of(folder, *flags)) == 2


def test_dynotune_exec_times_and_lists_both_segments(folder, device):
    sample(20)["x"].tofile(folder / "x.bin")
    words = ["--onnx=model.onnx", "--shapes=x:6x4", "--loadInputs=x:x.bin", "--duration=0"]
    words += ["--warmUp=0", "--dumpProfile", "--dumpLayerInfo", "--exportOutput=y.json"]
    words.append("--device=" + ("0" if device == "cuda" else device))
    subprocess.run([BUILD / "bin/dynotune-exec", *words], cwd=folder, check=True)
    assert json.loads((folder / "y.json").read_text())[0]["dimensions"] == "1x4x20"
