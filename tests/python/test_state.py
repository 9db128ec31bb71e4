"""Decoders that keep their caches as state, against ONNX Runtime carrying the caches itself."""

import dataclasses
import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import dynotune
import numpy as np
import onnxruntime
import pytest

import onnx

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benchmarks/decoding"))
from decoders import STATE, Decoder, Sizes

DYNOTUNE = Path(os.environ.get("DYNOTUNE_BUILD", "build")).resolve() / "bin/dynotune"
SMALL = Sizes(width=128, layers=2, heads=4, key_heads=2, hidden=160, vocabulary=100)
CAPACITY = 300
IDS = np.random.default_rng(0).integers(0, SMALL.vocabulary, (2, CAPACITY + 9))
UNTIMED = "-build:effort=0"


def decoder(spelling, sizes=SMALL, **options):
    return Decoder(sizes, spelling, CAPACITY + (spelling != "scatter") * 20, **options)


@functools.cache
def engine_for(spelling, device, precision=None, batch=1, route=UNTIMED, **options):
    dims = {"batch": batch, "tokens": "1..64"}
    dims |= {} if spelling == "scatter" else {"past": f"0..{CAPACITY}"}
    model = decoder(spelling, **options).model()
    return dynotune.build(
        model, state=STATE, dims=dims, device=device, precision=precision, route=route
    )


@functools.cache
def all_logits(batch=1, sizes=SMALL, **options):
    """With no past, so that nothing of a cache goes into them. Every spelling has the same."""
    whole = decoder("group", sizes, **options)
    empty = np.zeros((batch, sizes.key_heads, 0, sizes.depth), np.float32)
    session = onnxruntime.InferenceSession(whole.model().SerializeToString())
    past = {each.name: empty for each in session.get_inputs() if each.name.startswith("past")}
    return session.run(["logits"], whole.step(IDS[:batch, :CAPACITY], 0) | past)[0]


def feed(context, spelling, start, counts, batch=1):
    """The logits of steps with so many tokens each."""
    logits = []
    for count in counts:
        inputs = decoder(spelling).step(IDS[:batch, start : start + count], start)
        logits.append(context.run(inputs)["logits"])
        start += count
    return np.concatenate(logits, axis=1)


def command(*arguments):
    return json.loads(subprocess.check_output([DYNOTUNE, *arguments, "--json"]))


def assert_close(got, expected, limit=1e-5):
    assert np.linalg.norm(got - expected) <= limit * np.linalg.norm(expected)


@pytest.mark.parametrize("spelling", ["concat", "group", "scatter"])
def test_one_engine_takes_prompts_and_steps_up_to_its_capacity(spelling, device, tmp_path):
    precision, limit = ("fp16", 5e-3) if device == "cuda" else (None, 1e-5)
    engine_for(spelling, device, precision).save(tmp_path / "engine")
    engine = dynotune.load(tmp_path / "engine", strict_shapes=True)
    assert [each.name for each in engine.outputs] == ["logits"]
    context = engine.context()
    counts = [1, 30, 1, 1, 5, 64, 1, 64, 64, 60, 1, 7]
    assert_close(feed(context, spelling, 0, counts), all_logits()[:, : CAPACITY - 1], limit)

    before = context.read_state()
    with pytest.raises(dynotune.InputError, match="capacity"):
        feed(context, spelling, CAPACITY - 1, [2])
    for name, cache in context.read_state().items():
        np.testing.assert_array_equal(cache, before[name])
    assert_close(feed(context, spelling, CAPACITY - 1, [1]), all_logits()[:, -1:], limit)
    assert engine.compilations == 0
    if device == "cuda":
        assert (context.graph_launches, context.plain_launches) == (
            len(counts) + 1 + (spelling == "scatter"),
            0,
        )


