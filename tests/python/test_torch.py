"""The backend of torch.compile, and modules as the models of build and tune."""

import copy
import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import dynotune
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytest.importorskip("onnxscript", reason="PyTorch's exporter needs onnxscript")

import dynotune.torch  # noqa: E402
from dynotune._torch import early_start, engines, release, segments, weights  # noqa: E402

nn = torch.nn
QUICK = {"route": "-build:effort=0"}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.drop = nn.LayerNorm(16), nn.Linear(16, 48), nn.Dropout(0.1)

    def forward(self, x, gain=1.0):
        q, k, v = self.qkv(self.norm(x)).view(x.size(0), x.size(1), 3, 2, 8).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + self.drop(mixed.transpose(1, 2).flatten(2)) * gain


@torch.library.custom_op("dynotune_tests::flipped", mutates_args=())
def flipped(x: torch.Tensor) -> torch.Tensor:
    return x.flip(-1)


flipped.register_fake(torch.empty_like)


@pytest.fixture(autouse=True)
def built(tmp_path, monkeypatch):
    """The engines that the backend builds."""
    made = []
    engine_for = engines.Options.engine_for

    def recorded(*arguments, **settings):
        made.append(engine_for(*arguments, **settings))
        return made[-1]

    monkeypatch.setattr(engines.Options, "engine_for", recorded)
    monkeypatch.setattr(engines._native, "cache_folder", lambda _: tmp_path)
    # So that the CPU takes the GPU's way through a call.
    monkeypatch.setattr(early_start, "_DEVICES", ("cpu", "cuda"))
    torch.compiler.reset()
    segments.tell.cache_clear()
    torch.manual_seed(0)
    with torch.no_grad():
        yield made


@pytest.fixture
def runs(monkeypatch):
    """For each run of an engine, whether it was started among Dynamo's guards."""
    if not release.has_known_internals():
        pytest.skip("this release of PyTorch gets no early start")
    early = []
    run = dynotune.Engine.run

    def recorded(engine, inputs):
        early.append(sys._getframe(1).f_code is early_start.EarlyStart.guard.__code__)
        return run(engine, inputs)

    monkeypatch.setattr(dynotune.Engine, "run", recorded)
    return early


def compiled(model, dynamic=None, **options):
    return torch.compile(model, backend="dynotune", dynamic=dynamic, options=QUICK | options)


def notices(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "dynotune"]


def assert_agree(fast, model, *arguments, tolerance=1e-4):
    torch.testing.assert_close(fast(*arguments), model(*arguments), rtol=0, atol=tolerance)


def test_a_model_is_one_engine_that_holds_its_weights(device, built, caplog):
    model = Block().eval().to(device)
    fast = compiled(model)
    for _ in range(2):
        assert_agree(fast, model, torch.randn(2, 5, 16, device=device))
    assert [len(engine.inputs) for engine in built] == [1] and not notices(caplog)
    # The first call also checks the engine against PyTorch.
    assert built[0].graph_launches == (3 if device == "cuda" else 0)


def test_dynamic_shapes_share_an_engine(device, built, caplog):
    model = Block().eval().to(device)
    fast = compiled(model, dynamic=True)
    for shape in [(2, 5, 16), (3, 9, 16), (4, 4, 16)]:
        assert_agree(fast, model, torch.randn(shape, device=device), 0.5)
    assert len(built) == 1 and not notices(caplog)


def test_a_stated_range_is_built_at_once(built):
    model, x = Block().eval(), torch.randn(2, 5, 16)
    torch._dynamo.mark_dynamic(x, 1, min=2, max=30)
    fast = compiled(model)
    for each in (x, torch.randn(2, 30, 16), torch.randn(2, 7, 16)):
        assert_agree(fast, model, each)
    assert [engine.compilations for engine in built] == [0]


def test_changed_weights_are_seen_and_restless_ones_become_inputs(built):
    model, x = nn.Linear(4, 4), torch.randn(2, 4)
    fast = compiled(model, cache=False)
    for _ in range(5):
        assert_agree(fast, model, x)
        model.bias.add_(1)
    assert [len(engine.inputs) for engine in built] == [1, 1, 2]


