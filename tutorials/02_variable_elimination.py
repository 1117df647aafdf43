# %% [markdown]
# # 2. Variable elimination and the junction tree
#
# At the end of lesson 1 the library summed over $2^{999}$ configurations, exactly and in a moment. Yet it
# cannot do the same for a grid of 50 by 50 variables with arbitrary costs, and nor can any known method. What
# makes one model easy and another hard?
#
# **You need** lesson 1, and what it means for random variables to be independent.
#
# **You will learn**
#
# - how to read independence from a model's graph;
# - how to sum out one variable at a time, and why the order matters;
# - what *tree-width* is, and why it sets the price of exact inference;
# - how the *junction tree* gives every marginal in two passes.

# %%
import itertools

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np

import msrf_graph as mg

# %% [markdown]
# ## A model to work on
#
# We take seven variables, $a$ to $g$, of $K = 3$ states each, and eight pair factors with random costs. A
# *table* will be a pair of a scope, such as `"ab"`, and an array of weights $\psi = e^{-c}$ with one axis for
# each letter.

# %%
K = 3
rng = np.random.default_rng(0)
scopes = ["ab", "ac", "bd", "cd", "ce", "df", "ef", "fg"]
tables = [(scope, np.exp(-rng.normal(0, 1.5, (K, K)))) for scope in scopes]

model = nx.Graph()
model.add_nodes_from("abcdefg", states=K)
for scope, weights in tables:
    mg.add_factor(model, mg.Table.from_weights(weights), list(scope))

places = dict(zip("abcdefg", [(0, 1), (0, 0), (1, 1), (1, 0), (2, 1), (2, 0), (3, 0)]))
_, axes = plt.subplots(figsize=(6.5, 2.6), layout="constrained")
mg.draw(model, pos=places, ax=axes)
axes.margins(0.15)
plt.show()

# %% [markdown]
# This picture is the *factor graph*: circles are variables, and each small square is a factor, joined to its
# scope. Leave out the squares, join every two variables that share a factor, and you have what we shall
# simply call the model's *graph*. Ours has two square loops and a tail.
#
# ## Separation and independence
#
# A set of variables $S$ *separates* the sets $A$ and $B$ if every path from $A$ to $B$ passes through $S$.
# In the picture, $\{c, d\}$ separates $\{a, b\}$ from $\{e, f, g\}$.
#
# Suppose that $A$, $S$ and $B$ hold all the variables between them, as they do there. No factor can touch
# both $A$ and $B$, since it would be an edge that avoids $S$. So the factors fall into two groups. Let $F$
# be the product of those that touch $A$, and $G$ that of the others:
#
# $$
# p(x) = \frac{1}{Z} \, F(x_A, x_S) \, G(x_S, x_B).
# $$
#
# Once $x_S$ is known, this is a function of $x_A$ times a function of $x_B$, and that is what independence
# means:
#
# $$
# p(x_A, x_B \mid x_S) = p(x_A \mid x_S) \, p(x_B \mid x_S).
# $$
#
# In words: *if you know the separator, one side tells you nothing more about the other.* Summing out some
# variables on either side keeps it true, so $A$ and $B$ may also be smaller. This is the *Markov property*,
# after which the fields are named. As a special case, a variable's neighbours separate it from everything
# else, and are called its *Markov blanket*.
#
# Let us test it on $a$ and $e$. `mg.joint` gives their table, and we measure how far that is from the product
# of its two marginals.


# %%
def dependence(evidence):
    joint = mg.joint(model, ["a", "e"], evidence=evidence)
    return np.abs(joint - np.outer(joint.sum(axis=1), joint.sum(axis=0))).max()


for evidence in ({}, {"c": 0}, {"c": 0, "d": 0}):
    print(f"given {evidence!s:17} the largest difference is {dependence(evidence):.6f}")
assert dependence({"c": 0}) > 1e-4 and dependence({"c": 0, "d": 0}) < 1e-12

