"""Chooses the way to fit, for ordinary graphs and for a template with its examples.

a Bayesian network      counting, or EM         networks
a hidden Markov model   EM                      baum_welch
a chain                 exact gradients         sequences
a narrow graph          exact gradients         exact
any other               approximate gradients   pseudo, persistent
"""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from msrf_graph.errors import ModelError, Unsupported, warn
from msrf_graph.factors import CPT
from msrf_graph.kernels.blas import one_blas_thread
from msrf_graph.learning import exact
from msrf_graph.learning.baum_welch import fit_hidden_markov, is_hidden_markov
from msrf_graph.learning.choices import Choices, Prior, graph_with
from msrf_graph.learning.examples import Data, Weights, checked_weights
from msrf_graph.learning.gradients import LikelihoodFunction, maximise
from msrf_graph.learning.layout import NetworkLayout, NotCountable
from msrf_graph.learning.networks import fit_networks
from msrf_graph.learning.persistent import Learner
from msrf_graph.learning.problem import Problem
from msrf_graph.learning.pseudo import PseudoLikelihood
from msrf_graph.learning.sequences import SequenceLikelihood
from msrf_graph.learning.settings import Fitted, Settings, Watch
from msrf_graph.learning.tying import Tying
from msrf_graph.model.compiler import compile
from msrf_graph.model.evidence import ByNode
from msrf_graph.model.factor import Factor
from msrf_graph.model.network import flaw_of, is_network
from msrf_graph.templates.binding import Bound
from msrf_graph.templates.chain import Chain, chain_of, sequences_of
from msrf_graph.templates.examples import Example, Examples, listed, naming
from msrf_graph.templates.template import Template, is_open, template_of

# Pseudo-likelihood is biased on real data, so exact gradients may take this many times their usual work
# before it is preferred to them.
_ALLOWANCE_BEFORE_PSEUDO = 10


class Request(NamedTuple):
    """The arguments of `mg.fit` besides the model and the examples."""

    weights: Weights
    fixed: Iterable[Factor | Hashable]
    prior: Prior
    settings: Settings
    watch: Watch


def fit_model(model: Any, examples: Any, features: Any, lengths: Any, costs: Any, request: Request) -> Fitted:
    """The model is an ordinary graph, a template, or a list of either with one for each example."""
    is_list = isinstance(model, list | tuple)
    first = model[0] if is_list and model else model
    if features is None and lengths is None and not is_open(first):
        return _fit_graphs(model, examples, costs, request)
    if is_list and lengths is None:
        return _fit_templates(model, examples, features, costs, request)
    return _fit_template(Examples(template_of(model), features, examples, costs, lengths), request)


def _fit_graphs(model: Any, examples: Any, costs: Sequence[ByNode] | None, request: Request) -> Fitted:
    """For a list of models, the `graphs` are one an example."""
    data = Data(model, examples, request.weights)
    choices = Choices([group.graph for group in data.groups], request.fixed, request.prior)
    fitted = _counted(data, choices, request) if costs is None else None
    if fitted is None:
        fitted = _by_gradients(Problem(data, costs, choices, request.settings), request, has_features=False)
        _warn_of_lost_networks(data, fitted)
    return fitted if isinstance(model, nx.Graph) else fitted._replace(graphs=data.one_for_each(fitted.graphs))


def _fit_template(examples: Examples, request: Request) -> Fitted:
    if not len(examples):
        raise ModelError("there are no examples")
    template = examples.template
    chain = chain_of(template)
    may_be_exact = request.settings.method in ("auto", "exact")
    if chain is not None and (is_hidden_markov(chain) or (may_be_exact and template.slots)):
        return _with_templates([template], _fit_chain(chain, examples, request))
    return _with_templates([template], _fit_bound([(template, example) for example in examples], request))


def _fit_templates(
    graphs: Sequence[Any], examples: Any, features: Any, costs: Any, request: Request
) -> Fitted:
    """A model for each example, as when each picture has its own graph of regions."""
    each = listed(features, examples, costs)
    if len(each) != len(graphs):
        raise ModelError(f"there are {len(each)} examples, and a list of models needs one for each")
    distinct = {id(graph): template_of(graph) for graph in graphs}
    templates = [distinct[id(graph)] for graph in graphs]
    return _with_templates(templates, _fit_bound(list(zip(templates, each)), request))


def _with_templates(templates: Sequence[Template], fitted: Fitted) -> Fitted:
    """Put what was learned on the examples' graphs into copies of the templates that the user declared."""
    graphs = {template: graph_with(template.graph, fitted.replacements) for template in set(templates)}
    if fitted.is_counted:  # then the roots have learned their own costs too
        for template, bound in zip(templates, fitted.graphs):
            for name, cost in template.graph.nodes(data="cost"):
                if cost is not None and np.shape(cost) == np.shape(bound.nodes[name]["cost"]):
                    graphs[template].nodes[name]["cost"] = bound.nodes[name]["cost"]
    return fitted._replace(graphs=[graphs[template] for template in templates])


