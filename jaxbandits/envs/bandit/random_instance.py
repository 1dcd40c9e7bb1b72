"""Environments that draw a new instance for every run, so that mean regret is Bayesian regret."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import POSITIVE, fails, is_traced, whole_number
from jaxbandits.core.environment import Environment, Outcome, World
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import describe, in_precision, real, static, traced_faults
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import INIT, Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.base import DelegatingEnvironment
from jaxbandits.envs.stochastic import Bernoulli
from jaxbandits_kernels.solvers.samplers import beta

# How many instances are checked before play, so that most mistakes are refused at once.
_SAMPLES = 8
_ROUNDING = 1e-5
_VARIES = (
    "RandomInstance's draw varies something that learners are told in advance, such as features. "
    "Fix that outside the function."
)


class _Prior(Environment):
    @abstractmethod
    def instance(self, key: Array) -> Environment:
        """One draw."""

    def check_problem_holds(self, instance: Environment, problem: Problem) -> None:
        """Check that what learners are told holds for this draw."""

    def prepare(self, problem: Problem, convert: Conversion) -> "_DrawnWorld":
        return _DrawnWorld(self, problem, convert)


class _DrawnWorld(World):
    """Its state is the run's own world, and that world's state."""

    prior: _Prior
    problem: Problem
    convert: Conversion = static()

    def init(self, draws: Draws) -> tuple[World, Any]:
        key = draws.independent("instance").learner_key(INIT)
        dtype = jnp.result_type(float)
        instance = self.prior.instance(key)
        # This checks a draw that JAX put together, as by indexing a stack of environments.
        traced_faults(instance)
        self.prior.check_problem_holds(instance, self.problem)
        world = in_precision(instance, dtype).prepare(self.problem, self.convert)
        return in_precision(world, dtype), world.init(draws)

    def context(self, state: tuple[World, Any], draws: Draws) -> Any:
        world, inner = state
        return world.context(inner, draws)

    def step(
        self, state: tuple[World, Any], context: Any, action: Array, draws: Draws
    ) -> tuple[Any, Outcome]:
        world, inner = state
        inner, outcome = world.step(inner, context, action, draws)
        return (world, inner), outcome


class BetaBernoulli(_Prior):
    """Bernoulli arms whose mean rewards are drawn from Beta(a, b) for each run. All learners meet the same.

    Example:
        >>> env = jb.envs.BetaBernoulli(arms=10)
    """

    arms: int = 10
    a: float = real(POSITIVE, default=1.0)
    b: float = real(POSITIVE, default=1.0)
    stationary: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("arms", whole_number("BetaBernoulli's arms", self.arms, 1, 10**6))

    @property
    def units(self) -> Units:
        return Units("rewards", 0.0, 1.0)

    def problem(self, setting: Setting, horizon: int) -> Problem:
        return Problem(setting, horizon, self.arms)

    def instance(self, key: Array) -> Environment:
        return Bernoulli(rewards=beta(key, jnp.full(self.arms, self.a), self.b))


class RandomInstance(_Prior, DelegatingEnvironment):
    """An environment that your function draws for each run. All learners meet the same one in a run.

    Only what learners are not told may vary: sizes, bounds and features must be the same in every draw.
    Every run's draw is checked, and one that is not valid stops the study.

    Args:
        draw: A JAX function from a random key to an environment. It runs in float32, so that its
            draws do not depend on a learner's precision.

    Example:
        >>> env = jb.envs.RandomInstance(lambda key: jb.envs.Gaussian(rewards=jax.random.normal(key, (10,))))
    """

    draw: Callable[[Array], Environment] = static()

    def __post_init__(self) -> None:
        if not callable(self.draw):
            raise InputError(
                f"RandomInstance's draw must be a function of a random key, but is {self.draw!r}."
            )
        sample = self._sample()
        if not isinstance(sample, Environment):
            raise InputError(f"RandomInstance's draw must return an environment, but returned {sample!r}.")
        try:
            jax.eval_shape(self.instance, jax.random.key(0))
        except jax.errors.JAXTypeError as error:
            raise InputError(
                f"RandomInstance's draw must use jax.numpy and jax.random alone: {error}"
            ) from None

    def instance(self, key: Array) -> Environment:
        with jax.enable_x64(False):
            return self.draw(key)

    def _sample(self, number: int = 0) -> Environment:
        with jax.ensure_compile_time_eval():
            return self.instance(jax.random.key(number))

    @property
    def original(self) -> Environment:
        return self._sample()

    def supports(self, setting: Setting) -> bool:
        return self.original.supports(setting)

    def problem(self, setting: Setting, horizon: int) -> Problem:
        first, *others = (self._sample(number).problem(setting, horizon) for number in range(_SAMPLES))
        if any(describe(other) != describe(first) for other in others):
            raise InputError(_VARIES)
        return first

    def check_problem_holds(self, instance: Environment, problem: Problem) -> None:
        own, first = (
            dict(jax.tree.leaves_with_path(env.problem(problem.setting, problem.horizon)))
            for env in (instance, self.original)
        )
        for path, leaf in own.items():
            # Tracing leaves some tables in another form, and a constant cannot differ between draws.
            is_comparable = path in first and jnp.shape(leaf) == jnp.shape(first[path])
            if is_comparable and (is_traced(leaf) or not is_traced(instance)):
                drawn = jnp.asarray(leaf, float)
                told = jnp.asarray(first[path], float)
                if fails(abs(drawn - told) > _ROUNDING * abs(told).max(initial=0), (drawn, told)):
                    raise InputError(_VARIES)

    @property
    def failure_hint(self) -> str:  # type: ignore[override]
        own = "In round 1, RandomInstance's draw may have given an environment that is not valid."
        return f"{own} {super().failure_hint}".strip()
