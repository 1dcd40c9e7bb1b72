"""Corral: a bandit learner whose arms are bandit learners."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.bandits.exp3 import Exp3
from jaxbandits.bandits.rates import RisingRates, rate_growth
from jaxbandits.bandits.tsallis_inf import TsallisINF
from jaxbandits.core.checks import POSITIVE, UNIT, Interval
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.estimates import importance_weighted, mixed_with_uniform
from jaxbandits.core.learner import BanditLearner, Decision, Learner
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Units
from jaxbandits_kernels.solvers.numerics import either, rarely, take
from jaxbandits_kernels.solvers.samplers import categorical
from jaxbandits_kernels.solvers.simplex import LOG_BARRIER, Point


@runtime_checkable
class Stable(Protocol):
    """A base whose regret grows only as √ρ when it sees each round with probability 1/ρ or more."""

    def scale_learning_rate(self, factor: Array) -> Learner:
        """The resolved learner, with its learning rate multiplied by `factor`."""


class CorralState(NamedTuple):
    point: Point
    schedule: RisingRates
    bases: tuple[Any, ...]
    # The bases' first states, for restarts. None with feedback="played", which has no restarts.
    fresh: tuple[Any, ...] | None


class Corral(BanditLearner):
    """Competes with the best of M bandit learners, on losses in [0, 1].

    Every base proposes an arm. It follows one, drawn from p̄, a mix of p with the uniform distribution, and
    takes a log-barrier step from p on the importance-weighted loss. Whenever 1/p̄ᵢ exceeds ρᵢ, which starts
    at 2M, it sets ρᵢ = 2/p̄ᵢ and multiplies that base's rate by `growth`.

    With feedback="weighted" the base followed gets ℓ/(p̄ᵢ ρᵢ), the others get 0, and a base starts afresh
    when its ρᵢ changes. The stable bases, `Exp3`, `Exp3IX`, `TsallisINF` and `LogBarrierOMD`, have their
    rates multiplied by √ρᵢ. Other bases learn slowly from such losses, and should get feedback="played".

    Args:
        bases: The bandit learners. Each is given the losses in [0, 1], converted as it asks. By default
            `Exp3` and `TsallisINF`.
        eta: The first rate; by default √(M/T).
        feedback: "weighted", or "played", with which only the base followed is updated, on the loss
            itself, and none restarts. That suits stochastic worlds, and bases such as UCB1.
        growth: By default exp(1/ln T).
        mixing: The uniform share of p̄; by default 1/T.

    Example:
        >>> learner = jb.bandits.Corral([jb.bandits.UCB1(c=0.1), jb.bandits.UCB1()], feedback="played")

    Guarantee:
        Expected regret Õ(M/η + ηT + ηR²) with weighted feedback, if some stable base has regret R alone.

    Departures:
        The paper's bases take losses in [0, ρᵢ]. Ours take them divided by ρᵢ, which for the stable bases
        is the same at a higher rate. The paper has no feedback="played".

    Reference:
        Agarwal, Luo, Neyshabur and Schapire (2017), Corralling a band of bandit algorithms.
    """

    bases: Sequence[Learner] = (Exp3(), TsallisINF())
    eta: float = real(POSITIVE, default=None)
    feedback: str = "weighted"
    growth: float = real(Interval(1), default=None)
    mixing: float = real(UNIT, default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("Corral's feedback", self.feedback, ("weighted", "played"))
        if not isinstance(self.bases, Sequence) or not self.bases:
            raise InputError(f"Corral's bases must be a list of bandit learners, but is {self.bases!r}.")
        for place, base in enumerate(self.bases):
            if not isinstance(base, Learner) or base.setting != "bandit":
                raise InputError(f"Corral's bases[{place}] must be a bandit learner, but is {base!r}.")
        self._set("bases", tuple(self.bases))

    @property
    def float32_horizon(self) -> int:
        return min(super().float32_horizon, *(base.float32_horizon for base in self.bases))

    def resolve(self, problem: Problem) -> Self:
        return self.replace(bases=[base.resolve(problem) for base in self.bases]).with_defaults(
            eta=math.sqrt(len(self.bases) / problem.horizon),
            growth=rate_growth(problem),
            mixing=1 / problem.horizon,
        )

    def _with_keys(self, key: Array) -> list[tuple[Learner, Array]]:
        # The master draws from the key's first block, which `fold_in(key, 0)` would reuse.
        return [(base, jax.random.fold_in(key, 1 + place)) for place, base in enumerate(self.bases)]

    def init(self, problem: Problem, key: Array) -> CorralState:
        count = len(self.bases)
        states = tuple(base.init(problem, base_key) for base, base_key in self._with_keys(key))
        fresh = states if self.feedback == "weighted" else None
        return CorralState(LOG_BARRIER.uniform(count), RisingRates.start(count, self.eta), states, fresh)

    def act(self, state: CorralState, context: Array | None, key: Array) -> Decision:
        proposals = tuple(
            base.act(base_state, None if context is None else _in_units_of(base, context), base_key)
            for (base, base_key), base_state in zip(self._with_keys(key), state.bases, strict=True)
        )
        shares = mixed_with_uniform(state.point.weights, self.mixing)
        followed = categorical(key, shares)
        arms = jnp.array([proposal.action for proposal in proposals], jnp.int32)
        info = {"followed": followed, "shares": shares, "rates": state.schedule.rates, "bases": proposals}
        return Decision(take(arms, followed), info)

    def update(self, state: CorralState, decision: Decision, feedback: Array, key: Array) -> CorralState:
        followed = decision.info["followed"]
        estimate = importance_weighted(decision.info["shares"], followed, feedback)
        point = LOG_BARRIER.step(state.point, estimate, state.schedule.rates)
        shares = mixed_with_uniform(point.weights, self.mixing)
        is_due = state.schedule.is_due(shares)
        states = []
        for place, (base, base_key) in enumerate(self._with_keys(key)):
            old = state.bases[place]
            proposal = decision.info["bases"][place]
            if state.fresh is None:
                new = base.update(old, proposal, _in_units_of(base, feedback), base_key)
                states.append(either(followed == place, new, old))
                continue
            # The trigger is 1/ρ.
            trigger = state.schedule.triggers[place]
            if isinstance(base, Stable):
                base = base.scale_learning_rate(jax.lax.rsqrt(trigger))
            loss = jnp.minimum(estimate[place] * trigger, 1)
            new = base.update(old, proposal, _in_units_of(base, loss), base_key)
            states.append(_restarted_if(is_due[place], state.fresh[place], new))
        return CorralState(point, state.schedule.after(shares, self.growth), tuple(states), state.fresh)

    def is_healthy(self, state: CorralState) -> Array:
        flags = [
            base.is_healthy(base_state) for base, base_state in zip(self.bases, state.bases, strict=True)
        ]
        return jnp.array([state.point.is_found, *flags]).all()


def _restarted_if(is_due: Array, fresh: Any, state: Any) -> Any:
    return rarely(is_due, lambda _: fresh, state)


def _in_units_of(base: Learner, losses: Array) -> Array:
    return Units("losses", 0.0, 1.0).conversion(base.signal)(losses)
