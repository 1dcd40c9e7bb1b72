import jax
import numpy as np
import pytest
from scipy.optimize import linprog

import jaxbandits as jb
from jaxbandits.settings.domains import Ball, Box, Simplex
from jaxbandits.settings.polytope import Polytope
from tests.learners.literal_olo import constrained_step, halfspaces

RANDOM = np.random.default_rng(0)
NORMALS = np.vstack([RANDOM.normal(size=(8, 4)), np.eye(4), -np.eye(4)])
# Eight faces of the cross-polytope meet at each of its vertices.
DOMAINS = {
    "ball": Ball(4, 0.7),
    "box": Box([-1, -0.2, 0.1, -2], [0.5, 1, 0.4, 0]),
    "simplex": Simplex(4),
    "polytope": Polytope(NORMALS, RANDOM.uniform(0.2, 1, 16) + NORMALS @ [2, 0, 0, 1]),
    "cross": Polytope(2 * np.array(list(np.ndindex(2, 2, 2, 2))) - 1, np.ones(16)),
}
every_domain = pytest.mark.parametrize(
    "domain",
    [
        pytest.param(each, id=name, marks=[pytest.mark.slow] * (name == "cross"))
        for name, each in DOMAINS.items()
    ],
)


def problems(count, is_euclidean):
    random = np.random.default_rng(1)
    rows = random.normal(size=(count, 4, 5)) * 10 ** random.uniform(-1, 1, (count, 1, 5))
    matrices = random.uniform(0.1, 3, count) if is_euclidean else rows @ rows.swapaxes(1, 2) + 0.1 * np.eye(4)
    return random.normal(size=(count, 4)) * 10 ** random.uniform(-1.5, 1, (count, 1)), matrices


@every_domain
@pytest.mark.parametrize(
    ("radius", "is_euclidean"),
    [
        (None, True),
        (0.45, False),
        pytest.param(None, False, marks=pytest.mark.slow),
        pytest.param(0.45, True, marks=pytest.mark.slow),
    ],
)
def test_projections_agree_with_an_independent_solver(domain, radius, is_euclidean, float64):
    points, matrices = problems(2000, is_euclidean)
    points += domain.origin
    ours = jax.jit(jax.vmap(lambda *given: domain.project(*given, radius)))(points, matrices)
    assert jax.jit(jax.vmap(domain.violation))(ours).max() < 1e-11
    for point, matrix, found in zip(points[:15], matrices, ours, strict=False):
        matrix = matrix * np.eye(4) if is_euclidean else matrix
        expected = constrained_step(domain, point, np.zeros(4), matrix, radius)
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.slow
@every_domain
def test_derivatives_of_projections(domain, float64):
    def moved(share, point, matrix):
        return domain.project(domain.origin + point + share, matrix + share * np.ones((4, 4)), 0.45 + share)

    points, matrices = problems(40, False)
    value, slope = (jax.jit(jax.vmap(each, (None, 0, 0))) for each in (moved, jax.jacrev(moved)))
    expected = (value(1e-6, points, matrices) - value(-1e-6, points, matrices)) / 2e-6
    np.testing.assert_allclose(slope(0.0, points, matrices), expected, rtol=1e-4, atol=1e-5)


@every_domain
def test_linear_minimisers(domain, float64):
    directions = np.vstack([problems(20, True)[0], np.zeros(4), np.ones(4), [1, 1 + 1e-5, 0, 0]])
    points = np.asarray(jax.jit(jax.vmap(domain.linear_minimiser))(directions))
    assert jax.jit(jax.vmap(domain.violation))(points).max() < 1e-10
    assert np.linalg.norm(points - domain.origin, axis=1).max() <= domain.reach + 1e-10
    for direction, point in zip(directions, points, strict=True):
        if isinstance(domain, Ball):
            expected = -0.7 * np.linalg.norm(direction)
        else:
            expected = linprog(direction, *halfspaces(domain), bounds=(None, None)).fun
        assert direction @ point == pytest.approx(expected, abs=1e-9)


@every_domain
def test_the_origin_is_the_point_nearest_to_zero(domain):
    np.testing.assert_allclose(
        domain.origin, constrained_step(domain, np.zeros(4), np.zeros(4), np.eye(4)), atol=1e-7
    )
    assert domain.contains(domain.origin) and not domain.contains(domain.origin + domain.reach)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Polytope([[1], [-1]], [0, -1]), "empty"),
        (lambda: Polytope([[1, 0], [-1, 0], [0, 1]], [1, 1, 1]), "unbounded: coordinate 1 has no lower"),
        (lambda: Polytope([[1], [-1]], [1, -1]), "flat"),
        (lambda: Polytope([[1], [0]], [1, 1]), r"length of Polytope's normals\[1\] is 0"),
        (lambda: Polytope([[1], [-1]], [1]), "2 rows of normals, but 1 offsets"),
        (lambda: Box([0, 1], 1), r"\(high − low\)\[1\] is 0"),
        (lambda: Box(0, 1), "lists of one length"),
        (lambda: Ball(0), "dimension"),
    ],
)
def test_bad_domains(make, message):
    with pytest.raises(jb.InputError, match=message):
        make()


@pytest.mark.slow
def test_float32_on_awkward_domains():
    axes = [[1, 0], [-1, 0], [0, 1], [0, -1]]
    assert not Box([1000, 1000], 1001).contains([1001.3, 1000])
    np.testing.assert_allclose(Polytope(axes, [1e6, 1e6, 1, 1]).project([0, 4]), [0, 1])
    np.testing.assert_allclose(
        Polytope(axes, [1e5, 1e5, 1, 1]).linear_minimiser([1e-4, 1]), [-1e5, -1], rtol=1e-4
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Simplex(3).linear_minimiser([3, 2, 1, 0]), "direction must have 3 coordinates"),
        (lambda: Simplex(3).contains([0.5, 0.5]), "point must have 3"),
        (lambda: Ball(2).project([3, 4], [1, 100]), "a number or 2 × 2"),
        (lambda: Ball(2).project([3, 4], -1), "eigenvalue of matrix is -1"),
        (lambda: Ball(2).project([3, 4], radius=-1), "radius is -1"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(jb.InputError, match=message):
        call()
