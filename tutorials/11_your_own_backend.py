# %% [markdown]
# # 11. Your own backend
#
# Inference would be trivial if the variables were independent. They are not, but which independent model
# comes *nearest*? The answer is a method called mean field. We shall derive it, and then turn it into a
# backend that anybody can install, and use on any model with one word.
#
# **You need** lessons 1 to 4, the Kullback-Leibler divergence from lesson 6, and Python classes. Lesson 9 met
# mean field for spins, and here we do it for any model.
#
# **You will learn**
#
# - how inference becomes an optimisation, with a lower bound on $\ln Z$;
# - the mean field update, and what it gets wrong;
# - what a backend is given and must return;
# - how to test a backend, and give it a name.
#
# The finished backend is the small package in the folder `tutorials/mean_field`. Run this lesson from beside
# that folder, or install the package first.

# %%
import inspect
import sys
from pathlib import Path

import attrs
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from scipy.special import entr, softmax

import msrf_graph as mg
from msrf_graph.testing import check_backend

here = Path(__file__).parent if "__file__" in globals() else Path.cwd()
sys.path.append(str(here / "mean_field"))
from msrf_mean_field import Ascent, MeanField, Term  # noqa: E402

# %% [markdown]
# ## Inference as optimisation
#
# Let $q$ be any distribution over the configurations. Its *Kullback-Leibler divergence* from the model is
# never negative, and is 0 only if $q = p$. Put $\ln p(x) = -E(x) - \ln Z$ into its definition:
#
# $$
# \mathrm{KL}(q \,\|\, p) = \sum_x q(x) \ln \frac{q(x)}{p(x)} = -H(q) + \langle E \rangle_q + \ln Z.
# $$
#
# As in lesson 3, $H(q)$ is the entropy, and $\langle E \rangle_q$ the mean energy under $q$. Rearranged,
#
# $$
# L(q) = H(q) - \langle E \rangle_q = \ln Z - \mathrm{KL}(q \,\|\, p) \; \le \; \ln Z.
# $$
#
# This line says two things. Every $q$ gives a lower bound on $\ln Z$. And as $\ln Z$ is a constant, raising
# the bound is the same as bringing $q$ nearer to $p$, which we can therefore do without knowing $Z$. Methods
# that choose a simple family of distributions, and maximise $L$ within it, are called *variational*.
#
# ## The mean field update
#
# The simplest family makes the variables independent: $q(x) = \prod_i q_i(x_i)$. Entropies then add up, and
# each mean cost is a small sum over one scope:
#
# $$
# L(q) = \sum_i H(q_i) - \sum_f \sum_{x_f} c_f(x_f) \prod_{j \in f} q_j(x_j).
# $$
#
# We improve one $q_i$ at a time, with the others held fixed. Let $\bar E_i(k)$ be the mean cost of the
# factors that touch $i$, when $x_i = k$ and the other variables follow $q$:
#
# $$
# \bar E_i(k) = c_i(k) + \sum_{f \ni i} \; \sum_{x_{f \setminus i}} c_f(k, x_{f \setminus i})
# \prod_{j \in f \setminus i} q_j(x_j).
# $$
#
# The part of $L$ that depends on $q_i$ is then $H(q_i) - \sum_k q_i(k) \bar E_i(k)$. But that is itself a
# bound of the kind above, for a model with one variable and the energy $\bar E_i$. We know that such a bound
# is highest when $q_i$ *is* that model. So, with no calculus,
#
# $$
# q_i(k) \leftarrow \frac{e^{-\bar E_i(k)}}{\sum_l e^{-\bar E_i(l)}}.
# $$
#
# Each update can only raise $L$, and $L$ cannot pass $\ln Z$, so the bound converges.
#
# You have nearly seen this twice in lesson 4. It is the Gibbs conditional, except that the variable feels the
# *mean* effect of its neighbours and not a draw of them: hence the name. And $L$ is minus the expected energy
# of relaxation labeling, plus the entropy, which is the reward for doubt that relaxation lacked.
#
# We write it first for one model: a ring of 12 variables with three states, each joined to the two on either
# side. Variable 0 slightly prefers state 0. `softmax(-costs)` is the fraction above, and `entr(q)` is
# $-q \ln q$.

# %%
n, K = 12, 3
unary = np.zeros((n, K))
unary[0] = [0.0, 0.5, 0.5]


def ring(J):
    graph = nx.circulant_graph(n, [1, 2])
    for i in graph:
        graph.add_node(i, states=K, cost=unary[i])
    nx.set_edge_attributes(graph, mg.Potts(J), "factor")
    return graph


