import os

import numba
import numpy as np
import pytest

from msrf_graph.kernels import exp, in_parallel, log, uniform


@numba.njit
def apply(values):
    return [exp(-value) for value in values], [log(value) for value in values]


@pytest.mark.parametrize(("dtype", "largest"), [(np.float32, 80), (np.float64, 700)])
def test_exp_and_log_are_accurate(dtype, largest):
    values = np.concatenate([[0, 1], np.geomspace(1e-30, largest, 5000)]).astype(dtype)
    exps, logs = apply(values)
    np.testing.assert_allclose(exps, np.exp(-values.astype(float)), rtol=4 * np.finfo(dtype).eps)
    np.testing.assert_allclose(logs[1:], np.log(values[1:].astype(float)), rtol=4 * np.finfo(dtype).eps)
    assert logs[0] == -np.inf
    assert apply(np.array([np.inf, 1000], dtype))[0] == [0, 0]


def test_uniform_is_splitmix64():
    first = numba.njit(lambda position: uniform(position))(1)
    assert first == (0xE220A8397B1DCDAF >> 11) / 2**53


def test_in_parallel_keeps_order_nests_and_raises():
    assert in_parallel(lambda a: in_parallel(lambda b: a * b, range(3)), range(3)) == [
        [0, 0, 0],
        [0, 1, 2],
        [0, 2, 4],
    ]
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda a: 1 / a, [1, 0])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_in_parallel_after_a_fork():
    import multiprocessing

    in_parallel(abs, [1, 2])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(in_parallel, (abs, [-1, -2])).get(60) == [1, 2]
