"""ln Z of the constraint models of the UAI 2014 partition task, in log10. Prints a Markdown table.

Each is counted with the optional solvers, and then without them on one thread.
Exits with 1 if an official value is outside its bounds or, with the solvers, if under 7 in 9 are within 1.
"""

import argparse
import csv
import math
import os
import time
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from report import finish, goal, note, row, table

import msrf_graph as mg

WITHIN = 1.0
SHARE = 7 / 9
OFFICIAL_ROUNDING = 1e-6


def in_log10(nats: float | None, unknown: float) -> float:
    return unknown if nats is None else nats / math.log(10)


class Count(NamedTuple):
    cells: list[str]  # its value, bounds and error
    method: list[str]  # its backend and time
    is_near: bool
    bounds_hold: bool


def count(path: Path, truth: float, backend: mg.Backend, seed: int) -> Count:
    field = mg.compile(mg.read(path))
    start = time.perf_counter()
    try:
        answer = mg.log_partition(field, backend, rng=seed)
    except (mg.NoSolutionFound, mg.TooLarge) as refusal:
        return Count([type(refusal).__name__, "-", "-"], ["-", "-"], is_near=False, bounds_hold=True)
    seconds = time.perf_counter() - start

    value = answer / math.log(10)
    lower = in_log10(answer.lower_bound, -math.inf)
    upper = in_log10(answer.upper_bound, math.inf)
    bounds_hold = lower <= value <= upper and lower - OFFICIAL_ROUNDING <= truth <= upper + OFFICIAL_ROUNDING
    goal(f"the bounds of {path.name.removesuffix('.uai.gz')}", bounds_hold)
    error = float(f"{in_log10(answer.error, math.nan):.2g}")
    cells = [f"{value:.2f}", f"{lower:.2f} to {upper:.2f}", f"{error:g}"]
    return Count(cells, [answer.backend, f"{seconds:.1f} s"], abs(value - truth) <= WITHIN, bounds_hold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="its hard/count/ holds NAME.uai.gz and best.csv"
    )
    parser.add_argument("--seconds", type=float, default=60.0)
    parser.add_argument("--titled", default="", help="only models whose name holds this")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", mg.ConvergenceWarning)

    folder = options.data / "hard/count"
    rows = [
        each
        for each in csv.DictReader((folder / "best.csv").read_text().splitlines())
        if options.titled in each["name"]
    ]
    if not rows:
        parser.error(f"no model's name holds {options.titled!r}")
    table(
        "model",
        "truth",
        "value",
        "bounds",
        "`.error`",
        "by",
        "time",
        "without the solvers",
        "bounds",
        "`.error`",
    )
    helped = []
    alone = []
    for each in rows:
        path = folder / f"{each['name']}.uai.gz"
        truth = float(each["log10_z"])
        helped.append(count(path, truth, mg.Auto(seconds=options.seconds), options.seed))
        with mock.patch.dict(os.environ, MSRF_THREADS="1"):
            alone.append(count(path, truth, mg.Auto(seconds=options.seconds, solvers=False), options.seed))
        row(each["name"], f"{truth:.2f}", *helped[-1].cells, *helped[-1].method, *alone[-1].cells)

    near = sum(each.is_near for each in helped)
    note(
        f"With the solvers {near} of {len(rows)} are within {WITHIN:g} (goal: 7 of 9), "
        f"and without them {sum(each.is_near for each in alone)}.",
        f"{sum(not each.bounds_hold for each in helped + alone)} are outside their bounds (goal: none).",
    )
    goal("7 of 9", near / len(rows) >= SHARE)


if __name__ == "__main__":
    main()
    finish()
