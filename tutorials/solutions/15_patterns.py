# %% [markdown]
# # Solutions to 15. Fields of patterns
#
# The library's `pattern_codes` and `pattern_counts` are the lesson's `patterns` and `phi`.

# %%
import networkx as nx
import numpy as np
from skimage import draw

import msrf_graph as mg
from msrf_patterns import PatternModel, Patterns, pattern_codes, pattern_counts, pyramid

rng = np.random.default_rng(0)
worth = 2 ** np.arange(9).reshape(3, 3)
windows = (np.arange(512)[:, None, None] & worth > 0).astype(int)  # the pixels of each pattern


def energy(x, theta):
    return np.sum(theta * pattern_counts(x, len(theta)))


# %% [markdown]
# ## Exercise 1
#
# *Number a lone pixel and two lines. How many patterns differ by more than a rotation or a mirror?*
#
# The rows are worth $(1, 2, 4)$, $(8, 16, 32)$ and $(64, 128, 256)$. So the lone pixel is 16, the horizontal
# line is $8 + 16 + 32 = 56$, and the vertical one is $2 + 16 + 128 = 146$.
#
# A square has 8 symmetries, but the answer is not $512 / 8$, as some patterns are their own images. By
# Burnside's lemma, the number of classes is the mean number of patterns that a symmetry leaves as they are.
# That is 2 to the number of cycles in which it moves the nine pixels: 9 for doing nothing, 3 for each of the
# two quarter turns, 5 for the half turn, and 6 for each of the four mirrors. Hence
#
# $$
# \frac{2^9 + 2 \cdot 2^3 + 2^5 + 4 \cdot 2^6}{8} = 102.
# $$
#
# The code names each class by its smallest number.

# %%
line = np.array([[0, 0, 0], [1, 1, 1], [0, 0, 0]])
numbers = [int(pattern_codes(x)[1, 1]) for x in (line & line.T, line, line.T)]
images = [np.rot90(side, turns, (1, 2)) for side in (windows, windows[:, ::-1]) for turns in range(4)]
classes = np.unique((np.array(images) * worth).sum(axis=(-2, -1)).min(axis=0))
print(numbers, "and", len(classes), "classes")
assert numbers == [16, 56, 146] and len(classes) == 102

# %% [markdown]
# ## Exercise 2
#
# *Write the Ising prior as a field of patterns.*
#
# Each pair of neighbours lies in six windows, and must be charged once. So let a window pay only for its
# centre: $h$ if that is on, and $J$ for each of the pixels to its right and below it that differs from it.
# Every pair is then charged by its left or upper pixel. Windows at the image's edge also compare it with the
# zeros outside, which costs nothing if the outermost pixels are off.

# %%
J, h = 0.7, 0.3
centre = windows[:, 1, 1]
theta = h * centre + J * (centre != windows[:, 1, 2]) + J * (centre != windows[:, 2, 1])

x = np.pad(rng.random((10, 10)) < 0.4, 1)
ising = nx.Graph()
ising.add_node("x", states=2, shape=x.shape, cost=[0, h])
mg.add_factor(ising, mg.Grid(mg.Potts(J)), ["x"])
by_patterns = energy(x, theta[None])
by_pairs = mg.energy(ising, {"x": x})
print(f"{by_patterns:.2f} by patterns, {by_pairs:.2f} by pairs")
assert np.isclose(by_patterns, by_pairs)

# %% [markdown]
# ## Exercise 3
#
# *Add the backward pass, which draws a band.*
#
# Number the columns from 1 to $W$, with blank columns $v_0$ and $v_{W+1}$, and keep every $\alpha_j$. The
# last column has the distribution $\alpha_{W+1}(v_W, 0)$, normalised. Once two neighbouring columns are
# drawn, those further right say nothing more about the one to their left, so
#
# $$
# p(v_{j-1} \mid v_j, v_{j+1}) \propto \alpha_j(v_{j-1}, v_j) \, e^{-c_j(v_{j-1}, v_j, v_{j+1})}.
# $$
#
# These are the very terms that the forward pass added up. We make 4,000 draws side by side, so a frequency
# should be within about $0.5 / \sqrt{4000} = 0.008$ of its marginal, and the worst of 15 within a few times
# that.

