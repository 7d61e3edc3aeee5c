"""Running a strategy's trials on Ray Tune."""

import tempfile
from typing import Any

import ray
from ray.tune.search import ConcurrencyLimiter, Searcher

from tuners import runner
from tuners.errors import SearchError
from tuners.nodes import Resources, slots
from tuners.objective import ObjectiveFactory
from tuners.search import Search
from tuners.trainable import RoundReport


def on_ray(factory: ObjectiveFactory, search: Search, resources: Resources) -> None:
    """Run the search's trials on the connected Ray."""
    at_once = search.start(slots(resources))
    # A trial can be lost after Tune has been told that there are no more.
    while search.has_work():
        searcher = _Searcher(search)
        limited = ConcurrencyLimiter(searcher, at_once)
        with tempfile.TemporaryDirectory() as scratch:
            storage = runner.Storage(scratch)
            runner.run(factory, resources, searcher, storage, search_alg=limited, num_samples=-1)
        if not searcher.has_results:
            break
    if search.running or search.has_work():
        raise SearchError("Ray Tune stopped before the search had finished.")


class _Searcher(runner.LocalOnly, Searcher):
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
