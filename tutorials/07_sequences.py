# %% [markdown]
# # 7. Sequences: hidden Markov models and conditional random fields
#
# A casino has a fair die, and a loaded one that shows a six half of the time. Now and then the dealer swaps
# them. You see only the rolls. When was the loaded die in play? And could you find out how it is loaded, if
# nobody ever told you which die was which?
#
# The same question, with other names for the die and the rolls, is asked of speech, of genes and of text.
#
# **You need** lessons 3 and 6, array nodes from lesson 5, products of matrices, and partial derivatives.
#
# **You will learn**
#
# - the three algorithms of a hidden Markov model: forward-backward, Viterbi and Baum-Welch;
# - what a conditional random field adds to it;
# - the gradient by which any random field can be learned.
#
# ## The hidden Markov model
#
# At each step $t = 1, \dots, T$ there is a hidden state $x_t$, one of $K$, and an observation $y_t$. The
# state depends only on the state before it, and the observation only on the present state:
#
# $$
# p(x, y) = \pi(x_1) \prod_{t=2}^T A(x_{t-1}, x_t) \prod_{t=1}^T B(x_t, y_t).
# $$
#
# This is a *hidden Markov model*, or HMM. It is a Bayesian network with only three different tables: the
# *start* $\pi$, the *transitions* $A(j, k) = p(x_t = k \mid x_{t-1} = j)$, and the *emissions*
# $B(k, y) = p(y_t = y \mid x_t = k)$. We say that the tables are *tied* across the steps.
#
# We watch 100 games of 200 rolls. In all our arrays the first axis is the step and the second is the game, so
# that numpy can work on all games at once. State 1 is the loaded die, and the faces are numbered 0 to 5.

# %%
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from scipy.optimize import minimize

import msrf_graph as mg
from msrf_sequence import HMM

pi = np.array([0.5, 0.5])
A = np.array([[0.97, 0.03], [0.06, 0.94]])
B = np.array([[1 / 6] * 6, [0.1] * 5 + [0.5]])
T = 200
GAMES = 100
rng = np.random.default_rng(0)


def draw(rows):
    """One draw from each row of probabilities."""
    return (rng.random((len(rows), 1)) > rows.cumsum(axis=1)[:, :-1]).sum(axis=1)


x = np.empty((T, GAMES), int)
x[0] = draw(np.tile(pi, (GAMES, 1)))
for t in range(1, T):
    x[t] = draw(A[x[t - 1]])
y = draw(B[x.ravel()]).reshape(T, GAMES)
print("rolls", "".join(str(face + 1) for face in y[:70, 0]))
print("die  ", "".join(".L"[state] for state in x[:70, 0]))

# %% [markdown]
# ## Forward-backward
#
# Once the rolls are known, each emission is a weight on one hidden variable, $\psi_t(k) = B(k, y_t)$. We fold
# $\pi$ into the first of them. What is left is a random field on a chain,
#
# $$
# p(x \mid y) = \frac{1}{Z} \prod_{t=1}^T \psi_t(x_t) \prod_{t=2}^T A(x_{t-1}, x_t), \qquad Z = p(y).
# $$
#
# The sum for $Z$ has $2^{200}$ terms. But a chain is a tree, so the sum-product messages of lesson 3 are
# exact on it. Here they have traditional names. Let $\alpha_t(k)$ be the total weight of all the ways to
# fill steps 1 to $t$ that end in the state $k$. Each such way was in some state $j$ a step earlier, so
#
# $$
# \alpha_1(k) = \psi_1(k), \qquad \alpha_t(k) = \psi_t(k) \sum_j \alpha_{t-1}(j)\, A(j, k).
# $$
#
# Likewise let $\beta_t(j)$, which is no relation of the inverse temperature, be the total weight of all the
# ways to go on from the state $j$ at step $t$ to the end:
#
# $$
# \beta_T(j) = 1, \qquad \beta_t(j) = \sum_k A(j, k)\, \psi_{t+1}(k)\, \beta_{t+1}(k).
# $$
#
# A whole path is a past joined to a future. So $Z = \sum_k \alpha_T(k)$, and the marginals of one step and of
# two steps in a row are
#
# $$
# \gamma_t(k) = \frac{\alpha_t(k)\, \beta_t(k)}{Z}, \qquad
# \xi_t(j, k) = \frac{\alpha_{t-1}(j)\, A(j, k)\, \psi_t(k)\, \beta_t(k)}{Z}.
# $$
#
# The work is about $T K^2$. There is one trap: $\alpha_t$ shrinks about sixfold at each roll, and after some
# 400 rolls a float can no longer tell it from 0. So at each step we divide $\alpha_t$ by its sum $s_t$. The
# divisors multiply to $Z$, which gives $\ln Z = \sum_t \ln s_t$. If we divide the backward messages by the
# same numbers, then each product above has been divided by every $s_t$ once, and needs no further $1/Z$.


