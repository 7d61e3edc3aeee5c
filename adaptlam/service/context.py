"""What the routes share."""

import threading
from dataclasses import dataclass, field
from pathlib import Path

from anyio import CapacityLimiter

from adaptlam.service.admission import Rules
from adaptlam.service.layout import StoragePaths
from adaptlam.service.records import Records


@dataclass(frozen=True)
class Context:
    records: Records
    storage: StoragePaths
    rules: Rules
    scratch: Path
    on_cluster: bool = False
    forking: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    """For requests that read datasets or export a policy, each of which takes a process."""
    files: threading.Lock = field(default_factory=threading.Lock)
    """Held to add a job and to remove one, so that no job gets a file that is on its way out."""
