"""Properties of a step: whether it is unrolled, lazy or a loop, and what it costs."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from jaxbandits_kernels.fused.program import Node, Step

# Steps on larger arrays are loops. Unrolling them is no faster, and compiles slowly.
UNROLL_LIMIT = 64
# Shorter rows of a run's own table are gathered and scattered, rather than copied whole.
SHORTEST_ROW = 8
# A gather of at most one element in so many, as of a diagonal, computes those elements alone.
_FEW_OF_MANY = 8
_MOST_LAZY_COLUMNS = 3
# The fewest terms in a row that are split into 8 partial sums, and into 16.
_LONG_ROW = 17
_VERY_LONG_ROW = 128
# The most terms of each result that a lazy reduction unrolls, in a program that favours loops.
_FEW_UNROLLED_TERMS = 5

# Filled by the rules, as they register.
ELEMENTWISE: set[str] = set()
REARRANGING = ("broadcast_in_dim", "transpose", "rev", "slice", "reshape", "squeeze")
REDUCTIONS = tuple(f"reduce_{name}" for name in ("sum", "prod", "and", "or", "xor", "max", "min"))
CUMULATIVE = ("cumsum", "cumprod", "cummax", "cummin")

_CHEAP = {"add", "sub", "mul", "neg", "abs", "select_n", "convert_element_type"}
_CHEAP |= {"and", "or", "xor", "not", "eq", "ne", "lt", "le", "gt", "ge"}


class Loop(NamedTuple):
    """The shape of the terms that a step goes through, and the axes that it reduces (None for a store)."""

    shape: tuple[int, ...]
    axes: tuple[int, ...] | None


def is_large(node: Node) -> bool:
    return node.size > UNROLL_LIMIT or node.prefers_loop


def may_write_in_place(step: Step) -> bool:
    return step.primitive in ("while", "scan", "cond") or writes_window(step)


def writes_window(step: Step) -> bool:
    return step.primitive.startswith(("scatter", "dynamic_update_slice"))


def overwritten_inputs(step: Step) -> list[Node]:
    """The inputs that the step updates in place, if nothing else reads them."""
    if step.primitive == "while":
        return step.inputs[-len(step.outputs) :]
    if step.primitive == "scan":
        return step.inputs[step.params["num_consts"] :][: step.params["num_carry"]]
    return step.inputs[:1] if writes_window(step) else []


def updates_of(step: Step) -> Node:
    """What a step that writes windows puts in them."""
    return step.inputs[1 if step.primitive == "dynamic_update_slice" else 2]


def reduction_loop(step: Step) -> Loop | None:
    """The loop of a reduction, a cumulative reduction or a matrix product. None for other steps."""
    if step.primitive == "dot_general":
        shape = step.outputs[0].shape
        summed = step.params["dimension_numbers"][0][0]
        terms = (*shape, *(step.inputs[0].shape[axis] for axis in summed))
        return Loop(terms, tuple(range(len(shape), len(terms))))
    if step.primitive in (*REDUCTIONS, "argmax", "argmin"):
        return Loop(step.inputs[0].shape, tuple(step.params["axes"]))
    if step.primitive in CUMULATIVE and not step.params["reverse"]:
        return Loop(step.inputs[0].shape, (step.params["axis"],))
    return None


def is_matrix_product(step: Step) -> bool:
    """Whether the step multiplies two matrices, or batches of them, and so reads each one many times."""
    loop = reduction_loop(step) if step.primitive == "dot_general" else None
    return loop is not None and all(node.size < math.prod(loop.shape) for node in step.inputs)


def row_length(step: Step) -> int:
    """How many terms a reduction has along the last axis that it reduces."""
    loop = reduction_loop(step)
    return loop.shape[loop.axes[-1]] if loop and loop.axes else 1


def partial_sums(step: Step) -> int:
    """Into how many partial sums a sum or a product of floats is split. It depends on shapes alone.

    Term i of a row goes to partial sum i modulo their number. Then the upper half of the sums is added to the
    lower, until one is left. Every kind of loop keeps this order, which lets a vector take a row's terms.
    """
    loop = reduction_loop(step)
    if loop is None or not loop.axes or step.outputs[0].dtype.kind != "f" or is_matrix_product(step):
        return 1
    terms = row_length(step)
    if step.outputs[0].size > 1:
        larger = max(range(len(step.inputs)), key=lambda side: step.inputs[side].size)
        axes = step.params["dimension_numbers"][0][larger] if step.primitive == "dot_general" else loop.axes
        # Along another axis, a vector takes several results instead.
        if axes[-1] != len(step.inputs[larger].shape) - 1:
            return 1
    return 16 if terms >= _VERY_LONG_ROW else 8 if terms >= _LONG_ROW else 1


def term_count(step: Step) -> int:
    loop = reduction_loop(step)
    return math.prod(loop.shape) if loop else step.outputs[0].size


def is_looped(step: Step) -> bool:
    """Whether the step is computed in a loop over its elements, rather than unrolled."""
    if step.primitive == "fused_loop":
        return True
    nodes = (*step.inputs, *step.outputs)
    is_long = any(map(is_large, nodes)) or term_count(step) > UNROLL_LIMIT
    return is_long and all(node.size for node in nodes)


def is_view(step: Step) -> bool:
    """Whether the step only adds or drops axes of size one, or takes a contiguous slice."""
    if step.primitive not in ("broadcast_in_dim", "reshape", "squeeze", "slice"):
        return False
    before = step.inputs[0].shape
    after = step.outputs[0].shape
    if step.primitive == "slice":
        whole_axes = len(list(itertools.dropwhile(lambda side: side == 1, after))[1:])
        is_contiguous = before[len(before) - whole_axes :] == after[len(after) - whole_axes :]
        return is_contiguous and max(step.params["strides"] or (1,)) == 1
    is_transposed = step.primitive == "reshape" and step.params["dimensions"]
    return not is_transposed and [side for side in before if side > 1] == [side for side in after if side > 1]


def is_lazy(step: Step) -> bool:
    """Whether the step's result is a `LazyArray`: it is large, and is computed where it is read."""
    name = step.primitive
    output = step.outputs[0]
    if not is_large(output) or not is_looped(step):
        return False
    if name in (*REDUCTIONS, "dot_general"):
        most_terms = _FEW_UNROLLED_TERMS if step.favours_loops else UNROLL_LIMIT // 2
        return term_count(step) <= output.size * most_terms
    if name == "bitcast_convert_type":
        return output.shape == step.inputs[0].shape
    if name == "random_bits":
        return not step.inputs[0].shape and step.params.get("num_streams", 1) == 1
    if name == "reshape":
        return is_view(step)
    if name == "concatenate":
        # JAX joins a gather's indices in this way, and each column is then read alone.
        is_last = step.params["dimension"] == len(output.shape) - 1
        return is_last and len(step.inputs) == output.shape[-1] <= _MOST_LAZY_COLUMNS
    return name in ELEMENTWISE or name in (*REARRANGING, "iota", "gather")