# %%
def forward_backward(psi, A):
    """From weights psi (T, games, K): alpha and gamma like psi, xi (K, K) and ln Z (games,).

    xi is summed over the steps and the games, which is all that we shall need of it.
    """
    alpha = psi.copy()
    s = np.empty((*psi.shape[:2], 1))
    for t in range(len(psi)):
        if t > 0:
            alpha[t] *= alpha[t - 1] @ A
        s[t] = alpha[t].sum(axis=-1, keepdims=True)
        alpha[t] /= s[t]

    beta = np.ones_like(psi)
    for t in reversed(range(len(psi) - 1)):
        beta[t] = (psi[t + 1] * beta[t + 1] / s[t + 1]) @ A.T

    xi = A * np.tensordot(alpha[:-1], (psi * beta / s)[1:], axes=([0, 1], [0, 1]))
    return alpha, alpha * beta, xi, np.log(s).sum(axis=(0, 2))


def weights_of(y, pi, B):
    psi = B.T[y]
    psi[0] *= pi
    return psi


psi = weights_of(y, pi, B)
alpha, gamma, xi, log_z = forward_backward(psi, A)

casino = HMM.from_parameters(pi, A, B)
games = list(y.T)  # the library takes a list of sequences
print(f"ln p(first game): numpy {log_z[0]:.4f}, library {casino.score_samples(games)[0]:.4f}")
assert np.allclose(log_z, casino.score_samples(games))
assert np.allclose(gamma, np.stack(casino.predict_proba(games), axis=1))
assert np.allclose(alpha, np.stack(casino.filter(games), axis=1))

# %% [markdown]
# The last line shows that the rescaled $\alpha_t$ means something too. It is $p(x_t \mid y_1, \dots, y_t)$,
# what a gambler can know *during* the game, and to compute it is called *filtering*. To compute $\gamma_t$,
# which uses hindsight, is called *smoothing*.
#
# ## Viterbi
#
# For the single most probable path, replace the sum by a maximum, as max-product did in lesson 3. In costs,
# let $\delta_t(k)$ be the least energy of any way to reach the state $k$ at step $t$:
#
# $$
# \delta_1(k) = -\ln \psi_1(k), \qquad
# \delta_t(k) = -\ln \psi_t(k) + \min_j \big( \delta_{t-1}(j) - \ln A(j, k) \big).
# $$
#
# The best path ends where $\delta_T$ is least. From there we walk back, and at each step take the $j$ that
# gave the minimum. This is the *Viterbi algorithm*. Costs add rather than multiply, so nothing underflows.


# %%
def viterbi(unary, pair):
    """The paths (T, games) of least energy, for costs unary (T, games, K) and pair (K, K)."""
    delta = unary.copy()
    for t in range(1, len(unary)):
        delta[t] += (delta[t - 1][:, :, None] + pair).min(axis=1)

    path = np.empty(unary.shape[:2], int)
    path[-1] = delta[-1].argmin(axis=-1)
    for t in reversed(range(len(unary) - 1)):
        path[t] = (delta[t] + pair.T[path[t + 1]]).argmin(axis=-1)
    return path


def log_joint(x):
    return np.log(pi[x[0]]).sum() + np.log(A[x[:-1], x[1:]]).sum() + np.log(B[x, y]).sum()


path = viterbi(-np.log(psi), -np.log(A))
theirs = np.stack(casino.predict(games), axis=1)
print(f"ln p(best paths, rolls): numpy {log_joint(path):.4f}, library {log_joint(theirs):.4f}")
assert np.isclose(log_joint(path), log_joint(theirs))  # two paths may tie, so compare their probabilities

panels = {"Filtering": alpha[:, 0, 1], "Smoothing": gamma[:, 0, 1], "Viterbi": path[:, 0]}
figure, rows = plt.subplots(3, figsize=(8, 5), sharex=True, layout="constrained")
for ax, (title, curve) in zip(rows, panels.items()):
    ax.fill_between(range(T), x[:, 0], step="mid", color="0.85", label="the loaded die is in play")
    ax.plot(np.flatnonzero(y[:, 0] == 5), np.full((y[:, 0] == 5).sum(), 1.1), "|k", label="a six")
    ax.plot(curve, drawstyle="steps-mid")
    ax.set(title=title, ylabel="p(loaded)", ylim=(-0.05, 1.2))
