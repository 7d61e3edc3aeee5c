"""Giving a target and its sources the same columns, units and period."""

from collections.abc import Sequence
from dataclasses import replace

from adaptlam.data import actuators, agreement, names
from adaptlam.data.names import Names
from adaptlam.data.pair import Pair
from adaptlam.data.roles import key_of
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings

KINDS = ("observation", "action")
_SIDES = ("the target", "the source")


def matched_sources(
    target: Transitions,
    sources: Sequence[Transitions],
    settings: ReadSettings,
    env_names: Names | None = None,
) -> list[Pair]:
    """`matched` for each source, with all of them in one order. An error names its source."""
    target = with_stated_actions(target, sources, settings)
    if len(sources) == 1:
        return [matched(target, sources[0], env_names, settings)]
    # Where the target does not name its columns or its period, the sources must still agree.
    named = next((data for data in (target, *sources) if data.observation_names), target)
    timed = next((data for data in (target, *sources) if data.period), target)
    pairs = []
    for source in sources:
        try:
            if named is not target:
                source = conformed(named, source, (named.name, "it"))
            if timed is not target:
                source = agreement.at_period_of(timed, source, (timed.name, "it"))
            pairs.append(matched(target, source, env_names, settings))
        except InputError as error:
            against = "the target" if named is target else f"the target and {named.name}"
            raise InputError(f"The source {source.name} does not fit {against}. {error}") from None
    return pairs


def with_stated_actions(
    target: Transitions, sources: Sequence[Transitions], settings: ReadSettings
) -> Transitions:
    """The target within `action_bounds`. Refuses a role or a name that no dataset has."""
    readings = [data.interpretation for data in (target, *sources) if data.interpretation]
    for role in (r for r in settings.columns if not any(r in own.stated for own in readings)):
        lacks = [own.absent[role] for own in readings if role in own.absent]
        # Arrays that are loaded alone may be one dataset of several.
        if any(lacks) or (lacks and sources):
            where = "No dataset has what --columns names" if sources else target.name
            raise InputError(f"{where}: {max(lacks, key=len) or f'there is no array for {role}.'}")
    known = {name for data in (target, *sources) for name in actuators.known_as(data)}
    for name in settings.action_scale.keys() - known - {"", "target", "source"}:
        raise InputError(f"--action-scale names '{name}'. Name target, source, or a source's file.")
    return within_stated_bounds(target, settings)


def within_stated_bounds(target: Transitions, settings: ReadSettings) -> Transitions:
    if (bounds := actuators.stated_bounds(target, settings)) is None:
        return target
    return actuators.bounded(actuators.rescaled(target, bounds, settings, "target"), bounds)


def matched(
    target: Transitions,
    source: Transitions,
    env_names: Names | None = None,
    settings: ReadSettings | None = None,
) -> Pair:
    """The order is the environment's where it has the same names, and otherwise the target's.

    `env_names` are those of its observations, and None means that there is no environment.
    """
    notes = []
    for kind in KINDS:
        source = _in_order_of(target, source, kind, _SIDES)
        ours, theirs = (getattr(data, f"{kind}_names") for data in (target, source))
        sides, wanted = {"the target": ours, "the source": theirs}, ours or theirs
        if env_names is not None:
            sides["the environment"] = outer = env_names if kind == "observation" else ()
            wanted = outer if names.order(wanted, outer) else wanted
        target, source = (_named_in_order(data, kind, wanted) for data in (target, source))
        unmatched = [who for who, own in sides.items() if not names.order(own, wanted)]
        spoken = [own for own in (wanted, theirs) if len(own) > 1 and not names.are_numbers(own)]
        if unmatched and spoken:
            notes.append(
                f"The {kind} columns of {' and '.join(unmatched)} could not be matched by name, "
                f"so they were matched by place. Check that the order is {names.listed(spoken[0])}."
            )
    # What follows needs the shapes that a pair checks.
    Pair(target, source)
    bounds = target.action_bounds if settings and settings.action_bounds else None
    if settings and bounds is not None:
        scaled = actuators.rescaled(source, bounds, settings, "source")
        source = source if scaled is source else replace(scaled, action_titles=target.action_titles)
    source = _converted(target, source, _SIDES)
    if bounds is not None:
        source = actuators.bounded(source, bounds)
    for kind in KINDS if bounds is None else KINDS[:1]:
        notes += agreement.scale_warnings(target, source, kind)
    return Pair(replace(target, warnings=(*target.warnings, *notes)), source)


def conformed(ours: Transitions, theirs: Transitions, sides: agreement.Sides) -> Transitions:
    """`theirs`, with the order, units and period of `ours`."""
    for kind in KINDS:
        theirs = _in_order_of(ours, theirs, kind, sides)
    shapes = [(data.observation_shape, data.actions.shape[1:]) for data in (ours, theirs)]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"Observations and actions have the shapes {shapes[0]} in {sides[0]} but {shapes[1]} "
            f"in {sides[1]}. Record the same ones in both."
        )
    return _converted(ours, theirs, sides)


def _converted(ours: Transitions, theirs: Transitions, sides: agreement.Sides) -> Transitions:
    for kind in KINDS:
        theirs = agreement.in_units_of(ours, theirs, kind, sides)
    return agreement.at_period_of(ours, theirs, sides)


def _in_order_of(
    one: Transitions, other: Transitions, kind: str, sides: agreement.Sides
) -> Transitions:
    ours, theirs = (getattr(data, f"{kind}_names") for data in (one, other))
    wanted, titles = (tuple(map(key_of, getattr(data, f"{kind}_titles"))) for data in (one, other))
    # LeRobot names its joints in the titles alone.
    if titles != wanted and (places := names.order(titles, wanted)):
        return _taken(other, kind, places, ours if theirs else ())
    if _are_joints(wanted, ours) and _are_joints(titles, theirs) and titles != wanted:
        note = (
            f"Its {kind}s {names.listed(titles)} were taken, in order, as {names.listed(wanted)}."
        )
        return replace(other, warnings=(*other.warnings, note))

    def only_in(own: Names, rest: Names) -> str:
        known = set(map(names.plain, rest))
        return names.listed([name for name in own if names.plain(name) not in known]) or "none"

    comparable = ours and theirs and names.are_numbers(ours) == names.are_numbers(theirs)
    # A lone column has nothing to be confused with.
    if comparable and names.order(ours, theirs) is None and (len(ours), len(theirs)) != (1, 1):
        raise InputError(
            f"The {kind} columns differ. Only {sides[0]} has: {only_in(ours, theirs)}. Only "
            f"{sides[1]} has: {only_in(theirs, ours)}. Name them alike, or use --columns."
        )
    return _named_in_order(other, kind, ours)


def _are_joints(titles: Names, own: Names) -> bool:
    """Whether the titles say more than the names."""
    return len(titles) > 1 and not (own and titles[0].endswith(names.plain(own[0])))


def _named_in_order(data: Transitions, kind: str, wanted: Names) -> Transitions:
    places = names.order(getattr(data, f"{kind}_names"), wanted)
    return data if not places or places == sorted(places) else _taken(data, kind, places, wanted)


def _taken(data: Transitions, kind: str, places: list[int], wanted: Names) -> Transitions:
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
