"""Online linear optimisation as the thesis prints it, in NumPy and SciPy."""

import math
from itertools import product

import numpy as np
from scipy.linalg import sqrtm
from scipy.optimize import brentq, minimize


def halfspaces(domain):
    kind, axes = type(domain).__name__, np.eye(domain.size)
    if kind == "Box":
        return np.vstack([axes, -axes]), np.concatenate([domain.high, -domain.low])
    if kind == "Simplex":
        return np.vstack([-axes, axes.sum(0), -axes.sum(0)]), np.append(np.zeros(domain.size), [1, -1])
    return (0 * axes, np.ones(domain.size)) if kind == "Ball" else (domain.normals, domain.offsets)


def constrained_step(domain, start, gradient, matrix, radius=None):
    """argmin ⟨w, gradient⟩ + ½ ‖w − start‖², over the domain and within `radius` of its origin."""
    normals, offsets = halfspaces(domain)
    limits = []
    if type(domain).__name__ == "Simplex":
        normals, offsets = normals[:-2], offsets[:-2]
        limits.append({"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like})
    limits.append({"type": "ineq", "fun": lambda w: offsets - normals @ w, "jac": lambda w: -normals})
    radius, origin = min(radius or 1e3, getattr(domain, "radius", 1e3)), domain.origin
    limits.append(
        {
            "type": "ineq",
            "fun": lambda w: radius**2 - (w - origin) @ (w - origin),
            "jac": lambda w: 2 * (origin - w),
        }
    )
    gradient, matrix = gradient / np.trace(matrix), matrix / np.trace(matrix)
    return minimize(
        lambda w: (w @ gradient + (w - start) @ matrix @ (w - start) / 2, gradient + matrix @ (w - start)),
        origin,
        jac=True,
        method="SLSQP",
        constraints=limits,
        options={"ftol": 1e-16, "maxiter": 500},
    ).x


def step_in_ball(start, gradient, matrix, radius):
    """Solves (matrix + λI) x = matrix start − gradient, in the matrix's eigenbasis, for the least λ."""
    values, basis = np.linalg.eigh(matrix)
    target = basis.T @ (matrix @ start - gradient)

    def excess(multiplier):
        return math.hypot(*(target / (values + multiplier)).tolist()) - radius

    largest = 2 * np.linalg.norm(target) / radius
    multiplier = 0 if excess(0) <= 0 else brentq(excess, 0, largest, xtol=1e-15, maxiter=900)
    return basis @ (target / (values + multiplier))


def within(radius):
    return lambda start, gradient, matrix: step_in_ball(start, gradient, matrix, radius)


class OptGD:
    def __init__(self, size, step, eta):
        self.auxiliary, self.step, self.matrix = np.zeros(size), step, np.eye(size) / eta

    def act(self, prediction):
        return self.step(self.auxiliary, prediction, self.matrix)

    def update(self, loss, prediction, _):
        self.auxiliary = self.step(self.auxiliary, loss, self.matrix)


class ONS:
    """Algorithm 34, or with `offset` Algorithm 36."""

    def __init__(self, size, step, eta, z=1, offset=False):
        self.auxiliary, self.step, self.eta, self.z, self.offset = np.zeros(size), step, eta, z, offset
        self.errors = np.zeros((0, size))

    def act(self, prediction):
        hint = 4 * self.z**2 * np.eye(len(prediction))
        self.matrix = self.eta * (hint + self.errors.T @ self.errors + hint)
        self.play = self.step(self.auxiliary, prediction, self.matrix)
        return self.play

    def update(self, loss, prediction, master):
        error = loss - prediction
        gradient = loss + 32 * self.eta * ((self.play - self.offset * master) @ error) * error
        self.auxiliary = self.step(self.auxiliary, gradient, self.matrix)
        self.errors = np.vstack([self.errors, gradient - prediction])


class AdaGrad:
    """Algorithm 35."""

    def __init__(self, size, step, eta, inner):
        self.step, self.eta, self.inner = step, eta, inner
        self.gradients, self.squares = np.zeros(size), np.zeros((size, size))

    def act(self, prediction):
        matrix = sqrtm(np.eye(len(prediction)) + self.squares) / self.eta
        self.play = self.step(0 * prediction, self.gradients + prediction, matrix)
        return self.play

    def update(self, loss, prediction, _):
        gradient = loss + 32 * self.inner * (self.play @ (loss - prediction)) * (loss - prediction)
        self.gradients += gradient
        self.squares += np.outer(gradient - prediction, gradient - prediction)


def log(x):
    return math.ceil(math.log2(x))


def newton_grid(d, D, T):
    for dk, sk in product(range(-log(d * T), log(D) + 1), range(1, log(T) + 1)):
        eta = 1 / (64 * 2.0 ** (dk + sk))
        yield eta, ONS(d, within(min(D, 2.0**dk)), 3 * eta)


def gradient_grid(d, D, T):
    for dk, sk in product(range(-log(T), log(D) + 1), range(1, log(T) + 1)):
        eta = 1 / (32 * 2.0 ** (dk + sk))
        yield eta, OptGD(d, within(min(D, 2.0**dk)), 4.0**dk * eta)


def adagrad_grid(d, D, T):
    for dk, tk, lk in product(
        range(-log(T), log(D) + 1), range(1, log(d * T) + 1), range(-log(T), log(2 * D**2 * T) + 1)
    ):
        eta = 1 / (64 * 2.0 ** (dk + tk))
        yield eta, AdaGrad(d, within(min(D, 2.0**dk)), 2.0 ** (lk + 1) * eta, 2 * eta)


def metagrad_grid(d, D, T):
    for k in range(1, log(2 * D * T) + 1):
        eta = 1 / (64 * D * 2**k)
        yield eta, ONS(d, within(D), 4 * eta, offset=True)
