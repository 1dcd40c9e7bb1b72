"""Which fused kernel plays a study sooner. Both give the same numbers, so a wrong guess costs only time."""

from jaxbandits.engine.backend import Form


def gpu_is_faster(form: Form, runs: int, threads: int) -> bool:
    return runs >= 128 * threads and runs * form.game.problem.horizon >= 10**6
