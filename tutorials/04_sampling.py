# %% [markdown]
# # 2. Four backends on one model
#
# Exact inference is exponential in the worst case, so we approximate. When can an approximation be trusted?
# We take one small Ising grid, which the junction tree solves exactly, and turn up the coupling until each of
# the others fails in its own way.

# %%
import warnings

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np

import msrf_graph as mg

warnings.simplefilter("ignore", mg.ConvergenceWarning)  # we cause them on purpose


def ising(coupling, side=8):
    graph = nx.Graph()
    costs = np.random.default_rng(3).normal(0, 0.15, (side, side, 2))
    graph.add_node("x", states=2, shape=(side, side), cost=costs)  # an array node: many variables in one
    mg.add_factor(graph, mg.Grid(mg.Potts(coupling)), ["x"])
    return graph


print(mg.compare(ising(0.5), backends=["junction-tree", "loopy-bp", "gibbs", "relaxation"], rng=0))

# %% [markdown]
# ## Where belief propagation is wrong
#
# BP is exact on a tree. In a loop, a message comes back to its sender as if it were news, so strong couplings
# make BP sure of itself. It converges all the same: convergence is no proof.

# %%
couplings = np.linspace(0.1, 2, 14)
for backend in ["junction-tree", "loopy-bp", mg.Gibbs(chains=1), "relaxation"]:
    answers = [mg.marginals(ising(coupling), backend, rng=0) for coupling in couplings]
    plt.plot(couplings, [answer["x"][..., 1].mean() for answer in answers], "o-", label=answers[0].backend)
plt.gca().set(xlabel="coupling", ylabel="mean p(on)")
plt.legend()
plt.show()

# %% [markdown]
# ## Where Gibbs sampling sticks
#
# Gibbs changes one variable at a time. At a strong coupling, all-off and all-on are both likely, but every
# path between them is not. `mg.steps` shows the estimate after each sweep. Several chains reveal the trouble:
# their R-hat is far above 1.

# %%
figure, panels = plt.subplots(1, 2, figsize=(10, 3.5), sharey=True, layout="constrained")
for axes, coupling in zip(panels, (0.5, 2.0)):
    graph = ising(coupling)
    for seed in range(4):
        run = mg.steps(graph, mg.Gibbs(sweeps=300, burn_in=0, chains=1), rng=seed)
        axes.plot([answer["x"][..., 1].mean() for answer in run])
    axes.axhline(mg.marginals(graph)["x"][..., 1].mean(), color="black", linestyle="--")
    r_hat = mg.marginals(graph, "gibbs", rng=0).r_hat
    axes.set(title=f"coupling {coupling}: R-hat {r_hat:.2f}", xlabel="sweep", ylabel="mean p(on)")
plt.show()

# %% [markdown]
# ## Where relaxation stops short
#
# Relaxation labeling never raises the expected energy, so it cannot leave a local minimum. Here it starts
# from a left half that leans off and a right half that leans on, and the border between them never goes.

# %%
graph, halves = ising(2.0), np.tile(np.repeat([[0.9, 0.1], [0.1, 0.9]], 4, axis=0), (8, 1, 1))
stuck, best = mg.most_probable(graph, mg.Relaxation(init={"x": halves})), mg.most_probable(graph)
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
left.plot(stuck.trace[:100], label="relaxation")
left.axhline(best.energy, color="black", linestyle="--", label="least energy")
left.set(xlabel="iteration", ylabel="expected energy")
left.legend()
right.imshow(stuck["x"], cmap="coolwarm")
right.set(title="Where it stopped", xticks=[], yticks=[])
plt.show()

# %% [markdown]
# ## When the junction tree is too large
#
# Its cost is exponential in the *tree-width*, which for a grid is its side. `mg.plan` tells before any work
# is done, and the default backend, `auto`, then approximates and says how far off it may be.

# %%
print(mg.plan(ising(0.5, side=50)))
print(mg.marginals(ising(0.5, side=50), rng=0).verdict)

# %% [markdown]
# ## Exercises
#
# 1. Check that BP is exact on a strongly coupled tree.
# 2. By what factor does the junction tree's work grow when the side goes from 10 to 12?
# 3. Use `"trws"` to prove that an assignment of the 50 x 50 grid is the best, with no junction tree.
#
# ## Solutions

# %%
tree = nx.balanced_tree(2, 4)
nx.set_node_attributes(tree, 2, "states")
nx.set_edge_attributes(tree, mg.Potts(3.0), "factor")
found, truth = (mg.marginals(tree, backend, evidence={30: 1}) for backend in ("loopy-bp", "junction-tree"))
assert np.allclose(found[15], truth[15])

# %%
growth = mg.plan(ising(0.5, 12)).work / mg.plan(ising(0.5, 10)).work
print(f"{growth:.1f} times the work, for {12**2 / 10**2} times the variables")
assert growth > 3

# %%
found = mg.most_probable(ising(0.1, side=50), "trws")
assert np.isclose(found.energy, found.lower_bound)
