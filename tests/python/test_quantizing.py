"""Float models in int8, and with rounded weights."""

import json

import dynotune
import numpy as np
import pytest
import quantized_models as models
from commands import command
from quantized_models import distance, sample

import onnx

UNTIMED = "-build:effort=0"


def error_of(model, device, route="", precision="int8", change=lambda x: x):
    def inputs(seed):
        return {"x": change(sample(model, seed)["x"])}

    samples = [inputs(seed) for seed in range(1, 5)]
    engine = dynotune.build(
        model, device=device, precision=precision, inputs=samples, route=f"{UNTIMED} {route}"
    )
    exact = dynotune.build(model, device=device, route=UNTIMED).run(inputs(0))["y"]
    return distance(engine.run(inputs(0))["y"], exact)


@pytest.mark.parametrize(
    "route",
    [
        "",
        "-quant:clip=least_error",
        "-quant:clip=percentile",
        "-quant:residual=float",
        "-fuse:epilogue=off",
    ],
)
def test_convolutions_in_int8(route, device):
    assert 2e-3 < error_of(models.float_convolutions(), device, route) < 0.03


def test_convolutions_keep_their_activations_in_eight_bits(tmp_path):
    model = models.float_convolutions()
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "x.npz", **sample(model))
    flags = ["--device=offline:sm_90", "--inputs=x.npz", "--precision=int8"]

    def stored_types(*more):
        dump = command(tmp_path, "inspect", "model.onnx", *flags, "--dump-after=pack_rows", *more)
        lines = dump.stdout.splitlines()
        return {line.split()[2].split("[")[0] for line in lines if ": scratch " in line}

    assert stored_types() == {"uint8"}
    assert stored_types("--route=-quant:residual=float") == {"uint8", "float16"}
    onnx.save(models.float_convolutions(projects=True), tmp_path / "model.onnx")
    assert stored_types() == {"uint8", "float16"}


@pytest.mark.parametrize("outlier", [1, 30])
def test_a_transformer_rounds_inside_the_kernels_that_it_has(outlier, device, tmp_path):
    model = models.float_transformer(outlier)
    assert 5e-4 < error_of(model, device) < 0.03
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "x.npz", **sample(model))

    def launches(precision):
        flags = ["--device=offline:sm_90", "--inputs=x.npz", f"--precision={precision}", "--json"]
        # A norm that rounds its result cannot fold into the products around it.
        flags.append("--route=-fuse:norm=off")
        report = json.loads(command(tmp_path, "inspect", "model.onnx", *flags).stdout)
        return len(report["plans"][0]["steps"])

    assert launches("int8") == launches("fp16")


def test_smoothing_takes_outlier_channels(device):
    model = models.float_perceptron(outlier=50)
    assert error_of(model, device) < 0.03 < error_of(model, device, "-quant:smoothing=off") / 3


def test_scales_for_each_token_take_outlier_rows(device):
    g = models.Builder()
    model = g.model(["n", 24, 128], g.Sign(g.MatMul("x", g.normal(128, 64))))

    def change(x):
        x[:, 0] *= 200
        return x

    by_token = error_of(model, device, "-quant:scales=token", change=change)
    assert by_token < error_of(model, device, change=change) / 4


def test_clipping_lowers_the_error_of_long_tails(device):
    g = models.Builder()
    model = g.model(["n", 32, 64, 64], g.Tanh(g.Conv("x", g.normal(32, 32, 1, 1, size=0.1))))

    def error(clip):
        return error_of(model, device, f"-quant:clip={clip}", change=lambda x: x**3)

    assert max(error("least_error"), error("percentile")) < 0.9 * error("none")


def test_bias_correction_restores_the_mean(device):
    g = models.Builder()
    weights = g.normal(128, 64)
    model = g.model(["n", 24, 128], g.MatMul("x", weights - weights.mean(0)))

    def error(setting):
        return error_of(model, device, f"-quant:bias_correction={setting}", change=lambda x: x + 9)

    assert error("on") < error("off") / 2


def test_rounded_weights(device):
    model = models.float_perceptron()
    full = error_of(model, device, "-quant:weight_range=full", "int4")
    assert 0.02 < error_of(model, device, precision="int4") < 0.99 * full < 0.15
    assert error_of(model, device, "-quant:weight_range=full -quant:block=128", "int4") > full
    assert 1e-3 < error_of(model, device, precision="int8_weights") < 0.01


def test_int4_cancels_its_errors_where_channels_move_together(device):
    g = models.Builder()
    model = g.model(["n", 24, 128], g.MatMul("x", g.normal(128, 64)))
    mixing = g.normal(4, 128)

    def gain(change):
        nearest = error_of(model, device, "-quant:weight_rounding=nearest", "int4", change)
        return nearest / error_of(model, device, "", "int4", change)

    assert gain(lambda x: x[..., :4] @ mixing + x / 5) > 1.5
    assert gain(lambda x: x) > 0.98


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_made_up_inputs_are_refused(precision):
    with pytest.raises(ValueError, match="needs real sample inputs"):
        dynotune.build(models.float_perceptron(), device="cpu", precision=precision, dims={"n": 2})


