# %% [markdown]
# # Solutions to 11. Your own backend
#
# We first rebuild the lesson's few lines of mean field, for Potts costs on any graph.

# %%
import networkx as nx
import numpy as np
from scipy.special import entr, rel_entr, softmax

import msrf_graph as mg
from msrf_graph.testing import check_backend


def potts_model(graph, unary, J):
    model = graph.copy()
    for i in model:
        model.add_node(i, states=unary.shape[1], cost=unary[i])
    nx.set_edge_attributes(model, mg.Potts(J), "factor")
    return model


def mean_field(graph, unary, J, sweeps=50, at_once=False):
    """q, and the bound after each sweep."""
    c_ij = J * (1 - np.eye(unary.shape[1]))
    q = softmax(-unary, axis=1)
    bounds = []
    for _ in range(sweeps):
        seen = q.copy() if at_once else q
        for i in graph:
            q[i] = softmax(-unary[i] - sum(c_ij @ seen[j] for j in graph[i]))
        mean_energy = (q * unary).sum() + sum(q[i] @ c_ij @ q[j] for i, j in graph.edges)
        bounds.append(entr(q).sum() - mean_energy)
    return q, bounds


# %% [markdown]
# ## Exercise 1
#
# *When is mean field exact? Is it exact on a tree, as BP is?*
#
# The gap is $\mathrm{KL}(q \,\|\, p)$, which is 0 only if $q = p$. So the bound is exact only if $p$ itself
# makes the variables independent. A tree is not enough: a single edge already leaves a gap.

# %%
edge = nx.path_graph(2)
unary = np.array([[0.0, 0.5], [0.3, 0.0]])
gaps = {}
for J in (0.0, 1.0):
    _, bounds = mean_field(edge, unary, J)
    gaps[J] = mg.log_partition(potts_model(edge, unary, J)) - bounds[-1]
    print(f"J = {J}: the gap is {abs(gaps[J]):.4f}")
assert np.isclose(gaps[0.0], 0) and gaps[1.0] > 0.05

# %% [markdown]
# ## Exercise 2
#
# *For the two binary variables, find the coupling at which one peak becomes two.*
#
# Use the lean of lesson 3, $u_i = q_i(1) - q_i(0)$. Variable 1 expects to pay $J q_2(1)$ in state 0 and
# $J q_2(0)$ in state 1. The difference is $J u_2$, so the update is
#
# $$
# u_1 \leftarrow \tanh(J u_2 / 2).
# $$
#
# A small lean is multiplied by $J / 2$. It dies away if $J < 2$, and grows until it reaches one of two peaks
# if $J > 2$. With $d$ neighbours the factor is $d J / 2$. BP's was $(d - 1) \tanh(J / 2)$, which is smaller,
# chiefly because a message leaves out what its receiver said. That is why mean field leaps first.

# %%
nudge = np.array([[0.0, 0.0], [0.001, 0.0]])
leans = {}
for J in (1.8, 2.2):
    q, _ = mean_field(edge, nudge, J, sweeps=100)
    leans[J] = q[0, 1] - q[0, 0]
    print(f"J = {J}: the lean is {leans[J]:.2f}")
assert leans[1.8] < 0.01 and leans[2.2] > 0.4

# %% [markdown]
# ## Exercise 3
#
# *Update all the $q_i$ at once, from their old values. Find a model on which the bound falls.*
#
# The proof held the other variables fixed. Take two strongly coupled variables that start with slight and
# opposite preferences. Each moves to where the other *was*, so they swap sides, and overshoot further each
# time. Variables that share no factor can safely be updated together, such as one colour of a chessboard.

# %%
opposed = np.array([[0.0, 0.1], [0.1, 0.0]])
_, in_turn = mean_field(edge, opposed, J=4.0, sweeps=6)
_, at_once = mean_field(edge, opposed, J=4.0, sweeps=6, at_once=True)
print("in turn:", np.round(in_turn, 2))
print("at once:", np.round(at_once, 2))
assert np.diff(in_turn).min() > -1e-12 and np.diff(at_once).max() < 0

