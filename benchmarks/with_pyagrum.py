"""pyAgrum: all marginals of a Bayesian network, by each of its two exact engines."""

import gzip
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
    for sign, word in {"<": "lt", ">": "gt", "=": "eq", "+": "plus", "/": "or", "5-12": "five", "12plus": "twelve", "1-3": "one", "0-3": "zero", "4-10": "four", "11-30": "eleven"}.items():
        text = text.replace(sign, word) if "child" in path else text  # its parser refuses that network's state names
    with tempfile.TemporaryDirectory() as folder:
        (plain := Path(folder, "network.bif")).write_text(text)
        network = gum.loadBN(str(plain))
    nodes = [network.idFromName(name) for name in sorted(network.names())]

    def solve(engine_class: Any) -> list[Any]:
        engine = engine_class(network)
        engine.makeInference()
        return [engine.posterior(node) for node in nodes]

    return [partial(solve, gum.LazyPropagation), partial(solve, gum.ShaferShenoyInference)]


if __name__ == "__main__":
    measure(build, lambda posteriors: np.concatenate([posterior.toarray() for posterior in posteriors]))
