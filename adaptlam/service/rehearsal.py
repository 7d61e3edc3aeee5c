"""Preparing a job when it is submitted, so that whatever it would refuse is refused at once."""

from adaptlam.service import forks, orders
from adaptlam.service.admission import is_stock, simulators
from adaptlam.service.layout import Order, StoragePaths, stored_names
from adaptlam.settings.spec import Spec

# Past these the submitter would wait too long. Every job checks its data when it starts.
MAX_BYTES = 64 * 2**20
MAX_SECONDS = 20
SIMULATED_ROWS = 200
SMALL_TRANSITIONS = 100_000


def check(storage: StoragePaths, order: Order, spec: Spec, on_cluster: bool) -> bool:
    """Says whether the job's data is known to be small."""
    size = sum(storage.dataset(name).bytes for name in stored_names(spec))
    # An operator's own environment may be installed on the cluster alone.
    elsewhere = on_cluster and not all(map(is_stock, filter(None, [spec.env, *simulators(spec)])))
    if size > MAX_BYTES or elsewhere:
        return False
    # A small file can unpack to more than the memory.
    small = forks.value_of(MAX_SECONDS, _prepare, storage.root.location, order, on_cluster)
    return bool(small) and not simulators(spec)


def _prepare(location: str, order: Order, on_cluster: bool) -> bool:
    # With an address, the checks leave GPUs and memory to the cluster.
    tunes_there = on_cluster and order.command == "tune"
    inputs = orders.checked(
        StoragePaths(location), order, "auto" if tunes_there else None, SIMULATED_ROWS
    )
    pair = inputs.pair
    small = len(pair.target) + len(pair.source) <= SMALL_TRANSITIONS
    return small and pair.layout.observation_kind != "image"
