"""Checks the GPU paths against the CPU, times them, and prints the thresholds that `auto` should use.

Each part has a process and a time limit of its own, so a hang or a crash costs that part alone, and the
whole ends within eight minutes. The package need not be installed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.gpu.report import faults, lines

ROOT = Path(__file__).parents[2]
CHECK_PROCESSES = 8
# Each stage has its limit in seconds, and parts that run side by side. A timed part runs alone.
STAGES: dict[str, tuple[int, list[str]]] = {
    "machine": (30, ["machine"]),
    "checks": (
        90,
        [f"agreement {place} {CHECK_PROCESSES}" for place in range(CHECK_PROCESSES)] + ["gradients"],
    ),
    "kernel": (70, ["speeds kernel"]),
    "auto": (70, ["speeds auto"]),
    "cpu": (70, ["speeds cpu"]),
    "xla": (90, ["speeds xla"]),
    "textbook": (50, ["speeds textbook"]),
}


def run_stage(parts: Sequence[str], seconds: float) -> list[dict[str, Any]]:
    """The rows that these parts wrote, and one for each part that did not end well."""
    paths = [str(ROOT), str(ROOT / "kernels"), os.environ.get("PYTHONPATH", "")]
    # Several processes share the GPU.
    settings = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    deadline, rows = time.monotonic() + seconds, []
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / f"{place}.jsonl" for place in range(len(parts))]
        processes = []
        for part, file in zip(parts, files, strict=True):
            file.touch()
            command = [sys.executable, "-m", "benchmarks.gpu.parts", str(file), *part.split()]
            processes.append(subprocess.Popen(command, env=os.environ | settings))
        for part, file, process in zip(parts, files, processes, strict=True):
            try:
                status = process.wait(max(0, deadline - time.monotonic()))
                error = f"it ended with status {status}" if status else None
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
                error = f"it was stopped after {seconds} s"
            rows += map(json.loads, file.read_text().splitlines())
            rows += [{"part": part, "error": error}] if error else []
    return rows


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-figures.json"), help="the JSON file to write")
    parser.add_argument("--only", nargs="+", choices=list(STAGES)[1:], help="run these stages alone")
    options, rows = parser.parse_args(arguments), []
    for name, (seconds, parts) in STAGES.items():
        if name != "machine" and name not in (options.only or STAGES):
            continue
        began = time.monotonic()
        rows += run_stage(parts, seconds)
        if "error" in rows[0]:
            raise SystemExit(f"The first part failed, so nothing was measured: {rows[0]['error']}.")
        if not rows[0]["gpus"]:
            raise SystemExit(
                "JAX sees no GPU, so nothing was measured. Install the cuda extra on a machine with one."
            )
        options.out.write_text(json.dumps(rows, indent=1))
        print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)
    print("\n".join(lines(rows)))
    if failed := faults(rows):
        raise SystemExit("These failed:\n" + "\n".join(failed))


if __name__ == "__main__":
    main()
