# %% [markdown]
# # 8. Constraints and codes
#
# You send a picture down a wire that flips one bit in every fourteen, at random. The receiver cannot tell
# which bits were hit. Can it still recover the picture without a single error? It can, by much the same
# reasoning that solves a Sudoku, and a telephone does so many times a second.
#
# **You need** lessons 1 to 3, and array nodes from lesson 5.
#
# **You will learn**
#
# - how infinite costs turn inference into logic and counting;
# - what belief propagation does with such costs;
# - how a parity check sends its messages, and how that mends errors;
# - why a factor on a thousand variables can be cheap.
#
# ## Hard constraints
#
# A *hard constraint* is a factor whose cost is 0 where a rule is kept, and $\infty$ where it is broken. Its
# weight $\psi_f = e^{-c_f}$ is then 1 or 0. If a field has nothing else, the product of the weights is 1 for
# a *solution*, a configuration that keeps all the rules, and 0 for any other. So
#
# $$
# Z = \sum_x \prod_f \psi_f(x_f) = \text{the number of solutions},
# $$
#
# and each of our queries becomes a question of logic:
#
# | Query | With only hard constraints, it gives |
# |---|---|
# | `most_probable` | Some solution, since all have the energy 0 |
# | `log_partition` | The logarithm of the number of solutions |
# | `marginals` | The share of the solutions in which a variable has each state |
# | `sample` | A solution chosen uniformly at random |
#
# In a Sudoku, no digit may occur twice in a row, a column or a box. We call each of these a *unit*. Let us
# count the ways to fill a small one, of four rows. In numpy we can try every way to stack four permutations.
# In the library, `mg.AllDifferent` is the rule, and `mg.Each` puts it on each unit of an array node. Digits
# are states, so in the code they count from 0.

# %%
from itertools import permutations

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from skimage.data import horse

import msrf_graph as mg


def units_of(box):
    """The cells of each row, column and box, numbered row by row."""
    side = box * box
    cells = np.arange(side * side).reshape(side, side)
    boxes = cells.reshape(box, box, box, box).swapaxes(1, 2).reshape(side, side)
    return np.concatenate([cells, cells.T, boxes])


def sudoku(box):
    graph = nx.Graph()
    graph.add_node("cells", states=box**2, shape=(box**4,))
    mg.add_factor(graph, mg.Each(mg.AllDifferent(), units_of(box)), ["cells"])
    return graph


rows = np.array(list(permutations(range(4))), dtype=np.int8)
grids = rows[np.indices([len(rows)] * 4).reshape(4, -1).T].reshape(-1, 16)
for unit in units_of(2)[4:]:  # the rows are right already
    grids = grids[(np.sort(grids[:, unit]) == range(4)).all(axis=1)]

Z = np.exp(mg.log_partition(sudoku(2)))
print(f"ways to fill a 4 x 4 Sudoku: numpy {len(grids)}, library {Z:.0f}")
assert np.isclose(Z, len(grids))

# %% [markdown]
# ## Propagation
#
# A full Sudoku is far too large for that. But its clues are evidence, and evidence spreads. Let us see what
# belief propagation makes of it. Our factors join many variables, so we need the two kinds of message from
# the end of lesson 3, from a variable $i$ to a factor $f$ and back:
#
# $$
# m_{i \to f}(x_i) = \psi_i(x_i) \prod_{g \ni i, \; g \neq f} m_{g \to i}(x_i), \qquad
# m_{f \to i}(x_i) = \sum_{x_{f \setminus i}} \psi_f(x_f) \prod_{j \in f \setminus i} m_{j \to f}(x_j).
# $$
#
# A variable tells a factor what its own weight and its other factors think. A factor tells a variable how
# well each of its states fits with the rule and with what the other variables said.
#
# Now ask only which entries are 0. A sum of weights is 0 just when all its terms are. So
# $m_{f \to i}(k) = 0$ means that *there is no way to keep the rule $f$ with $x_i = k$, using the states that
# the other variables still have*. And a variable passes on every 0 that it hears. On a graph with loops the
# other values of the messages are only estimates, but each 0 is a proof. To strike out states in this way is
# called *constraint propagation*.
#
# For a unit of a Sudoku, two such proofs are easy:
#
# 1. If a cell has only one digit left, no other cell of the unit can have that digit.
# 2. If a digit has only one cell left, that cell can have no other digit.
#
# We apply both to every unit, in rounds, until nothing changes. For the library, the clues are evidence on
# the array node: an array of states, *masked* where a cell is not observed.