@pytest.mark.parametrize("is_native", [True, False])
def test_every_kind_of_change_to_a_weight_is_noticed(monkeypatch, is_native):
    if not is_native:
        monkeypatch.setattr(release, "has_known_internals", lambda: False)
    with torch.inference_mode():
        uncounted = torch.ones(4)
    changes = [
        lambda weight: weight.add_(1),
        lambda weight: weight[1:].zero_(),
        lambda weight: setattr(weight, "data", torch.ones(4)),
        lambda weight: torch.utils.swap_tensors(weight, nn.Parameter(torch.ones(4))),
    ]
    for change in changes:
        weight = nn.Parameter(torch.ones(4))
        matches = weights.matcher([1], weights.state_of([weight]))
        assert matches((None, weight))
        assert not matches((None, uncounted))
        change(weight)
        assert not matches((None, weight))


def test_weights_made_in_inference_mode_may_change_unseen():
    with torch.inference_mode():
        model, x = nn.Linear(4, 4), torch.randn(2, 4)
        for _ in range(2):
            assert_agree(compiled(model), model, x)
            model.bias.add_(1)


def test_modules_of_one_class_keep_their_own_weights():
    first, x = Block().eval(), torch.randn(2, 3, 16)
    for _ in range(3):
        other = Block().eval()
        for model in (first, other):
            assert_agree(compiled(model), model, x)
        del other, model
        gc.collect()


def test_an_engine_starts_before_the_guards_at_its_first_shapes(device, runs):
    layer = nn.Linear(4, 4, device=device)

    def function(x, more):
        return layer(x) + more["pair"][1]

    def runs_of_a_call(rows):
        x, y = (torch.randn(rows, 4, device=device) for _ in range(2))
        runs.clear()
        assert_agree(fast, function, x, {"pair": (None, y)})
        return list(runs)

    fast = compiled(function, dynamic=True)
    runs_of_a_call(3)
    assert [runs_of_a_call(rows) for rows in (3, 5, 3)] == [[True], [False], [True]]


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model[0].weight.mul_(2),
        lambda model: setattr(model[0].weight, "data", model[0].weight * 2),
        lambda model: setattr(model[0], "bias", nn.Parameter(model[0].bias + 1)),
        lambda model: model.__setitem__(1, nn.Tanh()),
        lambda model: setattr(model[1], "negative_slope", 3.0),
        lambda model: model.train(),
    ],
    ids=["in_place", "data", "parameter", "submodule", "attribute", "training"],
)
def test_an_early_run_is_dropped_after_a_change(device, runs, change):
    model = nn.Sequential(nn.Linear(8, 8), nn.LeakyReLU(), nn.Dropout(1.0)).eval().to(device)
    fast, x = compiled(model), torch.randn(4, 8, device=device)
    before = [fast(x), fast(x)][-1]
    assert runs[-1]
    change(model)
    assert not torch.allclose(before, model(x), atol=1e-2)
    for _ in range(2):
        assert_agree(fast, model, x)


def test_a_wasted_run_is_never_used_later_and_waste_ends(device, runs):
    def function(x, doubles):
        return x.sin() * 2 if doubles else x.cos()

    fast, x = compiled(function), torch.randn(3, device=device)
    for _ in range(early_start._MOST_WASTED + 2):
        runs.clear()
        for doubles in (True, False):
            assert_agree(fast, function, x.add_(1), doubles)
    assert runs == [False, False]


def test_a_backend_around_ours_gets_no_early_start(runs):
    def doubling(graph, examples):
        inner = dynotune.torch.compile_graph(graph, examples, options=QUICK)
        return lambda x: inner(x.mul_(2))

    fast = torch.compile(lambda x: x + 1, backend=doubling)
    assert [fast(torch.ones(1)).item() for _ in range(2)] == [3, 3] and not any(runs)


