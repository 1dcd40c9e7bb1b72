"""Convolutions, as behind `jnp.convolve`: each window is gathered, and multiplied by the kernel."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits_kernels.fused.ir import NotFusable


def convolve(
    signal: Array,
    kernel: Array,
    *,
    window_strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
    dimension_numbers: jax.lax.ConvDimensionNumbers,
    feature_group_count: int,
    batch_group_count: int,
    preferred_element_type: Any,
    **_: Any,
) -> Array:
    if feature_group_count > 1 or batch_group_count > 1:
        raise NotFusable("a convolution in groups is not supported")
    # Both now have a batch or output axis, then their features, and then the spatial axes.
    signal = signal.transpose(dimension_numbers.lhs_spec)
    kernel = kernel.transpose(dimension_numbers.rhs_spec)
    margins = [(*sides, dilation - 1) for sides, dilation in zip(padding, lhs_dilation, strict=True)]
    windows = jax.lax.pad(signal, jnp.zeros((), signal.dtype), [(0, 0, 0), (0, 0, 0), *margins])
    # Each spatial axis becomes two: the window's position, and the place within the window.
    for axis in reversed(range(2, kernel.ndim)):
        dilation = rhs_dilation[axis - 2]
        stride = window_strides[axis - 2]
        count = max((windows.shape[axis] - 1 - dilation * (kernel.shape[axis] - 1)) // stride + 1, 0)
        places = stride * jnp.arange(count)[:, None] + dilation * jnp.arange(kernel.shape[axis])[None]
        windows = jnp.take(windows, places, axis, mode="clip")
    summed = range(1, windows.ndim, 2), range(1, kernel.ndim)
    result = jax.lax.dot_general(
        windows, kernel, (summed, ((), ())), preferred_element_type=preferred_element_type
    )
    return jnp.moveaxis(jnp.moveaxis(result, -1, 1), range(result.ndim), dimension_numbers.out_spec)
