"""Keeps a difference from stepping across a change of the best action.

Regret is the learner's loss, which is smooth in the environment's values, less the comparator's, which
bends wherever two actions tie. The regret of uniform play bends in just the same way, and has no noise.
So its departure from its own tangent is the error that a wide step makes, and can be taken out.
"""

from collections.abc import Iterable, Iterator, Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.learner import Decision, Learner
from jaxbandits.core.module import static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.units import Signal
from jaxbandits.gradients.parameters import Match
from jaxbandits.gradients.sampling import Sampling

# The share of the step over which the tangent is measured.
_TANGENT = 1e-4


class _UniformMix(Learner):
    plays: Setting = static()

    @property
    def setting(self) -> Setting:
        return self.plays

    @property
    def signal(self) -> Signal:
        return Signal.RAW_LOSSES

    def init(self, problem: Problem, key: Array) -> Array:
        stages = (problem.steps, problem.states) if self.plays == "episodic" else ()
        return jnp.full((*stages, problem.actions), 1 / problem.actions)

    def act(self, state: Array, context: None, key: Array) -> Decision:
        return Decision(state)

    def update(self, state: Array, decision: Decision, feedback: Array, key: Array) -> Array:
        return state


class ComparatorCorrection:
    """How far the comparator's loss departs from its tangent at `match`, as these parameters move."""

    def __init__(self, match: Match, names: list[str], sampling: Sampling) -> None:
        setting: Setting = "episodic" if match.learner.setting == "episodic" else "experts"
        self._match = match._replace(learner=_UniformMix(setting))
        self._sampling = sampling._replace(runs=1)
        parameters = map(match.parameter, names if match.env.supports(setting) else [])
        self._start = {each.name: each.value for each in parameters if each.range and each.range.moves_best}
        self._regret = self._sampling.regrets(self._towards(self._start, 0))[0] if self._start else 0.0

    def _towards(self, values: Mapping[str, np.ndarray], fraction: float) -> Match:
        moved = {
            name: np.clip(start + fraction * (values[name] - start), *np.sort([start, values[name]], 0))
            for name, start in self._start.items()
        }
        return self._match.at(moved)

    def at(self, points: Iterable[Mapping[str, np.ndarray]]) -> Iterator[float]:
        """The correction at each of these values of the parameters."""
        if not self._start:
            return (0.0 for _ in points)
        matches = (self._towards(values, fraction) for values in points for fraction in (1, _TANGENT))
        regrets = self._sampling.play(map(self._sampling.pass_of, matches))
        rises = (float(regret[0] - self._regret) for regret in regrets)
        return (far - near / _TANGENT for far, near in zip(rises, rises, strict=True))
