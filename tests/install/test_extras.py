"""What the package's extras install."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# For the benchmarks' launch counter, and for compiling Dynotune itself.
ONLY_FOR_DEVELOPERS = {"nvidia-cuda-cupti", "nvidia-nvtx"}


def names_in(requirements):
    return {re.split("[<>=]", each)[0] for each in requirements if not each.startswith("#")}


def test_the_cuda_extra_has_the_libraries_and_headers_that_the_tests_run_with():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    tested = names_in((ROOT / "tools/cuda-wheels.txt").read_text().splitlines())
    assert names_in(project["optional-dependencies"]["cuda"]) == tested - ONLY_FOR_DEVELOPERS
