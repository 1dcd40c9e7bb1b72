"""Linear worlds with one θ. Regret is pseudo-regret: it is counted on the means."""

from typing import ClassVar

from jaxbandits.core.checks import POSITIVE, Interval, float_array
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.envs.linear.base import LinearEnvironment
from jaxbandits.envs.linear.worlds import FixedParameter, ParameterPath
from jaxbandits.settings.linear import LinearProblem, Link


class Linear(LinearEnvironment, kw_only=True):
    """An action x gives ⟨x, θ⟩ plus noise. Pass θ as `rewards=` or as `losses=`.

    Args:
        actions: An actions × dimension array, which multi-armed learners can also play as arms. Or a set for
            each round: `RandomActions`, or a sets × actions × dimension array whose sets come in turn, over
            and over. Or a convex domain, such as `jb.domains.Ball(3)`.
        noise: "binary" gives one of the two bounds. "uniform" has deviation `sigma`, or less where the
            bounds leave no room. "gaussian" has deviation `sigma`, and is unbounded. "none" gives the mean.
        bounds: (low, high), known before play, that hold every mean. Unless they are (-b, b), a finite set
            needs a constant coordinate, or a combination of coordinates that is constant.

    Example:
        >>> env = jb.envs.Linear(actions=[[1, 0], [0, 1], [0.6, 0.6]], losses=[-0.2, 0.3])
    """

    stationary: ClassVar[bool] = True

    def path(self, horizon: int) -> ParameterPath:
        return FixedParameter(self.values)


class GeneralisedLinear(Linear, kw_only=True):
    """An action x gives 1 with probability μ(⟨x, θ⟩), and otherwise 0. Pass θ as `rewards=` or as `losses=`.

    Args:
        actions: As in `Linear`, but not a domain.
        link: μ, which is "logistic" or "probit".
        norm: A bound on the length of θ, which learners are told.

    Example:
        >>> env = jb.envs.GeneralisedLinear(actions=[[1, 0], [0, 1], [0.6, 0.6]], rewards=[1, -1], norm=2)
    """

    link: str = "logistic"
    norm: float = real(POSITIVE, default=1.0)
    bounds: tuple[float, float] = static(default=(0.0, 1.0), kw_only=True)
    possible_settings: ClassVar[tuple[Setting, ...]] = ("linear", "bandit", "experts")

    def _check(self) -> None:
        one_of("GeneralisedLinear's link", self.link, ("logistic", "probit"))
        if self.bounds != (0, 1) or self.noise == "gaussian" or self.supports("convex"):
            raise InputError(
                "GeneralisedLinear takes a finite set of actions, and keeps its values in (0, 1)."
            )
        Interval(0, self.norm * (1 + 1e-6)).check(
            "The length of GeneralisedLinear's θ", (self.values**2).sum() ** 0.5, "Declare a larger norm=."
        )

    @property
    def mean_function(self) -> Link:
        return Link(self.link)

    def problem(self, setting: Setting, horizon: int) -> Problem:
        problem = super().problem(setting, horizon)
        if isinstance(problem, LinearProblem):
            return problem.replace(link=Link(self.link), norm=self.norm)
        return problem


def EndOfOptimism(
    epsilon: float = 0.05, gap: float = 0.5, noise: str = "binary", sigma: float | None = None
) -> Linear:
    """A `Linear` world on which optimism's regret, of order ln T/ε, is far above c(K, θ) ln T.

    The actions are (1, 0), (0, 1) and (1 − ε, 2ε), and the rewards θ = (gap, 0). Telling the first from the
    third is cheapest by playing the second, which an optimist has ruled out. For ε ≤ 1/4, c(K, θ) is 8/gap.

    Example:
        >>> env = jb.envs.EndOfOptimism(epsilon=0.02)

    Reference:
        Lattimore and Szepesvári (2017), The end of optimism? An asymptotic analysis of finite-armed linear
        bandits.
    """
    Interval(0, 0.5, open=True).check("EndOfOptimism's epsilon", float_array("epsilon", epsilon, 0))
    POSITIVE.check("EndOfOptimism's gap", float_array("gap", gap, 0))
    actions = [[1, 0], [0, 1], [1 - epsilon, 2 * epsilon]]
    return Linear(actions=actions, rewards=[gap, 0], noise=noise, sigma=sigma)
