# %% [markdown]
# # 3. Belief propagation
#
# Suppose that each variable can talk only to its neighbours, and that none of them knows the shape of the
# graph. Can they still work out their marginals? On a tree they can, exactly. On a graph with loops they can
# follow the same rule regardless, at a price that does not depend on the tree-width. When should we believe
# what they say?
#
# **You need** lessons 1 and 2.
#
# **You will learn**
#
# - the sum-product equations, and why they are exact on a tree;
# - how *loopy* belief propagation estimates marginals and $\ln Z$, and what damping is for;
# - where it goes wrong, and why it is then too sure of itself;
# - how max-product finds the MAP by the same messages.

# %%
import itertools

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np

import msrf_graph as mg

# %% [markdown]
# ## Messages on a tree
#
# Take a model with unary and pair factors only, written in weights $\psi = e^{-c}$:
#
# $$
# p(x) = \frac{1}{Z} \prod_i \psi_i(x_i) \prod_{\text{edges } ij} \psi_{ij}(x_i, x_j).
# $$
#
# If its graph is a tree, then cutting an edge $ij$ splits it in two. Define the *message* $m_{i \to j}(x_j)$
# as the total weight of the part that holds $i$, with the cut edge included, when $j$ is in state $x_j$. It
# is what would be left if we eliminated that whole part, as in lesson 2.
#
# That part consists of the edge, the variable $i$, and one branch for each other neighbour $k$ of $i$. Once
# $x_i$ is fixed the branches are separated, so their total weights multiply. And the total weight of a branch
# is, by definition, its own message $m_{k \to i}(x_i)$. Summing over $x_i$ gives the *sum-product* equation:
#
# $$
# m_{i \to j}(x_j) = \sum_{x_i} \psi_{ij}(x_i, x_j) \, \psi_i(x_i)
# \prod_{k \in N(i) \setminus j} m_{k \to i}(x_i).
# $$
#
# In words: *to tell $j$ what you think, combine your own preference with what all your other neighbours have
# told you, and pass that through the edge.* You leave out what $j$ said, or $j$ would hear its own opinion
# back and take it for news.
#
# All the branches at $i$ together make up the whole model. So the marginal of $x_i$ is the *belief*
#
# $$
# b_i(x_i) \propto \psi_i(x_i) \prod_{k \in N(i)} m_{k \to i}(x_i),
# $$
#
# where $\propto$ means that we divide by the sum, to make it a distribution. That division cancels any
# constant factor in a message, so we may scale each message to sum to 1, which prevents overflow.
#
# The junction tree sent its messages in a careful order. *Belief propagation* (BP) needs none. It starts with
# uniform messages, and in each *iteration* it recomputes all of them from those of the iteration before.
#
# Our examples are *Ising models*: two states, random unary costs, and a Potts coupling $J$ on every edge.
# Ignore the `damping` and `total` arguments for now.


# %%
def ising(graph, coupling, spread=0.5):
    rng = np.random.default_rng(0)
    for i in graph:
        graph.add_node(i, states=2, cost=rng.normal(0, spread, 2))
    nx.set_edge_attributes(graph, mg.Potts(coupling), "factor")
    nx.set_edge_attributes(graph, coupling * (1 - np.eye(2)), "table")  # the same costs, for our own code
    return graph


def normalised(weights):
    return weights / weights.sum()


def gathered(graph, m, i, without=None):
    """psi_i, times the messages to i from all its neighbours but one."""
    weights = np.exp(-graph.nodes[i]["cost"])
    for k in graph[i]:
        if k != without:
            weights = weights * m[k, i]
    return weights


def propagate(graph, damping=0.0, total=np.sum):
    """Yields the messages after each iteration."""
    m = {(i, j): np.full(2, 0.5) for i in graph for j in graph[i]}
    while True:
        new = {}
        for i, j in m:
            psi_ij = np.exp(-graph.edges[i, j]["table"])  # rows are x_i, and columns x_j
            message = total(psi_ij * gathered(graph, m, i, without=j)[:, None], axis=0)
            new[i, j] = normalised(m[i, j] ** damping * message ** (1 - damping))
        m = new
        yield m


def run(graph, iterations, **options):
    return list(itertools.islice(propagate(graph, **options), iterations))


def beliefs(graph, m):
    return np.array([normalised(gathered(graph, m, i)) for i in graph])


def as_array(answer):
    return np.array(list(answer.values()))


# %% [markdown]
# We try it on a tree of 15 variables, and on a grid of 4 by 4, where nothing in the derivation holds. Both
# are small enough for the junction tree to give us the truth.

# %%
tree = ising(nx.balanced_tree(2, 3), coupling=1.5)
grid = ising(nx.grid_2d_graph(4, 4), coupling=0.6)

