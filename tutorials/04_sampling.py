# %% [markdown]
# # 4. Sampling, and four backends compared
#
# A pollster learns about millions of voters by asking a thousand. Can we learn about $2^n$ configurations in
# the same way, when we cannot even compute the probability of one of them? And how would we know if our poll
# had gone wrong?
#
# **You need** lessons 1 to 3, and the mean and variance of a random variable.
#
# **You will learn**
#
# - how accurate an estimate from $T$ draws is;
# - how Gibbs sampling and Metropolis-Hastings draw from a field without knowing $Z$, and why they work;
# - how a sampler gets stuck, and how R-hat detects it;
# - what relaxation labeling does, and how it, sampling and loopy BP compare with the truth.

# %%
import warnings

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np

import msrf_graph as mg

warnings.simplefilter("ignore", mg.ConvergenceWarning)  # we cause them on purpose, and read .converged

# %% [markdown]
# Our model throughout is an Ising grid of 6 by 6, with weak random unary costs and a coupling $J$ that we
# shall vary. It is small enough for the junction tree to tell us the truth.

# %%
n = 36
grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(6, 6))
neighbours = [list(grid[i]) for i in range(n)]
rng = np.random.default_rng(0)
unary = rng.normal(0, 0.15, (n, 2))


def ising(J):
    model = grid.copy()
    for i in model:
        model.add_node(i, states=2, cost=unary[i])
    nx.set_edge_attributes(model, mg.Potts(J), "factor")
    return model


def chance_of_1(answer):
    return np.array([answer[i][1] for i in range(n)])


truth = chance_of_1(mg.marginals(ising(0.5), "junction-tree"))

# %% [markdown]
# ## Monte Carlo
#
# Suppose that we have $T$ independent draws $x^{(1)}, \dots, x^{(T)}$ from $p$. To estimate the marginal
# $\mu = p(x_i = 1)$, take the share of draws in which $x_i = 1$:
#
# $$
# \hat\mu = \frac{1}{T} \sum_{t = 1}^{T} x_i^{(t)}.
# $$
#
# Each term has mean $\mu$ and variance $\mu (1 - \mu)$. The variances of independent terms add, so the sum
# has $T$ times that variance, and dividing by $T$ divides it by $T^2$. So $\hat\mu$ is right on average, and
# its typical error is
#
# $$
# \sqrt{\frac{\mu (1 - \mu)}{T}} \le \frac{1}{2 \sqrt{T}}.
# $$
#
# Estimating by random draws is called the *Monte Carlo* method. Let us test it on exact draws.

# %%
draws = mg.sample(ising(0.5), "junction-tree", n=10_000, rng=0)
draws = np.column_stack([draws[i] for i in range(n)])
counts = np.arange(1, len(draws) + 1)
estimates = draws.cumsum(axis=0) / counts[:, None]

_, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
axes.loglog(counts, np.sqrt(((estimates - truth) ** 2).mean(axis=1)), label="measured, over the 36 marginals")
axes.loglog(counts, 0.5 / np.sqrt(counts), "k--", label=r"$1 / (2 \sqrt{T})$")
axes.set(xlabel="number of draws T", ylabel="root mean square error")
axes.legend()
plt.show()

# %% [markdown]
# The error follows the line. The bad news is its slope: one more digit takes 100 times the draws. The good
# news is that neither the number of variables nor the tree-width appears in it. But these draws came from the
# junction tree, and we want them just when that is out of reach.
#
# ## Gibbs sampling
#
# Drawing all the variables at once is hard, but drawing one of them, given all the others, is easy. Write
# $x_{-i}$ for the others. Then
#
# $$
# p(x_i = k \mid x_{-i}) = \frac{p(k, x_{-i})}{\sum_l p(l, x_{-i})}
# = \frac{e^{-E_i(k)}}{\sum_l e^{-E_i(l)}},
# \qquad
# E_i(k) = c_i(k) + \sum_{j \in N(i)} c_{ij}(k, x_j).
# $$
#
# In the second step $Z$ has cancelled, and so has every factor that does not touch $i$, since it is the same
# above and below the line. What remains is the *local energy* $E_i$, which needs only the neighbours: the
# Markov blanket of lesson 2.
#
# *Gibbs sampling* starts anywhere, and redraws one variable after another from this conditional. One visit to
# every variable is a *sweep*, and the sequence of configurations is a *chain*. Our code runs several chains
# side by side, one in each row of `x`.


