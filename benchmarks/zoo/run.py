"""Tunes the zoo's cases and times them beside torch.compile, on this machine's GPU.

usage: python run.py RESULTS.jsonl [MODEL:BATCH...] [--budget 30s] [--max-error 3e-3] [--work DIR]
       python run.py --pool RESULTS.jsonl...

Each case adds a line to RESULTS.jsonl, and the table pools all the lines. Times from different
machines are never compared: a ratio comes from one line, and pooling takes their geometric mean.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from cases import ALL_CASES, HERE, WIDER_CASES, Case, Record, dynotune, export_missing


def time_peers(cases: list[Case]) -> dict[str, Record]:
    command = [sys.executable, str(HERE / "peers.py"), *(case.name for case in cases)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return {f"{row['model']}:{row['batch']}": row for row in rows}


def bench(case: Case, *subject: str | Path) -> Record:
    """In the peer's terms, from a new process."""
    report = dynotune("bench", *subject, *case.samples, "--energy")
    return {
        "ms": report["latency_ms"],
        "sustained_ms": report["sustained_ms"],
        "mJ": report["energy_j"] * 1e3,
        "rel_l2": report["error"],
        "first_result_s": report["first_result_s"],
    }


def tune(case: Case, budget: str, max_error: float) -> Record:
    engine = case.file("engine")
    Path(f"{engine}.study.jsonl").unlink(missing_ok=True)
    start = time.perf_counter()
    limits = ["--max-error", f"rel_l2={max_error}", "--budget", budget]
    tuning = dynotune("tune", case.onnx, "-o", engine, *case.samples, *limits)
    record = {"budget": budget, "max_error": max_error, "tune_s": time.perf_counter() - start}
    return record | {"trials": tuning["trials"], "route": tuning["best"]["route"]}


def tuned_in_rounds(
    cases: list[Case], budget: str, max_error: float, together: int
) -> Iterator[tuple[Case, Future[Record]]]:
    """A round is given once all its searches have ended, so that the GPU is idle for timing."""
    for start in range(0, len(cases), together):
        with ThreadPoolExecutor(together) as pool:
            searches = [
                (case, pool.submit(tune, case, budget, max_error))
                for case in cases[start : start + together]
            ]
        yield from searches


def best_ms(timing: Record) -> float:
    return min(timing["ms"], timing["sustained_ms"])


RATIOS: dict[str, Callable[[Record], float]] = {
    "Tuned": lambda row: best_ms(row["peer"]) / best_ms(row["tuned"]),
    "Tuned, sustained": lambda row: row["peer"]["sustained_ms"] / row["tuned"]["sustained_ms"],
    "Untuned fp16": lambda row: best_ms(row["peer"]) / best_ms(row["fp16"]),
    "Energy": lambda row: row["peer"]["mJ"] / row["tuned"]["mJ"],
    "Tuned over untuned": lambda row: best_ms(row["fp16"]) / best_ms(row["tuned"]),
}


UNTUNED_RATIOS: dict[str, Callable[[Record], float]] = {
    "Untuned fp16": RATIOS["Untuned fp16"],
    "Energy": lambda row: row["peer"]["mJ"] / row["fp16"]["mJ"],
}


def print_table(rows: list[Record]) -> None:
    """Milliseconds and errors are the last run's; ratios are pooled."""
    ours, shown = (
        ("tuned", RATIOS) if all("tuned" in row for row in rows) else ("fp16", UNTUNED_RATIOS)
    )
    runs = defaultdict(list)
    for row in rows:
        runs[row["case"]].append(row)
    pooled = {
        case: [statistics.geometric_mean(map(ratio, own)) for ratio in shown.values()]
        for case, own in runs.items()
    }

    def line(cells: list[str], ratios: list[float]) -> None:
        print("| " + " | ".join(cells + [f"{ratio:.2f}x" for ratio in ratios]) + " |")

    line(["Case", "`torch.compile`, ms", "Dynotune, ms", "`rel_l2`", *shown], [])
    print("|---" * (4 + len(shown)) + "|")
    for case, own in runs.items():
        times = [f"{best_ms(own[-1][side]):.3f}" for side in ("peer", ours)]
        line([case, *times, f"{own[-1][ours]['rel_l2']:.1e}"], pooled[case])
    for title, ending in (("Geometric mean", ""), ("Batch 1 alone", ":1")):
        columns = zip(*(pooled[case] for case in runs if case.endswith(ending)), strict=True)
        line([title, "", "", ""], [statistics.geometric_mean(column) for column in columns])
    for row in rows:
        if "fp8" in row:
            ms, error = best_ms(row["fp8"]), row["fp8"]["rel_l2"]
            speed = best_ms(row["peer"]) / ms
            print(f"{row['case']} in fp8: {ms:.3f} ms, {speed:.2f}x, rel_l2 {error:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("results", type=Path)
    parser.add_argument("cases", nargs="*", help="all ten by default; with --pool, more results")
    parser.add_argument("--pool", action="store_true", help="only print the table")
    parser.add_argument("--wider", action="store_true", help="the wider cases by default")
    parser.add_argument("--route", default="", help="for the plain builds, as --route=...")
    parser.add_argument("--untuned", action="store_true", help="only the plain fp16 build")
    parser.add_argument("--budget", default="30s")
    parser.add_argument(
        "--together", type=int, default=1, metavar="N", help="searches that take turns on the GPU"
    )
    parser.add_argument("--max-error", type=float, default=3e-3)
    parser.add_argument(
        "--fp8", action="append", default=[], metavar="CASE", help="also time it in fp8"
    )
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "dynotune-zoo")
    args = parser.parse_args()

    if not args.pool:
        names = args.cases or (WIDER_CASES if args.wider else ALL_CASES)
        cases = [Case.parse(text, args.work) for text in names]
        with ThreadPoolExecutor(1) as background:
            exports = background.submit(export_missing, cases)
            peers = time_peers(cases)
            exports.result()
        tuned = tuned_in_rounds(cases, args.budget, args.max_error, args.together)
        for case, search in [(each, None) for each in cases] if args.untuned else tuned:
            record = {"case": case.name, "peer": peers[case.name]}
            try:
                if search is not None:
                    record |= search.result() | {"together": args.together}
                    record["tuned"] = bench(case, case.file("engine"))
                for precision in ["fp16"] + ["fp8"] * (case.name in args.fp8):
                    record[precision] = bench(
                        case, case.onnx, "--precision", precision, "--route", args.route
                    )
            except subprocess.CalledProcessError as error:
                print(f"{case.name} FAILED: {error}", flush=True)
                continue
            with args.results.open("a") as file:
                print(json.dumps(record), file=file)
    files = [args.results, *map(Path, args.cases if args.pool else [])]
    print_table([json.loads(line) for file in files for line in file.read_text().splitlines()])


if __name__ == "__main__":
    main()
