# %% [markdown]
# # 12. Coming from pgmpy and model files
#
# A colleague sends you a Bayesian network, as a pgmpy object or in a file. You ask for the most probable
# diagnosis of a patient with a cough. One program says flu, and another says no flu. Has the model been
# damaged on the way, or were they answering different questions?
#
# **You need** lessons 1, 2 and 6. You need not know pgmpy, a popular Python library for Bayesian networks.
#
# **You will learn**
#
# - how to move a model between pgmpy, files and this library, and check that it arrived whole;
# - why one library keeps weights and another keeps costs;
# - what a UAI file holds;
# - what *marginal MAP* is, and why it is harder than either marginals or the MAP.
#
# ## From pgmpy
#
# Here are four variables of the clinic of lesson 6, as pgmpy declares them. A `TabularCPD` is a matrix with a
# row for each state of the child, and a column for each joint state of the parents.

# %%
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

import msrf_graph as mg

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # pgmpy warns of its own old names
    from pgmpy.inference import VariableElimination


def cpd(node, p_yes, parents=()):
    labels = {name: ["no", "yes"] for name in (node, *parents)}
    matrix = [np.round(1 - np.array(p_yes), 9), p_yes]
    return TabularCPD(node, 2, matrix, list(parents), [2] * len(parents), state_names=labels)


network = DiscreteBayesianNetwork([("flu", "cough"), ("smoker", "cough"), ("flu", "fever")])
network.add_cpds(
    cpd("flu", [0.15]),
    cpd("smoker", [0.2]),
    cpd("cough", [0.02, 0.5, 0.7, 0.9], ["flu", "smoker"]),
    cpd("fever", [0.05, 0.8], ["flu"]),
)

clinic = mg.from_pgmpy(network)
seen = {"cough": "yes"}
answer = mg.marginals(clinic, evidence=seen)
oracle = VariableElimination(network)
theirs = oracle.query(["flu"], seen, show_progress=False)
print(f"p(flu | cough): pgmpy {theirs.values[1]:.4f}, library {answer['flu'][1]:.4f}")
assert np.allclose(theirs.values, answer["flu"])

mg.draw(clinic, answer, evidence=seen)
plt.show()

# %% [markdown]
# The names, the labels and the arrows have all come across, and the observed cough is amber. Flu is slightly
# more likely than not. The other queries translate like this:
#
# | In pgmpy | Here |
# |---|---|
# | `query([a], evidence=e)` | `mg.marginals(model, evidence=e)[a]` |
# | `query([a, b])` | `mg.joint(model, [a, b])` |
# | `map_query` of all the unobserved variables | `mg.most_probable(model)` |
# | `map_query([a, b])` | `mg.most_probable(model, over=[a, b])` |
# | `virtual_evidence` | `mg.Likelihood(weights)` as a node's evidence |
#
# If you ever copy a table by hand, mind its axes. pgmpy puts the child *first*, and `mg.CPT` puts it *last*.
# A table read in the wrong order is often still a valid table, so the mistake may raise no error.

# %%
child_first = network.get_cpds("cough").values  # (cough, flu, smoker)
child_last = mg.conditional(clinic, "cough").probabilities  # (flu, smoker, cough)
assert np.allclose(np.moveaxis(child_first, 0, -1), child_last)

# %% [markdown]
# ## Weights and costs
#
# pgmpy and most files hold weights $\psi_f$, and this library holds costs $c_f = -\ln \psi_f$. To copy a
# table of weights, use `mg.Table.from_weights` or `mg.CPT`, and not `mg.Table`. The two forms describe the
# same model, operation for operation:
#
# | | In weights | In costs |
# |---|---|---|
# | No effect | 1 | 0 |
# | Forbidden | 0 | $\infty$ |
# | Combine two factors | $\psi_f\, \psi_g$ | $c_f + c_g$ |
# | The best state | $\max_k \psi(k)$ | $\min_k c(k)$ |
# | Sum out a variable | $\sum_k \psi(k)$ | $-\ln \sum_k e^{-c(k)}$ |
#
# But they are not the same to a computer, whose smallest positive float is about $e^{-744}$. The last entry
# of the table seems to lead straight back to weights. The cure is to take out the least cost $c^*$ first:
#
# $$
# -\ln \sum_k e^{-c(k)} = c^* - \ln \sum_k e^{-(c(k) - c^*)}.
# $$
#
# The largest term is now 1, so the sum cannot vanish, and any term that does is too small to matter. This is
# the *log-sum-exp* trick.
#
# To see it at work, give our patient a long series of weak tests. Each result has the probability 0.101 with
# flu and 0.1 without, and the results are independent given the flu.

