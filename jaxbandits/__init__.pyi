from . import (
    bandits,
    bounds,
    contextual,
    domains,
    envs,
    experts,
    linear,
    mdp,
    metrics,
    olo,
    ops,
    reductions,
    samplers,
    testing,
)
from .bandits.index import IndexPolicy
from .core.checks import NON_NEGATIVE, POSITIVE, UNIT, Interval
from .core.comparators import Fixed, Switches
from .core.corruption import Excluding, RegretBound, Robust
from .core.environment import Environment
from .core.errors import InputError
from .core.ignored import GIVEN, Ignored
from .core.learner import BanditLearner, Decision, EpisodicLearner, ExpertLearner, Learner, Optimistic
from .core.module import real, static
from .core.problem import Episode, Problem
from .core.units import Signal
from .engine.rollout import Rollout, rollout
from .forecasting import Replay, replay
from .gradients.estimate import Gradient, regret_gradient
from .gradients.expected import expected_regret
from .gradients.objectives import CVaR, Quantile
from .gradients.outcome import Search
from .gradients.search import tune, worst_case
from .results.grid import Grid
from .results.growth import Growth
from .results.loading import load
from .results.result import Result
from .results.tables import export
from .settings.contextual import Context, ContextualLearner, ContextualProblem
from .settings.linear import ConvexLearner, EstimatesLosses, LinearLearner
from .settings.olo import OLOLearner
from .study.examine import History, examine
from .study.failures import NumericalError
from .study.grid import grid, growth
from .study.learners import sweep
from .study.simulate import simulate
from .version import __version__

__all__ = [
    "GIVEN",
    "NON_NEGATIVE",
    "POSITIVE",
    "UNIT",
    "BanditLearner",
    "CVaR",
    "Context",
    "ContextualLearner",
    "ContextualProblem",
    "ConvexLearner",
    "Decision",
    "Environment",
    "Episode",
    "EpisodicLearner",
    "EstimatesLosses",
    "Excluding",
    "ExpertLearner",
    "Fixed",
    "Gradient",
    "Grid",
    "Growth",
    "History",
    "Ignored",
    "IndexPolicy",
    "InputError",
    "Interval",
    "Learner",
    "LinearLearner",
    "NumericalError",
    "OLOLearner",
    "Optimistic",
    "Problem",
    "Quantile",
    "RegretBound",
    "Replay",
    "Result",
    "Robust",
    "Rollout",
    "Search",
    "Signal",
    "Switches",
    "__version__",
    "bandits",
    "bounds",
    "contextual",
    "domains",
    "envs",
    "examine",
    "expected_regret",
    "experts",
    "export",
    "grid",
    "growth",
    "linear",
    "load",
    "mdp",
    "metrics",
    "olo",
    "ops",
    "real",
    "reductions",
    "regret_gradient",
    "replay",
    "rollout",
    "samplers",
    "simulate",
    "static",
    "sweep",
    "testing",
    "tune",
    "worst_case",
]
