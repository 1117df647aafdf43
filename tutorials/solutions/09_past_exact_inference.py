# %% [markdown]
# # Solutions to 9. Past exact inference
#
# We first rebuild the spin glass.

# %%
import networkx as nx
import numpy as np
from scipy.special import expit

import msrf_graph as mg

SIDE = 12
N = SIDE * SIDE
SPINS = np.array([-1.0, 1.0])
rng = np.random.default_rng(0)

glass = nx.convert_node_labels_to_integers(nx.grid_2d_graph(SIDE, SIDE))
h = rng.normal(0, 0.15, N)
J = np.zeros((N, N))
for i in glass:
    glass.nodes[i].update(states=2, cost=-h[i] * SPINS)
for i, j in glass.edges:
    J[i, j] = J[j, i] = rng.normal(0, 1.5)
    glass.edges[i, j]["factor"] = mg.Table(-J[i, j] * np.outer(SPINS, SPINS))
model = mg.compile(glass)
log_z = mg.log_partition(model)
best = mg.most_probable(model)

# %% [markdown]
# ## Exercise 1
#
# *Which bound on $\ln Z$ comes from a $q$ that is certain of one state? Which comes from the uniform $q$?*
#
# A $q$ that is certain of $s$ has no entropy, so $\ln Z \ge -E(s)$. That only says that a sum of positive
# terms is at least one of them, and it is tightest at the MAP. The uniform $q$ has the entropy $N \ln 2$.
# Under it every $s_i$ and $s_i s_j$ has the mean 0, so the mean energy is 0 and $\ln Z \ge N \ln 2$.

# %%
print(f"certain of the MAP {-best.energy:.1f}, uniform {N * np.log(2):.1f}, truth {log_z:.1f}")
assert N * np.log(2) < -best.energy < log_z

# %% [markdown]
# Our glass is cold, so energy matters far more than entropy. The first bound even beats the lesson's mean
# field, although a certain $q$ is itself a product of independent spins. So mean field had stopped at a local
# optimum, as every method does that changes one spin at a time. It is better to start it from a good state.
#
# ## Exercise 2
#
# *Take three spins in a triangle, with $J = -1$ on each edge and $h = 0$. By hand, find $Z$, and the bound
# from splitting the first spin's two edges into two mini-buckets.*
#
# The energy is $s_1 s_2 + s_1 s_3 + s_2 s_3$. It is 3 in the two states where all agree, and $-1$ in the
# other six. So $Z = 2 e^{-3} + 6 e = 16.4$.
#
# The first mini-bucket sends the weight $\big(\sum_{s_1} e^{-2 s_1 s_2}\big)^{1/2} = \sqrt{2 \cosh 2}$,
# whatever $s_2$ is, and the second sends the same. The last edge sums to $4 \cosh 1$. So the bound is
# $8 \cosh 2 \cosh 1 = 46.4$.
#
# It is loose because each mini-bucket lets $s_1$ suit its own edge. The split has cut the loop, and with it
# the frustration.

# %%
psi = np.exp(-np.outer(SPINS, SPINS))
Z = np.einsum("ab,ac,bc->", psi, psi, psi)
message = np.sqrt((psi**2).sum(axis=0))
bound = message @ psi @ message
print(f"Z = {Z:.1f}, and the bound is {bound:.1f}")
assert np.allclose([Z, bound], [2 * np.exp(-3) + 6 * np.e, 8 * np.cosh(2) * np.cosh(1)])

# %% [markdown]
# ## Exercise 3
#
# *Run tempering with 3, 6 and 20 rungs, and measure how often swaps are accepted. What goes wrong with few
# rungs, and how must their number grow with the size of the model?*

# %%
black = np.indices((SIDE, SIDE)).sum(axis=0).ravel() % 2 == 0


