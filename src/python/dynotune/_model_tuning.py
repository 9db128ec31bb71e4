import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from . import _native
from ._engine import Engine, load
from ._errors import InputError
from ._operators import Operators, operators_of
from ._search import Duration, Files, MaxError, Names, Search, Trial
from ._sources import (
    Dims,
    DynamicAxes,
    Examples,
    FilePath,
    Model,
    PackedSample,
    Samples,
    Shapes,
    as_onnx,
    dims_of,
    model_file,
    pairs_of,
    require_distinct,
    samples_of,
    shapes_of,
    unpack_sample,
)


@dataclass(frozen=True)
class ModelTrial(Trial):
    """One route, and what measuring it gave."""

    accepted: bool
    """Measured, and inside every limit."""
    route: str
    """As `build` takes it."""
    point: dict[str, str]
    """The parameters that differ from their defaults."""


Score = Callable[[list[dict[str, np.ndarray]]], float | Mapping[str, float]]
Strategy = Callable[[dict[str, list[str]], list[ModelTrial]], Mapping[str, object] | None]


@dataclass(frozen=True)
class TuningResult:
    best: ModelTrial
    default: ModelTrial | None
    """Timed again beside `best` at the end. None if the default route failed."""
    gain: float
    """How many times better than the default the best finalist was."""
    gain_interval: tuple[float, float]
    """The 95% interval of `gain`."""
    front: list[ModelTrial] = field(repr=False)
    """The trials inside the limits that no other beats on every objective."""
    trials: list[ModelTrial] = field(repr=False)
    overflow_sites: list[str]
    """Where fp16 overflows."""
    path: Path | None
    study: Path | None
    _load: Callable[[], Engine] = field(repr=False, compare=False)

    @cached_property
    def engine(self) -> Engine:
        """The best engine, ready to run."""
        return self._load()


def _scoring(score: Score) -> Callable[[list[PackedSample]], dict[str, float]]:
    def scored(outputs: list[PackedSample]) -> dict[str, float]:
        answer = score([unpack_sample(sample) for sample in outputs])
        values = answer if isinstance(answer, Mapping) else {"score": answer}
        try:
            return {str(name): float(value) for name, value in values.items()}
        except (TypeError, ValueError):
            raise InputError(
                f"a score must be a number or a dict of numbers, not {answer!r:.200}"
            ) from None

    return scored


def _code_text(code: object) -> str:
    if isinstance(code, CodeType):
        return repr((code.co_code, code.co_names, [*map(_code_text, code.co_consts)]))
    return repr(sorted(map(repr, code)) if isinstance(code, frozenset) else code)


def _fingerprint(score: Score) -> str:
    """Changes when the function is edited, so that no study lends it another's scores."""
    digest = hashlib.sha256(_code_text(getattr(score, "__code__", None)).encode()).hexdigest()
    return f"{getattr(score, '__qualname__', type(score).__qualname__)} {digest[:8]}"


def _proposing(strategy: Strategy) -> Callable[..., dict[str, str] | None]:
    trials: list[ModelTrial] = []

    def propose(space: dict[str, list[str]], news: list[dict[str, Any]]) -> dict[str, str] | None:
        trials.extend(ModelTrial(**fields) for fields in news)
        point = strategy(space, list(trials))
        if point is None:
            return None
        if not isinstance(point, Mapping):
            raise InputError(f"a strategy must return a dict of values or None, not {point!r:.200}")
        return {str(name): str(value) for name, value in point.items()}

    return propose


def _paired(inputs: Samples | None, reference: Samples | None) -> list[tuple[Any, Any]]:
    samples = samples_of(inputs)
    if reference is None:
        return [(sample, None) for sample in samples]
    references = samples_of(reference)
    if len(references) != len(samples):
        raise InputError(f"there are {len(samples)} inputs and {len(references)} references")
    return list(zip(samples, references, strict=True))


def _shape_flags(shapes: Shapes | None) -> list[str]:
    entries = shapes_of(shapes)
    if any(entry.keys() != entries[0].keys() for entry in entries):
        raise InputError("each entry of shapes must name the same inputs")
    return [
        f"{name}={'x'.join(map(str, shape)) or 'scalar'}"
        for entry in entries
        for name, shape in entry.items()
    ]


def _engine_device(device: str | None) -> str | None:
    """A search may use several devices, and its engine loads on the first."""
    return None if device in (None, "cuda:all") else str(device).split(",")[0].strip()


