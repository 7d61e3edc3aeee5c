"""The run directory: its files, and the rule that a run is resumed but never overwritten."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from adaptlam.errors import InputError
from adaptlam.runs import migrations
from adaptlam.runs.manifest import Manifest
from adaptlam.runs.migrations import R
from adaptlam.runs.results import Result
from adaptlam.runs.storage import open_folder
from adaptlam.runs.trials import TrialLog, Trials
from adaptlam.settings import specfile
from adaptlam.settings.spec import Spec
from tuners.history import History

MANIFEST = "run.json"
SPEC = "spec.yaml"
PREDICTION = "prediction.json"
SEARCH = "search.json"
TRAINING = "training.json"
FINAL = "final.json"
ASSESSMENT = "assessment.json"
HISTORY = "history.json"
STUDY = "study.db"
RESULT = "result.json"
REPORT = "report.html"
POLICY = "policy.safetensors"
DYNAMICS = "dynamics"
POLICIES = "policies"
TENSORBOARD = "tensorboard"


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

    def implied_settings(self) -> dict[str, Any]:
        """What a run that began under an earlier release did, where the defaults have changed."""
        stored = self.read(MANIFEST, Manifest)
        return {name: stored.settings[name] for name in stored.implied} if stored else {}

    def write(self, name: str, record: BaseModel) -> None:
        self.folder.write(name, migrations.dump(record))

    def read(self, name: str, kind: type[R]) -> R | None:
        """A stage's record, or None when the stage has not written one."""
        if (stored := self.folder.read(name)) is None:
            return None
        try:
            return migrations.parse(stored, kind)
        except migrations.NewerFormatError as error:
            raise InputError(f"{self}/{name} has {error}. Upgrade adaptlam.") from None
        except ValueError:
            raise InputError(
                f"{self}/{name} is damaged. Remove it and run the job again, or choose another "
                "--out."
            ) from None

    def write_trials(self, name: str, trials: Trials) -> None:
        self.write(name, TrialLog(rows=trials.rows))

    def read_trials(self, name: str) -> Trials:
        """Those of a stage that have finished."""
        log = self.read(name, TrialLog)
        return History(log.rows if log else [])

    def result(self) -> Result:
        if (result := self.read(RESULT, Result)) is not None:
            return result
        if self.has(MANIFEST):
            raise InputError(f"The run in {self} is unfinished. Repeat its command to resume.")
        raise InputError(f"{self} is not a run directory. Name the --out of train or tune.")


def policy_file(name: str, seed: int) -> str:
    return f"{POLICIES}/{name}-seed-{seed}.safetensors"
