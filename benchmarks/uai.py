"""The UAI 2014 marginal tasks, against the official answers. Prints a Markdown table.

It runs `msrf solve` as a user would, and exits with 1 if fewer than 65 in 71 are within 1e-4 in
60 s and 8 GB.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from report import finish, goal, note


def official(model: Path) -> np.ndarray:
    """The count, then each variable's cardinality and probabilities."""
    return np.array(model.with_suffix(".MAR").read_text().split()[1:], float)


def solve(model: Path, may_compile: bool = True) -> tuple[bool, float, float, float]:
    """Whether it was exact, its largest error, its seconds and its peak GB, with the kernels cached."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as notes:
        command = [
            sys.executable,
            "-m",
            "msrf_graph",
            "solve",
            model,
            "--evidence",
            model.with_suffix(".evid"),
        ]
        start = time.perf_counter()
        *_, usage = os.wait4(subprocess.Popen(command, stdout=out, stderr=notes).pid, 0)  # type: ignore[arg-type]
        seconds = time.perf_counter() - start
        out.seek(0), notes.seek(0)
        said = notes.read()
        if "compil" in said and may_compile:
            return solve(model, may_compile=False)
        error = np.abs(np.array(out.read().split()[1:], float) - official(model)).max()
        return said.strip().endswith(", exact"), error, seconds, usage.ru_maxrss / 1e6


def by_default(families: dict[str, list[Path]]) -> None:
    print(f"\n| family | models | exact | within 1e-4 | largest error | slowest | peak GB |\n|{'---|' * 7}")
    met = 0
    wrong = []
    for family, models in families.items():
        exact, errors, seconds, peaks = np.transpose([solve(model) for model in models])
        met += (right := np.count_nonzero((errors < 1e-4) & (seconds < 60) & (peaks < 8)))
        wrong += [f"`{model.name.split('.')[0]}`" for model, error in zip(models, errors) if not error < 1e-4]
        cells = f"{len(models)} | {exact.sum():.0f} | {right} | {errors.max():.1g} | {seconds.max():.1f} s"
        print(f"| {family} | {cells} | {peaks.max():.1f} |", flush=True)
    total = sum(map(len, families.values()))
    note(f"{met} of {total} are within 1e-4, in 60 s and 8 GB (goal: 65 of 71).")
    if wrong:
        note(f"Further from the official answers: {', '.join(wrong)}.")
    goal("65 of 71", met / total >= 65 / 71)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="its uai/ holds NAME.uai.gz, .evid and .MAR")
    options, grouped = parser.parse_args(), defaultdict(list)
    for path in sorted(options.data.glob("uai/*.uai.gz")):
        grouped[path.name.rpartition("_")[0]].append(path)
    by_default(grouped)
    finish()
