# %% [markdown]
# # Solutions to 5. Denoising and stereo
#
# We first rebuild the lesson's way to make a field for an image.

# %%
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from skimage import data, transform

import msrf_graph as mg

rng = np.random.default_rng(0)


def image_field(costs, pair):
    graph = nx.Graph()
    graph.add_node("x", states=costs.shape[-1], shape=costs.shape[:2], cost=costs)
    mg.add_factor(graph, mg.Grid(pair), ["x"])
    return graph


def show(images):
    _, panels = plt.subplots(1, len(images), figsize=(8, 2.8), layout="constrained")
    for axes, (title, image) in zip(panels, images.items()):
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    plt.show()


# %% [markdown]
# ## Exercise 1
#
# *Which of these pair costs are submodular? Try each on all three edges of a triangle.*
#
# We need $w = c(0,1) + c(1,0) - c(0,0) - c(1,1) \ge 0$. The first has $w = 4$, and the second $w = 1$: its
# negative entry does not matter, nor does the fact that $(1, 0)$ is its cheapest. The third has $w = -1$.
#
# Why a triangle? Swapping the names of one variable's states changes the sign of $w$ on its edges. On a grid,
# doing that on the black squares of a chessboard would mend every edge, and the library knows the trick. On a
# loop of odd length no swapping can.

# %%
solved = []
for costs in ([[0, 2], [2, 0]], [[0, 5], [-1, 3]], [[0, 1], [1, 3]]):
    triangle = nx.Graph()
    triangle.add_nodes_from("abc", states=2, cost=[1.0, 0.0])
    for scope in ("ab", "bc", "ca"):
        mg.add_factor(triangle, mg.Table(costs), list(scope))
    try:
        print(costs, "has the least energy", mg.most_probable(triangle, "graph-cut").energy)
        solved.append(True)
    except mg.Unsupported as error:
        print(costs, "is refused:", error)
        solved.append(False)
assert solved == [True, True, False]

# %% [markdown]
# ## Exercise 2
#
# *Predict what happens to the horse as $J$ goes to 0, and as it grows large.*
#
# With $J = 0$ each pixel is judged alone. As $J$ grows, a region survives only if its evidence, which grows
# with its *area*, pays for its *border*. So specks go first, then thin parts such as the legs, and at last
# the whole horse. This is the *shrinking bias* of the Potts prior.

# %%
horse = data.horse()[::4, ::4].astype(int)
speckled = horse + rng.normal(0, 0.8, horse.shape)
costs = (speckled[..., None] - [0, 1]) ** 2 / (2 * 0.8**2)

answers = {J: mg.most_probable(image_field(costs, mg.Potts(J)))["x"] for J in (0.2, 1, 3, 10)}
errors = {J: np.mean(x != horse) for J, x in answers.items()}
show({f"J = {J}: {errors[J]:.0%} wrong": x for J, x in answers.items()})
assert min(errors, key=errors.get) == 1 and answers[10].all()

# %% [markdown]
# ## Exercise 3
#
# *Some rows of the noisy photograph are lost. Change the costs to say so, and let the prior fill them in.*
#
# A pixel that was not observed has no likelihood term, so all its unary costs are 0. Nothing else changes.

# %%
clean = transform.rescale(data.camera(), 0.25)
noisy = clean + rng.normal(0, 0.1, clean.shape)
is_lost = np.arange(len(clean)) % 16 >= 13
noisy[is_lost] = 0

greys = np.linspace(0, 1, 32)
costs = (noisy[..., None] - greys) ** 2 / (2 * 0.1**2)
costs[is_lost] = 0
filled = greys[mg.most_probable(image_field(costs, mg.TruncatedLinear(0.22, 3)), "trws")["x"]]

show({"damaged": noisy, "MAP": filled, "clean": clean})
error = np.abs(filled - clean)
print(
    f"mean error in the lost rows: {error[is_lost].mean():.3f}  in the others: {error[~is_lost].mean():.3f}"
)
assert error[is_lost].mean() < 0.06

