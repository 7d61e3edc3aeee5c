import pytest

from adaptlam import InputError
from adaptlam.cli.commands import app


def call(line):
    return app(line.split(), standalone_mode=False)


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("train --out a --steps 5 --steps=6", "--steps"),
        ("predict --reward a --source b --reward c", "--reward"),
        ("export run --out a.onnx --out b.onnx", "--out"),
        ("jobs list --limit 1 --limit 2", "--limit"),
    ],
)
def test_a_flag_that_takes_one_value_is_refused_twice(line, flag):
    with pytest.raises(InputError, match=f"{flag} is given twice"):
        call(line)


def test_every_source_and_every_env_arg_arrives(monkeypatch):
    def train(**options):
        assert (options["source"], options["env_args"]) == (["a", "b"], {"g": 1, "m": 2})
        raise InputError("arrived")

    monkeypatch.setattr("adaptlam.api.train", train)
    with pytest.raises(InputError, match="arrived"):
        call("train --source a --source b --env X --env-arg g=1 --env-arg m=2 --out --source")
