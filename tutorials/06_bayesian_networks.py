# %% [markdown]
# # 6. Bayesian networks
#
# A clinic looks through its records. Of the patients who took a certain tablet, fewer were well a week later
# than of those who did not. Should the clinic stop giving it?
#
# To answer, we need a model that knows which things cause which, and a way to learn its numbers from records
# that are full of gaps.
#
# **You need** lessons 1 and 2, conditional probability, and the inequality $\ln u \le u - 1$.
#
# **You will learn**
#
# - how conditional tables make a random field, and how to read independence from its arrows;
# - why counting is the best way to fit a table;
# - how EM fits the tables when values are missing;
# - how doing something differs from seeing it done.
#
# ## A distribution from small tables
#
# Any distribution can be written as a product, one variable at a time, by the chain rule of probability:
#
# $$
# p(x) = p(x_1)\, p(x_2 \mid x_1)\, p(x_3 \mid x_1, x_2) \cdots
# $$
#
# This saves nothing, since the last term is as large as $p$ itself. But put causes before their effects, and
# each variable usually depends on only a few of the earlier ones. Call those its *parents*, $\mathrm{pa}(i)$:
#
# $$
# p(x) = \prod_i p(x_i \mid x_{\mathrm{pa}(i)}).
# $$
#
# This is a *Bayesian network*. We draw it with an arrow from each parent to its child, and the arrows form no
# cycle. Each term is a *conditional probability table*, or CPT, with one row for each joint state of the
# parents. Every row sums to 1.
#
# A network is a random field. Its factors are the tables: the scope of one is a *family*, a variable with its
# parents, and the cost is $-\ln p(x_i \mid x_{\mathrm{pa}(i)})$. What is special is that $Z = 1$. To see why,
# sum over the last variable. It is in only its own table, whose rows sum to 1, so that table vanishes. Then
# do the same with the variable before it, and so on until nothing is left.
#
# Here is the clinic, with numbers that we have made up. Flu and smoking both cause coughs. Flu causes fever,
# and it is mostly those with a fever who take the tablet. Whether a patient is well a week later depends on
# the flu and on the tablet. State 0 is "no" and state 1 is "yes".

# %%
from itertools import combinations

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd

import msrf_graph as mg

parents = {
    "flu": [],
    "smoker": [],
    "cough": ["flu", "smoker"],
    "fever": ["flu"],
    "tablet": ["fever"],
    "well": ["flu", "tablet"],
}
p_yes = {  # one axis for each parent
    "flu": 0.15,
    "smoker": 0.2,
    "cough": [[0.02, 0.5], [0.7, 0.9]],
    "fever": [0.05, 0.8],
    "tablet": [0.1, 0.9],
    "well": [[0.85, 0.95], [0.2, 0.4]],
}
names = list(parents)
family = {name: [*parents[name], name] for name in names}
tables = {name: np.stack([1 - np.array(p), p], axis=-1) for name, p in p_yes.items()}


def network_of(tables):
    graph = nx.Graph()
    graph.add_nodes_from(names, states=["no", "yes"])
    for name in names:
        mg.add_factor(graph, mg.CPT(tables[name]), family[name])  # the parents first, the child last
    return graph


clinic = network_of(tables)
mg.draw(clinic, mg.marginals(clinic))
plt.show()

# %% [markdown]
# Each box shows a variable's marginal. A general distribution on six binary variables takes 63 numbers, and
# this one took 14, each of which a doctor could be asked for.
#
# The model is small enough for us to keep the whole of $p$ in an array with one axis a variable, as in
# lesson 1. We multiply and sum with `np.einsum`, as in lesson 2, but name the axes by numbers: each array is
# followed by the list of its axes, and the last argument lists the axes to keep.


# %%
def axes(some):
    return [names.index(name) for name in some]


def joint(tables):
    operands = []
    for name in names:
        operands += [tables[name], axes(family[name])]
    return np.einsum(*operands, axes(names))


def marginal(p, some):
    return np.einsum(p, axes(names), axes(some))


def conditional(p, name, given):
    """The table p(name | given), with the axis of `name` last."""
    together = marginal(p, [*given, name])
    return together / together.sum(axis=-1, keepdims=True)


p = joint(tables)
ours = conditional(p, "flu", ["cough"])[1]
theirs = mg.marginals(clinic, evidence={"cough": "yes"})["flu"]
print(f"Z = {p.sum():.6f}")
print(f"p(flu | cough): numpy {ours[1]:.4f}, library {theirs[1]:.4f}")
assert np.allclose(ours, theirs)

