"""Tools for compiled inner loops. Public: plugins write their kernels with them too.

A kernel is serial, cached on disk and releases the GIL; `in_parallel` spreads calls over threads.
"""

from msrf_graph.kernels.arithmetic import exp, log, total, uniform
from msrf_graph.kernels.blas import one_blas_thread
from msrf_graph.kernels.callbacks import callback
from msrf_graph.kernels.compiling import inline, kernel, loop
from msrf_graph.kernels.threads import checkpoint, in_parallel, thread_count

__all__ = [
    "callback",
    "checkpoint",
    "exp",
    "in_parallel",
    "inline",
    "kernel",
    "log",
    "loop",
    "one_blas_thread",
    "thread_count",
    "total",
    "uniform",
]
