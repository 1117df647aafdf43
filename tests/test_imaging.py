import numpy as np
import pytest
from PIL import Image
from scenes import BOOT, STAR, distance_to, sketch, texture
from scipy import ndimage
from skimage import data

import msrf_graph as mg
from msrf_imaging import Scene, detect_edges, link_edges, read_image, trace_drawing
from msrf_imaging.geometry import length_of

OUTLINE = BOOT + 20 + 20j


def turned_with_a_tag(image, path):
    tags = Image.Exif()
    tags[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path, "JPEG", exif=tags, quality=90)


def on_nothing(colour):
    def save(image, path):
        layer = Image.new("RGBA", image.size, colour)
        layer.putalpha(image.point(lambda value: 255 - value))
        layer.save(path, "PNG")

    return save


@pytest.mark.parametrize(
    "save",
    [
        lambda image, path: image.save(path, "PNG"),
        lambda image, path: image.convert("1").save(path, "TIFF"),
        lambda image, path: image.convert("P").save(path, "GIF"),
        lambda image, path: image.convert("CMYK").save(path, "JPEG", quality=30),
        lambda image, path: image.point(lambda value: 255 - value).save(path, "BMP"),
        lambda image, path: Image.fromarray(np.asarray(image).astype(np.uint16) * 200 + 9000).save(
            path, "PNG"
        ),
        turned_with_a_tag,
        on_nothing("black"),
        on_nothing("white"),
    ],
)
@pytest.mark.parametrize("style", [{}, {"width": 7}, {"fill": True}])
def test_a_drawing_however_it_was_saved(save, style, tmp_path):
    save(Image.fromarray(sketch([OUTLINE], (150, 170), **style)), tmp_path / "drawing")
    (stroke,) = trace_drawing(tmp_path / "drawing")
    assert stroke[0] == stroke[-1]
    assert distance_to(OUTLINE, stroke).max() < 3.5
    assert length_of(stroke) == pytest.approx(length_of(OUTLINE), rel=0.06)


@pytest.mark.parametrize("scale", [0.25, 20])
def test_small_and_large_drawings(scale):
    (stroke,) = trace_drawing(sketch([OUTLINE * scale], (int(160 * scale),) * 2))
    assert distance_to(OUTLINE, stroke / scale).max() < 5


def test_open_strokes_run_on_through_junctions():
    lines = np.array([[10 + 80j, 150 + 80j], [80 + 20j, 80 + 140j], [30 + 80j, 30 + 140j]])
    assert [length_of(stroke) for stroke in trace_drawing(sketch(lines, width=3))] == pytest.approx(
        [140, 120, 60], abs=6
    )


def test_silhouettes_give_their_outline():
    strokes = trace_drawing(data.horse())
    edge = np.argwhere(ndimage.binary_dilation(data.horse()) & ~data.horse()) @ [1j, 1]
    assert np.median(np.abs(edge[:, None] - np.concatenate(strokes)).min(axis=1)) < 1
    assert len(trace_drawing(sketch([STAR + 20 + 20j], fill=True))) == 1


@pytest.mark.parametrize(
    "half",
    [[8j, 120 + 4j, 130 + 11j, 150 + 11j], [0, 20 + 7j, 150 + 7j]],
    ids=["a spoon is uneven", "a pencil is solid"],
)
def test_a_thin_silhouette_gives_its_outline(half):
    outline = np.concatenate([half, np.conj(half)[::-1], half[:1]]) + 20 + 30j
    (stroke,) = trace_drawing(sketch([outline], (200, 60), fill=True))
    assert stroke[0] == stroke[-1]
    assert distance_to(outline, stroke).max() < 1.5


def test_a_bone_is_filled_and_a_thick_pen_is_not():
    bent = np.array([30 + 30j, 30 + 130j, 130 + 130j])
    pen = sketch([bent], width=9)
    assert distance_to(bent, np.concatenate(trace_drawing(pen))).max() < 2.5
    knobs = sketch([[30 + 20j, 30 + 70j], [90 + 130j, 140 + 130j]], width=15)
    (stroke,) = trace_drawing(np.minimum(pen, knobs))
    assert stroke[0] == stroke[-1]
    assert distance_to(bent, stroke).min() > 3


def test_a_drawing_photographed_in_uneven_light():
    light = np.linspace(0.35, 1, 160)
    (stroke,) = trace_drawing((0.3 + 0.7 * sketch([OUTLINE], width=3) / 255) * light)
    assert distance_to(OUTLINE, stroke).max() < 3


@pytest.mark.parametrize(
    "drawing",
    [
        np.ones((50, 50)),
        np.zeros((1, 1)),
        np.pad([[1.0]], 40),
        np.random.default_rng(0).normal(0.9, 0.01, (90, 90)),
    ],
)
def test_a_blank_drawing(drawing):
    with pytest.raises(mg.ModelError, match=r"blank|specks"):
        trace_drawing(drawing)


def test_bad_images(tmp_path, monkeypatch):
    Image.fromarray(data.coins()).save(path := tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes(path.read_bytes()[:3000])
    (tmp_path / "text.png").write_text("hello")
    for name, cause in (("cut.png", "damaged"), ("text.png", "not an image")):
        with pytest.raises(mg.FormatError, match=f"{name}: .*{cause}"):
            read_image(tmp_path / name)
    for array in (np.zeros(5), np.zeros((3, 9, 9)), np.full((3, 3), np.nan)):
        with pytest.raises(mg.ModelError):
            read_image(array)
    monkeypatch.setattr("msrf_imaging.reading.samples.MAX_PIXELS", 1000)
    with pytest.raises(mg.TooLarge, match="1,000 pixels"):
        read_image(path)


def test_edges_are_not_fooled_by_texture():
    """The texture's gradients are several times the boundary's, which is one of colour alone."""
    image = 0.5 + 0.12 * texture((200, 160), np.random.default_rng(0), grain=0.6)[..., :1] * np.ones(3)
    image[:, 100:] += [0.08, -0.03, -0.05]
    strength = detect_edges(image.clip(0, 1))[10:-10, 10:-10]
    on_boundary, elsewhere = strength[:, 87:93].max(axis=1), np.delete(strength, slice(84, 96), axis=1)
    assert (on_boundary > 0).mean() > 0.9
    assert np.median(on_boundary) > 2 * np.percentile(elsewhere, 99)


def test_tiles_leave_no_seams(monkeypatch):
    whole = detect_edges(data.coins())
    monkeypatch.setattr("msrf_imaging.reading.edges._TILE", 90)
    assert np.abs(detect_edges(data.coins()) - whole).max() < 1e-5


def test_linking_bridges_a_gap_but_not_a_step_aside():
    strength = np.zeros((60, 120))
    strength[10, 5:50] = strength[10, 57:110] = strength[40, 5:50] = strength[48, 50:110] = 0.5
    chains = link_edges(strength)
    assert sorted(map(len, chains.lines())) == pytest.approx([45, 60, 105], abs=2)
    assert 3 <= (chains.strengths == 0).sum() <= 7


@pytest.mark.parametrize(
    "change", [lambda e: e, lambda e: 1 - e, lambda e: 3 * ndimage.gaussian_filter(e, 2.0)]
)
def test_edge_maps_of_either_polarity_and_soft_ones(change):
    (line,) = Scene.of(change(1 - sketch([OUTLINE]) / 255), edges=True).levels[0].chains.lines()
    assert distance_to(OUTLINE, line).max() < 3
    assert length_of(line) == pytest.approx(length_of(OUTLINE), rel=0.06)
