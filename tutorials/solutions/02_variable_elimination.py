# %% [markdown]
# # Solutions to 2. Variable elimination and the junction tree
#
# We first rebuild the lesson's model, keeping its tables as costs this time, and the function that eliminates
# on the graph alone.

# %%
import itertools

import networkx as nx
import numpy as np

import msrf_graph as mg

K = 3
rng = np.random.default_rng(0)
scopes = ["ab", "ac", "bd", "cd", "ce", "df", "ef", "fg"]
tables = [(scope, rng.normal(0, 1.5, (K, K))) for scope in scopes]

model = nx.Graph()
model.add_nodes_from("abcdefg", states=K)
for scope, costs in tables:
    mg.add_factor(model, mg.Table(costs), list(scope))


def fill_in(graph, i):
    """The edges that eliminating i would add."""
    return [pair for pair in itertools.combinations(graph[i], 2) if not graph.has_edge(*pair)]


def width_and_fill(graph, order):
    graph = graph.copy()
    width = filled = 0
    for i in order:
        edges = fill_in(graph, i)
        width = max(width, len(graph[i]))
        filled += len(edges)
        graph.add_edges_from(edges)
        graph.remove_node(i)
    return width, filled


# %% [markdown]
# ## Exercise 1
#
# *A star has one centre and 10 leaves. What is the width, and how many edges are filled in, if the centre
# goes first? And if it goes last?*
#
# The centre has 10 neighbours, so taking it first has width 10, and joins all $10 \cdot 9 / 2 = 45$ pairs of
# leaves. A leaf has one neighbour, so taking the leaves first has width 1 and adds nothing. Even a tree is
# expensive in a bad order.

# %%
star = nx.star_graph(10)  # node 0 is the centre
first, last = width_and_fill(star, range(11)), width_and_fill(star, range(10, -1, -1))
print("width and fill-in with the centre first:", first, " last:", last)
assert first == (10, 45) and last == (1, 0)

# %% [markdown]
# ## Exercise 2
#
# *Which single observation turns our model into a tree?*
#
# The variable must lie on both loops, $a - b - d - c$ and $c - d - f - e$. So it is $c$ or $d$.
#
# This gives another exact method, *cutset conditioning*: fix $c$ at each of its $K$ states in turn, solve the
# tree that remains, and add up the results. It needs only the memory of a tree.

# %%
widths = {i: mg.plan(model, evidence={i: 0}).treewidth for i in "abcdefg"}
print(widths)
assert [i for i, width in widths.items() if width == 1] == ["c", "d"]

cases = [np.exp(mg.log_partition(model, evidence={"c": k})) for k in range(K)]
assert np.isclose(np.log(sum(cases)), mg.log_partition(model))

# %% [markdown]
# ## Exercise 3
#
# *Find the MAP by elimination.*
#
# Let $T_i(x_i, x_{S_i})$ be the sum of the costs in the bucket of $i$. The message is now
#
# $$
# m_i(x_{S_i}) = \min_{x_i} T_i(x_i, x_{S_i}),
# $$
#
# the least cost of everything eliminated so far that hangs on $S_i$, for each state of $S_i$. The last
# message is the least energy. To find the states that reach it, go through the variables in reverse. All of
# $S_i$ was eliminated after $i$, so its states are known by then, and we take the $x_i$ that minimises $T_i$.
#
# `einsum` cannot take minima. So we give every table all seven axes, of length 1 for the variables that it
# lacks, and let broadcasting add them.

# %%
order = "abcdefg"


def bucket_tables(reduce):
    """T_i for each variable, and the last message. `reduce(T, axis)` eliminates an axis of costs."""
    waiting = [costs.reshape([K if i in scope else 1 for i in order]) for scope, costs in tables]
    T = []
    for axis in range(len(order)):
        T.append(sum(costs for costs in waiting if costs.shape[axis] > 1))
        waiting = [costs for costs in waiting if costs.shape[axis] == 1]
        waiting.append(np.expand_dims(reduce(T[axis], axis), axis))
    return T, sum(waiting).item()


def walk_back(T, choose):
    """States for all variables. `choose(costs)` picks one, from its costs given the later variables."""
    x = [0] * len(order)
    for axis in reversed(range(len(order))):
        full = np.broadcast_to(T[axis], [K] * len(order))
        x[axis] = int(choose(full[(*x[:axis], slice(None), *x[axis + 1 :])]))
    return dict(zip(order, x))


