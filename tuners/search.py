"""Running a strategy's trials on Ray Tune."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ray import tune
from ray.tune.search import ConcurrencyLimiter, Searcher

from tuners.cluster import Resources, slots
from tuners.environ import environ
from tuners.errors import SearchError
from tuners.ledger import Ledger
from tuners.objective import ObjectiveFactory
from tuners.trainable import Trial

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Tune would swallow Ctrl-C and return as though the search had finished.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The history is the record; Tune's own snapshots are never restored.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "RAY_AIR_NEW_OUTPUT": "0",
}


def on_ray(factory: ObjectiveFactory, ledger: Ledger, resources: Resources) -> None:
    """Run the ledger's trials on the connected Ray."""
    at_once = ledger.start(slots(resources))
    trainable = tune.with_resources(
        tune.with_parameters(Trial, factory=factory), {"cpu": resources.cpus, "gpu": resources.gpus}
    )
    if ledger.has_work():
        with tempfile.TemporaryDirectory() as storage, environ(_TUNE_SETTINGS), _silenced():
            tune.Tuner(
                trainable,
                tune_config=tune.TuneConfig(
                    search_alg=ConcurrencyLimiter(_Suggester(ledger.suggest), at_once),
                    num_samples=-1,
                    reuse_actors=True,
                ),
                run_config=tune.RunConfig(
                    storage_path=storage,
                    verbose=0,
                    callbacks=[_Recorder(ledger)],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()
    if ledger.running or ledger.has_work():
        raise SearchError("Ray Tune stopped before the search had finished.")


class _LocalOnly:
    """Tune pickles and copies its configuration, but the ledger must stay the one object."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def __deepcopy__(self, memo: object) -> "_LocalOnly":
        return self


class _Suggester(_LocalOnly, Searcher):
    def __init__(self, suggest: Callable[[], dict[str, Any] | None]) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self._suggest = suggest

    def suggest(self, trial_id: str) -> Any:
        return self._suggest() or Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The recorder has told the strategy already."""

    def save(self, checkpoint_path: str) -> None:
        """The history is all the state there is."""


class _Recorder(_LocalOnly, tune.Callback):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        carrier = result["round"]
        if carrier.error:
            self._ledger.fail(trial.config, carrier.error)
            return
        # Tune keeps each trial's last result, and payloads can be large.
        outcomes, carrier.outcomes = carrier.outcomes, []
        self._ledger.record(trial.config, result["training_iteration"], outcomes)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._ledger.fail(trial.config, "its worker died, perhaps for lack of memory")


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
