"""The same scripts and the same caches, under Kernel Tuner and under Dynotune."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from dynotune import kernel_tuner as ours

SCRIPTS = Path(__file__).with_name("scripts.py").read_text()


def run_scripts(folder, text, lang):
    (folder / "scripts.py").write_text(text)
    ran = subprocess.run(
        [sys.executable, "scripts.py", lang], cwd=folder, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return json.loads(ran.stdout.splitlines()[-1])


def test_scripts_agree_with_only_the_import_changed(tmp_path, device):
    lang = "CUDA" if device == "cuda" else "OpenCL"
    found = run_scripts(tmp_path, SCRIPTS, lang)
    assert [len(found[name]) for name in ("vector_add", "matmul", "own_strategy")] == [2, 3, 2]
    bindings = ("cupy", "pycuda", "cuda") if device == "cuda" else ("pyopencl",)
    # This folder has the same name, and would be found as a package with no file.
    is_installed = getattr(importlib.util.find_spec("kernel_tuner"), "origin", None) is not None
    if not is_installed or not any(map(importlib.util.find_spec, bindings)):
        pytest.skip(f"ours ran; Kernel Tuner is missing, or has no binding for {lang}")
    theirs = SCRIPTS.replace("from dynotune.kernel_tuner", "from kernel_tuner")
    assert found == run_scripts(tmp_path, theirs, lang)


@pytest.mark.filterwarnings("ignore")
def test_each_tuner_resumes_the_others_cache(tmp_path, monkeypatch):
    theirs = pytest.importorskip("kernel_tuner")
    monkeypatch.chdir(tmp_path)

    def times(tuner, scale, values, **options):
        source = f"float cost(float* unused) {{ return {scale} * x; }}"
        arguments = [np.zeros(1, np.float32)]
        results, _ = tuner.tune_kernel(
            "cost", source, 1, arguments, {"x": values}, cache="shared", **options
        )
        return sorted(result["time"] for result in results)

    assert times(theirs, 1, [1]) == [1]
    assert times(ours, 10, [1, 2]) == [1, 20]
    assert times(theirs, 100, [1, 2, 3]) == [1, 20, 300]
    for tuner in (ours, theirs):
        assert times(tuner, 0, [1, 2, 3], simulation_mode=True) == [1, 20, 300]
