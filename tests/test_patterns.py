import numpy as np
import pytest
from helpers import image, largest_difference

import msrf_graph as mg
from msrf_patterns import Patterns

rng = np.random.default_rng(0)


def literal_energy(x, costs):
    energy = 0.0
    for level in costs:
        pixels = {place for place, on in np.ndenumerate(x) if on}
        for i, j in np.ndindex(x.shape):
            energy += level[
                sum(2 ** (3 * r + c) for r in range(3) for c in range(3) if (i + r - 1, j + c - 1) in pixels)
            ]
        x = np.array(
            [[x[i : i + 2, j : j + 2].any() for j in range(0, x.shape[1], 2)] for i in range(0, len(x), 2)]
        )
    return energy


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (7, 2), (9, 13), (16, 16)])
def test_energy_by_the_definition(shape):
    costs, x = rng.normal(size=(6, 512)), rng.random(shape) < 0.2
    assert mg.energy(image(shape, Patterns(costs), noise=0), {"x": x}) == pytest.approx(
        literal_energy(x, costs)
    )


def test_gibbs_climbs_the_pyramid():
    graph = image((6, 5), Patterns(rng.normal(0, 0.3, (3, 512))))
    graph.nodes["x"]["cost"][..., 1] += 2.5  # sparse, so that flips often change an OR
    observed = np.ma.masked_all((6, 5), int)
    observed[0, :2] = 1, 0
    found, truth = (
        mg.marginals(graph, b, evidence={"x": observed}, rng=0) for b in (mg.Gibbs(10_000), "junction-tree")
    )
    assert largest_difference(found, truth) < 0.015


@pytest.mark.usefixtures("unconverged_is_fine")
@pytest.mark.parametrize("backend", ["junction-tree", "loopy-bp", "gibbs", "relaxation"])
def test_forbidden_coarse_patterns(backend):
    costs = np.zeros((2, 512))
    costs[1, np.arange(512) & 0b110000 == 0b110000] = np.inf  # no two coarse pixels side by side
    graph = image((4, 4), Patterns(costs))
    assert mg.energy(graph, mg.most_probable(graph, backend, rng=0)) < np.inf
    if backend == "gibbs":
        assert largest_difference(mg.marginals(graph, mg.Gibbs(20_000), rng=0), mg.marginals(graph)) < 0.1


def test_a_large_image_has_few_kinds():
    assert len(mg.compile(image((101, 150), Patterns(np.zeros((4, 512))))).kinds) < 70


def test_bad_patterns():
    with pytest.raises(mg.ModelError, match=r"\(levels, 512\)"):
        Patterns(np.zeros(512))
    with pytest.raises(mg.ModelError, match=r"Patterns on \['x'\].*2 states"):
        mg.compile(image((3, 3), Patterns(np.zeros((1, 512))), states=3))
