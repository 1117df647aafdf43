import csv
import io
import warnings
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from scenes import BOOT, STAR, distance_to, sketch

import msrf_graph as mg
from msrf_curve import (
    ShapeIndex,
    dendrogram,
    distances,
    mean_shape,
    nearest,
    read_outline,
    read_outlines,
    retrieval,
)
from msrf_curve.mean_picture import _draw_scores

SIZE = 320, 260
LEAF = STAR + 100 + 70j
ANGLES = np.linspace(0, 2 * np.pi, 200, endpoint=False)
CIRCLE = np.exp(1j * np.append(ANGLES, 0))
ARC = np.linspace(0, 3, 40) + 1j * np.sin(np.linspace(0, 5, 40)) * np.linspace(1, 0.3, 40)


def rectangle(width, height, centre=160 + 130j, angle=0.0):
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j, -1 - 1j]) / 2
    return centre + (corners.real * width + 1j * corners.imag * height) * np.exp(1j * angle)


def painted(ground, *layers):
    image = np.full(SIZE[::-1], float(ground))
    for line, tone in layers:
        image[sketch([line], SIZE, fill=True) == 0] = tone
    return image


def is_traced(image, line):
    (outline,) = read_outlines(image)
    return distance_to(line, outline.line[::9]).max() < 2


SHEETS = {
    "whole": rectangle(290, 230),
    "tilted": rectangle(230, 180, angle=0.2),
    "cropped": rectangle(330, 220, angle=0.5),
    "strip": rectangle(400, 400, 260 + 130j),
    "border": rectangle(314, 254),
}


@pytest.mark.parametrize("sheet", SHEETS)
@pytest.mark.parametrize("tones", [(0, 1, 0), (0.1, 0.9, 0.7), (1, 0.7, 0.2), (0.9, 0.1, 0.6)], ids=str)
def test_a_leaf_on_a_sheet_on_a_table(sheet, tones):
    table, paper, leaf = tones
    assert is_traced(painted(table, (SHEETS[sheet], paper), (LEAF, leaf)), LEAF)


def test_a_drawn_box_and_shading_are_not_objects():
    boxed = painted(1, (rectangle(290, 230), 0), (rectangle(286, 226), 1), (LEAF, 0))
    assert is_traced(boxed, LEAF)
    shaded = painted(0.1, (SHEETS["tilted"], 0.9), (LEAF, 0.3)) * np.linspace(1, 0.7, SIZE[0])
    assert is_traced(shaded, LEAF)


PLATE = rectangle(240, 180, angle=0.1)
HOLED = {
    "rectangle": (PLATE, rectangle(3, 2)),
    "frame": (PLATE, rectangle(190, 130, angle=0.1)),
    "plate": (PLATE, 30 * CIRCLE + 130 + 120j),
    "notched": (PLATE, STAR / 2 + 20 + 90j),
    "ring": (110 * CIRCLE[::8] + 160 + 130j, LEAF),
    "triangle": (np.array([10 + 250j, 160, 310 + 250j, 10 + 250j]), STAR / 2 + 130 + 130j),
}


@pytest.mark.parametrize("name", HOLED)
@pytest.mark.parametrize("ground", [0, 1])
def test_a_shape_with_a_hole_stays_itself(name, ground):
    outer, hole = HOLED[name]
    outline = read_outline(painted(ground, (outer, 1 - ground), (hole, ground)))
    assert np.median(distance_to(outer, outline.line[::9])) < 1.5


def test_every_object_in_reading_order():
    places = [50 + 60j, 150 + 45j, 260 + 66j, 60 + 190j, 200 + 180j]
    stars = [(STAR - 60 - 60j) * size + place for size, place in zip((0.5, 0.3, 0.6, 0.7, 0.2), places)]
    image = painted(0.2, (SHEETS["border"], 1), *((star, 0) for star in stars))
    found = [complex(*outline.centre) for outline in read_outlines(image)]
    assert found == pytest.approx(places, abs=5)
    with pytest.warns(mg.DataWarning, match="4 objects of comparable size"):
        assert complex(*read_outline(image).centre) == found[3]
    image[230:232, 280:286] = 0
    with pytest.warns(mg.DataWarning, match="left out: 1"):
        assert len(read_outlines(image)) == 5


