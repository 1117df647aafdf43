"""`msrf restore` and `complete`."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from PIL import Image, PngImagePlugin

import msrf_graph as mg
from msrf_graph import batches, files
from msrf_imaging import batch
from msrf_imaging.batch.journal import digest
from msrf_imaging.reading.files import SUFFIXES, File, image_paths
from msrf_imaging.reading.samples import WHITE_16_BITS
from msrf_patterns import restoration
from msrf_patterns.commands.options import Flips, ModelFile, Normal, noises_of
from msrf_patterns.estimate import Estimate
from msrf_patterns.model import PatternModel
from msrf_patterns.observations import read_binary
from msrf_patterns.photographs.evidence import Curves
from msrf_patterns.photographs.reading import PROBABILITY_SUFFIXES

_SOURCE = "msrf source"  # a PNG text chunk: the fingerprint of the input and the settings

Images = Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Images, or folders of them.")]
Folder = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Gets STEM.png for each image.")]
Best = Annotated[bool, typer.Option("--map", help="Write the annealed best image, not the posterior.")]
Solver = Annotated[
    str | None, typer.Option(metavar="NAME", help="See `msrf plugins`. Default: two Gibbs chains.")
]
Single = Annotated[bool, typer.Option("--one-level", help="Use the model's one-level version.")]
Length = Annotated[
    int | None, typer.Option("--sweeps", min=1, help="Of each chain. Time grows with them, and error falls.")
]
Dark = Annotated[
    bool | None,
    typer.Option("--dark/--light", help="Which is on. Default: off is what the border mostly shows."),
]


def restore(
    images: Images,
    output: Folder,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="The images, or .npy files, are your detector's output.")
    ] = False,
    flip: Flips = None,
    gaussian: Normal = None,
    dark: Dark = None,
    model: ModelFile = None,
    best: Best = False,
    sweeps: Length = None,
    backend: Solver = None,
    one_level: Single = False,
    seed: batch.Seed = 0,
    jobs: batch.Jobs = 1,
    scheduler: batch.Scheduler = None,
    resume: batch.Resume = False,
) -> None:
    """Restore noisy binary images, or trace photographs with a learned model. Writes p(pixel on) in 16 bits.

    A noise that is not given is estimated, for each image.
    """
    noises = noises_of(flip, gaussian)
    if len(noises) > 1:
        raise mg.Error("give --flip or --gaussian, not both")
    noise = noises[0] if noises else None
    loaded = _model(model, "posterior", one_level)
    restoration.check_noise(loaded, noise, dark)
    _check_probabilities(loaded, probabilities)
    paths = image_paths(images, PROBABILITY_SUFFIXES if probabilities else SUFFIXES)
    settings: dict[str, Any] = {"dark": dark, "best": best, "sweeps": sweeps, "backend": backend, "rng": seed}
    infer = partial(restoration.restore, noise=noise, model=loaded, **settings)
    with batch.Batch(jobs, scheduler, resume) as work:
        _write_all(work, infer, (settings, noise, loaded.fingerprint()), paths, output, [model])


def complete(
    images: Images,
    unknown: Annotated[Path, typer.Option(metavar="MASK", help="White where the pixels are not known.")],
    output: Folder,
    dark: Dark = None,
    model: ModelFile = None,
    best: Best = False,
    sweeps: Length = None,
    backend: Solver = None,
    one_level: Single = False,
    seed: batch.Seed = 0,
    jobs: batch.Jobs = 1,
    scheduler: batch.Scheduler = None,
    resume: batch.Resume = False,
) -> None:
    """Fill in the unknown part of binary images. Writes the stochastic completion field, as 16-bit grey."""
    loaded = _model(model, "prior", one_level)
    mask = read_binary(unknown)
    paths = image_paths(images)
    settings: dict[str, Any] = {"dark": dark, "best": best, "sweeps": sweeps, "backend": backend, "rng": seed}
    infer = partial(restoration.complete, unknown=mask, model=loaded, **settings)
    with batch.Batch(jobs, scheduler, resume) as work:
        _write_all(
            work, infer, (settings, loaded.fingerprint(), mask.tobytes()), paths, output, [model, unknown]
        )


def _model(path: Path | None, shipped: str, one_level: bool) -> PatternModel:
    model = restoration.model_of(path, shipped)
    return model.one_level() if one_level else model


def _check_probabilities(model: PatternModel, probabilities: bool) -> None:
    """A grey photograph and a map of probabilities look alike, so the user must say which was meant."""
    takes_them = isinstance(model.evidence, Curves) and model.evidence.takes_probabilities
    if probabilities and not takes_them:
        raise mg.Error("--probabilities needs a --model from `msrf learn --probabilities`")
    if takes_them and not probabilities:
        raise mg.Error(
            "this model takes a detector's output, not photographs; give that, with --probabilities"
        )


def _write_all(
    work: batch.Batch,
    infer: Callable[[File], Estimate],
    settings: tuple[object, ...],
    paths: list[str],
    folder: Path,
    inputs: list[Path | None],
) -> None:
    fingerprint = digest(mg.__version__, *settings)
    waiting = [
        (path, target)
        for path, target in zip(paths, batch.targets_in(folder, paths, inputs))
        if target and not (work.resume and _is_done(path, target, fingerprint))
    ]
    solve = partial(_png, infer, fingerprint)
    for at, (png, report) in work.each(solve, [path for path, _ in waiting], "Restoring"):
        path, target = waiting[at]
        files.write_bytes(target, png)
        batches.note(f"{path}: {report}")


def _is_done(path: str, target: Path, fingerprint: str) -> bool:
    try:
        with Image.open(target) as image:
            return image.info.get(_SOURCE) == digest(fingerprint, File.read(path).data)
    except Exception:  # whichever file is at fault, the work is done again, and names a bad input
        return False


def _png(infer: Callable[[File], Estimate], fingerprint: str, file: File) -> tuple[bytes, str]:
    estimate = infer(file)
    notes = PngImagePlugin.PngInfo()
    notes.add_text(_SOURCE, digest(fingerprint, file.data))
    buffer = io.BytesIO()
    greys = np.round(estimate.image * float(WHITE_16_BITS)).astype(np.uint16)
    Image.fromarray(greys).save(buffer, "png", pnginfo=notes)
    return buffer.getvalue(), str(estimate)
