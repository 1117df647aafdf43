"""How a script prints its figures, and says which goals it missed. `page.py` reads both."""

import sys
from typing import NoReturn

MISSED = "Missed: "  # opens the last line, which tells a missed goal from a crash: both exit with 1

_missed: list[str] = []


def table(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def note(*sentences: str) -> None:
    print("", *sentences, sep="\n", flush=True)


def goal(name: str, is_met: bool) -> None:
    if not is_met and name not in _missed:
        _missed.append(name)


def finish() -> NoReturn:
    if _missed:
        note(f"{MISSED}{'; '.join(_missed)}.")
    sys.exit(1 if _missed else 0)
