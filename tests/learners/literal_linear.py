"""The linear bandit algorithms, line by line in NumPy and SciPy. Each replays a run's plays and feedback."""

import math

import numpy as np
from numpy.linalg import inv, norm
from scipy.optimize import brentq, minimize


def variances(actions, matrix):
    return np.einsum("ki,ij,kj->k", actions, np.linalg.pinv(matrix, rcond=1e-13), actions)


def moment(actions, weights):
    return np.einsum("k,ki,kj->ij", weights, actions, actions)


def oful(sets, plays, rewards, regulariser, delta, bound, noise=1.0):
    size = sets[0].shape[1]
    gram, total = regulariser * np.eye(size), np.zeros(size)
    for actions, play, reward in zip(sets, plays, rewards, strict=True):
        ratio = math.sqrt(np.linalg.det(gram) / regulariser**size)
        radius = noise * math.sqrt(2 * math.log(ratio / delta)) + math.sqrt(regulariser) * bound
        yield actions @ inv(gram) @ total + radius * np.sqrt(variances(actions, gram))
        gram, total = gram + np.outer(actions[play], actions[play]), total + reward * actions[play]


def posteriors(vectors, rewards):
    """The mean and precision matrix from which Thompson sampling draws."""
    for t in range(len(rewards)):
        precision = np.eye(vectors.shape[1]) + vectors[:t].T @ vectors[:t]
        yield inv(precision) @ (rewards[:t] @ vectors[:t]), precision


def glm_ucb(actions, played, rewards, link, least_slope, bound, radius):
    """The indices after these plays, with λ = 1."""
    gram = np.eye(actions.shape[1]) + played.T @ played

    def distance(w):
        error = least_slope * w + link(played @ w) @ played - rewards @ played
        return error @ inv(gram) @ error

    ball = {"type": "ineq", "fun": lambda w: bound**2 - w @ w}
    w = minimize(distance, np.zeros(len(gram)), method="SLSQP", constraints=ball, tol=1e-14).x
    return link(actions @ w) + radius * np.sqrt(variances(actions, gram))


def phase_survivors(actions, alive, plays, rewards, length, horizon):
    estimate = np.linalg.lstsq(actions[plays], rewards, rcond=None)[0]
    width = 2 * math.sqrt(4 * np.linalg.matrix_rank(actions) / length * math.log(len(actions) * horizon))
    return alive & ((actions[alive] @ estimate).max() - actions @ estimate <= width)


class GeometricHedgeP:
    def __init__(self, actions, design, horizon=None, delta=0.05):
        self.actions, self.design, self.horizon, self.delta = actions, design, horizon, delta
        self.totals, self.t = np.zeros(len(actions)), 1

    def tuning(self):
        count, d, horizon = len(self.actions), np.linalg.matrix_rank(self.actions), self.horizon or self.t
        small = self.delta / (count * max(math.log2(horizon), 1))
        gamma = min(0.5, math.sqrt(d * math.log(count / small) / horizon))
        root = math.sqrt(math.log(1 / small) / (d * horizon))
        return gamma, gamma / (d + 2 * d * root), root

    def probabilities(self):
        gamma, eta, _ = self.tuning()
        weights = np.exp(-eta * self.totals)
        return (1 - gamma) * weights / weights.sum() + gamma * self.design

    def update(self, play, loss):
        matrix = moment(self.actions, self.probabilities())
        estimates = self.actions @ np.linalg.pinv(matrix, rcond=1e-13) @ self.actions[play] * loss
        self.totals += estimates - 2 * variances(self.actions, matrix) * self.tuning()[2]
        self.t += 1
        return estimates


