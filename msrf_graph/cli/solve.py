"""`msrf solve` and `msrf compare`: queries on a model file."""

import enum
import math
from pathlib import Path
from typing import Annotated, Any

import typer

import msrf_graph as mg
from msrf_graph.cli import note
from msrf_graph.formats.files import write_text


class Task(enum.StrEnum):
    MAR = "mar"
    MAP = "map"
    PR = "pr"


_QUERIES = {Task.MAR: mg.marginals, Task.MAP: mg.most_probable, Task.PR: mg.log_partition}

ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A UAI, BIF, XMLBIF or NET file, or one gzipped.")
]
EvidenceFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A UAI evidence file.")]
TaskOption = Annotated[
    Task, typer.Option(case_sensitive=False, help="Marginals, most probable states, or log10 Z.")
]
Seed = Annotated[int, typer.Option(min=0, help="For the backends that draw random numbers.")]
Output = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write here, not to stdout.")
]


def solve(
    model: ModelFile,
    evidence: EvidenceFile = None,
    task: TaskOption = Task.MAR,
    backend: Annotated[str, typer.Option(metavar="NAME", help="See `msrf plugins`.")] = "auto",
    seed: Seed = 0,
    output: Output = None,
) -> None:
    """Answer a query on a model file, in the UAI result format."""
    field, rows = _load(model, evidence, output)
    answers = _QUERIES[task](field, backend, evidence=rows if len(rows) > 1 else rows[0], rng=seed)
    answers = answers if len(rows) > 1 else [answers]
    _emit("\n".join([task.name, *(_line(task, field, answer) for answer in answers)]), output)
    for status in dict.fromkeys(answer.status for answer in answers):
        note(f"solved by {status}")


def compare(
    model: ModelFile,
    evidence: EvidenceFile = None,
    task: TaskOption = Task.MAR,
    backend: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="May be repeated. Default: all.")
    ] = None,
    seed: Seed = 0,
    output: Output = None,
) -> None:
    """Run the backends side by side on a model file: time, energy or ln Z, and error."""
    field, rows = _load(model, evidence, output)
    tables = [mg.compare(field, _QUERIES[task], backend or None, evidence=row, rng=seed) for row in rows]
    _emit("\n\n".join(map(str, tables)), output)


def _load(model: Path, evidence: Path | None, output: Path | None) -> tuple[mg.Field, list[dict[Any, Any]]]:
    if output and output.exists() and any(given and output.samefile(given) for given in (model, evidence)):
        raise mg.Error(f"{output} is an input; choose another -o")
    if output and not output.parent.is_dir():
        raise mg.Error(f"{output}: the folder {output.parent} does not exist")
    graph = mg.read(model)
    try:
        field = mg.compile(graph)
    except mg.Error as error:
        raise type(error)(f"{model}: {error}") from error
    return field, mg.read_evidence(evidence, field) if evidence else [{}]


def _line(task: Task, field: mg.Field, answer: Any) -> str:
    if task is Task.PR:
        return f"{answer / math.log(10):.12g}"
    words = [str(len(answer))]
    for name, node in field.nodes.items():
        if task is Task.MAP:
            words.append(str(node.state(answer[name])))
        else:
            words += [str(node.states), *(f"{p:.10g}" for p in answer[name].tolist())]
    return " ".join(words)


def _emit(text: str, output: Path | None) -> None:
    if output:
        write_text(output, text + "\n")
    else:
        print(text)
