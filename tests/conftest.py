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


def pytest_addoption(parser):
    parser.addoption("--acting-as", help="a lesser card, such as sm_86, that builds plan for")


@pytest.fixture(autouse=True)
def acting_as(request, monkeypatch):
    """With --acting-as, what Python builds for the GPU has that card's kernels and no library."""
    card = request.config.getoption("--acting-as")
    if card is None:
        return
    import dynotune

    build = dynotune.build

    def build_as(*arguments, route=None, **options):
        if options.get("device") == "cuda":
            route = f"-gpu:as={card} -library:cublaslt=off -library:cudnn=off {route or ''}"
        return build(*arguments, route=route, **options)

    monkeypatch.setattr(dynotune, "build", build_as)
