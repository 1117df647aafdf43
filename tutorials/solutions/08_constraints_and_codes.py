# %% [markdown]
# # Solutions to 8. Constraints and codes

# %%
from itertools import product

import networkx as nx
import numpy as np

import msrf_graph as mg

# %% [markdown]
# ## Exercise 1
#
# *A check on three bits hears $L = 2$ from one and $L = -1$ from another. What does it tell the third?*
#
# By the tanh rule, $\tanh (L/2) = \tanh(1) \tanh(-0.5) = 0.762 \times -0.462 = -0.352$, so $L = -0.735$.
#
# For the sum, give a bit the weights $(e^L, 1)$. The third bit must be 0 if the others are 00 or 11, and 1 if
# they are 01 or 10. So
#
# $$
# L = \ln \frac{e^2 e^{-1} + 1}{e^2 + e^{-1}} = \ln \frac{3.718}{7.757} = -0.735.
# $$
#
# The first bit is probably 0 and the second probably 1, so the check votes for 1. It is less sure than they
# are.

# %%
by_rule = 2 * np.arctanh(np.tanh(2 / 2) * np.tanh(-1 / 2))
by_sum = np.log((np.exp(2 - 1) + 1) / (np.exp(2) + np.exp(-1)))

check = nx.Graph()
for bit, L in enumerate([2, -1, 0]):
    check.add_node(bit, states=2, cost=[0, L])
mg.add_factor(check, mg.Parity(), [0, 1, 2])
zero, one = mg.marginals(check)[2]
print(f"tanh rule {by_rule:.4f}, sum {by_sum:.4f}, library {np.log(zero / one):.4f}")
assert np.allclose([by_rule, by_sum], np.log(zero / one))

# %% [markdown]
# ## Exercise 2
#
# *In how many ways can a ring of six regions be painted with three colours, so that neighbours differ?*
#
# Let $R_n$ be the number for a ring of $n$. A *row* of $n$ can be painted in $3 \times 2^{n-1}$ ways. In each
# of them either the two ends differ, which paints a ring of $n$, or they agree, and can be merged to paint a
# ring of $n - 1$. So $R_n = 3 \times 2^{n-1} - R_{n-1}$. From $R_3 = 6$ we get 18, 30 and $R_6 = 66$.

# %%
ring = nx.cycle_graph(6)
nx.set_node_attributes(ring, 3, "states")
nx.set_edge_attributes(ring, mg.Table.from_weights(1 - np.eye(3)), "factor")
ways = np.exp(mg.log_partition(ring))
print(f"{ways:.0f} ways")
assert np.isclose(ways, 66)

# %% [markdown]
# ## Exercise 3
#
# *Rub out the first few clues of our Sudoku, one at a time, until it has several solutions. How many has it
# then, and which cells are still certain?*
#
# The number of solutions is $Z$. A cell is certain if its marginal has a 1 in it, since all the solutions
# then agree there. The library lists the solutions, by propagating and guessing.

# %%
cells = np.arange(81).reshape(9, 9)
units = np.concatenate([cells, cells.T, cells.reshape(3, 3, 3, 3).swapaxes(1, 2).reshape(9, 9)])
sudoku = nx.Graph()
sudoku.add_node("cells", states=9, shape=(81,))
mg.add_factor(sudoku, mg.Each(mg.AllDifferent(), units), ["cells"])

puzzle = "..5.93...1.4..83..6..2.....7......52.1.....3.59......1.....2..7..87..4.5...46.2.."
clues = np.ma.masked_less(["123456789".find(digit) for digit in puzzle], 0)
for cell in np.flatnonzero(~clues.mask):
    clues[cell] = np.ma.masked
    answer = mg.marginals(sudoku, evidence={"cells": clues})
    solutions = round(np.exp(answer.log_z))
    print(f"with {clues.count()} clues, the number of solutions is {solutions}")
    if solutions > 1:
        break

certain = np.isclose(answer["cells"].max(axis=1), 1)
for row in np.where(certain, (answer["cells"].argmax(axis=1) + 1).astype(str), ".").reshape(9, 9):
    print(*row)
print(f"{certain.sum()} cells are certain")
assert answer.exact and clues.count() < certain.sum() < 81

