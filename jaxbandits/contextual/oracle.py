"""The bases of learners that search the world's class, or call a user's own oracle."""

from collections.abc import Callable
from typing import Self

from jax import Array

from jaxbandits.contextual.policies import EveryMap, OwnOracle, PolicyClass, features_of
from jaxbandits.contextual.policy_list import PolicyList
from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import Module, real, static
from jaxbandits.settings.contextual import ContextualLearner, ContextualProblem


class WithClass(ContextualLearner, kw_only=True):
    """`resolve` fills in its `policies` or its `regression`, so it would overwrite any that a user gave."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for field, argument in (("policies", "policies="), ("regression", "regressors= or features=")):
            if not isinstance(getattr(self, field, None), Module | None):
                raise InputError(
                    f"{type(self).__name__} takes its {field} from the world. Pass {argument} to the "
                    "environment instead."
                )


class WithOracle(WithClass, kw_only=True):
    oracle: Callable[..., Array] | None = static(default=None, kw_only=True)
    # The logarithm of the size of the class that the oracle searches.
    log_size: float = real(POSITIVE, default=None, indirect=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.oracle is not None and not callable(self.oracle):
            raise InputError(f"{type(self).__name__}'s oracle must be a function, but is {self.oracle!r}.")


class WithPolicyOracle(WithOracle, kw_only=True):
    # Filled in by `resolve`.
    policies: PolicyClass = None  # type: ignore[assignment]

    @property
    def gains_from_float32(self) -> bool:
        """A user's oracle reads the features, which may be of any size."""
        return self.oracle is None

    def _with_policies(self, problem: ContextualProblem) -> Self:
        learner = self.with_defaults(log_size=problem.log_policies)
        sizes = problem.contexts, problem.actions
        if self.oracle is not None:
            return learner.replace(policies=OwnOracle(*sizes, features_of(problem), self.oracle))
        if problem.policies is None:
            return learner.replace(policies=EveryMap(*sizes))
        return learner.replace(policies=PolicyList.of(problem, type(self).__name__))
