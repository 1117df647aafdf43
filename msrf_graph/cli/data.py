"""`msrf fit` and `msrf predict`: a model file and a CSV file of cases."""

from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import networkx as nx
import numpy as np
import typer

import msrf_graph as mg
from msrf_graph.batches import note
from msrf_graph.cli.names import similar
from msrf_graph.cli.solve import Output, Seed
from msrf_graph.display.bar import Bar
from msrf_graph.display.text import aligned
from msrf_graph.files import about, check_outputs, csv_cell, csv_text, emitting
from msrf_graph.formats import suffix_of
from msrf_graph.formats.csv_arcs import is_arcs, read_arcs
from msrf_graph.formats.csv_rows import Cases, reading_cases
from msrf_graph.model.frames import Frame, in_thousands, listed, reading, row_name
from msrf_graph.model.nodes import Node
from msrf_graph.model.observations import Observations, frame_observations

DataFile = Annotated[
    Path, typer.Argument(metavar="DATA", help="A CSV file, or one gzipped, with a column a node.")
]
Missing = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="A cell that is not observed, as an empty one is. May be repeated."),
]
Ignored = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="COLUMN", help="A column that is no evidence. May be repeated."),
]

_LIKELY_MISSING = ("?", "NA", "N/A", "NaN", "nan", "NULL", "#N/A")
_MANY_STATES = 100  # past which a column is likelier to hold ids or measurements


def fit(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model file, or a CSV file of arcs: parent, child.")
    ],
    data: DataFile,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="The fitted model; .msrf holds any.")
    ],
    prior: Annotated[
        float | None, typer.Option(min=0, metavar="N", help="Imaginary rows for each entry of a table.")
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="It says how many times each row counts.")
    ] = None,
    hidden: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NODE=STATES", help="With arcs: a node that has no column, and how many states."
        ),
    ] = None,
    missing: Missing = None,
    ignored: Ignored = None,
    seed: Seed = 0,
) -> None:
    """Learn a model's parameters from the rows of a CSV file."""
    check_outputs([output], [model, data])
    with about(output):
        suffix_of(output)
    left_out = list(ignored or ())
    if weights:
        left_out.append(weights)
    if is_arcs(model):
        graph, frame, counts = _network(model, data, hidden or [], left_out, weights, missing or ())
    elif hidden:
        raise mg.ModelError("--hidden is for a file of arcs; in a model, any node with no column is hidden")
    else:
        graph = _read_model(model)
        with about(model):
            nodes = mg.compile(graph).nodes
        with reading_cases(data, set(map(str, nodes))) as cases:
            columns = cases.columns(nodes, left_out)
            frame, counts = _read_all(cases, columns, weights, missing or ())
            _observations(frame, dict(enumerate(columns.values())))  # so that an error names the file
    settings: dict[str, Any] = {} if prior is None else {"prior": prior}
    fitted = mg.fit(graph, frame, weights=counts, rng=seed, **settings)
    mg.write(fitted, output)

    accuracy = "exact" if fitted.graph["fit"]["exact"] else "approximate"
    note(f"fitted to {len(frame):,} rows by {fitted.graph['fit_method']}, {accuracy}")
    if (total := fitted.graph["log_likelihood"]) is not None:
        mean = total / counts.sum()
        print(aligned([["log-likelihood", f"{total:.10g}"], ["for each row", f"{mean:.10g}"]]))


def _network(
    path: Path,
    data: Path,
    hidden: list[str],
    left_out: list[str],
    weights: str | None,
    missing: Collection[str],
) -> tuple[nx.Graph, Frame, np.ndarray]:
    """A blank network with these arcs and the states that the data has; the data; and its weights."""
    arcs = read_arcs(path)
    states: dict[str, Any] = {}
    for text in hidden:
        name, _, count = text.rpartition("=")
        if name not in arcs or not count.isdecimal():
            raise mg.ModelError(
                f"--hidden takes a node of the arcs and a count, such as kind=2, not {text!r}"
            )
        states[name] = int(count)
    seen = {name: name for name in arcs if name not in states}
    with reading_cases(data, seen) as cases:
        if absent := [name for name in seen if name not in cases.header]:
            raise mg.ModelError(
                f"it has no column {absent[0]!r}, but {listed(cases.header)}; "
                f"if that node is hidden, give its number of states: --hidden {absent[0]}=2"
            )
        if unused := [name for name in cases.header if name and name not in seen and name not in left_out]:
            note(f"columns that are in no arc are left out: {listed(unused)}")
        frame, counts = _read_all(cases, cases.columns(seen, left_out), weights, missing)
        if not missing:
            _refuse_marks_of_missing(frame)
        states |= {name: _states_in(column) for name, column in frame.items()}
    with about(path):
        return mg.network(arcs, states=states), frame, counts


def _refuse_marks_of_missing(frame: Frame) -> None:
    """NA may be a gap, or North America, and the wrong guess would give a wrong model."""
    for name, column in frame.items():
        for text in _LIKELY_MISSING:
            if text in column.array.categories:
                raise mg.ModelError(
                    f"column {name!r} has {text!r}. If that means not observed, give --missing={text}; "
                    "if it is a state, give --missing= with no text"
                )


