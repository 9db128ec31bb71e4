import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
import pytest
from provider_cases import BUILD, NAME, NVIDIA, normal

import onnx

DENSE = "(float[N,16] x) => (float[N,16] y) { m = MatMul(x, w) y = LeakyRelu<alpha=0.2>(m) }"
# Binarizer is of a domain that Dynotune does not have; `a` also passes it by.
INTERRUPTED = """(float[N,16] x) => (float[N,16] y) {
  a = MatMul(x, w)
  b = ai.onnx.ml.Binarizer<threshold=0.5>(a)
  c = Add(a, b)
  y = MatMul(c, w)
}"""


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
    case.check(case.session(written, strict_shapes=1, retime=1), 2e-2, x=normal(1, 16))


def test_a_precompiled_model_tells_onnx_runtime_which_devices_it_suits(case):
    case.write(DENSE)
    written = case.precompile(True, targets="sm_86,cpu", route="-build:effort=0")
    [text] = (each.value for each in onnx.load(written).metadata_props if NAME in each.key)
    stamp = json.loads(text)
    own, *targets = stamp["profiles"]
    assert targets[0] == "sm_86" and len(targets) == 2

    def rating(**changes):
        rate = ort.capi.onnxruntime_pybind11_state.get_model_compatibility_for_ep_devices
        return rate([case.device], json.dumps(stamp | changes)).name

    assert rating() == "EP_SUPPORTED_OPTIMAL"
    # As if another machine had written it, with this one among its targets or not.
    assert rating(device="other", profiles=["sm_80", own]) == "EP_SUPPORTED_PREFER_RECOMPILATION"
    assert rating(device="other", profiles=["sm_80", "sm_86"]) == "EP_UNSUPPORTED"
    assert rating(versions="older") == "EP_SUPPORTED_PREFER_RECOMPILATION"
    assert rating(dynotune_format=99) == "EP_UNSUPPORTED"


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
        ({"dims": "N=1..4,rows=1..8"}, "names 'rows', but no input has"),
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
