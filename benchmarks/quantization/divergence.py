"""How far a decoder's four-bit forms are from fp32, as the mean KL divergence of its next token.

usage: python divergence.py FLOAT_FOLDER INT4_FOLDER

The folders are smol_builder and smol_builder_int4 of benchmarks/decoding/export.py. Ours is made
from the first, in blocks of the second's size. Nothing rounds activations.
"""

import argparse
import json
from pathlib import Path

import dynotune
import numpy as np
import torch
import transformers
from real_models import Sample, texts

TOKENS = 256
PASSAGES = 8
ROUTE = "-build:effort=0 -quant:block=32"


def passages(folder: Path, file: str) -> list[Sample]:
    """Each starts from an empty cache."""
    decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    empty = np.zeros((1, decoder["num_key_value_heads"], 0, decoder["head_size"]), np.float32)
    caches = {
        f"past_key_values.{layer}.{kind}": empty
        for layer in range(decoder["num_hidden_layers"])
        for kind in ("key", "value")
    }
    tokeniser = transformers.AutoTokenizer.from_pretrained(folder)
    ids = np.array(tokeniser("\n\n".join(texts(file))).input_ids[: PASSAGES * TOKENS])
    return [
        {"input_ids": each, "attention_mask": np.ones_like(each)} | caches
        for each in ids.reshape(PASSAGES, 1, TOKENS)
    ]


def log_probabilities(engine: dynotune.Engine, samples: list[Sample]) -> torch.Tensor:
    logits = np.concatenate([engine.run(sample)["logits"][0] for sample in samples])
    return torch.from_numpy(logits).log_softmax(-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("floats", type=Path)
    parser.add_argument("int4", type=Path)
    args = parser.parse_args()
    calibration, held_out = passages(args.floats, "literature"), passages(args.floats, "fortunes")

    def build(folder: Path, route: str = "") -> dynotune.Engine:
        return dynotune.build(folder / "model.onnx", inputs=calibration, route=f"{ROUTE} {route}")

    exact = log_probabilities(build(args.floats), held_out)
    for name, folder, route in [
        ("the builder's int4", args.int4, ""),
        ("int4", args.floats, "-precision=int4"),
        ("int4, nearest", args.floats, "-precision=int4 -quant:weight_rounding=nearest"),
        ("int8_weights", args.floats, "-precision=int8_weights"),
    ]:
        own = log_probabilities(build(folder, route), held_out)
        divergence = (exact.exp() * (exact - own)).sum(-1).mean()
        print(json.dumps({"form": name, "kl": float(divergence)}), flush=True)


if __name__ == "__main__":
    main()