# %%
prior = np.array([0.85, 0.15])
test = np.array([0.1, 0.101])
counts = np.arange(601)

weights = prior * test ** counts[:, None]
with np.errstate(invalid="ignore"):
    by_weights = weights[:, 1] / weights.sum(axis=1)

c = -np.log(prior) - counts[:, None] * np.log(test)
least = c.min(axis=1)
total = least - np.log(np.exp(-(c - least[:, None])).sum(axis=1))  # -ln Z
by_costs = np.exp(total - c[:, 1])

tested = mg.marginals(clinic, costs={"flu": -600 * np.log(test)})["flu"][1]
print(f"p(flu) after 600 tests: weights {by_weights[-1]}, costs {by_costs[-1]:.4f}, library {tested:.4f}")
assert np.isclose(by_costs[-1], tested)

figure, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
ax.plot(counts, by_weights, color="C1", linewidth=5, label="multiplying weights")
ax.plot(counts, by_costs, label="adding costs")
ax.set(xlabel="number of tests", ylabel="p(flu)", ylim=(0, 1.05))
ax.legend(loc="lower right")
plt.show()

# %% [markdown]
# The two agree for some 320 tests. Then the weights run out of digits, give a few wrong answers, and end in
# $0 / 0$. The question is not extreme. It only has many factors, as any image or long sequence does.
#
# ## Files
#
# `mg.write` and `mg.read` choose the format by the file's suffix.
#
# | Suffix | Holds | Use it |
# |---|---|---|
# | `.bif`, `.xmlbif`, `.net` | A Bayesian network, with its names | To exchange networks |
# | `.uai` | Any field, as tables of weights on numbered variables | For solvers and benchmarks |
# | `.msrf` | Any graph, just as it was declared | To keep your own work |
#
# UAI is the format of the competitions held by the conference on Uncertainty in Artificial Intelligence. It
# is plain enough to read by eye.

# %%
with tempfile.TemporaryDirectory() as folder:
    for name in ["clinic.uai", "clinic.bif"]:
        mg.write(clinic, Path(folder, name))
    text = Path(folder, "clinic.uai").read_text()
    numbered = mg.read(Path(folder, "clinic.uai"))
    named = mg.read(Path(folder, "clinic.bif"))
print(text)
print("from UAI:", mg.variables(numbered), "\nfrom BIF:", mg.variables(named))

# %% [markdown]
# The first word is `MARKOV`, which suits any field. A file may say `BAYES` instead, to promise that its
# tables are conditional. Then come the number of variables, and each one's number of states. Next are the
# number of factors and their scopes, each as a size and then the variables. Last are the tables, each as a
# size and then the weights. The last variable of a scope changes fastest, which is numpy's order too. (UAI
# has no place for names or labels, so `mg.write` puts them in a small file beside it. A stray last digit in
# a weight is rounding, from its journey to a cost and back.)
#
# That is the whole format, so we can write a reader, and multiply the tables as in lesson 6.


# %%
def joint_of(text):
    words = iter(text.split()[1:])

    def counted(kind):
        """A count, and then that many numbers."""
        return [kind(next(words)) for _ in range(int(next(words)))]

    states = np.array(counted(int))
    scopes = [counted(int) for _ in range(int(next(words)))]
    operands = []
    for scope in scopes:
        operands += [np.reshape(counted(float), states[scope]), scope]
    return np.einsum(*operands, list(range(len(states))))


names = mg.variables(clinic)
p = joint_of(text)
theirs = mg.joint(clinic, names)
print(f"p(no to everything): our reader {p[0, 0, 0, 0]:.5f}, library {theirs[0, 0, 0, 0]:.5f}")
assert np.allclose(p, theirs)
assert np.allclose(p, mg.joint(numbered, range(4))) and np.allclose(p, mg.joint(named, names))

