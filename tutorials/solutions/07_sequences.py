# %% [markdown]
# # Solutions to 7. Sequences
#
# We first rebuild the casino. Faces are numbered from 0, so a six is 5.

# %%
from itertools import product

import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_sequence import HMM

pi = np.array([0.5, 0.5])
A = np.array([[0.97, 0.03], [0.06, 0.94]])
B = np.array([[1 / 6] * 6, [0.1] * 5 + [0.5]])
casino = HMM.from_parameters(pi, A, B)


def p_joint(x, y):
    x = np.array(x)
    return pi[x[0]] * A[x[:-1], x[1:]].prod() * B[x, y].prod()


# %% [markdown]
# ## Exercise 1
#
# *For the rolls 6, 6, 1, work out $\alpha_1$, $\alpha_2$ and $\alpha_3$ by hand, without rescaling. Check
# $p(y)$ by listing the eight paths.*
#
# At each step, pass the last $\alpha$ through $A$, and multiply by the chance of the roll.
#
# | | Fair | Loaded |
# |---|---|---|
# | $\alpha_1$ | 0.5 / 6 = 0.0833 | 0.5 · 0.5 = 0.25 |
# | $\alpha_2$ | (0.0833 · 0.97 + 0.25 · 0.06) / 6 = 0.01597 | (0.0833 · 0.03 + 0.25 · 0.94) · 0.5 = 0.11875 |
# | $\alpha_3$ | (0.01549 + 0.00713) / 6 = 0.00377 | (0.00048 + 0.11163) · 0.1 = 0.01121 |
#
# So $p(y) = 0.00377 + 0.01121 = 0.01498$, and after these rolls the die is loaded with probability
# $0.01121 / 0.01498 = 0.75$.

# %%
y = [5, 5, 0]
listed = sum(p_joint(x, y) for x in product([0, 1], repeat=3))
print(f"p(y): by listing {listed:.5f}, library {np.exp(casino.score([y])):.5f}")
assert np.isclose(listed, 0.01498, atol=1e-5) and np.isclose(np.log(listed), casino.score([y]))

# %% [markdown]
# ## Exercise 2
#
# *Test the gradient formula. On a short chain, compare $-\langle \phi \rangle$ with the change in
# `mg.log_partition` when each entry of $V$ moves a little.*
#
# The feature of $V(j, k)$ counts the steps from $j$ to $k$, so its mean is $\sum_t \xi_t(j, k)$.
# `mg.factor_marginals` gives the $\xi_t$. For the derivative we take a *central difference*,
# $\big(f(v + \epsilon) - f(v - \epsilon)\big) / 2\epsilon$. This test is worth making of any gradient that
# you write.

# %%
rng = np.random.default_rng(0)
unary = rng.normal(size=(6, 2))
V = rng.normal(size=(2, 2))


def chain(V):
    graph = nx.Graph()
    graph.add_node("x", states=2, shape=(len(unary),), cost=unary)
    mg.add_factor(graph, mg.Grid(mg.Table(V)), ["x"])
    return graph


def derivative(function):
    """With respect to each of the four entries of V."""
    steps = 1e-5 * np.eye(4).reshape(4, 2, 2)
    return np.array([function(V + step) - function(V - step) for step in steps]) / 2e-5


def expected_phi(V):
    return mg.factor_marginals(chain(V))["x"].sum(axis=0).ravel()


measured = derivative(lambda V: mg.log_partition(chain(V)))
print("change in ln Z:", measured.round(4))
print("-<phi>:        ", -expected_phi(V).round(4))
assert np.allclose(measured, -expected_phi(V))

# %% [markdown]
# ## Exercise 3
#
# *Draw whole paths from $p(x \mid y)$, using only the forward messages. Use the draws to find the probability
# that the loaded die was never used in a game. Why can $\gamma$ not tell you that?*
#
# Go backwards. The last state has the distribution $\alpha_T$. Once $x_{t+1}$ is drawn, it separates $x_t$
# from everything later, so
#
# $$
# p(x_t = j \mid x_{t+1}, \dots, x_T, y) \propto \alpha_t(j)\, A(j, x_{t+1}).
# $$
#
# This is Viterbi's walk back, with a draw in place of the minimum. We can check the answer, because "never
# used" is a single path.

