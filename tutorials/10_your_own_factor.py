# %% [markdown]
# # 10. Your own factor type
#
# Every hour, a vane reports the wind in one of eight directions, and sometimes it reports nonsense. The wind
# turns slowly, and more often to the right than to the left. No built-in factor knows that direction 7 lies
# next to direction 0. How do we write one that does, learn its parameters, and make sure that it is right?
#
# **You need** lessons 1, 3 and 7, and Python classes.
#
# **You will learn**
#
# - how to turn what you know about a problem into a cost;
# - how to write that cost as a factor that every backend can use;
# - how to arrange it so that the gradient of lesson 7 can learn it;
# - how to test it.
#
# ## From knowledge to a cost
#
# Number the directions clockwise, so that state $k$ is the angle $2 \pi k / 8$. From the state $x_t$ to
# $x_{t+1}$ the wind turns through
#
# $$
# \Delta = \frac{2 \pi}{8} (x_{t+1} - x_t).
# $$
#
# We believe two things. The cost depends only on $\Delta$, and not on where the wind began. And a full turn
# is no turn, so the cost must be periodic. The simplest such cost is a cosine,
#
# $$
# c(x_t, x_{t+1}) = -\kappa \cos (\Delta - \mu).
# $$
#
# It is least at the typical turn $\mu$, and $\kappa$ says how sharply it rises on either side.
#
# This would do for inference. But the learning of lesson 7 needs an energy $E = \theta \cdot \phi$ that is
# *linear* in its parameters, and $\mu$ is inside a cosine. So we expand it, by
# $\cos (\Delta - \mu) = \cos \mu \cos \Delta + \sin \mu \sin \Delta$:
#
# $$
# c(x_t, x_{t+1}) = \theta \cdot \phi(\Delta), \qquad
# \theta = (\kappa \cos \mu,\ \kappa \sin \mu), \qquad
# \phi(\Delta) = (-\cos \Delta,\ -\sin \Delta).
# $$
#
# These are the same costs, with new names for the parameters. We call $\theta_1$ the *stiffness*, since it
# rewards staying put, and $\theta_2$ the *veer*, since it rewards turning right.
#
# ## The factor
#
# A factor is a subclass of `mg.Factor` with one method, `cost`. It is given many configurations at once, as
# an array of state indices whose *last* axis runs over the scope, and it returns one cost for each. So
# `states[..., 0]` is the first variable, however many axes come before. Two more members are optional:
# `learned` names the parameters in which the cost is linear, and `check` refuses a scope that does not fit.
#
# `attrs.frozen` writes the constructor, and forbids changes, because the library may remember a factor's
# table.

# %%
import attrs
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_graph.testing import check_factor


@attrs.frozen
class Turn(mg.Factor):
    learned = ("stiffness", "veer")

    stiffness: float
    veer: float

    def cost(self, states):
        delta = 2 * np.pi / 8 * (states[..., 1] - states[..., 0])
        return -self.stiffness * np.cos(delta) - self.veer * np.sin(delta)

    def check(self, shape):
        if shape != (8, 8):
            raise mg.ModelError("it needs two variables of eight directions each")


turn = Turn(stiffness=4.0, veer=1.0)
pairs = np.stack(np.indices((8, 8)), axis=-1)  # pairs[j, k] is (j, k)
compass = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]

figure, ax = plt.subplots(figsize=(5, 3.8), layout="constrained")
figure.colorbar(ax.imshow(turn.cost(pairs)), label="cost")
ax.set(xlabel="the next hour", ylabel="this hour")
ax.set_xticks(range(8), compass)
ax.set_yticks(range(8), compass)
plt.show()

# %% [markdown]
# Always look at a new factor's table. Each row is the row above, moved one place along, and the valley of low
# cost wraps round into the corners. Just right of the diagonal is darker than just left of it: that is the
# veer.
#
# Now the factor can go on edges like any other. It is not symmetric, so we use a directed graph, in which the
# scope of an edge is its tail and then its head. We wrote nothing about messages or sampling, and yet every
# backend that takes a table can run it.

# %%
HOURS = 48


def winds(factor, hours=HOURS):
    graph = nx.path_graph(hours, nx.DiGraph)
    nx.set_node_attributes(graph, 8, "states")
    nx.set_edge_attributes(graph, factor, "factor")  # one object on every edge, so its parameters are tied
    return graph


for backend in ["junction-tree", "loopy-bp", "gibbs"]:
    answer = mg.marginals(winds(turn, hours=4), backend, evidence={0: 0}, rng=0)
    print(f"{backend:14} three hours after a north wind: {answer[3].round(2)}")

