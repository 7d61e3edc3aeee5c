"""What identifies a run."""

import hashlib
from typing import Any

from pydantic import BaseModel, JsonValue

from adaptlam.settings.spec import LATER_SETTINGS, PLACEMENT, Spec


def former_average_last(method: list[str]) -> float:
    """What the manifests of formats 1 and 2 mean by having no `average_last`."""
    return 0.0 if method == ["plain"] else 0.3


class Manifest(BaseModel):
    """Two commands are the same run when their manifests agree."""

    command: str
    settings: dict[str, Any]
    fingerprints: dict[str, str]
    details: dict[str, JsonValue] = {}
    """What else was read from the data. A run is held only to those that its release recorded."""
    implied: tuple[str, ...] = ()
    """Settings whose defaults now differ from what the run did under the release that began it.

    A command that does not give them takes the run's values, so that repeating it still resumes.
    """

    @classmethod
    def of(
        cls, command: str, spec: Spec, fingerprints: dict[str, str], details: dict[str, JsonValue]
    ) -> "Manifest":
        settings = spec.model_dump(mode="json", exclude=PLACEMENT)
        return cls(command=command, settings=settings, fingerprints=fingerprints, details=details)

    def digest(self) -> str:
        """The job's id in the history, where earlier releases' entries have theirs already."""
        defaults = Spec.checked({}).model_dump(mode="json")
        unset = {name for name in LATER_SETTINGS if self.settings.get(name) == defaults[name]}
        unset |= {k for k, x in (("memory", 0), ("act", "greedy")) if self.settings.get(k) == x}
        # The hash follows the order, in which these have always come first.
        cuts = ("target_size", "source_size", "target_levels", "source_levels")
        settings = {name: self.settings[name] for name in cuts} | self.settings
        if settings["average_last"] == former_average_last(settings["method"]):
            settings["average_last"] = None
        content = self.model_copy(update={"settings": settings}).model_dump_json(
            exclude={"settings": unset, "details": True}
        )
        return hashlib.sha256(content.encode()).hexdigest()[:10]

    def differences(self, new: "Manifest") -> list[str]:
        """What `new` changes, in words."""
        if self.command != new.command:
            return [f"it was made by '{self.command}'"]
        # Any other setting added since the run was stored counts as having had its default.
        old = Spec.checked({}).model_dump(mode="json") | self.settings
        changes = [
            f"{key} was {old[key]} and is now {value}"
            for key, value in new.settings.items()
            if old[key] != value
        ]
        changes += [
            f"the {name} differ"
            for name, value in self.details.items()
            if new.details.get(name) != value
        ]
        return changes + [
            "the scorer differs" if role == "scorer" else f"the {role} data differs"
            for role in self.fingerprints | new.fingerprints
            if self.fingerprints.get(role) != new.fingerprints.get(role)
        ]