T, least = bucket_tables(np.min)
ours, best = walk_back(T, np.argmin), mg.most_probable(model)
print(f"by hand: {ours}, energy {least:.4f}")
print(f"library: {dict(best)}, energy {best.energy:.4f}")
assert ours == dict(best) and np.isclose(least, best.energy)

# %% [markdown]
# ## Exercise 4
#
# *Write the min-fill rule. Compare its width on a grid of 8 by 8 with those of random orders, and with the
# tree-width.*


# %%
def min_fill(graph):
    graph = graph.copy()
    order = []
    while graph:
        i = min(graph, key=lambda i: len(fill_in(graph, i)))
        graph.add_edges_from(fill_in(graph, i))
        graph.remove_node(i)
        order.append(i)
    return order


grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(8, 8))
by_rows, _ = width_and_fill(grid, range(64))
greedy, _ = width_and_fill(grid, min_fill(grid))
at_random = [width_and_fill(grid, rng.permutation(64))[0] for _ in range(20)]
print(f"row by row: {by_rows}  min-fill: {greedy}  at random: {min(at_random)} to {max(at_random)}")
assert 8 == by_rows < greedy < min(at_random)

# %% [markdown]
# Min-fill is far better than chance, and each unit of width that it saves divides the largest table by $K$.
# But it misses the tree-width of 8. It nibbles at all four corners, where steps are cheap, and pays when the
# four fronts meet. No simple rule is always best, which is why the library tries several.
#
# ## Exercise 5
#
# *Draw exact samples by walking back through the buckets, and check their frequencies.*
#
# Eliminate by sums, which in costs is $m_i = -\ln \sum_{x_i} e^{-T_i}$. When the turn of $i$ comes, the
# tables in hand define the marginal of $x_i$ and all later variables. Only those in its bucket mention $x_i$,
# so
#
# $$
# p(x_i \mid \text{the later variables}) \propto e^{-T_i(x_i, x_{S_i})}.
# $$
#
# By the chain rule, drawing from these conditionals in reverse order gives a draw from $p$. The code is that
# of exercise 3, with a sum for the minimum and a random choice for the best one.


# %%
def soft_min(costs, axis):
    return -np.log(np.exp(-costs).sum(axis))


def draw(costs):
    weights = np.exp(-costs)
    return rng.choice(K, p=weights / weights.sum())


T, minus_log_z = bucket_tables(soft_min)
assert np.isclose(-minus_log_z, mg.log_partition(model))

draws = [walk_back(T, draw) for _ in range(1000)]
answer = mg.marginals(model)
for i in "adg":
    frequencies = np.bincount([x[i] for x in draws], minlength=K) / len(draws)
    print(f"{i}  frequencies: {frequencies.round(2)}  marginal: {answer[i].round(2)}")
    assert np.allclose(frequencies, answer[i], atol=0.05)

# %% [markdown]
# ## Exercise 6
#
# *Does independence imply separation? Look for a model of three binary variables, all joined, in which every
# two are independent.*
#
# It does not. Toss two fair coins $a$ and $b$, and let $c$ be 1 if they differ. That is one factor, which
# allows the four configurations with an even sum. Any two of the variables take each of their four pairs of
# states once, so they are independent. Yet any two determine the third, so no edge can be spared.
#
# The graph tells us the independences that hold *whatever the costs are*. Particular costs can add more.
# Notice too that $a$ and $b$ become dependent once $c$ is seen. Lesson 6 draws arrows to express that.

# %%
coins = nx.Graph()
coins.add_nodes_from("abc", states=2)
is_even = np.indices((2, 2, 2)).sum(axis=0) % 2 == 0
mg.add_factor(coins, mg.Table(np.where(is_even, 0, np.inf)), ["a", "b", "c"])

given_c = mg.joint(coins, ["a", "b"], evidence={"c": 0})
print("p(a, b):        ", mg.joint(coins, ["a", "b"]).round(2).tolist())
print("p(a, b | c = 0):", given_c.round(2).tolist())
assert all(np.allclose(mg.joint(coins, pair), 0.25) for pair in itertools.combinations("abc", 2))
assert np.allclose(given_c, np.eye(2) / 2)
