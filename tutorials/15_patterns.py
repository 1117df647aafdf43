# %% [markdown]
# # 15. Fields of patterns
#
# A thin contour has had a fifth of all its image's pixels flipped. There are now far more specks of noise
# than pixels of contour, and yet you can still make out the shape. What must a prior know to do the same?
#
# **You need** lesson 4 (Gibbs sampling and Metropolis-Hastings), lesson 5 (denoising with array nodes) and
# lesson 7 (the forward pass, and the gradient of the likelihood).
#
# **You will learn**
#
# - why pair factors cannot describe thin curves;
# - the *field of patterns* of Felzenszwalb and Oberlin (2014), which can;
# - how to sample it by redrawing whole bands of the image;
# - how its costs are learned.
#
# ## The problem
#
# The true image $x$ is binary, with $x_i = 1$ on the contour. We see $y$, in which each pixel was flipped
# with probability $\rho = 0.2$. As in lesson 5, Bayes' rule makes the energy of the posterior a sum of the
# prior's energy and the unary costs $c_i(x_i) = -\ln p(y_i \mid x_i)$. Disagreeing with the picture thus
# costs $\ln((1 - \rho) / \rho) = 1.39$ more than agreeing with it.

# %%
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from skimage import data, draw, morphology, segmentation
from sklearn.metrics import average_precision_score

import msrf_graph as mg
from msrf_patterns import Flip, PatternModel, Patterns, complete, learn, pyramid, restore


def show(images, height=3.2):
    _, panels = plt.subplots(1, len(images), figsize=(10, height), layout="compressed")
    for ax, (title, image) in zip(panels, images.items()):
        ax.imshow(image, cmap="gray_r", vmin=0, vmax=1)
        ax.set(title=title, xticks=[], yticks=[])
    plt.show()


def field_of(factor, shape, cost=(0.0, 0.0)):
    graph = nx.Graph()
    graph.add_node("x", states=2, shape=shape, cost=cost)
    mg.add_factor(graph, factor, ["x"])
    return graph


rng = np.random.default_rng(0)
truth = morphology.thin(segmentation.find_boundaries(~data.horse()[::2, ::2], mode="inner"))
noise = Flip(0.2)
noisy = noise.corrupt(truth, rng)

unary = -np.log(np.where(noisy[..., None] == [0, 1], 0.8, 0.2))
ising = field_of(mg.Grid(mg.Potts(0.5)), truth.shape, unary + np.array([0, 0.5]))
by_ising = mg.marginals(ising, "loopy-bp")["x"][..., 1]
show({"The truth": truth, "What we see": noisy, "Marginals under an Ising prior": by_ising})

# %% [markdown]
# The Ising prior charges $J = 0.5$ for each pair of unlike neighbours, and here also $h = 0.5$ for each pixel
# that is on. It has faded the specks and the horse alike. The trouble is not our choice of $J$ and $h$. The
# energy is $J$ times the length of the border plus $h$ times the area, and the prior knows nothing else. A
# thin line is all border. A diagonal one has no two pixels side by side, and so costs exactly what the same
# number of scattered specks do.
#
# ## A cost for every pattern
#
# To tell a line from specks, a factor has to see more. Centre a $3 \times 3$ window on every pixel, with
# zeros beyond the image. A window shows one of $2^9 = 512$ *patterns*, which we number by reading its pixels
# as bits: the pixel in row $r$ and column $c$ is worth $2^{3r + c}$. Each pattern $k$ gets a cost $\theta_k$
# of its own. So the model can make "a line passes through" cheap, and "a line ends here" or "a speck" dear.
#
# A window sees only three pixels of a curve, and cannot tell a smooth one from one that meanders. Larger
# windows would have too many patterns: $2^{25}$ for $5 \times 5$. Instead we shrink the image. Level 0 of the
# *pyramid* is $x$, and a pixel of the next level is on if any of the $2 \times 2$ pixels below it is. This OR
# keeps a thin curve connected, where an average would fade it.


# %%
def coarser(x):
    x = np.pad(x, [(0, x.shape[0] % 2), (0, x.shape[1] % 2)])  # to even sides
    return x[::2, ::2] | x[::2, 1::2] | x[1::2, ::2] | x[1::2, 1::2]


