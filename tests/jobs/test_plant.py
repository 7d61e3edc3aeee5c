"""Describing a plant: what its data shows, a simulator as the source, and formulas in scoring."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import adaptlam
from adaptlam.envs.factory import env_factory
from adaptlam.jobs.inputs import prepare
from adaptlam.scoring.rollouts import rollouts
from adaptlam.training.pack import Member, Pack
from tests import plant, samples
from tests.commands import invoke

RIG = '''
import gymnasium, numpy as np
from gymnasium.spaces import Box

class Tank(gymnasium.Env):
    """The pump reaches the level after a delay. It draws from NumPy's global generator."""
    observation_names = "Wanted", "Level", "Minute", "Demand"
    observation_space, action_space = Box(-99, 99, (4,)), Box(0, 10, (1,))

    def __init__(self, delay=2):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        self.level, self.demand, self.t, self.pipe = 0.0, 0.0, 0, [5.0] * self.delay
        return self.read(), {}

    def step(self, action):
        self.pipe.append(action[0])
        self.level = 0.9 * self.level + 0.1 * (self.pipe.pop(0) - 5 - self.demand)
        self.demand, self.t = 0.9 * self.demand + np.random.normal(0, 0.3), self.t + 1
        return self.read(), 0.0, False, self.t == 300, {}

    def read(self):
        return np.float32([self.t % 60 >= 30, self.level, self.t % 60, self.demand])

class PI:
    integral = 5.0

    def __call__(self, seen):
        self.integral += 0.2 * (seen[0] - seen[1])
        return self.integral + 1.5 * (seen[0] - seen[1])

def for_batches(seen):
    return 5 + seen[:, 0] - seen[:, 1]

def two_actions(seen):
    return [1, 2]
