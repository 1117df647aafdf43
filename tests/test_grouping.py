import json

import numpy as np
import pytest
from lazy_backends import Nothing
from PIL import Image
from scenes import BOOT, STAR, box, distance_to, photograph, sketch
from skimage import data

import msrf_graph as mg
from msrf_append import ShapeModel, group, paper
from msrf_append.grouping import candidates
from msrf_append.grouping_field import match_parts
from msrf_append.probes import parts_of
from msrf_graph.cli import main
from msrf_imaging import Scene, iou
from msrf_imaging.detections.clutter import densities
from msrf_imaging.detections.poses import Poses
from msrf_imaging.geometry import resample, to_xy

DRAWING = sketch([BOOT + 20 + 20j])
BOOTS = [1.3 * BOOT + 40 + 50j, 0.85 * BOOT * np.exp(0.12j) + 320 + 190j]


@pytest.fixture(scope="module")
def scene():
    return Scene.of(photograph(BOOTS))


def finds(detections, outlines, least=0.8):
    overlaps = [
        max((iou(np.array(each.box), box(outline)) for each in detections), default=0) for outline in outlines
    ]
    return len(detections) == len(outlines) and min(overlaps) > least


@pytest.mark.parametrize("levels", [1, 2, 3, 9])
def test_the_model_is_a_forest_that_covers_the_drawing(levels):
    model = ShapeModel.from_drawing(DRAWING, levels)
    assert {index for root in model.roots for index in root.indices} == set(range(len(model.template.points)))
    for part in model.parts:
        assert not part.children or part.indices == part.children[0].indices + part.children[1].indices[1:]
    assert max(root.level for root in model.roots) == min(levels - 1, 4)
    ends = np.array([model.points(part)[0] for part in model.parts]) @ [1, 1j]
    assert all(np.abs(ends - corner).min() < 4 for corner in BOOT + 20 + 20j)
    assert len(model.draw().axes) == min(levels, 5)


def test_own_cuts():
    model = ShapeModel.from_drawing(DRAWING, levels=1, cuts=[[40, 20], [60, 60], [70, 140]])
    assert len(model.roots) == 3
    assert sorted(model.points(part.number)[0, 1] for part in model.roots) == pytest.approx(
        [20, 60, 140], abs=2
    )
    with pytest.raises(mg.ModelError, match="from any stroke"):
        ShapeModel.from_drawing(DRAWING, cuts=[[150, 10]])


@pytest.mark.usefixtures("unconverged_is_fine")
@pytest.mark.parametrize("backend", [None, "auto", "loopy-bp", mg.Gibbs(100, 10), "relaxation"])
def test_every_backend_finds_both_instances(scene, backend):
    """From a photograph to boxes. This scene is too easy to test the field: see test_detector_fields.py."""
    assert finds(group(DRAWING, scene, backend=backend), BOOTS)


def test_the_field_is_one_query_whose_energy_the_poses_share(scene):
    class Spy(mg.Backend):
        def most_probable(self, field, rng):
            solution = mg.JunctionTree().most_probable(field.tabulated(), rng)
            asked.append((len(field.cardinalities), field.energy(solution.values)))
            return solution

    asked, model = [], ShapeModel.from_drawing(DRAWING)
    [(_, fits)] = candidates(model, scene.levels[0], backend=Spy())
    assert asked == [(100 * len(model.pieces), pytest.approx(fits.energies.sum()))]


def test_larger_parts_begin_at_every_piece_and_stop_at_a_strokes_end():
    square, zigzag = np.array([0, 60, 60 + 60j, 60j, 0]), np.array([100, 130 + 60j, 160, 190 + 60j])
    model = ShapeModel.from_strokes([to_xy(square), to_xy(zigzag)], cuts=to_xy(np.append(square, zigzag)))
    parts = parts_of(model)
    rows = ["".join(map(str, row)) for row in np.split(parts.pieces, parts.starts[1:-1])]
    assert " ".join(rows) == "0 1 2 3 4 5 6 01 0123 12 1230 23 2301 30 3012 45 456 56"
    assert parts.levels.tolist() == [0] * 7 + [1] * 11


def choice_on(lines, levels):
    """The field's anchors and energy among these edges, with the boot posed exactly where it was drawn."""
    model = ShapeModel.from_drawing(DRAWING, levels)
    level = Scene.of(sketch(lines), edges=True).levels[0]
    one = np.ones(1)
    pose = Poses(model.template.in_drawing()[None], model.template.size * one, one, 0 * one, one)
    anchors, energies = match_parts(model, level, pose, "junction-tree", None)
    return anchors[0], energies[0]


def test_a_long_contour_earns_more_as_large_parts_than_as_pieces():
    (_, as_pieces), (_, as_parts) = (choice_on([BOOT + 20 + 20j], levels) for levels in (1, 2))
    assert as_parts < 1.5 * as_pieces < 0


