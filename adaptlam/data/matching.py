"""Putting the columns of a target and a source in one order."""

from collections.abc import Sequence
from dataclasses import replace

from adaptlam.data import names
from adaptlam.data.names import Names
from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings


def matched(target: Transitions, source: Transitions, env_names: Names | None = None) -> Pair:
    """The order is the environment's where it has the same names, and otherwise the target's.

    `env_names` are those of its observations, and None means that there is no environment.
    """
    for kind in ("observation", "action"):
        ours, theirs = (getattr(data, f"{kind}_names") for data in (target, source))
        if ours and theirs and names.are_numbers(ours) == names.are_numbers(theirs):
            _check_same(kind, ours, theirs)
        sides, wanted = {"the target": ours, "the source": theirs}, ours or theirs
        if env_names is not None:
            sides["the environment"] = outer = env_names if kind == "observation" else ()
            wanted = outer if names.order(wanted, outer) else wanted
        target, source = (_reordered(data, kind, wanted) for data in (target, source))
        unmatched = [who for who, own in sides.items() if not names.order(own, wanted)]
        spoken = [own for own in (wanted, theirs) if len(own) > 1 and not names.are_numbers(own)]
        if unmatched and spoken:
            note = (
                f"The {kind} columns of {' and '.join(unmatched)} could not be matched by name, "
                f"so they were matched by place. Check that the order is {names.listed(spoken[0])}."
            )
            target = replace(target, warnings=(*target.warnings, note))
    return Pair(target, source)


def matched_sources(
    target: Transitions,
    sources: Sequence[Transitions],
    settings: ReadSettings,
    env_names: Names | None = None,
) -> list[Pair]:
    """`matched` for each source, with all of them in one order. An error names its source."""
    if len(sources) == 1:
        return [matched(target, sources[0], env_names)]
    # Where the target names no columns, the sources must still agree among themselves.
    named = next((data for data in (target, *sources) if data.observation_names), target)
    pairs = []
    for source in sources:
        try:
            source = source if named is target else matched(named, source).source
            pairs.append(matched(target, source, env_names))
        except InputError as error:
            against = "the target" if named is target else f"the target and {named.name}"
            raise InputError(f"The source {source.name} does not fit {against}. {error}") from None
    return pairs


def _check_same(kind: str, ours: Names, theirs: Names) -> None:
    def only_in(one: Names, other: Names) -> str:
        known = set(map(names.plain, other))
        return names.listed([name for name in one if names.plain(name) not in known]) or "none"

    # A lone column has nothing to be confused with.
    if names.order(ours, theirs) is None and (len(ours), len(theirs)) != (1, 1):
        raise InputError(
            f"The {kind} columns differ. Only the target has: {only_in(ours, theirs)}. Only the "
            f"source has: {only_in(theirs, ours)}. Name them alike, or choose some with --columns."
        )


def _reordered(data: Transitions, kind: str, wanted: Names) -> Transitions:
    places = names.order(getattr(data, f"{kind}_names"), wanted)
    if not places or places == sorted(places):
        return data
    titles = getattr(data, f"{kind}_titles")
    titles = titles and tuple(titles[place] for place in places)
    if kind == "observation":
        frames = data.frames.take(places, axis=1)
        return replace(data, frames=frames, observation_names=wanted, observation_titles=titles)
    bounds = None if data.action_bounds is None else data.action_bounds.take(places, axis=1)
    actions = data.actions.take(places, axis=1)
    return replace(
        data, actions=actions, action_bounds=bounds, action_names=wanted, action_titles=titles
    )