def cost(step: Step) -> int:
    """Roughly the operations per element of a lazy step."""
    if step.primitive in (*REARRANGING, "iota", "concatenate"):
        return 0
    return 1 if step.primitive in _CHEAP else 4


def fusable_loop(step: Step) -> Loop | None:
    """The step's loop, if it has one that other steps can share."""
    if step.primitive == "store":
        return Loop(step.outputs[0].shape, None)
    return reduction_loop(step) if is_looped(step) and not is_lazy(step) else None


def reads_at_loop_index(step: Step, shape: tuple[int, ...]) -> bool:
    """Whether, in a loop over `shape`, the step reads its inputs at the loop's own index alone."""
    if any(node.shape not in (shape, ()) for node in step.inputs):
        return False
    if step.primitive in ELEMENTWISE:
        return is_lazy(step)
    return fusable_loop(step) is not None and (step.primitive != "dot_general" or len(shape) == 1)


def broadcast_inputs(step: Step) -> list[Node]:
    """The inputs of which a lazy step or a reduction reads each element several times."""
    if not is_lazy(step) and fusable_loop(step) is None:
        return []
    return [node for node in step.inputs if node.size < term_count(step)]


def is_rare(step: Step) -> bool:
    """Whether the step is a loop of at most one trip, as `rarely` makes.

    Its test is a carried flag, which its body sets to a constant.
    """
    if step.primitive != "while" or step.params["cond"].steps:
        return False
    test = step.params["cond"]
    next_values = dict(
        zip(test.inputs[step.params["cond_nconsts"] :], step.params["body"].outputs, strict=True)
    )
    flag = test.outputs[0]
    return flag in next_values and next_values[flag].constant is not None


def eager_inputs(step: Step) -> Sequence[int]:
    """The positions of the inputs that the step cannot take as lazy arrays."""
    if step.primitive == "gather" and _FEW_OF_MANY * step.outputs[0].size <= step.inputs[0].size:
        return []
    if is_lazy(step):
        return [0] if step.primitive == "gather" else []
    if fusable_loop(step) or step.primitive in ("concatenate", "stack", "pad", "slice"):
        return []
    if writes_window(step) and step.favours_loops:
        return [
            position
            for position, node in enumerate(step.inputs)
            if not position or node is not updates_of(step)
        ]
    skipped = step.params["cond_nconsts"] + step.params["body_nconsts"] if is_rare(step) else 0
    return range(skipped, len(step.inputs))


def can_hoist(step: Step) -> bool:
    """Whether the step may be moved earlier: it has no loop of its own, and overwrites nothing."""
    return is_lazy(step) or not (may_write_in_place(step) or any(map(is_large, step.outputs)))
