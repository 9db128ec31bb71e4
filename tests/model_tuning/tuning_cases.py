"""Small models with samples, and the command line as a user runs it."""

import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import onnx
from onnx import TensorProto, helper, numpy_helper

DYNOTUNE = Path(os.environ.get("DYNOTUNE_BUILD", "build")).resolve() / "bin/dynotune"
WIDTH = 64


class Perceptron:
    """Three matmuls with ReLU between them, on a dynamic batch. `scales` multiply the weights."""

    def __init__(self, folder, scales=(1, 1, 1), seed=0):
        self.folder = folder
        self.random = np.random.default_rng(seed)
        self.weights = [
            (self.random.standard_normal((WIDTH, WIDTH)) * scale / 8).astype(np.float32)
            for scale in scales
        ]
        nodes = []
        for layer in range(len(scales)):
            source = f"r{layer - 1}" if layer else "x"
            nodes.append(
                helper.make_node("MatMul", [source, f"w{layer}"], [f"m{layer}"], f"dense{layer}")
            )
            last = layer == len(scales) - 1
            nodes.append(
                helper.make_node(
                    "Relu", [f"m{layer}"], ["y" if last else f"r{layer}"], f"relu{layer}"
                )
            )
        x, y = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", WIDTH])
            for name in "xy"
        )
        weights = [numpy_helper.from_array(each, f"w{k}") for k, each in enumerate(self.weights)]
        graph = helper.make_graph(nodes, "perceptron", [x], [y], weights)
        self.path = folder / f"model{seed}.onnx"
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]), self.path)
        self.engine = folder / "tuned.engine"
        self.study = folder / "tuned.engine.study.jsonl"

    def expected(self, x):
        for weights in self.weights:
            x = np.maximum(x.astype(np.float64) @ weights, 0)
        return x.astype(np.float32)

    def sample(self, name="a", batch=8, off_by=0.0):
        """The flags for a new sample, whose reference is wrong by the share `off_by`."""
        x = self.random.standard_normal((batch, WIDTH)).astype(np.float32)
        inputs, reference = self.folder / f"{name}.x.npz", self.folder / f"{name}.y.npz"
        np.savez(inputs, x=x)
        np.savez(reference, y=self.expected(x) * np.float32(1 + off_by))
        return ["--inputs", inputs, "--reference", reference]

    def tune(self, *flags, device="cpu"):
        return [DYNOTUNE, "tune", self.path, "-o", self.engine, "--device", device, *flags]

    def error_of(self, engine, batch=8):
        inputs = self.sample("fresh", batch)[1]
        run([DYNOTUNE, "run", engine, "--inputs", inputs, "--outputs", self.folder / "out.npz"])
        expected = self.expected(np.load(inputs)["x"])
        return np.linalg.norm(np.load(self.folder / "out.npz")["y"] - expected) / np.linalg.norm(
            expected
        )

    def trials(self):
        lines = self.study.read_text().split("\n")[1:-1] if self.study.exists() else []
        return [json.loads(line) for line in lines]

    @contextmanager
    def tuning(self, *flags, after_trials, device="cpu"):
        process = subprocess.Popen(
            list(map(str, self.tune(*flags, device=device))), stdout=subprocess.PIPE, text=True
        )
        try:
            deadline = time.monotonic() + 200
            while len(self.trials()) < after_trials:
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.01)
            yield process
        finally:
            process.kill()
            process.wait()


def run(command, code=0):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
    assert result.returncode == code, result.stdout + result.stderr
    return result


def run_json(command):
    return json.loads(run([*command, "--json"]).stdout)


def worker_of(process):
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    return next(int(child) for path in lists for child in path.read_text().split())
