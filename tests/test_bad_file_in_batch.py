"""No error in one file ends a batch: the file is named, the rest are done, and the exit is 1."""

import os
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image
from scenes import BOOT, STAR, sketch

from msrf_imaging.batch import Batch
from msrf_imaging.reading import files
from msrf_patterns import PatternModel


@pytest.fixture
def shapes(cli):
    for folder, outline in (("shapes/boots", BOOT), ("shapes/stars", STAR)):
        Path(folder).mkdir(parents=True)
        for name, scale in (("a", 0.3), ("b", 0.35), ("c", 0.4)):
            picture = sketch([outline * scale + 6 + 6j], (64, 64), fill=True)
            Image.fromarray(picture).save(f"{folder}/{name}.png")


@pytest.mark.parametrize(
    ("command", "last_result"),
    [
        ("distances shapes/boots --overlay out", "out/c.png"),
        ("classify shapes shapes/boots --overlay out", "out/c.png"),
        ("detect shapes/stars/c.png shapes/boots --edges --overlay out", "out/c.png"),
        ("group shapes/stars/c.png shapes/boots --edges --overlay out", "out/c.png"),
        ("restore shapes/boots --model solid.npz --sweeps 2 -o out --resume", "out/c.png"),
        ("complete shapes/boots --unknown shapes/stars/a.png --sweeps 2 -o out", "out/c.png"),
        ("learn shapes/boots --levels 1 --steps 2 -o out.npz", "out.npz"),
        ("learn shapes/stars --inputs shapes/boots --levels 1 --steps 2 -o out.npz", "out.npz"),
    ],
)
@pytest.mark.filterwarnings("ignore::msrf_graph.ConvergenceWarning")  # two sweeps
def test_an_error_that_nobody_foresaw(cli, shapes, monkeypatch, command, last_result):
    PatternModel(np.zeros((1, 512)), np.zeros(512)).save("solid.npz")  # the shipped one refuses solid shapes
    decode = files.decode_image
    bad = Path("shapes/boots/b.png").read_bytes()
    monkeypatch.setattr(files, "decode_image", lambda data: {}["surprise"] if data == bad else decode(data))
    code, _, err = cli(command)
    assert code == 1
    assert "b.png: unexpected KeyError: 'surprise'" in err
    assert Path(last_result).exists(), err


def test_learning_leaves_out_the_bad_pairs(cli, shapes):
    Path("shapes/boots/a.png").unlink()
    Image.fromarray(np.zeros((9, 9), np.uint8)).save("shapes/boots/b.png")
    code, _, err = cli("learn shapes/stars --inputs shapes/boots --levels 1 --steps 2 -o some.npz")
    assert code == 1
    assert "a.png, and has 0" in err
    assert "b.png: its shape is (9, 9)" in err
    assert cli("learn shapes/stars/c.png --inputs shapes/boots --levels 1 --steps 2 -o one.npz")[0] == 0
    assert PatternModel.load("some.npz").fingerprint() == PatternModel.load("one.npz").fingerprint()


def test_too_long_a_list_of_points_among_images(cli, shapes, monkeypatch):
    monkeypatch.setattr("msrf_imaging.reading.points.MAX_POINTS", 10)
    Path("shapes/boots/long.csv").write_text("1,2\n" * 500)
    code, out, err = cli("distances shapes/boots")
    assert code == 1
    assert "long.csv: it has more than 10 points" in err
    assert "c.png" in out


def test_a_file_that_kills_its_process(shapes, capsys):
    def work(file):
        if file.path.endswith("b.png"):
            os._exit(1)
        return file.path

    paths = [f"shapes/boots/{name}.png" for name in "abc"]
    with pytest.raises(typer.Exit), Batch(jobs=2, scheduler=None) as batch:
        done = dict(batch.each(work, paths, "Working"))
    assert done == {0: paths[0], 2: paths[2]}
    assert "boots/b.png: it killed each worker" in capsys.readouterr().err