def test_an_interrupt_of_an_early_run_is_raised(runs, built, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    model, x = nn.Linear(4, 4), torch.randn(2, 4)
    fast = compiled(model)
    fast(x)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(dynotune.Engine, "run", interrupted)
        fast(x)
    assert_agree(fast, model, x)
    assert runs[-1] and len(built) == 1


def test_threads_get_their_own_results(device):
    model = nn.Linear(4, 4, device=device)
    fast = torch.no_grad()(compiled(model))
    inputs = [torch.randn(2, 4, device=device) for _ in range(200)]
    fast(inputs[0])
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(fast, inputs)]
    torch.testing.assert_close(results, [*map(model, inputs)], rtol=0, atol=1e-4)


def test_an_engine_goes_with_its_model(built):
    model = nn.Linear(4, 4)
    for _ in range(2):
        compiled(model)(torch.ones(2, 4))
    engine = weakref.ref(built.pop())
    del model
    torch.compiler.reset()
    gc.collect()
    assert engine() is None


def test_a_later_run_loads_its_engine_and_rebuilds_a_damaged_one(built, tmp_path):
    model, x = nn.Linear(4, 4), torch.randn(2, 4)

    def builds_after(each, **options):
        torch.compiler.reset()
        assert_agree(compiled(each, **options), each, x, tolerance=1e-2)
        return len(built)

    assert [builds_after(model), builds_after(copy.deepcopy(model))] == [1, 1]
    next(tmp_path.glob("*.engine")).write_text("damaged")
    assert [builds_after(model), builds_after(nn.Linear(4, 4))] == [2, 3]
    assert builds_after(model, precision="fp16") == 4 and "fp16" in built[-1].route


def test_what_cannot_be_taken_stays_in_pytorch_with_one_notice(device, built, caplog):
    def function(x):
        noisy = flipped(x.sin() + 1).cos() + 0 * torch.rand_like(x)
        return torch.special.i0e(noisy * x.size(0)).exp().view(x.size(0), -1)

    fast = compiled(function, dynamic=True)
    for rows in (2, 5):
        assert_agree(fast, function, torch.randn(rows, 3, device=device))
    (notice,) = notices(caplog)
    assert all(name in notice for name in ("flipped", "rand_like", "i0e")) and len(built) == 4


def test_changes_in_place_views_and_strides_are_kept(device):
    def function(x, counter):
        counter += 1
        y = (x * counter).transpose(0, 1).exp()
        return y, y[0], x[1]

    x, counter = torch.randn(3, 4, device=device), torch.zeros(1, device=device)
    fast = compiled(function)
    for step in range(2):
        expected = function(x, counter.clone())
        y, row, part = fast(x, counter)
        torch.testing.assert_close((y, row, part), expected, check_stride=True)
        assert counter.item() == step + 1
        assert (row.data_ptr(), part.data_ptr()) == (y.data_ptr(), x[1].data_ptr())


def test_autocast_gives_its_types(device, built):
    model = nn.Sequential(nn.Linear(8, 8), nn.GELU()).to(device)
    with torch.autocast(device, torch.bfloat16):
        assert_agree(compiled(model), model, torch.randn(2, 8, device=device), tolerance=3e-2)
    assert len(built) == 1


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_layers_of_torch_nn_are_taken(device, built, caplog, norm_first):
    settings = {"batch_first": True, "device": device}
    activation = "gelu" if norm_first else "relu"
    layer = nn.TransformerEncoderLayer(16, 2, 8, 0, activation, norm_first=norm_first, **settings)
    layer, attention = layer.eval(), nn.MultiheadAttention(16, 2, **settings).eval()
    padding = torch.arange(5, device=device) >= torch.tensor([[5], [3]], device=device)
    future = torch.ones(5, 5, dtype=torch.bool, device=device).triu(1) if norm_first else None

    def function(x):
        h = layer(x, future, padding)
        return attention(h, h, h, padding, need_weights=norm_first)

    assert_agree(compiled(function), function, torch.randn(2, 5, 16, device=device))
    assert len(built) == 1 and not notices(caplog)


