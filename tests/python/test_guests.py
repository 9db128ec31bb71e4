"""Runs inside a host program's CUDA graph, and from its pageable memory."""

import dynotune
import numpy as np
import pytest
import quantized_models as models

pytestmark = pytest.mark.parametrize("device", [pytest.param("cuda", id="gpu")], indirect=True)


def branching_model():
    g = models.Builder()
    left, right = (g.Relu(g.MatMul("x", g.normal(64, 64))) for _ in range(2))
    return g.model(["n", 64], g.MatMul(g.Add(left, g.Softmax(right)), g.normal(64, 32)))


@pytest.mark.parametrize(
    ("dims", "route"), [({"n": "1..200"}, "-precision=fp16"), ({"n": "5,150"}, "-tactic=cublaslt")]
)
def test_runs_join_the_callers_graphs(dims, route, device):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    engine = dynotune.build(branching_model(), device=device, dims=dims, route=route)
    context = engine.context()
    replays = []
    for rows in (5, 150):
        x = torch.zeros(rows, 64, device="cuda")
        context.run({"x": x})
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = context.run({"x": x * 2})["y"] + 1
        replays.append((graph, x, y))
    assert context.graph_launches == 2
    for graph, x, y in replays * 2:
        x.normal_()
        graph.replay()
        torch.testing.assert_close(y, engine.run({"x": x * 2})["y"] + 1, rtol=0, atol=0)
        other = {"x": replays[1][1]}
        torch.testing.assert_close(context.run(other)["y"], engine.run(other)["y"], rtol=0, atol=0)


def test_a_capture_refuses_an_unaligned_tensor(device):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    context = dynotune.build(branching_model(), device=device, dims={"n": 5}).context()
    x = torch.zeros(5, 64, device="cuda")
    y = torch.zeros(5 * 32 + 1, device="cuda")[1:].view(5, 32)
    context.run({"x": x}, {"y": y})
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x += 1
        with pytest.raises(dynotune.InputError, match="'y' must be on the GPU and aligned"):
            context.run({"x": x}, {"y": y})


@pytest.mark.parametrize("count", [2**20 + 3, 2**24 + 12345])
def test_large_host_tensors_arrive_whole(count, device):
    g = models.Builder()
    engine = dynotune.build(g.model([count], g.Neg("x")), device=device)
    for _ in range(2):
        x = g.normal(count)
        np.testing.assert_array_equal(engine.run({"x": x})["y"], -x)
