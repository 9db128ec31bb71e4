"""The streaming attention kernel, under masks as models spell them."""

import json

import dynotune
import numpy as np
import onnx.parser
import onnxruntime
import pytest
from commands import command

import onnx

ROUTE = "-build:effort=0 -tactic=wgmma_flash"
# Each makes `masked` of `scores`. `keep` is 1 for real tokens, and `gap` is the key less the query.
MASKS = {
    "added": "hidden = Sub(one, keep) offset = Mul(hidden, lowest) masked = Add(scores, offset)",
    "selected": """past = LessOrEqual(gap, zero) near = Greater(gap, reach) seen = And(past, near)
        masked = Where(seen, scores, never)""",
    "multiplied": """past = LessOrEqual(gap, zero) seen = Cast<to = 1>(past)
        kept = Mul(scores, seen) hidden = Sub(one, seen) offset = Mul(hidden, large)
        masked = Sub(kept, offset)""",
    "capped": """capped = Tanh(scores) past = LessOrEqual(gap, zero)
        masked = Where(past, capped, lowest)""",
}


def model_with(mask):
    return onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 19]>
    g (float[2,2,n,48] q, float[2,2,n,48] k, float[2,2,n,48] v, float[2,1,1,n] keep) => (y)
    <float one = {{1}}, float scale = {{0.25}}, float lowest = {{-3.4e38}}, float large = {{1e4}},
     float never = {{-inf}}, int64 zero = {{0}}, int64 step = {{1}}, int64 reach = {{-150}},
     int64[1] last = {{1}}> {{
      keys = Transpose<perm = [0, 1, 3, 2]>(k) products = MatMul(q, keys)
      scores = Mul(products, scale)
      sizes = Shape<start = 2, end = 3>(q) length = Squeeze(sizes)
      places = Range(zero, length, step) rows = Unsqueeze(places, last) gap = Sub(places, rows)
      {MASKS[mask]}
      weights = Softmax(masked) y = MatMul(weights, v) }}""")


@pytest.mark.parametrize("mask", MASKS)
def test_a_mask_of_positions_is_tabled_at_load_and_any_other_in_each_run(mask, tmp_path):
    onnx.save(model_with(mask), tmp_path / "model.onnx")
    flags = ["--device=offline:sm_90", "--precision=fp16", "--dim=n=2000"]
    plan = command(tmp_path, "inspect", "model.onnx", *flags).stdout
    # The kernel, and copies of its three operands in fp16.
    assert plan.count("wgmma_flash") == 4 + 2 * (mask == "added")


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("device", [pytest.param("cuda", id="gpu")], indirect=True)
def test_any_length_of_a_range(mask, device):
    model = model_with(mask)
    engine = dynotune.build(
        model, device=device, precision="fp16", dims={"n": "513..1024"}, route=ROUTE
    )
    peer = onnxruntime.InferenceSession(model.SerializeToString())
    random = np.random.default_rng(0)
    # The first leaves NaN in all the memory that the others do not use.
    for length in (1024, 513, 768, 901):
        inputs = {name: random.standard_normal((2, 2, length, 48), np.float32) for name in "qkv"}
        # One sequence is all padding, and so takes the mean of its values.
        inputs["keep"] = np.float32(np.arange(length) < np.reshape([300, 0], (2, 1, 1, 1)))
        if length == 1024:
            engine.run({name: each * np.nan for name, each in inputs.items()})
            continue
        expected = peer.run(None, inputs)[0]
        error = np.linalg.norm(engine.run(inputs)["y"] - expected)
        assert error < 2e-3 * np.linalg.norm(expected)
    assert engine.compilations == 0


def layers_with(score, count=1, tokens=1024):
    """Each layer makes `masked` of `scores`, which are [2, 2, tokens, tokens]."""
    layers = "".join(
        f"""products{n} = MatMul(y{n}, keys) scores{n} = Mul(products{n}, scale)
        {score.format(n=n)} weights{n} = Softmax(masked{n}) y{n + 1} = MatMul(weights{n}, v)
        """
        for n in range(count)
    )
    heads = f"float[2,2,{tokens},48]"
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 19]>
    g ({heads} y0, {heads} k, {heads} v, bool[2,1,1,{tokens}] keep) => (y{count})
    <float scale = {{0.25}}, float lowest = {{-3.4e38}}, float none = {{0}}> {{
      keys = Transpose<perm = [0, 1, 3, 2]>(k) seen = And(near, keep)
      window = Where(seen, none, lowest) biased = Where(keep, table, lowest)
      sizes = Constant<value_ints = [2, 2, {tokens}, {tokens}]>() spots = Expand(buckets, sizes)
      by_query = MatMul(y0, places) rows = GatherElements<axis = 3>(by_query, spots)
      by_key = MatMul(k, places) columns = GatherElements<axis = 3>(by_key, spots)
      turned = Transpose<perm = [0, 1, 3, 2]>(columns) relative = Add(rows, turned)
      {layers} }}""")
    random = np.random.default_rng(0)
    gap = np.arange(tokens) - np.arange(tokens)[:, None]
    constants = {
        "near": abs(gap) <= 100,
        "buckets": np.clip(gap // 4, -32, 31),
        "places": random.standard_normal((48, 64), np.float32) / 8,
        "table": random.standard_normal((2, tokens, tokens), np.float32),
    }
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, constants.values(), constants))
    inputs = {n: random.standard_normal((2, 2, tokens, 48), np.float32) for n in ("y0", "k", "v")}
    return model, inputs | {"keep": np.arange(tokens) < np.reshape([990, 1024], (2, 1, 1, 1))}


