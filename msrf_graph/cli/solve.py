"""`msrf solve` and `msrf compare`: queries on a model file."""

import enum
import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import msrf_graph as mg
from msrf_graph.batches import note, workers
from msrf_graph.cli.names import SUGGESTIONS, labels_of, similar, spelled, variables_of
from msrf_graph.display.text import aligned
from msrf_graph.files import about, check_outputs, emit, read_text
from msrf_graph.formats.evidence import parse_query
from msrf_graph.model.nodes import Node


class Task(enum.StrEnum):
    MAR = "mar"
    MAP = "map"
    MMAP = "mmap"
    PR = "pr"


_QUERIES: dict[Task, Any] = {
    Task.MAR: mg.marginals,
    Task.MAP: mg.most_probable,
    Task.MMAP: mg.most_probable,
    Task.PR: mg.log_partition,
}
# The UAI competition's names for the tasks.
_HEADINGS = {Task.MAR: "MAR", Task.MAP: "MPE", Task.MMAP: "MMAP", Task.PR: "PR"}
_STATES_LISTED = 20  # in a message

ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A .msrf, UAI, BIF, XMLBIF or NET file, or one gzipped.")
]
EvidenceFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A UAI evidence file.")]
Observed = Annotated[
    list[str] | None, typer.Option("--observe", metavar="NODE=STATE", help="Evidence by name. Repeat it.")
]
Intervened = Annotated[
    list[str] | None,
    typer.Option("--do", metavar="NODE=STATE", help="An intervention in a Bayesian network. Repeat it."),
]
TaskOption = Annotated[
    Task,
    typer.Option(
        case_sensitive=False, help="Marginals, most probable states of all or some nodes, or log10 Z."
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="For the backends that draw random numbers.")]
Output = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write here, not to stdout.")
]


def solve(
    model: ModelFile,
    evidence: EvidenceFile = None,
    observe: Observed = None,
    do: Intervened = None,
    task: TaskOption = Task.MAR,
    query: Annotated[Path | None, typer.Option(metavar="FILE", help="For mmap: a UAI query file.")] = None,
    over: Annotated[
        list[str] | None, typer.Option(metavar="NODE", help="For mmap: a node by name. Repeat it.")
    ] = None,
    backend: Annotated[str, typer.Option(metavar="NAME", help="See `msrf plugins`.")] = "auto",
    table: Annotated[bool, typer.Option("--table", help="Print names, not the UAI format.")] = False,
    seconds: Annotated[
        float | None, typer.Option(min=0, metavar="S", help="Give the best answer that this time allows.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Processes for chains and restarts.")] = 1,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster for them.")] = None,
    seed: Seed = 0,
    output: Output = None,
) -> None:
    """Answer a query on a model file, in the UAI result format."""
    if seconds is not None and backend != "auto":
        raise mg.ModelError(f"--seconds is for the default backend, auto, and not for {backend}")
    solver = backend if seconds is None else mg.Auto(seconds=seconds)
    if task is Task.MMAP and not (query or over):
        raise mg.ModelError("--task mmap needs its nodes, from --query FILE or --over NODE")
    if task is not Task.MMAP and (query or over):
        raise mg.ModelError(f"--query and --over are for --task mmap, and the task is {task}")
    check_outputs([output], [query])
    field, names, rows = _load(model, evidence, observe or [], do or [], output)
    ask = partial(_QUERIES[task], field, solver, rng=seed)
    if task is Task.MMAP:
        if query and any(node.shape for node in field.nodes.values()):
            raise mg.ModelError("a query file cannot address array nodes; name the nodes with --over")
        ask = partial(ask, over=_asked(query, over or [], names))
    with workers(jobs, scheduler):
        answers = ask(evidence=rows) if len(rows) > 1 else [ask(evidence=rows[0])]
    if table:
        emit("\n\n".join(_table(task, field, names, answer) for answer in answers) + "\n", output)
    else:
        emit(_result(task, field, answers), output)
    for verdict in _verdicts(answers):
        note(f"solved by {verdict}")


def _verdicts(answers: list[Any]) -> list[str]:
    """One for each way in which rows were solved, with the largest error among them."""
    by_error = sorted(answers, key=lambda answer: answer._accuracy.known_error or 0)
    verdicts = {answer.status: answer.verdict for answer in by_error}
    return list(verdicts.values())


def compare(
    model: ModelFile,
    evidence: EvidenceFile = None,
    observe: Observed = None,
    do: Intervened = None,
    task: TaskOption = Task.MAR,
    backend: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="May be repeated. Default: all.")
    ] = None,
    seed: Seed = 0,
    output: Output = None,
) -> None:
    """Run the backends side by side on a model file: time, energy or ln Z, bounds and errors."""
    if task is Task.MMAP:
        raise mg.ModelError("compare does not take --task mmap; run `msrf solve` with each --backend")
    field, _, rows = _load(model, evidence, observe or [], do or [], output)
    tables = [mg.compare(field, _QUERIES[task], backend or None, evidence=row, rng=seed) for row in rows]
    emit("\n\n".join(map(str, tables)) + "\n", output)