# %% [markdown]
# Knowing $c$ is not enough, as the path $a - b - d - f - e$ is still open. Knowing $c$ and $d$ is.
#
# ## Summing out one variable at a time
#
# Separation suggests that we can deal with one side and then forget it. The tool is the distributive law,
# $uv + uw = u(v + w)$: whatever does not depend on a variable can be taken outside the sum over it. On a
# chain of four variables,
#
# $$
# Z = \sum_{x_4} \sum_{x_3} \sum_{x_2} \sum_{x_1}
# \psi_{12}(x_1, x_2) \, \psi_{23}(x_2, x_3) \, \psi_{34}(x_3, x_4)
# = \sum_{x_4} \sum_{x_3} \psi_{34}(x_3, x_4) \sum_{x_2} \psi_{23}(x_2, x_3) \sum_{x_1} \psi_{12}(x_1, x_2).
# $$
#
# Work from the right. The innermost sum gives one number for each state of $x_2$, so it is a small table,
# $m(x_2)$. We have *eliminated* $x_1$, and are left with a chain of three that has one new factor. Each step
# takes $K^2$ operations, so a chain of $n$ variables takes about $n K^2$, in place of $K^n$.
#
# The same step works in any model. To eliminate $x_i$, collect the tables that mention it, which are its
# *bucket*. Multiply them, and sum over $x_i$:
#
# $$
# m_i(x_{S_i}) = \sum_{x_i} \prod_{f \in \text{bucket } i} \psi_f(x_f).
# $$
#
# Here $S_i$ is the set of the other variables in those tables. The new table $m_i$, called a *message*,
# replaces the bucket. It says all that the rest of the model needs to know about $x_i$, and $Z$ is unchanged.
# When no variable is left, only numbers remain, and their product is $Z$.
#
# numpy's `einsum` multiplies and sums in one call: `np.einsum("ab,ac->bc", u, v)` is $\sum_a u_{ab} v_{ac}$.


# %%
def sum_product(tables, keep):
    """The product of the tables, with all variables summed out but those to keep."""
    scopes, weights = zip(*tables)
    return keep, np.einsum(f"{','.join(scopes)}->{keep}", *weights)


def eliminate(tables, order):
    for i in order:
        bucket = [(scope, weights) for scope, weights in tables if i in scope]
        rest = [(scope, weights) for scope, weights in tables if i not in scope]
        others = {j for scope, _ in bucket for j in scope} - {i}
        message = sum_product(bucket, keep="".join(sorted(others)))
        print(f"sum out {i}: {' * '.join(scope for scope, _ in bucket):16} -> {message[0] or 'a number'}")
        tables = [*rest, message]
    return np.prod([weights for _, weights in tables])


Z = eliminate(tables, "abcdefg")
print(f"ln Z by elimination: {np.log(Z):.6f}  library: {mg.log_partition(model):.6f}")
assert np.isclose(np.log(Z), mg.log_partition(model))

# %% [markdown]
# Follow the lines with the picture. Eliminating $a$ leaves a table on $b$ and $c$, which had none before.
# That table is in the bucket of $b$, and so on from left to right. No step involves more than three
# variables, so none has more than $3^3 = 27$ terms, where enumeration has $3^7 = 2187$.
#
# (On a large model these products would overflow, so the library does the same steps in costs.)
#
# ## The order matters
#
# Any order gives the same $Z$, but not for the same work. Let us start in the middle.

# %%
assert np.isclose(eliminate(tables, "dcfabeg"), Z)

# %% [markdown]
# Now the second step involves five variables, and has $3^5 = 243$ terms.
#
# We can foresee this from the graph alone. The set $S_i$ consists of the neighbours that $i$ has when its
# turn comes, and the message is a factor on all of them. So *eliminating a variable removes it, and joins
# all its neighbours to each other*. The edges that this adds are called *fill-in*. The variables of the step,
# $C_i = \{i\} \cup S_i$, are then all joined in pairs, and such a set is called a *clique*.

# %%
graph = nx.Graph(map(tuple, scopes))


def separators_of(graph, order):
    """Each variable's neighbours S_i at the time that it is eliminated."""
    graph = graph.copy()
    separators = {}
    for i in order:
        separators[i] = sorted(graph[i], key=order.index)
        graph.add_edges_from(itertools.combinations(separators[i], 2))
        graph.remove_node(i)
    return separators


