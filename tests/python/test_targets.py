"""One engine for several kinds of device, built with none of them present."""

import json
import os
import subprocess
import sys
from pathlib import Path

import dynotune
import numpy as np
import pytest
from commands import BUILD, command
from small_models import assert_layer, batch, layer_model, model_of, sum_model

import onnx
from onnx import TensorProto, helper

PROFILES = ["sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"]
UNTIMED = "--route=-build:effort=0"
COSTS = Path(__file__).parent / "data/format1.costs.json"


def inspect(folder, *words):
    return json.loads(command(folder, "inspect", *words, "--json").stdout)


def families(report):
    steps = report["plans"][0]["steps"]
    return {step["tactic"].split(":")[0] for step in steps if step["flops"] > 0}


def save_block(folder, depth=64):
    """A convolution, a product and attention."""
    normal = np.random.default_rng(0).standard_normal
    weights = {"k": normal((depth, 64, 3, 3)), "w": normal((depth, depth))}
    weights = {name: (array / 16).astype(np.float32) for name, array in weights.items()}
    nodes = [
        helper.make_node("Conv", ["x", "k"], ["image"], "conv", pads=[1] * 4),
        helper.make_node("Reshape", ["image", "size"], ["keys"]),
        helper.make_node("Transpose", ["keys"], ["values"], perm=[0, 1, 3, 2]),
        helper.make_node("MatMul", ["values", "w"], ["queries"], "dense"),
        helper.make_node("MatMul", ["queries", "keys"], ["scores"], "attention"),
        helper.make_node("Softmax", ["scores"], ["shares"]),
        helper.make_node("MatMul", ["shares", "values"], ["y"]),
    ]
    x, y = ("x", TensorProto.FLOAT, [8, 64, 32, 32]), ("y", TensorProto.FLOAT, None)
    model = model_of(nodes, [x], [y], weights | {"size": np.array([8, 1, depth, 1024])})
    onnx.save(model, folder / "model.onnx")


@pytest.mark.parametrize("depth", [64, 256])
def test_every_target_has_tensor_core_kernels_that_fit_its_shared_memory(depth, tmp_path):
    save_block(tmp_path, depth)
    flags = ["--precision=fp16", UNTIMED, "--target", ",".join(PROFILES)]
    assert not command(tmp_path, "build", "model.onnx", "-o", "e", *flags).stderr
    for profile, kib in zip(PROFILES, [163, 99, 99, 227, 227, 99], strict=True):
        report = inspect(tmp_path, "e", f"--device=offline:{profile}")
        assert profile in report["versions"]
        assert families(report) <= {"wgmma", "wgmma_flash", "mma", "direct", "flash"}
        assert ("wgmma" in families(report)) == (profile == "sm_90")
        steps = report["plans"][0]["steps"]
        assert max(step["parameters"]["shared_bytes"] for step in steps) <= kib * 1024


def test_hopper_plans_as_a_lesser_card_or_prefers_its_kernels(tmp_path):
    def planned(route, device="sm_90"):
        flags = ["--precision=fp16", f"--device=offline:{device}", f"{UNTIMED} {route}"]
        return inspect(tmp_path, "model.onnx", *flags)

    save_block(tmp_path)
    assert families(planned("-gpu:as=sm_86")) <= {"mma", "direct", "flash"}
    assert "mma" in families(planned("-tactic=mma")) - families(planned(""))
    remarks = planned("-tactic=wgmma", "sm_86")["plans"][0]["remarks"]
    assert "no site runs the preferred tactic, wgmma" in remarks
    greater = ["--device=offline:sm_86", "--route=-gpu:as=sm_80"]
    assert (
        "as much shared memory"
        in command(tmp_path, "inspect", "model.onnx", *greater, code=2).stderr
    )


