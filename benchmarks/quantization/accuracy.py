"""Compares the error of int8 with that of ONNX Runtime's quantisers, on real models and inputs.

usage: python accuracy.py WORK MODEL... [--routes ROUTE...] [--no-peer]

Both sides round the same layers, those with weights, and calibrate on the same samples. The error
is rel_l2 against fp32 over all the held-out samples. ONNX Runtime's static files round only the
inputs of those layers, as we do, and run in floats, where its integer kernels would saturate on a
processor without VNNI.
"""

import argparse
import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import dynotune
import numpy as np
import onnxruntime
from onnxruntime import quantization
from real_models import MODELS, Sample, write

import onnx

LAYERS = ["Conv", "Gemm", "MatMul"]


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: list[Sample]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Sample | None:
        return next(self.samples, None)


def read_samples(folder: Path) -> list[Sample]:
    return [dict(np.load(file)) for file in sorted(folder.glob("*.npz"))]


def runner(model: Path) -> Callable[[Sample], np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    return lambda sample: session.run(None, sample)[0]


def peer_files(model: Path, calibration: list[Sample]) -> Iterator[tuple[str, Path]]:
    graph = onnx.load(model).graph
    weights = {each.name for each in graph.initializer}
    layers = [
        node.name for node in graph.node if node.op_type in LAYERS and node.input[1] in weights
    ]
    target = model.with_name("peer.onnx")
    methods = quantization.CalibrationMethod
    for method in (methods.MinMax, methods.Percentile, methods.Entropy):
        quantization.quantize_static(
            model,
            target,
            Reader(calibration),
            op_types_to_quantize=LAYERS,
            nodes_to_quantize=layers,
            per_channel=True,
            calibrate_method=method,
            extra_options={"OpTypesToExcludeOutputQuantization": LAYERS},
        )
        yield f"static, {method.name}", target
    quantization.quantize_dynamic(
        model,
        target,
        nodes_to_quantize=layers,
        per_channel=True,
        weight_type=quantization.QuantType.QUInt8,
    )
    yield "dynamic", target


def compare(folder: Path, routes: list[str], has_peer: bool) -> dict[str, float]:
    model = folder / "model.onnx"
    calibration, held_out = read_samples(folder / "calibration"), read_samples(folder / "held_out")
    exact = np.concatenate(list(map(runner(model), held_out)))

    def error(run: Callable[[Sample], np.ndarray]) -> float:
        result = np.concatenate(list(map(run, held_out)))
        return round(float(np.linalg.norm(result - exact) / np.linalg.norm(exact)), 4)

    def ours(route: str) -> Callable[[Sample], np.ndarray]:
        route += " -build:effort=0"
        engine = dynotune.build(model, precision="int8", inputs=calibration, route=route)
        return lambda sample: engine.run(sample)["output"]

    runs = itertools.chain(
        ((f"int8 {route}".strip(), ours(route)) for route in routes),
        (
            (name, runner(file))
            for name, file in (peer_files(model, calibration) if has_peer else ())
        ),
    )
    return {name: error(run) for name, run in runs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--routes", nargs="*", default=[], help="to try beside the default")
    parser.add_argument("--no-peer", action="store_true")
    args = parser.parse_args()
    for name in args.models:
        if not (args.work / name / "model.onnx").exists():
            write(name, args.work / name)
        errors = compare(args.work / name, ["", *args.routes], not args.no_peer)
        print(json.dumps({"model": name} | errors), flush=True)


if __name__ == "__main__":
    main()
