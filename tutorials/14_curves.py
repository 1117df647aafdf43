# %% [markdown]
# # 14. Curves
#
# What is a good probability distribution over the outlines that look like a horse? It should allow a leg to
# swing and a neck to stretch, and ignore where the horse is, how large it is and how it is turned. We should
# also be able to *compute* with it: to find the best horse among a cloud of points, exactly.
#
# **You need** lessons 1 and 2, above all variable elimination and tree-width. You also need complex numbers:
# multiplying by $a$ turns the plane by the angle of $a$, and scales it by $\lvert a \rvert$.
#
# **You will learn**
#
# - why a Markov chain of points is a poor model of a shape;
# - how to measure the shape of a triangle;
# - how Felzenszwalb and Schwartz (2007) describe a curve by a tree of triangles;
# - the dynamic program that finds the best such curve.
#
# ## A chain drifts
#
# Write a curve as points $q_0, \dots, q_n$ of the complex plane, with steps $u_j = q_j - q_{j-1}$. The curve
# that we want others to resemble is the *template*. The obvious model is a chain: copy the template step by
# step, with a small error $\epsilon_j$ each time.
#
# A *first-order* chain multiplies each step by $e^{\epsilon_j}$. The real part of $\epsilon_j$ stretches the
# step, and the imaginary part turns it. But this model knows which way each step points, so it would reject a
# horse that is turned. To ignore rotation and size, a chain may know only the ratio $u_j / u_{j-1}$ of each
# step to the last. That involves three points, and gives a *second-order* chain. An error in one ratio is
# then handed on to all later steps:
#
# $$
# u_j' = u_j \, e^{\epsilon_1 + \dots + \epsilon_j}.
# $$
#
# How far does the end of the curve move? Take a straight template of length 1, so that $u_j = 1/n$, and small
# independent errors with mean 0 and mean square $\sigma^2$. Since $e^\epsilon \approx 1 + \epsilon$, the
# error $\epsilon_j$ moves each of the last $n - j + 1$ steps by $\epsilon_j / n$. Mean squares of independent
# errors add, so
#
# $$
# \mathbb{E} \, \lvert q_n' - q_n \rvert^2 \approx \sigma^2 \sum_{j=1}^n \left(\frac{n - j + 1}{n}\right)^2
# \approx \frac{n \sigma^2}{3}.
# $$
#
# The more finely we describe the curve, the further it strays. Let us check that.

# %%
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from skimage import data

import msrf_graph as mg
from msrf_curve import MultiscaleCurve, deform, match, read_outline, triangles

rng = np.random.default_rng(0)


def noise(*shape):
    """Complex, with a mean square of 1."""
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)


sigma = 0.01
for n in (32, 128, 512):
    ends = np.exp(np.cumsum(sigma * noise(1000, n), axis=1)).sum(axis=1) / n
    simulated = np.sqrt(np.mean(np.abs(ends - 1) ** 2))
    predicted = sigma * np.sqrt(n / 3)
    print(f"{n:3} steps: the end moves by {simulated:.3f}, and we predicted {predicted:.3f}")
    assert np.isclose(simulated, predicted, rtol=0.1)

# %% [markdown]
# On a real outline the effect is plain. `deform` draws from both chains, and from the model that this lesson
# builds. It scales the errors so that three points in a row are bent equally in all three.

# %%
horse = read_outline(data.horse())
figure, grid = plt.subplots(3, 4, figsize=(9, 5.6), sharex=True, sharey=True, layout="constrained")
for row, model in zip(grid, ("markov-1", "markov-2", "multiscale")):
    drawn = deform(horse, 100, model=model, rng=0)
    for ax, curve in zip(row, drawn.curves):
        ax.fill(*drawn.template.T, color="0.88")
        ax.plot(*curve.T, linewidth=1.2)
        ax.set(aspect="equal", xticks=[], yticks=[], frame_on=False)
    row[0].set_ylabel(f"{model}\ndrift {drawn.drift:.2f}")
grid[0, 0].invert_yaxis()
plt.show()

