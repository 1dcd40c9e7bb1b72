"""The MDP algorithm of "Bias no more": a log barrier on occupancy measures, with increasing rates."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, Interval, namespace
from jaxbandits.core.estimates import as_drawn
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.mdp.tables import at_visits
from jaxbandits.mdp.uob_reps import ConfidenceSet, UnknownTransitionsLearner
from jaxbandits.settings.episodic import EpisodicProblem
from jaxbandits_kernels.solvers.cones import BARRIER, Geometry
from jaxbandits_kernels.solvers.occupancy import Occupancy, Polytope, upper_reach

# At shorter horizons the printed floor could leave no feasible measure.
_SHORTEST_FOR_FLOOR = 1000


class LogBarrierREPSState(NamedTuple):
    """The last three are (steps, states, actions)."""

    occupancy: Occupancy
    confidence: ConfidenceSet
    upper_bounds: Array
    thresholds: Array
    rates: Array


class LogBarrierREPS(UnknownTransitionsLearner):
    """UOB-REPS with a log barrier whose rates rise, for regret that follows the best policy's loss.

    A visited pair's loss is estimated as ℓ/u, with the upper occupancy bound u and the confidence set of
    `UOBREPS`. The regulariser is Σ −ln q(s, a, s′)/η(s, a), and every q(s, a, s′) is at least `floor`.
    Wherever the new policy's 1/u reaches a pair's threshold, which starts at 2 |its layer| |A|, the
    threshold becomes 2/u and the pair's rate is multiplied by `growth`.

    Args:
        eta: The first rate; by default min(cap, eta_scale · √(|X|² |A|/(H L*))).
        best_loss: L*, a guess of the best policy's total loss in [0, 1] units; by default H T.
        eta_scale, cap, width: Published, 1, 1/2 and 2. The practical cap is 1, and the other two come from
            `benchmarks/calibration/mdp.py`.
        growth: By default exp(1/(7 ln T)).
        floor: By default as under Departures. One that leaves no feasible measure is reported as a numerical
            failure.
        delta, log_factor, tolerance, constants: As in `UOBREPS`.

    Example:
        >>> learner = jb.mdp.LogBarrierREPS()

    Guarantee:
        Regret Õ(√L*) with high probability, even against an adaptive adversary, with the published width and
        a small η tuned to the best policy's loss L*.

    Departures:
        Practical constants by default. The source's slides give the method but no constants: `eta_scale` and
        `cap` are ours in both presets, and the width, thresholds, growth and floor are not checked against
        the paper. The floor, 1/(T³ |X|² |A|), takes T to be at least 1000, and shrinks with the least likely
        first state.

    Reference:
        Lee, Luo, Wei and Zhang (2020), Bias no more: high-probability data-dependent regret bounds for
        adversarial bandits and MDPs.
    """

    eta: float = real(POSITIVE, default=None)
    best_loss: float = real(NON_NEGATIVE, default=None, indirect=True)
    eta_scale: float = real(POSITIVE, default=None, indirect=True)
    cap: float = real(POSITIVE, default=None, indirect=True)
    growth: float = real(Interval(1), default=None)
    floor: float = real(Interval(0, 1, open=True), default=None)
    overridden = (Ignored("best_loss", "eta_scale", "cap", eta=GIVEN), Ignored("delta", log_factor=GIVEN))
    geometry: ClassVar[Geometry] = BARRIER
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "practical": {"eta_scale": 30, "cap": 1, "width": 0.01},
        "published": {"eta_scale": 1, "cap": 0.5, "width": 2},
    }

    def resolve(self, problem: Problem) -> Self:
        assert isinstance(problem, EpisodicProblem)
        learner = super().resolve(problem).with_defaults(best_loss=problem.steps * problem.horizon)
        xp = namespace(self, problem)
        size = float(problem.layered_states) ** 2 * problem.actions
        tuned = learner.eta_scale * xp.sqrt(size / problem.steps / xp.maximum(learner.best_loss, 1))
        rarest = xp.where(problem.start > 0, problem.start, 1).min()
        return learner.with_defaults(
            eta=xp.minimum(learner.cap, tuned),
            growth=math.exp(1 / (7 * math.log(max(problem.horizon, 2)))),
            floor=rarest / (max(problem.horizon, _SHORTEST_FOR_FLOOR) ** 3 * size),
        )

    def _upper_bounds(self, occupancy: Occupancy, polytope: Polytope) -> Array:
        policy = self.geometry.normalised(occupancy.mass_dual)
        steps, states = jnp.asarray(np.indices(policy.shape[:2], np.int32).reshape(2, -1))
        return policy * upper_reach(polytope, policy, steps, states).reshape(*policy.shape[:2], 1)

    def init(self, problem: Problem, key: Array) -> LogBarrierREPSState:
        assert isinstance(problem, EpisodicProblem)
        confidence = ConfidenceSet.start(problem)
        shape = problem.mix_shape
        start, members, *_ = confidence.polytope
        # While the set holds every MDP, any state after the first can be reached for certain.
        reach = jnp.concatenate([start[None], members[1:].astype(float)])[..., None]
        thresholds = 2.0 * problem.actions * members.sum(1).astype(float)[:, None, None]
        tables = (jnp.broadcast_to(table, shape) for table in (reach / problem.actions, thresholds, self.eta))
        return LogBarrierREPSState(self._uniform(confidence.polytope), confidence, *tables)

    def act(self, state: LogBarrierREPSState, context: Array, key: Array) -> Decision:
        info = {"epochs": state.confidence.epochs, "upper_bounds": state.upper_bounds, "rates": state.rates}
        return self._decide(state.occupancy, state.confidence.polytope, **info)

    def update(
        self, state: LogBarrierREPSState, decision: Decision, feedback: Episode, key: Array
    ) -> LogBarrierREPSState:
        visit_probabilities = at_visits(
            as_drawn(decision, state.upper_bounds, "upper_bounds"), feedback.states, feedback.actions
        )
        confidence = state.confidence.add(feedback, self.width, self.log_factor)
        occupancy = self._step(
            state.occupancy, feedback, visit_probabilities, state.rates, confidence.polytope, self.floor
        )
        bounds = self._upper_bounds(occupancy, confidence.polytope)
        rises = confidence.polytope.members[..., None] & (bounds * state.thresholds <= 1)
        thresholds = jnp.where(rises, 2 / bounds, state.thresholds)
        rates = jnp.where(rises, self.growth * state.rates, state.rates)
        return LogBarrierREPSState(occupancy, confidence, bounds, thresholds, rates)
