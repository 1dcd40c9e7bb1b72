"""Quantities that `simulate(..., record=)` measures inside the compiled loop, beside regret."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import Module, static
from jaxbandits.core.problem import Problem
from jaxbandits_kernels.solvers.numerics import KahanSum, put, take

__all__ = ["BestActionRate", "Loss", "Pulls", "Reward", "SimpleRegret", "Step", "Total"]

# Up to this many counts are quicker to raise by a mask than one is to find and replace.
_MOST_MASKED = 64


class Step(NamedTuple):
    """One round of one run, as a recorded function gets it."""

    # The rounds played, this one included.
    t: Array
    context: Any
    action: Array
    # As the learner saw it, in its own units.
    feedback: Any
    info: Any
    # The learner's, after its update.
    state: Any
    # The reward or loss observed, in the environment's units: of the arm, the mix or the whole episode.
    value: Array
    # How far the play falls short of the round's best. None on a domain whose losses change.
    gap: Array | None
    # The same for each arm. None in an MDP and on a domain.
    gaps: Array | None


class Metric(Module, ABC):
    """A quantity with a state of its own in each run."""

    # The names of its dimensions in a result; by default they are numbered.
    dims: ClassVar[tuple[str, ...]] = ()

    def check(self, problem: Problem, env: Environment) -> None:
        """Raise `InputError` if the quantity has no meaning here."""

    @abstractmethod
    def init(self, problem: Problem, step: Step) -> Any:
        """The state before the first round. `step` holds zeros, and shows the shapes."""

    @abstractmethod
    def update(self, state: Any, step: Step, is_checkpoint: Array) -> Any:
        """The state after this round. `is_checkpoint` holds at each checkpoint, and at some other rounds."""

    def read(self, state: Any) -> Array | KahanSum:
        """The quantity at a checkpoint."""
        return state


def _reals(value: Any) -> Array:
    """A number or an array, as one of the default float."""
    if hasattr(value, "_fields") or isinstance(value, dict):
        parts = ", ".join(map(str, getattr(value, "_fields", value)))
        raise InputError(f"it must return one array, but returned several. Choose among: {parts}")
    if (
        value is None
        or isinstance(value, str)
        or jnp.iscomplexobj(jnp.asarray(value))
        or not jnp.size(jnp.asarray(value))
    ):
        raise InputError(f"it must return a real number or an array of them, but returned {value!r}")
    return jnp.asarray(value).astype(float)


def _in_64_bits() -> AbstractContextManager[Any]:
    """A user's function computes in them also beside a learner in float32, where t² would overflow."""
    return nullcontext() if jax.default_backend() == "tpu" else jax.enable_x64(True)


def _called(function: Callable[[Step], Any], step: Step, dtype: Any = float) -> Array:
    def widened(leaf: Any) -> Array:
        leaf = jnp.asarray(leaf)
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf.astype(float)
        return leaf.astype(int) if jnp.issubdtype(leaf.dtype, jnp.signedinteger) else leaf

    with _in_64_bits():
        return _reals(function(jax.tree.map(widened, step))).astype(dtype)


def _zeros_like(function: Callable[[Step], Any], step: Step) -> Array:
    return jnp.zeros(jax.eval_shape(lambda step: _called(function, step), step).shape)


def _at_checkpoint(is_checkpoint: Array, compute: Callable[[], Any], old: Array) -> Array:
    with _in_64_bits():
        return jax.lax.cond(is_checkpoint, lambda: jnp.asarray(compute()).astype(old.dtype), lambda: old)


class Value(Metric):
    """What a plain function in `record=` stands for. It is computed at the checkpoints alone."""

    function: Callable[[Step], Any] = static()

    def init(self, problem: Problem, step: Step) -> Array:
        return _zeros_like(self.function, step)

    def update(self, state: Array, step: Step, is_checkpoint: Array) -> Array:
        return _at_checkpoint(is_checkpoint, lambda: _called(self.function, step), state)


class Total(Metric):
    """The sum of `function(step)` over the rounds so far.

    Example:
        >>> mistakes = jb.metrics.Total(lambda step: step.gap > 0)
    """

    function: Callable[[Step], Any] = static()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.function):
            raise InputError(f"Total takes a function of a step, but got {self.function!r}.")

    def init(self, problem: Problem, step: Step) -> KahanSum:
        return KahanSum.zeros(_zeros_like(self.function, step).shape)

    def update(self, state: KahanSum, step: Step, is_checkpoint: Array) -> KahanSum:
        high, low = state.plus(_called(self.function, step, state.high.dtype))
        # An infinite sum has no rounding error, and a NaN there would spoil it.
        return KahanSum(high, jnp.where(jnp.isfinite(high), low, 0))


class _TotalValue(Metric):
    kind: ClassVar[str]

    def check(self, problem: Problem, env: Environment) -> None:
        if env.units.kind != self.kind:
            other = "Loss" if self.kind == "rewards" else "Reward"
            raise InputError(f"{type(env).__name__} gives {env.units.kind}. Record jb.metrics.{other}()")

    def init(self, problem: Problem, step: Step) -> KahanSum:
        return KahanSum.zeros()

    def update(self, state: KahanSum, step: Step, is_checkpoint: Array) -> KahanSum:
        return state.plus(step.value)


