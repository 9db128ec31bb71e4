"""Each way in: custom operators run as their references on the CPU, and as kernels on a GPU."""

import json
import os

import dynotune
import numpy as np
import onnxruntime as ort
import pytest
from operator_cases import (
    BUILD,
    HEADER,
    OPERATOR,
    assert_bags,
    assert_example,
    bag_model,
    bags,
    call,
    example_case,
    kernel_tactics,
    write_example,
)

import onnx

only_gpu = pytest.mark.parametrize("device", [pytest.param("cuda", id="gpu")], indirect=True)


@pytest.fixture
def example(tmp_path):
    write_example(tmp_path)
    return tmp_path


def forget_the_operator(folder):
    for path in folder.glob("add_rms_norm.*"):
        path.unlink()


def assert_has_kernel(engine, device):
    report = engine.inspect()
    assert bool(kernel_tactics(report)) == (device == "cuda"), report["plans"][0]["remarks"]


def test_an_engine_needs_nothing_else(example, device):
    words = ["model.onnx", "-o", "a.engine", f"--device={device}", "--dim=batch=5"]
    call(example, "build", *words, OPERATOR)
    assert "holds its custom" in call(example, "inspect", "a.engine", OPERATOR, code=2).stderr
    forget_the_operator(example)
    refit = ["refit", "a.engine", "--model=model.onnx", "-o", "a.engine"]
    call(example, *refit, CUDA_VISIBLE_DEVICES="")
    engine = dynotune.load(example / "a.engine")
    assert_has_kernel(engine, device)
    assert not any("failed" in each for each in engine.inspect()["plans"][0]["remarks"])
    assert_example(example, engine, 5)
    assert (engine.graph_launches, engine.compilations) == (device == "cuda", 0)
    engine.refit(example / "model.onnx")
    assert_example(example, engine, 70)


def test_a_range_in_fp16(example, device):
    precision = "fp16" if device == "cuda" else None
    engine = dynotune.build(
        example / "model.onnx",
        operators=example / "add_rms_norm.json",
        dims={"batch": "1..24"},
        strict_shapes=True,
        precision=precision,
        route="-build:effort=0",
        device=device,
    )
    assert_has_kernel(engine, device)
    for batch in (24, 1, 13):
        assert_example(example, engine, batch, 2e-2 if precision else 1e-4)
    assert engine.compare({"x": example_case(example, 13)[0]})["sites"]


@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("float16", np.float16)])
def test_two_launches_with_a_workspace(device, kind, dtype):
    engine = dynotune.build(bag_model(kind=kind), operators=bags(), dims={"n": 7}, device=device)
    assert_has_kernel(engine, device)
    assert_bags(engine, dtype)


@only_gpu
def test_wrong_configurations_are_left_out(device):
    def build(skipped, route):
        operator = bags(parameters={"THREADS": 32, "SKIPPED": skipped})
        options = {"dims": {"n": 7}, "device": device, "route": route}
        engine = dynotune.build(bag_model(), operators=operator, **options)
        assert_bags(engine)
        return engine.inspect()

    report = build([1, 0], "-build:effort=0 -tactic@bags=custom:SKIPPED=1:THREADS=32")
    assert set(kernel_tactics(report)) == {"custom:SKIPPED=0:THREADS=32"}
    assert "number 349 is not written" in report["plans"][0]["remarks"][0]
    report = build([-1], "")
    assert {step["tactic"] for step in report["plans"][0]["steps"]} == {"reference"}
    assert "it writes outside output 'means'" in report["plans"][0]["remarks"][0]


def test_a_search_and_a_pick_from_its_study(example, device):
    x, _ = example_case(example, 8)
    result = dynotune.tune(
        example / "model.onnx",
        example / "a.engine",
        inputs={"x": x},
        operators=example / "add_rms_norm.json",
        space="-custom:kernel=[checked|off]",
        route="-build:effort=1",
        trials=2,
        device=device,
        progress=False,
    )
    assert {trial.status for trial in result.trials} == {"ok"}
    forget_the_operator(example)
    assert_example(example, result.engine, 8)
    first = f"--trial={result.trials[0].number}"
    call(example, "pick", "a.engine.study.jsonl", first, "-o", "b.engine")
    assert_has_kernel(dynotune.load(example / "b.engine"), device)
    assert_example(example, dynotune.load(example / "b.engine"), 8)


@only_gpu
def test_a_search_is_offered_the_configurations(example, device):
    words = ["model.onnx", OPERATOR, f"--device={device}", "--dim=batch=8"]
    call(example, "build", *words, "-o", "a.engine")
    knobs = call(example, "knobs", *words, "--json").stdout
    assert "custom:ROWS_PER_BLOCK=2:WARPS=8" in knobs
    assert "custom:kernel" in knobs


def test_trtexecs_way_in(example, device):
    words = ["--onnx=model.onnx", OPERATOR, "--shapes=x:4x256", "--saveEngine=a.engine", "--noTF32"]
    quick = [f"--device={device}", "--duration=0", "--warmUp=0"]
    call(example, *words, *quick, program="dynotune-exec")
    assert_example(example, dynotune.load(example / "a.engine"), 4)


