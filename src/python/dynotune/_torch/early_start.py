"""Starts a graph's first engine before Dynamo has checked its guards.

Dynamo spends tens of microseconds of each call on guards and on fetching the weights, and the GPU
would be idle meanwhile. So one of the first guards, which always holds, queues the engine on the
frame's own tensors. A run only writes new tensors, and those are dropped unless the other guards
hold too and the graph is then called on the very same inputs.
"""

import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from operator import is_
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .._engine import Engine
from . import release
from .weights import ByWeights

# The keys that lead from a frame's locals to a tensor, as in ("args", 0).
Path = tuple[int | str, ...]
Results = dict[str, torch.Tensor]

# On the CPU a run has nothing to overlap with, and would hold Dynamo's lock on the guards.
_DEVICES = ("cuda",)
# A recompilation wastes a run or two. More mean that another graph serves such inputs too.
_MOST_WASTED = 16
# Indexing any other might run the user's code.
_CONTAINERS = (dict, list, tuple)


def path_of(argument: Node) -> Path | None:
    """None unless it is a local of the frame, or lies in its lists, tuples and dicts."""
    from torch._dynamo.source import DictGetItemSource, GetItemSource, LocalSource

    source: Any = getattr(argument.meta.get("grapharg"), "source", None)
    keys: list[int | str] = []
    while type(source) in (GetItemSource, DictGetItemSource) and type(source.index) in (int, str):
        keys.append(source.index)
        source = source.base
    return (source.local_name, *reversed(keys)) if type(source) is LocalSource else None


@dataclass(frozen=True)
class Target:
    """What to start, and on which tensors."""

    engines: ByWeights[Engine]
    # Each input's name, path, and shape, type and device. Another shape might need a compilation.
    inputs: Sequence[tuple[str, Path, tuple[torch.Size, torch.dtype, torch.device]]]


class _Unclaimed(threading.local):
    run: tuple[Engine, Results, Results | BaseException] | None = None


class EarlyStart:
    def __init__(self) -> None:
        self.target: Target | None = None
        self._wasted = 0
        self._unclaimed = _Unclaimed()

    def claim(self, engine: Engine | None, inputs: Sequence[torch.Tensor]) -> Results | None:
        """The results of this call's early run, if that was of this engine on these inputs."""
        run, self._unclaimed.run = self._unclaimed.run, None
        if run is None:
            return None
        started, given, results = run
        if isinstance(results, BaseException):
            raise results
        return results if started is engine and all(map(is_, given.values(), inputs)) else None

    def guard(self, frame: dict[str, Any]) -> bool:
        if self._unclaimed.run is not None:
            self._wasted += 1
            self._unclaimed.run = None
        target = self.target if self._wasted < _MOST_WASTED else None
        if target is None or (lone := target.engines.lone) is None:
            return True
        engine, inputs = lone[0], {}
        try:
            for name, path, described in target.inputs:
                x: Any = frame
                for key in path:
                    x = x[key] if type(x) in _CONTAINERS else None
                if type(x) is not torch.Tensor or (x.shape, x.dtype, x.device) != described:
                    return True
                inputs[name] = x
        except (LookupError, TypeError, RuntimeError):
            return True
        try:
            self._unclaimed.run = engine, inputs, engine.run(inputs)
        except BaseException as error:
            # Dynamo would swallow it, even a Ctrl-C, and compile the frame again.
            self._unclaimed.run = engine, inputs, error
        return True


def install(module: GraphModule, examples: Sequence[Any], backend: object) -> EarlyStart | None:
    """Adds the guard to the frame that Dynamo is compiling, if `backend` gets its calls directly.

    A backend around ours might change the inputs or the stream first, or capture the call.
    """
    devices = {x.device.type for x in examples if isinstance(x, torch.Tensor)}
    if not release.has_known_internals() or devices.isdisjoint(_DEVICES):
        return None
    from torch._dynamo.eval_frame import innermost_backend
    from torch._dynamo.guards import install_guard
    from torch._dynamo.source import ShapeEnvSource
    from torch._dynamo.symbolic_convert import tls

    output = getattr(getattr(tls, "current_tx", None), "output", None)
    # The guards of a package are saved to a file, which this one cannot be.
    if output is None or output.graph is not module.graph or output.package is not None:
        return None
    if getattr(innermost_backend(output.compiler_fn), "compiler_fn", None) is not backend:
        return None
    early = EarlyStart()
    # Dynamo's guards may outlive the graph, and must not keep its engine.
    find = weakref.ref(early)

    def start(frame: dict[str, Any]) -> bool:
        return (found := find()) is None or found.guard(frame)

    def add_guard(builder: Any, _: object) -> None:
        builder.add_python_lambda_leaf_guard_to_root(
            ["start(L)"], ["Dynotune's early start"], {"start": start}, is_epilogue=False
        )

    # That source sorts it after the guards on PyTorch's modes, and it runs before those on values.
    install_guard(ShapeEnvSource().make_guard(add_guard))
    return early
