"""The picture of the junction tree, and the film of an iterative backend."""

import math

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
from helpers import image, potts
from PIL import Image
from test_drawing import WET, paths, words

import msrf_graph as mg
from msrf_curve import MultiscaleCurve
from msrf_graph.backends.junction_tree.tree import MAX_MEMORY, build_tree
from msrf_graph.display.junction_tree import clique_tree


@pytest.fixture(autouse=True)
def _closing():
    yield
    plt.close("all")


def counts():
    """Two large factors that share a variable, with tables hanging from them."""
    graph = nx.Graph()
    graph.add_nodes_from(range(42), states=2)
    mg.add_factor(graph, mg.Count(np.arange(21.0)), range(20))
    mg.add_factor(graph, mg.Count(np.arange(21.0)), range(19, 39))
    graph.add_edges_from([(0, 39), (39, 40), (38, 41)], factor=mg.Potts(1.0))
    return graph


def curve():
    """A table on two of a curve's neighbouring points goes to its family as a pair."""
    points = np.random.default_rng(0).normal(size=(8, 2))
    graph = nx.Graph()
    graph.add_nodes_from(range(9), states=8)
    mg.add_factor(graph, MultiscaleCurve(points, points), range(8))
    graph.add_edges_from([(0, 8), (8, 1)], factor=mg.Potts(1.0))
    return graph


MODELS = {
    "grid": lambda: potts(nx.grid_2d_graph(4, 4), 1.0),
    "chain": lambda: potts(nx.path_graph(20), 1.0),
    "star": lambda: potts(nx.star_graph(20), 1.0),
    "forest": lambda: potts(nx.gnm_random_graph(20, 17, seed=1), 1.0),
    "array": lambda: image((3, 3), mg.Grid(mg.Potts(1.0))),
    "counts": counts,
    "curve": curve,
}


@pytest.mark.parametrize("name", MODELS)
def test_it_is_a_junction_tree_and_no_cards_overlap(name):
    graph = MODELS[name]()
    field, schedule = build_tree(mg.compile(graph), MAX_MEMORY)
    tree = clique_tree(field, schedule).to_undirected()
    cliques = nx.get_node_attributes(tree, "variables")
    assert nx.is_forest(tree)
    assert nx.number_connected_components(tree) == nx.number_connected_components(graph)
    for variable in range(len(field.cardinalities)):
        assert nx.is_connected(tree.subgraph(own for own in tree if variable in cliques[own]))
    for table in range(len(field.cliques.kinds)):
        assert any(own >= set(field.scope(table)) for own in cliques.values())

    ax = mg.draw_junction_tree(graph)
    count = int(words(ax)[-1].split()[0])
    edges = paths(ax, "arrows")
    assert len(edges) == count - nx.number_connected_components(graph)
    cards = [path.get_extents() for path in paths(ax, "cards")[: count + len(edges)]]
    assert all(card.count_overlaps(cards) == 1 for card in cards)
    for edge in edges:  # it meets its two cliques and its separator
        assert sum(edge.intersects_bbox(card, filled=False) for card in cards) == 3


def test_cliques_separators_and_sizes():
    graph = nx.Graph(["ab", "bc", "ca", ("c", "$\\d$")])
    nx.set_node_attributes(graph, {"a": 2, "b": 3, "c": 4, "$\\d$": 5}, "states")
    nx.set_edge_attributes(graph, mg.Potts(1.0), "factor")
    ax = mg.draw_junction_tree(graph)
    assert set(words(ax)[:-3]) == {"a, b, c", "24 entries", "c, $\\d$", "20 entries", "c"}
    assert words(ax)[-1] == "2 cliques, tree-width 2"
    observed = mg.draw_junction_tree(graph, evidence={"c": 0})
    assert set(words(observed)[:-2]) == {"a, b", "6 entries", "$\\d$", "5 entries"}
    buckets = words(mg.draw_junction_tree(graph, buckets=True))
    assert sum("sum out" in word for word in buckets) == 4
    assert sum(int(word.split()[0]) for word in buckets if "entries" in word) == mg.plan(graph).work


def test_trees_that_cannot_be_drawn():
    with pytest.raises(mg.TooLarge, match="299 cliques, tree-width 1"):
        mg.draw_junction_tree(potts(nx.path_graph(300), 1.0))
    with pytest.raises(mg.TooLarge, match="10,000 unobserved"):
        mg.draw_junction_tree(image((100, 100), mg.Grid(mg.Potts(1.0))))
    with pytest.raises(mg.ModelError, match="no variable is left"):
        mg.draw_junction_tree(WET, evidence={"rain": "no", "wet": "dry"})


def left_side(frame):
    """Without the heading and the plot, which change in any case."""
    return np.asarray(frame)[40:, : frame.width // 2]


def test_a_film_of_beliefs_is_thinned_shown_and_saved(tmp_path):
    graph = potts(nx.path_graph(4), 3.0)
    film = mg.animate(graph, mg.LoopyBP(iterations=40, tolerance=0), evidence={0: 1}, frames=5)
    assert len(film.steps) == 5
    assert film.steps[:: len(film.steps) - 1] == [1, 40]
    assert film.steps[2] < math.sqrt(40) * 2
    red = [(left_side(frame) @ [1, 0, -1] > 80).sum() for frame in film.frames]
    assert red[-1] > red[0] + 1000  # the evidence spreads: a node has some 900 pixels
    assert not plt.get_fignums()
    assert film._repr_html_().startswith('<img src="data:image/gif;base64,R0lG')
    film.save(tmp_path / "film.gif")
    with Image.open(tmp_path / "film.gif") as saved:
        assert saved.n_frames == 5
    with pytest.raises(mg.ModelError, match="gif"):
        film.save(tmp_path / "film.mp4")


@pytest.mark.parametrize(
    ("model", "backend", "query"),
    [
        (image((16, 16), mg.Grid(mg.Potts(1.0)), states=4), "loopy-bp", "most_probable"),
        (image((12,), mg.Grid(mg.Potts(2.0)), states=3), "loopy-bp", "marginals"),
        (WET, "loopy-bp", "marginals"),
        (potts(nx.path_graph(4), 3.0, states=3, noise=1.0), "loopy-bp", "marginals"),
    ],
    ids=["image", "sequence", "network", "pies"],
)
def test_other_pictures_move(model, backend, query):
    first, last = mg.animate(model, backend, query, steps=6, frames=2).frames
    assert (left_side(first) != left_side(last)).any()


def test_what_cannot_be_animated():
    for options, cause in (
        ({"frames": 1}, "frames"),
        ({"steps": 0}, "steps"),
        ({"node": "rain"}, "no array"),
    ):
        with pytest.raises(mg.ModelError, match=cause):
            mg.animate(WET, "loopy-bp", **options)
    with pytest.raises(mg.Unsupported, match="iterative"):
        mg.animate(WET, "junction-tree")
