"""Compares Dynotune with ONNX Runtime on what export.py and optimise.py wrote, in a table."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

BUILD = Path(os.environ.get("DYNOTUNE_BUILD", Path(__file__).resolve().parents[2] / "build"))
LIMITS = {"float16": 3e-3, "float32": 1e-4}


def reference_outputs(folder: Path, inputs: str = "inputs.npz") -> dict[str, np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, dict(np.load(folder / inputs))), strict=True))


def relative_error(got: np.ndarray, expected: np.ndarray) -> float:
    if (got.shape, got.dtype) != (expected.shape, expected.dtype) or not np.isfinite(got).all():
        return np.inf
    wide = expected.astype(np.float64)
    return float(np.linalg.norm(got - wide) / (np.linalg.norm(wide) or 1))


def check(folder: Path, flags: list[str]) -> bool:
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        command = [str(BUILD / "bin/dynotune"), "run", str(folder / "model.onnx"), *flags]
        command += ["--inputs", str(folder / "inputs.npz"), "--outputs", file.name]
        start = time.monotonic()
        run = subprocess.run(command, capture_output=True, text=True)
        seconds = time.monotonic() - start
        if run.returncode:
            print(f"| {folder.name} | exit {run.returncode}: {run.stderr.strip()} | | FAILED |")
            return False
        outputs = dict(np.load(file.name))
    expected = reference_outputs(folder)
    error = max(relative_error(outputs[name], tensor) for name, tensor in expected.items())
    passes = error <= max(LIMITS.get(tensor.dtype.name, 0) for tensor in expected.values())
    print(f"| {folder.name} | {error:.1e} | {seconds:.0f} | {'ok' if passes else 'FAILED'} |")
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to dynotune run.")
    parser.add_argument("folders", type=Path, nargs="+", help="each with model.onnx and inputs.npz")
    args, flags = parser.parse_known_args()
    print("| Model | Relative L2 error, worst output | Build and run (s) | |\n|---|---|---|---|")
    results = [check(folder, flags) for folder in args.folders]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
