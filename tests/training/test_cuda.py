"""CUDA against the CPU. These need a GPU, and not Ray."""

import numpy as np
import pytest
import torch

import adaptlam
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.scoring_plan import ScoringPlan
from adaptlam.settings.spec import make_spec
from adaptlam.training.features import with_features
from adaptlam.training.pack import Member
from tests import samples
from tests.plant import logs
from tests.training import test_direct as direct
from tests.training.rig import Learner, same, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
MEMBERS = (0.3, 0), (1.0, 1), (0.0, 0)


def test_cuda_agrees_with_the_cpu_while_lambda_changes(learner):
    on_cpu, on_gpu = (learner.pack(*MEMBERS, device=device) for device in ("cpu", "cuda"))
    # The second change alters the weights that a graph reads, and the third the batch's shape.
    for lambdas in ([0.3, 1, 0], [0.8, 0.1, 0.5], [1, 1, 1]):
        for pack in (on_cpu, on_gpu):
            pack.set_lambdas(lambdas)
        same(on_gpu.train(15), on_cpu.train(15), 1e-4)
    for k in range(len(MEMBERS)):
        same(weights(on_gpu, k), weights(on_cpu, k), 1e-4)


@pytest.mark.parametrize("encoder", ["nature", "impala", "whitened", "learned"])
def test_cuda_agrees_with_the_cpu_on_images(learner, encoder):
    pair = samples.pair(discrete=learner.discrete, shape=(36, 36, 3))
    # Rounding can flip a principal component, so both devices get the CPU's features.
    pair = with_features(pair, make_spec({"algo": "cql", "encoder": encoder}))
    options = {"pair": pair, "steps": 6, "encoder": encoder, "learning_rate": 1e-4}
    on_cpu, on_gpu = (learner.pack(*MEMBERS, device=d, **options) for d in ("cpu", "cuda"))
    same(on_gpu.train(2), on_cpu.train(2), 5e-3)


def test_the_image_encoder_learns_on_the_gpu():
    pair, spec = (
        samples.pair(shape=(36, 36, 3)),
        make_spec({"encoder": "learned", "device": "cuda"}),
    )
    found = with_features(pair, spec).source.features
    assert np.isfinite(found).all() and 0.3 < found[:, 1].std() < 1.5


def test_a_pack_that_is_divided_holds_less_memory():
    held = []
    for share in (1, 1e-9):
        torch.cuda.empty_cache()
        before = torch.cuda.memory_reserved()
        options = {"pair": samples.pair(shape=(64, 64, 3)), "encoder": "impala", "batch_size": 256}
        members = [(0.5, seed) for seed in range(8)]
        pack = Learner("iql", True).pack(
            *members, device="cuda", steps=6, gpus_per_trial=share, **options
        )
        torch.cuda.empty_cache()
        held.append(torch.cuda.memory_reserved() - before)
        del pack
    assert held[1] < held[0] / 2


def test_steps_never_wait_for_the_gpu(learner):
    pack, done = learner.pack(*MEMBERS, device="cuda", steps=5), []
    torch.cuda.set_sync_debug_mode("error")
    try:
        # Only the mean losses are read back, after the last step.
        with pytest.raises(RuntimeError, match="synchronizing"):
            pack.train(100, done.append)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum(done) == 100


def test_a_graph_goes_on_from_a_checkpoint_exactly(learner, tmp_path):
    pack = learner.pack(*MEMBERS, device="cuda", steps=10)
    pack.save(tmp_path / "pack")
    pack.train(30)
    for heir in (learner.pack(*MEMBERS, device="cuda", steps=steps) for steps in (0, 7)):
        heir.load(tmp_path / "pack")
        heir.train(30)
        same(weights(heir), weights(pack))


