# %% [markdown]
# # 8. Your own backend
#
# Mean field approximates the model by independent variables. How does it compare with the backends that we
# have, and how can others use it with one word?
#
# The folder `mean_field/`, beside this file, is a whole package of two files. After `pip install
# tutorials/mean_field`, the name `"mean-field"` works in every query, and shows in `msrf plugins` and
# `mg.compare`. Here we only import it, and pass the object.

# %%
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_graph.testing import check_backend

package = Path(globals().get("__file__", "notebook")).resolve().parent / "mean_field"
sys.path.append(str(package))
from msrf_mean_field import MeanField  # noqa: E402

# %% [markdown]
# ## The code
#
# A backend gets a `Field`, which is the model as flat arrays with the evidence folded in, and returns a
# `Solution`. It never sees a graph, a label or a factor's class, so it works with every factor type there
# will ever be. An *iterative* backend returns a `Run`, which can be stepped. The entry point gives it its
# name.

# %%
for name in ("msrf_mean_field.py", "pyproject.toml"):
    print((package / name).read_text())

# %% [markdown]
# ## Is it right?
#
# `check_backend` holds it to the contract on small random models: answers are well formed, keep to the
# evidence, repeat with their seed, and do not claim to be exact. Then we watch its bound climb.

# %%
check_backend(MeanField())


def ring(coupling):
    graph = nx.circulant_graph(12, [1, 2])
    nx.set_node_attributes(graph, 3, "states")
    nx.set_edge_attributes(graph, mg.Potts(coupling), "factor")
    graph.nodes[0]["cost"] = [0.0, 0.5, 0.5]
    return graph


print(mg.compare(ring(0.5), backends=["junction-tree", "loopy-bp", MeanField()]))
figure, panels = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
for axes, coupling in zip(panels, (0.5, 1.0)):
    axes.plot([answer.log_z for answer in mg.steps(ring(coupling), MeanField(20))], "o-", label="mean field")
    axes.axhline(mg.log_partition(ring(coupling)), color="black", linestyle="--", label="ln Z")
    axes.set(title=f"coupling {coupling}", xlabel="iteration")
panels[0].legend()
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Check that the bound never falls, and stays below $\ln Z$.
# 2. When is mean field exact?
# 3. At a strong coupling the ring has three modes, and $q$ can cover only one. Predict the gap to $\ln Z$.
#
# ## Solutions

# %%
bound = mg.log_partition(ring(1.0), MeanField())
assert np.diff(bound.trace).min() > -1e-12 and bound < mg.log_partition(ring(1.0))

# %%
assert np.isclose(mg.log_partition(ring(0.0), MeanField()), mg.log_partition(ring(0.0)))  # independent nodes

# %%
start = {0: [0.0, 3.0, 3.0]}  # so that it finds a mode; the other two then weigh exp(-3.5) each
gap = mg.log_partition(ring(3.0), costs=start) - mg.log_partition(ring(3.0), MeanField(), costs=start)
assert np.isclose(gap, np.log(1 + 2 * np.exp(-3.5)), atol=0.01)
