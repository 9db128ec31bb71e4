import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import small_model

import onnx

DYNOTUNE = Path(os.environ.get("DYNOTUNE_BUILD", "build")).resolve() / "bin/dynotune"
DATA = Path(__file__).parent / "data"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DATA / "small.onnx", "m.onnx")


def run(*arguments):
    return subprocess.run([DYNOTUNE, *arguments], capture_output=True, text=True)


def report(*arguments):
    done = run(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(*arguments):
    done = run(*arguments)
    assert done.returncode == 2
    *progress, cause = done.stderr.splitlines()
    assert cause.startswith("error: ")
    assert not progress or arguments[0] == "tune"
    return cause


def build(*flags, device="cpu"):
    return report("build", "m.onnx", "-o", "m.engine", "--device", device, *flags)


def sample(rows):
    x = np.random.default_rng(rows).standard_normal((rows, 12), np.float32)
    np.savez("x.npz", **{"x:0": x})
    return x


def check_outputs(engine, rows, *flags):
    x = sample(rows)
    report("run", engine, "--inputs", "x.npz", "--outputs", "y.npz", *flags)
    np.testing.assert_allclose(np.load("y.npz")["y"], small_model.expected(x), rtol=1e-4)


def test_an_engine_runs_its_own_shapes_and_others_without_the_model(device):
    assert build("--dim", "rows=2,8", device=device)["plans"] == 2
    Path("m.onnx").unlink()
    for rows in (8, 5):
        check_outputs("m.engine", rows)
    assert "pad to x:0=8x12" in refusal("run", "m.engine", "--inputs", "x.npz", "--strict-shapes")


def test_inspect_and_profile_name_every_steps_nodes():
    build("--shape", "x:0=3x12", "--precision", "fp16")
    steps = report("inspect", "m.engine")["plans"][0]["steps"]
    assert steps[0]["nodes"] == ["hidden", "activation 0"]
    assert steps[0]["precision"] == "fp16"
    bench = report("bench", "m.engine", "--profile", "--runs", "8")
    assert bench["latency_ms"] > 0 and bench["graph_launches"] == 0 < bench["plain_launches"]
    assert [step["nodes"] for step in bench["steps"]] == [step["nodes"] for step in steps]
    assert "activation 0" in run("bench", "m.engine", "--profile", "--runs", "2").stdout


def test_knobs_of_a_model_are_the_ones_that_apply_with_its_sites():
    every = {knob["name"] for knob in report("knobs")["knobs"]}
    own = {knob["name"] for knob in report("knobs", "m.onnx", "--device", "cpu")["knobs"]}
    assert "fuse:attention" in every - own
    assert {"precision", "precision@hidden", "precision@head"} <= own


def test_an_engine_whose_input_decides_a_shape_runs_on_generated_inputs():
    onnx.save(
        onnx.parser.parse_model(
            """<ir_version: 9, opset_import: ["": 19]>
            g (float[12] x, int64[2] to) => (float[?, ?] y) { y = Reshape(x, to) }"""
        ),
        "m.onnx",
    )
    np.savez("x.npz", x=np.zeros(12, np.float32), to=np.array([3, 4]))
    build("--inputs", "x.npz")
    assert report("run", "m.engine")["samples"][0]["outputs"]["y"]["shape"] == [3, 4]


def test_run_exits_3_outside_the_error_limit():
    np.savez("y.npz", y=small_model.expected(sample(2)) * 1.1)
    flags = ["run", "m.onnx", "--inputs", "x.npz", "--reference", "y.npz", "--max-error"]
    assert run(*flags, "rel_l2=0.2").returncode == 0
    assert run(*flags, "rel_l2=0.01").returncode == 3


@pytest.mark.parametrize(
    "arguments, causes",
    [
        (["missing.onnx"], ["missing.onnx"]),
        (["broken.onnx"], ["broken.onnx"]),
        (["odd.onnx"], ["Frobnicate", "activation 0", "Twiddle", "activation 2"]),
        (["m.onnx", "--route=-precison=fp16"], ["precison", "schedule:pdl"]),
        (["m.onnx", "--route=-precision@nowhere=fp16"], ["nowhere", "hidden"]),
        (["m.onnx", "--shape", "z=1x12"], ["'z'", "x:0"]),
        (["m.onnx", "--shape", "x:0=1x13"], ["[1, 13]", "[rows, 12]"]),
        (["m.onnx", "--shape", "x:0=1,12"], ["NAME=1x3x224x224"]),
    ],
)
@pytest.mark.parametrize("command", ["build", "tune"])
def test_a_bad_build_gets_one_line_and_leaves_the_output_alone(command, arguments, causes, device):
    Path("broken.onnx").write_bytes(Path("m.onnx").read_bytes()[:200])
    onnx.save(small_model.model(("Frobnicate", "Relu", "Twiddle")), "odd.onnx")
    Path("old.engine").write_text("precious")
    message = refusal(command, *arguments, "-o", "old.engine", "--device", device)
    assert all(cause in message for cause in causes), message
    assert Path("old.engine").read_text() == "precious"


def test_a_precision_that_the_device_lacks_is_refused():
    Path("old.engine").write_text("precious")
    flags = ["--precision", "fp8", "--device", "cpu"]
    assert "no precision fp8" in refusal("build", "m.onnx", "-o", "old.engine", *flags)
    assert Path("old.engine").read_text() == "precious"


@pytest.mark.parametrize("share", [0, 0.002, 0.5, 0.9999])
def test_a_cut_engine_is_named(share, device):
    build(device=device)
    whole = Path("m.engine").read_bytes()
    Path("cut.engine").write_bytes(whole[: int(len(whole) * share)])
    assert "cut.engine" in refusal("bench", "cut.engine")


def test_the_model_is_never_its_own_output():
    refusal("build", "m.onnx", "-o", "./m.onnx")
    assert Path("m.onnx").read_bytes() == (DATA / "small.onnx").read_bytes()


def test_an_empty_value_leaves_the_next_word_alone():
    assert report("inspect", "--route=", "m.onnx", "--device=cpu")["route"] == ""
    assert "the file name is empty" in refusal("run", "--timing-cache=", "m.onnx")


def test_an_engine_of_format_1_opens():
    check_outputs(DATA / "format1.engine", 2, "--allow-rebuild", "--device", "cpu")
    assert report("inspect", DATA / "format1.engine")["route"] == "-fuse:epilogue@hidden=off"


def test_an_engine_of_format_2_opens_with_its_ranges_and_its_state():
    assert report("inspect", DATA / "format2.engine")["devices"][1] == "offline sm_86"
    plans = report("inspect", DATA / "format2.engine")["plans"]
    assert [plan["serves"] for plan in plans] == ["state:past=0..8 x=1x1..8x4"]


def test_a_timing_cache_of_format_1_opens_and_keeps_its_entries():
    shutil.copy(DATA / "format1.timings.json", "timings.json")
    before = json.loads(Path("timings.json").read_text())["devices"]
    build("--shape", "x:0=700x12", "--timing-cache", "timings.json")
    after = json.loads(Path("timings.json").read_text())["devices"]
    assert before != after
    assert all(regions.items() <= after[device].items() for device, regions in before.items())
