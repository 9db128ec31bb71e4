"""What the ONNX Runtime provider adds to a synchronised C++ call, and the launches of the provider
and of dynotune-exec as CUPTI counts them. It needs a GPU, onnx and onnxruntime.
"""

import argparse
import ctypes
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

import onnx
from onnx import TensorProto, helper, numpy_helper

SHAPE = (8, 256)
WEIGHT = (np.random.default_rng(0).standard_normal((256, 256)) / 16).astype(np.float32)
INPUTS = np.random.default_rng(1).standard_normal((5, *SHAPE)).astype(np.float32)
ROUTE = "-precision=fp16 -library:cublaslt=off -library:cudnn=off -build:effort=0"
NVIDIA = 0x10DE
PRECOMPILED = ("embedded.onnx", "beside.onnx")


def write_model(path: Path, middle: str) -> None:
    """Two layers: so small that the time of a call is nearly all overhead."""
    domain = "ai.onnx.ml" if middle == "Scaler" else ""
    scaling: dict[str, Any] = {"offset": [0.0], "scale": [2.0]} if domain else {}
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node(middle, ["product"], ["hidden"], domain=domain, **scaling),
        helper.make_node("MatMul", ["hidden", "w"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE) for name in "xy")
    graph = helper.make_graph(nodes, "layers", [x], [y], [numpy_helper.from_array(WEIGHT, "w")])
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("ai.onnx.ml", 3)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)


def options(**ours: str) -> ort.SessionOptions:
    settings = ort.SessionOptions()
    devices = [each for each in ort.get_ep_devices() if each.ep_name.startswith("Dynotune")]
    settings.add_provider_for_devices(devices[:1], ours)
    return settings


def open_session(path: Path, **ours: str) -> ort.InferenceSession:
    return ort.InferenceSession(path, options(**ours), enable_fallback=0)


def bind(session: ort.InferenceSession) -> tuple[ort.IOBinding, ort.OrtValue, ort.OrtValue]:
    x, y = (ort.OrtValue.ortvalue_from_numpy(INPUTS[0], "gpu", 0, NVIDIA) for _ in "xy")
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    return binding, x, y


def verdict(holds: bool, text: str) -> bool:
    print("ok    " if holds else "FAILED", text, flush=True)
    return holds


def five_runs(name: str, session: ort.InferenceSession, engines: int = 1) -> bool:
    counter = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"])
    binding, x, y = bind(session)

    def run_bound(values: np.ndarray) -> np.ndarray:
        x.update_inplace(values)
        session.run_with_iobinding(binding)
        return y.numpy()

    forms: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "host arrays": lambda values: session.run(None, {"x": values})[0],
        "IOBinding": run_bound,
    }
    hidden = np.maximum(INPUTS @ WEIGHT, 0) if engines == 1 else 2 * INPUTS @ WEIGHT
    passed = True
    for form, run in forms.items():
        graphs, plain = counter.counted_graph_launches(), counter.counted_plain_launches()
        results = np.stack([run(values) for values in INPUTS])
        graphs = counter.counted_graph_launches() - graphs
        plain = counter.counted_plain_launches() - plain
        error = np.linalg.norm(results - hidden @ WEIGHT) / np.linalg.norm(hidden @ WEIGHT)
        passed &= verdict(
            (graphs, plain) == (5 * engines, 0) and bool(error < 1e-2),
            f"{name}, {form}: 5 runs, {graphs} graph launches, {plain} plain, rel_l2 {error:.1e}",
        )
    return passed


def count_provider(folder: Path) -> bool:
    passed = [five_runs(name, open_session(folder / name)) for name in PRECOMPILED]
    compiled = "libnvrtc" in Path("/proc/self/maps").read_text()
    compiled |= any(path.is_file() for path in Path(os.environ["DYNOTUNE_CACHE_DIR"]).rglob("*"))
    passed.append(verdict(not compiled, "EPContext loads no NVRTC and leaves an empty cache empty"))
    model = folder / "model.onnx"
    passed.append(five_runs("engine file", open_session(model, engine=str(folder / "engine"))))
    passed.append(five_runs("fresh", open_session(model, route=ROUTE)))
    split = open_session(folder / "split.onnx", route=ROUTE)
    # The second part learns its shapes in the first run, and packs its weights then.
    split.run(None, {"x": INPUTS[0]})
    passed.append(five_runs("two engines", split, 2))
    return all(passed)


def count_exec(build: Path, folder: Path, environment: dict[str, str]) -> bool:
    INPUTS[0].tofile(folder / "x")
    (np.maximum(INPUTS[0] @ WEIGHT, 0) @ WEIGHT).tofile(folder / "y")
    load: list[str | Path] = [build / "bin/dynotune-exec", "--loadEngine=engine"]
    load += ["--warmUp=0", "--duration=0", "--iterations=5", "--loadInputs=x:x"]
    result = subprocess.run(load, cwd=folder, env=environment, capture_output=True, text=True)
    passed = verdict(
        bool(re.search("CUPTI: 5 graph launches.* 0 after", result.stderr)),
        f"dynotune-exec --loadEngine, 5 runs: {result.stderr.strip()}",
    )
    load += ["--loadRefOutputs=y:y", "--accuracyAlgorithm=rel_l2", "--accuracyThreshold=1e-2"]
    load += ["--includeDataTransfers", "--infStreams=2", "--noSpinWait", "--dumpProfile"]
    for more in ([], ["--noCudaGraph"]):
        result = subprocess.run([*load, *more], cwd=folder, capture_output=True, text=True)
        lines = re.findall(r"(?:Launches|Accuracy loss|H2D Latency: min)[^,\n]*", result.stdout)
        passed &= verdict(result.returncode == 0, f"dynotune-exec {more}: {lines} {result.stderr}")
    return passed


def time_calls(build: Path, folder: Path) -> bool:
    report = json.loads(subprocess.check_output([build / "bin/bench_call", folder / "engine"]))
    session = open_session(folder / "model.onnx", engine=str(folder / "engine"))
    binding, *_tensors = bind(session)
    times = []
    for _ in range(3000):
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(time.perf_counter() - start)
    median, baseline = 1e6 * statistics.median(times), report["microseconds"]
    return verdict(
        median - baseline < 25,
        f"median of 3000 calls: C++ {baseline:.1f} us, provider from Python {median:.1f} us",
    )


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with bin/ and lib/")
    parser.add_argument("--count", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    build = args.build.resolve()
    ort.register_execution_provider_library("dynotune", str(build / "lib/libdynotune_ort.so"))
    if args.count:
        return count_provider(args.count)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_model(folder / "model.onnx", "Relu")
        write_model(folder / "split.onnx", "Scaler")
        flags = ["--onnx=model.onnx", f"--setBuildRoute={ROUTE}", "--saveEngine=engine"]
        command = [build / "bin/dynotune-exec", *flags, "--skipInference"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        for name in PRECOMPILED:
            ort.ModelCompiler(
                options(route=ROUTE),
                str(folder / "model.onnx"),
                embed_compiled_data_into_model=name == "embedded.onnx",
            ).compile_to_file(str(folder / name))
        passed = time_calls(build, folder)
        # CUPTI slows every call, so it counts in other processes.
        environment = os.environ | {
            "CUDA_INJECTION64_PATH": str(build / "lib/liblaunch_counter.so"),
            "DYNOTUNE_CACHE_DIR": str(folder / "cache"),
        }
        counting = [sys.executable, __file__, str(build), "--count", temporary]
        passed &= subprocess.run(counting, env=environment).returncode == 0
        return count_exec(build, folder, environment) and passed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
