"""Compiles XLA programs for an H100 that is not there, and prints what each would cost, as JSON.

It runs in a process of its own, with JAX's CUDA plugin on the path.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from jax.experimental import topologies

import jaxbandits as jb
from jaxbandits.engine.backends import xla
from jaxbandits.engine.precision import choose_precision, computing_in
from tests.engine.test_accelerators import ARMS, key_of

H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version { major: 13 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  driver_version: "13.0.0" runtime_version: "13.0.0" compile_time_toolkit_version: "13.0.0"
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  l2_cache_size: 52428800 device_memory_size: 85000000000 memory_bandwidth: 3352320000000
}
"""
STUDIES = {
    "Exp3": (jb.bandits.Exp3(), ARMS),
    "UCB1": (jb.bandits.UCB1(), ARMS),
    "LogBarrierOMD": (jb.bandits.LogBarrierOMD(), ARMS),
    "UCBVI": (jb.mdp.UCBVI(), jb.envs.RiverSwim()),
    "OFUL": (jb.linear.OFUL(), jb.envs.Linear(actions=jb.envs.RandomActions(10_000, 5), rewards=[0.2] * 5)),
}


def steps_of(listing):
    """Each step that XLA's runtime takes, with the kinds of the steps that enclose it."""
    enclosing = []
    for indent, kind in re.findall(r"^( *)\d+: (k\w+)", listing, re.MULTILINE):
        enclosing = [(depth, outer) for depth, outer in enclosing if depth < len(indent)]
        yield kind, [outer for _, outer in enclosing]
        enclosing.append((len(indent), kind))


def cost_of(learner, env, device, options):
    precision = choose_precision("auto", learner, env, 200)
    with computing_in(precision), tempfile.TemporaryDirectory() as folder:
        key = key_of(learner, env, precision)
        widths = xla.tile_widths(key, xla.TUNINGS["gpu"]._replace(options=options), device)
        lowered = xla.trace_tile(key, widths[-1], device)[1].lower()
        program = lowered.compile(dict(options) | {"xla_dump_to": folder})
        listing = next(Path(folder).glob("*thunk_sequence_after_thunk_passes.txt")).read_text()
    # The outermost loop is over segments, and the next is over rounds.
    steps = list(steps_of(listing))
    in_rounds = [kind for kind, outer in steps if outer.count("kWhile") > 1]
    return {
        "widths": widths,
        "bytes": xla.memory_of(program),
        "launches": sum("Kernel" in kind or kind in ("kGemm", "kCublasLtMatmul") for kind in in_rounds),
        "synchronisations": sum(
            kind in ("kWhile", "kConditional") and "kCommandBuffer" not in outer for kind, outer in steps
        ),
    }


if __name__ == "__main__":
    h100 = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1").devices[0]
    costs = {name: cost_of(*study, h100, xla.TUNINGS["gpu"].options) for name, study in STUDIES.items()}
    costs["Exp3 without options"] = cost_of(*STUDIES["Exp3"], h100, (("xla_gpu_autotune_level", 0),))
    json.dump(costs, sys.stdout)
