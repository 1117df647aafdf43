# %% [markdown]
# # 1. A first random field
#
# Six friends each order tea or coffee. Friends like to order alike, and Ann loves tea. We see Fay, who has
# never met Ann, drinking coffee. What does that tell us about the others, and how sure can we be?
#
# **You need** the sum rule of probability and conditional probability, $\exp$ and $\ln$, and a little numpy.
#
# **You will learn**
#
# - how small local *costs* define a probability distribution over many variables;
# - the four questions that the rest of the course asks of such a distribution;
# - how to answer all four by brute force, and how to ask them of the library.

# %%
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np

import msrf_graph as mg

# %% [markdown]
# ## Costs and energy
#
# Give each friend $i$ a *variable* $x_i$. It takes one of $K$ *states*, and here $K = 2$: state 0 is tea and
# state 1 is coffee. A *configuration*, or *assignment*, $x = (x_1, \dots, x_n)$ gives a state to each of the
# $n$ variables, so there are $K^n$ configurations. Ours has $2^6 = 64$.
#
# We could invent a probability for each of the 64, but that is not how we know things. What we know is local:
# Ann dislikes coffee, and she does not like to differ from Bob. Each such piece of knowledge is a *factor*.
# A factor $f$ looks at a few variables $x_f$, its *scope*, and charges a *cost* $c_f(x_f)$ for their states.
# The *energy* of a configuration is the sum of all its costs:
#
# $$
# E(x) = \sum_f c_f(x_f).
# $$
#
# Our model has factors of two kinds. A *unary* cost $c_i(x_i)$ looks at one variable: coffee costs Ann 3. A
# *pair* cost $c_{ij}(x_i, x_j)$ looks at two: friends who order differently pay $J_{ij}$, the strength of
# their friendship. This pair cost is so common that it has a name, the *Potts* cost, and $J_{ij}$ is called
# its *coupling*:
#
# $$
# c_{ij}(x_i, x_j) = \begin{cases} 0 & \text{if } x_i = x_j, \\ J_{ij} & \text{otherwise.} \end{cases}
# $$
#
# In the library a model is a networkx graph. A node is a variable, with its `states` and its unary `cost`,
# and an edge carries a pair `factor`.

# %%
names = ["Ann", "Bob", "Cy", "Di", "Ed", "Fay"]
drinks = ["tea", "coffee"]
ann_cost = np.array([0.0, 3.0])  # one cost for each state
couplings = {
    ("Ann", "Bob"): 1.5,
    ("Ann", "Cy"): 1.5,
    ("Bob", "Cy"): 1.5,
    ("Cy", "Di"): 2.0,
    ("Di", "Ed"): 1.0,
    ("Ed", "Fay"): 2.0,
}

friends = nx.Graph()
friends.add_nodes_from(names, states=drinks)
friends.nodes["Ann"]["cost"] = ann_cost
for (i, j), coupling in couplings.items():
    friends.add_edge(i, j, factor=mg.Potts(coupling))

places = dict(zip(names, [(0, 0.5), (0, -0.5), (1, 0), (2, 0), (3, 0), (4, 0)]))
_, axes = plt.subplots(figsize=(7, 2.4), layout="constrained")
mg.draw(friends, pos=places, ax=axes)
nx.draw_networkx_edge_labels(friends, places, couplings, rotate=False, ax=axes)
plt.show()

# %% [markdown]
# Ann, Bob and Cy all know each other. Fay is linked to them only by a chain of friendships, and its weakest
# link is between Di and Ed. The variables that share a factor with $i$ are its *neighbours*, $N(i)$.
#
# Now we work out the energy of every configuration. We keep them in an array `E` with one axis for each
# friend, so that `E[0, 0, 0, 0, 1, 1]` is the energy when only Ed and Fay take coffee. `np.indices` gives,
# for each friend, an array of the same shape that holds that friend's state in each configuration.

# %%
x = dict(zip(names, np.indices([2] * 6)))

E = ann_cost[x["Ann"]]
for (i, j), coupling in couplings.items():
    E = E + coupling * (x[i] != x[j])

order = dict(zip(names, ["tea", "tea", "tea", "tea", "coffee", "coffee"]))
print("by hand:", E[0, 0, 0, 0, 1, 1], " library:", mg.energy(friends, order))
assert E[0, 0, 0, 0, 1, 1] == mg.energy(friends, order)

