"""Detections in the COCO format (Lin et al., 2014).

COCO measures from the top left corner of the image, where we measure from the centre of that pixel. Masks
are run-length encoded, since COCO's polygons cannot have holes.
"""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from msrf_graph import files
from msrf_imaging.detections.masks import Patch, patch_of
from msrf_imaging.detections.results import Detection, Detections
from msrf_imaging.reading.files import read_samples

Entry = dict[str, Any]
"""An image's `file_name`, `height` and `width`, and its `annotations`, which have no ids yet."""


def write_coco(path: files.PathLike, found: Mapping[Any, Sequence[Detection]]) -> None:
    """Save a COCO file, with an annotation and its `score` for each detection.

    Images and classes are numbered from 1, in the order in which they were given.

    Parameters
    ----------
    path : the JSON file to write
    found : from the path of each image to its detections. The image is opened for its size
    """
    entries = []
    classes = []
    for image, detections in found.items():
        height, width = read_samples(image).values.shape[:2]
        entries.append(entry_of(os.fspath(image), detections, height, width))
        if isinstance(detections, Detections):
            classes += list(detections.min_scores)  # also those of which none was found
        classes += [each.label for each in detections]
    files.write_text(path, coco_text(entries, classes))


def entry_of(name: str, detections: Sequence[Detection], height: int, width: int) -> Entry:
    annotations = []
    for detection in detections:
        patch = patch_of(detection, height, width)
        annotations.append(
            {
                "category_id": str(detection.label),
                "bbox": _bbox(detection.box, height, width),
                "area": int(patch.inside.sum()),
                "segmentation": {"size": [height, width], "counts": _packed(_runs(patch, height, width))},
                "iscrowd": 0,
                "score": detection.rounded_score,
            }
        )
    return {"file_name": name, "height": height, "width": width, "annotations": annotations}


def coco_text(entries: Sequence[Entry | None], classes: Iterable[str]) -> str:
    """The whole file. An image that could not be searched is None: it is left out, and so is its id."""
    categories = {name: number for number, name in enumerate(dict.fromkeys(map(str, classes)), 1)}
    images = []
    annotations: list[dict[str, Any]] = []
    for number, entry in enumerate(entries, 1):
        if entry is None:
            continue
        images.append({"id": number, **{key: entry[key] for key in ("file_name", "height", "width")}})
        for each in entry["annotations"]:
            ids = {"id": len(annotations) + 1, "image_id": number}
            annotations.append({**ids, **each, "category_id": categories[each["category_id"]]})
    document = {
        "info": {"description": "Detections by msrf-graph"},
        "licenses": [],
        "images": images,
        "categories": [
            {"id": number, "name": name, "supercategory": ""} for name, number in categories.items()
        ],
        "annotations": annotations,
    }
    return json.dumps(document) + "\n"


def _bbox(box: Sequence[float], height: int, width: int) -> list[float]:
    """[x, y, width, height]. A box that was cut to the image takes in the whole of the outermost pixels."""
    near, far, size = np.array(box[:2]), np.array(box[2:]), np.array([width, height])
    near = np.where(near <= 0, 0, near + 0.5)
    far = np.where(far >= size - 1, size, far + 0.5)
    return np.append(near.round(2), far.round(2) - near.round(2)).round(2).tolist()


def _runs(patch: Patch, height: int, width: int) -> list[int]:
    """The lengths of the runs outside and inside by turns, down each column of the image."""
    column, row = np.nonzero(np.diff(patch.inside.T, prepend=False, append=False))
    changes, times = np.unique((patch.left + column) * height + patch.top + row, return_counts=True)
    real = (times == 1) & (changes < height * width)  # twice where a run goes on in the next column
    return np.diff(changes[real], prepend=0, append=height * width).tolist()


def _packed(runs: list[int]) -> str:
    """COCO's text for runs: signed numbers, five bits to a letter, with a sixth bit for "more follow"."""
    letters = []
    for at, run in enumerate(runs):
        number = run - runs[at - 2] if at > 2 else run
        while not -16 <= number < 16:
            letters.append(number & 0b11111 | 0b100000)
            number >>= 5
        letters.append(number & 0b11111)
    return "".join(chr(ord("0") + letter) for letter in letters)
