"""The zoo's models through torch.compile: their error, and what a call adds to its engine's.

It needs what benchmarks/zoo/export.py does, and `dynotune` installed or on PYTHONPATH.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import dynotune.torch
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "zoo"))

from models import MODELS, load  # noqa: E402

COLUMNS = ["Model", "Error", "First call (s)", "Engine (us)", "Added, waited for", "Added, queued"]
COLUMNS += ["Before the engine", "Dynamo's part", "After it"]


class Idle:
    """Stands for an engine or a graph, and notes when it is reached."""

    def __init__(self, results: Any) -> None:
        self.results = results
        self.reached = 0.0

    def __call__(self, *_: Any) -> Any:
        self.reached = time.perf_counter()
        return self.results

    def overheads(self, call: Callable[[], object], calls: int) -> list[float]:
        """The 5th percentiles of the microseconds before it is reached, and after."""
        times = []
        for _ in range(calls):
            start = time.perf_counter()
            call()
            times.append((self.reached - start, time.perf_counter() - self.reached))
        return [1e6 * statistics.quantiles(each, n=20)[0] for each in zip(*times, strict=True)]


def waited_and_queued(calls: list[Callable[[], object]], device: str) -> list[tuple[float, float]]:
    """For each, the median microseconds of a call that is waited for, and of one in a queue."""
    wait = torch.cuda.synchronize if device.startswith("cuda") else lambda: None
    rounds, queue = (30, 20) if device.startswith("cuda") else (3, 1)

    def timed(call: Callable[[], object], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        return 1e6 * (time.perf_counter() - start) / count

    wait()
    # In turns, so that a drift of the clocks meets all of them.
    waited = [[timed(call, 1) for call in calls] for _ in range(rounds * queue)]
    queued = [[timed(call, queue) for call in calls] for _ in range(rounds)]
    medians = (map(statistics.median, zip(*each, strict=True)) for each in (waited, queued))
    return list(zip(*medians, strict=True))


class Compiled:
    """A model after its first calls, with the engine that those ran."""

    def __init__(self, name: str, device: str, options: dict[str, str | None]) -> None:
        torch.compiler.reset()
        self.name, self.device = name, device
        self.model, make_inputs = load(name)
        self.model.to(device)
        self.inputs = [x.to(device) for x in make_inputs(1).values()]
        self.fast = torch.compile(self.model, backend="dynotune", options=options)
        start = time.monotonic()
        self.call()
        self.seconds = time.monotonic() - start

        runs = []
        run = dynotune.Engine.run

        def recording(engine: dynotune.Engine, given: dict[str, Any]) -> dict[str, Any]:
            runs.append((engine, given))
            return run(engine, given)

        with mock.patch.object(dynotune.Engine, "run", recording):
            self.expected = self.model(*self.inputs)
            self.error = float((self.call() - self.expected).norm() / self.expected.norm())
        if len(runs) != 1:
            sys.exit(f"{name} ran {len(runs)} engines, not one")
        self.engine, self.given = runs[0]

    def call(self) -> torch.Tensor:
        return self.fast(*self.inputs)

    def beside_its_engine(self) -> list[float]:
        """The engine's own microseconds, and what a call adds: waited for, and in a queue."""
        calls = [lambda: self.engine.run(self.given), self.call]
        (waited, queued), through = waited_and_queued(calls, self.device)
        return [waited, through[0] - waited, through[1] - queued]

    def host_work(self, calls: int) -> list[float]:
        """The microseconds before the engine, Dynamo's part of those, and those after it."""
        idle = Idle(self.engine.run(self.given))
        with mock.patch.object(dynotune.Engine, "run", idle):
            before, after = idle.overheads(self.call, calls)
        torch.compiler.reset()
        idle = Idle((self.expected,))
        bare = torch.compile(self.model, backend=lambda *_: idle.__call__)
        floor, _ = idle.overheads(lambda: bare(*self.inputs), calls)
        return [before, floor, after]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS)[:5])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--precision")
    parser.add_argument("--route")
    parser.add_argument("--calls", type=int, default=20_000)
    args = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    with torch.no_grad():
        for name in args.models:
            case = Compiled(name, args.device, {"precision": args.precision, "route": args.route})
            figures = [case.seconds, *case.beside_its_engine(), *case.host_work(args.calls)]
            cells = [name, f"{case.error:.1e}", *(f"{each:.0f}" for each in figures)]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
