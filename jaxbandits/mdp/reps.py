"""Mirror descent on occupancy measures, and O-REPS, its form for known transitions."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, Interval
from jaxbandits.core.estimates import as_drawn
from jaxbandits.core.learner import Decision, EpisodicLearner
from jaxbandits.core.module import real
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.mdp.tables import add_along_episode, at_visits
from jaxbandits.settings.episodic import EpisodicProblem, occupancies
from jaxbandits_kernels.solvers.cones import ENTROPIC, Geometry
from jaxbandits_kernels.solvers.occupancy import Occupancy, Polytope, project


def successors(members: Array) -> Array:
    """Which states each step may lead to, (steps, 1, 1, states). State 0 stands for the terminal one."""
    terminal = np.arange(members.shape[1]) == 0
    return jnp.concatenate([members[1:], terminal[None]])[:, None, None]


class OccupancyLearner(EpisodicLearner, kw_only=True):
    """Keeps an occupancy measure q as its state's `occupancy`, and plays π(a | s) ∝ q(s, a).

    A projection that does not reach `tolerance` is reported as a numerical failure.
    """

    geometry: ClassVar[Geometry] = ENTROPIC
    tolerance: float = real(Interval(0, 0.01, open=True), default=1e-9, indirect=True)

    def _measure(self, masses: Array, shares: Array) -> Occupancy:
        """The occupancy measure q(s, a, s′) = masses(s, a) · shares(s′ | s, a)."""
        mass_dual = self.geometry.regulariser.dual_of(jnp.where(masses > 0, masses, 1))
        return Occupancy(shares, mass_dual, jnp.int32(0), jnp.zeros(()))

    def _uniform(self, polytope: Polytope) -> Occupancy:
        """Uniform within each layer, but for the first state's own distribution."""
        layers = polytope.members / polytope.members.sum(1, keepdims=True)
        states, actions = jnp.concatenate([polytope.start[None], layers[1:]]), polytope.upper.shape[2]
        masses = jnp.repeat(states[..., None] / actions, actions, -1)
        return self._measure(masses, polytope.upper / polytope.upper.sum(-1, keepdims=True))

    def _decide(self, occupancy: Occupancy, polytope: Polytope, **info: Array) -> Decision:
        flows = occupancy.masses(self.geometry, polytope.members)[..., None] * occupancy.shares
        solver = {"passes": occupancy.passes, "residual": occupancy.residual}
        bounds = {"lower": polytope.lower, "upper": polytope.upper}
        return Decision(
            self.geometry.normalised(occupancy.mass_dual), {"flows": flows} | solver | bounds | info
        )

    def _step(
        self,
        occupancy: Occupancy,
        episode: Episode,
        visit_probabilities: Array,
        rates: Any,
        polytope: Polytope,
        floor: Any = None,
    ) -> Occupancy:
        """The mirror step on the losses of `episode`, each divided by the probability of its visit."""
        pairs = (episode.states, episode.actions)
        estimates = add_along_episode(
            jnp.zeros_like(occupancy.mass_dual), pairs, episode.values / visit_probabilities
        )
        dual = occupancy.dual(self.geometry) + (rates * estimates)[..., None]
        return project(self.geometry, dual, rates, polytope, floor, self.tolerance)

    def is_healthy(self, state: Any) -> Array:
        return ~jnp.isnan(state.occupancy.mass_dual).any()


class OREPSState(NamedTuple):
    occupancy: Occupancy
    polytope: Polytope


class OREPS(OccupancyLearner):
    """Exponential weights on the occupancy measures of known transitions, with bandit feedback.

    A visited pair's loss is estimated as ℓ/(q + γ). Then q becomes the occupancy measure that minimises
    ⟨q′, estimates⟩ + KL(q′, q)/η. It starts from the uniform policy's.

    Args:
        eta: η; by default √(H ln(|X||A|/H)/(T |X||A|)), where |X| counts the states of all H layers
            and the terminal one.
        gamma: γ. The paper has none.
        tolerance: How nearly each projection conserves flow.

    Example:
        >>> learner = jb.mdp.OREPS()

    Guarantee:
        Expected regret Õ(√(H |X||A| T)) against any fixed sequence of losses, with the default η and γ.

    Departures:
        None.

    Reference:
        Zimin and Neu (2013), Online learning in episodic Markovian decision processes by relative entropy
        policy search.
    """

    eta: float = real(POSITIVE, default=None)
    gamma: float = real(NON_NEGATIVE, default=0.0)

    def resolve(self, problem: Problem) -> Self:
        assert isinstance(problem, EpisodicProblem)
        problem.known_transitions("OREPS")
        pairs = problem.layered_states * problem.actions / problem.steps
        return self.with_defaults(eta=math.sqrt(math.log(pairs) / (problem.horizon * pairs)))

    def init(self, problem: Problem, key: Array) -> OREPSState:
        assert isinstance(problem, EpisodicProblem)
        transitions = problem.known_transitions("OREPS")
        shape = problem.mix_shape
        masses = occupancies(transitions, problem.start, jnp.full(shape, 1 / problem.actions))
        members = masses.sum(-1) > 0
        rows = jnp.broadcast_to(jnp.maximum(transitions.dense(), 0), (*shape, problem.states))
        rows = jnp.concatenate([rows[:-1], jnp.broadcast_to(successors(members)[-1:], rows[-1:].shape)])
        return OREPSState(
            self._measure(masses, rows), Polytope(jnp.asarray(problem.start), members, rows, rows)
        )

    def act(self, state: OREPSState, context: Array, key: Array) -> Decision:
        return self._decide(*state, dual=state.occupancy.mass_dual)

    def update(self, state: OREPSState, decision: Decision, feedback: Episode, key: Array) -> OREPSState:
        dual = as_drawn(decision, state.occupancy.mass_dual, "dual")
        visit_probabilities = jnp.exp(-at_visits(dual, feedback.states, feedback.actions)) + self.gamma
        return state._replace(
            occupancy=self._step(state.occupancy, feedback, visit_probabilities, self.eta, state.polytope)
        )