def solve_op(actions, gaps, limits, guess=None):
    """By sequential quadratic programming, on the worse actions' probabilities, scaled to be near 1."""
    worse, scale = gaps > 0, 1 / limits[gaps > 0]

    def distribution(z):
        p = np.full(len(gaps), 1 - z @ scale)
        p[worse] = z * scale
        return p

    def room(z):
        return limits / variances(actions, moment(actions, distribution(z))) - 1

    costs = gaps[worse] * scale / (gaps[worse] @ scale)
    options = {
        "jac": lambda z: costs,
        "bounds": [(1e-7, None)] * len(costs),
        "tol": 1e-9,
        "options": {"eps": 1e-5},
    }
    constraints = [{"type": "ineq", "fun": room}, {"type": "ineq", "fun": lambda z: 1 - z @ scale}]
    start = np.ones(len(costs)) if guess is None else guess[worse] / scale
    return distribution(minimize(costs.dot, start, method="SLSQP", constraints=constraints, **options).x)


def catoni(samples, alpha):
    def total(z):
        y = alpha * (np.array(samples) - z)
        return np.where(y >= 0, np.log(1 + y + y**2 / 2), -np.log(1 - y + y**2 / 2)).sum()

    return brentq(total, min(samples) - 1, max(samples) + 1)


def botw(actions, design, plays, losses, c1, beta, least, tolerated=20, delta=0.05):
    """Yields each round's epoch, phase and distribution."""
    (count, d), horizon, rounds = actions.shape, len(plays), iter(zip(plays, losses, strict=True))
    f_c1 = math.log(horizon) * c1 * d * math.log(horizon * count / delta)
    for epoch in range(horizon):
        base, t, loss, totals, leader = GeometricHedgeP(actions, design), 0, 0.0, np.zeros(count), None
        for play, y in rounds:
            yield epoch, 1, base.probabilities()
            t, loss, totals = t + 1, loss + y, totals + base.update(play, y)
            unit = math.sqrt(f_c1 * t)
            for x in range(count):
                if (
                    t >= least
                    and loss - totals[x] >= -5 * unit
                    and (loss - np.delete(totals, x) <= -25 * unit).all()
                ):
                    leader = x
            if leader is not None:
                break
        else:
            return
        t0, gaps, history, spread, regret = t, (totals - totals[leader]) / t, [], np.zeros(count), 0.0
        p = None
        for play, y in rounds:
            t += 1
            confidence = math.log(t * count / delta)
            p = solve_op(actions, gaps, t * gaps**2 / (beta * confidence) + 4 * d, guess=p)
            mixed = (np.eye(count)[leader] + p) / 2
            yield epoch, 2, mixed
            estimates = actions @ inv(moment(actions, mixed)) @ actions[play] * y
            estimates[leader] = y / mixed[leader] * (play == leader)
            history.append(estimates)
            spread, regret = (
                spread + 2 * variances(actions, moment(actions, p)),
                regret + y - estimates[leader],
            )
            seen, ends = np.array(history), regret >= tolerated * math.sqrt(f_c1 * t0)
            for x in set(range(count)) - {leader}:
                robust = np.clip(catoni(seen[:, x], math.sqrt(4 * confidence / (t - t0 + spread[x]))), -1, 1)
                gap = (totals[x] + (t - t0) * robust - totals[leader] - seen[:, leader].sum()) / t
                ends |= not 0.39 * gaps[x] <= gap <= 1.81 * gaps[x]
            if ends:
                break
        least = 2 * t0


