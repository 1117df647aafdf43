# %% [markdown]
# # 13. The append operator, and contour grouping
#
# We look for a mug among the edges of a picture, part by part, but half of its handle is hidden. A model made
# of whole parts cannot find the handle. A model made of small pieces insists on finding the hidden piece too.
# Can one field use a whole part where it is visible, and a piece where it is not?
#
# **You need** lessons 1 and 2: costs, marginals, the most probable configuration, and what makes exact
# inference cheap.
#
# **You will learn**
#
# - how to pose the search for a shape as a random field;
# - how the *append* operator of Latecki, Lu, Sobel and Bai (2008) turns a part and its pieces into one
#   variable, in which they compete;
# - how a detector for photographs is built on it.
#
# ## Contour grouping as a random field
#
# An edge detector breaks a picture into *segments*, short curves of which most have nothing to do with our
# object. *Contour grouping* is the task of picking those that do. We have a drawing of the object, cut into
# *parts*, and each part is cut again into *pieces*. Here are a drawing and a scene, with the points of the
# plane written as complex numbers.

# %%
import itertools

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from skimage import data

import msrf_graph as mg
from msrf_append import ShapeModel, append, collapse, group
from msrf_imaging.detections import draw_detections


def arc(start, stop, count, width=2.0, height=2.0):
    """Points of an ellipse about 0, between two angles in degrees."""
    angles = np.radians(np.linspace(start, stop, count))
    return width * np.cos(angles) + 1j * height * np.sin(angles)


body = arc(180, 360, 12, width=3, height=7) - 3 + 3j
handle = arc(90, -90, 8)
drawing = {"body": body, "left side": body[:6], "right side": body[6:]}
drawing |= {"handle": handle, "upper handle": handle[:4], "lower handle": handle[4:]}
trees = {"body": ["body", "left side", "right side"], "handle": ["handle", "upper handle", "lower handle"]}

scene = {
    "A": arc(180, 360, 60, width=3, height=7) - 3 + 3j,  # the body
    "B": arc(90, 10, 30),  # what is seen of the handle
    "C": arc(90, -90, 40, width=1.3, height=2.3) + 3.5 - 1j,  # a stray curve, rather like a handle
    "D": arc(90, 10, 30) - 11 + 1j,  # another, just like its upper half
    "E": np.linspace(-10 - 4j, -7 - 1j, 30),
}
colours = dict(zip(drawing, ["navy", "C0", "C9", "darkred", "C1", "C6"]))


def draw_scene(ax, title):
    for label, segment in scene.items():
        ax.plot(segment.real, segment.imag, color="0.6", linewidth=2)
        ax.text(segment[0].real - 0.2, segment[0].imag + 0.4, label, ha="right")
    ax.set(title=title, aspect="equal", xlim=(-12.5, 6), ylim=(-5, 4.5), xticks=[], yticks=[])


figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), width_ratios=(2, 3), layout="constrained")
for name in ("left side", "right side", "upper handle", "lower handle"):
    left.plot(drawing[name].real, drawing[name].imag, "o-", color=colours[name], label=name)
left.set(title="The drawing", aspect="equal", xlim=(-7, 7), ylim=(-5, 4.5), xticks=[], yticks=[])
left.legend(loc="lower right", fontsize=8)
draw_scene(right, "The scene")
plt.show()

# %% [markdown]
# The mug is A and B. The drawing has two *trees*: the body with its two sides, and the handle with its two
# halves. We call a part or a piece a *member* of its tree.
#
# Give each member $i$ a variable $x_i$, whose $K = 5$ states are the segments. Its unary cost should say how
# well it fits. We shift the member by $t$, and measure the distance $d$ from each of its points to the
# segment. If the member is really there, $d$ is small, and has a density that falls as
# $e^{-d^2 / 2 \sigma^2}$. If the segment is clutter, all distances are about equally likely. Minus the
# logarithm of the ratio of these densities is $d^2 / 2 \sigma^2 - g$, with a constant $g$. We cap the first
# term, so that one stray point does bounded harm, add up the points, and take the best shift:
#
# $$
# c_i(x_i) = \min_t \sum_{\text{points of } i} \left[ \min\left(\frac{d^2}{2 \sigma^2}, 3\right) - g \right].
# $$
#
# With $g = 1$, a point that lies on the segment earns 1, and a point that finds nothing pays 2. Because each
# cost is measured against the same alternative, clutter, we can compare members of different sizes.

