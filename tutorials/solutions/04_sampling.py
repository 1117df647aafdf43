# %% [markdown]
# # Solutions to 4. Sampling, and four backends compared
#
# We first rebuild the lesson's grid, at the strong coupling $J = 2$.

# %%
import itertools

import networkx as nx
import numpy as np

import msrf_graph as mg

n = 36
J = 2.0
rng = np.random.default_rng(0)
unary = rng.normal(0, 0.15, (n, 2))
model = nx.convert_node_labels_to_integers(nx.grid_2d_graph(6, 6))
for i in model:
    model.add_node(i, states=2, cost=unary[i])
nx.set_edge_attributes(model, mg.Potts(J), "factor")


def chance_of_1(answer):
    return np.array([answer[i][1] for i in range(n)])


truth = chance_of_1(mg.marginals(model, "junction-tree"))

# %% [markdown]
# ## Exercise 1
#
# *How many independent draws give a probability near $1/2$ to within 0.001? How many give one near $10^{-6}$
# to within a tenth of itself?*
#
# Set the typical error $\sqrt{\mu (1 - \mu) / T}$ equal to the goal $\varepsilon$, and solve:
# $T = \mu (1 - \mu) / \varepsilon^2$. The first needs 250,000 draws. The second has $\varepsilon = 10^{-7}$,
# and needs $10^8$, enough to see the event about 100 times. Plain sampling is a poor way to study rare
# events, and for the same reason it is a poor way to estimate the chance of much evidence.

# %%
for mu, goal in ((0.5, 1e-3), (1e-6, 1e-7)):
    T = round(mu * (1 - mu) / goal**2)
    estimates = rng.binomial(T, mu, size=2000) / T  # 2,000 polls of T draws each
    print(f"mu = {mu:g}: {T:,} draws, and a measured error of {estimates.std():.1e}")
    assert np.isclose(estimates.std(), goal, rtol=0.1, atol=0)

# %% [markdown]
# ## Exercise 2
#
# *For two coupled binary variables, write the matrix of each Gibbs update. Verify detailed balance. Does a
# whole sweep have it too?*
#
# Row $x$ of the matrix for variable $i$ is $p$ on the configurations that agree with $x$ in the other
# variable, normalised. Detailed balance says that the matrix of traffic, $p(x) P(x \to y)$, is symmetric.
#
# A sweep is the product $P_0 P_1$. It keeps $p$ stationary, as each step does. But its traffic is not
# symmetric, since a sweep played backwards visits the variables in the other order. Detailed balance is
# enough for $p$ to be stationary, and is not necessary.

# %%
configurations = np.array(list(itertools.product([0, 1], repeat=2)))
a, b = configurations.T
p = np.exp(-(0.7 * a + 1.5 * (a != b)))
p /= p.sum()


def update_matrix(i):
    other = configurations[:, 1 - i]
    weights = (other[:, None] == other) * p
    return weights / weights.sum(axis=1, keepdims=True)


P0, P1 = update_matrix(0), update_matrix(1)
balanced = []
for name, P in (("variable 0", P0), ("variable 1", P1), ("a sweep", P0 @ P1)):
    traffic = p[:, None] * P
    balanced.append(np.allclose(traffic, traffic.T))
    print(f"{name:10}  stationary: {np.allclose(p @ P, p)}  detailed balance: {balanced[-1]}")
    assert np.allclose(p @ P, p)
assert balanced == [True, True, False]

# %% [markdown]
# ## Exercise 3
#
# *After each sweep, propose to flip all the variables. Does that cure the chains at $J = 2$?*
#
# The proposal is symmetric, as flipping twice leads back. Neighbours that agreed still agree, so no pair cost
# changes, and only the unary costs enter the climb:
#
# $$
# A = \min\Big(1, \; \exp\Big(-\sum_i \big[c_i(1 - x_i) - c_i(x_i)\big]\Big)\Big).
# $$
#
# The move jumps over the barrier between the modes without having to climb it. To make the test hard, we
# start every chain in the same mode.


