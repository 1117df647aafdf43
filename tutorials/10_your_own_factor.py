# %% [markdown]
# # 7. Your own factor type
#
# A vane reports the wind in one of eight directions, with noise. The wind turns slowly, and more often to
# the right than to the left. No built-in factor knows that direction 7 is next to 0. How do we write one,
# learn its parameters, and make sure that it is right?
#
# A factor needs only `cost`, from state indices `(..., arity)` to costs `(...)`. To be learned, it names the
# fields in which that cost is linear.

# %%
import attrs
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import msrf_graph as mg
from msrf_graph.testing import check_factor


@attrs.frozen
class Turn(mg.Factor):
    learned = ("stiffness", "veer")

    stiffness: float
    veer: float

    def cost(self, states):
        angle = (states[..., 1] - states[..., 0]) * np.pi / 4
        return -self.stiffness * np.cos(angle) - self.veer * np.sin(angle)


def winds(turn, hours=48):
    graph = nx.path_graph(hours, nx.DiGraph)  # directed, since the factor is not symmetric
    nx.set_node_attributes(graph, 8, "states")
    nx.set_edge_attributes(graph, turn, "factor")  # one object on every edge, so its parameters are tied
    return graph


truth = winds(Turn(6.0, 1.5))
print(
    mg.compare(
        winds(Turn(1.0, 0.5), hours=5),
        evidence={0: 2},
        backends=["junction-tree", "loopy-bp", "gibbs"],
        rng=0,
    )
)

# %% [markdown]
# ## Learning
#
# `mg.fit` maximises the likelihood of examples. This chain is easy, so its gradients are exact.

# %%
learned = mg.fit(winds(Turn(0.0, 0.0)), mg.sample(truth, n=100, rng=0))
print(learned.edges[0, 1]["factor"], learned.graph["fit"])

rng = np.random.default_rng(1)
wind = np.concatenate(list(mg.sample(truth, rng=rng).values()))
vane = np.where(rng.random(48) < 0.3, rng.integers(8, size=48), wind)
readings = {hour: mg.Likelihood(0.3 / 8 + 0.7 * (np.arange(8) == seen)) for hour, seen in enumerate(vane)}
posterior = mg.marginals(learned, evidence=readings)
plt.figure(figsize=(10, 3), layout="constrained")
plt.imshow(np.transpose(list(posterior.values())), cmap="Blues", origin="lower", aspect="auto")
plt.plot(wind, "k_", markersize=12, label="wind")
plt.plot(vane, "r.", label="vane")
plt.gca().set(xlabel="hour", ylabel="direction", title="The posterior, in blue")
plt.legend(loc="center left", bbox_to_anchor=(1, 0.5))
plt.show()

# %% [markdown]
# ## Checking
#
# `check_factor` tests that `cost` is vectorised, and that anything else which the factor offers agrees with
# it. hypothesis looks for parameters that break that, or a property of our own: that turning the whole
# compass changes nothing.


# %%
@settings(deadline=None, max_examples=25, database=None, derandomize=True)
@given(st.floats(-50, 50), st.floats(-50, 50), st.integers(0, 7))
def test_turn(stiffness, veer, shift):
    turn, pairs = Turn(stiffness, veer), np.indices((8, 8)).T
    check_factor(turn, [8, 8])
    assert np.allclose(turn.cost((pairs + shift) % 8), turn.cost(pairs))


test_turn()

# %% [markdown]
# ## Exercises
#
# 1. Learn from records in which every third hour is missing.
# 2. Write `Turn` with `states[:, 1]` in place of `states[..., 1]`. Does `check_factor` notice?
# 3. Learn a `Table` in place of `Turn` from only three records. Which is better on new ones?
#
# ## Solutions

# %%
draws = mg.sample(truth, n=60, rng=2)
records = [{hour: draws[hour][index] for hour in range(48)} for index in range(60)]
gappy = [{hour: state for hour, state in record.items() if hour % 3} for record in records]
assert abs(mg.fit(winds(Turn(0.0, 0.0)), gappy).edges[0, 1]["factor"].veer - 1.5) < 0.3


# %%
class Careless(mg.Factor):
    def cost(self, states):
        return np.cos((states[:, 1] - states[:, 0]) * np.pi / 4)


try:
    check_factor(Careless(), [8, 8])
except AssertionError as complaint:
    print(complaint)
else:
    raise RuntimeError("it should have noticed")


# %%
def surprise(start):
    model = mg.compile(mg.fit(winds(start), records[:3]))
    return np.mean([mg.energy(model, record) for record in records[3:]]) + mg.log_partition(model)


assert surprise(Turn(0.0, 0.0)) < surprise(mg.Table(np.zeros((8, 8))))  # 2 parameters beat 64
