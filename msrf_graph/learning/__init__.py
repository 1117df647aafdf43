"""Maximum likelihood.

A Bayesian network's likeliest tables are the frequencies in the examples. Where those hide something, EM
counts what is expected, again and again (`networks`).

In any other model the learned costs are linear in their parameters w: cost = features . w. The gradient of
the log-likelihood is the model's expected counts of the features, less the data's. Where an example hides
nodes, its counts are expected ones too. At the optimum the two agree (`gradients`).

Start reading at `methods`, which chooses the algorithm. The files are:

    for all         settings, examples, choices: the arguments of `fit`, checked. blank: `mg.network`
    by counting     em is the loop, tables its M-step, and expectation its E-step, which stands on
                    cutting, components, pieces and beliefs. networks puts them together, with layout
                    and starts. baum_welch is EM for a hidden Markov model with emissions
    by gradients    gradients is the loop, and lbfgs its steps. The likelihood comes from exact, pseudo or
                    sequences. persistent and newton do the same by sampling
    below those     tying makes one vector of all parameters. problem, parametric and tabulated turn a
                    vector into fields, and featured and design into the costs that features give
"""

import time
from collections.abc import Hashable, Iterable, Sequence
from contextlib import closing
from typing import Any

import networkx as nx
from numpy.typing import ArrayLike

from msrf_graph.display.bar import Bar
from msrf_graph.errors import ConvergenceWarning, warn
from msrf_graph.learning.choices import PRIOR, Prior
from msrf_graph.learning.examples import Examples, Weights
from msrf_graph.learning.methods import Request, fit_model
from msrf_graph.learning.persistent import Learner
from msrf_graph.learning.settings import L2, TOLERANCE, Settings
from msrf_graph.model.evidence import ByNode
from msrf_graph.model.factor import Factor
from msrf_graph.queries.signatures import Rng, Rows
from msrf_graph.templates.template import Template

__all__ = ["Learner", "fit"]

_QUICK = 1.0  # seconds, within which a fit shows no progress bar


def fit(
    model: nx.Graph | Template | Sequence[nx.Graph],
    examples: Examples,
    *,
    features: Rows = None,
    lengths: ArrayLike | None = None,
    costs: Sequence[ByNode] | None = None,
    weights: Weights = None,
    fixed: Iterable[Factor | Hashable] = (),
    prior: Prior = PRIOR,
    l1: float = 0.0,
    l2: float | None = None,
    method: str = "auto",
    steps: int = 1000,
    starts: int | None = None,
    tolerance: float = TOLERANCE,
    rng: Rng = None,
) -> Any:
    """A copy of the model, with the parameters that make the examples most likely.

    A Bayesian network stays one, and a `CPT` stays one in any model. A factor object that is used twice is
    tied, as is an array that several factors learn. Infinite costs stay as they are. So do nodes' own costs,
    except those that are the distributions of a network's roots, unless `do` has set them.

    The copy's `graph["fit"]` says whether inference was `exact`, and whether the fit `converged`. Beside it
    are `graph["fit_method"]`, `graph["fit_iterations"]` and `graph["log_likelihood"]`, which is None after
    pseudo-likelihood or chains.

    Parameters
    ----------
    model : a graph; or a list of graphs that share factor objects, one an example, which gives a list
    examples : a data frame, mappings from node to state as evidence is, or an answer of `mg.sample`. What is
        left out, None, NaN or masked is hidden
    features : for each example, those of the model's `Linear` factors, as the queries take them
    lengths : if the examples and the features are one mapping each, whose arrays hold sequences end to end
    costs : for each example, unary costs to add to the model's
    weights : how many times each example counts, or the name of the frame's column that says so
    fixed : factors to leave as they are. A node stands for its table
    prior : imaginary examples for each entry of a conditional table, which keep unseen cases possible. Or a
        mapping from some nodes or factors to their own: a number, or an array like the table
    l1, l2 : for all other parameters, with d = w - the given w, the penalty is l1 sum |d| + l2 / 2 sum d^2,
        beside the summed log-likelihood. By default l2 is 0.01
    method : "exact" inference, "pseudo-likelihood", persistent "chains", or "auto": exact where that is
        affordable, and else pseudo-likelihood if there are features, and chains if not
    steps : the most iterations of EM or L-BFGS, or the number of steps on chains
    starts : of EM. By default 16 if the tables do not tell a latent node's states apart, and else 1
    tolerance : EM and L-BFGS stop at this gain in nats, for each observed value

    Examples
    --------
    >>> import msrf_graph as mg
    >>> g = nx.path_graph("ab")
    >>> nx.set_node_attributes(g, 2, "states")
    >>> nx.set_edge_attributes(g, mg.Potts(0.0), "factor")
    >>> fitted = fit(g, [{"a": 0, "b": 0}] * 300 + [{"a": 0, "b": 1}] * 100)
    >>> round(fitted.edges["a", "b"]["factor"].penalty, 2)  # ln 3
    1.1
    """
    settings = Settings(
        l2=L2 if l2 is None else l2,
        l1=l1,
        method=method,
        steps=steps,
        starts=starts,
        tolerance=tolerance,
        rng=rng,
    )
    began = time.monotonic()
    with closing(Bar()) as bar:

        def watch(share: float, title: str) -> None:
            if time.monotonic() - began > _QUICK:
                bar.show(share, title)

        request = Request(weights, fixed, prior, settings, watch)
        fitted = fit_model(model, examples, features, lengths, costs, request)

    if fitted.is_counted and (l2 is not None or l1):
        warn(
            "l1 and l2 do not apply to a Bayesian network, whose tables are smoothed by `prior`", UserWarning
        )
    if not fitted.converged:
        remedy = "tolerance" if fitted.is_counted else "l2"
        warn(f"fit did not converge; raise steps, or {remedy}", ConvergenceWarning)
    for graph in fitted.graphs:
        graph.graph.update(
            fit={"exact": fitted.exact, "converged": fitted.converged},
            log_likelihood=fitted.log_likelihood,
            fit_method=fitted.method,
            fit_iterations=fitted.iterations,
        )
    return list(fitted.graphs) if isinstance(model, list | tuple) else fitted.graphs[0]
