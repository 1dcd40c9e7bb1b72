"""The states of the instances that a reduction keeps while another plays."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits_kernels.solvers.numerics import put_if, rarely, take, take_into

# Smaller arrays are joined into one row, since a few long rows are copied faster than many short ones.
_LEAST_LARGE_SIZE = 65


class StackedStates(NamedTuple):
    """Pytrees of one structure, with a row for each in every array here."""

    # By the name of their type, all small arrays end to end.
    joined: dict[str, Array]
    large: list[Array]

    @classmethod
    def rows_of(cls, state: Any) -> "StackedStates":
        """One state's rows, to be stacked along a new first axis."""
        small, large = defaultdict(list), []
        for leaf in jax.tree.leaves(state):
            if leaf.size < _LEAST_LARGE_SIZE:
                small[leaf.dtype.name].append(leaf.ravel())
            else:
                large.append(leaf)
        return cls({dtype: jnp.concatenate(parts) for dtype, parts in small.items()}, large)

    def store(self, slot: Array, state: Any, when: Array) -> "StackedStates":
        """These states, with `state` in `slot` if `when` holds."""
        return put_if(when, self, slot, lambda: StackedStates.rows_of(state))

    def fetch(self, slot: Array, otherwise: Any, when: Array) -> Any:
        """The state in `slot` if `when` holds, and else the state `otherwise`."""

        def unpack(old: Any) -> Any:
            joined = take(self.joined, slot)
            large = iter(take_into(StackedStates.rows_of(old).large, self.large, slot))
            offsets = Counter[str]()

            def next_like(leaf: Array) -> Array:
                if leaf.size >= _LEAST_LARGE_SIZE:
                    return next(large)
                dtype = leaf.dtype.name
                start = offsets[dtype]
                offsets[dtype] += leaf.size
                return joined[dtype][start : start + leaf.size].reshape(leaf.shape)

            return jax.tree.map(next_like, old)

        return rarely(when, unpack, otherwise)