_, panels = plt.subplots(1, 2, figsize=(8, 2.6), sharey=True, layout="constrained")
for axes, order in zip(panels, ["abcdefg", "dcfabeg"]):
    separators = separators_of(graph, order)
    fill_in = [(i, j) for i in order for j in separators[i] if not graph.has_edge(i, j)]
    width = max(map(len, separators.values()))
    nx.draw(graph, places, axes, with_labels=True, node_color="#dce8f5", node_size=500)
    curved = {"arrows": True, "connectionstyle": "arc3,rad=0.2"}
    nx.draw_networkx_edges(graph, places, fill_in, edge_color="tab:red", style="--", ax=axes, **curved)
    axes.set_title(f"order {order}: {len(fill_in)} edges filled in, width {width}")
plt.show()

# %% [markdown]
# The fill-in is dashed. The sweep from left to right adds one diagonal to each square. Starting in the middle
# ties together variables that were far apart, and later steps must carry them all along.
#
# The *width* $w$ of an order is the size of its largest $S_i$. Its largest clique then has $w + 1$ variables,
# and the whole elimination takes at most about
#
# $$
# n \, K^{w + 1}
# $$
#
# operations. The least width of any order is the graph's *tree-width*.
#
# | Graph | Tree-width | A best order |
# |---|---|---|
# | A chain, or any *tree* (a connected graph with no loop) | 1 | Always take a leaf |
# | A ring | 2 | Any |
# | A grid of $h$ rows and at least as many columns | $h$ | Column by column |
# | $n$ variables, all joined | $n - 1$ | Any |
#
# To find a best order is itself NP-hard, so programs use rules of thumb. A good one is *min-fill*: always
# eliminate the variable that adds the fewest edges (exercise 4). `mg.plan` searches for an order, and counts
# the work without doing it.


# %%
def grid(rows, columns):
    field = nx.grid_2d_graph(rows, columns)
    nx.set_node_attributes(field, 2, "states")
    nx.set_edge_attributes(field, mg.Potts(1.0), "factor")
    return field


