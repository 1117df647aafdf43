"""pyAgrum: all marginals of a Bayesian network, by each of its two exact engines."""

import gzip
import re
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyagrum as gum
from timing import Solve, measure


def build(method: str, path: str) -> list[Solve]:
    gum.setNumberOfThreads(2)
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
