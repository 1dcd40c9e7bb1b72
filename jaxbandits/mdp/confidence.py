"""The confidence set for the transitions that UOB-REPS and its log-barrier relative share."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.problem import Episode
from jaxbandits.mdp.tables import added_along
from jaxbandits.settings.episodic import EpisodicProblem
from jaxbandits_kernels.solvers.numerics import rarely
from jaxbandits_kernels.solvers.occupancy import Polytope


def successors(members: Array) -> Array:
    """Which states each step may lead to, (steps, 1, 1, states). State 0 stands for the terminal one."""
    terminal = np.arange(members.shape[1]) == 0
    return jnp.concatenate([members[1:], terminal[None]])[:, None, None]


class ConfidenceSet(NamedTuple):
    """Bounds on each transition probability. They are renewed when some pair's visits have doubled."""

    polytope: Polytope
    counts: Array
    visits: Array
    # The visits to each pair that would end this epoch.
    limits: Array
    epochs: Array

    @classmethod
    def start(cls, problem: EpisodicProblem) -> "ConfidenceSet":
        shape, members = (*problem.mix_shape, problem.states), jnp.asarray(problem.members)
        upper = jnp.broadcast_to(successors(members), shape).astype(float)
        polytope = Polytope(jnp.asarray(problem.start), members, jnp.zeros(shape), upper)
        visits = jnp.zeros(problem.mix_shape, int)
        return cls(polytope, jnp.zeros(shape, int), visits, visits + 1, jnp.int32(0))

    def add(self, episode: Episode, width: ArrayLike, log_factor: ArrayLike) -> "ConfidenceSet":
        """After n visits the bounds are P̄ ± width · (2 √(P̄ L/m) + 14 L/3m), with m = max(1, n − 1)."""
        pairs = (episode.states, episode.actions)
        counts = added_along(self.counts, (*pairs, episode.next_states.at[-1].set(0)))
        visits = added_along(self.visits, pairs)

        def renew(epoch: tuple[Array, ...]) -> tuple[Array, ...]:
            seen = visits[..., None].astype(float)
            mean, share = counts.astype(float) / jnp.maximum(seen, 1), log_factor / jnp.maximum(seen - 1, 1)
            radius = jnp.where(seen > 0, width * (2 * jnp.sqrt(mean * share) + 14 / 3 * share), 1)
            upper = jnp.where(successors(self.polytope.members), jnp.minimum(mean + radius, 1), 0)
            return jnp.maximum(mean - radius, 0), upper, jnp.maximum(2 * visits, 1), epoch[3] + 1

        epoch = (self.polytope.lower, self.polytope.upper, self.limits, self.epochs)
        lower, upper, limits, epochs = rarely((visits >= self.limits).any(), renew, epoch)  # type: ignore[arg-type]
        return ConfidenceSet(self.polytope._replace(lower=lower, upper=upper), counts, visits, limits, epochs)
