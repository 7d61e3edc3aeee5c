"""Step logs as people save them."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from adaptlam import InputError, load
from adaptlam.data.budget import Budget
from adaptlam.data.formats import table
from adaptlam.data.formats.table import text

CLEAN = """episode,step,obs_x,obs_v,action,reward,terminated
0,0,0.5,-1.25,1,1.5,0
0,1,1.5,2.5,0,-2,1
1,0,2.5,3.5,2,0.25,0
1,1,3.5,4.5,1,1000,0
1,2,4.5,5.5,0,7,0
"""
HEADER, *LINES = CLEAN.splitlines(keepends=True)
EXPECTED = load(
    {
        "observations": [[0.5, -1.25], [1.5, 2.5], [2.5, 3.5], [3.5, 4.5], [4.5, 5.5]],
        "actions": [1, 0, 2, 1, 0],
        "rewards": [1.5, -2, 0.25, 1000, 7],
        "terminals": [0, 1, 0, 0, 0],
    }
).fingerprint()
FRAME = pd.read_csv(io.StringIO(CLEAN))
LISTS = FRAME.assign(obs=FRAME[["obs_x", "obs_v"]].values.tolist()).drop(columns=["obs_x", "obs_v"])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "log"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path, **options)

    return read


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "line ends": CLEAN.replace("\n", "\r\n"),
    "old line ends": CLEAN.replace("\n", "\r").rstrip(),
    "case and spaces": CLEAN.upper().replace("_", " ").replace(",", " , "),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n,,,,,,\n\n"),
    "a title": "Log of state, action, reward\nsep=,\n\n" + CLEAN,
    "comments": f"# {CLEAN}# the end",
    "an index and empty columns": FRAME.to_csv().replace("\n", ",,\n"),
    "words for flags": FRAME.astype({"terminated": bool}).to_csv(index=False),
    "other numbers": CLEAN.replace("1000", "1E+3").replace("-", "\N{MINUS SIGN}"),
    "thousands": CLEAN.replace("1000", '"1,000"'),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1000", "1.000,0"),
    "thousands spaces": CLEAN.replace("1000", "1\N{NO-BREAK SPACE}000"),
    "accountants' negatives": CLEAN.replace("-1.25", "(1.25)").replace("-2", "2-"),
    "full-width digits": CLEAN.replace("0.25", "０.２５"),
    "a code fence": f"```csv\n{CLEAN}```\n",
    "a row of units": "".join([HEADER, ",s,m,1/s,-,EUR,\n", *LINES]),
    "a row of totals": CLEAN + "Total,3,12,14,4,1007,1",
    "a line end in a name": CLEAN.replace("obs_x", '"obs_x\n(m)"'),
    "a space before quotes": LISTS.to_csv().replace(',"', ', "'),
    "a separator after rows only": HEADER + "".join(LINES).replace("\n", ",\n"),
    "NUL after a cell": CLEAN.replace("0.25", "0.25\0"),
    "tensors": LISTS.assign(
        obs=[f"tensor({own}, dtype=torch.float64)" for own in LISTS.obs]
    ).to_csv(),
    "json lines": LISTS.to_json(orient="records", lines=True),
    "a repeated header": "".join([HEADER, *LINES[:2], HEADER, *LINES[2:]]),
    "reused ids": CLEAN.replace("\n1,", "\n0,"),
    "named episodes": CLEAN.replace("\n0,", "\nzoo,").replace("\n1,", "\nalp,"),
    "shuffled": HEADER + "".join(LINES[i] for i in (4, 0, 2, 1, 3)),
    "interleaved": FRAME.iloc[[0, 2, 1, 3, 4]].drop(columns="step").to_csv(index=False),
    "steps alone": FRAME.drop(columns="episode").to_csv(index=False),
    "columns reversed": FRAME.rename(columns={"obs_x": "s2", "obs_v": "s10"})
    .iloc[:, ::-1]
    .to_csv(),
    "lists": LISTS.to_csv(),
    "arrays": LISTS.assign(obs=LISTS.obs.map(np.array)).to_csv(),
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": FRAME.to_parquet(),
    "parquet of text": FRAME.astype(str).to_parquet(),
    "parquet lists": LISTS.to_parquet(),
    "parquet structs": LISTS.assign(obs=[{"a": x, "b": v} for x, v in LISTS.obs]).to_parquet(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_equals_the_clean_one(form, read):
    data = read(SAVED[form])
    assert (data.fingerprint(), data.warnings) == (EXPECTED, ())


@pytest.mark.parametrize("frame", [FRAME, LISTS, pa.table(FRAME)])
def test_a_table_in_memory(frame):
    assert load(frame).fingerprint() == EXPECTED


@pytest.mark.parametrize(
    ("saved", "given"), [("cp1252", "cp1252"), ("utf-16-le", "utf-16-le"), ("utf-16", "cp1252")]
)
def test_another_encoding_is_named_or_marked(saved, given, read):
    content = CLEAN.replace("obs_x", "Température").encode(saved)
    data = read(content, encoding=given, columns="observations=Température,obs_v")
    assert (data.fingerprint(), data.observation_names) == (EXPECTED, ("température", "v"))
    with pytest.raises(InputError, match="encoding cannot be 'zip'"):
        read(content, encoding="zip")


def test_a_unit_in_every_cell_or_in_a_row_joins_the_title(read):
    data = read(FRAME.assign(obs_v=FRAME.obs_v.map("{} m/s".format)).to_csv())
    assert (data.fingerprint(), data.observation_titles) == (EXPECTED, ("obs_x", "obs_v (m/s)"))
    data = read("".join([HEADER, ",s,[kW],J/(kg K),-,EUR,\n", *LINES]))
    assert data.observation_titles == ("obs_x (kW)", "obs_v [J/(kg K)]")


def test_a_star_stands_for_what_follows_the_whole_prefix(read):
    content = FRAME.assign(obstacles=3, obs2_x=4).to_csv()
    assert read(content, columns="observations=obs_*").fingerprint() == EXPECTED
    assert read(content, columns="observations=obs*").observation_shape == (4,)


def test_other_names_are_mapped_or_stated(read):
    own = "run,k,Angle (rad),rate,valve,gain,fell\n" + "".join(LINES)
    with pytest.raises(InputError, match=r"named as actions; it has run, k, .* 'actions=NAME'"):
        read(own)
    roles = "episode=run; step=k; actions=Valve; rewards=gain; terminals=fell"
    assert (data := read(own, columns=roles)).fingerprint() == EXPECTED
    assert "the remaining ones were taken: Angle (rad), rate." in data.warnings[0]
    data = read(own, columns=roles + "; observations=rate")
    assert data.observations.ravel().tolist() == [-1.25, 2.5, 3.5, 4.5]
    assert data.warnings == ("These columns were not used: Angle (rad).",)
    assert read(CLEAN, columns={"observations": "obs_*"}).fingerprint() == EXPECTED


def test_an_id_that_comes_again_later_is_another_episode(read):
    rows = (f"{episode},{row}.5,0,1,0" for row, episode in enumerate("000111000"))
    data = read("episode,obs,action,reward,terminal\n" + "\n".join(rows))
    assert (data.episodes, (data.next_observations - data.observations == 1).all()) == (3, True)


def test_what_is_logged_beside_an_action_is_not_one(read):
    data = read(FRAME.rename(columns={"action": "action_id"}).assign(action_prob=0.5).to_csv())
    assert (data.fingerprint(), "action_prob" in data.warnings[0]) == (EXPECTED, True)


@pytest.mark.parametrize("pattern", ["next_obs_{}", "obs_next_{}", "obs_{}_next", "New Obs {}"])
def test_next_observations_are_found_by_name(pattern, read):
    following = {pattern.format(name): FRAME[f"obs_{name}"] + 1 for name in "vx"}
    data = read(FRAME.assign(**following).to_csv())
    assert (len(data), (data.next_observations - data.observations == 1).all()) == (5, True)


def test_closing_rows_may_stop_after_their_observation(read):
    data = read("ep,obs,act,rew\n0,0.5,0.5,1\n0,1.5\n1,2.5,0.5,2\n1,3.5")
    assert (data.next_observations.tolist(), data.rewards.tolist()) == ([[1.5], [3.5]], [1, 2])


@pytest.mark.parametrize("form", ["%-m/%-d/%Y %-I:%M:%S %p", "%d %b %Y %H:%M", "%Y/%m/%d %H:%M"])
def test_dates_as_spreadsheets_write_them(form, read):
    hours = pd.date_range("2024-01-31 22:00", periods=5, freq="h").strftime(form)
    assert read(FRAME.assign(step=hours).iloc[::-1].to_csv()).fingerprint() == EXPECTED


@pytest.mark.parametrize("flags", ["1 ", "0 1"])
def test_a_closing_row_gives_the_last_observation(flags, read):
    step, closing = flags.split(" ")
    data = read(
        f"ep,obs,act,rew,terminal\n0,0.5,0.5,1,{step}\n0,1.5,,,{closing}\n1,2.5,0.5,2,0\n1,3.5,,0,0"
    )
    assert np.hstack([data.observations, data.next_observations]).tolist() == [
        [0.5, 1.5],
        [2.5, 3.5],
    ]
    assert (data.terminated.tolist(), data.truncated.tolist()) == ([1, 0], [0, 1])


@pytest.mark.parametrize(
    ("columns", "terminated", "warning"),
    [
        ({"done": [0, 1, 0, 0, 1]}, [0, 1, 0, 0, 1], "does not tell time-outs"),
        ({"done": [0, 1, 0, 0, 1], "truncated": [0, 0, 0, 0, 1]}, [0, 1, 0, 0], None),
        ({}, [0, 0, 0], "no step was read as terminal"),
        (
            {"terminal": 0, "step": [0, 1, 0, 1, 3]},
            [0, 0],
            "missing in 1 place, first after line 5",
        ),
    ],
)
def test_ends(columns, terminated, warning, read):
    data = read(FRAME.drop(columns="terminated").assign(**columns).to_csv())
    assert data.terminated.tolist() == terminated
    assert warning in data.warnings[0] if warning else not data.warnings


@pytest.mark.parametrize(
    ("content", "message"),
    [
        *(
            (CLEAN.replace("0.25", cell), "'reward' has .* in line 4")
            for cell in ("", "NaN", "-inf", "1e30", "n/a", "=A1")
        ),
        (FRAME.replace(0.25, np.nan).to_parquet(), "'reward' has a blank or NaN in row 2"),
        (CLEAN.replace("2,0.25", "left,0.25"), "'action' has 'left' in line 4"),
        (CLEAN.replace("2,0.25", ",0.25"), "no action in line 4"),
        (CLEAN.replace("-2,1", "-2,2"), "'terminated' has 2 in line 3. Flags"),
        (CLEAN.replace("1000", '"10,5"'), "'10,5' in line 5. That comma could mark"),
        ("obs;action;reward\n1,5;0;1.000\n2;1;3", "'1.000' in line 2. That point could mark"),
        (CLEAN.replace("obs_x", "obs_é").encode("cp1252"), "line 1 has other .* --encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding utf-16-le"),
        (CLEAN.replace("0.25,0", '0.25,0,"oops').replace("ated", "ated,note"), "quote in line 4"),
        ('obs,action,reward,"a\nb"\n1,0,1,"c\nd"\n1,0,x,e', "'reward' has 'x' in line 5"),
        ("obs,action,reward\n[1, 2],0,1", "A vector in it has no quotes"),
        (FRAME.to_json(orient="records"), "Save it as JSON lines"),
        (FRAME.to_json(orient="records", lines=True)[:-9], "cut off"),
        ("obs;action;reward\n1;0;1,000\n2;1;3", "That comma could mark"),
        (CLEAN.replace(".", ","), "Line 2 has 10 cells but the header has 7"),
        (CLEAN[:-9], "Line 6 has 4 cells .* cut off"),
        (CLEAN.replace("\n1,1,", "\n#N/A,1,"), "'episode' has '#N/A' in line 5"),
        (
            FRAME.drop(columns="step").assign(T=[20.5, 20.1, 21.3, 20.2, 20.4]).to_csv(),
            "'T' was taken for the step",
        ),
        (CLEAN + LINES[-1], "step of line 7 repeat"),
        (CLEAN.replace("obs_v", "Obs X"), "Two columns are named"),
        (FRAME.assign(next_obs_x=0).to_csv(), "next observations, but none for 'obs_v'"),
        (LISTS.to_csv().replace("3.5]", "3.5, 1]"), "'obs' has 3 values, not 2, in line 4"),
        (HEADER, "no rows"),
        ("".join(LINES), "no line near the top is a header"),
        (FRAME.to_parquet()[:-20], "cut off"),
        (gzip.compress(CLEAN.encode())[:-20], "cut off"),
        (b"\x80\x04K\x01.", "pickle, which is never loaded"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_refusal_names_the_cause(content, message, read):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_workbook_says_how_to_save_it(read):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("[Content_Types].xml", "")
    with pytest.raises(InputError, match="Save the sheet as CSV"):
        read(content.getvalue())


def test_limits_hold_for_what_is_compressed(read, monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 2000)
    with pytest.raises(InputError, match="of text, the limit"):
        read(gzip.compress((CLEAN + "\n" * 3000).encode()))
    with pytest.raises(InputError, match="of text, the limit"):
        read(gzip.compress(CLEAN.encode() * 30) + gzip.compress(b"\n"))
    with pytest.raises(InputError, match="of text, the limit"):
        read(gzip.compress(CLEAN.encode() * 9)[:-4] + (3000).to_bytes(4, "little"))
    monkeypatch.setattr(table, "Budget", lambda: Budget(10**6))
    zeros = pa.table(dict.fromkeys(("obs", "action", "reward"), np.zeros(10**5)))
    parquet.write_table(zeros, content := io.BytesIO())
    assert len(content.getvalue()) < 10**4
    with pytest.raises(InputError, match="With log it would take"):
        read(content.getvalue())


NUMBERS = st.floats(-1e6, 1e6, width=32)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=8),
    st.sampled_from(";\t,"),
    st.sampled_from(".,"),
)
def test_any_numbers_come_back_exactly(read, rows, delimiter, decimal):
    frame = pd.DataFrame(rows, columns=["obs", "reward"]).assign(action=0.5, terminal=1)
    data = read(frame.to_csv(sep=delimiter, decimal=decimal))
    assert list(zip(data.observations.ravel(), data.rewards, strict=True)) == rows


@given(st.sampled_from(sorted(SAVED)), st.floats(0, 1), st.binary(max_size=3), st.integers(0, 9))
def test_a_damaged_table_is_refused_or_read(read, form, place, noise, lost):
    whole = SAVED[form] if isinstance(SAVED[form], bytes) else SAVED[form].encode()
    at = int(place * len(whole))
    try:
        data = read(whole[:at] + noise + whole[at + lost :])
    except InputError:
        return
    assert np.isfinite(data.observations).all() and len(data) <= 5