# %% [markdown]
# ## Exercise 4
#
# *Cheap decoders replace the tanh rule by the product of the signs times the least $|L|$. Show that this is
# max-product, and compare the two rules on our code.*
#
# Max-product asks for the *best* states of the other bits, given $x_i$. Left to themselves they all follow
# their signs, at no cost. That has some parity, which suits one value of $x_i$, and the product of the signs
# says which. For the other value, an odd number of them must change. Bit $j$ charges $|L_{j \to f}|$ for
# that, so it is cheapest to change only the least sure. The two values thus differ in cost by the least
# $|L|$. This is the *min-sum* rule.
#
# A decoder treats all codewords alike, so we may as well send the one that is all zeros.

# %%
n = 2000
rng = np.random.default_rng(0)
groups = rng.permutation(np.concatenate([rng.permutation(n).reshape(-1, 4) for _ in range(4)]))
checks = np.column_stack([groups, n + np.arange(n), n + np.arange(n) + 1])


def tanh_rule(L):
    return 2 * np.arctanh(np.tanh(L / 2).prod(axis=0).clip(-1 + 1e-15, 1 - 1e-15))


def min_sum(L):
    return np.sign(L).prod(axis=0) * np.abs(L).min(axis=0)


def errors(L, rule):
    to_bit = np.zeros(checks.T.shape)  # a row for each place in a check
    for _ in range(40):
        total = L + np.bincount(checks.T.ravel(), to_bit.ravel())
        to_check = total[checks.T] - to_bit
        to_bit = np.array([rule(np.delete(to_check, i, axis=0)) for i in range(6)])
    return (total[:n] <= 0).sum()


wrong = {}
for epsilon in [0.03, 0.05, 0.07, 0.08]:
    L = np.where(rng.random(2 * n + 1) < epsilon, -1, 1) * np.log((1 - epsilon) / epsilon)
    wrong[epsilon] = errors(L, tanh_rule), errors(L, min_sum)
    print(f"noise {epsilon}: wrong bits by the tanh rule {wrong[epsilon][0]}, by min-sum {wrong[epsilon][1]}")
assert wrong[0.03] == (0, 0) and wrong[0.08][0] < wrong[0.08][1]

# %% [markdown]
# Both work on a quiet wire, but min-sum breaks down sooner. Its messages are too confident, since it takes
# account of only one doubtful bit where there may be several.
#
# ## Exercise 5
#
# *Suppose that the wire never flips a bit, but erases some, and the receiver knows which. What becomes of the
# tanh rule? When does decoding stall, and must the message then be lost?*
#
# A bit that arrived has $L = \pm\infty$, and an erased one has $L = 0$, so each $\tanh$ is $\pm 1$ or 0. A
# check therefore says nothing to a bit unless it knows all its other bits, and then it is certain. The rule
# becomes: *if a check has just one erased bit, fill it in.* That is constraint propagation, as in the Sudoku.
#
# It stalls when every check that has an erased bit has at least two. The message need not be lost, because
# propagation looks at one check at a time. Take three erased bits, with the checks $\{a, b\}$, $\{b, c\}$ and
# $\{a, b, c\}$. No check can begin. Yet the first two make all three bits equal, and the third then makes
# them 0. Checks are linear equations modulo 2, so Gaussian elimination finds all that they imply.

# %%
scopes = ["ab", "bc", "abc"]
assert not any(tanh_rule(np.zeros(len(scope) - 1)) for scope in scopes)  # no check has anything to say

erased = nx.Graph()
erased.add_nodes_from("abc", states=2)
for scope in scopes:
    mg.add_factor(erased, mg.Parity(), list(scope))
exact = mg.marginals(erased)
print("exact p(bit = 0):", [float(exact[bit][0]) for bit in "abc"])
assert all(np.isclose(exact[bit][0], 1) for bit in "abc")

# %% [markdown]
# ## Exercise 6
#
# *Why would the Gibbs sampler of lesson 4, which redraws one bit at a time, be useless here?*
#
# To change one bit of a codeword breaks every check that the bit is in. So given all the others, each bit is
# certain, and the chain stays for ever at the codeword where it began. This is no accident. A code corrects
# errors *because* its codewords are far apart, and a sampler with small steps needs them to be close. We can
# see it in Hamming's code of seven bits.

# %%
words = np.array(list(product([0, 1], repeat=7)))
codewords = words[~(words[:, [[0, 2, 4, 6], [1, 2, 5, 6], [3, 4, 5, 6]]].sum(axis=2) % 2).any(axis=1)]
distances = (codewords[:, None] != codewords).sum(axis=2)
least = distances[distances > 0].min()
print(f"{len(codewords)} codewords, of which any two differ in at least {least} bits")
assert least == 3

# %% [markdown]
# The library's Gibbs sampler also tries moves of several variables, which can cross so small a gap. In a good
# long code the gaps are far too wide for that.
