# %% [markdown]
# # Solutions to 3. Belief propagation
#
# We first rebuild the lesson's Ising models.

# %%
import networkx as nx
import numpy as np

import msrf_graph as mg


def ising(graph, coupling, spread=0.5):
    rng = np.random.default_rng(0)
    for i in graph:
        graph.add_node(i, states=2, cost=rng.normal(0, spread, 2))
    nx.set_edge_attributes(graph, mg.Potts(coupling), "factor")
    return graph


def normalised(weights):
    return weights / weights.sum()


# %% [markdown]
# ## Exercise 1
#
# *A row of friends has the coupling 2, and the first drinks coffee. Find the chance of coffee $t$ seats
# away.*
#
# The first friend is certain, which is a lean of 1. Each edge multiplies the lean by $\tanh(J / 2)$, and that
# step is exact for a lean of any size. Nobody on the way adds a preference, and the message from the far side
# is uniform. So
#
# $$
# p(\text{coffee at seat } t) = \frac{1 + \tanh(J / 2)^t}{2}.
# $$
#
# Influence along a chain dies away exponentially, however strong the coupling.

# %%
row = ising(nx.path_graph(11), coupling=2.0, spread=0)
answer = mg.marginals(row, "loopy-bp", evidence={0: 1})
for t in (1, 5, 10):
    on_paper = (1 + np.tanh(1.0) ** t) / 2
    print(f"seat {t:2}  on paper: {on_paper:.4f}  library: {answer[t][1]:.4f}")
    assert np.isclose(on_paper, answer[t][1])

# %% [markdown]
# ## Exercise 2
#
# *On a ring with no unary costs, $Z = (1 + e^{-J})^n + (1 - e^{-J})^n$. Find Bethe's estimate. When is it too
# high?*
#
# By symmetry the messages stay uniform. So $H(b_i) = \ln 2$, and $b_{ij}$ is $\psi_{ij}$ divided by its sum,
# $2 (1 + e^{-J})$. The identity $\ln Z = H - \langle E \rangle$, applied to one edge alone, says that the
# edge's term is the logarithm of that sum. There are $n$ edges, and $n$ variables with $d_i - 1 = 1$:
#
# $$
# \ln Z_{\text{Bethe}} = n \ln\big(2 (1 + e^{-J})\big) - n \ln 2 = n \ln (1 + e^{-J}).
# $$
#
# This is the first term of $Z$ alone. The ratio of the truth to it is $1 + \tanh(J / 2)^n$, and the missing
# part is just the lean that survives one trip round the ring. So the error vanishes on long loops. The
# estimate is too high if that part is negative: when $J < 0$ and $n$ is odd, which is a frustrated ring.

# %%
for n, coupling in ((3, 2.0), (3, -2.0), (4, -2.0), (20, 2.0)):
    ring = ising(nx.cycle_graph(n), coupling, spread=0)
    error = mg.log_partition(ring, "loopy-bp") - mg.log_partition(ring, "junction-tree")
    print(f"n = {n:2}, J = {coupling:4}: Bethe's ln Z is off by {error:+.4f}")
    assert np.isclose(error, -np.log(1 + np.tanh(coupling / 2) ** n))

# %% [markdown]
# ## Exercise 3
#
# *Update the messages one at a time. On a tree, find an order in which one update of each is enough. Does
# updating in turn settle the four rivals?*
#
# A message is right as soon as those that it is made of are right. So choose a root, send the messages that
# point towards it, the deepest first, and then those that point away, the shallowest first. These are the
# junction tree's two passes.


# %%
def in_turn(graph, coupling, order):
    """The beliefs after updating the messages in this order."""
    psi_ij = np.exp(-coupling * (1 - np.eye(2)))
    m = {(i, j): np.full(2, 0.5) for i in graph for j in graph[i]}

    def gathered(i, without=None):
        heard = [m[k, i] for k in graph[i] if k != without]
        return np.exp(-graph.nodes[i]["cost"]) * np.prod(heard, axis=0)

    for i, j in order:
        m[i, j] = normalised(gathered(i, without=j) @ psi_ij)
    return np.array([normalised(gathered(i)) for i in graph])


tree = ising(nx.balanced_tree(2, 3), coupling=1.5)
outwards = list(nx.bfs_edges(tree, source=0))
inwards = [(j, i) for i, j in reversed(outwards)]
print(f"{len(inwards + outwards)} updates, where six whole iterations take {6 * 2 * len(tree.edges)}")
assert np.allclose(in_turn(tree, 1.5, inwards + outwards), list(mg.marginals(tree).values()))

