import pickle
import subprocess
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from adaptlam.envs.factory import env_factory
from adaptlam.envs.procgen import GAMES, ProcgenEnv
from adaptlam.envs.procgen.engine import Engine
from adaptlam.errors import InputError

pytestmark = pytest.mark.usefixtures("procgen")

LEFT, DOWN, IDLE, UP, RIGHT, FIRE = 1, 3, 4, 5, 7, 9


def factory(game, **arguments):
    return env_factory(f"procgen:{game}", arguments, 1000)


def play(env, actions, **reset):
    """The frames, the first included, and the last step's (reward, terminated, truncated)."""
    frames = [env.reset(**reset)[0]]
    for action in actions:
        frame, *outcome, _ = env.step(action)
        frames.append(frame)
        if outcome[1] or outcome[2]:
            break
    return np.stack(frames), tuple(outcome)


def random_actions(count):
    return np.random.default_rng(0).integers(15, size=count)


@pytest.mark.parametrize("game", GAMES)
def test_every_game_plays_the_same_way_twice(game):
    with factory(game)() as env:
        first, _ = play(env, random_actions(60), seed=1)
        again, _ = play(env, random_actions(60), seed=1)
    assert first.shape[1:] == (64, 64, 3)
    assert first.dtype == np.uint8
    assert len({frame.tobytes() for frame in first}) > 1
    np.testing.assert_array_equal(first, again)


@pytest.mark.filterwarnings("error")
def test_gymnasium_accepts_it():
    with factory("coinrun")() as env:
        check_env(env.unwrapped)
        assert env.action_space == gym.spaces.Discrete(15)


@pytest.mark.parametrize(("game", "limit"), [("maze", 500), ("climber", 1000)])
def test_a_time_out_is_a_truncation_with_its_own_frame(game, limit):
    # Moves on the very last step, so that neither the frame before nor a restart would pass.
    actions = [IDLE] * (limit - 1) + [RIGHT] * 5
    with factory(game, levels=0)() as env, factory(game, levels=0, max_episode_steps=2000)() as on:
        frames, outcome = play(env, actions)
        longer, _ = play(on, actions)
    assert (len(frames) - 1, outcome) == (limit, (0, False, True))
    assert len(longer) - 1 == len(actions)
    np.testing.assert_array_equal(frames[-1], longer[limit])
    assert not np.array_equal(frames[-1], frames[-2])
    assert not np.array_equal(frames[-1], frames[0])


def test_a_death_is_a_termination_and_does_not_show_the_next_episode():
    with factory("dodgeball", levels=0)() as env:
        frames, outcome = play(env, random_actions(1000))
        with pytest.raises(gym.error.ResetNeeded):
            env.step(IDLE)
    assert outcome[1:] == (True, False)
    np.testing.assert_array_equal(frames[-1], frames[-2])
    assert not np.array_equal(frames[-1], frames[0])


def test_an_end_on_the_last_allowed_step_is_a_termination():
    with factory("dodgeball", levels=0)() as env:
        steps = len(play(env, random_actions(1000))[0]) - 1
    with factory("dodgeball", levels=0, max_episode_steps=steps)() as env:
        assert play(env, random_actions(1000))[1][1:] == (True, False)


def test_resets_draw_every_level_of_the_range_and_no_other():
    with factory("maze", levels="100-103")() as env:
        starts = {info["level"]: f for f, info in (env.reset(seed=seed) for seed in range(40))}
        with pytest.raises(InputError, match="100 to 103"):
            env.reset(options={"level": 104})
    assert set(starts) == {100, 101, 102, 103}
    assert len({frame.tobytes() for frame in starts.values()}) == 4
    with factory("maze", levels=103)() as env:
        np.testing.assert_array_equal(env.reset()[0], starts[103])


def test_nothing_leaks_from_one_episode_into_the_next():
    # Dodgeball throws in the direction of the last move, which the engine keeps over a restart.
    throw = [IDLE] * 7 + [FIRE] + [IDLE] * 3
    with factory("dodgeball", levels=0)() as env:
        fresh, _ = play(env, throw)
        assert play(env, [UP] * 1000)[1] != (0, False, False)
        np.testing.assert_array_equal(play(env, throw)[0], fresh)


def test_mode_and_graphics_reach_the_engine():
    def start(**arguments):
        with ProcgenEnv(factory("maze", levels=0, **arguments).procgen) as env:
            frame, _ = env.reset()
            return env.hidden_state().grid.shape, len(np.unique(frame.reshape(-1, 3), axis=0))

    assert start()[0] == (15, 15)
    assert start(distribution_mode="hard")[0] == (25, 25)
    assert start(use_monochrome_assets=True, use_backgrounds=False)[1] == 4 < start()[1]


@pytest.mark.parametrize("game", ["caveflyer", "climber", "dodgeball", "miner"])
def test_a_state_cut_down_for_planning_plays_like_the_whole(game):
    settings = factory(game).procgen
    whole, cut = Engine(settings, 3), Engine(settings, 7)
    cut.restore(whole.save().for_planning())
    for action in random_actions(200):
        outcome = whole.step(action)
        assert cut.step(action) == outcome
        assert cut.save().entities.tolist() == whole.save().entities.tolist()
        if outcome[1]:
            break


def test_a_worker_with_another_home_uses_the_drivers_engine(tmp_path, monkeypatch):
    recipe = factory("maze", levels=5)
    with recipe() as env:
        expected = int(env.reset()[0].sum())
    monkeypatch.setenv("ADAPTLAM_HOME", str(tmp_path / "worker"))
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)().reset()[0].sum())"
    worker = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(recipe), capture_output=True, check=True
    )
    assert int(worker.stdout) == expected
    assert not (tmp_path / "worker").exists()


def test_a_node_without_the_drivers_folder_uses_its_own_home(tmp_path):
    settings = factory("maze").procgen
    elsewhere = Engine(replace(settings, folder=tmp_path / "absent"), 5)
    np.testing.assert_array_equal(elsewhere.frame, Engine(settings, 5).frame)


@pytest.mark.parametrize(
    ("game", "arguments", "message"),
    [
        ("mase", {}, "Did you mean 'maze'"),
        ("", {}, "bigfish"),
        ("maze", {"level": 3}, "Did you mean 'levels'"),
        ("maze", {"levels": "9-3"}, "such as 100-199"),
        ("maze", {"levels": -1}, "such as 100-199"),
        ("maze", {"levels": 2**31 - 1}, "such as 100-199"),
        ("maze", {"levels": 1.5}, "such as 100-199"),
        ("maze", {"distribution_mode": "extreme"}, "easy, hard, memory"),
        ("maze", {"use_backgrounds": "maybe"}, "true or false"),
        ("maze", {"max_episode_steps": 0}, "1 or more"),
    ],
)
def test_bad_arguments_are_refused_before_the_engine_can_abort(game, arguments, message):
    with pytest.raises(InputError, match=message):
        factory(game, **arguments)