rows[-1].set(xlabel="roll", ylabel="state", yticks=[0, 1], yticklabels=["fair", "loaded"])
figure.legend(*rows[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
plt.show()

print("share of all rolls at which the die is guessed rightly")
for title, guess in {"filtering": alpha.argmax(-1), "smoothing": gamma.argmax(-1), "Viterbi": path}.items():
    print(f"  {title:10} {(guess == x).mean():.3f}")

# %% [markdown]
# The filter jumps at every six and sinks between them, and it notices a swap only some rolls late. Smoothing
# sees both sides of each roll, so it is steadier and more often right. Viterbi tells one consistent story. It
# shows no doubt, and it leaves out any spell, of either die, whose rolls do not pay for the swaps.
#
# ## Baum-Welch
#
# Now forget the three tables. The states are missing from every record, so this is a job for EM (lesson 6).
# The E-step needs the expected number of times that each table entry was used, and those are sums of $\gamma$
# and $\xi$. A tied table pools its counts from all the steps, and from all the games. The M-step then turns
# each row of counts into frequencies:
#
# $$
# \pi(k) \propto \gamma_1(k), \qquad
# A(j, k) \propto \sum_t \xi_t(j, k), \qquad
# B(k, y) \propto \sum_{t \,:\, y_t = y} \gamma_t(k).
# $$
#
# EM for an HMM is called the *Baum-Welch algorithm*. We start it from a vague suspicion: there are two dice,
# they tend to stay in play, and one of them shows a few more sixes.


# %%
def normalised(counts):
    return counts / counts.sum(axis=-1, keepdims=True)


def baum_welch(y, pi, A, B, iterations):
    likelihoods = []
    for _ in range(iterations):
        _, gamma, xi, log_z = forward_backward(weights_of(y, pi, B), A)  # the E-step
        likelihoods.append(log_z.sum())
        pi = normalised(gamma[0].sum(axis=0))  # the M-step
        A = normalised(xi)
        B = normalised(np.transpose([gamma[y == face].sum(axis=0) for face in range(6)]))
    return pi, A, B, likelihoods


suspicion = pi, np.array([[0.9, 0.1], [0.1, 0.9]]), np.array([[1 / 6] * 6, [0.15] * 5 + [0.25]])
_, A_learned, B_learned, likelihoods = baum_welch(y, *suspicion, iterations=40)
learner = HMM.from_parameters(*suspicion, iterations=40, tolerance=0, prior=0).fit(games)
print("chance that each die stays in play")
print("  truth  ", A.diagonal())
print("  numpy  ", A_learned.diagonal().round(4))
print("  library", learner.transitions_.diagonal().round(4))
assert np.allclose(A_learned, learner.transitions_) and np.allclose(B_learned, learner.emissions_)

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
left.plot(likelihoods, label="Baum-Welch")
left.axhline(log_z.sum(), color="black", linestyle=":", label="the true tables")
left.set(xlabel="iteration", ylabel="log-likelihood")
left.legend()
for state, shift in enumerate([-0.2, 0.2]):
    right.bar(np.arange(1, 7) + shift, B_learned[state], width=0.4, label=f"state {state}, learned")
right.plot(np.add.outer([-0.2, 0.2], range(1, 7)).ravel(), B.ravel(), "k_", markersize=14, label="truth")
right.set(xlabel="face", ylabel="probability", xticks=range(1, 7))
right.legend()
plt.show()

# %% [markdown]
# From the rolls alone, EM has found a fair die and one that shows a six about half of the time. Its tables
# end a little *more* likely than the true ones, because they also fit the accidents of these 20,000 rolls.
#
# ## Conditional random fields
#
# Now five friends come to watch the dealer, and at each roll each of them signals whether he looks nervous.
# Nerves are a weak clue, right 65% of the time. And since the friends all watch the same face, they nearly
# always agree.

# %%
nervous = (x == 1) ^ (rng.random(x.shape) < 0.35)
signals = nervous[..., None] ^ (rng.random((*x.shape, 5)) < 0.05)

# %% [markdown]
# An HMM has to say how probable all these observations are in each state. The easy way is to multiply one
# emission for each friend, but that counts one clue five times. To do better we should have to model how the
# friends depend on each other, and we do not care about that. We only ever ask for $p(x \mid y)$.
#
# A *conditional random field*, or CRF, models just that. It is a random field on $x$ whose costs are computed
# from $y$. Describe step $t$ by a vector $u_t$ of any numbers that may help: here, whether the roll is a six,
# the five signals, and a constant 1. With a matrix $W$ that turns them into a cost for each state, and a
# table $V$ of costs for each two states in a row,
#
# $$
# E(x, y) = \sum_t \sum_d u_{td}\, W(d, x_t) + \sum_{t > 1} V(x_{t-1}, x_t), \qquad
# p(x \mid y) = \frac{e^{-E(x, y)}}{Z(y)}.
# $$
#
# It is the same chain as before, so forward-backward and Viterbi work unchanged. But no row has to sum to 1,
# so we cannot learn it by counting.
#
# ## The gradient of the likelihood
#
# What follows holds for any field whose energy is linear in its parameters. Gather the parameters into one
# vector $\theta$, and write
#
# $$
# E(x) = \theta \cdot \phi(x).
# $$
#
# The *feature* $\phi_a(x)$ is whatever multiplies $\theta_a$. For $V(j, k)$ it is the number of times that
# the state $k$ follows $j$. For $W(d, k)$ it is the sum of $u_{td}$ over the steps in the state $k$.
#
# Suppose that we have a labelled example, whose true states are $x^*$. We minimise the *loss*, which is minus
# its log-likelihood:
#
# $$
# \ell(\theta) = -\ln p(x^*) = \theta \cdot \phi(x^*) + \ln Z.
# $$
#
# The first term is easy to differentiate. For the second,
#
# $$
# \frac{\partial \ln Z}{\partial \theta}
# = \frac{1}{Z} \sum_x \frac{\partial}{\partial \theta} e^{-\theta \cdot \phi(x)}
# = -\sum_x p(x)\, \phi(x).
# $$
#
# Writing $\langle \cdot \rangle$ for a mean under the model, we have the central formula of learning:
#
# $$
# \frac{\partial \ell}{\partial \theta} = \phi(x^*) - \langle \phi(x) \rangle.
# $$
#
# **The gradient is the features of the data, less the features that the model expects.** If the data swap
# dice less often than the model expects, a step down the gradient raises the cost of a swap. Learning stops
# when the model expects just what was seen. The expected features need only the marginals of each factor,
# which on a chain are $\gamma$ and $\xi$. The loss is *convex*, shaped like a single bowl (exercise 5), so
# unlike EM this has no poor local optimum to end in.
#
# Over several examples the losses add. We also add a penalty $\frac{\lambda}{2} \lVert \theta \rVert^2$,
# which keeps a weight from growing without limit on little evidence. Its gradient is $\lambda \theta$. We
# train on half of the games, and leave the descent to L-BFGS, a standard method that needs only the loss and
# its gradient.

# %%
u = np.dstack([y == 5, signals, np.ones(y.shape)])  # (T, games, 7)
train = slice(0, GAMES // 2)
test = slice(GAMES // 2, None)
LAMBDA = 1.0


def unpacked(theta):
    """W (7, K) and V (K, K)."""
    return theta[:-4].reshape(-1, 2), theta[-4:].reshape(2, 2)


def phi(u, singles, pairs):
    """The features, from the marginals of each step and the summed marginals of the pairs."""
    return np.append(np.tensordot(u, singles, axes=([0, 1], [0, 1])), pairs)


known = np.eye(2)[x[:, train]]  # the true states, as marginals that have no doubt
phi_data = phi(u[:, train], known, np.einsum("tgj,tgk->jk", known[:-1], known[1:]))


def loss_and_gradient(theta):
    W, V = unpacked(theta)
    _, gamma, xi, log_z = forward_backward(np.exp(-u[:, train] @ W), np.exp(-V))
    loss = theta @ phi_data + log_z.sum() + LAMBDA / 2 * theta @ theta
    return loss, phi_data - phi(u[:, train], gamma, xi) + LAMBDA * theta


W, V = unpacked(minimize(loss_and_gradient, np.zeros(len(phi_data)), jac=True, method="L-BFGS-B").x)

# %% [markdown]
# In the library the same model is an array node whose length is left open, with an `mg.Linear` for $W$ and an
# `mg.Grid` for $V$. Each example brings its own $u$, which the library calls its `features`. Only differences
# of cost matter, so we print how much each clue adds to the log-odds of the loaded die.

# %%
chain = nx.Graph()
chain.add_node("die", states=2, shape=[None])
mg.add_factor(chain, mg.Linear(np.zeros((7, 2))), ["die"])
mg.add_factor(chain, mg.Grid(mg.Table(np.zeros((2, 2)))), ["die"])
labels = [{"die": x[:, game]} for game in range(GAMES)]
features = [{"die": u[:, game]} for game in range(GAMES)]
crf = mg.fit(chain, labels[train], features=features[train], l2=LAMBDA, tolerance=1e-12)

linear, _ = mg.factors_of(crf)[0]
print("a six, and the five signals")
print("  numpy  ", (W @ [1, -1])[:6].round(2))
print("  library", (linear.weights @ [1, -1])[:6].round(2))
print(f"the five signals together: {(W @ [1, -1])[1:6].sum():.2f}")

_, by_crf, _, _ = forward_backward(np.exp(-u[:, test] @ W), np.exp(-V))
theirs = np.stack([answer["die"] for answer in mg.marginals(crf, features=features[test])], axis=1)
assert np.allclose(by_crf, theirs, atol=0.005)

# %% [markdown]
# The five weights are uneven, since the data can hardly tell the friends apart. But *together* they come to
# about $2 \ln (0.65 / 0.35) = 1.24$, which is what it is worth that the dealer looks nervous and not calm.
# The CRF has shared the credit out.
#
# Let us set it against an HMM that multiplies the five signals' emissions, on the games that we held out. We
# even give the HMM the true probability of each signal.

# %%
right_rate = 0.65 * 0.95 + 0.35 * 0.05
emissions = np.where(signals[..., None] == [0, 1], right_rate, 1 - right_rate)  # (T, games, friends, K)
_, by_hmm, _, _ = forward_backward((psi * emissions.prod(axis=2))[:, test], A)
rivals = {"HMM, rolls only": gamma[:, test], "HMM, rolls and signals": by_hmm, "CRF": by_crf}

figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
ax.plot([0, 1], [0, 1], ":", color="black")
for title, belief in rivals.items():
    claimed = belief[..., 1]
    bins = np.digitize(claimed, [0.1, 0.3, 0.5, 0.7, 0.9])
    points = [(claimed[bins == b].mean(), x[:, test][bins == b].mean()) for b in range(6)]
    accuracy = (belief.argmax(axis=-1) == x[:, test]).mean()
    ax.plot(*np.transpose(points), "o-", label=f"{title}: {accuracy:.0%} right")
ax.set(xlabel="probability that the model gave to the loaded die", ylabel="share that were loaded")
ax.legend()
plt.show()

# %% [markdown]
# We have grouped the rolls by the probability that a model gave, and plotted how often the die really was
# loaded. A model whose probabilities mean what they say lies along the diagonal. The CRF does, and it is the
# most often right. The HMM with signals is too sure of itself, and does worse than with no signals at all. It
# has heard one witness, and believes that it has heard five.
#
# The CRF has its price. It needs labelled examples, whereas Baum-Welch needed none, and it cannot generate
# observations or say that a game looks odd, because it has no $p(y)$.
#
# ## Summary
#
# - Given its observations, an HMM is a chain. Forward-backward gives its marginals and $p(y)$, and Viterbi
#   its best path, each in about $T K^2$ steps.
# - Baum-Welch is EM with tied tables, and forward-backward is its E-step.
# - A CRF models $p(x \mid y)$ alone, so its clues may overlap freely.
# - For any field with $E = \theta \cdot \phi$, the gradient of the loss is the data's features less the
#   model's. Learning therefore needs inference at every step.
# - `msrf_sequence` has both models as scikit-learn estimators, `HMM` and `ChainCRF`.
#
# ## Exercises
#
# 1. **Check.** For the rolls 6, 6, 1, work out $\alpha_1$, $\alpha_2$ and $\alpha_3$ by hand, without
#    rescaling. Check $p(y)$ by listing the eight paths.
# 2. **Check.** Test the gradient formula. On a short chain, compare $-\langle \phi \rangle$ with the change
#    in `mg.log_partition` when each entry of $V$ moves a little.
# 3. **Build.** Draw whole paths from $p(x \mid y)$, using only the forward messages. Use the draws to find
#    the probability that the loaded die was never used in a game. Why can $\gamma$ not tell you that?
# 4. **Think.** Guessing each step by its own marginal gets the most steps right, on average. Find a model in
#    which the path that it gives is impossible.
# 5. **Think.** Show that the matrix of second derivatives of $\ln Z$ is the covariance of the features. Why
#    does that make the loss convex, and why does the argument fail for Baum-Welch?
