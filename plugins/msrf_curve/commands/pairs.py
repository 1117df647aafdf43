"""`msrf deform` and `msrf match`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from msrf_curve import deformation, matching
from msrf_curve.commands.tracing import Mirror, OneShape, Traced, outlines_of
from msrf_graph import files
from msrf_imaging import batch, pictures

_DRAWS = 200  # over which the deformation and the drift are measured


def deform(
    shape: OneShape,
    output: batch.Picture,
    samples: Annotated[int, typer.Option(min=1, max=20, help="Draws to show of each model.")] = 6,
    amount: Annotated[float, typer.Option(help="The local deformation, from 0 to 0.3.")] = 0.07,
    points: Annotated[int, typer.Option(help="Along the outline.")] = 128,
    seed: batch.Seed = 0,
    overlay: Traced = None,
) -> None:
    """Draw random deformations of a shape, by Markov curves and by the multiscale prior."""
    from matplotlib.figure import Figure

    pictures.check(output, [shape])
    (outline,) = outlines_of([shape], overlay)
    rows = [
        deformation.deform(outline, _DRAWS, model=model, amount=amount, points=points, rng=seed)
        for model in deformation.MODELS
    ]
    figure = Figure(figsize=(1 + 2.1 * samples, 6.3), layout="constrained")
    deformation.draw_deformations(figure, rows, samples)
    pictures.save(figure, output)
    measures = [[row.model, f"{row.local:.4f}", f"{row.drift:.4f}"] for row in rows]
    files.emit(files.csv_text([["model", "local", "drift"], *measures]), None)


def match(
    first: OneShape,
    second: OneShape,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE.png", help="Draw it.")
    ] = None,
    mirror: Mirror = True,
    points: Annotated[int, typer.Option(help="Along the first outline.")] = 64,
    overlay: Traced = None,
) -> None:
    """Match two shapes. Prints the cost and the corresponding points, as JSON."""
    if output:
        pictures.check(output, [first, second])
    found = matching.match(*outlines_of([first, second], overlay), mirror=mirror, points=points)
    if output:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 4.5), layout="constrained")
        found.draw(figure.add_subplot())
        pictures.save(figure, output)
    ends = {"source": found.source.tolist(), "target": found.target.tolist()}
    print(json.dumps({"cost": found.cost, "mirrored": found.mirrored, **ends}))
