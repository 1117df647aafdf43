"""`msrf nearest`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import msrf_graph as mg
from msrf_curve import collection, neighbours, retrieval
from msrf_curve.commands import tracing
from msrf_curve.commands.cache import Cache
from msrf_graph import batches, files
from msrf_imaging import batch
from msrf_imaging.reading.outlines import shape_paths


def nearest(
    query: Annotated[str, typer.Argument(metavar="QUERY", help=f"{tracing.SHAPE} Or a folder of queries.")],
    images: Annotated[list[str], typer.Argument(metavar="FOLDER...", help="The shapes to search, or files.")],
    k: Annotated[int, typer.Option("-k", min=1, help="How many to give for each query.")] = 5,
    output: batch.Output = None,
    picture: tracing.Picture = None,
    cache: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the traced shapes here, for the next search.")
    ] = None,
    every: tracing.Every = False,
    mirror: tracing.Mirror = True,
    overlay: tracing.Traced = None,
    jobs: batch.Jobs = 1,
    scheduler: batch.Scheduler = None,
) -> None:
    """The shapes most like a query. Prints CSV: query, rank, image, distance."""
    query_paths = shape_paths([query])
    paths = shape_paths(images)
    collection.check_count(len(paths))
    collection.check_count(len(query_paths))
    inputs = list(dict.fromkeys([*query_paths, *paths]))
    tracing.check_outputs([output], picture, inputs)
    targets = dict(zip(inputs, batch.targets_in(overlay, inputs)))
    kept = Cache(cache, mirror, every)
    traced: dict[str, dict[str, retrieval.Prepared]] = {}

    def prepared(wanted: list[str]) -> list[tuple[str, retrieval.Prepared]]:
        waiting = []
        for path in dict.fromkeys(wanted):
            if path not in traced:
                traced[path] = {} if overlay else kept.read(path)
                if not traced[path]:
                    waiting.append(path)
        use = partial(retrieval.prepare, mirror=mirror)
        pictures = [targets[path] for path in waiting]
        for index, named in tracing.trace_each(work, use, waiting, pictures, every):
            traced[waiting[index]] = named
            kept.write(waiting[index], named)
        return [pair for path in wanted for pair in traced[path].items()]

    with batch.Batch(jobs, scheduler) as work:
        queries = prepared(query_paths)
        if not queries:
            raise mg.Error("no query could be read")
        shapes = prepared(paths)
        if not shapes:
            raise mg.Error("none of the shapes to search could be read")
        collection.check_count(len(shapes))
        answers = list(batches.progress(neighbours.search(queries, shapes, k), len(queries), "Searching"))
        rows = [
            (answer.query, rank, name, distance)
            for answer in answers
            for rank, (name, distance) in enumerate(zip(answer.names, answer.distances.tolist()), 1)
        ]
        files.emit(files.csv_text([("query", "rank", "image", "distance"), *rows]), output)
        if picture:
            _draw(answers, picture)


def _draw(answers: list[neighbours.Neighbours], picture: Path) -> None:
    most_queries = neighbours.MOST_QUERIES_DRAWN
    most = neighbours.MOST_DRAWN
    if len(answers) > most_queries or len(answers[0].names) > most:
        batches.note(f"the picture stops at {most_queries} queries, and at {most} shapes for each")
    tracing.save(partial(neighbours.draw_neighbours, answers[:most_queries]), picture)