class Cone:
    """factor·(the natural barrier − extra·ln b) at z = (w, b), over a ball or {w: faces @ (w, 1) ≥ 0}."""

    def __init__(self, size, faces=None, radius=None, factor=1.0, extra=0.0):
        self.size, self.faces, self.factor, self.extra = size, faces, factor, extra
        self.form = None if radius is None else np.diag([-1.0] * size + [radius**2])

    def slacks(self, z):
        return np.array([z @ self.form @ z]) if self.faces is None else self.faces @ z

    def derivatives(self, z):
        e, slacks = np.eye(len(z))[-1], self.slacks(z)
        rows = (np.array([2 * self.form @ z]) if self.faces is None else self.faces) / slacks[:, None]
        hessian = rows.T @ rows - (2 * self.form / slacks[0] if self.faces is None else 0)
        return self.factor * (-rows.sum(0) - self.extra * e), self.factor * (
            hessian + self.extra * np.outer(e, e)
        )

    def minimise(self, linear, z, centre=None, shrink=1.0):
        """The minimiser of ⟨z, linear⟩ + Ψ(z) on the slice, shrunk towards `centre`."""

        def objective(w):
            slacks = self.slacks(np.append(w, 1))
            return w @ linear[:-1] / self.factor - np.log(slacks).sum() if slacks.min() > 0 else 1e9

        def room(w):
            return self.slacks(centre + (np.append(w, 1) - centre) / shrink)

        w = z[:-1]
        for _ in range(60):
            gradient, hessian = self.derivatives(np.append(w, 1))
            step = np.linalg.solve(hessian[:-1, :-1], (gradient + linear)[:-1])
            while objective(w - step) > objective(w) + 1e-12:
                step /= 2
            w = w - step
            if norm(step) < 1e-14:
                break
        if centre is not None and room(w).min() < 0:

            def slope(w):
                return (self.derivatives(np.append(w, 1))[0] + linear)[:-1] / self.factor

            inside = {"type": "ineq", "fun": room}
            w = minimize(objective, z[:-1], jac=slope, method="SLSQP", constraints=inside, tol=1e-14).x
        return np.append(w, 1)

    def step(self, z, loss, eta, centre=None, shrink=1.0):
        return self.minimise(eta * loss - self.derivatives(z)[0], z, centre, shrink)


def next_prediction(m, w, loss, method, radius=1.0, longest=1.0):
    if method == "gradient":
        m = m - (w @ m - loss) * w / (4 * longest**2)
        return m / max(1, norm(m) / radius)
    constraints = [
        {"type": "eq", "fun": lambda v: w @ v - loss},
        {"type": "ineq", "fun": lambda v: radius**2 - v @ v},
    ]
    return minimize(lambda v: (v - m) @ (v - m), m, method="SLSQP", constraints=constraints, tol=1e-15).x


def scrible(cone, inside, offsets, losses, eta, predict=None):
    """Algorithm 15, or without `predict` SCRiBLe. Yields each round's centre."""
    d = cone.size
    x = anchor = cone.minimise(np.zeros(d + 1), np.append(inside, 1))
    m = np.zeros(d)
    for offset, loss in zip(offsets, losses, strict=True):
        yield x[:-1]
        w, hessian = x[:-1] + offset, cone.derivatives(x)[1][:-1, :-1]
        signed_axis, eigenvalue = offset / norm(offset), norm(offset) ** -2
        assert norm(hessian @ signed_axis - eigenvalue * signed_axis) < 1e-4 * eigenvalue
        estimate = d * (loss - w @ m) * math.sqrt(eigenvalue) * signed_axis + m
        m = predict(m, w, loss) if predict else m
        anchor = cone.step(anchor, np.append(estimate, 0), eta)
        x = cone.step(anchor, np.append(m, 0), eta)


def lifted(cone, inside, offsets, losses, eta, kappa, shrink, predict=None):
    """The algorithm of "Bias no more", in d + 1 dimensions. Yields each round's centre and rate."""
    d, e = cone.size, np.eye(cone.size + 1)[-1]
    z = anchor = first = cone.minimise(np.zeros(d + 1), np.append(inside, 1))
    total, m = cone.derivatives(z)[1], np.zeros(d)
    for offset, loss in zip(offsets, losses, strict=True):
        yield z[:-1], eta
        values, vectors = np.linalg.eigh(cone.derivatives(z)[1])
        root = vectors @ np.diag(np.sqrt(values)) @ vectors.T
        w, s = z[:-1] + offset, root @ np.append(offset, 0)
        assert abs(norm(s) - 1) < 1e-3 and abs(s @ inv(root) @ e) < 1e-9
        estimate = d * (loss - w @ m) * root @ s + np.append(m, 0)
        m = predict(m, w, loss) if predict else m
        anchor = cone.step(anchor, estimate, eta, first, shrink)
        z = cone.step(anchor, np.append(m, 0), eta, first, shrink) if predict else anchor
        if np.linalg.eigvalsh(cone.derivatives(z)[1] - total)[-1] > 0:
            total, eta = total + cone.derivatives(z)[1], eta * kappa
