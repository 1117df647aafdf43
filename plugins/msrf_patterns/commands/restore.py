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
from msrf_imaging.reading.files import File, image_paths
from msrf_patterns import restoration
from msrf_patterns.commands.options import Flips, ModelFile, Normal, Sweeps, noises_of
from msrf_patterns.observations import read_binary
from msrf_patterns.restoration import Estimate

_SOURCE = "msrf source"  # a PNG text chunk: the fingerprint of the input and the settings

Images = Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Images, or folders of them.")]
Folder = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Gets STEM.png for each image.")]
Best = Annotated[bool, typer.Option("--map", help="Write the annealed best image, not the posterior.")]
Solver = Annotated[str, typer.Option(metavar="NAME", help="See `msrf plugins`.")]
Single = Annotated[bool, typer.Option("--one-level", help="Use the model's one-level version.")]


def restore(
    images: Images,
    output: Folder,
    flip: Flips = None,
    gaussian: Normal = None,
    model: ModelFile = None,
    best: Best = False,
    sweeps: Sweeps = restoration.SWEEPS,
    backend: Solver = "gibbs",
    one_level: Single = False,
    seed: batch.Seed = 0,
    jobs: batch.Jobs = 1,
    scheduler: batch.Scheduler = None,
    resume: batch.Resume = False,
) -> None:
    """Restore noisy binary images. Writes p(pixel on) as 16-bit grey."""
    if len(noises := noises_of(flip, gaussian)) > 1:
        raise mg.Error("give --flip or --gaussian, not both")
    loaded, noise = restoration.model_of(model, "posterior"), noises[0] if noises else None
    restoration.check_noise(loaded, noise)
    settings: dict[str, Any] = {
        "best": best,
        "sweeps": sweeps,
        "backend": backend,
        "rng": seed,
        "noise": noise,
    }
    infer = partial(restoration.restore, model=loaded.one_level() if one_level else loaded, **settings)
    with batch.Batch(jobs, scheduler, resume) as work:
        _write_all(work, infer, (settings, one_level, loaded.fingerprint()), images, output, [model])


def complete(
    images: Images,
    unknown: Annotated[Path, typer.Option(metavar="MASK", help="White where the pixels are not known.")],
    output: Folder,
    model: ModelFile = None,
    best: Best = False,
    sweeps: Sweeps = restoration.SWEEPS,
    backend: Solver = "gibbs",
    one_level: Single = False,
    seed: batch.Seed = 0,
    jobs: batch.Jobs = 1,
    scheduler: batch.Scheduler = None,
    resume: batch.Resume = False,
) -> None:
    """Fill in the unknown part of binary images. Writes the stochastic completion field, as 16-bit grey."""
    loaded, mask = restoration.model_of(model, "prior"), read_binary(unknown)
    settings: dict[str, Any] = {"best": best, "sweeps": sweeps, "backend": backend, "rng": seed}
    infer = partial(
        restoration.complete, unknown=mask, model=loaded.one_level() if one_level else loaded, **settings
    )
    fingerprint = settings, one_level, loaded.fingerprint(), mask.tobytes()
    with batch.Batch(jobs, scheduler, resume) as work:
        _write_all(work, infer, fingerprint, images, output, [model, unknown])


def _write_all(
    work: batch.Batch,
    infer: Callable[[File], Estimate],
    settings: tuple[object, ...],
    images: list[str],
    folder: Path,
    inputs: list[Path | None],
) -> None:
    paths, fingerprint = image_paths(images), digest(mg.__version__, *settings)
    jobs = zip(paths, batch.targets_in(folder, paths, inputs))
    waiting = [
        (path, target)
        for path, target in jobs
        if target and not (work.resume and _is_done(path, target, fingerprint))
    ]
    statuses = set()
    for at, (png, status) in work.each(
        partial(_png, infer, fingerprint), [path for path, _ in waiting], "Restoring"
    ):
        files.write_bytes(waiting[at][1], png)
        statuses.add(status)
    for status in statuses:
        batches.note(f"solved by {status}")


def _is_done(path: str, target: Path, fingerprint: str) -> bool:
    try:
        with Image.open(target) as image:
            return image.info.get(_SOURCE) == digest(fingerprint, File.read(path).data)
    except Exception:  # whichever file is at fault, the work is done again, and names a bad input
        return False


def _png(infer: Callable[[File], Estimate], fingerprint: str, file: File) -> tuple[bytes, str]:
    estimate, buffer, notes = infer(file), io.BytesIO(), PngImagePlugin.PngInfo()
    notes.add_text(_SOURCE, digest(fingerprint, file.data))
    Image.fromarray(np.round(estimate.image * 65535.0).astype(np.uint16)).save(buffer, "png", pnginfo=notes)
    return buffer.getvalue(), f"{estimate.backend}, {'exact' if estimate.exact else 'approximate'}"
