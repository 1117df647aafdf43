"""What `msrf group` and `msrf detect` do with a batch: tune, search, write and sum up."""

import io
import json
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypedDict

import numpy as np
from PIL import Image

import msrf_graph as mg
from msrf_graph import files
from msrf_graph.batches import note
from msrf_imaging import pictures
from msrf_imaging.batch import Batch, Done, Task, targets_in
from msrf_imaging.batch.journal import Journal, digest
from msrf_imaging.batch.search_options import Options, command
from msrf_imaging.detections import coco
from msrf_imaging.detections.drawings import Drawings, views_by_class
from msrf_imaging.detections.masks import label_image
from msrf_imaging.detections.results import Detections, overlay
from msrf_imaging.detections.thresholds import just_below, thresholds_from
from msrf_imaging.reading.files import File, grey, image_paths, read_contrast, read_samples

__all__ = ["Options", "command", "run"]

Find = Callable[..., Detections]

_TONE = 0.05  # of an image's contrast: how much paper or ink may vary
_PLAIN = 0.9  # the share of a drawing's pixels that are plain paper or ink


class Facts(TypedDict):
    """What is kept of each image, for the end of the run."""

    labels: list[str]  # of its detections
    dropped: tuple[float, str] | None  # the best dropped candidate's score and class
    coco: coco.Entry | None


def run(options: Options, detector: Callable, make: Callable, default: float, settings: object) -> None:
    """Search every image.

    Parameters
    ----------
    detector : `group` or `detect`
    make : turns a drawing into the detector's model
    default : the detector's threshold
    settings : whatever else decides the results, which `--resume` must find unchanged
    """
    views = views_by_class(options.template)
    drawings = Drawings.of(views, make)
    least = drawings.min_scores(options.min_scores(views), default)
    paths = image_paths(options.images)
    negatives = image_paths(options.negatives or [])
    inputs = [*(file.path for each in views.values() for file in each), *negatives]
    targets = list(zip(targets_in(options.overlay, paths, inputs), targets_in(options.masks, paths, inputs)))
    files.check_outputs([options.output, options.coco], [*inputs, *paths])
    _advise(options, drawings, paths)

    how = {"edges": options.edges, "mirror": options.mirror, "rotate": options.rotate}
    find = partial(detector, drawings, **how, backend=options.backend, rng=options.seed)
    contents = [(label, file.path, digest(file.data)) for label, each in views.items() for file in each]
    draw = bool(options.overlay)
    mask = bool(options.masks)
    annotate = bool(options.coco)
    settings = settings, find.keywords, contents, least, draw, mask, annotate
    batch = Batch(options.jobs, options.scheduler, options.resume)
    with batch, Journal(options.output, settings, options.resume) as journal:
        if negatives:
            least = _tune(batch, journal, find, negatives, least, options.rate)
        work = partial(_search, partial(find, min_score=least), draw, mask, annotate)
        tasks = [Task(path, digest(journal.key(path), least, own), own) for path, own in zip(paths, targets)]
        results = batch.record_each(work, tasks, journal, "Searching", options.output)
        if options.coco and any(results):
            files.write_text(options.coco, coco.coco_text([each and each["coco"] for each in results], least))
        note(_summary(paths, results, least))


def _search(find: Find, draw: bool, mask: bool, annotate: bool, file: File) -> Done:
    found = find(file)
    facts = Facts(labels=[each.label for each in found], dropped=None, coco=None)
    if found.best_dropped:
        facts["dropped"] = found.best_dropped.score, found.best_dropped.label
    picture = labels = None
    if draw:
        picture = pictures.render(overlay(file, found))
    if mask or annotate:
        height, width = read_samples(file).values.shape[:2]
    if mask:
        labels = _png(label_image(found, (height, width)))
    if annotate:
        facts["coco"] = coco.entry_of(file.path, found, height, width)
    lines = "".join(json.dumps({"image": file.path, **each.as_json()}) + "\n" for each in found)
    return Done(lines, [picture, labels], facts)


