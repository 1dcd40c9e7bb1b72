"""Writes the table of algorithms from the learners' code and docstrings: `python -m docs.generate`."""

import inspect
import re
from collections.abc import Mapping
from pathlib import Path

import jaxbandits as jb
from jaxbandits.cli.catalogue import CLASSES, FAMILY_OF, is_learner, settings_of
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.backends.fused import trace_programs
from jaxbandits.engine.game import Game
from jaxbandits.engine.precision import choose_precision, computing_in
from jaxbandits.engine.runner import Runner
from jaxbandits.results.curves import GROUP
from jaxbandits_kernels.fused import NotFusable
from jaxbandits_kernels.fused.ptx import kernel_module
from jaxbandits_kernels.fused.translate import translate

PAGE = Path(__file__).with_name("choosing-an-algorithm.md")
MARK = "<!-- The rest of this page is written by: python -m docs.generate -->\n"
LEARNERS = sorted(filter(is_learner, CLASSES), key=str.casefold)
HORIZON = 200


def section(name: str, heading: str) -> str:
    """One section of a learner's own docstring, on one line."""
    text = inspect.cleandoc(CLASSES[name].__doc__ or "")
    if not (found := re.search(rf"^{heading}:\n((?: +.*\n?|\n)+)", text, re.MULTILINE)):
        raise ValueError(f"{name}'s docstring has no section {heading}.")
    return " ".join(found[1].split())


def _small_study(name: str) -> tuple[jb.Learner, jb.Environment]:
    mdps = [jb.envs.RandomMDP(states=3, steps=3, value_seed=seed) for seed in (0, 1)]
    if name in ("GOLF", "VARLin"):
        return CLASSES[name](jb.mdp.bellman_class(mdps)), mdps[0]
    required = {
        "Restart": {"base": jb.bandits.Exp3(), "doubling": True},
        "Master": {"base": jb.bandits.UCB1()},
        "Cobe": {"base": jb.linear.OFUL()},
        "GCobe": {"base": jb.linear.PhasedElimination()},
        "VOFUL": {"losses": [[-0.4, 0.1, 0.3], [0.1, -0.4, 0.3]]},
    }
    learner = CLASSES[name](**required.get(name, {}))
    return learner, jb.testing.small_world(learner)


def derived_back_ends(name: str) -> str:
    """Translates the learner for each kernel, which is the step that can refuse it."""
    learner, env = _small_study(name)
    precision = choose_precision("auto", learner, env, HORIZON)
    game = Game.of(learner, env, HORIZON, None)
    with computing_in(precision):
        programs = trace_programs(Runner().configure(name, game, precision, Request("fused", "cpu")).key)
    found = ["XLA"]
    if not isinstance(programs, str):
        try:
            for program in (programs.start, programs.advance):
                translate(program, 1)
            found.append("CPU")
            for program in (programs.start, programs.advance):
                kernel_module(translate(program, GROUP, on_gpu=True))
            found.append("GPU")
        except NotFusable:
            pass
    return ", ".join(found)


def stated_back_ends() -> dict[str, str]:
    """What the page says now. Deriving them all is too slow for a quick test."""
    rows = (line.split(" | ") for line in PAGE.read_text("utf-8").split(MARK)[1].splitlines())
    return {row[0].strip("|` "): row[4] for row in rows if row[0].startswith("| `")}


def _cell(text: str) -> str:
    """Outside code, Markdown would take V* or L_h for emphasis, and s<t for a tag."""
    escaped = re.sub(r"(`.*?`)|[*_<]", lambda part: part[1] or "\\" + part[0], text)
    return escaped.replace("|", r"\|")


def page(back_ends: Mapping[str, str]) -> str:
    lines = []
    for family in dict.fromkeys(FAMILY_OF[name] for name in filter(is_learner, CLASSES)):
        lines += ["", f"### jb.{family.__name__.rsplit('.')[-1]}", ""]
        lines += ["| Learner | Setting | Guarantee | Source | Back ends | Departures |", "|---" * 6 + "|"]
        for name in (name for name in LEARNERS if FAMILY_OF[name] is family):
            cells = [f"`{name}`", ", ".join(settings_of(name)) or "its base's", section(name, "Guarantee")]
            cells += [section(name, "Reference"), back_ends.get(name, "?"), section(name, "Departures")]
            lines.append(f"| {' | '.join(map(_cell, cells))} |")
    return PAGE.read_text("utf-8").split(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page({name: derived_back_ends(name) for name in LEARNERS}), "utf-8")
