"""`msrf distances`."""

import io
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import msrf_graph as mg
from msrf_curve import clustering, collection, retrieval
from msrf_curve.commands import tracing
from msrf_graph import batches, files
from msrf_imaging import batch, pictures
from msrf_imaging.batch.journal import Journal
from msrf_imaging.reading.outlines import shape_paths


def distances(
    images: tracing.Shapes,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help=".npy, or .csv with the names.")
    ] = None,
    tree: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw a dendrogram. Or .svg, or .pdf.")
    ] = None,
    every: tracing.Every = False,
    mirror: tracing.Mirror = True,
    overlay: tracing.Traced = None,
    jobs: batch.Jobs = 1,
    scheduler: batch.Scheduler = None,
    resume: batch.Resume = False,
) -> None:
    """The matrix of distances between shapes, in the order given. A bad file's row and column are NaN."""
    paths = shape_paths(images)
    collection.check_count(len(paths))
    if output and output.suffix.lower() not in (".npy", ".csv"):
        raise mg.FormatError(f"{output}: the matrix's name must end in .npy or .csv")
    files.check_outputs([output], paths, 16 * len(paths) ** 2)
    if tree:
        pictures.check(tree, paths)
        if not every:
            clustering.check_leaves(len(paths))
    targets = batch.targets_in(overlay, paths)
    journal = Journal(output, (mirror, every, [Journal.key(path) for path in paths]), resume)
    with batch.Batch(jobs, scheduler) as work, journal:
        traced = tracing.trace_all(work, partial(retrieval.prepare, mirror=mirror), paths, targets, every)
        names = [name for index, path in enumerate(paths) for name in traced.get(index, [path])]
        is_good = [index in traced for index, path in enumerate(paths) for _ in traced.get(index, [path])]
        good = np.flatnonzero(is_good)
        prepared = [shape for _, shape in tracing.flattened(traced)]
        collection.check_count(len(names))
        if tree and every:
            clustering.check_leaves(len(prepared))

        matrix = np.full((len(names), len(names)), np.nan)
        _fill(matrix, good, prepared, journal)
        if output and output.suffix.lower() == ".npy":
            buffer = io.BytesIO()
            np.save(buffer, matrix)
            files.write_bytes(output, buffer.getvalue())
            if every:  # the rows are not the files, and the array cannot name them
                files.emit(files.csv_text([("row", "image"), *enumerate(names)]), None)
        else:
            table = ([name, *row.tolist()] for name, row in zip(names, matrix))
            files.emit(files.csv_text([["image", *names]]) + files.csv_text(table), output)
        if tree:
            sketches = [shape.sketch for shape in prepared]
            good_names = [names[at] for at in good]
            found = clustering.dendrogram(sketches, matrix[np.ix_(good, good)], names=good_names)
            tracing.save(found.draw, tree)


def _fill(
    matrix: np.ndarray, places: np.ndarray, prepared: list[retrieval.Prepared], journal: Journal
) -> None:
    """Put the shapes' distances at their places. Only the tiles that the journal lacks are matched."""
    tiles = retrieval.tiles_of(len(prepared))
    waiting = [tile for tile in tiles if str(tile) not in journal.done]
    blocks = retrieval.blocks(prepared, waiting)
    for block, tile in zip(batches.progress(blocks, len(waiting), "Matching"), waiting):
        journal.add(str(tile), block)
    for rows, columns in tiles:
        block = np.asarray(journal.done[str((rows, columns))])
        matrix[np.ix_(places[rows], places[columns])] = block
        matrix[np.ix_(places[columns], places[rows])] = block.T
