"""Writes quantised files as tools and publishers make them, for benchmarks/cpu/compare.py.

usage: python cpu_files.py WORK

They are Xenova's all-MiniLM-L6-v2, and ResNet-18 from each of ONNX Runtime's three quantisers.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import transformers
from accuracy import Reader, read_samples
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from real_models import texts, write

MINILM = "Xenova/all-MiniLM-L6-v2"


def main() -> None:
    work = Path(sys.argv[1])
    folder = work / "files"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(hf_hub_download(MINILM, "onnx/model_quantized.onnx"), folder / "minilm.onnx")
    tokeniser = transformers.AutoTokenizer.from_pretrained(MINILM)
    text = " ".join(texts("literature")[:20])
    tokens = tokeniser(text, truncation=True, max_length=128, return_tensors="np")
    np.savez(folder / "minilm.b1.inputs.npz", **tokens)

    source = work / "resnet18/model.onnx"
    if not source.exists():
        write("resnet18", source.parent)
    samples = read_samples(source.parent / "calibration")[:2]
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(source, folder / "qdq.onnx", Reader(samples), per_channel=True)
    quantization.quantize_static(
        source,
        folder / "qoperator.onnx",
        Reader(samples),
        quantization.QuantFormat.QOperator,
        activation_type=unsigned,
    )
    quantization.quantize_dynamic(source, folder / "dynamic.onnx", weight_type=unsigned)
    for name in ("qdq", "qoperator", "dynamic"):
        np.savez(folder / f"{name}.b1.inputs.npz", images=samples[0]["images"][:1])


if __name__ == "__main__":
    main()
