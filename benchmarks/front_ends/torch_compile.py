"""The zoo's models through torch.compile: their error, and what a call adds to its engine's.

It needs what benchmarks/zoo/export.py does, and `dynotune` installed or on PYTHONPATH.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import dynotune.torch
import torch
from dynotune._torch import early_start

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "zoo"))

from models import MODELS, load  # noqa: E402

COLUMNS = ["Model", "Error", "First call (s)", "Engine (us)", "Added, waited for", "Added, queued"]
COLUMNS += ["Before the engine", "After it", "An idle backend"]

Call = Callable[[], object]


class Idle:
    """Stands for an engine or a graph, and notes when it is reached."""

    def __init__(self, results: Any) -> None:
        self.results = results
        self.reached = 0.0

    def __call__(self, *_: Any) -> Any:
        self.reached = time.perf_counter()
        return self.results

    def overheads(self, call: Call, seconds: float) -> list[float]:
        """The median microseconds before it is reached, and after."""

        def timed() -> tuple[float, float]:
            start = time.perf_counter()
            call()
            return 1e6 * (self.reached - start), 1e6 * (time.perf_counter() - self.reached)

        return medians(timed, seconds)


def medians(measure: Callable[[], Sequence[float]], seconds: float) -> list[float]:
    """Of each figure, over the rounds that fit in that time, and at least three."""
    rounds: list[Sequence[float]] = []
    end = time.monotonic() + seconds
    while len(rounds) < 3 or time.monotonic() < end:
        rounds.append(measure())
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


class Compiled:
    """A model after its first calls, with the engine that those ran."""

    def __init__(self, name: str, device: str, options: dict[str, Any]) -> None:
        torch.compiler.reset()
        self.name, self.is_on_gpu = name, device.startswith("cuda")
        self.model, make_inputs = load(name)
        self.model.to(device)
        self.inputs = [x.to(device) for x in make_inputs(1).values()]
        self.fast = torch.compile(self.model, backend="dynotune", options=options)
        start = time.monotonic()
        # So that the CPU shows the host's work as it is beside a GPU.
        with mock.patch.object(early_start, "_DEVICES", ("cpu", "cuda")):
            self.call()
        self.seconds = time.monotonic() - start

        expected = self.model(*self.inputs)
        runs = []
        run = dynotune.Engine.run

        def recording(engine: dynotune.Engine, given: dict[str, Any]) -> dict[str, Any]:
            runs.append((engine, given))
            return run(engine, given)

        with mock.patch.object(dynotune.Engine, "run", recording):
            self.error = float((self.call() - expected).norm() / expected.norm())
        if len(runs) != 1:
            sys.exit(f"{name} ran {len(runs)} engines, not one")
        self.engine, self.given = runs[0]

        self.idle_graph = Idle((expected,))
        self.bare = torch.compile(self.model, backend=lambda *_: self.idle_graph.__call__)
        self.bare(*self.inputs)

    def call(self) -> torch.Tensor:
        return self.fast(*self.inputs)

    def beside_its_engine(self, queue: int, seconds: float) -> list[float]:
        """The microseconds of the engine's own call, and what one through Dynamo adds, when
        `queue` calls are waited for together."""

        def timed(call: Call) -> float:
            start = time.perf_counter()
            for _ in range(queue):
                call()
            if self.is_on_gpu:
                torch.cuda.synchronize()
            return 1e6 * (time.perf_counter() - start) / queue

        def in_turns() -> tuple[float, float]:
            """So that a drift of the clocks meets both."""
            own = timed(lambda: self.engine.run(self.given))
            return own, timed(self.call) - own

        return medians(in_turns, seconds)

    def host_work(self, seconds: float) -> list[float]:
        """The microseconds before the engine and after it, and all of an idle backend's call."""
        idle = Idle(self.engine.run(self.given))
        with mock.patch.object(dynotune.Engine, "run", idle):
            around = idle.overheads(self.call, seconds / 2)
        floor = self.idle_graph.overheads(lambda: self.bare(*self.inputs), seconds / 2)
        return [*around, sum(floor)]

    def row(self, seconds: float) -> str:
        """Under COLUMNS, timed in about that long."""
        engine, waited = self.beside_its_engine(1, 0.4 * seconds)
        _, queued = self.beside_its_engine(20 if self.is_on_gpu else 1, 0.4 * seconds)
        figures = [self.seconds, engine, waited, queued, *self.host_work(0.2 * seconds)]
        cells = [self.name, f"{self.error:.1e}", *(f"{each:.0f}" for each in figures)]
        return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS)[:5])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--precision")
    parser.add_argument("--route")
    parser.add_argument("--seconds", type=float, default=5, help="of timing, for each model")
    args = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    with torch.no_grad():
        for name in args.models:
            case = Compiled(name, args.device, {"precision": args.precision, "route": args.route})
            print(case.row(args.seconds), flush=True)


if __name__ == "__main__":
    main()
