"""d3rlpy 2.8.1, set up to do what a spec asks of adaptlam. It needs d3rlpy's own environment."""

import json
import logging
import sys

import d3rlpy
import gymnasium
import numpy as np
import structlog
from d3rlpy import algos, optimizers, preprocessing
from d3rlpy.constants import ActionSpace
from d3rlpy.dataset import MDPDataset, MixedReplayBuffer
from d3rlpy.models import PixelEncoderFactory, VectorEncoderFactory

from adaptlam import load
from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.networks.moments import Mixture
from adaptlam.settings.spec import Spec, make_spec
from adaptlam.training.algorithms.cql import START_TEMPERATURE

structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))


def buffer(data: Transitions) -> MDPDataset:
    seen, discrete = data.observations, data.action_kind == "discrete"
    return MDPDataset(
        np.ascontiguousarray(seen.transpose(0, 3, 1, 2)) if seen.ndim == 4 else seen,
        data.actions.reshape(len(data), -1),
        data.rewards,
        data.terminated,
        data.truncated,
        action_space=ActionSpace.DISCRETE if discrete else ActionSpace.CONTINUOUS,
        action_size=data.action_size,
    )


def learner(
    pair: Pair, buffers: list[MDPDataset], spec: Spec, lam: float, seed: int, compiled: bool = False
) -> tuple[algos.QLearningAlgoBase, MixedReplayBuffer]:
    d3rlpy.seed(seed)
    config = _config(pair, spec, lam)
    config.compile_graph = compiled
    algorithm = config.create(device=spec.device == "cuda" and "cuda:0")
    algorithm.build_with_dataset(buffers[0])
    return algorithm, MixedReplayBuffer(*buffers, secondary_mix_ratio=lam)


def _config(pair: Pair, spec: Spec, lam: float) -> d3rlpy.base.LearnableConfig:
    layout, rate = pair.layout, spec.learning_rate
    shared = {"batch_size": spec.batch_size, "gamma": spec.gamma} | _scalers(pair, lam)
    if layout.observation_kind == "image":
        # Its only network for pixels is the Nature one, with one hidden layer.
        net = PixelEncoderFactory(feature_size=spec.hidden[0] if spec.encoder == "nature" else 512)
    else:
        net = VectorEncoderFactory(list(spec.hidden), use_layer_norm=spec.layer_norm)
    if layout.discrete:
        assert spec.algo == "cql", "d3rlpy has no discrete IQL"
        # It copies its target network at intervals, where ours follows a little at each step.
        return algos.DiscreteCQLConfig(
            learning_rate=rate,
            encoder_factory=net,
            alpha=spec.cql_alpha,
            target_update_interval=round(1 / spec.target_rate),
            **shared,
        )
    shared |= {"actor_learning_rate": spec.actor_learning_rate or rate}
    shared |= {"critic_learning_rate": rate, "tau": spec.target_rate}
    if spec.actor_decay == "cosine":
        decay = optimizers.CosineAnnealingLRFactory(spec.steps)
        shared |= {"actor_optim_factory": optimizers.AdamFactory(lr_scheduler_factory=decay)}
    shared |= {"actor_encoder_factory": net, "critic_encoder_factory": net}
    if spec.algo == "iql":
        return algos.IQLConfig(
            value_encoder_factory=net,
            expectile=spec.expectile,
            weight_temp=spec.inverse_temperature,
            **shared,
        )
    return algos.CQLConfig(
        conservative_weight=spec.cql_alpha,
        alpha_learning_rate=0.0,
        temp_learning_rate=rate,
        initial_temperature=START_TEMPERATURE,
        n_action_samples=spec.cql_samples,
        **shared,
    )


def _scalers(pair: Pair, lam: float) -> dict[str, object]:
    """The scaling that a member with this λ has."""
    mixture = Mixture(pair, [lam])
    size = np.sqrt(mixture.mean(lambda data: np.square(data.rewards).mean())).item()
    scalers = {"reward_scaler": preprocessing.MultiplyRewardScaler(1 / size)}
    if pair.layout.observation_kind == "image":
        return scalers | {"observation_scaler": preprocessing.PixelObservationScaler()}
    (mean,), (spread,) = mixture.observation_moments()
    scalers["observation_scaler"] = preprocessing.StandardObservationScaler(mean, spread, eps=0)
    if not pair.layout.discrete:
        actions = pair.source.actions
        scalers["action_scaler"] = preprocessing.MinMaxActionScaler(actions.min(0), actions.max(0))
    return scalers


def sweep(spec: Spec) -> list[list[float]]:
    """The loop that a user would write: the mean return of each λ and seed."""
    pair = Pair(load(spec.target), load(spec.source))
    buffers = [buffer(pair.target), buffer(pair.source)]

    def trained_return(lam: float, seed: int) -> float:
        algorithm, mixed = learner(pair, buffers, spec, lam, seed)
        quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
        algorithm.fit(mixed, spec.steps, n_steps_per_epoch=spec.steps, **quiet)
        if spec.env.startswith("procgen:"):
            return _on_levels(algorithm, spec)
        env = gymnasium.make(spec.env)
        env.reset(seed=seed)
        return d3rlpy.metrics.evaluate_qlearning_with_environment(algorithm, env, spec.episodes)

    return [[trained_return(lam, seed) for seed in spec.training_seeds] for lam in spec.lam]


def _on_levels(algorithm: algos.QLearningAlgoBase, spec: Spec) -> float:
    """It has no Procgen, so it gets our scoring, shortcuts and all."""
    from adaptlam.envs.factory import env_factory
    from adaptlam.scoring.levels import level_returns

    def act(frames: np.ndarray) -> np.ndarray:
        return algorithm.predict(frames.transpose(0, 3, 1, 2))

    game = env_factory(spec.env, spec.env_args, spec.episode_cap).procgen
    return float(np.mean(list(level_returns(act, game, game.levels, 32).values())))


def square_td_errors() -> None:
    """Its discrete critics have a Huber loss and no setting for it; ours square the error."""
    from d3rlpy.models.torch.q_functions import mean_q_function

    mean_q_function.compute_huber_loss = lambda value, target: (value - target) ** 2


if __name__ == "__main__":
    if "squared" in sys.argv[2:]:
        square_td_errors()
    print(json.dumps(sweep(make_spec({"algo": "cql", "gamma": 0.99} | json.loads(sys.argv[1])))))
