import onnxruntime as ort
import pytest
from provider_cases import BUILD, Case


@pytest.fixture(scope="session", params=["libdynotune_ort.so", "libtest_ort_mock_gpu.so"])
def ep_device(request):
    known = len(ort.get_ep_devices())
    if any(each.ep_metadata.get("device") == "cuda:0" for each in ort.get_ep_devices()):
        pytest.skip("ONNX Runtime cannot tell the mock GPU's memory from the real one's")
    ort.register_execution_provider_library(request.param, str(BUILD / "lib" / request.param))
    return ort.get_ep_devices()[known]


@pytest.fixture
def case(ep_device, tmp_path):
    return Case(ep_device, tmp_path)
