import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime as ort
import pytest

import onnx
from onnx import numpy_helper

BUILD = Path(os.environ.get("DYNOTUNE_BUILD", "build")).resolve()
NAME = "DynotuneExecutionProvider"
NVIDIA = 0x10DE
RANDOM = np.random.default_rng(0)

DENSE = "(float[N,16] x) => (float[N,16] y) { m = MatMul(x, w) y = LeakyRelu<alpha=0.2>(m) }"
# Binarizer is of a domain that Dynotune does not have; `a` also passes it by.
INTERRUPTED = """(float[N,16] x) => (float[N,16] y) {
  a = MatMul(x, w)
  b = ai.onnx.ml.Binarizer<threshold=0.5>(a)
  c = Add(a, b)
  y = MatMul(c, w)
}"""


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


@pytest.fixture(scope="module", params=["libdynotune_ort.so", "libtest_ort_mock_gpu.so"])
def device(request):
    known = len(ort.get_ep_devices())
    if any(each.ep_metadata.get("device") == "cuda:0" for each in ort.get_ep_devices()):
        pytest.skip("ONNX Runtime cannot tell the mock GPU's memory from the real one's")
    ort.register_execution_provider_library(request.param, str(BUILD / "lib" / request.param))
    return ort.get_ep_devices()[known]


class Case:
    def __init__(self, device, folder):
        self.device = device
        self.folder = folder
        self.path = folder / "model.onnx"

    def write(self, text, **weights):
        header = '<ir_version: 9, opset_import: ["" : 19, "ai.onnx.ml" : 3]> model '
        model = onnx.parser.parse_model(header + text)
        if ", w)" in text:
            weights.setdefault("w", normal(16, 16))
        model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
        onnx.save(model, self.path)

    def options(self, alone=True, **ours):
        options = ort.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(alone)))
        options.add_provider_for_devices([self.device], {k: str(v) for k, v in ours.items()})
        return options

    def session(self, path=None, **options):
        return ort.InferenceSession(path or self.path, self.options(**options), enable_fallback=0)

    def precompile(self, embed, **options):
        target = self.folder / "out" / "precompiled.onnx"
        target.parent.mkdir()
        compiler = ort.ModelCompiler(
            self.options(**options), str(self.path), embed_compiled_data_into_model=embed
        )
        compiler.compile_to_file(str(target))
        return target

    def expected(self, **inputs):
        return ort.InferenceSession(self.path, providers=["CPUExecutionProvider"]).run(None, inputs)

    def check(self, session, tolerance=1e-4, **inputs):
        assert NAME in session.get_providers()
        for result, expected in zip(
            session.run(None, inputs), self.expected(**inputs), strict=True
        ):
            np.testing.assert_allclose(result, expected, atol=tolerance, strict=True)

    def build_engine(self, where=None):
        engine = self.folder / "model.engine"
        where = where or self.device.ep_metadata["device"]
        command = [BUILD / "bin/dynotune", "build", self.path, "-o", engine, "--device", where]
        subprocess.run(command, check=True)
        return engine


@pytest.fixture
def case(device, tmp_path):
    return Case(device, tmp_path)


def test_outputs_follow_inputs_and_shapes_from_several_threads(case):
    case.write(DENSE)
    session = case.session()
    with ThreadPoolExecutor(4) as pool:
        samples = [normal(rows, 16) for rows in (4, 4, 1, 0, 4, 1, 4, 4)]
        list(pool.map(lambda x: case.check(session, x=x), samples))


def test_attributes_and_shape_inputs_reach_the_engine(case):
    text = """(float[1,2,6,6] x, int64[2] shape) => (float[?,?] y, float[3] z) {
      c = Conv<pads=[1,1,1,1], strides=[2,2]>(x, k)
      p = Pad<mode="reflect">(c, pads)
      y = Reshape(p, shape)
      s = Shape<start=1>(y)
      f = ConstantOfShape<value=float[1]{2.5}>(s)
      t = ReduceSum<keepdims=0>(f)
      z = Add(t, bias)
    }"""
    case.write(text, k=normal(4, 2, 3, 3), pads=np.int64([0, 0, 1, 1] * 2), bias=normal(3))
    session = case.session()
    for shape in ([4, 25], [10, 10]):
        case.check(session, x=normal(1, 2, 6, 6), shape=np.int64(shape))


