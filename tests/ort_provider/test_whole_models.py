"""Models with branches and with sizes that depend on data are one engine in the provider."""

import re

import numpy as np
import onnxruntime as ort
import pytest
from provider_cases import normal

import onnx

CONSTANTS = {
    "one": np.float32(1),
    "zero": np.float32(0),
    "first": np.array(0),
    "step": np.array(1),
    "yes": np.array(True),
    "column": np.array([1]),
}
# As in a speech synthesiser: durations give a length, and what follows reads it as a shape.
SPEECH = """(float[N,16] x, float[3] unread) => (float[?,?] y, int64[1] size) {
  a = MatMul(x, w)
  positive = Abs(a)
  durations = Cast<to=7>(positive)
  [length] total = ReduceSum<keepdims=0>(durations)
  times = Range(first, total, step)
  real = Cast<to=1>(times)
  frames = Unsqueeze(real, column)
  mean = ReduceMean<keepdims=0>(a)
  wide = Concat<axis=1>(frames, frames)
  left, right = Split<axis=1, num_outputs=2>(wide)
  scaled = Mul(left, mean)
  y = Add(scaled, right)
  size = Shape(unread)
}"""
# Each follows `a = MatMul(x, w)`.
WHOLE = {
    "mask": """large = Greater(a, zero) found = NonZero(large) places = Transpose(found)
        y = GatherND(a, places)""",
    "mask_assignment": """large = Greater(a, zero) found = NonZero(large) places = Transpose(found)
        kept = GatherND(a, places) new = Neg(kept) y = ScatterND(x, places, new)""",
    "branch": """top = ReduceMax<keepdims=0>(a) large = Greater(top, one)
        y = If(large) <then_branch = t () => (p) { m = MatMul(a, w) p = Relu(m) },
                       else_branch = e () => (q) { q = Neg(a) }>""",
    "loop": """y = Loop("", yes, a) <body = b (int64 k, bool go, float[?,16] v) => (more, next) {
        next = Add(v, v) size = Abs(next) top = ReduceMax<keepdims=0>(size) more = Less(top, one)
        }>""",
    "contrib": """g = com.microsoft.QuickGelu(a)
        b = com.microsoft.FusedMatMul<transB=1, alpha=0.5>(g, w) large = Greater(b, zero)
        found = NonZero(large) y = Cast<to=1>(found)""",
}


def write(case, text):
    case.write(text, **{name: value for name, value in CONSTANTS.items() if name in text})


def speech_inputs(rows):
    return {"x": normal(rows, 16), "unread": normal(3)}


def assert_one_engine(precompiled):
    assert [node.op_type for node in onnx.load(precompiled).graph.node] == ["EPContext"]


@pytest.mark.parametrize("kind", WHOLE)
def test_a_model_of_open_shapes_is_one_engine(case, kind):
    write(case, f"(float[N,16] x) => (y) {{ a = MatMul(x, w) {WHOLE[kind]} }}")
    written = case.precompile(True, shapes="x=4x16")
    assert_one_engine(written)
    for session in (case.session(), case.session(written)):
        for rows, scale in [(4, 1), (4, 0.01), (3, 1)]:
            case.check(session, x=scale * normal(rows, 16))


def test_a_size_with_no_bound_is_waited_for_in_one_engine(case):
    write(case, SPEECH)
    for session in (case.session(), case.session(engine=case.build_engine())):
        for rows in (4, 4, 9):
            case.check(session, 1e-3, **speech_inputs(rows))
        case.check(session, x=np.zeros((4, 16), np.float32), unread=normal(3))


@pytest.mark.parametrize("tuning", [{}, {"trials": 2}], ids=["built", "tuned"])
def test_a_precompiled_model_holds_the_later_segments_of_its_samples(case, tuning):
    write(case, SPEECH)
    np.savez(case.folder / "x.npz", **(sample := speech_inputs(4)))
    written = case.precompile(False, samples=case.folder / "x.npz", **tuning)
    assert_one_engine(written)
    case.check(case.session(written, strict_shapes=1), 1e-3, **sample)


def test_a_size_that_is_waited_for_takes_a_range(case):
    write(case, SPEECH)
    written = case.precompile(True, dims="N=2..8,length=16..512", targets="sm_86")
    session = case.session(written, strict_shapes=1)
    for rows in (2, 3, 5):
        case.check(session, 1e-3, **speech_inputs(rows))
    with pytest.raises(Exception, match="its shapes are strict"):
        session.run(None, {"x": np.zeros((4, 16), np.float32), "unread": normal(3)})
    with pytest.raises(Exception, match="dimension 'frames'.*has 'length'"):
        case.session(dims="N=2..8,frames=16..512")


