"""Exports pretrained models as their users do, each with one real sample.

Writes FOLDER/MODEL/model.onnx and FOLDER/MODEL/inputs.npz, for check.py.
"""

import argparse
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import huggingface_hub
import networks
import numpy as np
import timm
import torch
import torchvision
import transformers
from real_inputs import SENTENCES, SPEECH_RATE, photograph, speech
from torch import Tensor, nn


class ByName(nn.Module):
    """Calls a Hugging Face model with named tensors, and gives its named outputs."""

    def __init__(self, model: nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(result[name] for name in self.outputs)


class WithPast(nn.Module):
    """One decoding step, with the cache as plain tensors: a key and a value for each layer."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        ids, mask, *past = tensors
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids=ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


@dataclass
class Export:
    """A module, or the path of a published ONNX file."""

    model: nn.Module | str
    inputs: dict[str, Tensor]
    outputs: list[str] = field(default_factory=list)
    needs_legacy: bool = False
    dynamic_axes: dict[str, dict[int, str]] | None = None


def by_name(model: nn.Module, inputs: dict[str, Tensor], *outputs: str) -> Export:
    return Export(ByName(model, list(inputs), list(outputs)), dict(inputs), list(outputs))


def tokens(name: str, sentences: list[str]) -> dict[str, Tensor]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return dict(tokenizer(sentences, padding=len(sentences) > 1, return_tensors="pt"))


def pixels(name: str, **settings: object) -> dict[str, Tensor]:
    processor = transformers.AutoImageProcessor.from_pretrained(name, **settings)
    return dict(processor(photograph(), return_tensors="pt"))


def image() -> Tensor:
    return timm.data.create_transform(224, crop_pct=0.95)(photograph())[None]


def minilm() -> Export:
    name = "Xenova/all-MiniLM-L6-v2"
    return Export(huggingface_hub.hf_hub_download(name, "onnx/model.onnx"), tokens(name, SENTENCES))


def resnet18(dtype: torch.dtype = torch.float32) -> Export:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    return Export(model.to(dtype), {"images": image().to(dtype)}, ["logits"])


def distilgpt2() -> Export:
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    text = tokens(name, SENTENCES[:1])
    cache = model(text["input_ids"][:, :-1], use_cache=True).past_key_values
    past = {
        f"{number}.{kind}": tensor.detach().contiguous()
        for number, layer in enumerate(cache.layers)
        for kind, tensor in (("key", layer.keys), ("value", layer.values))
    }
    inputs = {"input_ids": text["input_ids"][:, -1:], "attention_mask": text["attention_mask"]}
    inputs |= {f"past_key_values.{key}": tensor for key, tensor in past.items()}
    return Export(WithPast(model), inputs, ["logits", *(f"present.{key}" for key in past)])


def t5_small() -> Export:
    name = "google-t5/t5-small"
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, use_cache=False)
    inputs = tokens(name, [f"translate English to German: {text}" for text in SENTENCES])
    inputs["decoder_input_ids"] = model.generate(**inputs, max_new_tokens=6)
    return by_name(model, inputs, "logits", "encoder_last_hidden_state")


def whisper_tiny() -> Export:
    name = "openai/whisper-tiny"
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name, use_cache=False)
    processor = transformers.AutoProcessor.from_pretrained(name)
    inputs = dict(processor(speech(), sampling_rate=SPEECH_RATE, return_tensors="pt"))
    inputs["decoder_input_ids"] = processor.tokenizer("Front", return_tensors="pt").input_ids
    return by_name(model, inputs, "logits", "encoder_last_hidden_state")


def dinov2_small() -> Export:
    name = "facebook/dinov2-small"
    return by_name(transformers.AutoModel.from_pretrained(name), pixels(name), "last_hidden_state")


def detr() -> Export:
    name = "facebook/detr-resnet-50"
    model = transformers.AutoModelForObjectDetection.from_pretrained(name)
    return by_name(model, pixels(name), "logits", "pred_boxes")


def untrained(model: nn.Module, *outputs: str) -> Export:
    return Export(networks.with_statistics(model, image()), {"images": image()}, list(outputs))


def bert_base(layers: int = 12) -> Export:
    mask = (torch.arange(128) < 100).long()[None]
    inputs = {"input_ids": torch.randint(1000, 30000, mask.shape), "attention_mask": mask}
    inputs["token_type_ids"] = torch.zeros_like(mask)
    axes = {name: {0: "batch", 1: "length"} for name in [*inputs, "output"]}
    return Export(networks.Bert(layers), inputs, ["output"], needs_legacy=True, dynamic_axes=axes)


def torchvision_detector(name: str, **settings: float) -> Export:
    model = torchvision.models.get_model(name, weights=None, weights_backbone=None, **settings)
    pictures = torchvision.transforms.ToTensor()(photograph().resize((400, 320)))[None]
    normalised = model.transform(pictures)[0].tensors
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            # The statistics of this one batch keep the activations from fading to nothing.
            layer.momentum = None
    networks.with_statistics(model.backbone, torch.cat([normalised, normalised.flip(3) / 2]))
    for path, weight in model.named_parameters():
        if "classification_head" in path and weight.ndim == 4:
            # Untrained scores lie so close together that rounding would decide their order.
            weight.data *= 5
    return Export(model, {"images": pictures}, list(model.eval()(pictures)[0]), needs_legacy=True)


MODELS: dict[str, Callable[[], Export]] = {
    "minilm": minilm,
    "resnet18": resnet18,
    "resnet18_fp16": lambda: resnet18(torch.float16),
    "distilgpt2": distilgpt2,
    "t5_small": t5_small,
    "whisper_tiny": whisper_tiny,
    "dinov2_small": dinov2_small,
    "detr": detr,
    "bert_base": bert_base,
    "unet": lambda: untrained(networks.UNet(), "classes"),
    "yolo_head": lambda: untrained(networks.Detector(), "boxes", "scores", "labels"),
    "ssdlite320": lambda: torchvision_detector("ssdlite320_mobilenet_v3_large"),
    "fasterrcnn_mobilenet": lambda: torchvision_detector(
        "fasterrcnn_mobilenet_v3_large_320_fpn", box_score_thresh=0.014
    ),
}


def write(export: Export, folder: Path, legacy: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    legacy |= export.needs_legacy
    if isinstance(export.model, str):
        shutil.copyfile(export.model, folder / "model.onnx")
    else:
        torch.onnx.export(
            export.model.eval().requires_grad_(False),
            tuple(export.inputs.values()),
            folder / "model.onnx",
            input_names=list(export.inputs),
            output_names=export.outputs,
            dynamic_axes=export.dynamic_axes,
            dynamo=not legacy,
            opset_version=17 if legacy else None,
            verbose=False,
        )
    np.savez(folder / "inputs.npz", **{name: x.numpy() for name, x in export.inputs.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; by default all")
    parser.add_argument("--legacy", action="store_true", help="use the TorchScript exporter")
    args = parser.parse_args()
    if unknown := set(args.models) - set(MODELS):
        parser.error(f"no model {', '.join(sorted(unknown))}")
    for name in args.models or MODELS:
        torch.manual_seed(0)
        write(MODELS[name](), args.folder / name, args.legacy)
        print(f"wrote {args.folder / name}", flush=True)


if __name__ == "__main__":
    main()