def test_an_operator_that_we_lack_is_left_in_the_middle(case, capfd):
    case.write(INTERRUPTED)
    session = case.session(alone=False)
    assert "2 engine(s)" in (log := capfd.readouterr().err) and "Binarizer (1)" in log
    for _ in range(2):
        case.check(session, x=normal(4, 16))


def test_branches_and_shapes_that_follow_the_data_are_left(case, capfd):
    case.write("""(float[4,16] x, bool flag) => (int64[2,?] y) {
      a = MatMul(x, w)
      b = If(flag) <then_branch = t () => (float[4,16] r) { r = Relu(a) },
                    else_branch = e () => (float[4,16] n) { n = Floor(a) }>
      found = NonZero(b)
      y = Add(found, found)
    }""")
    session = case.session(alone=False)
    assert "If (1); shapes that depend on the data (2)" in capfd.readouterr().err
    for flag in (True, False):
        case.check(session, x=normal(4, 16), flag=np.array(flag))


def test_a_node_that_cannot_be_lowered_is_left(case, capfd):
    text = """(float[4,16] x) => (float[4,16] y) {
      a = MatMul(x, w)
      y = Dropout<seed=1>(a, ratio, training)
    }"""
    case.write(text, ratio=np.float32(0.5), training=np.array(True))
    session = case.session(alone=False)
    assert "(Dropout)" in capfd.readouterr().err
    assert 0 < np.count_nonzero(session.run(None, {"x": normal(4, 16)})[0]) < 64


def test_bound_device_tensors(case):
    if case.device.ep_metadata["device"] == "cpu" and case.device.device.vendor_id != NVIDIA:
        pytest.skip("no GPU")
    case.write(DENSE)
    session = case.session()
    x, y = (ort.OrtValue.ortvalue_from_numpy(normal(4, 16), "gpu", 0, NVIDIA) for _ in "xy")
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    for values in (normal(4, 16), normal(4, 16)):
        x.update_inplace(values)
        session.run_with_iobinding(binding)
        np.testing.assert_allclose(y.numpy(), case.expected(x=values)[0], atol=1e-4)


def test_code_for_the_cuda_provider_runs_unchanged(case):
    if case.device.ep_metadata["device"] == "cpu" and case.device.device.vendor_id != NVIDIA:
        pytest.skip("no GPU")
    case.write(DENSE)
    session = case.session(device_id=0, enable_cuda_graph=1, has_user_compute_stream=0)
    values = normal(4, 16)
    x, y = (ort.OrtValue.ortvalue_from_numpy(values, "gpu", 0, NVIDIA) for _ in "xy")
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, [4, 16], x.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, [4, 16], y.data_ptr())
    session.run_with_iobinding(binding)
    np.testing.assert_allclose(y.numpy(), case.expected(x=values)[0], atol=1e-4)


def test_a_precompiled_model_holds_plans_for_its_targets(case):
    case.write(DENSE)
    written = case.precompile(False, targets="sm_86,sm_120", precision="fp16", retime=1)
    [engine] = written.parent.glob("*.engine")
    report = subprocess.check_output([BUILD / "bin/dynotune", "inspect", engine], text=True)
    assert "offline sm_86, offline sm_120" in report
    assert any("sm_120" in entry.value for entry in onnx.load(written).metadata_props)
    case.check(case.session(written, strict_shapes=1, retime=1), 2e-2, x=normal(1, 16))


@pytest.mark.parametrize("embed", [True, False])
def test_a_precompiled_model_moves_and_compiles_nothing(case, embed):
    case.write(INTERRUPTED)
    written = case.precompile(embed, alone=False, shapes="x=4x16, x=2x16")
    assert len(list(written.parent.iterdir())) == (1 if embed else 3)
    moved = written.parent.rename(case.folder / "moved") / written.name
    operators = [node.op_type for node in onnx.load(moved).graph.node]
    assert operators.count("EPContext") == 2 and "MatMul" not in operators
    session = case.session(moved, alone=False, strict_shapes=1)
    for rows in (4, 2, 4):
        case.check(session, x=normal(rows, 16))
    with pytest.raises(Exception, match="not built for x=3x16"):
        session.run(None, {"x": normal(3, 16)})