def test_a_build_is_checked_on_samples_that_it_was_not_calibrated_on(tmp_path):
    g = models.Builder()
    model = g.model(["n", 64], g.MatMul("x", g.normal(64, 64)))
    onnx.save(model, tmp_path / "model.onnx")
    for seed, size in enumerate([1, 1, 1, 10]):
        np.savez(tmp_path / f"{seed}.npz", x=size * sample(model, seed, 64)["x"])

    def log(*seeds):
        flags = ["--precision=int8", "--device=cpu", *(f"--inputs={k}.npz" for k in seeds)]
        return command(tmp_path, "build", "model.onnx", "-o", "engine", *flags).stderr

    assert "has changed the results" in log(0, 1, 2, 3)
    assert "which it was calibrated on" in log(0, 3)


def test_an_engine_keeps_its_calibration_for_new_shapes(device, tmp_path):
    model = models.float_perceptron(outlier=20)
    inputs = sample(model, batch=3)
    samples = [sample(model, seed) for seed in range(1, 4)]
    engine = dynotune.build(model, device=device, precision="int8", inputs=samples, route=UNTIMED)
    engine.save(tmp_path / "int8.engine")
    loaded = dynotune.load(tmp_path / "int8.engine")
    np.testing.assert_array_equal(loaded.run(inputs)["y"], engine.run(inputs)["y"])


@pytest.mark.parametrize(
    ("precision", "share"), [("fp16", 0.6), ("bf16", 0.6), ("int8", 0.6), ("fp32", 1.01)]
)
def test_a_compact_engine_keeps_only_the_bits_that_it_uses(precision, share, device, tmp_path):
    g = models.Builder()
    model = g.model(
        ["n", 1024],
        g.MatMul(g.Relu(g.MatMul("x", g.normal(1024, 1024))), g.normal(1024, 512, size=0.01)),
    )
    inputs = sample(model, batch=16)
    engine = dynotune.build(model, device=device, precision=precision, inputs=inputs, route=UNTIMED)
    whole, compact, again = (tmp_path / name for name in ("whole", "compact", "again"))
    engine.save(whole)
    command(tmp_path, "build", "whole", "--compact", "-o", "compact")
    assert share - 0.12 < compact.stat().st_size / whole.stat().st_size < share
    loaded = dynotune.load(compact)
    for each in (inputs, sample(model, batch=3)):
        error = distance(loaded.run(each)["y"], engine.run(each)["y"])
        assert error <= (0.02 if precision == "int8" else 0)
    loaded.save(again)
    assert again.stat().st_size < share * whole.stat().st_size


def test_a_compact_engine_keeps_weights_that_fp16_cannot_hold(tmp_path):
    g = models.Builder()
    model = g.model(["n", 256], g.MatMul("x", g.normal(256, 256, size=1e-7)))
    inputs = sample(model, batch=16)
    engine = dynotune.build(model, device="cpu", precision="int8", inputs=inputs, route=UNTIMED)
    engine.save(tmp_path / "compact", compact=True)
    result = dynotune.load(tmp_path / "compact").run(inputs)["y"]
    np.testing.assert_array_equal(result, engine.run(inputs)["y"])


def tuned(folder, count, device):
    g = models.Builder()
    x = "x"
    for _ in range(3):
        x = g.Relu(g.MatMul(x, g.normal(1024, 1024, size=0.04)))
    model = g.model(["n", 1024], x)
    onnx.save(model, folder / "model.onnx")
    (folder / "samples").mkdir()
    for seed in range(count):
        np.savez(folder / f"samples/{seed}.npz", **sample(model, seed, 64))
    flags = ["--inputs=samples", "--max-error=rel_l2=0.05", "--trials=5", f"--device={device}"]
    done = command(folder, "tune", "model.onnx", "-o", "tuned.engine", *flags, "--json")
    study = (folder / "tuned.engine.study.jsonl").read_text().splitlines()
    return done, json.loads(study[0]), study[1:]


def test_the_tuner_tries_int8(device, tmp_path):
    _, _, trials = tuned(tmp_path, 6, device)
    assert any('"int8"' in trial and '"ok"' in trial for trial in trials)
    assert sum("mean_squares" in trial for trial in trials) == 1
    last = max(k for k, trial in enumerate(trials) if "calibration_id" in trial)
    assert "mean_squares" not in trials[last]
    study = "tuned.engine.study.jsonl"
    command(tmp_path, "pick", study, f"--trial={last}", "-o", "picked.engine")


def test_the_tuner_does_not_judge_scales_on_their_only_sample(tmp_path):
    done, header, _ = tuned(tmp_path, 1, "cpu")
    assert "at least two real samples" in done.stderr
    assert "int8" not in json.dumps(header)