'''
ROLES = "actions=Pump; disturbances=Demand; setpoints=Level:Wanted; cyclic=Minute:60"
REWARD = "-abs(next.Level - next.Wanted) - 0.1 * abs(Pump - previous.Pump)"
JOB = {"columns": ROLES, "reward": REWARD, "source_size": 3000}


def collect(out, *arguments, status=0):
    line = "--env", "rig:Tank", "--transitions", 1500, "--out", out
    found = invoke("collect", *line, *arguments, status=status)
    return found.stderr if status else adaptlam.load(out)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    """The user's folder, with the simulator's module and a log whose dead time is 4 steps."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("users"))
        patch.setattr(sys, "path", [p for p in sys.path if p not in ("", ".")])
        Path("rig.py").write_text(RIG)
        np.random.seed(0)  # noqa: NPY002
        real = collect("real.npz", "--env-arg", "delay=4", "--policy", "rig:PI", "--noise", 0.05)
        table = pd.DataFrame(real.observations, columns=["Wanted", "Level (m)", "Minute", "Demand"])
        table = table.assign(Pump=real.actions, episode=real.episode_ids)
        table.iloc[:, ::-1].to_csv("log.csv", index=False)
        yield
    del sys.modules["rig"]


@pytest.fixture(scope="module")
def inputs():
    return prepare("log.csv", "env:rig:Tank", JOB | samples.TINY)


def test_collect_runs_a_class_afresh_in_each_episode_and_a_function_of_batches():
    found = collect("pi.npz", "--policy", "rig:PI")
    error = (found.observations[:, 0] - found.observations[:, 1]).reshape(5, 300)
    by_hand = (5 + 0.2 * error.cumsum(axis=1) + 1.5 * error).clip(0, 10)
    np.testing.assert_allclose(found.actions.ravel(), by_hand.ravel(), atol=1e-3)
    found = collect("p.npz", "--policy", "rig:for_batches")
    np.testing.assert_allclose(
        found.actions[:, 0], 5 + found.observations @ [1, -1, 0, 0], atol=1e-5
    )


@pytest.mark.parametrize(
    ("policy", "words"),
    [("rig:two_actions", "gave [1.0, 2.0]"), ("rig:nothing", "no function"), ("gir:x", "folder")],
)
def test_a_controller_that_cannot_run_is_refused(policy, words):
    assert words in collect("no.npz", "--policy", policy, status=2)


def test_the_simulator_is_run_as_the_logs_were_and_further(inputs):
    logs, source = inputs.pair.target, inputs.pair.source
    assert source.observation_titles == ("Demand", "Minute", "Level (m)", "Wanted")
    assert set(source.observations[:, 3]) == {0, 1} and source.observations[:, 1].max() == 59
    errors = [np.abs(d.observations[:, 2] - d.observations[:, 3]) for d in (logs, source)]
    assert np.median(errors[1]) < 1.3 * np.median(errors[0])
    # Within each stretch, the size of the moves shows that of the noise.
    moves = np.diff(source.actions.reshape(-1, 50)).std(axis=1)
    assert np.quantile(moves, 0.9) > 3 * np.quantile(moves, 0.1)
    again = prepare("log.csv", "env:rig:Tank", JOB).pair.source
    assert again.fingerprint() == source.fingerprint()
    imitated = collect("like.npz", "--policy", "log.csv", "--columns", "actions=Pump")
    np.testing.assert_array_equal(imitated.observations[0], source.observations[0])


def test_the_dead_times_and_the_clock_are_found(inputs):
    found = {late.data: (late.action, late.column, late.steps) for late in inputs.dead_times}
    assert found == {"log.csv": ("Pump", "Level (m)", 4), "env:rig:Tank": ("Pump", "Level (m)", 2)}
    assert 4 <= inputs.pair.layout.memory <= 6
    assert inputs.pair.layout.disturbances == (0, 1, 3)
    assert not any("No action seems" in note for note in inputs.warnings)


def test_columns_that_no_action_affects_are_suggested():
    found = prepare("log.csv", "env:rig:Tank", JOB | {"columns": "actions=Pump"})
    shown = " ".join(invoke("inspect", "log.csv", "--columns", "actions=Pump").stdout.split())
    for text in (" ".join(found.warnings), shown):
        assert "No action seems to affect Demand, Minute, Wanted." in text


@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1", "Acrobot-v1", None])
def test_a_task_that_needs_no_memory_gets_none_and_no_suggestion(env):
    data = [samples.recorded(env, n, n) if env else plant.logs(n, n) for n in (500, 3000)]
    found = prepare(*data, {})
    assert found.pair.layout.memory == 0 and not found.dead_times
    assert not any("No action seems" in note for note in found.warnings)


def test_a_simulators_steps_are_scored_by_the_formula_and_with_memory():
    factory = env_factory("rig:Tank", {}, 1000)
    ordered = prepare("log.csv", "env:rig:Tank", JOB | samples.TINY | {"env": "rig:Tank"})
    pack = Pack(ordered.pair, [Member(0.5, 0)], ordered.spec)
    policy, env, steps = pack.actors().policy(0, 0.5, 0), factory(), []
    np.random.seed(1)  # noqa: NPY002
    seen = env.reset()[0]
    for _ in range(300):
        # By the file's own titles, in any order.
        pump = policy.act(dict(zip(("Wanted", "Level (m)", "minute", "Demand"), seen, strict=True)))
        seen = env.step(pump)[0]
        steps.append((pump[0], abs(seen[1] - seen[0])))
    pumps, errors = np.transpose(steps)
    np.random.seed(1)  # noqa: NPY002
    found = rollouts(pack.actors(), factory, np.zeros((1, 1), int))
    assert found.item() == pytest.approx(-errors.sum() - 0.1 * np.abs(np.diff(pumps)).sum(), 1e-4)


@pytest.mark.slow
def test_an_assessment_replays_the_disturbances_and_counts_a_cost_by_its_formula():
    shown, starts = [], []

    class Held:
        def reset(self, previous_action):
            starts.append(previous_action)

        def __call__(self, seen):
            shown.append(seen[:20])
            return np.full(len(seen), 5.5)

    options = JOB | {"cost": "Pump + (Minute < 10)", "horizon": 60}
    log = pd.read_csv("log.csv").query("episode == 0")
    found = adaptlam.assess(Held(), log, "env:rig:Tank", **options)
    logged = log.to_numpy(np.float32)[:240].reshape(4, 60, 6).swapaxes(0, 1)
    np.testing.assert_array_equal(np.array(shown)[:, :4, [0, 1, 3]], logged[..., [2, 3, 5]])
    assert starts[0][1:4, 0] == pytest.approx(logged[-1, :3, 1])
    assert found.cost == pytest.approx(60 * 5.5 + 10, rel=1e-3)
    assert max(found.replay[0].policy + found.replay[0].predicted) <= 0
    assert [replay.column for replay in found.replay] == ["reward", "Level (m)", "Pump"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"reward": None}, "log.csv has no rewards. Give a formula"),
        ({"columns": "actions=Pump; setpoints=Level:Wanted; disturbances=Level"}, "MEASURED"),
        ({"columns": "actions=Pump; cyclic=Minute:24"}, "more than its period of 24"),
        ({"source_args": {"dleay": 1}}, "Did you mean 'delay'"),
    ],
)
def test_a_description_that_cannot_hold_is_refused(changes, words):
    with pytest.raises(adaptlam.InputError, match=words):
        prepare("log.csv", "env:rig:Tank", JOB | {"source_size": 200} | changes)


def test_logs_on_another_scale_than_the_simulator_or_the_environment_are_refused():
    log = pd.read_csv("log.csv").eval("Pump = 10 * Pump")
    for source, options in (("env:rig:Tank", JOB), (log, {"env": "rig:Tank", "columns": ROLES})):
        with pytest.raises(adaptlam.InputError, match=r"Pump runs from .* range of 0 to 10"):
            prepare(log, source, options)
