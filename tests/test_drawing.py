"""Pictures of networks: what they say, and that nothing in them overlaps."""

import itertools

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
from example_networks import COIN, STEP, declared, hmm, random_network
from helpers import potts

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


def test_what_cannot_be_drawn():
    other = declared({"rain": 3})
    for answer, evidence, cause in (
        (mg.marginals(other), None, "another model"),
        ([mg.marginals(WET)], None, "one answer"),
        (None, {"rain": "snow"}, "no state"),
    ):
        with pytest.raises(mg.ModelError, match=cause):
            mg.draw(WET, answer, evidence=evidence)
