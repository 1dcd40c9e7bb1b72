"""Primitives that only rearrange elements. They become NumPy indexing and emit no code."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxbandits_kernels.fused.arrays import Buffer, EagerArray, constants, elements
from jaxbandits_kernels.fused.interpreter import Interpreter, rule
from jaxbandits_kernels.fused.ir import MAX_INSTRUCTIONS, too_large
from jaxbandits_kernels.fused.program import Step

_REARRANGEMENTS: dict[str, Callable[..., Any]] = {
    "transpose": lambda params, x: x.transpose(params["permutation"]),
    "rev": lambda params, x: np.flip(x, params["dimensions"]),
    "concatenate": lambda params, *xs: np.concatenate(xs, params["dimension"]),
    "stack": lambda params, *xs: np.stack(xs, params["axis"]),
    "unstack": lambda params, x: [
        part.squeeze(params["axis"]) for part in np.split(x, x.shape[params["axis"]], params["axis"])
    ],
    "split": lambda params, x: np.split(x, np.cumsum(params["sizes"])[:-1], params["axis"]),
    "tile": lambda params, x: np.tile(x, params["reps"]),
}


@rule(*_REARRANGEMENTS)
def _rearrange(_: Interpreter, step: Step, *operands: np.ndarray) -> Any:
    return _REARRANGEMENTS[step.primitive](step.params, *operands)


def reshaped(array: EagerArray, shape: tuple[int, ...]) -> EagerArray:
    return replace(array, shape=shape) if isinstance(array, Buffer) else array.reshape(shape)


@rule("reshape", "squeeze", takes_buffers=True)
def _reshape(_: Interpreter, step: Step, operand: EagerArray) -> EagerArray:
    if step.primitive == "reshape" and step.params["dimensions"] is not None:
        operand = elements(operand).transpose(step.params["dimensions"])
    return reshaped(operand, step.outputs[0].shape)


@rule("broadcast_in_dim", takes_buffers=True)
def _broadcast(_: Interpreter, step: Step, operand: EagerArray) -> EagerArray:
    shape = step.outputs[0].shape
    sizes = dict(zip(step.params["broadcast_dimensions"], operand.shape, strict=True))
    operand = reshaped(operand, tuple(sizes.get(axis, 1) for axis in range(len(shape))))
    return operand if operand.shape == shape else np.broadcast_to(elements(operand), shape)


@rule("iota")
def _iota(interpreter: Interpreter, step: Step) -> np.ndarray:
    shape, axis = step.outputs[0].shape, step.params["dimension"]
    if shape[axis] > MAX_INSTRUCTIONS:
        raise too_large()
    counts = constants(interpreter.code, np.arange(shape[axis]).astype(step.outputs[0].dtype))
    return np.broadcast_to(counts.reshape((-1,) + (1,) * (len(shape) - axis - 1)), shape)


@rule("empty")
def _empty(interpreter: Interpreter, step: Step) -> np.ndarray:
    return np.broadcast_to(
        constants(interpreter.code, np.zeros((), step.outputs[0].dtype)), step.outputs[0].shape
    )


@rule("pad")
def _pad(_: Interpreter, step: Step, operand: np.ndarray, filler: np.ndarray) -> np.ndarray:
    result = np.broadcast_to(filler, step.outputs[0].shape).copy()
    for index in np.ndindex(operand.shape):
        place = tuple(
            low + i * (gap + 1) for i, (low, _, gap) in zip(index, step.params["padding_config"], strict=True)
        )
        if all(0 <= i < size for i, size in zip(place, result.shape, strict=True)):
            result[place] = operand[index]
    return result
