"""The junction tree's minimum for many small curves at once, whose points choose candidates freely."""

import numpy as np

from msrf_curve.tree import Tree
from msrf_curve.triangle import capped_distance, eliminate, unit_vector
from msrf_graph.kernels import kernel


@kernel
def minimise(
    tree: Tree,
    closed: bool,
    parts: np.ndarray,
    shapes: np.ndarray,
    weights: np.ndarray,
    cap: float,
    points: np.ndarray,
    costs: np.ndarray,
    states: np.ndarray,
) -> None:
    """As `ordered.minimise`, with `points` (B, n, K), and their `parts_of` (B, T, 3, 4, K)."""
    n, count, sides = costs.shape[1], costs.shape[2], tree.sides
    messages, nothing = np.empty((n + len(sides), count, count)), np.empty((0, 0, 0))
    for curve in range(len(states)):
        for side in range(len(messages)):  # a step carries the costs of its start
            for a in range(count):
                messages[side, a, :] = costs[curve, side, a] if side < n else 0.0
        for t in tree.order:
            left, right, result = messages[sides[t, 0]], messages[sides[t, 1]], messages[n + t]
            shape, weight, lowest = shapes[curve, t], weights[curve, t], np.bool_(True)
            eliminate(
                parts[curve, t], shape, weight, cap, lowest, left, right, nothing, result, np.int64(0), count
            )
        least, chosen, z = np.inf, states[curve], points[curve]
        chosen[:] = 0
        for a in range(count):
            for b in range(count):
                back = messages[tree.top[-1], b, a] if closed else costs[curve, n - 1, b]
                if messages[tree.top[0], a, b] + back < least:
                    least, chosen[0], chosen[n // 2 if closed else n - 1] = (
                        messages[tree.top[0], a, b] + back,
                        a,
                        b,
                    )
        for t in range(len(sides)):
            s, m, e = tree.triangles[t, 0], tree.triangles[t, 1], tree.triangles[t, 2] % n
            least, base = np.inf, z[e, chosen[e]] - z[s, chosen[s]]
            wanted = shapes[curve, t, 0], shapes[curve, t, 1], shapes[curve, t, 2]
            for b in range(count):
                arm = z[m, b] - z[s, chosen[s]]
                found = unit_vector(arm.real, arm.imag, base.real, base.imag)
                cost = messages[sides[t, 0], chosen[s], b] + messages[sides[t, 1], b, chosen[e]]
                cost += weights[curve, t] * capped_distance(found, wanted, cap)
                if cost < least:
                    least, chosen[m] = cost, b