def tune(
    model: Model,
    output: FilePath | None = None,
    *,
    inputs: Examples | None = None,
    reference: Samples | None = None,
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    state: Mapping[str, str] | None = None,
    dynamic_axes: DynamicAxes | None = None,
    operators: Operators | None = None,
    search_samples: int | None = None,
    route: str | None = None,
    space: str | None = None,
    batch_sizes: Iterable[int] = (),
    streams: Iterable[int] = (),
    minimize: Names = (),
    maximize: Names = (),
    limits: Names = (),
    max_error: MaxError | None = None,
    score: Score | None = None,
    score_name: str | None = None,
    budget: Duration | None = None,
    trials: int | None = None,
    trial_timeout: Duration | None = None,
    strategy: str | Strategy | None = None,
    seed: int = 0,
    warm_start: Files = (),
    study: FilePath | None = None,
    device: str | None = None,
    include_transfers: bool = False,
    tune_clocks: bool = False,
    tune_power_limit: bool = False,
    on_trial: Callable[[ModelTrial], object] | None = None,
    progress: bool = True,
) -> TuningResult:
    """Searches a model's routes for the best engine inside the limits, as `dynotune tune` does.

    By default it minimises latency for 120 s, at a relative L2 error of at most 1e-2. Ctrl-C saves
    the best engine so far to `output`, and then raises KeyboardInterrupt. Callbacks run on the
    caller's thread, and an exception from one ends the search and is raised from here.

    Args:
        model: A path, an onnx.ModelProto or its bytes; or a PyTorch module or exported program.
        output: The engine file to write, with its study beside it. An existing study is resumed.
        inputs: Samples, each a dict of arrays or a file.
        reference: The right outputs for each of `inputs`; else those of the model in its own types.
        shapes, dims, dynamic_axes: More shapes to tune for, as in `build`.
        state: As in `build`. The dicts in `inputs` are then one sequence, and so is each folder.
        operators: As in `build`. The parameters of their kernels are tuned with the model.
        search_samples: How many samples of each shape the search sees; finalists see all.
        route: Knobs to pin, such as "-precision=fp16".
        space: Routes to search, such as "-precision=[fp16|bf16]"; else every knob that applies.
        batch_sizes, streams: Values of these to search as well.
        minimize, maximize: Objectives, such as "latency" and "energy"; several give a front.
        limits: Such as "latency<=2" or "top1>=0.76".
        max_error: A bound on rel_l2, or text such as "logits:rel_l2=1e-3", or a dict of bounds.
        score: Your own accuracy function. From a candidate's outputs, a dict of arrays for each
            sample, it returns named numbers for objectives and limits; one alone is named "score".
        score_name: A study is resumed only under the same name. By default it follows the
            function's name and code, so give a new one when its data changes.
        budget, trial_timeout: Seconds, or text such as "2m".
        trials: How many points to evaluate, failures included.
        warm_start: Studies of other models or cards. The knobs that gained there come first.
        strategy: A built-in one by name, or your own: from each parameter's values (the default
            first) and the trials so far, it returns the values to try next, or None to end.
        on_trial: Called after each trial.
        progress: Whether progress is printed.

    Raises:
        LimitsNotMet: No route is inside the limits.
    """
    model, given = as_onnx(model, inputs, dynamic_axes)
    samples = _paired(given, reference)
    sources: Sequence[object] = [model, *(each for pair in samples for each in pair)]
    for written in (output, study):
        if written:
            require_distinct(written, sources)
    options: dict[str, Any] = {
        "samples": samples,
        "shapes": _shape_flags(shapes),
        "dims": dims_of(dims),
        "state": pairs_of(state),
        "operators": operators_of(operators),
        "search_samples": search_samples,
        "route": route,
        "space": space,
        "batch_sizes": list(batch_sizes),
        "streams": list(streams),
        "minimize": minimize,
        "maximize": maximize,
        "limits": limits,
        "max_error": max_error,
        "score_name": score_name or (score and _fingerprint(score)),
        "budget": budget,
        "trials": trials,
        "trial_timeout": trial_timeout,
        "strategy": None if callable(strategy) else strategy,
        "seed": seed,
        "warm_start": warm_start,
        "study": study,
        "device": device,
        "include_transfers": include_transfers,
        "tune_clocks": tune_clocks,
        "tune_power_limit": tune_power_limit,
    }
    search = Search(options, "latency", progress)
    relay = search.call.relay
    search.options["score"] = None if score is None else relay(_scoring(score))
    search.options["propose"] = relay(_proposing(strategy)) if callable(strategy) else None

    with ExitStack() as temporary:
        if output is None:
            folder = tempfile.TemporaryDirectory(prefix="dynotune-", ignore_cleanup_errors=True)
            path = Path(temporary.enter_context(folder), "tuned.engine")
        else:
            path = Path(os.path.abspath(output))
        search.options |= {"model": temporary.enter_context(model_file(model)), "output": path}
        fields = search.run(_native.tune, ModelTrial, on_trial)
        if search.call.was_interrupted:
            raise KeyboardInterrupt(f"the best engine so far is in {output}" if output else "")
        # Without a file to come back to, the engine is loaded now.
        engine = None if output else load(path, device=_engine_device(device))

    result = TuningResult(
        **fields
        | {
            "default": fields["default"] and ModelTrial(**fields["default"]),
            "path": path if output else None,
            "study": fields["study"] if output or study else None,
            "_load": lambda: engine or load(path, device=_engine_device(device)),
        }
    )
    search.call.console.show_line(_summary(result))
    return result


def _summary(result: TuningResult) -> str:
    best, default = result.best, result.default
    text = f"Best of {len(result.trials)} trials: {best.measurements['latency']:.4g} ms"
    if default is not None:
        text += f" (the default takes {default.measurements['latency']:.4g} ms)"
    return f"{text}, error {best.measurements['error']:.3g}; route: {best.route or 'the default'}"