# %%
sigma, g = 0.15, 1.0


def fit(points, segment):
    """The least cost, and its shift. We try each shift that puts a point on the segment."""
    shifts = (segment[:, None] - points).ravel()
    d = np.abs((points + shifts[:, None])[..., None] - segment).min(axis=-1)  # (shifts, points)
    costs = (np.minimum(d**2 / (2 * sigma**2), 3) - g).sum(axis=1)
    return costs.min(), shifts[costs.argmin()]


def fit_all(segments):
    """For each member, its costs (K,) and its shifts (K,)."""
    fits = {i: np.array([fit(drawing[i], segment) for segment in segments.values()]) for i in drawing}
    return {i: fits[i][:, 0].real for i in fits}, {i: fits[i][:, 1] for i in fits}


c, t = fit_all(scene)
print(" " * 12, *(f"{label:>6}" for label in scene))
for i in drawing:
    print(f"{i:12}", *(f"{cost:6.1f}" for cost in c[i]))

# %% [markdown]
# The body fits A far better than anything else. The whole handle fits B badly, since four of its points find
# nothing there. The upper handle fits B and D equally well: a small piece is easily found by accident.
#
# What tells B from D is where they lie. Members of one object should need about the same shift, so between
# members $i$ and $j$ of different trees we put a spring, with a tolerance $\tau$:
#
# $$
# c_{ij}(x_i, x_j) = \frac{\lvert t_i(x_i) - t_j(x_j) \rvert^2}{2 \tau^2}.
# $$

# %%
tau = 2.0


def spring(t, i, j):
    return np.abs(t[i][:, None] - t[j]) ** 2 / (2 * tau**2)


def forest_of(c, t):
    forest = nx.Graph()
    for root, members in trees.items():
        for i in members:
            forest.add_node(i, states=list(scene), cost=c[i], parent=None if i == root else root)
    for i, j in itertools.product(*trees.values()):
        mg.add_factor(forest, mg.Table(spring(t, i, j)), [i, j])
    return forest


forest = forest_of(c, t)
wholes = mg.most_probable(mg.submodel(forest, list(trees)))
pieces = mg.most_probable(mg.submodel(forest, [i for i in drawing if i not in trees]))
print("Whole parts:", dict(wholes))
print("Pieces:     ", dict(pieces))

# %% [markdown]
# Neither level gets it right. With whole parts, the handle settles for the stray curve C. With pieces, the
# upper handle finds B, but the lower handle must choose something too, and takes a bit of the body. Putting
# all six variables in one field would not help, since every one of them would still have to choose.
#
# ## The append operator
#
# What we want to say is "the handle, *or* its upper half, *or* its lower half". So let one variable stand for
# the whole tree. Its states are pairs $(i, x)$: which member speaks for the tree, and which segment that
# member takes. With $k$ members it has $kK$ states, where $k$ separate variables have $K^k$ configurations.
#
# If member $i$ has the distribution $p_i$, the *appended* variable is defined to have
#
# $$
# p(i, x) = \frac{1}{k} \, p_i(x).
# $$
#
# In words: pick a member at random, and let it pick a segment. In an array, the $p_i$ lie end to end, which
# gives the operator its name.

# %%
members = trees["handle"]
Z = {i: np.exp(-c[i]).sum() for i in members}
p = [np.exp(-c[i]) / Z[i] for i in members]

appended = np.concatenate(p) / len(members)
assert np.allclose(appended, append(*p))
print("The share of each member:", appended.reshape(3, 5).sum(axis=1).round(3))

