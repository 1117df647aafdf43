"""The junction tree's minimum for a curve whose points keep the order of their candidates.

The message over a span's two ends (s, e) is indexed by (e - s, s). Only a narrow band of e - s is
allowed, and every loop runs along s. A triangle's shape is found once for all spans of one length.
"""

import numpy as np

from msrf_curve.tree import Tree
from msrf_curve.triangle import capped_distance, unit_vector
from msrf_graph.kernels import kernel, loop


@loop
def _shapes(x: np.ndarray, y: np.ndarray, a: int, d: int, out: np.ndarray) -> None:
    """out (4, K): for each s, the `unit_vector` of the candidates (s, s + a, s + d)."""
    mx, my, ex, ey, u, v, w, void = x[a:], y[a:], x[d:], y[d:], out[0], out[1], out[2], out[3]
    for s in range(len(u)):
        u[s], v[s], w[s], void[s] = unit_vector(mx[s] - x[s], my[s] - y[s], ex[s] - x[s], ey[s] - y[s])


@loop
def _improve(
    found: np.ndarray,
    shape: np.ndarray,
    weight: float,
    cap: float,
    extra: float,
    left: np.ndarray,
    right: np.ndarray,
    best: np.ndarray,
) -> None:
    u, v, w, void, wanted = found[0], found[1], found[2], found[3], (shape[0], shape[1], shape[2])
    for s in range(len(u)):
        cost = weight * capped_distance((u[s], v[s], w[s], void[s]), wanted, cap) + extra + left[s] + right[s]
        best[s] = cost if cost < best[s] else best[s]


@kernel
def minimise(
    tree: Tree,
    closed: bool,
    spans: np.ndarray,
    shapes: np.ndarray,
    weights: np.ndarray,
    cap: float,
    points: np.ndarray,
    costs: np.ndarray,
    states: np.ndarray,
) -> None:
    """Write the best `states` (B, n) of B curves, given `costs` (B, n, K) and complex `points` (B, K).

    `spans[length, d]` is the cost of a span of that many template steps whose ends are d candidates apart.
    `shapes` (B, T, 3) and `weights` (B, T) follow the tree's triangles.
    """
    n, count, ends, sides = costs.shape[1], costs.shape[2], tree.triangles, tree.sides
    low, high = np.zeros(len(spans), np.int64), np.zeros(len(spans), np.int64)
    for length in range(len(spans)):
        for d in range(count):
            if spans[length, d] < np.inf:
                low[length], high[length] = low[length] if high[length] else d, d + 1
    # Side i has its message for d in rows[first[i] + d * stride[i]]. That of a step is its start's costs.
    first, stride, total = np.arange(len(ends) + n), np.zeros(len(ends) + n, np.int64), n
    for t in range(len(ends)):
        length = ends[t, 2] - ends[t, 0]
        first[n + t], stride[n + t] = total - low[length], 1
        total += high[length] - low[length]
    rows, found = np.empty((total, 2 * count)), np.empty((4, count))
    x, y, chosen = np.empty(2 * count), np.empty(2 * count), np.empty(n + 1, np.int64)

    for curve in range(len(states)):
        for s in range(2 * count):
            x[s], y[s] = points[curve, s % count].real, points[curve, s % count].imag
        for i in range(n):
            _repeat(costs[curve, i], closed, rows[i])
        for group in range(len(tree.groups) - 1):
            members = tree.order[tree.groups[group] : tree.groups[group + 1]]
            s, m, e = ends[members[0], 0], ends[members[0], 1], ends[members[0], 2]
            for d in range(low[e - s], high[e - s]):
                for t in members:
                    rows[first[n + t] + d, :count] = np.inf
                for a in range(max(low[m - s], d - high[e - m] + 1), min(high[m - s], d - low[e - m] + 1)):
                    _shapes(x, y, a, d, found)
                    extra = spans[m - s, a] + spans[e - m, d - a]
                    for t in members:
                        left = rows[first[sides[t, 0]] + a * stride[sides[t, 0]]]
                        right = rows[first[sides[t, 1]] + (d - a) * stride[sides[t, 1]], a:]
                        best = rows[first[n + t] + d]
                        _improve(found, shapes[curve, t], weights[curve, t], cap, extra, left, right, best)
                for t in members:
                    _repeat(rows[first[n + t] + d, :count], closed, rows[first[n + t] + d])

        least, m, top = np.inf, n // 2 if closed else n - 1, tree.top
        chosen[:] = 0
        for d in range(max(low[m], closed), high[m]):  # a closed curve has a second side, which leads back
            left = rows[first[top[0]] + d * stride[top[0]]]
            extra, right = spans[m, d], rows[n - 1, d:]
            if closed:
                extra += spans[n - m, count - d]
                if extra == np.inf:
                    continue
                right = rows[first[top[1]] + (count - d) * stride[top[1]], d:]
            for s in range(count):
                if extra + left[s] + right[s] < least:
                    least, chosen[0], chosen[m], chosen[n] = extra + left[s] + right[s], s, s + d, s + count
        for t in range(len(ends) if least < np.inf else 0):
            s, m, e = ends[t, 0], ends[t, 1], ends[t, 2]
            at, d, lowest = chosen[s] % count, chosen[e] - chosen[s], np.inf
            wanted = shapes[curve, t, 0], shapes[curve, t, 1], shapes[curve, t, 2]
            for a in range(max(low[m - s], d - high[e - m] + 1), min(high[m - s], d - low[e - m] + 1)):
                shape = unit_vector(
                    x[at + a] - x[at], y[at + a] - y[at], x[at + d] - x[at], y[at + d] - y[at]
                )
                cost = weights[curve, t] * capped_distance(shape, wanted, cap)
                cost += spans[m - s, a] + rows[first[sides[t, 0]] + a * stride[sides[t, 0]], at]
                cost += spans[e - m, d - a] + rows[first[sides[t, 1]] + (d - a) * stride[sides[t, 1]], at + a]
                if cost < lowest:
                    lowest, chosen[m] = cost, chosen[s] + a
        for i in range(n):
            states[curve, i] = chosen[i] % count


@loop
def _repeat(values: np.ndarray, closed: bool, row: np.ndarray) -> None:
    """The values, and after them what lies past the last candidate: the same again, or nothing."""
    after = row[len(values) :]
    for s in range(len(values)):
        after[s] = values[s] if closed else np.inf
    if values.ctypes.data != row.ctypes.data:
        for s in range(len(values)):
            row[s] = values[s]
