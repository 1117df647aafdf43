# %% [markdown]
# # Solutions to 1. A first random field
#
# We first rebuild the six friends. The function can scale all costs by `beta`, for exercise 5.

# %%
import networkx as nx
import numpy as np

import msrf_graph as mg

names = ["Ann", "Bob", "Cy", "Di", "Ed", "Fay"]
couplings = {
    ("Ann", "Bob"): 1.5,
    ("Ann", "Cy"): 1.5,
    ("Bob", "Cy"): 1.5,
    ("Cy", "Di"): 2.0,
    ("Di", "Ed"): 1.0,
    ("Ed", "Fay"): 2.0,
}


def friends(beta=1.0):
    graph = nx.Graph()
    graph.add_nodes_from(names, states=["tea", "coffee"])
    graph.nodes["Ann"]["cost"] = [0.0, 3.0 * beta]
    for (i, j), coupling in couplings.items():
        graph.add_edge(i, j, factor=mg.Potts(beta * coupling))
    return graph


# %% [markdown]
# ## Exercise 1
#
# *Take only Ann and Bob. List the four energies, and find $Z$ and the chance that Bob has coffee.*
#
# Ann pays 3 for coffee, and the pair pays 1.5 if they differ.
#
# | Ann | Bob | $E$ | $e^{-E}$ |
# |---|---|---|---|
# | tea | tea | 0 | 1 |
# | tea | coffee | 1.5 | 0.223 |
# | coffee | tea | 4.5 | 0.011 |
# | coffee | coffee | 3 | 0.050 |
#
# The weights add up to $Z = 1.284$. Bob has coffee in the second and fourth rows, so his chance is
# $(0.223 + 0.050) / 1.284 = 0.213$.

# %%
pair = mg.submodel(friends(), ["Ann", "Bob"])
Z = np.exp(mg.log_partition(pair))
chance = mg.marginals(pair)["Bob"][1]
print(f"Z = {Z:.3f}, and p(Bob has coffee) = {chance:.3f}")
assert np.allclose([Z, chance], [1.284, 0.213], atol=0.001)

# %% [markdown]
# ## Exercise 2
#
# *Add 10 to both of Ann's costs. Predict what happens to the marginals and to $\ln Z$.*
#
# Ann pays one of her two costs in every configuration, so every energy rises by 10. Every weight, and so $Z$,
# is multiplied by $e^{-10}$. That cancels in $p(x) = e^{-E(x)} / Z$, so no probability changes, while $\ln Z$
# falls by 10. A value of $\ln Z$ therefore means nothing alone. Differences, such as $\ln Z_o - \ln Z$, do.

# %%
dearer = friends()
dearer.nodes["Ann"]["cost"] = [10.0, 13.0]
old, new = mg.marginals(friends()), mg.marginals(dearer)
print(f"ln Z goes from {old.log_z:.3f} to {new.log_z:.3f}")
assert np.isclose(new.log_z, old.log_z - 10)
assert all(np.allclose(old[i], new[i]) for i in names)

# %% [markdown]
# ## Exercise 3
#
# *The pot is too small for Ann, Bob and Cy all to take tea. Forbid that. Who gives way?*
#
# The rule looks at three variables, so it cannot sit on an edge. Its table is $2 \times 2 \times 2$, with
# $\infty$ at (tea, tea, tea) and 0 elsewhere. The cheapest ways to obey it all cost 3:
#
# - Bob alone takes coffee, and differs from Ann and from Cy;
# - Cy takes coffee, and Di, Ed and Fay follow;
# - Bob and Cy both do, with Di, Ed and Fay, so that only Ann has tea;
# - everyone takes coffee, and Ann pays her own cost.
#
# Bob has coffee in three of these four, and so has Cy, but Ann in only one. We expect the marginals to be
# near $3/4$, $3/4$ and $1/4$.

# %%
costs = np.zeros((2, 2, 2))
costs[0, 0, 0] = np.inf
short = friends()
mg.add_factor(short, mg.Table(costs), ["Ann", "Bob", "Cy"])

