"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from msrf_patterns.observations import Flip, Gaussian, Noise

Flips = Annotated[float | None, typer.Option("--flip", metavar="P", help="Pixels flip at this rate.")]
Normal = Annotated[
    tuple[float, float, float] | None,
    typer.Option("--gaussian", metavar="OFF ON SIGMA", help="Grey values have these means and deviation."),
]
ModelFile = Annotated[
    Path | None, typer.Option("--model", metavar="FILE", help="From `msrf learn`. Default: contours.")
]
Sweeps = Annotated[int, typer.Option(min=1, help="Of each chain. Time grows with them, and error falls.")]


def noises_of(flip: float | None, gaussian: tuple[float, float, float] | None) -> list[Noise]:
    return [*([] if flip is None else [Flip(flip)]), *([Gaussian(*gaussian)] if gaussian else [])]
