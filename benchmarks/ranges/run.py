"""Times one engine for a range of shapes beside exact plans, in fp16, on this machine's GPU.

usage: python run.py FOLDER [--timed N] [--untimed N] [--only untimed|timed|measure]

FOLDER is one that workloads.py wrote, and is named after its case. The first requests get exact
plans: untimed ones as a new shape would, with the likeliest tactics, and timed ones from a default
build, as the range's is.
"""

import argparse
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from workloads import WORKLOADS

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "bin/dynotune" if (ROOT / "bin").exists() else ROOT / "build/bin/dynotune"
BUILDERS = 6
UNTIMED = "--route=-build:effort=0"


def dynotune(*arguments: str | Path, cold: bool = False) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | ({"DYNOTUNE_CACHE_DIR": empty} if cold else {})
        output = subprocess.check_output([PROGRAM, *arguments, "--json"], env=environment)
    report: dict[str, Any] = json.loads(output)
    return report


def inputs(files: list[Path]) -> list[str | Path]:
    return [word for file in files for word in ("--inputs", file)]


def working_bytes(engine: Path) -> int:
    return int(max(plan["arena_bytes"] for plan in dynotune("inspect", engine)["plans"]))


def shares(folder: Path, kind: str, requests: list[Path]) -> dict[Path, list[Path]]:
    """The requests of each engine of exact plans. Several engines compile side by side."""
    count = min(BUILDERS, len(requests))
    return {folder / f"{kind}{k}.engine": requests[k::count] for k in range(count)}


def build(folder: Path, engine: Path, *flags: str | Path, cold: bool = False) -> dict[str, Any]:
    model = folder / "model.onnx"
    return dynotune("build", model, "-o", engine, "--precision", "fp16", *flags, cold=cold)


def build_exact(folder: Path, engines: dict[Path, list[Path]], *flags: str) -> None:
    def one(engine: Path) -> None:
        build(folder, engine, "--no-check", *flags, *inputs(engines[engine]))

    with ThreadPoolExecutor(BUILDERS) as pool:
        list(pool.map(one, engines))


def milliseconds(engine: Path, requests: list[Path]) -> list[float]:
    report = dynotune("bench", engine, *inputs(requests))
    return report["requests"]["milliseconds"] if len(requests) > 1 else [report["latency_ms"]]


def against_exact(engine: Path, exact_engines: dict[Path, list[Path]]) -> dict[str, float]:
    """Both sides serve the same few requests in a row, since a longer run lowers the clock."""
    exact, ranged = [], []
    for other, share in exact_engines.items():
        exact += milliseconds(other, share)
        ranged += milliseconds(engine, share)
    return {
        "requests": len(exact),
        "exact_ms": sum(exact),
        "ratio": sum(ranged) / sum(exact),
        "worst": np.divide(ranged, exact).max(),
    }


def worst_error(folder: Path, engine: Path, requests: list[Path]) -> float:
    """Against exact plans in fp32."""
    reference = folder / "reference"
    flags: list[str | Path] = [UNTIMED, "--outputs", reference]
    dynotune("run", folder / "model.onnx", *inputs(requests), *flags)
    pairs = [
        word
        for number, request in enumerate(requests)
        for word in ("--inputs", request, "--reference", reference / f"{number:04}.npz")
    ]
    return float(max(each["error"] for each in dynotune("run", engine, *pairs)["samples"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--timed", type=int, default=300)
    parser.add_argument("--untimed", type=int, default=300)
    parser.add_argument("--only", choices=["untimed", "timed", "measure"], help="one part")
    args = parser.parse_args()
    folder = args.folder
    axes = WORKLOADS[folder.name].axes.values()
    requests = sorted((folder / "requests").glob("*.npz"))
    engine, largest = folder / "range.engine", folder / "largest.engine"
    untimed = shares(folder, "untimed", requests[: args.untimed])
    timed = shares(folder, "timed", requests[: args.timed])

    if args.only in (None, "untimed"):
        build_exact(folder, untimed, UNTIMED)
    if args.only in (None, "timed"):
        ranges = [f"--dim={name}={low}..{high}" for name, low, high in axes]
        built = build(folder, engine, "--strict-shapes", *ranges, cold=True)
        print(json.dumps({key: built[key] for key in ("device", "plans", "seconds")}), flush=True)
        build(folder, largest, *[f"--dim={name}={high}" for name, _, high in axes])
        build_exact(folder, timed)
    if args.only in (None, "measure"):
        mix = dynotune("bench", engine, "--inputs", folder / "requests", cold=True)["requests"]
        del mix["milliseconds"]
        result = {
            "case": folder.name,
            "file_ratio": engine.stat().st_size / largest.stat().st_size,
            "memory_ratio": working_bytes(engine) / working_bytes(largest),
            "over_untimed": untimed and against_exact(engine, untimed),
            "over_timed": timed and against_exact(engine, timed),
            "rel_l2": worst_error(folder, engine, requests[:3]),
        }
        print(json.dumps(result | mix), flush=True)


if __name__ == "__main__":
    main()
