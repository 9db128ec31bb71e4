"""A part of a graph that runs as one engine, built on its first call."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from operator import itemgetter
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree

from .._engine import Engine
from .._errors import InputError
from .._sources import check_model
from .early_start import EarlyStart, Path, Target
from .engines import Options, cached_engine, device_name
from .exporting import NamedAxes, onnx_file, traced
from .splitting import IS_WEIGHT, Splitter
from .weights import ByWeights, state_of

Tensors = Sequence[torch.Tensor]

_MOST_ERROR = 0.25


@cache
def tell(notice: str) -> None:
    """Once in a process."""
    logging.getLogger("dynotune").warning("%s", notice)


@dataclass
class Shared:
    """What the segments of one graph have in common."""

    options: Options
    # By the name of a size, as `build` takes them.
    ranges: dict[str, str] = field(default_factory=dict)
    # Why something stays in PyTorch, until the user has been told.
    reasons: list[str] = field(default_factory=list)

    def split(self, module: GraphModule, refused: set[Any] | None = None) -> GraphModule:
        splitter = Splitter(module, partial(Segment, self, refused is None), refused or ())
        outer = splitter.run()
        self.reasons += splitter.reasons
        return outer


def symbolic_axes(tensor: torch.Tensor) -> NamedAxes:
    sizes = {axis: size for axis, size in enumerate(tensor.shape) if isinstance(size, torch.SymInt)}
    return {axis: str(size) for axis, size in sizes.items() if not size.node.expr.is_number}


def picker(positions: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """Quicker than a comprehension, for the hundreds of arguments that a model has."""
    return itemgetter(*positions) if len(positions) > 1 else lambda all: [all[k] for k in positions]


def _can_lower(node: Node, values: dict[Node, Any]) -> bool:
    given = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
    leaves, structure = pytree.tree_flatten(given)
    places = [k for k, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def alone(*tensors: torch.Tensor) -> Any:
        replaced = dict(enumerate(leaves)) | dict(zip(places, tensors, strict=True))
        args, kwargs = pytree.tree_unflatten(replaced.values(), structure)
        return node.target(*args, **kwargs)

    try:
        check_model(onnx_file(traced(alone, [leaves[k] for k in places], [])))
    except InputError:
        return False
    return True


def _resembles(got: torch.Tensor, expected: torch.Tensor) -> bool:
    """Loose enough for any precision: it looks for a fault of the exporter, or an overflow."""
    if got.shape != expected.shape:
        return False
    if not expected.is_floating_point():
        return bool((got != expected).sum() <= _MOST_ERROR * expected.numel())
    counts = expected.isfinite()
    got, expected = got[counts].double(), expected[counts].double()
    return bool((got - expected).norm() <= _MOST_ERROR * expected.norm())


class Segment(torch.nn.Module):
    def __init__(self, shared: Shared, may_split: bool, module: GraphModule) -> None:
        super().__init__()
        runner = _Runner(shared, may_split, module)
        self.run, self.start_early = runner.run, runner.start_early


class _Runner:
    def __init__(self, shared: Shared, may_split: bool, module: GraphModule) -> None:
        self._shared = shared
        self._may_split = may_split
        self._module = module
        self._arguments = module.graph.find_nodes(op="placeholder")
        self._lock = threading.Lock()
        self._fallback: Callable[..., Tensors] | None = None
        self._layout = _Layout(self._arguments, lambda k: self._arguments[k].meta[IS_WEIGHT])
        self._early: EarlyStart | None = None
        self._paths: Sequence[Path | None] = ()

    def start_early(self, early: EarlyStart, paths: Sequence[Path | None]) -> None:
        """For a segment that nothing precedes. `paths` say where the frame has each argument."""
        self._early, self._paths = early, paths

    def run(self, *tensors: torch.Tensor) -> Tensors:
        if self._fallback is not None:
            return self._fallback(*tensors)
        layout = self._layout
        inputs = layout.inputs(tensors)
        engine, has_its_weights = layout.engines.lone or (None, None)
        try:
            results = self._early and self._early.claim(engine, inputs)
            if engine is not None and has_its_weights is not None:
                # A lone engine starts first, so that the weights are compared while the GPU works.
                results = results or engine.run(layout.named(inputs))
                if has_its_weights(tensors):
                    return [*results.values()]
            engine = layout.engines.entries.get(state_of(layout.weights(tensors)))
            if engine is not None:
                return [*engine.run(layout.named(inputs)).values()]
        except InputError as error:
            self._shared.reasons.append(f"an engine refuses a shape: {error}")
            return self._module.forward(*tensors)
        del results
        with self._lock:
            self._prepare(tensors)
        return self.run(*tensors)

    def _prepare(self, tensors: Tensors) -> None:
        layout = self._layout
        weights = layout.weights(tensors)
        if self._fallback is not None or state_of(weights) in layout.engines.entries:
            return
        if restless := layout.engines.restless(weights):
            fixed = {place for k, place in enumerate(layout.weight_places) if k not in restless}
            layout = self._layout = _Layout(self._arguments, fixed.__contains__)
            if any(isinstance(weights[k], torch.nn.Parameter) for k in restless):
                tell("Dynotune cannot pack weights that keep changing or come from inference mode")
        try:
            layout.engines.add(layout.weights(tensors), self._engine(layout, tensors))
        except _Refused as error:
            self._fallback = self._smaller_parts(tensors, str(error))
        if self._early is not None:
            self._early.target = None if self._fallback else layout.target(self._paths, tensors)

    def _engine(self, layout: "_Layout", tensors: Tensors) -> Engine:
        options = self._shared.options
        weights = layout.weights(tensors)
        inputs = layout.named(layout.inputs(tensors))
        device = next(iter(inputs.values())).device
        axes = {x.name: symbolic_axes(x.meta["val"]) for x in layout.inputs(self._arguments)}
        sizes = {name for each in axes.values() for name in each.values()}
        ranges = {name: text for name, text in self._shared.ranges.items() if name in sizes}
        outputs = [f"result.{k}" for k in range(len(self._module.graph.output_node().args[0]))]

        def in_own_order(*given: torch.Tensor) -> Tensors:
            by_place = dict(zip(layout.input_places + layout.weight_places, given, strict=True))
            return self._module.forward(*(by_place[k] for k in range(len(given))))

        def make() -> Engine:
            try:
                program = traced(in_own_order, [*inputs.values()], [*axes.values()], weights)
                model = onnx_file(program, [*inputs], outputs, axes)
                check_model(model)
            except InputError as error:
                raise _Refused(error) from error
            try:
                engine = options.engine_for(model, inputs, dims=ranges, device=device_name(device))
            except InputError as error:
                # Any other fault lies with the options, and is the user's to see.
                if str(error).startswith(("node '", "input '", "output '")):
                    raise _Refused(error) from error
                raise
            pairs = zip(engine.run(inputs).values(), self._module.forward(*tensors), strict=True)
            if not all(_resembles(*pair) for pair in pairs):
                raise _Refused("an engine's first results were far from PyTorch's")
            return engine

        if not options.is_repeatable():
            return make()
        described = [(x.dtype, x.shape) for x in inputs.values()]
        description = self._module.code, layout.weight_places, described, axes, ranges, options
        return cached_engine(description, weights, device, make)

    def _smaller_parts(self, tensors: Tensors, cause: str) -> Callable[..., Tensors]:
        """Tries each kind of operator alone, and leaves those that fail in PyTorch."""
        refused = set()
        if self._may_split:
            interpreter = Interpreter(self._module, garbage_collect_values=False)
            interpreter.run(*tensors)
            nodes = [x for x in self._module.graph.nodes if hasattr(x.target, "namespace")]
            kinds = {x.target: x for x in nodes if not isinstance(interpreter.env[x], int)}
            refused = {kind for kind, x in kinds.items() if not _can_lower(x, interpreter.env)}
        if refused:
            return self._shared.split(self._module, refused).forward
        self._shared.reasons.append(cause)
        return self._module.forward


class _Refused(Exception):
    """The exporter or the compiler cannot take a segment."""


class _Layout:
    """Which arguments of a segment its engines hold as weights, and which are their inputs."""

    def __init__(self, arguments: Sequence[Node], is_weight: Callable[[int], bool]) -> None:
        places = range(len(arguments))
        self.weight_places = [k for k in places if is_weight(k)]
        self.input_places = [k for k in places if not is_weight(k)]
        self.weights = picker(self.weight_places)
        self.inputs = picker(self.input_places)
        self.names = [arguments[k].name for k in self.input_places]
        self.engines: ByWeights[Engine] = ByWeights(self.weight_places)

    def named(self, inputs: Tensors) -> dict[str, torch.Tensor]:
        return dict(zip(self.names, inputs, strict=True))

    def target(self, paths: Sequence[Path | None], tensors: Tensors) -> Target | None:
        """For an early start on inputs like these, if the frame has them all."""
        inputs = []
        for name, path, x in zip(self.names, self.inputs(paths), self.inputs(tensors), strict=True):
            if path is None:
                return None
            inputs.append((name, path, (x.shape, x.dtype, x.device)))
        return Target(self.engines, inputs)
