"""How rows become episodes, with values worked by hand. Each case runs as arrays and as a table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from adaptlam import InputError, load
from tests.data.logs import containers, known, structures

NAN = np.nan


@pytest.fixture(params=[dict, pd.DataFrame], ids=["arrays", "table"])
def read(request):
    """Observations count up from 0, and unless given, actions are 0.5 and rewards 1."""

    def read(columns=None, **fields):
        rows = len(next(iter(fields.values())))
        usual = {"obs": np.arange(rows, dtype=float), "action": [0.5] * rows, "reward": [1] * rows}
        return load(request.param(usual | fields), columns=columns)

    return read


def moves(data):
    """As in '0>1 1>2| 5.', where | is a time-out and . a terminal step."""
    seen, following = data.observations[:, 0], data.next_observations[:, 0]
    steps = zip(seen, following, data.terminated, data.truncated, strict=True)
    return " ".join(
        f"{s:g}." if end else f"{s:g}>{n:g}" + "|" * int(cut) for s, n, end, cut in steps
    )


def warns(data, words):
    return any(words in warning for warning in data.warnings)


def hours(*numbers):
    return np.datetime64("2024-02-28T22") + np.array(numbers, "m8[h]").astype("m8[s]")


NEVER = [0] * 6


@pytest.mark.parametrize(
    ("fields", "right"),
    [
        ({"env_id": [0, 1, 0, 1, 0, 1], "terminal": [0, 0, 1, 0, 0, 0]}, "0>2 2. 1>3 3>5|"),
        ({"env_id": ["Cart-v0"] * 6, "terminal": [0, 0, 1, 0, 0, 0]}, "0>1 1>2 2. 3>4 4>5|"),
        ({"is_first": [1, 0, 0, 1, 0, 0]}, "0>1 1>2| 3>4 4>5|"),
        ({"not_done": [1, 1, 0, 1, 1, 0]}, "0>1 1>2 2. 3>4 4>5 5."),
        ({"dones": [0, 0, 1, 0, 0, 1], "timeouts": [0, 0, 1, 0, 0, 0]}, "0>1 1>2| 3>4 4>5 5."),
        ({"dones_float": [0, 0, 1, 0, 0, 1], "masks": [1, 1, 1, 1, 1, 0]}, "0>1 1>2| 3>4 4>5 5."),
        ({"episode": [2**62, 2**62, 2**62, 2**62 + 1, 2**62 + 1, 2**62 + 1]}, "0>1 1>2| 3>4 4>5|"),
        ({"episode": ["1.1"] * 3 + ["1.10"] * 3}, "0>1 1>2| 3>4 4>5|"),
        ({"t": [0, 0.05, 0.1, 60.1, 60.15, 60.2]}, "0>1 1>2| 3>4 4>5|"),
        ({"step": [0, 50, 100, 200, 250, 300]}, "0>1 1>2| 3>4 4>5|"),
        ({"t": [0, 0.9, 2.1, 3, 4.3, 5]}, "0>1 1>2 2>3 3>4 4>5|"),
        ({"step": hours(30, 29, 28, 2, 1, 0)}, "5>4 4>3| 2>1 1>0|"),
        ({"step": hours(1, 2, 0)}, "2>0 0>1|"),
        ({"step": hours(2, 0, 5, 1, 4, 3)}, "1>3 3>0 0>5 5>4 4>2|"),
        ({"step": ["23:59:58", "23:59:59", "0:00:00", "0:00:01"]}, "0>1 1>2 2>3|"),
        ({"timestamp": hours(0, 1, 2, 3, 50, 51), "terminal": NEVER}, "0>1 1>2 2>3| 4>5|"),
        ({"time": [0, 0.1, 0.2, 0.3, 0, 0.1], "terminal": NEVER}, "0>1 1>2 2>3| 4>5|"),
        ({"time": [2, 1, 0, 2, 1, 0], "terminal": [0, 0, 1, 0, 0, 1]}, "0>1 1>2 2. 3>4 4>5 5."),
    ],
    ids=lambda value: "" if isinstance(value, str) else "+".join(value),
)
def test_ids_flags_and_times_say_which_row_follows(read, fields, right):
    assert moves(read(**fields)) == right


def test_summer_time_neither_ends_nor_reorders_an_episode(read):
    times = [f"2024-10-27T0{own}:00" for own in ("1:30+02", "2:30+02", "2:30+01", "3:30+01")]
    assert moves(read(step=times)) == "0>1 1>2 2>3|"


def test_each_episode_has_its_own_sampling_rate(read):
    data = read(episode=[0] * 9 + [1] * 6, t=[*np.arange(9) / 100, *np.arange(6.0)])
    assert data.returns().tolist() == [8, 5]


def test_dates_that_can_be_read_in_two_ways_say_which_was_taken():
    days = pd.DataFrame({"obs": [0.0, 1, 2], "action": 0.5, "reward": 1})
    data = load(days.assign(step=["01/02/2024", "02/02/2024", "03/02/2024"]))
    assert (moves(data), warns(data, "read with the day first")) == ("0>1 1>2|", True)
    data = load(days.assign(step=["2/1/2024", "1/31/2024", "1/30/2024"]))
    assert (moves(data), warns(data, "two ways")) == ("2>1 1>0|", False)
    apart = days.assign(
        day=["2 Jan 2024", "1 Jan 2024", "2 Jan 2024"], at=["0:00", "23:00", "1:00"]
    )
    assert moves(load(apart, columns="step=day,at")) == "1>0 0>2|"
    with pytest.raises(InputError, match=r"'step' has 'soon' in row 1.*--date-format"):
        load(days.assign(step=["2024-01-01", "soon", "2024-01-03"]))


def test_a_wall_clock_that_pauses_ends_nothing_unless_it_is_named(read):
    fields = {"timestamp": [0, 1.1, 2, 3.2, 500, 501], "terminal": NEVER}
    data = read(**fields)
    assert (data.episodes, warns(data, "--columns 'step=timestamp'")) == (1, True)
    assert moves(read("step=timestamp", **fields)) == "0>1 1>2 2>3| 4>5|"
    assert read("ignore=timestamp", **fields).warnings == ()


def test_environments_that_take_turns_with_no_label():
    episodes = known.play(0, count=3, lengths=(12, 13))
    steps = [step for _, step in structures.in_turns(episodes)]
    data = load(containers.arrays([structures.flagged(step, "next_obs") for step in steps]))
    assert (len(data), warns(data, "--columns env=NAME")) == (len(steps), True)
    assert warns(
        load(containers.arrays(list(map(structures.flagged, steps)))),
        "3 environments may be taking",
    )
    with pytest.raises(InputError, match="--columns env=NAME"):
        load(pd.DataFrame([structures.flagged(step) | {"step": step.t} for step in steps]))


def test_an_id_that_comes_again_goes_on_only_where_flags_show_it(read):
    ids = [0, 0, 0, 1, 1, 1, 0, 0, 1, 1]
    data = read(episode=ids, terminal=[0] * 7 + [1, 0, 1])
    assert moves(data) == "0>1 1>2 2>6 6>7 7. 3>4 4>5 5>8 8>9 9."
    data = read(episode=ids, terminal=[0] * 10)
    assert (data.episodes, warns(data, "--columns 'env=episode'")) == (4, True)
    assert read("env=episode", episode=ids, terminal=[0] * 10).episodes == 2


def test_terminal_is_the_time_limit_in_scope_rl_and_doubtful_elsewhere(read):
    flags = {"done": [0, 0, 1, 0, 1], "terminal": [0, 0, 1, 0, 0]}
    assert moves(read(**flags, pscore=[0.5] * 5)) == "0>1 1>2| 3>4 4."
    data = read(**flags)
    assert (moves(data), warns(data, "'timeouts=terminal'")) == ("0>1 1>2 2. 3>4|", True)
    assert moves(read("timeouts=terminal", **flags)) == "0>1 1>2| 3>4 4."


def test_a_terminal_flag_that_is_set_at_time_outs_too(read):
    flags = {"terminal": [0, 1, 0, 1, 0, 1], "timeout": [0, 1, 0, 0, 0, 1]}
    assert warns(read(**flags), "--columns 'done=terminal'")
    assert moves(read("done=terminal", **flags)) == "0>1| 2>3 3. 4>5|"


def test_flags_on_first_rows_are_refused(read):
    fields = {"episode": [0, 0, 1, 1, 2, 2], "done": [0, 0, 1, 0, 1, 0]}
    with pytest.raises(InputError, match=r"only on the first rows .* 'first=done'"):
        read(**fields)
    assert moves(read("first=done", **fields)) == "0>1| 2>3| 4>5|"


RLDS = {"is_first": [1, 0, 0, 1, 0], "is_last": [0, 0, 1, 0, 1], "is_terminal": [0, 0, 1, 0, 0]}


def test_a_last_row_of_rlds_is_no_step_unless_it_is_paid(read):
    data = read(**RLDS, action=[0.5, 0.25, 0, 0.75, 0], reward=[1, 2, 0, 3, 0])
    assert (moves(data), data.rewards.tolist()) == ("0>1 1. 3>4|", [1, 2, 3])
    data = read(**RLDS, reward=[1, 2, 3, 4, 5])
    assert (moves(data), warns(data, "'final=is_last'")) == ("0>1 1>2 2. 3>4|", True)
    assert moves(read("final=is_last", **RLDS)) == "0>1 1. 3>4|"
    assert moves(read("done=is_last", **RLDS, reward=[1, 2, 0, 3, 0])) == "0>1 1>2 2. 3>4|"


def test_dreamer_pays_on_arrival(read):
    data = read(**RLDS, action=[0.5, 0.25, 0, 0.75, 0], reward=[0, 0, 7, 0, 0])
    assert (moves(data), data.rewards.tolist()) == ("0>1 1. 3>4|", [0, 7, 0])
    assert data.actions.ravel().tolist() == [0.5, 0.25, 0.75]


def test_an_opening_row_shifts_actions_rewards_and_costs_back(read):
    late = {"action": [NAN, 0.5, 0.25, NAN, 0.75], "reward": [NAN, 1, 2, NAN, 3]}
    data = read("costs=alarm", **late, terminal=[0, 0, 1, 0, 0], alarm=[0, 4, 5, 0, 6])
    assert (moves(data), data.actions.ravel().tolist()) == ("0>1 1. 3>4|", [0.5, 0.25, 0.75])
    assert (data.rewards.tolist(), data.costs.tolist()) == ([1, 2, 3], [4, 5, 6])


def test_one_missing_value_shifts_nothing(read):
    ends = {"episode": [0, 0, 1, 1, 2, 2], "terminal": [0, 1] * 3}
    with pytest.raises(InputError, match=r"'action' has .* in row 0"):
        read(**ends, action=[NAN] + [0.5] * 5, reward=[0] + [1] * 5)
    with pytest.raises(InputError, match=r"'reward' has .* in row 2"):
        read(**ends, reward=[1, 1, NAN, 1, 1, 1])


def test_minus_one_stands_for_no_action_on_first_or_last_rows(read):
    ends = {"terminal": [0, 0, 1] * 2}
    opened = read(**ends, action=[-1, 0, 1, -1, 2, 0], reward=[0, 1, 2, 0, 3, 4])
    closed = read(**ends, action=[0, 1, -1, 2, 0, -1], reward=[1, 2, 0, 3, 4, 0])
    for data in (opened, closed):
        assert (moves(data), data.actions.tolist()) == ("0>1 1. 3>4 4.", [0, 1, 2, 0])
        assert data.rewards.tolist() == [1, 2, 3, 4]


def test_a_closing_row_may_carry_the_next_id(read):
    ids = [7, 7, 8, 8, 8, 9]
    blanks = {"action": [0.5, 0.5, NAN] * 2, "reward": [1, 1, NAN] * 2}
    assert moves(read(**blanks, episode=ids, terminal=[0, 1, NAN] * 2)) == "0>1 1. 3>4 4."


def test_a_flag_may_be_written_only_where_it_is_set(read):
    assert moves(read(terminal=[NAN, 1, NAN, 1])) == "0>1 1. 2>3 3."


def test_a_paid_row_with_no_action_does_not_make_sparse_rewards_late(read):
    fields = {"terminal": [0, 1] * 3, "reward": [0, 1] * 3}
    with pytest.raises(InputError, match=r"'action' has .* in row 3"):
        read(**fields, action=[0.5, 0.5, 0.5, NAN, 0.5, 0.5])


def test_next_observations_under_other_names():
    x = np.random.default_rng(0).normal(size=(13, 2)).astype(np.float32)
    table = pd.DataFrame({"s_a": x[:-1, 0], "s_b": x[:-1, 1], "z_b": x[1:, 1], "z_a": x[1:, 0]})
    table = table.assign(action=0.5, reward=1)
    assert warns(load(table), "'z_b' always holds the following row's 's_b'")
    data = load(table, columns="observations=s_*; next_observations=z_*")
    assert (data.next_observations.tolist(), data.episodes) == (x[1:].tolist(), 1)


def test_zeros_on_first_rows_are_shifted_only_when_asked(read):
    fields = {"reward": [0, 1, 2] * 3, "terminal": [0, 0, 1] * 3}
    data = read(**fields)
    assert (len(data), warns(data, "'previous_rewards=reward'")) == (9, True)
    data = read("previous_rewards=reward", **fields)
    assert (moves(data), data.rewards.tolist()) == ("0>1 1. 3>4 4. 6>7 7.", [1, 2] * 3)


@pytest.mark.parametrize("observed", [("next_obs",), ()])
def test_autoreset_steps_are_found_when_rewards_are_sparse(observed):
    episodes = [[replace(s, reward=float(s.terminated)) for s in e] for e in known.play(3)]
    steps = known.chain(structures.with_resets(episodes))
    data = load(containers.arrays([structures.flagged(step, *observed) for step in steps]))
    if not observed and episodes[-1][-1].truncated:
        episodes[-1].pop()
    assert (known.contents(data), warns(data, "autoreset")) == (
        known.expected(episodes, True),
        True,
    )


def test_a_first_observation_in_place_of_the_final_one_is_not_a_successor():
    episodes = known.play(1, terminal=0.3)
    named = containers.arrays(
        [structures.flagged(step, "next_obs") for step in known.chain(episodes)]
    )
    named["next_obs"][:-1] = named["obs"][1:]
    named["terminated"][-1] = True
    episodes[-1][-1] = replace(episodes[-1][-1], terminated=True)
    assert known.contents(load(named)) == known.expected(episodes, False)


def test_a_recording_in_windows_loses_no_row(read):
    fields = {"next_obs": np.arange(1.0, 31), "terminal": [0] * 30, "timeout": [0, 0, 1] * 10}
    data = read(**fields, reward=[0] * 30)
    assert (len(data), data.warnings) == (30, ())


def test_next_observations_that_do_not_lead_on_name_the_likely_cause(read):
    place = {"episode": NEVER, "step": range(6), "terminal": NEVER}
    assert warns(read(**place, next_obs=np.arange(6.0)), "repeat their own row's observation")
    assert warns(read(**place, next_obs=np.arange(6.0) * 60 + 60), "columns, order, units")


def test_dropped_rows_that_hold_the_reward_are_a_warning(read):
    flags = {"terminal": NEVER, "timeout": [0, 0, 1] * 2}
    assert warns(read(**flags, reward=[0, 0, 2, 0, 0, 3]), "sum to 5 were dropped")
    assert warns(read(**flags, reward=[-1, -1, 9] * 2), "sum to 18 were dropped")
    assert read(**flags, reward=[-1, -2, -3, -3, -2, -1]).warnings == ()


def test_padding_is_dropped_by_a_mask_or_as_zeros(read):
    fields = {"obs": [1.0, 2, 0, 0, 5, 6], "action": [0.5, 0.5, 0, 0, 0.5, 0.5]}
    fields["reward"] = mask = [1, 1, 0, 0, 1, 1]
    assert moves(read(**fields, mask=mask)) == "1>2| 5>6|"
    assert moves(read("valid=real", real=mask)) == "0>1| 4>5|"
    data = read(**fields, episode=[0, 0, 0, 0, 1, 1], terminal=[0, 1, 0, 0, 0, 1])
    assert (moves(data), data.interpretation.dropped) == ("1>2 2. 5>6 6.", {"padding": 2})


def test_integer_action_columns_say_how_to_give_discrete_ones(read):
    fields = {"obs": [0.0, 1.0], "action_gear": [0, 2], "action_lamp": [1, 0], "reward": [1, 1]}
    for data in map(load, (fields | {"terminal": [0, 1]}, pd.DataFrame(fields))):
        assert (data.action_kind, warns(data, "for discrete actions")) == ("continuous", True)


def test_an_everyday_word_stays_an_observation_where_none_is_named():
    table = pd.DataFrame({"price": [1.5, 2.5], "discount": [0.0, 1.0], "action": 0.5, "reward": 1})
    data = load(table.assign(env_id=0))
    assert data.observation_names == ("price", "discount")
    assert warns(data, "are not observations: env_id")


def test_extra_arrays_that_do_not_fit_their_names_are_left_out():
    plain = containers.arrays(list(map(structures.flagged, known.chain(known.play(0)))))
    rows = len(plain["reward"])
    extras = {"episode": 3, "step": np.zeros(rows), "mask": np.ones((rows, 3)), "dones": [2] * rows}
    data = load(plain | extras)
    assert data.fingerprint() == load(plain).fingerprint()
    assert data.interpretation.left_out == tuple(extras)


@pytest.mark.parametrize(
    ("key", "value", "rows"),
    [("obs", 1e9, [7]), ("reward", 1e9, [7]), ("obs", -999, [7, 8, 30]), ("action", 65535, [7])],
)
def test_a_sensors_error_code_is_named_by_column_and_row(read, key, value, rows):
    values = np.random.default_rng(0).normal(20, 2, 50)
    values[rows] = value
    assert warns(read(terminal=[1] * 50, **{key: values}), f"'{key}' has {value:g} in row 7")


def test_large_values_that_belong_are_no_error_code(read):
    rng = np.random.default_rng(0)
    bonus, pressure = (
        np.where(np.arange(500) % 50, rng.normal(size=500), 1000),
        rng.normal(1e5, 9, 500),
    )
    heavy = rng.lognormal(3, 2, 500)
    assert read(terminal=[1] * 500, reward=bonus, obs=pressure, action=heavy).warnings == ()


@pytest.mark.parametrize("lengths", [(3, 4), (2, 5), (4, 5)])
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("name", ["step", "step_idx", "time"])
def test_short_episodes_are_read_in_either_direction_from_steps_alone(lengths, direction, name):
    episodes = known.play(0, lengths=lengths)
    rows = [structures.flagged(s) | {name: s.t} for s in known.chain(episodes)[::direction]]
    assert known.contents(load(containers.arrays(rows))) == known.expected(episodes, False)
