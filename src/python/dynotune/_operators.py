"""Custom operators as callers give them, in the form that the extension takes."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ._errors import InputError

Operator = str | os.PathLike[str] | Mapping[str, Any]
Operators = Operator | Iterable[Operator]
# The fields of C++'s CustomOperator: a file, a description, and a serialised reference.
PackedOperator = tuple[str, str, bytes]


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    raise InputError(f"an operator's description cannot hold a {type(value).__name__}")


def _packed(operator: Operator) -> PackedOperator:
    if isinstance(operator, str | os.PathLike):
        return os.fspath(operator), "", b""
    if not isinstance(operator, Mapping):
        raise InputError(f"an operator is a dict or a JSON file, not {type(operator).__name__}")
    description = dict(operator)
    reference = b""
    if hasattr(description.get("reference"), "SerializeToString"):
        reference = description.pop("reference").SerializeToString()
    elif isinstance(description.get("reference"), bytes):
        reference = description.pop("reference")
    return "", json.dumps(description, default=_plain), reference


def operators_of(given: Operators | None) -> list[PackedOperator]:
    if isinstance(given, str | os.PathLike | Mapping):
        return [_packed(given)]
    return [_packed(each) for each in given or ()]