def _load(
    model: Path, evidence: Path | None, observe: list[str], do: list[str], output: Path | None
) -> tuple[mg.Field, dict[Any, str], list[dict[Any, Any]]]:
    """The model after the interventions, what each node is called, and the rows of evidence."""
    check_outputs([output], [model, evidence])
    graph = mg.read(model)
    with about(model):
        field = mg.compile(graph)
    names = spelled({node: graph.nodes[node].get("name", node) for node in field.nodes})
    if do:
        interventions: dict[Any, Any] = {}
        for text in do:
            node, state = _node_and_state("--do", text, field, names)
            if interventions.setdefault(node, state) != state:
                raise mg.ModelError(f"--do {text}: another --do gives {names[node]} another state")
        with about(model):
            field = mg.compile(mg.do(graph, interventions))
    rows = mg.read_evidence(evidence, field) if evidence else [{}]
    for text in observe:
        node, state = _node_and_state("--observe", text, field, names)
        if any(row.setdefault(node, state) != state for row in rows):
            raise mg.ModelError(f"--observe {text}: other evidence gives {names[node]} another state")
    return field, names, rows


def _asked(query: Path | None, over: list[str], names: dict[Any, str]) -> list[Any]:
    """The nodes of a query file, and then those given by name."""
    asked = []
    if query:
        with about(query):
            variables = parse_query(read_text(query), len(names))
        in_order = list(names)
        asked = [in_order[variable] for variable in variables]
    nodes = _by_name(names)
    return asked + [_called(name.strip(), nodes, f"--over {name}") for name in over]


def _by_name(names: dict[Any, str]) -> dict[str, Any]:
    """Each node under all that it may be called: its number or key, and its name."""
    return {str(node): node for node in names} | {name: node for node, name in names.items()}


def _called(name: str, nodes: dict[str, Any], option: str) -> Any:
    if name not in nodes:
        near = similar(name, nodes) or list(nodes)[:SUGGESTIONS]
        raise mg.ModelError(f"{option}: the model has no node {name!r}; it has {', '.join(near)}")
    return nodes[name]


def _node_and_state(option: str, text: str, field: mg.Field, names: dict[Any, str]) -> tuple[Any, Any]:
    """The node and the label that an option's NODE=STATE names."""
    nodes = _by_name(names)
    sides = [(text[:at].strip(), text[at + 1 :].strip()) for at, mark in enumerate(text) if mark == "="]
    if not sides:
        raise mg.ModelError(f"{option} takes NODE=STATE, not {text!r}")
    name, state = next((side for side in sides if side[0] in nodes), sides[0])  # either may hold a "="
    node = field.nodes[_called(name, nodes, f"{option} {text}")]
    if node.shape:
        raise mg.ModelError(f"{option} {text}: {name} is an array node, whose states are given from Python")
    labels = {spelling: label for label, spelling in labels_of(node).items()}
    if state not in labels:
        raise mg.ModelError(
            f"{option} {text}: the states of {name} are {', '.join(list(labels)[:_STATES_LISTED])}"
        )
    return node.name, labels[state]


def _table(task: Task, field: mg.Field, names: dict[Any, str], answer: Any) -> str:
    """One answer as `--table` prints it."""
    if answer.impossible:
        return "impossible evidence" + ("" if answer.exact else " (not proved)")
    if task is Task.PR:
        lines = [["ln Z", f"{answer:.12g}"], ["log10 Z", _line(task, field, answer)]]
        if not answer.exact:
            lines.append(["ln Z is at least", f"{answer.lower_bound:.12g}"])
            lines.append(["ln Z is at most", f"{answer.upper_bound:.12g}"])
        return aligned(lines)
    is_state = task in (Task.MAP, Task.MMAP)
    rows = [["node", "state"] if is_state else ["node", "state", "probability"]]
    for name in answer:
        node = field.nodes[name]
        labels = list(labels_of(node).values())
        variables = variables_of(node, names[name])
        if is_state:
            rows += [[own, labels[state]] for own, state in zip(variables, _states(node, answer))]
            continue
        for own, marginal in zip(variables, _marginals(node, answer)):
            rows += [[own, label, f"{p:.6g}"] for label, p in zip(labels, marginal)]
    return aligned(rows)


def _states(node: Node, answer: Any) -> list[int]:
    """The state index of each of the node's variables."""
    return answer[node.name].ravel().tolist() if node.shape else [node.state(answer[node.name])]


def _marginals(node: Node, answer: Any) -> list[list[float]]:
    return answer[node.name].reshape(-1, node.states).tolist()


def _result(task: Task, field: mg.Field, answers: list[Any]) -> str:
    """The UAI result format. Only its form of 2010 has several rows of evidence, and that counts them."""
    lines = [_HEADINGS[task]]
    if len(answers) > 1:
        lines.append(str(len(answers)))
    lines += [_line(task, field, answer) for answer in answers]
    return "\n".join(lines) + "\n"


def _line(task: Task, field: mg.Field, answer: Any) -> str:
    """One answer in the UAI result format."""
    if task is Task.PR:
        return f"{answer / math.log(10):.12g}"
    if answer.impossible:
        return "0"  # variables, so that a reader of the format keeps its place
    nodes = [field.nodes[name] for name in answer]
    words = [str(sum(node.size for node in nodes))]
    for node in nodes:
        if task is Task.MMAP:
            words += [
                f"{variable} {state}" for variable, state in enumerate(_states(node, answer), node.first)
            ]
        elif task is Task.MAP:
            words += map(str, _states(node, answer))
        else:
            for marginal in _marginals(node, answer):
                words += [str(node.states), *(f"{p:.10g}" for p in marginal)]
    return " ".join(words)