# %% [markdown]
# For the rivals we let each variable speak in turn, so that it hears what those before it have just said. We
# measure how much the beliefs still change after 100 rounds, and set that beside updating all at once.

# %%
changes = {}
for coupling in (-1.5, -2.0):
    rivals = ising(nx.complete_graph(4), coupling, spread=0.3)
    one_round = [(i, j) for i in rivals for j in rivals[i]]
    before, after = (in_turn(rivals, coupling, one_round * rounds) for rounds in (100, 101))
    changes[coupling] = np.abs(after - before).max()
    *_, before, after = mg.steps(rivals, mg.LoopyBP(iterations=101, damping=0))
    at_once = max(np.abs(after[i] - before[i]).max() for i in rivals)
    print(f"J = {coupling}  in turn, settled: {changes[coupling] < 1e-3}  at once: {at_once < 1e-3}")
    assert at_once > 0.5
assert changes[-1.5] < 1e-3 < changes[-2.0]

# %% [markdown]
# Taking turns helps, but it is no cure. It settles the rivals at $J = -1.5$, where updating all at once
# swings for ever, and it fails at the lesson's $J = -2$, where damping works.
#
# ## Exercise 4
#
# *Write the message $m_{f \to i}$ of a factor on three variables, and check the beliefs.*
#
# With only one factor, each variable sends it $m_{i \to f} = \psi_i$. The factor's answer to $a$ is
#
# $$
# m_{f \to a}(x_a) = \sum_{x_b, x_c} \psi_f(x_a, x_b, x_c) \, m_{b \to f}(x_b) \, m_{c \to f}(x_c),
# $$
#
# and likewise for $b$ and $c$. The model's graph is a triangle, but its *factor* graph is a star, which is a
# tree. So the beliefs are exact.

# %%
rng = np.random.default_rng(0)
psi_f = rng.random((2, 3, 4))
psi = {i: rng.random(states) for i, states in zip("abc", psi_f.shape)}
from_factor = {
    "a": np.einsum("abc,b,c->a", psi_f, psi["b"], psi["c"]),
    "b": np.einsum("abc,a,c->b", psi_f, psi["a"], psi["c"]),
    "c": np.einsum("abc,a,b->c", psi_f, psi["a"], psi["b"]),
}

model = nx.Graph()
for i, weights in psi.items():
    model.add_node(i, states=len(weights), cost=-np.log(weights))
mg.add_factor(model, mg.Table.from_weights(psi_f), ["a", "b", "c"])

for i, marginal in mg.marginals(model, "junction-tree").items():
    belief = normalised(psi[i] * from_factor[i])
    print(f"{i}  belief: {belief.round(3)}  marginal: {marginal.round(3)}")
    assert np.allclose(belief, marginal)

# %% [markdown]
# ## Exercise 5
#
# *Loopy BP is exact for some other model. Which one, after $t$ iterations on a triangle?*
#
# Trace the belief of variable 0 backwards. It was made of messages from 1 and 2. The one from 1 was made, an
# iteration earlier, of a message from 2, and that of one from 0, and so on for $t$ steps. BP cannot tell that
# this 0 is the variable with which we began. For all it knows, it lives on the chain
#
# $$
# \cdots - 0 - 1 - 2 - \mathbf{0} - 1 - 2 - 0 - \cdots
# $$
#
# with $t$ copies of variables on each side. A chain is a tree, so the belief is the exact marginal of its
# middle variable. For any graph, this unrolled model is called the *computation tree*. It shows the double
# counting plainly: the unary cost of variable 0 appears in it again and again.

# %%
triangle = ising(nx.cycle_graph(3), coupling=2.0)
for t, answer in enumerate(mg.steps(triangle, mg.LoopyBP(iterations=6, damping=0)), start=1):
    chain = nx.path_graph(range(-t, t + 1))
    for place in chain:
        chain.add_node(place, **triangle.nodes[place % 3])
    nx.set_edge_attributes(chain, mg.Potts(2.0), "factor")
    middle = mg.marginals(chain, "junction-tree")[0]
    print(f"t = {t}  BP on the triangle: {answer[0][1]:.5f}  exact on the chain: {middle[1]:.5f}")
    assert np.allclose(answer[0], middle)
print(f"exact on the triangle: {mg.marginals(triangle)[0][1]:.5f}")
