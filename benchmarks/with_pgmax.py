"""PGMax: sum-product BP under `jax.jit`. It runs in an environment of its own."""

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup
from problems import make
from timing import BP_ITERATIONS, DAMPING, Solve, measure


def build(method: str, kind: str, size: int, seed: int) -> list[Solve]:
    problem = make(kind, size, seed)
    count, states = problem.unary.shape
    variables = vgroup.NDVarArray(num_states=states, shape=(count,))
    graph, handles = fgraph.FactorGraph(variable_groups=variables), variables[:]
    for scopes, costs in problem.groups:
        members = [[handles[variable] for variable in scope] for scope in scopes.tolist()]
        if scopes.shape[1] == 2:
            graph.add_factors(
                fgroup.PairwiseFactorGroup(variables_for_factors=members, log_potential_matrix=-costs)
            )
        else:
            configurations = np.array(list(np.ndindex(costs.shape)))
            graph.add_factors(fgroup.EnumFactorGroup(members, configurations, log_potentials=-costs.ravel()))
    bp = infer.build_inferer(graph.bp_state, backend="bp")

    @jax.jit
    def run(arrays: object) -> jax.Array:
        arrays = bp.run(arrays, num_iters=BP_ITERATIONS, damping=DAMPING, temperature=1.0)
        return infer.get_marginals(bp.get_beliefs(arrays))[variables]

    start = bp.init(evidence_updates={variables: -problem.unary})
    return [lambda: run(start).block_until_ready()]


if __name__ == "__main__":
    measure(build)