@pytest.mark.filterwarnings("error")
def test_the_details_of_a_drawing_are_not_objects():
    assert is_traced(sketch([BOOT + 20 + 20j, rectangle(40, 20, 70 + 120j)]), BOOT + 20 + 20j)
    assert is_traced(sketch([PLATE, rectangle(190, 130)], SIZE), PLATE)


def family(count):
    """Lopsided shapes, and their weights on two known modes, which are uncorrelated."""
    weights = np.random.default_rng(0).normal(size=(count, 2))
    weights = np.linalg.qr(weights - weights.mean(axis=0))[0] * np.sqrt(count - 1) * [0.06, 0.03]
    base = 1 + 0.25 * np.cos(2 * ANGLES) + 0.15 * np.cos(3 * ANGLES + 1) + 0.08 * np.sin(5 * ANGLES)
    radii = base + weights @ [np.cos(4 * ANGLES), np.sin(3 * ANGLES)]
    return radii * CIRCLE[:-1], weights, base * CIRCLE[:-1]


def test_the_nearest_are_those_of_the_matrix(monkeypatch):
    monkeypatch.setattr("msrf_curve.neighbours._FIRST_MATCHES", 1)
    slotted = np.array([0, 18, 18 + 50j, 22 + 50j, 22, *BOOT[1:]])
    shapes = [*family(8)[0], BOOT, slotted, STAR, ARC, ARC.real + 0.7j * ARC.imag]
    matrix = distances(shapes)
    index = ShapeIndex(shapes)
    for query in (0, 5, 9, 11):
        found = index.nearest(shapes[query], 3)
        assert found.indices.tolist() == np.argsort(matrix[query])[:3].tolist()
        assert found.distances[1:].tolist() == np.sort(matrix[query])[1:3].tolist()
    assert index.nearest(shapes[0], 3).matched < 9
    assert nearest(STAR, [BOOT, STAR], 9, names="ab").names == ["b", "a"]

    prepared = list(map(retrieval.prepare, shapes))
    bounds = retrieval.between([(a, b) for a in prepared for b in prepared], bound=True)
    assert (bounds <= matrix.ravel() + 1e-9).all()
    assert bounds.sum() > 0.6 * matrix.sum()


@pytest.mark.filterwarnings("error")
def test_the_modes_of_a_known_family_are_recovered():
    shapes, weights, base = family(12)
    found = mean_shape(shapes)
    assert np.abs(np.corrcoef(found.scores[:, :2].T, weights.T)[[0, 1], [2, 3]]).min() > 0.98
    assert found.shares[:2] == pytest.approx([0.8, 0.2], abs=0.06)
    assert nearest(base, [*shapes, found.mean], 1).indices[0] == len(shapes)
    assert found.mean + np.tensordot(found.scores, found.modes, 1) == pytest.approx(found.landmarks, abs=1e-6)
    assert np.linalg.norm(found.landmarks, axis=(1, 2)) == pytest.approx(1)


@pytest.mark.parametrize("closed", [True, False])
def test_the_mean_ignores_order_pose_start_and_direction(closed):
    shapes = (
        family(5)[0] if closed else [ARC.real + 1j * ARC.imag * height for height in (1, 0.8, 1.1, 1.3, 0.9)]
    )
    moved = [
        np.roll(line, 31 * at * closed)[:: (-1) ** at] * (at + 2j) + at for at, line in enumerate(shapes)
    ]
    first, second = mean_shape(shapes), mean_shape(moved[::-1])
    assert first.closed == closed
    assert second.landmarks[::-1] == pytest.approx(first.landmarks, abs=1e-5)
    assert second.scores[::-1, 0] == pytest.approx(first.scores[:, 0], abs=1e-5)
    assert second.sizes[::-1] / first.sizes == pytest.approx(np.abs(np.arange(5) + 2j), rel=1e-4)


