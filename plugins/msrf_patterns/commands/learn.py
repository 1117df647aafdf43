"""`msrf learn`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from msrf_graph import batches, files
from msrf_imaging import batch, pictures
from msrf_imaging.reading.files import grey, image_paths, read_photograph
from msrf_patterns import learning, plots
from msrf_patterns.commands.options import Flips, Normal, noises_of
from msrf_patterns.observations import read_binary


def learn(
    maps: Annotated[
        list[str], typer.Argument(metavar="MAP...", help="Binary images, or folders. White is on.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.npz")],
    levels: Annotated[int, typer.Option(help="Of the OR pyramid.")] = 4,
    flip: Flips = None,
    gaussian: Normal = None,
    inputs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Has a grey image for each map, with the same stem.")
    ] = None,
    wear: Annotated[
        float | None, typer.Option(help="The share of each map that is rubbed out first.")
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="Each moves 16 chains.")] = learning.STEPS,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the commonest patterns, data beside model.")
    ] = None,
    seed: batch.Seed = 0,
    jobs: batch.Jobs = 1,
    scheduler: batch.Scheduler = None,
    resume: batch.Resume = False,
) -> None:
    """Learn a pattern model: the prior, or the posterior for a noise or for pairs of input and truth."""
    paths = image_paths(maps)
    input_paths = image_paths([str(inputs)]) if inputs else []
    checkpoint = Path(f"{output}.partial")
    files.check_outputs([output], [*paths, *input_paths])
    if plot:
        pictures.check(plot, [*paths, *input_paths])
    with batch.Batch(jobs, scheduler) as work:
        if inputs:
            truths, greys = _read_pairs(work, _pair_up(work, paths, input_paths, inputs))
        else:
            truths = [truth for _, truth in work.each(read_binary, paths, "Reading")]
            greys = None
        training = learning.Training(truths, levels, noises_of(flip, gaussian), greys, wear, steps, seed)
        if resume and checkpoint.exists():
            training.resume(checkpoint)
        with closing(training.run(checkpoint)) as run:
            for _ in batches.progress(run, sum(training.stages), "Learning"):
                pass
        training.model.save(output)
        checkpoint.unlink(missing_ok=True)
        if plot:
            pictures.save(plots.draw_patterns(training.maps, training.draws, levels), plot)
        batches.note(
            f"{training.model.about}; the model's counts are within {training.mismatch():.1%} of the data's"
        )


def _pair_up(
    work: batch.Batch, map_paths: list[str], input_paths: list[str], folder: Path
) -> list[tuple[str, str]]:
    """The path of each map with that of its input. A map that has none, or several, is a bad file."""
    pairs = []
    for path in map_paths:
        found = [other for other in input_paths if Path(other).stem == Path(path).stem]
        if len(found) == 1:
            pairs.append((path, found[0]))
        else:
            work.reject(f"{folder} needs one image with the stem of {path}, and has {len(found)}")
    return pairs


def _read_pairs(work: batch.Batch, pairs: list[tuple[str, str]]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The maps and their grey inputs, without the pairs in which either file is bad."""
    maps = dict(work.each(read_binary, [map_path for map_path, _ in pairs], "Reading maps"))
    truths = []
    greys = []
    for index, image in work.each(read_photograph, [input_path for _, input_path in pairs], "Reading inputs"):
        if index not in maps:
            continue
        map_path, input_path = pairs[index]
        if image.shape[:2] != maps[index].shape:
            work.reject(
                f"{input_path}: its shape is {image.shape[:2]}, and that of {map_path} is {maps[index].shape}"
            )
            continue
        truths.append(maps[index])
        greys.append(grey(image))
    return truths, greys
