"""UOB-REPS: adversarial losses, bandit feedback and unknown transitions."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, POSITIVE_PROBABILITY
from jaxbandits.core.estimates import as_drawn
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, WithConstants
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.mdp.base import log_union_bound
from jaxbandits.mdp.reps import OccupancyLearner, successors
from jaxbandits.mdp.tables import add_along_episode, at_visits
from jaxbandits.settings.episodic import EpisodicProblem, int32_range
from jaxbandits_kernels.solvers.numerics import rarely
from jaxbandits_kernels.solvers.occupancy import Occupancy, Polytope, upper_reach


class ConfidenceSet(NamedTuple):
    """Bounds on each transition probability. They are renewed when some pair's visits have doubled."""

    polytope: Polytope
    counts: Array
    visits: Array
    # The visits to each pair that would end this epoch.
    limits: Array
    epochs: Array

    @classmethod
    def start(cls, problem: EpisodicProblem) -> "ConfidenceSet":
        shape = (*problem.mix_shape, problem.states)
        members = jnp.asarray(problem.members)
        upper = jnp.broadcast_to(successors(members), shape).astype(float)
        polytope = Polytope(jnp.asarray(problem.start), members, jnp.zeros(shape), upper)
        visits = jnp.zeros(problem.mix_shape, int)
        return cls(polytope, jnp.zeros(shape, int), visits, visits + 1, jnp.int32(0))

    def add(self, episode: Episode, width: ArrayLike, log_factor: ArrayLike) -> "ConfidenceSet":
        """After n visits the bounds are P̄ ± width · (2 √(P̄ L/m) + 14 L/3m), with m = max(1, n − 1)."""
        pairs = (episode.states, episode.actions)
        counts = add_along_episode(self.counts, (*pairs, episode.next_states.at[-1].set(0)))
        visits = add_along_episode(self.visits, pairs)

        def renew(epoch: tuple[Array, ...]) -> tuple[Array, ...]:
            *_, epochs = epoch
            seen = visits[..., None].astype(float)
            mean = counts.astype(float) / jnp.maximum(seen, 1)
            share = log_factor / jnp.maximum(seen - 1, 1)
            radius = jnp.where(seen > 0, width * (2 * jnp.sqrt(mean * share) + 14 / 3 * share), 1)
            upper = jnp.where(successors(self.polytope.members), jnp.minimum(mean + radius, 1), 0)
            return jnp.maximum(mean - radius, 0), upper, jnp.maximum(2 * visits, 1), epochs + 1

        epoch = (self.polytope.lower, self.polytope.upper, self.limits, self.epochs)
        lower, upper, limits, epochs = rarely((visits >= self.limits).any(), renew, epoch)  # type: ignore[arg-type]
        return ConfidenceSet(self.polytope._replace(lower=lower, upper=upper), counts, visits, limits, epochs)


class UnknownTransitionsLearner(WithConstants, OccupancyLearner, kw_only=True):
    """An occupancy learner that estimates the transitions."""

    width: float = real(POSITIVE, default=None)
    delta: float = real(POSITIVE_PROBABILITY, default=0.05, indirect=True)
    log_factor: float = real(POSITIVE, default=None)
    constants: str = static(default="practical", kw_only=True)

    def resolve(self, problem: Problem) -> Self:
        assert isinstance(problem, EpisodicProblem)
        events = problem.horizon * problem.layered_states * problem.actions
        return super().resolve(problem).with_defaults(log_factor=log_union_bound(events, self.delta))


class UOBREPSState(NamedTuple):
    occupancy: Occupancy
    confidence: ConfidenceSet


class UOBREPS(UnknownTransitionsLearner):
    """Exponential weights on the occupancy measures of every MDP in a confidence set.

    A visited pair's loss is estimated as ℓ/(u + γ), where u is the most that the policy could visit it
    under any MDP of the set. Then q(s, a, s′) minimises ⟨q′, estimates⟩ + KL(q′, q)/η over the set's
    occupancy measures. The set is P̄ ± width · (2 √(P̄ L/n) + 14 L/3n), where n is a pair's visits less
    one and L = ln(T |X||A|/δ), and is renewed when some pair's visits double. Each step is a layer, and
    |X| counts the states of all layers and the terminal one. The first state's distribution is known.

    Args:
        eta: η; by default eta_scale · √(H ln(H |X||A|/δ)/(T |X||A|)).
        gamma: γ; by default gamma_scale times the same root.
        eta_scale, gamma_scale, width: Published, each is 1. The practical ones come from
            `benchmarks/calibration/mdp.py`.
        delta: The confidence level δ.
        log_factor: L, in place of the value above.
        tolerance: How nearly each projection conserves flow.
        constants: "practical" or "published".

    Example:
        >>> learner = jb.mdp.UOBREPS()

    Guarantee:
        Regret Õ(H |X| √(|A| T)) with high probability, for any losses and fixed transitions, with the
        published constants.

    Departures:
        Practical `eta_scale`, `gamma_scale` and `width` by default.

    Reference:
        Jin, Jin, Luo, Sra and Yu (2020), Learning adversarial Markov decision processes with bandit
        feedback and unknown transition.
    """

    eta: float = real(POSITIVE, default=None)
    gamma: float = real(NON_NEGATIVE, default=None)
    eta_scale: float = real(POSITIVE, default=None, indirect=True)
    gamma_scale: float = real(NON_NEGATIVE, default=None, indirect=True)
    overridden = (
        Ignored("eta_scale", eta=GIVEN),
        Ignored("gamma_scale", gamma=GIVEN),
        Ignored("delta", log_factor=GIVEN, eta=GIVEN, gamma=GIVEN),
    )
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "practical": {"eta_scale": 3, "gamma_scale": 0.03, "width": 0.01},
        "published": {"eta_scale": 1, "gamma_scale": 1, "width": 1},
    }

    def resolve(self, problem: Problem) -> Self:
        assert isinstance(problem, EpisodicProblem)
        learner = super().resolve(problem)
        pairs = problem.layered_states * problem.actions
        log_factor = log_union_bound(problem.steps * pairs, self.delta)
        root = log_factor**0.5 * math.sqrt(problem.steps / pairs / problem.horizon)
        return learner.with_defaults(eta=learner.eta_scale * root, gamma=learner.gamma_scale * root)

    def init(self, problem: Problem, key: Array) -> UOBREPSState:
        assert isinstance(problem, EpisodicProblem)
        confidence = ConfidenceSet.start(problem)
        return UOBREPSState(self._uniform(confidence.polytope), confidence)

    def act(self, state: UOBREPSState, context: Array, key: Array) -> Decision:
        return self._decide(state.occupancy, state.confidence.polytope, epochs=state.confidence.epochs)

    def update(self, state: UOBREPSState, decision: Decision, feedback: Episode, key: Array) -> UOBREPSState:
        policy = decision.action
        steps = int32_range(len(decision.action))
        polytope = state.confidence.polytope
        polytope = polytope._replace(
            lower=as_drawn(decision, polytope.lower, "lower"),
            upper=as_drawn(decision, polytope.upper, "upper"),
        )
        reach = upper_reach(polytope, policy, steps, feedback.states)
        visit_probabilities = reach * at_visits(policy, feedback.states, feedback.actions) + self.gamma
        confidence = state.confidence.add(feedback, self.width, self.log_factor)
        return UOBREPSState(
            self._step(state.occupancy, feedback, visit_probabilities, self.eta, confidence.polytope),
            confidence,
        )