# %%
def local_energy(x, i, J):
    """E_i(k), with a row for each chain and a column for each state k."""
    differing = x[:, neighbours[i], None] != [0, 1]
    return unary[i] + J * differing.sum(axis=1)


def conditional(x, i, J):
    weights = np.exp(-local_energy(x, i, J))
    return weights / weights.sum(axis=1, keepdims=True)


def gibbs(x, i, J):
    x[:, i] = rng.random(len(x)) < conditional(x, i, J)[:, 1]


def run(update, J, sweeps, chains):
    """The configuration after each sweep, as an array (sweeps, chains, n)."""
    x = rng.integers(2, size=(chains, n))
    history = []
    for _ in range(sweeps):
        for i in range(n):
            update(x, i, J)
        history.append(x.copy())
    return np.array(history)


x = rng.integers(2, size=(1, n))
others = {j: x[0, j] for j in range(n) if j != 14}
ours, theirs = conditional(x, 14, 0.5)[0], mg.marginals(ising(0.5), evidence=others)[14]
print("the conditional of variable 14, by hand:", ours.round(5), " library:", theirs.round(5))
assert np.allclose(ours, theirs)

# %% [markdown]
# ## Why it works: detailed balance
#
# Let $P(x \to y)$ be the probability that one update takes the configuration $x$ to $y$. It depends on $x$
# alone, and not on how we came there, which makes the sequence a *Markov chain*. Picture a great crowd of
# chains, spread over the configurations in the proportions $p$. In one update, the share that moves from $x$
# to $y$ is $p(x) P(x \to y)$. The update has *detailed balance* if the same share moves back:
#
# $$
# p(x) \, P(x \to y) = p(y) \, P(y \to x) \qquad \text{for all } x \text{ and } y.
# $$
#
# Sum this over $x$. On the right the probabilities of leaving $y$ add up to 1, so
#
# $$
# \sum_x p(x) \, P(x \to y) = p(y).
# $$
#
# The crowd is spread as $p$ after the update too. We say that $p$ is *stationary*.
#
# A Gibbs update of variable $i$ moves only between configurations with $x_{-i} = y_{-i}$. For those,
#
# $$
# p(x) \, P(x \to y) = p(x_{-i}) \; p(x_i \mid x_{-i}) \; p(y_i \mid x_{-i}),
# $$
#
# which does not change when $x$ and $y$ swap places. So each update has detailed balance, and a whole sweep
# leaves $p$ stationary.
#
# Will the crowd *reach* $p$ from any start? If all costs are finite, one sweep can lead from any
# configuration to any other. Two chains then have some chance to meet in every sweep, and once they have met
# they have the same future. So a chain from our start becomes, in the end, indistinguishable from one that
# began in $p$. We throw away the first sweeps, called the *burn-in*, and average over the rest.
#
# ## Metropolis-Hastings
#
# Detailed balance is also a recipe for new samplers. *Propose* a move by any rule you like, with probability
# $Q(x \to y)$. *Accept* it with probability $A(x \to y)$, and otherwise stay at $x$, which then counts again.
# Detailed balance asks that
#
# $$
# p(x) \, Q(x \to y) \, A(x \to y) = p(y) \, Q(y \to x) \, A(y \to x).
# $$
#
# To accept as often as we can, we always accept in the direction with less traffic, and thin out the other
# direction to match:
#
# $$
# A(x \to y) = \min\left(1, \; \frac{p(y) \, Q(y \to x)}{p(x) \, Q(x \to y)}\right)
# = \min\left(1, \; e^{-(E(y) - E(x))} \, \frac{Q(y \to x)}{Q(x \to y)}\right).
# $$
#
# Again $Z$ has cancelled. If the proposal is symmetric, so do the $Q$: *always go downhill, and go uphill
# with a probability that falls with the climb.* Here we propose a state for one variable by tossing a coin.