def test_a_precompiled_model_survives_what_onnx_runtime_does_on_loading(case):
    """It merges equal nodes, and so two inputs of an engine."""
    case.write("""(float[4,16] x) => (float[4,16] y) {
      a = MatMul(x, w)
      b = ai.onnx.ml.Binarizer<threshold=0.5>(a)
      c = ai.onnx.ml.Binarizer<threshold=0.25>(a)
      y = Add(b, c)
    }""")
    written = case.precompile(True, alone=False)
    for path in (written, case.path):
        model = onnx.load(path)
        for node in model.graph.node:
            if node.op_type == "Binarizer":
                node.attribute[0].f = 0.5
        onnx.save(model, path)
    case.check(case.session(written, alone=False), x=normal(4, 16))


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


def test_side_files_are_checked(case):
    case.write(DENSE)
    written = case.precompile(False)
    with pytest.raises(Exception, match="ep.context_file_path"):
        case.session(written.read_bytes())
    options = case.options()
    options.add_session_config_entry("ep.context_file_path", str(written))
    case.check(ort.InferenceSession(written.read_bytes(), options), x=normal(1, 16))

    [engine] = written.parent.glob("*.engine")
    engine.write_bytes(engine.read_bytes()[:8] + b"\x63" + engine.read_bytes()[9:])
    with pytest.raises(Exception, match="INVALID_GRAPH.*format 99; this Dynotune reads up to"):
        case.session(written)

    model = onnx.load(written)
    [location] = (each for each in model.graph.node[0].attribute if each.name == "ep_cache_context")
    location.s = b"../model.engine"
    onnx.save(model, written)
    with pytest.raises(Exception, match="outside the model's folder"):
        case.session(written)


def test_a_finished_engine_runs_its_own_model_only(case):
    text = """(float[4,16] x, float[3] unread) => (int64[2,?] y, int64[1] size) {
      a = MatMul(x, w)
      r = Relu(a)
      y = NonZero(r)
      size = Shape(unread)
    }"""
    case.write(text)
    engine = case.build_engine()
    case.check(case.session(engine=engine), x=normal(4, 16), unread=normal(3))
    case.write(text)
    with pytest.raises(Exception, match="built from another model"):
        case.session(engine=engine)


def test_a_size_with_no_bound_splits_the_model_but_not_a_finished_engine(case, capfd):
    case.write("""(float[4,16] x, float[3] unread) => (float[?] y, int64[1] size) {
      a = MatMul(x, w)
      b = Abs(a)
      top = ReduceMax<keepdims=0>(b)
      end = Ceil(top)
      one = Constant<value_float=1.0>()
      steps = Range(one, end, one)
      y = Mul(steps, top)
      size = Shape(unread)
    }""")
    split = case.session(alone=False)
    assert "shapes that depend on the data" in capfd.readouterr().err
    for session in (split, case.session(engine=case.build_engine())):
        for scale in (1, 3, 0.3):
            case.check(session, 1e-2, x=scale * normal(4, 16), unread=normal(3))


def test_an_engine_for_another_gpu_is_refused_unless_rebuilt(case):
    case.write("(float[4] x) => (float[4] y) { y = Relu(x) }")
    engine = case.build_engine("offline:sm_80")
    with pytest.raises(Exception, match="built for offline sm_80, and this is "):
        case.session(engine=engine)
    case.check(case.session(engine=engine, allow_rebuild=1), x=normal(4))


def test_tuning_keeps_the_error_limit(case):
    case.write(DENSE)
    np.savez(case.folder / "x.npz", x=normal(4, 16))
    np.savez(case.folder / "wrong.npz", y=normal(4, 16))
    tuning = {"samples": case.folder / "x.npz", "max_error": "max_abs=1e-4", "trials": 2}
    case.check(case.session(case.precompile(True, **tuning, budget="4s")), x=normal(4, 16))
    with pytest.raises(Exception, match="none of 2 trials met the limits"):
        case.session(**tuning, budget=4, reference=case.folder / "wrong.npz")


