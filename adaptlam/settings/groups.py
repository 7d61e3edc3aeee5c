"""The settings in groups. Each part of the code takes its own group, and `Spec` joins them all."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    field_validator,
)

from adaptlam.settings import searchable
from adaptlam.settings.base import Settings
from adaptlam.settings.candidate import AUTO, CORRECTED, PLAIN
from adaptlam.settings.fields import (
    ActorWeights,
    EncoderName,
    Names,
    PathText,
    Shares,
    Weights,
    Widths,
)

PAPER_GRID = (0.0, 0.2, 0.4, 0.5, 0.6, 0.8, 1.0)
NO_HISTORY = "none"
MAX_HORIZON = 10_000
MAX_SOURCES = 16
# The learners that have no value function, and take the sources as they are.
DIRECT = ("bc", "model")
LONG_DISCOUNT = 0.99

AlgoName = Literal["cql", "iql", "bcq", "td3bc", "bc", "model", "tabular"]
Discount = Annotated[float, Field(ge=0, lt=1)]
Limits = Annotated[Shares, Field(max_length=256)]
Searches = Annotated[dict[str, tuple[float, float]], BeforeValidator(searchable.parse)]


class DeviceSettings(Settings):
    device: Literal["cpu", "cuda"] = "cpu"
    """cpu or cuda."""
    bf16: bool = False
    """With cuda: compute the hidden layers and convolutions in bfloat16."""
    gpus_per_trial: float | None = Field(None, gt=0, le=1)
    """Share of a GPU that a trial reserves, with device cuda (1)."""


class LearnerSettings(DeviceSettings):
    """How a policy is trained."""

    algo: AlgoName = "cql"
    preset: Literal["paper", "locomotion"] | None = None
    """Start from named settings: the paper's Table 5, or those usual for MuJoCo robots."""
    steps: int = Field(5000, ge=1, le=10**9)
    """Gradient steps per policy."""
    hidden: Widths = (64, 64)
    """Widths of the hidden layers."""
    encoder: EncoderName = "nature"
    """For images: the nature or impala network, or on a CPU, learned or whitened features."""
    layer_norm: bool = True
    """Normalise each hidden layer before its ReLU."""
    batch_size: int = Field(256, ge=2, le=65536, multiple_of=2)
    """Transitions per step, half from each dataset."""
    gamma: Discount = LONG_DISCOUNT
    learning_rate: float = Field(1e-3, gt=0)
    """Adam's learning rate."""
    actor_learning_rate: float | None = Field(None, gt=0)
    """The actor's own learning rate, where it is not learning_rate."""
    actor_decay: Literal["none", "cosine"] = "none"
    """With cosine, the actor's learning rate falls to 0 over the steps."""
    target_rate: float = Field(0.05, gt=0, le=1)
    """Share of the way that target networks move each step."""
    grad_clip: float | None = Field(None, gt=0)
    """Largest gradient norm of each network."""
    average_last: float = Field(0.3, ge=0, le=1)
    """Keep the policy's mean weights over this last share of the steps. 0 keeps the last."""
    scale_rewards: bool = True
    """Divide rewards by their root mean square during training."""
    cql_alpha: float = Field(0.1, ge=0)
    """CQL: weight of the conservative penalty."""
    cql_samples: int = Field(3, ge=1, le=100)
    """CQL, continuous actions: actions drawn from each of the penalty's three proposals."""
    cql_stride: int = Field(1, ge=1, le=1024)
    """CQL, continuous actions: take the penalty on one row in this many, which is faster."""
    expectile: float = Field(0.8, gt=0, lt=1)
    """IQL: the expectile of Q that V learns."""
    inverse_temperature: float = Field(10.0, ge=0)
    """IQL: multiplies the advantage in the actor's weights."""
    warm_up: float = Field(0.0, ge=0, le=1)
    """IQL: the share of the steps over which inverse_temperature rises from 0."""
    behaviour_penalty: float = Field(0.0, ge=0)
    """IQL, continuous actions: weight of OTDF's term, which keeps to the target's actions."""
    bcq_threshold: float = Field(0.3, ge=0, le=1)
    """BCQ: an action is allowed if the data makes it this likely, against the likeliest."""
    td3bc_alpha: float = Field(2.5, ge=0)
    """TD3+BC: weight of Q against imitating the data."""
    policy_delay: int = Field(1, ge=1, le=1000)
    """TD3+BC: the actor and the target networks move once in this many steps."""
    max_change: Limits = ()
    """bc, model: the most that an action may change in a step. One number, or one for each."""
    act: Literal["auto", "greedy", "drawn"] = "auto"
    """Discrete actions: take the best, or draw one. With an environment, auto scores both."""
    seeds: int = Field(3, ge=1, le=100)
    """How many seeds to train for each λ. Unless it is given, train takes 1."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The first seed."""

    @property
    def training_seeds(self) -> tuple[int, ...]:
        return tuple(range(self.seed, self.seed + self.seeds))


