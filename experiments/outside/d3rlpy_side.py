"""Trains d3rlpy's learners on the pooled rows, and then acts for `peers.py`, in its own Python."""

import os
import pickle
import sys

requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)

import d3rlpy  # noqa: E402
import torch  # noqa: E402
from d3rlpy import algos, preprocessing  # noqa: E402

CONFIGS = {"bc": algos.BCConfig, "iql": algos.IQLConfig, "td3bc": algos.TD3PlusBCConfig}
STEPS = 5000

torch.set_num_threads(1)
arrays, name = pickle.load(requests)
data = d3rlpy.dataset.MDPDataset(**arrays)
small = d3rlpy.models.VectorEncoderFactory([64, 64])
options = {"observation_scaler": preprocessing.StandardObservationScaler(), "batch_size": 256}
for key in CONFIGS[name].__dataclass_fields__:
    if key.endswith(("encoder_factory", "learning_rate")):
        options[key] = small if key.endswith("factory") else 1e-3
d3rlpy.seed(0)
learner = CONFIGS[name](**options).create(device="cpu:0")
quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
learner.fit(data, n_steps=STEPS, n_steps_per_epoch=STEPS, **quiet)
while requests.peek():
    pickle.dump(learner.predict(pickle.load(requests)), answers)
    answers.flush()