# %% [markdown]
# Ann has her tea, and the only friends who differ are Di and Ed, so the energy is 1.
#
# ## From energy to probability
#
# Low energy should mean high probability. We give each configuration the *weight* $e^{-E(x)}$, and divide by
# the total weight so that the probabilities sum to 1:
#
# $$
# p(x) = \frac{e^{-E(x)}}{Z}, \qquad Z = \sum_x e^{-E(x)}.
# $$
#
# The sum runs over all $K^n$ configurations. The total weight $Z$ is called the *partition function*, and a
# distribution of this form is a *Markov random field*, or a *field* for short.
#
# Why the exponential? Because it turns the sum of costs into a product. If we call $\psi_f = e^{-c_f}$ the
# weight of factor $f$, then
#
# $$
# p(x) = \frac{1}{Z} \prod_f \psi_f(x_f),
# $$
#
# which is where factors get their name. Each one multiplies the probability by an amount of its own, whatever
# the others do. To compare two configurations $x$ and $y$ we do not even need $Z$:
#
# $$
# \frac{p(x)}{p(y)} = e^{-(E(x) - E(y))}.
# $$
#
# So only differences of energy matter. One more unit of cost (a *nat*) makes a configuration $e \approx 2.7$
# times rarer, and a cost of $\infty$ forbids it. Many books work with the weights $\psi_f$, and call them
# potentials. The library works with costs, since a product of a million weights overflows or vanishes in
# floating point and a sum of a million costs does not. For the same reason it returns $\ln Z$ and not $Z$.

# %%
Z = np.exp(-E).sum()
p = np.exp(-E) / Z

log_z = mg.log_partition(friends)
print(f"ln Z by hand: {np.log(Z):.6f}  library: {log_z:.6f}")
assert np.isclose(np.log(Z), log_z)

# %%
likeliest = np.argsort(E, axis=None, kind="stable")[:12]
labels = ["".join("tC"[x[i].flat[k]] for i in names) for k in likeliest]

_, axes = plt.subplots(figsize=(8, 3.2), layout="constrained")
bars = axes.bar(labels, p.flat[likeliest])
axes.bar_label(bars, [f"E = {energy:g}" for energy in E.flat[likeliest]], fontsize=9)
axes.set(xlabel="the orders of Ann, Bob, Cy, Di, Ed and Fay (t: tea, C: coffee)", ylabel="p(x)")
axes.tick_params(axis="x", labelsize=9)
axes.margins(x=0.01, y=0.1)
plt.show()

# %% [markdown]
# These are the 12 likeliest of the 64 configurations. Tea all round costs nothing, and comes first. Each unit
# of energy divides the height of a bar by $e$. Notice that even the best configuration happens less than half
# of the time, because its rivals are many.
#
# Computing $\ln Z$ is the first of our four questions. It looks like mere bookkeeping, but we shall see that
# it is the key to the others.
#
# ## Marginals
#
# Usually we care about one variable at a time: what will Di drink? The *marginal* of $x_i$ adds up the
# probabilities of all the configurations in which $x_i$ has a given state $k$:
#
# $$
# p(x_i = k) = \sum_{x \,:\, x_i = k} p(x).
# $$
#
# We say that the other variables have been *summed out*.


# %%
def marginal(p, i):
    return np.array([p[x[i] == k].sum() for k in range(2)])


before = mg.marginals(friends)
for i in names:
    print(f"{i:4} by hand: {marginal(p, i).round(3)}  library: {before[i].round(3)}")
    assert np.allclose(marginal(p, i), before[i])

# %% [markdown]
# Each row is $p(\text{tea})$ and $p(\text{coffee})$. Nobody but Ann has a taste of their own, and yet
# everybody leans to tea. Her influence travels along the friendships, and fades as it goes.
#
# ## Evidence
#
# Now we see Fay drink coffee. What we have observed is the *evidence*, $o$. By the definition of conditional
# probability, the configurations that contradict it drop out, and the others keep their proportions:
#
# $$
# p(x \mid o) = \frac{e^{-E(x)}}{Z_o} \ \text{ if } x \text{ agrees with } o, \qquad
# Z_o = \sum_{x \text{ agrees with } o} e^{-E(x)}.
# $$
#
# This is a random field again. It is the old one with one more unary cost, which is $\infty$ where Fay has
# tea. So *evidence is just more cost*, and any method that works without evidence works with it. The two
# partition functions also tell us how likely the evidence was:
#
# $$
# p(o) = \frac{Z_o}{Z}.
# $$

# %%
E_seen = E + np.array([np.inf, 0.0])[x["Fay"]]
Z_seen = np.exp(-E_seen).sum()
p_seen = np.exp(-E_seen) / Z_seen

seen = {"Fay": "coffee"}
after = mg.marginals(friends, evidence=seen)
for i in names:
    print(f"{i:4} by hand: {marginal(p_seen, i).round(3)}  library: {after[i].round(3)}")
    assert np.allclose(marginal(p_seen, i), after[i])
print(f"the chance of the evidence was {Z_seen / Z:.3f}")

# %%
_, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
axes.plot(names, [before[i][1] for i in names], "o-", label="no evidence")
axes.plot(names, [after[i][1] for i in names], "s-", label="Fay drinks coffee")
axes.set(ylabel="p(coffee)", ylim=(0, 1.05))
axes.legend()
plt.show()

