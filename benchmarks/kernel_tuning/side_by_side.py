"""Tunes one example with Dynotune and with Kernel Tuner: same configurations, launches and checks.

Every compiler cache starts empty. Dynotune is timed as a whole process; Kernel Tuner from after its
imports, the arguments and the expected answer, with the device already open. Each then runs again,
which shows how far a tuner's timings are from its own.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/kernels"
LAUNCHES = 7
CACHES = ["CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "DYNOTUNE_CACHE_DIR", "POCL_CACHE_DIR"]
SUBSPACES = {
    "gemm": {
        "block_size_x": [16],
        "block_size_y": [8, 16],
        "tile_size_x": [4, 8],
        "tile_size_y": [4, 8],
        "tile_size_k": [16, 32],
        "loop_unroll_factor_k": [0, 8],
    },
    "convolution": {
        "block_size_x": [32],
        "block_size_y": [4],
        "tile_size_x": [1, 2],
        "tile_size_y": [1, 2],
        "loop_unroll_factor_rows": [5],
    },
}

Timings = dict[str, float]


def key_of(configuration: dict[str, Any], parameters: dict[str, Any]) -> str:
    return " ".join(f"{name}={configuration[name]}" for name in parameters)


def use_empty_caches(folder: Path) -> None:
    for name in [*CACHES, "XDG_CACHE_HOME"]:
        os.environ[name] = tempfile.mkdtemp(dir=folder)


def arguments_and_answer(example: str, problem: dict[str, Any]) -> tuple[list[Any], Any, list[int]]:
    def normal(side: int) -> Any:
        return random.standard_normal((side, side), dtype=np.float32)

    random = np.random.default_rng(0)
    if example == "gemm":
        n = problem["Dynotune"]["Constants"]["N"]
        a, b = normal(n), normal(n)
        return [np.zeros_like(a), a, b, np.int32(n)], a @ b, [n, n]
    image, weights = normal(1028), normal(5)
    windows = np.lib.stride_tricks.sliding_window_view(image, weights.shape)
    answer = np.einsum("yxij,ij->yx", windows, weights)
    return [np.zeros_like(answer), image, weights], answer, [1024, 1024]


def run_kernel_tuner(
    example: str, problem: dict[str, Any], parameters: dict[str, Any], backend: str
) -> tuple[Timings, float]:
    import kernel_tuner

    kernel = problem["KernelSpecification"]
    is_cuda = kernel["Language"] == "CUDA"
    if is_cuda and backend == "cupy":
        import cupy

        cupy.cuda.runtime.free(0)
    arguments, answer, size = arguments_and_answer(example, problem)
    start = time.perf_counter()
    results, _ = kernel_tuner.tune_kernel(
        kernel["KernelName"],
        Path(kernel["KernelFile"]).read_text(),
        size,
        arguments,
        parameters,
        grid_div_x=kernel["GridDivX"],
        grid_div_y=kernel["GridDivY"],
        restrictions=[entry["Expression"] for entry in problem["ConfigurationSpace"]["Conditions"]],
        answer=[answer] + [None] * (len(arguments) - 1),
        atol=1e-2,
        lang=backend if is_cuda else "OpenCL",
        compiler_options=["-std=c++17"] if is_cuda else [],
        iterations=LAUNCHES,
        quiet=True,
    )
    seconds = time.perf_counter() - start
    return {key_of(result, parameters): result["time"] for result in results}, seconds


def hide_launch_latency() -> None:
    """Keeps Kernel Tuner's stream busy until Python has queued the launch, as Dynotune does.

    Otherwise its start event runs at once, and the span includes the call from Python.
    """
    import cupy
    from kernel_tuner.backends.cupy import CupyFunctions

    source = "for (long long start = clock64(); clock64() - start < 500000;);"
    wait = cupy.RawKernel(f'extern "C" __global__ void wait() {{ {source} }}', "wait")
    record = CupyFunctions.start_event

    def start_event(backend: Any) -> None:
        wait((1,), (1,), (), stream=backend.stream)
        record(backend)

    CupyFunctions.start_event = start_event


def run_dynotune(build: Path, path: Path, parameters: dict[str, Any]) -> tuple[Timings, float]:
    t4 = path.with_name("results.json")
    command = [str(build / "bin/dynotune"), "kernel", str(path), "--results", str(t4)]
    start = time.perf_counter()
    subprocess.run(
        [*command, "--strategy", "exhaustive", "--launches", str(LAUNCHES)],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    seconds = time.perf_counter() - start
    document = json.loads(t4.read_text())
    require_t4_schema(document)
    return {
        key_of(result["configuration"], parameters): result["measurements"][0]["value"]
        for result in document["results"]
    }, seconds


def require_t4_schema(document: dict[str, Any]) -> None:
    import jsonschema
    from kernel_tuner.file_utils import output_file_schema

    jsonschema.validate(document, output_file_schema("results")[1])


def describe_ratios(title: str, first: Timings, second: Timings) -> None:
    ratios = sorted(first[key] / second[key] for key in first)
    gap = statistics.median(first[key] - second[key] for key in first)
    print(
        f"{title}: median {statistics.median(ratios):.4f}, from {ratios[0]:.4f} to "
        f"{ratios[-1]:.4f}; median difference {gap * 1e3:+.1f} us"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", choices=SUBSPACES)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--backend", choices=["cupy", "nvcuda"], default="cupy")
    parser.add_argument("--size", type=int, help="the GEMM's side, instead of the example's")
    args = parser.parse_args()

    problem = json.loads((EXAMPLES / f"{args.example}.t1.json").read_text())
    if args.size:
        problem["Dynotune"]["Constants"]["N"] = args.size
    kernel = problem["KernelSpecification"]
    kernel["KernelFile"] = str(EXAMPLES / kernel["KernelFile"])
    parameters = {}
    for entry in problem["ConfigurationSpace"]["TuningParameters"]:
        values = SUBSPACES[args.example].get(entry["Name"]) or json.loads(entry["Values"])
        parameters[entry["Name"]] = values
        entry["Values"] = str(values)

    with tempfile.TemporaryDirectory() as name:
        first, second = (Path(tempfile.mkdtemp(dir=name)) / "problem.json" for _ in range(2))
        for path in (first, second):
            path.write_text(json.dumps(problem))
        use_empty_caches(Path(name))
        ours, our_seconds = run_dynotune(args.build, first, parameters)
        ours_again, _ = run_dynotune(args.build, second, parameters)
        use_empty_caches(Path(name))
        theirs, their_seconds = run_kernel_tuner(args.example, problem, parameters, args.backend)
        theirs_again, _ = run_kernel_tuner(args.example, problem, parameters, args.backend)

        if ours.keys() != theirs.keys():
            raise SystemExit(f"the configurations differ: {ours.keys() ^ theirs.keys()}")
        print(f"{len(ours)} configurations, {LAUNCHES} timed launches each, {os.cpu_count()} cores")
        print(f"Kernel Tuner {version('kernel-tuner')}: {their_seconds:.1f} s")
        print(f"Dynotune: {our_seconds:.1f} s, {their_seconds / our_seconds:.1f}x sooner")
        describe_ratios("Dynotune's kernel times over Kernel Tuner's", ours, theirs)
        describe_ratios("Dynotune's over its own", ours, ours_again)
        describe_ratios("Kernel Tuner's over its own", theirs, theirs_again)
        if kernel["Language"] == "CUDA" and args.backend == "cupy":
            hide_launch_latency()
            held, _ = run_kernel_tuner(args.example, problem, parameters, args.backend)
            describe_ratios("Dynotune's over Kernel Tuner's without its launch latency", ours, held)
        for tuner, timings in (("Kernel Tuner", theirs), ("Dynotune", ours)):
            best = min(timings, key=timings.__getitem__)
            print(f"{tuner}'s best: {timings[best]:.4f} ms, {best}")


if __name__ == "__main__":
    main()
