"""One quiet run of Ray Tune, which reports each round to the caller as it comes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from ray import tune

from tuners.cluster import Resources
from tuners.environ import environ
from tuners.objective import ObjectiveFactory
from tuners.trainable import Round, Trial

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Tune would swallow Ctrl-C and return as though the search had finished.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The history is the record; Tune's own snapshots are never restored.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "RAY_AIR_NEW_OUTPUT": "0",
}
_DIED = "its worker died, perhaps for lack of memory"


class Listener(Protocol):
    def hear(self, trial: str, config: dict[str, Any], round_: Round) -> bool:
        """Take in a trial's round, and say whether the trial goes on."""

    def has_given_up(self) -> bool: ...


def run(
    factory: ObjectiveFactory,
    resources: Resources,
    listener: Listener,
    storage: str,
    space: dict[str, Any] | None = None,
    **tuning: Any,
) -> None:
    """`tuning` goes to Tune's `TuneConfig`, and `storage` is the folder for checkpoints."""
    trainable = tune.with_resources(
        tune.with_parameters(Trial, factory=factory), {"cpu": resources.cpus, "gpu": resources.gpus}
    )
    relay = _Relay(listener)
    with environ(_TUNE_SETTINGS), _silenced():
        tune.Tuner(
            trainable,
            param_space=space,
            tune_config=tune.TuneConfig(reuse_actors=True, **tuning),
            run_config=tune.RunConfig(
                storage_path=storage,
                verbose=0,
                stop=relay,
                callbacks=[relay],
                # With two or fewer, Tune can delete a checkpoint that another trial is to copy.
                checkpoint_config=tune.CheckpointConfig(num_to_keep=4, checkpoint_at_end=False),
            ),
        ).fit()


class LocalOnly:
    """Tune pickles and copies its configuration, but the caller's objects must stay its own."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def __deepcopy__(self, memo: object) -> "LocalOnly":
        return self


class _Relay(LocalOnly, tune.Stopper, tune.Callback):
    """A stopper, since only that sees every result before Tune decides what follows."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        goes_on = self._listener.hear(trial_id, result["config"], result["round"])
        # Tune keeps each trial's last result, and payloads can be large.
        result["round"].outcomes = []
        return not goes_on

    def stop_all(self) -> bool:
        return self._listener.has_given_up()

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._listener.hear(trial.trial_id, trial.config, Round([], trial.trial_id, _DIED))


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
