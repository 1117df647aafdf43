"""Discrete random fields: declare a networkx graph, and swap the inference backend with one word.

p(x) is proportional to exp(-E(x)), where E is a sum of costs in nats and `inf` forbids a configuration.
"""

import importlib
from typing import TYPE_CHECKING, Any

from msrf_graph.backends.auto import Auto
from msrf_graph.backends.enumeration import Enumerate
from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.shared.backend import Backend, Iterative, Run, Solution
from msrf_graph.display.drawing import draw
from msrf_graph.errors import (
    ConvergenceWarning,
    DataWarning,
    Error,
    FormatError,
    ImpossibleEvidence,
    ModelError,
    NoSolutionFound,
    PluginWarning,
    TooLarge,
    Unsupported,
)
from msrf_graph.extensions.demo import Demo, Showcase
from msrf_graph.factors import (
    CPT,
    AllDifferent,
    Clause,
    Count,
    Each,
    Function,
    Grid,
    Linear,
    NoisyOr,
    Parity,
    Potts,
    Table,
    TruncatedLinear,
    TruncatedQuadratic,
)
from msrf_graph.formats import read, read_evidence, write
from msrf_graph.formats.conversion import from_pgmpy, to_pgmpy
from msrf_graph.model.builder import Builder
from msrf_graph.model.configurations import MAX_TABLE_ENTRIES
from msrf_graph.model.evidence import Likelihood
from msrf_graph.model.factor import Factor, frozen_array
from msrf_graph.model.family import Costs, Effort, Family, Posterior, Sums
from msrf_graph.model.field import Field
from msrf_graph.model.graph import add_factor, factors_of, submodel, variables
from msrf_graph.model.nodes import is_missing
from msrf_graph.queries.answers import Assignment, Joint, LogPartition, Marginals, Samples
from msrf_graph.queries.asking import energy, log_partition, marginals, most_probable, sample, steps
from msrf_graph.queries.comparison import Comparison, compare
from msrf_graph.queries.examples import bind, compile
from msrf_graph.queries.joints import joint
from msrf_graph.queries.marginal_map import MarginalAssignment
from msrf_graph.queries.planning import Plan, plan
from msrf_graph.queries.sequences import filtered
from msrf_graph.templates.template import Template

# A small exact query needs none of these, so they are imported on first use.
_LAZY = {
    "Ancestral": "msrf_graph.backends.ancestral",
    "Gibbs": "msrf_graph.backends.gibbs",
    "GraphCut": "msrf_graph.backends.graph_cut",
    "LoopyBP": "msrf_graph.backends.loopy_bp",
    "MiniBucket": "msrf_graph.backends.mini_bucket",
    "Pgmpy": "msrf_graph.backends.pgmpy_oracle",
    "Relaxation": "msrf_graph.backends.relaxation",
    "Search": "msrf_graph.backends.search",
    "Ganak": "msrf_graph.backends.solvers.ganak",
    "Toulbar2": "msrf_graph.backends.solvers.toulbar2",
    "Tempering": "msrf_graph.backends.tempering",
    "TRWS": "msrf_graph.backends.trws",
    "Animation": "msrf_graph.display.animation",
    "animate": "msrf_graph.display.animation",
    "draw_junction_tree": "msrf_graph.display.junction_tree",
    "Learner": "msrf_graph.learning",
    "fit": "msrf_graph.learning",
    "network": "msrf_graph.learning.blank",
    "do": "msrf_graph.queries.interventions",
    "predict": "msrf_graph.queries.prediction",
    "top": "msrf_graph.queries.ranking",
    "FactorMarginals": "msrf_graph.queries.scopes",
    "factor_marginals": "msrf_graph.queries.scopes",
    "Conditional": "msrf_graph.queries.structure",
    "conditional": "msrf_graph.queries.structure",
    "dag": "msrf_graph.queries.structure",
}
if TYPE_CHECKING:
    from msrf_graph.backends.ancestral import Ancestral
    from msrf_graph.backends.gibbs import Gibbs
    from msrf_graph.backends.graph_cut import GraphCut
    from msrf_graph.backends.loopy_bp import LoopyBP
    from msrf_graph.backends.mini_bucket import MiniBucket
    from msrf_graph.backends.pgmpy_oracle import Pgmpy
    from msrf_graph.backends.relaxation import Relaxation
    from msrf_graph.backends.search import Search
    from msrf_graph.backends.solvers.ganak import Ganak
    from msrf_graph.backends.solvers.toulbar2 import Toulbar2
    from msrf_graph.backends.tempering import Tempering
    from msrf_graph.backends.trws import TRWS
    from msrf_graph.display.animation import Animation, animate
    from msrf_graph.display.junction_tree import draw_junction_tree
    from msrf_graph.learning import Learner, fit
    from msrf_graph.learning.blank import network
    from msrf_graph.queries.interventions import do
    from msrf_graph.queries.prediction import predict
    from msrf_graph.queries.ranking import top
    from msrf_graph.queries.scopes import FactorMarginals, factor_marginals
    from msrf_graph.queries.structure import Conditional, conditional, dag
else:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


__version__ = "0.2.0"

__all__ = [
    "CPT",
    "MAX_TABLE_ENTRIES",
    "TRWS",
    "AllDifferent",
    "Ancestral",
    "Animation",
    "Assignment",
    "Auto",
    "Backend",
    "Builder",
    "Clause",
    "Comparison",
    "Conditional",
    "ConvergenceWarning",
    "Costs",
    "Count",
    "DataWarning",
    "Demo",
    "Each",
    "Effort",
    "Enumerate",
    "Error",
    "Factor",
    "FactorMarginals",
    "Family",
    "Field",
    "FormatError",
    "Function",
    "Ganak",
    "Gibbs",
    "GraphCut",
    "Grid",
    "ImpossibleEvidence",
    "Iterative",
    "Joint",
    "JunctionTree",
    "Learner",
    "Likelihood",
    "Linear",
    "LogPartition",
    "LoopyBP",
    "MarginalAssignment",
    "Marginals",
    "MiniBucket",
    "ModelError",
    "NoSolutionFound",
    "NoisyOr",
    "Parity",
    "Pgmpy",
    "Plan",
    "PluginWarning",
    "Posterior",
    "Potts",
    "Relaxation",
    "Run",
    "Samples",
    "Search",
    "Showcase",
    "Solution",
    "Sums",
    "Table",
    "Tempering",
    "Template",
    "TooLarge",
    "Toulbar2",
    "TruncatedLinear",
    "TruncatedQuadratic",
    "Unsupported",
    "add_factor",
    "animate",
    "bind",
    "compare",
    "compile",
    "conditional",
    "dag",
    "do",
    "draw",
    "draw_junction_tree",
    "energy",
    "factor_marginals",
    "factors_of",
    "filtered",
    "fit",
    "from_pgmpy",
    "frozen_array",
    "is_missing",
    "joint",
    "log_partition",
    "marginals",
    "most_probable",
    "network",
    "plan",
    "predict",
    "read",
    "read_evidence",
    "sample",
    "steps",
    "submodel",
    "to_pgmpy",
    "top",
    "variables",
    "write",
]