# %% [markdown]
# Each member holds a third, however badly it fits. That is because $p_i(x) = e^{-c_i(x)} / Z_i$ was
# normalised on its own, and $Z_i = \sum_x e^{-c_i(x)}$ is just the number that says whether member $i$ fits
# anywhere. For a fair contest we lay the *costs* end to end, and normalise once:
#
# $$
# p(i, x) = \frac{e^{-c_i(x)}}{\sum_j Z_j} = \frac{Z_i}{\sum_j Z_j} \, p_i(x).
# $$
#
# This is the same operator, with the share $1/k$ replaced by a share in proportion to $Z_i$.

# %%
weights = np.exp(-np.concatenate([c[i] for i in members]))
contest = weights / weights.sum()

figure, panels = plt.subplots(1, 2, figsize=(9, 3), sharey=True, layout="constrained")
for ax, shares, title in zip(panels, (appended, contest), ("Equal shares", "Shares by fit")):
    for place, i in enumerate(members):
        ax.bar(5 * place + np.arange(5), shares.reshape(3, 5)[place], color=colours[i], label=i)
    ax.set(title=title, xlabel="segment", xticks=range(15), xticklabels=list(scene) * 3)
panels[0].set_ylabel("probability")
panels[1].legend(fontsize=8)
plt.show()

# %% [markdown]
# On the left the whole handle keeps its third, and favours C only because it has nothing better. On the
# right it has lost nearly all of its share to the pieces. They are still torn between B, D and the bottom of
# A, because we have not yet used the springs.
#
# ## Collapsing a forest
#
# Append each tree, and the *multiscale* field, with variables at several levels, becomes an ordinary one with
# a variable for each tree. Two trees are joined if any of their members were. When one is in state $(i, x)$
# and the other in $(j, y)$, only members $i$ and $j$ count, so
#
# $$
# E\big((i, x), (j, y)\big) = c_i(x) + c_j(y) + c_{ij}(x, y).
# $$
#
# The table of the pair is thus a block matrix, with a block $c_{ij}$ for each pair of members. With two
# trees we can list all $15 \times 15$ energies. The library's `collapse` does the same for any graph whose
# nodes name a `parent`.

# %%
unary = {root: np.concatenate([c[i] for i in trees[root]]) for root in trees}
pair = np.block([[spring(t, i, j) for j in trees["handle"]] for i in trees["body"]])
E = unary["body"][:, None] + unary["handle"] + pair
ours = np.exp(-E).sum(axis=0) / np.exp(-E).sum()  # the handle's marginal

field = collapse(forest)
theirs = mg.marginals(field)["handle"]
best = mg.most_probable(field)
print(f"least energy: {E.min():.4f} by numpy, {best.energy:.4f} by the library")
print(f"p(upper handle on B): {ours[6]:.4f} by numpy, {theirs[6]:.4f} by the library")
print(dict(best))
assert np.isclose(E.min(), best.energy)
assert np.allclose(ours, theirs)
assert best["handle"] == ("upper handle", "B")

# %%
answers = {"Whole parts": wholes.items(), "Pieces": pieces.items(), "Appended": best.values()}
figure, panels = plt.subplots(1, 3, figsize=(10, 2.3), layout="constrained")
for ax, (title, chosen) in zip(panels, answers.items()):
    draw_scene(ax, title)
    for i, label in chosen:
        placed = drawing[i] + t[i][list(scene).index(label)]
        ax.plot(placed.real, placed.imag, "o", color=colours[i], markersize=4)
plt.show()

# %% [markdown]
# The dots are the chosen members, each shifted onto its segment. Only the appended field marks the mug and
# nothing else. It uses two levels at once: the whole body, which earns more than either side could, and half
# of the handle.
#
# The collapsed field is an ordinary one, so every backend of the earlier lessons can solve it. The paper uses
# relaxation labeling (lesson 4). If the trees are joined in a chain or a ring, the junction tree is exact and
# quick.
#
# ## Who speaks for the handle?
#
# Nobody tells the field how much is hidden. To see it decide, we uncover the handle little by little.