_, axes = plt.subplots(figsize=(7, 3.4), layout="constrained")
for name, graph in (("tree", tree), ("grid", grid)):
    truth = as_array(mg.marginals(graph, "junction-tree"))
    errors = [np.abs(beliefs(graph, m) - truth).max() for m in run(graph, 15)]
    axes.semilogy(range(1, 16), np.maximum(errors, 1e-16), "o-", label=name)
axes.set(xlabel="iteration", ylabel="largest error of a belief")
axes.legend()
plt.show()

# %% [markdown]
# On the tree the error drops to rounding level at iteration 6. A leaf's message is right after one iteration,
# since it depends on no other. A message that depends only on leaves is right after two, and so on: news
# travels one edge an iteration, and the longest path in this tree has 6 edges.
#
# ## Loopy belief propagation
#
# On the grid the messages settle too, at a *fixed point*, where a further iteration changes nothing. Its
# beliefs are close to the marginals, but they are not equal to them, and more iterations do not help. BP on a
# graph with loops is called *loopy* BP. An iteration takes about $K^2$ operations for each edge, so it runs
# on models that the junction tree cannot touch.
#
# The library's backend is the same algorithm. `mg.steps` yields its answer after each iteration, so we can
# compare the two all the way.

# %%
theirs = mg.steps(grid, mg.LoopyBP(iterations=4, damping=0))
for iteration, (m, answer) in enumerate(zip(run(grid, 4), theirs), start=1):
    print(f"iteration {iteration}  by hand: {beliefs(grid, m)[0].round(5)}  library: {answer[0, 0].round(5)}")
    assert np.allclose(beliefs(grid, m), as_array(answer))

# %% [markdown]
# Those are the beliefs of one corner. To see all of them move, we take a grid with no preferences of its own,
# and observe two opposite corners in different states. The film plays in a notebook. In a script, keep the
# result and call its `.save("beliefs.gif")`.

# %%
blank = ising(nx.grid_2d_graph(5, 5), coupling=0.8, spread=0)
corners = {(0, 0): 0, (4, 4): 1}
mg.animate(blank, mg.LoopyBP(damping=0, tolerance=0.01), evidence=corners, frames=8)

# %% [markdown]
# Each corner's news spreads by one edge an iteration. The two fronts meet on the diagonal, where they cancel,
# and the changes then die away.
#
# ## Bethe's estimate of $\ln Z$
#
# By scaling the messages we seem to have thrown $Z$ away, but the beliefs can give it back. Take the
# logarithm of $p(x) = e^{-E(x)} / Z$, and average it over $p$. That gives, for any model,
#
# $$
# \ln Z = H(p) - \langle E \rangle_p, \qquad H(p) = -\sum_x p(x) \ln p(x).
# $$
#
# Here $\langle E \rangle_p$ is the mean energy. $H$ is the *entropy*, which measures how spread out a
# distribution is: it is $\ln M$ for $M$ equally likely outcomes. The mean energy is a sum of mean costs, so
# it needs only the marginals of variables and of edges. The belief of an edge gathers the branches at both
# of its ends:
#
# $$
# b_{ij}(x_i, x_j) \propto \psi_{ij}(x_i, x_j) \;
# \psi_i(x_i) \prod_{k \in N(i) \setminus j} m_{k \to i}(x_i) \;
# \psi_j(x_j) \prod_{k \in N(j) \setminus i} m_{k \to j}(x_j).
# $$
#
# On a tree these give the entropy too. Choose a root. By the Markov property, $p(x)$ is the root's marginal
# times, for each edge, the probability of the child $j$ given its parent $i$, which is $b_{ij} / b_i$. If
# variable $i$ has $d_i$ neighbours, its belief ends up $d_i - 1$ times in the denominator:
#
# $$
# p(x) = \frac{\prod_{ij} b_{ij}(x_i, x_j)}{\prod_i b_i(x_i)^{d_i - 1}},
# \qquad \text{and so} \qquad
# H(p) = \sum_{ij} H(b_{ij}) - \sum_i (d_i - 1) \, H(b_i).
# $$
#
# The edges count each variable's entropy $d_i$ times, and the second sum takes away the surplus. *Bethe's
# estimate* uses this formula whether the graph is a tree or not:
#
# $$
# \ln Z \approx \sum_{ij} \big[ H(b_{ij}) - \langle c_{ij} \rangle_{b_{ij}} \big]
# - \sum_i \big[ (d_i - 1) \, H(b_i) + \langle c_i \rangle_{b_i} \big].
# $$


# %%
def entropy(b):
    return -(b * np.log(b)).sum()