# %% [markdown]
# ## Explaining away
#
# Inference runs against the arrows as easily as along them. Let us watch the probability of flu as we learn
# more about one patient.

# %%
findings = {
    "nothing known": {},
    "smoker": {"smoker": "yes"},
    "cough": {"cough": "yes"},
    "cough, smoker": {"cough": "yes", "smoker": "yes"},
    "cough, not a smoker": {"cough": "yes", "smoker": "no"},
}
answers = mg.marginals(clinic, evidence=list(findings.values()))

figure, ax = plt.subplots(figsize=(7, 2.6), layout="constrained")
ax.bar_label(ax.barh(list(findings), [answer["flu"][1] for answer in answers]), fmt="%.2f", padding=3)
ax.set(xlabel="probability of flu", xlim=(0, 1))
ax.invert_yaxis()
plt.show()

# %% [markdown]
# The first two bars are equal: smoking says nothing about flu. The last two are far apart: once we have heard
# the cough, smoking says a great deal. The cough needs a cause, and if smoking supplies one then there is
# less need of the other. This is *explaining away*. Evidence has made two independent variables dependent.
#
# ## Reading independence from the arrows
#
# Lesson 2 gave a rule for any field. Join two variables if they share a factor. If the observed set $S$
# separates $a$ from $b$ in that graph, then they are independent given $S$. That rule holds here too, but
# it misses something. Flu and smoker share the factor of the cough, so it cannot tell that they are
# independent when nothing is observed.
#
# The argument for $Z = 1$ supplies what is missing. A variable with no children that is neither observed nor
# asked about sums away together with its table, and then its parents may do the same. All that remains is
# $a$, $b$, $S$ and their *ancestors*: their parents, their parents' parents, and so on. So the test has three
# steps:
#
# 1. Keep only $a$, $b$, $S$ and their ancestors.
# 2. Join every two members of each family that is left, and forget the directions. This is the *moral graph*,
#    so called because it marries each child's parents.
# 3. Remove $S$. If no path is left from $a$ to $b$, they are independent given $S$.
#
# We then say that $S$ *d-separates* $a$ from $b$, with "d" for "directed". The test looks at no numbers, so
# let us try it against them, for every two variables and every set of up to two others.

# %%
arrows = mg.dag(clinic)


def d_separated(a, b, given):
    kept = {a, b, *given}
    kept = kept.union(*(nx.ancestors(arrows, name) for name in kept))
    moral = nx.moral_graph(arrows.subgraph(kept))
    moral.remove_nodes_from(given)
    return not nx.has_path(moral, a, b)


def independent(a, b, given):
    """Whether the state of b makes no difference to p(a | b, given)."""
    return np.allclose(*conditional(p, a, [b, *given]))


cases = [
    (a, b, given)
    for a, b in combinations(names, 2)
    for size in range(3)
    for given in combinations([name for name in names if name not in (a, b)], size)
]
print(f"of {len(cases)} cases, {sum(d_separated(*case) for case in cases)} are d-separated", end=" ")
print(f"and {sum(independent(*case) for case in cases)} are independent")
assert all(d_separated(*case) == independent(*case) for case in cases)