def _states_in(column: Frame) -> list[str]:
    """A column's states: numbers in their order, and then the other texts in theirs. Odd ones get a note."""

    def place(text: str) -> tuple[bool, Any]:
        value = reading(text)
        return (True, text) if isinstance(value, str | bool) else (False, value)

    states = sorted(filter(None, column.array.categories), key=place)
    if not states:
        raise mg.ModelError(f"column {column.name!r} is empty, so its states are not known")
    words = [text for text in states if isinstance(reading(text), str)]
    is_stray = len(words) == 1 and len(states) > 2  # among numbers, as a unit or a spreadsheet's error is
    if doubtful := [text for text in words if is_stray or text in _LIKELY_MISSING]:
        note(f"{doubtful[0]!r} is taken for a state of {column.name!r}; if it is none, see --missing")
    if len({reading(text.casefold()) for text in states}) < len(states):
        note(f"warning: some states of {column.name!r} are spelled nearly alike: {listed(states)}")
    elif len(states) > _MANY_STATES:
        note(f"warning: {column.name!r} has {len(states):,} states; measurements need cutting into bins")
    return states


def _read_all(
    cases: Cases, columns: Collection[int], weights: str | None, missing: Collection[str]
) -> tuple[Frame, np.ndarray]:
    """These columns of all the rows, at about a byte a cell; and each row's weight."""
    import pandas as pd

    parts = []
    counts = []
    with closing(Bar()) as bar:
        for frame in cases.frames(columns, missing):
            parts.append(frame.take(list(columns), axis=1))
            if weights:
                counts.append(_weights(frame.iloc[:, cases.position(weights)], cases.separator))
            else:
                counts.append(np.ones(len(frame)))
            bar.show(cases.share_read, "reading")
    if not parts:
        raise mg.FormatError("it has no rows below its header")
    joined = {name: pd.api.types.union_categoricals([part[name] for part in parts]) for name in parts[0]}
    lines = parts[0].index.append([part.index for part in parts[1:]])
    return pd.DataFrame(joined, lines), np.concatenate(counts)


def _weights(column: Frame, separator: str) -> np.ndarray:
    codes, texts = column.factorize()
    pointed = [text for text in texts if "." in text]
    if separator == ";" and pointed and all(map(in_thousands, pointed)):  # where semicolons are the custom
        raise mg.FormatError(
            f"{row_name(column, int((column == pointed[0]).argmax()))}, column {column.name!r}: the point in "
            f"{pointed[0]!r} could mark thousands; leave it out or, for a fraction, add a 0 at the end"
        )
    values = [value if type(value) in (int, float) else np.nan for value in map(reading, texts)]
    numbers = np.array(values, float)[codes]
    if len(wrong := np.flatnonzero(~np.isfinite(numbers) | (numbers < 0))):
        raise mg.FormatError(
            f"{row_name(column, wrong[0])}, column {column.name!r}: "
            f"a weight is a number from 0 up, such as 2 or 0.5, not {column.iloc[wrong[0]]!r}"
        )
    return numbers


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")],
    data: DataFile,
    node: Annotated[str, typer.Argument(metavar="NODE", help="Its own column, if any, is no evidence.")],
    missing: Missing = None,
    ignored: Ignored = None,
    backend: Annotated[str, typer.Option(metavar="NAME", help="See `msrf plugins`.")] = "auto",
    seed: Seed = 0,
    output: Output = None,
) -> None:
    """Give a node's most probable state and its probabilities, for each row of a CSV file."""
    from msrf_graph.queries.prediction import Predictor

    check_outputs([output], [model, data])
    graph = _read_model(model)
    with about(model):
        field = mg.compile(graph)
    names = {str(name): name for name in field.nodes}
    if node not in names:
        near = similar(node, names) or names
        raise mg.ModelError(f"the model has no node {node!r}; it has {listed(near)}")
    predictor = Predictor(field, names[node], backend, seed)
    target = predictor.node
    labels = [str(target.label(state)) for state in range(target.states)]

    with emitting(output) as out, reading_cases(data, names) as cases, closing(Bar()) as bar:
        columns = cases.columns(field.nodes, ignored or (), unneeded=target.name)
        evidence = predictor.evidence(columns)
        copied = [at for at in range(len(cases.header)) if at not in evidence]
        added = [f"predicted {node}", *(f"P({node}={label})" for label in labels), "note"]
        out.write(csv_text([[*(cases.header[at] for at in copied), *added]]))
        for frame in cases.frames(evidence, missing or ()):
            probabilities = predictor.predict(_observations(frame, evidence), frame)
            out.writelines(_lines(frame.iloc[:, copied], probabilities, labels))
            bar.show(cases.share_read, "predicting")
    report = predictor.report()
    accuracy = "exact" if report["exact"] else f"approximate, error {report['error']:.2g}"
    note(f"solved by {report['backend']}, {accuracy}")


def _lines(copied: Frame, probabilities: np.ndarray, labels: list[str]) -> Iterator[str]:
    """The lines of the result: the user's own cells, and then the answer."""
    cells = [list(map(csv_cell, column.tolist())) for _, column in copied.items()]
    states = list(map(csv_cell, labels))
    numbers = ",%.10g" * len(labels) + ",\n"
    answers = [
        states[best] + numbers % tuple(row)
        for best, row in zip(probabilities.argmax(axis=1).tolist(), probabilities.tolist())
    ]
    for row in np.flatnonzero(np.isnan(probabilities[:, 0])):
        answers[row] = "," * (1 + len(labels)) + "impossible\n"
    return map(",".join, zip(*cells, answers))


def _observations(frame: Frame, columns: dict[int, Node]) -> Observations:
    try:
        return frame_observations(frame, columns)
    except mg.ModelError as error:
        raise mg.ModelError(f"{error}. If it stands for a missing value, name it with --missing") from None


def _read_model(path: Path) -> nx.Graph:
    """A UAI file numbers its nodes. They get back the names that they had, if those were kept beside it."""
    graph = mg.read(path)
    names = nx.get_node_attributes(graph, "name")
    if ".msrf" in path.name.lower() or len(set(names.values())) < len(mg.variables(graph)):
        return graph
    return nx.relabel_nodes(graph, names)
