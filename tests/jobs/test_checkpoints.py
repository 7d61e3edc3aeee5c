"""Jobs that are interrupted part-way through training. experiments/resilience kills real ones."""

from types import SimpleNamespace

import pytest

import adaptlam
from adaptlam.training import sampler
from adaptlam.training.group import Group
from experiments.resilience.kills import assert_same
from tests import samples
from tuners import checkpoints

PAIR = samples.pair(discrete=False)
JOB = samples.TINY | {"algo": "iql", "steps": 40, "pilot_steps": 12, "history": "none"}
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief")]


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def every_step(monkeypatch):
    monkeypatch.setattr(checkpoints, "LONGEST_SECONDS", 0)


@pytest.fixture
def steps(monkeypatch):
    """Counts the steps taken, and interrupts before each of those in `fatal`."""
    seen, train = SimpleNamespace(taken=0, fatal=set()), Group.train

    def counted(group, block):
        if due := {step for step in seen.fatal if step < seen.taken + len(block)}:
            seen.fatal -= due
            raise KeyboardInterrupt
        seen.taken += len(block)
        train(group, block)

    monkeypatch.setattr(Group, "train", counted)
    return seen


def train(out, **options):
    return adaptlam.train(PAIR.target, PAIR.source, out=out, **JOB | options)


@pytest.mark.parametrize(
    "options",
    [{"lam": "0.2,0.7", "seeds": 2, "average_last": 0.5}, {"lam": "adaptive"}, {"method": "plain"}],
    ids=["fixed", "adaptive", "predicted"],
)
def test_no_step_is_taken_twice_and_the_policy_is_the_same(tmp_path, steps, options, request):
    train(tmp_path / "whole", **options)
    request.getfixturevalue("every_step")
    needed, steps.taken, steps.fatal = steps.taken, 0, {5, 16, 31}
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "cut", **options)
    train(tmp_path / "cut", **options)
    assert steps.taken == needed
    assert_same(tmp_path / "cut", tmp_path / "whole")
    assert not (tmp_path / "cut/checkpoints").exists()


def test_a_damaged_checkpoint_costs_only_its_steps(tmp_path, steps, every_step):
    steps.fatal = {9}
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, lam=0.3)
    (file,) = tmp_path.glob("checkpoints/*")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    train(tmp_path, lam=0.3)
    assert steps.taken == 9 + 40


@pytest.mark.parametrize(("cost", "gap"), [(0.1, 5), (10, 25)])
def test_checkpoints_keep_to_their_share_of_the_time_and_to_the_longest_gap(monkeypatch, cost, gap):
    monkeypatch.setattr(checkpoints, "time", clock := Clock())
    pacer, gaps, last = checkpoints.Pacer(), [], 0
    for _ in range(800):
        clock.now += 0.125
        if pacer.begin_if_due():
            gaps.append(clock.now - last)
            last = clock.now = clock.now + cost
            pacer.end()
    assert gaps[1:4] == pytest.approx([gap] * 3, abs=0.13)


def test_slow_steps_stop_at_the_deadline(monkeypatch):
    monkeypatch.setattr(sampler, "time", clock := Clock())
    taken = []
    for block in sampler.blocks(30, 1000, deadline=25):
        taken += block
        clock.now += 4 * len(block)
    assert taken == list(range(30, 37))