def acceptance(betas, sweeps=400):
    """For each two neighbouring rungs, the mean chance that a swap is accepted."""
    s = rng.choice(SPINS, (len(betas), N))
    chances = []
    for sweep in range(sweeps):
        for colour in (black, ~black):
            up = rng.random(s.shape) < expit(2 * betas[:, None] * (h + s @ J))
            s[:, colour] = np.where(up, 1, -1)[:, colour]
        E = -s @ h - ((s @ J) * s).sum(axis=1) / 2
        chances.append(np.exp(np.minimum(np.diff(betas) * np.diff(E), 0)))
        a = np.arange(sweep % 2, len(betas) - 1, 2)
        a = a[rng.random(len(a)) < chances[-1][a]]
        s[a], s[a + 1] = s[a + 1], s[a]
    return np.mean(chances[sweeps // 4 :], axis=0)


worst = {rungs: acceptance((np.geomspace(1, 5, rungs) - 1) / 4).min() for rungs in [3, 6, 20]}
for rungs, rate in worst.items():
    print(f"{rungs:2} rungs: the worst pair swaps {rate:.1%} of the time")
assert worst[3] < 0.01 and worst[3] < worst[6] < worst[20] and worst[20] > 0.3

# %% [markdown]
# With three rungs, the hotter replica's energy is always far above the colder one's. They hardly ever swap,
# and the coldest is left to plain Gibbs sampling.
#
# Let $\sigma^2$ be the variance of the energy at some rung. The mean energy falls by $\sigma^2$ for each unit
# of $\beta$ (exercise 5 of lesson 7, with $\beta$ as the parameter and $E$ as its feature). So across a gap
# $d$ between rungs, the exponent of the swap is about $-d^2 \sigma^2$, and we need $d$ no larger than about
# $1 / \sigma$. The energy is a sum of some $N$ terms, so $\sigma$ grows as $\sqrt N$, and so must the number
# of rungs.
#
# ## Exercise 4
#
# *For the work of one ladder we could run 20 plain Gibbs chains from random starts, and pool them. Even very
# many such chains need not give the right marginals. Why? Make a small example.*
#
# Pooling does better than one chain, since it sees more modes. But it weights each mode by the chance of
# *falling into* it, and that is not the mode's probability. Take two spins tied by $J = 10$, each with
# $h = 0.5$. The first update copies one spin to the other, and there the chain stays. So half of the chains
# end with both up, although that state has an energy lower by 2, and the probability $1 / (1 + e^{-2}) =
# 0.88$. A swap in tempering compares energies, which is how it weighs the modes rightly.

# %%
s = rng.choice(SPINS, (2, 2000))
for _ in range(100):
    for i in range(2):
        s[i] = np.where(rng.random(2000) < expit(2 * (0.5 + 10 * s[1 - i])), 1, -1)

pair = nx.Graph()
pair.add_nodes_from([0, 1], states=2, cost=-0.5 * SPINS)
pair.add_edge(0, 1, factor=mg.Table(-10 * np.outer(SPINS, SPINS)))
truth = mg.marginals(pair)[0][1]
print(f"p(up): 2,000 pooled chains {(s[0] > 0).mean():.2f}, truth {truth:.2f}")
assert abs((s[0] > 0).mean() - 0.5) < 0.05 and np.isclose(truth, expit(2))

# %% [markdown]
# ## Exercise 5
#
# *Search with strips of one, two and four rows or columns, letting the library solve each strip with the rest
# as evidence. How does the result depend on the width?*
#
# A strip of width $w$ has tree-width $w$, so its work grows as $2^w$. We let the strips overlap by half, so
# that no boundary between two of them is always held. Each start is a row of evidence.

# %%
cells = np.arange(N).reshape(SIDE, SIDE)
starts = [dict(enumerate(states)) for states in rng.integers(2, size=(4, N)).tolist()]


def search(states, width):
    firsts = range(0, SIDE - width + 1, max(width // 2, 1))
    strips = [set(side[first : first + width].flat) for side in (cells, cells.T) for first in firsts]
    energies = None
    while True:
        before = energies
        for strip in strips:
            held = [{i: state for i, state in own.items() if i not in strip} for own in states]
            states = mg.most_probable(model, evidence=held)
        energies = np.array([own.energy for own in states])
        if before is not None and np.allclose(energies, before):
            return energies


excess = {width: np.abs(search(starts, width) - best.energy) for width in [1, 2, 4]}
for width, above in excess.items():
    print(f"width {width}: the four starts end {above.round(1)} above the least energy")
assert excess[1].mean() > excess[2].mean() > excess[4].mean()

# %% [markdown]
# A search is stuck when every improvement would change a cluster of spins that fits in no block. Wider strips
# hold more such clusters, so fewer traps are left. At a width of 12, the one block is exact inference.
#
# ## Exercise 6
#
# *A colleague reports a most probable state with an `.error` of 30, and concludes that the search is poor.
# Does that follow? What would you look at?*
#
# No. That error is the energy found less a lower bound, and it is the sum of two gaps: from the answer down
# to the optimum, and from the optimum down to the bound. On a frustrated model the second is often nearly all
# of it. In our glass even the true optimum is far above the bound of TRW-S (lesson 5).

# %%
floor = mg.most_probable(model, "trws").lower_bound
print(f"the optimum is {best.energy:.1f}, which is {best.energy - floor:.1f} above the bound")
assert best.energy - floor > 10

# %% [markdown]
# To judge the answer, see whether searches from other seeds, and longer ones, end at the same energy. That is
# evidence, and no proof. For a proof you must raise the bound, as larger mini-buckets do.
