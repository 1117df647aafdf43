# %% [markdown]
# # 5. Denoising and stereo
#
# How far away is each pixel of a photograph? With two cameras side by side, a near point shifts further
# between the views than a far one. But one pixel matches many others about equally well, so we must also use
# what we know of the world: neighbouring pixels are usually at about the same depth. That makes a field of
# 90,000 variables, with a tree-width of 250. Can we find its MAP, and *prove* how good our answer is?
#
# **You need** lessons 1 to 3, Bayes' rule, and the formula of the normal distribution.
#
# **You will learn**
#
# - how a model of the noise and a prior give an energy for an image;
# - how a minimum cut finds the exact MAP of a binary model whose pairs are *submodular*;
# - how TRW-S handles many states, and where its lower bound comes from;
# - how to tell whether a bad result is the fault of the solver or of the model.

# %%
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from scipy import ndimage
from skimage import data, transform

import msrf_graph as mg

rng = np.random.default_rng(0)


def show(images, columns=2, **style):
    rows = len(images) // columns
    height, width = next(iter(images.values())).shape[:2]
    size = 8, rows * (8 / columns * height / width + 0.3)
    _, panels = plt.subplots(rows, columns, figsize=size, layout="constrained")
    for axes, (title, image) in zip(panels.flat, images.items()):
        axes.imshow(image, **style)
        axes.set(title=title, xticks=[], yticks=[])
    plt.show()


# %% [markdown]
# ## From a picture to an energy
#
# We start with a simpler task of the same form. We see a noisy image $y$, and want the clean image $x$.
# Bayes' rule says that $p(x \mid y) \propto p(y \mid x) \, p(x)$, and taking $-\ln$ turns that product into
# a sum of costs:
#
# $$
# E(x) = \underbrace{\sum_i -\ln p(y_i \mid x_i)}_{\text{fit the data}}
# + \underbrace{\sum_{ij} c_{ij}(x_i, x_j)}_{\text{look like an image}}.
# $$
#
# The first sum assumes that each pixel has noise of its own. If that noise is normal, with standard deviation
# $\sigma$, then up to a constant the unary cost is
#
# $$
# c_i(x_i) = \frac{(y_i - x_i)^2}{2 \sigma^2}.
# $$
#
# The second sum is the *prior*, and runs over pairs of adjacent pixels. For a black-and-white image we take
# the Potts cost, which charges $J$ for each unit of the border's length.
#
# A networkx node for each pixel would be slow. An *array node* has a `shape`, and holds a variable for each
# position. Its `cost` has one more axis, for the states, and its answers are arrays. `mg.Grid` puts a pair
# factor between all its neighbours.


# %%
def image_field(costs, pair, weights=None):
    graph = nx.Graph()
    graph.add_node("x", states=costs.shape[-1], shape=costs.shape[:2], cost=costs)
    mg.add_factor(graph, mg.Grid(pair, weights), ["x"])
    return graph


horse = data.horse()[::2, ::2].astype(int)
sigma = 0.8
speckled = horse + rng.normal(0, sigma, horse.shape)
horse_costs = (speckled[..., None] - [0, 1]) ** 2 / (2 * sigma**2)

best = mg.most_probable(image_field(horse_costs, mg.Potts(1.0)))
print(f"{horse.size:,} variables: {best.status}")

alone = horse_costs.argmin(axis=2)
images = {
    "noisy": speckled,
    f"each pixel alone: {np.mean(alone != horse):.0%} wrong": alone,
    f"MAP: {np.mean(best['x'] != horse):.1%} wrong": best["x"],
}
show(images, columns=3, cmap="gray")

