# %% [markdown]
# # 3. The append operator, and contour grouping
#
# We look for a mug by its parts, but half of its handle is hidden. A model of whole parts misses the handle,
# and a model of tiny parts finds them everywhere. Can one field use a whole part where it is visible, and a
# piece where it is not?
#
# Latecki, Lu, Sobel and Bai (2008) *append* a part's variable to those of its pieces. The result is one
# variable over pairs (member, label), with $p(i, x) = p(Y_i = x) / k$, so the members compete.

# %%
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from skimage import data

import msrf_graph as mg
from msrf_append import ShapeModel, append, collapse, group, split
from msrf_imaging.detections import draw_detections

whole, upper, lower = [0.3, 0.4, 0.3], [0.05, 0.9, 0.05], [0.4, 0.3, 0.3]  # each over three image segments
appended = append(whole, upper, lower)
names = [f"{part}\n{segment}" for part in ("whole", "upper", "lower") for segment in "ABC"]
plt.bar(names, appended, color=np.repeat(["C0", "C1", "C2"], 3))
plt.title("The piece that is sure of its segment wins")
plt.show()

# %% [markdown]
# ## A multiscale field beside a single-level one
#
# Give a node a `parent`, and `collapse` appends each tree into one node. With whole parts only, the handle
# settles for a stray segment, C. With its pieces, the visible half takes B.

# %%
mug = nx.Graph()
mug.add_node("body", states=list("ABC"), cost=[0.2, 4, 4])
mug.add_node("handle", states=list("ABC"), cost=[5, 3, 2.5])
mug.add_node("upper handle", states=list("ABC"), cost=[5, 0.5, 3], parent="handle")
mug.add_node("lower handle", states=list("ABC"), cost=[5, 4, 4], parent="handle")
for part in ("handle", "upper handle", "lower handle"):
    mug.add_edge("body", part, factor=mg.Table(5 * np.eye(3)))  # two parts do not share a segment

print(mg.most_probable(mg.submodel(mug, ["body", "handle"])))
print(mg.most_probable(collapse(mug)))

# %% [markdown]
# ## In a photograph
#
# `group` cuts a sketch into parts and pieces, proposes poses, and solves one such field for each. The colours
# name the part that each contour matched. It then bends the whole outline onto the edges, which mends most of
# what a single-level field misses: on our benchmark, the two differ by a point or two at most.

# %%
turn = np.linspace(0, 2 * np.pi, 60)
rim, saucer = np.c_[60 * np.cos(turn), 45 * np.sin(turn)], np.radians(np.linspace(-50, 230, 60))
bowl = np.c_[60 * np.cos(0.35 + turn * 0.39), 80 * np.sin(0.35 + turn * 0.39)]
strokes = [rim.round(6), bowl, np.c_[100 * np.cos(saucer), 50 + 80 * np.sin(saucer)]]

figure, panels = plt.subplots(1, 2, figsize=(12, 4.3), layout="constrained")
for axes, levels in zip(panels, (1, 2)):
    found = group(ShapeModel.from_strokes(strokes, levels), data.coffee(), min_score=0.1)
    draw_detections(axes, data.coffee(), found[:1])
    axes.set_title(["A single-level field", "Append nodes"][levels - 1])
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Show that `split` undoes `append`.
# 2. Show that `append` is not associative. What does each of three parts weigh, if two are appended first?
# 3. Let the whole handle be visible, at a cost of 0.1 on B. Which member wins now?
#
# ## Solutions

# %%
assert np.allclose(split(appended, [3, 3, 3]), [whole, upper, lower])

# %%
nested = append(append(whole, upper), lower)
assert np.allclose(nested.reshape(3, 3).sum(axis=1), [1 / 4, 1 / 4, 1 / 2])

# %%
mug.nodes["handle"]["cost"] = [5, 0.1, 2.5]
assert mg.most_probable(collapse(mug))["handle"] == ("handle", "B")