# %% [markdown]
# ## Learning it by hand
#
# This chain is simple enough to solve on paper, which gives us something to check the library against.
# Describe a record of $T$ hours by its first direction and its $T - 1$ turns. The energy is a sum with one
# term for each turn, so the turns are independent, and
#
# $$
# Z = 8\, z^{T-1}, \qquad z = \sum_\Delta e^{-\theta \cdot \phi(\Delta)},
# $$
#
# where the sum is over the eight possible turns. Let $\bar\phi$ be the mean of $\phi$ over all the turns in
# our records. Apart from a constant, the loss of lesson 7 for each turn is then
#
# $$
# \ell(\theta) = \theta \cdot \bar\phi + \ln z, \qquad
# \frac{\partial \ell}{\partial \theta} = \bar\phi - \langle \phi \rangle, \qquad
# \langle \phi \rangle = \frac{1}{z} \sum_\Delta e^{-\theta \cdot \phi(\Delta)}\, \phi(\Delta).
# $$
#
# As before, the gradient is the features of the data less those that the model expects. Notice that the
# records enter only through the two numbers $\bar\phi$, which are therefore called *sufficient statistics*.
# We draw 100 records, and go down the gradient in plain steps from $\theta = 0$.

# %%
records = mg.sample(winds(turn), n=100, rng=0)
directions = np.array(list(records.values()))  # (hours, records)

delta = 2 * np.pi / 8 * np.arange(8)
phi = np.column_stack([-np.cos(delta), -np.sin(delta)])  # (turns, features)
seen = np.bincount(np.diff(directions, axis=0).ravel() % 8, minlength=8) / (100 * (HOURS - 1))
phi_bar = seen @ phi


def log_z(theta):
    return np.log(np.exp(-theta @ phi.T).sum(axis=-1))


def p_turn(theta):
    return np.exp(-phi @ theta - log_z(theta))


STEP = 2.0
path = [np.zeros(2)]
for _ in range(300):
    gradient = phi_bar - p_turn(path[-1]) @ phi
    path.append(path[-1] - STEP * gradient)
theta = path[-1]

fitted = mg.fit(winds(Turn(0.0, 0.0)), records, l2=0)  # with no penalty, as in our loss
learned = fitted.edges[0, 1]["factor"]
print(f"numpy    stiffness {theta[0]:.3f}, veer {theta[1]:.3f}")
print(f"library  stiffness {learned.stiffness:.3f}, veer {learned.veer:.3f}")
assert np.allclose(theta, [learned.stiffness, learned.veer], atol=0.002)
assert np.isclose(np.log(8) + (HOURS - 1) * log_z(theta), mg.log_partition(winds(Turn(*theta))))

grid = np.stack(np.meshgrid(np.linspace(-0.3, 6, 60), np.linspace(-0.7, 2.5, 60)), axis=-1)
excess = grid @ phi_bar + log_z(grid) - (theta @ phi_bar + log_z(theta))
figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4), layout="constrained")
left.clabel(left.contour(*grid.transpose(2, 0, 1), excess, [0.003, 0.03, 0.1, 0.3, 0.8], colors="grey"))
left.plot(*np.transpose(path), ".-", label="gradient steps")
left.plot(turn.stiffness, turn.veer, "+", color="C3", markersize=12, label="truth")
left.set(xlabel="stiffness", ylabel="veer", title="The loss, above its least")
left.legend(loc="upper left")
signed = np.arange(-3, 5)
right.bar(45 * signed, seen[signed], width=35, color="0.8", label="records")
right.plot(45 * signed, p_turn(theta)[signed], "o", label="learned")
right.set(xlabel="turn to the right, in degrees", ylabel="probability", xticks=45 * signed)
right.legend()
plt.show()

# %% [markdown]
# On the left, the loss is a single bowl, as a convex function must be. The steps shorten as the floor
# flattens, and end close to the truth. On the right, two numbers account for all eight bars.
#
# We never told the library what $\phi$ is. It does not need telling: if a cost is linear, then raising one
# parameter by 1 raises the cost by exactly that parameter's feature. And it found $\langle \phi \rangle$ from
# the marginals of the edges, so the same call works on graphs that we could not solve on paper.
#
# ## Using it
#
# Now for the vane. Three times in ten it shows a direction at random, and otherwise the true one. So a
# reading $y$ is *soft evidence*: it rules nothing out, but gives each state $k$ the weight
#
# $$
# p(y \mid x_t = k) = \begin{cases} 0.3 / 8 + 0.7 & \text{if } k = y, \\ 0.3 / 8 & \text{if not.} \end{cases}
# $$
#
# `mg.Likelihood` passes such weights as evidence. The result is the smoothing of lesson 7.

