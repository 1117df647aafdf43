"""The UAI 2014 marginal tasks, against the official answers. Prints a Markdown table.

By default it runs `msrf solve` as a user would, and exits with 1 if fewer than 65 in 71 are within 1e-4 in
60 s and 8 GB. With --approximations it measures the error of each approximate backend instead.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

import msrf_graph as mg


def official(model: Path) -> np.ndarray:
    """The count, then each variable's cardinality and probabilities."""
    return np.array(model.with_suffix(".MAR").read_text().split()[1:], float)


def solve(model: Path) -> tuple[bool, float, float, float]:
    """Whether it was exact, its largest error, its seconds and its peak GB."""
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
        error = np.abs(np.array(out.read().split()[1:], float) - official(model)).max()
        return notes.read().strip().endswith(", exact"), error, seconds, usage.ru_maxrss / 1e6


def by_default(families: dict[str, list[Path]]) -> int:
    print(f"\n| family | models | exact | within 1e-4 | largest error | slowest | peak GB |\n|{'---|' * 7}")
    met = 0
    for family, models in families.items():
        exact, errors, seconds, peaks = np.transpose([solve(model) for model in models])
        met += (right := np.count_nonzero((errors < 1e-4) & (seconds < 60) & (peaks < 8)))
        cells = f"{len(models)} | {exact.sum():.0f} | {right} | {errors.max():.1g} | {seconds.max():.1f} s"
        print(f"| {family} | {cells} | {peaks.max():.1f} |", flush=True)
    total = sum(map(len, families.values()))
    print(f"\n{met} of {total} are within 1e-4, in 60 s and 8 GB (goal: 65 of 71).")
    return 0 if met / total >= 65 / 71 else 1


def approximations(families: dict[str, list[Path]]) -> int:
    """A variable's error is its total variation distance, and a model's is the mean over its variables."""
    backends = {
        "loopy-bp": "loopy-bp",
        "gibbs": "gibbs",
        "relaxation": "relaxation",
        "auto": mg.Auto(max_work=0),
    }
    print(f"| family | {' | '.join(backends)} |\n|{'---|' * (1 + len(backends))}")
    warnings.simplefilter("ignore", mg.ConvergenceWarning)
    for family, models in families.items():
        errors = defaultdict(list)
        for model in models:
            field = mg.compile(mg.read(model))
            evidence = mg.read_evidence(model.with_suffix(".evid"), field)[0]
            truth = np.delete(official(model)[1:], field.offsets[:-1] + np.arange(len(field.nodes)))
            for name, backend in backends.items():
                answer = mg.marginals(field, backend, evidence=evidence, rng=0)  # type: ignore[arg-type]
                error = np.abs(np.concatenate(list(answer.values())) - truth).sum() / 2 / len(answer)
                errors[name].append(error)
                print(model.name, name, f"{error:.2g}", answer.status, answer.r_hat, file=sys.stderr)
        print(f"| {family} | {' | '.join(f'{np.mean(own):.2g}' for own in errors.values())} |", flush=True)
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="its uai/ holds NAME.uai.gz, .evid and .MAR")
    parser.add_argument("--approximations", action="store_true")
    options, grouped = parser.parse_args(), defaultdict(list)
    for path in sorted(options.data.glob("uai/*.uai.gz")):
        grouped[path.name.rpartition("_")[0]].append(path)
    sys.exit((approximations if options.approximations else by_default)(grouped))
