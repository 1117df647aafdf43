"""Several drawings in one search: views of one thing, and classes of things.

Each drawing is sought by itself, in the same scene. Then:

1. Of the views of one class that found the same object, the best is kept.
2. What scores below its class's threshold is dropped.
3. Of two classes that claim the same edges, the better is kept. Classes that only overlap both stay, as a
   logo on a mug should.
"""

import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, ValuesView
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, SupportsFloat, TypeAlias, TypeVar

import attrs
import numpy as np

import msrf_graph as mg
from msrf_imaging.detections.outlining import Boundary, boundary_of
from msrf_imaging.detections.results import UNNAMED, Detection, Detections, best_apart, strokes_of
from msrf_imaging.detections.rivals import Claims
from msrf_imaging.reading.files import SUFFIXES, File, Source, named, visible
from msrf_imaging.reading.outlines import shape_paths

Model = TypeVar("Model")
Shapes: TypeAlias = Source | Model | Iterable[Any] | Mapping[str, Any]
MinScore: TypeAlias = SupportsFloat | Mapping[str, SupportsFloat] | None


@attrs.frozen(eq=False)
class Drawing(Generic[Model]):
    name: str | int
    """Its path or, if it has none, its place among its class's views."""
    model: Model
    """A `Template`, or something that has one."""

    @cached_property
    def boundary(self) -> Boundary:
        template: Any = getattr(self.model, "template", self.model)
        return boundary_of([stroke @ [1, 1j] for stroke in strokes_of(template, template.points)])


@attrs.frozen(eq=False)
class Drawings(Generic[Model]):
    """What a detector made of each view of each class."""

    classes: Mapping[str, Sequence[Drawing[Model]]]

    @classmethod
    def of(cls, shapes: "Shapes[Model] | Drawings[Model]", make: Callable[[Any], Model]) -> "Drawings[Model]":
        """From whatever `views_by_class` takes. `make` turns one view into the detector's model."""
        if isinstance(shapes, Drawings):
            return shapes
        classes: dict[str, list[Drawing[Model]]] = {}
        for label, views in views_by_class(shapes).items():
            classes[label] = []
            for place, view in enumerate(views):
                name = view.path if isinstance(view, File) else place
                try:
                    classes[label].append(Drawing(name, make(view)))
                except mg.TooLarge as error:  # the one complaint that may come without the file's name
                    with named(view):
                        raise mg.TooLarge(str(error).removeprefix(f"{name}: ")) from None
        return cls(classes)

    def search(
        self, find: Callable[[Model], list[Detection]], min_score: MinScore, default: float
    ) -> Detections:
        """`find` gives the candidates of one drawing, the best first."""
        least = self.min_scores(min_score, default)
        candidates = []
        for label, views in self.classes.items():
            of_class = [(found, label, view) for view in views for found in find(view.model)]
            if len(views) > 1:
                boxes = np.reshape([found.box for found, _, _ in of_class], (-1, 4))
                scores = np.array([found.score for found, _, _ in of_class])
                of_class = [of_class[index] for index in best_apart(boxes, scores)]
            candidates += of_class
        candidates.sort(key=lambda candidate: -candidate[0].score)

        result = Detections(least)
        claims = Claims()
        for found, label, view in candidates:
            result.scores[label].append(found.score)
            if found.score >= least[label] and claims.allow(found, label):
                claims.add(found, label)
                result.append(found.of_drawing(label, view.name, view.boundary))
            elif found.score < least[label] and not result.best_dropped and claims.allow(found, label):
                result.best_dropped = found.of_drawing(label, view.name, view.boundary)
        return result

    def min_scores(self, given: MinScore, default: float) -> dict[str, float]:
        """Each class's threshold."""
        if not isinstance(given, Mapping):
            given = dict.fromkeys(self.classes, default if given is None else given)
        for label, score in given.items():
            if label not in self.classes:
                known = ", ".join(map(repr, self.classes))
                raise mg.ModelError(f"there is a least score for {label!r}, but the classes are {known}")
            if not isinstance(score, SupportsFloat) or not 0 <= float(score) <= 1:
                raise mg.ModelError(f"scores run from 0 to 1, so min_score cannot be {score!r}")
        return {label: float(given.get(label, default)) for label in self.classes}


def views_by_class(shapes: object) -> dict[str, list[Any]]:
    """From one drawing, a list of views, a mapping from classes to views, or a folder. Files are read.

    A folder holds views of one thing, or a subfolder for each class. An image beside such subfolders is a
    class of its own.
    """
    if isinstance(shapes, Mapping):
        classes = {label: _views(views) for label, views in shapes.items()}
    elif isinstance(shapes, str | os.PathLike) and os.path.isdir(shapes):
        classes = _folder(os.fspath(shapes))
    elif isinstance(shapes, str | os.PathLike):
        classes = {Path(shapes).stem: _views(shapes)}
    else:
        classes = {UNNAMED: _views(shapes)}
    if not classes:
        raise mg.ModelError("there is no drawing to look for")
    for label, views in classes.items():
        if not views:
            raise mg.ModelError(f"there is no drawing of {label!r} to look for")
    return classes


def _folder(folder: str) -> dict[str, list[Any]]:
    paths = visible(folder)
    classes = {os.path.basename(path): _views(path) for path in paths if os.path.isdir(path)}
    if not classes:
        return {os.path.basename(os.path.abspath(folder)): _views(folder)}
    for path in paths:
        if Path(path).suffix.lower() in SUFFIXES and not os.path.isdir(path):
            classes.setdefault(Path(path).stem, []).append(File.read(path))
    return classes


def _views(given: Any) -> list[Any]:
    if isinstance(given, str | os.PathLike):
        return [File.read(path) for path in shape_paths([os.fspath(given)])]
    if isinstance(given, Iterator | ValuesView):
        given = list(given)
    if type(given) in (list, tuple) and not _holds_numbers(given):  # a named tuple is one thing
        return [view for each in given for view in _views(each)]
    return [given]


def _holds_numbers(items: Sequence[Any]) -> bool:
    """Whether a list is one shape, given as its points or its rows of pixels."""
    if not items:
        return False
    first = items[0]
    if isinstance(first, np.ndarray):
        return first.ndim < 2
    if type(first) in (list, tuple) and first:
        first = first[0]
    return isinstance(first, numbers.Number)
