"""Fits a Bayesian network: by counting if nothing that matters is hidden, and otherwise by EM."""

from msrf_graph.errors import ImpossibleEvidence, ModelError
from msrf_graph.learning.choices import Choices, graph_with
from msrf_graph.learning.em import Ascent, best_of
from msrf_graph.learning.examples import Data
from msrf_graph.learning.expectation import Expectation
from msrf_graph.learning.layout import NetworkLayout
from msrf_graph.learning.pieces import ImpossibleExample
from msrf_graph.learning.settings import Fitted, Settings, Watch, share_done
from msrf_graph.learning.starts import starts_for
from msrf_graph.learning.tables import Tables
from msrf_graph.model.factor import Factor


def fit_networks(
    data: Data, layout: NetworkLayout, choices: Choices, settings: Settings, watch: Watch
) -> Fitted:
    if not any(table.learned for table in layout.tied):
        raise ModelError("the model has nothing to learn: every table of the network is fixed")
    tables = Tables(layout.tied, choices)
    try:
        expect = Expectation(
            data.groups,
            layout.uses,
            data.weights,
            tables,
            must_be_exact=settings.method == "exact",
            watch=lambda share: watch(share, "counting"),
        )
        _, counts = expect(tables.given)
    except ImpossibleExample as error:
        raise ImpossibleEvidence(
            f"{data.name(error.number)} is one that the model forbids: a probability of 0 stays 0 in a fit, "
            "as does a NoisyOr's leak"
        ) from None
    parameters = tables.maximised(counts, tables.given)

    if expect.is_complete:
        log_likelihood, _ = expect(parameters)
        converged = True
        iterations = 1
    else:
        tolerance = settings.tolerance * expect.values_seen
        starts = starts_for(data.groups, layout, tables, parameters, settings)
        ascents = [Ascent(expect, tables, start, settings.steps, tolerance) for start in starts]
        best = best_of(
            ascents, lambda run: watch(share_done(run.steps, run.gain, expect.values_seen, settings), "EM")
        )
        parameters = best.point.parameters
        counts = best.source.counts
        log_likelihood = best.point.log_likelihood
        converged = best.converged
        iterations = best.steps

    replacements = {
        id(table.owner): tables.factor(number, parameters, counts)
        for number, table in enumerate(layout.tied)
        if table.learned and isinstance(table.owner, Factor)
    }
    graphs = [graph_with(group.graph, replacements) for group in data.groups]
    layout.write_root_costs(graphs, [tables.view(number, parameters) for number in range(len(layout.tied))])
    return Fitted(
        method="counting" if expect.is_complete else "em",
        exact=expect.exact,
        converged=converged,
        iterations=iterations,
        log_likelihood=log_likelihood,
        replacements=replacements,
        graphs=graphs,
    )
