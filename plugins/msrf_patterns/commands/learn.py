"""`msrf learn`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import msrf_graph as mg
from msrf_graph import batches, files
from msrf_imaging import batch, pictures
from msrf_imaging.reading.files import SUFFIXES, File, image_paths, read_contrast
from msrf_patterns import learning, plots
from msrf_patterns.commands.options import Flips, Normal, noises_of
from msrf_patterns.observations import read_binary
from msrf_patterns.photographs.pairing import partners
from msrf_patterns.photographs.reading import (
    PROBABILITY_SUFFIXES,
    check_total,
    read_labels,
    read_probabilities,
)
from msrf_patterns.photographs.training import PhotographTraining
from msrf_patterns.training import Training


def learn(
    maps: Annotated[
        list[str], typer.Argument(metavar="MAP...", help="Binary images, or folders. White is on.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.npz")],
    levels: Annotated[int, typer.Option(help="Of the OR pyramid.")] = 4,
    flip: Flips = None,
    gaussian: Normal = None,
    context: Annotated[
        int, typer.Option(metavar="STEPS", min=0, help="With a noise: also learn a context network.")
    ] = 0,
    inputs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Has a photograph for each map, with a like name.")
    ] = None,
    probabilities: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Has your detector's output for each: image or .npy.")
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Or one file for all. White where the maps are known.")
    ] = None,
    wear: Annotated[
        float | None, typer.Option(help="The share of each map that is rubbed out first.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="How long to learn. Each moves 16 chains.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the commonest patterns, data beside model.")
    ] = None,
    seed: batch.Seed = 0,
    jobs: batch.Jobs = 1,
    scheduler: batch.Scheduler = None,
    resume: batch.Resume = False,
) -> None:
    """Learn a pattern model: a prior, or one for a noise, for photographs or for a detector's output."""
    noises = noises_of(flip, gaussian)
    learning.check_kind(noises, context, inputs, probabilities, masks, wear)
    paths = image_paths(maps)
    input_paths = _paths_in(inputs) or _paths_in(probabilities, PROBABILITY_SUFFIXES)
    mask_paths = _paths_in(masks)
    checkpoint = Path(f"{output}.partial")
    files.check_outputs([output], [*paths, *input_paths, *mask_paths])
    if plot:
        pictures.check(plot, [*paths, *input_paths, *mask_paths])
    with batch.Batch(jobs, scheduler) as work:
        training: Training | PhotographTraining
        if folder := inputs or probabilities:
            input_of = _pair_up(work, paths, input_paths, folder)
            mask_of = None
            if masks:
                is_shared = not masks.is_dir()
                mask_of = (
                    dict.fromkeys(paths, str(masks))
                    if is_shared
                    else _pair_up(work, paths, mask_paths, masks)
                )
            labels, images = _read_pairs(work, input_of, mask_of, are_photographs=bool(inputs))
            training = PhotographTraining(
                labels, images, are_photographs=bool(inputs), levels=levels, steps=steps, rng=seed
            )
        else:
            truths = [truth for _, truth in work.each(read_binary, paths, "Reading")]
            training = Training(truths, levels, noises, wear, steps, seed, context)
        if resume and checkpoint.exists():
            training.resume(checkpoint)
        with closing(training.run(checkpoint)) as run:
            for _ in batches.progress(run, training.total, "Learning"):
                pass
        training.model.save(output)
        checkpoint.unlink(missing_ok=True)
        if plot:
            pictures.save(plots.draw_patterns(training.maps, training.draws, levels), plot)
        summary = training.model.about
        if isinstance(training, Training):
            summary += f"; the model's counts are within {training.mismatch():.1%} of the data's"
        batches.note(summary)


def _paths_in(folder: Path | None, suffixes: Collection[str] = SUFFIXES) -> list[str]:
    return image_paths([str(folder)], suffixes) if folder else []


def _pair_up(work: batch.Batch, map_paths: list[str], others: list[str], folder: Path) -> dict[str, str]:
    """The partner of each map. A map that has none, or several, or shares one, is a bad file."""
    found = partners(map_paths, others)
    claims = Counter(own[0] for own in found if len(own) == 1)
    pairs = {}
    for path, own in zip(map_paths, found):
        if len(own) != 1:
            work.reject(f"{folder} needs one file whose name goes with {path}, and has {len(own)}")
        elif claims[own[0]] > 1 and Path(own[0]).stem != Path(path).stem:
            work.reject(f"{path}: the name of {own[0]} goes with it, and with another map too")
        else:
            pairs[path] = own[0]
    return pairs


def _read_pairs(
    work: batch.Batch, input_of: dict[str, str], mask_of: dict[str, str] | None, are_photographs: bool
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The labels and their inputs, without the pairs in which any file is bad."""
    labels = _read_each(work, read_labels, input_of, "Reading maps")
    if mask_of is not None:
        masks = _read_each(work, read_binary, mask_of.values(), "Reading masks")
        labels = {
            path: np.ma.masked_where(~masks[mask_of[path]], labels[path])
            for path in _fitting(work, labels, mask_of, masks)
        }
    read = read_contrast if are_photographs else read_probabilities
    images = _read_each(work, read, input_of.values(), "Reading inputs")
    good = _fitting(work, labels, input_of, images)
    if not good:
        raise mg.Error("there is nothing to learn: no map has a good input")
    return [labels[path] for path in good], [images[input_of[path]] for path in good]


def _read_each(
    work: batch.Batch, read: Callable[[File], np.ndarray], paths: Iterable[str], title: str
) -> dict[str, np.ndarray]:
    distinct = list(dict.fromkeys(paths))
    images = {}
    pixels = 0
    for index, image in work.each(read, distinct, title):
        images[distinct[index]] = image
        pixels += image.shape[0] * image.shape[1]
        check_total(pixels)
    return images


def _fitting(
    work: batch.Batch,
    labels: dict[str, np.ndarray],
    partner_of: dict[str, str],
    images: dict[str, np.ndarray],
) -> list[str]:
    """The maps whose partners were read, and have their shape."""
    good = []
    for path, own in labels.items():
        partner = partner_of.get(path)
        if partner not in images:
            continue
        if images[partner].shape[:2] == own.shape:
            good.append(path)
        else:
            work.reject(
                f"{partner}: its shape is {images[partner].shape[:2]}, and that of {path} is {own.shape}"
            )
    return good