# %% [markdown]
# The two agree in every case. D-separation always implies independence. The converse holds unless the numbers
# in the tables happen to cancel.
#
# By eye it is quicker to follow paths along the arrows, in either direction. A path can pass a variable in
# three ways, and $a$ and $b$ are d-separated just when every path between them is blocked somewhere:
#
# | Name | Example | The middle variable blocks the path if |
# |---|---|---|
# | Chain | flu → fever → tablet | it is observed |
# | Fork | cough ← flu → fever | it is observed |
# | Collider | flu → cough ← smoker | neither it nor any of its descendants is observed |
#
# ## Learning by counting
#
# Now suppose that we know the arrows but not the tables, and that we have records $x^{(1)}, \dots, x^{(N)}$
# of $N$ independent patients. Write $\theta$ for the entries of all the tables. The *log-likelihood* is the
# logarithm of the probability that the model gives to those records,
#
# $$
# L(\theta) = \sum_{r=1}^N \ln p_\theta(x^{(r)}),
# $$
#
# and the principle of *maximum likelihood* is to choose the $\theta$ that makes it greatest. The logarithm
# turns the product of tables into a sum. Let $\theta_{ijk}$ be the probability that variable $i$ takes the
# state $k$ when its parents are in the joint state $j$, and let $n_{ijk}$ count the records in which that
# happens. Gathering equal terms,
#
# $$
# L(\theta) = \sum_i \sum_j \Big( \sum_k n_{ijk} \ln \theta_{ijk} \Big).
# $$
#
# Each bracket holds one row of one table, so each row can be chosen by itself. To choose it we need one fact,
# which we shall use again and again. For any two distributions $q$ and $p$, the inequality $\ln u \le u - 1$
# gives
#
# $$
# \sum_k q_k \ln \frac{p_k}{q_k} \le \sum_k q_k \Big( \frac{p_k}{q_k} - 1 \Big) = 0,
# \qquad\text{so}\qquad
# \mathrm{KL}(q \,\|\, p) = \sum_k q_k \ln \frac{q_k}{p_k} \ge 0,
# $$
#
# with equality only if $p = q$. The quantity KL is the *Kullback-Leibler divergence*, a measure of how far
# $p$ is from $q$. Said another way, the $p$ that makes $\sum_k q_k \ln p_k$ greatest is $q$ itself. Our
# bracket is a multiple of such a sum, with the observed frequencies as $q$. So the best table is
#
# $$
# \theta_{ijk} = \frac{n_{ijk}}{\sum_{k'} n_{ijk'}}.
# $$
#
# In words: of the patients whose parent variables were in the state $j$, take the share with $x_i = k$. Our
# function `conditional` does just that, if we hand it counts in place of probabilities.


# %%
def estimate(n):
    """The likeliest tables, given the number of times n[x] that each configuration occurred."""
    return {name: conditional(n, name, parents[name]) for name in names}


def frame_of(records):
    """The same records for the library: a column a variable, with labels, and NaN in place of -1."""
    return pd.DataFrame(records, columns=names).apply(lambda column: column.map({0: "no", 1: "yes"}))


rng = np.random.default_rng(0)
drawn = rng.choice(p.size, size=5000, p=p.ravel())
records = np.column_stack(np.unravel_index(drawn, p.shape))  # a row a patient, a column a variable
counted = estimate(np.bincount(drawn, minlength=p.size).reshape(p.shape))

uniform = {name: np.full_like(tables[name], 0.5) for name in names}
fitted = mg.fit(network_of(uniform), frame_of(records), prior=0)
print("p(cough | flu, smoker)")
print("  truth  ", tables["cough"][..., 1].ravel())
print("  numpy  ", counted["cough"][..., 1].ravel().round(3))
print("  library", mg.conditional(fitted, "cough").probabilities[..., 1].ravel().round(3))
assert all(np.allclose(counted[name], mg.conditional(fitted, name).probabilities) for name in names)

# %% [markdown]
# We passed `prior=0` to get the plain frequencies. By default the library adds a quarter of a record to every
# count, so that what has never been seen does not become impossible (exercise 3).
#
# ## Learning with gaps: EM
#
# Real records have gaps. To know whether a patient has flu takes a laboratory test, and the clinic orders one
# for half of those with a fever but for few of the others. We could throw away the untested patients, but
# look at what that does:

# %%
tested = rng.random(len(records)) < np.where(records[:, names.index("fever")] == 1, 0.5, 0.05)
gappy = records.copy()
gappy[~tested, names.index("flu")] = -1
among_tested = records[tested, names.index("flu")].mean()
print(f"{tested.sum()} of {len(records)} were tested, and {among_tested:.0%} of those have flu")

