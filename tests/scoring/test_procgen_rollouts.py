import zlib
from collections import Counter
from functools import partial

import numpy as np
import pytest

from adaptlam.data.pair import Layout
from adaptlam.envs.factory import env_factory
from adaptlam.jobs.collect import collect
from adaptlam.networks.layers import Init
from adaptlam.networks.nets import Architecture, Net
from adaptlam.networks.scaler import Scaler
from adaptlam.progress import Progress
from adaptlam.scoring.levels import draws_of, level_returns, spread
from adaptlam.scoring.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.training.policies.policy import Actors

pytestmark = pytest.mark.usefixtures("procgen")


def erratic(frames):
    """Deterministic, and varied enough to win some levels and get stuck on others."""
    return np.array([(1, 7, 3, 5, 5, 7)[zlib.crc32(frame.tobytes()) % 6] for frame in frames])


def plain_return(act, factory, level):
    with factory() as env:
        frame, _ = env.reset(options={"level": level})
        total, over = 0.0, False
        while not over:
            frame, reward, terminated, truncated, _ = env.step(act(frame[None])[0])
            total, over = total + reward, terminated or truncated
    return total


def greedy_returns(act, settings, levels, max_open):
    games = [(level, None) for level in levels]
    found = level_returns(lambda frames: np.eye(15)[act(frames)], settings, games, max_open)
    return {level: earned for (level, _), earned in found.items()}


def untrained(seeds):
    layout = Layout("image", (64, 64, 3), "discrete", 15)
    shape = Architecture(layout, (16,), "nature", False)
    return Actors(Scaler(shape, len(seeds)), Net(Init(seeds), shape, 15))


@pytest.mark.parametrize(("game", "count"), [("miner", 12), ("climber", 8)])
def test_shortcuts_give_the_returns_of_playing_to_the_end(game, count):
    factory = env_factory(f"procgen:{game}", {}, 1000)
    expected = {level: plain_return(erratic, factory, level) for level in range(count)}
    assert len(set(expected.values())) > 1
    assert greedy_returns(erratic, factory.procgen, range(count), max_open=5) == expected


def test_stopping_early_on_maze_gives_the_returns_of_playing_to_the_end():
    arguments = {"levels": "0-19"}
    factory = env_factory("procgen:maze", arguments, 1000)
    data = collect("procgen:maze", 600, Progress(), env_args=arguments, policy="expert")
    # Copies the expert's slips too, so some episodes win and some circle far from the start.
    seen = {f.tobytes(): a for f, a in zip(data.observations, data.actions, strict=True)}

    def imitate(frames):
        return np.array([seen.get(f.tobytes(), erratic([f])[0]) for f in frames])

    expected = {level: plain_return(imitate, factory, level) for level in range(20)}
    assert set(expected.values()) == {0, 10}
    assert greedy_returns(imitate, factory.procgen, range(20), max_open=7) == expected


def test_a_pack_scores_as_its_members_do_one_step_at_a_time():
    factory = env_factory("procgen:miner", {"levels": "0-15", "max_episode_steps": 12}, 1000)
    actors = untrained([0, 1, 2, 3])
    seeds = np.tile(episode_seeds(0, Purpose.SCORE, 16), (4, 1))
    returns = rollouts(actors, factory, seeds, skip=[False, True, False, False])
    assert np.isnan(returns[1]).all()
    for member in (0, 2, 3):
        act = actors.policy(member, 0.0, 0).act
        assert returns[member].tolist() == [plain_return(act, factory, n) for n in range(16)]
    assert len({tuple(row) for row in returns[[0, 2, 3]]}) > 1


def test_drawn_play_is_that_of_a_plain_loop_with_the_episode_s_own_draws():
    factory = env_factory("procgen:miner", {"levels": "0-3", "max_episode_steps": 40}, 1000)
    actors, seeds = untrained([0]).acting(True), episode_seeds(0, Purpose.SCORE, 8)
    policy, expected = actors.policy(0, 0.0, 0), []
    for level, seed in zip([0, 1, 2, 3] * 2, seeds.tolist(), strict=True):
        expected.append(plain_return(partial(policy.act, rng=draws_of(seed)), factory, level))
    assert rollouts(actors, factory, seeds[None])[0].tolist() == expected
    assert expected[:4] != expected[4:]


def test_the_policy_is_asked_once_per_frame_and_a_level_is_played_once():
    asked = []

    def stand_still(frames):
        asked.append(len(frames))
        return np.full(len(frames), 4)

    settings = env_factory("procgen:maze", {}, 1000).procgen
    assert greedy_returns(stand_still, settings, [3, 4, 3, 5, 4], 128) == {3: 0, 4: 0, 5: 0}
    assert asked == [3]


def test_episodes_cover_the_levels_evenly():
    levels = range(100, 110)
    assert spread(levels, episode_seeds(0, Purpose.SCORE, 10)) == list(levels)
    counts = Counter(spread(levels, episode_seeds(0, Purpose.SCORE, 25)))
    assert set(counts) == set(levels)
    assert sorted(counts.values()) == [2] * 5 + [3] * 5


def test_a_sample_of_levels_follows_the_seeds_and_has_no_repeats():
    levels = range(2**31 - 1)
    first, again, other = (spread(levels, episode_seeds(s, Purpose.SCORE, 20)) for s in (0, 0, 1))
    assert first == again != other
    assert len(set(first)) == 20
