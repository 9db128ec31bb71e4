"""Times the zoo's models in fewer bits beside fp16, on this machine's GPU.

usage: python speed.py WORK MODEL:BATCH... [--kinds KIND...] [--budget 120s] [--prepare]

`file` is the model as ONNX Runtime's tools quantise it: a convolutional one by quantize_static in
the Q/DQ format with scales per channel, and a transformer by quantize_dynamic. `tuned` searches
within rel_l2 0.04, and `tuned_fp16` does so with every layer in fp16. Errors are against fp32, on a
sample that no calibration or search has seen.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
from onnxruntime import quantization

import onnx

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "zoo"))
from cases import Case, Record, dynotune, export_missing  # type: ignore[import-not-found]

KINDS = ("fp16", "file", "int8", "fp8", "tuned_fp16", "tuned")
SAMPLES = 4
Sample = dict[str, np.ndarray]


def other_sample(case: Case, seed: int) -> Sample:
    """The reference's inputs with other pixels or tokens."""
    random = np.random.default_rng(seed)
    sample = dict(np.load(case.file("inputs.npz")))
    name, like = next(iter(sample.items()))
    if like.dtype == np.float32:
        return sample | {name: random.standard_normal(like.shape, np.float32)}
    return sample | {name: random.integers(like.min(), like.max(), like.shape)}


class FewRows(quantization.CalibrationDataReader):
    def __init__(self, sample: Sample) -> None:
        self.samples = iter([{name: array[:4] for name, array in sample.items()}])

    def get_next(self) -> Sample | None:
        return next(self.samples, None)


def quantised_file(case: Case) -> Path:
    target: Path = case.onnx.with_suffix(".quantised.onnx")
    if target.exists():
        return target
    model = onnx.load(case.onnx)
    if any(node.op_type == "Softmax" for node in model.graph.node):
        # The quantiser transposes some weights, and leaves their stated shapes as they were.
        del model.graph.value_info[:]
        quantization.quantize_dynamic(model, target)
    else:
        reader = FewRows(other_sample(case, 0))
        quantization.quantize_static(case.onnx, target, reader, per_channel=True)
    return target


def samples_folder(case: Case) -> Path:
    folder: Path = case.file("samples")
    if not folder.exists():
        folder.mkdir()
        for seed in range(SAMPLES):
            np.savez(folder / f"{seed}.npz", allow_pickle=False, **other_sample(case, seed))
    return folder


def measure(case: Case, kind: str, budget: str) -> Record:
    engine = case.file(f"{kind}.engine")
    model = quantised_file(case) if kind == "file" else case.onnx
    is_calibrated = kind not in ("fp16", "file")
    flags = ["-o", engine, "--inputs", samples_folder(case) if is_calibrated else case.samples[1]]
    start = time.perf_counter()
    if kind.startswith("tuned"):
        flags += ["--precision=fp16"] * (kind == "tuned_fp16")
        Path(f"{engine}.study.jsonl").unlink(missing_ok=True)
        dynotune("tune", model, *flags, "--max-error=rel_l2=0.04", "--budget", budget)
    else:
        precision = kind if is_calibrated else "fp16"
        dynotune("build", model, *flags, "--precision", precision, "--no-check")
    seconds = time.perf_counter() - start
    report = dynotune("bench", engine, *case.samples, "--energy")
    record = {"case": case.name, "kind": kind, "build_s": seconds}
    return record | {
        key: report[key] for key in ("latency_ms", "sustained_ms", "energy_j", "error")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--budget", default="120s")
    parser.add_argument("--prepare", action="store_true", help="only write the models and samples")
    args = parser.parse_args()
    cases = [Case.parse(text, args.work) for text in args.cases]
    export_missing(cases)
    for case in cases:
        for kind in args.kinds:
            if not args.prepare:
                print(json.dumps(measure(case, kind, args.budget)), flush=True)
            elif kind != "fp16":
                (quantised_file if kind == "file" else samples_folder)(case)


if __name__ == "__main__":
    main()
