"""Pictures of networks: what they say, and that nothing in them overlaps."""

import itertools

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
from example_networks import COIN, STEP, declared, hmm, random_network
from helpers import potts
from scipy.spatial.distance import pdist

import msrf_graph as mg

WET = declared({"rain": ["no", "yes"], "wet": ["dry", "damp"]}, (COIN, ["rain"]), (STEP, ["rain", "wet"]))


@pytest.fixture(autouse=True)
def _closing():
    yield
    plt.close("all")


def words(ax):
    return [text.get_text() for text in ax.texts]


def paths(ax, name):
    return next(own for own in ax.collections if own.get_gid() == name).get_paths()


def check_nothing_overlaps(ax, count):
    ax.figure.canvas.draw()
    cards = [path.get_extents() for path in paths(ax, "cards")[:count]]
    texts = [text.get_window_extent() for text in ax.texts]
    for boxes in (cards, [box.shrunk(1, 0.9) for box in texts]):
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    for box in texts[:-1]:  # the last is the note
        box = box.transformed(ax.transData.inverted())
        assert any(card.contains(*box.min) and card.contains(*box.max) for card in cards)
    return cards


def test_arrows_go_down_from_parent_to_child_and_past_the_others():
    graph = random_network(25, 2, states=(1, 2, 4))
    ax = mg.draw(graph, mg.marginals(graph))
    cards = dict(zip(mg.variables(graph), check_nothing_overlaps(ax, 25)))
    joined = set()
    for arrow in paths(ax, "arrows"):
        ends = arrow.vertices[[0, -1]]
        assert ends[0, 1] < ends[1, 1]
        joined.add(
            tuple(next(n for n, card in cards.items() if card.padded(0.1).contains(*end)) for end in ends)
        )
        assert not any(arrow.intersects_bbox(card.padded(-0.5), filled=False) for card in cards.values())
    assert joined == set(mg.dag(graph).edges)


def test_a_tree_has_no_crossings():
    arrows = paths(mg.draw(random_network(30, 1)), "arrows")
    assert not any(a.intersects_path(b, filled=False) for a, b in itertools.combinations(arrows, 2))


@pytest.mark.parametrize("inches", [None, (4, 3)], ids=["own", "given"])
def test_odd_names_stay_text_and_fit(inches):
    long = "Has the patient been abroad " * 5
    states = {long: ["$\\a$", "<b>" * 20], ("$", "\\frac{$"): 40}
    graph = declared(states, (COIN, [long]), (mg.CPT(np.full((2, 40), 1 / 40)), list(states)))
    ax = mg.draw(graph, mg.marginals(graph), ax=inches and plt.subplots(figsize=inches, dpi=200)[1])
    check_nothing_overlaps(ax, 2)
    assert {"$\\a$", "33 others"} <= set(words(ax))


def test_each_kind_of_answer():
    evidence = {"wet": "damp"}
    shown = words(mg.draw(WET, mg.marginals(WET, evidence=evidence), evidence=evidence))
    assert shown[:-1] == ["rain", "no", "6%", "yes", "94%", "wet", "dry", "0%", "damp", "100%", "observed"]
    assert words(mg.draw(WET, mg.most_probable(WET)))[:-1] == ["rain", "yes", "wet", "damp"]
    assert words(mg.draw(WET, mg.marginals(WET, nodes=["rain"])))[:-1] == [
        "rain",
        "no",
        "30%",
        "yes",
        "70%",
        "wet",
    ]
    draws = mg.sample(WET, n=20, rng=0)
    assert words(mg.draw(WET, draws))[2] == f"{np.mean(draws['rain'] == 'no'):.0%}"
    assert "mean over 5" in words(mg.draw(hmm(5), mg.most_probable(hmm(5))))


def test_marks():
    ax = mg.draw(mg.do(WET, {"wet": "dry"}), evidence={"rain": mg.Likelihood([1, 2])})
    assert words(ax) == ["rain", "do(wet)", "dry", "soft evidence", "intervened"]
    assert not paths(ax, "arrows")
    ax = mg.draw(potts(nx.path_graph(3), 1.0), evidence={1: 0, 2: None})
    assert [text.get_text() for text in ax.get_legend().texts] == ["observed"]
    assert (np.array(ax.collections[-1].get_linewidths()) > 1).tolist() == [False, True, False]


def test_places_are_kept():
    ax = mg.draw(WET, mg.marginals(WET), pos={"rain": (1e-3, 0), "wet": (0, 0)})
    rain, wet = check_nothing_overlaps(ax, 2)
    assert rain.x0 > wet.x1


def test_places_on_a_square_grid_are_stretched_to_suit_wide_cards():
    names = [f"a rather long name, {number}" for number in range(4)]
    graph = mg.network(itertools.pairwise(names), states=dict.fromkeys(names, 2))
    ax = mg.draw(graph, mg.marginals(graph), pos=dict(zip(names, [(0, 1), (1, 1), (0, 0), (1, 0)])))
    upper, _, lower, _ = check_nothing_overlaps(ax, 4)
    assert 0 < lower.y0 - upper.y1 < upper.height


def test_three_states_are_slices_and_not_their_mean():
    graph = nx.Graph()
    graph.add_node("either", states=["tea", "coffee", "milk"], cost=[0, np.inf, np.log(3)])
    graph.add_node("left out", states=["tea", "juice"])
    mg.add_factor(graph, mg.Table(np.zeros((3, 2))), ["either", "left out"])
    ax = mg.draw(graph, mg.marginals(graph, nodes=["either"]))
    legend = ax.get_legend()
    assert [text.get_text() for text in legend.texts] == ["tea", "coffee / juice", "milk"]

    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1] / 255
    x, y = ax.transData.transform(ax.texts[0].get_position()).astype(int)
    pie = pixels[y - 30 : y + 30, x - 30 : x + 30]
    tea, coffee, milk = (
        np.isclose(pie, patch.get_facecolor(), atol=0.01).all(axis=-1).sum() for patch in legend.get_patches()
    )
    assert coffee == 0
    assert tea / (tea + milk) == pytest.approx(0.75, abs=0.03)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_lone_node_does_not_crowd_the_others():
    graph = nx.wheel_graph(6)
    graph.add_node("alone")
    nx.set_node_attributes(graph, ["no", "yes"], "states")
    nx.set_edge_attributes(graph, mg.Potts(1.0), "factor")
    ax = mg.draw(graph, mg.marginals(graph))
    ax.figure.canvas.draw()
    centres = ax.transData.transform([text.get_position() for text in ax.texts])
    assert pdist(centres).min() > 0.2 * pdist(centres).max()
    assert [label.get_text() for label in ax.figure.axes[1].get_yticklabels()] == ["no", "yes"]


def test_what_cannot_be_drawn():
    other = declared({"rain": 3})
    for answer, evidence, cause in (
        (mg.marginals(other), None, "another model"),
        ([mg.marginals(WET)], None, "one answer"),
        (None, {"rain": "snow"}, "no state"),
    ):
        with pytest.raises(mg.ModelError, match=cause):
            mg.draw(WET, answer, evidence=evidence)
