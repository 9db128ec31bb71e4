"""The streaming attention kernel, under masks as models spell them."""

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
