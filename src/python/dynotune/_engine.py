import json
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from . import _native
from ._arrays import Shape, TensorInfo
from ._calls import Call
from ._context import Context, described
from ._errors import InputError
from ._operators import Operators, operators_of
from ._search import MaxError, error_limits_of
from ._sources import (
    Dims,
    DynamicAxes,
    Examples,
    FilePath,
    Model,
    Samples,
    Shapes,
    as_onnx,
    check_model,
    dims_of,
    pack_sample,
    pairs_of,
    require_distinct,
    samples_of,
    shapes_of,
    texts_of,
)


class Engine:
    """A compiled model with its weights on the device, from `build`, `load` or `tune`.

    Threads may share it.
    """

    def __init__(self, native: _native.Engine) -> None:
        self._native = native
        self._contexts: list[Context] = []
        self._idle: list[Context] = []
        self._has_state = bool(native.states())
        self._looks_for_overflow = "-precision" in native.route()

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{each.name}: {each.dtype}{list(each.shape)}" for each in tensors)
            for tensors in (self.inputs, self.outputs)
        )
        return f"<dynotune.Engine ({inputs}) -> ({outputs}) on {self.device}>"

    @property
    def inputs(self) -> list[TensorInfo]:
        return described(self._native.inputs())

    @property
    def outputs(self) -> list[TensorInfo]:
        """At the first shapes that it was built for."""
        return described(self._native.outputs())

    @property
    def states(self) -> list[TensorInfo]:
        """The inputs that contexts keep, which `inputs` leaves out."""
        return described(self._native.states())

    @property
    def device(self) -> str:
        """Such as "cuda:0 (NVIDIA H200)"."""
        return self._native.device()

    @property
    def route(self) -> str:
        return self._native.route()

    @property
    def compilations(self) -> int:
        """How many plans it has compiled for shapes that it was not built for."""
        return self._native.compilations()

    @property
    def graph_launches(self) -> int:
        """How many CUDA graphs `run` has launched: one for each call on a GPU."""
        return sum(context.graph_launches for context in self._contexts)

    @property
    def plain_launches(self) -> int:
        """How many steps `run` has run outside a CUDA graph."""
        return sum(context.plain_launches for context in self._contexts)

    def run(
        self, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """One inference, from arrays by name to arrays by name.

        PyTorch or CuPy inputs give outputs of the same library, and all others NumPy arrays. If
        every tensor is on the GPU and of one of those two libraries, nothing is copied, and the
        run is queued on that library's current stream as its own operations are. Any other run
        has ended when this returns.

        `outputs` holds arrays to write some or all of the results into, instead of new ones.
        """
        if self._has_state:
            raise InputError("the engine has state, which a context keeps: use context().run")
        try:
            context = self._idle.pop()
        except IndexError:
            context = self.context()
            self._contexts.append(context)
        try:
            results = context.run(inputs, outputs)
        finally:
            self._idle.append(context)
        if self._looks_for_overflow:
            self._looks_for_overflow = False
            self._warn_of_overflow(inputs, results)
        return results

    def _warn_of_overflow(self, inputs: Mapping[str, Any], results: Mapping[str, Any]) -> None:
        """Only NumPy's results are sure to be on the host, and complete."""
        faulty = {
            name: array
            for name, array in results.items()
            if isinstance(array, np.ndarray) and not np.isfinite(array).all()
        }
        if faulty:
            packed = pack_sample(inputs), pack_sample(faulty)
            Call().run(lambda: self._native.warn_of_overflow(*packed))

    def compare(self, inputs: Samples, max_error: MaxError | None = None) -> dict[str, Any]:
        """Where it loses accuracy on `inputs`; see `dynotune.compare`."""
        samples = samples_of(inputs)
        if not samples:
            raise InputError("there are no sample inputs to compare on")
        limits = error_limits_of(max_error)
        return json.loads(Call().run(lambda: self._native.compare(samples, limits)))

    def context(self) -> Context:
        """A new context, with a state of its own, and for runs that overlap with others."""
        return Context(self._native)

    def save(
        self, path: FilePath, targets: str | Sequence[str] = (), *, compact: bool = False
    ) -> None:
        """Atomic: an existing file stays whole until the new one is.

        The file also gets plans for `targets`, such as "sm_86", by this route and calibration.
        A `compact` one keeps only 16 bits of the weights that the route multiplies narrow.
        """
        save = self._native.save_compact if compact else self._native.save
        Call().run(lambda: save(path, texts_of(targets)))

    def refit(self, weights: Model | Mapping[str, Any], inputs: Examples | None = None) -> None:
        """Swaps in other weights, with no search. After an exception the old ones stay.

        Each context takes them at its next run, and keeps its state.

        Args:
            weights: A model with the same nodes, or arrays by the names of its initializers.
            inputs: Samples, to redo the calibration and to check a narrow precision. A PyTorch
                module is exported with them.
        """
        if isinstance(weights, Mapping):
            packed, samples = pack_sample(weights), samples_of(cast(Samples, inputs))
            Call().run(lambda: self._native.refit(packed, samples))
        else:
            model, given = as_onnx(weights, inputs)
            Call().run(
                lambda: self._native.refit(check_model(model, (), self._native), samples_of(given))
            )
        self._looks_for_overflow = "-precision" in self.route

    def inspect(self) -> dict[str, Any]:
        """Every step with its kernel, precision and ONNX nodes, as `dynotune inspect --json`."""
        return json.loads(self._native.inspect())

    def smallest_built_shapes(self, shapes: Mapping[str, Sequence[int]]) -> dict[str, Shape] | None:
        """The smallest built shapes that `shapes` can be padded to."""
        found = self._native.smallest_built_shapes(shapes_of(shapes)[0])
        return None if found is None else {name: tuple(shape) for name, shape in found.items()}


def build(
    model: Model,
    output: FilePath | None = None,
    *,
    precision: str | None = None,
    route: str | None = None,
    inputs: Examples | None = None,
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    state: Mapping[str, str] | None = None,
    dynamic_axes: DynamicAxes | None = None,
    operators: Operators | None = None,
    strict_shapes: bool = False,
    device: str | None = None,
    targets: str | Sequence[str] = (),
    output_tensors: str | Sequence[str] = (),
    timing_cache: FilePath | None = None,
    check: bool = True,
    progress: bool = True,
) -> Engine:
    """Compiles an ONNX model, as `dynotune build` does.

    Args:
        model: A path, an onnx.ModelProto or its bytes; or a PyTorch module or exported program.
        output: Where to save the engine as well.
        precision: "fp32", "tf32", "fp16", "bf16", "fp8", "int8", "int8_weights" or "int4",
            instead of the model's own types.
        route: Knob settings, such as "-schedule:pdl=off"; see `knobs`.
        inputs: Samples, each a dict of arrays or a file: shapes to build for, and what a
            quantised precision is calibrated on.
        shapes: More shapes to build for, such as {"image": (1, 3, 224, 224)}, or a list of those.
        dims: Sizes of named dimensions to build for, such as {"batch": [1, 8]}, or ranges, such as
            {"length": "1..512"}, all of which are then served with no compilation.
        state: For each input, the output that is its next value, such as {"past_*": "present_*"}.
            Each context keeps those, and `dims` gives their capacity.
        dynamic_axes: Of a PyTorch model, names for `dims`, such as {"x": {0: "batch"}}.
        operators: Custom operators that the model uses, each described by a dict or a JSON file.
        strict_shapes: Fail if a dimension cannot take its range, and refuse other shapes.
        device: "cpu", "cuda" or "cuda:N". By default the GPU if there is one.
        targets: More devices that its file has plans for, such as "sm_86". None need be present.
        output_tensors: Tensors to cut the model after.
        timing_cache: A file for tactic timings, instead of the one in the user's cache.
        check: Under a narrow precision, whether to run some of `inputs` in the model's own types
            too, and say how far apart the results are.
        progress: Whether notices are printed, or only logged.
    """
    model, given = as_onnx(model, inputs, dynamic_axes)
    samples = samples_of(given)
    options = {
        "precision": precision,
        "route": route,
        "samples": samples,
        "shapes": shapes_of(shapes),
        "dims": dims_of(dims),
        "state": pairs_of(state),
        "strict_shapes": strict_shapes,
        "device": device,
        "targets": texts_of(targets),
        "timing_cache": timing_cache,
        "check": check,
    }
    if output is not None:
        require_distinct(output, [model, *samples])
        _native.require_writable(output)
    cut, custom = texts_of(output_tensors), operators_of(operators)
    engine = Engine(
        Call(progress).run(lambda: _native.build(check_model(model, cut, custom), options))
    )
    if output is not None:
        engine.save(output)
    return engine


def load(
    path: FilePath,
    *,
    device: str | None = None,
    allow_rebuild: bool = False,
    strict_shapes: bool = False,
    retime: bool = False,
) -> Engine:
    """Opens an engine file. It holds machine code: load only ones that you trust.

    Args:
        device: By default, the kind of device that the engine was built for.
        allow_rebuild: Rebuild an engine that has no plans for this device, instead of refusing it.
        strict_shapes: Refuse shapes that it was not built for, instead of compiling them.
        retime: Time its tactics, unless that was done on this model of device. Every later load
            finds the result in the user's cache.
    """
    return Engine(
        Call().run(lambda: _native.load(path, device or "", allow_rebuild, strict_shapes, retime))
    )


def knobs() -> Any:
    """Every knob with its values, default and help, as `dynotune knobs --json`."""
    return json.loads(_native.knobs())