# %% [markdown]
# The stripes are gone. The prior continues broad regions across a gap well. Thin things, such as the legs of
# the tripod, are broken or lost: that is the shrinking bias again.
#
# ## Exercise 4
#
# *Show that under the Potts cost the best expansion move is a minimum cut. Repeat it for each $\alpha$.*
#
# Give each pixel a binary variable: 0 to keep $x_i$, and 1 to switch to $\alpha$. An edge's four costs are
# then $c(x_i, x_j)$, $c(x_i, \alpha)$, $c(\alpha, x_j)$ and $c(\alpha, \alpha) = 0$. So it is submodular if
#
# $$
# c(x_i, x_j) \le c(x_i, \alpha) + c(\alpha, x_j).
# $$
#
# That is the triangle inequality. It holds for the Potts cost, since if $x_i$ and $x_j$ differ, then $\alpha$
# differs from at least one of them. It holds for the truncated linear cost too. Keeping everything is one of
# the moves, so the energy never rises, and each cut searches $2^n$ configurations at once.

# %%
unary = np.random.default_rng(1).normal(size=(6, 6, 4))
pair = 1.0 * (1 - np.eye(4))
small = image_field(unary, mg.Potts(1.0))


def expand(x, alpha):
    move = nx.Graph()
    options = {i: [x[i], alpha] for i in np.ndindex(x.shape)}
    for i in options:
        move.add_node(i, states=2, cost=unary[i][options[i]])
    for i, j in nx.grid_2d_graph(*x.shape).edges:
        mg.add_factor(move, mg.Table(pair[np.ix_(options[i], options[j])]), [i, j])
    switches = mg.most_probable(move, "graph-cut")
    return np.reshape([options[i][switches[i]] for i in options], x.shape)


x = unary.argmin(axis=2)
energies = [mg.energy(small, {"x": x})]
for alpha in [0, 1, 2, 3] * 2:
    x = expand(x, alpha)
    energies.append(mg.energy(small, {"x": x}))

least = mg.most_probable(small, "junction-tree").energy
print("energies:", np.round(energies, 2), f" least: {least:.2f}")
assert np.diff(energies).max() < 1e-9 and energies[-1] < least + 0.5

# %% [markdown]
# A few cuts do nearly all the work. Unlike TRW-S, though, this method does not tell us how near we are.
#
# ## Exercise 5
#
# *Three binary variables form a triangle, and each pair pays 1 if it agrees. What is the least energy? How
# high can a bound from chains be?*
#
# Among three binary variables some two agree, so the least energy is 1.
#
# A chain has no loop, so it can alternate its states and pay for no edge. It can do so in two ways, one the
# opposite of the other, and its minimum is at most the average of their energies. In that average each
# variable pays half of its share for state 0 and half of that for state 1. Add this up over the chains. The
# shares of each state sum to the unary cost, which is 0. So $L \le 0$, however the costs are shared.
#
# The gap of 1 is not the solver's failure to converge: no chain can see that the loop is frustrated. Lesson 9
# gets better bounds from larger pieces.

# %%
triangle = nx.cycle_graph(3)
nx.set_node_attributes(triangle, 2, "states")
nx.set_edge_attributes(triangle, mg.Table(np.eye(2)), "factor")

answer = mg.most_probable(triangle, "trws")
print(f"energy {answer.energy:g}, bound {answer.lower_bound:g}, proved best: {answer.exact}")
assert answer.energy == 1 and np.isclose(answer.lower_bound, 0)

# %% [markdown]
# ## Exercise 6
#
# *What does the Potts prior make of a ramp, and what does the truncated linear one?*
#
# Under Potts every step costs the same, so four steps of 1 cost four times as much as one step of 4. The MAP
# accepts a worse fit to the data in return for few large steps, and the ramp becomes a staircase. Under the
# linear cost, below its cap, every way of climbing costs the same in all, so the data decide.

# %%
ramp = np.tile(np.linspace(0, 15, 48), (16, 1))
costs = ((ramp + rng.normal(0, 2, ramp.shape))[..., None] - np.arange(16)) ** 2 / (2 * 2**2)
priors = {"Potts": mg.Potts(3.0), "truncated linear": mg.TruncatedLinear(slope=1, cap=3)}

levels = {}
_, axes = plt.subplots(figsize=(7, 3), layout="constrained")
for name, prior in priors.items():
    profile = mg.most_probable(image_field(costs, prior), "trws")["x"][8]
    levels[name] = len(set(profile))
    axes.plot(profile, drawstyle="steps-mid", label=f"{name}: {levels[name]} levels")
axes.plot(ramp[8], "k--", label="truth")
axes.set(xlabel="position along the ramp", ylabel="state")
axes.legend()
plt.show()
assert 2 * levels["Potts"] < levels["truncated linear"]

# %% [markdown]
# Both priors charge 3 for a large step. The truncated linear one follows the ramp nearly level by level, and
# Potts climbs it in a few leaps.
