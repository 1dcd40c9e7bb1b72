"""Small numerical tools that keep long runs accurate and both back ends fast."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

Tree = TypeVar("Tree")

# True while the fused back end traces. It is part of the key of `jit`'s cache.
runs_are_lanes = jax.make_user_context(False)


class KahanSum(NamedTuple):
    """A compensated (Kahan) sum `high + low`, whose error does not grow with the number of terms."""

    high: Array
    low: Array

    @classmethod
    def zeros(cls, shape: int | Sequence[int] = ()) -> "KahanSum":
        return cls(jnp.zeros(shape), jnp.zeros(shape))

    def plus(self, term: ArrayLike) -> "KahanSum":
        corrected = self.low + term
        high = self.high + corrected
        return KahanSum(high, corrected - (high - self.high))

    def minus(self, large: Array) -> "KahanSum":
        """Subtract a term of any size, keeping the rounding error (Knuth's two-sum)."""
        high = self.high - large
        taken = self.high - high
        return KahanSum(high, self.low + ((self.high - (high + taken)) + (taken - large)))

    def minimum(self) -> "KahanSum":
        """The smallest sum along the last axis."""
        high = self.high.min(-1)
        return KahanSum(high, ((self.high - high[..., None]) + self.low).min(-1))


def take(tree: Tree, index: ArrayLike) -> Tree:
    """Row `index` of every array in `tree`. The index is clamped, and never counts from the end."""
    return jax.tree.map(
        lambda rows: jax.lax.dynamic_index_in_dim(rows, index, keepdims=False, allow_negative_indices=False),
        tree,
    )


def put(tree: Tree, index: ArrayLike, new: Tree) -> Tree:
    """`tree` with entry `index` of every vector replaced by the matching scalar of `new`."""

    def replace(vector: Array, value: Any) -> Array:
        value = jnp.asarray(value, vector.dtype)
        return jax.lax.dynamic_update_index_in_dim(vector, value, index, 0, allow_negative_indices=False)

    return jax.tree.map(replace, tree, new)


def put_if(condition: ArrayLike, tree: Tree, index: ArrayLike, new: Callable[[], Tree]) -> Tree:
    """`put(tree, index, new())` if `condition` holds, else `tree`. It never copies a large `tree`."""
    if runs_are_lanes.value:
        return rarely(condition, lambda old: put(old, index, new()), tree)
    # Under `vmap`, `rarely` would copy the whole tree.
    return put(tree, index, either(condition, new(), take(tree, index)))


def take_into(old: Tree, tree: Tree, index: ArrayLike) -> Tree:
    """`take(tree, index)`, for long rows that replace `old`. The index must be in range."""
    leaves = jax.tree.leaves(tree)
    if not runs_are_lanes.value or not leaves:
        return take(tree, index)

    # A fused kernel visits each row that some run wants, and copies it straight over the old one.
    def visit(taken: Tree, numbered: tuple[Array, Tree]) -> tuple[Tree, None]:
        number, row = numbered
        return rarely(number == index, lambda _: row, taken), None

    taken, _ = jax.lax.scan(visit, old, (jnp.arange(len(leaves[0]), dtype=jnp.int32), tree))
    return taken


def either(condition: ArrayLike, first: Tree, second: Tree) -> Tree:
    """`jnp.where` for two pytrees of one structure."""
    return jax.tree.map(partial(jnp.where, condition), first, second)


def rarely(condition: ArrayLike, step: Callable[[Tree], Tree], tree: Tree) -> Tree:
    """`step(tree)` if `condition` holds, else `tree`.

    Under `vmap` a `cond` runs both branches every time. This loop of zero or one trips runs
    only when some run needs it.
    """
    explicit, captured = jax.closure_convert(step, tree)
    return _rarely(explicit, condition, tree, captured)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _rarely(step: Callable[..., Tree], condition: ArrayLike, tree: Tree, captured: list[Array]) -> Tree:
    def once(carry: tuple[Any, Tree]) -> tuple[Any, Tree]:
        if runs_are_lanes.value:
            return jnp.zeros((), bool), step(carry[1], *captured)
        traced, shapes = jax.make_jaxpr(step, return_shape=True)(carry[1], *captured)
        # Tied to the flag, or XLA would hoist the step out of the loop and compute it in every round.
        _, constants, inputs = jax.lax.optimization_barrier((carry[0], traced.consts, (carry[1], captured)))
        results = jax.core.eval_jaxpr(traced.jaxpr, constants, *jax.tree.leaves(inputs))
        return jnp.zeros((), bool), jax.tree.unflatten(jax.tree.structure(shapes), results)

    return jax.lax.while_loop(lambda carry: carry[0], once, (condition, tree))[1]


@_rarely.defjvp
def _differentiate_as_a_branch(step: Callable[..., Any], primals: Any, tangents: Any) -> Any:
    """Reverse mode cannot go through a `while_loop`."""

    def branch(tree: Any, captured: list[Array]) -> Any:
        return jax.lax.cond(primals[0], lambda: step(tree, *captured), lambda: tree)

    return jax.jvp(branch, primals[1:], tangents[1:])


def in_batch(function: Callable[[Any], Any], tree: Any) -> Any:
    """`vmap(function)(tree)`, for a batch of whole algorithms or solvers within one run.

    A fused kernel's lanes are full of runs already, so there it is a loop, in which small arrays stay
    in registers and each search stops on its own.
    """
    return jax.lax.map(function, tree) if runs_are_lanes.value else jax.vmap(function)(tree)


def at_least(values: Array, bound: ArrayLike) -> Array:
    """`jnp.maximum` for a bound that is never NaN, in one instruction. NaN values stay NaN."""
    return jnp.where(values < bound, bound, values)


def is_identical(first: Array, second: Array) -> Array:
    """Whether two real arrays of one type have the same bits.

    Unlike `==`, which fails on NaN, this is always true of an array and itself, so a compiler can drop it.
    """
    integers = jnp.dtype(f"int{8 * first.dtype.itemsize}")
    return (first.view(integers) == second.view(integers)).all()


def stored(values: ArrayLike) -> Array:
    """`values`, computed only once.

    XLA may compute an array again for each reader, and round it differently each time. So call this
    before comparing values with their own maximum or minimum, or none may equal that.
    """
    values = jnp.asarray(values)
    if runs_are_lanes.value:
        return values
    # On a CPU, XLA fuses across a barrier. It cannot fuse across a loop, even one that never runs.
    return rarely(jax.lax.optimization_barrier(jnp.zeros((), bool)), jnp.negative, values)