def test_a_norm_in_training_mode_keeps_learning(caplog):
    model, x = nn.Sequential(nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3)), torch.randn(2, 2, 4)
    twin = copy.deepcopy(model)
    assert_agree(compiled(twin), model, x)
    torch.testing.assert_close(twin.state_dict(), model.state_dict())
    assert "training mode" in notices(caplog)[0]


def test_an_engine_that_overflows_is_not_used(caplog):
    model = nn.Linear(64, 64)
    assert_agree(compiled(model, precision="fp16"), model, torch.full((8, 64), 1e6))
    assert "far from PyTorch's" in notices(caplog)[-1]


def test_gradients_still_flow(built, caplog):
    model = nn.Linear(4, 1)
    with torch.enable_grad():
        compiled(model)(torch.ones(3, 4)).sum().backward()
    assert model.bias.grad.item() == 3 and not built and "torch.no_grad()" in notices(caplog)[0]


def test_a_search_runs_on_the_first_call(built):
    model = nn.Linear(8, 8)
    fast = compiled(model, tune={"trials": 1, "budget": 1, "max_error": 1e-5})
    assert_agree(fast, model, torch.randn(2, 8))
    assert len(built) == 1


@pytest.mark.parametrize("options, cause", [({"fast": 1}, "'fast'"), ({"precision": "fp7"}, "fp7")])
def test_a_bad_option_is_an_error(options, cause):
    with pytest.raises(Exception, match=cause):
        compiled(nn.Linear(4, 4), **options)(torch.ones(2, 4))


class Named(nn.Module):
    def forward(self, Pair, *, doubles):
        total = Pair[0] + Pair[1]
        return {"total": total * (2 if doubles else 1), "ends": (total.min(), None)}


def test_build_takes_a_module_and_a_range(device):
    model, x = Block().to(device), torch.randn(1, 5, 16, device=device)
    axes, dims = {"x": {0: "batch"}}, {"batch": "1..3"}
    engine = dynotune.build(
        model, inputs=(x, 2.0), dynamic_axes=axes, dims=dims, strict_shapes=True, device=device
    )
    assert model.drop.training
    x = torch.randn(3, 5, 16, device=device)
    torch.testing.assert_close(engine.run({"x": x})["output"], model.eval()(x, 2.0))


def test_tensors_are_named_by_their_places_and_vary_as_the_examples_do():
    examples = [{"doubles": True, "Pair": [np.ones(n, "f"), torch.ones(n)]} for n in (2, 4)]
    engine = dynotune.build(Named(), inputs=examples, device="cpu")
    outputs = engine.run({"Pair.0": np.float32([1, 2, 3]), "Pair.1": np.ones(3)})
    assert {name: x.tolist() for name, x in outputs.items()} == {"total": [4, 6, 8], "ends.0": 2}


def test_tune_takes_an_exported_program():
    model, x = Block().eval(), torch.randn(2, 5, 16)
    program = torch.export.export(
        model, (x, 1.0), dynamic_shapes=({1: torch.export.Dim.AUTO}, None)
    )
    search = {"trials": 1, "budget": 1, "device": "cpu", **QUICK}
    result = dynotune.tune(program, dynamic_axes={"x": {1: "n"}}, dims={"n": "3..9"}, **search)
    x = torch.randn(2, 8, 16)
    torch.testing.assert_close(result.engine.run({"x": x})["output"], model(x))
    assert result.engine.compilations == 0


@pytest.mark.parametrize(
    "settings, message",
    [
        ({}, "needs example inputs"),
        ({"inputs": {"y": np.ones(3)}}, "does not fit the module's forward"),
        ({"inputs": np.ones((2, 3), "f")}, "cannot export it: .*reduction dim"),
        ({"inputs": np.ones((2, 4), "f"), "dynamic_axes": {"x": {0: "n"}}}, "the inputs are input"),
    ],
)
def test_faults_of_a_module_are_named(settings, message):
    with pytest.raises(dynotune.InputError, match=message):
        dynotune.build(nn.Linear(4, 4), device="cpu", **settings)
