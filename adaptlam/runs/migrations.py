"""Records as JSON files, and every step from an older format of one to the next.

Each kind of record has its own format number: 1, plus the number of its steps here. A new field
with a default needs no step.
"""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel

from adaptlam.runs.manifest import Manifest, former_average_last
from adaptlam.runs.trials import TrialLog

R = TypeVar("R", bound=BaseModel)
Json = dict[str, Any]


class NewerFormatError(ValueError):
    """A later release wrote the record."""


def dump(record: BaseModel) -> str:
    # A result has a field of that name too, for its readers, which knows nothing of the steps.
    content = record.model_dump(mode="json", by_alias=True, exclude={"format"})
    return json.dumps({"format": _format(type(record))} | content, indent=1, allow_nan=False) + "\n"


def parse(text: bytes, kind: type[R]) -> R:
    """A record of any format so far. Raises `ValueError` if it is damaged."""
    try:
        content = json.loads(text)
        if (version := content["format"]) > _format(kind):
            raise NewerFormatError(f"run format {version}, not {_format(kind)}")
        for step in _STEPS.get(kind, [])[version - 1 :]:
            content = step(content)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(error) from None
    return kind.model_validate(content | {"format": _format(kind)})


def _format(kind: type[BaseModel]) -> int:
    return 1 + len(_STEPS.get(kind, []))


def _manifest_2(old: Json) -> Json:
    """Format 1 knew one method, and one scorer for tuning with no environment."""
    implied: Json = {"method": ["plain"]}
    scored = old["settings"].get("env") or "scorer" in old["fingerprints"]
    if old["command"] == "tune" and not scored:
        implied["score_by"] = "fitted-q"
    return old | {"settings": old["settings"] | implied, "implied": list(implied)}


def _manifest_3(old: Json) -> Json:
    """In format 2, other settings decided the method, the averaging and the scorer."""
    settings, method = old["settings"], old["settings"]["method"]
    implied: Json = {}
    capped_search = old["command"] == "tune" and settings.get("max_episodes")
    fell_back = method == ["plain"] and (settings["lam"] != "auto" or capped_search)
    if fell_back or (method == ["auto"] and settings.get("preset") == "paper"):
        implied["method"] = method
    if settings.get("average_last") is None:
        implied["average_last"] = former_average_last(method)
    if settings.get("fqe_steps") and not settings.get("score_by"):
        implied["score_by"] = "fitted-q"
    names = dict.fromkeys([*old["implied"], *implied])
    return old | {"settings": settings | implied, "implied": list(names)}


def _manifest_4(old: Json) -> Json:
    """Format 3 knew no details, and had the costs among its fingerprints if they had a limit."""
    fingerprints = dict(old["fingerprints"])
    details = {"costs": fingerprints.pop("cost")} if "cost" in fingerprints else {}
    return old | {"fingerprints": fingerprints, "details": details}


def _manifest_5(old: Json) -> Json:
    """In format 4, no policy had memory or drew actions, and the data chose no learner or γ."""
    former = {"memory": 0, "act": "greedy"}
    implied = [*old["implied"], *former, "algo", "gamma"]
    return old | {"settings": old["settings"] | former, "implied": implied}


def _trials_2(old: Json) -> Json:
    """Format 1 had a row's λ, costs and scores as loose keys."""

    def round_of(details: Json, cost: Json) -> Json:
        scores, episodes = details.get("seed_scores", {}), details.get("episodes", 0)
        found = details | {
            "cost": cost,
            "training": {
                "gradient_steps": cost["training_steps"],
                "cpu_seconds": cost["training_seconds"],
            },
            "scores": {seed: {"value": x, "episodes": episodes} for seed, x in scores.items()},
        }
        if "losses" in details:
            found["curve"] = {"mean_return": details["return"], "losses": details["losses"]}
        return found

    def row_of(row: Json) -> Json:
        return row | {
            "point": {"value": row["value"], "settings": row["settings"]},
            "details": None if row["error"] else round_of(row["details"], row["cost"]),
            "node": row["details"].get("node"),
        }

    return {"rows": [row_of(row) for row in old["rows"]]}


_STEPS: dict[type[BaseModel], list[Callable[[Json], Json]]] = {
    Manifest: [_manifest_2, _manifest_3, _manifest_4, _manifest_5],
    TrialLog: [_trials_2],
}
