"""Runs a study until its means are precise enough."""

import math
from collections.abc import Callable

from jaxbandits.core.checks import POSITIVE, float_array
from jaxbandits.core.errors import InputError
from jaxbandits.results.result import Result

# A smaller trial can miss a heavy tail, and stop with a standard error that is far too small.
_LEAST_RUNS = 1000
# Aiming past the target makes one more stage unlikely.
_MARGIN = 1.1


def until_precise(play: Callable[[int], Result], runs: int, target: float, max_runs: int) -> Result:
    """Each stage is sized from the last one's variance alone, so stopping barely biases the means."""
    POSITIVE.check("until_stderr", float_array("until_stderr", target, 0))
    runs = min(max(runs, _LEAST_RUNS), max(max_runs, 2))
    while True:
        result = play(runs)
        stderr = float(result.data["stderr"][:, -1].max())
        if stderr <= target:
            return result
        needed = math.ceil(runs * min(stderr / target, 1e15) ** 2)
        if needed > max_runs:
            raise InputError(
                f"After {runs:,} runs the standard error is {stderr:.2g}, so {target:g} needs about "
                f"{needed:,} runs. Raise max_runs, which is {max_runs:,}, or until_stderr."
            )
        runs = min(math.ceil(_MARGIN * needed), max_runs)