def test_a_mirrored_shape_is_turned_over():
    boots = [BOOT.real * width + 1j * BOOT.imag for width in (0.9, 1, 1.1)]
    wanted = mean_shape(boots)
    for at in range(3):
        mixed = [boot.conj() if index == at else boot for index, boot in enumerate(boots)]
        found = mean_shape(mixed)
        assert np.flatnonzero(found.mirrored).tolist() == [at]
        assert found.landmarks == pytest.approx(wanted.landmarks, abs=0.003)
    with warnings.catch_warnings(action="ignore"):
        assert not mean_shape(mixed, mirror=False).mirrored.any()


def test_upright_shapes_are_not_turned_round():
    eggs = [
        2 * CIRCLE.real + 1j * CIRCLE.imag * (1 + taper * CIRCLE.real) for taper in [0.3] * 4 + [-0.3] * 2
    ]
    with pytest.warns(mg.DataWarning, match="2 of the shapes may be the wrong way round.*: 4, 5"):
        assert mean_shape(eggs).distances.max() < 0.01
    assert mean_shape(eggs, upright=True).distances.max() > 0.05


def toothed_leaf(taper, rng):
    """An ellipse whose teeth all lean towards +x, and which is wider at that end if `taper` is above 0."""
    angles = np.linspace(-np.pi, np.pi, 1500, endpoint=False)
    teeth = 0.03 * (np.abs(angles) * rng.uniform(5, 6) % 1) * np.abs(np.sin(angles))
    return (1 + teeth) * (2 * np.cos(angles) + 1j * np.sin(angles) * (1 + taper * np.cos(angles)))


@pytest.mark.filterwarnings("error")
def test_teeth_tell_the_ends_where_the_overall_form_misleads():
    rng = np.random.default_rng(0)
    leaves = [toothed_leaf(taper, rng) for taper in (0.04, 0.03, -0.03, 0.05, -0.04, 0.02)]
    found = mean_shape([leaf * np.exp(1j * turn) for turn, leaf in enumerate(leaves)])
    assert found.landmarks == pytest.approx(mean_shape(leaves, upright=True).landmarks, abs=1e-4)


def test_a_stray_shape_is_named():
    with warnings.catch_warnings(record=True, action="always") as caught:
        mean_shape([*family(7)[0], STAR], names="abcdefgh", upright=True)
    assert any("own: h (1 in all)" in str(each.message) for each in caught)


