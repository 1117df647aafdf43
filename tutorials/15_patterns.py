# %% [markdown]
# # 5. Fields of patterns
#
# A thin contour has had a fifth of its pixels flipped. Which prior can bring it back?
#
# The Ising prior charges for each pair of unlike neighbours, so to it a thin line is all border.
# Felzenszwalb and Oberlin (2014) give each of the 512 patterns of a 3 x 3 window a cost of its own, and do
# the same at each level of a pyramid in which a pixel is the OR of four below it.

# %%
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from skimage import data, morphology, segmentation
from sklearn.metrics import average_precision_score

import msrf_graph as mg
from msrf_patterns import Flip, PatternModel, complete, dream, learn, pattern_counts, pyramid, restore


def show(images):
    _, panels = plt.subplots(1, len(images), figsize=(3.2 * len(images), 3), layout="constrained")
    for axes, (title, image) in zip(panels, images.items()):
        axes.imshow(image, cmap="gray_r", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    plt.show()


def contour(mask):
    return morphology.thin(segmentation.find_boundaries(mask, mode="inner"))


truth, noise, rng = contour(~data.horse()[::2, ::2]), Flip(0.2), np.random.default_rng(0)
noisy = noise.corrupt(truth, rng)
show({f"level {level}": image for level, image in enumerate(pyramid(truth, 4))})

# %% [markdown]
# ## Ising, one level, many levels
#
# The shipped model was learned from outlines that people drew on photographs. One level knows that contours
# are thin and seldom end. The coarse levels add that they are smooth.

# %%
ising = nx.Graph()
ising.add_node("x", states=2, shape=truth.shape, cost=noise.gaps(noisy)[..., None] * [0, 1] + [0, 0.5])
mg.add_factor(ising, mg.Grid(mg.Potts(0.5)), ["x"])
model = PatternModel.shipped("posterior")
posteriors = {
    "Ising": mg.marginals(ising, "loopy-bp")["x"][..., 1],
    "1 level": restore(noisy, noise, model=model.one_level()).image,
    "4 levels": restore(noisy, noise, model=model).image,
}
scores = {name: average_precision_score(truth.ravel(), p.ravel()) for name, p in posteriors.items()}
show({"noisy": noisy} | {f"{name}: precision {scores[name]:.2f}": p for name, p in posteriors.items()})

# %% [markdown]
# ## Learning
#
# The costs are learned by maximum likelihood: raise the cost of any pattern that the model draws more often
# than the data show it, until the counts agree. Here we learn a prior of rectangles, which knows nothing of
# horses.


# %%
def boxes():
    image = np.zeros((64, 64), bool)
    for top, left, height, width in rng.integers([2, 2, 10, 10], [35, 35, 27, 27], (3, 4)):
        image[top : top + height + 1, [left, left + width]] = True
        image[[top, top + height], left : left + width] = True
    return image


square = learn([boxes() for _ in range(32)], levels=2, noise=noise, steps=200)
seen = noise.corrupt(clean := boxes(), rng)
own, shipped = restore(seen, noise, model=square).image, restore(seen, noise).image
show({"truth": clean, "noisy": seen, "its own prior": own, "the shipped prior": shipped})

# %% [markdown]
# ## Completion
#
# Hide some pixels altogether, and their marginals are a *stochastic completion field*: all the ways in which
# the contours might go on, each as dark as it is likely.

# %%
unknown = np.zeros_like(truth)
unknown[30:52, 60:80] = unknown[28:50, 125:145] = unknown[105:122, 120:150] = True
field = complete(truth & ~unknown, unknown).image
show({"grey is unknown": np.where(unknown, 0.25, truth), "completed": field})

# %% [markdown]
# ## Exercises
#
# 1. How many of the 512 patterns does the horse's contour use? What share of its windows are blank?
# 2. Find the best single image with `best=True`. How many pixels are wrong?
# 3. What does the prior draw with no evidence at all? Compare one level and four with `dream`.
#
# ## Solutions

# %%
(counts,) = pattern_counts(truth, 1)
print(np.count_nonzero(counts), "patterns;", f"{counts[0] / counts.sum():.0%} of the windows are blank")
assert np.count_nonzero(counts) < 256

# %%
wrong = np.count_nonzero(restore(noisy, noise, best=True, sweeps=500).image != truth)
print(wrong, "wrong pixels, from", np.count_nonzero(noisy != truth))
assert wrong < 0.15 * np.count_nonzero(noisy != truth)

# %%
prior = PatternModel.shipped("prior")
show(
    {
        f"{len(own.costs)}-level prior": dream((192, 192), model=own, rng=0)[0]
        for own in (prior.one_level(), prior)
    }
)