@pytest.fixture(scope="module")
def provider():
    library = BUILD / "lib/libdynotune_ort.so"
    if not library.exists():
        pytest.skip("the provider is not built")
    ort.register_execution_provider_library("with custom operators", str(library))
    return str(library)


def provider_options(library, device, **ours):
    found = [each for each in ort.get_ep_devices() if each.ep_name == "DynotuneExecutionProvider"]
    if not found[0].ep_metadata["device"].startswith(device):
        pytest.skip("the provider lists the CPU only where there is no GPU")
    options = ort.SessionOptions()
    options.add_provider_for_devices(found[:1], {key: os.fspath(ours[key]) for key in ours})
    options.register_custom_ops_library(library)
    return options


@pytest.mark.parametrize(
    "more", [{}, {"trials": "1", "precision": "fp32", "shapes": "x=6x256"}], ids=["built", "tuned"]
)
def test_the_provider_runs_it_all(example, device, provider, more):
    options = provider_options(provider, device, operators=example / "add_rms_norm.json", **more)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = ort.InferenceSession(example / "model.onnx", options, enable_fallback=0)
    x, y = example_case(example, 6)
    np.testing.assert_allclose(session.run(None, {"x": x})[0], y, atol=1e-4)


def waiting_bag_model():
    """The operator runs on both sides of a wait, the second time on as many bags as it counted."""
    return onnx.parser.parse_model(
        HEADER
        + """(float[9, 50] table, int64[7, 5] indices) => (y)
          <int64 start = {0}, int64 step = {1}, int64 seven = {7}> {
          [before] means, zeros = my.Bags<gain = 2.0>(table, indices)
          turned = Transpose(table)
          scores = MatMul(means, turned)
          top = ReduceMax<keepdims = 0>(scores)
          count = Cast<to = 7>(top)
          times = Range(start, count, step)
          rows = Mod(times, seven)
          chosen = Gather(indices, rows)
          [after] y, unused = my.Bags<gain = 3.0>(table, chosen)
        }"""
    )


def assert_waiting_bags(run):
    random = np.random.default_rng(0)
    for scale in (1, 2):
        table, indices = scale * random.normal(size=(9, 50)), random.integers(0, 9, (7, 5))
        means = table[indices].mean(1)
        count = int((2 * means @ table.T).max())
        y = run({"table": table.astype(np.float32), "indices": indices})
        np.testing.assert_allclose(y, 3 * means[np.arange(count) % 7], atol=1e-5)


def test_an_operator_on_both_sides_of_a_wait(tmp_path, device):
    options = {"operators": bags(), "device": device, "route": "-build:effort=0"}
    dynotune.build(waiting_bag_model(), tmp_path / "e", **options)
    engine = dynotune.load(tmp_path / "e")
    assert [plan["segment"] for plan in engine.inspect()["plans"]] == [0, 1]
    assert_has_kernel(engine, device)
    assert_waiting_bags(lambda inputs: engine.run(inputs)["y"])


def test_a_kernel_is_planned_on_both_sides_of_a_wait():
    options = {"operators": bags(), "device": "offline:sm_90", "route": "-custom:kernel=trusted"}
    plans = dynotune.build(waiting_bag_model(), **options).inspect()["plans"]
    sites = [
        {s["site"] for s in plan["steps"] if s["tactic"].startswith("custom")} for plan in plans
    ]
    assert sites == [{"before"}, {"after"}]


def describe_bags(folder):
    operator = bags()
    (folder / "bags.onnx").write_bytes(operator["reference"].SerializeToString())
    (folder / "bags.json").write_text(json.dumps(operator | {"reference": "bags.onnx"}))
    return folder / "bags.json"


def test_the_provider_takes_an_operator_and_a_wait_whole(tmp_path, device, provider):
    options = provider_options(provider, device, operators=describe_bags(tmp_path))
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    model = waiting_bag_model().SerializeToString()
    ort.ModelCompiler(options, model).compile_to_file(str(tmp_path / "whole.onnx"))
    assert [node.op_type for node in onnx.load(tmp_path / "whole.onnx").graph.node] == ["EPContext"]
    for source in (model, tmp_path / "whole.onnx"):
        session = ort.InferenceSession(source, options, enable_fallback=0)
        assert_waiting_bags(lambda inputs, session=session: session.run(None, inputs)[0])


def test_the_provider_tells_onnx_runtime_the_types_and_shapes(tmp_path, device, provider):
    model = bag_model()
    model.graph.node.append(onnx.helper.make_node("Neg", ["zeros"], ["left_over"]))
    model.graph.output[1].name = "left_over"
    ours = {"operators": describe_bags(tmp_path), "op_types_to_exclude": "Neg"}
    session = ort.InferenceSession(
        model.SerializeToString(), provider_options(provider, device, **ours), enable_fallback=0
    )
    outputs = [(each.type, each.shape) for each in session.get_outputs()]
    assert outputs == [("tensor(float)", ["n", 50]), ("tensor(int32)", ["n"])]
    inputs = {"table": np.ones((9, 50), np.float32), "indices": np.zeros((2, 5), np.int64)}
    means, left_over = session.run(None, inputs)
    np.testing.assert_allclose(means, np.full((2, 50), 2), rtol=1e-6)
    np.testing.assert_array_equal(left_over, [-5, -5])
    with pytest.raises(Exception, match="with its option 'operators'"):
        provider_options(provider, device)