def mean_field(J, sweeps):
    graph = ring(J)
    c_ij = J * (1 - np.eye(K))
    q = softmax(-unary, axis=1)
    for _ in range(sweeps):
        for i in graph:
            E_i = unary[i] + sum(c_ij @ q[j] for j in graph[i])
            q[i] = softmax(-E_i)
    mean_energy = (q * unary).sum() + sum(q[i] @ c_ij @ q[j] for i, j in graph.edges)
    return q, entr(q).sum() - mean_energy


q, bound = mean_field(0.5, sweeps=50)
exact = mg.marginals(ring(0.5), "junction-tree")
print(f"mean field: variable 1 has {q[1].round(3)}, and ln Z >= {bound:.3f}")
print(f"exact:      variable 1 has {exact[1].round(3)}, and ln Z  = {exact.log_z:.3f}")
assert bound < exact.log_z

# %% [markdown]
# ## What it gets wrong
#
# With two binary variables we can draw the whole of $L$. The lines below are its contours, yellow at the
# top, and the red path is a run of the updates.

# %%
_, panels = plt.subplots(1, 2, figsize=(8, 4), sharey=True, layout="constrained")
u, v = np.meshgrid(np.linspace(0, 1, 101), np.linspace(0, 1, 101))
for axes, J in zip(panels, (1.0, 3.0)):
    L = entr(u) + entr(1 - u) + entr(v) + entr(1 - v) - J * (u * (1 - v) + (1 - u) * v)
    axes.contour(u, v, L, levels=L.max() - np.linspace(1.3, 0.05, 12) ** 2, linestyles="solid")

    chances = [0.1, 0.6]  # of state 1
    path = [chances.copy()]
    for i in [0, 1] * 8:
        other = chances[1 - i]
        chances[i] = softmax([-J * other, -J * (1 - other)])[1]
        path.append(chances.copy())
    axes.plot(*np.transpose(path), ".-", color="tab:red")
    axes.plot(0.5, 0.5, "k+", markersize=14)
    log_z = np.log(2 + 2 * np.exp(-J))
    axes.set_title(f"J = {J}: best L = {L.max():.2f}, ln Z = {log_z:.2f}", fontsize=11)
    axes.set(xlabel="$q_1(1)$", aspect="equal")
panels[0].set(ylabel="$q_2(1)$")
plt.show()

# %% [markdown]
# The cross marks the true marginals, which are $1/2$ by symmetry. At the weak coupling $L$ has one peak, just
# there. At the strong coupling it has two, and the run climbs whichever it meets. The truth is "both 0 or
# both 1", and independent variables cannot say that. Putting $1/2$ on each state would give half of the
# weight to the costly configurations where they differ, so $q$ does better to pick one mode and forget the
# other. Mean field is therefore *too sure*, like loopy BP, and its answer can depend on its start.
#
# ## What a backend sees
#
# Our function knows about one ring. A backend should work on any model, with factor types that have not been
# invented yet. So the library never shows it a graph. It compiles the model into a `Field` of flat arrays,
# with the variables numbered and the evidence added to the unary costs.

# %%
tiny = nx.Graph()
tiny.add_node("weather", states=["dry", "wet"], cost=[0.0, 1.0])
tiny.add_node("road", states=["clear", "slow", "shut"])
mg.add_factor(tiny, mg.Table([[0.0, 1.0, 4.0], [1.0, 0.0, 2.0]]), ["weather", "road"])


class Nosy(mg.Backend):
    """Prints what it is given, and answers as if there were only unary costs."""

    def marginals(self, field, rng):
        print("states of each variable:", field.cardinalities)
        print("unary costs, end to end:", field.unary, "cut at", field.offsets)
        for family in field.families():
            print(f"a factor of shape {family.shape} on the variables {family.variables.tolist()}")
        each = np.split(field.unary, field.offsets[1:-1])
        return mg.Solution(np.concatenate([softmax(-costs) for costs in each]))


answer = mg.marginals(tiny, Nosy(), evidence={"road": "slow"})
print(answer["weather"].round(3), answer.status)

# %% [markdown]
# That is already a whole backend, though a bad one. It subclasses `mg.Backend`, and has a method for each
# query that it can answer. The evidence has reached it as two infinite costs. A *family* is one factor with
# all the scopes on which it is used. The backend returns a `Solution` whose marginals lie end to end, like
# the unary costs, and the library puts the nodes' names back on.
#
# ## Mean field for any model
#
# The package turns each use of a factor into a `Term`, a scope with a table. Averaging a table over its last
# variable is a product with that variable's $q_j$, so the inner sum of $\bar E_i$ is a short loop:

# %%
print(inspect.getsource(Term))

# %% [markdown]
# A method that works in iterations subclasses `mg.Iterative`. That class holds only the settings, and its
# `start` returns an `mg.Run`, which holds the state of one run. The library calls the run's `step` until it
# is `done`, and asks for its `solution`. The first loop in `step` is our update:

# %%
print(inspect.getsource(Ascent.step))
print(inspect.getsource(Ascent.solution))

# %% [markdown]
# The solution claims only what is true. It does not say `exact`. It says whether the run converged, so that
# the library can warn if not. And it offers $L$ both as its estimate of $\ln Z$ and as a proved lower bound.
#
# ## Is it right?
#
# First, it must agree with our few lines of numpy.

# %%
answer = mg.marginals(ring(0.5), MeanField())
print(f"by hand: {q[1].round(5)}, bound {bound:.5f}")
print(f"backend: {answer[1].round(5)}, bound {answer.log_z:.5f}")
assert np.allclose(list(answer.values()), q) and np.isclose(answer.log_z, bound)

# %% [markdown]
# But a ring of symmetric pair factors would not notice a table read with its axes swapped. `check_backend`
# tries small random models with larger factors, evidence and huge costs, and compares with enumeration.
# Answers must be well formed, keep to the evidence, repeat with their seed, and be near the truth on easy
# models. Whatever they claim must hold. Our backend passes, and one that boasts does not.

# %%
check_backend(MeanField())


class Boastful(MeanField):
    def marginals(self, field, rng):
        return attrs.evolve(super().marginals(field, rng), exact=True)


try:
    check_backend(Boastful())
except AssertionError as error:
    print("caught:", error)

# %% [markdown]
# ## Is it any good?
#
# Everything that works with a backend now works with ours: evidence, array nodes, `mg.steps`, `mg.animate`
# and `mg.compare`. We set it against loopy BP on the ring.

# %%
couplings = np.linspace(0, 2, 21)
models = [mg.compile(ring(J)) for J in couplings]
truths = [mg.marginals(model, "junction-tree") for model in models]

_, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4), layout="constrained")
for backend in (MeanField(iterations=1000, tolerance=1e-5), mg.LoopyBP(tolerance=1e-5)):
    answers = [mg.marginals(model, backend) for model in models]
    left.plot(couplings, [answer[6][0] for answer in answers], ".-", label=backend.name)
    right.plot(couplings, [answer.log_z - truth.log_z for answer, truth in zip(answers, truths)], ".-")
left.plot(couplings, [truth[6][0] for truth in truths], "k--", label="exact")
left.set(xlabel="coupling J", ylabel="$p(x_6 = 0)$")
left.legend()
right.set(xlabel="coupling J", ylabel="estimate of ln Z less the true one")
plt.show()

# %% [markdown]
# Variable 6 is the farthest from the one with a preference. Both methods leap to near certainty while the
# truth is still below one half, and mean field leaps first. Its $\ln Z$ is the worse of the two as well, as
# Bethe's estimate at least accounts for the dependence along each edge. At strong couplings both describe one
# mode of three, and so are off by the same amount (exercise 5).
#
# What mean field has, and loopy BP lacks, is its guarantees. The bound converges on any model, and is always
# on the same side of the truth.
#
# ## Giving it a name
#
# So far we have passed an object. To let others ask for it by name, the package has a second file,
# `pyproject.toml`, with an *entry point*:
#
# ```toml
# [project.entry-points."msrf_graph.backends"]
# mean-field = "msrf_mean_field:MeanField"
# ```
#
# After `pip install ./tutorials/mean_field`, the call `mg.marginals(model, "mean-field")` works in any
# program. The command `msrf plugins` lists the backend, and `mg.compare` includes it unasked. The library's
# own backends are registered in just the same way.
#
# ## Summary
#
# - For any $q$, $H(q) - \langle E \rangle_q \le \ln Z$, and the gap is $\mathrm{KL}(q \,\|\, p)$.
# - Mean field takes independent variables, and sets each $q_i \propto e^{-\bar E_i}$ in turn.
# - It covers one mode and is too sure of it, but its bound is always valid.
# - A backend maps a `Field` to a `Solution`. Test it with `check_backend`, and name it with an entry point.
#
# ## Exercises
#
# 1. **Check.** When is mean field exact? Is it exact on a tree, as BP is?
# 2. **Check.** For the two binary variables, find the coupling at which one peak becomes two.
# 3. **Build.** Update all the $q_i$ at once, from their old values. Find a model on which the bound falls.
# 4. **Build.** Write a backend for `most_probable` that gives each variable in turn its best state, until
#    none changes. Use `field.energy(states)`, and test it with `check_backend`.
# 5. **Think.** At a very strong coupling the ring has three modes. Predict the gap between $L$ and $\ln Z$.
# 6. **Think.** Which independent $q$ minimises the divergence the other way round, $\mathrm{KL}(p \,\|\, q)$?
#    Why do we not use that?
