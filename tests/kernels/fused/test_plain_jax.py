"""Pieces of learners as users write them. Each must fuse, agree with JAX, and be the same on a GPU."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
import pytest
from jax import lax, random
from jax.scipy import special, stats

from jaxbandits_kernels.fused.ptx import kernel_module
from jaxbandits_kernels.fused.translate import translate
from tests.kernels.fusing import assert_like_jax, trace
from tests.kernels.test_gpu_driver import assert_like_cpu, stand_in  # noqa: F401
from tests.stand_in_driver import needs_stand_in

ARMS = 6
FEATURES = 3


def design(features):
    return jnp.eye(FEATURES) + features.T @ features


def lin_ucb(means, features, key):
    inverse = jnp.linalg.inv(design(features))
    return features @ inverse @ (means @ features) + jnp.einsum("ki,ij,kj->k", features, inverse, features)


def disjoint_lin_ucb(means, features, key):
    matrices = jnp.eye(FEATURES) + features[:, :, None] * features[:, None]
    return jax.vmap(jnp.linalg.solve)(matrices, features * means[:, None])


def linear_thompson(means, features, key):
    factor = jsl.cho_factor(design(features), lower=True)
    covariance = jsl.cho_solve(factor, jnp.eye(FEATURES))
    return random.multivariate_normal(key, covariance @ (means @ features), covariance)


def confidence_radius(means, features, key):
    return jnp.linalg.slogdet(design(features))[1], jnp.linalg.det(design(features)), jnp.trace(features)


def full_matrix_adagrad(means, features, key):
    values, vectors = jnp.linalg.eigh(design(features))
    return vectors @ jnp.diag(values**-0.5) @ vectors.T


def geometric_hedge(means, features, key):
    return jnp.linalg.pinv(features.T * means @ features), jnp.linalg.matrix_rank(features)


def logistic_newton_step(means, features, key):
    def loss(weights):
        return (jax.nn.softplus(features @ weights) - means * (features @ weights)).sum()

    return jnp.linalg.solve(jax.hessian(loss)(features[0]), jax.grad(loss)(features[0]))


def gaussian_process(means, features, key):
    kernel = jnp.exp(-jnp.linalg.norm(features[:, None] - features[None], axis=-1))
    return jsl.solve_triangular(jnp.linalg.cholesky(kernel), means, lower=True)


def bayes_ucb(means, features, key):
    def halve(_, bounds):
        middle = (bounds[0] + bounds[1]) / 2
        is_low = special.betainc(1 + 9 * means, 3, middle) < 0.9
        return jnp.where(is_low, middle, bounds[0]), jnp.where(is_low, bounds[1], middle)

    return lax.fori_loop(0, 8, halve, (0 * means, 0 * means + 1))


def expected_improvement(means, features, key):
    mean = means[0]
    return mean * stats.norm.cdf(mean) + stats.norm.pdf(mean), stats.norm.ppf(mean), special.log_ndtr(mean)


def posterior_entropy(means, features, key):
    counts = 1 / means[:2]
    return special.betaln(*counts) - (counts - 1) @ special.digamma(counts), stats.gamma.cdf(*counts)


def kl_divergence(means, features, key):
    return special.rel_entr(means, 0.5) + special.xlog1py(1 - means, -means) + special.logit(means)


def tsallis_weights(means, features, key):
    return means ** (1 / (means[0] - 2)), jnp.cbrt(means[0]), jnp.linalg.norm(means, 1.5)


def seasons(means, features, key):
    return jnp.sin(2 * jnp.pi * (100 * means % 7)), jnp.cos(means[0]), jnp.arctan2(means[0], means[1])


def perturbed_leader(means, features, key):
    noises = (random.gumbel, random.exponential, random.laplace, random.cauchy, random.logistic)
    return [jnp.argmin(means - noise(key, means.shape)) for noise in noises]


def other_draws(means, features, key):
    return (
        random.truncated_normal(key, -1, 2),
        random.geometric(key, means[0]),
        random.pareto(key, 1 + means[0]),
        random.rayleigh(key, means[0]),
        random.randint(key, (), 0, ARMS),
    )


def slate(means, features, key):
    return lax.top_k(means, 2), random.choice(key, ARMS, (2,), replace=False, p=means / means.sum())


def median_of_means(means, features, key):
    rewards = random.permutation(key, jnp.outer(means, features).ravel())
    return jnp.median(rewards.reshape(-1, 3).mean(1)), jnp.percentile(rewards, 90)


def simplex_projection(means, features, key):
    ordered = jnp.sort(means)[::-1]
    return jnp.maximum(means - ((jnp.cumsum(ordered) - 1) / jnp.arange(1, ARMS + 1)).max(), 0)


def sliding_window(means, features, key):
    window = jnp.roll(means, 1).at[0].set(0.5)
    arms = (3 * window).astype(int)
    return jnp.bincount(arms, window, length=3), jax.ops.segment_max(window, arms, 3), jnp.diff(window)


def moving_average(means, features, key):
    return jnp.convolve(means, features[0], "valid"), jnp.convolve(means, features[0])


def convolutional_features(means, features, key):
    kernel = means[:4].reshape(2, 1, 1, 2) + features[:2, :2].reshape(1, 2, 2, 1)
    image = jnp.stack([features, features**2], -1)[None]
    layout = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(image, kernel, (2, 1), [(1, 0), (0, 1)], (1, 2), (1, 2), layout)


def discretised_context(means, features, key):
    edges = jnp.linspace(0, 1, 5)
    return jnp.digitize(means, edges), jnp.histogram(means, edges)[0], jnp.interp(means, edges, edges**2)


def surviving_arms(means, features, key):
    return jnp.nonzero(means > 0.5, size=ARMS)[0], jnp.unique(jnp.round(means), size=2), jnp.nanmax(means)


def policy_evaluation(means, features, key):
    transitions = jax.nn.softmax(features @ features.T)
    return jnp.linalg.solve(jnp.eye(ARMS) - 0.9 * transitions, means), jnp.linalg.matrix_power(transitions, 5)


def discounted_returns(means, features, key):
    def compose(first, second):
        return first[0] * second[0], second[0] * first[1] + second[1]

    return lax.associative_scan(compose, (jnp.full(ARMS, 0.9), means), reverse=True)[1]


def neural_policy_gradient(means, features, key):
    def log_probability(weights):
        hidden = jax.nn.gelu(features @ weights, approximate=False)
        return jax.nn.log_softmax(hidden.sum(1))[random.categorical(key, means)]

    return jax.grad(log_probability)(features[:2].T)


def conjugate_gradients(means, features, key):
    return jax.scipy.sparse.linalg.cg(design(features), means @ features, tol=1e-12)[0]


def covariance_features(means, features, key):
    return jnp.cov(features.T), jnp.kron(means[:2], features[0]), jsl.block_diag(features[:2], means[None])


SNIPPETS = [
    lin_ucb, disjoint_lin_ucb, linear_thompson, confidence_radius, full_matrix_adagrad, geometric_hedge,
    logistic_newton_step, gaussian_process, bayes_ucb, expected_improvement, posterior_entropy, kl_divergence,
    tsallis_weights, seasons, perturbed_leader, other_draws, slate, median_of_means, simplex_projection,
    sliding_window, moving_average, discretised_context, surviving_arms, policy_evaluation,
    discounted_returns, neural_policy_gradient, conjugate_gradients, covariance_features,
    convolutional_features,
]  # fmt: skip
GENERATOR = np.random.default_rng(0)
RUNS = GENERATOR.random((4, ARMS)), GENERATOR.normal(size=(4, ARMS, FEATURES)), np.arange(4)


def seeded(snippet):
    return lambda means, features, seed: snippet(means, features, random.key(seed))


@pytest.mark.parametrize("snippet", SNIPPETS)
def test_it_translates_for_a_gpu_into_short_code(snippet, float64):
    module = kernel_module(translate(trace(seeded(snippet), *RUNS), 4, on_gpu=True))
    assert module.count("\n") < 8000


@pytest.mark.slow
@pytest.mark.parametrize("snippet", SNIPPETS)
def test_it_agrees_with_jax(snippet, float64):
    assert_like_jax(seeded(snippet), *RUNS, ulps=1e6, atol=1e4, width=4)


@pytest.mark.slow
@needs_stand_in
@pytest.mark.parametrize(
    "snippet",
    [
        disjoint_lin_ucb,
        full_matrix_adagrad,
        bayes_ucb,
        posterior_entropy,
        expected_improvement,
        tsallis_weights,
        seasons,
        median_of_means,
    ],
)
def test_the_driver_gives_the_cpus_bits(snippet, float64):
    assert_like_cpu(trace(seeded(snippet), *RUNS), 3, RUNS)
