"""THRML: chromatic Gibbs sampling under `jax.jit`, with spin nodes where the model allows them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import thrml
from problems import Problem, make
from thrml import models
from timing import BURN_IN, CHAINS, Solve, measure


class Counts(thrml.AbstractObserver):
    """Counts each block's states in place, which is the cheapest way to marginals."""

    states: int

    def __call__(self, program: Any, free: list[Any], clamped: Any, counts: list[Any], iteration: Any) -> Any:
        return [
            count + (block == jnp.arange(1, self.states)[:, None]) for count, block in zip(counts, free)
        ], None


def _spin_program(problem: Problem, nodes: list[Any], blocks: list[Any]) -> Any:
    ((scopes, costs),) = problem.groups
    costs, sign = np.broadcast_to(costs, (len(scopes), 2, 2)), np.array([-1, 1])
    biases = -problem.unary @ sign / 2
    np.add.at(biases, scopes, -np.stack([costs.sum(axis=2), costs.sum(axis=1)], axis=1) @ sign / 4)
    edges = [(nodes[a], nodes[b]) for a, b in scopes.tolist()]
    model = models.IsingEBM(
        nodes, edges, jnp.array(biases), jnp.array(-costs @ sign @ sign / 4), jnp.array(1.0)
    )
    return models.IsingSamplingProgram(model, blocks, [])


def _categorical_program(problem: Problem, nodes: list[Any], blocks: list[Any]) -> Any:
    states = problem.unary.shape[1]
    factors = [models.CategoricalEBMFactor([thrml.Block(nodes)], jnp.array(-problem.unary))]
    for scopes, costs in problem.groups:
        groups = [thrml.Block([nodes[variable] for variable in column]) for column in scopes.T.tolist()]
        weights = np.broadcast_to(-costs, (len(scopes), *[states] * len(groups)))
        factors.append(models.CategoricalEBMFactor(groups, jnp.array(weights)))
    samplers = [models.CategoricalGibbsConditional(states) for _ in blocks]
    return thrml.FactorSamplingProgram(thrml.BlockGibbsSpec(blocks, []), samplers, factors, [])


def build(method: str, kind: str, size: int, seed: int, sweeps: int) -> list[Solve]:
    problem = make(kind, size, seed)
    count, states = problem.unary.shape
    spins = kind in ("ising", "sparse2")
    nodes = [thrml.SpinNode() if spins else thrml.CategoricalNode() for _ in range(count)]
    members = [np.flatnonzero(problem.colours == colour) for colour in np.unique(problem.colours)]
    blocks = [thrml.Block([nodes[variable] for variable in block]) for block in members]
    program = (_spin_program if spins else _categorical_program)(problem, nodes, blocks)
    schedule, places = thrml.SamplingSchedule(BURN_IN, sweeps, 1), np.argsort(np.concatenate(members))

    def chain(key: jax.Array) -> jax.Array:
        start = [jnp.zeros(len(block), bool if spins else jnp.uint8) for block in members]
        counts = [jnp.zeros((states - 1, len(block)), jnp.int32) for block in members]
        counts, _ = thrml.sample_with_observation(key, program, schedule, start, [], counts, Counts(states))
        rest = jnp.concatenate(counts, axis=1).T[places] / sweeps
        return jnp.concatenate([1 - rest.sum(axis=1, keepdims=True), rest], axis=1)

    keys = jax.random.split(jax.random.key(0), CHAINS)
    together = jax.jit(lambda keys: jax.vmap(chain)(keys).mean(axis=0))
    in_turn = jax.jit(lambda keys: jax.lax.map(chain, keys).mean(axis=0))
    return [lambda: together(keys).block_until_ready(), lambda: in_turn(keys).block_until_ready()]


if __name__ == "__main__":
    measure(build)