# %% [markdown]
# The *drift* is the distance of the whole curve from the grey template, as a share of its size. The
# first-order chain keeps the horse, thanks to its fixed compass, but fails to close. The second-order chain
# gets every small piece right, and the horse wrong. We could lower $\sigma$, but then the small pieces could
# hardly vary. What a chain lacks is any factor that speaks of points far apart. The last row has such
# factors, and they are all triangles.
#
# ## The shape of a triangle
#
# Two points have no shape: a shift, a turn and a change of size take any pair to any other. Three points are
# the fewest that have one. Call them the start $q_s$, the middle $q_m$ and the end $q_e$, and move the plane
# so that the start is at $-1/2$ and the end at $1/2$. The middle then lands at
#
# $$
# z = \frac{q_m - (q_s + q_e) / 2}{q_e - q_s},
# $$
#
# which is the triangle's *Bookstein coordinate*. Replace each $q$ by $aq + b$: the differences lose $b$, and
# the ratio loses $a$. So $z$ holds the shape, and nothing else.
#
# To compare $z$ with the template's coordinate $w$ we might use $\lvert z - w \rvert^2$. But that explodes
# when the start and the end come close, and it depends on which corner we call the middle. A fairer measure
# is the squared *Procrustes distance*: centre both triangles, scale the template's to a sum of squares of 1,
# turn and scale the other to fit it as well as possible, and take the sum of squares that is left.
#
# That is a least-squares fit of one vector by a multiple of another, and it leaves $1 - \cos^2$ of the angle
# between them. The centred corners of $(-1/2, z, 1/2)$ have the sum of squares
# $\frac{2}{3} (\frac{3}{4} + \lvert z \rvert^2)$, and their inner product with those of the template is
# $\frac{2}{3} (\frac{3}{4} + z \bar{w})$. Therefore
#
# $$
# d(z, w) = 1 - \frac{\lvert \frac{3}{4} + z \bar{w} \rvert^2}
# {(\frac{3}{4} + \lvert z \rvert^2)(\frac{3}{4} + \lvert w \rvert^2)}
# = \frac{\frac{3}{4} \lvert z - w \rvert^2}
# {(\frac{3}{4} + \lvert z \rvert^2)(\frac{3}{4} + \lvert w \rvert^2)}.
# $$
#
# It lies between 0 and 1, and for $z$ near $w$ it is nearly proportional to $\lvert z - w \rvert^2$. In the
# code we write $z$ as a height over a base, and multiply through by the base, so that the base may be 0.


# %%
def bookstein(s, m, e):
    return (m - (s + e) / 2) / (e - s)


def distance(s, m, e, w):
    """d(z, w) for the triangle (s, m, e). Three coincident points have no shape, and get 1."""
    height = m - (s + e) / 2
    base = e - s
    above = 0.75 * np.abs(height - w * base) ** 2
    below = (0.75 * np.abs(base) ** 2 + np.abs(height) ** 2) * (0.75 + np.abs(w) ** 2)
    return np.divide(above, below, out=np.ones_like(above), where=below > 0)


one, other = noise(2, 3)
a, b = one - one.mean(), other - other.mean()
left_over = np.linalg.lstsq(a[:, None], b / np.linalg.norm(b))[1][0]
by_formula = distance(*one, bookstein(*other))
print(f"by least squares {left_over:.6f}, by the formula {by_formula:.6f}")
assert np.isclose(left_over, by_formula)

# %% [markdown]
# ## A tree of triangles
#
# Take a stretch of the curve from point $s$ to point $e$, and split it at $m = \lfloor (s + e) / 2 \rfloor$.
# That gives one triangle $(s, m, e)$ and two shorter stretches, which we split in turn. A closed curve of $n$
# points starts as two stretches, from 0 to $n/2$ and from there to $n$, which is point 0 again.

# %%
n = 32
template = horse.sampled(n)
corners = triangles(n, closed=True)

figure, panels = plt.subplots(1, 4, figsize=(10, 2.5), layout="constrained")
for ax, span in zip(panels, (16, 8, 4, 2)):
    ax.fill(horse.line.real, horse.line.imag, color="0.88")
    for triangle in corners[corners[:, 2] - corners[:, 0] == span]:
        ax.fill(template[triangle % n].real, template[triangle % n].imag, alpha=0.6, edgecolor="black")
    ax.set(title=f"{n // span} triangles of {span} steps", aspect="equal", ylim=(330, 0))
    ax.set_axis_off()
