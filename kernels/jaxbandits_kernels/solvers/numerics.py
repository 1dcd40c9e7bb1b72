"""Small numerical tools that keep long runs accurate and both back ends fast."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.arguments import check_shape, is_known
from jaxbandits_kernels.solvers.derivative_rules import jvp_of_perturbed, with_explicit_inputs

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


def _indexable(rows: Any, index: ArrayLike) -> Array:
    """`rows` as an array, after checking that `index` can name one of them."""
    rows = jnp.asarray(rows)
    if not rows.ndim:
        raise ValueError("Only arrays have rows, but tree holds a scalar. A list counts as a tree.")
    if isinstance(index, int | np.integer) and not 0 <= index < len(rows):
        raise ValueError(f"index must be from 0 to {len(rows) - 1}, but is {index}.")
    return rows


def take(tree: Tree, index: ArrayLike) -> Tree:
    """Row `index` of every array in the pytree `tree`: shape (n, ...) gives (...).

    The index is one integer, which never counts from the end. Out of range, a Python integer is refused
    and an array is clamped.
    """
    check_shape("index", index, ())

    def row(rows: Any) -> Array:
        rows = _indexable(rows, index)
        return jax.lax.dynamic_index_in_dim(rows, index, keepdims=False, allow_negative_indices=False)

    return jax.tree.map(row, tree)


def put(tree: Tree, index: ArrayLike, new: Tree) -> Tree:
    """`tree` with row `index` of every array replaced by the matching leaf of `new`.

    The index is as in `take`. Each leaf is broadcast to the row's shape, and cast to its type.
    """
    check_shape("index", index, ())

    def replace(rows: Any, value: Any) -> Array:
        rows = _indexable(rows, index)
        value = jnp.asarray(value)
        if jnp.issubdtype(value.dtype, jnp.floating) and not jnp.issubdtype(rows.dtype, jnp.inexact):
            raise ValueError(f"new holds a {value.dtype}, which an array of {rows.dtype} would truncate.")
        row = jnp.broadcast_to(jnp.asarray(value, rows.dtype), rows.shape[1:])
        return jax.lax.dynamic_update_index_in_dim(rows, row, index, 0, allow_negative_indices=False)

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
    """`step(tree)` if the scalar `condition` holds, else `tree`.

    Under `vmap` a `cond` runs both branches every time. This loop of zero or one trips runs
    only when some run needs it. `step` must return the structure, shapes and types of `tree`. It may read
    other arrays, and derivatives reach those too.
    """
    check_shape("condition", condition, ())
    tree = jax.tree.map(jnp.asarray, tree)
    explicit, captured = with_explicit_inputs(lambda old: _like(old, step(old)), tree)
    if is_known(condition):
        return explicit(tree, *captured) if condition else tree
    return _rarely(explicit, jnp.asarray(condition, bool), tree, captured)


def _like(old: Tree, new: Tree) -> Tree:
    """A step's result `new` in the types of its argument `old`, if nothing is lost by that."""
    structure: Any = jax.tree.structure(old)
    if jax.tree.structure(new) != structure:
        raise ValueError(f"step must return {structure}, as it is given, not {jax.tree.structure(new)}.")

    def cast(before: Array, after: Any) -> Array:
        after = jnp.asarray(after)
        fits = after.dtype == before.dtype or jnp.result_type(before, after) == before.dtype
        if after.shape != before.shape or not fits:
            raise ValueError(
                f"step must keep each shape and type, but turns {before.dtype}{list(before.shape)} into "
                f"{after.dtype}{list(after.shape)}."
            )
        return jnp.asarray(after, before.dtype)

    return jax.tree.map(cast, old, new)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _rarely(step: Callable[..., Tree], condition: ArrayLike, tree: Tree, captured: list[Array]) -> Tree:
    def once(carry: tuple[Any, Tree]) -> tuple[Any, Tree]:
        flag, old = carry
        inputs = (old, *captured)
        if not runs_are_lanes.value:
            # Tied to the flag, or XLA would hoist the step out of the loop and compute it in every round.
            _, inputs = jax.lax.optimization_barrier((flag, inputs))
        return jnp.zeros((), bool), step(*inputs)

    return jax.lax.while_loop(lambda carry: carry[0], once, (condition, tree))[1]


@partial(_rarely.defjvp, symbolic_zeros=True)
def _differentiate_as_a_branch(step: Callable[..., Any], primals: Any, tangents: Any) -> Any:
    """Reverse mode cannot go through a `while_loop`."""

    condition = primals[0]

    def if_due(value: Array) -> Array:
        """Stops the derivative in a run that skips the step, where it may be NaN."""
        return jnp.where(condition, value, jax.lax.stop_gradient(value))

    def branch(tree: Any, captured: list[Array]) -> Any:
        if runs_are_lanes.value:
            return jax.lax.cond(condition, lambda: step(tree, *captured), lambda: tree)

        def stepped() -> Any:
            inputs = jax.tree.map(if_due, (tree, *captured))
            return either(condition, step(*inputs), tree)

        # JAX cannot transpose a `cond` of tangents whose condition differs within a batch.
        return jax.lax.cond(_in_any_run(condition), stepped, lambda: tree)

    return jvp_of_perturbed(branch, primals[1:], tangents[1:])


@jax.custom_batching.custom_vmap
def _in_any_run(condition: Array) -> Array:
    """`condition`, or under `vmap` whether it holds anywhere in the batch."""
    return condition


@_in_any_run.def_vmap
def _in_any_run_of_a_batch(size: int, is_batched: Any, conditions: Array) -> tuple[Array, bool]:
    return _in_any_run(conditions.any()), False


def shortcut_if(condition: Array, shortcut: Tree, general: Callable[[Tree], Tree]) -> Tree:
    """`general(shortcut)`, or just `shortcut` if `condition` says that the two are equal to rounding.

    XLA always takes the general way, since a branch costs it more than a pass over the arms does.
    """
    return rarely(~condition, general, shortcut) if runs_are_lanes.value else general(shortcut)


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
