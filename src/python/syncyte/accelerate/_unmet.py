"""What syncyte cannot do as the script asks."""

from typing import Any


class UnmetError(Exception):
    """Its text follows "because", in the warning with which scvi-tools takes the training back."""


def require_class(thing: Any, what: str, *known: Any) -> None:
    """A subclass may compute anything, so only these very classes will do."""
    if type(thing) not in known:
        raise UnmetError(f"{what} is a {type(thing).__qualname__}")


def require_value(name: str, value: Any, *known: Any) -> None:
    if value not in known:
        raise UnmetError(f"{name} is {value!r}")
