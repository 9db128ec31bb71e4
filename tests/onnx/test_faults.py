import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

import onnx
from onnx import numpy_helper, parser

BUILD = Path(os.environ.get("DYNOTUNE_BUILD", "build")).resolve()


def dynotune(*arguments, limits=(), device="cpu"):
    def apply_limits():
        for kind, size in limits:
            resource.setrlimit(kind, (size, size))

    # Python ignores SIGXFSZ, so a write past the limit fails as it would on a full disk.
    return subprocess.run(
        [BUILD / "bin/dynotune", *arguments, "--device", device],
        capture_output=True,
        text=True,
        preexec_fn=apply_limits,
        restore_signals=False,
    )


def save(path, op, constant):
    model = parser.parse_model(
        f'<opset_import: ["" : 19]> g (float[1] "input:0") => (y) {{ y = {op}("input:0", c) }}'
    )
    model.graph.initializer.append(numpy_helper.from_array(constant, "c"))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("command, flag", [("build", "-o"), ("run", "--outputs")])
def test_a_full_disk_leaves_the_old_file(tmp_path, command, flag):
    model = save(tmp_path / "m.onnx", "Add", np.arange(1 << 19, dtype=np.float32))
    old = tmp_path / "résultat final.npz"
    old.write_text("old")
    result = dynotune(command, model, flag, old, limits=[(resource.RLIMIT_FSIZE, 1 << 20)])
    assert result.returncode in (1, 2)
    assert old.name in result.stderr.splitlines()[-1]
    assert old.read_text() == "old"
    assert set(tmp_path.iterdir()) == {model, old}


def test_a_tensor_larger_than_memory_is_a_clear_error(tmp_path):
    model = save(tmp_path / "m.onnx", "Expand", np.array([1 << 35]))
    result = dynotune("run", model, limits=[(resource.RLIMIT_DATA, 1 << 30)])
    assert result.returncode == 1
    assert "memory" in result.stderr.splitlines()[-1]


def test_a_lack_of_gpu_memory_is_a_clear_error_and_damages_nothing(tmp_path, monkeypatch):
    model = save(tmp_path / "m.onnx", "Expand", np.array([1 << 28]))
    old, timings = tmp_path / "old.engine", tmp_path / "timings.json"
    old.write_text("old")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "lib/fake_cuda"))
    result = dynotune("build", model, "-o", old, "--timing-cache", timings, device="cuda")
    assert result.returncode == 1
    assert "the GPU is out of memory: 1073.7 MB" in result.stderr.splitlines()[-1]
    assert old.read_text() == "old"
    assert not timings.exists()


def test_shapes_address_names_with_colons(tmp_path):
    model = save(tmp_path / "m.onnx", "Add", np.ones(1, np.float32))
    assert dynotune("run", model, "--shape", "input:0=1").returncode == 0
    result = dynotune("run", model, "--shape", "input=1")
    assert result.returncode == 2
    assert "its inputs are 'input:0'" in result.stderr
