"""BIF, XMLBIF and NET files. All but the reading of BIF goes through pgmpy.

pgmpy's readers skip what they cannot parse, and its writers alter names that they dislike. So what is
read is checked to be a whole network, and what is written is first read back.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import networkx as nx
import numpy as np

from msrf_graph.errors import FormatError
from msrf_graph.formats import bif
from msrf_graph.formats.conversion import bayesian_network, from_pgmpy
from msrf_graph.model.field import Field

FORMATS = {".bif": "BIF", ".xmlbif": "XMLBIF", ".xml": "XMLBIF", ".net": "NET"}


@contextmanager
def _pgmpy() -> Iterator[Any]:
    """pgmpy's readers and writers, without their log lines: each has an error of ours in its place."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # pgmpy warns of its own imports
        from pgmpy import readwrite

    logger = logging.getLogger("pgmpy")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield readwrite
    finally:
        logger.disabled = was_disabled


def _load(text: str, name: str) -> Any:
    if not text.strip():
        raise FormatError("it is empty")
    with _pgmpy() as readwrite:
        try:
            # pgmpy finds the end of a block by "}\n".
            reader = getattr(readwrite, f"{name}Reader")(
                string="".join(line.rstrip() + "\n" for line in text.split("\n"))
            )
            reader.variable_property = {}  # XMLBIF's: we use none, and pgmpy fails on one without "="
            network = reader.get_model()
            network.check_model()
        except Exception as error:  # they raise whatever a wrong index or a missing match happens to
            cause = (
                str(error)
                if isinstance(error, ValueError | SyntaxError)
                else f"{type(error).__name__}: {error}"
            )
            raise FormatError(
                f"it is not a whole, valid {name} network ({' '.join(cause.split())})"
            ) from error
    if not len(network):
        raise FormatError(f"it declares no variable in {name}'s syntax")
    return network


def parse(text: str, suffix: str) -> nx.Graph:
    return bif.parse(text) if suffix == ".bif" else from_pgmpy(_load(text, FORMATS[suffix]))


def render(field: Field, suffix: str) -> str:
    name = FORMATS[suffix]
    network = bayesian_network(field, bif.TOLERANCE, as_text=True)
    if network is None:
        raise FormatError(
            f"{name} holds Bayesian networks, in which each node is last in the scope of one table that "
            "sums to 1 along it, and this model is not one; write .uai"
        )
    for node in field.nodes.values():
        if node.shape or not all(
            isinstance(label, str | int | np.integer) for label in (node.name, *(node.labels or ()))
        ):
            raise FormatError(
                f"{name} names are text, so those of node {node.name!r} would be lost; write .uai"
            )
    try:
        with _pgmpy() as readwrite:
            text = str(getattr(readwrite, f"{name}Writer")(network))
        stored = {cpd.variable: cpd for cpd in _load(text, name).cpds}
    except (ValueError, IndexError):
        raise FormatError(
            f"{name} cannot hold these names of nodes and states; use plain words, or write .uai"
        ) from None
    for cpd in network.cpds:
        kept = stored.get(cpd.variable)
        if kept is None or kept.variables != cpd.variables or kept.state_names != cpd.state_names:
            raise FormatError(
                f"{name} would alter the name or states of node {cpd.variable!r}; "
                "use plain words, or write .uai"
            )
        if not np.allclose(kept.values, cpd.values, rtol=1e-4, atol=0):
            raise FormatError(
                f"{name} would round away small probabilities of node {cpd.variable!r}; write .bif or .uai"
            )
    return text
