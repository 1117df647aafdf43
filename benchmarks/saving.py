"""Writing and reading `.msrf` files, beside pickle and pgmpy's BIF: `python benchmarks/saving.py --data DIR`.

Times are the least processor seconds of `--repeats` runs, to and from a temporary folder. The goal is twice
pgmpy's speed. pickle checks nothing, and reading it can run any code, so it is only a yardstick.
"""

import argparse
import gc
import pickle
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from report import finish, goal

import msrf_graph as mg

rng = np.random.default_rng(0)


def image(side: int) -> nx.Graph:
    graph = nx.Graph()
    graph.add_node("image", states=2, shape=(side, side), cost=rng.random((side, side, 2)))
    weights = rng.random((side - 1, side)), rng.random((side, side - 1))
    mg.add_factor(graph, mg.Grid(mg.Potts(1.0), weights), ["image"])
    return graph


def chain(length: int) -> nx.Graph:
    graph = nx.Graph()
    graph.add_nodes_from((f"x{node}", {"states": 3, "cost": rng.random(3)}) for node in range(length))
    for node in range(1, length):
        mg.add_factor(graph, mg.Table(rng.random((3, 3))), [f"x{node - 1}", f"x{node}"])
    return graph


def weights(words: int) -> nx.Graph:
    graph = nx.Graph()
    graph.add_node("word", states=words)
    graph.add_node("tag", states=7)
    mg.add_factor(graph, mg.Table(rng.normal(size=(words, 7))), ["word", "tag"])
    return graph


def vocabulary(words: int) -> nx.Graph:
    return nx.Graph(vocabulary=[f"word={number * 7919:x}" for number in range(words)])


def seconds(job: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        gc.collect()
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
        del result
    return min(times)


def ours_and_pickle(title: str, graph: nx.Graph, folder: Path, repeats: int) -> tuple[float, float]:
    ours = folder / "model.msrf"
    pickled = folder / "model.pickle"
    jobs = [
        lambda: mg.write(graph, ours),
        lambda: mg.read(ours),
        lambda: pickled.write_bytes(pickle.dumps(graph, protocol=5)),
        lambda: pickle.loads(pickled.read_bytes()),
    ]
    times = [seconds(job, repeats) for job in jobs]
    sizes = [f"{path.stat().st_size / 1e6:.3g}" for path in (ours, pickled)]
    print("| " + " | ".join([title, *(f"{own:.3f}" for own in times), *sizes]) + " |", flush=True)
    return times[0], times[1]


def main() -> None:
    from pgmpy.readwrite import BIFReader, BIFWriter

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    models = {
        "asia": lambda: mg.read(options.data / "bnlearn" / "asia.bif.gz"),
        "2000 x 2000 image, weighted edges": lambda: image(2000),
        "10,000 nodes and as many tables": lambda: chain(10_000),
        "100,000 nodes and as many tables": lambda: chain(100_000),
        "7 million weights": lambda: weights(1_000_000),
        "A million strings": lambda: vocabulary(1_000_000),
    }
    print(
        "| Model | Write, s | Read, s | pickle: write | pickle: read | MB | pickle: MB |\n" + "|---" * 7 + "|"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for title, make in models.items():
            ours_and_pickle(title, make(), folder, options.repeats)
        munin = mg.read(options.data / "bnlearn" / "munin.bif.gz")
        write, read = ours_and_pickle("munin", munin, folder, options.repeats)
        network = mg.to_pgmpy(munin)
        bif = folder / "munin.bif"
        peer_write = seconds(lambda: bif.write_text(str(BIFWriter(network))), 1)
        peer_read = seconds(lambda: BIFReader(str(bif)).get_model(), 1)
    print(f"\npgmpy writes munin as BIF in {peer_write:.2f} s, and reads it in {peer_read:.2f} s.")
    goal("writing twice as fast as pgmpy", 2 * write <= peer_write)
    goal("reading twice as fast as pgmpy", 2 * read <= peer_read)


if __name__ == "__main__":
    main()
    finish()
