"""Lists of points in text files, as people and spreadsheets save them."""

import csv
import re

import numpy as np

import msrf_graph as mg

SUFFIXES = {".csv", ".tsv", ".txt"}
MAX_POINTS = 1_000_000

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf)", re.IGNORECASE)
_COMMENT = re.compile(
    r"\s*#(?!\s*[xyXY]\b|[A-Z/0]+[!?]|N/A|#+[,;\t])"
)  # not numpy's header, nor a spreadsheet's error
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def parse_points(text: str) -> np.ndarray:
    """Complex points x + iy, from a line each.

    Columns are split by semicolons, tabs, commas or spaces. Where a comma is not the separator, it is a
    decimal comma. Titles and a header may come first. With over two columns, the header names x and y.

    Examples
    --------
    >>> parse_points("A leaf\\n\\nx;y\\n0,5;1\\n2;3\\n").tolist()
    [(0.5+1j), (2+3j)]
    """
    if text.count("\n") > MAX_POINTS + 100:
        raise mg.TooLarge(f"it has more than {MAX_POINTS:,} points")
    lines = [
        (number, line.replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " "))
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip(' \t,;"\x1a') and not _COMMENT.match(line)
    ]
    if not lines:
        raise mg.FormatError("it holds no points")
    middle = lines[max(len(lines) // 2, len(lines) - 2)][1].strip()
    separator = next((mark for mark in ";\t|" if mark in middle), ",")
    if separator == "," and ("," not in middle or re.search(r"\d +[-+\d]", middle)):
        separator = " "
    rows = [(number, _cells(line.removeprefix("# ").strip(" "), separator)) for number, line in lines]
    first = next((at for at, (_, cells) in enumerate(rows) if _numbers_in(cells) > 1), len(rows))
    if first == len(rows):
        raise mg.FormatError("it holds no points; each line needs two numbers, x and y")
    header = rows[first - 1][1] if first else []
    if first and _numbers_in(header) and len(header) == len(rows[first][1]) > 1:
        first, header = first - 1, rows[first - 2][1] if first > 1 else []  # a broken point, not a title
    columns = _columns(header, rows[first:])
    words = [_words(number, cells, columns) for number, cells in rows[first:]]
    if (
        words[0] == ["0", "1"]
        and not first
        and words[1:]
        and all("." in x and "." in y for x, y in words[1:])
    ):
        raise mg.FormatError(
            "line 1 could be a point, or the header that pandas writes; name the columns x and y"
        )
    commas = [word for pair in words for word in pair if "," in word]
    if commas and all(map(_GROUPED.fullmatch, commas)) and len(commas) < 2 * len(words):
        raise mg.FormatError(f"the comma in {commas[0]!r} could mark thousands or decimals; write it without")
    values = np.array([[word.replace(",", ".") for word in pair] for pair in words], float)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise mg.FormatError(f"line {rows[first + finite.argmin()][0]} holds a number that is not finite")
    return values[:, 0] + 1j * values[:, 1]


def _cells(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error as error:
        raise mg.FormatError(f"it is not a list of points ({error})") from None


def _numbers_in(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _columns(header: list[str], rows: list[tuple[int, list[str]]]) -> list[int]:
    """Where x and y are."""
    used = sorted({at for _, cells in rows for at, cell in enumerate(cells) if cell})
    names = [re.split(r"[\W_]", name.lower().lstrip("#"))[0] for name in header]
    if names.count("x") == names.count("y") == 1 and used[-1] < len(names):
        return [names.index("x"), names.index("y")]
    if len(used) != 2:
        raise mg.FormatError(
            f"it has {len(used)} columns; give two, or a header over them all that names x and y"
        )
    return used


def _words(number: int, cells: list[str], columns: list[int]) -> list[str]:
    words = [cells[at] if at < len(cells) else "" for at in columns]
    for word in words:
        if not _NUMBER.fullmatch(word):
            raise mg.FormatError(f"line {number} needs a number for x and for y, and has {word[:30]!r}")
    return words
