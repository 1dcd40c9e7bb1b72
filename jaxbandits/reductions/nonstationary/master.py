"""MASTER."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, UNIT, Interval
from jaxbandits.core.errors import one_of
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.core.state_form import shaped_as
from jaxbandits.core.wrapper import Wrapper
from jaxbandits.reductions import calibration
from jaxbandits.reductions.nonstationary import requirements, schedule
from jaxbandits.reductions.nonstationary.instances import Instance, Instances
from jaxbandits.reductions.nonstationary.stationarity import Record
from jaxbandits_kernels.solvers.numerics import rarely

_LENGTH = Interval(1, calibration.LONGEST_BLOCK)
_USUAL_DELTA = 0.05


class MasterState(NamedTuple):
    # The block's length, and its rounds so far.
    block: Array
    position: Array
    instances: Instances
    record: Record
    # For each test, the restarts that it caused and its greatest evidence so far.
    alarms: Array
    evidence: Array
    # Taken before a handover, which could hide a failed instance.
    is_sound: Array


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
        problem: `resolve` fills it in.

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
    problem: Problem = None  # type: ignore[assignment]
    overridden = (
        Ignored("factor1", "factor2", "delta", tests=False),
        Ignored("delta", constants="practical", cause="the practical constants"),
        Ignored("delta", factor1=GIVEN, factor2=GIVEN),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        requirements.check_base(self.base)
        one_of("Master's constants", self.constants, ("practical", "published"))

    def resolve(self, problem: Problem) -> Self:
        if self.tests:
            requirements.check_testable(problem)
        base, chosen = (
            calibration.calibrated_base(self.base, problem)
            if self.constants == "practical"
            else (self.base, None)
        )
        base = base.resolve(problem)
        pace = calibration.natural_pace(base, problem)
        if chosen is None:
            chosen = calibration.published_constants(
                problem, _USUAL_DELTA if self.delta is None else self.delta
            )
        else:
            chosen = calibration.practical_constants(
                chosen, problem, pace if self.pace is None else self.pace
            )
        learner = self.replace(base=base, problem=problem).with_defaults(**chosen)
        return learner.with_defaults(first_block=learner.shortest)

    def is_tuned_to_horizon(self, problem: Problem) -> bool:
        return True

    @property
    def _longest(self) -> int:
        return min(1 << (self.problem.horizon - 1).bit_length(), calibration.LONGEST_BLOCK)

    def _length(self, rounds: float) -> Array:
        return 1 << schedule.order_of(jnp.minimum(jnp.ceil(rounds), self._longest))

    def _rate(self, rounds: Array) -> Array:
        base: Any = self.base
        return jnp.minimum(base.regret_rate(self.problem, self.pace * rounds.astype(float)), 1)

    def _starting(self, key: Array, position: Array, block: Array) -> Array:
        def chance(length: Array) -> Array:
            return self.frequency * self._rate(block) / self._rate(length)

        return schedule.starting(key, position, block, self._length(self.shortest), chance)

    def _fresh(self, key: Array) -> Instance:
        return Instance.holding(self.base.init(self.problem, jax.random.fold_in(key, schedule.SCHEDULE_ROW)))

    def init(self, problem: Problem, key: Array) -> MasterState:
        block, start, orders = self._length(self.first_block), jnp.int32(0), self._longest.bit_length()
        instances = Instances.start(self._starting(key, start, block), self._fresh(key), orders)
        counts = jnp.zeros(2, jnp.int32), jnp.full(2, -jnp.inf, float)
        return MasterState(block, start, instances, Record.empty(orders), *counts, jnp.ones((), bool))

    def act(self, state: MasterState, context: Any, key: Array) -> Decision:
        rounds, own = state.instances.active
        action, base_info = self.base.act(own, context, key)
        value = requirements.optimistic_value(self.base, self.problem, own, context).clip(0, 1)
        info = {
            "restarts": state.alarms.sum(),
            "alarms": state.alarms,
            "evidence": state.evidence,
            "block": state.block,
            "alive": state.instances.alive,
            "active": schedule.shortest_of(state.instances.alive),
            "age": rounds,
            "optimistic_value": value,
            "bound": jnp.minimum(state.record.bound, value),
            "base": base_info,
        }
        return Decision(action, info)

    def update(self, state: MasterState, decision: Decision, feedback: Any, key: Array) -> MasterState:
        played, active = Decision(decision.action, decision.info["base"]), state.instances.active
        updated = self.base.update(active.state, played, feedback, key)
        active = Instance(active.rounds + 1, shaped_as(self.base, active.state, updated))
        reward = self.reward_of(decision.action, feedback)
        record = state.record.after_round(decision.info["optimistic_value"], reward)

        position = state.position + 1
        ending = state.instances.alive & schedule.dividing(position)
        rise = rarely(ending != 0, lambda _: record.rise(ending, self._rate), jnp.array(-jnp.inf, float))
        evidence = jnp.stack([rise, record.fall(position, self._rate)])
        fails = evidence >= jnp.array([self.factor1, self.factor2]) if self.tests else jnp.zeros(2, bool)
        is_sound = self.base.is_healthy(active.state) & ~jnp.isnan(evidence[1])

        is_over = fails.any() | (position == state.block)
        doubled = jnp.where(is_over, 2 * jnp.minimum(state.block, self._longest // 2 or 1), state.block)
        block = jnp.where(fails.any(), self._length(self.first_block), doubled)
        position, ending = jnp.where(is_over, 0, position), jnp.where(is_over, state.instances.alive, ending)
        starting = self._starting(key, position, block)

        def hand_over(old: tuple[Instances, Record]) -> tuple[Instances, Record]:
            instances = old[0].handed_over(ending, starting, lambda: self._fresh(key))
            return instances, old[1].opened(is_over, starting)

        kept = rarely((ending | starting) != 0, hand_over, (state.instances._replace(active=active), record))
        alarms = state.alarms + (fails & jnp.stack([True, ~fails[0]]))
        return MasterState(block, position, *kept, alarms, jnp.maximum(state.evidence, evidence), is_sound)

    def is_healthy(self, state: MasterState) -> Array:
        return state.is_sound
