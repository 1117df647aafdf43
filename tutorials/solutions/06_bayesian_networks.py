# %% [markdown]
# # Solutions to 6. Bayesian networks
#
# We first rebuild the clinic.

# %%
import networkx as nx
import numpy as np

import msrf_graph as mg

parents = {
    "flu": [],
    "smoker": [],
    "cough": ["flu", "smoker"],
    "fever": ["flu"],
    "tablet": ["fever"],
    "well": ["flu", "tablet"],
}
p_yes = {
    "flu": 0.15,
    "smoker": 0.2,
    "cough": [[0.02, 0.5], [0.7, 0.9]],
    "fever": [0.05, 0.8],
    "tablet": [0.1, 0.9],
    "well": [[0.85, 0.95], [0.2, 0.4]],
}
names = list(parents)


def network_of(parents, p_yes):
    graph = nx.Graph()
    graph.add_nodes_from(parents, states=["no", "yes"])
    for name, p in p_yes.items():
        mg.add_factor(graph, mg.CPT(np.stack([1 - np.array(p), p], axis=-1)), [*parents[name], name])
    return graph


clinic = network_of(parents, p_yes)
blank = network_of(parents, {name: np.full(np.shape(p), 0.5) for name, p in p_yes.items()})

# %% [markdown]
# ## Exercise 1
#
# *Work out $p(\text{flu} \mid \text{cough}, \text{smoker})$ by hand. Which tables do you need?*
#
# Fever, tablet and well are not ancestors of anything in the question, so their tables sum away. The table of
# smoker gives the same factor 0.2 with flu and without, so it cancels. That leaves two tables, and Bayes'
# rule:
#
# $$
# \frac{0.15 \times 0.9}{0.15 \times 0.9 + 0.85 \times 0.5} = \frac{0.135}{0.56} = 0.241.
# $$

# %%
chance = mg.marginals(clinic, evidence={"cough": "yes", "smoker": "yes"})["flu"][1]
print(f"{chance:.3f}")
assert np.isclose(chance, 0.135 / 0.56)

# %% [markdown]
# ## Exercise 2
#
# *Are smoker and well independent given nothing? Given cough? Given cough and flu?*
#
# Every path between them begins smoker → cough ← flu, and then goes on along an arrow out of flu. So cough is
# a collider on it, and flu is a fork. With nothing observed, the collider blocks it. Observing the cough
# opens it: a smoker's cough is less likely to be flu, so a coughing smoker is *more* likely to be well next
# week. Observing flu too blocks it again, at the fork.

# %%
for given, independent in [([], True), (["cough"], False), (["cough", "flu"], True)]:
    pair = np.asarray(mg.joint(clinic, ["smoker", "well"], evidence=dict.fromkeys(given, "yes")))
    well = pair[:, 1] / pair.sum(axis=1)
    print(f"given {given!s:17} p(well) is {well[0]:.3f} for a non-smoker and {well[1]:.3f} for a smoker")
    assert np.isclose(*well) == independent

# %% [markdown]
# ## Exercise 3
#
# *Fit the network to only 40 patients, with `prior` set to 0, 0.25, 1 and 10. Which fit gives the greatest
# expected log-probability to a new patient, and what goes wrong with 0?*
#
# A prior $a$ adds imaginary records to every count, so that $\theta_{ijk} \propto n_{ijk} + a$. We know the
# true $p$, so we can score a fitted $q$ exactly, by $\sum_x p(x) \ln q(x)$. As KL is never negative, nothing
# can score more than $p$ itself.

# %%
few = mg.sample(clinic, n=40, rng=0)
p = np.asarray(mg.joint(clinic, names))
scores = {}
for prior in [0, 0.25, 1, 10]:
    q = np.asarray(mg.joint(mg.fit(blank, few, prior=prior), names))
    with np.errstate(divide="ignore"):
        scores[prior] = (p * np.log(q)).sum()
    print(f"prior {prior:<5} {scores[prior]:.3f}")
print(f"the truth   {(p * np.log(p)).sum():.3f}")
assert scores[0] == -np.inf and min(scores[0.25], scores[1]) > scores[10]