def patterns(x):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1), (3, 3))
    return (windows * 2 ** np.arange(9).reshape(3, 3)).sum(axis=(-2, -1))


show({f"level {level}": image for level, image in enumerate(pyramid(truth, 4))}, height=2.5)

# %% [markdown]
# At level 3 a window covers $24 \times 24$ of the original pixels. Give each level $\ell$ its own costs, and
# let $\phi_{\ell k}(x)$ count the windows of that level that show pattern $k$. The energy of the prior is
#
# $$
# E(x) = \sum_\ell \sum_{k=0}^{511} \theta_{\ell k} \, \phi_{\ell k}(x) = \theta \cdot \phi(x).
# $$
#
# The coarse pixels are functions of $x$, and so add nothing to sum over. The library's factor is `Patterns`.
# It comes with costs that were learned from the outlines that people drew on photographs, with one level and
# with four. Let us check our energy against it, and ask it about three images with equally many pixels on.


# %%
def phi(x, levels):
    counts = []
    for _ in range(levels):
        counts.append(np.bincount(patterns(x).ravel(), minlength=512))
        x = coarser(x)
    return np.array(counts)


def energy(x, theta):
    return np.sum(theta * phi(x, len(theta)))


prior = PatternModel.shipped("prior")
ours = energy(truth, prior.costs)
theirs = mg.energy(field_of(Patterns(prior.costs), truth.shape), {"x": truth})
print(f"the horse's energy: {ours:.2f} by numpy, {theirs:.2f} by the library")
assert np.isclose(ours, theirs)

blank, ring, ringlets, specks = np.zeros((4, 64, 64), bool)
ring[draw.circle_perimeter(32, 32, 22)] = True
for row, column in [(12, 14), (20, 47), (44, 18), (50, 45)]:
    ringlets[draw.circle_perimeter(row, column, 5)] = True
ringlets[draw.circle_perimeter(32, 32, 2)] = True
specks.flat[rng.choice(specks.size, ring.sum(), replace=False)] = True

titled = {}
for x in (ring, ringlets, specks):
    one, four = (energy(x, own.costs) - energy(blank, own.costs) for own in (prior.one_level(), prior))
    titled[f"{x.sum()} pixels\n1 level: {one:.0f}, 4 levels: {four:.0f}"] = x
show(titled, height=3.8)

# %% [markdown]
# The titles give each energy above that of a blank image. Both models find the specks far less likely than
# the curves. But one level can hardly tell a large ring from five small ones, since their windows look much
# the same. Four levels prefer the large ring, which is still a thin curve when the small ones are blobs.
#
# ## Sampling by bands
#
# Inference is another matter. The windows overlap in every direction, so the tree-width grows with the side
# of the image, and we turn to sampling. But Gibbs sampling changes one pixel at a time, and a good model of
# contours makes that hard. Let us move a line down by one row, pixel by pixel, and watch the energy.

# %%
x = np.zeros((9, 12), bool)
x[4] = True
theta = prior.one_level().costs
path = [energy(x, theta)]
for column in range(12):
    for row in (5, 4):  # turn the new pixel on, and then the old one off
        x[row, column] ^= True
        path.append(energy(x, theta))

figure, ax = plt.subplots(figsize=(6.5, 2.8), layout="constrained")
ax.plot(np.array(path) - path[0], "o-")
ax.set(xlabel="pixels changed", ylabel="energy above the start")
plt.show()

# %% [markdown]
# The first and the last image are equally good, but this way between them crosses a barrier at every column.
# A barrier of height $B$ takes about $e^B$ tries, which is thousands or millions here, and the step in the
# line is then as likely to go back as to go on. The cure is to redraw many pixels at once.
#
# Take a model of one level, and a *band* of three whole rows, with all other pixels fixed. Write $v_j$ for
# the band's column $j$, which has 8 values. A window touches only three neighbouring columns, so the band's
# energy is a sum of terms $c_j(v_{j-1}, v_j, v_{j+1})$. That is a chain, if we take a *pair* of columns as
# its state, and the forward pass of lesson 7 applies:
#
# $$
# \alpha_{j+1}(v_j, v_{j+1}) = \sum_{v_{j-1}} \alpha_j(v_{j-1}, v_j) \, e^{-c_j(v_{j-1}, v_j, v_{j+1})}.
# $$
#
# Here $\alpha_j$ is the total weight of the windows to the left of column $j$, given the pair of columns.
# Each step takes $8^3 = 512$ products. Going backwards then draws the whole band exactly (exercise 3). To
# check the recursion, we take an image that is only three rows high, and so is one band, and compute $\ln Z$.