@pytest.mark.parametrize(("bits", "has_zeros"), [(4, False), (4, True), (8, True)])
def test_codes_stay_packed(bits, has_zeros, device):
    precision, limit = ("fp16", 5e-3) if device == "cuda" else (None, 1e-5)
    engine = engine_for("group", device, precision, bits=bits, has_zeros=has_zeros)
    expected = all_logits(bits=bits, has_zeros=has_zeros)[:, :40]
    assert_close(feed(engine.context(), "group", 0, [33, 1, 5, 1]), expected, limit)
    steps = engine.inspect()["plans"][0]["steps"]
    products = [step for step in steps if step["work"].startswith("matmul") and step["flops"]]
    weights = sum(step["flops"] for step in products) / 2
    assert sum(step["bytes"] for step in products) < weights * bits / 4


def test_a_state_is_separate_and_can_be_cut_back_copied_and_reset():
    engine = engine_for("concat", "cpu", None)
    first, second = engine.context(), engine.context()
    feed(first, "concat", 0, [20])
    assert (first.state_length, second.state_length) == (20, 0)
    first.truncate_state(12)
    state = first.read_state()
    assert state["past_1_value"].shape == (1, 2, 12, 32)
    assert_close(feed(first, "concat", 12, [3]), all_logits()[:, 12:15])

    step = decoder("concat").step(IDS[:1, 12:13], 12)
    second.set_state({"past_0_key": state["past_0_key"]})
    with pytest.raises(dynotune.InputError, match="'past_0_value' no longer fits"):
        second.run(step)
    assert_close(second.run(step | state)["logits"], all_logits()[:, 12:13])
    second.reset()
    assert_close(feed(second, "concat", 0, [2]), all_logits()[:, :2])
    with pytest.raises(dynotune.InputError, match="length 2 cannot be cut back to 3"):
        second.truncate_state(3)
    with pytest.raises(dynotune.InputError, match="mask must cover"):
        feed(second, "concat", 7, [1])
    with pytest.raises(dynotune.InputError, match="reset the state first"):
        feed(second, "concat", 2, [1], batch=2)
    with pytest.raises(dynotune.InputError, match=r"context\(\)"):
        engine.run(step)


def test_a_step_that_was_not_built_for_is_planned_and_keeps_the_state():
    engine = dynotune.build(
        decoder("group").model(),
        state=STATE,
        dims={"past": 100, "tokens": 1},
        device="cpu",
        route=UNTIMED,
    )
    assert_close(feed(engine.context(), "group", 0, [1, 70, 1, 1]), all_logits()[:, :73])
    assert engine.compilations == 1


def test_rows_of_a_batch_have_lengths_of_their_own(device):
    precision, limit = ("fp16", 5e-3) if device == "cuda" else (None, 1e-5)
    context = engine_for("group", device, precision, batch=2).context()
    lengths = np.array([[40], [3]])
    context.run({"input_ids": IDS[:, :40], "attention_mask": (np.arange(40) < lengths).astype(int)})
    for step in range(3):
        mask = (np.arange(41 + step) <= lengths + step).astype(int)
        ids = np.take_along_axis(IDS, lengths + step, axis=1)
        expected = np.take_along_axis(all_logits(2), (lengths + step)[..., None], axis=1)
        got = context.run({"input_ids": ids, "attention_mask": mask})["logits"]
        assert_close(got, expected, limit)


def test_a_narrow_cache_is_stored_narrow_and_read_in_the_models_type():
    engine = engine_for("group", "cpu", "fp16")
    assert {state["type"] for plan in engine.inspect()["plans"] for state in plan["states"]} == {
        "float16"
    }
    context = engine.context()
    assert_close(feed(context, "group", 0, [9, 1]), all_logits()[:, :10], 5e-3)
    assert context.read_state()["past_0_key"].dtype == np.float32


def gpu_plan(folder, decoder, tokens=1, route="", profile="sm_90"):
    onnx.save(decoder.model(), folder / "model.onnx")
    flags = [f"--dim=tokens={tokens}", "--state=past_*=present_*", "--precision=fp16"]
    flags += [f"--device=offline:{profile}", f"--route={UNTIMED} {route}"]
    flags += [] if decoder.spelling == "scatter" else [f"--dim=past={CAPACITY}"]
    return command("inspect", folder / "model.onnx", *flags)["plans"][0]