# %% [markdown]
# This answers our opening question. The evidence moves Ed a great deal. Much less of it crosses the weak link
# to Di, who still probably has tea, and very little reaches Ann. But some does: a field can relate variables
# that share no factor.
#
# ## The most probable configuration
#
# Sometimes we must commit to one story about everybody. The configuration of highest probability is called
# the *MAP*, for *maximum a posteriori*, which means "greatest after the evidence". As $Z$ is the same for all
# configurations, it is simply the one of least energy:
#
# $$
# x^* = \arg\max_x p(x) = \arg\min_x E(x).
# $$

# %%
by_hand = {i: drinks[x[i].flat[E_seen.argmin()]] for i in names}
best = mg.most_probable(friends, evidence=seen)
print("by hand:", by_hand)
print("library:", dict(best))
print(f"its energy is {best.energy:g}, and its probability {p_seen.max():.2f}")
assert dict(best) == by_hand

# %% [markdown]
# Somewhere between Ann's tea and Fay's coffee two friends must differ, and the MAP puts the break at the
# weakest link. Here it also gives each friend their likeliest drink, but that is not always so (exercise 4).
#
# ## Draws
#
# The last question is: what does a typical evening look like? A *draw*, or *sample*, is a configuration
# chosen at random with probability $p(x)$. With the whole table in hand, that is one roll of a 64-sided die.
#
# Draws let us estimate anything. The share of draws in which something happens approaches its probability, so
# we can ask about the number of coffees, which no single marginal tells us.

# %%
coffees = sum(x.values())  # in each configuration
exact = np.bincount(coffees.ravel(), weights=p_seen.ravel())

count = 2000
rolls = np.random.default_rng(0).choice(64, size=count, p=p_seen.ravel())
ours = np.bincount(coffees.flat[rolls], minlength=7) / count

draws = mg.sample(friends, n=count, evidence=seen, rng=0)
theirs = np.bincount(sum(draws[i] == "coffee" for i in names), minlength=7) / count

print("exact:  ", exact.round(2))
print("by hand:", ours.round(2))
print("library:", theirs.round(2))
assert np.allclose(ours, exact, atol=0.04) and np.allclose(theirs, exact, atol=0.04)

# %% [markdown]
# The columns are for 0 to 6 coffees. Two is the likeliest number, as in the MAP, but the whole table may turn
# to coffee too. The estimates are off by up to 0.02, and lesson 4 explains why by that much.
#
# ## Why there is more to learn
#
# What we have done is called *enumeration*, and its table has $K^n$ entries. At a thousand million entries a
# second, 30 friends take a second, 60 take 36 years, and 90 take longer than the age of the universe. A small
# photograph has 100,000 variables. The library did not enumerate, and it has no trouble with a long row of
# friends:

# %%
row = nx.path_graph(1000)
nx.set_node_attributes(row, drinks, "states")
nx.set_edge_attributes(row, mg.Potts(2.0), "factor")

answer = mg.marginals(row, evidence={0: "coffee"})
print("p(coffee) at seats 1, 5 and 999:", [round(float(answer[i][1]), 3) for i in (1, 5, 999)])
print(f"exact: {answer.exact}, by {answer.backend}")

# %% [markdown]
# The library calls a method of inference a *backend*, and chooses one unless we name it. This one has summed
# exactly over $2^{999}$ configurations. Lesson 2 shows how.
#
# ## Summary
#
# - A random field is a sum of local costs, the energy $E(x)$, with $p(x) = e^{-E(x)} / Z$.
# - Evidence is an infinite cost on the states that were not seen, and $p(o) = Z_o / Z$.
# - Enumeration answers every question, in time $K^n$. The questions are:
#
# | Question | In symbols | In the library |
# |---|---|---|
# | What is the total weight? | $\ln Z$ | `mg.log_partition` |
# | How likely is each state of one variable? | $p(x_i)$ | `mg.marginals` |
# | Which configuration is best? | $\arg\min_x E(x)$ | `mg.most_probable` |
# | What is a typical one? | $x \sim p$ | `mg.sample` |
#
# ## Exercises
#
# 1. **Check.** Take only Ann and Bob, with Ann's cost and their coupling of 1.5. On paper, list the four
#    energies, and find $Z$ and the chance that Bob has coffee. Compare with the library.
# 2. **Check.** Add 10 to both of Ann's costs. Predict what happens to the marginals and to $\ln Z$.
# 3. **Build.** The pot is too small for Ann, Bob and Cy all to take tea. Forbid that, with
#    `mg.add_factor(graph, mg.Table(costs), scope)`, where `costs` has an axis for each node of the scope.
#    Who gives way?
# 4. **Think.** Find a model of two variables whose MAP does not give each variable its likeliest state. Can
#    the likeliest states, taken together, even be forbidden?
# 5. **Think.** Multiply every cost by a number $\beta$, the *inverse temperature*. What becomes of $p$ as
#    $\beta \to 0$, and as $\beta \to \infty$? Show that $d \ln Z / d\beta$ is minus the mean of $E$.