# %% [markdown]
# Whenever a model changes hands, compare a few answers on both sides like this, with evidence and without.
# A file can also be queried from a shell, with no Python:
#
#     msrf solve clinic.bif --observe cough=yes --table
#
# ## Marginal MAP
#
# So the model is whole, and we can return to the two diagnoses. Split the unobserved variables into those
# that we ask about, $x_A$, and the rest, $x_B$, and write $o$ for the evidence. There are two things that
# "the most probable $x_A$" might mean:
#
# $$
# \text{MAP:} \quad \arg\max_{x_A} \max_{x_B} p(x_A, x_B \mid o), \qquad
# \text{marginal MAP:} \quad \arg\max_{x_A} \sum_{x_B} p(x_A, x_B \mid o).
# $$
#
# The first finds the best complete story, and reports a part of it. The second adds up all the stories that
# agree about $x_A$. pgmpy's `map_query(variables)` is the second, and here it is spelt `over=`.

# %%
order = [names.index(name) for name in ["cough", "flu", "smoker", "fever"]]
stories = p.transpose(order)[1].reshape(2, 4)  # given a cough: a row for flu, a column for the rest
stories = stories / stories.sum()
labels = ["no", "yes"]
by_max = labels[stories.max(axis=1).argmax()]
by_sum = labels[stories.sum(axis=1).argmax()]

whole = mg.most_probable(clinic, evidence=seen)
alone = mg.most_probable(clinic, evidence=seen, over=["flu"])
theirs = oracle.map_query(["flu"], seen, show_progress=False)
print(f"flu by MAP:          numpy {by_max}, library {whole['flu']}")
print(f"flu by marginal MAP: numpy {by_sum}, library {alone['flu']}, pgmpy {theirs['flu']}")
assert by_max == whole["flu"] == "no" and by_sum == alone["flu"] == theirs["flu"] == "yes"

figure, ax = plt.subplots(figsize=(8, 2.8), layout="constrained")
start = np.zeros(2)
for title, shares in zip(["neither", "fever", "smoker", "smoker and fever"], stories.T):
    bars = ax.barh(["no flu", "flu"], shares, left=start, label=title)
    ax.bar_label(bars, fmt=lambda share: f"{share:.0%}" if share > 0.03 else "", label_type="center", c="w")
    start = start + shares
ax.set(xlabel="probability, given a cough")
figure.legend(loc="outside upper center", ncols=4)
plt.show()

# %% [markdown]
# Each piece is one complete story. The longest piece, at 39%, is a smoker with no flu and no fever. But the
# longer *bar*, at 53%, is flu, whose probability is spread over more stories. Both programs were right. To
# decide on a treatment for flu, you want the bar.
#
# Why not always ask for marginal MAP? Because it can be far harder. Two sums can be done in either order, and
# so can two maxima, which is what let us choose an elimination order in lesson 2. A sum and a maximum cannot:
#
# $$
# \max_{x_A} \sum_{x_B} \psi(x_A, x_B) \le \sum_{x_B} \max_{x_A} \psi(x_A, x_B),
# $$
#
# since on the right $x_A$ may be chosen afresh for each $x_B$. So all of $B$ must be eliminated before any of
# $A$. Take a star, with its centre in $B$ and its $n$ leaves in $A$. It is a tree, and its marginals and MAP
# are easy. But here the centre has to go first, which joins all the leaves in a table of $K^n$ entries. When
# that is too large the library searches, and `.exact` tells you whether it has proved its answer.
#
# ## Summary
#
# - `mg.from_pgmpy`, `mg.to_pgmpy`, `mg.read` and `mg.write` move models about. Check a few answers after.
# - Weights and costs say the same thing, but only costs survive a great many factors.
# - A UAI file is a list of scopes and a list of tables, with the last variable changing fastest.
# - The MAP of all variables need not agree with the marginal MAP of some. Decide which you are asking.
#
# ## Exercises
#
# 1. **Check.** What is the probability of a cough with no fever? Find it with `mg.log_partition`, and with
#    pgmpy.
# 2. **Check.** A cheap test is twice as likely to be positive with flu as without, and it is positive. With
#    no other evidence, what is the probability of flu? Work it out by odds, and with `mg.Likelihood`.
# 3. **Build.** Write by hand a UAI file for three binary variables in a ring, in which each edge has the
#    weight 2 if its ends agree and 1 if not. Predict $Z$, read the file, and send the model on to pgmpy.
# 4. **Think.** Someone passes the probabilities $(0.9, 0.1)$ to `mg.Table`. What distribution do they get?
#    What would a probability of 0 become? Suggest a check that catches the mistake in a network.
# 5. **Think.** Is the marginal MAP of two variables just the likeliest state of each? Find a network in which
#    the MAP, the marginal MAP and the separate marginals give three different answers about the same pair.
