"""Which file of one folder goes with which of another, by their names.

Equal stems pair. Otherwise a name is cut into words and numbers, and what all the names of its folder share
at either end is a tag, such as "manual1" or "training". Two names pair if each holds what is left of the
other, and their first numbers do not differ. A folder of mixed names has no tags, so failing that, it is
enough that two names agree up to their first number and one holds what is left of the other.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

_WORD_OR_NUMBER = re.compile(r"[0-9]+|[^\W_0-9]+")


class _Name(NamedTuple):
    """Words and numbers are joined as "/21/manual/1/", so that `in` finds only whole ones."""

    whole: str
    untagged: str
    number: str | None  # the first
    start: str | None  # up to that number

    def fits(self, other: "_Name") -> bool:
        if self.number and other.number and self.number != other.number:
            return False
        return self.untagged in other.whole and other.untagged in self.whole

    def begins_like(self, other: "_Name") -> bool:
        if not self.start or self.start != other.start:
            return False
        return self.untagged in other.whole or other.untagged in self.whole


def partners(paths: Sequence[str], others: Sequence[str]) -> list[list[str]]:
    """For each path, those of `others` that its name could go with. A clear pair has just one.

    >>> partners(["21_manual1.gif", "22_manual1.gif"], ["22_training.tif", "21_training.tif", "1_test.tif"])
    [['21_training.tif'], ['22_training.tif']]
    """
    by_stem = defaultdict(list)
    for other in others:
        by_stem[Path(other).stem].append(other)
    stems = {Path(path).stem for path in paths}
    free = [pair for pair in zip(others, _names(others)) if Path(pair[0]).stem not in stems]
    return [
        by_stem.get(Path(path).stem)
        or [other for other, its_name in free if name.fits(its_name)]
        or [other for other, its_name in free if name.begins_like(its_name)]
        for path, name in zip(paths, _names(paths))
    ]


def _names(paths: Sequence[str]) -> list[_Name]:
    parts = [_parts(path) for path in paths]
    leading = _shared(parts)
    trailing = _shared([own[leading:][::-1] for own in parts])
    return [_name(own, own[leading : len(own) - trailing]) for own in parts]


def _name(parts: list[str], untagged: list[str]) -> _Name:
    number = next(filter(str.isdigit, parts), None)
    start = _joined(parts[: parts.index(number) + 1]) if number else None
    return _Name(_joined(parts), _joined(untagged), number, start)


def _shared(lists: list[list[str]]) -> int:
    """The number of items with which all the lists begin."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*lists))))


def _parts(path: str) -> list[str]:
    """The stem's words in lower case, and its numbers without leading zeros."""
    return [part.lstrip("0") or "0" for part in _WORD_OR_NUMBER.findall(Path(path).stem.casefold())]


def _joined(parts: list[str]) -> str:
    return "/".join(["", *parts, ""])
