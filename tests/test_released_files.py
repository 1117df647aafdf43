"""What an earlier release saved still opens, whole, and gives the answers that it gave then.

The expected values were recorded from release 0.2.0. If a test fails, mend the reader, and leave them alone.
"""

import hashlib
import itertools
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from saved_models import described, odd_values, side_by_side

import msrf_graph as mg
from msrf_curve import ShapeClassifier
from msrf_patterns import Flip, PatternModel, restore
from msrf_sequence import HMM, ChainCRF

RELEASED = Path(__file__).parent / "released" / "0.2.0"
ROUNDING = 2e-5  # probabilities were recorded to five places


def fingerprint(array):
    """Changes if any number does."""
    return hashlib.sha256(np.asarray(array, "<f8").tobytes()).hexdigest()[:16]


def test_a_pattern_model():
    model = PatternModel.load(RELEASED / "patterns.npz")
    assert model.about == "learned from 8 maps, given Flip(rate=0.2)"
    assert model.costs.shape == (2, 512)
    assert fingerprint(model.costs) == "2f914d61e1f58b3c"
    assert fingerprint(model.single_costs) == "8fc3720f273c5169"
    assert model.data is None
    assert model.single_data is None

    noisy = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 0, 0]], bool)
    recorded = [
        [0.82659, 0.50536, 0.08802, 0.17684],
        [0.36006, 0.92820, 0.80696, 0.55926],
        [0.22413, 0.80704, 0.20339, 0.11122],
    ]
    found = restore(noisy, Flip(0.2), model=model, backend="enumerate")
    assert found.image == pytest.approx(np.array(recorded), abs=ROUNDING)


def test_a_pattern_model_learned_from_pairs():
    model = PatternModel.load(RELEASED / "patterns_from_pairs.npz")
    assert model.about == "learned from 8 maps, given their inputs"
    assert model.costs.shape == (2, 512)
    assert fingerprint(model.costs) == "1517d77628238d92"
    assert fingerprint(model.single_costs) == "e6045acf43f5111c"
    assert fingerprint(model.data) == "3521d8692dfe6bbb"
    assert fingerprint(model.single_data) == "fb201fbb1ce31cd4"

    grey = np.array([[100, 110, 140, 150], [105, 120, 125, 160], [130, 115, 145, 155]], np.uint8)
    recorded = [
        [0.12497, 0.15647, 0.09808, 0.05242],
        [0.14535, 0.22072, 0.18107, 0.11332],
        [0.11958, 0.11405, 0.04476, 0.04589],
    ]
    found = restore(grey, model=model, backend="enumerate")
    assert found.image == pytest.approx(np.array(recorded), abs=ROUNDING)

    recorded_on_one_level = [
        [0.16266, 0.19607, 0.15824, 0.11330],
        [0.26089, 0.35416, 0.32018, 0.20600],
        [0.14552, 0.17538, 0.14292, 0.11072],
    ]
    found = restore(grey, model=model.one_level(), backend="enumerate")
    assert found.image == pytest.approx(np.array(recorded_on_one_level), abs=ROUNDING)


