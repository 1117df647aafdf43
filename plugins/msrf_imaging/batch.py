"""What the detection commands share: their options, and the loop over a batch of images."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.console import Console
from rich.progress import track

import msrf_graph as mg
from msrf_imaging.detections import Detection, overlay
from msrf_imaging.files import image_paths, read_image

Drawing = Annotated[str, typer.Argument(metavar="TEMPLATE", help="A line drawing or a silhouette.")]
Images = Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Photographs, or folders of them.")]
Edges = Annotated[bool, typer.Option("--edges", help="The images are maps of edge strength.")]
MinScore = Annotated[float | None, typer.Option(min=0, max=1, help="The least score reported; 0 keeps all.")]
Mirror = Annotated[bool, typer.Option("--mirror", help="Also look for the mirror image.")]
Rotate = Annotated[bool, typer.Option("--rotate", help="Look at every angle.")]
Overlay = Annotated[
    Path | None, typer.Option("--overlay", metavar="DIR", help="Save a picture of each result.")
]
Output = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write here, not to stdout.")
]
Seed = Annotated[int, typer.Option(min=0, help="For the backends that draw random numbers.")]
Jobs = Annotated[int, typer.Option(min=1, help="Images to work on at once.")]


def refuse_inputs(outputs: list[Path | None], inputs: list[str]) -> None:
    """Raise if an output would overwrite an input."""
    protected = {Path(path).resolve() for path in inputs}
    for output in outputs:
        if output and output.resolve() in protected:
            raise mg.Error(f"{output} is an input, and would be overwritten; write somewhere else")


def _picture_paths(paths: list[str], folder: Path) -> Iterator[Path]:
    """STEM.png, or STEM-2.png and so on where images share a stem."""
    taken = set()
    for path in paths:
        name, number = Path(path).stem, 1
        while name.casefold() in taken:
            number += 1
            name = f"{Path(path).stem}-{number}"
        taken.add(name.casefold())
        yield folder / f"{name}.png"


def detect_in_all(
    detect: Callable[[np.ndarray], list[Detection]],
    template: str,
    images: list[str],
    pictures: Path | None,
    output: Path | None,
    jobs: int,
) -> None:
    """Write a JSON line for each detection. A bad image is named, the rest are done, and the exit is 1."""
    from joblib import Parallel, delayed

    paths = image_paths(images)
    targets: list[Path | None] = [*_picture_paths(paths, pictures)] if pictures else [None] * len(paths)
    refuse_inputs([*targets, output], [template, *paths])
    if pictures:
        pictures.mkdir(parents=True, exist_ok=True)

    def attempt(path: str, target: Path | None) -> list[Detection] | str:
        try:
            pixels = read_image(path)
        except (mg.Error, OSError) as error:
            return f"{path}: {getattr(error, 'strerror', None) or str(error).removeprefix(f'{path}: ')}"
        found = detect(pixels)
        if target:
            overlay(pixels, found).savefig(target, dpi=110)
        return found

    failed, console = False, Console(stderr=True)
    with open(output, "w", encoding="utf-8") if output else nullcontext(sys.stdout) as stream:
        results = Parallel(jobs, return_as="generator")(map(delayed(attempt), paths, targets))
        if console.is_terminal and not stream.isatty():  # else the bar would write over the results
            results = track(results, "Searching", len(paths), console=console, transient=True)
        for result, path in zip(results, paths):
            if isinstance(result, str):
                failed = True
                print(f"msrf: {result}", file=sys.stderr)
                continue
            stream.writelines(json.dumps({"image": path, **found.as_json()}) + "\n" for found in result)
            stream.flush()
    if failed:
        raise typer.Exit(1)
