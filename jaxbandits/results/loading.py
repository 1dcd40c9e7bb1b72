"""Opens what was stored: a file, a study's folder, finished or not, or the folder of a grid."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxbandits.results import storage
from jaxbandits.results.curves import Curves
from jaxbandits.results.folder import (
    GRID_FILE,
    STUDY_FILE,
    block_spans,
    blocks_folder,
    cell_folder,
    read_manifest,
    unpacked,
    whole_blocks,
)
from jaxbandits.results.grid import Grid, cell_name
from jaxbandits.results.layout import LearnerFacts, Quantity, assemble, records_per_checkpoint
from jaxbandits.results.result import Result
from jaxbandits.results.storage import RESULT_FILE


def load(path: str | os.PathLike[str]) -> Any:
    """Read a saved `Result` or `Grid`, from its file or from its output folder.

    The folder of a study that was stopped gives the runs that had finished, and `is_finished` is False.
    """
    path = Path(path)
    if not path.is_dir():
        return _from_file(path)
    found = _study_in(path) or _grid_in(path)
    if found is None:
        raise FileNotFoundError(f"There is no result at {path / RESULT_FILE}, and no finished run beside it.")
    return found


def _from_file(file: Path) -> Result | Grid:
    stored = storage.read_grid(file)
    if stored is None:
        return Result(storage.read(file))
    description, cells = stored
    results = {tuple(key): Result(data) for key, data in zip(description["cells"], cells, strict=True)}
    return Grid(description["axes"], results, description["missing"], description["failed"])


def _study_in(folder: Path) -> Result | None:
    """The result, unless it is damaged or the blocks have gone beyond it."""
    try:
        stored = storage.read(folder / RESULT_FILE) if (folder / RESULT_FILE).exists() else None
    except storage.DamagedResult:
        rebuilt = _from_blocks(folder, None)
        if rebuilt is None:
            raise
        return Result(rebuilt)
    data = _from_blocks(folder, stored) or stored
    return None if data is None else Result(data)


def _from_blocks(folder: Path, stored: xr.Dataset | None) -> xr.Dataset | None:
    """The runs in the blocks, if they are all of those in `stored`, and more."""
    try:
        manifest = read_manifest(folder, STUDY_FILE)
    except ValueError:
        # A result needs nothing else.
        if stored is None:
            raise
        return None
    if manifest is None:
        return None
    learners = {label: each for label, each in manifest["learners"].items() if not each["failed"]}
    ends = {
        label: max((last for _, last in block_spans(blocks_folder(folder, each))), default=0)
        for label, each in learners.items()
    }
    if "runs" in manifest:
        # Blocks of an earlier, larger study may lie beyond.
        ends = {label: min(end, manifest["runs"]) for label, end in ends.items()}
    known = {} if stored is None else dict.fromkeys(stored["learner"].values.tolist(), stored.sizes["run"])
    if all(end <= known.get(label, 0) for label, end in ends.items()):
        return None
    study = manifest["study"]
    checkpoints = json.loads(study["set of checkpoints"])
    quantities = [Quantity(*each) for each in json.loads(study.get("list of recorded quantities", "[]"))]
    rows = len(checkpoints) * records_per_checkpoint(quantities)
    curves = {}
    for label, end in ends.items():
        curves[label] = Curves(rows, end, min(end, int(study["keep_curves"])))
        for content in whole_blocks(blocks_folder(folder, learners[label]), end):
            curves[label].restore(unpacked(content))
    counts = {label: each.seen for label, each in curves.items()}
    if not any(counts.values()) or any(counts.get(label, 0) < runs for label, runs in known.items()):
        return None
    finished = {label: (_facts_of(learners[label]), each) for label, each in curves.items() if each.seen}
    return assemble(_attributes(manifest, counts), checkpoints, quantities, finished)


def _facts_of(learner: Mapping[str, Any]) -> LearnerFacts:
    if "variables" in learner:
        return LearnerFacts(**learner["variables"])
    # Release 0.1.0 kept only a digest of the hyperparameters here.
    return LearnerFacts("{}", False, learner["back end"], "", learner["device"], learner["precision"])


def _attributes(manifest: Mapping[str, Any], counts: Mapping[str, int]) -> dict[str, Any]:
    study = manifest["study"]
    asked = manifest.get("runs")
    versions = {name.split()[-1]: value for name, value in study.items() if name.startswith("version of")}
    failed = [label for label, each in manifest["learners"].items() if each["failed"]]
    attributes = {name: study[name] for name in ("environment", "values", "comparator")}
    attributes |= {
        "horizon": int(study["horizon"]),
        "runs": max(counts.values()),
        "seed": np.uint64(study["seed"]),
    }
    attributes["failures"] = json.dumps([f"{label} failed numerically" for label in failed])
    attributes |= manifest.get("provenance", {"machine": "", "versions": json.dumps(versions)})
    if any(count != asked for count in counts.values()):
        of_all = "" if asked is None else f", of {asked:,}"
        listed = ", ".join(f"{label} {count:,}" for label, count in counts.items())
        attributes["unfinished"] = f"This study is unfinished. The runs so far{of_all}: {listed}."
    return attributes


def _grid_in(folder: Path) -> Grid | None:
    """The cells in a grid's folder, or in a part of it such as `arms-2`."""
    folder = folder.resolve()
    root = next((each for each in (folder, *folder.parents) if (each / GRID_FILE).exists()), None)
    manifest = None if root is None else read_manifest(root, GRID_FILE)
    if root is None or manifest is None:
        return _grid_without_manifest(folder)
    results: dict[tuple[Any, ...], Result] = {}
    failed = []
    missing = 0
    for key in manifest["cells"]:
        cell = dict(zip(manifest["axes"], key, strict=True))
        path = root / cell_folder(cell)
        if not path.is_relative_to(folder):
            continue
        result = _study_in(path)
        if result is not None:
            results[tuple(key)] = result
        elif _has_only_failures(path):
            failed.append(cell_name(cell))
        else:
            missing += 1
    if not results:
        return _grid_without_manifest(folder)
    return Grid.of(manifest["axes"], results, missing, failed)


def _has_only_failures(folder: Path) -> bool:
    manifest = read_manifest(folder, STUDY_FILE)
    return manifest is not None and all(learner["failed"] for learner in manifest["learners"].values())


def _grid_without_manifest(folder: Path) -> Grid | None:
    """Release 0.1.0 wrote `ENVIRONMENT/`, `horizon-N/` or `ENVIRONMENT/horizon-N/`, and no list of them."""
    cells = {}
    has_horizons = False
    for cell in sorted([*folder.glob("*/"), *folder.glob("*/horizon-*/")]):
        result = _study_in(cell)
        if result is not None:
            names = cell.relative_to(folder).parts
            has_horizons |= names[-1].startswith("horizon-")
            environment = "" if names[0].startswith("horizon-") else names[0]
            cells[environment, int(result.data.attrs["horizon"])] = result
    if not cells:
        return None
    used = {"environment": any(environment for environment, _ in cells), "horizon": has_horizons}
    results = {
        tuple(value for value, is_used in zip(key, used.values(), strict=True) if is_used): result
        for key, result in sorted(cells.items())
    }
    return Grid.of([name for name in used if used[name]], results)
