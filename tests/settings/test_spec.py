import pytest

from adaptlam import InputError
from adaptlam.settings import specfile
from adaptlam.settings.spec import make_spec


def test_the_preset_is_table_5_and_yields_to_the_user():
    spec = make_spec({"preset": "paper", "batch_size": 64})
    assert (spec.learning_rate, spec.hidden, spec.gamma, spec.episodes) == (5e-4, (256,), 0.99, 500)
    assert (spec.cql_alpha, spec.grad_clip) == (4, 0.1)
    assert (spec.expectile, spec.inverse_temperature) == (0.8, 0.1)
    assert spec.grid == (0, 0.2, 0.4, 0.5, 0.6, 0.8, 1)
    assert (make_spec({"preset": "paper"}).batch_size, spec.batch_size) == (256, 64)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {"algo": "iql", "actor_decay": "cosine", "expectile": 0.7, "inverse_temperature": 3}),
        ({"method": ("otdf",)}, {"actor_lam": "auto"}),
        ({"actor_lam": None}, {"method": ("plain",), "average_last": 0.3}),
        ({"algo": "CQL"}, {"cql_alpha": 5, "cql_samples": 10, "actor_learning_rate": 1e-4}),
        ({"algo": "td3bc"}, {"policy_delay": 2, "actor_decay": "none", "scale_rewards": False}),
        # These are the usual defaults too, and must not be taken for not given.
        ({"steps": 5000, "actor_decay": "none"}, {}),
        ({"algo": "cql", "actor_learning_rate": None, "scale_rewards": True}, {}),
    ],
)
def test_the_locomotion_preset_follows_the_algorithm_and_yields_to_the_user(given, expected):
    spec = make_spec({"preset": "Locomotion"} | given)
    wanted = {"hidden": (256, 256), "learning_rate": 3e-4, "target_rate": 0.005} | given | expected
    assert spec.algo == wanted.pop("algo", "iql").lower()
    assert {name: getattr(spec, name) for name in wanted} == wanted
    # The service's client sends only what was set, and a run directory holds everything.
    for unset in (True, False):
        assert make_spec(spec.model_dump(mode="json", exclude_unset=unset)) == spec


def test_lists_in_any_spelling():
    assert make_spec({"lam": "0, 0.5,0.5"}).lam == make_spec({"lam": [0, 0.5]}).lam == (0, 0.5)
    assert make_spec({"lam": 0.3}).lam == (0.3,)


@pytest.mark.parametrize(
    "given",
    [
        "cql_alpha, learning-rate=5e-4:1e-2",
        ["cql_alpha", "learning_rate=5e-4:0.01"],
        {"cql_alpha": None, "learning_rate": ["5e-4", 0.01]},
    ],
)
def test_ranges_in_any_spelling(given):
    wanted = {"cql_alpha": (0.01, 10), "learning_rate": (5e-4, 0.01)}
    assert make_spec({"also_search": given}).also_search == wanted


def test_choices_in_any_case():
    assert make_spec({"algo": "IQL"}).algo == "iql"


