"""Learners that differ only in their real fields, played side by side within a run."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import namespace
from jaxbandits.core.learner import Learner
from jaxbandits.core.module import Module
from jaxbandits.core.problem import Problem
from jaxbandits_kernels.solvers.numerics import in_batch


def _leaves_by_name(learner: Learner) -> dict[str, Any]:
    pairs = jax.tree.leaves_with_path(learner)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in pairs}


class Batch(Module):
    """Member k is the resolved `learner`, with row k of each array in `varied` as the field of that name."""

    learner: Learner
    problem: Problem
    size: int
    varied: dict[str, Any]

    @classmethod
    def varying(cls, learner: Learner, problem: Problem, **varied: Any) -> "Batch":
        """Copies of `learner`, one for each row of the `varied` fields."""
        first = learner.replace(**{name: rows[0] for name, rows in varied.items()})
        size = len(next(iter(varied.values())))
        return cls(first.resolve(problem), problem, size, varied)

    @classmethod
    def grouping(cls, learners: Sequence[Learner], problem: Problem) -> tuple["Batch", ...]:
        """A batch for each group of neighbouring learners that differ only in their real fields."""

        def structure(learner: Learner) -> Any:
            return jax.tree.structure(learner), list(map(np.shape, jax.tree.leaves(learner)))

        def stacked(members: list[Learner]) -> "Batch":
            fields = list(map(_leaves_by_name, members))
            names = (name for name in fields[0] if not name.startswith("domain."))
            varied = {name: namespace(members).array([each[name] for each in fields]) for name in names}
            return cls(members[0], problem, len(members), varied)

        resolved = (learner.resolve(problem) for learner in learners)
        return tuple(stacked(list(members)) for _, members in itertools.groupby(resolved, structure))

    def map(self, function: Callable[..., Any], key: Array, *rows: Any) -> Any:
        """`function(member, its key, its row of each pytree)` for every member, stacked."""

        def for_member(inputs: Any) -> Any:
            number, varied, member_rows = inputs
            leaves = (_leaves_by_name(self.learner) | varied).values()
            member = jax.tree.unflatten(jax.tree.structure(self.learner), leaves)
            return function(member, jax.random.fold_in(key, number), *member_rows)

        return in_batch(for_member, (jnp.arange(self.size, dtype=jnp.uint32), self.varied, rows))

    def init(self, key: Array) -> Any:
        return self.map(lambda member, key: member.init(self.problem, key), key)
