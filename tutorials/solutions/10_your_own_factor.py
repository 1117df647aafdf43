# %% [markdown]
# # Solutions to 10. Your own factor type
#
# We first rebuild the factor and the records.

# %%
import attrs
import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_graph.testing import check_factor

HOURS = 48


@attrs.frozen
class Turn(mg.Factor):
    learned = ("stiffness", "veer")

    stiffness: float
    veer: float

    def cost(self, states):
        delta = 2 * np.pi / 8 * (states[..., 1] - states[..., 0])
        return -self.stiffness * np.cos(delta) - self.veer * np.sin(delta)


def winds(factor):
    graph = nx.path_graph(HOURS, nx.DiGraph)
    nx.set_node_attributes(graph, 8, "states")
    nx.set_edge_attributes(graph, factor, "factor")
    return graph


def learn(records):
    return mg.fit(winds(Turn(0.0, 0.0)), records).edges[0, 1]["factor"]


draws = mg.sample(winds(Turn(4.0, 1.0)), n=100, rng=0)
records = [{hour: draws[hour][index] for hour in range(HOURS)} for index in range(100)]

# %% [markdown]
# ## Exercise 1
#
# *Turn the learned stiffness and veer back into $\kappa$ and $\mu$. By how many degrees does the wind
# typically turn in an hour?*
#
# As $\theta = (\kappa \cos \mu, \kappa \sin \mu)$, the parameters $\kappa$ and $\mu$ are the length and the
# angle of the vector $\theta$. For the true $\theta = (4, 1)$ they are $\sqrt{17} = 4.12$ and 14 degrees. So
# the wind goes round the compass in about a day.

# %%
learned = learn(records)
kappa = np.hypot(learned.stiffness, learned.veer)
mu = np.degrees(np.arctan2(learned.veer, learned.stiffness))
print(f"kappa = {kappa:.2f}, mu = {mu:.1f} degrees")
assert abs(kappa - 4.12) < 0.3 and abs(mu - 14) < 1.5

# %% [markdown]
# ## Exercise 2
#
# *Write `cost` with `states[:, 1]` in place of `states[..., 1]`. Does `check_factor` notice? And if you swap
# the two variables by mistake? Write a test that catches what it misses.*
#
# `states[:, 1]` means the same as `states[..., 1]` only if `states` has two axes, and `check_factor` tries
# other shapes. But the swapped factor is a perfectly good factor, of a wind that veers to the left. Only a
# test of what we *meant* can catch it: with a positive veer, a turn to the right must cost less.


# %%
class Careless(mg.Factor):
    def cost(self, states):
        return -np.cos(2 * np.pi / 8 * (states[:, 1] - states[:, 0]))


@attrs.frozen
class Swapped(Turn):
    def cost(self, states):
        return Turn.cost(self, states[..., ::-1])


def prefers_right(factor):
    right, left = factor.cost(np.array([[0, 1], [0, 7]]))
    return right < left


try:
    check_factor(Careless(), [8, 8])
except AssertionError as complaint:
    print(complaint)
else:
    raise RuntimeError("check_factor should have noticed")

check_factor(Swapped(4.0, 1.0), [8, 8])  # it passes
assert prefers_right(Turn(4.0, 1.0)) and not prefers_right(Swapped(4.0, 1.0))

# %% [markdown]
# ## Exercise 3
#
# *Learn from records in which every third hour is missing. What does the gradient become?*
#
# The probability of what was observed is $Z_o / Z$ (lesson 1), so the loss is $\ln Z - \ln Z_o$. Each of
# these has minus the expected features as its derivative, and so
#
# $$
# \frac{\partial \ell}{\partial \theta} = \langle \phi \rangle_{p(x \mid o)} - \langle \phi \rangle_{p(x)}.
# $$
#
# It is still the data less the model. But the data's features are now themselves expected, given what was
# seen, just as EM's counts were in lesson 6. For `mg.fit`, we simply leave the missing hours out.

# %%
gappy = [{hour: state for hour, state in record.items() if hour % 3} for record in records[:50]]
from_gaps = learn(gappy)
print(f"stiffness {from_gaps.stiffness:.2f}, veer {from_gaps.veer:.2f}")
assert abs(from_gaps.stiffness - 4) < 0.5 and abs(from_gaps.veer - 1) < 0.25

# %% [markdown]
# ## Exercise 4
#
# *Learn an `mg.Table` in place of `Turn`, from only three records. Which of the two gives the higher
# likelihood to those records, and which to new ones?*
#
# A table can be any `Turn`, and much else, so it must fit the three records at least as well. But it has 64
# parameters to learn from 141 turns, and it takes accidents for laws. This is *overfitting*. What we told
# `Turn`, that all directions behave alike, lets every turn inform the same two numbers.

# %%
known = {}
new = {}
for name, start in {"Turn": Turn(0.0, 0.0), "Table": mg.Table(np.zeros((8, 8)))}.items():
    model = mg.compile(mg.fit(winds(start), records[:3]))
    log_p = -np.array([mg.energy(model, record) for record in records]) - mg.log_partition(model)
    known[name] = log_p[:3].mean()
    new[name] = log_p[3:].mean()
    print(f"{name:5} mean ln p of a record: known {known[name]:.1f}, new {new[name]:.1f}")
assert known["Table"] > known["Turn"] and new["Turn"] > new["Table"]

# %% [markdown]
# ## Exercise 5
#
# *Suppose that the wind never turns in any of your records. What stiffness has the greatest likelihood? What
# does `mg.fit` return, and why?*
#
# The gradient is 0 when the model's mean of $\cos \Delta$ equals the data's, which is 1. But at any finite
# stiffness the model sometimes turns, so its mean is less than 1. The likelihood rises for ever, and has no
# maximum. This is the zero count of lesson 6 in another form.
#
# `mg.fit` adds the penalty $\frac{\lambda}{2} \lVert \theta \rVert^2$, with $\lambda = 0.01$ unless `l2` says
# otherwise. So with $n$ hourly steps in the records, it stops where the two pulls balance:
#
# $$
# n \big(1 - \langle \cos \Delta \rangle\big) = \lambda\, \theta_1.
# $$

# %%
calm = learn([dict.fromkeys(range(HOURS), direction) for direction in range(8)])
cosines = np.cos(2 * np.pi / 8 * np.arange(8))
pull = 8 * (HOURS - 1) * (1 - np.average(cosines, weights=np.exp(calm.stiffness * cosines)))
print(f"stiffness {calm.stiffness:.1f}")
print(f"the data pull with {pull:.3f}, and the penalty with {0.01 * calm.stiffness:.3f}")
assert np.isclose(pull, 0.01 * calm.stiffness, rtol=0.02)
