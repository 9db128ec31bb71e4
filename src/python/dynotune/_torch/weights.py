"""Engines hold copies of weights, so each call must see whether the weights are still the same."""

import ctypes
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from typing import Generic, TypeVar

import torch

from .._native import WeightMarks
from . import release

Built = TypeVar("Built")
# Each weight's address, and the count of in-place changes that PyTorch keeps for it.
State = tuple[tuple[int, ...], tuple[int, ...]]
Matcher = Callable[[tuple[torch.Tensor, ...]], bool]

_address = torch.Tensor.data_ptr
_version = attrgetter("_version")


def state_of(weights: Sequence[torch.Tensor]) -> State:
    """One that no entry has, if a weight was made in inference mode and so has no count."""
    try:
        return tuple(map(_address, weights)), tuple(map(_version, weights))
    except RuntimeError:
        return (0,), (-1,)


@cache
def _native_getters() -> tuple[int, int]:
    """Where PyTorch's own code for a tensor's address and for its version is."""
    library = ctypes.CDLL(torch._C.__file__)
    return (
        ctypes.addressof(ctypes.c_char.in_dll(library, "aoti_torch_get_data_ptr")),
        ctypes.addressof(ctypes.c_char.in_dll(library, "_ZNK2at10TensorBase8_versionEv")),
    )


def matcher(places: Sequence[int], state: State) -> Matcher:
    """Tells whether the weights at `places` among a call's arguments have that state."""
    if release.has_known_internals():
        return WeightMarks(torch.Tensor, *_native_getters(), places, *state).match
    return lambda arguments: state_of([arguments[k] for k in places]) == state


class ByWeights(Generic[Built]):
    """What was built for each set of weights. Modules of one class share a compiled graph."""

    def __init__(self, places: Sequence[int]) -> None:
        """`places` are the weights' among the arguments of a call."""
        self.entries: dict[State, Built] = {}
        # While there is just one entry: it, and a quicker test of a call's arguments.
        self.lone: tuple[Built, Matcher] | None = None
        self._places = places
        self._dropped: list[State] = []
        self._changes: Counter[int] = Counter()

    def add(self, weights: Sequence[torch.Tensor], built: Built) -> None:
        state = state_of(weights)
        self.entries[state] = built
        self._note_lone()
        # Another tensor may get a freed one's address.
        for weight in weights:
            weakref.finalize(weight.untyped_storage(), _drop, weakref.ref(self), state)

    def drop(self, state: State) -> None:
        if state in self.entries:
            del self.entries[state]
            self._dropped.append(state)
            self._note_lone()

    def _note_lone(self) -> None:
        self.lone = None
        if len(entries := [*self.entries.items()]) == 1:
            state, built = entries[0]
            lone = built, matcher(self._places, state)
            # A freed weight drops its entry at any time, on any thread.
            self.lone = lone if state in self.entries else None

    def restless(self, weights: Sequence[torch.Tensor]) -> set[int]:
        """Of weights with no entry: those changed more than once, or whose changes go unseen."""
        if unseen := {number for number, weight in enumerate(weights) if weight.is_inference()}:
            return unseen
        state = state_of(weights)
        for old in list(self.entries):
            if any(a == b and v != w for a, v, b, w in zip(*old, *state, strict=True)):
                self.drop(old)
        changed: set[int] = set()
        while self._dropped:
            pairs = enumerate(zip(*self._dropped.pop(), *state, strict=True))
            changed |= {number for number, (a, v, b, w) in pairs if (a, v) != (b, w)}
        self._changes.update(changed)
        return {number for number, count in self._changes.items() if count > 1}


def _drop(owner: "weakref.ref[ByWeights[Built]]", state: State) -> None:
    if (entries := owner()) is not None:
        entries.drop(state)