# %%
seen = np.linspace(0.4, 1, 13)
shares = []
for share in seen:
    uncovered = scene | {"B": arc(90, 90 - 180 * share, 40)}
    belief = mg.marginals(collapse(forest_of(*fit_all(uncovered))))["handle"]
    shares.append(belief.reshape(3, 5).sum(axis=1))

figure, ax = plt.subplots(figsize=(6.5, 3.2), layout="constrained")
for i, curve in zip(members, np.transpose(shares)):
    ax.plot(100 * seen, curve, "o-", color=colours[i], label=i)
ax.set(xlabel="visible part of the handle, from the top (%)", ylabel="probability of the member")
ax.legend()
plt.show()

# %% [markdown]
# The upper half speaks for the tree until nearly all of the handle is in view. We can predict the change. If
# $v$ of the lower half's four points are visible, they add $-v + 2(4 - v)$ to the cost of the whole handle.
# That is negative, so that the whole beats its upper half, from $v = 3$ on: when the seventh of the eight
# points comes into view, at about 85%.
#
# ## In a photograph
#
# `group` is a detector built on such a field. It cuts a drawing into pieces, and finds the edges of a
# photograph. As the object may be anywhere and of any size, it proposes many *poses*, and solves one
# collapsed field for each. There every piece has an append node of its own (exercise 4 shows why), in which
# it competes with the larger parts that hold it, and with "nothing" (exercise 3). `group` then bends the
# drawing onto the winning edges, and scores the fit. Our drawing is three arcs: the rim of a cup, its bowl
# and its saucer.

# %%
strokes = [arc(0, 360, 60, 60, 45).round(6), arc(20, 160, 60, 60, 80), arc(-50, 230, 60, 100, 80) + 50j]
cup = ShapeModel.from_strokes([np.c_[stroke.real, stroke.imag] for stroke in strokes], levels=2)
photograph = data.coffee()
found = group(cup, photograph, min_score=0)[0]
print(cup)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), width_ratios=(2, 3), layout="constrained")
for piece in cup.pieces:
    left.plot(*cup.points(piece).T, marker="o", markevery=[0], markersize=4)
left.set(title="The pieces, with a dot at each cut", aspect="equal", xticks=[], yticks=[])
left.invert_yaxis()
draw_detections(right, photograph, [found])
right.set_title("The best detection")
plt.show()

x0, y0, x1, y1 = found.box
assert x0 < 290 < x1 and y0 < 200 < y1  # the middle of the cup

# %% [markdown]
# The coloured curves on the right are edges of the photograph, numbered by the parts that they follow. One
# rough drawing was enough, with no training pictures. How much the append nodes add to such a detector,
# beside a field of one level, is a matter for measurement: the manual's page of benchmarks has the figures.
#
# ## Summary
#
# - In contour grouping the variables are the parts of a drawing, and their states are segments of the image.
#   Unary costs measure fit, and pair costs measure layout.
# - Large parts are distinctive but are often partly hidden. Small pieces survive, but fit by accident.
# - Appending a part and its pieces gives one variable over pairs (member, segment). The members compete, so
#   their costs must be on one scale, such as a log ratio against clutter.
# - `collapse` appends every tree of a forest, and the result is an ordinary field for any backend.
#
# ## Exercises
#
# 1. **Check.** On paper, append $(0.2, 0.8)$ and $(0.5, 0.25, 0.25)$. How would you get them back? Compare
#    with `append` and `split`.
# 2. **Check.** Is the operator associative? Find the share of each of three members if the first two are
#    appended first.
# 3. **Build.** If the handle is wholly hidden, its tree must still choose a segment. Take a handle with costs
#    $(4, 3)$ on two segments, and an upper half with $(2, 1.5)$. Add a member "nothing", with one state. What
#    should it cost, and how likely is it?
# 4. **Think.** A twig crosses the handle, so that its two halves are two different segments, B and C. What
#    does the most probable state report? What do the marginals report?
# 5. **Think.** Cut a part in two, and each piece in two again, down to $L$ levels. How many states has the
#    appended variable? If every member fits every segment at a cost of 0, which level is likeliest, and how
#    could you make all levels equally likely?
