"""EM for a hidden Markov model whose observations are features (Baum and Welch, 1970).

Its start and its transitions are conditional tables. Each `Linear` is an *emission*: it promises to be
`conditional`, which here means that its cost is -ln p(the step's observation | its state), and it has the
M-step `refitted`. Its counts are each feature's expected sum in each state, (F, K).
"""

import math

import numpy as np

from msrf_graph.backends.junction_tree import chains
from msrf_graph.errors import ModelError
from msrf_graph.factors import Linear, Table
from msrf_graph.kernels import in_parallel
from msrf_graph.learning.choices import Choices
from msrf_graph.learning.sequences import Counts, Part, parts_of
from msrf_graph.learning.settings import Fitted, Settings, Watch, share_done
from msrf_graph.learning.tables import Tables, TiedTable, has_own_step
from msrf_graph.model.network import sums_to_one
from msrf_graph.templates.chain import Chain, ChainCosts, Sequences
from msrf_graph.templates.features import transposed_times


def is_hidden_markov(chain: Chain) -> bool:
    """Whether it has an emission. The rest of it must then be a Markov chain."""
    if not any(linear.conditional for linear in chain.linears):
        return False
    tables = [*chain.firsts, *chain.pairs]
    if not (
        len(chain.firsts) == len(chain.pairs) == 1
        and chain.cost is None
        and not chain.has_pair_features
        and all(isinstance(table, Table) and sums_to_one(np.exp(-table.costs)).all() for table in tables)
        and all(linear.conditional and has_own_step(linear) for linear in chain.linears)
    ):
        raise ModelError(
            "a model with an emission must be a hidden Markov model: Each(CPT, [[0]]), Grid(CPT), and Linear "
            "factors that are all `conditional` and have `refitted`"
        )
    return True


def fit_hidden_markov(
    sequences: Sequences, weights: np.ndarray, choices: Choices, settings: Settings, watch: Watch
) -> Fitted:
    chain = sequences.chain
    parts = parts_of(sequences, weights)
    values_seen = float(weights @ sequences.lengths)
    given = chain.tables()
    start = TiedTable(chain.firsts[0], given.first, learned=not choices.is_fixed(chain.firsts[0]))
    transitions = TiedTable(chain.pairs[0], given.pair, learned=not choices.is_fixed(chain.pairs[0]))
    markov = Tables([start, transitions], choices)
    parameters = markov.given
    emissions = chain.linears

    def costs_now() -> ChainCosts:
        return ChainCosts(
            first=markov.view(0, parameters),
            pair=markov.view(1, parameters),
            weights=[emission.weights for emission in emissions],
        )

    def expect(part: Part) -> tuple[Counts, list[np.ndarray]]:
        """The E-step of some sequences: the counts of the Markov chain, and those of each emission."""
        found = part.held(part.sequences.chains(costs_now()))
        sums = [
            transposed_times(rows, found.steps, len(emission.weights))
            for rows, emission in zip(part.sequences.rows, emissions)
        ]
        return found._replace(steps=np.empty(0)), sums  # the steps' marginals are large, and are done with

    objective = -math.inf
    for iteration in range(1, settings.steps + 1):
        by_part, sums = zip(*in_parallel(expect, parts))
        before = objective
        objective = sum(found.log_z for found in by_part) + markov.log_prior(parameters)

        counts = np.sum([np.append(found.first, found.pair) for found in by_part], axis=0)
        parameters = markov.maximised(counts, parameters)
        emissions = _refitted(chain.linears, emissions, [np.sum(own, axis=0) for own in zip(*sums)], choices)

        gain = abs(objective - before)
        watch(share_done(iteration, gain, values_seen, settings), "EM")
        converged = bool(gain < settings.tolerance * values_seen)
        if converged:
            break

    def log_likelihood(part: Part) -> float:
        observed = part.sequences.with_evidence(part.sequences.chains(costs_now()))
        return part.total(chains.log_partitions(observed))

    replacements = {id(old): new for old, new in zip(chain.linears, emissions)}
    for number, table in enumerate(markov.tied):
        if table.learned:
            replacements[id(table.owner)] = markov.factor(number, parameters, counts)  # type: ignore[assignment]
    return Fitted(
        method="em",
        exact=True,
        converged=converged,
        iterations=iteration,
        log_likelihood=sum(in_parallel(log_likelihood, parts)),
        replacements=replacements,
    )


def _refitted(
    declared: list[Linear], current: list[Linear], sums: list[np.ndarray], choices: Choices
) -> list[Linear]:
    """The M-step of the emissions. One that is used twice is tied, and learns from the sums of both uses."""
    made: dict[int, Linear] = {}
    for old, linear in zip(declared, current):
        if id(old) not in made and not choices.is_fixed(old):
            counts = np.sum([own for other, own in zip(declared, sums) if other is old], axis=0)
            new = linear.refitted(counts)
            if not isinstance(new, Linear) or new.weights.shape != old.weights.shape:
                raise ModelError(
                    f"{type(old).__name__}.refitted must give a Linear with weights of the same shape"
                )
            made[id(old)] = new
    return [made.get(id(old), old) for old in declared]
