import json
import re
import subprocess

import numpy as np
import pytest
from exec_cases import BRIEF, PROGRAM, Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_log_has_the_lines_that_scripts_read(bench):
    flags = ["--onnx=model.onnx", "--fp16", "--useCudaGraph", "--memPoolSize=workspace:1G"]
    result = bench.run(*flags, "--warmUp=5", "--duration=0", "--percentile=50,99", "--threads")
    lines = result.stdout.splitlines()
    assert lines[0].startswith("&&&& RUNNING Dynotune.dynotune-exec [")
    assert lines[-1].startswith("&&&& PASSED ") and lines[-1].endswith("--threads")
    assert all(re.match(r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[I\] ", each) for each in lines[1:-1])
    statistics = r"min = \S+ ms, max = \S+ ms, mean = \S+ ms, median = \S+ ms, percentile\(50%\) = "
    for name in ("Latency", "Enqueue Time", "H2D Latency", "GPU Compute Time", "D2H Latency"):
        assert re.search(rf"\] {name}: {statistics}", result.stdout)
    assert re.search(r"Engine built in \S+ sec\.", result.stdout)
    assert re.search(r"Throughput: \S+ qps", result.stdout)
    assert "Selected Device: cuda" in result.stdout or "runs on the CPU" in result.stdout
    assert "[W] Dynamic dimensions required for input: in:0" in result.stderr
    assert "[W] --threads has no effect" in result.stderr


def test_exports_describe_the_run(bench):
    exports = [f"--export{what}={what}" for what in ("Times", "Output", "Profile", "LayerInfo")]
    more = ["--iterations=20", "--infStreams=2", "--includeDataTransfers", "--percentile=90"]
    more += ["--profilingVerbosity=detailed", "--dumpRawBindingsToFile"]
    result = bench.build(bench.pair("a")[0], *exports, *more)

    times = bench.json("Times")
    assert len(times) == 40
    for run in times:
        assert run["latencyMs"] == pytest.approx(run["h2dMs"] + run["computeMs"] + run["d2hMs"])
    printed = re.search(r"GPU Compute Time: min.*percentile\(90%\) = (\S+)", result.stdout)[1]
    assert float(printed) == pytest.approx(sorted(run["computeMs"] for run in times)[35], rel=1e-4)

    y, top = bench.json("Output")
    assert (y["name"], y["dimensions"]) == ("y", "4x16")
    np.testing.assert_allclose(y["values"], bench.expected.ravel(), atol=1e-4)
    assert top["values"] == bench.expected.argmax(1).tolist()
    raw = np.fromfile(bench.folder / "y.output.4.16.Float.raw", np.float32)
    np.testing.assert_array_equal(raw, np.float32(y["values"]))
    assert (bench.folder / "y.output.4.16.fp32.raw").read_bytes() == raw.tobytes()

    count, *layers = bench.json("Profile")
    assert sum(layer["percentage"] for layer in layers) == pytest.approx(100)
    assert layers[0]["timeMs"] == pytest.approx(layers[0]["averageMs"] * count["count"])
    info = bench.json("LayerInfo")
    assert [layer["Name"] for layer in info["Layers"]] == [layer["name"] for layer in layers]
    assert [tensor["IOMode"] for tensor in info["I/O Tensors"]] == ["Input", "Output", "Output"]


def test_a_range_is_built_ahead_and_allows_what_lies_between(bench):
    bounds = ["--minShapes=in*:1x16", "--optShapes=in*:4x16", "--maxShapes=in*:8x16"]
    build = ["--onnx=model.onnx", "--device=cpu", *bounds]
    bench.run(*build, "--saveEngine=e", "--skipInference", "--exportLayerInfo=info")
    assert bench.json("info")["I/O Tensors"][0]["ProfileInfo"] == [
        {"MinShape": [1, 16], "OptShape": [4, 16], "MaxShape": [8, 16]}
    ]
    assert "dimensions 4x16" in bench.run("--loadEngine=e", *BRIEF).stdout
    check = [*bench.pair("a", batch=6), "--accuracyThreshold=1e-4", "--accuracyAlgorithm=lInf"]
    bench.run("--loadEngine=e", "--shapes=in:0:6x16", *check, *BRIEF)
    inspect = [PROGRAM.with_name("dynotune"), "inspect", bench.folder / "e"]
    assert "Plan for in:0=5..8x16" in subprocess.check_output(inspect, text=True)
    outside = bench.run(*build, "--shapes=in:0:9x16", code=1)
    assert "outside its range of 1x16 to 8x16" in outside.stderr


@pytest.mark.parametrize(
    "algorithm, loss", [("l0", 1), ("l1", 0.5), ("l2", 0.25), ("lInf", 0.5), ("cos", None)]
)
def test_accuracy_algorithms(bench, algorithm, loss):
    flags = [*bench.pair("a", off_by=0.5), f"--accuracyAlgorithm={algorithm}"]
    if loss is None:
        a, r = bench.expected.ravel(), bench.expected.ravel() + 0.5
        loss = 1 - a @ r / np.linalg.norm(a) / np.linalg.norm(r)
    bench.build(*flags, f"--accuracyThreshold={loss * 1.01}")
    result = bench.build(*flags, f"--accuracyThreshold={loss * 0.99}", code=1)
    assert "Accuracy validation failed for 'y'" in result.stderr
    assert result.stdout.splitlines()[-1].startswith("&&&& FAILED")


def test_nan_and_int64_outputs_are_checked(bench):
    flags = [*bench.pair("a"), "--accuracyThreshold=0.9"]
    np.full(4, 99, np.int64).tofile(bench.folder / "a.top")
    assert "failed for 'top'" in bench.build(*flags, code=1).stderr
    flags = [*bench.pair("b"), "--accuracyThreshold=1e9"]
    np.full(64, np.nan, np.float32).tofile(bench.folder / "b.y")
    assert "failed for 'y'" in bench.build(*flags, code=1).stderr


def test_pairs_may_have_their_own_shapes_and_thresholds(bench):
    first = ["--refPair=0", *bench.pair("a")]
    second = ["--refPair=1", *bench.pair("b", batch=2, off_by=0.5), "--refShapes=in:0:2x16"]
    flags = ["--accuracyAlgorithm=l1", "--accuracyThreshold=0.01", *first, *second]
    assert "in pair 1" in bench.build(*flags, code=1).stderr
    bench.build(*flags, "--refThreshold=0.6")


def test_knobs_are_listed_without_a_model(bench):
    options = json.loads(bench.run("--helpBuildRoute").stdout)["tuner_options"]
    [one] = json.loads(bench.run("--helpBuildRoute=-fuse:rows").stdout)["tuner_options"]
    assert one in options
    assert (one["allowed_values"], one["default_value"]) == ("-fuse:rows=[on|off]", "on")
    bench.run("--helpBuildRoute=nothing", code=1)


@pytest.mark.parametrize(
    "flags, complaint",
    [
        (["--wrong"], "Unknown option: --wrong"),
        (["--sparsity=force"], "--sparsity is not supported"),
        (["--tacticSources=CUDNN"], "takes the likes of"),
        (["--fp16=1"], "takes no value"),
        (["--duration=soon"], "takes a number"),
        (["--shapes=in:0:4xx"], "is not a shape"),
        (["--setBuildRoute=-kgen:tiling=2"], "--helpBuildRoute lists them"),
        (["--saveEngine=a", "--loadEngine=b"], "exclude each other"),
        (["--loadInputs=x:a", "--loadRefOutputs=y:b"], "needs --accuracyThreshold"),
        (["--accuracyAlgorithm=l1", "--atol=1"], "l0 only"),
        (["--refPair=0", "--loadInputs=x:a", "--refPair=2"], "--refPair=1 is missing"),
        (["--continue", "--tuningCacheFile=a"], "no other flag"),
        (["--tuneBuildRoutes=-fuse:rows=[on|off]", "--tuningSearch=mixed", "--dryRun"], "mixed"),
    ],
)
def test_a_bad_argument_prints_help_and_no_verdict(bench, flags, complaint):
    result = bench.build(*flags, code=1)
    assert complaint in result.stderr
    assert "usage:" in result.stdout and "&&&& FAILED" not in result.stdout


def test_bad_files_fail_with_their_cause(bench):
    (bench.folder / "short").write_bytes(b"1234")
    assert "has 4 bytes" in bench.build("--loadInputs=in:0:short", code=1).stderr
    assert "no input 'x'" in bench.build("--loadInputs=x:short", code=1).stderr
    assert "not a Dynotune engine" in bench.run("--loadEngine=short", code=1).stderr
    assert "convert inside the model" in bench.build("--inputIOFormats=int8:chw", code=1).stderr