def test_a_chain_that_runs_on_earns_less():
    side = resample(BOOT + 20 + 20j, 200)[5:25]
    onward = np.append(side, side[-1] + 2 * (side[-1] - side[-2]) * np.exp(-1j * np.arange(30) / 20).cumsum())
    assert choice_on([side], 2)[1] < choice_on([onward], 2)[1]


def test_every_visible_piece_is_matched_where_no_large_part_is_whole():
    model = ShapeModel.from_drawing(DRAWING)
    visible = model.pieces[:-1:2]
    anchors, _ = choice_on([model.points(piece) @ [1, 1j] for piece in visible], 2)
    for piece in model.pieces:
        matched = np.mean(anchors[list(piece.indices)] >= 0)
        assert (matched > 0.5) == (piece in visible)


def test_nothing_is_found_if_the_field_chooses_nothing(scene):
    assert group(DRAWING, scene, backend=Nothing()) == []


@pytest.mark.parametrize("band", [np.s_[90:145, 20:200], np.s_[30:220, 95:143]], ids=["across", "down"])
def test_a_third_of_the_object_may_be_hidden(band):
    image = photograph(BOOTS[:1])
    image[band] = photograph([], seed=1)[band] // 2
    assert finds(group(DRAWING, image), BOOTS[:1])


def test_an_image_full_of_the_object_is_not_taken_for_clutter():
    disc = np.hypot(*np.mgrid[-50:51, -50:51]) < 40
    assert len(group(disc, data.coins())) == 24


def test_clutter_is_counted_by_orientation():
    lines = np.zeros((200, 200))
    lines[5::10] = 1
    level = Scene.of(lines, edges=True).levels[0]
    points = np.array([100 + 100j, 100 + 100j, 0])  # at a corner, only what is inside the image counts
    parallel, every = densities(level.summed, points, np.array([-1, 1j, 1]), np.array(40))
    density = level.saliency.mean() / 10
    assert [*parallel, *every] == pytest.approx(density * np.array([1, 0, 1, 1, 1, 1]), abs=0.005)


def test_contours_lie_on_the_object_and_name_their_parts(scene):
    model = ShapeModel.from_drawing(DRAWING)
    found = min(group(model, scene), key=lambda each: each.box[0])
    assert sum(map(len, found.contours)) > 0.85 * 1.3 * np.abs(np.diff(BOOT)).sum()
    for contour, part, drawn in zip(found.contours, found.parts, found.drawn, strict=True):
        assert distance_to(BOOTS[0], contour @ [1, 1j]).max() < 5
        assert set(map(tuple, drawn)) <= set(map(tuple, model.points(part)))
        assert np.abs(1.3 * (drawn[[0, -1]] - 20) + [40, 50] - contour[[0, -1]]).max() < 10


@pytest.mark.parametrize("method", ["default", "paper"])
def test_nothing_where_the_shape_is_absent(method):
    for image in (
        np.random.default_rng(0).normal(0.5, 0.02, (300, 400, 3)),
        photograph([]),
        photograph([1.5 * STAR + 90 + 70j]),
        data.coins(),
        data.brick(),
        data.grass(),
    ):
        assert group(DRAWING, image, method=method) == []


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("edges", [False, True])
@pytest.mark.parametrize("shape", [(200, 300), (1, 1), (2, 500), (9, 7, 3)])
def test_a_blank_photograph(shape, edges, method):
    assert group(DRAWING, np.full(shape, 0.4), edges=edges, method=method, min_score=0) == []


@pytest.mark.parametrize(
    ("outline", "view"),
    [
        (330 + 90j - 1.4 * BOOT.conj(), {"mirror": True}),
        (330 + 200j + 1.4 * BOOT * np.exp(2.2j), {"rotate": True}),
    ],
)
def test_other_views(outline, view):
    scene = Scene.of(photograph([outline]))
    assert finds(found := group(DRAWING, scene, **view), [outline])
    assert all(each.score < found[0].score for each in group(DRAWING, scene))


def test_small_and_large_instances_in_a_large_image():
    outlines = [BOOT + 1500 + 200j, 8 * BOOT + 200 + 150j]
    assert finds(group(DRAWING, sketch(outlines, (1800, 1300)), edges=True), outlines, least=0.9)


def test_a_portion_of_an_object_is_not_another_object():
    scene = Scene.of(sketch([3 * BOOT + 50 + 20j], (480, 420)), edges=True)
    _, *others = group(DRAWING, scene, min_score=0)
    assert others == []


def test_a_windows_panes_are_found_though_they_share_its_frame():
    square = np.array([0, 1, 1 + 1j, 1j, 0])
    panes = [90 * (square + corner) + 40 + 40j for corner in square[:4]]
    found = group(sketch([100 * square + 20 + 20j]), sketch(panes, (260, 260)), edges=True, min_score=0)
    for outline in (*panes, 180 * square + 40 + 40j):
        assert max(iou(np.array(each.box), box(outline)) for each in found) > 0.9


