"""Times engines of one model, such as those of its plain and its optimised file, against the first.

They take turns, so that a drift of the clocks meets all of them. It fails if one is over 3% slower.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from check import BUILD

MOST_SLOWDOWN = 1.03


def milliseconds(engine: Path, flags: list[str]) -> float:
    command = [str(BUILD / "bin/dynotune"), "bench", str(engine), "--json", *flags]
    return json.loads(subprocess.check_output(command))["latency_ms"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to bench.")
    parser.add_argument("engines", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    args, flags = parser.parse_known_args()
    rounds = [[milliseconds(each, flags) for each in args.engines] for _ in range(args.rounds)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print("| Engine | Milliseconds | Of the first's |\n|---|---|---|")
    for engine, median in zip(args.engines, medians, strict=True):
        print(f"| {engine} | {median:.4f} | {median / medians[0]:.3f} |")
    return int(max(medians) > MOST_SLOWDOWN * medians[0])


if __name__ == "__main__":
    sys.exit(main())
