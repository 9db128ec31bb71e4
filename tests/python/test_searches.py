"""Tuning models and kernels, with callbacks, progress and Ctrl-C."""

import os
import signal
import sys
import threading
from types import SimpleNamespace

import dynotune
import numpy as np
import pytest
from dynotune._calls import Call
from small_models import assert_layer, batch, layer, layer_model

SPACE = "-memory:reuse=[on|off] -cpu:threads=[1|2]"
SOURCE = """
__kernel void scale(__global float* y, __global const float* x) {
  int i = get_global_id(0);
  y[i] = x[i] * (faulty ? 3 : 2);
}
"""


def tune(output=None, **options):
    usual = {"inputs": {"x": batch()}, "route": "-build:effort=0", "space": SPACE, "device": "cpu"}
    return dynotune.tune(layer_model(), output, **usual | {"budget": 60} | options)


def test_a_search_saves_its_engine_shows_progress_and_resumes(tmp_path, capsys):
    seen = []
    result = tune(tmp_path / "a.engine", trials=2, on_trial=seen.append)
    assert seen == result.trials
    assert [trial.number for trial in seen] == [0, 1]
    assert result.best.accepted
    assert result.default.measurements["latency"] > 0
    assert result.study == tmp_path / "a.engine.study.jsonl"
    assert "the best so far" in capsys.readouterr().err
    for engine in (result.engine, dynotune.load(tmp_path / "a.engine")):
        assert_layer(engine.run({"x": batch(seed=7)})["y"], batch(seed=7))

    again = tune(tmp_path / "a.engine", trials=3, on_trial=seen.append, progress=False)
    assert len(again.trials) == len(seen) == 3
    assert capsys.readouterr().err == ""


def test_a_score_and_a_strategy_of_ones_own():
    samples = [{"x": batch(seed=seed)} for seed in range(3)]
    threads = set()

    def agreement(outputs):
        threads.add(threading.current_thread())
        pairs = zip(outputs, samples, strict=True)
        return {"top1": np.mean([o["y"].argmax(1) == layer(s["x"]).argmax(1) for o, s in pairs])}

    def strategy(space, trials):
        threads.add(threading.current_thread())
        assert space == {"memory:reuse": ["on", "off"], "cpu:threads": ["1", "2"]}
        return {"memory:reuse": "off", "cpu:threads": 2} if len(trials) < 2 else None

    result = tune(inputs=samples, score=agreement, limits="top1>=0.99", strategy=strategy)
    assert [trial.point for trial in result.trials] == [
        {},
        {"memory:reuse": "off", "cpu:threads": "2"},
    ]
    assert result.best.measurements["top1"] == 1
    assert threads == {threading.current_thread()}
    assert result.path is None
    assert_layer(result.engine.run(samples[0])["y"], samples[0]["x"])


def test_an_edited_score_resumes_no_study(tmp_path):
    options = {"output": tmp_path / "a.engine", "trials": 1, "limits": "score>=0"}
    assert tune(score=lambda outputs: 1, **options).best.measurements["score"] == 1
    assert tune(score=lambda outputs: 2, **options).best.measurements["score"] == 2


@pytest.mark.parametrize("callback", ["score", "strategy", "on_trial"])
def test_a_callbacks_exception_reaches_the_caller(callback):
    def fail(*_):
        raise TimeoutError("mine")

    with pytest.raises(TimeoutError, match="mine"):
        tune(**{callback: fail})


def test_unmet_limits_write_no_engine(tmp_path):
    with pytest.raises(dynotune.LimitsNotMet):
        tune(tmp_path / "a.engine", reference={"y": layer(batch()) + 1}, max_error=1e-3, trials=1)
    assert not (tmp_path / "a.engine").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": "soon"}, "budget"),
        ({"budget": -1}, "budget"),
        ({"trials": -1}, "'trials'"),
        ({"strategy": "guessing"}, "guessing"),
        ({"minimize": "weight"}, "weight"),
        ({"max_error": {"closeness": 1}}, "closeness"),
        ({"reference": [{"y": batch()}] * 2}, "1 inputs and 2 references"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(dynotune.InputError, match=message):
        tune(**options)


def interrupt(*_):
    os.kill(os.getpid(), signal.SIGINT)


@pytest.fixture
def usual_interrupts():
    """A process that a shell starts in the background ignores them."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_ctrl_c_saves_the_best_so_far(tmp_path, usual_interrupts):
    with pytest.raises(KeyboardInterrupt, match="a.engine"):
        tune(tmp_path / "a.engine", on_trial=interrupt)
    assert_layer(dynotune.load(tmp_path / "a.engine").run({"x": batch()})["y"], batch())


def test_ctrl_c_leaves_a_call_that_cannot_stop(usual_interrupts):
    released = threading.Event()
    with pytest.raises(KeyboardInterrupt):
        Call().run(lambda: (interrupt(), released.wait()))
    released.set()


def test_a_terminal_gets_a_status_line_that_is_redrawn(monkeypatch):
    written, drawn = [], threading.Event()

    def write(text):
        written.append(text)
        if written.count("\rbusy") == 2:
            drawn.set()

    terminal = SimpleNamespace(isatty=lambda: True, write=write, flush=lambda: None)
    monkeypatch.setattr(sys, "stderr", terminal)
    assert Call().run(lambda: drawn.wait(60), status=lambda: "busy")
    assert "".join(written).endswith("\rbusy\r    \r")


def test_a_kernel_is_tuned_on_numpy_arrays(tmp_path):
    (tmp_path / "scale.cl").write_text(SOURCE)
    x = np.arange(64, dtype=np.float32)
    vector = {"Type": "float", "MemoryType": "Vector", "Size": x.size}
    problem = {
        "ConfigurationSpace": {
            "TuningParameters": [{"Name": "faulty", "Type": "int", "Values": range(2)}]
        },
        "KernelSpecification": {
            "Language": "OpenCL",
            "KernelName": "scale",
            "KernelFile": "scale.cl",
            "GlobalSize": {"X": x.size},
            "LocalSize": {"X": 8},
            "Arguments": [
                vector | {"Name": "y", "AccessType": "WriteOnly"},
                vector | {"Name": "x", "AccessType": "ReadOnly", "DataSource": x},
            ],
            "ReferenceArguments": [{"Name": "doubled", "TargetName": "y", "DataSource": 2 * x}],
        },
    }
    options = {"folder": tmp_path, "study": tmp_path / "scale.jsonl", "launches": 2}
    result = dynotune.tune_kernel(problem, **options, metrics={"rate": "1 / time"})
    assert result.best.parameters == {"faulty": 0}
    assert result.best.measurements["rate"] > 0
    assert [trial.status for trial in result.trials] == ["ok", "wrong"]

    seen = []
    resumed = dynotune.tune_kernel(
        problem, **options, metrics={"rate": "1 / time"}, on_trial=seen.append
    )
    assert (len(resumed.trials), seen) == (2, [])