# %% [markdown]
# ## Exercise 4
#
# *Write a backend for `most_probable` that gives each variable in turn its best state, until none changes.*
#
# This is *iterated conditional modes*, which is what both Gibbs sampling and mean field become as
# $\beta \to \infty$. Each change lowers the energy, so it must stop. We start from each variable's cheapest
# state, which respects the evidence.
#
# A backend must never return a forbidden configuration. Single changes may not find a way out of one, and
# then the honest thing is to refuse. Calling `field.energy` for every trial is slow, and a serious version
# would add up only the factors at the variable, as the package does.


# %%
class ICM(mg.Backend):
    def most_probable(self, field, rng):
        x = np.array([costs.argmin() for costs in np.split(field.unary, field.offsets[1:-1])])
        changed = True
        while changed:
            changed = False
            for i, states in enumerate(field.cardinalities):
                for k in range(states):
                    trial = x.copy()
                    trial[i] = k
                    if field.energy(trial) < field.energy(x):
                        x = trial
                        changed = True
        if field.energy(x) == np.inf:
            raise mg.Unsupported("ICM is stuck at a forbidden configuration")
        return mg.Solution(x)


check_backend(ICM())

grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(6, 6))
model = potts_model(grid, np.random.default_rng(1).normal(size=(36, 4)), J=1.0)
found, best = mg.most_probable(model, ICM()), mg.most_probable(model, "junction-tree")
print(f"ICM: {found.energy:.2f}  least energy: {best.energy:.2f}")
assert found.energy > best.energy

# %% [markdown]
# It keeps the contract, and it stops at a local minimum on the grid that TRW-S solved in lesson 5.
#
# ## Exercise 5
#
# *At a very strong coupling the ring has three modes. Predict the gap between $L$ and $\ln Z$.*
#
# Only the three configurations in which all variables agree keep any weight. Their energies are variable 0's
# costs, so $Z \to 1 + 2 e^{-0.5}$. Mean field settles on the best one, which has no entropy and no energy, so
# $L \to 0$. The gap is $\ln(1 + 2 e^{-0.5}) = 0.794$. In general it is $-\ln$ of the probability of the mode
# that $q$ covers.

# %%
ring = nx.circulant_graph(12, [1, 2])
unary = np.zeros((12, 3))
unary[0] = [0.0, 0.5, 0.5]
_, bounds = mean_field(ring, unary, J=4.0)
gap = mg.log_partition(potts_model(ring, unary, J=4.0)) - bounds[-1]
print(f"the gap is {gap:.3f}")
assert np.isclose(gap, np.log(1 + 2 * np.exp(-0.5)), atol=0.001)

# %% [markdown]
# ## Exercise 6
#
# *Which independent $q$ minimises $\mathrm{KL}(p \,\|\, q)$? Why do we not use that?*
#
# Since $\ln q(x) = \sum_i \ln q_i(x_i)$, and each of those terms sees only one marginal $p_i$,
#
# $$
# \mathrm{KL}(p \,\|\, q) = -H(p) - \sum_i \sum_k p_i(k) \ln q_i(k)
# = \text{constant} + \sum_i \mathrm{KL}(p_i \,\|\, q_i).
# $$
#
# The best $q_i$ is the true marginal. That is just what we want, but this divergence is an average under $p$,
# and to compute those is the very problem that we set out to solve. Mean field needs only averages under $q$.
#
# The two directions also have different tastes. $\mathrm{KL}(p \,\|\, q)$ punishes $q$ for missing anything
# that $p$ does, so $q$ spreads over all the modes. $\mathrm{KL}(q \,\|\, p)$ punishes $q$ for doing anything
# that $p$ does not, so $q$ hides within one.

# %%
p = mg.joint(potts_model(edge, nudge, J=4.0), [0, 1])
marginals = np.outer(p.sum(axis=1), p.sum(axis=0))
one_mode = np.outer(*mean_field(edge, nudge, J=4.0)[0])
for name, q in (("true marginals", marginals), ("mean field", one_mode)):
    print(f"{name:14}  KL(p || q) = {rel_entr(p, q).sum():.2f}  KL(q || p) = {rel_entr(q, p).sum():.2f}")
assert rel_entr(p, marginals).sum() < rel_entr(p, one_mode).sum()
assert rel_entr(one_mode, p).sum() < rel_entr(marginals, p).sum()
