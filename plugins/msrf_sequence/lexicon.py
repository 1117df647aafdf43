"""Numbers features in the order in which they are first seen: a hash table of their UTF-8 bytes.

A Python dict of a million features misses the cache four times a lookup, and holds the GIL. Here many strings
are joined into one buffer, and a kernel looks them all up.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import inline, loop

UNSEEN = -1

_MARK = 0xFF  # between a name and its category. UTF-8 has no such byte
_ROOM = 2  # slots for each feature at least, so that a search soon meets an empty one
_FNV_START = np.uint64(0xCBF29CE484222325)  # Fowler, Noll and Vo's hash
_FNV_PRIME = np.uint64(0x100000001B3)


class Strings(NamedTuple):
    """String i is text[starts[i] : starts[i + 1] - 1]."""

    text: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, strings: Sequence[str]) -> "Strings":
        """Raises `TypeError` unless they are all strings."""
        text = np.frombuffer(_encoded("\0".join(strings)), np.uint8)
        gaps = np.flatnonzero(text == 0)
        if len(gaps) >= len(strings) > 0:  # some hold a zero of their own
            gaps = np.cumsum([len(_encoded(own)) + 1 for own in strings])[:-1] - 1
        return cls(text, np.concatenate([[-1], gaps, [len(text)]]) + 1)


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


class Lexicon:
    """A feature is a name, or a name with a category."""

    def __init__(self) -> None:
        self._count = 0
        self._text = np.zeros(0, np.uint8)  # the features, end to end
        self._starts = np.zeros(1, np.int64)  # of each in the text, and then its end
        self._slots = np.full(1, UNSEEN, np.int32)  # their numbers, each near the place of its hash

    def __len__(self) -> int:
        return self._count

    def __reduce__(self) -> tuple[object, ...]:
        return Lexicon.of, self.features()

    @classmethod
    def of(cls, names: Sequence[str], categories: Sequence[str | None]) -> "Lexicon":
        """The way back from `features`."""
        lexicon = cls()
        has_category = np.array([own is not None for own in categories], bool)
        if len(names) == len(categories):
            texts = Strings.of([own for own in categories if own is not None])
            lexicon.numbers(Strings.of(names), has_category, texts, grow=True)
        if not len(lexicon) == len(names) == len(categories):
            raise ValueError("the features must all differ, and each have a category or None")
        return lexicon

    def features(self) -> tuple[list[str], list[str | None]]:
        """Each one's name, and its category or None."""
        text = self._text.tobytes()
        starts = self._starts[: self._count + 1].tolist()
        names = []
        categories = []
        for number in range(self._count):
            name, mark, category = text[starts[number] : starts[number + 1]].partition(bytes([_MARK]))
            names.append(name.decode("utf-8", "surrogatepass"))
            categories.append(category.decode("utf-8", "surrogatepass") if mark else None)
        return names, categories

    def numbers(
        self, names: Strings, has_category: np.ndarray, categories: Strings, grow: bool
    ) -> np.ndarray:
        """The number of each feature, which is a name together with the next category if it has one.

        A new feature is UNSEEN, unless the lexicon may `grow`.
        """
        most_bytes = len(names.text) + len(categories.text) + len(has_category)
        if grow:
            self._make_room(self._count + len(has_category), self._starts[self._count] + most_bytes)
        numbers = np.empty(len(has_category), np.int32)
        table = self._text, self._starts, self._slots, self._count
        scratch = np.empty(most_bytes, np.uint8)
        self._count = _look_up(*table, *names, has_category, *categories, grow, scratch, numbers)
        return numbers

    def _make_room(self, features: int, size: int) -> None:
        if size > len(self._text):
            self._text = np.pad(self._text, (0, size))
        if features >= len(self._starts):
            self._starts = np.pad(self._starts, (0, features + 1))
        if _ROOM * features > len(self._slots):
            self._slots = np.full(1 << (_ROOM * features).bit_length(), UNSEEN, np.int32)
            _place_all(self._text, self._starts, self._slots, self._count)


@loop
def _look_up(
    text: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    count: int,
    names: np.ndarray,
    name_starts: np.ndarray,
    has_category: np.ndarray,
    categories: np.ndarray,
    category_starts: np.ndarray,
    grow: bool,
    key: np.ndarray,
    numbers: np.ndarray,
) -> int:
    """Fills in the `numbers`, and returns the new count."""
    taken = 0
    for entry in range(len(numbers)):
        size = _copied(names[name_starts[entry] : name_starts[entry + 1] - 1], key, 0)
        if has_category[entry]:
            key[size] = _MARK
            size = _copied(categories[category_starts[taken] : category_starts[taken + 1] - 1], key, size + 1)
            taken += 1
        slot = _slot_of(key[:size], text, starts, slots)
        if grow and slots[slot] == UNSEEN:
            slots[slot] = count
            starts[count + 1] = _copied(key[:size], text, starts[count])
            count += 1
        numbers[entry] = slots[slot]
    return count


@loop
def _place_all(text: np.ndarray, starts: np.ndarray, slots: np.ndarray, count: int) -> None:
    for number in range(count):
        slots[_slot_of(text[starts[number] : starts[number + 1]], text, starts, slots)] = number


@inline
def _slot_of(key: np.ndarray, text: np.ndarray, starts: np.ndarray, slots: np.ndarray) -> int:
    """The one that holds the key, or else the empty one where it belongs."""
    mixed = _FNV_START
    for at in range(len(key)):
        mixed = (mixed ^ np.uint64(key[at])) * _FNV_PRIME
    last = len(slots) - 1
    slot = int(np.int64(mixed ^ (mixed >> np.uint64(32)))) & last
    while slots[slot] != UNSEEN and not _equal(key, text[starts[slots[slot]] : starts[slots[slot] + 1]]):
        slot = (slot + 1) & last
    return slot


@inline
def _equal(a: np.ndarray, b: np.ndarray) -> bool:
    at = 0
    while at < len(a) == len(b) and a[np.uint64(at)] == b[np.uint64(at)]:
        at += 1
    return at == len(a) == len(b)


@inline
def _copied(source: np.ndarray, target: np.ndarray, start: int) -> int:
    """Returns the end of the copy."""
    for at in range(len(source)):
        target[np.uint64(start + at)] = source[at]
    return start + len(source)
