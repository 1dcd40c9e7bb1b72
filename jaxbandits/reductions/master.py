"""MASTER: restarts a learner when the world has changed."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, UNIT, Interval
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, Learner
from jaxbandits.core.module import derived, real
from jaxbandits.core.problem import Problem
from jaxbandits.core.state_form import shaped_as
from jaxbandits.core.wrapper import Wrapper
from jaxbandits.reductions import calibration, malg, stationarity
from jaxbandits.reductions.malg import Instance, Instances
from jaxbandits.reductions.stationarity import BlockStatistics
from jaxbandits_kernels.solvers.numerics import rarely

_LENGTH = Interval(1, calibration.LONGEST_BLOCK)
_USUAL_DELTA = 0.05
_ABILITIES = {
    "optimistic_value": "optimistic_value(state, context), an upper confidence bound on the best mean reward",
    "regret_rate": "regret_rate(problem, rounds), the order of that bound's mean excess over the rewards",
}


class MasterState(NamedTuple):
    # The block's length, and its rounds so far.
    block: Array
    position: Array
    instances: Instances
    statistics: BlockStatistics
    # For each test, the restarts that it caused and its greatest evidence so far.
    alarms: Array
    evidence: Array
    # Checked before a handover, which could hide a failed instance.
    is_healthy: Array


class Master(Wrapper):
    """Runs copies of an optimistic learner at many time scales, and restarts when the world has changed.

    Blocks double in length. A block of 2ⁿ rounds has one instance of `base` for its whole length, and each
    of its aligned spans of 2^m rounds has another with probability `frequency` · ρ(2ⁿ)/ρ(2^m). Only the
    shortest live instance plays and learns. Let g be its optimistic value, and U the block's least g.
    It all starts again, from the first block, if

    1. an instance of 2^m rounds ends, and the mean reward over its span is at least U + 9 `factor1` ρ(2^m);
    2. over the block's t rounds, the mean of g − reward is at least 3 `factor2` ρ(t).

    With the published constants, neither test can fail at a horizon that one can simulate. The practical ones
    are calibrated for each built-in base, and may also raise its default bonus. Your own class can declare
    them as `master_constants`. A base without any, or whose bonus you have set, gets cautious ones.

    Args:
        base: A `jb.Optimistic` learner on bounded values. Every instance is tuned to the whole horizon.
        tests: False leaves MALG.
        constants: "practical" or "published". It sets the fields below that you leave out.
        pace: ρ(t) is the base's `regret_rate` at `pace` · t rounds; 1 as published. The practical one brings
            ρ near 1/√t, since a worst-case rate may stay at its cap for the whole horizon.
        frequency: 1 as published.
        shortest: The shortest instance, rounded up to a power of 2; 1 as published.
        first_block: Rounded likewise. It is `shortest` as published, and the horizon in practice.
        factor1, factor2: ρ̂/ρ in each test; 6 (log₂ T + 1) ln(T/δ) as published.
        delta: That δ; 0.05 by default.

    Example:
        >>> learner = jb.reductions.Master(jb.bandits.UCB1())
        >>> malg = jb.reductions.Master(jb.linear.OFUL(), tests=False, constants="published")

    Guarantee:
        Dynamic regret Õ(min(√(LT), Δ^⅓ T^⅔ + √T)) for L unknown changes of total size Δ, over a √T base,
        with the published constants.

    Departures:
        The default constants are calibrated, and start with one block for the whole horizon. ρ and g are
        capped at 1. In an MDP, g is averaged over the first state.

    Reference:
        Wei and Luo (2021), Non-stationary reinforcement learning without prior knowledge: an optimal
        black-box approach. Procedure 31, Algorithms 32 and 33 and Theorem 28 of the thesis.
    """

    tests: bool = True
    constants: str = "practical"
    pace: float = real(POSITIVE, default=None)
    frequency: float = real(UNIT, default=None)
    shortest: float = real(_LENGTH, default=None)
    first_block: float = real(_LENGTH, default=None)
    factor1: float = real(NON_NEGATIVE, default=None)
    factor2: float = real(NON_NEGATIVE, default=None)
    delta: float = real(Interval(0, 1, open=True), default=None, indirect=True)
    problem: Problem = derived()
    overridden = (
        Ignored("factor1", "factor2", "delta", tests=False),
        Ignored("delta", constants="practical", cause="the practical constants"),
        Ignored("delta", factor1=GIVEN, factor2=GIVEN),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_base(self.base)
        one_of("Master's constants", self.constants, ("practical", "published"))

    def resolve(self, problem: Problem) -> Self:
        if self.tests:
            stationarity.check_testable(problem)
        base = self.base
        if self.constants == "practical":
            base, calibrated = calibration.calibrated_base(base, problem)
        base = base.resolve(problem)
        natural_pace = calibration.natural_pace(base, problem)
        if self.constants == "practical":
            pace = natural_pace if self.pace is None else self.pace
            defaults = calibration.practical_constants(calibrated, problem, pace)
        else:
            delta = _USUAL_DELTA if self.delta is None else self.delta
            defaults = calibration.published_constants(problem, delta)
        learner = self.rebuilt(base=base, problem=problem).with_defaults(**defaults)
        return learner.with_defaults(first_block=learner.shortest)

    def is_tuned_to_horizon(self, problem: Problem) -> bool:
        return True

    @property
    def _longest_block(self) -> int:
        return min(1 << (self.problem.horizon - 1).bit_length(), calibration.LONGEST_BLOCK)

    def _rounded_length(self, rounds: float) -> Array:
        """`rounds` rounded up to a power of 2, and at most the longest block."""
        return 1 << malg.order_of(jnp.minimum(jnp.ceil(rounds), self._longest_block))

    def _rate(self, rounds: Array) -> Array:
        """ρ."""
        base: Any = self.base
        return jnp.minimum(base.regret_rate(self.problem, self.pace * rounds.astype(float)), 1)

    def _draw_starting(self, key: Array, position: Array, block: Array) -> Array:
        def probability(length: Array) -> Array:
            return self.frequency * self._rate(block) / self._rate(length)

        return malg.draw_starting(key, position, block, self._rounded_length(self.shortest), probability)

    def _new_instance(self, key: Array) -> Instance:
        return Instance.new(self.base.init(self.problem, jax.random.fold_in(key, malg.SCHEDULE_ROW)))

    def init(self, problem: Problem, key: Array) -> MasterState:
        block = self._rounded_length(self.first_block)
        position = jnp.int32(0)
        orders = self._longest_block.bit_length()
        alive = self._draw_starting(key, position, block)
        return MasterState(
            block=block,
            position=position,
            instances=Instances.start(alive, self._new_instance(key), orders),
            statistics=BlockStatistics.empty(orders),
            alarms=jnp.zeros(2, jnp.int32),
            evidence=jnp.full(2, -jnp.inf, float),
            is_healthy=jnp.ones((), bool),
        )

    def act(self, state: MasterState, context: Any, key: Array) -> Decision:
        active = state.instances.active
        action, base_info = self.base.act(active.state, context, key)
        value = stationarity.optimistic_value(self.base, self.problem, active.state, context).clip(0, 1)
        info = {
            "restarts": state.alarms.sum(),
            "alarms": state.alarms,
            "evidence": state.evidence,
            "block": state.block,
            "alive": state.instances.alive,
            "active": malg.shortest_of(state.instances.alive),
            "age": active.rounds,
            "optimistic_value": value,
            "bound": jnp.minimum(state.statistics.bound, value),
            "base": base_info,
        }
        return Decision(action, info)

    def update(self, state: MasterState, decision: Decision, feedback: Any, key: Array) -> MasterState:
        # The active instance learns.
        active = state.instances.active
        updated = self.base.update(
            active.state, Decision(decision.action, decision.info["base"]), feedback, key
        )
        active = Instance(active.rounds + 1, shaped_as(self.base, active.state, updated))
        reward = self.reward_of(decision.action, feedback)
        statistics = state.statistics.after_round(decision.info["optimistic_value"], reward)

        # The tests.
        position = state.position + 1
        ending = state.instances.alive & malg.lengths_dividing(position)
        no_evidence = jnp.array(-jnp.inf, float)
        rise = rarely(ending != 0, lambda _: statistics.evidence_of_rise(ending, self._rate), no_evidence)
        fall = statistics.evidence_of_fall(position, self._rate)
        evidence = jnp.stack([rise, fall])
        fails = evidence >= jnp.array([self.factor1, self.factor2]) if self.tests else jnp.zeros(2, bool)
        # If both fail, the restart is counted for Test 1.
        is_cause = jnp.stack([fails[0], fails[1] & ~fails[0]])
        is_healthy = self.base.is_healthy(active.state) & ~jnp.isnan(fall)

        # A block that is over ends all its instances. The next is twice as long, unless a test failed.
        is_over = fails.any() | (position == state.block)
        doubled = 2 * jnp.minimum(state.block, max(self._longest_block // 2, 1))
        block = jnp.where(is_over, doubled, state.block)
        block = jnp.where(fails.any(), self._rounded_length(self.first_block), block)
        position = jnp.where(is_over, 0, position)
        ending = jnp.where(is_over, state.instances.alive, ending)
        starting = self._draw_starting(key, position, block)

        def hand_over(old: tuple[Instances, BlockStatistics]) -> tuple[Instances, BlockStatistics]:
            instances, statistics = old
            instances = instances.handed_over(ending, starting, lambda: self._new_instance(key))
            return instances, statistics.after_handover(is_over, starting)

        instances = state.instances._replace(active=active)
        instances, statistics = rarely((ending | starting) != 0, hand_over, (instances, statistics))
        return MasterState(
            block=block,
            position=position,
            instances=instances,
            statistics=statistics,
            alarms=state.alarms + is_cause.astype(jnp.int32),
            evidence=jnp.maximum(state.evidence, evidence),
            is_healthy=is_healthy,
        )

    def is_healthy(self, state: MasterState) -> Array:
        return state.is_healthy


def _check_base(base: Any) -> None:
    if not isinstance(base, Learner):
        raise InputError(f"Master's base must be a learner, such as jb.bandits.UCB1(), but is {base!r}.")
    missing = [text for name, text in _ABILITIES.items() if not callable(getattr(base, name, None))]
    if missing:
        raise InputError(f"Master needs a jb.Optimistic base, but {base!r} lacks {'; and '.join(missing)}.")
    if not base.signal.needs_bounds:
        raise InputError(
            f"Master's tests need bounded rewards, but {base!r} takes {base.signal.value}. "
            "Give the environment bounds, and the base no sigma."
        )
    if base.setting == "olo":
        raise InputError(f"Master needs rewards in [0, 1], which the olo setting of {base!r} does not give.")