# %%
def propagate(possible):
    """Yield the digits (81, 9) that are still possible, before each round."""
    while True:
        yield possible
        new = possible.copy()
        for unit in units_of(3):
            left = possible[unit]  # (cells, digits)
            settled = left & (left.sum(axis=1, keepdims=True) == 1)
            new[unit] &= settled | ~settled.any(axis=0)  # the first rule
            forced = left & (left.sum(axis=0) == 1)
            new[unit] &= forced | ~forced.any(axis=1, keepdims=True)  # the second
        if (new == possible).all():
            return
        possible = new


puzzle = "..5.93...1.4..83..6..2.....7......52.1.....3.59......1.....2..7..87..4.5...46.2.."
clues = np.ma.masked_less(["123456789".find(digit) for digit in puzzle], 0)
rounds = list(propagate((clues[:, None] == np.arange(9)).filled(True)))

solution = mg.most_probable(sudoku(3), evidence={"cells": clues})["cells"]
print("candidates after each round:", *(possible.sum() for possible in rounds))
print("last row: numpy", rounds[-1].argmax(axis=1)[-9:] + 1, "library", solution[-9:] + 1)
assert (rounds[-1] == np.eye(9)[solution]).all()

figure, panels = plt.subplots(1, 3, figsize=(8, 2.8), layout="constrained")
for ax, number in zip(panels, [1, len(rounds) // 2, len(rounds) - 1]):
    left = rounds[number].sum(axis=1)
    image = ax.imshow(left.reshape(9, 9), cmap="Oranges", vmin=1, vmax=6, extent=(0, 9, 9, 0))
    for cell in np.flatnonzero(left == 1):
        colour = "C0" if clues.mask[cell] else "black"
        ax.text(cell % 9 + 0.5, cell // 9 + 0.55, solution[cell] + 1, ha="center", va="center", color=colour)
    ax.set(title=f"After round {number}", xticks=[3, 6], yticks=[3, 6], xticklabels=[], yticklabels=[])
    ax.tick_params(length=0)
    ax.grid(color="black")
figure.colorbar(image, ax=panels, label="digits still possible", shrink=0.85)
plt.show()

# %% [markdown]
# The clues are black and the deductions blue. Each settled cell narrows its neighbours, until all 81 have one
# digit left. We never guessed, so the solution is the only one. On a harder puzzle propagation stalls, and
# one has to guess a cell, propagate again, and go back if some cell is left with nothing. The library does
# that too (exercise 3).
#
# ## Codes
#
# Now for the noisy wire. The idea of an error-correcting code is to send only messages that solve a puzzle
# known to both ends. Noise breaks some of the rules, and the receiver looks for the nearest solution.
#
# The rules are *parity checks*: each names a few bits, and demands an even number of ones among them. A
# solution is called a *codeword*. The wire flips each bit with probability $\varepsilon$, so if bit $x_i$ is
# sent and $y_i$ arrives, Bayes' rule gives
#
# $$
# p(x \mid y) \propto \prod_i p(y_i \mid x_i) \prod_f \big[\, x_f \text{ has an even number of ones} \,\big],
# $$
#
# where $[\,\cdot\,]$ is 1 if what it holds is true, and 0 if not. This is a random field, with a unary cost
# $c_i(x_i) = -\ln p(y_i \mid x_i)$ for each bit and a hard constraint for each check. To decode is to infer.
#
# Our picture has 2,000 bits, and we use 2,000 checks. Each takes four bits of the picture, chosen at random
# so that every bit is in four checks. To make the checks come out even we append extra bits $z_0, z_1, \dots$
# and put $z_f$ and $z_{f+1}$ into check $f$ as well. The sender starts from $z_0 = 0$, and each check then
# dictates the next bit. A code with such short checks is a *low-density parity-check code*.

# %%
picture = (~horse())[:320:8, ::8].astype(int)
n = picture.size
rng = np.random.default_rng(0)
groups = np.concatenate([rng.permutation(n).reshape(-1, 4) for _ in range(4)])
groups = rng.permutation(groups)
checks = np.column_stack([groups, n + np.arange(n), n + np.arange(n) + 1])  # (checks, 6)

z = np.append(0, np.cumsum(picture.ravel()[groups].sum(axis=1)) % 2)
sent = np.append(picture, z)
assert not (sent[checks].sum(axis=1) % 2).any()

EPSILON = 0.07
received = sent ^ (rng.random(len(sent)) < EPSILON)
broken = (received[checks].sum(axis=1) % 2).sum()
print(f"{(received != sent).sum()} of {len(sent)} bits were flipped, and {broken} checks are broken")

# %% [markdown]
# ## The tanh rule
#
# A message about a bit has two entries, and only their ratio matters. So we keep one number, the
# *log-likelihood ratio*
#
# $$
# L = \ln \frac{m(0)}{m(1)}.
# $$
#
# Its sign is a vote, with positive for 0, and its size is the confidence. The wire gives each bit
# $L_i = \pm \ln \frac{1 - \varepsilon}{\varepsilon}$, with a plus if a 0 arrived. Products of messages become
# sums, so a bit's belief, and its message to a check, are
#
# $$
# L_i^{\text{total}} = L_i + \sum_{g \ni i} L_{g \to i}, \qquad
# L_{i \to f} = L_i^{\text{total}} - L_{f \to i}.
# $$
#
# The message from a check looks harder, as it is a sum over all the states of the other bits. But see what it
# asks. Scale each incoming message to sum to 1, and treat the other bits as independent coins with those
# probabilities. Then $m_{f \to i}(0)$ is the probability that they show an even number of ones, and
# $m_{f \to i}(1)$ that they show an odd number.
#
# Give each bit a sign $s_j$, which is $+1$ for a 0 and $-1$ for a 1. The product of the signs is $+1$ just
# when the number of ones is even. And the mean of a product of independent things is the product of their
# means. So
#
# $$
# m_{f \to i}(0) - m_{f \to i}(1) = \Big\langle \prod_{j \ne i} s_j \Big\rangle
# = \prod_{j \ne i} \big( m_{j \to f}(0) - m_{j \to f}(1) \big).
# $$
#
# For any message that sums to 1, $m(0) - m(1) = (e^L - 1) / (e^L + 1) = \tanh (L / 2)$. Hence the *tanh
# rule*:
#
# $$
# \tanh \frac{L_{f \to i}}{2} = \prod_{j \in f \setminus i} \tanh \frac{L_{j \to f}}{2}.
# $$
#
# The signs multiply, so the check votes for the value that would make it even. Every $\tanh$ lies between
# $-1$ and 1, so the check is never surer than the least sure of the other bits.


# %%
def decode(L, iterations):
    """Yield each bit's total log-likelihood ratio, after 0, 1, 2, ... iterations."""
    to_bit = np.zeros(checks.shape)
    for _ in range(iterations + 1):
        total = L + np.bincount(checks.ravel(), to_bit.ravel())
        yield total
        t = np.tanh((total[checks] - to_bit) / 2)
        others = np.column_stack([np.delete(t, i, axis=1).prod(axis=1) for i in range(checks.shape[1])])
        to_bit = 2 * np.arctanh(others.clip(-1 + 1e-15, 1 - 1e-15))  # rounding must not make it certain


def ratios(received, epsilon):
    return (1 - 2 * received) * np.log((1 - epsilon) / epsilon)


L = ratios(received, EPSILON)
totals = list(decode(L, 30))

code = nx.Graph()
code.add_node("bits", states=2, shape=sent.shape, cost=np.column_stack([np.zeros_like(L), L]))
mg.add_factor(code, mg.Each(mg.Parity(), checks), ["bits"])
*_, fifth = mg.steps(code, mg.LoopyBP(iterations=5, damping=0))
ours = 1 / (1 + np.exp(totals[5]))
print("p(bit = 1) after five iterations")
print("  numpy  ", ours[:6].round(4))
print("  library", fifth["bits"][:6, 1].round(4))
assert np.allclose(ours, fifth["bits"][:, 1])

figure, panels = plt.subplots(1, 4, figsize=(8, 2.3), layout="constrained")
for ax, iteration in zip(panels, [0, 3, 8, 20]):
    guess = (totals[iteration][:n] < 0).reshape(picture.shape)
    ax.imshow(guess, cmap="Greys")
    ax.set(title=f"Iteration {iteration}\n{(guess != picture).sum()} wrong pixels", xticks=[], yticks=[])
plt.show()
assert ((totals[20] < 0) == sent).all()

# %% [markdown]
# The first picture is what arrived, and the last is exactly what was sent. Unlike the denoiser of lesson 5,
# the decoder knows nothing about pictures. It would mend a page of random bits just as well.
#
# This graph has a great many loops, so why does belief propagation do so well? Because the checks were chosen
# at random, nearly all the loops are long. For the first few iterations each bit's surroundings look like a
# tree, and the messages that it hears really are independent.
#
# How much noise can the code stand? Let us compare it with the obvious way, which is to send each bit three
# times and take a vote. That is wrong if two or three of the copies are flipped.

# %%
noise = np.arange(0.03, 0.135, 0.01)
wrong = np.zeros(len(noise))
TRIALS = 2
for level, epsilon in enumerate(noise):
    for _ in range(TRIALS):
        *_, total = decode(ratios(sent ^ (rng.random(len(sent)) < epsilon), epsilon), 40)
        wrong[level] += ((total < 0) != sent)[:n].mean() / TRIALS

figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
ax.plot(noise, noise, color="grey", label="each bit once (2,000 bits sent)")
ax.plot(noise, 3 * noise**2 * (1 - noise) + noise**3, color="C1", label="three times (6,000 bits)")
ax.plot(noise, wrong, "o-", label="our code (4,001 bits)")
ax.axvline(0.11, color="black", linestyle=":", label="Shannon's limit for 4,000 bits")
ax.set(xlabel=r"share of bits that the wire flips, $\varepsilon$", ylabel="share of pixels wrong")
ax.legend(loc="upper left")
plt.show()

# %% [markdown]
# Voting leaves some errors at any level of noise. Our code sends fewer bits, and makes almost no errors up to
# about 8% of noise. Past that it fails abruptly, and is soon worse than voting. Shannon proved that no code
# which only doubles the length can be reliable past 11%, so a few lines of numpy have come most of the way.
#
# ## Why structured factors are cheap
#
# A general factor on $m$ bits is a table of $2^m$ entries, and a message has to visit them all. The tanh rule
# took $m - 1$ multiplications. The reason is that a parity check can be tested by reading the bits one at a
# time and remembering almost nothing, only whether the count so far is odd. With that memory as a new
# variable $r_j$, the large factor is a chain of small ones,
#
# $$
# r_0 = 0, \qquad r_j = (r_{j-1} + x_j) \bmod 2, \qquad r_m = 0,
# $$
#
# and variable elimination (lesson 2) runs along a chain in linear time. **A factor is cheap if a small
# summary of the variables so far is all that the rest need to know.**
#
# Another such factor has a cost $C(k)$ that depends only on the number $k$ of ones. Its summary is the count
# so far. Let $a_j(k)$ be the total weight of the ways to have $k$ ones among the first $j$ bits. Bit $j$
# either adds one to the count or does not, so
#
# $$
# a_j(k) = \psi_j(0)\, a_{j-1}(k) + \psi_j(1)\, a_{j-1}(k - 1), \qquad Z = \sum_k a_m(k)\, e^{-C(k)}.
# $$
#
# The first equation is a convolution. Take a thousand sensors, each with its own chance of being faulty. How
# likely is it that at most five are?

# %%
chances = rng.uniform(0, 0.01, size=1000)
psi = np.column_stack([1 - chances, chances])
C = np.where(np.arange(1001) <= 5, 0, np.inf)

a = np.ones(1)
for weights in psi:
    a = np.convolve(a, weights)

plant = nx.Graph()
plant.add_node("faulty", states=2, shape=(1000,), cost=-np.log(psi))
mg.add_factor(plant, mg.Count(C), ["faulty"])
log_z = mg.log_partition(plant)
print(f"p(at most five): numpy {a @ np.exp(-C):.6f}, library {np.exp(log_z):.6f}, exact: {log_z.exact}")
assert np.isclose(a @ np.exp(-C), np.exp(log_z))

# %% [markdown]
# That was an exact sum over $2^{1000}$ configurations. The library's `Parity`, `Count`, `Clause` (a logical
# "or") and `NoisyOr` all have a small summary, and never build a large table. `AllDifferent` is less lucky.
# Its summary is the *set* of the states used so far, so its exact sums stop at about 20 variables.
#
# ## Summary
#
# - With hard constraints alone, $Z$ counts the solutions, and a most probable state is any one of them.
# - The zeros of belief propagation are proofs, even on loops. To follow only them is constraint propagation.
# - Decoding is inference in a field of unary costs and parity checks. A bit adds log-likelihood ratios, and a
#   check multiplies $\tanh(L/2)$.
# - A factor on many variables is cheap if it can be read as a chain with a small memory.
#
# ## Exercises
#
# 1. **Check.** A check on three bits hears $L = 2$ from one and $L = -1$ from another. What does it tell the
#    third? Use the tanh rule, then sum over the four cases, and then ask the library.
# 2. **Check.** In how many ways can a ring of six regions be painted with three colours, so that neighbours
#    differ? Find out with `mg.log_partition`, and then by hand.
# 3. **Build.** Rub out the first few clues of our Sudoku, one at a time, until it has several solutions. How
#    many has it then, and which cells are still certain?
# 4. **Build.** Cheap decoders replace the tanh rule by the product of the signs times the *least* $|L|$. Show
#    that this is max-product, and compare the two rules on our code.
# 5. **Think.** Suppose that the wire never flips a bit, but erases some, and the receiver knows which. What
#    becomes of the tanh rule? When does decoding stall, and must the message then be lost?
# 6. **Think.** Why would the Gibbs sampler of lesson 4, which redraws one bit at a time, be useless here?
