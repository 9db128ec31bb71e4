"""Times long attention in fp16 beside cuDNN's, through PyTorch, on this machine's GPU.

usage: python run.py WORK [--route ROUTE]

Both sides replay a CUDA graph. The error is against PyTorch in fp32.
"""

import argparse
import itertools
import statistics
import sys
from pathlib import Path

import numpy as np
import onnx.parser
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import onnx

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "zoo"))
from cases import dynotune  # type: ignore[import-not-found]

# Batch, heads, tokens and depth, and whether it is causal.
SHAPES = [
    ([1, 12, 1500, 64], False),
    ([2, 8, 4096, 40], False),
    ([1, 24, 4096, 128], False),
    ([1, 16, 2048, 128], True),
    ([1, 32, 8192, 128], True),
]
RUNS = 200


def write_case(stem: Path, tensors: list[torch.Tensor], is_causal: bool) -> list[str]:
    """Returns the arguments of `dynotune bench`."""
    spec = f"float16{list(tensors[0].shape)}"
    model = onnx.parser.parse_model(
        f"""<ir_version: 11, opset_import: ["" : 23]> g ({spec} q, {spec} k, {spec} v) => ({spec} y)
        {{ y = Attention<is_causal = {int(is_causal)}>(q, k, v) }}"""
    )
    onnx.save(model, f"{stem}.onnx")
    q, k, v = (each.cpu().numpy() for each in tensors)
    np.savez(f"{stem}.inputs.npz", q=q, k=k, v=v)
    exact = scaled_dot_product_attention(*(each.float() for each in tensors), is_causal=is_causal)
    np.savez(f"{stem}.outputs.npz", y=exact.half().cpu().numpy())
    return [f"{stem}.onnx", f"--inputs={stem}.inputs.npz", f"--reference={stem}.outputs.npz"]


def cudnn_ms(tensors: list[torch.Tensor], is_causal: bool) -> float:
    """As `dynotune bench` times: the median of runs back to back, after a quarter as many."""
    graph = torch.cuda.CUDAGraph()
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        scaled_dot_product_attention(*tensors, is_causal=is_causal)
        with torch.cuda.graph(graph):
            scaled_dot_product_attention(*tensors, is_causal=is_causal)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(RUNS + RUNS // 4)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(events[-RUNS:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--route", default="")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    print("| Batch x heads x tokens x depth | cuDNN, us | Dynotune, us | Speed | `rel_l2` |")
    print("|---" * 5 + "|")
    for shape, is_causal in SHAPES:
        name = "x".join(map(str, shape))
        tensors = [torch.randn(shape, device="cuda").half() for _ in range(3)]
        case = write_case(args.work / name, tensors, is_causal)
        theirs = cudnn_ms(tensors, is_causal)
        report = dynotune("bench", *case, "--precision=fp16", "--route", args.route)
        ours = report["latency_ms"]
        print(
            f"| {name}{', causal' * is_causal} | {theirs * 1e3:.1f} | {ours * 1e3:.1f} "
            f"| {theirs / ours:.2f}x | {report['error']:.1e} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
