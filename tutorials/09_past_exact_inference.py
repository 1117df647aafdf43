# %% [markdown]
# # 9. Past exact inference
#
# Your model is too wide for the junction tree. Belief propagation does not settle, and your Gibbs chains
# disagree. You can still get a number from each of them. But how would you ever know whether it is right?
#
# **You need** lessons 2 to 5, the Kullback-Leibler divergence from lesson 6, and Viterbi from lesson 7.
#
# **You will learn**
#
# - how to trap $\ln Z$ between two proved bounds;
# - how tempering frees a stuck sampler, and measures $\ln Z$ on the way;
# - how exact inference on parts of a model drives a search for the MAP;
# - how to read the error that comes with an answer.
#
# ## A hard model
#
# A *spin glass* is a grid of $N$ binary variables. It is handy to write them as *spins* $s_i = \pm 1$, which
# are said to be up or down. The energy is
#
# $$
# E(s) = -\sum_i h_i s_i - \sum_{(i, j)} J_{ij} s_i s_j.
# $$
#
# The second sum is over the edges. Apart from a constant, each of its terms is a Potts cost with the coupling
# $2 J_{ij}$. So an edge with $J_{ij} > 0$ wants its ends to agree, and one with $J_{ij} < 0$ wants them to
# differ. We draw the $J_{ij}$ at random, and then about half of the grid's squares are frustrated (lesson 3):
# their four wishes cannot all be granted. The model has many modes, far apart, with high energies between
# them. The small $h_i$ give each spin a slight preference of its own.
#
# A grid of side $n$ has tree-width $n$, so exact inference takes some $2^n$ steps for each variable. We take
# $n = 12$, which is hard enough to defeat the simple methods, and small enough for us to mark their answers.

# %%
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from scipy.special import entr, expit, logsumexp

import msrf_graph as mg

SIDE = 12
N = SIDE * SIDE
SPINS = np.array([-1.0, 1.0])  # what the states 0 and 1 stand for
rng = np.random.default_rng(0)

glass = nx.convert_node_labels_to_integers(nx.grid_2d_graph(SIDE, SIDE))  # numbered row by row
h = rng.normal(0, 0.15, N)
J = np.zeros((N, N))
for i in glass:
    glass.nodes[i].update(states=2, cost=-h[i] * SPINS)
for i, j in glass.edges:
    J[i, j] = J[j, i] = rng.normal(0, 1.5)
    glass.edges[i, j]["factor"] = mg.Table(-J[i, j] * np.outer(SPINS, SPINS))
model = mg.compile(glass)  # read the graph once, for many queries


def energy(s):
    """Of spins (..., N). J holds each edge twice."""
    return -s @ h - ((s @ J) * s).sum(axis=-1) / 2


log_z = mg.log_partition(model)
best = mg.most_probable(model)
s_best = SPINS[list(best.values())]
print(f"the truth: ln Z = {log_z:.2f}, and the least energy is {best.energy:.2f}")
assert log_z.exact and np.isclose(energy(s_best), best.energy)

# %% [markdown]
# ## A bound from below: mean field
#
# Take any distribution $q$ at all. Since $\ln p(s) = -E(s) - \ln Z$, its divergence from the model is
#
# $$
# \mathrm{KL}(q \,\|\, p) = \sum_s q(s) \ln \frac{q(s)}{p(s)} = -H(q) + \langle E \rangle_q + \ln Z.
# $$
#
# Here $\langle E \rangle_q$ is the mean energy under $q$, and $H(q) = -\sum_s q(s) \ln q(s)$ is its entropy.
# Lesson 3 had this equation for $q = p$, where the divergence is 0. For any other $q$ it is positive, so
#
# $$
# \ln Z \ge H(q) - \langle E \rangle_q.
# $$
#
# Every $q$ gives a bound, and a good $q$ is spread widely over states of low energy. We need one for which we
# can compute both terms. *Mean field* makes the spins independent, with means $\mu_i$. The entropy is then a
# sum over the spins. And as $\langle s_i s_j \rangle = \mu_i \mu_j$, the mean energy is simply $E(\mu)$.
#
# Spin $i$ is up with probability $(1 + \mu_i) / 2$, and the derivative of its entropy with respect to $\mu_i$
# is $-\operatorname{artanh} \mu_i$. So with the others held, the bound is greatest at
#
# $$
# \mu_i = \tanh \Big( h_i + \sum_j J_{ij} \mu_j \Big).
# $$
#
# Colour the grid like a chessboard. No two spins of one colour are neighbours, so we can update all of one
# colour at once. Lesson 11 does this for any model, and makes a backend of it.

