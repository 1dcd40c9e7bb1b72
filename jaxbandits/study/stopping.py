"""How many runs `until_stderr` asks for."""

import math

from jaxbandits.core.errors import InputError

# A smaller trial can miss a heavy tail, and stop with a standard error that is far too small.
_LEAST_RUNS = 1000
# Aiming past the target makes one more stage unlikely.
_MARGIN = 1.1


def first_runs(runs: int, max_runs: int) -> int:
    return min(max(runs, _LEAST_RUNS), max(max_runs, 2))


def more_runs(runs: int, stderr: float, target: float, max_runs: int) -> int:
    """Each stage is sized from the last one's variance alone, so stopping barely biases the means."""
    needed = math.ceil(runs * min(stderr / target, 1e15) ** 2)
    if needed > max_runs:
        raise InputError(
            f"After {runs:,} runs the standard error is {stderr:.2g}, so {target:g} needs about "
            f"{needed:,} runs. Raise max_runs, which is {max_runs:,}, or until_stderr."
        )
    return min(math.ceil(_MARGIN * needed), max_runs)