def test_a_dendrogram_keeps_names_beside_their_outlines():
    matrix = [[0, 4, 1], [4, 0, 6], [1, 6, 0]]
    tree = dendrogram([BOOT, STAR, ARC], matrix, names=["boot", "$star_$", "arc"])
    assert tree.linkage[:, 2].tolist() == [1, 5]
    forks, leaves = tree.draw(Figure()).axes
    places = {text.get_text(): text.get_position()[1] for text in leaves.texts}
    assert set(forks.collections[0].get_segments()[0][:, 1]) == {places["boot"], places["arc"]}
    assert [patch.get_fill() for patch in leaves.patches].index(False) == places["arc"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: nearest(BOOT, []), "no shapes"),
        (lambda: nearest(BOOT, [STAR], 0), "at least 1"),
        (lambda: nearest(BOOT, [STAR], names="ab"), "one name"),
        (lambda: nearest(BOOT, [STAR] * 20_001), "limit"),
        (lambda: mean_shape([BOOT]), "2 or more"),
        (lambda: mean_shape([BOOT, STAR], points=2), "from 3"),
        (lambda: dendrogram([BOOT]), "2 or more"),
        (lambda: dendrogram([BOOT, STAR], [[0, 1], [2, 0]]), "symmetric"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(mg.Error, match=cause):
        call()


def table(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.fixture
def folder(cli, monkeypatch):
    monkeypatch.setattr("msrf_curve.commands.tracing._PIXELS", 1)  # small pictures are quick
    Path("shapes").mkdir()
    for name, lines in {"=boot": [BOOT + 9 + 9j], "pair": [STAR + 9j, 1.1 * BOOT + 170 + 9j]}.items():
        Image.fromarray(sketch(lines, SIZE, fill=True)).save(f"shapes/{name}.png")
    Path("shapes/bad.png").write_text("no image")


@pytest.mark.usefixtures("folder")
def test_nearest_command(cli, monkeypatch):
    code, out, err = cli("nearest shapes/=boot.png shapes")
    assert (code, len(table(out))) == (1, 3)
    assert "pair.png: it holds 2 objects" in err

    command = "nearest shapes/pair.png shapes -k 2 --all --cache kept"
    out = cli(f"{command} --picture nearest.png")[1]
    star, boot = "shapes/pair.png#1 x=54 y=69", "shapes/pair.png#2 x=227 y=75"
    assert [row[:3] for row in table(out)[3:]] == [
        [boot, "1", boot],
        [boot, "2", "shapes/=boot.png#1 x=61 y=69"],
    ]
    assert table(out)[1][:3] == [star, "1", star]
    assert np.std(Image.open("nearest.png")) > 5

    with monkeypatch.context() as patch:
        patch.setattr("msrf_imaging.reading.outlines.Objects", None)  # nothing can be traced
        assert cli(command)[1] == out
    for kept in Path("kept").iterdir():
        kept.write_bytes(kept.read_bytes()[:-8] + bytes(8))
    assert cli(command)[1] == out
    Image.fromarray(sketch([STAR + 9j], SIZE, fill=True)).save("shapes/=boot.png")
    assert table(cli(command)[1])[1][2] == "shapes/=boot.png#1 x=54 y=69"
    assert "use --picture" in cli(f"{command} -o nearest.png")[2]


@pytest.mark.usefixtures("folder")
def test_distances_with_a_tree(cli):
    code, out, _ = cli("distances shapes --all -o d.npy --tree tree.svg")
    assert (code, [row[1][7:].split()[0] for row in table(out)[1:]]) == (
        1,
        ["=boot.png#1", "bad.png", "pair.png#1", "pair.png#2"],
    )
    assert np.isnan(np.load("d.npy").diagonal()).tolist() == [False, True, False, False]
    drawn = Path("tree.svg").read_text("utf-8")
    assert ("pair.png#2" in drawn, "bad.png" in drawn) == (True, False)


@pytest.mark.usefixtures("folder")
def test_mean_command(cli):
    options = "--points 40 --outline mean.csv --modes modes.csv --scores scores.csv --picture mean.png"
    code, out, err = cli(f"mean shapes/=boot.png shapes/bad.png shapes/pair.png {options}")
    assert (code, "2 shapes, 0 of them mirrored" in err) == (1, True)
    landmarks = np.array([row[1:] for row in table(out)[1:]], float)
    mean = np.loadtxt("mean.csv", delimiter=",", skiprows=1).ravel()
    mode = np.loadtxt("modes.csv", delimiter=",", skiprows=1)[3:]
    scores = [float(row[4]) for row in table(Path("scores.csv").read_text())[1:]]
    assert mean + np.outer(scores, mode) == pytest.approx(landmarks)
    assert read_outline("mean.csv").closed
    assert np.std(Image.open("mean.png")) > 5


def test_notes_hide_no_subfolders_but_a_list_of_points_does(cli):
    Path("leaves/oak").mkdir(parents=True)
    Image.fromarray(sketch([LEAF], SIZE, fill=True)).save("leaves/oak/1.png")
    Path("leaves/notes.txt").write_text("picked in May")
    code, out, err = cli("nearest leaves/oak/1.png leaves")
    assert (code, "notes.txt is left out" in err) == (0, True)
    assert [Path(row["image"]).name for row in csv.DictReader(io.StringIO(out))] == ["1.png"]

    np.savetxt("leaves/circle.txt", np.column_stack([CIRCLE.real, CIRCLE.imag]))
    out = cli("nearest leaves/oak/1.png leaves")[1]
    assert [Path(row["image"]).name for row in csv.DictReader(io.StringIO(out))] == ["circle.txt"]


def test_the_numbers_under_the_scores_stay_apart():
    figure = Figure((3.4, 2.6))
    axes = figure.add_subplot()
    _draw_scores(axes, ["a", "b"], np.array([[-0.105, 0.0], [0.08, 0.01]]), ["Mode 1", "Mode 2"])
    figure.draw_without_rendering()
    boxes = [label.get_window_extent().padded(2) for label in axes.get_xticklabels()]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