# %% [markdown]
# Judged alone, a quarter of the pixels come out wrong. With the prior nearly all are right, and the errors
# that remain lie along the outline, where a pixel's neighbours are divided.
#
# But look at the printed line. The answer is *exact*, at a tree-width of 164. How?
#
# ## Graph cuts
#
# Make a network with a node for each pixel and two more, a *source* $s$ and a *sink* $t$. Give each arc a
# number, its *capacity*. A *cut* divides the nodes into a side with $s$ and a side with $t$, and its cost is
# the total capacity of the arcs that lead from the first side to the second.
#
# Read a cut as a configuration: $x_i = 0$ on the side of $s$, and $x_i = 1$ on the side of $t$. Then choose
# the capacities so that we cut exactly the costs that we must pay:
#
# | The arc | Is cut when | So its capacity is |
# |---|---|---|
# | $s \to i$ | $x_i = 1$ | $c_i(1)$ |
# | $i \to t$ | $x_i = 0$ | $c_i(0)$ |
# | $i \to j$, for each neighbour $j$ | $x_i = 0$ and $x_j = 1$ | $J$ |
#
# Now the cost of every cut is the energy of its configuration, so *the minimum cut is the MAP*. Here it is
# for an image of four pixels in a row.


# %%
def network_of(costs, J):
    network = nx.grid_2d_graph(*costs.shape[:2]).to_directed()
    nx.set_edge_attributes(network, J, "capacity")
    for i in np.ndindex(costs.shape[:2]):
        network.add_edge("s", i, capacity=costs[i][1])
        network.add_edge(i, "t", capacity=costs[i][0])
    return network


network = network_of(np.array([[[0, 5], [3, 2], [1, 6], [7, 1]]]), J=2)
value, (zeros, ones) = nx.minimum_cut(network, "s", "t")

places = {(0, k): (k, 0) for k in range(4)} | {"s": (1.5, 1), "t": (1.5, -1)}
labels = {i: i if i in ("s", "t") else f"$x_{i[1] + 1}$" for i in network}
cut = [(i, j) for i, j in network.edges if i in zeros and j in ones]
colours = ["#74a9f0" if i in zeros else "#f2836b" for i in network]
_, axes = plt.subplots(figsize=(6.5, 3.6), layout="constrained")
nx.draw(network, places, axes, labels=labels, node_color=colours, node_size=600, edge_color="0.6")
nx.draw_networkx_edges(network, places, cut, width=3, node_size=600, ax=axes)
nx.draw_networkx_edge_labels(
    network, places, nx.get_edge_attributes(network, "capacity"), rotate=False, ax=axes
)
axes.set_title(f"The minimum cut, in black, costs {value}")
plt.show()

# %% [markdown]
# The blue side is state 0. On its own $x_2$ would take state 1, which costs 2 and not 3. But it would then
# pay for two more borders, so it sides with its neighbours.
#
# A minimum cut can be found in polynomial time. Think of the arcs as pipes, and pump water from $s$ to $t$.
# All of it must cross every cut, so no flow can exceed the cost of any cut. Keep sending more along any path
# that has room, where undoing earlier flow counts as room. When no such path is left, the nodes that $s$ can
# still reach are one side of a cut whose pipes are all full. That cut costs just what the flow carries, so no
# cut is cheaper. This is the *max-flow min-cut theorem*.
#
# We check the construction on a patch that is small enough for the junction tree.

# %%
patch = horse_costs[40:52, 20:32]
field = image_field(patch, mg.Potts(1.0))
energies = {
    "networkx's cut": nx.minimum_cut_value(network_of(patch, J=1.0), "s", "t"),
    "graph-cut": mg.most_probable(field, "graph-cut").energy,
    "junction-tree": mg.most_probable(field, "junction-tree").energy,
}
for name, energy in energies.items():
    print(f"{name:15} {energy:.6f}")
    assert np.isclose(energy, energies["junction-tree"])

