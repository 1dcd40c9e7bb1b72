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
from jaxbandits.reductions import basic
from jaxbandits.reductions.balancing import Balancing
from jaxbandits.reductions.basic import BasicInputs, BasicState, last_level, level_of, powers_of_two
from jaxbandits.reductions.cobe import Cobe, cobe_inputs, first_level
from jaxbandits.reductions.two_model_select import (
    Epoch,
    TwoModelSelect,
    action_of,
    most_voted,
    no_policy,
    votes_of,
)
from jaxbandits.settings.episodic import EpisodicProblem
from jaxbandits.settings.linear import LinearProblem
from jaxbandits_kernels.solvers.numerics import either, rarely, take

# Unless β₄/β₁ is this many times lower_factor², the test (4.22) cannot reject a candidate that is no better.
_DETECTABLE = 24


class GCobeState(NamedTuple):
    phase: Array
    level: Array
    eliminations: Array
    # Phase 1's BASIC, or that of the COBE in Phase 2 or 3. It holds π̂ as its excluded policy.
    basic: BasicState
    # How often Phase 1's lowest instance has played each action.
    votes: Array
    epoch: Epoch
    # False in the rounds that play π̂.
    explores: Array


class GCobe(Balancing, kw_only=True):
    """COBE that also gains from a gap between policies, for a base of kind "a" in a world without contexts.

    For each level k in turn, with L = ⌈(β₂ 2^k)²/β₄⌉:

    1. BASIC (see `Cobe`) runs for L rounds with the probabilities (4.20). If its check does not fire, the
       policy that instance k played most becomes the candidate π̂.
    2. TwoModelSelect plays π̂, and with a probability p that falls from 1/2, a COBE that leaves π̂ out. From
       their rewards it adjusts its estimate Δ̂ of the gap, and it gives up when that falls below √(β₄/L).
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
        certify nothing. Phase 1 has the probabilities (4.20) of its lemma, not the printed (4.17), and its
        check takes √(β₁t) for min(√(β₁t), β₁/gap), as the gap is unknown. In an MDP π̂ takes each state's most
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
        has_changing_actions = isinstance(problem, LinearProblem) and problem.vectors is None
        has_random_start = isinstance(problem, EpisodicProblem) and len(problem.starts) > 1
        if self.setting not in ("bandit", "linear", "episodic") or has_changing_actions or has_random_start:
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
        _, beta1, beta2, beta3 = bound
        xp = namespace(self, beta1, beta2, beta3)
        if self.constants == "published":
            beta1 = xp.maximum(beta1, 16 * self.log_factor)
            beta3 = xp.maximum(beta3, 10 * xp.sqrt(beta1 * self.log_factor))
        # β₄ must outweigh the base's true regret, or a wrong candidate would pass. So it ignores `scale`.
        unscaled = self.with_defaults(beta1=xp.maximum(beta1, 1), beta2=xp.maximum(beta2, 1), beta3=beta3)
        size = (
            unscaled.beta1
            + unscaled.beta2 * self.level_offset * self.c_max * self.log_factor
            + unscaled.beta3
        )
        learner = super()._with_betas(RegretBound("a", beta1, beta2, beta3))
        least = xp.maximum(_DETECTABLE * self.lower_factor**2 * learner.beta1, 1)
        return learner.with_defaults(beta4=xp.maximum(2 * self.beta4_factor * size, least))

    @property
    def _selection(self) -> TwoModelSelect:
        return TwoModelSelect(**{name: getattr(self, name) for name in TwoModelSelect._fields})

    def _phase_from(self, level: Array) -> tuple[Array, BasicInputs]:
        """Phase 1 at the first usable level from this one on, or else Phase 3, with its BASIC's inputs."""
        powers = powers_of_two(self)
        horizon = jnp.asarray(self.problem.horizon, float)
        levels = jnp.arange(self.slots, dtype=jnp.int32)
        lengths = jnp.ceil((self.beta2 * powers) ** 2 / self.beta4)
        is_usable = (levels >= level) & (levels <= last_level(self, lengths))
        is_usable &= (self.beta4 <= lengths) & (lengths <= horizon)
        level = is_usable.argmax().astype(jnp.int32)
        length, power = take((lengths, powers), level)
        # The probabilities (4.20).
        share = 0.5 / jnp.maximum(last_level(self, length) - level, 1).astype(float)
        probabilities = (jnp.sqrt(self.beta1 * length) / self.beta2 + power) / (power * powers)
        nothing = no_policy(self.problem)
        first_phase = BasicInputs.of(self, level, length, jnp.minimum(probabilities, share), nothing)
        third_phase = cobe_inputs(self, first_level(self, horizon), horizon, nothing)
        return either(is_usable.any(), (jnp.int32(1), first_phase), (jnp.int32(3), third_phase))

    def starting_phase(self) -> tuple[Array, BasicInputs]:
        """The phase of the first round, and the inputs of its BASIC."""
        return self._phase_from(level_of(self, self.regret_within(1.0, self.c_max) / self.beta2))

    def init(self, problem: Problem, key: Array) -> GCobeState:
        phase, inputs = self.starting_phase()
        return GCobeState(
            phase=phase,
            level=inputs.level,
            eliminations=jnp.int32(0),
            basic=basic.init(self, inputs, key),
            votes=jnp.zeros(problem.mix_shape),
            epoch=self._selection.first_epoch(inputs.length),
            explores=jnp.array(True),
        )

    def act(self, state: GCobeState, context: Any, key: Array) -> Decision:
        candidate = state.basic.inputs.excluded
        candidate_action = action_of(self.problem, candidate)

        def explore(_: Any = None) -> Decision:
            action, info = basic.act(self, state.basic, context, key)
            return Decision(jnp.asarray(action, candidate_action.dtype), info)

        blank_info = jax.tree.map(jnp.zeros_like, jax.eval_shape(explore).info)
        action, basic_info = rarely(state.explores, explore, Decision(candidate_action, blank_info))
        is_second_phase = state.phase == 2
        info = {
            "phase": state.phase,
            "level": jnp.where(state.phase == 3, state.basic.inputs.level, state.level),
            "eliminations": state.eliminations,
            "candidate": candidate,
            "explores": state.explores,
            "epoch": jnp.where(is_second_phase, state.epoch.number, 0),
            "gap": jnp.where(is_second_phase, state.epoch.gap, 0),
            "chance": jnp.where(is_second_phase, state.epoch.probability, 1),
            "basic": basic_info,
        }
        return Decision(action, info)

    def update(self, state: GCobeState, decision: Decision, feedback: Any, key: Array) -> GCobeState:
        def learn(old: tuple[BasicState, Array]) -> tuple[BasicState, Array]:
            basic_state, _ = old
            return basic.update(
                self, basic_state, Decision(decision.action, decision.info["basic"]), feedback, key
            )

        is_vote = (state.phase == 1) & (state.basic.slot == 0)
        votes = rarely(is_vote, lambda votes: votes + votes_of(self.problem, decision.action), state.votes)
        basic_state, has_fired = rarely(state.explores, learn, (state.basic, jnp.array(False)))
        epoch = state.epoch.after_round(self.reward_of(decision.action, feedback), state.explores)
        verdict = self._selection.verdict(epoch)
        # Whether Phase 1, or an epoch of Phase 2, ends now.
        is_over = jnp.where(
            state.phase == 1,
            basic_state.rounds >= basic_state.inputs.length,
            (state.phase == 2) & ((verdict != 0) | (epoch.rounds >= epoch.max_rounds)),
        )
        state = state._replace(basic=basic_state, votes=votes, epoch=epoch)
        is_due = (is_over | has_fired) & basic_state.is_healthy
        state = rarely(is_due, lambda state: self._next_basic(state, is_over, has_fired, verdict, key), state)
        is_drawn = basic.wrapper_uniform(key, basic.EXPLORATION) < state.epoch.probability
        return state._replace(explores=(state.phase != 2) | is_drawn)

    def _next_basic(
        self, state: GCobeState, is_over: Array, has_fired: Array, verdict: Array, key: Array
    ) -> GCobeState:
        """Start the next BASIC: for the next level, the next epoch, or after an elimination within a COBE."""
        old = state.basic.inputs
        is_first_phase = state.phase == 1

        # If Phase 1 or an epoch is over, an epoch of Phase 2 follows. If not, a COBE has eliminated a level.
        selection = self._selection
        epoch = either(
            is_first_phase, selection.first_epoch(old.length), selection.next_epoch(state.epoch, verdict)
        )
        candidate = jnp.where(is_first_phase, most_voted(self.problem, state.votes), old.excluded)
        expected_rounds = jnp.ceil(self.beta4 / (2 * epoch.gap**2))
        for_epoch = cobe_inputs(self, first_level(self, expected_rounds), expected_rounds, candidate)
        after_elimination = cobe_inputs(self, old.level + 1, old.length, old.excluded)
        phase, inputs, epoch = either(
            is_over, (jnp.int32(2), for_epoch, epoch), (state.phase, after_elimination, state.epoch)
        )

        # But if Phase 1's check has fired, or TwoModelSelect gives up, the next level starts instead.
        has_failed = jnp.where(is_first_phase, has_fired, is_over & epoch.gives_up(self.problem.horizon))
        phase, inputs = either(has_failed, self._phase_from(state.level + 1), (phase, inputs))
        return state._replace(
            phase=phase,
            level=jnp.where(has_failed, inputs.level, state.level),
            eliminations=jnp.where(has_fired, state.eliminations + 1, state.eliminations),
            basic=basic.init(self, inputs, key),
            votes=jnp.zeros_like(state.votes),
            epoch=epoch,
        )

    def is_healthy(self, state: GCobeState) -> Array:
        return state.basic.is_healthy
