"""Pretrained models with real inputs, in two sets that share no photograph and no text."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import skimage.data
import torch

Sample = dict[str, np.ndarray]
BATCH = 8
TOKENS = 32
# Quotations and sayings, from Debian's fortunes-min.
FORTUNES = Path("/usr/share/games/fortunes")
# Those that scikit-image ships, for calibration and then for judging.
PHOTOGRAPHS = (
    ("astronaut", "coffee", "immunohistochemistry", "camera"),
    ("chelsea", "rocket", "hubble_deep_field", "coins"),
)


@dataclass(frozen=True)
class RealModel:
    module: torch.nn.Module
    calibration: list[Sample]
    held_out: list[Sample]


def crops(names: tuple[str, ...], count: int) -> list[Sample]:
    from PIL import Image
    from torchvision.transforms import v2

    torch.manual_seed(0)
    crop = v2.Compose(
        [
            v2.RandomResizedCrop(224, scale=(0.2, 1)),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )
    photographs = [Image.fromarray(getattr(skimage.data, name)()).convert("RGB") for name in names]
    batch = photographs * (BATCH // len(names))
    return [{"images": torch.stack([crop(each) for each in batch]).numpy()} for _ in range(count)]


def classifier(name: str) -> RealModel:
    import timm

    module = timm.create_model(name, pretrained=True)
    return RealModel(module, crops(PHOTOGRAPHS[0], 8), crops(PHOTOGRAPHS[1], 8))


def texts(file: str) -> list[str]:
    return [" ".join(each.split()) for each in (FORTUNES / file).read_text().split("\n%\n")]


class FirstResult(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.model(input_ids=input_ids, attention_mask=attention_mask)[0]
        return result * attention_mask[..., None] if result.dim() == 3 else result


def encoder(name: str, kind: str) -> RealModel:
    import transformers

    tokeniser = transformers.AutoTokenizer.from_pretrained(name)

    def batches(file: str, count: int) -> list[Sample]:
        padding = {"padding": "max_length", "truncation": True, "max_length": TOKENS}
        tokens = tokeniser(texts(file)[: BATCH * count], return_tensors="np", **padding)
        names = ("input_ids", "attention_mask")
        return [{key: tokens[key][k::count].copy() for key in names} for k in range(count)]

    module = FirstResult(getattr(transformers, kind).from_pretrained(name))
    return RealModel(module, batches("literature", 16), batches("fortunes", 32))


MODELS: dict[str, Callable[[], RealModel]] = {
    "resnet18": functools.partial(classifier, "resnet18.a1_in1k"),
    "resnet50": functools.partial(classifier, "resnet50.a1_in1k"),
    "minilm": functools.partial(encoder, "sentence-transformers/all-MiniLM-L6-v2", "AutoModel"),
    "sst2": functools.partial(
        encoder,
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "AutoModelForSequenceClassification",
    ),
}


def write(name: str, folder: Path) -> None:
    """Writes model.onnx, and the folders `calibration` and `held_out`."""
    model = MODELS[name]()
    for kind, samples in (("calibration", model.calibration), ("held_out", model.held_out)):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for number, sample in enumerate(samples):
            np.savez(folder / kind / f"{number:02}.npz", allow_pickle=False, **sample)
    example = model.calibration[0]
    torch.onnx.export(
        model.module.eval(),
        tuple(map(torch.from_numpy, example.values())),
        folder / "model.onnx",
        input_names=list(example),
        output_names=["output"],
        dynamic_axes={name: {0: "batch"} for name in [*example, "output"]},
        dynamo=False,
        opset_version=17,
    )
