"""Times an engine that was built with no GPU beside one built on it, then retimes and refits it.

usage: python run.py MODEL.onnx INPUTS.npz [--target sm_90]

With CUDA_INJECTION64_PATH set as for benchmarks/models/provider.py, the provider's launches are
counted too.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import dynotune
import numpy as np
import onnxruntime as ort

import onnx
from onnx import numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "models"))
from check import BUILD, relative_error
from provider import launches_of, open_session, options_for


def command(*words: str | Path, **environment: str) -> dict[str, Any]:
    plain = {name: value for name, value in os.environ.items() if "INJECTION" not in name}
    line = [BUILD / "bin/dynotune", *words, "--json"]
    return json.loads(subprocess.check_output(line, env=plain | environment))


def compiled_kernels(cache: Path) -> int:
    return len(list(cache.rglob("*.bin")))


def compare_speeds(model: Path, inputs: Path, shipped: Path, work: Path) -> None:
    local, empty = work / "local.engine", work / "empty"
    command("build", model, "-o", local, "--precision=fp16", "--inputs", inputs, "--no-check")

    def report(name: str, **environment: str) -> None:
        ours = command("bench", shipped, "--inputs", inputs, **environment)
        best = command("bench", local, "--inputs", inputs)["latency_ms"]
        launches = (
            ours[kind] / ours["inferences"] for kind in ("graph_launches", "plain_launches")
        )
        print(f"{name}: {ours['latency_ms']:.4f} ms, {ours['latency_ms'] / best:.3f}x", end=" ")
        print("of one built here; {:g} graph and {:g} plain launches".format(*launches))

    report("as shipped", DYNOTUNE_CACHE_DIR=str(empty))
    print(f"kernels compiled to load it: {compiled_kernels(empty)}")
    command("retime", shipped, DYNOTUNE_CACHE_DIR=str(empty))
    report("retimed", DYNOTUNE_CACHE_DIR=str(empty))


def run_precompiled(model: Path, inputs: dict[str, Any], shipped: Path, work: Path) -> None:
    ort.register_execution_provider_library("dynotune", str(BUILD / "lib/libdynotune_ort.so"))
    written = work / "precompiled.onnx"
    before = compiled_kernels(work / "own")
    compiler = ort.ModelCompiler(options_for({"engine": str(shipped)}), str(model))
    compiler.compile_to_file(str(written))
    session = open_session(written, {"strict_shapes": "1"})
    (expected,) = dynotune.load(shipped).run(inputs).values()
    error = relative_error(session.run(None, inputs)[0], expected)
    print(f"precompiled: {launches_of(lambda: session.run(None, inputs))} launches,", end=" ")
    print(f"{compiled_kernels(work / 'own') - before} compiled, {error:.1e} from the engine")


def time_refit(model: Path, inputs: dict[str, Any], shipped: Path, work: Path) -> None:
    changed, path = onnx.load(model), work / "changed.onnx"
    for weight in changed.graph.initializer:
        values = numpy_helper.to_array(weight)
        if values.dtype == np.float32 and values.size > 64:
            weight.raw_data = (values * np.float32(1.05)).tobytes()
    onnx.save(changed, path, save_as_external_data=True)
    engine = dynotune.load(shipped)
    (old,) = engine.run(inputs).values()
    start = time.perf_counter()
    engine.refit(path)
    swapped = time.perf_counter()
    (new,) = engine.run(inputs).values()
    print(
        f"refit: {swapped - start:.2f} s, next run {time.perf_counter() - swapped:.2f} s;", end=" "
    )
    fresh = dynotune.build(path, precision="fp16", inputs=inputs, route="-build:effort=0")
    (expected,) = fresh.run(inputs).values()
    print(f"{relative_error(new, expected):.1e} from a fresh build,", end=" ")
    print(f"{relative_error(old, expected):.1e} before")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("--target", default="sm_90")
    parser.add_argument("--only-speed", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work, shipped = Path(folder), Path(folder) / "shipped.engine"
        flags = ["--precision=fp16", "--inputs", args.inputs, "--target", args.target]
        command("build", args.model, "-o", shipped, *flags, "--no-check", CUDA_VISIBLE_DEVICES="")
        compare_speeds(args.model, args.inputs, shipped, work)
        if args.only_speed:
            return
        os.environ["DYNOTUNE_CACHE_DIR"] = str(work / "own")
        inputs = dict(np.load(args.inputs))
        run_precompiled(args.model, inputs, shipped, work)
        time_refit(args.model, inputs, shipped, work)


if __name__ == "__main__":
    main()
