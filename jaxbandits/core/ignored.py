"""Declares the fields that others leave without effect. `Module` refuses them."""

from collections.abc import Callable
from typing import Any

from jaxbandits.core.errors import InputError

# Stands for any value but None.
GIVEN = object()


class Ignored:
    """The fields `names` have no effect while the other fields have these `values`.

    Args:
        when: A further test of the module, for what `values` cannot say.
        cause: What the refusal blames, with the module's fields in braces. By default, `values`.
        unless_wrapped: Whether a wrapper may still read the fields, so that only bare play ignores them.

    Example:
        >>> rule = jb.Ignored("max_rate", "path_length", eta=jb.GIVEN, doubling=False)
    """

    def __init__(
        self,
        *names: str,
        when: Callable[[Any], bool] | None = None,
        cause: str = "",
        unless_wrapped: bool = False,
        **values: Any,
    ) -> None:
        self.names = names
        self.when = when
        self.unless_wrapped = unless_wrapped
        self.values = values
        self.cause = cause or " and ".join(
            f"{name}=" if value is GIVEN else f"{name}={value!r}" for name, value in values.items()
        )

    @property
    def is_choice(self) -> bool:
        """Whether it depends on the variant chosen alone, so that filling in defaults cannot change it."""
        return not any(value is GIVEN for value in self.values.values())

    def holds(self, module: Any) -> bool:
        return all(
            getattr(module, name) is not None if value is GIVEN else getattr(module, name) == value
            for name, value in self.values.items()
        ) and (self.when is None or self.when(module))

    def refusal(self, module: Any, name: str) -> InputError:
        cause = self.cause.format_map(vars(module))
        return InputError(f"{type(module).__name__}'s {name} has no effect with {cause}. Leave it out.")
