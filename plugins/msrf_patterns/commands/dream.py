"""`msrf dream`."""

from typing import Annotated

import typer

from msrf_graph import batches
from msrf_imaging import batch, pictures
from msrf_patterns import plots, restoration
from msrf_patterns.commands.options import ModelFile, Sweeps


def dream(
    output: batch.Picture,
    model: ModelFile = None,
    size: Annotated[int, typer.Option(min=1, help="Each image's side.")] = 256,
    samples: Annotated[int, typer.Option(min=1, max=20, help="Of each model.")] = 3,
    sweeps: Sweeps = restoration.DREAM_SWEEPS,
    seed: batch.Seed = 0,
    jobs: batch.Jobs = 1,
    scheduler: batch.Scheduler = None,
) -> None:
    """Draw samples of the prior: one level beside several."""
    pictures.check(output, [model])
    loaded = restoration.model_of(model, "prior")
    models = {"1 level": loaded.one_level()} | (
        {f"{len(loaded.costs)} levels": loaded} if len(loaded.costs) > 1 else {}
    )
    with batches.workers(jobs, scheduler):
        rows = {
            title: restoration.dream((size, size), samples, model=own, sweeps=sweeps, rng=seed)
            for title, own in batches.progress(models.items(), len(models), "Dreaming")
        }
    pictures.save(plots.draw_dreams(rows), output)
