"""White comes from a type or a header, never from a pixel; and deep files are read whole, or refused."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from scenes import BOOT, sketch

import msrf_graph as mg
from msrf_imaging import Scene, detect_edges, link_edges, overlay, read_image, read_outline, trace_drawing
from msrf_patterns import Flip, Gaussian, complete, learn
from msrf_patterns.grey_levels import mean_pyramid

RAMP = np.arange(12 * 16).reshape(12, 16)
DEEP = (RAMP * 300 + 7).astype(np.uint16)
COLOUR = np.dstack([DEEP, DEEP // 2, 65535 - DEEP])
SILHOUETTE = sketch([BOOT + 20 + 20j], fill=True)
NOISE = Gaussian(140, 90, 25)


def save_pnm(path, values, white=65535):
    height, width = values.shape[:2]
    kind = "P5" if values.ndim == 2 else "P6"
    path.write_bytes(f"{kind} {width} {height} {white}\n".encode() + values.astype(">u2").tobytes())


def save_deep_colour_png(path, values):
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, 2, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


@pytest.mark.parametrize(("top", "white"), [(255, 65535), (256, 65535), (256, 1023)])
def test_a_pgm_has_the_white_of_its_header(tmp_path, top, white):
    values = np.append(RAMP.ravel()[:-1], top).reshape(RAMP.shape)
    save_pnm(tmp_path / "a.pgm", values, white)
    assert read_image(tmp_path / "a.pgm") == pytest.approx(values / white, abs=1e-5)


def test_a_float_a_little_past_black_or_white_is_clipped():
    assert read_image(np.array([[-0.01, 0.5, 1.001]])).tolist() == [[0, 0.5, 1]]


@pytest.mark.parametrize("dtype", [float, np.int64, np.int16])
@pytest.mark.parametrize("top", [255, 256])
@pytest.mark.parametrize("read", [read_image, detect_edges, Scene.of, mean_pyramid])
def test_an_unknown_white_is_asked_for_where_it_matters(read, top, dtype):
    with pytest.raises(mg.ModelError, match=f"reach {top}, .* white is 1"):
        read(RAMP.astype(dtype).clip(0, 1) * top)


@pytest.mark.parametrize("read", [detect_edges, Scene.of, mean_pyramid])
def test_twelve_bits_in_sixteen_are_not_taken_for_darkness(read):
    with pytest.raises(mg.ModelError, match="reach only 4,080"):
        read(SILHOUETTE * np.uint16(16))


@pytest.mark.parametrize("white", [1.001, 255.0, 256.0, np.int64(70000), np.uint16(1), np.uint16(4000)])
def test_any_scale_serves_where_only_contrast_matters(white):
    paper = SILHOUETTE > 0
    assert read_outline(paper * white).line == pytest.approx(read_outline(paper).line, abs=1e-3)
    assert np.array_equal(trace_drawing(paper * white)[0], trace_drawing(paper)[0])
    assert np.array_equal(Flip(0.1).gaps(paper * white) < 0, paper)
    assert np.ptp(overlay(paper * white, []).axes[0].images[0].get_array()) > 0.5


@pytest.mark.parametrize("white", [1.001, 256.0, np.uint8(1), np.uint8(100), np.uint16(255)])
def test_dark_edges_on_a_ground_of_any_value(white):
    paper = sketch([BOOT + 20 + 20j]) > 0
    found = Scene.of(paper * white, edges=True).levels[0].chains
    assert np.array_equal(found.points, Scene.of(~paper, edges=True).levels[0].chains.points)


def test_a_noisy_scan_in_the_low_bits_is_traced():
    scan = np.random.default_rng(0).normal(np.where(SILHOUETTE, 3000, 1500), 250).astype(np.uint16)
    assert np.ptp(read_outline(scan).points, axis=0) == pytest.approx(
        np.ptp(read_outline(SILHOUETTE).points, axis=0), abs=2
    )


@pytest.mark.parametrize("top", [255, 256, 9000])
def test_a_float_file_under_gaussian_noise_is_taken_at_its_values(tmp_path, top):
    Image.fromarray(RAMP.astype(np.uint8)).save(tmp_path / "bytes.png")
    values = RAMP.astype(np.float32)
    values[0, 0] = top
    tifffile.imwrite(tmp_path / "floats.tif", values)
    right = ((RAMP - 140) ** 2 - (RAMP - 90) ** 2) / (-2 * 25**2)
    for name in ("bytes.png", "floats.tif"):
        assert NOISE.gaps(tmp_path / name)[1:] == pytest.approx(right[1:], abs=1e-4)


def test_sixteen_bits_under_gaussian_noise(tmp_path):
    save_pnm(tmp_path / "full.pgm", RAMP * 257)
    for noise in (NOISE, Gaussian(140 * 257, 90 * 257, 25 * 257)):
        assert noise.gaps(tmp_path / "full.pgm") == pytest.approx(NOISE.gaps(RAMP), abs=1e-4)
    save_pnm(tmp_path / "low.pgm", RAMP)
    with pytest.raises(mg.FormatError, match=r"low\.pgm: .*another scale.*8 bits"):
        NOISE.gaps(tmp_path / "low.pgm")


@pytest.mark.parametrize(("noise", "top"), [(NOISE, 1), (NOISE, 1.001), (Gaussian(0.6, 0.4, 0.1), 255)])
def test_means_on_another_scale_than_the_image(noise, top):
    with pytest.raises(mg.ModelError, match="another scale"):
        noise.gaps(RAMP / RAMP.max() * top)


@pytest.mark.parametrize(
    ("stored", "options", "right"),
    [
        (65535 - DEEP, {"photometric": "miniswhite"}, DEEP / 65535),
        (65535 - DEEP, {"photometric": "miniswhite", "byteorder": ">"}, DEEP / 65535),
        ((255 - RAMP).astype(np.uint8), {"photometric": "miniswhite"}, RAMP / 255),
        (COLOUR, {"photometric": "rgb", "compression": "zlib", "predictor": True}, COLOUR / 65535),
        (COLOUR // 300, {"photometric": "rgb", "bigtiff": True}, COLOUR // 300 / 65535),
        (np.moveaxis(COLOUR, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}, COLOUR / 65535),
        (np.dstack([COLOUR, 0 * DEEP]), {"photometric": "rgb"}, np.ones(COLOUR.shape)),
        (RAMP / 200, {}, RAMP / 200),
    ],
)
def test_deep_tiffs(tmp_path, stored, options, right):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert read_image(tmp_path / "a.tif") == pytest.approx(right, abs=1e-6)


@pytest.mark.parametrize(
    ("stored", "compression", "right"),
    [
        (RAMP % 3 > 0, "group4", RAMP % 3 > 0),
        (RAMP.astype(np.uint8), "tiff_lzw", RAMP / 255),
        (RAMP.astype(np.uint8), "jpeg", RAMP / 255),
        (DEEP, "tiff_lzw", DEEP / 65535),
        (np.float32(RAMP / 200), "tiff_lzw", RAMP / 200),
    ],
)
def test_compressed_tiffs(tmp_path, stored, compression, right):
    Image.fromarray(stored).save(tmp_path / "a.tif", compression=compression)
    tolerance = 0.03 if compression == "jpeg" else 1e-6
    assert read_image(tmp_path / "a.tif") == pytest.approx(right.astype(float), abs=tolerance)


def test_a_compressed_tiff_in_which_zero_is_white(tmp_path):
    Image.fromarray(65535 - DEEP).save(tmp_path / "a.tif", compression="tiff_lzw")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as tiff:
        tiff.pages[0].tags["PhotometricInterpretation"].overwrite(0)
    assert read_image(tmp_path / "a.tif") == pytest.approx(DEEP / 65535, abs=1e-6)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_as_pillow_turns_it(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RAMP.astype(np.uint8)).save(tmp_path / "a.png", exif=exif)
    tag = [(274, "H", 1, orientation)]
    tifffile.imwrite(tmp_path / "8.tif", RAMP.astype(np.uint8), extratags=tag)
    tifffile.imwrite(tmp_path / "16.tif", RAMP.astype(np.uint16) * 257, extratags=tag)
    right = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.png"))) / 255
    for name in ("a.png", "8.tif", "16.tif"):
        assert read_image(tmp_path / name) == pytest.approx(right, abs=1e-6)


def test_exif_with_a_field_of_the_wrong_type(tmp_path):
    orientation = struct.pack("<HHIHH", 274, 3, 1, 8, 0)
    resolution_as_text = struct.pack("<HHI4s", 283, 2, 4, b"300\0")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    Image.fromarray(RAMP.astype(np.uint8)).save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert read_image(tmp_path / "a.jpg") == pytest.approx(np.rot90(RAMP) / 255, abs=0.02)


@pytest.mark.parametrize(("name", "cause"), [("a.tif", "3 pages"), ("a.gif", "anim"), ("a.png", "anim")])
def test_several_pictures_in_one_file(tmp_path, name, cause):
    first, *others = (Image.fromarray((RAMP + 20 * at).astype(np.uint8)) for at in range(3))
    first.save(tmp_path / name, save_all=True, append_images=others)
    with pytest.raises(mg.FormatError, match=f"{name}: .*{cause}"):
        read_image(tmp_path / name)


def test_a_thumbnail_is_not_a_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(np.zeros((6, 8), np.uint8), subfiletype=1)
        tiff.write(RAMP.astype(np.uint8))
    assert read_image(tmp_path / "a.tif") == pytest.approx(RAMP / 255)


@pytest.mark.parametrize(
    ("stored", "options", "cause"),
    [
        (np.float32(RAMP), {"photometric": "miniswhite"}, "white-is-zero"),
        (np.dstack([DEEP] * 5), {"photometric": "minisblack", "planarconfig": "contig"}, "5 x 16 bits"),
        (np.stack([DEEP] * 5), {"imagej": True, "truncate": True}, "5 pages"),
    ],
)
def test_tiffs_that_are_refused_by_name(tmp_path, stored, options, cause):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    with pytest.raises(mg.FormatError, match=cause):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("save", [save_pnm, save_deep_colour_png])
def test_deep_colour_of_which_only_the_top_bits_can_be_read(tmp_path, save):
    save(tmp_path / "bright", COLOUR)
    assert read_image(tmp_path / "bright") == pytest.approx(COLOUR / 65535, abs=1 / 255)
    save(tmp_path / "low", COLOUR // 300)
    with pytest.raises(mg.FormatError, match="only the low 12 bits"):
        read_image(tmp_path / "low")


def test_deep_tiffs_in_a_compression_that_only_pillow_has(tmp_path, monkeypatch):
    """Neither library writes these with LZW, so deflate stands in for it."""
    monkeypatch.setattr("msrf_imaging.reading.decoding._PLAIN_COMPRESSIONS", set())
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, COLOUR, photometric="rgb", compression="zlib")
    assert read_image(path) == pytest.approx(COLOUR / 65535, abs=1 / 255)
    tifffile.imwrite(path, COLOUR // 300, photometric="rgb", compression="zlib")
    with pytest.raises(mg.FormatError, match="only the low 12 bits"):
        read_image(path)
    tifffile.imwrite(path, np.float32(RAMP / 200), byteorder=">", compression="zlib")
    with pytest.raises(mg.FormatError, match="save it uncompressed"):
        read_image(path)


def test_a_tiff_is_measured_before_it_is_read(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tif", DEEP)
    monkeypatch.setattr("msrf_imaging.reading.samples.MAX_PIXELS", 100)
    with pytest.raises(mg.TooLarge, match="100 pixels"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "use",
    [
        read_image,
        read_outline,
        trace_drawing,
        detect_edges,
        link_edges,
        Scene.of,
        Flip(0.1).gaps,
        NOISE.gaps,
        lambda image: complete(image, SILHOUETTE),
        lambda image: learn([image]),
        lambda image: read_outline(image[:, :2]),
    ],
)
def test_a_mask_is_refused(use):
    with pytest.raises(mg.ModelError, match="masked array"):
        use(np.ma.masked_array(SILHOUETTE, np.tri(*SILHOUETTE.shape)))


def test_a_mask_that_hides_nothing():
    assert np.array_equal(read_image(np.ma.masked_array(SILHOUETTE, False)), read_image(SILHOUETTE))
