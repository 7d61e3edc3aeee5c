"""The tabular families, whose policies are scored exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

import adaptlam
from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.settings.spec import Spec, make_spec
from adaptlam.training.pack import Member
from adaptlam.training.tabular import TabularPack
from experiments.benchmark.family import Case, Family, Suite

GAMMA, SOURCE_ROWS, EPISODE = 0.9, 40_000, 10
LAMBDAS = (0, 0.01, 0.03, 0.06, *(k / 10 for k in range(1, 10)), 0.95, 0.99, 1)
TUNING = Suite((0.05, 0.2, 0.4, 0.8), (500, 2000, 6000), 12)
REPORTING = Suite((0, 0.1, 0.3, 0.6, 1), (300, 1000, 4000), 24)


@dataclass(frozen=True)
class MDP:
    moves: np.ndarray
    """`[S, A, S]`."""
    rewards: np.ndarray
    """`[S, A]`."""
    potential: np.ndarray | None = None
    """Φ `[S]`. Logged rewards gain γΦ(s′) − Φ(s), which changes no policy's rank."""

    def value(self, policy: np.ndarray) -> float:
        """The discounted return of action probabilities `[S, A]`, from a uniform start."""
        chain = np.einsum("sa,sat->st", policy, self.moves)
        earned = (policy * self.rewards).sum(axis=1)
        return float(np.linalg.solve(np.eye(len(chain)) - GAMMA * chain, earned).mean())

    def greedy(self, q: np.ndarray) -> float:
        return self.value(np.eye(q.shape[1])[q.argmax(axis=1)])

    def optimal_q(self) -> np.ndarray:
        q = self.rewards
        for _ in range(300):
            q = self.rewards + GAMMA * self.moves @ q.max(axis=1)
        return q

    def span(self) -> tuple[float, float]:
        """The returns of the random and the optimal policy."""
        q = self.optimal_q()
        return self.value(np.full(q.shape, 1 / q.shape[1])), self.greedy(q)

    def sample(self, rows: int, rng: np.random.Generator) -> Transitions:
        """Episodes of random actions from uniform starts."""
        episodes, (size, choices) = rows // EPISODE, self.rewards.shape
        states, actions = (
            [rng.integers(size, size=episodes)],
            rng.integers(choices, size=(EPISODE, episodes)),
        )
        below = self.moves.cumsum(axis=-1)[..., :-1]
        for action in actions:
            states.append((below[states[-1], action] < rng.random((episodes, 1))).sum(axis=1))
        path, done = np.array(states).T, actions.T.ravel()
        rewards = self.rewards[path[:, :-1].ravel(), done]
        if self.potential is not None:
            rewards += (GAMMA * self.potential[path[:, 1:]] - self.potential[path[:, :-1]]).ravel()
        return adaptlam.load(
            {
                "observations": path[:, :-1].ravel(),
                "actions": done,
                "rewards": rewards,
                "next_observations": path[:, 1:].ravel(),
                "terminals": np.zeros(len(done)),
                "timeouts": np.arange(len(done)) % EPISODE == EPISODE - 1,
            }
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Table(Family):
    """Each draw has an MDP of its own. Returns run from 0, random, to 1, optimal."""

    make: Callable[[np.random.Generator, float], MDP]
    lambdas: tuple[float, ...] = LAMBDAS
    ceiling: float | None = 1.0
    tuning: Suite = TUNING
    reporting: Suite = REPORTING

    def spec(self, case: Case) -> Spec:
        return make_spec({"algo": "tabular", "gamma": GAMMA, "steps": 200, "seed": case.draw})

    def pair(self, case: Case) -> Pair:
        rng = np.random.default_rng(case.data_seed)
        target, source = (_mdp(self, case.suite, case.draw, gap) for gap in (0, case.gap))
        return Pair(target.sample(case.size, rng), source.sample(SOURCE_ROWS, rng))

    def curve(self, case: Case) -> list[float]:
        spec, mdp = self.spec(case), _mdp(self, case.suite, case.draw, 0)
        pack = TabularPack(self.pair(case), [Member(lam, 0) for lam in self.lambdas], spec)
        pack.train(spec.steps)
        random, optimal = mdp.span()
        states = np.tile(np.arange(len(mdp.rewards)), (len(pack), 1))
        choices = np.eye(mdp.rewards.shape[1])[pack.actors().act(states)]
        return [(mdp.value(policy) - random) / (optimal - random) for policy in choices]

    def floor(self) -> float:
        return 0.0


@cache
def _mdp(family: Table, suite: str, draw: int, gap: float) -> MDP:
    return family.make(np.random.default_rng([suite == "tuning", draw]), gap)


def _random_mdp(rng: np.random.Generator, gap: float) -> MDP:
    ours, other = rng.dirichlet(np.full(30, 0.1), (2, 30, 4))
    rewards = np.repeat(rng.uniform(size=(30, 1)), 4, axis=1)
    return MDP((1 - gap) * ours + gap * other, rewards)


def _gridworld(rng: np.random.Generator, gap: float) -> MDP:
    """A move slips any way 30% of the time. In the source it also veers right, up to 70%."""
    side = 6
    places = np.stack(np.divmod(np.arange(side**2), side), axis=1)
    reached = (places[:, None] + [(0, 1), (1, 0), (0, -1), (-1, 0)]).clip(0, side - 1)
    sure = np.eye(side**2)[reached @ [side, 1]]
    aimed = (1 - 0.7 * gap) * sure + 0.7 * gap * np.roll(sure, -1, axis=1)
    rewards = np.zeros((side**2, 4))
    rewards[rng.choice(side**2, 8, replace=False)] = np.array([1, 0.5, *[-1] * 6])[:, None]
    return MDP(0.7 * aimed + 0.3 * sure.mean(axis=1, keepdims=True), rewards)


def _shaped(rng: np.random.Generator, gap: float) -> MDP:
    """Up to a gap of ½, the source has the target's optimal policy for all its differences.

    Its rewards are scaled, offset and shaped, and each state's worst action leads more often to
    the worst state. Beyond ½, its transitions are also mixed with another MDP's.
    """
    ours, other = rng.dirichlet(np.full(40, 0.08), (2, 40, 3))
    rewards = rng.uniform(size=(40, 1)) + 0.2 * rng.uniform(size=(40, 3))
    q = MDP(ours, rewards).optimal_q()
    astray = gap * (q == q.min(axis=1, keepdims=True))[..., None]
    harmless = (1 - astray) * ours + astray * np.eye(40)[q.max(axis=1).argmin()]
    mixed = 1.6 * max(gap - 0.5, 0)
    return MDP(
        (1 - mixed) * harmless + mixed * other,
        (1 + gap) * rewards + gap / 4,
        potential=gap * rng.normal(size=40),
    )


FAMILIES = (
    Table(
        name="random-mdp",
        # 30 states and 4 actions; the source's transitions are mixed with another MDP's.
        make=_random_mdp,
    ),
    Table(
        name="gridworld",
        # A slippery 6 × 6 grid with prizes and pits; in the source, moves veer to the right.
        make=_gridworld,
    ),
    Table(
        name="shaped",
        # 40 states and 3 actions; most of the source's bias changes no decision.
        make=_shaped,
    ),
)