# %%
rng = np.random.default_rng(1)
wind = np.concatenate(list(mg.sample(winds(turn), rng=rng).values()))
vane = np.where(rng.random(HOURS) < 0.3, rng.integers(8, size=HOURS), wind)
readings = {hour: mg.Likelihood(0.3 / 8 + 0.7 * (np.arange(8) == y)) for hour, y in enumerate(vane)}
belief = np.array(list(mg.marginals(fitted, evidence=readings).values()))  # (hours, directions)
print(f"hours wrong: the vane {(vane != wind).sum()}, the model {(belief.argmax(axis=1) != wind).sum()}")

figure, ax = plt.subplots(figsize=(8, 3.2), layout="constrained")
image = ax.imshow(belief.T, cmap="Blues", vmin=0, vmax=1, origin="lower", aspect="auto")
ax.plot(wind, "s", color="C1", markerfacecolor="none", markersize=9, label="the true wind")
ax.plot(vane, "o", color="black", markeredgecolor="white", markersize=6, label="the vane")
ax.set(xlabel="hour", ylabel="direction")
ax.set_yticks(range(8), compass)
figure.colorbar(image, label="probability")
figure.legend(loc="outside upper center", ncols=2)
plt.show()

# %% [markdown]
# The blue band follows the wind, off one edge of the picture and in at the other. It ignores a reading that
# is far from its neighbours, since two sharp turns cost more than one faulty reading does. It can still be
# misled by a false reading that is nearly right, or by a true one that is surprising.
#
# ## Testing it
#
# A mistake in a factor seldom crashes. It gives a slightly different model, and every backend then solves
# that model faithfully. So test in two ways.
#
# First, `check_factor` tests the promises that any factor makes: that `cost` takes arrays of any shape, that
# it is linear in what is `learned`, and that any other method agrees with it. Here it passes `Turn`, and
# catches the form with $\kappa$ and $\mu$ that we began with.

# %%
check_factor(turn, [8, 8])  # the numbers of states in a scope to try it on


@attrs.frozen
class Naive(mg.Factor):
    learned = ("kappa", "mu")

    kappa: float
    mu: float

    def cost(self, states):
        return -self.kappa * np.cos(2 * np.pi / 8 * (states[..., 1] - states[..., 0]) - self.mu)


try:
    check_factor(Naive(4.0, 0.25), [8, 8])
except AssertionError as complaint:
    print(complaint)
else:
    raise RuntimeError("check_factor should have noticed")

# %% [markdown]
# Second, test what *you* meant, which the library cannot know. State properties that should hold for any
# parameters, and try many. Ours are that `Turn` is the cosine that we began with, and that to rotate the
# whole compass changes nothing. (The package hypothesis can hunt for parameters that break such a property.)

# %%
for _ in range(50):
    kappa = rng.uniform(0, 20)
    mu = rng.uniform(-np.pi, np.pi)
    factor = Turn(kappa * np.cos(mu), kappa * np.sin(mu))
    assert np.allclose(factor.cost(pairs), Naive(kappa, mu).cost(pairs))
    assert np.allclose(factor.cost((pairs + rng.integers(8)) % 8), factor.cost(pairs))
print("both properties hold")

# %% [markdown]
# A factor that has only `cost` is turned into a table, so its scope must be small. For one on hundreds of
# variables, like the parity check of lesson 8, you also say how to break it into a chain, or how to send its
# messages. The manual's page "A factor with no table" adds these one at a time, and `check_factor` tests each
# against `cost`.
#
# ## Summary
#
# - A factor type is a class with a `cost` that works on whole arrays. That is enough for inference.
# - Choose parameters in which the cost is linear, and name them in `learned`. Then `mg.fit` can follow the
#   gradient, the data's features less the model's.
# - One factor object on many edges has one set of parameters.
# - Look at the table, run `check_factor`, and test properties of your own.
#
# ## Exercises
#
# 1. **Check.** Turn the learned stiffness and veer back into $\kappa$ and $\mu$. By how many degrees does the
#    wind typically turn in an hour?
# 2. **Check.** Write `cost` with `states[:, 1]` in place of `states[..., 1]`. Does `check_factor` notice? And
#    if you swap the two variables by mistake? Write a test that catches what it misses.
# 3. **Build.** Learn from records in which every third hour is missing. What does the gradient become?
# 4. **Build.** Learn an `mg.Table` in place of `Turn`, from only three records. Which of the two gives the
#    higher likelihood to those records, and which to new ones?
# 5. **Think.** Suppose that the wind never turns in any of your records. What stiffness has the greatest
#    likelihood? What does `mg.fit` return, and why?