# %%
black = np.indices((SIDE, SIDE)).sum(axis=0).ravel() % 2 == 0

mu = rng.uniform(-0.1, 0.1, (20, N))  # twenty starts
for _ in range(50):
    for colour in (black, ~black):
        mu[:, colour] = np.tanh(h + mu @ J)[:, colour]
entropy = (entr((1 + mu) / 2) + entr((1 - mu) / 2)).sum(axis=1)  # entr(p) is -p ln p
lower = (entropy - energy(mu)).max()
print(f"mean field: ln Z >= {lower:.2f}")
assert lower < log_z

# %% [markdown]
# ## A bound from above: mini-buckets
#
# To eliminate a variable $x_i$, lesson 2 multiplied all the factors that hold it, its *bucket*, and summed
# over $x_i$. The result is a table on all their other variables, and the trouble is that this grows too
# large. We should like to split the bucket into smaller *mini-buckets*, and sum each by itself. That changes
# the answer, but we can make sure that it changes in a known direction.
#
# Take two positive functions $f$ and $g$ of $x_i$, and scale them to $\hat f = f / \sqrt{\sum f^2}$ and
# $\hat g = g / \sqrt{\sum g^2}$. Since $\hat f \hat g \le (\hat f^2 + \hat g^2) / 2$, the sum of
# $\hat f \hat g$ is at most 1. This is the Cauchy-Schwarz inequality,
#
# $$
# \sum_{x_i} f g \le \Big( \sum_{x_i} f^2 \Big)^{1/2} \Big( \sum_{x_i} g^2 \Big)^{1/2}.
# $$
#
# On the right, $f$ and $g$ never meet in one table. Hölder's inequality says the same of $R$ mini-buckets,
# with $R$ in place of 2. In costs, if $c_r$ is the sum of the costs in mini-bucket $r$, it sends on the table
#
# $$
# m_r = -\frac{1}{R} \ln \sum_{x_i} e^{-R\, c_r}.
# $$
#
# With $R = 1$ that is exact elimination. With more, each step can only raise $Z$, so the end result is an
# upper bound. We choose a `limit` on the number of variables in a mini-bucket, and eliminate row by row.


# %%
def mini_buckets(limit):
    """An upper bound on ln Z. A factor is a sorted scope and a table of costs, with an axis a variable."""
    factors = [((i,), -h[i] * SPINS) for i in glass]
    factors += [((i, j), -J[i, j] * np.outer(SPINS, SPINS)) for i, j in glass.edges]
    for i in range(N):
        bucket = [(scope, cost) for scope, cost in factors if i in scope]
        factors = [(scope, cost) for scope, cost in factors if i not in scope]
        minis = split(bucket, limit)
        R = len(minis)
        for union, members in minis:
            c = sum(cost.reshape([2 if j in scope else 1 for j in union]) for scope, cost in members)
            factors.append((union[1:], -np.logaddexp(-R * c[0], -R * c[1]) / R))  # i is the first axis
    return -sum(cost for _, cost in factors)


def split(bucket, limit):
    """Put each factor, the largest first, into the first mini-bucket that has room for it."""
    minis = []
    for scope, cost in sorted(bucket, key=lambda factor: -len(factor[0])):
        for union, members in minis:
            if len({*union, *scope}) <= limit:
                union[:] = sorted({*union, *scope})
                members.append((scope, cost))
                break
        else:
            minis.append((list(scope), [(scope, cost)]))
    return minis


limits = range(2, SIDE + 2)
uppers = [mini_buckets(limit) for limit in limits]
print(f"with no bucket split: numpy {uppers[-1]:.4f}, library {log_z:.4f}")
assert np.isclose(uppers[-1], log_z) and min(uppers[:-1]) > log_z

bounded = mg.log_partition(model, mg.MiniBucket(max_pass=3e4, tolerance=0.02), rng=0)  # kept from being exact
print(f"the library's bounds: {bounded.lower_bound:.1f} <= ln Z <= {bounded.upper_bound:.1f}")
assert bounded.lower_bound <= log_z <= bounded.upper_bound

figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
ax.plot(limits, uppers, "o-", label="mini-buckets")
ax.axhline(log_z, color="black", linestyle=":", label="the truth")
ax.axhline(lower, color="C1", label="mean field")
ax.fill_between(limits, lower, uppers, color="C0", alpha=0.1)
ax.set(xlabel="most variables in a mini-bucket", ylabel=r"$\ln Z$", xticks=limits)
ax.legend()
plt.show()

# %% [markdown]
# The truth is somewhere in the shaded band, and we should know that even if we could not compute it. Each
# step to the right doubles the largest table. The bound tends to tighten, though not at every step, since our
# way of splitting is greedy. At 13 variables nothing is split and it is exact. The library gets tighter
# bounds from small tables, because it also shifts costs between the mini-buckets until they agree about
# $x_i$, much as TRW-S did between chains in lesson 5.
#
# ## Tempering
#
# Bounds are certain but wide. For a sharp estimate we turn to sampling, and there the trouble is the one that
# we met in lesson 4: a Gibbs chain falls into one mode and stays. Heat would free it. Multiply all the costs
# by a number $\beta$, the *inverse temperature*:
#
# $$
# p_\beta(s) = \frac{e^{-\beta E(s)}}{Z(\beta)}.
# $$
#
# At $\beta = 1$ this is our model. At $\beta = 0$ all states are equally likely, and one sweep forgets the
# past. *Parallel tempering* runs a *ladder* of chains, one *replica* at each rung
# $0 = \beta_1 < \beta_2 < \dots < \beta_R = 1$, and lets neighbours swap their states. A state can then climb
# into the heat, melt, and come down in another mode.
#
# The whole ladder is one Markov chain, whose target is $\prod_r p_{\beta_r}(s^{(r)})$. To propose a swap of
# the rungs $a$ and $b$ is symmetric. So Metropolis-Hastings accepts it with a probability that is the ratio
# of the target after and before, or always if that is over 1. With $E_a$ and $E_b$ for the energies of their
# states, the unknown $Z$s cancel:
#
# $$
# \frac{e^{-\beta_a E_b}\, e^{-\beta_b E_a}}{e^{-\beta_a E_a}\, e^{-\beta_b E_b}}
# = e^{(\beta_b - \beta_a)(E_b - E_a)}.
# $$
#
# So if the hotter replica has found the lower energy, the colder always takes it. Between swaps each replica
# makes a Gibbs sweep. To turn spin $i$ from down to up lowers the energy by twice $h_i + \sum_j J_{ij} s_j$,
# and its conditional probability of being up is $1 / (1 + e^{-u})$, where $u$ is $\beta$ times that.
# scipy calls this function `expit`.


# %%
def tempering(betas, sweeps):
    """The spins of the last rung (sweeps, N), and the energies of all the rungs (sweeps, R)."""
    s = rng.choice(SPINS, (len(betas), N))
    colours = [(colour, h[colour], J[:, colour]) for colour in (black, ~black)]
    draws = []
    energies = []
    for sweep in range(sweeps):
        for colour, h_own, J_own in colours:
            p_up = expit(2 * betas[:, None] * (h_own + s @ J_own))
            s[:, colour] = np.where(rng.random(p_up.shape) < p_up, 1, -1)
        E = energy(s)
        draws.append(s[-1].copy())
        energies.append(E)

        a = np.arange(sweep % 2, len(betas) - 1, 2)  # the even pairs of rungs, and next time the odd ones
        a = a[np.log(rng.random(len(a))) < (betas[a + 1] - betas[a]) * (E[a + 1] - E[a])]
        s[a], s[a + 1] = s[a + 1], s[a]
    return np.array(draws), np.array(energies)


SWEEPS = 2500
BURN_IN = 300
betas = (np.geomspace(1, 5, 20) - 1) / 4  # closer where it is hot, since the energy varies most there
plain, _ = tempering(np.ones(1), SWEEPS)  # a ladder of one rung is plain Gibbs sampling
tempered, energies = tempering(betas, SWEEPS)
p_true = np.array([p[1] for p in mg.marginals(model).values()])

figure, panels = plt.subplots(2, 2, figsize=(8, 5), width_ratios=[2.4, 1], layout="constrained")
for (left, right), title, draws in zip(panels, ["Gibbs", "Tempering"], [plain, tempered]):
    left.plot(draws @ s_best / N, ".", markersize=2)
    left.set(title=title, xlabel="sweep", ylabel="overlap with the best state", ylim=(-1.05, 1.05))
    right.plot([0, 1], [0, 1], ":", color="black")
    right.plot(p_true, (draws[BURN_IN:] > 0).mean(axis=0), ".")
    right.set(xlabel="true p(up)", ylabel="estimate")