# %%
def metropolis(x, i, J):
    chains = np.arange(len(x))
    proposed = rng.integers(2, size=len(x))
    E_i = local_energy(x, i, J)
    climb = E_i[chains, proposed] - E_i[chains, x[:, i]]
    accepted = rng.random(len(x)) < np.exp(-climb)
    x[accepted, i] = proposed[accepted]


estimates = {
    "exact": truth,
    "our Gibbs": run(gibbs, 0.5, sweeps=150, chains=200)[50:].mean(axis=(0, 1)),
    "our Metropolis": run(metropolis, 0.5, sweeps=150, chains=200)[50:].mean(axis=(0, 1)),
    "library's Gibbs": chance_of_1(mg.marginals(ising(0.5), "gibbs", rng=0)),
}
for name, estimate in estimates.items():
    error = np.abs(estimate - truth).max()
    print(f"{name:16} first four marginals: {estimate[:4].round(3)}  largest error: {error:.3f}")
    assert error < 0.03

# %% [markdown]
# All agree, to within the noise. The library does as well as we do with fewer sweeps (8,000 in all, against
# our 20,000). It averages the conditional probabilities, and not the states that are drawn from them,
# which has the same mean and less variance.
#
# ## Mixing
#
# "In the end" can be a long time. Successive sweeps resemble each other, and if a chain needs about $\tau$
# sweeps to forget where it was, then $T$ sweeps are worth only about $T / \tau$ independent draws. A chain
# with a small $\tau$ is said to *mix* well. Here are four chains at each of three couplings.

# %%
histories = {J: run(gibbs, J, sweeps=400, chains=4) for J in (0.5, 1.1, 2.0)}

_, panels = plt.subplots(3, 1, figsize=(8, 5.5), sharex=True, layout="constrained")
for axes, (J, history) in zip(panels, histories.items()):
    axes.plot(history.mean(axis=2), linewidth=0.8)
    axes.axhline(chance_of_1(mg.marginals(ising(J))).mean(), color="black", linestyle="--")
    axes.set(title=f"J = {J}", ylabel="share in state 1", ylim=(-0.05, 1.05))
axes.set(xlabel="sweep")
plt.show()

# %% [markdown]
# The dashed lines are the true means. At $J = 0.5$ each chain crosses its line every few sweeps. At $J = 1.1$
# the two modes of lesson 3 have formed, and a chain stays in one for a long while before it switches. At
# $J = 2$ each chain falls into a mode and stays. To leave, it would have to draw a border across the grid, at
# a cost of $6J = 12$, which makes such configurations $e^{12} \approx 160{,}000$ times rarer.
#
# The theory still holds, and after millions of sweeps the averages would be right. The danger is that any one
# of those flat lines looks like a chain that has converged beautifully.
#
# ## R-hat
#
# What gives them away is that they disagree. Take some quantity $v$, such as $x_i$, and follow it in several
# chains from different starts. Its variance over all the draws together has two parts:
#
# $$
# \underbrace{\operatorname{Var}(v)}_{\text{over all draws}}
# = \underbrace{\text{mean of each chain's variance}}_{W, \text{ within}}
# + \underbrace{\text{variance of the chains' means}}_{B, \text{ between}}.
# $$
#
# To see this, write a draw's distance from the overall mean as its distance from its own chain's mean, plus
# that mean's distance from the overall one. Square and average, and the cross term vanishes. Now compare the
# spread that all chains see together with the spread that each sees alone:
#
# $$
# \hat R = \sqrt{\frac{W + B}{W}}.
# $$
#
# If the chains mix, each mean has the Monte Carlo variance $B \approx W \tau / T$, so
# $\hat R \approx \sqrt{1 + \tau / T}$, which tends to 1. If they are stuck apart, $B$ stays large however
# long they run. The library takes $\hat R > 1.05$ as failure. That is $T < 10 \tau$: fewer than about ten
# independent draws in a chain.
#
# There are three refinements. We cut each chain into halves and treat them as two, so that a chain which is
# still drifting disagrees with itself. As the means are few, we divide by one less than their number when we
# estimate $B$. And we report the worst $\hat R$ of any variable.