plt.show()

# %% [markdown]
# Each triangle stands on a side of a larger one. The large ones hold the overall form, and the small ones the
# details. Given its first two points, the curve can be rebuilt from the triangles' coordinates, top down, by
# $q_m = (q_s + q_e)/2 + z \, (q_e - q_s)$. To draw a random horse, add noise to each $z$ on the way: that was
# the last row of the first picture. A point now inherits errors from at most $\log_2 n$ triangles, and not
# from up to $n$ steps, and an error in a small triangle moves nothing outside its stretch.
#
# To make this a discrete field, suppose that we have $K$ *candidate* points $y_0, \dots, y_{K-1}$, such as
# points on the edges of an image. The variable $x_i$ says which candidate plays point $i$ of the template.
# Each triangle is a factor on three variables, which compares the shape $z$ of their candidates with the
# template's:
#
# $$
# E(x) = \sum_{(s, m, e)} c_{sme}(x_s, x_m, x_e), \qquad
# c_{sme} = \lambda \, \ell_{se} \min\big(d(z, w_{sme}), d_{\max}\big).
# $$
#
# Here $\lambda$ is the *stiffness*, and $\ell_{se}$ is the share of the template's length that the stretch
# covers, so that each level of the tree has the same total weight. The cap $d_{\max}$ limits the harm that a
# missing part can do.
#
# Our candidates are the points of a horse that is turned, shrunk and shaken, among 40 stray points.

# %%
hidden = (template - template.mean()) * 0.8 * np.exp(-0.7j) + 2 * noise(n)
stray = rng.uniform(-150, 150, 40) + 1j * rng.uniform(-150, 150, 40)
y = rng.permutation(np.concatenate([hidden, stray]))
K = len(y)

stiffness, cap = 100.0, 0.25
steps = np.abs(np.roll(template, -1) - template)


def triangle_costs(s, m, e):
    """(K, K, K), with an axis for each of x_s, x_m and x_e."""
    w = bookstein(template[s], template[m], template[e % n])
    d = distance(y[:, None, None], y[:, None], y, w)
    return stiffness * steps[s:e].sum() / steps.sum() * np.minimum(d, cap)


# %% [markdown]
# ## The best curve, exactly
#
# There are $72^{32}$ configurations, and the graph is full of loops. But look at the middle of a smallest
# triangle. It is in no other triangle, so we can eliminate it (lesson 2), which leaves a table on the two
# ends. They were already neighbours, so no edge is filled in. After all the smallest triangles, the same is
# true of the next level, and so on to the top. No table ever has more than three variables: the tree-width
# is 2. The library finds such an order by itself. Here is its junction tree for an open curve of 9 points.

# %%
small = nx.Graph()
small.add_nodes_from(range(9), states=4)
for triangle in triangles(9).tolist():
    mg.add_factor(small, mg.Table(rng.random((4, 4, 4))), triangle)
mg.draw_junction_tree(small)
plt.show()

# %% [markdown]
# The cliques are the triangles, and the separators are the sides that they share.
#
# Let us write the elimination out. Let $V_{se}(x_s, x_e)$ be the least total cost of the triangles within the
# stretch from $s$ to $e$, given its ends. A single step has no triangle, so its $V$ is 0. For a longer
# stretch, once we fix the middle, the two halves have nothing more to do with each other:
#
# $$
# V_{se}(x_s, x_e) = \min_{x_m} \big[ c_{sme}(x_s, x_m, x_e) + V_{sm}(x_s, x_m) + V_{me}(x_m, x_e) \big].
# $$
#
# The least energy of a closed curve is the minimum of $V_{0, n/2} + V_{n/2, n}$ over their two shared ends.
# If we remember each best middle, we can then read off the curve from the top down. There are $n - 2$
# triangles, each with $K^3$ entries, so the time grows as $nK^3$: the same as for a second-order chain.

# %%
best_middle = {}


