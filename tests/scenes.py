"""Made-up drawings and photographs."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

BOOT = np.array([0, 40, 40 + 70j, 100 + 85j, 105 + 120j, 5 + 120j, 0])
STAR = np.array([(60 if k % 2 else 26) * np.exp(1j * np.pi * (k % 10) / 5) for k in range(11)]) + 60 + 60j


def sketch(lines, size=(160, 160), width=1, fill=False):
    """Black on white."""
    image = Image.new("L", size, 255)
    for line in lines:
        points = [(point.real, point.imag) for point in line]
        if fill:
            ImageDraw.Draw(image).polygon(points, fill=0)
        else:
            ImageDraw.Draw(image).line(points, fill=0, width=width, joint="curve")
    return np.asarray(image)


def texture(size, rng, grain=0.8):
    noise = ndimage.gaussian_filter(rng.normal(size=(size[1], size[0], 3)), (grain, grain, 2))
    return noise / noise.std()


def photograph(shapes, size=(480, 360), seed=0):
    """Textured shapes over a textured ground with stray blobs."""
    rng = np.random.default_rng(seed)
    image = np.array([0.45, 0.5, 0.4]) + 0.07 * texture(size, rng)
    turn = np.exp(1j * np.linspace(0, 2 * np.pi, 7))
    blobs = [rng.uniform(0, size) @ [1, 1j] + rng.uniform(12, 45, 7) * turn for _ in range(10)]
    for outline, colour in [
        *((blob, rng.uniform(0.3, 0.6, 3)) for blob in blobs),
        *((s, [0.8, 0.55, 0.3]) for s in shapes),
    ]:
        inside = sketch([outline], size, fill=True) == 0
        image[inside] = (colour + 0.05 * texture(size, rng))[inside]
    return (255 * image.clip(0, 1)).astype(np.uint8)


def box(outline):
    return np.array([outline.real.min(), outline.imag.min(), outline.real.max(), outline.imag.max()])


def distance_to(outline, points):
    """From complex points to a polygon's sides."""
    dense = np.concatenate(np.linspace(outline[:-1], outline[1:], 400))
    return np.abs(np.asarray(points)[:, None] - dense).min(axis=1)
