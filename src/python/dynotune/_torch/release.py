"""PyTorch's private interfaces make calls quicker, but only in releases they were tested on."""

import torch

_TESTED = ("2.11.",)


def has_known_internals() -> bool:
    return torch.__version__.startswith(_TESTED)