# %%
def r_hat(history):
    halves = np.concatenate(np.split(history, 2), axis=1)
    W = halves.var(axis=0).mean(axis=0) + 1e-6  # never 0, even if a variable never moved
    B = halves.mean(axis=0).var(axis=0, ddof=1)
    return np.sqrt((W + B) / W).max()


for J, history in histories.items():
    ours = r_hat(history[100:])
    theirs = mg.marginals(ising(J), mg.Gibbs(sweeps=300, burn_in=100, chains=4), rng=0)
    print(f"J = {J}  R-hat by hand: {ours:6.2f}  library: {theirs.r_hat:5.2f}  converged: {theirs.converged}")
    assert theirs.converged == (ours < 1.05)

# %% [markdown]
# The numbers differ, since the library ran chains of its own, but the verdicts are the same. R-hat is an
# alarm, and its silence is no proof: if every chain falls into the same mode, they all agree (exercise 4).
#
# ## Relaxation labeling
#
# The fourth of the library's basic backends comes from early computer vision, and uses no randomness. Each
# variable holds a *soft label* $q_i$, a distribution over its states. Imagine drawing all variables
# independently from these. The *expected energy* would be
#
# $$
# \langle E \rangle_q = \sum_i \sum_k q_i(k) \, c_i(k)
# + \sum_{ij} \sum_{k, l} q_i(k) \, q_j(l) \, c_{ij}(k, l),
# $$
#
# and we try to make that small. Turn each cost into a *compatibility* that is never negative, by taking it
# from the largest entry of its table: $r = \max c - c$. The *support* for a state is its expected
# compatibility, plus 1 to keep it positive, and each label grows in proportion to its support:
#
# $$
# s_i(k) = 1 + r_i(k) + \sum_{j \in N(i)} \sum_l r_{ij}(k, l) \, q_j(l),
# \qquad
# q_i(k) \leftarrow \frac{q_i(k) \, s_i(k)}{\sum_l q_i(l) \, s_i(l)}.
# $$
#
# Why does that help? With the other labels fixed, $\langle E \rangle_q$ is a constant minus the mean support
# $\langle s_i \rangle = \sum_k q_i(k) s_i(k)$. After the update that mean is
# $\langle s_i^2 \rangle / \langle s_i \rangle$, which is no smaller, because a variance cannot be negative.
# So the expected energy never rises. By a theorem of Baum and Eagon, that holds even if all variables are
# updated at once. The library follows these equations to the letter when we give it starting labels as
# `init`. Otherwise it starts from nearly uniform ones, and puts a typical cost in place of the 1.


# %%
def relax(q, J):
    r_i = unary.max(axis=1, keepdims=True) - unary
    r_ij = J * np.eye(2)
    s = 1 + r_i + np.array([q[neighbours[i]].sum(axis=0) @ r_ij for i in range(n)])
    return q * s / (q * s).sum(axis=1, keepdims=True)


q = np.full((n, 2), 0.5)
backend = mg.Relaxation(iterations=30, init=dict(enumerate(q)))
for iteration, answer in enumerate(mg.steps(ising(0.5), backend), start=1):
    q = relax(q, 0.5)
    assert np.allclose(q[:, 1], chance_of_1(answer))
    if iteration in (1, 10, 30):
        print(f"iteration {iteration}: the expected energy is {answer.trace[-1]:.2f}")
        print("  by hand:", q[:3, 1].round(3), " library:", chance_of_1(answer)[:3].round(3))
print("the true marginals:", truth[:3].round(3))

