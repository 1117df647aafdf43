"""What the commands on outlines share: their options, tracing their inputs, and their outputs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import numpy as np
import typer

import msrf_graph as mg
from msrf_graph import files
from msrf_imaging import batch, pictures
from msrf_imaging.reading.files import File
from msrf_imaging.reading.outlines import Outline, draw_outlines, lists_points, read_outline, read_outlines

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Result = TypeVar("Result")

_PIXELS = 5e6  # in a picture

SHAPE = "A silhouette, a scan of one object, or a CSV of points."
OneShape = Annotated[str, typer.Argument(help=SHAPE)]
Shapes = Annotated[list[str], typer.Argument(metavar="IMAGE...", help=f"{SHAPE} Or folders of them.")]
Mirror = Annotated[bool, typer.Option(help="Whether a mirror image counts as the same shape.")]
Traced = Annotated[Path | None, typer.Option("--overlay", metavar="DIR", help="Save what was traced.")]
Every = Annotated[bool, typer.Option("--all", help="Take every object in an image, not only the largest.")]
Picture = Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw it. Or .svg, or .pdf.")]


def outlines_of(paths: list[str], folder: Path | None) -> list[Outline]:
    outlines: list[Outline] = []
    for path, target in zip(paths, batch.targets_in(folder, paths)):
        traced, picture = trace(read_outline, bool(folder), File.read(path))
        outlines += traced.values()
        if target and picture:
            files.write_bytes(target, picture)
    return outlines


def trace(
    use: Callable[[Outline], Result], draw: bool, file: File, every: bool = False
) -> tuple[dict[str, Result], bytes | None]:
    """Name -> `use(outline)` for a file's largest object or for `every` one, and a picture of them.

    The name is the file's. With `every`, an object's number and place follow: `sheet.png#2 x=410 y=96`.
    """
    numbered = every and not lists_points(file)
    if numbered:
        named = {
            "{}#{} x={:.0f} y={:.0f}".format(file.path, number, *outline.centre): outline
            for number, outline in enumerate(read_outlines(file), 1)
        }
    else:
        named = {file.path: read_outline(file)}
    picture = pictures.render(draw_outlines(file, list(named.values()), numbered)) if draw else None
    return {name: use(outline) for name, outline in named.items()}, picture


def trace_all(
    work: batch.Batch,
    use: Callable[[Outline], Result],
    paths: list[str],
    targets: Sequence[Path | None],
    every: bool = False,
) -> dict[int, dict[str, Result]]:
    """`trace_each`, as a dictionary."""
    return dict(trace_each(work, use, paths, targets, every))


def trace_each(
    work: batch.Batch,
    use: Callable[[Outline], Result],
    paths: list[str],
    targets: Sequence[Path | None],
    every: bool = False,
) -> Iterator[tuple[int, dict[str, Result]]]:
    """Each good file's index, and what `trace` gives for it. The pictures go to the targets."""
    tracer = partial(trace, use, any(targets), every=every)
    for index, (named, picture) in work.each(tracer, paths, "Tracing"):
        if picture and (target := targets[index]):
            files.write_bytes(target, picture)
        yield index, named


def flattened(traced: dict[int, dict[str, Result]]) -> list[tuple[str, Result]]:
    """The names and results of `trace_all`, in the files' order."""
    return [pair for index in sorted(traced) for pair in traced[index].items()]


def check_outputs(tables: Sequence[Path | None], picture: Path | None, inputs: Sequence[str]) -> None:
    """Raise, before the work, if a command's CSV files or its picture could not be written."""
    for table in tables:
        if table and table.suffix.lower() in (".png", ".svg", ".pdf"):
            raise mg.FormatError(f"{table} would be CSV; for a picture, use --picture")
    if picture:
        pictures.check(picture, inputs)
    files.check_outputs([*tables, picture], inputs)


def save(draw: Callable[["Figure"], object], picture: Path) -> None:
    """At a resolution for print, or at less if the picture is very long."""
    from matplotlib.figure import Figure

    figure = Figure()
    draw(figure)
    dpi = np.sqrt(_PIXELS / figure.get_size_inches().prod())
    pictures.save(figure, picture, int(np.clip(dpi, 100, 300)))
