"""The robots, how their targets differ, and the scale of their scores."""

from typing import Any, NamedTuple

import gymnasium as gym

from adaptlam.envs.factory import EnvFactory, env_factory

EPISODE_STEPS = 1000


class Robot(NamedTuple):
    env: str
    arguments: dict[str, Any]
    joints: dict[str, tuple[float, float]]
    """What the kinematic change multiplies these joints' lower and upper limits by."""
    random: float
    experts: dict[str, float]
    """With `random`, the returns that score 0 and 100. They are those of OTDF's info.py."""


ROBOTS = {
    "hopper": Robot(
        "Hopper-v5",
        {},
        {"thigh_joint": (0.001, 1), "foot_joint": (0.4, 0.4)},
        -26.336,
        {"gravity": 3234.3, "kinematic": 2842.73},
    ),
    "halfcheetah": Robot(
        "HalfCheetah-v5",
        {},
        {"bthigh": (0.01, 0.01)},
        -280.179,
        {"gravity": 9509.15, "kinematic": 7065.03},
    ),
    "walker2d": Robot(
        "Walker2d-v5",
        # The actors and the published logs are from before v5 gave both feet the same friction.
        {"xml_file": "walker2d.xml"},
        {"foot_joint": (0.01, 0.01)},
        10.079,
        {"gravity": 5194.713, "kinematic": 3257.51},
    ),
}


TUNING_ROBOT = "hopper"


class Task(NamedTuple):
    robot: str
    change: str
    """gravity or kinematic."""
    logs: str
    """Who made the target's logs: the source's actor, or a published policy such as medium."""
    source: str = "actor"
    """The actor, or a D4RL dataset such as medium."""

    @property
    def name(self) -> str:
        return f"{self.robot}-{self.change}-{self.logs}-from-{self.source}"

    def score(self, episode_return: float) -> float:
        robot = ROBOTS[self.robot]
        return 100 * (episode_return - robot.random) / (robot.experts[self.change] - robot.random)


def env_args(name: str, change: str | None) -> dict[str, Any]:
    """With no change, those of the source."""
    robot = ROBOTS[name]
    if change is None:
        return robot.arguments
    if change == "gravity":
        return robot.arguments | {"model.opt.gravity": [0, 0, -4.905]}
    with gym.make(robot.env, **robot.arguments) as env:
        model = env.unwrapped.model
        for joint, factors in robot.joints.items():
            model.joint(joint).range[:] *= factors
        return robot.arguments | {"model.jnt_range": model.jnt_range.tolist()}


def factory(name: str, change: str | None) -> EnvFactory:
    return env_factory(ROBOTS[name].env, env_args(name, change), EPISODE_STEPS)