# %%
y = [int(face) - 1 for face in "315426613245162435264153"]
alpha = casino.filter([y])[0]

DRAWS = 20_000
paths = np.empty((len(y), DRAWS), int)
paths[-1] = rng.random(DRAWS) < alpha[-1, 1]
for t in reversed(range(len(y) - 1)):
    weights = alpha[t] * A.T[paths[t + 1]]
    paths[t] = rng.random(DRAWS) < weights[:, 1] / weights.sum(axis=1)

never = (paths == 0).all(axis=0).mean()
exact = p_joint([0] * len(y), y) / np.exp(casino.score([y]))
gamma = casino.predict_proba([y])[0]
print(f"never loaded: draws {never:.3f}, exact {exact:.3f}, product of marginals {gamma[:, 0].prod():.3f}")
assert abs(never - exact) < 0.015
assert np.allclose(paths.mean(axis=1), gamma[:, 1], atol=0.015)

# %% [markdown]
# To multiply the marginals is to treat the steps as independent. They are far from it: if the die is fair at
# one roll, it is almost surely fair at the next. A question about a whole path needs whole paths.
#
# ## Exercise 4
#
# *Guessing each step by its own marginal gets the most steps right, on average. Find a model in which the
# path that it gives is impossible.*
#
# Take two steps, three states, and observations that say nothing. Start in state 0 with probability 0.4, and
# stay there. Or start in state 1 with probability 0.6, and go on to 1 or 2 by the toss of a coin. The first
# step is most likely 1. The second is most likely 0, with 0.4 against 0.3 and 0.3. But 0 never follows 1.

# %%
transitions = np.array([[1, 0, 0], [0, 0.5, 0.5], [0, 0, 1]])
fork = HMM.from_parameters([0.4, 0.6, 0], transitions, emissions=np.ones((3, 1)))
by_step = fork.predict_proba([[0, 0]])[0].argmax(axis=1)
print("step by step:", by_step, " Viterbi:", fork.predict([[0, 0]])[0])
assert transitions[by_step[0], by_step[1]] == 0

# %% [markdown]
# So choose by what an error costs you. If each wrong step counts, use the marginals. If the answer has to
# make sense as a whole, use Viterbi.
#
# ## Exercise 5
#
# *Show that the matrix of second derivatives of $\ln Z$ is the covariance of the features. Why does that make
# the loss convex, and why does the argument fail for Baum-Welch?*
#
# Since $\ln p(x) = -\theta \cdot \phi(x) - \ln Z$, the lesson's formula gives
# $\partial p(x) / \partial \theta_b = -p(x) \big(\phi_b(x) - \langle \phi_b \rangle\big)$. So
#
# $$
# \frac{\partial^2 \ln Z}{\partial \theta_a \, \partial \theta_b}
# = -\sum_x \phi_a(x) \frac{\partial p(x)}{\partial \theta_b}
# = \langle \phi_a \phi_b \rangle - \langle \phi_a \rangle \langle \phi_b \rangle.
# $$
#
# Along any direction $v$, the second derivative is therefore the variance of $v \cdot \phi$, which cannot be
# negative. The rest of the loss, $\theta \cdot \phi(x^*)$, is linear. So the loss never curves downwards, and
# any local minimum is a global one.

# %%
x = np.array(list(product([0, 1], repeat=len(unary))))
phi = np.eye(4)[2 * x[:, :-1] + x[:, 1:]].sum(axis=1)
weights = np.exp(-phi @ V.ravel() - unary[range(len(unary)), x].sum(axis=1))
covariance = np.cov(phi.T, aweights=weights, bias=True)
print("eigenvalues of the covariance:", np.abs(np.linalg.eigvalsh(covariance)).round(3))
assert np.allclose(derivative(lambda V: -expected_phi(V)), covariance, atol=1e-6)
assert np.linalg.eigvalsh(covariance).min() > -1e-12

# %% [markdown]
# One eigenvalue is 0, because adding a constant to all of $V$ changes no probability.
#
# With hidden states, the loss is $\ln Z - \ln Z_o$, where $Z_o$ sums over the configurations that agree with
# what was observed. That is a *difference* of two convex functions, which can have any shape. Indeed, to swap
# the names of the two dice gives a second optimum, and halfway between the two lies a model whose dice are
# alike, which is worse than either. A convex loss could not do that.
