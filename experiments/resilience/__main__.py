"""python -m experiments.resilience [CHECK]...  A check that does not hold raises."""

import json
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

CHECKS = (
    "nodes",
    "signals",
    "restarts",
    "removal",
    "disk",
    "bucket",
    "load",
    "submissions",
    "schema",
    "deploy",
)
RESULTS = Path(__file__).parent.parent / "results" / "resilience.json"

for name in sys.argv[1:] or CHECKS:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        found = import_module(f"{__package__}.{name}").check(Path(folder))
    print(name, json.dumps(found), f"{time.monotonic() - started:.0f} s", flush=True)
    stored = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.write_text(json.dumps(stored | {name: found}, indent=1, sort_keys=True) + "\n")
