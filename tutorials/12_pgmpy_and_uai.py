# %% [markdown]
# # 9. Coming from pgmpy and UAI files
#
# You already have a Bayesian network. How do you bring it here, and ask the same questions?
#
# | In pgmpy | Here |
# |---|---|
# | Weights or probabilities | Costs, $-\ln$ of those; `Table.from_weights` converts |
# | `VariableElimination(m).query([a], evidence=e)` | `mg.marginals(m, evidence=e)[a]` |
# | `query([a, b])` | `mg.joint(m, [a, b])` |
# | `map_query()` | `mg.most_probable(m)` |
# | `map_query([a, b])` | `mg.most_probable(m, over=[a, b])` |
# | `virtual_evidence` | `mg.Likelihood` |

# %%
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork

import msrf_graph as mg


def cpd(node, yes, parents=()):
    names = {name: ["no", "yes"] for name in (node, *parents)}
    return TabularCPD(node, 2, [1 - np.array(yes), yes], list(parents), [2] * len(parents), state_names=names)


network = DiscreteBayesianNetwork([("Flu", "Cough"), ("Smoker", "Cough"), ("Flu", "Fever")])
network.add_cpds(
    cpd("Flu", [0.05]),
    cpd("Smoker", [0.2]),
    cpd("Cough", [0.02, 0.5, 0.7, 0.9], ["Flu", "Smoker"]),
    cpd("Fever", [0.01, 0.8], ["Flu"]),
)
graph = mg.from_pgmpy(network)
answer = mg.marginals(graph, evidence={"Cough": "yes"})
print(answer)
print(VariableElimination(network).query(["Flu"], {"Cough": "yes"}, show_progress=False))
mg.draw(graph, answer, evidence={"Cough": "yes"})
plt.show()

# %% [markdown]
# Each conditional table became an `mg.CPT`, and the bars show each node's marginal. A network's weights sum
# to 1, so with evidence $Z$ is the probability of that evidence.
#
# ## Many rows of evidence
#
# Compile once, and pass a list. Learning that the patient smokes *explains away* the cough.

# %%
rows = [{}, {"Cough": "yes"}, {"Cough": "yes", "Smoker": "yes"}, {"Cough": "yes", "Fever": "yes"}]
answers = mg.marginals(mg.compile(graph), evidence=rows)
plt.figure(figsize=(7, 2.5), layout="constrained")
plt.barh([" and ".join(row) or "nothing" for row in rows], [answer["Flu"][1] for answer in answers])
plt.xlabel("p(Flu)")
plt.show()

# %% [markdown]
# ## The most probable states of some nodes
#
# `map_query(variables)` sums out the other nodes, and then takes the best states. That is *marginal MAP*, and
# here it is `over=`. It need not be a part of the best assignment of all nodes. Take a patient with a cough,
# in a winter with much flu, whose odds `costs` raises 3.5 times.

# %%
winter = {"evidence": {"Cough": "yes"}, "costs": {"Flu": [0, -np.log(3.5)]}}
whole = mg.most_probable(graph, **winter)
alone = mg.most_probable(graph, over=["Flu"], **winter)
print(whole, alone, sep="\n\n")
assert (whole["Flu"], alone["Flu"]) == ("no", "yes")

# %% [markdown]
# The likeliest single story, at 39%, is a smoker with no flu and no fever. Yet flu is the better bet, at 55%:
# its probability is spread over four stories, with or without smoking and fever.
#
# ## Files
#
# The suffix chooses the format. UAI numbers its nodes from 0, and BIF keeps their names. From a shell:
#
#     msrf solve flu.bif --observe Cough=yes --table

# %%
with tempfile.TemporaryDirectory() as folder:
    for name in ("flu.uai", "flu.bif"):
        mg.write(graph, Path(folder, name))
    print(Path(folder, "flu.uai").read_text())
    numbered, named = mg.read(Path(folder, "flu.uai")), mg.read(Path(folder, "flu.bif"))
print(mg.variables(numbered), mg.variables(named))

# %% [markdown]
# ## Exercises
#
# 1. What is the probability of a cough with no fever?
# 2. A cheap test is twice as likely to be positive with flu as without. It is positive: what is p(Flu)?
# 3. Go back with `mg.to_pgmpy`, and check one table.
#
# ## Solutions

# %%
chance = np.exp(mg.log_partition(named, evidence={"Cough": "yes", "Fever": "no"}))
assert np.isclose(chance, mg.joint(graph, ["Cough", "Fever"])[1, 0])

# %%
assert np.isclose(mg.marginals(graph, evidence={"Flu": mg.Likelihood([1, 2])})["Flu"][1], 0.1 / 1.05)

# %%
assert np.allclose(mg.to_pgmpy(graph).get_cpds("Fever").values, network.get_cpds("Fever").values)
