"""What the service keeps in its storage, which the cluster's head must reach too."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pydantic import BaseModel, JsonValue

from adaptlam.data import short_names
from adaptlam.errors import InputError
from adaptlam.runs.rundir import RunDir
from adaptlam.runs.storage import open_folder
from adaptlam.runs.storage.directory import Directory
from adaptlam.service.wire import Command, Dataset
from adaptlam.settings.plant import is_simulator
from adaptlam.settings.spec import Spec

# In a job's folder, from the service to the job...
ORDER, HISTORY = "order.json", "history.json"
# ...and back.
PROGRESS, LOG, ENTRY = "progress.json", "log.txt", "entry.json"
STORAGE_VARIABLE = "ADAPTLAM_JOB_STORAGE"
# A job's exit status when trying again would not help, and when another writer has its run.
FAILED, BUSY = 3, 4
ERROR = "Error: "
NO_DATASET = "There is no {}. Upload a dataset, and give the name it gets."
_PART = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"


class Order(BaseModel):
    options: dict[str, JsonValue]
    file_names: list[str] = []
    command: Command = "tune"
    policy_of: str | None = None
    """The job whose policy is to be assessed."""
    tried: str | None = None


class Stage(BaseModel):
    title: str | None = None
    share: float | None = None


def dataset_names(spec: Spec, file_names: Sequence[str]) -> list[str]:
    """What messages call the target and then each source, as the storage knows only hashes."""
    target, *sources = file_names or [""] * (1 + len(spec.source))
    unnamed = ["source"] if sources == [""] else short_names.source_names(sources)
    return [target or "target", *(spec.source_names or unnamed)]


def stored_names(spec: Spec) -> list[str]:
    """Of the job's datasets that are files."""
    return [
        *filter(None, short_names.as_list(spec.target)),
        *(name for name in spec.source if not is_simulator(name)),
    ]


class StoragePaths:
    def __init__(self, location: str) -> None:
        self.root = open_folder(location)
        self.data = self.root.child("data")

    def job(self, job_id: str) -> RunDir:
        """Versioned records, as in a run directory."""
        return RunDir(self.root.child(f"jobs/{job_id}").location)

    def run(self, job_id: str) -> RunDir:
        return RunDir(self.root.child(f"runs/{job_id}").location)

    def used(self) -> int:
        return sum(self.root.child(name).used() for name in ("data", "runs", "jobs"))

    def dataset(self, name: str) -> Dataset:
        """A plain file within the data folder. All else is refused alike, so nothing is learned."""
        plain = re.fullmatch(f"{_PART}(/{_PART}){{0,7}}", name) is not None
        if plain and isinstance(self.data, Directory):
            inside = Path(self.data.location, name)
            plain = inside.resolve() == inside
        if not plain or (size := self.data.size(name)) is None:
            raise InputError(
                f"There is no dataset {name[:100]!r}. Upload it and give the name it gets, or name "
                "a file in the service's data folder, without links or '..'."
            )
        return Dataset(name=name, bytes=size)

    @contextmanager
    def fetched(self, spec: Spec) -> Iterator[tuple[Path | list[Path], list[Path | str]]]:
        """A job's target and its sources, as local files. A simulator stays its name."""
        with ExitStack() as stack:
            # Checked again, since the folder may have changed while the job was queued.
            names = [self.dataset(name).name for name in stored_names(spec)]
            files = {name: stack.enter_context(self.data.fetched(name)) for name in names}
            if not spec.target:
                raise InputError(NO_DATASET.format("target"))
            parts = [files[name] for name in short_names.as_list(spec.target)]
            yield parts if parts[1:] else parts[0], [files.get(name, name) for name in spec.source]
