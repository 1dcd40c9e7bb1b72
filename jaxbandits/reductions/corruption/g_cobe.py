"""G-COBE (Algorithm 24)."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, Interval, namespace
from jaxbandits.core.corruption import RegretBound
from jaxbandits.core.errors import InputError
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.reductions.corruption import basic
from jaxbandits.reductions.corruption.balancing import Balancing
from jaxbandits.reductions.corruption.basic import Basic, Plan, last_level, level_of, powers_of_two
from jaxbandits.reductions.corruption.cobe import Cobe, cobe_plan, first_level
from jaxbandits.reductions.corruption.two_model_select import Selection
from jaxbandits.reductions.corruption.votes import action_of, no_policy, votes_of, winner
from jaxbandits_kernels.solvers.numerics import rarely, take

# Unless β₄/β₁ is this many times lower_factor², the test (4.22) cannot reject a candidate that is no better.
_DETECTABLE = 24


class GCobeState(NamedTuple):
    """`basic` is Phase 1's BASIC, or that of the COBE in Phase 2 or 3. It holds π̂ as its excluded policy."""

    phase: Array
    level: Array
    eliminations: Array
    basic: Basic
    votes: Array
    selection: Selection
    # False in the rounds that play π̂.
    explores: Array


class GCobe(Balancing, kw_only=True):
    """COBE that also gains from a gap between policies, for a base of kind "a" in a world without contexts.

    For each level k in turn, with L = ⌈(β₂ 2^k)²/β₄⌉:

    1. BASIC (see `Cobe`) runs for L rounds with the chances (4.20). If its check does not fire, the policy
       that instance k played most becomes the candidate π̂.
    2. TwoModelSelect plays π̂, and with a chance p that falls from 1/2, a COBE that leaves π̂ out. From their
       rewards it adjusts its estimate Δ̂ of the gap, and it gives up when that falls below √(β₄/L).
    3. Once L exceeds T, plain COBE plays the remaining rounds.

    `Decision.info` has "phase", "level", "eliminations", "candidate" (−1 outside Phase 2), "explores",
    "epoch", "gap" and "chance". Its "basic" is as in `Cobe`, or zeros in a round that plays π̂.

    Args:
        base: A learner that is `jb.Robust` and `jb.Excluding`. `Cobe` describes the fields not listed here.
        beta4: β₄. By default beta4_factor · (2β₁ + 2 level_offset β₂ c_max Lg + 2β₃), before `scale`,
            and at least 24 lower_factor² β₁.
        beta4_factor: Published, 10⁴. That preset also raises β₁ to 16 Lg and β₃ to 10 √(β₁ Lg), as in (4.18).
        lower_factor: The 5 of the test (4.22), which lowers Δ̂.
        upper_factor: The 8 of the test (4.23), which raises it.
        gap_multiple: The 3 of that test.
        gap_step: The factor by which Δ̂ moves. Published, 1.25.

    Example:
        >>> learner = jb.reductions.GCobe(jb.linear.PhasedElimination())

    Guarantee:
        Regret Õ(min(√(β₄T), β₄/gap) + β₂C + β₄) under an unknown corruption C, with the published constants.

    Departures:
        The default constants are calibrated. Levels with L < β₄ or k > k_max are skipped, since they can
        certify nothing. Phase 1 has the chances (4.20) of its lemma, not the printed (4.17), and its check
        takes √(β₁t) for min(√(β₁t), β₁/gap), as the gap is unknown. In an MDP π̂ takes each state's most
        played action, which is the same whenever one policy has a majority. The COBE of an epoch has the
        rounds that it expects, p M, as its horizon, which (4.19) needs. There are at most 3 (log₂ T)² epochs.

    Reference:
        Wei, Dann and Zimmert (2022), A model selection approach for corruption robust reinforcement learning.
        Algorithms 24 and 25 and Theorem 25 of the thesis.
    """

    beta4: float = real(Interval(1), default=None)
    beta4_factor: float = real(POSITIVE, default=None, indirect=True)
    lower_factor: float = real(NON_NEGATIVE, default=None)
    upper_factor: float = real(NON_NEGATIVE, default=None)
    gap_multiple: float = real(POSITIVE, default=None)
    gap_step: float = real(Interval(1, open=True), default=1.25)
    overridden = (*Balancing.overridden, Ignored("beta4_factor", beta4=GIVEN))
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "practical": {
            **Cobe.presets["practical"],
            "beta4_factor": 1,
            "lower_factor": 1.5,
            "upper_factor": 2,
            "gap_multiple": 1.5,
        },
        "published": {
            **Cobe.presets["published"],
            "beta4_factor": 1e4,
            "lower_factor": 5,
            "upper_factor": 8,
            "gap_multiple": 3,
        },
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("jb.Excluding", {"excluded": "a field `excluded`, a policy to leave out"})
        if self.base.excluded is not None:  # type: ignore[attr-defined]
            raise InputError(f"GCobe chooses its base's excluded policy, so leave that out of {self.base!r}.")

    def resolve(self, problem: Problem) -> Self:
        is_fixed = getattr(problem, "vectors", ()) is not None and len(getattr(problem, "starts", ())) < 2
        if self.setting not in ("bandit", "linear", "episodic") or not is_fixed:
            raise InputError(
                "GCobe needs a world without contexts: arms, one fixed set of actions, or an MDP with one "
                "first state. Use Cobe."
            )
        if problem.actions < 2:
            raise InputError("GCobe needs at least two actions, since it leaves one policy out.")
        return super().resolve(problem)

    def _with_betas(self, bound: RegretBound) -> Self:
        if bound.kind != "a":
            raise InputError(
                f"GCobe needs a regret_bound of kind 'a', but {type(self.base).__name__}'s is 'r'. Use Cobe."
            )
        xp, (_, beta1, beta2, beta3) = namespace(self, bound[1:]), bound
        if self.constants == "published":
            beta1 = xp.maximum(beta1, 16 * self.log_factor)
            beta3 = xp.maximum(beta3, 10 * xp.sqrt(beta1 * self.log_factor))
        # β₄ must outweigh the base's true regret, or a wrong candidate would pass. So it ignores `scale`.
        whole = self.with_defaults(beta1=xp.maximum(beta1, 1), beta2=xp.maximum(beta2, 1), beta3=beta3)
        size = whole.beta1 + whole.beta2 * self.level_offset * self.c_max * self.log_factor + whole.beta3
        learner = super()._with_betas(RegretBound("a", beta1, beta2, beta3))
        least = xp.maximum(_DETECTABLE * self.lower_factor**2 * learner.beta1, 1)
        return learner.with_defaults(beta4=xp.maximum(2 * self.beta4_factor * size, least))

    def _plan_from(self, level: Array) -> tuple[Array, Plan]:
        """Phase 1 at the first usable level from this one on, or Phase 3 if there is none."""
        powers, horizon = powers_of_two(self), jnp.asarray(self.problem.horizon, float)
        lengths, levels = (
            jnp.ceil((self.beta2 * powers) ** 2 / self.beta4),
            jnp.arange(self.slots, dtype=jnp.int32),
        )
        is_usable = (levels >= level) & (levels <= last_level(self, lengths))
        is_usable &= (self.beta4 <= lengths) & (lengths <= horizon)
        level, nothing = is_usable.argmax().astype(jnp.int32), no_policy(self.problem)
        length, power = take((lengths, powers), level)
        share = 0.5 / jnp.maximum(last_level(self, length) - level, 1).astype(float)
        chances = jnp.minimum((jnp.sqrt(self.beta1 * length) / self.beta2 + power) / (power * powers), share)
        first = jnp.int32(1), Plan.of(self, level, length, chances, nothing)
        last = jnp.int32(3), cobe_plan(self, first_level(self, horizon), horizon, nothing)
        return _either(is_usable.any(), first, last)

    def first_plan(self) -> tuple[Array, Plan]:
        return self._plan_from(level_of(self, self.regret_within(1.0, self.c_max) / self.beta2))

    def init(self, problem: Problem, key: Array) -> GCobeState:
        phase, plan = self.first_plan()
        votes, selection = jnp.zeros(problem.mix_shape), Selection.first(self, plan.length)
        return GCobeState(
            phase, plan.level, jnp.int32(0), basic.begin(self, plan, key), votes, selection, jnp.array(True)
        )

    def act(self, state: GCobeState, context: Any, key: Array) -> Decision:
        def explore(_: Any = None) -> Decision:
            action, info = basic.act(self, state.basic, context, key)
            return Decision(jnp.asarray(action, played.dtype), info)

        candidate, selection, is_second = state.basic.plan.excluded, state.selection, state.phase == 2
        played = action_of(self.problem, candidate)
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(explore).info)
        action, info = rarely(state.explores, explore, Decision(played, blank))
        return Decision(
            action,
            {
                "phase": state.phase,
                "level": jnp.where(state.phase == 3, state.basic.plan.level, state.level),
                "eliminations": state.eliminations,
                "candidate": candidate,
                "explores": state.explores,
                "epoch": jnp.where(is_second, selection.epoch, 0),
                "gap": jnp.where(is_second, selection.gap, 0),
                "chance": jnp.where(is_second, selection.chance, 1),
                "basic": info,
            },
        )

    def update(self, state: GCobeState, decision: Decision, feedback: Any, key: Array) -> GCobeState:
        def learn(pair: tuple[Basic, Array]) -> tuple[Basic, Array]:
            return basic.update(
                self, pair[0], Decision(decision.action, decision.info["basic"]), feedback, key
            )

        is_counted = (state.phase == 1) & (state.basic.slot == 0)
        votes = rarely(is_counted, lambda votes: votes + votes_of(self.problem, decision.action), state.votes)
        inner, has_fired = rarely(state.explores, learn, (state.basic, jnp.array(False)))
        selection = state.selection.after(self.reward_of(decision.action, feedback), state.explores)
        verdict = selection.verdict(self)
        is_over = jnp.where(
            state.phase == 1,
            inner.rounds >= inner.plan.length,
            (state.phase == 2) & ((verdict != 0) | (selection.rounds >= selection.longest)),
        )
        state = state._replace(basic=inner, votes=votes, selection=selection)
        is_due = (is_over | has_fired) & inner.is_healthy
        state = rarely(is_due, lambda state: self._move_on(state, is_over, has_fired, verdict, key), state)
        is_drawn = basic.own_uniform(key, basic.EXPLORATION) < state.selection.chance
        return state._replace(explores=(state.phase != 2) | is_drawn)

    def _move_on(
        self, state: GCobeState, is_over: Array, has_fired: Array, verdict: Array, key: Array
    ) -> GCobeState:
        """Start the next BASIC: for the next level, the next epoch, or after an elimination within a COBE."""
        old, is_first = state.basic.plan, state.phase == 1
        selection = _either(
            is_first, Selection.first(self, old.length), state.selection.following(self, verdict)
        )
        candidate = jnp.where(is_first, winner(self.problem, state.votes), old.excluded)
        expected = jnp.ceil(self.beta4 / (2 * selection.gap**2))
        epoch = cobe_plan(self, first_level(self, expected), expected, candidate)
        eliminated = cobe_plan(self, old.level + 1, old.length, old.excluded)
        phase, plan, selection = _either(
            is_over, (jnp.int32(2), epoch, selection), (state.phase, eliminated, state.selection)
        )
        has_failed = jnp.where(is_first, has_fired, is_over & selection.has_ended(self.problem.horizon))
        phase, plan = _either(has_failed, self._plan_from(state.level + 1), (phase, plan))
        level, votes = jnp.where(has_failed, plan.level, state.level), jnp.zeros_like(state.votes)
        eliminations = state.eliminations + has_fired.astype(jnp.int32)
        return GCobeState(
            phase, level, eliminations, basic.begin(self, plan, key), votes, selection, state.explores
        )

    def is_healthy(self, state: GCobeState) -> Array:
        return state.basic.is_healthy


def _either(condition: Array, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda one, other: jnp.where(condition, one, other), first, second)
