"""Files as plants keep them. Each must give the rows that went in."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io as matlab

from adaptlam import InputError, load
from adaptlam.data import parts
from tests.data.logs.historian import zone

LOG, VALVE = zone(), "actions=Valve"
NUMBERS = LOG.iloc[:, 1:].to_numpy(np.float32)


@pytest.fixture
def read(tmp_path):
    def read(frame, columns=VALVE, **settings):
        text = frame if isinstance(frame, str) else frame.to_csv(index=False)
        (tmp_path / "log.csv").write_text(text)
        return load(tmp_path / "log.csv", columns=columns, **settings)

    return read


def holds(data, rows=None):
    """Whether its steps are these rows of the log, each leading to the row below."""
    rows = np.arange(len(LOG) - 1) if rows is None else np.asarray(rows)
    steps = np.hstack([data.observations, data.actions, data.next_observations])
    return np.array_equal(steps, np.hstack([NUMBERS[rows], NUMBERS[rows + 1, :-1]]))


def all_but(*rows):
    return np.delete(np.arange(len(LOG) - 1), rows)


def dated(form):
    return LOG.assign(Timestamp=pd.to_datetime(LOG.Timestamp).dt.strftime(form))


def test_a_continuous_log_has_no_warnings(read):
    assert holds(data := read(LOG)) and data.warnings == ()
    lagged = LOG.assign(T_before=LOG["T_zone (°C)"].shift(fill_value=20))
    assert read(lagged).warnings == read(lagged, f"{VALVE}; observations=T_zone").warnings == ()


def test_a_simulators_runs_have_no_false_alarms(read):
    runs = LOG.drop(columns="Timestamp").assign(Run=np.arange(288) // 144)
    runs = runs.assign(T_before=runs["T_zone (°C)"].shift(fill_value=20))
    assert read(runs, f"{VALVE}; episode=Run; observations=T_*,Setpoint,Hour").warnings == ()


def test_an_index_of_dates_is_the_time(read):
    frame = LOG.set_index(pd.to_datetime(LOG.Timestamp).rename(None)).iloc[::-1, 1:]
    assert holds(load(frame, columns=VALVE)) and holds(read(frame.to_csv()))


def test_a_folder_a_glob_and_a_list_are_one_dataset(tmp_path):
    days = {9: LOG[:96], 10: LOG[96:192].iloc[:, ::-1], 11: LOG[192:]}
    for number, day in days.items():
        day.to_csv(tmp_path / f"day{number}.csv", index=False)
    (tmp_path / "notes.txt").write_text("The boiler was serviced.")
    (tmp_path / "._day9.csv").write_bytes(b"\0\5")
    for given in (tmp_path, tmp_path / "day*.csv", [tmp_path / "day9.csv", days[10], days[11]]):
        data = load(given, columns=VALVE)
        assert holds(data, all_but(95, 191)) and (data.episodes, data.period) == (3, 900)
    assert load(tmp_path, columns=VALVE).warnings == ("These files were not read: notes.txt.",)


def test_parts_are_made_alike_or_refused_by_name(monkeypatch):
    whole = LOG[:9].assign(**{"Valve (%)": 40})
    assert load([whole, LOG], columns=VALVE).action_kind == "continuous"
    assert "copy of part 1" in load([LOG, LOG], columns=VALVE).warnings[0]
    for other, cause in (
        (LOG.drop(columns="Hour"), "Only the first file has: hour"),
        (LOG.assign(reward=1), "has rewards"),
        (zone(every="1h"), "periods differ"),
    ):
        with pytest.raises(InputError, match=f"part 2: .*{cause}"):
            load([LOG, other], columns=VALVE)
    with pytest.raises(InputError, match="No file matches"):
        load("nowhere/*.csv")
    monkeypatch.setattr(parts, "MAX_FILES", 1)
    with pytest.raises(InputError, match="1 to 1 files"):
        load([LOG, LOG])


def test_a_row_for_each_tag_and_time(read):
    long = LOG.melt("Timestamp", var_name="Tag", value_name="Value").assign(Quality="Good")
    tags = "Timestamp,Tag,Value"
    assert holds(data := read(long, tags=tags)) and data.warnings == ()
    assert holds(load(long, columns=VALVE, tags=tags)) and holds(read(LOG, tags=tags))
    on_change = long[(long.Value != long.Value.shift()) | (long.Tag != long.Tag.shift())]
    assert holds(read(on_change, tags=tags, resample="15min"))
    with pytest.raises(InputError, match=r"no row for the time of line 3.* pass --resample"):
        read(on_change, tags=tags)
    with pytest.raises(InputError, match="second value for one time in line 1442"):
        read(pd.concat([long, long[:1].assign(Value=3)]), tags=tags)
    with pytest.raises(InputError, match="--tags"):
        read(long)


@pytest.mark.parametrize("delimiter", [",", ";", " "])
def test_names_for_a_file_with_no_header(read, delimiter):
    bare, names = LOG.iloc[:, 1:].to_csv(header=False, index=False, sep=delimiter), LOG.columns[1:]
    assert holds(read(bare, header=list(names))) and holds(read(LOG, header="a,b"))
    with pytest.raises(InputError, match="--header"):
        read(bare)
    with pytest.raises(InputError, match="--header has 2 names"):
        read(bare, header="a,b")


def test_mat_files(tmp_path):
    named = dict(zip(("a", "b", "c", "d", "Valve"), NUMBERS.T, strict=True))
    matlab.savemat(tmp_path / "plain", named | {"Ts": 900}, appendmat=False, oned_as="column")
    matlab.savemat(tmp_path / "struct", {"log": named}, appendmat=False, do_compression=True)
    matlab.savemat(tmp_path / "matrix", {"data": NUMBERS}, appendmat=False)
    with h5py.File(tmp_path / "new", "w", userblock_size=512) as file:
        file.update({"x": NUMBERS[:, :4].T, "Valve": NUMBERS[None, :, 4]})
    with (tmp_path / "new").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    for name in ("plain", "struct", "matrix", "new"):
        assert holds(load(tmp_path / name, columns=VALVE, header=list(named))), name
    with pytest.raises(InputError, match="Name its 5 columns with --header"):
        load(tmp_path / "matrix")
    (tmp_path / "cut").write_bytes((tmp_path / "plain").read_bytes()[:900])
    with pytest.raises(InputError, match="cut off"):
        load(tmp_path / "cut")


def test_a_stated_date_format(read):
    odd = dated("%y%m%d_%H%M")[::-1]
    assert holds(read(odd, date_format="%y%m%d_%H%M")) and holds(read(LOG, date_format="%d.%m.%Y"))
    assert "taken in the file's order" in " ".join(read(odd).warnings)
    doubtful = dated("%d/%m/%Y %H:%M")
    assert "two ways" in read(doubtful).warnings[0]
    assert read(doubtful, date_format="%d/%m/%Y %H:%M").warnings == ()
    with pytest.raises(InputError, match="strftime"):
        read(LOG, date_format="dd.mm.yyyy")


def test_the_letters_of_a_zone_and_its_summer_time(read):
    local = pd.date_range("2024-11-02", periods=288, freq="15min", tz="America/Chicago")
    data = read(LOG.assign(Timestamp=local.strftime("%d %b %Y %I:%M %p %Z"))[::-1])
    assert holds(data) and data.period == 900


def test_no_time_column_is_dropped_in_silence(read):
    blank, odd = LOG.copy(), LOG.copy()
    blank.loc[5, "Timestamp"], odd.loc[5, "Timestamp"] = "", "Shutdown"
    assert "'Timestamp' has no value in line 7" in " ".join(read(blank).warnings)
    with pytest.raises(InputError, match=r"'Shutdown' in line 7.*--date-format"):
        read(odd)
    with pytest.raises(InputError, match="step=Zeit"):
        read(LOG.rename(columns={"Timestamp": "Zeit"}))


def test_a_stated_gap_and_period(read):
    holed = LOG.drop([10, 50, 51, 52])
    assert (read(holed).episodes, read(holed, max_gap="30min").episodes) == (3, 2)
    assert read(LOG.iloc[:, 1:], period="00:05:00").period == 300
    assert read(LOG, period=60).period == 900
    with pytest.raises(InputError, match="such as 100ms"):
        read(LOG, period="often")


def test_resampling_by_hand():
    log = {"obs": np.arange(8.0), "action": [1.5, 2.5, 5, 0, 3, 6, 7, 9], "reward": range(8)}
    log = pd.DataFrame(log | {"terminal": [0] * 7 + [1]})
    for timed, settings in ((log.assign(**{"time (min)": range(8)}), {}), (log, {"period": 60})):
        data = load(timed, resample="3min", **settings)
        assert (data.observations.ravel().tolist(), data.period) == ([0, 3, 6], 180)
        assert (data.actions.ravel().tolist(), data.rewards.tolist()) == ([3, 3, 8], [3, 12, 13])
        assert data.next_observations[:2].ravel().tolist() == [3, 6]
        assert (data.terminated.tolist(), data.next_known.tolist()) == ([0, 0, 1], [1, 1, 0])
    with pytest.raises(InputError, match="--resample 60 or more"):
        load(log, period=60, resample=10)


def test_resampling_weighs_by_time_and_stops_at_gaps():
    times = [0, 1, 4, 5, 8, 100, 102, 104]
    log = pd.DataFrame({"time": times, "obs": np.float32(times), "action": np.arange(8) + 0.5})
    assert "unevenly spaced" in load(log, max_gap=5).warnings[1]
    data = load(log, resample=4, max_gap=5)
    assert "'time' was read as seconds" in data.warnings[0]
    assert np.hstack([data.observations, data.actions, data.next_observations]).tolist() == [
        [0, 1.25, 4],
        [4, 3.25, 8],
        [100, 6, 104],
    ]


@pytest.mark.parametrize("cell", ["", "I/O Timeout", "-999", "1e30"])
@pytest.mark.parametrize("column", ["T_out (°C)", "Valve (%)"])
def test_a_bad_reading_is_refused_dropped_or_held(read, column, cell):
    log = LOG.astype(str)
    log.loc[[0, 7], column] = cell
    with pytest.raises(InputError, match=r"line 2\..*--bad-readings drop"):
        read(log, bad_values=-999)
    dropped = read(log, bad_readings="drop", bad_values=-999)
    assert holds(dropped, all_but(0, 6, 7)) and "in 2 rows, first line 2" in dropped.warnings[0]
    held = read(log, bad_readings="hold", bad_values="-999,9999")
    right = NUMBERS[1:-1].copy()
    right[6, LOG.columns.get_loc(column) - 1] = LOG[column][6]
    assert np.array_equal(np.hstack([held.observations, held.actions]), right)


def test_nothing_is_held_across_episodes_and_closing_rows_are_no_bad_readings():
    log = pd.DataFrame({"episode": [0, 0, 0, 1, 1, 1, 1], "obs": [0.0, 1, 2, None, 4, 5, 6]})
    data = load(log.assign(action=[0.5, 0.5, None, 0.5, 0.5, 0.5, None]), bad_readings="hold")
    assert data.next_observations.ravel().tolist() == [1, 2, 5, 6]
    with pytest.raises(InputError, match="'obs' has no good reading"):
        load(log.assign(action=0.5, obs=np.nan), bad_readings="drop")
    assert data.actions.size == 4 and "in 1 row," in " ".join(data.warnings)


def test_rows_recorded_twice(read):
    twice = LOG.loc[sorted([*LOG.index, 3, 3, 90])]
    assert "repeats the row before, time and all, in 3 places" in read(twice).warnings[0]
    assert holds(read(twice, bad_readings="drop"))


def test_values_that_would_be_spoilt_are_named(read):
    assert "32-bit" in read(LOG.assign(Meter=9e7 + np.arange(288) / 4)).warnings[0]
    levels = LOG.assign(**{"Valve (%)": np.resize([0, 35, 80], 288)})
    assert "read as discrete; --action-kind continuous" in read(levels).warnings[0]
    assert read(levels, action_bounds="0:100").action_kind == "continuous"
    with pytest.raises(InputError, match=r"'shut' in line 2\. .* number choices from 0"):
        read(LOG.assign(**{"Valve (%)": "shut"}), bad_readings="drop")


def test_a_tags_first_value_is_not_taken_for_earlier_times():
    long = LOG.melt("Timestamp", var_name="Tag", value_name="Value").drop([288, 289])
    assert holds(load(long, columns=VALVE, tags=[*long], resample=900), all_but(0, 1))


def test_resampling_allows_for_jitter_and_says_when_a_choice_changes():
    log = pd.DataFrame({"time (s)": [0, 1, 2.02, 3, 4.01], "obs": np.arange(5.0)})
    data = load(log.assign(action=[0, 0, 1, 1, 0]), resample=2)
    assert (data.observations.ravel().tolist(), data.warnings) == ([0, 2], ())
    assert "changes within 1 " in load(log.assign(action=[0, 0, 1, 0, 0]), resample=2).warnings[0]


def test_a_dropped_reading_does_not_hide_that_rewards_are_late():
    log = pd.DataFrame({"episode": np.arange(12) // 6, "obs": np.arange(12.0), "action": 0.5})
    log["reward"], log.loc[[2, 8], "obs"] = np.where(log.obs % 6, log.obs, np.nan), np.nan
    assert load(log, bad_readings="drop").rewards.tolist() == [1, 4, 5, 7, 10, 11]
