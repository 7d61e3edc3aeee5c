"""Reading a job's datasets when it is submitted, so that a fault is told at once."""

from collections.abc import Sequence

from adaptlam.data.io import Reading, load_as
from adaptlam.data.matching import matched_sources
from adaptlam.data.pair import Pair
from adaptlam.data.plant import as_stated
from adaptlam.errors import InputError, StorageError
from adaptlam.service.forks import Call
from adaptlam.service.layout import StoragePaths, dataset_names, stored_names
from adaptlam.settings.plant import is_simulator
from adaptlam.settings.spec import Spec

# Past these the submitter would wait too long. Every job checks its data when it starts.
MAX_BYTES = 64 * 2**20
MAX_SECONDS = 20
SMALL_TRANSITIONS = 100_000


def check(storage: StoragePaths, spec: Spec, file_names: Sequence[str]) -> bool:
    """Refuse data that the job would refuse. Says whether it is known to be small."""
    if sum(storage.dataset(name).bytes for name in stored_names(spec)) > MAX_BYTES:
        return False
    # A small file can unpack to more than the memory.
    call = Call(_read, storage.root.location, spec, dataset_names(spec, file_names))
    call.has_ended(MAX_SECONDS)
    call.kill()
    if isinstance(call.value, Exception):
        raise call.value
    return bool(call.value)


def _read(location: str, spec: Spec, names: list[str]) -> bool | Exception:
    cuts = [(spec.target_size, spec.target_levels)]
    cuts += [(spec.source_size, spec.source_levels)] * len(spec.source)
    ways = [Reading(spec, *cut, spec.seed) for cut in cuts]
    try:
        with StoragePaths(location).fetched(spec) as files:
            # A simulator runs only in the job.
            target, *sources = (
                load_as(name, file, way, by_role=True)
                for name, file, way in zip(names, files, ways, strict=True)
                if not is_simulator(file)
            )
        pairs = matched_sources(target, sources, spec) if sources else [Pair(target, target)]
        layout = pairs[0].layout
        as_stated(layout, [pairs[0].target, *(pair.source for pair in pairs)], spec.columns, spec)
    except (InputError, StorageError) as error:
        return error
    small = sum(map(len, (target, *sources))) <= SMALL_TRANSITIONS
    return small and layout.observation_kind != "image" and len(sources) == len(spec.source)
