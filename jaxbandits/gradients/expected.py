"""Expected regret as a JAX function, whose derivative rule is the engine's estimate."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import is_traced
from jaxbandits.core.comparators import Comparator
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.learner import Learner
from jaxbandits.engine.runner import Runner
from jaxbandits.gradients.bridge import through_host
from jaxbandits.gradients.methods import METHODS, estimate_gradients
from jaxbandits.gradients.parameters import Match
from jaxbandits.gradients.sampling import Sampling


def expected_regret(
    learner: Learner,
    env: Environment,
    horizon: int,
    runs: int = 10_000,
    seed: int | ArrayLike = 0,
    *,
    method: str = "auto",
    comparator: Comparator | None = None,
    backend: str = "auto",
    device: str = "auto",
) -> Array:
    """The mean final regret of `simulate`, as a JAX scalar for `grad`, `jvp`, `jit` and `vmap`.

    Any real parameter of the learner or the environment may be traced, and so may the seed. The
    derivative is that of `regret_gradient`, which also gives its standard error and its method.

    Example:
        >>> env = jb.envs.Bernoulli(rewards=[0.4, 0.6])
        >>> bool(jax.grad(lambda eta: jb.expected_regret(jb.bandits.Exp3(eta=eta), env, 100))(0.01) < 0)
        True
    """
    one_of("method", method, METHODS)
    if is_traced(seed) and (jnp.shape(seed) or not jnp.issubdtype(jnp.result_type(seed), jnp.integer)):
        raise InputError(f"seed must be a whole number, not a key or an array, but is {seed!r}.")
    template = Match(learner, env)
    traced_seed = seed if is_traced(seed) else None
    sampling = Sampling.of(
        template, horizon, runs, 0 if is_traced(seed) else seed, comparator, backend, device
    )
    traced = {name: leaf for name, leaf in template.leaves().items() if is_traced(leaf)}
    template = template.at(dict.fromkeys(traced), check=False)

    def estimate(names: list[str], inputs: Any) -> tuple[float, dict[str, Any]]:
        values, seed = inputs
        match = template.at({name: value.astype(float) for name, value in values.items()})
        # A compiled caller comes here again and again, and the user's code may have changed in between.
        own = sampling._replace(runner=Runner())
        if seed is not None:
            own = own._replace(seed=int(seed))
        if own.is_exact(match):
            own = own._replace(runs=1)
        regrets = own.regrets(match)
        slopes = estimate_gradients(match, names, own, regrets, method)
        return regrets.mean(), {name: slope.gradient for name, slope in slopes.items()}

    return through_host(estimate, traced, traced_seed)