plt.show()

# %% [markdown]
# On the left is the *overlap* of each draw with the best configuration: 1 if they are equal, and $-1$ if
# every spin is reversed. Gibbs creeps about in a narrow range, and never comes near the best state. On the
# right, it reports many spins as certain that are not. Tempering jumps between distant states all the time,
# and its marginals lie along the diagonal. It did 20 times the work, and exercise 4 asks why 20 plain chains
# are no substitute.
#
# The ladder gives us $\ln Z$ as well. The ratio of two neighbours' $Z$ is a mean under the hotter one:
#
# $$
# \frac{Z(\beta_{r+1})}{Z(\beta_r)}
# = \sum_s \frac{e^{-\beta_r E(s)}}{Z(\beta_r)}\, e^{-(\beta_{r+1} - \beta_r) E(s)}
# = \big\langle e^{-(\beta_{r+1} - \beta_r) E} \big\rangle_{\beta_r}.
# $$
#
# We know that $Z(0) = 2^N$. Multiplying the ratios takes us from there to $Z(1)$.

# %%
exponents = -np.diff(betas) * energies[BURN_IN:, :-1]
ours = N * np.log(2) + (logsumexp(exponents, axis=0) - np.log(len(exponents))).sum()
theirs = mg.log_partition(model, mg.Tempering(tolerance=0.05), rng=0)
print(f"ln Z: numpy {ours:.2f}, library {theirs:.2f} +- {theirs.error:.2f}, truth {log_z:.2f}")
assert abs(ours - log_z) < 0.5 and abs(theirs - log_z) < 0.5

# %% [markdown]
# That is far sharper than the bounds, but it is no proof. The library runs several independent ladders, and
# its `.error` comes from how much they differ.
#
# ## Search by exact blocks
#
# Last, the most probable state. The simplest search gives each spin in turn its best value, until none
# changes. It stops at the first state that no single flip improves, and a glass has a vast number of those.
#
# But exact inference is only out of reach for the *whole* model. Choose a *block* $B$ of variables, and hold
# the rest as if they were evidence. Each held neighbour then acts as a unary cost:
#
# $$
# E(s_B) = -\sum_{i \in B} \Big( h_i + \sum_{j \notin B} J_{ij} s_j \Big) s_i
# - \sum_{(i, j) \text{ in } B} J_{ij} s_i s_j + \text{a constant}.
# $$
#
# If the block is narrow we can minimise this exactly. The present state is one of the candidates, so the
# energy never rises. A row or a column of the grid is a chain, and Viterbi finds the best of its $2^{12}$
# states in 12 steps.


# %%
def improve(s, chain):
    """Give the spins of a chain their best states, in each row of s (starts, N)."""
    s[:, chain] = 0  # so that only the held spins count in the next line
    delta = -(h[chain] + s @ J[:, chain]).T[..., None] * SPINS  # (steps, starts, 2)
    for t in range(1, len(chain)):
        pair = -J[chain[t - 1], chain[t]] * np.outer(SPINS, SPINS)
        delta[t] += (delta[t - 1][:, :, None] + pair).min(axis=1)
    following = np.zeros(len(s))  # the pull of the next spin; the last has none
    for t in reversed(range(len(chain))):
        s[:, chain[t]] = SPINS[(delta[t] - np.outer(following, SPINS)).argmin(axis=1)]
        following = J[chain[t - 1], chain[t]] * s[:, chain[t]]


def search(s, blocks):
    s = s.copy()
    while True:
        before = s.copy()
        for block in blocks:
            improve(s, block)
        if (s == before).all():
            return s


cells = np.arange(N).reshape(SIDE, SIDE)
starts = rng.choice(SPINS, (200, N))

moved = starts[:1].copy()
improve(moved, cells[5])
held = {i: int(starts[0, i] > 0) for i in range(N) if i not in cells[5]}
move = mg.most_probable(model, evidence=held)
print(f"energy after solving one row: numpy {energy(moved[0]):.4f}, library {move.energy:.4f}")
assert np.isclose(energy(moved[0]), move.energy)

figure, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
for title, blocks in {"single spins": cells.reshape(N, 1), "rows and columns": [*cells, *cells.T]}.items():
    ax.hist(energy(search(starts, blocks)), bins=best.energy + np.arange(0, 75, 2.5), alpha=0.7, label=title)