# %% [markdown]
# The truth is 15%. We must use all the records. Split record $r$ into the part $v$ that is visible and the
# part $h$ that is hidden. The probability of what we saw is a sum over what we did not see:
#
# $$
# L(\theta) = \sum_r \ln p_\theta(v^{(r)}) = \sum_r \ln \sum_h p_\theta(v^{(r)}, h).
# $$
#
# With a sum inside it, the logarithm no longer splits the tables apart. If we knew $h$ we could count, and if
# we knew the tables we could infer $h$. The way out is to do each in turn.
#
# Take one record, and any distribution $q(h)$. Since $p_\theta(v) = p_\theta(v, h) / p_\theta(h \mid v)$ for
# every $h$, we may take logarithms and average over $q$. Multiplying above and below by $q(h)$ gives
#
# $$
# \ln p_\theta(v) = \underbrace{\sum_h q(h) \ln \frac{p_\theta(v, h)}{q(h)}}_{F(q,\, \theta)}
# + \underbrace{\sum_h q(h) \ln \frac{q(h)}{p_\theta(h \mid v)}}_{\mathrm{KL} \,\ge\, 0}.
# $$
#
# So $F$ is a lower bound on the log-likelihood. *Expectation-maximisation*, or EM, raises it in two steps:
#
# - **The E-step** sets $q(h) = p_\theta(h \mid v)$ for each record. That makes KL zero, so the bound touches
#   the log-likelihood.
# - **The M-step** holds $q$ and maximises $F$ over $\theta$. The part of $F$ that depends on $\theta$ is
#   $\sum_h q(h) \ln p_\theta(v, h)$. That is the log-likelihood of *complete* records, in which each way to
#   fill the gaps counts as the fraction $q(h)$ of a patient. We know how to maximise that: count.
#
# The likelihood cannot fall. With $\theta'$ for the new tables, and $F$ summed over the records,
#
# $$
# L(\theta') \ge F(q, \theta') \ge F(q, \theta) = L(\theta).
# $$
#
# The first step holds because $F$ is a bound, the second by the M-step, and the third by the E-step.


# %%
def em(tables, records, iterations):
    """Yield the tables and their log-likelihood, at the start of each iteration."""
    v, repeats = np.unique(records, axis=0, return_counts=True)  # equal records are handled once
    x = np.indices(p.shape).reshape(len(names), -1).T  # all 64 configurations
    agrees = ((v[:, None] == x) | (v[:, None] == -1)).all(axis=-1)  # (different records, 64)
    for _ in range(iterations):
        p_vh = agrees * joint(tables).ravel()
        p_v = p_vh.sum(axis=1)
        yield tables, repeats @ np.log(p_v)
        q = p_vh / p_v[:, None]  # the E-step
        tables = estimate((repeats @ q).reshape(p.shape))  # the M-step


history, likelihoods = zip(*em(uniform, gappy, iterations=200))
fitted = mg.fit(network_of(uniform), frame_of(gappy), prior=0)
print(f"p(flu): numpy {history[-1]['flu'][1]:.3f}, library {mg.marginals(fitted)['flu'][1]:.3f}")
print(f"L:      numpy {likelihoods[-1]:.1f}, library {fitted.graph['log_likelihood']:.1f}")
assert np.diff(likelihoods).min() > -1e-8
for name in names:
    assert np.allclose(history[-1][name], mg.conditional(fitted, name).probabilities, atol=2e-3)

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
left.plot(range(1, 41), likelihoods[1:41], ".-")
left.set(xlabel="iterations of EM", ylabel="log-likelihood $L$")
right.plot([step["flu"][1] for step in history[:41]], ".-", label="EM")
right.axhline(among_tested, color="C3", linestyle="--", label="tested patients only")
right.axhline(p_yes["flu"], color="black", linestyle=":", label="truth")
right.set(xlabel="iterations of EM", ylabel="estimate of p(flu)", ylim=(0, 0.65))
right.legend(loc="center right")
plt.show()

# %% [markdown]
# On the left the likelihood rises at every iteration, as we proved. On the right the estimate moves from our
# ignorant start of one half to near the truth, although nearly nine records in ten do not mention flu.
#
# Our E-step lists every configuration. The M-step needs only each family's marginal, so the library uses the
# junction tree of lesson 2 instead, and can fit networks far too large to list.
#
# Two cautions. EM climbs to a *local* maximum, so its start can matter (exercise 4). And we ignored the
# reason for each gap. That is sound if the reason is itself in the record, as the fever is here. Such values
# are said to be *missing at random*.
#
# ## Seeing and doing
#
# Back to the tablet. The clinic's figures estimate $p(\text{well} \mid \text{tablet})$: the outlook for a
# patient who is *seen* to take it. But taking it is evidence of fever, fever is evidence of flu, and flu
# keeps people ill. The clinic's question is another one: what happens if we *make* a patient take it?
#
# Suppose that each table describes a mechanism, which goes on working when we meddle with the others. To set
# $x_j = a$ by decree is to replace the mechanism of $x_j$, and no other. This is an *intervention*, written
# $\mathrm{do}(x_j = a)$:
#
# $$
# p\big(x \mid \mathrm{do}(x_j = a)\big) = [x_j = a] \prod_{i \ne j} p(x_i \mid x_{\mathrm{pa}(i)}),
# $$
#
# where $[\,\cdot\,]$ is 1 if what it holds is true, and 0 if not. In the picture, the arrows into $x_j$ are
# cut. Its state then says nothing about its former causes, but still acts on its effects.

