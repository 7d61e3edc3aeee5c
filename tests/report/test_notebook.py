"""A run as other tools see it: a DataFrame, a notebook's HTML, and TensorBoard."""

from dataclasses import replace

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import adaptlam
from adaptlam.report.wording import weight
from tests import samples


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data, out = samples.recorded("CartPole-v1", 100), tmp_path_factory.mktemp("run")
    odd = replace(data, name="<script>", warnings=("a warning",))
    options = {"env": "CartPole-v1", "episodes": 2, "seeds": 2, "history": "none"}
    adaptlam.train(odd, data, lam=[0, 1], method="plain", out=out, **samples.TINY, **options)
    return out


def test_the_table_has_a_row_for_each_choice(run):
    result = adaptlam.load_result(run)
    table, last = result.table(), result.comparison[1]
    assert table.index.tolist() == ["λ = 0", "λ = 1"]
    found = table.loc["λ = 1", ["lam", "score", "score_low", "score_high", "gradient_steps"]]
    assert found.tolist() == [1, last.score, *last.interval, 20]
    assert result.table(trials=True).empty


def test_a_notebook_gets_the_plot_and_the_table_with_names_as_text(run):
    html = adaptlam.load_result(run)._repr_html_()
    assert all(part in html for part in ('<img src="data:image/svg', "<table", "&lt;script&gt;"))
    assert "<script" not in html


def test_tensorboard_reads_the_learning_curve(run):
    events = EventAccumulator(str(run / "tensorboard/training/lambda-1")).Reload()
    curve = adaptlam.load_result(run).comparison[1].curve
    for tag, values in (("loss/td", curve.losses["td"]), ("return", curve.returns)):
        assert tuple(event.step for event in events.Scalars(tag)) == curve.steps
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(values)


def test_a_notebook_gets_a_prediction_in_words():
    pair = samples.pair()
    prediction = adaptlam.predict(pair.target, pair.source, **samples.TINY)
    assert f"λ = {weight(prediction.lam)}" in prediction._repr_html_()
