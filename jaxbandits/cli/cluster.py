"""Joins the hosts that share a study."""

import os
from typing import Any

import jax

from jaxbandits.core.errors import InputError


def _is_alone_on_its_node() -> bool:
    """Whether Slurm or Open MPI has started one process for each node."""
    nodes = os.environ.get("SLURM_STEP_NUM_NODES")
    tasks = os.environ.get("SLURM_NTASKS")
    local_size = os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE")
    return local_size == "1" if local_size else nodes is not None and nodes == tasks


def join_hosts(coordinator: str | None, processes: int | None, process: int | None, patience: int) -> None:
    """With no coordinator, JAX detects the cluster."""
    if coordinator is None and (processes, process) == (None, None):
        named: dict[str, Any] = {}
        if _is_alone_on_its_node() and not os.environ.get("JAX_LOCAL_DEVICE_IDS"):
            # JAX would give the process one GPU. An empty list hides none.
            named["local_device_ids"] = []
    elif coordinator is None or processes is None or process is None or process >= processes:
        raise InputError(
            "Give --coordinator, --processes and --process together, the last below --processes."
        )
    else:
        named = {"coordinator_address": coordinator, "num_processes": processes, "process_id": process}
        # JAX would listen on every interface, and its coordinator asks for no password.
        named |= {"coordinator_bind_address": coordinator, "cluster_detection_method": "deactivate"}
    # No collective is used, so none needs a port.
    jax.config.update("jax_cpu_collectives_implementation", None)
    # That service would catch SIGTERM, with which a scheduler stops a job.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            heartbeat_timeout_seconds=patience, shutdown_timeout_seconds=patience, **named
        )
    except ValueError as error:
        raise InputError(
            f"No cluster was found ({error}). Give --coordinator, --processes and --process."
        ) from None
