# %% [markdown]
# # Solutions to 13. The append operator, and contour grouping

# %%
import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_append import append, collapse, split

# %% [markdown]
# ## Exercise 1
#
# *Append $(0.2, 0.8)$ and $(0.5, 0.25, 0.25)$. How would you get them back?*
#
# There are $k = 2$ members, so we lay them end to end and halve: $(0.1, 0.4, 0.25, 0.125, 0.125)$. The
# members need not have the same number of states. To get one back, condition on it:
#
# $$
# p(x \mid i) = \frac{p(i, x)}{\sum_y p(i, y)} = \frac{p_i(x) / k}{1 / k} = p_i(x).
# $$
#
# So `split` cuts the vector, and normalises each stretch.

# %%
appended = append([0.2, 0.8], [0.5, 0.25, 0.25])
first, second = split(appended, [2, 3])
print(appended, first, second)
assert np.allclose(appended, [0.1, 0.4, 0.25, 0.125, 0.125])
assert np.allclose(first, [0.2, 0.8]) and np.allclose(second, [0.5, 0.25, 0.25])

# %% [markdown]
# ## Exercise 2
#
# *Is the operator associative?*
#
# No. The inner append gives the first two members a half each. The outer one treats that result as one
# member, and halves it again. The shares are $(1/4, 1/4, 1/2)$, where the other bracketing gives
# $(1/2, 1/4, 1/4)$, and appending all three at once gives a third each. Laying *costs* end to end, as
# `collapse` does, is associative, since nothing is normalised on the way.

# %%
p = [0.5, 0.5]
for nested, expected in (
    (append(append(p, p), p), [1 / 4, 1 / 4, 1 / 2]),
    (append(p, append(p, p)), [1 / 2, 1 / 4, 1 / 4]),
    (append(p, p, p), [1 / 3, 1 / 3, 1 / 3]),
):
    shares = nested.reshape(3, 2).sum(axis=1)
    print(shares.round(3))
    assert np.allclose(shares, expected)

# %% [markdown]
# ## Exercise 3
#
# *A handle has costs $(4, 3)$ and its upper half $(2, 1.5)$. Add a member "nothing". What should it cost, and
# how likely is it?*
#
# Our costs are minus the logarithm of a ratio: the density of what we see if the member is there, over its
# density if all is clutter. "Nothing" *is* the claim that all is clutter, so its ratio is 1 and its cost 0.
# It is also the cost of a member with no points. It wins whenever every other cost is positive, and here
#
# $$
# p(\text{nothing}) = \frac{1}{1 + e^{-4} + e^{-3} + e^{-2} + e^{-1.5}} = 0.701.
# $$
#
# If handles are seldom hidden, add minus the logarithm of the prior odds of that. "Nothing" has no place, and
# so no springs.

# %%
tree = nx.Graph()
tree.add_node("handle", states=["B", "C"], cost=[4, 3])
tree.add_node("upper handle", states=["B", "C"], cost=[2, 1.5], parent="handle")
tree.add_node("nothing", states=["-"], cost=[0], parent="handle")
belief = mg.marginals(collapse(tree))["handle"]
print(mg.most_probable(collapse(tree))["handle"], f"has probability {belief[-1]:.3f}")
assert np.isclose(belief[-1], 1 / (1 + np.exp([-4, -3, -2, -1.5]).sum()))

# %% [markdown]
# ## Exercise 4
#
# *The two halves of the handle are two different segments. What do the most probable state and the marginals
# report?*
#
# With the lesson's costs, each half earns about 4 on its own segment. The whole handle earns 4 and pays 8 on
# either. A variable has one state, so the most probable state names the slightly better half, and is silent
# on the other. The marginal is shared between the two halves, and so shows both.
#
# Read it with care, though. The model takes the two for rival explanations, and gives each about a half,
# although both are true. The tree also earns only 4, where 8 points were seen. This is the price of having
# $kK$ states and not $K^k$. A detector can make up for it as `group` does: it gives each piece an append node
# of its own, whose members are the piece and the larger parts that hold it.

# %%
tree = nx.Graph()
tree.add_node("handle", states=["B", "C"], cost=[4, 4])
tree.add_node("upper handle", states=["B", "C"], cost=[-4, 3], parent="handle")
tree.add_node("lower handle", states=["B", "C"], cost=[3, -3.9], parent="handle")
field = collapse(tree)
belief = dict(zip(field.nodes["handle"]["states"], mg.marginals(field)["handle"]))
print("most probable:", mg.most_probable(field)["handle"])
for state, probability in belief.items():
    print(state, f"{probability:.3f}")
assert belief["upper handle", "B"] > belief["lower handle", "C"] > 0.45

# %% [markdown]
# ## Exercise 5
#
# *With $L$ levels, how many states has the appended variable? Which level is likeliest if all costs are 0?*
#
# Level $\ell$, counted from 0 at the whole part, has $2^\ell$ members. So there are $2^L - 1$ members, and
# $(2^L - 1) K$ states: fewer than twice as many as the finest level has alone.
#
# If all costs are 0, every state is as likely as any other, and a level's probability is in proportion to its
# members, $2^\ell / (2^L - 1)$. The finest level gets more than half, for no better reason than that it has
# more tickets in the draw. Adding $\ell \ln 2$ to the costs of level $\ell$ divides its weight by $2^\ell$,
# and makes the levels equal.

# %%
levels = np.array([0, 1, 1, 2, 2, 2, 2])  # member m has the parent (m - 1) // 2
for charge, expected in ((0, [1 / 7, 2 / 7, 4 / 7]), (np.log(2), [1 / 3, 1 / 3, 1 / 3])):
    tree = nx.Graph()
    for m, level in enumerate(levels):
        tree.add_node(m, states=5, cost=np.full(5, level * charge), parent=(m - 1) // 2 if m else None)
    of_members = mg.marginals(collapse(tree))[0].reshape(7, 5).sum(axis=1)
    of_levels = np.bincount(levels, of_members)
    print(f"a charge of {charge:.3f} a level:", of_levels.round(3))
    assert np.allclose(of_levels, expected)
