"""What an epoch of `DilatedLinearMDP` collects, and the fits that end it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.problem import Episode
from jaxbandits.mdp.dilated import fitted
from jaxbandits.mdp.features import Features
from jaxbandits.mdp.resampling import GeometricResampling
from jaxbandits.mdp.tables import added_along, at_visits
from jaxbandits.settings.episodic import step_numbers
from jaxbandits_kernels.solvers.numerics import rarely, take


def _importance(last_cover_step: Array, steps: int) -> Array:
    """An episode that the cover began counts H times at the cover's last step, and at no other."""
    return jnp.where(
        last_cover_step < 0, 1.0, jnp.where(step_numbers(steps) == last_cover_step, float(steps), 0)
    )


class Epoch(NamedTuple):
    sampler: GeometricResampling
    # The second half's weighted losses to go, summed by step, state and action.
    returns: Array
    # A row for each of its episodes: the pair of each step, and then the cover's last step.
    trajectories: Array
    kept: Array

    @classmethod
    def start(cls, features: Features, shape: tuple[int, ...], room: int) -> "Epoch":
        rows = jnp.zeros((room + 1, shape[0] + 1), jnp.int32)
        return cls(GeometricResampling.start(features, shape[0]), jnp.zeros(shape), rows, jnp.int32(0))

    def keeping(self, is_kept: Array, episode: Episode, to_go: Array, last_cover_step: Array) -> "Epoch":
        steps, _, actions = self.returns.shape
        returns = jnp.where(is_kept, _importance(last_cover_step, steps) * to_go, 0)
        # A row that is not kept is overwritten by the next, which spares a branch around the large array.
        row = jnp.append(episode.states * actions + episode.actions, last_cover_step)
        return self._replace(
            returns=added_along(self.returns, (episode.states, episode.actions), returns),
            trajectories=jax.lax.dynamic_update_index_in_dim(self.trajectories, row, self.kept, 0),
            kept=self.kept + is_kept,
        )

    def fits(self, features: Features, inverses: Array, local: Array, dilation: float) -> tuple[Array, Array]:
        """⟨φ, θ̂⟩ and ⟨φ, Λ̂⟩ of equations (5.10) and (5.11), for the bonuses `local`."""

        def dilate(ahead: Array, bonus: Array) -> tuple[Array, Array]:
            return (1 + dilation) * (bonus + ahead), ahead

        def add_episode(place: Array, futures: Array) -> Array:
            row = take(self.trajectories, place)
            pairs = jnp.divmod(row[:-1], local.shape[2])
            ahead = jax.lax.scan(dilate, jnp.zeros(()), at_visits(local, *pairs), reverse=True)[1]
            return added_along(futures, pairs, _importance(row[-1], len(local)) * ahead)

        futures = jax.lax.fori_loop(jnp.int32(0), self.kept, add_episode, jnp.zeros_like(local))
        count = self.kept.astype(float)
        return fitted(features, inverses, self.returns / count), fitted(features, inverses, futures / count)

    def cleared_if(self, is_over: Array) -> "Epoch":
        sums = (self.sampler, self.returns, self.kept)
        sampler, returns, kept = rarely(is_over, lambda sums: jax.tree.map(jnp.zeros_like, sums), sums)
        return Epoch(sampler, returns, self.trajectories, kept)
