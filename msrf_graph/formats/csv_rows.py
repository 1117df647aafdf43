"""CSV files of cases, as spreadsheets save them, read a part at a time.

Every cell is text, and only an empty one is missing: what "NA" or "1" means is for the model to say.
"""

import csv
import itertools
import os
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO

import numpy as np

from msrf_graph.errors import FormatError, TooLarge
from msrf_graph.files import PathLike, about, reading_text
from msrf_graph.model.frames import Frame, Item, listed, match_columns

MAX_LINE = 10_000_000
"""The most characters in a line: a hundred times what a model with ten thousand nodes needs."""

SEPARATORS = ",;\t|"
_MOST_TITLES = 50  # lines above the header
_CELLS_AT_ONCE = 1 << 21  # a part of the file has no more cells, and no more rows, than these
_ROWS_AT_ONCE = 1 << 16


def lines_of(text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise TooLarge(f"a line is longer than the limit of {MAX_LINE:,} characters")
        yield line


def cells_of(line: str, separator: str) -> list[str]:
    """The cells of one line, without the spaces round them and without the empty ones at its end."""
    try:
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        ]
    except csv.Error as error:
        raise FormatError(f"it cannot be read as CSV: {error}") from None
    while cells and not cells[-1]:
        cells.pop()
    return cells


@contextmanager
def reading_cases(path: PathLike, names: Collection[str]) -> Iterator["Cases"]:
    """`names` are what the header may call the nodes. An error in the block is blamed on the file."""
    with about(path), reading_text(path) as text:
        yield Cases(text, names)


class Cases:
    """An open file: a header, perhaps below a title, and then a row a case."""

    header: list[str]
    separator: str

    def __init__(self, text: IO[str], names: Collection[str]) -> None:
        self._file = text.fileno()
        lines = lines_of(text)
        top = list(itertools.islice(lines, _MOST_TITLES))
        at, self.separator = _find_header(top, names)
        self.header = cells_of(top[at], self.separator)
        self._lines_above = at + 1
        self._lines = itertools.chain(top[at + 1 :], lines)

    @property
    def share_read(self) -> float:
        """From 0 to 1. A pipe has no size, and stays at 0."""
        size = os.fstat(self._file).st_size
        return os.lseek(self._file, 0, os.SEEK_CUR) / size if os.path.isfile(self._file) and size else 0.0

    def position(self, name: str) -> int:
        if name not in self.header:
            raise FormatError(f"it has no column {name!r}; it has {listed(self.header)}")
        return self.header.index(name)

    def columns(
        self, nodes: Mapping[Hashable, Item], ignored: Collection[str], unneeded: Hashable = None
    ) -> dict[int, Item]:
        """As `match_columns`, for all the columns but the `ignored` ones."""
        for name in ignored:
            self.position(name)  # which raises if there is no such column
        kept = [at for at, name in enumerate(self.header) if name not in ignored]
        matched = match_columns(nodes, [self.header[at] for at in kept], unneeded)
        return {kept[at]: node for at, node in matched.items()}

    def frames(self, categorical: Collection[int], missing: Collection[str] = ()) -> Iterator[Frame]:
        """The rows, some thousands at a time, indexed by their lines.

        The columns at the `categorical` positions lose the spaces round their cells, and a cell that is one
        of `missing` becomes empty. The others hold the cells as they are.
        """
        import pandas as pd

        width = len(self.header)
        rows = self._rows()
        while True:
            lines = []
            numbers: list[int] = []
            number_of: dict[str, int] = defaultdict(itertools.count().__next__)  # each text is kept once
            for line, row in itertools.islice(rows, min(_CELLS_AT_ONCE // width + 1, _ROWS_AT_ONCE)):
                lines.append(line)
                numbers += map(number_of.__getitem__, row)
            if not lines:
                return
            table = np.fromiter(numbers, np.int32, len(numbers)).reshape(-1, width)
            texts = np.fromiter(number_of, object, len(number_of))
            index = pd.Index(np.array(lines), name="line")
            columns = {}
            for at, cells in enumerate(table.T):
                if at in categorical:
                    columns[at] = _categories(cells, texts, missing)
                else:
                    columns[at] = pd.Series(texts[cells], index, object)
            yield pd.DataFrame(columns, index, copy=False).set_axis(self.header, axis=1)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row, as wide as the header, with the line on which it starts.

        A row of empty cells is a case of which nothing is known, unless nothing but such rows follows.
        """
        width = len(self.header)
        reader = csv.reader(self._lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        empty: list[int] = []  # the lines of such rows, since the last row that was not
        line = self._lines_above + 1
        try:
            for row in reader:
                if any(map(str.strip, row)):
                    if empty:
                        yield from zip(empty, itertools.repeat([""] * width))
                        empty = []
                    yield line, row if len(row) == width else _fitted(row, width, line)
                elif len(row) >= width or width == 1:
                    empty.append(line)
                line = self._lines_above + reader.line_num + 1
        except csv.Error as error:
            raise FormatError(f"line {line}: {error}; is a quotation mark out of place?") from None


def _find_header(top: list[str], names: Collection[str]) -> tuple[int, str]:
    """The first line that names a node, and the separator with which it names the most."""
    for at, line in enumerate(top):
        named = {mark: sum(cell in names for cell in cells_of(line, mark)) for mark in SEPARATORS}
        separator = max(SEPARATORS, key=named.__getitem__)
        if not named[separator]:
            continue
        # A title has fewer cells than the header. If a line above has as many, that one is a header with
        # the wrong names, and this one is a row of data in which a cell happens to read like a node.
        *above, own = [len(list(filter(None, cells_of(text, separator)))) for text in top[: at + 1]]
        if own > max(above, default=0):
            return at, separator
        break
    first = next((line.strip() for line in top if line.strip()), None)
    if first is None:
        raise FormatError("it is empty")
    raise FormatError(
        f"it needs a header that names nodes, such as {listed(names)}, "
        f"between commas, semicolons or tabs; it starts with {first[:60]!r}"
    )


def _fitted(row: list[str], width: int, line: int) -> list[str]:
    if len(row) < width or any(map(str.strip, row[width:])):
        raise FormatError(f"line {line} has {len(row)} cells, and the header has {width}")
    return row[:width]


def _categories(numbers: np.ndarray, texts: np.ndarray, missing: Collection[str]) -> Frame:
    import pandas as pd

    codes, used = pd.factorize(numbers)
    stripped = np.array(["" if text in missing else text for text in map(str.strip, texts[used])], object)
    merged, categories = pd.factorize(stripped)
    return pd.Categorical.from_codes(merged[codes], pd.Index(categories, object), validate=False)
