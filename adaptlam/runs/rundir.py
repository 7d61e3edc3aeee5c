"""The run directory: its files, and the rule that a run is resumed but never overwritten."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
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
from adaptlam.settings.candidate import AUTO
from adaptlam.settings.spec import Spec
from tuners.history import History

MANIFEST = "run.json"
# Nothing else says which data a run had, so this is what a damaged manifest is restored from.
_MANIFEST_COPY = ".run.json"
SPEC = "spec.yaml"
PREDICTION = "prediction.json"
# Only checkpoints have this name.
PILOT = "pilot"
DECISION = "decision.json"
SEARCH = "search.json"
TRAINING = "training.json"
FINAL = "final.json"
ASSESSMENT = "assessment.json"
HISTORY = "history.json"
STUDY = "study.db"
RESULT = "result.json"
REPORT = "report.html"
POLICY = "policy.safetensors"
CHECKPOINTS = "checkpoints"
DYNAMICS = "dynamics"
POLICIES = "policies"
TENSORBOARD = "tensorboard"


class DamagedError(InputError):
    """A record that is there cannot be read."""


class RunDir:
    def __init__(self, location: str | Path) -> None:
        self.folder = open_folder(location)

    def __str__(self) -> str:
        return str(self.folder)

    def has(self, name: str) -> bool:
        return self.folder.size(name) is not None

    def check(self, manifest: Manifest) -> None:
        """Refuse a directory that holds anything but this same run."""
        if (stored := self.manifest()) is None:
            self.check_unused()
        elif changes := stored.differences(manifest):
            raise InputError(
                f"{self} holds another run, which will not be overwritten: "
                f"{'; '.join(changes)}. Choose another --out."
            )

    def check_unused(self) -> None:
        if self._is_used():
            raise InputError(f"{self} is not empty and is not this run. Choose another --out.")

    def _is_used(self) -> bool:
        return any(not name.startswith(".") for name in self.folder.names())

    def manifest(self) -> Manifest | None:
        """From run.json, or from its copy if that is damaged or gone."""
        # Deleting all that is visible in a directory leaves the copy of a run that is no more.
        for name in (MANIFEST, _MANIFEST_COPY) if self._is_used() else ():
            with suppress(DamagedError):
                if found := self.read(name, Manifest):
                    return found
        if self.has(MANIFEST):
            raise InputError(
                f"{self}/{MANIFEST} is damaged, so this run cannot be told from another. Choose "
                f"another --out, or delete the whole directory {self} and repeat the command."
            )
        return None

    def mend(self, spec: Spec) -> None:
        """Write run.json and spec.yaml again if they are damaged. `spec` is this run's."""
        stored = self.manifest()
        assert stored
        try:
            whole = self.read(MANIFEST, Manifest) is not None
        except DamagedError:
            whole = False
        if not whole:
            self.write(MANIFEST, stored)
        if not self._has_whole_spec(stored.settings.keys() - stored.implied):
            self.folder.write(SPEC, specfile.dump(spec))

    def _has_whole_spec(self, names: set[str]) -> bool:
        """YAML that is cut off is often still valid."""
        with suppress(InputError), self.folder.fetched(SPEC) as file:
            return names <= specfile.read_mapping(file).keys() and file.read_bytes()[-1:] == b"\n"
        return False

    def has_whole_study(self) -> bool:
        with suppress(sqlite3.Error), closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(self.folder.read(STUDY) or b"not a database")
            return database.execute("PRAGMA quick_check").fetchone() == ("ok",)
        return False

    @contextmanager
    def claim(self, manifest: Manifest, spec: Spec) -> Iterator[None]:
        """Start or resume the run, as its only writer."""
        self.check(manifest)
        with self.folder.locked():
            self.check(manifest)
            if self.manifest() is None:
                self.write(_MANIFEST_COPY, manifest)
                self.write(MANIFEST, manifest)
            self.mend(spec)
            yield

    def with_implied(self, options: dict[str, Any]) -> dict[str, Any]:
        """`options`, with the stored run's value for each implied setting that they leave open."""
        if (stored := self.manifest()) is None:
            return options
        left_open = (n for n in stored.implied if options.get(n) in (None, AUTO, [AUTO], (AUTO,)))
        return options | {name: stored.settings[name] for name in left_open}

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
            raise DamagedError(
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


def for_learner(record: str, algo: str) -> str:
    """The name of one learner's record, in a job that tries several."""
    return record.replace(".json", f"-{algo}.json")


def policy_file(name: str, seed: int) -> str:
    return f"{POLICIES}/{name}-seed-{seed}.safetensors"