def test_a_large_image_is_searched_as_well_as_its_parts():
    tiles = [photograph([1.3 * BOOT + 150 + 90j], seed=seed) for seed in range(12)]
    mosaic = np.concatenate([np.concatenate(tiles[row : row + 4], axis=1) for row in (0, 4, 8)])
    assert finds(
        group(DRAWING, mosaic),
        [1.3 * BOOT + 150 + 90j + 480 * i + 360j * j for i in range(4) for j in range(3)],
    )


@pytest.mark.parametrize("lines", [[[0, 100]], [[0, 100j, 100 + 100j]], [[0, 100], [50 - 50j, 50 + 50j]]])
def test_very_simple_drawings(lines):
    model = ShapeModel.from_strokes([to_xy(np.array(line, complex)) for line in lines])
    found = group(
        model,
        sketch([1.5 * np.array(line) + 60 + 90j for line in lines], (300, 300)),
        edges=True,
        min_score=0,
    )
    drawn = np.concatenate([np.linspace(line[:-1], line[1:], 50).ravel() for line in lines]) * 1.5 + 60 + 90j
    traced = np.concatenate(found[0].contours) @ [1, 1j]
    gaps = np.abs(drawn[:, None] - traced).min(axis=1)
    assert np.mean(gaps < 3) > 0.7  # the best detection runs along most of the lines
    assert all(0 <= each.score <= 1 and np.isfinite(each.box).all() for each in found)


def test_the_papers_method_on_clean_outlines():
    assert finds(group(DRAWING, sketch(BOOTS, (480, 360)), edges=True, method="paper"), BOOTS)


def test_the_papers_method_takes_a_backend_by_name_or_as_an_object(scene):
    model, segments = ShapeModel.from_drawing(DRAWING), paper.segments_of(scene.levels[0])[:12]
    assert paper.assign(model, segments, "relaxation") == paper.assign(model, segments, mg.Relaxation())


def test_figure_3_of_the_paper():
    """Half of the head is missing. A single-level field must match it; an append node need not."""
    outline = np.array([0, 30 - 25j, 60, 75 + 90j, 170 + 110j, 175 + 190j, 40 + 190j, 25 + 60j, 0])
    sides = np.column_stack([outline[:-1], outline[1:]])
    models = [ShapeModel.from_strokes([to_xy(outline)], levels, to_xy(outline[:-1])) for levels in (1, 2)]
    stray = np.array([[250 + 20j, 280 - 8j], [-80 + 100j, -60 + 180j], [220 + 220j, 300 + 230j]])
    segments = [resample(line, 20) for line in (*sides[1:], *stray)]

    def mismatches(model):
        chosen = paper.assign(model, segments)
        assert len(chosen) == len(model.roots)  # or matching nothing would make no mistake
        drawn = {part: model.points(part) @ [1, 1j] for part in chosen}
        return [
            drawn[part]
            for part, index in chosen.items()
            if distance_to(drawn[part], segments[index]).max() > 8
        ]

    single, appended = map(mismatches, models)
    assert any(distance_to(sides[0], part).max() < 8 for part in single)
    assert appended == []


@pytest.fixture
def msrf(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/.DS_Store").write_text("")
    images = {
        "boot.png": DRAWING,
        "blank.png": DRAWING * 0,
        "in/a.PNG": photograph(BOOTS),
        "in/a.jpg": photograph(BOOTS[:1]),
    }
    for name, image in images.items():
        Image.fromarray(image).save(name)
    return lambda command: (main(command.split()), *capsys.readouterr())


def test_the_command(msrf, tmp_path):
    code, out, err = msrf("group boot.png missing.jpg in in/.DS_Store --overlay out")
    lines = list(map(json.loads, out.splitlines()))
    assert code == 1
    assert "missing.jpg: No such file" in err
    assert ".DS_Store: it is not an image" in err
    assert [line["image"] for line in lines] == ["in/a.PNG", "in/a.PNG", "in/a.jpg"]
    assert iou(np.array(lines[2]["box"]), box(BOOTS[0])) > 0.8
    assert len(lines[2]["contours"]) == len(lines[2]["parts"]) > 3
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a-2.png", "a.png"]
    assert msrf("group boot.png in --jobs 2 -o found.jsonl")[0] == 0
    assert (tmp_path / "found.jsonl").read_text() == out
    assert len(msrf("group boot.png in --min-score 0")[1].splitlines()) > len(lines)
    assert msrf("parts boot.png -o parts.png --levels 3 --cut 40,20 --cut 70,140")[0] == 0
    assert (tmp_path / "parts.png").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("group blank.png in", "blank.png: the drawing is blank"),
        ("group boot.png in --backend magic", "no 'magic'"),
        ("group boot.png blank.png --overlay .", "is an input"),
        ("group boot.png in --cut 4", "--cut takes a point"),
        ("group boot.png in --min-score 7", "min-score"),
        ("parts boot.png -o boot.png", "is an input"),
    ],
)
def test_bad_commands(msrf, command, cause):
    code, out, err = msrf(command)
    assert (code, out) == (2, "")
    assert cause in err.splitlines()[-1]
