import os
import warnings

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

import msrf_graph as mg
from msrf_graph.cli import main

os.environ["MSRF_INTERPRET"] = "0"  # the tests are of compiled kernels, but for those of interpreting
matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def unconverged_is_fine():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mg.ConvergenceWarning)
        yield


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs `msrf` in an empty folder. Gives the exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        code = main(words[0].split() if len(words) == 1 else list(map(str, words)))
        out, err = capsys.readouterr()
        return code, out, "".join(line for line in err.splitlines(True) if "compiling kernels" not in line)

    return run