def _png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def _tune(
    batch: Batch, journal: Journal, find: Find, paths: list[str], defaults: Mapping[str, float], rate: float
) -> dict[str, float]:
    """Choose each class's threshold from the negative images, and say what it is."""
    tasks = [Task(path, digest("negative", journal.key(path))) for path in dict.fromkeys(paths)]
    results = batch.record_each(partial(_scores, find), tasks, journal, "Tuning")
    scores = {task.path: result for task, result in zip(tasks, results) if result}
    thresholds = thresholds_from(list(scores.values()), defaults, rate)
    for label, threshold in thresholds.items():
        note(f"{label}: {threshold}")
        best, path = max((max(each[label], default=0), path) for path, each in scores.items())
        if best >= defaults[label]:
            note(f"{label}: the best negative scores {just_below(best)}; check that {path} does not hold one")
    if 0 < rate * len(scores) < 1:
        note(
            f"to show {rate:g} false positives an image takes at least {np.ceil(1 / rate):.0f} negative "
            "images, so these could raise the least score but not lower it"
        )
    return {label: threshold.min_score for label, threshold in thresholds.items()}


def _scores(find: Find, file: File) -> Done:
    return Done("", [], find(file).scores)


def _summary(paths: Sequence[str], results: Sequence[Facts | None], least: Mapping[str, float]) -> str:
    """How many were found, and what a lower threshold would find next."""
    searched = [(path, facts) for path, facts in zip(paths, results) if facts]
    counts = Counter(label for _, facts in searched for label in facts["labels"])
    hits = sum(bool(facts["labels"]) for _, facts in searched)
    images = "image" if len(searched) == 1 else "images"
    text = f"found {counts.total():,} in {hits:,} of {len(searched):,} {images}"
    if len(least) > 1 and counts:
        text += f" ({', '.join(f'{label} {counts[label]:,}' for label in least if counts[label])})"
    if len(searched) < len(paths):
        text += f", and could not search {len(paths) - len(searched):,}"
    dropped = [(*facts["dropped"], path) for path, facts in searched if facts["dropped"]]
    if not dropped:
        return f"{text}; no candidate was dropped"
    score, label, path = max(dropped)
    return f"{text}; the best score dropped was {just_below(score)} ({label} in {path}), under {least[label]}"


def _advise(options: Options, drawings: Drawings[Any], paths: Sequence[str]) -> None:
    """Say, before the work, what may not go as the user thinks."""
    if len(options.images) > 1 and _looks_drawn(paths[0]):
        before_a_folder = os.path.isdir(options.images[-1]) and not os.path.isdir(options.images[0])
        if before_a_folder or not _looks_drawn(paths[-1]):
            note(
                f"{paths[0]} looks like a drawing, but it is searched as a photograph; to look for several "
                "drawings, put them in a folder and give that as the first argument"
            )
    most = max(map(len, drawings.classes.values()))
    if most > 1 and not (options.negatives or options.min_score):
        note(
            f"{most} views of a class may bring up to {most} times the false positives of one; "
            "--negatives DIR sets a threshold that allows for them"
        )
    if options.masks or options.coco:
        for views in drawings.classes.values():
            for view in views:
                if not view.boundary.outline:
                    note(
                        f"{view.name} has no closed outline, so its masks hold only its lines; "
                        "draw the object's edge all the way round"
                    )


def _looks_drawn(path: str) -> bool:
    """Whether nearly all of an image is of two tones."""
    if not os.path.isfile(path):  # a pipe can be read only once
        return False
    try:
        pixels = grey(read_contrast(path))
    except (mg.Error, OSError, MemoryError):  # the batch will name it
        return False
    from_paper = np.abs(pixels - np.median(pixels))
    contrast = from_paper.max()
    plain = (from_paper < _TONE * contrast) | (from_paper > (1 - _TONE) * contrast)
    return bool(plain.mean() > _PLAIN)