def _fit_chain(chain: Chain, examples: Examples, request: Request) -> Fitted:
    sequences = sequences_of(chain, examples)
    weights = checked_weights(request.weights, len(examples), "example {}".format)
    if not weights @ sequences.lengths:
        raise ModelError("the examples have no steps")
    choices = Choices([chain.template.graph], request.fixed, request.prior)
    if is_hidden_markov(chain):
        with one_blas_thread():
            return fit_hidden_markov(sequences, weights, choices, request.settings, request.watch)
    tying = Tying(choices, [factor for factor in choices.factors.values() if isinstance(factor, CPT)])
    return _maximised(SequenceLikelihood(sequences, weights, tying), tying, request)


def _fit_bound(examples: Sequence[tuple[Template, Example]], request: Request) -> Fitted:
    """Each example is bound to its template, and those of one structure share a graph."""
    templates = list(dict.fromkeys(template for template, _ in examples))
    linears = [slot.linear for template in templates for slot in template.slots if slot.linear is not None]
    if any(linear.conditional for linear in linears):
        raise Unsupported("an emission is learned only on a chain, with one model for all examples")
    bound = []
    graphs: dict[Hashable, nx.Graph] = {}
    for number, (template, example) in enumerate(examples):
        with naming(number):
            bound.append(Bound(template, example))
            if bound[-1].structure not in graphs:
                graphs[bound[-1].structure] = bound[-1].graph()
    models = [graphs[own.structure] for own in bound]
    data = Data(models, [own.example.evidence for own in bound], request.weights)
    choices = Choices(
        [*(template.graph for template in templates), *graphs.values()], request.fixed, request.prior
    )
    costs = [own.example.costs for own in bound]
    if not linears and not any(costs) and (fitted := _counted(data, choices, request)):
        return fitted._replace(graphs=data.one_for_each(fitted.graphs))
    problem = Problem(data, costs, choices, request.settings, [own.unary for own in bound])
    return _by_gradients(problem, request, has_features=bool(linears))


def _counted(data: Data, choices: Choices, request: Request) -> Fitted | None:
    """The fit by counting or by EM. None unless the models are Bayesian networks that can be fitted so."""
    try:
        layout = NetworkLayout(data.groups, choices)
    except NotCountable:
        return None
    return fit_networks(data, layout, choices, request.settings, request.watch)


def _by_gradients(problem: Problem, request: Request, has_features: bool) -> Fitted:
    """By exact gradients, by pseudo-likelihood or by sampling: the first that is asked for and applies."""
    settings = request.settings
    is_auto = settings.method == "auto"
    passed_over = (Unsupported,) if is_auto else ()  # a method that was asked for by name must raise
    prefers_pseudo = has_features or settings.l1 > 0
    allowance = _ALLOWANCE_BEFORE_PSEUDO if prefers_pseudo else 1
    if settings.method == "exact" or (is_auto and exact.affordable(problem, allowance)):
        with suppress(*passed_over):
            fitted = _maximised(exact.ExactLikelihood(problem), problem.tying, request)
            return _with_graphs(problem, fitted)
    if settings.method == "pseudo-likelihood" or (is_auto and prefers_pseudo):
        with suppress(*passed_over):
            fitted = _maximised(PseudoLikelihood(problem), problem.tying, request)
            fitted = fitted._replace(method="pseudo-likelihood", exact=False, log_likelihood=None)
            return _with_graphs(problem, fitted)
    if settings.l1:
        raise Unsupported("chains cannot learn with an L1 penalty; use l2, or another method")
    return _with_graphs(problem, _by_sampling(problem, request))


def _by_sampling(problem: Problem, request: Request) -> Fitted:
    learner = Learner.on(problem, request.settings.rng)
    while not learner.done:
        learner.step()
        request.watch(learner.taken / problem.steps, "chains")
    return Fitted(
        method="chains",
        exact=False,
        converged=learner.converged,
        iterations=learner.taken,
        log_likelihood=None,
        replacements=problem.tying.all_rebuilt(learner.parameters),
    )


def _maximised(likelihood: LikelihoodFunction, tying: Tying, request: Request) -> Fitted:
    if not likelihood.values_seen:
        raise ModelError("the examples show no state of any node")
    with one_blas_thread():
        found = maximise(likelihood, tying, request.settings, request.watch)
    return Fitted(
        method="l-bfgs",
        exact=True,
        converged=found.converged,
        iterations=found.iterations,
        log_likelihood=found.log_likelihood,
        replacements=tying.all_rebuilt(found.parameters),
    )


def _with_graphs(problem: Problem, fitted: Fitted) -> Fitted:
    return fitted._replace(graphs=[graph_with(model.graph, fitted.replacements) for model in problem.models])


def _warn_of_lost_networks(data: Data, fitted: Fitted) -> None:
    """Gradients keep the rows of tables summing to 1, and can promise nothing for other factors."""
    for group, graph in zip(data.groups, fitted.graphs):
        if is_network(group.field) and (flaw := flaw_of(compile(graph))):
            warn(
                f"the fitted model is no longer a Bayesian network: {flaw}. Give each node one mg.CPT, or a "
                "factor that has the method `refitted`",
                UserWarning,
            )
            return