# %%
width = 5
c = np.zeros((8, 8, 8))
for columns in np.ndindex(8, 8, 8):
    pixels = np.array(columns) >> np.arange(3)[:, None] & 1  # bit r of a column is its row r
    c[columns] = theta[0, patterns(pixels)[:, 1]].sum()  # the three windows on the middle column

alpha = np.zeros((8, 8))
alpha[0] = 1  # the column to the left of the image is blank
for _ in range(width):
    alpha = np.einsum("ab,abc->bc", alpha, np.exp(-c))
ours = np.log(alpha[:, 0].sum())  # and so is the one to the right

theirs = mg.log_partition(field_of(Patterns(theta), (3, width)), "junction-tree")
print(f"ln Z: {ours:.6f} by the forward pass, {theirs:.6f} by the library")
assert np.isclose(ours, theirs)

# %% [markdown]
# With more levels a band is no such chain, since a coarse window spans many columns. So we let a one-level
# model, with energy $E_1$, *propose* a band $x'$, and correct it by Metropolis-Hastings. The proposal's
# probability is in proportion to $e^{-E_1(x')}$, whatever the band held before. The rule of lesson 4
# accepts with probability
#
# $$
# \min\left(1, \frac{e^{-E(x')} \, e^{-E_1(x)}}{e^{-E(x)} \, e^{-E_1(x')}}\right)
# = \min\left(1, e^{R(x) - R(x')}\right), \qquad R = E - E_1.
# $$
#
# Only what the one-level model gets *wrong* is judged, so a good proposal is seldom refused. `Patterns`
# offers such moves, along rows and along columns, to the Gibbs backend.
#
# ## Restoring the horse
#
# `restore` builds the posterior, runs the chains and returns each pixel's marginal. We score it by *average
# precision*: list the pixels from the likeliest down, and at each true contour pixel note what share of the
# list so far is true. The mean of those shares is 1 for a perfect answer, and about 0.03 for a random one.

# %%
model = PatternModel.shipped("posterior")
posteriors = {
    "Ising": by_ising,
    "1 level": restore(noisy, noise, model=model.one_level(), sweeps=300).image,
    "4 levels": restore(noisy, noise, model=model.without_context(), sweeps=300).image,
}
scores = {name: average_precision_score(truth.ravel(), p.ravel()) for name, p in posteriors.items()}
show({f"{name}: average precision {scores[name]:.2f}": p for name, p in posteriors.items()})
assert min(scores["1 level"], scores["4 levels"]) > 2 * scores["Ising"]

# %% [markdown]
# Both fields of patterns bring back most of the horse, which they never saw in training. Grey is where they
# are unsure. The step from pairs to patterns is much the larger one. The coarse levels add less, and one
# picture cannot measure it: the manual's page of benchmarks compares the two on many. We used short runs
# here; the default is longer, and gives smoother marginals.
#
# So far a pixel's unary cost has depended on that pixel alone. But $y$ is known, so, as in the conditional
# random fields of lesson 7, a unary cost may be *any* function of $y$, and inference is no harder. The
# shipped model has a small neural network that looks far around each pixel, and adds what it sees to the
# pixel's cost. We switched that *context* off above. `restore` uses it, with one level of patterns.

# %%
in_context = restore(noisy, noise, sweeps=300).image
score = average_precision_score(truth.ravel(), in_context.ravel())
show({"The truth": truth, f"With the context: average precision {score:.2f}": in_context}, height=4.4)
assert score > scores["4 levels"]

