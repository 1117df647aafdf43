"""The files of `msrf learn --inputs` and `--probabilities`: their names, their contents, and the commands."""

from pathlib import Path

import numpy as np
import pytest
from curve_scenes import detector_output, scene
from PIL import Image

import msrf_graph as mg
from msrf_imaging import read_image
from msrf_patterns import PatternModel
from msrf_patterns.photographs.pairing import partners
from msrf_patterns.photographs.reading import read_labels, read_probabilities
from msrf_patterns.photographs.scores import score

QUICK = "--levels 1 --steps 10"


@pytest.mark.parametrize(
    ("names", "others", "expected"),
    [
        ("21_manual1", "21_training", ["21_training"]),
        ("1_gt 11_gt", "11 1 111", ["1", "11"]),
        ("mask_001 mask_002", "IMG_2 IMG_1", ["IMG_1", "IMG_2"]),
        ("oak_label elm_label", "elm oak", ["oak", "elm"]),
        ("01_L_gt 01_R_gt", "01_R 01_L", ["01_L", "01_R"]),
        ("21_manual1 22_manual1", "22_training 23_training", ["", "22_training"]),
        ("21_manual1", "22_training", [""]),
    ],
)
def test_names_pair_up(names, others, expected):
    assert [" ".join(own) for own in partners(names.split(), others.split())] == expected


@pytest.mark.parametrize(
    "labels",
    [
        np.array([[0, 255, 128]], np.uint8),
        np.array([[0, 1, np.nan]]),
        np.ma.array([[False, True, True]], mask=[[0, 0, 1]]),
        np.array([[[0, 0, 0, 255], [255, 0, 0, 255], [255, 255, 255, 0]]], np.uint8),
    ],
    ids=["grey", "nan", "masked", "red and transparent"],
)
def test_partial_labels(labels):
    assert read_labels(labels).tolist() == [[False, True, None]]


def test_zeros_and_ones_are_labels_and_class_numbers_are_not():
    assert read_labels(np.array([[0, 1]], np.uint8)).tolist() == [[False, True]]
    with pytest.raises(mg.ModelError, match="run 0, 1, 2"):
        read_labels(np.array([[0, 1, 2]], np.uint8))


def test_probabilities_in_each_format(tmp_path):
    given = np.array([[0, 0.2, 1], [0.4, 0.6, 0.8]])
    np.save(tmp_path / "batch.npy", np.asfortranarray(given[None, None]))
    Image.fromarray(np.round(255 * given).astype(np.uint8)).save(tmp_path / "8.png")
    Image.fromarray(np.round(65535 * given).astype(np.uint16)).save(tmp_path / "16.png")
    for name in ("batch.npy", "8.png", "16.png"):
        assert read_probabilities(tmp_path / name) == pytest.approx(given)


def test_a_pickle_is_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    with pytest.raises(mg.FormatError, match="not an array of numbers"):
        read_probabilities(tmp_path / "objects.npy")


@pytest.fixture
def folders(cli):
    """Two labelled examples, and a third image without labels."""
    for folder in ("labels", "photos", "found"):
        Path(folder).mkdir()
    for number in (21, 22, 23):
        photograph, on = scene(number)
        Image.fromarray((255 * photograph).astype(np.uint8)).save(f"photos/{number}_training.tif")
        np.save(f"found/{number}.npy", detector_output(on, number))
        if number != 23:
            Image.fromarray(on).save(f"labels/{number}_manual1.gif")


def f1_of(path):
    return score([read_image(path) > 0.5], [scene(23)[1]]).f1


def test_from_photographs(cli, folders):
    Image.fromarray(np.tri(64, k=30, dtype=bool)).save("view.png")
    code, _, err = cli(f"learn labels --inputs photos --masks view.png {QUICK} -o m.npz --plot patterns.png")
    assert code == 0
    assert "learned from 2 labelled photographs; held-out F1 0." in err
    assert Path("patterns.png").exists()
    assert not Path("m.npz.partial").exists()
    assert cli("restore photos --model m.npz -o out")[0] == 0
    assert f1_of("out/23_training.png") > 0.8

    code, _, err = cli("restore found --probabilities --model m.npz -o out")
    assert code == 2
    assert "needs a --model from `msrf learn --probabilities`" in err


def test_from_probabilities(cli, folders):
    assert cli(f"learn labels --probabilities found {QUICK} -o m.npz")[0] == 0
    Path("found/21.npy").write_bytes(b"damaged")
    code, _, err = cli("restore found --probabilities --model m.npz -o out")
    assert code == 1
    assert "21.npy: it is damaged" in err
    assert f1_of("out/23.png") > 0.8

    code, _, err = cli("restore photos --model m.npz -o out")
    assert code == 2
    assert "not photographs" in err


def test_an_ambiguous_name_is_named_and_left_out(cli, folders):
    np.save("found/021.npy", np.zeros((64, 64)))
    code, _, err = cli(f"learn labels --probabilities found {QUICK} -o m.npz")
    assert code == 1
    assert "21_manual1.gif, and has 2" in err
    assert PatternModel.load("m.npz").about.startswith("learned from 1 ")


def test_an_interrupted_run_resumes(cli, folders, monkeypatch):
    def interrupt(learner):
        raise KeyboardInterrupt

    command = f"learn labels --probabilities found {QUICK} -o"
    assert cli(f"{command} whole.npz")[0] == 0
    with monkeypatch.context() as patch:
        patch.setattr(mg.Learner, "step", interrupt)
        assert cli(f"{command} m.npz")[0] == 130
    code, _, err = cli(f"{command} m.npz --resume --seed 1")
    assert code == 2
    assert "other images or settings" in err
    assert cli(f"{command} m.npz --resume")[0] == 0
    assert PatternModel.load("m.npz").fingerprint() == PatternModel.load("whole.npz").fingerprint()
