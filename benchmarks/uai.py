"""`msrf solve` on the UAI 2014 marginal tasks, against the official answers. Prints a Markdown table.

Exits with 1 if a model gets no answer, or an answer marked exact is unlike the official one.
"""

import argparse
import subprocess
import sys
import time
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import numpy as np


def solve(model: Path, task: str) -> tuple[list[str], str, float]:
    command = [
        sys.executable,
        "-m",
        "msrf_graph",
        "solve",
        model,
        "--evidence",
        model.with_suffix(".evid"),
        "--task",
        task,
    ]
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return (
        result.stdout.split()[1:],
        result.stderr.splitlines()[-1].partition("solved by ")[2],
        time.perf_counter() - start,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="its uai/ holds NAME.uai.gz, .evid, .MAR and .PR"
    )
    families, wrong = defaultdict(list), []
    for model in sorted(parser.parse_args().data.glob("uai/*.uai.gz")):
        words, status, seconds = solve(model, "mar")
        official = model.with_suffix(".MAR").read_text().split()[1:]
        error = np.abs(np.array(words, float) - np.array(official, float)).max()
        (log_z,), z_status, _ = solve(model, "pr")
        given = Decimal(model.with_suffix(".PR").read_text().split()[1])
        z_error, last_digit = abs(float(log_z) - float(given)), 10.0 ** int(given.as_tuple().exponent)
        exact = status.endswith(", exact")
        if (exact and error > 1e-4) or (z_status.endswith(", exact") and z_error > 0.51 * last_digit):
            wrong.append(model.name)
        print(
            f"{model.name}: {status}; error {error:.1e}; log10 Z {log_z} for {given}; {seconds:.1f} s",
            file=sys.stderr,
        )
        families[model.name.rpartition("_")[0]].append((exact, error, z_error, seconds))
    print("| family | models | exact | their error | others' error | others' log10 Z error | slowest |")
    print(f"|{'---|' * 7}")
    for family, rows in families.items():
        groups = [
            [row[column] for row in rows if row[0] == exact]
            for exact, column in ((True, 1), (False, 1), (False, 2))
        ]
        errors = " | ".join(f"{max(group):.2g}" if group else "-" for group in groups)
        print(
            f"| {family} | {len(rows)} | {len(groups[0])} | {errors} | {max(row[3] for row in rows):.1f} s |"
        )
    solved = sum(row[0] for rows in families.values() for row in rows)
    print(f"\nExact: {solved}. Exact, but unlike the official answer: {', '.join(wrong) or 'none'}.")
    return 1 if wrong or not families else 0


if __name__ == "__main__":
    sys.exit(main())
