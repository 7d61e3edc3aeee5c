"""A step from one format to the next runs on older records, and on no others."""

import json

import adaptlam
from adaptlam.runs import migrations
from adaptlam.runs.results import Result
from tests import samples


def test_a_result_is_migrated_once(tmp_path, monkeypatch, brief):
    pair = samples.pair()
    adaptlam.train(pair.target, pair.source, lam=0.5, out=tmp_path, **samples.TINY)
    stored = (tmp_path / "result.json").read_bytes()
    old = migrations.parse(stored, Result)

    def step(content):
        return content | {"episodes": content["episodes"] + 1}

    monkeypatch.setitem(migrations._STEPS, Result, [*migrations._STEPS.get(Result, []), step])
    migrated = migrations.parse(stored, Result)
    assert (migrated.episodes, migrated.format) == (old.episodes + 1, old.format + 1)
    written = migrations.dump(old)
    assert json.loads(written)["format"] == migrated.format
    assert migrations.parse(written.encode(), Result).episodes == old.episodes