# %% [markdown]
# ## Learning the costs
#
# Nobody could set 2,048 costs by hand. But the energy is $\theta \cdot \phi$, so lesson 7 gives the gradient
# of the log-likelihood of a training image $x$:
#
# $$
# \frac{\partial \ln p(x)}{\partial \theta_{\ell k}}
# = \mathbb{E}_{x' \sim p} \big[ \phi_{\ell k}(x') \big] - \phi_{\ell k}(x).
# $$
#
# In words: raise the cost of any pattern that the model draws more often than the data show it, and lower
# the others, until the counts agree. The expectation is out of reach, so we put in its place the counts of a
# few chains. They are *persistent*: they are not restarted, but take a sweep or so after each small change in
# $\theta$. Patterns that are rotations or mirror images of each other share one cost, which leaves 102 a
# level. If we know the noise, the chains can sample $p(x \mid y)$ for noisy copies $y$ of the training
# images, and so learn just what restoration needs.
#
# Let us learn a prior for rectangles.


# %%
def boxes():
    image = np.zeros((40, 40), bool)
    for top, left, height, width in rng.integers([2, 2, 8, 8], [20, 20, 19, 19], (2, 4)):
        image[top : top + height + 1, [left, left + width]] = True
        image[[top, top + height], left : left + width] = True
    return image


square = learn([boxes() for _ in range(12)], levels=2, noise=noise, steps=100)
clean = np.block([[boxes(), boxes()], [boxes(), boxes()]])
seen = noise.corrupt(clean, rng)
own = restore(seen, noise, model=square, sweeps=200).image
general = restore(seen, noise, sweeps=200).image
show({"A new image": clean, "What we see": seen, "Prior of rectangles": own, "Prior of contours": general})
own_score, general_score = (average_precision_score(clean.ravel(), p.ravel()) for p in (own, general))
print(f"average precision: {own_score:.2f} with its own prior, {general_score:.2f} with the general one")
assert own_score > general_score

# %% [markdown]
# Twelve small examples were enough to learn straight sides and square corners: even this prior's mistakes
# run along rows and columns. The prior of natural contours expects neither, and its doubts are curves.
#
# ## Completing a contour
#
# The same prior answers other questions. Suppose that some pixels are unknown, and the rest are certain. The
# marginals of the unknown ones show all the ways in which the contours might go on, each as dark as it is
# likely. This is called a *stochastic completion field*.

# %%
unknown = np.zeros_like(truth)
unknown[30:52, 60:80] = unknown[28:50, 125:145] = unknown[105:122, 120:150] = True
completed = complete(truth & ~unknown, unknown, sweeps=200).image
show({"Grey is unknown": np.where(unknown, 0.25, truth), "Completed": completed}, height=4.4)

# %% [markdown]
# Each curve is sharp where it enters a gap, and spreads towards the middle, where we know least. No rule
# says that contours must go on. It follows from the high cost that was learned for the patterns of an end.
#
# ## Summary
#
# - An Ising prior knows only border and area, and so cannot favour thin curves.
# - A field of patterns has a cost for each $3 \times 3$ pattern, at each level of an OR pyramid. Its energy
#   is linear in the patterns' counts.
# - Single pixels mix slowly. A band of a one-level model is a chain, and can be drawn exactly. It also serves
#   as a proposal for a model of many levels.
# - Learning matches the counts of persistent chains with those of the data.
#
# ## Exercises
#
# 1. **Check.** On paper, find the numbers of three patterns: a lone pixel in the centre, and a horizontal and
#    a vertical line through it. Then count the patterns that differ by more than a rotation or a mirror.
# 2. **Build.** Write the Ising prior as a field of patterns with one level, and check its energy on an image
#    whose outermost pixels are off.
# 3. **Build.** Add the backward pass, which draws a band. Compare the frequencies of your draws with the
#    library's exact marginals, on three rows of 5 pixels with random pattern costs.
# 4. **Think.** At most how many windows change when one pixel is flipped, with four levels? When are they
#    far fewer?
# 5. **Think.** Move a shape one pixel to the right, well away from the image's edge. Does its energy change
#    with one level? With four? Which shifts never change it, and what does that mean for restoration?
