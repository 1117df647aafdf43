# %% [markdown]
# # Solutions to 12. Coming from pgmpy and model files
#
# We first rebuild the clinic. This time we declare it here, and send it the other way, to pgmpy.

# %%
import tempfile
import warnings
from pathlib import Path

import networkx as nx
import numpy as np

import msrf_graph as mg

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # pgmpy warns of its own old names
    from pgmpy.inference import VariableElimination

TABLES = {
    ("flu",): [0.85, 0.15],
    ("smoker",): [0.8, 0.2],
    ("flu", "smoker", "cough"): [[[0.98, 0.02], [0.5, 0.5]], [[0.3, 0.7], [0.1, 0.9]]],
    ("flu", "fever"): [[0.95, 0.05], [0.2, 0.8]],
}


def clinic_of(factor_type):
    graph = nx.Graph()
    graph.add_nodes_from(["flu", "smoker", "cough", "fever"], states=["no", "yes"])
    for scope, table in TABLES.items():
        mg.add_factor(graph, factor_type(table), scope)
    return graph


clinic = clinic_of(mg.CPT)

# %% [markdown]
# ## Exercise 1
#
# *What is the probability of a cough with no fever? Find it with `mg.log_partition`, and with pgmpy.*
#
# The probability of evidence is $Z_o / Z$, and in a network $Z = 1$. So it is the exponential of one
# `log_partition`. In pgmpy we ask for the joint table of the two variables, and look up one entry.

# %%
ours = np.exp(mg.log_partition(clinic, evidence={"cough": "yes", "fever": "no"}))
table = VariableElimination(mg.to_pgmpy(clinic)).query(["cough", "fever"], show_progress=False)
theirs = table.get_value(cough="yes", fever="no")
print(f"library {ours:.5f}, pgmpy {theirs:.5f}")
assert np.isclose(ours, theirs)

# %% [markdown]
# ## Exercise 2
#
# *A cheap test is twice as likely to be positive with flu as without, and it is positive. With no other
# evidence, what is the probability of flu?*
#
# Bayes' rule multiplies the odds by the ratio of the likelihoods. They were 15 to 85, and become 30 to 85, so
# the probability is $30 / 115 = 0.261$. Only the ratio matters, so the weights need not sum to 1. Note that a
# likelihood is not the answer itself: the weights 1 and 2 do not make the probability two thirds.

# %%
chance = mg.marginals(clinic, evidence={"flu": mg.Likelihood([1, 2])})["flu"][1]
print(f"{chance:.3f}")
assert np.isclose(chance, 30 / 115)

# %% [markdown]
# ## Exercise 3
#
# *Write by hand a UAI file for three binary variables in a ring, in which each edge has the weight 2 if its
# ends agree and 1 if not. Predict $Z$, read the file, and send the model on to pgmpy.*
#
# In two configurations all three edges agree, for a weight of 8. In the other six just one does, for a weight
# of 2. So $Z = 16 + 12 = 28$. The tables are not conditional, so the first word is `MARKOV`, and pgmpy gets a
# Markov network.

# %%
TEXT = """MARKOV
3
2 2 2
3
2 0 1
2 1 2
2 0 2

4  2 1 1 2
4  2 1 1 2
4  2 1 1 2
"""
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "ring.uai")
    path.write_text(TEXT)
    ring = mg.read(path)

ours = np.exp(mg.log_partition(ring))
theirs = mg.to_pgmpy(ring).get_partition_function()
print(f"Z: library {ours:.0f}, pgmpy {theirs:.0f}")
assert np.allclose([ours, theirs], 28)

# %% [markdown]
# ## Exercise 4
#
# *Someone passes the probabilities $(0.9, 0.1)$ to `mg.Table`. What distribution do they get? What would a
# probability of 0 become? Suggest a check that catches the mistake in a network.*
#
# `mg.Table` takes them as costs, so the weights are $e^{-0.9}$ and $e^{-0.1}$, and the distribution is
# $(0.31, 0.69)$. The preference is reversed, and much weakened. A probability of 0 becomes a cost of 0, so
# the impossible state becomes the likeliest. No error is raised, since any numbers are valid costs.
#
# But a network must have $\ln Z = 0$, which is easy to check. Better still, use `mg.CPT`, which refuses rows
# that do not sum to 1.

# %%
coin = nx.Graph()
coin.add_node("side", states=2)
mg.add_factor(coin, mg.Table([0.9, 0.1]), ["side"])
print("the distribution:", mg.marginals(coin)["side"].round(2))
assert np.allclose(mg.marginals(coin)["side"], [0.31, 0.69], atol=0.001)

mistaken = mg.log_partition(clinic_of(mg.Table))
print(f"ln Z of the clinic with the same mistake: {mistaken:.2f}")
assert np.isclose(mg.log_partition(clinic), 0) and abs(mistaken) > 0.5

# %% [markdown]
# ## Exercise 5
#
# *Is the marginal MAP of two variables just the likeliest state of each? Find a network in which the MAP, the
# marginal MAP and the separate marginals give three different answers about the same pair.*
#
# No. Take this distribution $p(a, b)$:
#
# | | $b = 0$ | $b = 1$ |
# |---|---|---|
# | $a = 0$ | 0.35 | 0.05 |
# | $a = 1$ | 0.30 | 0.30 |
#
# The largest entry is at $(0, 0)$, and that is the marginal MAP. The heavier row is $a = 1$ and the heavier
# column is $b = 0$, so the separate marginals say $(1, 0)$. Now add a child $c$, which is certain if the pair
# is $(1, 1)$, and otherwise the toss of a coin. That halves the best story of every other pair, so the MAP
# has $(1, 1)$.
#
# Each answer is the best for its own purpose: to get the pair right, to get as many single variables right as
# possible, or to get everything right.

# %%
network = nx.Graph()
network.add_nodes_from("abc", states=2)
toss = [0.5, 0.5]
mg.add_factor(network, mg.CPT([0.4, 0.6]), ["a"])
mg.add_factor(network, mg.CPT([[0.875, 0.125], toss]), ["a", "b"])
mg.add_factor(network, mg.CPT([[toss, toss], [toss, [1, 0]]]), ["a", "b", "c"])

answers = {
    "marginal MAP": mg.most_probable(network, over=["a", "b"]),
    "marginals": {node: int(p.argmax()) for node, p in mg.marginals(network).items()},
    "MAP": mg.most_probable(network),
}
pairs = [(answer["a"], answer["b"]) for answer in answers.values()]
for title, pair in zip(answers, pairs):
    print(f"{title:13}", pair)
assert pairs == [(0, 0), (1, 0), (1, 1)]