# %%
W, count = 5, 4000
theta = rng.normal(size=(1, 512))
bits = np.arange(3)[:, None]
triples = np.moveaxis(np.indices((8, 8, 8)), 0, -1)[..., None, :] >> bits & 1  # (8, 8, 8, rows, columns)
psi = np.exp(-theta[0, pattern_codes(triples)[..., 1]].sum(axis=-1))

alpha = {1: np.zeros((8, 8))}
alpha[1][0] = 1
for j in range(1, W + 1):
    alpha[j + 1] = np.einsum("ab,abc->bc", alpha[j], psi)


def choose(weights):
    """For each column of (8, count) weights, a row in proportion to them."""
    totals = weights.cumsum(axis=0)
    return (totals < rng.random(count) * totals[-1]).sum(axis=0)


v = np.zeros((W + 2, count), int)
v[W] = choose(alpha[W + 1][:, v[W + 1]])
for j in range(W, 1, -1):
    v[j - 1] = choose(alpha[j][:, v[j]] * psi[:, v[j], v[j + 1]])
frequencies = (v[1:-1] >> bits[..., None] & 1).mean(axis=-1)

band = nx.Graph()
band.add_node("x", states=2, shape=(3, W))
mg.add_factor(band, Patterns(theta), ["x"])
worst = np.abs(frequencies - mg.marginals(band, "junction-tree")["x"][..., 1]).max()
print(f"the largest difference is {worst:.3f}")
assert worst < 0.03

# %% [markdown]
# ## Exercise 4
#
# *At most how many windows change when one pixel is flipped, with four levels?*
#
# A pixel lies in 9 windows of its level, and under one pixel of the next. So at most one pixel changes on
# each level, and at most $4 \times 9 = 36$ windows, however large the image is. That happens for a speck in
# an empty region. The change stops climbing as soon as another pixel of the same $2 \times 2$ block is on,
# because the OR is then 1 either way. Beside a contour it usually stops at once, with 9 windows. This is why
# the coarse levels are cheap to keep up to date, and also why they charge a lone speck four times over.

# %%
blank, line = np.zeros((2, 64, 64), bool)
line[32] = True
for name, before, expected in (("in an empty image", blank, 36), ("beside a line", line, 9)):
    after = before.copy()
    after[33, 33] = True
    levels = zip(pyramid(before, 4), pyramid(after, 4))
    changed = sum(np.count_nonzero(pattern_codes(old) != pattern_codes(new)) for old, new in levels)
    print(f"{name}: {changed} windows")
    assert changed == expected

# %% [markdown]
# ## Exercise 5
#
# *Does a shift change the energy?*
#
# With one level it does not: every window moves along, and the counts stay the same. With more levels it
# does. The $2 \times 2$ blocks lie on a fixed grid, so after a shift of one pixel other pixels share a block,
# and the coarse images change their shape. Level $\ell$ is merely shifted if we move by a multiple of
# $2^\ell$, so with four levels the energy repeats every 8 pixels.
#
# The prior thus prefers some positions of a contour to others, for no reason in the world. A restoration can
# be drawn towards those. The remedy is to average the marginals over several placings of the grid.

# %%
prior = PatternModel.shipped("prior")
ring = np.zeros((96, 96), bool)
ring[draw.circle_perimeter(48, 44, 15)] = True
one, four = (
    np.array([energy(np.roll(ring, shift, axis=1), own.costs) for shift in range(9)])
    for own in (prior.one_level(), prior)
)
print("1 level: ", (one - one[0]).round(1))
print("4 levels:", (four - four[0]).round(1))
assert np.allclose(one, one[0])
assert np.ptp(four) > 0.01 and np.isclose(four[8], four[0])