class Reward(_TotalValue):
    """The reward observed so far, in the units of an environment that gives rewards."""

    kind: ClassVar[str] = "rewards"


class Loss(_TotalValue):
    """The loss observed so far, in the units of an environment that gives losses."""

    kind: ClassVar[str] = "losses"


def _is_on_domain(problem: Problem) -> bool:
    return problem.setting in ("olo", "convex")


class Pulls(Metric):
    """How often each arm was played. An expert counts by its weight, and an MDP's action at each step."""

    dims: ClassVar[tuple[str, ...]] = ("arm",)

    def check(self, problem: Problem, env: Environment) -> None:
        if _is_on_domain(problem):
            raise InputError("a domain has no arms. Record jb.metrics.Total(lambda step: step.action)")

    def init(self, problem: Problem, step: Step) -> Array | KahanSum:
        if problem.picks_index:
            return jnp.zeros(problem.actions, jnp.int32)
        return KahanSum.zeros(problem.actions)

    def update(self, state: Any, step: Step, is_checkpoint: Array) -> Array | KahanSum:
        if isinstance(state, KahanSum) and step.action.ndim == 1:
            return state.plus(step.action)
        if isinstance(state, KahanSum):
            is_played = step.feedback.actions[:, None] == jnp.arange(len(state.high))[None]
            return state.plus(is_played.sum(0))
        if len(state) <= _MOST_MASKED:
            return state + (jnp.arange(len(state), dtype=jnp.int32) == step.action)
        return put(state, step.action, take(state, step.action) + 1)

    def read(self, state: Any) -> KahanSum:
        if isinstance(state, KahanSum):
            return state
        # In two parts, since float32 holds whole numbers only up to 2²⁴.
        return KahanSum((state & ~255).astype(float), (state & 255).astype(float))


def _require_gap(problem: Problem, env: Environment) -> None:
    if _is_on_domain(problem) and not env.stationary:
        raise InputError(f"{type(env).__name__} has no one best point to measure a round against")


class BestActionRate(Metric):
    """Whether the checkpoint's round played a best action, so that its mean is a probability.

    A mix of experts counts by its weight on the best ones. In an MDP, the whole policy must be optimal.

    Args:
        cumulative: Give the share of all rounds so far instead.
    """

    cumulative: bool = False

    def check(self, problem: Problem, env: Environment) -> None:
        _require_gap(problem, env)

    def init(self, problem: Problem, step: Step) -> tuple[KahanSum, Array]:
        return KahanSum.zeros(), jnp.zeros(())

    def update(self, state: Any, step: Step, is_checkpoint: Array) -> tuple[KahanSum, Array]:
        total, rate = state
        if step.gaps is None:
            assert step.gap is not None
            # The gaps of equally good policies are differences of sums, and need not round to zero.
            share = (step.gap <= 1e-9 * (1 + abs(step.value))).astype(float)
        elif step.action.ndim:
            share = jnp.where(step.gaps == 0, step.action, 0).sum()
        else:
            share = jnp.where(step.gap == 0, 1.0, 0.0).astype(float)
        if not self.cumulative:
            return total, share
        total = total.plus(share)
        return total, _at_checkpoint(is_checkpoint, lambda: (total.high + total.low) / step.t, rate)

    def read(self, state: Any) -> Array:
        return state[1]


class SimpleRegret(Metric):
    """The gap of the arm that the learner would recommend if it stopped here.

    Args:
        recommend: A function from a step to an arm. By default it is the arm played most, and the gaps of
            tied arms are averaged. In an MDP or on a domain, the recommendation is the round's own play.
    """

    recommend: Callable[[Step], Any] | None = static(default=None)

    def check(self, problem: Problem, env: Environment) -> None:
        _require_gap(problem, env)
        has_arms = problem.setting != "episodic" and not _is_on_domain(problem)
        if self.recommend is not None and not has_arms:
            raise InputError("recommend names an arm, and here there are none. Leave it out")
        has_changing_arms = problem.setting == "contextual" or getattr(problem, "vectors", ()) is None
        if self.recommend is None and has_changing_arms:
            raise InputError("the arms change from round to round, so give SimpleRegret a recommend=")

    def init(self, problem: Problem, step: Step) -> tuple[Any, Array]:
        counts_pulls = self.recommend is None and step.gaps is not None
        return Pulls().init(problem, step) if counts_pulls else None, jnp.zeros(())

    def update(self, state: Any, step: Step, is_checkpoint: Array) -> tuple[Any, Array]:
        pulls, regret = state
        if pulls is not None:
            pulls = Pulls().update(pulls, step, is_checkpoint)
        return pulls, _at_checkpoint(is_checkpoint, lambda: self._gap(pulls, step), regret)

    def _gap(self, pulls: Any, step: Step) -> Any:
        if step.gaps is None:
            return step.gap
        if self.recommend is not None:
            arm = _called(self.recommend, step)
            is_arm = (arm >= 0) & (arm < len(step.gaps)) & (arm == jnp.floor(arm))
            return jnp.where(is_arm, take(step.gaps, arm.astype(jnp.int32)), jnp.nan)
        counts = pulls.high if isinstance(pulls, KahanSum) else pulls
        is_most = counts == counts.max()
        return jnp.where(is_most, step.gaps, 0).sum() / is_most.sum()

    def read(self, state: Any) -> Array:
        return state[1]
