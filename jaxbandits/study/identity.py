"""Facts that tell whether two studies would give the same runs."""

import hashlib
import json
from typing import Any

import jax

from jaxbandits.engine.fingerprint import round_digest
from jaxbandits.engine.game import Game
from jaxbandits.results.layout import Entry, Study, library_versions


def study_facts(study: Study, keep_curves: int) -> dict[str, Any]:
    """All but the number of runs, by the names that a refusal uses."""
    facts = {name: str(value) for name, value in study.attributes().items() if name != "runs"}
    facts |= {"set of checkpoints": str(study.checkpoints.tolist()), "keep_curves": str(keep_curves)}
    return facts | {
        f"version of {name}": library_versions()[name] for name in ("jaxbandits", "jax", "llvmlite")
    }


def learner_facts(entry: Entry, game: Game) -> dict[str, Any]:
    """Call it in the game's precision. The fused kernels play the same runs on every device."""
    facts = {
        "hyperparameters": hashlib.sha256(json.dumps(entry.hyperparameters).encode()).hexdigest(),
        "precision": entry.precision,
        "back end": entry.backend,
        "code or data": round_digest(game, jax.tree.leaves(game)),
    }
    return facts if entry.backend == "fused" else facts | {"device": entry.device}
