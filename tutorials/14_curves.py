# %% [markdown]
# # 4. Curves
#
# What is a good probability distribution over outlines that look like a horse? A Markov chain of points is
# the obvious answer. It gets every small piece right, and the horse wrong: small errors add up along the
# curve.

# %%
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from skimage import data

import msrf_graph as mg
from msrf_curve import MultiscaleCurve, ShapeClassifier, deform, distances, match, read_outline, triangles
from msrf_curve.deformation import draw_deformations

horse = read_outline(data.horse())
rows = [deform(horse, 100, model=model, rng=0) for model in ("markov-1", "markov-2", "multiscale")]
draw_deformations(plt.figure(figsize=(10, 6), layout="constrained"), rows, 4)
plt.show()

# %% [markdown]
# All three rows change the curve equally at the finest scale. The first-order chain fails to close, and the
# second-order chain, which knows only turning angles, falls apart.
#
# ## Tree-width 2
#
# Felzenszwalb and Schwartz (2007) split the curve at its midpoint, again and again, and put a factor on
# each triangle (start, middle, end). Large triangles hold the overall shape. And the finest midpoints can
# be eliminated first, each with only two neighbours, so exact inference costs $n K^3$ for $K$ candidates a
# point.

# %%
points = horse.sampled(32)
plt.plot(horse.line.real, horse.line.imag, color="0.8")
for corners in triangles(32, closed=True):
    colour = plt.cm.viridis(np.log2(corners[2] - corners[0]) / 4.5)
    plt.fill(points[corners % 32].real, points[corners % 32].imag, fill=False, edgecolor=colour)
plt.gca().set(aspect="equal", ylim=(330, 0), title="The triangles, by scale")
plt.show()

template = np.c_[points.real, points.imag]
clutter = np.random.default_rng(0).uniform(0, 400, (40, 2))
graph = nx.Graph()
graph.add_nodes_from(range(32), states=72)
hidden = 0.7 * template @ [[0.8, 0.6], [-0.6, 0.8]] + 100
mg.add_factor(graph, MultiscaleCurve(template, np.r_[hidden, clutter], closed=True), range(32))
print(mg.plan(graph))
print("The turned horse, among stray points:", list(mg.most_probable(graph).values()))

# %% [markdown]
# ## Matching and classifying
#
# To match two outlines, take the second's points as the candidates, in order. To classify, learn how the
# shapes of the triangles vary within each class.

# %%
match(horse, rows[2].curves[0] * [-1, 1]).draw()
plt.show()

rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 400)


def leaf(lobes):
    radii = 1 + rng.uniform(0.1, 0.25) * np.cos(lobes * angles) + 0.1 * np.cos(2 * angles + rng.uniform(0, 6))
    return deform(radii * np.exp(1j * angles), 1, amount=0.05, rng=rng).curves[0]


labels = [3, 4, 5] * 5
classifier = ShapeClassifier().fit([leaf(lobes) for lobes in labels], labels)
figure, panels = plt.subplots(1, 6, figsize=(11, 2.3), layout="constrained")
for axes, lobes in zip(panels, labels):
    posterior = classifier.predict_proba([shape := leaf(lobes)])[0]
    axes.fill(*shape.T, color="C2")
    axes.set(aspect="equal", title=f"{classifier.classes_[posterior.argmax()]} lobes: {posterior.max():.2f}")
    axes.set_axis_off()
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. How does each model's drift change when the curve has four times as many points?
# 2. Add a factor between points 4 and 20. What happens to the tree-width?
# 3. Classify by the nearest neighbour under `distances`.
#
# ## Solutions

# %%
for model in ("markov-2", "multiscale"):
    coarse, fine = (deform(horse, 100, model=model, amount=0.02, points=n, rng=0).drift for n in (64, 256))
    print(f"{model}: {coarse:.3f} becomes {fine:.3f}")
    assert (fine > coarse) == (model == "markov-2")

# %%
graph.add_edge(4, 20, factor=mg.Potts(1.0))
assert mg.plan(graph).treewidth == 3

# %%
matrix = distances([leaf(lobes) for lobes in labels])
assert np.mean(np.take(labels, matrix.argsort(axis=1)[:, 1]) == labels) > 0.9
