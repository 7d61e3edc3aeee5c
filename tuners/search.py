"""Running a strategy's trials on Ray Tune."""

import tempfile
from typing import Any

from ray.tune.search import ConcurrencyLimiter, Searcher

from tuners import runner
from tuners.errors import SearchError
from tuners.ledger import Ledger
from tuners.nodes import Resources, slots
from tuners.objective import ObjectiveFactory
from tuners.trainable import Round


def on_ray(factory: ObjectiveFactory, ledger: Ledger, resources: Resources) -> None:
    """Run the ledger's trials on the connected Ray."""
    at_once = ledger.start(slots(resources))
    # A trial can be lost after Tune has been told that there are no more.
    while ledger.has_work():
        clerk = _Clerk(ledger)
        limited = ConcurrencyLimiter(clerk, at_once)
        with tempfile.TemporaryDirectory() as scratch:
            storage = runner.Storage(scratch)
            runner.run(factory, resources, clerk, storage, search_alg=limited, num_samples=-1)
        if not clerk.heard:
            break
    if ledger.running or ledger.has_work():
        raise SearchError("Ray Tune stopped before the search had finished.")


class _Clerk(runner.LocalOnly, Searcher):
    """Hands the ledger's trials to Tune, and their rounds back."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self._ledger, self.heard = ledger, False

    def suggest(self, trial_id: str) -> Any:
        return self._ledger.suggest() or Searcher.FINISHED

    def hear(self, trial: str, config: dict[str, Any], round_: Round) -> bool:
        self.heard = True
        if round_.error:
            (self._ledger.lose if round_.lost else self._ledger.fail)(config, round_.error)
            return False
        return self._ledger.record(config, round_.outcomes)

    def has_given_up(self) -> bool:
        return False

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The ledger has told the strategy already."""

    def save(self, checkpoint_path: str) -> None:
        """The history is all the state there is."""