def V(s, e):
    if e - s == 1:
        return np.zeros((K, K))
    m = (s + e) // 2
    total = triangle_costs(s, m, e) + V(s, m)[:, :, None] + V(m, e)[None, :, :]
    best_middle[s, e] = total.argmin(axis=1)
    return total.min(axis=1)


top = V(0, n // 2) + V(n // 2, n).T
x = np.zeros(n, int)
x[0], x[n // 2] = np.unravel_index(top.argmin(), top.shape)
for s, m, e in corners:  # they come from large to small
    x[m] = best_middle[s, e][x[s], x[e % n]]

# %% [markdown]
# In the library, all the triangles together are one factor, `MultiscaleCurve`. It runs this recursion itself,
# and never stores a table of $K^3$ entries.

# %%
curve = MultiscaleCurve(np.c_[template.real, template.imag], np.c_[y.real, y.imag], closed=True)
graph = nx.Graph()
graph.add_nodes_from(range(n), states=K)
mg.add_factor(graph, curve, range(n))
best = mg.most_probable(graph)

print(f"least energy: {top.min():.4f} by numpy, {best.energy:.4f} by the library ({best.status})")
print(f"{np.sum(y[x] == hidden)} of the {n} points are the hidden horse's own")
assert np.isclose(top.min(), best.energy, rtol=1e-4)
assert x.tolist() == list(best.values())

figure, panels = plt.subplots(1, 2, figsize=(8, 4), layout="constrained")
for ax, title in zip(panels, ("The candidates", "The most probable curve")):
    ax.plot(y.real, y.imag, "o", color="0.3", markersize=4)
    ax.set(title=title, aspect="equal", xticks=[], yticks=[])
    ax.invert_yaxis()
panels[1].fill(y[x].real, y[x].imag, alpha=0.4, edgecolor="navy")
plt.show()

# %% [markdown]
# Few people could see a horse on the left. The field finds it, rearing up, with no search over
# position, angle or size: the costs never depended on them.
#
# ## Matching two outlines
#
# To compare two shapes, let one be the template, and take points along the other as the candidates. `match`
# does so, with two additions. The points must keep their order along the outline, and each has a unary cost
# for how different the outline looks around it. The least energy measures how unlike the shapes are, and the
# best configuration says which point corresponds to which.

# %%
bent = deform(horse, 1, amount=0.1, rng=3).curves[0] * [-1, 1]  # and mirrored
found = match(horse, bent)
print(f"cost {found.cost:.2f}, mirrored: {found.mirrored}")
assert found.mirrored
found.draw()
plt.show()

# %% [markdown]
# Corresponding points have the same colour: head goes to head, and hoof to hoof. A mirror image has other
# triangles (exercise 1), so `match` tries both and keeps the better. The library's `distances`, `mean_shape`
# and `detect` rest on the same factor, and `ShapeClassifier` learns how the shapes of triangles vary within a
# class.
#
# ## Summary
#
# - A chain that ignores rotation adds up its errors, and drifts as $\sqrt{n}$.
# - A triangle's shape is one complex number, and the Procrustes distance compares two of them.
# - Splitting a curve at its middle, again and again, gives triangles at every scale. They hold the global
#   form as well as the local.
# - The tree-width is 2, so the best curve among $K$ candidates is found exactly in time $nK^3$.
#
# ## Exercises
#
# 1. **Check.** Find the Bookstein coordinate of an equilateral triangle, and of its mirror image. How far
#    apart are they? How far is each from three evenly spaced points on a line?
# 2. **Check.** Predict how the drift of the second-order chain changes from 64 to 256 points, at the same
#    local deformation. Measure it with `deform(horse, 100, model=..., amount=0.02, points=...)`, and do the
#    same for the multiscale model.
# 3. **Build.** Change the recursion so that it gives $\ln Z$, and compare with `mg.log_partition` on an open
#    curve of 9 points.
# 4. **Build.** Make outlines of flowers with 3, 4 and 5 petals, and label each by its nearest neighbour
#    under `msrf_curve.distances`.
# 5. **Think.** On a closed curve of 32 points, add a factor between each point and the next, to favour
#    candidates that an edge of the image joins. What happens to the tree-width? What if you add one between
#    points 4 and 20 instead?
