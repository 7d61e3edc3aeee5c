import numpy as np
import pytest

from adaptlam.envs.experts.plans import plan_folder
from adaptlam.envs.factory import env_factory
from adaptlam.errors import InputError
from adaptlam.jobs.collect import collect
from adaptlam.progress import Progress

pytestmark = pytest.mark.usefixtures("procgen")


def expert(game, transitions, levels, noise=0.0, seed=0, **arguments):
    return collect(
        f"procgen:{game}",
        transitions,
        Progress(),
        env_args={"levels": levels, **arguments},
        policy="expert",
        noise=noise,
        seed=seed,
    )


def whole_episodes(data):
    """The actions of each episode but the last, which the dataset's size may have cut."""
    return [tuple(data.actions[data.episode_ids == n]) for n in range(data.episodes - 1)]


@pytest.fixture
def cold(procgen, tmp_path, monkeypatch):
    """A home with the engine and no plans."""
    engine = "cache/procgen/engine-0.10.7"
    (tmp_path / engine).parent.mkdir(parents=True)
    (tmp_path / engine).symlink_to(procgen / engine)
    monkeypatch.setenv("ADAPTLAM_HOME", str(tmp_path))


@pytest.mark.parametrize(
    ("game", "least"),
    [("maze", 10), ("caveflyer", 10), ("climber", 11), ("dodgeball", 16), ("miner", 13)],
)
def test_each_expert_wins_in_more_ways_than_there_are_levels(game, least):
    data = expert(game, 700, "0-1")
    assert data.returns()[:-1].min() >= least
    assert not data.truncated[:-1].any()
    assert len(set(whole_episodes(data))) > 2


def test_the_data_is_what_the_environment_does():
    data = expert("dodgeball", 200, 1)
    observations, following = data.observations, data.next_observations
    with env_factory("procgen:dodgeball", {"levels": 1}, 1000)() as env:
        frame, _ = env.reset()
        for row, action in enumerate(data.actions):
            np.testing.assert_array_equal(observations[row], frame)
            frame, reward, terminated, _, _ = env.step(action)
            np.testing.assert_array_equal(following[row], frame)
            assert (data.rewards[row], data.terminated[row]) == (reward, terminated)
            if terminated:
                frame, _ = env.reset()


def test_frames_are_stored_once():
    data = expert("maze", 1000, "0-4")
    assert len({frame.tobytes() for frame in data.frames}) == len(data.frames) < 500


def test_the_maze_expert_plays_other_modes():
    data = expert("maze", 600, "0-9", distribution_mode="hard")
    assert set(data.returns()[:-1]) == {10}


@pytest.mark.parametrize(("game", "noise", "size"), [("maze", 1, 4000), ("dodgeball", 0.5, 600)])
def test_noise_lowers_the_return(game, noise, size):
    clean, noisy = expert(game, 600, "0-2"), expert(game, size, "0-2", noise)
    assert noisy.returns()[:-1].mean() < 0.7 * clean.returns()[:-1].mean()


def test_an_expert_recovers_from_a_little_noise():
    assert np.mean(expert("caveflyer", 600, "0-2", noise=0.1).returns()[:-1] >= 10) > 0.5


def test_a_level_without_a_known_win_stays_in_the_data_as_truncated():
    data = expert("miner", 200, 38)
    assert data.episodes > 1
    assert not data.terminated.any()
    assert data.returns().max() < 10


def test_a_level_that_kills_at_once_stays_in_the_data():
    data = expert("caveflyer", 5, 185)
    assert data.terminated.all()
    assert not data.returns().any()


@pytest.mark.usefixtures("cold")
@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_the_cache_never_changes_the_data(noise):
    def fingerprint():
        return expert("caveflyer", 250, "0-2", noise).fingerprint()

    first = fingerprint()
    written = {path: path.stat().st_mtime_ns for path in plan_folder("caveflyer").iterdir()}
    assert fingerprint() == first
    assert {path: path.stat().st_mtime_ns for path in plan_folder("caveflyer").iterdir()} == written

    # Half the plans are damaged, and the rest are made again by another dataset.
    for number, path in enumerate(sorted(written)):
        path.write_text('{"actions": "5z') if number % 2 else path.unlink()
    other = expert("caveflyer", 400, "1-3", seed=1, use_backgrounds=False)
    assert fingerprint() == first != other.fingerprint()


@pytest.mark.usefixtures("cold")
def test_a_cache_that_cannot_be_written_only_costs_time():
    plan_folder("caveflyer").parent.touch()
    assert len(expert("caveflyer", 5, 185)) == 5


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        ("CartPole-v1", {}, "no expert for CartPole-v1, only for procgen:maze"),
        ("procgen:ninja", {}, "no expert for procgen:ninja"),
        ("procgen:miner", {"distribution_mode": "hard"}, "easy mode only"),
    ],
)
def test_an_environment_without_an_expert_is_refused(env, arguments, message):
    with pytest.raises(InputError, match=message):
        collect(env, 10, Progress(), env_args=arguments, policy="expert")
