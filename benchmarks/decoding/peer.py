"""Times torch.compile on one token of the same decoders, with the cache written in place.

usage: python peer.py 1b|135m [--cases 1x512 1x8192 8x512] [--int4] [--wait-for FILE]

A case is rows by tokens of past. The cache is just long enough, the weights are frozen, and a step
is one CUDA graph. `loop_ms` is the mean of 256 greedy tokens from Python, which replays that graph
and feeds its argmax back; the cache does not grow meanwhile, which favours the peer.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from decoders import SIZES, Sizes
from torch import Tensor, nn
from torch._inductor import config
from torch.nn import functional

TOKENS = 256
BLOCK = 32


class Int4Linear(nn.Module):
    """PyTorch's own kernel for four-bit weights in blocks, which takes only bfloat16."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        codes = torch.randint(256, (outputs, inputs // 2), dtype=torch.uint8)
        self.codes = nn.Buffer(torch.ops.aten._convert_weight_to_int4pack(codes, 8))
        self.scales_and_zeros = nn.Buffer(torch.randn(inputs // BLOCK, outputs, 2) / inputs)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = torch.ops.aten._weight_int4pack_mm(x, self.codes, BLOCK, self.scales_and_zeros)
        return y


def with_int4_weights(module: nn.Module) -> nn.Module:
    if isinstance(module, nn.Linear):
        return Int4Linear(module.in_features, module.out_features)
    for name, child in module.named_children():
        setattr(module, name, with_int4_weights(child))
    return module


class Layer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.norms = nn.ModuleList(nn.RMSNorm(sizes.width, 1e-5) for _ in range(2))
        self.heads = nn.Linear(sizes.width, sizes.width + 2 * sizes.key_heads * sizes.depth, False)
        self.out = nn.Linear(sizes.width, sizes.width, False)
        self.up = nn.Linear(sizes.width, 2 * sizes.hidden, False)
        self.down = nn.Linear(sizes.hidden, sizes.width, False)

    def forward(
        self, x: Tensor, keys: Tensor, values: Tensor, place: Tensor, turn: Tensor
    ) -> Tensor:
        sizes = self.sizes
        heads = self.heads(self.norms[0](x)).view(len(x), -1, 1, sizes.depth)
        query, key, value = heads.split([sizes.heads, sizes.key_heads, sizes.key_heads], 1)

        def rotated(head: Tensor) -> Tensor:
            low, high = head.chunk(2, -1)
            return torch.cat([low * turn[0] - high * turn[1], high * turn[0] + low * turn[1]], -1)

        keys.index_copy_(2, place, rotated(key))
        values.index_copy_(2, place, value)
        mixed = functional.scaled_dot_product_attention(
            rotated(query), keys, values, enable_gqa=True
        )
        x = x + self.out(mixed.reshape(x.shape))
        gate, up = self.up(self.norms[1](x)).chunk(2, -1)
        result: Tensor = x + self.down(functional.silu(gate) * up)
        return result


class Step(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.table = nn.Embedding(sizes.vocabulary, sizes.width)
        self.turns = nn.Parameter(torch.rand(8193, 2, sizes.depth // 2))
        self.layers = nn.ModuleList(Layer(sizes) for _ in range(sizes.layers))
        self.head = nn.Sequential(
            nn.RMSNorm(sizes.width, 1e-5), nn.Linear(sizes.width, sizes.vocabulary, False)
        )

    def forward(self, ids: Tensor, place: Tensor, caches: list[Tensor]) -> Tensor:
        x = self.table(ids)
        for k, layer in enumerate(self.layers):
            x = layer(x, caches[2 * k], caches[2 * k + 1], place, self.turns[place][0])
        logits: Tensor = self.head(x)
        return logits


def milliseconds(run: Callable[[], object]) -> float:
    """The mean of the second of two rounds."""
    for _ in range(2):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(TOKENS):
            run()
        torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3 / TOKENS


def next_token(graph: torch.cuda.CUDAGraph, ids: Tensor, logits: Tensor) -> None:
    graph.replay()
    torch.argmax(logits, -1, out=ids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", choices=SIZES)
    parser.add_argument("--cases", nargs="+", default=["1x512"])
    parser.add_argument("--int4", action="store_true")
    parser.add_argument("--wait-for", type=Path, help="compile now, and time once this file exists")
    args = parser.parse_args()
    sizes = SIZES[args.sizes]
    torch.set_grad_enabled(False)
    torch.set_default_device("cuda")
    torch.set_default_dtype(torch.bfloat16 if args.int4 else torch.float16)
    config.freezing = True
    model = with_int4_weights(Step(sizes)) if args.int4 else Step(sizes)
    step = torch.compile(model.eval(), dynamic=False)
    graphs = {}
    for case in args.cases:
        rows, past = map(int, case.split("x"))
        shape = (rows, sizes.key_heads, past + 1, sizes.depth)
        inputs = (
            torch.arange(rows),
            torch.tensor([past]),
            [torch.randn(shape) for _ in range(2 * sizes.layers)],
        )
        with torch.cuda.stream(torch.cuda.Stream()):
            step(*inputs)
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            graphs[case] = graph, inputs, step(*inputs)
    print("compiled", flush=True)
    while args.wait_for and not args.wait_for.exists():
        time.sleep(0.1)
    for case, (graph, inputs, logits) in graphs.items():
        result = {"sizes": args.sizes, "int4": args.int4, "case": case}
        result["peer_ms"] = milliseconds(graph.replay)
        result["loop_ms"] = milliseconds(partial(next_token, graph, inputs[0], logits))
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