sides = np.arange(4, 21, 4)
families = {
    "square grid": [grid(side, side) for side in sides],
    "strip of 4 rows": [grid(4, side**2 // 4) for side in sides],
    "chain": [grid(1, side**2) for side in sides],
}
_, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
for name, fields in families.items():
    axes.semilogy(sides**2, [mg.plan(field).work for field in fields], "o-", label=name)
axes.set(xlabel="number of binary variables", ylabel="table entries visited")
axes.legend()
plt.show()

print(mg.plan(grid(50, 50)))

# %% [markdown]
# The vertical scale is logarithmic. The chain and the strip keep their width as they grow, so their work is
# in proportion to their length. The square's width grows with its side, and each further row and column more
# than doubles the work. At 50 by 50 it is out of reach, and the plan lists the approximate methods that the
# library would use instead. This answers the opening question: *what makes a model hard is not its size but
# its tree-width.*
#
# ## The junction tree
#
# To get a marginal, eliminate every other variable and normalise the table that is left. To get all $n$
# marginals we could do that $n$ times, but most of the work would be repeated. Two passes are enough.
#
# Look at where the messages went. Each $m_i$ waits until the first variable of $S_i$ is eliminated, and is
# used in that variable's bucket. Join each clique to the clique that uses its message. As each message is
# used once, the result is a tree. Neighbouring cliques share just the variables of the message between them,
# and these separate one side of the tree from the other, so $S_i$ is called the *separator*.
#
# The library draws the tree for the order that it has chosen.

# %%
mg.draw_junction_tree(model)
plt.show()

# %% [markdown]
# The large boxes are cliques and the small ones separators. A clique that lies within a neighbour adds
# nothing, and has been merged into it. You can recognise the steps of our first elimination, and see that the
# model's loops have disappeared into the cliques. This tree happens to be a chain. That of a grid of 3 by 3,
# with the rows $abc$, $def$ and $ghi$, has branches:

# %%
mg.draw_junction_tree(nx.relabel_nodes(grid(3, 3), lambda cell: "abcdefghi"[3 * cell[0] + cell[1]]))
plt.show()

# %% [markdown]
# Each corner of the grid is eliminated in a clique of three, and the middle takes two cliques of four. Pick
# any variable, and find the cliques that hold it: they form one connected piece, since a variable travels in
# the messages until it is summed out. This is the *running intersection property*. A tree of cliques that has
# it, and has room for every factor's scope in some clique, is a *junction tree*.
#
# ## Two passes
#
# Give each factor to one clique that holds its scope, and let $\psi_C$ be the product of those of clique $C$.
# Then elimination is this rule, for the message from $C$ to a neighbour $D$:
#
# $$
# m_{C \to D}(x_{C \cap D}) = \sum_{x_{C \setminus D}} \psi_C(x_C)
# \prod_{B \in N(C) \setminus D} m_{B \to C}(x_{B \cap C}).
# $$
#
# In words: multiply your own factors by what all your *other* neighbours have told you, and sum out the
# variables that $D$ does not have. By the running intersection property those occur nowhere on the side of
# $D$, so it is safe to sum them out now.
#
# The message is the total weight of everything on the side of $C$. It does not depend on where the
# elimination will end, and that is why the work can be shared. Choose any clique as the *root*. Send messages
# inwards, from the leaves to the root, and then outwards again. Now every clique has heard from all sides,
# just as if it had been the last one, and so it has its marginal:
#
# $$
# p(x_C) = \frac{1}{Z} \, \psi_C(x_C) \prod_{B \in N(C)} m_{B \to C}(x_{B \cap C}).
# $$
#
# In the code, each clique goes by the name of the variable that it eliminates.

# %%
order = "abcdefg"
separators = separators_of(graph, order)
cliques = {i: i + "".join(separators[i]) for i in order}
inwards = [(i, separators[i][0]) for i in order[:-1]]
outwards = [(D, C) for C, D in reversed(inwards)]
tree = nx.Graph(inwards)

psi = {C: [(scope, np.ones([K] * len(scope)))] for C, scope in cliques.items()}
for scope, weights in tables:
    first = min(scope, key=order.index)
    psi[first].append((scope, weights))

m = {}
for C, D in inwards + outwards:
    heard = [m[B, C] for B in tree[C] if B != D]
    shared = "".join(j for j in cliques[C] if j in cliques[D])
    m[C, D] = sum_product(psi[C] + heard, keep=shared)

answer = mg.marginals(model, "junction-tree")
for i in order:
    _, weights = sum_product(psi[i] + [m[B, i] for B in tree[i]], keep=i)
    print(f"{i} in clique {cliques[i]:3}  by hand: {(weights / Z).round(3)}  library: {answer[i].round(3)}")
    assert np.allclose(weights / Z, answer[i])

# %% [markdown]
# Twelve messages, two on each edge, have given all seven marginals. We divided each by the same $Z$, so every
# clique knows the partition function too.
#
# The other two questions of lesson 1 need only the inward pass, and a walk back through the buckets. For a
# draw, choose each variable given those that were eliminated after it (exercise 5). For the MAP, note that
# $\min(u + v, u + w) = u + \min(v, w)$ is a distributive law too. So the same algorithm, with costs added in
# place of weights multiplied and minima in place of sums, finds the least energy (exercise 3).
#
# ## Summary
#
# - Variables that a set $S$ separates in the graph are independent once $x_S$ is known.
# - Eliminating a variable replaces its bucket with one message, and joins its neighbours.
# - The work is about $n K^{w + 1}$, where $w$ is the order's width. At best $w$ is the tree-width.
# - The cliques of an elimination form a junction tree, and two passes over it give all the marginals.
# - Ask `mg.plan` whether exact inference is within reach. Lessons 3 and 4 are for when it is not.
#
# ## Exercises
#
# 1. **Check.** A *star* has one centre and 10 leaves. What is the width, and how many edges are filled in, if
#    the centre goes first? And if it goes last?
# 2. **Check.** An observed variable has only one state left, so it drops out of the graph. Which single
#    observation turns our model into a tree? Check with `mg.plan(model, evidence=...)`.
# 3. **Build.** Find the MAP by elimination. Keep each bucket's summed costs, and walk back through them.
# 4. **Build.** Write the min-fill rule. Compare its width on a grid of 8 by 8 with those of random orders,
#    and with the tree-width.
# 5. **Build.** Draw exact samples by walking back through the buckets, and check their frequencies.
# 6. **Think.** Separation implies independence. Does independence imply separation? Look for a model of three
#    binary variables, all joined, in which every two are independent.
