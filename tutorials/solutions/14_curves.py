# %% [markdown]
# # Solutions to 14. Curves
#
# We need the lesson's two functions on triangles.

# %%
import networkx as nx
import numpy as np
from scipy.special import logsumexp
from skimage import data

import msrf_graph as mg
from msrf_curve import MultiscaleCurve, deform, distances, read_outline, triangles

rng = np.random.default_rng(0)


def bookstein(s, m, e):
    return (m - (s + e) / 2) / (e - s)


def distance(s, m, e, w):
    height = m - (s + e) / 2
    base = e - s
    above = 0.75 * np.abs(height - w * base) ** 2
    below = (0.75 * np.abs(base) ** 2 + np.abs(height) ** 2) * (0.75 + np.abs(w) ** 2)
    return np.divide(above, below, out=np.ones_like(above), where=below > 0)


# %% [markdown]
# ## Exercise 1
#
# *How far is an equilateral triangle from its mirror image, and from three evenly spaced points on a line?*
#
# On a base from $-1/2$ to $1/2$ the apex is at $z = i \sqrt{3} / 2$, so $\lvert z \rvert^2 = 3/4$. The mirror
# image has $\bar{z} = -z$, and the points on a line have $w = 0$. Hence
#
# $$
# d(z, -z) = \frac{\frac{3}{4} \cdot 3}{\frac{3}{2} \cdot \frac{3}{2}} = 1, \qquad
# d(\pm z, 0) = \frac{\frac{3}{4} \cdot \frac{3}{4}}{\frac{3}{2} \cdot \frac{3}{4}} = \frac{1}{2}.
# $$
#
# The two are as far apart as triangles can be, because the corners have names, and no turn makes a clockwise
# triangle anticlockwise. In fact the shapes of triangles form a sphere. These two are its poles, and the flat
# triangles are its equator.

# %%
apex = 1j * np.sqrt(3) / 2
to_mirror = distance(-0.5, apex, 0.5, -apex)
to_line = distance(-0.5, apex, 0.5, 0)
print(f"to the mirror image {to_mirror:.3f}, to the line {to_line:.3f}")
assert np.allclose([to_mirror, to_line], [1, 0.5])

# %% [markdown]
# ## Exercise 2
#
# *How does the drift change from 64 to 256 points, at the same local deformation?*
#
# The chain drifts as $\sigma \sqrt{n}$, so four times the points should about double its drift. The formula
# was for a straight line, so on a horse we expect only rough agreement.
#
# The multiscale model goes the other way. A triangle's cost is weighted by the length that it spans, so the
# noise in its $z$ has a variance in proportion to one over its number of steps. We hold the noise of the
# smallest triangles fixed. The largest now span four times as many steps, so their noise is halved, and it
# is they that move the curve most.

# %%
horse = read_outline(data.horse())
ratios = {}
for model in ("markov-2", "multiscale"):
    coarse, fine = (deform(horse, 100, model=model, amount=0.02, points=n, rng=0).drift for n in (64, 256))
    ratios[model] = fine / coarse
    print(f"{model}: {coarse:.3f} becomes {fine:.3f}, which is {ratios[model]:.2f} times as much")
assert 1.5 < ratios["markov-2"] < 2.5
assert ratios["multiscale"] < 0.75

# %% [markdown]
# ## Exercise 3
#
# *Change the recursion so that it gives $\ln Z$.*
#
# Elimination needs only that a sum of costs can be split, so we may sum weights where we minimised costs. Let
# $e^{-V_{se}}$ be the total weight of all ways to fill in the stretch, given its ends. Then
#
# $$
# V_{se}(x_s, x_e) = -\ln \sum_{x_m} e^{-c_{sme}(x_s, x_m, x_e) - V_{sm}(x_s, x_m) - V_{me}(x_m, x_e)}.
# $$
#
# An open curve is one stretch, and $Z$ is the sum of $e^{-V}$ over both its ends.

# %%
n, K = 9, 12
template = rng.normal(size=n) + 1j * rng.normal(size=n)
y = rng.normal(size=K) + 1j * rng.normal(size=K)
steps = np.abs(np.diff(template))


def V(s, e):
    if e - s == 1:
        return np.zeros((K, K))
    m = (s + e) // 2
    d = distance(y[:, None, None], y[:, None], y, bookstein(*template[[s, m, e]]))
    costs = 100 * steps[s:e].sum() / steps.sum() * np.minimum(d, 0.25)
    return -logsumexp(-(costs + V(s, m)[:, :, None] + V(m, e)[None, :, :]), axis=1)


graph = nx.Graph()
graph.add_nodes_from(range(n), states=K)
mg.add_factor(graph, MultiscaleCurve(np.c_[template.real, template.imag], np.c_[y.real, y.imag]), range(n))
ours = logsumexp(-V(0, n - 1))
theirs = mg.log_partition(graph)
print(f"ln Z: {ours:.4f} by numpy, {theirs:.4f} by the library")
assert np.isclose(ours, theirs, atol=1e-4)

# %% [markdown]
# ## Exercise 4
#
# *Label flowers of 3, 4 and 5 petals by their nearest neighbours.*
#
# A flower is a circle whose radius goes up and down once for each petal. We vary the depth of the petals,
# turn each flower at random, and deform it. A shape's nearest neighbour is itself, so we rule out the
# diagonal: each flower is then labelled by the others alone, which is a fair test.

# %%
angles = np.linspace(0, 2 * np.pi, 200)


def flower(petals):
    radii = 1 + rng.uniform(0.15, 0.3) * np.cos(petals * angles)
    return deform(radii * np.exp(1j * (angles + rng.uniform(0, 6))), 1, amount=0.03, rng=rng).curves[0]


labels = np.repeat([3, 4, 5], 3)
matrix = distances([flower(petals) for petals in labels])
guesses = labels[np.where(np.eye(len(labels)), np.inf, matrix).argmin(axis=1)]
print("petals: ", labels)
print("guesses:", guesses)
assert (guesses == labels).all()

# %% [markdown]
# ## Exercise 5
#
# *What do factors between consecutive points do to the tree-width? And one between points 4 and 20?*
#
# Two consecutive points are already a side of a smallest triangle. Their factor adds no edge to the graph,
# and the tree-width stays 2. In the recursion it simply takes the place of the 0 for a single step.
#
# Points 4 and 20 lie in different halves, which until now met only in points 0 and 16. The triangles already
# have $2n - 3$ edges, and no graph of tree-width 2 has more: each variable that is eliminated takes at most 2
# edges with it, and the last two share 1. So any new edge raises the tree-width. It becomes 3, and no more,
# since carrying $x_4$ along in every table would do. The time grows from $K^3$ to $K^4$.

# %%
ring = nx.Graph()
ring.add_nodes_from(range(32), states=3)
for triangle in (triangles(32, closed=True) % 32).tolist():
    mg.add_factor(ring, mg.Table(rng.random((3, 3, 3))), triangle)

for pairs, expected in (([(i, (i + 1) % 32) for i in range(32)], 2), ([(4, 20)], 3)):
    graph = ring.copy()
    graph.add_edges_from(pairs, factor=mg.Potts(1.0))
    print(f"with {len(pairs)} more: tree-width {mg.plan(graph).treewidth}")
    assert mg.plan(graph).treewidth == expected