def bethe(graph, m):
    log_z = 0.0
    for i, j, c_ij in graph.edges(data="table"):
        ends = np.outer(gathered(graph, m, i, without=j), gathered(graph, m, j, without=i))
        b_ij = normalised(np.exp(-c_ij) * ends)
        log_z += entropy(b_ij) - (b_ij * c_ij).sum()
    for i, c_i in graph.nodes(data="cost"):
        b_i = normalised(gathered(graph, m, i))
        log_z -= (graph.degree[i] - 1) * entropy(b_i) + b_i @ c_i
    return log_z


for name, graph in (("tree", tree), ("grid", grid)):
    ours, theirs = bethe(graph, run(graph, 40)[-1]), mg.log_partition(graph, "loopy-bp")
    print(f"{name}  by hand: {ours:.5f}  library: {theirs:.5f}  exact: {mg.log_partition(graph):.5f}")
    assert np.isclose(ours, theirs)

# %% [markdown]
# It is exact on the tree, and a little low on the grid. In general it may err in either direction
# (exercise 2).
#
# ## When it does not settle: damping
#
# Loopy BP need not converge. Take four variables that are all joined, with a *negative* coupling, so that
# each wants to differ from the other three. With two states they cannot all have their way, and such a model
# is called *frustrated*. If they all lean to one state, then each hears that the others do, and they all
# switch together, for ever.
#
# *Damping* takes a smaller step. With a number $\lambda$ from 0 to below 1, the message becomes
#
# $$
# m \leftarrow m^{\lambda} \, (m^{\text{new}})^{1 - \lambda},
# $$
#
# which in costs is a weighted mean of the old and the new. Where $m^{\text{new}} = m$ nothing moves, so the
# fixed points are the same as before. Only the way to them changes.

# %%
rivals = ising(nx.complete_graph(4), coupling=-2.0, spread=0.3)

_, axes = plt.subplots(figsize=(7, 3.4), layout="constrained")
for damping in (0.0, 0.5):
    history = [beliefs(rivals, m)[0, 1] for m in run(rivals, 30, damping=damping)]
    axes.plot(range(1, 31), history, ".-", label=f"damping {damping}")
axes.axhline(mg.marginals(rivals)[0][1], color="black", linestyle="--", label="exact")
axes.set(xlabel="iteration", ylabel="belief that $x_0 = 1$")
axes.legend(loc="upper left")
plt.show()

# %% [markdown]
# Without damping the swings grow until the belief jumps between nearly 0 and nearly 1. With it the belief
# settles near the truth. The library damps by 0.5 unless told otherwise. If the messages still do not settle,
# it warns, and the answer's `.converged` is false.
#
# ## When it settles on the wrong answer
#
# The product of messages treats a variable's neighbours as independent witnesses. In a loop they are not:
# what $i$ says goes round, and comes back to it by another door. Does this echo fade, or grow?
#
# We can work that out. Write a message as $m = \big(\frac{1 - u}{2}, \frac{1 + u}{2}\big)$, so that its
# *lean* $u$ is 0 if it is uniform. When messages are multiplied, small leans add up. Passing through an edge,
# whose weights are 1 for agreement and $e^{-J}$ otherwise, multiplies a lean by
#
# $$
# \frac{1 - e^{-J}}{1 + e^{-J}} = \tanh(J / 2).
# $$
#
# If every variable has $d$ neighbours, each message is made from $d - 1$ others. So one iteration turns a
# small lean $u$ in all messages into
#
# $$
# u' \approx (d - 1) \tanh(J / 2) \, u.
# $$
#
# On a grid $d = 4$, and the factor passes 1 at $J = \ln 2 \approx 0.69$. Above that the faintest preference
# feeds on itself. Let us watch it happen, on a grid of 6 by 6 whose opposite sides are joined, so that every
# variable has four neighbours. State 0 costs each variable a mere 0.02.


# %%
def torus(coupling):
    graph = ising(nx.grid_2d_graph(6, 6, periodic=True), coupling)
    nx.set_node_attributes(graph, np.array([0.02, 0.0]), "cost")
    return graph


couplings = np.linspace(0, 2, 21)
exact = [mg.marginals(torus(coupling), "junction-tree") for coupling in couplings]
loopy = [mg.marginals(torus(coupling), "loopy-bp") for coupling in couplings]
assert all(answer.converged for answer in loopy)

_, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4), layout="constrained")
left.plot(couplings, [answer[0, 0][1] for answer in loopy], "o-", label="loopy BP")
left.plot(couplings, [answer[0, 0][1] for answer in exact], "k--", label="exact")
left.set(xlabel="coupling J", ylabel="$p(x_i = 1)$")
left.legend()
right.plot(couplings, [ours.log_z - truth.log_z for ours, truth in zip(loopy, exact)], "o-")
right.set(xlabel="coupling J", ylabel="Bethe's ln Z less the true one")
for axes in (left, right):
    axes.axvline(np.log(2), color="grey", linestyle=":")