@pytest.mark.parametrize("device", [pytest.param("cuda", id="gpu")], indirect=True)
def test_an_untimed_plan_for_a_lesser_card_takes_the_libraries(tmp_path, device):
    save_block(tmp_path)
    flags = ["--precision=fp16", f"--device={device}", f"{UNTIMED} -gpu:as=sm_86"]
    assert {"cublaslt", "cudnn"} <= families(inspect(tmp_path, "model.onnx", *flags))


def test_a_card_loads_the_plans_of_its_kind_whatever_its_name(tmp_path):
    dynotune.build(sum_model(shape=[4096]), tmp_path / "e", device="cpu", targets="sm_86,sm_120")

    def load_on(capability, options=""):
        script = f"import dynotune; print(dynotune.load('e', {options}).inspect()['devices'])"
        machine = {"FAKE_CUDA_CAPABILITY": capability, "LD_LIBRARY_PATH": f"{BUILD}/lib/fake_cuda"}
        machine["DYNOTUNE_CACHE_DIR"] = str(tmp_path / "cache")
        done = subprocess.run(
            [sys.executable, "-c", script],
            cwd=tmp_path,
            env=os.environ | machine,
            capture_output=True,
            text=True,
        )
        return done.stdout + done.stderr

    assert load_on("120").startswith("['offline sm_120', ")
    assert load_on("86").startswith("['offline sm_86', ")
    assert not list(tmp_path.glob("cache/code/*"))
    assert "offline sm_86, offline sm_120, and this is Fake" in load_on("89")


def test_targets_share_one_copy_of_the_weights_and_outlive_a_save(tmp_path):
    table = np.random.default_rng(0).standard_normal((1 << 16, 16)).astype(np.float32)
    node = helper.make_node("Gather", ["table", "ids"], ["y"])
    ids, y = ("ids", TensorProto.INT64, ["n"]), ("y", TensorProto.FLOAT, None)
    model = model_of([node], [ids], [y], {"table": table})
    dynotune.build(model, device="cpu").save(tmp_path / "e", targets=["sm_86", "sm_90"])
    assert (tmp_path / "e").stat().st_size < 1.1 * table.nbytes

    engine = dynotune.load(tmp_path / "e", device="cpu")
    np.testing.assert_array_equal(engine.run({"ids": np.arange(5)})["y"], table[:5])
    engine.save(tmp_path / "again")
    assert inspect(tmp_path, "again")["devices"][1:] == ["offline sm_86", "offline sm_90"]


def test_a_route_and_its_calibration_carry_over(tmp_path):
    save_block(tmp_path)
    np.savez(tmp_path / "x.npz", x=np.random.default_rng(0).random((8, 64, 32, 32), np.float32))
    flags = ["--precision=fp8", "--inputs=x.npz", f"{UNTIMED} -precision@conv=bf16"]
    command(tmp_path, "build", "model.onnx", "-o", "one", "--target=sm_90", *flags)
    notices = command(tmp_path, "build", "one", "-o", "two", "--target=sm_86").stderr
    assert "On sm_86, fp16 takes the place of fp8" in notices
    for profile, dense in [("sm_90", "fp8"), ("sm_86", "fp16")]:
        steps = inspect(tmp_path, "two", f"--device=offline:{profile}")["plans"][0]["steps"]
        precisions = {step["site"]: step["precision"] for step in steps if step["flops"] > 0}
        assert (precisions["conv"], precisions["dense"]) == ("bf16", dense)


def test_slow_plans_and_unknown_targets_are_named(tmp_path):
    onnx.save(layer_model(), tmp_path / "model.onnx")
    build = ["build", "model.onnx", "-o", "e", UNTIMED]
    assert "without tensor cores" in command(tmp_path, *build, "--target=sm_86").stderr
    for target, cause in [("rtx4090", "sm_89"), ("sm_75", "sm_80 or later"), ("sm_86,", "''")]:
        assert cause in command(tmp_path, *build, f"--target={target}", code=2).stderr


def write_costs(path, constants=(), **changes):
    costs = json.loads(COSTS.read_text()) | changes
    costs["constants"].update(constants)
    path.write_text(json.dumps(costs))