@pytest.mark.parametrize("spelling", ["concat", "group", "scatter"])
def test_a_layer_is_five_launches_on_a_gpu(spelling, tmp_path):
    def launches(layers):
        model = Decoder(dataclasses.replace(SMALL, layers=layers), spelling, CAPACITY)
        return len(gpu_plan(tmp_path, model)["steps"])

    assert launches(3) - launches(2) == 5


def test_a_step_has_its_own_kernels_on_the_least_card(tmp_path):
    steps = gpu_plan(tmp_path, decoder("group", bits=4), profile="sm_86")["steps"]
    assert {step["tactic"].split(":")[0] for step in steps if step["flops"]} == {"stream", "split"}
    assert max(step["parameters"]["shared_bytes"] for step in steps) <= 99 * 1024


@pytest.mark.parametrize(
    ("route", "tokens", "bits"),
    [
        ("-few_rows:shared_kb=72", 1, None),
        ("-fuse:appends=off", 1, None),
        ("-weights:encoded=expanded", 16, 4),
    ],
)
def test_a_decoders_knob_changes_its_plan(route, tokens, bits, tmp_path):
    sizes = Sizes(2048, 1, 4, 2, 2048, 100) if "kb" in route else SMALL
    usual, changed = (
        gpu_plan(tmp_path, decoder("group", sizes, bits=bits), tokens, each) for each in ("", route)
    )
    assert usual["fingerprint"] != changed["fingerprint"]


@pytest.mark.parametrize(
    ("spelling", "sizes", "batch", "options"),
    [
        ("group", SMALL, 2, {"bits": 4, "has_zeros": True}),
        ("concat", Sizes(160, 1, 2, 2, 2080, 4501), 1, {}),
        ("scatter", Sizes(1536, 1, 12, 1, 96, 100), 1, {}),
    ],
)
@pytest.mark.parametrize("device", [pytest.param("cuda", id="gpu")], indirect=True)
def test_every_tactic_for_a_few_rows(spelling, sizes, batch, options, device, tmp_path):
    onnx.save(decoder(spelling, sizes, **options).model(), tmp_path / "model.onnx")
    tokens = 3
    dims = {"batch": batch, "tokens": tokens} | (
        {} if spelling == "scatter" else {"past": CAPACITY}
    )
    flags = [f"--dim={name}={size}" for name, size in dims.items()]
    flags += ["--state=past_*=present_*", "--precision=fp16", "--route=-build:effort=4"]
    offered = {
        knob["name"]: [each for each in knob["values"] if each.startswith(("stream", "split"))]
        for knob in command("knobs", tmp_path / "model.onnx", *flags)["knobs"]
        if knob["name"].startswith("tactic@")
    }
    assert max(map(len, offered.values())) >= 4
    for k in range(max(map(len, offered.values()))):
        pinned = [
            f"-{name}={values[k % len(values)]}" for name, values in offered.items() if values
        ]
        route = " ".join(["-build:effort=4", *pinned])
        engine = dynotune.build(
            tmp_path / "model.onnx", state=STATE, dims=dims, precision="fp16", route=route
        )
        got = feed(engine.context(), spelling, 0, [tokens] * (CAPACITY // tokens), batch)
        assert_close(got, all_logits(batch, sizes, **options), 5e-3)


@pytest.mark.parametrize("spelling", ["concat", "group", "scatter"])
@pytest.mark.parametrize("device", [pytest.param("cuda", id="gpu")], indirect=True)
def test_a_prompt_streams_its_cache(spelling, device):
    engine = engine_for(spelling, device, "fp16", route=f"{UNTIMED} -tactic=wgmma_flash")
    got = feed(engine.context(), spelling, 0, [60] * (CAPACITY // 60))
    assert_close(got, all_logits(), 5e-3)


def test_with_no_state_a_masks_range_follows_the_past_and_the_step():
    dims = {"past": "1..40", "tokens": "1..4", "total": "1..44"}
    engine = dynotune.build(
        decoder("concat").model(), dims=dims, device="cpu", route=UNTIMED, strict_shapes=True
    )
    context = engine_for("concat", "cpu", None).context()
    feed(context, "concat", 0, [35])
    step = decoder("concat").step(IDS[:1, 35:38], 35) | context.read_state()
    assert_close(engine.run(step)["logits"], all_logits()[:, 35:38])