# %%
for state, label in enumerate(["no", "yes"]):
    decree = np.eye(2)[[state, state]]  # the same row, with a fever or without
    doing = marginal(joint(tables | {"tablet": decree}), ["well"])[1]
    theirs = mg.marginals(mg.do(clinic, {"tablet": label}))["well"][1]
    seeing = conditional(p, "well", ["tablet"])[state, 1]
    print(f"tablet {label:3}  p(well): seeing {seeing:.3f}, doing {doing:.3f} (library {theirs:.3f})")
    assert np.isclose(doing, theirs)

seen = {"tablet": "yes"}
treated = mg.do(clinic, seen)
places = dict(fever=(0, 1), flu=(1.3, 1), smoker=(2.6, 1), tablet=(0, 0), well=(1.3, 0), cough=(2.6, 0))
_, (left, right) = plt.subplots(1, 2, figsize=(8, 2.3), gridspec_kw={"wspace": 0.1}, layout="constrained")
mg.draw(clinic, mg.marginals(clinic, evidence=seen), evidence=seen, pos=places, ax=left)
mg.draw(treated, mg.marginals(treated), pos=places, ax=right)
left.set_title("Seeing the tablet taken")
right.set_title("Giving the tablet")
plt.show()

# %% [markdown]
# On the left, the sight of the tablet has made flu three times as likely. On the right the arrow from fever
# to tablet is gone, and flu stays at 15%. Those who take the tablet do worse, and yet the tablet helps: it
# raises the chance of being well from 75% to 87%. The clinic should keep it. A common cause that misleads in
# this way, as flu does here, is a *confounder*, and the reversal is known as *Simpson's paradox*.
#
# Could the clinic have found this from its records alone? The product above is $p(x)$ divided by the one
# table that we removed. Write $u$ for the parents of $x_j$, and $y$ for the outcome. Summing out all the rest
# leaves
#
# $$
# p\big(y \mid \mathrm{do}(x_j = a)\big) = \sum_u \frac{p(y, x_j = a, u)}{p(x_j = a \mid u)}
# = \sum_u p(y \mid x_j = a, u)\, p(u).
# $$
#
# This is the *adjustment formula*. Compare like with like, fever with fever, and then average over the whole
# population. It needs only three columns of the records, and not one laboratory test.

# %%
frame = pd.DataFrame(records, columns=names)
well = frame.groupby(["tablet", "fever"])["well"].mean().unstack().to_numpy()
adjusted = well @ np.bincount(frame["fever"]) / len(frame)
print("share well, without and with the tablet")
print("  as recorded       ", frame.groupby("tablet")["well"].mean().to_numpy().round(2))
print("  adjusted for fever", adjusted.round(2))
assert np.allclose(adjusted, [0.7525, 0.8675], atol=0.03)

# %% [markdown]
# The answer rests on the arrows being the true causes, and records alone cannot always tell us that (exercise
# 6). This is why trials give out tablets by the toss of a coin: the coin cuts the arrows for real.
#
# ## Summary
#
# - A Bayesian network is a field whose factors are conditional tables, so $Z = 1$.
# - Independence is separation in the moral graph of the ancestors. Observing a common effect makes its causes
#   dependent.
# - With complete records, the likeliest tables are the observed frequencies.
# - With gaps, EM takes turns to infer expected counts and to turn them into tables. It never lowers the
#   likelihood.
# - Evidence keeps a variable's table, and an intervention replaces it. `mg.fit` and `mg.do` do these jobs.
#
# ## Exercises
#
# 1. **Check.** Work out $p(\text{flu} \mid \text{cough}, \text{smoker})$ by hand. Which tables do you need?
# 2. **Check.** Are smoker and well independent given nothing? Given cough? Given cough and flu? Answer from
#    the paths, and then from the numbers.
# 3. **Build.** Fit the network to only 40 patients, with `prior` set to 0, 0.25, 1 and 10. Which fit gives
#    the greatest expected log-probability to a new patient, and what goes wrong with 0?
# 4. **Build.** Suppose that nobody is tested. Show that EM from uniform tables learns nothing about flu. What
#    does `mg.fit` find, and what can it not know?
# 5. **Think.** A colleague adjusts for cough in place of fever, and another adjusts for flu. Who gets the
#    true effect of the tablet, and why?
# 6. **Think.** Find two networks on two variables that have the same joint distribution, but disagree about
#    an intervention. What follows for learning arrows from records?
