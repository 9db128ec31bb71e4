"""Models, samples and shapes as callers give them, in the forms that the extension takes."""

import operator
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from . import _native
from ._arrays import Shape, library_of, numpy_type
from ._errors import InputError
from ._operators import PackedOperator


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


class TorchModule(Protocol):
    def named_buffers(self) -> Any:
        """Which a torch.nn.Module and a torch.export.ExportedProgram both have."""


FilePath = str | os.PathLike[str]
Model = FilePath | bytes | ModelProto | TorchModule
Sample = Mapping[str, Any] | FilePath
Samples = Sample | Iterable[Sample]
# A module's may also be a tensor, or a tuple of arguments.
Examples = Samples | Iterable[Any]
DynamicAxes = Mapping[str, Mapping[int, str]]
Shapes = Mapping[str, Sequence[int]] | Iterable[Mapping[str, Sequence[int]]]
Dims = Mapping[str, int | str | Iterable[int]]

PackedSample = dict[str, tuple[str, Shape, bytes]]


def _serialized(model: Any) -> bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise InputError(
        "the model must be a path, an onnx.ModelProto or its bytes, or a PyTorch module, "
        f"not {type(model).__name__}"
    )


def as_onnx(
    model: Model, inputs: Examples | None, axes: DynamicAxes | None = None
) -> tuple[Model, Any]:
    """The model and its samples, exported if they are PyTorch's. Their owner has imported it."""
    torch = sys.modules.get("torch")
    if torch and isinstance(model, torch.nn.Module | torch.export.ExportedProgram):
        from ._torch.modules import exported

        return exported(model, inputs, axes or {})
    if axes:
        raise InputError("dynamic_axes is for PyTorch's models; an ONNX model declares its own")
    return model, inputs


@contextmanager
def model_file(model: Model) -> Iterator[FilePath]:
    if isinstance(model, str | os.PathLike):
        yield model
        return
    with tempfile.TemporaryDirectory(prefix="dynotune-") as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(_serialized(model))
        yield path


def check_model(
    model: Model,
    output_tensors: Sequence[str] = (),
    operators: Sequence[PackedOperator] | _native.Engine = (),
) -> _native.Model:
    """An engine as `operators` stands for those that it holds."""
    if not isinstance(model, str | os.PathLike) and not output_tensors:
        return _native.parse_model(_serialized(model), operators)
    with model_file(model) as path:
        return _native.load_model(path, output_tensors, operators)


def pack_sample(sample: Mapping[str, Any]) -> PackedSample:
    packed = {}
    for name, given in sample.items():
        array = library_of(given).to_numpy(given)
        array = array.astype(array.dtype.newbyteorder("=")) if not array.dtype.isnative else array
        packed[str(name)] = (array.dtype.name, array.shape, array.tobytes())
    return packed


def unpack_sample(packed: PackedSample) -> dict[str, np.ndarray]:
    return {
        name: np.frombuffer(data, numpy_type(dtype)).reshape(shape)
        for name, (dtype, shape, data) in packed.items()
    }


def samples_of(given: Samples | None) -> list[PackedSample | FilePath]:
    if given is None:
        return []
    samples: list[PackedSample | FilePath] = []
    for sample in [given] if isinstance(given, Mapping | str | os.PathLike) else given:
        if isinstance(sample, Mapping):
            samples.append(pack_sample(sample))
        elif isinstance(sample, str | os.PathLike):
            samples.append(sample)
        else:
            raise InputError(
                f"a sample must be a dict of arrays by name, or a file, not {type(sample).__name__}"
            )
    return samples


def _sizes(name: str, given: Any) -> list[int]:
    try:
        sizes = [operator.index(size) for size in given]
        if min(sizes, default=0) >= 0:
            return sizes
    except TypeError:
        pass
    raise InputError(f"the sizes of '{name}' must be whole numbers from 0 up, not {given!r}")


def shapes_of(given: Shapes | None) -> list[dict[str, list[int]]]:
    entries: list[Any] = [given] if isinstance(given, Mapping) else list(given or ())
    if not all(isinstance(entry, Mapping) for entry in entries):
        raise InputError("shapes go by input name, such as {'image': (1, 3, 224, 224)}")
    return [{name: _sizes(name, shape) for name, shape in entry.items()} for entry in entries]


def dims_of(given: Dims | None) -> list[str]:
    """As the command line's --dim takes them."""
    texts = []
    for name, sizes in (given or {}).items():
        if not isinstance(sizes, str):
            listed = _sizes(name, sizes if isinstance(sizes, Iterable) else [sizes])
            sizes = ",".join(map(str, listed))
        if not sizes:
            raise InputError(f"dimension '{name}' has no sizes")
        texts.append(f"{name}={sizes}")
    return texts


def pairs_of(given: Mapping[str, str] | None) -> list[str]:
    """As the command line's --state takes them."""
    if given is not None and not isinstance(given, Mapping):
        raise InputError("state goes by input name, such as {'past_*': 'present_*'}")
    return [f"{name}={output}" for name, output in (given or {}).items()]


def texts_of(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def require_distinct(written: FilePath, sources: Iterable[object]) -> None:
    if not os.path.exists(written):
        return
    for source in sources:
        if isinstance(source, str | os.PathLike) and (
            os.path.exists(source) and os.path.samefile(written, source)
        ):
            raise InputError(f"writing '{written}' would overwrite the input '{source}'")