plt.show()

# %% [markdown]
# The dotted line is $J = \ln 2$. Well to its left BP is excellent. Near it the belief takes off, and by
# $J = 1.5$ BP is all but certain of something that is true two times in three.
#
# At a strong coupling the model has two *modes*, or clusters of likely configurations: nearly all 0, and
# nearly all 1. The second is $e^{36 \times 0.02} \approx 2$ times as heavy. BP describes that one mode well,
# and knows nothing of the other. Its $Z$ is then two thirds of the truth, so the error on the right tends to
# $\ln \frac{2}{3} \approx -0.4$.
#
# Every one of these runs converged. *Convergence is no proof of accuracy.* Trust loopy BP where couplings are
# weak, where loops are long, or where the evidence leaves only one mode.
#
# ## Max-product
#
# Put a maximum in place of the sum. A message is then the weight of the *best* configuration of its branch:
#
# $$
# m_{i \to j}(x_j) = \max_{x_i} \psi_{ij}(x_i, x_j) \, \psi_i(x_i)
# \prod_{k \in N(i) \setminus j} m_{k \to i}(x_i).
# $$
#
# On a tree, the belief $b_i(x_i)$ is now in proportion to the weight of the best whole configuration that has
# that state at $i$. If the MAP is unique, each variable finds its part of it by taking its largest belief.
# (If several tie, fix one variable and work outwards from it, so as not to mix them.) Written in costs, the
# products become sums and the maximum a minimum, so this is also called *min-sum*.

# %%
tree = ising(nx.balanced_tree(2, 3), coupling=0.3)
ours = beliefs(tree, run(tree, 6, total=np.max)[-1]).argmax(axis=1)
theirs = as_array(mg.most_probable(tree, "loopy-bp"))
truth = as_array(mg.most_probable(tree, "junction-tree"))
print("each on its own:", np.array([c_i.argmin() for _, c_i in tree.nodes(data="cost")]))
print("MAP by hand:    ", ours)
print("library:        ", theirs)
print("exact:          ", truth)
assert np.array_equal(ours, truth) and np.array_equal(theirs, truth)

# %% [markdown]
# The first row is what each variable would choose alone, and some are overruled by their neighbours. With
# loops, max-product is again a guess. Lesson 5 repairs it, so that it says how far off it may be.
#
# ## Factors on more than two variables
#
# For a general model, the messages run along the edges of the factor graph, and are of two kinds. A variable
# tells a factor $f$ what its other factors $g$ have said. A factor tells a variable what its table makes of
# the messages from its other variables:
#
# $$
# m_{i \to f}(x_i) = \psi_i(x_i) \prod_{g \ni i, \; g \neq f} m_{g \to i}(x_i),
# \qquad
# m_{f \to i}(x_i) = \sum_{x_{f \setminus i}} \psi_f(x_f) \prod_{j \in f \setminus i} m_{j \to f}(x_j).
# $$
#
# The belief is $\psi_i$ times all the messages to $i$, as before, and it is exact if the factor graph is a
# tree. For a pair factor, putting the first equation into the second gives our old rule. This is the form
# that the library runs, and that lesson 8 uses to decode error-correcting codes.
#
# ## Summary
#
# - A message is the total weight of a branch. A belief is a variable's own weight times its messages.
# - On a tree BP is exact, after as many iterations as the longest path has edges.
# - With loops it is a cheap approximation, and Bethe's formula estimates $\ln Z$ from its beliefs.
# - Damping helps it to converge, but does not move its fixed points.
# - Strong couplings on short loops make it count evidence many times, and so be too sure.
#
# ## Exercises
#
# 1. **Check.** In lesson 1, a row of friends had the coupling 2, and the first drank coffee. Use the lean of
#    a message to find, on paper, the chance of coffee $t$ seats away.
# 2. **Check.** On a ring of $n$ binary variables with no unary costs, $Z = (1 + e^{-J})^n + (1 - e^{-J})^n$.
#    Find Bethe's estimate on paper. When is it too high?
# 3. **Build.** Update the messages one at a time, each from the newest values of the others. On a tree, find
#    an order in which one update of each is enough. Does updating in turn settle the four rivals?
# 4. **Build.** Write the message $m_{f \to i}$ of a factor on three variables. Check the beliefs on a model
#    that has only this factor and unary costs.
# 5. **Think.** Loopy BP is exact for some other model. Which one, after $t$ iterations on a triangle? Build
#    it, and check with the junction tree.