# %% [markdown]
# These are the labels of the first three variables. They run to 0 or 1, far from the marginals, and they
# must: an average of energies is least when all the weight is on the best configuration, and nothing here
# rewards doubt. So relaxation labeling is a search for the MAP. As it only ever goes downhill, it may stop
# short (exercise 6). Lesson 11 adds the missing reward, and gets a method for marginals.
#
# ## Four backends compared
#
# We now have four ways to ask for marginals. `mg.compare` runs them side by side, and its column "error" is
# the largest error in any probability.

# %%
print(mg.compare(ising(0.5), backends=["junction-tree", "loopy-bp", "gibbs", "relaxation"], rng=0))

# %% [markdown]
# One model is not enough to judge by, so we turn up the coupling. For each variable we take the distance
# $|\hat\mu_i - \mu_i|$ between the estimate and the junction tree's marginal, and *then* average over the
# variables. (If we averaged the estimates first, errors in opposite directions would cancel, and labels that
# are half 0 and half 1 would look perfect.)

# %%
couplings = np.linspace(0.1, 2, 20)
models = [mg.compile(ising(J)) for J in couplings]  # read each graph once, for its four queries
truths = [chance_of_1(mg.marginals(model, "junction-tree")) for model in models]

_, axes = plt.subplots(figsize=(8, 4), layout="constrained")
for backend in ("relaxation", "loopy-bp", "gibbs"):
    answers = [mg.marginals(model, backend, rng=0) for model in models]
    errors = np.abs([chance_of_1(answer) for answer in answers] - np.array(truths)).mean(axis=1)
    warned = [not answer.converged for answer in answers]
    axes.semilogy(couplings, errors, "o-", markersize=4, label=backend)
    rings = axes.scatter(couplings[warned], errors[warned], s=110, facecolors="none", edgecolors="black")
rings.set_label("warned that it had not converged")
axes.set(xlabel="coupling J", ylabel="mean error of a marginal (lower is better)")
axes.legend()
plt.show()

# %% [markdown]
# Read the plot from left to right.
#
# - **Weak couplings.** Loopy BP is the most accurate, by far at first. Gibbs is limited by its Monte Carlo
#   noise.
# - **Middling couplings.** BP's echoes grow and it becomes badly wrong, while Gibbs still mixes. More sweeps
#   would improve Gibbs further, and no number of iterations would improve BP.
# - **Strong couplings.** Gibbs sticks too, and its answer depends on which modes its chains fell into. But it
#   says so, and BP does not.
# - **Everywhere,** relaxation's soft labels are poor marginals.
#
# The junction tree has no error to plot, and its only limit is the tree-width. Lesson 9 is about what to do
# when that is too large *and* the couplings are strong.
#
# ## Summary
#
# - $T$ independent draws give a probability to within about $1 / (2 \sqrt{T})$, whatever the model's size.
# - Gibbs sampling redraws each variable given its neighbours. Metropolis-Hastings corrects any proposal.
#   Both have detailed balance, and neither needs $Z$.
# - A chain may take very long to pass between modes. Run several, and compare them with R-hat.
# - Relaxation labeling lowers the expected energy. It seeks the MAP, and not the marginals.
#
# ## Exercises
#
# 1. **Check.** How many independent draws give a probability near $1/2$ to within a typical error of 0.001?
#    How many give a probability near $10^{-6}$ to within a tenth of itself?
# 2. **Check.** For two coupled binary variables, write the $4 \times 4$ matrix $P$ of each Gibbs update.
#    Verify detailed balance. Does a whole sweep have it too?
# 3. **Build.** After each sweep, propose to flip *all* the variables, and accept by Metropolis-Hastings. Does
#    that cure the chains at $J = 2$?
# 4. **Think.** Make the library's Gibbs sampler report convergence on an answer that is badly wrong.
# 5. **Think.** Show that a Gibbs update is a Metropolis-Hastings move that is always accepted.
# 6. **Think.** At $J = 2$, start relaxation with the left half of the grid leaning to 0 and the right half to
#    1. Where does it stop, and why?