def test_a_flag_chooses_a_branch(case):
    case.write("""(float[4,16] x, bool flag) => (int64[2,?] y) {
      a = MatMul(x, w)
      b = If(flag) <then_branch = t () => (float[4,16] r) { r = Relu(a) },
                    else_branch = e () => (float[4,16] n) { n = Floor(a) }>
      y = NonZero(b)
    }""")
    session = case.session()
    for flag in (True, False):
        case.check(session, x=normal(4, 16), flag=np.array(flag))


def test_noise_is_fresh_in_every_run_and_may_decide_a_size(case):
    text = """(float[N,16] x) => (float[?] y) {
      noise = RandomUniformLike(x)
      total = ReduceSum<keepdims=0>(noise)
      end = Ceil(total)
      y = Range(zero, end, one)
    }"""
    write(case, text)
    for session in (case.session(), case.session(case.precompile(True, shapes="x=40x16"))):
        results = [session.run(None, {"x": normal(40, 16)})[0] for _ in range(8)]
        assert len({len(y) for y in results}) > 1
        for y in results:
            np.testing.assert_array_equal(y, np.arange(np.clip(len(y), 260, 380)))


def test_a_loop_that_never_ends_fails_its_own_run(case):
    write(case, f"(float[4,16] x) => (y) {{ a = MatMul(x, w) {WHOLE['loop']} }}")
    session = case.session()
    with pytest.raises(Exception, match="outputs are void.*needs to end within"):
        session.run(None, {"x": np.zeros((4, 16), np.float32)})
    case.check(session, x=normal(4, 16))


def test_a_node_that_a_later_segment_cannot_lower_is_left(case, capfd):
    text = SPEECH.replace("Add(scaled, right)", "Dropout<seed=1>(right, half, yes)")
    case.write(text, half=np.float32(0.5), **CONSTANTS)
    session = case.session(alone=False)
    assert re.search(r"not claimed whole, since node \S+ \(Dropout\)", capfd.readouterr().err)
    y, _ = session.run(None, speech_inputs(9))
    assert 0 < np.count_nonzero(y) < len(y) - 1


def test_an_excluded_operator_leaves_what_depends_on_data_too(case, capfd):
    write(case, SPEECH)
    session = case.session(alone=False, op_types_to_exclude="Split")
    log = capfd.readouterr().err
    assert "shapes that depend on the data" in log and "since Split is excluded" in log
    case.check(session, 1e-3, **speech_inputs(4))


def test_branches_and_sizes_from_data_are_one_engine_that_precompiles(case):
    case.write("""(float[4,16] x) => (int64[2,?] y) {
      a = MatMul(x, w)
      top = ReduceMax<keepdims=0>(a)
      limit = Constant<value_float=1.0>()
      large = Greater(top, limit)
      b = If(large) <then_branch = t () => (p) { m = MatMul(x, w) p = Relu(m) },
                     else_branch = e () => (q) { q = Floor(a) }>
      y = NonZero(b)
    }""")
    for session in (case.session(), case.session(case.precompile(True))):
        for scale in (1, 0.01):
            case.check(session, x=scale * normal(4, 16))


def test_a_model_with_non_max_suppression_is_one_engine(case):
    text = """(float[1,16,4] boxes, float[1,3,16] x) => (int64[?,3] y) {
      scores = MatMul(x, w)
      y = NonMaxSuppression(boxes, scores, most, overlap)
    }"""
    case.write(text, most=np.array(5), overlap=np.float32(0.2))
    case.check(case.session(), boxes=normal(1, 16, 4), x=normal(1, 3, 16))


def test_an_input_that_only_a_branch_reads_is_never_made_up(case):
    case.write("""(float[4,16] x, float[4,16] inside) => (float[4,16] y) {
      a = MatMul(x, w)
      top = ReduceMax<keepdims=0>(a)
      large = Cast<to=9>(top)
      y = If(large) <then_branch = t () => (p) { p = Relu(inside) },
                     else_branch = e () => (q) { q = Floor(a) }>
    }""")
    inputs = {"x": normal(4, 16), "inside": normal(4, 16)}
    case.check(case.session(alone=False), **inputs)
    session = case.session(engine=case.build_engine())
    try:
        case.check(session, **inputs)
    except ort.capi.onnxruntime_pybind11_state.Fail as error:
        # Newer releases of ONNX Runtime do pass it.
        assert "does not pass 'inside'" in str(error)
