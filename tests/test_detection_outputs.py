"""What `group` and `detect` take and give: folders of drawings, outlines, masks, COCO and thresholds."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scenes import BOOT, STAR, sketch
from skimage.measure import grid_points_in_poly

import msrf_graph as mg
from msrf_append import ShapeModel, group, grouping
from msrf_curve import detect
from msrf_imaging import Detection, Scene, label_image, overlay, tune_thresholds, write_coco
from msrf_imaging.detections.coco import entry_of
from msrf_imaging.detections.drawings import Drawings, views_by_class
from msrf_imaging.detections.results import strokes_of
from msrf_imaging.detections.template import make_template
from msrf_imaging.detections.thresholds import just_above, just_below, thresholds_from
from msrf_imaging.geometry import box_of, to_xy

# pycocotools predates numpy 2's `copy` keyword.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

SIZE = (200, 110)
A_BOOT, A_STAR = 0.6 * BOOT + 15 + 20j, 0.7 * STAR + 105 + 12j
SQUARE = np.array([0, 100, 100 + 100j, 100j, 0])


def arc(centre, radius, start=0, stop=360):
    return (centre + radius * np.exp(1j * np.radians(np.linspace(start, stop, 80)))).round(6)


def pixels_in(ring, shape):
    return grid_points_in_poly(shape, to_xy(ring)[:, ::-1])


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def placed(template, score=1.0, shift=0j, size=(300, 300)):
    """A detection of a drawing as it was drawn, but shifted."""
    points = template.in_drawing() + shift
    box = box_of(points).clip(0, [size[0] - 1, size[1] - 1] * 2)
    strokes = strokes_of(template, points)
    return Detection(score, tuple(box.tolist()), strokes, (), (), strokes)


def outlined(lines, shift=0j, size=(300, 300)):
    drawings = Drawings.of(make_template([np.array(line, complex) for line in lines]), lambda made: made)
    return drawings.search(lambda made: [placed(made, 1.0, shift, size)], None, 0.5)[0]


DISC = arc(50 + 50j, 50)
DRAWINGS = {  # lines; then what is inside, and its holes
    "closed": ([BOOT], [BOOT], []),
    "a gap": ([arc(50 + 50j, 50, 10, 345)], [DISC], []),
    "three strokes": ([[0, 45], [52, 100, 100 + 95j], [95 + 100j, 100j, 5j]], [SQUARE], []),
    "overshoots": (
        [[-15, 115], [100 - 15j, 100 + 115j], [115 + 100j, -15 + 100j], [115j, -15j]],
        [SQUARE],
        [],
    ),
    "junctions": ([[0, 100j, 100 + 100j, 100], [-2, 102], [50j + 2, 98 + 50j]], [SQUARE], []),
    "a tail": ([DISC, [50 + 100j, 60 + 200j]], [DISC], []),
    "two pieces": ([DISC, arc(130 + 50j, 20)], [DISC, arc(130 + 50j, 20)], []),
    "crossing loops": ([DISC, arc(110 + 50j, 35)], [DISC, arc(110 + 50j, 35)], []),
    "a hole": ([SQUARE, arc(50 + 50j, 30)], [SQUARE], [arc(50 + 50j, 30)]),
    "a hole with a gap": ([SQUARE, arc(50 + 50j, 30, 5, 355)], [SQUARE], [arc(50 + 50j, 30)]),
}


@pytest.mark.parametrize("name", DRAWINGS)
def test_the_outline_is_what_the_drawing_encloses(name):
    lines, solid, holes = DRAWINGS[name]
    found, shape = outlined(lines, 30 + 30j), (300, 300)
    wanted = np.any([pixels_in(ring + 30 + 30j, shape) for ring in solid], axis=0)
    for ring in holes:
        wanted &= ~pixels_in(ring + 30 + 30j, shape)
    assert overlap(label_image([found], shape) == 1, wanted) > 0.95
    assert (len(found.outline), len(found.holes)) == (1 + (name == "two pieces"), len(holes))
    assert all((ring[0] == ring[-1]).all() for ring in found.outline + found.holes)


def test_a_loop_in_a_hole_is_solid():
    labels = label_image([outlined([arc(99 + 99j, radius) for radius in (20, 90, 50)])], (300, 300))
    assert labels[99, [99, 130, 170, 200]].tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    "lines", [[[0, 100]], [[0, 100j, 100 + 100j]], [arc(50 + 50j, 50, 60, 300), arc(50 + 50j, 8)]]
)
def test_an_open_drawing_has_no_outline_and_its_mask_is_its_lines(lines):
    found = outlined(lines, 30 + 30j)
    assert found.outline == found.holes == ()
    length = sum(np.abs(np.diff(line)).sum() for line in lines)
    assert 0.8 * length < label_image([found], (300, 300)).sum() < 1.3 * length


@pytest.mark.parametrize("shift", [-40 - 50j, 60 + 30j, -20 + 45j])
def test_an_object_that_sticks_out_of_the_image(shift):
    found = outlined([STAR], shift, (120, 100))
    (ring,) = found.outline
    assert (ring >= found.box[:2]).all()
    assert (ring <= found.box[2:]).all()
    whole = label_image([outlined([STAR], shift + 60 + 60j)], (300, 300))
    assert np.array_equal(label_image([found], (100, 120)), whole[60:160, 60:180])


@pytest.mark.parametrize("shift", [20.3 + 10.3j, -10.3 + 5.3j, -5 - 5j])
def test_coco_masks_and_boxes_are_those_of_pycocotools(shift):
    height, width = (150, 140) if shift.imag > 0 else (80, 90)  # the last fills its image
    found = outlined([SQUARE, arc(50 + 50j, 20)], shift, (width, height))
    (annotation,) = entry_of("a.png", [found], height, width)["annotations"]
    theirs = coco_masks.encode(np.asfortranarray(label_image([found], (height, width)), np.uint8))
    assert annotation["segmentation"] == {"size": theirs["size"], "counts": theirs["counts"].decode()}
    assert annotation["area"] == coco_masks.area(theirs)
    corners = np.reshape([annotation["bbox"], coco_masks.toBbox(theirs)], (2, 2, 2)).cumsum(axis=1)
    assert corners[0] == pytest.approx(corners[1], abs=0.25)


def test_the_better_detection_has_the_shared_pixels():
    labels = label_image([outlined([SQUARE], 10 + 10j), outlined([SQUARE], 60 + 10j)], (300, 300, 3))
    assert labels[50, [5, 30, 80, 130]].tolist() == [0, 1, 1, 2]
    with pytest.raises(mg.ModelError, match="not from an image 50 wide"):
        label_image([outlined([SQUARE])], (300, 50))


def test_views_and_classes_compete():
    square, near, diamond = (
        make_template([line]) for line in (SQUARE, SQUARE + 1, np.array([50, 100 + 50j, 50 + 100j, 50j, 50]))
    )
    scores = {id(square): 0.8, id(near): 0.9, id(diamond): 0.7}

    def search(shapes, min_score=None):
        drawings = Drawings.of(shapes, lambda made: made)
        return drawings.search(lambda made: [placed(made, scores[id(made)])], min_score, 0.5)

    def names(found):
        return [(each.label, each.drawing) for each in found]

    assert names(search([square, near, diamond])) == [("shape", 1)]
    classes = {"square": square, "near": near, "diamond": diamond}
    assert names(search(classes)) == [("near", 0), ("diamond", 0)]  # one box, but other edges
    strict = search(classes, {"near": 0.95, "diamond": 0.75})
    assert (names(strict), strict.best_dropped.label) == ([("square", 0)], "near")
    assert search(classes, 0.85).best_dropped.label == "diamond"  # no threshold would bring in the square
    for bad, cause in (
        ({"disc": 0.5}, "the classes are 'square'"),
        (7, "from 0 to 1"),
        ("high", "from 0 to 1"),
    ):
        with pytest.raises(mg.ModelError, match=cause):
            search(classes, bad)


@pytest.fixture
def folders(cli):
    images = {
        "shapes/boot/large.png": sketch([BOOT + 20 + 20j]),
        "shapes/boot/small.png": sketch([0.7 * BOOT + 20 + 20j], fill=True),
        "shapes/star/star.png": sketch([STAR + 20 + 20j]),
        "photos/both.png": sketch([A_BOOT, A_STAR], SIZE, fill=True),
        "photos/none.png": sketch([], SIZE),
        "without/star.png": sketch([A_STAR], SIZE, fill=True),
    }
    for name, pixels in images.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(name)
    Path("shapes/README.txt").write_text("Drawn by hand")
    exif = Image.Exif()
    exif[0x0112] = 6  # it is stored on its side
    Image.fromarray(np.rot90(sketch([A_BOOT], SIZE, fill=True))).save("photos/turned.jpg", exif=exif)


def test_the_ways_to_give_drawings(folders):
    def counts(shapes):
        return {label: len(views) for label, views in views_by_class(shapes).items()}

    assert counts("shapes") == {"boot": 2, "star": 1}
    assert counts(Path("shapes/boot/")) == {"boot": 2}
    assert counts("shapes/star/star.png") == {"star": 1}
    assert counts({"a": "shapes/boot", "b": [to_xy(STAR), "shapes/star/star.png"]}) == {"a": 2, "b": 2}
    assert counts(Path("shapes/boot").glob("*.png")) == {"shape": 2}
    assert counts(to_xy(STAR).tolist()) == counts(list(to_xy(STAR))) == {"shape": 1}
    assert counts([to_xy(STAR).tolist()] * 3) == {"shape": 3}
    Path("shapes/boot/large.png").rename("shapes/shoe.png")
    assert counts("shapes") == {"boot": 1, "star": 1, "shoe": 1}
    for nothing in ([], {}, {"a": []}):
        with pytest.raises(mg.ModelError, match="no drawing"):
            counts(nothing)


@pytest.mark.parametrize("find", [group, detect])
def test_a_folder_of_classes_shares_one_scene(folders, monkeypatch, find):
    scenes, make = [], Scene.of
    monkeypatch.setattr(Scene, "of", lambda *given: scenes.append(given) or make(*given))
    found = sorted(find("shapes", "photos/both.png"), key=lambda each: each.label)
    assert [(each.label, Path(each.drawing).parent.name) for each in found] == [("boot",) * 2, ("star",) * 2]
    assert len(scenes) == 1
    labels = label_image(found, SIZE[::-1])
    for number, truth in enumerate((A_BOOT, A_STAR), 1):
        assert overlap(labels == number, pixels_in(truth, labels.shape)) > 0.85
    for each in found:  # so the outline was not cut to fit the box
        assert np.vstack(each.strokes) == pytest.approx(
            np.vstack(each.strokes).clip(each.box[:2], each.box[2:])
        )
    titles = [text.get_text().split()[0] for text in overlay("photos/both.png", found).axes[0].texts]
    assert {"boot", "star"} <= set(titles)


def test_the_papers_method_gives_an_outline():
    model = ShapeModel.from_strokes([to_xy(BOOT)])
    (found,) = group(model, sketch([BOOT + 20 + 20j]), edges=True, method="paper")
    assert overlap(label_image([found], (160, 160)) == 1, pixels_in(BOOT + 20 + 20j, (160, 160))) > 0.85


def test_masks_and_coco(cli, folders):
    code, out, err = cli("group shapes gone.png photos --masks out/masks --coco out/found.json")
    lines = list(map(json.loads, out.splitlines()))
    assert code == 1
    assert "found 3 in 2 of 3 images (boot 2, star 1), and could not search 1;" in err.splitlines()[-1]
    assert "2 views of a class" in err

    ours = COCO("out/found.json")
    images = [(each["id"], Path(each["file_name"]).stem, each["width"]) for each in ours.dataset["images"]]
    assert images == [(2, "both", 200), (3, "none", 200), (4, "turned", 200)]
    for number, stem, _ in images:
        labels = np.array(Image.open(f"out/masks/{stem}.png"))
        assert (labels.shape, labels.max()) == (SIZE[::-1], len(ours.imgToAnns[number]))
        for label, annotation in enumerate(ours.imgToAnns[number], 1):
            assert np.array_equal(ours.annToMask(annotation), labels == label)
    annotations = ours.dataset["annotations"]
    assert [(ours.cats[each["category_id"]]["name"], each["score"]) for each in annotations] == [
        (line["label"], line["score"]) for line in lines
    ]

    truth = COCO()
    truth.dataset = {**ours.dataset, "annotations": []}
    for number, (image, category, ring) in enumerate([(2, 1, A_BOOT), (2, 2, A_STAR), (4, 1, A_BOOT)], 1):
        x0, y0, x1, y1 = box_of(ring) + 0.5
        shape = {"bbox": [x0, y0, x1 - x0, y1 - y0], "segmentation": [(to_xy(ring) + 0.5).ravel().tolist()]}
        ids = {"id": number, "image_id": image, "category_id": category}
        truth.dataset["annotations"].append({**ids, **shape, "area": 3000, "iscrowd": 0})
    truth.createIndex()
    for kind in ("bbox", "segm"):
        scoring = COCOeval(truth, truth.loadRes(annotations), kind)
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
        assert scoring.stats[2] == pytest.approx(1)  # the precision at an overlap of 0.75


def test_coco_from_python_is_the_commands(cli, folders):
    assert cli("detect shapes/star photos/none.png photos/both.png --coco command.json")[0] == 0
    write_coco(
        "own.json", {path: detect("shapes/star", path) for path in ("photos/none.png", "photos/both.png")}
    )
    assert Path("own.json").read_text() == Path("command.json").read_text()


def test_the_summary_names_the_score_that_would_find_one_more(cli, folders):
    command = "group shapes/boot/large.png photos/both.png"
    _, out, err = cli(command)
    dropped = err.split("the best score dropped was ")[1].split()[0]
    assert len(cli(f"{command} --min-score large={dropped}")[1].splitlines()) == len(out.splitlines()) + 1
    assert cli(f"{command} --min-score 0")[2].endswith("1 of 1 image; no candidate was dropped\n")


def test_resuming(cli, folders, monkeypatch):
    command = "group shapes/star photos --negatives photos/turned.jpg -o f.jsonl --masks masks --coco c.json"
    outputs = [Path(name) for name in ("f.jsonl", "c.json", "masks/both.png", "masks/turned.png")]
    notes, whole = cli(command)[2], [path.read_bytes() for path in outputs]
    for path in outputs:
        path.unlink()
    searched = []

    def interrupted(drawings, file, **options):
        searched.append(Path(file.path).stem)
        if len(searched) == 4:
            raise KeyboardInterrupt
        return group(drawings, file, **options)

    monkeypatch.setattr(grouping, "group", interrupted)
    assert cli(command)[0] == 130
    assert not Path("c.json").exists()
    drawing = Path("shapes/star/star.png")
    star = drawing.read_bytes()
    drawing.write_bytes(Path("shapes/boot/large.png").read_bytes())
    assert "other settings or drawings" in cli(f"{command} --resume")[2]
    drawing.write_bytes(star)
    Path("masks/none.png").unlink()
    assert cli(f"{command} --resume")[2].endswith(notes)
    assert searched[4:] == ["none", "turned"]
    assert [path.read_bytes() for path in outputs] == whole


def test_negatives_set_each_class_its_threshold(cli, folders):
    """The negative image holds a star, so only the boot is still found."""
    Path("shapes/boot/small.png").unlink()
    code, out, err = cli("group shapes photos/both.png --negatives without")
    assert (code, [json.loads(line)["label"] for line in out.splitlines()]) == (0, ["boot"])
    assert "star.png does not hold one" in err
    assert "takes at least 10 negative images" in err
    tuned = tune_thresholds(partial(group, "shapes"), "without")
    assert all(f"{label}: {threshold}" in err for label, threshold in tuned.items())
    assert group({"star": "shapes/star"}, "without/star.png", min_score=tuned["star"]) == []


def test_a_tuned_threshold_gives_its_rate_on_new_images():
    rng = np.random.default_rng(0)
    rates, covered = [], []
    for _ in range(300):  # 50 uniform scores an image, so a threshold t passes 50 (1 - t)
        scores = [{"a": row} for row in rng.random((20, 50)).tolist()]
        (threshold,) = thresholds_from(scores, {"a": 0.9999}, 0.2).values()
        rates.append(50 * (1 - threshold.min_score))
        covered.append(rates[-1] <= threshold.at_most)
    assert (threshold.expected, np.mean(rates)) == pytest.approx((0.2, 0.2), abs=0.02)
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize(
    ("scores", "least"),
    [([[0.1]] * 9, 0.3), ([[0.6]] * 9, 0.601), ([[0.1]] * 10, 0.101), ([[]] * 10, 0.3), ([[1.0]], 1.0)],
)
def test_few_or_blank_negatives_cannot_lower_the_threshold(scores, least):
    assert thresholds_from([{"a": each} for each in scores], {"a": 0.3}, 0.1)["a"].min_score == least


def test_a_threshold_says_what_to_expect():
    many, few = (thresholds_from([{"a": [0.1]}] * count, {"a": 0.3}, 0.1)["a"] for count in (10, 3))
    assert str(many).startswith("threshold 0.101, from 10 negative images.")
    assert str(many).endswith("new image: about 0.1, and under 0.3 with 95% confidence")
    assert str(few).endswith("new image: under 1 with 95% confidence")


@pytest.mark.parametrize("score", [3e-7, 0.29, 0.5, 0.99987654])
def test_short_scores(score):
    near = 0.02 * min(score, 1 - score)
    assert score - near < just_below(score) <= score < just_above(score) < score + near


def test_a_second_drawing_gets_a_note(cli, folders):
    noise = np.random.default_rng(0).integers(0, 255, (20, 20), np.uint8)
    Image.fromarray(noise).save("noise.png")
    assert "star.png looks like a drawing" in cli("detect shapes/star shapes/star/star.png noise.png")[2]
    assert "looks like" not in cli("detect shapes/star noise.png photos/none.png")[2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--negatives without --min-score 0.5", "either it or --min-score"),
        ("--false-positives 0.5", "needs --negatives"),
        ("--negatives without --false-positives -1", "0 or more"),
        ("--negatives gone.png", "no negative image"),
        ("--min-score shoe=0.5", "the classes are 'boot', 'star'"),
        ("--min-score high", "a number or CLASS=NUMBER"),
        ("--masks out --overlay out", "its own folder"),
        ("--masks photos", "is an input"),
        ("--coco shapes/star/star.png", "is an input"),
        ("--coco a.json -o a.json", "a file each"),
        ("--cut 20,20", "one drawing"),
    ],
)
def test_bad_options(cli, folders, options, cause):
    code, out, err = cli(f"group shapes photos {options}")
    assert (code, out) == (2, "")
    assert cause in err.splitlines()[-1]


def test_a_bad_drawing_is_named(cli, folders):
    Image.fromarray(sketch([])).save("shapes/star/blank.png")
    code, _, err = cli("detect shapes photos")
    assert (code, err.count("blank.png")) == (2, 1)
