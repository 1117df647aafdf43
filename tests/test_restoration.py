from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scenes import BOOT, STAR, sketch
from scipy import ndimage
from sklearn.metrics import average_precision_score

import msrf_graph as mg
from msrf_patterns import Flip, Gaussian, PatternModel, complete, dream, learn, restore
from msrf_patterns.training import Training

TRUTH = sketch([BOOT * 0.7 + 12 + 6j], (97, 101)) == 0


def precision(estimate, truth=TRUTH):
    return average_precision_score(truth.ravel(), np.ravel(estimate))


def blobs(count):
    rng = np.random.default_rng(count)
    return [
        sketch([(STAR - 60 - 60j) * 0.3 * np.exp(6j * rng.random()) + 24 + 24j], (48, 48), fill=True) == 0
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("noise", "least"), [(Flip(0.2), 0.75), (Flip(0.05), 0.95), (Gaussian(150, 100, 30), 0.8)]
)
def test_the_shipped_model_restores(noise, least):
    estimate = restore(noise.corrupt(TRUTH, np.random.default_rng(0)), noise, sweeps=500)
    assert precision(estimate) > least
    assert (estimate.backend, estimate.exact) == ("gibbs", False)


def test_the_best_image_and_tiles(monkeypatch):
    monkeypatch.setattr("msrf_patterns.restoration._TILE", 40)
    monkeypatch.setattr("msrf_patterns.restoration._MARGIN", 16)
    best = restore(Flip(0.1).corrupt(TRUTH, np.random.default_rng(0)), Flip(0.1), best=True, sweeps=200).image
    assert best.dtype == bool
    assert (best != TRUTH).sum() < 0.3 * TRUTH.sum()


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (5, 3)])
def test_tiny_images_agree_with_enumeration(shape):
    noisy = np.ones(shape, bool)
    found, exact = (restore(noisy, Flip(0.1), backend=name) for name in ("gibbs", "enumerate"))
    assert exact.exact
    assert np.abs(found.image - exact.image).max() < 0.06
    without_prior = 0.9  # a pixel that looks on was not flipped
    assert np.abs(exact.image - without_prior).max() > 0.09


def test_completion_bridges_a_gap():
    line, unknown = np.zeros((2, 31, 50), bool)
    line[15], unknown[5:26, 20:30] = True, True
    field = complete(np.where(unknown, 0.5, line), unknown, sweeps=500).image
    assert np.array_equal(field[~unknown], line[~unknown])
    assert field[13:18, 25].sum() > 0.7
    assert field[5:9, 25].sum() < 0.2
    with pytest.raises(mg.ModelError, match="mask"):
        complete(line, unknown[1:])


def test_dreams_are_thin_lines():
    dreams = dream((96, 96), 2, rng=0)
    assert 0.003 < dreams.mean() < 0.06
    neighbours = ndimage.convolve(dreams.astype(int), np.ones((1, 3, 3), int), mode="constant")[dreams] - 1
    assert np.mean((neighbours == 2) | (neighbours == 3)) > 0.7  # a speck has fewer, and a blob has more


@pytest.mark.filterwarnings("error::msrf_graph.ConvergenceWarning")
@pytest.mark.parametrize("n", [1, 2])
def test_dreams_are_not_judged_as_marginals(n):
    dreams = dream((192, 192), n, rng=0)  # a smaller one is often blank
    assert dreams.shape == (n, 192, 192)
    assert 0.003 < dreams.mean() < 0.06


def test_learning_from_pairs():
    noise, rng, maps = Gaussian(0.6, 0.4, 0.15), np.random.default_rng(0), blobs(16)
    model = learn(maps, 2, inputs=[noise.corrupt(x, rng).clip(0, 1) for x in maps], steps=80)
    noisy = noise.corrupt(truth := blobs(1)[0], rng).clip(0, 1)
    assert precision(restore(noisy, model=model, sweeps=100), truth) > 0.95 > precision(-noisy, truth)


def test_commands_and_an_interrupted_run(cli, monkeypatch):
    Path("maps").mkdir()
    for index, blob in enumerate(blobs(5)):
        Image.fromarray(blob).save(f"maps/{index}.png")
    command, step = "learn maps --levels 2 --flip 0.2 --steps 30 -o ", mg.Learner.step
    assert cli(command + "whole.npz --plot patterns.png")[0] == 0

    def interrupted(learner):
        if learner.taken == 15:
            raise KeyboardInterrupt
        step(learner)

    monkeypatch.setattr(mg.Learner, "step", interrupted)
    assert cli(command + "resumed.npz")[0] == 130
    monkeypatch.setattr(mg.Learner, "step", lambda learner: step(learner) if learner.taken >= 15 else 1 / 0)
    assert "other maps or settings" in cli(command + "resumed.npz --resume --seed 1")[2]
    assert cli(command + "resumed.npz --resume")[0] == 0
    assert np.array_equal(*(PatternModel.load(f"{name}.npz").costs for name in ("whole", "resumed")))

    Image.fromarray(Flip(0.2).corrupt(truth := blobs(1)[0], np.random.default_rng(0))).save("noisy.png")
    Image.fromarray(np.arange(256, dtype=np.uint8).reshape(16, 16)).save("grey.png")
    code, _, err = cli("restore grey.png noisy.png --flip 0.2 --model whole.npz --sweeps 100 -o out")
    assert (code, "grey.png: it must be black and white" in err, "approximate" in err) == (1, True, True)
    posterior = np.asarray(Image.open("out/noisy.png"))
    assert posterior.max() == pytest.approx(65535, rel=0.01)  # 16 bits, whatever type Pillow gives them
    assert precision(posterior, truth) > 0.95
    assert "is an input" in cli("restore noisy.png --flip 0.2 -o .")[2]
    assert cli("complete noisy.png --unknown maps/0.png --sweeps 10 -o filled")[0] == 0
    known = ~blobs(5)[0]
    filled = np.asarray(Image.open("filled/noisy.png"))
    assert np.array_equal(filled[known], 65535 * np.asarray(Image.open("noisy.png"))[known])
    assert cli("dream --size 32 --sweeps 20 -o dream.png")[0] == 0


def test_model_files(tmp_path):
    path = tmp_path / "model.npz"
    PatternModel.shipped("prior").save(path)
    data, arrays = path.read_bytes(), dict(np.load(path))
    assert arrays["version"] == 1
    for changes, cause in [
        ({"version": 3}, "version 3.*upgrade"),
        ({"costs": np.zeros((2, 5))}, "damaged"),
        ({"costs": np.full((1, 512), np.nan)}, "damaged"),
        ({"costs": np.array([{}], object)}, "damaged"),
        ({"kind": "other"}, "not a pattern model"),
    ]:
        np.savez(path, **arrays | changes)
        with pytest.raises(mg.FormatError, match=cause):
            PatternModel.load(path)
    for damaged in (b"", data[:-30], data[:300] + bytes(50) + data[350:]):
        path.write_bytes(damaged)
        with pytest.raises(mg.FormatError, match="damaged"):
            PatternModel.load(path)


def test_nothing_to_learn():
    with pytest.raises(mg.ModelError, match="nothing to learn"):
        Training([np.zeros((9, 9))], 2, (), None, 5, 0)
