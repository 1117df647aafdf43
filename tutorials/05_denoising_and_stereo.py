# %% [markdown]
# # 6. Denoising and stereo
#
# How far away is each pixel of a photograph? With two cameras side by side, a near point shifts further
# between the views than a far one. But one pixel matches many others about equally well, so we need a
# prior: neighbours are usually at the same depth. Denoising has the same form, and we start there.
#
# An *array node* holds a variable for each pixel, and `mg.Grid` puts a pair factor between neighbours.

# %%
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from scipy import ndimage
from skimage import data, transform

import msrf_graph as mg


def solve(costs, pair, weights=None):
    graph = nx.Graph()
    graph.add_node("x", states=costs.shape[-1], shape=costs.shape[:2], cost=costs)
    mg.add_factor(graph, mg.Grid(pair, weights), ["x"])
    return mg.most_probable(graph)


def show(images, **style):
    _, panels = plt.subplots(1, len(images), figsize=(4 * len(images), 3.5), layout="constrained")
    for axes, (title, image) in zip(panels, images.items()):
        axes.imshow(image, **style)
        axes.set(title=title, xticks=[], yticks=[])
    plt.show()


# %% [markdown]
# ## Denoising
#
# Each pixel takes one of 32 greys. Gaussian noise makes its own cost quadratic. The pair cost is *truncated*:
# a large step costs no more than a middling one, so edges stay sharp.

# %%
clean, greys = transform.rescale(data.camera(), 0.5), np.linspace(0, 1, 32)
noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
own = (noisy[..., None] - greys) ** 2 / (2 * 0.1**2)
denoised = greys[solve(own, mg.TruncatedLinear(slope=0.22, cap=3))["x"]]


def error(image):
    return np.sqrt(np.mean((image - clean) ** 2))


images = {"noisy": noisy, "blurred": ndimage.gaussian_filter(noisy, 1), "random field": denoised}
show(
    {f"{name}: error {error(image):.3f}": image for name, image in images.items()},
    cmap="gray",
    vmin=0,
    vmax=1,
)

# %% [markdown]
# ## Stereo
#
# Now a pixel's state is its shift, or *disparity*, and its own cost is how unlike the other view it is at
# that shift. Depth tends to jump where colour does, so the pair cost is weighted down there. The pair is
# Middlebury's motorcycle (Scharstein et al., 2014).

# %%
left, right, truth = data.stereo_motorcycle()
left, right = (transform.rescale(view, 0.5, channel_axis=2) for view in (left, right))
truth = truth[::2, ::2][:, : left.shape[1]] / 2
costs = np.stack([np.abs(left - np.roll(right, shift, axis=1)).sum(axis=2) for shift in range(32)], axis=-1)
costs = np.minimum(costs, 0.2) * 25
weights = [np.where(np.abs(np.diff(left, axis=axis)).sum(axis=2) < 0.1, 2.0, 0.7) for axis in (0, 1)]
depth = solve(costs, mg.TruncatedLinear(slope=1, cap=3), weights)


def wrong(disparity):
    return np.mean(np.abs(disparity - truth)[np.isfinite(truth)] > 1)


images = {"each pixel alone": costs.argmin(axis=2), "random field": depth["x"]}
show(
    {f"{name}: {wrong(image):.0%} wrong": image for name, image in images.items()} | {"truth": truth},
    vmin=0,
    vmax=31,
)

# %% [markdown]
# The junction tree could never solve this, so `auto` chose TRW-S, which also gives a lower bound. Whatever is
# still wrong, such as the strips that only one camera sees, is the model's fault and not the solver's.

# %%
print(f"{depth.status}: energy {depth.energy:.0f}, and none is below {depth.lower_bound:.0f}")

# %% [markdown]
# ## Exercises
#
# 1. Inpaint: forget a stripe of the noisy image by setting its costs to 0.
# 2. Make the stereo prior ten times weaker. What happens?
# 3. Why can a `Potts` prior not draw the sloping floor smoothly? Count the steps of exactly 1 in each answer.
#
# ## Solutions

# %%
forgotten = own.copy()
forgotten[100:104] = 0
filled = greys[solve(forgotten, mg.TruncatedLinear(0.22, 3))["x"]]
assert np.abs(filled - clean)[100:104].mean() < np.abs(noisy - clean).mean()

# %%
assert wrong(solve(costs, mg.TruncatedLinear(0.1, 0.3), weights)["x"]) > wrong(depth["x"])

# %%
flat = solve(costs, mg.Potts(3), weights)  # a step of 1 costs as much as any, so it takes few large ones
small_steps = [np.count_nonzero(np.abs(np.diff(answer["x"], axis=0)) == 1) for answer in (flat, depth)]
assert small_steps[0] < small_steps[1]
