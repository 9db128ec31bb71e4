"""Runs models through the ONNX Runtime provider, which must take each whole, as one engine.

Each folder has a model.onnx and an inputs.npz, as for check.py, and may have more inputs*.npz.
With CUDA_INJECTION64_PATH=build/lib/liblaunch_counter.so it also counts the launches of a run.
"""

import argparse
import ctypes
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime as ort
from check import BUILD, LIMITS, reference_outputs, relative_error

import onnx

Settings = dict[str, str]


def options_for(settings: Settings) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    devices = [each for each in ort.get_ep_devices() if each.ep_name.startswith("Dynotune")]
    options.add_provider_for_devices(devices[:1], settings)
    return options


def open_session(model: Path, settings: Settings) -> ort.InferenceSession:
    return ort.InferenceSession(model, options_for(settings), enable_fallback=0)


def precompiled(model: Path, settings: Settings) -> ort.InferenceSession:
    sample = model.with_name("inputs.npz")
    options = options_for({"samples": str(sample)} | settings)
    with tempfile.TemporaryDirectory() as folder:
        written = Path(folder) / "precompiled.onnx"
        ort.ModelCompiler(options, str(model)).compile_to_file(str(written))
        kinds = [node.op_type for node in onnx.load(written).graph.node]
        if kinds != ["EPContext"]:
            raise RuntimeError(f"the precompiled model has the nodes {kinds}")
        # With strict shapes a run fails rather than compile.
        open_session(written, {"strict_shapes": "1"}).run(None, dict(np.load(sample)))
        return open_session(written, {})


def tuned(model: Path, settings: Settings) -> ort.InferenceSession:
    return precompiled(model, {"trials": "2", "max_error": "rel_l2=1e-4"} | settings)


WAYS: dict[str, Callable[[Path, Settings], ort.InferenceSession]] = {
    "fresh": open_session,
    "precompiled": precompiled,
    "tuned": tuned,
}


def launches_of(run: Callable[[], object]) -> str:
    if "CUDA_INJECTION64_PATH" not in os.environ:
        return "not counted"
    counter = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"])
    graphs, plain = counter.counted_graph_launches(), counter.counted_plain_launches()
    run()
    graphs = counter.counted_graph_launches() - graphs
    return f"{graphs} graph, {counter.counted_plain_launches() - plain} plain"


def check(folder: Path, way: str, settings: Settings, limit: float) -> bool:
    start = time.monotonic()
    errors: list[float] = []
    try:
        session = WAYS[way](folder / "model.onnx", settings)
        for file in sorted(folder.glob("inputs*.npz")):
            inputs = dict(np.load(file))
            expected = reference_outputs(folder, file.name)
            results = session.run(list(expected), inputs)
            errors += map(relative_error, results, expected.values())
        launches = launches_of(lambda: session.run(None, inputs))
    except Exception as error:  # ONNX Runtime's have no base of their own.
        print(f"| {folder.name} | {way} | {error} | | | FAILED |", flush=True)
        return False
    passes = max(errors) <= limit
    cells = [folder.name, way, f"{max(errors):.1e}", launches, f"{time.monotonic() - start:.0f}"]
    print("|", " | ".join(cells), "| ok |" if passes else "| FAILED |", flush=True)
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--option", action="append", default=[], help="the provider's: NAME=VALUE")
    parser.add_argument("--limit", type=float, default=LIMITS["float32"])
    args = parser.parse_args()
    settings = dict(each.split("=", 1) for each in args.option)
    ort.register_execution_provider_library("dynotune", str(BUILD / "lib/libdynotune_ort.so"))
    print("| Model | Session | Relative L2 error | Launches of a run | Seconds | |")
    print("|---|---|---|---|---|---|")
    results = [check(each, way, settings, args.limit) for each in args.folders for way in args.ways]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
