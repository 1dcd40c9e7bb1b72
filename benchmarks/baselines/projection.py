"""The projection onto occupancy measures, by our fused solver and by cvxpy."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cvxpy
import jax
import numpy as np
from scipy import sparse

from benchmarks.measure import Figure, fastest
from jaxbandits_kernels import fused
from jaxbandits_kernels.solvers.cones import BARRIER, ENTROPIC, Geometry
from jaxbandits_kernels.solvers.occupancy import Polytope, project

LANES = 8


def mirror_steps(geometry: Geometry, steps: int, states: int) -> tuple[Polytope, np.ndarray]:
    """A confidence set after 100 visits to each pair, and the dual values of one episode's step per lane."""
    random, shape = np.random.default_rng(0), (steps, states, 2, states)
    mean = random.multinomial(100, random.dirichlet(np.full(states, 0.5), shape[:3])) / 100
    mean[-1] = np.eye(states)[0]
    radius = 0.05 * np.sqrt(mean) + 0.005
    radius[-1] = 0
    polytope = Polytope(
        np.full(states, 1 / states), np.ones(shape[:2], bool), (mean - radius).clip(0), mean + radius
    )
    uniform = geometry.regulariser.dual_of(np.full(shape, 1 / (2 * states**2)))
    previous = jax.jit(project, static_argnums=0)(geometry, uniform, np.ones(shape[:3]), polytope)
    duals = np.repeat(np.asarray(previous.dual(geometry))[None], LANES, 0)
    for lane, step in np.ndindex(LANES, steps):
        visited = (step, random.integers(states), random.integers(2))
        duals[lane, *visited] += (
            0.5 * random.random() * (previous.mass_dual[visited] if geometry is BARRIER else 1)
        )
    return polytope, duals


def by_cvxpy(geometry: Geometry, polytope: Polytope) -> Callable[[np.ndarray], np.ndarray]:
    """Compiled once, with the dual values as a parameter, and scaled so that the solver is accurate."""
    (steps, states, actions, _), is_open = polytope.upper.shape, polytope.upper.ravel() > 0
    scale, pairs = actions * states**2, steps * states * actions
    flows, masses, dual = cvxpy.Variable(is_open.sum()), cvxpy.Variable(pairs), cvxpy.Parameter(is_open.sum())
    step, _, _, after = np.indices(polytope.upper.shape).reshape(4, -1)[:, is_open]
    pair = np.flatnonzero(is_open) // states

    def summing(rows: np.ndarray, size: int) -> Any:
        return sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), (size, len(rows)))

    inflow = summing((step + 1) * states + after, (steps + 1) * states)[:-states] @ flows
    lower, upper = (bound.ravel()[is_open] for bound in polytope[2:])
    binds = step < steps - 1
    rules = [
        summing(pair, pairs) @ flows == masses,
        summing(np.arange(pairs) // actions, steps * states) @ masses
        == inflow + scale * np.pad(polytope.start, (0, (steps - 1) * states)),
        flows[binds & (lower > 0)]
        >= cvxpy.multiply(lower[binds & (lower > 0)], masses[pair[binds & (lower > 0)]]),
        flows[binds] <= cvxpy.multiply(upper[binds], masses[pair[binds]]),
    ]
    gain = cvxpy.log(flows) if geometry is BARRIER else cvxpy.entr(flows) + flows
    problem = cvxpy.Problem(cvxpy.Minimize(dual @ flows - cvxpy.sum(gain)), rules)

    def solve(duals: np.ndarray) -> np.ndarray:
        values = duals.ravel()[is_open]
        dual.value = values / scale if geometry is BARRIER else values - np.log(scale)
        problem.solve(solver="CLARABEL")
        return flows.value / scale

    return solve


def _beside_cvxpy(name: str, geometry: Geometry, steps: int, states: int) -> Iterator[Figure]:
    polytope, duals = mirror_steps(geometry, steps, states)

    def step(shared: Polytope, dual: jax.Array) -> jax.Array:
        found = project(geometry, dual, 1.0, shared)
        return found.masses(geometry, shared.members)[..., None] * found.shares

    transitions, tiles = (
        fused.CpuKernel(fused.Traced(step, polytope, duals[0]), LANES),
        max(1, 2000 // (steps * states**2)),
    )
    tiled = np.ascontiguousarray(np.repeat(np.moveaxis(duals, 0, -1)[None], tiles, 0))
    ours, flows = fastest(partial(transitions, polytope, tiled), time.process_time)
    solve = partial(by_cvxpy(geometry, polytope), duals[0])
    error = abs(flows[0, ..., 0][polytope.upper > 0] - solve()).max()
    if not error < 1e-4:
        raise ArithmeticError(f"The projections differ by {error}")
    yield Figure(name, 1e3 * ours / (tiles * LANES), "ms")
    yield Figure(name, fastest(solve, time.process_time)[0] * tiles * LANES / ours, "× cvxpy")


def projections(steps: int, states: int) -> Iterator[Figure]:
    with jax.enable_x64(True):
        yield from _beside_cvxpy("entropy", ENTROPIC, steps, states)
        yield from _beside_cvxpy("log barrier", BARRIER, steps, states)
