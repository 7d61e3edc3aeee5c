"""From policies to scores. A new scorer is a file here, and a line below."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from adaptlam.errors import InputError, suggestion

if TYPE_CHECKING:
    from adaptlam.scoring.base import Scorer

# A job takes the first that it can use. By import path, so that a name can be checked without
# importing torch.
SCORERS = {
    "rollouts": "adaptlam.scoring.rollouts:Rollouts",
    "custom": "adaptlam.scoring.custom:Custom",
    "model": "adaptlam.scoring.model:ModelRollouts",
    "fitted-q": "adaptlam.scoring.fitted_q:FittedQ",
}


def check_name(name: str) -> None:
    if name not in SCORERS:
        hint = suggestion(name, SCORERS) or f" Choose from {', '.join(SCORERS)}."
        raise InputError(f"There is no scorer {name!r}.{hint}")


def scorer_named(name: str) -> "type[Scorer]":
    check_name(name)
    return resolve_name(SCORERS[name])
