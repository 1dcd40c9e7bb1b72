"""What `update` needs when feedback comes late, so that the state has moved on since the decision."""

from collections.abc import Mapping
from weakref import WeakValueDictionary

from jax import Array

from jaxbandits.core.checks import is_traced
from jaxbandits.core.learner import Decision

# By the `id` of traced probabilities: those, and the array of the state that they were computed from.
_PROBABILITIES: WeakValueDictionary[int, Array] = WeakValueDictionary()
_SOURCES: WeakValueDictionary[int, Array] = WeakValueDictionary()


def as_drawn(decision: Decision, present: Array, name: str = "probabilities") -> Array:
    """The entry `name` of the decision's info. A decision that has none is taken as drawn from `present`."""
    return decision.info.get(name, present) if isinstance(decision.info, Mapping) else present


def note_source(probabilities: Array, source: Array) -> Array:
    """Returns `probabilities`, and remembers for `is_current` that `act` computed them from `source`."""
    if is_traced(probabilities) and is_traced(source):
        _PROBABILITIES[id(probabilities)], _SOURCES[id(probabilities)] = probabilities, source
    return probabilities


def is_current(probabilities: Array, source: Array) -> bool:
    """Whether tracing proves that `act` computed `probabilities` from this very `source`.

    It does in the engine's round, which can then skip the work that late feedback needs. False proves
    nothing, so that work must give the same result for a decision that is not late.
    """
    key = id(probabilities)
    return _PROBABILITIES.get(key) is probabilities and _SOURCES.get(key) is source