# %% [markdown]
# ## Which models can be cut?
#
# Pipes cannot have a negative capacity. For unary costs that is no obstacle, as we may add a constant to both
# of a pixel's costs. For a general pair cost $c$, you can check at each of the four pairs of states that
#
# $$
# c(x_i, x_j) = c(0,0) + \big[c(1,0) - c(0,0)\big] \, x_i + \big[c(1,1) - c(1,0)\big] \, x_j
# + w \, (1 - x_i) \, x_j,
# $$
#
# where $w = c(0,1) + c(1,0) - c(0,0) - c(1,1)$. The first three terms are a constant and two unary costs. The
# last is paid just when $x_i = 0$ and $x_j = 1$, so it is an arc $i \to j$ of capacity $w$. We need
# $w \ge 0$:
#
# $$
# c(0,0) + c(1,1) \le c(0,1) + c(1,0).
# $$
#
# Such a pair is called *submodular*: on balance, it prefers agreement. So a model can be easy because of its
# *graph*, as in lesson 2, or because of its *costs*. Without either, the MAP is NP-hard in general, even
# for the Potts model with three states. Nor does the cut give marginals or $Z$.
#
# ## Many states: a lower bound
#
# If we cannot be sure to find the least energy, we can still trap it. Any configuration gives an upper bound.
# For a lower bound, split the grid into pieces that we *can* solve. Its rows are chains, and so are its
# columns. Every edge belongs to one chain. Every pixel belongs to two, so we share its unary cost between
# them, in any way we like:
#
# $$
# c_i(x_i) = c_i^{\text{row}}(x_i) + c_i^{\text{col}}(x_i).
# $$
#
# Then $E(x)$ is the sum of the energies $E_T(x)$ of the chains $T$. If each chain may choose its states for
# itself, even where that contradicts another, the total can only fall:
#
# $$
# \min_x E(x) = \min_x \sum_T E_T(x) \; \ge \; \sum_T \min_x E_T(x) = L.
# $$
#
# That is the bound. If the chains' best choices happen to agree at every pixel, then they form one
# configuration whose energy is $L$, and it is proved to be the MAP.
#
# Every sharing gives a valid bound, so we look for one that gives a high bound. Let $\mu^{\text{row}}(k)$ be
# the least energy of the row through pixel $i$, given that $x_i = k$. This *min-marginal* is the belief of
# lesson 3's min-sum, before any scaling. Define $\mu^{\text{col}}(k)$ likewise. The two chains contribute
# $\min_k \mu^{\text{row}}(k) + \min_k \mu^{\text{col}}(k)$ to $L$. Now move the cost
#
# $$
# \delta(k) = \tfrac{1}{2} \big(\mu^{\text{col}}(k) - \mu^{\text{row}}(k)\big)
# $$
#
# from the column's share of $c_i$ to the row's. Both min-marginals become their average, so the two chains
# now agree about this pixel, and their contribution becomes
#
# $$
# \min_k \big(\mu^{\text{row}}(k) + \mu^{\text{col}}(k)\big)
# \; \ge \; \min_k \mu^{\text{row}}(k) + \min_k \mu^{\text{col}}(k).
# $$
#
# No other chain is touched, so *the bound never falls*. We do this at each pixel in turn, forwards and then
# backwards. The test is a grid of 6 by 6 with four states and random unary costs.

# %%
unary = np.random.default_rng(1).normal(size=(6, 6, 4))
pair = 1.0 * (1 - np.eye(4))
small = image_field(unary, mg.Potts(1.0))


def min_marginals(own):
    """Of a chain with these unary costs (length, K), by one pass of min-sum each way."""
    from_left, from_right = np.zeros_like(own), np.zeros_like(own)
    for t in range(1, len(own)):
        from_left[t] = (pair + own[t - 1] + from_left[t - 1]).min(axis=1)
        from_right[-t - 1] = (pair + own[-t] + from_right[-t]).min(axis=1)
    return own + from_left + from_right


def lower_bound(c_row, c_col):
    chains = [*c_row, *c_col.transpose(1, 0, 2)]
    return sum(min_marginals(own).min() for own in chains)


c_row, c_col = unary / 2, unary / 2
pixels = list(np.ndindex(6, 6))
bounds = [lower_bound(c_row, c_col)]
for _ in range(10):
    for u, v in pixels + pixels[::-1]:
        mu_row = min_marginals(c_row[u])[v]
        mu_col = min_marginals(c_col[:, v])[u]
        delta = (mu_col - mu_row) / 2
        c_row[u, v] += delta
        c_col[u, v] -= delta
    bounds.append(lower_bound(c_row, c_col))

x = np.array([min_marginals(own).argmin(axis=1) for own in c_row])  # each row's best states
theirs = mg.most_probable(small, "trws")
least = mg.most_probable(small, "junction-tree").energy
print(f"by hand: bound {bounds[-1]:.4f}, energy {mg.energy(small, {'x': x}):.4f}")
print(f"library: bound {theirs.lower_bound:.4f}, energy {theirs.energy:.4f}")
print(f"the least energy is {least:.4f}")
assert np.diff(bounds).min() > -1e-9
assert np.allclose([bounds[-1], theirs.lower_bound], least) and np.array_equal(x, theirs["x"])

