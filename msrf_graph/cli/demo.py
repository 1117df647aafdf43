"""`msrf demo`: each plugin's small model, on every backend."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

import msrf_graph as mg
from msrf_graph import registry
from msrf_graph.cli.solve import Seed


def demo(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="For the pictures.")] = Path(
        "demo-output"
    ),
    seed: Seed = 0,
) -> None:
    """Solve a small model of each factor type with every backend, and draw the answers."""
    output.mkdir(parents=True, exist_ok=True)
    for name, make in registry.load_all("demos").items():
        example = make()
        print(f"{example.title}\n{'=' * len(example.title)}", flush=True)
        field = mg.compile(example.model)
        marginals, assignments = (
            mg.compare(field, query, rng=seed) for query in ("marginals", "most_probable")
        )
        _save_picture(example, marginals, assignments, output / f"{name}.png")
        print(marginals, assignments, f"Saved {output / f'{name}.png'}", sep="\n\n", end="\n\n", flush=True)


def _save_picture(example: mg.Demo, marginals: mg.Comparison, assignments: mg.Comparison, path: Path) -> None:
    from matplotlib.figure import Figure

    names = [name for name in marginals if name in assignments]
    names = [name for name in names if marginals[name].answer and assignments[name].answer]
    names.sort(key=lambda name: (not marginals[name].answer.exact, name != "junction-tree"))
    rows = -(-len(names) // 3)
    figure = Figure(figsize=(13, 0.5 + 3.3 * rows), layout="constrained")
    figure.suptitle(example.title, fontsize=14)
    grid = figure.add_gridspec(rows, 4, width_ratios=[1.5, 1, 1, 1])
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
    figure.savefig(path, dpi=100)
