"""The classes that study files can name, and what `list` and `describe` say of them."""

import dataclasses
import inspect
import textwrap
from typing import Any, get_args

from jaxbandits import bandits, contextual, domains, envs, experts, linear, mdp, olo, reductions
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.learner import Learner
from jaxbandits.core.problem import Setting

_FAMILIES = (experts, olo, bandits, contextual, linear, mdp, reductions, envs, domains)
FAMILY_OF = {name: family for family in _FAMILIES for name in family.__all__}
# These need a finite class of models, so they are not among the learners that work with no argument.
FAMILY_OF |= {"VOFUL": linear, "VARLin": mdp, "GOLF": mdp}
CLASSES: dict[str, Any] = {name: getattr(family, name) for name, family in FAMILY_OF.items()}

_SETTINGS = {
    "experts": "plays a mix of experts, and sees every loss",
    "olo": "plays a point of a domain, and sees the loss vector",
    "bandit": "plays one arm, and sees its value",
    "contextual": "sees a context, then plays one arm",
    "linear": "plays one of finitely many vectors, and sees its value",
    "convex": "plays a point of a domain, given as actions=, and sees its value",
    "episodic": "plays a policy for an episode of an MDP",
}


def is_learner(name: str) -> bool:
    return isinstance(CLASSES[name], type) and issubclass(CLASSES[name], Learner)


def _is_player(name: str) -> bool:
    """Domains and action sets are only parts of environments."""
    return inspect.isfunction(CLASSES[name]) or issubclass(CLASSES[name], Learner | Environment)


def settings_of(name: str) -> tuple[str, ...]:
    """Empty for a wrapper, whose setting is that of what it wraps."""
    made = CLASSES[name]
    if is_learner(name):
        return () if FAMILY_OF[name] is reductions else (object.__new__(made).setting,)
    kind = inspect.get_annotations(made, eval_str=True)["return"] if inspect.isfunction(made) else made
    if isinstance(kind.settings, property):
        try:
            return made().settings
        except (InputError, TypeError):  # They depend on the actions that it is given.
            return kind.possible_settings
    wraps = kind.settings is Environment.settings and kind.supports is not Environment.supports
    return () if wraps else kind.settings


def _names(heading: str, names: list[str]) -> str:
    return textwrap.fill(", ".join(names), 100, initial_indent=f"  {heading:14}", subsequent_indent=" " * 16)


def listing(fits: str | None) -> str:
    known = {name: settings_of(name) for name in CLASSES if _is_player(name)}
    if fits is not None:
        one_of("NAME", fits, known)
    blocks = []
    for setting in (*(known[fits] if fits and known[fits] else get_args(Setting)), None):
        names = [name for name, own in known.items() if (setting in own if setting else not own)]
        if fits:
            names = [name for name in names if is_learner(name) != is_learner(fits)]
        heading = f"{setting}: {_SETTINGS[setting]}" if setting else "wrappers: as what they wrap"
        kinds = {"learners": True, "environments": False}
        rows = (
            _names(kind, [name for name in names if is_learner(name) == flag]) for kind, flag in kinds.items()
        )
        blocks.append("\n".join([heading, *filter(None, rows)]))
    return "\n\n".join(
        [
            *blocks,
            "Most learners need bounded values; give Gaussian its bounds. See: jaxbandits describe NAME",
        ]
    )


def description(name: str) -> str:
    name = name.rsplit(".")[-1]
    one_of("NAME", name, CLASSES)
    made = CLASSES[name]
    family = FAMILY_OF[name].__name__.rsplit(".")[-1]
    parts = [f"jb.{family}.{name}", inspect.getdoc(made) or ""]
    if dataclasses.is_dataclass(made) and (
        fields := [each for each in dataclasses.fields(made) if each.init]
    ):
        parts.append("\n".join(["Fields:", *map(_field, fields)]))
    for preset, values in getattr(made, "presets", {}).items():
        shown = (
            repr(value) if isinstance(value, str | bool) else f"{value:.4g}" for value in values.values()
        )
        parts.append(_names(preset, [f"{field}={text}" for field, text in zip(values, shown, strict=True)]))
    if hasattr(made, "read"):
        parts.append(
            f"With a path, as {name}.read:\n{textwrap.indent(inspect.getdoc(made.read) or '', '    ')}"
        )
    return "\n\n".join(filter(None, parts))


def _field(field: dataclasses.Field[Any]) -> str:
    if field.default is dataclasses.MISSING:
        return f"    {field.name} (required)"
    return f"    {field.name}" + ("" if field.default is None else f" = {field.default!r}")
