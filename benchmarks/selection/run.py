"""Times NonMaxSuppression and sorts beside ONNX Runtime on the CPU.

usage: PYTHONPATH=build/python python run.py [--device cpu] [--one-thread] [--profile]

The first time is from NumPy arrays to NumPy arrays. The second is `dynotune bench`'s, which on a
GPU leaves out the copies.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dynotune
import numpy as np
import onnxruntime

from onnx import parser

Case = tuple[str, str, dict[str, np.ndarray]]
HEADER = '<ir_version: 9, opset_import: ["" : 19]> g '


def suppression(least: float, most: int = 100) -> str:
    return f"""(float[1,8400,4] boxes, float[1,80,8400] scores) => (y)
        <int64 most = {{{most}}}, float overlap = {{0.5}}, float least = {{{least:.2f}}}>
        {{ y = NonMaxSuppression(boxes, scores, most, overlap, least) }}"""


def cases() -> Iterator[Case]:
    random = np.random.default_rng(0)
    corners = random.uniform(0, 600, (1, 8400, 2))
    boxes = np.concatenate([corners, corners + random.uniform(10, 200, corners.shape)], -1)
    scores = random.random((1, 80, 8400), np.float32)
    for least in (0.0, 0.25, 0.99):
        yield (
            f"NMS, 80 classes by 8,400 boxes, 100 kept, scores above {least}",
            suppression(least),
            {"boxes": boxes.astype(np.float32), "scores": scores},
        )
    crowd = np.concatenate([corners / 20, corners / 20 + boxes[..., 2:] - corners], -1)
    yield (
        "The same with every box in one crowd, scores above 0",
        suppression(0),
        {"boxes": crowd.astype(np.float32), "scores": scores},
    )
    yield (
        "The same with no limit on the boxes kept, scores above 0.99",
        suppression(0.99, 2**63 - 1),
        {"boxes": crowd.astype(np.float32), "scores": scores},
    )
    for count in (50_000, 300):
        yield (
            f"The largest {count:,} of 50,000",
            f"(float[50000] x) => (y) <int64[1] k = {{{count}}}> {{ values, y = TopK(x, k) }}",
            {"x": random.random(50_000, np.float32)},
        )


def milliseconds(run: Callable[[], object], clock: Callable[[], float]) -> float:
    return 1e3 * statistics.median(timeit.repeat(run, timer=clock, number=1, repeat=21))


def bench(model: bytes, inputs: dict[str, Any], device: str, route: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path, arrays = Path(folder, "model.onnx"), Path(folder, "inputs.npz")
        path.write_bytes(model)
        np.savez(arrays, **inputs)
        flags = [
            "--inputs",
            str(arrays),
            "--device",
            device,
            "--route",
            route,
            "--profile",
            "--json",
        ]
        command = [sys.executable, "-m", "dynotune", "bench", str(path), *flags]
        return json.loads(subprocess.check_output(command))


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--device", default="cpu")
    arguments.add_argument("--one-thread", action="store_true", help="and count processor time")
    arguments.add_argument("--profile", action="store_true", help="also list every step")
    flags = arguments.parse_args()
    clock = time.process_time if flags.one_thread else time.perf_counter
    route = "-cpu:threads=1" if flags.one_thread else ""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if flags.one_thread else 0
    print("| Case | Dynotune (ms) | `bench` (ms) | ONNX Runtime (ms) |\n|---|---|---|---|")
    wrong = []
    for name, text, inputs in cases():
        model = parser.parse_model(HEADER + text).SerializeToString()
        ours = partial(dynotune.build(model, device=flags.device, route=route).run, inputs)
        own_time = milliseconds(ours, clock)
        report = bench(model, inputs, flags.device, route)
        theirs = partial(onnxruntime.InferenceSession(model, options).run, None, inputs)
        if not np.array_equal(ours()["y"], theirs()[0]):
            wrong.append(name)
        their_time = milliseconds(theirs, clock)
        print(f"| {name} | {own_time:.2f} | {report['latency_ms']:.3f} | {their_time:.2f} |")
        for step in report["steps"] if flags.profile else []:
            print(f"| {step['work']}, {step['tactic']} | | {step['milliseconds']:.3f} | |")
        sys.stdout.flush()
    if wrong:
        sys.exit(f"results differ from ONNX Runtime's: {wrong}")


if __name__ == "__main__":
    main()
