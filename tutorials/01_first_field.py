# %% [markdown]
# # 1. A first random field
#
# Six friends each choose tea or coffee. Friends like to choose alike, and Ann loves tea. If we see Fay drink
# coffee, what do the others drink?
#
# A random field gives each joint choice $x$ an *energy* $E(x)$, a sum of *costs*, and the probability
# $p(x) = e^{-E(x)} / Z$. A cost of 1 makes a choice $e$ times rarer, and a cost of `inf` forbids it.

# %%
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np

import msrf_graph as mg

friends = nx.Graph([("Ann", "Bob"), ("Ann", "Cy"), ("Bob", "Cy"), ("Cy", "Di"), ("Di", "Ed"), ("Ed", "Fay")])
nx.set_node_attributes(friends, ["tea", "coffee"], "states")
nx.set_edge_attributes(friends, mg.Potts(1.5), "factor")  # costs 1.5 where two friends differ
friends.nodes["Ann"]["cost"] = [0.0, 3.0]  # one cost a state

# %% [markdown]
# ## Marginals
#
# A node's *marginal* is its distribution, summed over everything that the others might do. *Evidence* is what
# we have seen. Ann's pull fades along the chain, and Fay's comes from the other end.

# %%
before, after = mg.marginals(friends), mg.marginals(friends, evidence={"Fay": "coffee"})
print(after)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
mg.draw(friends, after, ax=left)
for answer, label in ((before, "no evidence"), (after, "Fay drinks coffee")):
    right.plot(list(answer), [p[1] for p in answer.values()], "o-", label=label)
right.set(ylabel="p(coffee)", ylim=(0, 1.05))
right.legend()
plt.show()

# %% [markdown]
# ## The other three queries
#
# `most_probable` is the best joint choice, `sample` draws joint choices, and `log_partition` is $\ln
# Z$.

# %%
best = mg.most_probable(friends, evidence={"Fay": "coffee"})
print(best)
print(mg.sample(friends, n=5, rng=0))
print("ln Z =", mg.log_partition(friends))

# %% [markdown]
# ## Exercises
#
# 1. How probable was it that Fay drinks coffee? Use `log_partition` twice, and check with her marginal.
# 2. The pot is too small for Ann, Bob and Cy all to take tea. Forbid that, with `mg.add_factor`.
# 3. Show that the best joint choice need not give each node its most probable state.
#
# ## Solutions

# %%
chance = np.exp(mg.log_partition(friends, evidence={"Fay": "coffee"}) - mg.log_partition(friends))
assert np.isclose(chance, before["Fay"][1])

# %%
short = friends.copy()
mg.add_factor(short, mg.Function(lambda a, b, c: np.where(a + b + c == 0, np.inf, 0)), ["Ann", "Bob", "Cy"])
assert mg.joint(short, ["Ann", "Bob", "Cy"])[0, 0, 0] == 0

# %%
pair = nx.Graph()
pair.add_nodes_from("ab", states=2)
mg.add_factor(pair, mg.Table.from_weights([[4, 0], [3, 3]]), "ab")
assert mg.most_probable(pair)["a"] == 0 and mg.marginals(pair)["a"].argmax() == 1