def test_fresh_seeds_are_not_the_search_seeds():
    spec = make_spec({"seed": 10, "seeds": 2})
    assert (spec.training_seeds, spec.fresh_seeds) == ((10, 11), (12, 13, 14, 15))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lam": 1.5}, "lam cannot be 1.5.*between 0 and 1"),
        ({"lam": "0,-0.1"}, "between 0 and 1"),
        ({"lam": "nan"}, "between 0 and 1"),
        ({"learning_rat": 1}, "Did you mean 'learning_rate'"),
        ({"algo": "sac"}, "'model' or 'tabular'"),
        ({"gamma": 1}, "less than 1"),
        ({"steps": True}, "steps cannot be True"),
        ({"batch_size": 33}, "multiple of 2"),
        ({"batch_size": 24, "cql_stride": 8}, "does not divide each dataset.s 12 rows"),
        ({"device": "tpu"}, "'cpu' or 'cuda'"),
        ({"gpus_per_trial": 0.5}, "--device cuda"),
        ({"grid": "0,1"}, "--tuner grid"),
        ({"tuner": "grid", "warm_start": True}, "--tuner optuna"),
        ({"generations": 3}, "--tuner pbt"),
        ({"tuner": "pb2", "trials": 1}, "2 or more trials"),
        ({"max_episodes": 9}, "--env"),
        ({"also_search": "learning_rat"}, "Did you mean 'learning_rate'"),
        ({"also_search": "cql_alpha=2:1"}, "LOW:HIGH"),
        ({"also_search": {"expectile": [0.5, 1]}, "algo": "iql"}, "HIGH < 1"),
        ({"actor_lam": "lam,2"}, "actor_lam cannot be 'lam,2'.*between 0 and 1"),
        ({"also_search": "actor_lam=0:2"}, "0 ≤ LOW < HIGH ≤ 1"),
        ({"also_search": "actor_lam", "actor_lam": "0,1"}, "only one"),
        ({"algo": "cql", "also_search": "expectile"}, "cql does not use expectile"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        make_spec(options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    text = "# λ\r\ntarget: t.npz\r\nlearning_rate: 5e-4\r\nenv: X\r\nenv_args: {g: 1e1}\r\n"
    (tmp_path / "spec.yaml").write_bytes(text.encode(encoding))
    spec = make_spec(specfile.read_options(tmp_path / "spec.yaml"))
    assert (spec.target, spec.learning_rate) == (str(tmp_path / "t.npz"), 5e-4)
    assert spec.env_args == {"g": 10}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r"),
        (": ", ":\xa0"),
        (": ", ":\t"),
        ("  ", "\xa0\xa0"),
        ("  m", "\tm"),
        ("  ", "\t"),
        ("\n", "\t\n"),
        ("# job", "```yaml"),
        ("iql", "IQL."),
        ("iql", "ｉｑｌ"),
    ],
)
def test_a_file_as_people_type_and_paste_it(tmp_path, old, new):
    text = "# job\nalgo: iql\nenv: X\nenv_args:\n  g: 5\n  m: 2\n# job\n"
    (tmp_path / "spec.yaml").write_text(text.replace(old, new), "utf-8", newline="")
    options = specfile.read_options(tmp_path / "spec.yaml")
    assert options == {"algo": "iql", "env": "X", "env_args": {"g": 5, "m": 2}}


def test_a_huge_or_deep_value_gives_a_short_error():
    with pytest.raises(InputError) as caught:
        make_spec({"hidden": [["x" * 10**4] * 100] * 100})
    assert len(str(caught.value)) < 1000
    with pytest.raises(InputError, match="nests over 20 levels"):
        specfile.parse_value("[" * 5000)
    assert specfile.parse_value("2024-13-45") == "2024-13-45"


def test_a_dumped_spec_reads_back(tmp_path):
    options = {"preset": "paper", "target": tmp_path / "t.npz", "lam": "0,1"}
    spec = make_spec(options | {"history": "past.json", "also_search": "cql_alpha"})
    (tmp_path / "spec.yaml").write_text(specfile.dump(spec))
    assert make_spec(specfile.read_options(tmp_path / "spec.yaml")) == spec


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: 1\nsteps: 2", "'steps' is set twice"),
        ("steps: [1", "not valid YAML.*line 1"),
        ("", "holds no settings"),
        ("seed: !!bool maybe", "not valid YAML"),
        ("env_args:\n  a:\n    b: 1\n\tc: 2", "line 4 has a tab"),
        ("hidden: &a [*a]", "nests over 20 levels"),
        ("hidden: " + "[" * 5000, "nests over 20 levels"),
        (
            f"hidden: [&0 {'x' * 9999}"
            + "".join(f", &{i + 1} [*{i}, *{i}]" for i in range(9))
            + "]",
            "over 1 MiB with its aliases",
        ),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        specfile.read_options(tmp_path / "spec.yaml")