ax.axvline(best.energy, color="black", linestyle=":", label="the least energy")
ax.set(xlabel="energy at which the search stopped", ylabel="number of starts")
ax.legend()
plt.show()

# %% [markdown]
# From the same 200 starts, whole rows and columns get much lower than single spins do. They still tend to
# stop short, and larger blocks do better again (exercise 5). The library's `search` backend starts from
# states that it has *annealed*, by sampling while $\beta$ slowly rises. It then uses blocks as large as the
# junction tree can afford, and combines the best parts of different results.
#
# ## In practice
#
# You seldom need to choose among these methods. The default backend, `auto`, is exact when it can be. When it
# cannot, it runs several of them and keeps the best answer. Your part is to ask `mg.plan` beforehand, and to
# read what comes with the answer afterwards. Here is a glass on a random graph, which really is out of reach.

# %%
tangle = nx.random_regular_graph(4, 250, seed=0)
nx.set_node_attributes(tangle, 2, "states")
for edge in tangle.edges:
    tangle.edges[edge]["factor"] = mg.Potts(rng.normal(0, 0.6))
tangle = mg.compile(tangle)
print(mg.plan(tangle))

# %% [markdown]
# The plan names the methods that `auto` would run, for some seconds. To keep this lesson quick we call three
# of them ourselves, and ask for no great accuracy.

# %%
total = mg.log_partition(tangle, mg.MiniBucket(tolerance=0.04), rng=0)
print(f"ln Z = {total:.1f} +- {total.error:.2f} ({total.status})")
print(f"  proved: it is between {total.lower_bound:.1f} and {total.upper_bound:.1f}")
assert total.lower_bound <= total <= total.upper_bound and not total.exact

found = mg.most_probable(tangle, "search", rng=0)
floor = mg.most_probable(tangle, "trws").lower_bound
print(f"least energy found = {found.energy:.1f} ({found.status})")
print(f"  proved: none is below {floor:.1f}")
assert floor <= found.energy

# %% [markdown]
# These statements are of different kinds, and it matters which one you repeat to others.
#
# | On the answer | What it is worth |
# |---|---|
# | `.exact` | A proof, up to rounding |
# | `.lower_bound`, `.upper_bound` | Proofs. They may be far apart even when the value is good |
# | `.error` of a most probable state | Its energy less the lower bound: proved to be no worse than that |
# | `.error` of $\ln Z$ or of marginals | An estimate. Allow three times as much |
# | `.converged` | False, with a warning, if the method can tell that it failed. True is no promise |
#
# No estimate can allow for a mode that no method has found. So when an answer matters:
#
# 1. Try to make it exact. Evidence, fewer states or fewer long edges may bring the width within reach.
# 2. Give it longer, as with `mg.Auto(seconds=60)`, and another seed. See whether the answer moves.
# 3. Shrink the model until it is exact, and mark the methods there with `mg.compare`, as we have done here.
#
# ## Summary
#
# - Any distribution $q$ bounds $\ln Z$ from below, by its entropy less its mean energy.
# - Splitting the buckets of variable elimination bounds $\ln Z$ from above, with tables of any size we like.
# - Tempering carries states between modes by way of high temperatures, and its rungs multiply up to $Z$.
# - Exact inference on narrow blocks makes a far stronger search than single changes do.
# - A bound is a proof and an error is an estimate. Know which you have.
#
# ## Exercises
#
# 1. **Check.** Which bound on $\ln Z$ comes from a $q$ that is certain of one state? Which comes from the
#    uniform $q$? Compute both for our glass.
# 2. **Check.** Take three spins in a triangle, with $J = -1$ on each edge and $h = 0$. By hand, find $Z$, and
#    the bound from splitting the first spin's two edges into two mini-buckets.
# 3. **Build.** Run tempering with 3, 6 and 20 rungs, and measure how often swaps are accepted. What goes
#    wrong with few rungs, and how must their number grow with the size of the model?
# 4. **Think.** For the work of one ladder we could run 20 plain Gibbs chains from random starts, and pool
#    them. Even very many such chains need not give the right marginals. Why? Make a small example.
# 5. **Build.** Search with strips of one, two and four rows or columns, letting the library solve each strip
#    with the rest as evidence. How does the result depend on the width?
# 6. **Think.** A colleague reports a most probable state with an `.error` of 30, and concludes that the
#    search is poor. Does that follow? What would you look at?
