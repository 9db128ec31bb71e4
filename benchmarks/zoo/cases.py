"""What the zoo's scripts share: the cases, their files, and the dynotune program."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
MAIN_MODELS = ("resnet50", "efficientnet_b0", "vit_b16", "bert_base", "gpt2")
OTHER_MODELS = (
    "mobilenet_v3",
    "resnext50",
    "densenet121",
    "convnext_tiny",
    "swin_tiny",
    "small_llama",
)
# The wider benchmark: each model with its batch.
WIDER_MODELS = {
    "whisper_encoder": 1,
    "wav2vec2": 1,
    "modernbert": 1,
    "llama_prompt": 1,
    "deberta_v3": 4,
    "t5_encoder": 8,
    "denoiser": 2,
    "latent_decoder": 1,
    "segformer_b0": 1,
    "unet": 1,
    "super_resolver": 1,
    "detector": 1,
    "bilstm": 16,
    "regnety_032": 32,
}
MODELS = (*MAIN_MODELS, *OTHER_MODELS, *WIDER_MODELS)
WIDER_CASES = [f"{model}:{batch}" for model, batch in WIDER_MODELS.items()]
ALL_CASES = [f"{model}:{batch}" for model in MAIN_MODELS for batch in (1, 32)]
Record = dict[str, Any]


@dataclass(frozen=True)
class Case:
    model: str
    batch: int
    work: Path
    exporter: str = "dynamo"

    @staticmethod
    def parse(text: str, work: Path, exporter: str = "dynamo") -> "Case":
        model, _, batch = text.partition(":")
        if model not in MODELS or not batch.isdigit():
            raise SystemExit(f"'{text}' is not MODEL:BATCH with a model of {', '.join(MODELS)}")
        return Case(model, int(batch), work, exporter)

    @property
    def name(self) -> str:
        return f"{self.model}:{self.batch}"

    @property
    def onnx(self) -> Path:
        return self.work / self.exporter / f"{self.model}.onnx"

    def file(self, ending: str) -> Path:
        return self.onnx.with_suffix(f".b{self.batch}.{ending}")

    @property
    def samples(self) -> list[str | Path]:
        return ["--inputs", self.file("inputs.npz"), "--reference", self.file("outputs.npz")]


def export_missing(cases: Iterable[Case]) -> None:
    """Exports the models side by side."""
    commands: dict[Path, list[str]] = {}
    for case in cases:
        if case.file("outputs.npz").exists():
            continue
        legacy = ["--legacy"] if case.exporter == "legacy" else []
        start = [
            sys.executable,
            str(HERE / "export.py"),
            str(case.onnx.parent),
            case.model,
            *legacy,
        ]
        commands.setdefault(case.onnx, start).extend(["--batch", str(case.batch)])
    environment = os.environ | {
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "2",
        "PYTHONWARNINGS": "ignore",
    }
    exports = [
        subprocess.Popen(each, env=environment, stdout=sys.stderr) for each in commands.values()
    ]
    if any([export.wait() for export in exports]):
        raise SystemExit("an export failed: see the traceback above")


def dynotune(*arguments: str | Path) -> Record:
    """Runs the program of a bundle or of a build, and returns its JSON."""
    root = HERE.parent.parent
    program = root / "bin/dynotune" if (root / "bin").exists() else root / "build/bin/dynotune"
    done = subprocess.run([program, *arguments, "--json"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)