# %% [markdown]
# With no prior, some entry that never occurred among the 40 gets the probability 0. Sooner or later a patient
# arrives whom the model calls impossible, and the score is $-\infty$. A prior of 10 drowns the records, of
# which some rows of the tables have only a handful. A small prior avoids both faults.
#
# ## Exercise 4
#
# *Suppose that nobody is tested. Show that EM from uniform tables learns nothing about flu. What does
# `mg.fit` find, and what can it not know?*
#
# Suppose that no child's table depends on the state of flu, as is so at a uniform start. Then no record says
# anything about flu, and the E-step splits every patient in the same proportions between flu and no flu. The
# counts for the two states are then in proportion, so the M-step again gives tables that do not depend on
# flu. EM never leaves such models, and the best of them is the network without the arrows from flu.
#
# `mg.fit` sees that the start treats the two states alike, and tries random starts instead.

# %%
untested = mg.sample(clinic, n=20_000, rng=0).to_frame().drop(columns="flu")
others = {name: [parent for parent in parents[name] if parent != "flu"] for name in names[1:]}
without_flu = network_of(others, {name: np.full([2] * len(own), 0.5) for name, own in others.items()})
stuck = mg.fit(without_flu, untested).graph["log_likelihood"]

fitted = mg.fit(blank, untested, rng=0)
share = mg.conditional(fitted, "flu").probabilities
fever = mg.conditional(fitted, "fever").probabilities[:, 1]
print(f"log-likelihood: stuck {stuck:.0f}, from random starts {fitted.graph['log_likelihood']:.0f}")
for kind in np.argsort(share):
    print(f"a kind of patient that makes up {share[kind]:.0%}, and has a fever {fever[kind]:.0%} of the time")
assert fitted.graph["log_likelihood"] > stuck + 100
assert np.allclose(np.sort(share), [0.15, 0.85], atol=0.03)

# %% [markdown]
# From the way that the symptoms go together, it has discovered a condition that nobody recorded. What it
# cannot know is which of the two kinds to call "yes". Swapping the two states in every table leaves the
# likelihood just as it was.
#
# ## Exercise 5
#
# *A colleague adjusts for cough in place of fever, and another adjusts for flu. Who gets the true effect of
# the tablet, and why?*
#
# Tablet and well are related along two paths. One is the arrow that we want to measure. The other leaves the
# tablet by the back door: tablet ← fever ← flu → well. Holding fever blocks that path at a chain, and holding
# flu blocks it at a fork. Either way only the arrow is left, so either will do. In general one may adjust for
# any set that blocks every path which starts with an arrow *into* the treatment, and that holds no descendant
# of the treatment. This is the *back-door criterion*.
#
# Cough is not on the path, so it does not block it. It is a clue to flu, so adjusting for it removes a part
# of the bias, and no amount of data removes the rest.

# %%
truth = [mg.marginals(mg.do(clinic, {"tablet": label}))["well"][1] for label in ["no", "yes"]]
print(f"the tablet changes p(well) by {truth[1] - truth[0]:+.3f}")
for held in ["fever", "flu", "cough"]:
    table = np.asarray(mg.joint(clinic, ["tablet", held, "well"]))
    adjusted = (table[..., 1] / table.sum(axis=2)) @ table.sum(axis=(0, 2))
    print(f"  adjusted for {held:6} {adjusted[1] - adjusted[0]:+.3f}")
    assert np.allclose(adjusted, truth) == (held != "cough")

# %% [markdown]
# ## Exercise 6
#
# *Find two networks on two variables that have the same joint distribution, but disagree about an
# intervention. What follows for learning arrows from records?*
#
# The chain rule works in either order: $p(a)\, p(b \mid a) = p(b)\, p(a \mid b)$. So let rain and umbrellas
# agree nine times in ten, and draw the arrow either way. In one network, handing out umbrellas does nothing
# to the weather. In the other it makes it rain.

# %%
sense = network_of({"rain": [], "umbrella": ["rain"]}, {"rain": 0.5, "umbrella": [0.1, 0.9]})
nonsense = network_of({"umbrella": [], "rain": ["umbrella"]}, {"umbrella": 0.5, "rain": [0.1, 0.9]})
assert np.allclose(mg.joint(sense, ["rain", "umbrella"]), mg.joint(nonsense, ["rain", "umbrella"]))

rain = [mg.marginals(mg.do(network, {"umbrella": "yes"}))["rain"][1] for network in (sense, nonsense)]
print(f"p(rain | do(umbrella)): {rain[0]:.1f} in one network, and {rain[1]:.1f} in the other")
assert np.allclose(rain, [0.5, 0.9])

# %% [markdown]
# The two give every set of records the same likelihood, so no records can choose between them. Some arrows
# *can* be found, since a collider has other independences than a chain or a fork. The rest must come from
# experiments, or from what we know of the world.
