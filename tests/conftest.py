import ctypes
import functools

import pytest


@functools.cache
def has_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) == 0


@pytest.fixture(params=["cpu", pytest.param("cuda", id="gpu")])
def device(request):
    """Runs a test on the CPU and on the GPU, where it skips if there is none."""
    if request.param == "cuda" and not has_gpu():
        pytest.skip("no GPU")
    return request.param
