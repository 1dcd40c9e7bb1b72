"""Times the first rounds of a CPU kernel, to choose between kernels and to play slow jobs first."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.engine.backends.interface import Backend, Block, CompileKey

# A trial ends after a call of this length, or with this share of the horizon.
_SECONDS = 0.01
_SHARE_OF_HORIZON = 1 / 16
# The first rounds may do work that later ones do not, so among them only a longer call ends it.
_FIRST_ROUNDS = 64
_SECONDS_IN_FIRST_ROUNDS = 0.2
_GROWTH = 4
# A coarse clock may measure nothing.
_LEAST_SECONDS = 1e-6


class Trial(NamedTuple):
    rounds: int
    # Of one tile.
    seconds_per_round: float


def play_trial(
    backend: Backend, key: CompileKey, inputs: list[Any], runs: int, rounds: int | None = None
) -> Trial:
    """Plays `rounds` rounds, or by default as many as are quick. Call it in the key's precision."""
    compiled = backend.compiled(0)
    block = Block.of_one_configuration(compiled, key, inputs, np.arange(runs))

    def seconds_to(stop: int) -> float:
        # Other work on the machine does not count in a thread's own time.
        began = time.thread_time()
        block.advance([stop])
        return time.thread_time() - began

    # Calls that play nothing warm the caches, and show what a call itself costs.
    overhead = min(seconds_to(0) for _ in range(2))
    last = rounds or math.ceil(key.game.problem.horizon * _SHARE_OF_HORIZON)
    while True:
        first = block.played
        seconds = seconds_to(min(last, max(1, _GROWTH * first)))
        enough = _SECONDS_IN_FIRST_ROUNDS if block.played < _FIRST_ROUNDS else _SECONDS
        if block.played == last or (rounds is None and seconds > enough + 2 * overhead):
            # A tenth is left, in case the clock's noise is all that was measured.
            playing = max(seconds - overhead, seconds / 10, _LEAST_SECONDS)
            return Trial(block.played, playing / (block.played - first) / math.ceil(runs / compiled.width))