def test_a_target_can_be_a_cards_fitted_costs(tmp_path):
    def tactic(source, target):
        flags = ["--precision=fp16"] if source == "model.onnx" else []
        command(tmp_path, "build", source, "-o", f"{source}.e", "--target", target, *flags)
        report = inspect(tmp_path, f"{source}.e", "--device=offline:sm_86")
        assert report["devices"] == ["offline sm_86"]
        return report["plans"][0]["steps"][-1]["tactic"].split(":")[0]

    weights = {"w": np.random.default_rng(0).standard_normal((256, 256), np.float32)}
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    x, y = ("x", TensorProto.FLOAT, [512, 256]), ("y", TensorProto.FLOAT, None)
    onnx.save(model_of(nodes, [x], [y], weights), tmp_path / "model.onnx")
    write_costs(tmp_path / "slow_direct.json", {"direct_launch": 100})
    write_costs(tmp_path / "slow_mma.json", {"mma_launch": 100})
    assert tactic("model.onnx", "slow_direct.json") == "mma"
    assert tactic("model.onnx.e", "slow_mma.json") == "direct"


def test_faults_in_a_file_of_costs_are_named(tmp_path):
    onnx.save(layer_model(), tmp_path / "model.onnx")
    build = ["build", "model.onnx", "-o", "e", "--target"]
    for changes, cause in [
        ({"dynotune_costs": 2}, "has format 2"),
        ({"dynotune_costs": None}, "is not a file of"),
        ({"multiprocessors": 0}, "'multiprocessors'"),
        ({"constants": {"mma_launch": -1}}, "'mma_launch'"),
        ({"constants": {"mma_lunch": 1}}, "unknown constant, 'mma_lunch'"),
    ]:
        write_costs(tmp_path / "c.json", **changes)
        assert cause in command(tmp_path, *build, "c.json", code=2).stderr
    assert "are both sm_86" in command(tmp_path, *build, f"{COSTS},sm_86", code=2).stderr
    write_costs(tmp_path / "c.json", timings={})
    assert "has them of 0" in command(tmp_path, "fit-costs", "--from=c.json", code=2).stderr
    assert "GPU that is present" in command(tmp_path, "fit-costs", "--device=cpu", code=2).stderr


def test_costs_are_fitted_again_from_the_timings_that_a_file_kept(tmp_path):
    # As an RTX 3090's, they are far from the built-in costs.
    timed = json.loads(COSTS.read_text())
    del timed["own_capability"]
    (tmp_path / "timed.json").write_text(json.dumps(timed))
    done = command(tmp_path, "fit-costs", "--from=timed.json", "-o", "fitted.json", "--json")
    report = json.loads(done.stdout)
    assert report["fitted"]
    assert report["after"]["error"] < report["before"]["error"] / 2
    assert report["files"] == ["fitted.json"]
    assert json.loads((tmp_path / "fitted.json").read_text())["constants"]["mma_half_cycles"] < 16


def test_later_loads_find_the_retimed_plans(tmp_path, device, monkeypatch):
    monkeypatch.setenv("DYNOTUNE_CACHE_DIR", str(tmp_path / "cache"))
    onnx.save(layer_model(), tmp_path / "model.onnx")
    command(
        tmp_path, "build", "model.onnx", "-o", "e", "--dim=batch=64", UNTIMED, "--device", device
    )
    before = (tmp_path / "e").read_bytes()
    command(tmp_path, "retime", "e", "-o", "timed")
    assert (tmp_path / "e").read_bytes() == before
    engine = dynotune.load(tmp_path / "e")
    assert engine.route == inspect(tmp_path, "timed")["route"] == "-build:effort=3"
    assert_layer(engine.run({"x": batch(64)})["y"], batch(64))

    [cached] = (tmp_path / "cache/plans").iterdir()
    cached.write_bytes(cached.read_bytes()[:100])
    assert dynotune.load(tmp_path / "e").route == "-build:effort=0"
    assert dynotune.load(tmp_path / "e", retime=True).route == "-build:effort=3"
