"""The peers of one row each: inferlo, plain numpy, pygmtools, gco and compiled-knowledge."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from problems import MATCHING_SPREAD, matchings, structured
from timing import Solve, measure


def chain(size: int, seed: int) -> Solve:
    from inferlo import PairWiseFiniteModel

    unary, ((scopes, tables),), *_ = structured("chain", size, seed)
    model = PairWiseFiniteModel.create(-unary, scopes, -tables)
    return lambda: model.infer(algorithm="tree_dp").marg_prob


def multiscale(size: int, seed: int) -> Solve:
    """Two passes over the triangles, finest first, on tables that are already weights."""
    unary, ((scopes, tables),), *_ = structured("multiscale", size, seed)
    own, weights, spans = np.exp(-unary), np.exp(-tables, out=tables), scopes.tolist()

    def solve() -> np.ndarray:
        up = {(s, s + 1): np.ones((size, size)) for s in range(64)}
        for (s, m, e), table in zip(spans, weights):
            up[s, e] = np.einsum("ab,abc->ac", up[s, m] * own[m], table * up[m, e])
            up[s, e] /= up[s, e].max()
        down, marginals = {(0, 64): np.outer(own[0], own[64])}, np.empty_like(own)
        marginals[0], marginals[64] = ((down[0, 64] * up[0, 64]).sum(axis=axis) for axis in (1, 0))
        for (s, m, e), table in zip(spans[::-1], weights[::-1]):
            outer = table * (down[s, e] / down[s, e].max())[:, None]
            down[s, m] = np.einsum("abc,bc->ab", outer, up[m, e]) * own[m]
            down[m, e] = np.einsum("abc,ab->bc", outer, up[s, m] * own[m])
            marginals[m] = (down[s, m] * up[s, m]).sum(axis=0)
        return marginals / marginals.sum(axis=1, keepdims=True)

    return solve


def matching(size: int, seed: int) -> Solve:
    import pygmtools

    def one(parts: np.ndarray, segments: np.ndarray) -> np.ndarray:
        graphs: list[Any] = []
        for points in (parts, segments):
            pairs = np.argwhere(~np.eye(len(points), dtype=bool))
            steps = points[pairs[:, 1]] - points[pairs[:, 0]]
            graphs += [None, np.column_stack([steps.real, steps.imag]), pairs]
        similar = partial(pygmtools.utils.gaussian_aff_fn, sigma=MATCHING_SPREAD)
        affinity = pygmtools.utils.build_aff_mat(*graphs, [12], None, [size], None, edge_aff_fn=similar)
        return pygmtools.hungarian(pygmtools.rrwm(affinity, 12, size)).argmax(axis=1)

    return lambda: [one(*case) for case in matchings(size, seed)]


def stereo(data: str, name: str) -> Solve:
    import gco
    from stereo import energy_of

    costs, pair, (down, right) = energy_of(Path(data), name)
    arrays = [np.ascontiguousarray(array, np.int32) for array in (costs, pair, down, right)]
    return lambda: gco.cut_grid_graph(*arrays, algorithm="expansion")


def rows(path: str, tables: str) -> Solve:
    from ck.pgm import PGM
    from ck.pgm_circuit.marginals_program import MarginalsProgram
    from ck.pgm_compiler import DEFAULT_PGM_COMPILER

    given, model = json.loads(Path(tables).read_text()), PGM()
    variables = {name: model.new_rv(name, states) for name, states in given["states"].items()}
    for scope, weights in given["tables"]:
        model.new_factor(*(variables[name] for name in scope)).set_dense().set_flat(*weights)
    program, wanted = (
        MarginalsProgram(DEFAULT_PGM_COMPILER(model)),
        [variables[name] for name in sorted(variables)],
    )
    evidence = [[variables[name](state) for name, state in row.items()] for row in given["rows"]]
    return lambda: [np.concatenate(program.marginal_for_rvs(wanted, row)) for row in evidence]


if __name__ == "__main__":
    measure(lambda method, kind="", **job: [globals()[kind or method](**job)])
