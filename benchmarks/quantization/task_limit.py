"""Tunes a pretrained image classifier under a limit on its answers, and tries it on other images.

usage: python task_limit.py FOLDER [--budget 60s] [--agreement 0.95]

FOLDER is one that accuracy.py wrote, such as work/resnet18. The limit is the share of 256 crops
whose top class is fp32's. The other 256 are of photographs that the search never saw.
"""

import argparse
import json
import os
import shlex
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "zoo"))
from cases import dynotune  # type: ignore[import-not-found]

SAMPLES = 8


def top_classes(outputs: Path) -> np.ndarray:
    return np.stack([np.load(file)["output"].argmax(-1) for file in sorted(outputs.glob("*.npz"))])


def agreement(outputs: Path, exact: Path) -> float:
    return float((top_classes(outputs) == top_classes(exact)).mean())


def write_samples(folder: Path) -> None:
    """In batches of 32, with fp32's outputs."""
    from real_models import PHOTOGRAPHS, crops

    for kind, names in zip(("searched", "unseen"), PHOTOGRAPHS, strict=True):
        (folder / kind).mkdir(exist_ok=True)
        images = np.concatenate([each["images"] for each in crops(names, 4 * SAMPLES)])
        for number, batch in enumerate(np.split(images, SAMPLES)):
            np.savez(folder / kind / f"{number}.npz", images=batch)
        outputs = f"--outputs={folder / kind}_exact"
        dynotune("run", folder / "model.onnx", "--inputs", folder / kind, outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", default="60s")
    parser.add_argument("--agreement", default="0.95")
    parser.add_argument("--score", action="store_true", help="what the search calls")
    args = parser.parse_args()
    folder = args.folder.resolve()
    if args.score:
        outputs = Path(os.environ["DYNOTUNE_OUTPUTS"])
        print(json.dumps({"agreement": agreement(outputs, folder / "searched_exact")}))
        return
    write_samples(folder)
    subject = [folder / "model.onnx", "--inputs", folder / "searched"]
    score = shlex.join([sys.executable, __file__, str(folder), "--score"])
    limit = [f"--score={score}", f"--limit=agreement>={args.agreement}", f"--budget={args.budget}"]
    dynotune("tune", *subject, "-o", folder / "tuned.engine", *limit)
    dynotune("build", *subject, "-o", folder / "fp16.engine", "--precision=fp16")
    for kind in ("fp16", "tuned"):
        engine = folder / f"{kind}.engine"
        report = dynotune("bench", engine, "--inputs", folder / "unseen/0.npz", "--energy")
        row = {"kind": kind} | {key: report[key] for key in ("latency_ms", "energy_j")}
        for samples in ("searched", "unseen"):
            dynotune("run", engine, "--inputs", folder / samples, "--outputs", folder / "outputs")
            row[samples] = agreement(folder / "outputs", folder / f"{samples}_exact")
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