class MixSettings(Settings):
    """How the source enters training."""

    lam: Weights | Literal["auto", "adaptive"] = "auto"
    """Weight on the sources: a value, a list such as 0,0.5,1, auto to predict it, or adaptive."""
    method: Names = (AUTO,)
    """plain, corrected, dara, igdf, igdf-25, otdf, or a list. auto is one of the first two."""
    shares: Shares = ()
    """How train divides λ among several sources, such as 3,1. By default it is predicted."""
    actor_lam: ActorWeights | Literal["auto"] | None = None
    """The sources' weight in the actor's loss (λ), a list such as lam,0, or auto."""

    @property
    def actor_lams(self) -> tuple[float | None, ...]:
        """Those that the job may train with, the usual one first. None is λ."""
        if self.actor_lam == AUTO:
            return None, 0.0
        return tuple(None if isinstance(x, str) else x for x in self.actor_lam or ["lam"])

    @property
    def given_shares(self) -> tuple[float, ...]:
        """Scaled to add up to 1. One source has none."""
        return tuple(x / sum(self.shares) for x in self.shares) if len(self.shares) > 1 else ()

    @property
    def methods(self) -> tuple[str, ...]:
        """Those that the job may train with."""
        return (PLAIN, CORRECTED) if self.method == (AUTO,) else self.method


class PredictorSettings(LearnerSettings):
    """How λ is predicted. The predictor's pilot trains as the learner does."""

    estimator: Literal["held-out", "literal"] = "held-out"
    """How ς and ξ are estimated; literal is the paper's plug-in, for tabular only."""
    form: Literal["mean", "max"] = "mean"
    """Take ς and ξ as means over states and actions, or as maxima."""
    beta: float | None = Field(None, ge=1e-6, le=1e6)
    """Use this density ratio β instead of estimating it."""
    history: PathText = None
    """Calibrate with this run directory's or exported history, or none, instead of your own."""
    folds: int = Field(5, ge=2, le=20)
    """Target folds, each held out in turn."""
    pilot_steps: int | None = Field(None, ge=1, le=10**9)
    """Gradient steps of the predictor's pilot (half of steps, at most 1000)."""

    @field_validator("history")
    @classmethod
    def _one_spelling(cls, value: str | None) -> str | None:
        """It is part of what a run is, so it must not depend on the working directory."""
        if value is None or value.lower() == NO_HISTORY:
            return value and NO_HISTORY
        return str(Path(value).expanduser().absolute())


class ScoringSettings(LearnerSettings):
    """How policies are scored. Fitted Q's evaluators train as the learner does."""

    env: str | None = None
    """Gymnasium id of the target environment, in which policies are scored."""
    env_args: dict[str, JsonValue] = Field(default_factory=dict)
    """Constructor arguments or attributes of the environment."""
    episodes: int = Field(20, ge=1, le=100_000)
    """Episodes that score each trained policy."""
    episode_cap: int = Field(1000, ge=1)
    """Steps after which an episode is cut, in an environment with no time limit."""
    max_episodes: int | None = Field(None, ge=1, le=10**9)
    """Most target episodes in the whole job; they go to the λ still in contention."""
    fqe_steps: int | None = Field(None, ge=1, le=10**9)
    """Fitted Q: gradient steps of each evaluator (half of steps)."""
    horizon: int | None = Field(None, ge=1, le=MAX_HORIZON)
    """With no environment: the most steps in a real episode (as in the logs, at most 1000)."""
    max_cost: float | None = None
    """The most that an episode's costs may sum to, on average. The model learner trains for it."""
    score_by: str | None = None
    """The scorer by name, in place of the first that the job can use."""


class SearchSettings(Settings):
    """How tune searches, and compares what it finds."""

    tuner: Literal["grid", "optuna", "pbt", "pb2"] = "optuna"
    """How to search for λ."""
    trials: int | None = Field(None, ge=1, le=101)
    """How many λ to try (Optuna: 10, or 3 warm-started; grid: evenly spaced; PBT, PB2: 4)."""
    warm_start: bool = False
    """Start the search from the calibrated prediction."""
    sampler: Literal["gp", "tpe", "random"] = "gp"
    """Optuna: a Gaussian process, TPE or random draws choose the later trials."""
    prune: bool = False
    """Optuna: score trials on the way too, and stop the poor ones."""
    time_budget: float | None = Field(None, gt=0)
    """Optuna: seconds after which no trial starts. It lifts the default limit on trials."""
    also_search: Searches = Field(default_factory=dict)
    """Optuna: other settings to search, as in expectile,learning_rate=1e-4:1e-2."""
    generations: int = Field(5, ge=2, le=1000)
    """PBT, PB2: how many times the members are scored."""
    grid: Weights = PAPER_GRID
    """The λ values that the grid tuner tries."""
    compare_seeds: int | None = Field(None, ge=2, le=200)
    """Fresh seeds on which the candidates are retrained (twice seeds)."""
    compare_adaptive: bool = False
    """Add adaptive λ to the comparison."""

    @property
    def population(self) -> bool:
        return self.tuner in ("pbt", "pb2")


class ClusterSettings(DeviceSettings):
    """Where trials run."""

    address: str | None = None
    """Join the Ray cluster at this address instead of starting a local one."""
    autoscale: int | None = Field(None, ge=1, le=101)
    """The cluster adds nodes on demand: wait for them, and run this many trials at once."""
    cpus_per_trial: float = Field(1, gt=0)
    """CPUs that a trial reserves."""