# %%
def estimate(flips, sweeps=120, chains=100):
    x = np.zeros((chains, n), int)
    history = []
    for _ in range(sweeps):
        for i in model:
            E_i = unary[i] + J * (x[:, list(model[i]), None] != [0, 1]).sum(axis=1)
            x[:, i] = rng.random(chains) < 1 / (1 + np.exp(E_i[:, 1] - E_i[:, 0]))
        if flips:
            climb = (unary[range(n), 1 - x] - unary[range(n), x]).sum(axis=1)
            accepted = rng.random(chains) < np.exp(-climb)
            x[accepted] = 1 - x[accepted]
        history.append(x.mean(axis=0))
    return np.mean(history[20:], axis=0)


plain, flipping = (np.abs(estimate(flips) - truth).mean() for flips in (False, True))
print(f"mean error with Gibbs alone: {plain:.3f}  with flips: {flipping:.3f}")
assert flipping < 0.02 and plain > 0.2

# %% [markdown]
# It does. But we could design this move only because we knew where the modes were. The tempering of lesson 9
# needs no such knowledge.
#
# ## Exercise 4
#
# *Make the library's Gibbs sampler report convergence on an answer that is badly wrong.*
#
# R-hat sees only disagreement, so we start all four chains in one mode. They explore it well and agree, and
# nothing in their draws hints at another. That is why chains should start far apart, as the library's do
# unless we give `init`.

# %%
fooled = mg.marginals(model, mg.Gibbs(init=dict.fromkeys(model, 0)), rng=0)
error = np.abs(chance_of_1(fooled) - truth).mean()
print(f"R-hat: {fooled.r_hat:.2f}  converged: {fooled.converged}  mean error: {error:.2f}")
assert fooled.converged and error > 0.2

# %% [markdown]
# ## Exercise 5
#
# *Show that a Gibbs update is a Metropolis-Hastings move that is always accepted.*
#
# Its proposal is $Q(x \to y) = p(y_i \mid x_{-i})$, where $y_{-i} = x_{-i}$. Split each probability as
# $p(x) = p(x_{-i}) \, p(x_i \mid x_{-i})$, and the ratio in $A$ becomes
#
# $$
# \frac{p(y) \, Q(y \to x)}{p(x) \, Q(x \to y)}
# = \frac{p(x_{-i}) \, p(y_i \mid x_{-i}) \; p(x_i \mid x_{-i})}
#        {p(x_{-i}) \, p(x_i \mid x_{-i}) \; p(y_i \mid x_{-i})} = 1.
# $$
#
# Nothing here needs $i$ to be a single variable. Any block that we can draw exactly, such as a whole row of
# the grid, may be redrawn at once.

# %%
x = dict(enumerate(rng.integers(2, size=n)))
y = x | {14: 1 - x[14]}
Q = mg.marginals(model, evidence={j: x[j] for j in model if j != 14})[14]
ratio = np.exp(mg.energy(model, x) - mg.energy(model, y)) * Q[x[14]] / Q[y[14]]
print(f"the ratio is {ratio:.6f}")
assert np.isclose(ratio, 1)

# %% [markdown]
# ## Exercise 6
#
# *Start relaxation with the left half of the grid leaning to 0 and the right half to 1. Where does it stop,
# and why?*
#
# A variable beside the border has one neighbour across it, and two or three on its own side. So its own
# side's state has the most support, and the border only grows sharper. It costs $6J = 12$, and to be rid of
# it many variables would have to change together. This is a *local minimum*: no single change improves it.

# %%
halves = {i: [0.9, 0.1] if i % 6 < 3 else [0.1, 0.9] for i in model}
stuck = mg.most_probable(model, mg.Relaxation(init=halves))
best = mg.most_probable(model, "junction-tree")
print(np.reshape(list(stuck.values()), (6, 6)))
print(f"energy: {stuck.energy:.1f}  least energy: {best.energy:.1f}")
assert all(stuck[i] == (i % 6 >= 3) for i in model) and stuck.energy > best.energy + 10
