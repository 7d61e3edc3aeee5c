"""What is done to a source before it is mixed in. A new method is a file here, and a line below."""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from adaptlam.errors import InputError, suggestion
from adaptlam.settings.candidate import AUTO

if TYPE_CHECKING:
    from adaptlam.methods.base import Method

# By import path, so that a name can be checked without importing torch.
METHODS = {
    "plain": "adaptlam.methods.base:Plain",
    "corrected": "adaptlam.methods.corrected:Corrected",
    "dara": "adaptlam.methods.dara:DARA",
    "igdf": "adaptlam.methods.igdf:IGDF",
    "igdf-25": "adaptlam.methods.igdf:StrictIGDF",
    "otdf": "adaptlam.methods.otdf:OTDF",
}


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in (AUTO, *METHODS):
            hint = suggestion(name, METHODS) or f" Choose from {', '.join([AUTO, *METHODS])}."
            raise InputError(f"There is no method {name!r}.{hint}")


def method_named(name: str) -> "type[Method]":
    check_names([name])
    return resolve_name(METHODS[name])
