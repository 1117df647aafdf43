"""Kernels that run as Python, until it pays to compile them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import first_queries
import networkx as nx
import numba
import numpy as np
import pytest

import msrf_graph as mg
from msrf_graph import simd
from msrf_graph.kernels import inline, interpreting, kernel
from msrf_graph.kernels.allowance import Allowance
from msrf_graph.kernels.arguments import call_on_copies
from msrf_graph.kernels.interpreting import interpretable


def interpretable_kernels():
    sources = [path.read_text("utf-8") for path in Path(mg.__file__).parent.rglob("*.py")]
    return re.findall(r"^@interpretable\n@\w+\ndef (\w+)", "".join(sources), re.MULTILINE)


def test_a_first_run_compiles_only_arithmetic_and_gives_the_same_bits(tmp_path):
    environment = {**os.environ, "MSRF_INTERPRET": "1000", "NUMBA_CACHE_DIR": str(tmp_path)}
    run = json.loads(subprocess.check_output([sys.executable, first_queries.__file__], env=environment))
    assert run["interpreted"] == sorted(interpretable_kernels())
    assert run["compiled"] == ["_compiled_multiply_add", "_exp_or_log"]
    assert run["answers"] == list(map(first_queries.described, first_queries.answers()))


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Starts again as a new process would, on a machine whose cache began empty. Gives a small kernel."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def start(seconds="1000"):
        monkeypatch.setenv("MSRF_INTERPRET", seconds)
        monkeypatch.setattr(interpreting, "_allowance", Allowance())
        return interpretable(kernel(count_and_square))

    return start


@inline
def square(x):
    return x * x


def count_and_square(calls, numbers):
    calls[0] += 1
    return square(numbers[0])


def call(small, number=3, size=1, dtype=np.int32):
    """Whether it was interpreted."""
    calls = np.zeros(1, np.int64)
    result = small(calls, np.full(size, number, dtype))
    assert (calls[0], result) == (1, number**2)
    assert not isinstance(result, np.generic)
    return not small.signatures


def test_a_kernel_in_the_cache_is_not_interpreted(new_process):
    assert call(new_process())
    assert not call(new_process("0"))
    assert not call(new_process())


def test_a_call_that_overflows_is_dropped_and_compiled(new_process):
    assert not call(new_process(), number=100_000)


def test_a_call_that_takes_too_long_is_dropped_and_compiled(new_process, monkeypatch):
    monkeypatch.setattr(interpreting, "_SHARE_OF_A_CALL", -1)
    assert not call(new_process())


def test_single_precision_is_compiled(new_process):
    assert not call(new_process(), dtype=np.float32)


def test_a_large_call_ends_the_interpreting_of_its_process(new_process):
    assert not call(new_process(), size=1_000_000, dtype=np.int64)
    assert not call(interpretable(kernel(count_and_square)))


def test_the_time_spent_adds_up_over_runs(new_process):
    small = new_process("1")
    interpreting._allowance.spend(0.6)
    assert call(small)
    small = new_process("1")
    interpreting._allowance.spend(0.6)
    assert not call(small)


def test_the_allowance_also_ends_with_nowhere_to_write(new_process, monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    small = new_process("1")
    assert call(small)
    interpreting._allowance.spend(1)
    assert not call(small)


def test_arguments_that_overlap_are_compiled(new_process):
    small = new_process()
    shared = np.array([2])
    assert small(shared, shared) == 9
    assert not small.signatures
    assert small(shared, shared[:]) == 16


def test_what_another_thread_writes_meanwhile_is_kept():
    shared = np.zeros(3)

    def write(own):
        own[0] = -0.0
        shared[1] = 5.0

    call_on_copies(write, (shared,))
    assert str(shared.tolist()) == "[-0.0, 5.0, 0.0]"


@pytest.mark.parametrize(
    "timed", [lambda g: mg.compare(g, backends="enumerate"), lambda g: mg.marginals(g, mg.Auto(seconds=5))]
)
def test_what_is_timed_is_compiled(timed, monkeypatch):
    allowance = Allowance()
    allowance.seconds = 0  # so that our kernels are read from the usual cache
    monkeypatch.setattr(interpreting, "_allowance", allowance)
    graph = nx.Graph()
    graph.add_node("a", states=2)
    timed(graph)
    allowance.seconds = np.inf
    assert not allowance.is_left


def test_a_bad_setting_is_named(new_process):
    with pytest.raises(mg.ModelError, match=r"MSRF_INTERPRET.*'soon'"):
        call(new_process("soon"))


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_vectors_mean_the_same_in_python(real):
    def mix(numbers, out):
        first = simd.load(numbers, 1)
        second = simd.minimum(simd.load(numbers, 20), simd.splat(numbers, 0.1))
        simd.store(out, 2, first / second)
        return simd.summed(first), simd.least(second - first)

    numbers = np.random.default_rng(0).normal(size=40).astype(real)
    numbers[21] = np.nan
    outs = np.zeros((2, 20), real)
    assert mix(numbers, outs[0]) == kernel(mix)(numbers, outs[1])
    assert np.array_equal(*outs)
