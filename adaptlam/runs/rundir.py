"""The run directory: its files, and the rule that a run is resumed but never overwritten."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from adaptlam.errors import InputError
from adaptlam.runs.results import Result
from adaptlam.runs.storage import open_folder
from adaptlam.settings import specfile
from adaptlam.settings.spec import PLACEMENT, Spec, make_spec

FORMAT = 1
MANIFEST = "run.json"
SPEC = "spec.yaml"
PREDICTION = "prediction.json"
SEARCH = "search.json"
TRAINING = "training.json"
FINAL = "final.json"
HISTORY = "history.json"
STUDY = "study.db"
RESULT = "result.json"
REPORT = "report.html"
POLICY = "policy.safetensors"
POLICIES = "policies"
TENSORBOARD = "tensorboard"

T = TypeVar("T")


class Manifest(BaseModel):
    """What a run is. Two commands are the same run when their manifests agree."""

    format: int = FORMAT
    command: str
    settings: dict[str, Any]
    fingerprints: dict[str, str]

    @classmethod
    def of(cls, command: str, spec: Spec, fingerprints: dict[str, str]) -> "Manifest":
        settings = spec.model_dump(mode="json", exclude=PLACEMENT)
        return cls(command=command, settings=settings, fingerprints=fingerprints)

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:10]

    def differences(self, new: "Manifest") -> list[str]:
        if self.command != new.command:
            return [f"it was made by '{self.command}'"]
        # A setting added since the run was stored counts as having had its default.
        old = Manifest.of(self.command, make_spec(self.settings), self.fingerprints)
        changes = [
            f"{key} was {old.settings[key]} and is now {value}"
            for key, value in new.settings.items()
            if old.settings[key] != value
        ]
        return changes + [
            "the scorer differs" if role == "scorer" else f"the {role} data differs"
            for role in old.fingerprints | new.fingerprints
            if old.fingerprints.get(role) != new.fingerprints.get(role)
        ]


class RunDir:
    def __init__(self, location: str | Path) -> None:
        self.folder = open_folder(location)

    def __str__(self) -> str:
        return str(self.folder)

    def has(self, name: str) -> bool:
        return self.folder.size(name) is not None

    def check(self, manifest: Manifest) -> None:
        """Refuse a directory that holds anything but this same run."""
        if (stored := self.read(MANIFEST, Manifest)) is None:
            self.check_unused()
        elif changes := stored.differences(manifest):
            raise InputError(
                f"{self} holds another run, which will not be overwritten: "
                f"{'; '.join(changes)}. Choose another --out."
            )

    def check_unused(self) -> None:
        if any(not name.startswith(".") for name in self.folder.names()):
            raise InputError(f"{self} is not empty and is not this run. Choose another --out.")

    @contextmanager
    def claim(self, manifest: Manifest, spec: Spec) -> Iterator[None]:
        """Start or resume the run, as its only writer."""
        self.check(manifest)
        with self.folder.locked():
            self.check(manifest)
            if not self.has(MANIFEST):
                self.write(MANIFEST, manifest)
            if not self.has(SPEC):
                self.folder.write(SPEC, specfile.dump(spec))
            yield

    def write(self, name: str, record: object) -> None:
        content = TypeAdapter(type(record)).dump_python(record, mode="json", by_alias=True)
        text = json.dumps({"format": FORMAT} | content, indent=1, allow_nan=False)
        self.folder.write(name, text + "\n")

    def read(self, name: str, kind: type[T]) -> T | None:
        """A stage's record, or None when the stage has not written one."""
        if (stored := self.folder.read(name)) is None:
            return None
        try:
            content = json.loads(stored)
            if (version := content["format"]) == FORMAT:
                return TypeAdapter(kind).validate_python(content)
        except (ValueError, KeyError, TypeError, ValidationError):
            raise InputError(
                f"{self}/{name} is damaged. Remove it and run the job again, or choose another "
                "--out."
            ) from None
        raise InputError(f"{self}/{name} has run format {version}, not {FORMAT}. Upgrade adaptlam.")

    def result(self) -> Result:
        if (result := self.read(RESULT, Result)) is not None:
            return result
        if self.has(MANIFEST):
            raise InputError(f"The run in {self} is unfinished. Repeat its command to resume.")
        raise InputError(f"{self} is not a run directory. Name the --out of train or tune.")


def policy_file(name: str, seed: int) -> str:
    return f"{POLICIES}/{name}-seed-{seed}.safetensors"
