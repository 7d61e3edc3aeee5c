"""Running trials on Ray Tune, quietly, with each round reported to the caller as it comes."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import ray
from ray import tune
from ray.tune.search import ConcurrencyLimiter, Searcher

from tuners.checkpoints import Pacer
from tuners.errors import SearchError
from tuners.nodes import Resources, environ, slots
from tuners.objective import ObjectiveFactory
from tuners.search import Search
from tuners.trainable import RoundReport, Trainable

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Tune would swallow Ctrl-C and return as though the search had finished.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The history is the record; Tune's own snapshots are never restored.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "RAY_AIR_NEW_OUTPUT": "0",
    # An environment may open a file by a relative path. Tune hands this on to its workers.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
_DIED = "its worker died, perhaps for lack of memory"


class Storage(NamedTuple):
    """A folder for checkpoints, on a pyarrow file system or else the local one."""

    path: str
    files: Any = None


class Listener(Protocol):
    def on_round(self, trial: str, config: dict[str, Any], round_: RoundReport) -> bool:
        """Take in a trial's round or a part of one, and say whether the trial goes on."""

    def has_given_up(self) -> bool: ...


def on_ray(factory: ObjectiveFactory, search: Search, resources: Resources) -> None:
    """Run the search's trials on the connected Ray."""
    at_once = search.start(slots(resources))
    # A trial can be lost after Tune has been told that there are no more.
    while search.has_work():
        searcher = _Searcher(search)
        limited = ConcurrencyLimiter(searcher, at_once)
        with tempfile.TemporaryDirectory() as scratch:
            storage = Storage(scratch)
            run(factory, resources, searcher, storage, search_alg=limited, num_samples=-1)
        if not searcher.has_results:
            break
    if search.running or search.has_work():
        raise SearchError("Ray Tune stopped before the search had finished.")


def run(
    factory: ObjectiveFactory,
    resources: Resources,
    listener: Listener,
    storage: Storage,
    space: dict[str, Any] | None = None,
    members: dict[str, Any] | None = None,
    **tuning: Any,
) -> None:
    """`members` goes to `Trainable.setup`, and `tuning` to Tune's `TuneConfig`.

    What the listener raises is raised here.
    """
    trainable = tune.with_resources(
        tune.with_parameters(Trainable, factory=factory, pacer=Pacer(), **members or {}),
        {"cpu": resources.cpus, "gpu": resources.gpus},
    )
    callback = _Callback(listener)
    try:
        with environ(_TUNE_SETTINGS), _silenced():
            tune.Tuner(
                trainable,
                param_space=space,
                tune_config=tune.TuneConfig(reuse_actors=True, **tuning),
                run_config=tune.RunConfig(
                    storage_path=storage.path,
                    storage_filesystem=storage.files,
                    verbose=0,
                    stop=callback,
                    callbacks=[callback],
                    # With two or fewer, Tune can delete a checkpoint that another trial is to copy.
                    checkpoint_config=tune.CheckpointConfig(num_to_keep=4, checkpoint_at_end=False),
                ),
            ).fit()
    except EOFError:
        # The run has ended, and Tune cannot read back a trial's error from a full disk.
        pass
    except (tune.TuneError, OSError, RuntimeError) as error:
        raise callback.raised or SearchError(f"Ray Tune failed: {_last_line(error)}.") from None
    if callback.raised:
        raise callback.raised


def _last_line(error: object) -> str:
    return str(error).strip().rpartition("\n")[2].rstrip(".")


class LocalOnly:
    """Tune pickles and copies its configuration, but the caller's objects must stay its own."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def __deepcopy__(self, memo: object) -> "LocalOnly":
        return self


class _Searcher(LocalOnly, Searcher):
    """Hands the search's trials to Tune, and their rounds back."""

    def __init__(self, search: Search) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self._search, self.has_results = search, False

    def suggest(self, trial_id: str) -> Any:
        if (trial := self._search.suggest()) is None:
            return Searcher.FINISHED
        # By reference, since Tune copies a config into every result.
        state = self._search.state_for(trial)
        return {"trial": trial, "state": ray.put(state) if state else None}

    def on_round(self, trial: str, config: dict[str, Any], round_: RoundReport) -> bool:
        self.has_results = True
        if round_.error:
            end = self._search.lose if round_.lost else self._search.fail
            end(config["trial"], round_.error)
            return False
        search, own = self._search, config["trial"]
        goes_on = not round_.outcomes or search.record(own, round_.outcomes, round_.node)
        if goes_on and round_.keep:
            search.keep(own, round_.state)
        return goes_on

    def has_given_up(self) -> bool:
        return False

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The search has told the strategy already."""

    def save(self, checkpoint_path: str) -> None:
        """The history is all the state there is."""


class _Callback(LocalOnly, tune.Stopper, tune.Callback):
    """A stopper, since only that sees every result before Tune decides what follows."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self.raised: Exception | None = None

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        round_ = result["round"]
        goes_on = self._tell(trial_id, result["config"], round_)
        # Tune keeps each trial's last result, and these can be large.
        round_.outcomes, round_.state = [], {}
        return not goes_on

    def stop_all(self) -> bool:
        return self.raised is not None or self._listener.has_given_up()

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        round_ = RoundReport([], trial.trial_id, _DIED, lost=True)
        with suppress(OSError, TypeError):
            # The worker lives, but could not store its checkpoint.
            if (reason := _last_line(Path(trial.error_file).read_text())).startswith("OSError"):
                round_ = RoundReport([], trial.trial_id, reason)
        self._tell(trial.trial_id, trial.config, round_)

    def _tell(self, trial: str, config: dict[str, Any], round_: RoundReport) -> bool:
        try:
            return not self.raised and self._listener.on_round(trial, config, round_)
        except Exception as error:
            # Raised inside Tune, it would leave the trials' workers running.
            self.raised = error
            return False


@contextmanager
def _silenced() -> Iterator[None]:
    """Failures reach the user through the history, not as tracebacks in Tune's log."""
    logger = logging.getLogger("ray.tune")
    before = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(before)