_, axes = plt.subplots(figsize=(7, 3), layout="constrained")
axes.plot(bounds, "o-", label="lower bound L")
axes.axhline(least, color="black", linestyle="--", label="least energy")
axes.set(xlabel="iteration (forwards and backwards)", ylabel="energy")
axes.legend()
plt.show()

# %% [markdown]
# The bound climbs until it meets the least energy. We drew the dashed line with the junction tree, but did
# not need it: a configuration whose energy equals the bound is its own proof. The gap does not always close
# (exercise 5), but it always limits how far off we are.
#
# ## TRW-S
#
# Our code solves two whole chains for each pixel, which is wasteful. Going forwards, the messages from the
# right and from below are still valid, as nothing on those sides has changed since the backward pass. So we
# need only carry the messages from the left and from above along with us.
#
# The shares can go too. Let $b_i = c_i + \sum_k m_{k \to i}$ be the unary cost plus all four messages, in
# costs. That is $\mu^{\text{row}} + \mu^{\text{col}}$, so after the averaging each chain's min-marginal is
# $b_i / 2$. To send a message on to $j$, take out what came from $j$, add the edge, and minimise:
#
# $$
# m_{i \to j}(x_j) = \min_{x_i} \Big( \tfrac{1}{2} \, b_i(x_i) - m_{j \to i}(x_i) + c_{ij}(x_i, x_j) \Big).
# $$
#
# This is *sequential tree-reweighted message passing*, or TRW-S (Kolmogorov, 2006). Without the factor
# $\tfrac12$ it would be the min-sum of lesson 3. That one change buys a bound which never falls, and the
# library's `"trws"` is fast enough for photographs.
#
# ## Denoising a photograph
#
# Each pixel now takes one of 32 greys. The Potts cost would treat a step of one grey like a step from black
# to white. We use the *truncated linear* cost instead:
#
# $$
# c_{ij}(x_i, x_j) = \min\big(\text{slope} \cdot |x_i - x_j|, \; \text{cap}\big).
# $$
#
# Small steps are cheap, so shading is allowed. A large step costs no more than a middling one, so a true edge
# is not worn down.

# %%
clean = transform.rescale(data.camera(), 0.5)
noisy = clean + rng.normal(0, 0.1, clean.shape)
greys = np.linspace(0, 1, 32)
grey_costs = (noisy[..., None] - greys) ** 2 / (2 * 0.1**2)
denoised = mg.most_probable(image_field(grey_costs, mg.TruncatedLinear(slope=0.22, cap=3)), "trws")

images = {"noisy": noisy, "blurred": ndimage.gaussian_filter(noisy, 1), "MAP": greys[denoised["x"]]}
errors = {name: np.sqrt(np.mean((image - clean) ** 2)) for name, image in images.items()}
titled = {f"{name}: error {errors[name]:.3f}": image for name, image in images.items()}
show({"clean": clean} | titled, cmap="gray", vmin=0, vmax=1)

# %% [markdown]
# The error is the root mean square difference from the clean image. Blurring removes noise and edges alike.
# The field keeps the outline of the coat sharp, and makes the sky smoother than blurring does. It also
# flattens the grass: our prior knows nothing of texture.
#
# ## Stereo
#
# Back to the opening question. A pixel's state is now its *disparity* $d$: the same point of the scene lies
# $d$ pixels further left in the right camera's view. Nearer points have greater disparities. The unary cost
# is the difference in colour at that shift,
#
# $$
# c_{(u, v)}(d) = 25 \, \min\big(\lVert \text{left}(u, v) - \text{right}(u, v - d) \rVert_1, \; 0.2\big),
# $$
#
# for the pixel in row $u$ and column $v$, where $\lVert \cdot \rVert_1$ adds up the differences in red, green
# and blue. It is capped because a highlight, or a point that one camera cannot see, matches badly even at the
# true shift.
#
# Depth tends to jump where colour does. So we give `mg.Grid` a weight for each edge, which multiplies its
# cost and is lower across a change of colour. All these constants were chosen by hand, and lesson 7 shows how
# such numbers can be learned. The pair of views is Middlebury's motorcycle (Scharstein et al., 2014).

