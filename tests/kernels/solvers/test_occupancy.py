import jax
import numpy as np
import pytest

from jaxbandits_kernels.solvers.cones import BARRIER, ENTROPIC, scale_into
from jaxbandits_kernels.solvers.occupancy import Polytope, project, upper_reach
from tests.learners import literal_mdp as literal

pytestmark = pytest.mark.usefixtures("float64")
geometries = pytest.mark.parametrize("geometry", [ENTROPIC, BARRIER], ids=["entropy", "barrier"])
SHAPE = (3, 3, 2, 3)
solve = jax.jit(project, static_argnums=0)


def random_polytope(random, width):
    """Boxes around empirical kernels, as learners meet them: with zeros, and with vertices where all bind."""
    members = np.array([[1, 1, 0], [1, 1, 1], [1, 1, 0]], bool)
    is_open = np.vstack([members[1:], [True, False, False]])[:, None, None]
    chances = random.dirichlet(np.ones(3), SHAPE[:3]) * is_open
    mean = random.multinomial(4, chances / chances.sum(-1, keepdims=True)) / 4
    radius = width * (np.sqrt(mean) + 0.3)
    return Polytope(
        np.array([0.7, 0.3, 0]), members, (mean - radius).clip(0), (mean + radius).clip(0, 1) * is_open
    )


def flows_of(geometry, found, polytope):
    return np.asarray(found.masses(geometry, polytope.members)[..., None] * found.shares)


@pytest.mark.slow
@geometries
@pytest.mark.parametrize("floor", [1e-13, 0.004])
def test_the_projection_agrees_with_a_primal_solver(geometry, floor):
    random, held = np.random.default_rng(0), []
    for width in (0.1, 0.2, 0.5, 2):
        polytope, previous = random_polytope(random, width), random.uniform(0.01, 0.15, SHAPE)
        losses, rates = 60 * random.random(SHAPE[:3]) ** 4, random.uniform(0.2, 1, SHAPE[:3])
        rates, losses = (rates, 10 * losses) if geometry is BARRIER else (rates / 10, losses)
        dual = geometry.regulariser.dual_of(previous) + (rates * losses)[..., None]
        flows = flows_of(geometry, solve(geometry, dual, rates, polytope, floor), polytope)
        expected = literal.mirror_step(previous, losses, rates, polytope, geometry is BARRIER, floor)
        np.testing.assert_allclose(flows, expected, atol=1e-6)
        held.append(np.isclose(flows, floor, rtol=1e-4, atol=0).any())
    assert any(held) == (floor > 1e-9)


@pytest.mark.slow
@geometries
def test_far_starts_and_narrow_sets_are_solved(geometry):
    random = np.random.default_rng(1)
    for _ in range(300):
        polytope = random_polytope(random, 10 ** random.uniform(-5, 0))
        dual = geometry.regulariser.dual_of(10 ** random.uniform(-8, 0, SHAPE))
        flows = flows_of(geometry, solve(geometry, dual, np.ones(SHAPE[:3]), polytope, 1e-40), polytope)
        is_open, balance, supply, bounds = literal.constraints(*polytope)
        np.testing.assert_allclose(balance @ flows[is_open], supply, atol=2e-9)
        assert (bounds @ flows[is_open]).min() > -1e-13


@geometries
def test_an_empty_set_gives_nan(geometry):
    polytope = random_polytope(np.random.default_rng(0), 0.2)
    assert np.isnan(solve(geometry, np.ones(SHAPE), np.ones(SHAPE[:3]), polytope, 0.2).mass_dual).all()


def test_bounds_force_mass_onto_an_entry_of_no_weight():
    shares = jax.jit(scale_into)(np.array([1, 1e-200, 1e-250]), np.array([0, 0, 0.1]), np.array([0.5, 1, 1]))
    np.testing.assert_allclose(shares, [0.5, 0.4, 0.1])
    flows = jax.jit(ENTROPIC.project)(np.array([0, 5000.0]), np.zeros(2), np.array([0.9, 1]))
    assert flows.mass_dual == pytest.approx(500 + 0.9 * np.log(0.9) + 0.1 * np.log(0.1))


def test_upper_occupancy_bounds_agree_with_a_linear_program():
    random = np.random.default_rng(2)
    for width in (0.02, 0.2, 2):
        polytope, policy = random_polytope(random, width), random.dirichlet(np.ones(2), SHAPE[:2])
        targets = np.argwhere(polytope.members).astype(np.int32)
        expected = [literal.most_reach(policy, polytope, *target) for target in targets]
        np.testing.assert_allclose(jax.jit(upper_reach)(polytope, policy, *targets.T), expected, atol=1e-9)