def test_a_pattern_model_of_photographs_version_2():
    model = PatternModel.load(RELEASED.with_name("patterns-2") / "photographs.npz")
    assert model.about.startswith("learned from 3 labelled photographs; held-out F1 0.976 with")
    assert fingerprint(model.costs) == "f8763070581da1da"

    rows, columns = np.mgrid[:40, :40]
    line = np.abs(rows - columns // 2 - 10) < 2
    grain = np.dstack([(7 * rows**2 + factor * columns**2 + rows * columns) % 23 for factor in (3, 4, 5)])
    photograph = (200 - 40 * line[..., None] + grain).astype(np.uint8)
    recorded_gaps = [35.35, 31.21, 25.36, -22.13, -30.43, -6.5, 27.77, 36.18, 37.28]
    assert model.evidence.gaps(photograph)[16:25, 20] == pytest.approx(recorded_gaps, abs=0.02)
    assert np.array_equal(restore(photograph, model=model).image > 0.5, line)

    recorded = [[0, 0, 0], [0, 0, 0], [0.9991, 0.998, 0.9901], [0.6736, 0.9905, 1]]
    found = restore(photograph[18:22, 19:22], model=model, backend="enumerate")
    assert found.image == pytest.approx(np.array(recorded), abs=0.002)  # the networks work in 32 bits


def flower(*lobes):
    """An outline with this many lobes or, given two counts, one that is halfway between them."""
    angles = np.linspace(0, 2 * np.pi, 300)
    waves = np.mean([np.cos(count * angles) for count in lobes], axis=0)
    return (50 + 11 * waves) * np.exp(1j * angles)


def test_a_shape_classifier():
    """The file holds weights of features, so this also fails if a feature changes its meaning."""
    classifier = ShapeClassifier.load(RELEASED / "classifier.npz")
    assert classifier.classes_.tolist() == ["four", "fünf", "three"]

    shapes = [flower(3), flower(4), flower(5), flower(3, 4), flower(4, 5)]
    recorded = [
        [0.02425, 0.00400, 0.97175],
        [0.96976, 0.02909, 0.00115],
        [0.04782, 0.95198, 0.00021],
        [0.03559, 0.01582, 0.94859],
        [0.35198, 0.44113, 0.20689],
    ]
    # Outlines are drawn on pixels on the way, and versions of the image libraries round differently.
    assert classifier.predict_proba(shapes) == pytest.approx(np.array(recorded), abs=0.005)
    assert classifier.predict(shapes[:3]).tolist() == ["three", "four", "fünf"]


def lopsided(lobes, points):
    angles = np.linspace(0, 2 * np.pi, points)
    radii = 1 + 0.2 * np.cos(lobes * angles) + 0.09 * np.cos(2 * angles + 1) + 0.01 * np.cos(7 * angles + 2)
    return radii * np.exp(1j * angles)


def test_a_shape_classifier_of_format_2():
    """The shapes reach every level of detail. The examples of "fünf" were coarse, so one is redrawn."""
    classifier = ShapeClassifier.load(RELEASED.parent / "classifier-2" / "classifier.npz")
    assert classifier.classes_.tolist() == ["four", "fünf", "three"]
    recorded = {
        (3, 300): [0.02924, 0.01547, 0.9498],
        (4, 600): [0.97421, 0.01293, 0.01275],
        (3, 1200): [0.01604, 0.00888, 0.97231],
        (4, 2400): [0.97656, 0.01151, 0.01165],
        (3, 3000): [0.02141, 0.01357, 0.95167],
        (5, 2400): [0.01267, 0.97826, 0.0089],
        (2, 2400): [0.01166, 0.00729, 0.52303],
        (6, 600): [0.0106, 0.71947, 0.00773],
    }
    found = classifier.confidences([lopsided(lobes, points) for lobes, points in recorded])
    assert found == pytest.approx(np.array(list(recorded.values())), rel=0.02, abs=1e-4)


WEATHER = {
    "sky": ["rain", "sun", "śnieg"],
    "('cell', 1)": [(0, "a"), (1, "b")],
    "dose": [10, 2, 0.5],
    "7": [0, 1],
}


def weather_energy(sky, cell, dose, seven):
    """The model that was written, at these state indices."""
    own = [1, 0, 2.5][sky] + [0.25, 0][cell] + [0, -0.5][seven]
    pair = [[0, 1, np.inf], [2, 0, 0.5]][cell][sky]
    triple = (6 * dose + 3 * seven + sky) % 5 / 2
    constant = 1.5
    return own + pair + triple + constant


def test_a_uai_file_keeps_its_labels_and_every_cost():
    graph = mg.read(RELEASED / "weather.uai")
    assert mg.variables(graph) == [0, 1, 2, 3]
    assert [graph.nodes[node]["name"] for node in range(4)] == list(WEATHER)
    assert [list(graph.nodes[node]["states"]) for node in range(4)] == list(WEATHER.values())

    for states in itertools.product(*map(enumerate, WEATHER.values())):
        indices, labels = zip(*states)
        assert mg.energy(graph, dict(enumerate(labels))) == pytest.approx(weather_energy(*indices))


def test_a_uai_file_gives_the_same_answers():
    graph = mg.read(RELEASED / "weather.uai")
    assert mg.log_partition(graph) == pytest.approx(0.4243516094)
    assert dict(mg.most_probable(graph)) == {0: "sun", 1: (1, "b"), 2: 2, 3: 1}
    sky = mg.marginals(graph, evidence={2: 0.5})[0]
    assert sky == pytest.approx([0.29632, 0.68755, 0.01614], abs=ROUNDING)


def test_msrf_version_1():
    folder = RELEASED.with_name("msrf-1")
    assert described(mg.read(folder / "values.msrf")) == described(odd_values(nx.MultiDiGraph))
    graph = mg.read(folder / "factors.msrf")
    assert described(graph) == described(side_by_side(graph.graph["types"]))
    assert len(graph.graph["types"]) == 16
    assert mg.log_partition(graph, "junction-tree") == pytest.approx(7.311415452291853)


def test_sequence_estimators_version_1():
    folder = RELEASED.with_name("msrf-1")
    crf = ChainCRF.load(folder / "crf.msrf")
    assert crf.predict_proba([[{"word": "can", "size": 3}, {"word": "new"}]])[0][0] == pytest.approx(
        [0.25983746, 0.18915242, 0.1749541, 0.37605602]
    )
    assert HMM.load(folder / "symbols.msrf").score(["abba"]) == pytest.approx(-3.49001942)
    assert HMM.load(folder / "vectors.msrf").score([[[0.5, 1], [2, 2]]]) == pytest.approx(-6.36326693)
