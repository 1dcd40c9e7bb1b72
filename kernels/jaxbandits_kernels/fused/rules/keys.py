"""The primitives behind `jax.random`, bit for bit. A key is one uint64, as in `Node`."""

import math
from functools import partial

import numpy as np

from jaxbandits_kernels.fused.arithmetic import convert, unsigned_bits
from jaxbandits_kernels.fused.arrays import constants, map_elements
from jaxbandits_kernels.fused.interpreter import Interpreter, rule
from jaxbandits_kernels.fused.ir import UINT32, UINT64, NotFusable, Value
from jaxbandits_kernels.fused.program import Step
from jaxbandits_kernels.threefry import threefry


def _join(high: Value, low: Value) -> Value:
    return (convert(high, UINT64) << 32) | convert(low, UINT64)


def _high(key: Value) -> Value:
    return convert(key >> 32, UINT32)


def _low(key: Value) -> Value:
    return convert(key, UINT32)


def _encrypt(key: Value, counter: Value) -> tuple[Value, Value]:
    return threefry(_high(key), _low(key), counter.like(0), counter)


def _with_counters(interpreter: Interpreter, step: Step, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shape = step.params["shape"]
    counters = constants(interpreter.code, np.arange(math.prod(shape), dtype=UINT32).reshape(shape))
    return keys.reshape(keys.shape + (1,) * len(shape)), counters


@rule("random_wrap")
def _wrap(_: Interpreter, step: Step, key_data: np.ndarray) -> np.ndarray:
    return map_elements(_join, key_data[..., 0], key_data[..., 1])


@rule("random_unwrap")
def _unwrap(_: Interpreter, step: Step, keys: np.ndarray) -> np.ndarray:
    return np.stack([map_elements(_high, keys), map_elements(_low, keys)], -1)


@rule("random_seed")
def _seed(_: Interpreter, step: Step, seeds: np.ndarray) -> np.ndarray:
    def key_of(seed: Value) -> Value:
        return convert(unsigned_bits(seed) if seed.dtype.itemsize == 8 else _low(seed), UINT64)

    return map_elements(key_of, seeds)


@rule("random_fold_in")
def _fold_in(_: Interpreter, step: Step, keys: np.ndarray, data: np.ndarray) -> np.ndarray:
    return map_elements(lambda key, datum: _join(*_encrypt(key, _low(datum))), keys, data)


@rule("random_split")
def _split(interpreter: Interpreter, step: Step, keys: np.ndarray) -> np.ndarray:
    return map_elements(
        lambda key, counter: _join(*_encrypt(key, counter)), *_with_counters(interpreter, step, keys)
    )


def bits(key: Value, counter: Value, dtype: np.dtype) -> Value:
    high, low = _encrypt(key, counter)
    return _join(high, low) if dtype == UINT64 else convert(high ^ low, dtype)


@rule("random_bits")
def _bits(interpreter: Interpreter, step: Step, keys: np.ndarray) -> np.ndarray:
    if step.params.get("num_streams", 1) != 1:
        raise NotFusable("drawing several streams of random bits at once is not supported")
    return map_elements(partial(bits, dtype=step.outputs[0].dtype), *_with_counters(interpreter, step, keys))
