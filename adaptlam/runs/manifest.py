"""What identifies a run."""

import hashlib
from typing import Any

from pydantic import BaseModel

from adaptlam.settings.spec import LATER_SETTINGS, PLACEMENT, Spec


class Manifest(BaseModel):
    """Two commands are the same run when their manifests agree."""

    command: str
    settings: dict[str, Any]
    fingerprints: dict[str, str]
    implied: tuple[str, ...] = ()
    """Settings that did not exist when the run began, and whose defaults differ from what it did.

    A command that does not give them takes the run's values, so that repeating it still resumes.
    """

    @classmethod
    def of(cls, command: str, spec: Spec, fingerprints: dict[str, str]) -> "Manifest":
        settings = spec.model_dump(mode="json", exclude=PLACEMENT)
        return cls(command=command, settings=settings, fingerprints=fingerprints)

    def digest(self) -> str:
        unset = {n for n in LATER_SETTINGS if self.settings.get(n) == Spec.model_fields[n].default}
        content = self.model_dump_json(exclude={"settings": unset})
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
        return changes + [
            "the scorer differs" if role == "scorer" else f"the {role} data differs"
            for role in self.fingerprints | new.fingerprints
            if self.fingerprints.get(role) != new.fingerprints.get(role)
        ]
