"""Batches on a local Dask cluster, with one thread a worker: the speed-up, and the overhead a task."""

import os
import time

import numpy as np
from distributed import LocalCluster

from msrf_curve import distances
from msrf_graph import batches


def seconds_of(count: int, shapes: list[np.ndarray]) -> tuple[float, float]:
    cluster = LocalCluster(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, batches.workers(scheduler=cluster.scheduler_address):
        distances(shapes[:70])  # the workers load their kernels
        start = time.perf_counter()
        distances(shapes)
        middle = time.perf_counter()
        list(batches.spread(abs, range(200)))
        return middle - start, (time.perf_counter() - middle) / 200


if __name__ == "__main__":
    os.environ["MSRF_THREADS"] = "1"
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 200)
    blobs = [
        np.exp(1j * angles + rng.normal(0, 0.1, 5) @ np.cos(np.outer(range(2, 7), angles)))
        for _ in range(200)
    ]
    print("| workers | distances of 200 shapes | overhead a task |\n|---|---|---|")
    for workers in (1, 2):
        whole, each = seconds_of(workers, blobs)
        print(f"| {workers} | {whole:.1f} s | {1000 * each:.1f} ms |")