def assert_agrees(engine, model, inputs):
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]
    (got,) = engine.run(inputs).values()
    assert np.linalg.norm(got - expected) < 3e-3 * np.linalg.norm(expected)


def steps_of(model, folder, route=""):
    onnx.save(model, folder / "model.onnx")
    flags = ["--device=offline:sm_90", "--precision=fp16", "--route", f"{ROUTE} {route}", "--json"]
    return json.loads(command(folder, "inspect", "model.onnx", *flags).stdout)["plans"][0]["steps"]


@pytest.mark.parametrize("bias", ["window", "biased", "relative"])
@pytest.mark.parametrize("tactic", ["wgmma_flash", "flash"])
def test_a_bias_computed_in_the_kernel(device, tactic, bias):
    model, inputs = layers_with(f"masked{{n}} = Add(scores{{n}}, {bias})")
    route = f"-build:effort=0 -tactic={tactic} -attention:mask=computed"
    precision = "fp32" if device == "cpu" else "fp16"
    engine = dynotune.build(model, device=device, precision=precision, route=route)
    assert_agrees(engine, model, inputs)


@pytest.mark.parametrize("bias", ["biased", "relative"])
def test_a_large_bias_is_never_stored(bias, tmp_path):
    model, _ = layers_with(f"masked{{n}} = Add(scores{{n}}, {bias})")
    for route, stores in [("", False), ("-attention:mask=stored", True)]:
        works = [step["work"] for step in steps_of(model, tmp_path, route)]
        assert ("map 2x2x1024x1024" in works) == stores


def test_layers_share_the_table_of_their_mask(tmp_path):
    one, three = (layers_with("masked{n} = Add(scores{n}, window)", n)[0] for n in (1, 3))
    assert len(steps_of(three, tmp_path)) == len(steps_of(one, tmp_path)) + 2


@pytest.mark.parametrize("device", [pytest.param("cuda", id="gpu")], indirect=True)
def test_cudnn_competes_and_is_stored_compiled(device, tmp_path):
    model, inputs = layers_with("masked{n} = Identity(scores{n})", 2, tokens=1100)
    path = tmp_path / "model.engine"
    dynotune.build(model, path, device=device, precision="fp16", route="-tactic=cudnn")
    assert "cudnn:0" in command(tmp_path, "inspect", path).stdout
    assert_agrees(dynotune.load(path), model, inputs)


def test_a_small_mask_is_packed_into_bits_once_for_all_layers(tmp_path):
    model, _ = layers_with("masked{n} = Add(scores{n}, window)", count=3, tokens=150)

    def attention_steps(route):
        steps = steps_of(model, tmp_path, route)
        return sum(step["work"].startswith("attention") for step in steps)

    assert attention_steps("") == attention_steps("-attention:mask=stored") + 1


@pytest.mark.parametrize("tactic", ["wgmma_attention", "flash"])
@pytest.mark.parametrize("device", [pytest.param("cuda", id="gpu")], indirect=True)
def test_bits_follow_the_mask_of_each_run(device, tactic):
    model, inputs = layers_with("masked{n} = Add(scores{n}, window)", count=2, tokens=150)
    route = f"-build:effort=0 -tactic={tactic}"
    engine = dynotune.build(model, device=device, precision="fp16", route=route)
    for lengths in ([150, 131], [17, 0]):
        keep = np.arange(150) < np.reshape(lengths, (2, 1, 1, 1))
        assert_agrees(engine, model, inputs | {"keep": keep})


def test_a_test_of_the_scores_themselves_is_not_packed(tmp_path):
    clamped = """sum{n} = Add(scores{n}, table) low{n} = Less(sum{n}, none)
        masked{n} = Where(low{n}, lowest, sum{n})"""
    clamping, plain = (
        [step["work"] for step in steps_of(layers_with(each, tokens=150)[0], tmp_path)]
        for each in (clamped, "masked{n} = Add(scores{n}, table)")
    )
    assert clamping == plain