def test_too_little_memory_divides_the_pack_and_leaves_the_data_on_the_host(learner):
    roomy = learner.pack(*MEMBERS, device="cuda", steps=20)
    tight = learner.pack(*MEMBERS, device="cuda", steps=20, gpus_per_trial=1e-9)
    assert (len(roomy._groups), len(tight._groups)) == (1, 3)
    assert tight._groups[0][1].samplers[0]._table.frames.is_cpu
    same(weights(tight), weights(roomy), 1e-4)


@pytest.mark.parametrize("shape", [(3,), (36, 36, 3)])
def test_bf16_is_near_float32(learner, shape):
    options = {"pair": samples.pair(discrete=learner.discrete, shape=shape), "device": "cuda"}
    low, full = (
        learner.pack(*MEMBERS, bf16=bf16, learning_rate=1e-4, **options).train(20)["td"]
        for bf16 in (True, False)
    )
    assert not np.array_equal(low, full)
    same(low, full, 0.05)


def test_offline_scores_agree_with_the_cpu(learner):
    pair, scores = samples.pair(discrete=learner.discrete), []
    for device in ("cpu", "cuda"):
        inputs = prepare(pair.target, pair.source, samples.TINY | {"device": device})
        scorer = ScoringPlan(inputs, "fitted-q", {}).for_stage("search", (0,)).scorer
        pack = learner.pack((0.3, 0), steps=10, device=device)
        scores.append(scorer.score(pack.actors(), [Member(0.3, 0)], [False])[0].value)
    same(*scores, 1e-3)


@pytest.mark.parametrize("lam", ["auto", "adaptive"])
def test_a_whole_job_agrees_with_the_cpu(lam, tmp_path):
    data = samples.recorded("Pendulum-v1", 600), samples.recorded("Pendulum-v1", 2000, 1, g=6.0)
    options = samples.TINY | {"lam": lam, "env": "Pendulum-v1", "episodes": 2, "history": "none"}
    on_cpu, on_gpu = (
        adaptlam.train(*data, device=device, out=tmp_path / device, **options).policy
        for device in ("cpu", "cuda")
    )
    assert on_gpu.lam == pytest.approx(on_cpu.lam, abs=0.02)
    assert on_gpu.score == pytest.approx(on_cpu.score, rel=0.02)
    assert adaptlam.load_policy(tmp_path / "cuda").act(np.zeros(3)).shape == (1,)


def test_graphs_follow_the_actor_s_decay_and_delay():
    options = {"policy_delay": 2, "actor_decay": "cosine", "steps": 19}
    on_cpu, on_gpu = (
        Learner("td3bc", False).pack(*MEMBERS, device=d, **options) for d in ("cpu", "cuda")
    )
    same(weights(on_gpu), weights(on_cpu), 1e-4)


def test_the_correction_and_the_model_s_rollouts_agree_with_the_cpu():
    target, source, found = logs(300, 0), logs(2000, 1, offset=0.3), []
    for device in ("cpu", "cuda"):
        model = prepare(target, source, {"device": device}).models().of_target(target, source)
        judged = adaptlam.assess(lambda seen: -seen[:, :1], target, source, device=device)
        found.append((model.correct(source).next_observations, judged.estimate))
    # Over a thousand steps of training, rounding grows to the size of the model's own error.
    assert np.abs(found[0][0] - found[1][0]).mean() < 0.01
    assert found[0][1] == pytest.approx(found[1][1], rel=0.05)


@pytest.mark.parametrize("algo", ["iql", "bc", "model"])
def test_a_job_with_memory_agrees_with_the_cpu(algo, tmp_path):
    options = direct.JOB | {"algo": algo, "steps": 100, "lam": 0.3}
    options |= {"cost": "action > 0.2", "max_cost": 5} if algo == "model" else {}
    errors = []
    for device in ("cpu", "cuda"):
        adaptlam.train(direct.LOGS, direct.SOURCE, device=device, out=tmp_path / device, **options)
        errors.append(direct.error(adaptlam.load_policy(tmp_path / device)))
    assert errors[1] == pytest.approx(errors[0], rel=0.2)
