"""pyAgrum: all marginals of a Bayesian network, by each of its two exact engines, or of a grid."""

import gzip
import re
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyagrum as gum
from problems import structured
from timing import Solve, measure


def grid(size: int, seed: int) -> list[Solve]:
    unary, ((scopes, table),), *_ = structured("ising", size, seed)
    field = gum.MarkovRandomField()
    for pixel, costs in enumerate(unary):
        field.add(f"x{pixel}", 2)
        field.addFactor([f"x{pixel}"]).fillWith(np.exp(-costs).tolist())
    for scope in scopes:
        field.addFactor([f"x{pixel}" for pixel in scope]).fillWith(np.exp(-table).ravel().tolist())

    def solve() -> list[Any]:
        (engine := gum.ShaferShenoyMRFInference(field)).makeInference()
        return [engine.posterior(pixel) for pixel in range(len(unary))]

    return [solve]


def build(method: str, path: str = "", kind: str = "", **job: int) -> list[Solve]:
    gum.setNumberOfThreads(2)
    if not path:
        return grid(**job)
    text = gzip.decompress(Path(path).read_bytes()).decode()
    # Its parser refuses state names such as ">=7.5" and "5-12" (in "child"), so they are spelled in hex.
    declared = {state for states in re.findall(r"\] \{ (.*) \};", text) for state in states.split(", ")}
    for state in sorted((state for state in declared if re.search(r"[^\w]", state)), key=len, reverse=True):
        text = re.sub(rf"(?<=[ (]){re.escape(state)}(?=[ ,)])", f"s{state.encode().hex()}", text)
    with tempfile.TemporaryDirectory() as folder:
        (plain := Path(folder, "network.bif")).write_text(text)
        network = gum.loadBN(str(plain))
    nodes = [network.idFromName(name) for name in sorted(network.names())]

    def solve(engine_class: Any) -> list[Any]:
        engine = engine_class(network)
        try:
            engine.makeInference()
            return [engine.posterior(node) for node in nodes]
        except Exception as error:
            if "bad_alloc" not in str(error):
                raise
            raise MemoryError from error

    return [partial(solve, gum.LazyPropagation), partial(solve, gum.ShaferShenoyInference)]


if __name__ == "__main__":
    measure(build, lambda posteriors: np.concatenate([posterior.toarray() for posterior in posteriors]))
