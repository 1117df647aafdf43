"""`msrf demo`: each plugin's small model on the textbook backends, and its applications."""

import io
import textwrap
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

import msrf_graph as mg
from msrf_graph import files
from msrf_graph.backends.shared.backend import installed, resolve
from msrf_graph.batches import spread, workers
from msrf_graph.cli.notice import compile_notice
from msrf_graph.cli.solve import Seed
from msrf_graph.extensions import registry
from msrf_graph.kernels import thread_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# These are for models that are too wide to solve exactly, and would double the time of a first demo.
_LEFT_OUT = "auto", "graph-cut", "mini-bucket", "search", "tempering", "toulbar2"


def demo(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="For the pictures.")] = Path(
        "demo-output"
    ),
    seed: Seed = 0,
) -> None:
    """Solve a small model of each factor type with the textbook backends, and run the applications."""
    output.mkdir(parents=True, exist_ok=True)
    files.check_outputs([output / "demo.png"], [])
    parts = _parts(seed)
    with workers(jobs=max(min(thread_count(), len(parts)), 1)):
        for part, (text, picture) in zip(parts, spread(_run, parts)):
            path = output / f"{part.name}.png"
            files.write_bytes(path, picture)
            print(f"{text}\n\nSaved {path}\n", flush=True)


class _Part(NamedTuple):
    """What one process does at a time. A first demo is mostly compiling, which threads cannot share."""

    name: str
    make: Callable[[], mg.Demo | mg.Showcase]
    seed: int
    is_first: bool
    start: float  # how far down the list of backends it begins, from 0 to 1


def _parts(seed: int) -> list[_Part]:
    """The small models need the same kernels, so they should not all be compiling those at the same time.

    One comes first and the others last. With cores enough for all, each begins with another backend, and
    finds the rest in the cache.
    """
    makers = registry.load_all("demos")
    models = [name for name, make in makers.items() if isinstance(make(), mg.Demo)]
    applications = [name for name in makers if name not in models]
    starts = {name: at / len(models) for at, name in enumerate(models)}
    names = [*models[:1], *applications, *models[1:]]
    return [_Part(name, makers[name], seed, name == names[0], starts.get(name, 0.0)) for name in names]


def _run(part: _Part) -> tuple[str, bytes]:
    """What to print, and a PNG file."""
    from matplotlib.figure import Figure

    example = part.make()
    figure = Figure(figsize=(13, 7), layout="constrained")
    figure.suptitle(example.title, fontsize=14)
    with compile_notice() if part.is_first else nullcontext():
        text = example.run(figure) if isinstance(example, mg.Showcase) else _compare(example, figure, part)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    return f"{example.title}\n{'=' * len(example.title)}\n{text}", picture.getvalue()


def _comparison(field: mg.Field, query: str, part: _Part) -> mg.Comparison:
    names = [name for name in installed(query) if name not in _LEFT_OUT and resolve(name)[1].suits(field)]
    first = int(part.start * len(names))
    entries = mg.compare(field, query, names[first:] + names[:first], rng=part.seed)
    return mg.Comparison(query, {name: entries[name] for name in names})


def _compare(example: mg.Demo, figure: "Figure", part: _Part) -> str:
    field = mg.compile(example.model)
    marginals = _comparison(field, "marginals", part)
    assignments = _comparison(field, "most_probable", part)
    names = [name for name in marginals if name in assignments]
    names = [name for name in names if marginals[name].answer and assignments[name].answer]
    names.sort(key=lambda name: (not marginals[name].answer.exact, name != "junction-tree"))
    grid = figure.add_gridspec(-(-len(names) // 3), 4, width_ratios=[1.5, 1, 1, 1])
    question = figure.add_subplot(grid[:, 0])
    example.draw_question(question)
    question.set_xlabel(textwrap.fill(question.get_xlabel(), 55))
    for index, name in enumerate(names):
        soft, hard = marginals[name], assignments[name]
        axes = figure.add_subplot(grid[index // 3, 1 + index % 3])
        example.draw_answer(axes, soft.answer, hard.answer)
        error = "" if soft.answer.exact or soft.error is None else f", marginals off by {soft.error:.2g}"
        axes.set_title(f"{name}\nenergy {hard.energy:.3f}{error}", fontsize=10)
    for axes in figure.axes:
        axes.set(xticks=[], yticks=[], aspect="equal")
    return f"{marginals}\n\n{assignments}"
