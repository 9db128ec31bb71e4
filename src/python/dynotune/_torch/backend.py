"""What Dynamo hands a backend: a graph whose arguments are tensors, weights, sizes and numbers."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from . import early_start
from .decompositions import DECOMPOSITIONS
from .engines import Options
from .exporting import ExportError, exporting, traced
from .segments import Shared, picker, symbolic_axes, tell
from .splitting import IS_WEIGHT

# A Python number that varies gets engines for so many of its values.
_MOST_NUMBERS = 8
_MOST_REASONS = 5
_SET_GRAD_ENABLED = torch._C._set_grad_enabled

Runner = Callable[..., Any]


def _tell_reasons(reasons: list[str]) -> None:
    more = f"; and {len(reasons) - _MOST_REASONS} more" if len(reasons) > _MOST_REASONS else ""
    text = "; ".join(reasons[:_MOST_REASONS]) + more
    tell(f"Dynotune leaves some work to PyTorch: {text}")


def _example(node: Node) -> Any:
    return node.meta.get("example_value")


def _tensors_at(node: Node) -> list[torch.Tensor]:
    values = pytree.tree_leaves([_example(each) for each in node.all_input_nodes])
    return [each for each in values if isinstance(each, torch.Tensor)]


def _is_wrapped_number(node: Node) -> bool:
    """Dynamo passes a float that may vary as a tensor, and starts the graph with its `item()`."""
    is_wrapped = getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False)
    return is_wrapped and all(user.target == "item" for user in node.users)


@dataclass
class _WrappedNumber:
    value: float

    def item(self) -> float:
        return self.value


class _CompiledGraph:
    def __init__(self, module: GraphModule, examples: Sequence[Any], options: Options) -> None:
        self._module = module
        self._shared = Shared(options)
        nodes = module.graph.find_nodes(op="placeholder")
        self._wrapped = {k for k, node in enumerate(nodes) if _is_wrapped_number(node)}
        self._places = [
            k for k, x in enumerate(examples) if torch.is_tensor(x) and k not in self._wrapped
        ]
        self._tensors = picker(self._places)
        self._axes = [symbolic_axes(_example(node)) for node in self._tensors(nodes)]
        self._is_weight = [
            "_dynamo_static_input_type" in node.meta.get("tensor_dict", {}) and not axes
            for node, axes in zip(self._tensors(nodes), self._axes, strict=True)
        ]
        self._stated = [getattr(x, "_dynamo_dynamic_range", ()) for x in self._tensors(examples)]
        found = {name: (k, axis) for k, own in enumerate(self._axes) for axis, name in own.items()}
        others = {k: str(_example(x)) for k, x in enumerate(nodes) if k not in set(self._places)}
        # The tensor and the axis that have each size.
        self._sizes = {k: found[name] for k, name in others.items() if name in found}
        self._numbers = [k for k in others if k not in self._sizes]
        # Which engine a Python number selects is known only once the graph is called.
        self._early = (
            None if self._numbers else early_start.install(module, examples, compile_graph)
        )
        self._paths = [early_start.path_of(x) for x in self._tensors(nodes)] if self._early else []
        self._runners: dict[tuple[Any, ...], Runner] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        numbers = self._numbers_in(arguments) if self._numbers else ()
        runner = self._runners.get(numbers) or self._add_runner(numbers, arguments)
        results = runner(*arguments)
        if self._shared.reasons:
            _tell_reasons([*dict.fromkeys(self._shared.reasons)])
            self._shared.reasons.clear()
        return results

    def _numbers_in(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(
            arguments[k].item() if k in self._wrapped else arguments[k] for k in self._numbers
        )

    def _add_runner(self, numbers: tuple[Any, ...], arguments: Sequence[Any]) -> Runner:
        with self._lock:
            if numbers not in self._runners:
                if len(self._runners) == _MOST_NUMBERS:
                    self._shared.reasons.append("a Python number keeps changing")
                    return self._module.forward
                try:
                    self._runners[numbers] = self._runner(numbers, self._tensors(arguments))
                except ExportError as error:
                    self._shared.reasons.append(str(error))
                    self._runners[numbers] = self._module.forward
            return self._runners[numbers]

    def _functional(self, numbers: tuple[Any, ...], tensors: Sequence[Any]) -> ExportedProgram:
        def on_tensors(*given: torch.Tensor) -> Any:
            arguments: dict[int, Any] = dict(zip(self._places, given, strict=True))
            arguments |= {k: given[at].size(axis) for k, (at, axis) in self._sizes.items()}
            for k, number in zip(self._numbers, numbers, strict=True):
                arguments[k] = _WrappedNumber(number) if k in self._wrapped else number
            return self._module.forward(*(arguments[k] for k in range(len(arguments))))

        program = traced(on_tensors, tensors, self._axes)
        with exporting():
            return program.run_decompositions(dict(DECOMPOSITIONS))

    def _runner(self, numbers: tuple[Any, ...], tensors: Sequence[torch.Tensor]) -> Runner:
        program = self._functional(numbers, tensors)
        signature, module = program.graph_signature, program.graph_module
        if any(spec.kind == InputKind.TOKEN for spec in signature.input_specs):
            raise ExportError("a graph has an operator with a side effect")
        nodes = module.graph.find_nodes(op="placeholder")
        held = [
            (program.constants | program.state_dict)[spec.target]
            for spec in signature.input_specs
            if spec.kind != InputKind.USER_INPUT
        ]
        given = nodes[len(held) :]
        places = {node.name: k for k, node in enumerate(given)}
        changed = [
            places[spec.target]
            for spec in signature.output_specs
            if spec.kind == OutputKind.USER_INPUT_MUTATION
        ]
        self._require_plain(module, changed)
        for node in nodes[: len(held)]:
            node.meta[IS_WEIGHT] = True
        for k, node in enumerate(given):
            node.meta[IS_WEIGHT] = self._is_weight[k] and k not in changed
            names = symbolic_axes(node.meta["val"])
            for stated in self._stated[k]:
                if stated.dim in names and stated.max is not None:
                    self._shared.ranges[names[stated.dim]] = f"{stated.min or 2}..{stated.max}"
        parts = self._shared.split(module)
        self._start_first_part_early(parts, len(held))
        outer = parts.forward
        tensors_in = self._tensors

        def run(*arguments: Any) -> Any:
            tensors = tensors_in(arguments)
            results = outer(*held, *tensors)
            for k, result in zip(changed, results, strict=False):
                tensors[k].copy_(result)
            return results[len(changed) :]

        return _in_plain_modes(run)

    def _start_first_part_early(self, parts: GraphModule, held: int) -> None:
        first = next(x for x in parts.graph.nodes if x.op not in ("placeholder", "get_attr"))
        if self._early is not None and first.op == "call_method":
            given = parts.graph.find_nodes(op="placeholder")[held:]
            paths = dict(zip(given, self._paths, strict=True))
            segment, *arguments = first.args
            getattr(parts, segment.target).start_early(self._early, [*map(paths.get, arguments)])

    def _require_plain(self, module: GraphModule, changed: list[int]) -> None:
        """Functional nodes and dense results cannot stand for everything."""
        if module.graph.find_nodes(op="call_function", target=torch.ops.aten.as_strided.default):
            raise ExportError("a graph has as_strided, which depends on how tensors lie in memory")
        switches = self._module.graph.find_nodes(op="call_function", target=_SET_GRAD_ENABLED)
        if switches and switches[-1].args[0] != torch.is_grad_enabled():
            raise ExportError("a graph leaves the recording of gradients switched")
        inputs = self._tensors(self._module.graph.find_nodes(op="placeholder"))
        written = {_example(inputs[k]).untyped_storage() for k in changed}
        if any(
            x.untyped_storage() in written for x in _tensors_at(self._module.graph.output_node())
        ):
            raise ExportError("a graph returns an argument that it has changed in place")


def _in_plain_modes(run: Runner) -> Runner:
    """Tracing has written out autocast's casts, and dropped the graph's own `no_grad`."""
    if torch.is_grad_enabled():
        run = torch.no_grad()(run)
    for kind in ("cpu", "cuda"):
        if torch.is_autocast_enabled(kind):
            run = torch.autocast(kind, enabled=False)(run)
    return run


def compile_graph(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Runner:
    """The backend of `torch.compile`. Engines are built on the first call, for its tensors.

    Options:
        precision, route: As for `dynotune.build`.
        tune: True, or a dict of `dynotune.tune`'s arguments. The mode "max-autotune" is True.
        cache: Whether engines are kept between runs of the program.
        progress: Whether notices and a search's progress are printed.
    """
    parsed = Options.of(options or {}, mode)
    nodes = [node for node in module.graph.nodes if node.op != "placeholder"]
    values = pytree.tree_leaves([_example(node) for node in nodes])
    if any(getattr(x, "grad_fn", None) is not None for x in values):
        _tell_reasons(["a graph records gradients; call the model under torch.no_grad()"])
        return module.forward
    return _CompiledGraph(module, examples, parsed)
