import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.kernels.fusing import assert_like_jax, run_fused

SPECIAL = [0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2, -2.5, 3, -3, 1e-10, 88.5, -87, 1e30, np.inf, -np.inf, np.nan]
INTEGER_TYPES = ["int8", "int32", "uint32", "int64", "uint64"]


def floats(dtype):
    random = np.random.default_rng(0)
    ordinary = random.normal(size=120) * 10.0 ** random.integers(-3, 3, 120)
    return np.array([*SPECIAL, *ordinary, 700, -700, 1 - 1e-6], dtype)


def integers(dtype):
    info = np.iinfo(dtype)
    small = np.array([0, 1, -1, 2, -2, 7, -7, 31, 32, 33, 64, 100]).astype(dtype)
    return np.concatenate([small, np.array([info.min, info.max], dtype)])


def pairs(values):
    return np.array(list(itertools.product(values, repeat=2)), values.dtype).T


def on_all(names):
    return lambda *operands: {name: getattr(lax, name)(*operands) for name in names.split()}


def test_exact_functions_of_one_float(precision):
    def function(x):
        rounded = [lax.round(x, method) for method in lax.RoundingMethod]
        return on_all("neg abs sign floor ceil is_finite sqrt square")(x), rounded, x**3, x**0

    assert_like_jax(function, floats(precision))


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "logistic", "tanh", "rsqrt", "erf_inv"])
def test_inline_functions(name, precision):
    # XLA's own approximations are several ulp off, and its erf_inv more.
    assert_like_jax(
        getattr(lax, name),
        floats(precision),
        ulps=1e5
        if name == "erf_inv" and precision == "float64"
        else 64
        if name in ("erf_inv", "log1p")
        else 8,
    )


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh"])
def test_inline_functions_against_higher_precision(name, precision):
    random = np.random.default_rng(1)
    x = (random.uniform(-1, 1, 20_000) * 10.0 ** random.uniform(-8, 1.9, 20_000)).astype(precision)
    x = abs(x) if name == "log" else x[x > -1] if name == "log1p" else x
    exact = getattr(np, name)(x.astype(np.longdouble))
    assert abs(run_fused(getattr(lax, name), x) / exact - 1).max() < 3 * np.finfo(precision).eps


def test_other_functions_of_one_float(precision):
    names = "sin cos tan asin acos atan sinh cosh asinh acosh atanh cbrt erf erfc lgamma"
    values = np.array([0.25, 0.5, -0.7, 1, 2.5, 7, np.inf, np.nan], precision)
    assert_like_jax(lambda x: (on_all(names)(x), lax.exp2(x), jnp.log2(x)), values, ulps=32, atol=16)


def test_functions_of_two_floats(precision):
    exact = on_all("add sub mul div rem max min eq ne lt le gt ge")
    x, y = pairs(np.array(SPECIAL, precision))
    assert_like_jax(lambda x, y: (exact(x, y), lax.clamp(x, y, x + 1), jnp.where(x < y, x, y)), x, y, ulps=1)
    assert_like_jax(on_all("pow atan2"), x, y, ulps=4)
    assert_like_jax(
        lambda x, y: lax.bitcast_convert_type(lax.nextafter(x, y), f"i{x.itemsize}"), *pairs(x[::18][:-1])
    )


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_integers(dtype, float64):
    names = "add sub mul div rem max min eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor shift_left"
    two = on_all(names + " shift_right_logical shift_right_arithmetic")
    one = on_all("neg sign bitwise_not population_count clz" + " abs" * (dtype[0] == "i"))
    assert_like_jax(lambda x, y: (one(x), two(x, y), x // y, x % y, x**3), *pairs(integers(dtype)))


def test_constant_operands_fold_as_they_would_run():
    def function(x):
        return (
            x // 0,
            x % 0,
            x << 40,
            x >> 40,
            x / 0.0,
            jnp.int32(-7) // 2 + x,
            lax.max(jnp.nan, 1.0) + x,
            0 - x,
        )

    assert_like_jax(function, integers("int32"))


def test_booleans():
    def function(x, y):
        return x & y, x | y, x ^ y, ~x, x == y, x < y, lax.max(x, y), lax.min(x, y), x * y, x + y

    assert_like_jax(function, *pairs(np.array([False, True])))


@pytest.mark.parametrize("source", ["bool", "float32", "float64", *INTEGER_TYPES])
def test_conversions(source, float64):
    values = floats(source) if source[0] == "f" else integers("int32" if source == "bool" else source)
    targets = ["bool", "float32", "float64", *INTEGER_TYPES]
    assert_like_jax(lambda x: [x.astype(target) for target in targets], values.astype(source))


def test_select_among_many():
    assert_like_jax(
        lambda which, x: lax.select_n(which, x, 2 * x, -x), np.int32([0, 1, 2]), np.float32([1, 2, 3])
    )
