"""A model in a folder, and the sessions that the provider makes of it."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime as ort

import onnx
from onnx import numpy_helper

BUILD = Path(os.environ.get("DYNOTUNE_BUILD", "build")).resolve()
NAME = "DynotuneExecutionProvider"
NVIDIA = 0x10DE
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


class Case:
    def __init__(self, device, folder):
        self.device = device
        self.folder = folder
        self.path = folder / "model.onnx"

    def write(self, text, **weights):
        header = '<ir_version: 9, opset_import: ["" : 19, "ai.onnx.ml" : 3, "com.microsoft" : 1]>'
        model = onnx.parser.parse_model(f"{header} model {text}")
        if ", w)" in text:
            weights.setdefault("w", normal(16, 16))
        model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
        onnx.save(model, self.path)

    def options(self, alone=True, **ours):
        options = ort.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(alone)))
        options.add_provider_for_devices([self.device], {k: str(v) for k, v in ours.items()})
        return options

    def session(self, path=None, **options):
        return ort.InferenceSession(path or self.path, self.options(**options), enable_fallback=0)

    def precompile(self, embed, **options):
        target = self.folder / "out" / "precompiled.onnx"
        shutil.rmtree(target.parent, ignore_errors=True)
        target.parent.mkdir()
        compiler = ort.ModelCompiler(
            self.options(**options), str(self.path), embed_compiled_data_into_model=embed
        )
        compiler.compile_to_file(str(target))
        return target

    def expected(self, **inputs):
        return ort.InferenceSession(self.path, providers=["CPUExecutionProvider"]).run(None, inputs)

    def check(self, session, tolerance=1e-4, **inputs):
        assert NAME in session.get_providers()
        for result, expected in zip(
            session.run(None, inputs), self.expected(**inputs), strict=True
        ):
            np.testing.assert_allclose(result, expected, atol=tolerance, strict=True)

    def build_engine(self, where=None):
        engine = self.folder / "model.engine"
        where = where or self.device.ep_metadata["device"]
        command = [BUILD / "bin/dynotune", "build", self.path, "-o", engine, "--device", where]
        subprocess.run(command, check=True)
        return engine