answer = mg.marginals(short)
coffee = [answer[i][1] for i in ["Ann", "Bob", "Cy"]]
print("p(coffee) for Ann, Bob and Cy:", np.round(coffee, 3))
assert mg.joint(short, ["Ann", "Bob", "Cy"])[0, 0, 0] == 0
assert np.allclose(coffee, [0.25, 0.75, 0.75], atol=0.03)

# %% [markdown]
# Bob and Cy give way equally often, although Cy has one more friend. Di, Ed and Fay have no taste of their
# own, so their total weight is the same whatever Cy drinks.
#
# ## Exercise 4
#
# *Find a model of two variables whose MAP does not give each variable its likeliest state. Can the likeliest
# states, taken together, even be forbidden?*
#
# The MAP picks the largest *entry* of the table of probabilities. A marginal picks the largest *row*, or
# column, and a row of several middling entries can outweigh a row with one large entry. Take
#
# | | $b = 0$ | $b = 1$ | $b = 2$ | $p(a)$ |
# |---|---|---|---|---|
# | $a = 0$ | 0.4 | 0 | 0 | 0.4 |
# | $a = 1$ | 0 | 0.3 | 0.3 | 0.6 |
# | $p(b)$ | 0.4 | 0.3 | 0.3 | |
#
# The MAP is $(0, 0)$. The likeliest state of $a$ is 1 and that of $b$ is 0, and $(1, 0)$ never happens.
#
# Neither answer is wrong. The marginals' choice gets the most variables right on average, and the MAP has the
# best chance of getting all of them right. Ask for the MAP when the parts of the answer must fit together.

# %%
model = nx.Graph()
model.add_node("a", states=2)
model.add_node("b", states=3)
mg.add_factor(model, mg.Table.from_weights([[0.4, 0, 0], [0, 0.3, 0.3]]), ["a", "b"])

best = mg.most_probable(model)
separately = {i: int(p.argmax()) for i, p in mg.marginals(model).items()}
print("MAP:", dict(best), " likeliest states:", separately)
assert dict(best) == {"a": 0, "b": 0}
assert mg.energy(model, separately) == np.inf

# %% [markdown]
# ## Exercise 5
#
# *Multiply every cost by $\beta$. What becomes of $p$ as $\beta \to 0$, and as $\beta \to \infty$? Show that
# $d \ln Z / d\beta$ is minus the mean of $E$.*
#
# Now $p(x) / p(y) = e^{-\beta (E(x) - E(y))}$. As $\beta \to 0$ every such ratio tends to 1, so a *hot* model
# is uniform. As $\beta \to \infty$ it tends to 0 whenever $E(x) > E(y)$, so a *cold* model puts all its
# probability on the MAP, or shares it equally if several configurations tie.

# %%
all_tea = dict.fromkeys(names, "tea")
chances = []
for beta in (0.001, 1, 10):
    chances.append(np.exp(-mg.energy(friends(beta), all_tea) - mg.log_partition(friends(beta))))
    print(f"beta = {beta:<5}  p(tea all round) = {chances[-1]:.3f}")
assert np.allclose([chances[0], chances[-1]], [1 / 64, 1], atol=0.001)

# %% [markdown]
# For the derivative, differentiate $Z(\beta) = \sum_x e^{-\beta E(x)}$ term by term:
#
# $$
# \frac{d \ln Z}{d\beta} = \frac{1}{Z} \sum_x -E(x) \, e^{-\beta E(x)} = -\sum_x p(x) \, E(x).
# $$
#
# Derivatives of $\ln Z$ are averages under the model. Lesson 7 builds learning on this fact. To check it at
# $\beta = 1$, we find the mean energy factor by factor: each cost, times the chance that it is paid.

# %%
step = 1e-5
slope = (mg.log_partition(friends(1 + step)) - mg.log_partition(friends(1 - step))) / (2 * step)

mean_energy = 3.0 * mg.marginals(friends())["Ann"][1]
for scope, coupling in couplings.items():
    agree = np.trace(mg.joint(friends(), scope))
    mean_energy += coupling * (1 - agree)
print(f"slope of ln Z: {slope:.5f}  mean energy: {mean_energy:.5f}")
assert np.isclose(slope, -mean_energy)