# %%
left, right, truth = data.stereo_motorcycle()
left, right = (transform.rescale(view, 0.5, channel_axis=2) for view in (left, right))
truth = truth[::2, ::2][:, : left.shape[1]] / 2
known = np.isfinite(truth)

differences = [np.abs(left - np.roll(right, d, axis=1)).sum(axis=2) for d in range(32)]
stereo_costs = 25 * np.minimum(np.stack(differences, axis=-1), 0.2)
colour_steps = [np.abs(np.diff(left, axis=axis)).sum(axis=2) for axis in (0, 1)]  # down, and to the right
weights = [np.where(step < 0.1, 2.0, 0.7) for step in colour_steps]

stereo = mg.compile(image_field(stereo_costs, mg.TruncatedLinear(slope=1, cap=3), weights))
depth = mg.most_probable(stereo, "trws")


def wrong(disparity):
    return np.mean(np.abs(disparity - truth)[known] > 1)


alone = stereo_costs.argmin(axis=2)
images = {
    "left view": left,
    "measured disparity (white: unknown)": truth,
    f"each pixel alone: {wrong(alone):.0%} wrong": alone,
    f"TRW-S: {wrong(depth['x']):.0%} wrong": depth["x"],
}
show(images, vmin=0, vmax=31)

# %% [markdown]
# Yellow is near and purple is far, and a pixel counts as wrong if it is off by more than 1. Matching alone
# gets most pixels wrong. With the prior the speckle is gone, and the motorcycle stands out from the wall. The
# plain floor, where every shift matches about as well, comes out in terraces.
#
# ## Whose fault is the rest?
#
# Some pixels are still wrong. Do we need a better solver, or a better model? Compare three numbers: the
# bound, the energy of our answer, and the energy of the right answer.

# %%
right_answer = np.where(known, truth.round(), depth["x"]).astype(int)
right_energy = mg.energy(stereo, {"x": right_answer})
gap = depth.energy - depth.lower_bound
print(f"no configuration is below {depth.lower_bound:,.0f}")
print(f"ours has the energy       {depth.energy:,.0f}, which is {gap / depth.energy:.2%} more")
print(f"the measured depth has    {right_energy:,.0f}")
assert right_energy - depth.energy > 20 * gap

# %% [markdown]
# A perfect solver could gain next to nothing. And the model *prefers* our answer to the truth, by a wide
# margin. So the fault is the model's. It does not know, for example, that the strip to the left of each near
# object is hidden from the right camera. Without a lower bound we could not have been sure where to look.
#
# ## Summary
#
# - Unary costs are $-\ln$ of the likelihood of the data, and pair costs are the prior.
# - An array node with a `Grid` holds an image's variables and edges.
# - A binary model with submodular pairs is a minimum cut, and so is solved exactly at any tree-width.
# - Sharing the costs among chains gives a lower bound. TRW-S raises it by making the chains agree.
# - If the gap to the bound is small and the result is still bad, mend the model.
#
# ## Exercises
#
# 1. **Check.** Which of these pair costs are submodular: `[[0, 2], [2, 0]]`, `[[0, 5], [-1, 3]]` and
#    `[[0, 1], [1, 3]]`? Try each with `"graph-cut"`, on all three edges of a triangle.
# 2. **Check.** Predict what happens to the horse as $J$ goes to 0, and as it grows large. Try it.
# 3. **Build.** *Inpainting:* some rows of the noisy photograph are lost. Change the costs to say so, and let
#    the prior fill them in.
# 4. **Build.** In an *expansion move*, each pixel either keeps its state or switches to one given state
#    $\alpha$. Show that under the Potts cost the best such move is a minimum cut. Repeat it for each $\alpha$
#    in turn on the grid of 6 by 6.
# 5. **Think.** Three binary variables form a triangle, and each pair pays 1 if it *agrees*. What is the least
#    energy? How high can a bound from chains be?
# 6. **Think.** A floor's disparity rises steadily from row to row. What does the Potts prior make of such a
#    ramp, and what does the truncated linear one?
