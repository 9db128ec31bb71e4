import os
from typing import Any

from . import _native
from ._engine import Engine, build, load
from ._errors import InputError
from ._operators import Operators
from ._search import MaxError
from ._sources import Model, Samples, samples_of, unpack_sample


def compare(
    model: Model | Engine,
    inputs: Samples,
    *,
    precision: str | None = None,
    route: str | None = None,
    max_error: MaxError | None = None,
    device: str | None = None,
    operators: Operators | None = None,
) -> dict[str, Any]:
    """Where a narrow precision loses accuracy, as `dynotune compare --json`.

    The result has each site's error and range under "sites", then "first_overflow",
    "first_at_fault" and "mend", a route that was seen to meet the limit.

    Args:
        model: An ONNX model, as `build` takes it, or an engine or its file.
        inputs: Samples, each a dict of arrays or a file. The sites are those of the worst one.
        precision: As for `build`.
        route: As for `build`.
        max_error: As for `tune`. By default a bound on rel_l2 that suits the precision.
        device: As for `build`.
        operators: As for `build`.
    """
    # An iterator can be read only once, and a build reads the samples too.
    samples = [
        unpack_sample(each) if isinstance(each, dict) else each for each in samples_of(inputs)
    ]
    if isinstance(model, str | os.PathLike) and _native.is_engine_file(model):
        model = load(model, device=device)
    if not isinstance(model, Engine):
        model = build(
            model,
            precision=precision,
            route=route,
            inputs=samples,
            device=device,
            operators=operators,
            check=False,
        )
    elif precision or route:
        raise InputError("the engine is already built; precision and route need the ONNX model")
    return model.compare(samples, max_error)