@pytest.mark.parametrize(
    "options, complaint",
    [
        ({"rout": ""}, "unknown provider option 'rout'"),
        ({"route": "-nothing=1"}, "option 'route': unknown knob"),
        ({"route": "-precision@nowhere=fp32", "shapes": "x=1x16"}, "no site 'nowhere'"),
        ({"shapes": "x=4x17"}, "must have shape"),
        ({"samples": "missing.npz"}, "missing.npz"),
        ({"budget": "soon"}, "not a number"),
        ({"engine": "e", "budget": 1}, "excludes"),
        ({"device_id": 3}, "the session's device is"),
        ({"has_user_compute_stream": 1}, "needs 'user_compute_stream'"),
        ({"targets": "sm_86"}, "for precompiling"),
    ],
)
def test_bad_options_never_fall_back(case, options, complaint):
    case.write(DENSE)
    with pytest.raises(Exception, match=complaint):
        case.session(alone=False, **options)


@pytest.mark.parametrize("size", [2, 16])
def test_a_replaced_weight_is_never_ignored(case, size):
    if case.device.device.type != ort.OrtHardwareDeviceType.CPU:
        pytest.skip("ONNX Runtime itself ignores a host tensor for a weight on a GPU")
    identity = np.eye(size, dtype=np.float32)
    case.write(f"(float[1,{size}] x) => (float[1,{size}] y) {{ y = MatMul(x, w) }}", w=identity)
    x = normal(1, size)

    def run_with(weight, **ours):
        options, value = case.options(**ours), ort.OrtValue.ortvalue_from_numpy(weight)
        options.add_initializer("w", value)
        return ort.InferenceSession(case.path, options, enable_fallback=0).run(None, {"x": x})[0]

    np.testing.assert_allclose(run_with(identity.copy()), x)
    with pytest.raises(Exception, match="add_initializer replaced the weight 'w'"):
        run_with(2 * identity)
    left = run_with(2 * identity, alone=False, op_types_to_exclude="MatMul")
    np.testing.assert_allclose(left, 2 * x)


def test_synchronize_inputs_waits_for_other_gpu_streams(case):
    if not case.device.ep_metadata["device"].startswith("cuda"):
        pytest.skip("no GPU")
    torch = pytest.importorskip("torch")
    case.write("(float[4] x) => (float[4] y) { y = Neg(x) }")
    session = case.session()
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(normal(4), "gpu", 0, NVIDIA))
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
    binding.synchronize_inputs()
    assert stream.query()


def test_an_input_and_an_output_may_be_bound_to_one_tensor(case):
    case.write("""(float[1,8,4] cache, int64[1,2] at, float[1,4] row) => (float[1,8,4] next) {
      next = ScatterND(cache, at, row)
    }""")
    on_gpu = case.device.ep_metadata["device"] != "cpu" or case.device.device.vendor_id == NVIDIA
    expected = normal(1, 8, 4)
    cache = ort.OrtValue.ortvalue_from_numpy(
        expected.copy(), *(("gpu", 0, NVIDIA) if on_gpu else ())
    )
    session = case.session()
    for place in (5, 0):
        expected[0, place] = row = normal(1, 4)
        at = np.array([[0, place]])
        binding = session.io_binding()
        binding.bind_ortvalue_input("cache", cache)
        binding.bind_ortvalue_output("next", cache)
        binding.bind_cpu_input("at", at)
        binding.bind_cpu_input("row", row)
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(cache.numpy(), expected)


def test_a_precompiled_model_carries_its_range(case):
    case.write(DENSE)
    session = case.session(case.precompile(True, dims="N=1..20"), strict_shapes=1)
    for rows in (1, 7, 20):
        x = normal(rows, 16)
        np.testing.assert_allclose(session.run(None, {"x": x}), case.expected(x=x), atol=1e-4)
    with pytest.raises(Exception, match=r"range is x=\S*\.\.20x16"):
        session.run(None, {"x": normal(21, 16)})
