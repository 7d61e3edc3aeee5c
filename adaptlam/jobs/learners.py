"""Which learners `--algo auto` stands for, given the data and the other settings."""

from collections.abc import Sequence

from adaptlam.data.pair import Layout
from adaptlam.settings.candidate import AUTO, PLAIN
from adaptlam.settings.groups import DIRECT
from adaptlam.settings.spec import Spec
from adaptlam.training.policies.policy import draws_by_rule


def open_learners(spec: Spec, layout: Layout) -> tuple[str, ...]:
    """The simplest first. A setting that only some learners take leaves the others out."""
    if spec.algo != AUTO:
        return (spec.algo,)
    smooth = layout.observation_kind == "vector" and not layout.discrete
    if spec.max_change:
        return ("bc", "model") if smooth else ("bc",)
    # IQL takes a quarter of continuous CQL's time. With discrete actions CQL is the quicker.
    # But drawing needs an actor: the softmax of CQL's values is close to random play.
    drawn = draws_by_rule(spec.act, layout)
    wants_iql = spec.tunes("iql") or spec.weighs_actor or drawn or not layout.discrete
    value = "iql" if wants_iql and not spec.tunes("cql") else "cql"
    by_values = spec.lam == "adaptive" or spec.compare_adaptive or not spec.is_default("form")
    tuned = spec.tunes("cql") or spec.tunes("iql") or spec.weighs_actor
    if by_values or tuned or spec.method not in ((AUTO,), (PLAIN,)):
        return (value,)
    # The model learner corrects its model of the source.
    return ("bc", value, "model") if smooth and spec.method == (AUTO,) else ("bc", value)


def main_learner(learners: Sequence[str], layout: Layout) -> str:
    """For a job that takes only one. Value learners make little use of memory."""
    others = [algo for algo in learners if algo not in DIRECT]
    suits_model = "model" in learners and layout.memory
    return others[0] if others and not suits_model else learners[-1]


def leaves_room_to_try(spec: Spec) -> bool:
    """Whether the user has left the mix and the way to choose to `train`."""
    return spec.lam == AUTO and not (spec.shares or spec.score_by or spec.max_episodes)
