"""The protocol that every learner follows, and the optional abilities that wrappers ask for."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.errors import one_of
from jaxbandits.core.module import Module, describe, in_precision, map_modules, shapes_of
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.units import Signal


class Decision(NamedTuple):
    """An action, and any arrays that `update` or a reader of a rollout may want beside it."""

    action: Array
    info: Any = None


class Learner(Module, ABC):
    """An algorithm, written for one run as three pure methods. Its fields are its hyperparameters.

    Subclass `BanditLearner`, `ExpertLearner` or `EpisodicLearner`. The state is any pytree of arrays
    whose shapes and types stay fixed. Each `key` is a fresh JAX random key.
    """

    @property
    @abstractmethod
    def setting(self) -> Setting:
        """The kind of interaction that the learner is made for."""

    @property
    def signal(self) -> Signal:
        """What its feedback should be."""
        return Signal.LOSSES

    @property
    def float32_horizon(self) -> int:
        """The most rounds for which float32 is accurate enough."""
        return 100_000 if self.setting == "bandit" and self.signal.needs_bounds else 10_000

    @property
    def gains_from_float32(self) -> bool:
        """Whether the engine should choose float32 where that is accurate enough.

        A user's class computes in 64 bits, whatever it inherits, unless it sets this to True.
        """
        return self.setting == "bandit"

    def resolve(self, problem: Problem) -> Self:
        """A copy in which defaults that depend on the problem are filled in. Runs once, before tracing."""
        return self

    @abstractmethod
    def init(self, problem: Problem, key: Array) -> Any:
        """The state before the first round."""

    @abstractmethod
    def act(self, state: Any, context: Any, key: Array) -> Decision:
        """This round's decision."""

    @abstractmethod
    def update(self, state: Any, decision: Decision, feedback: Any, key: Array) -> Any:
        """The state after this round."""

    def is_healthy(self, state: Any) -> Array:
        """False if the run has failed numerically. Checked every round; by default, that no value is NaN."""
        leaves = [jnp.asarray(leaf) for leaf in jax.tree.leaves(state)]
        flags = [jnp.isnan(leaf).any() for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.floating)]
        return ~jnp.array(flags, bool).any()

    def is_tuned_to_horizon(self, problem: Problem) -> bool:
        """Whether the learner would start differently in a much longer study."""
        problems = (problem, problem.rebuilt(horizon=1000 * problem.horizon))
        now, later = map(self.resolve, problems)
        if describe(map_modules(_all_fields, now)) != describe(map_modules(_all_fields, later)):
            return True
        forms = (shapes_of(in_precision((now, each), jnp.result_type(float))) for each in problems)
        return len({_traced_start(*form) for form in forms}) > 1


def _all_fields(module: Module) -> dict[str, Any]:
    """The module's class and fields, with the derived ones that `describe` leaves out."""
    fields = {field.name: getattr(module, field.name) for field in dataclasses.fields(module)}
    return {"class": type(module).__name__} | fields


@lru_cache(maxsize=256)
def _traced_start(tree: Any, types: tuple[tuple[tuple[int, ...], Any], ...]) -> str:
    leaves = [jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in types]
    traced = jax.make_jaxpr(lambda learner, problem, key: learner.init(problem, key))(
        *tree.unflatten(leaves), jax.eval_shape(jax.random.key, 0)
    )
    return f"{traced} {describe([np.asarray(value) for value in traced.consts])}"


class BanditLearner(Learner):
    """Plays one arm and sees its value alone."""

    @property
    def setting(self) -> Setting:
        return "bandit"


class ExpertLearner(Learner):
    """Plays a distribution over experts and sees the value of each."""

    @property
    def setting(self) -> Setting:
        return "experts"


class EpisodicLearner(Learner):
    """Plays a policy for one episode and sees the trajectory."""

    @property
    def setting(self) -> Setting:
        return "episodic"


class WithConstants(Learner, kw_only=True):
    """A learner with named sets of constants. Fields left as None take the values of set `constants`."""

    presets: ClassVar[Mapping[str, Mapping[str, float]]]
    constants: str = "published"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of(f"{type(self).__name__}'s constants", self.constants, self.presets)

    def resolve(self, problem: Problem) -> Self:
        return super().resolve(problem).with_defaults(**self.presets[self.constants])


@runtime_checkable
class Optimistic(Protocol):
    """What MASTER asks of its base (Assumption 11 of the thesis)."""

    def optimistic_value(self, state: Any, context: Any) -> Array:
        """An upper confidence bound, in [0, 1], on the best expected reward of this round."""

    def regret_rate(self, problem: Problem, rounds: ArrayLike) -> Array:
        """ρ(t), in (0, 1]: the order of the mean gap between that bound and the reward over t rounds."""
