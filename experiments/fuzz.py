"""Coverage-guided fuzzing of the readers. Anything but a result or an `InputError` stops it.

python -m experiments.fuzz table|rows|arrays|minari|episode|spec [-max_total_time=SECONDS]

It needs atheris and the development packages, and starts from the tests' own samples.
"""

import io
import os
import random
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["adaptlam"]):
    from adaptlam.data.io import load
    from adaptlam.data.roles import NAMES, TENTATIVE_NAMES
    from adaptlam.errors import InputError
    from adaptlam.settings.fields import ROLES
    from adaptlam.settings.spec import make_spec
    from adaptlam.settings.specfile import dump, read_options


def npz(arrays):
    np.savez(content := io.BytesIO(), **arrays)
    return content.getvalue()


def hdf5(arrays):
    import h5py

    with h5py.File(content := io.BytesIO(), "w") as file:
        file.update(arrays)
    return content.getvalue()


def load_mutated(content, folder):
    """A log of some structure with cells, rows or names changed, which bytes would rarely reach."""
    from tests.data.logs import containers, known, structures

    rng = random.Random(content)
    played = known.play(rng.randrange(99), rng.random() < 0.5, rng.randint(1, 4), (1, 6))
    _, as_rows, *columns = rng.choice(list(structures.STRUCTURES.values()))
    rows = as_rows(played)
    names = [name for own in (*NAMES.values(), *TENTATIVE_NAMES.values()) for name in own]
    for _ in range(rng.randint(1, 3)):
        key, at, change = rng.choice(list(rows[0])), rng.randrange(len(rows)), rng.randrange(6)
        value = rng.choice([0, 1, -1, 2, 0.5, np.nan, np.inf, 1e30, 2**62, "", "x", "2024-01-01"])
        if change == 0:
            rows[at] = rows[at] | {key: value}
        elif change == 1:
            rows = [row | {key: value} for row in rows]
        elif change == 2:
            rows = rng.choice([rows[at:], rows[: at + 1], rows[::-1], rows + rows[at:]])
        elif change == 3:
            new = rng.choice(names)
            rows = [row | {new: row[key]} for row in rows]
        elif change == 4:
            rows = structures.renamed(rows, **{key: rng.choice(names)})
        else:
            columns = [f"{rng.choice(ROLES)}={key}"]
    try:
        path = rng.choice(list(containers.CONTAINERS.values()))(folder / "rows", rows)
    except (ValueError, TypeError, OverflowError):
        return  # The container cannot hold such rows.
    data = load(path, columns="".join(columns))
    assert all(np.isfinite(own).all() for own in (data.frames, data.actions, data.rewards))


def target(name, folder):
    """The file to overwrite, what reads it, and its first contents."""
    from tests.data import test_episodic, test_minari, test_tables
    from tests.data.logs import known, layouts
    from tests.samples import arrays

    file = folder / "file"
    if name == "table":
        saved = [c if isinstance(c, bytes) else c.encode() for c in test_tables.SAVED.values()]
        return file, lambda: load(file), saved
    if name == "rows":
        return file, lambda: load_mutated(file.read_bytes(), folder), [bytes(range(16))]
    if name == "arrays":
        episodes = test_episodic.d3rlpy((test_episodic.SEEN, True))
        named = arrays(10), test_episodic.imitation(), episodes
        played = known.play(0, count=2)
        named += layouts.robomimic(played), layouts.sb3(played, 2), layouts.with_mask(played)
        return file, lambda: load(file), [write(a) for a in named for write in (npz, hdf5)]
    if name == "minari":
        os.environ["MINARI_DATASETS_PATH"] = str(folder)
        seen = test_minari.spaces.Dict(a=test_minari.VECTOR, b=test_minari.TWO)
        file = test_minari.write("arrow", seen).storage.data_path / "metadata.json"
        return file, lambda: load(file.parent), [file.read_bytes()]
    if name == "episode":
        steps = {"actions": np.ones((2, 1), int), "rewards": np.ones(2), "dones": np.arange(2)}
        np.save(content := io.BytesIO(), steps | {"observations": np.ones((3, 3, 2, 2), np.uint8)})
        return folder / "t_0_2_0_1.npy", lambda: load(folder), [content.getvalue()]
    spec = make_spec({"env": "A-v0", "env_args": {"g": [1]}, "columns": "actions=a,b"})
    return file, lambda: make_spec(read_options(file)), [dump(spec).encode(), b"steps: 5e2"]


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as corpus:
        file, read, samples = target(sys.argv[1], Path(folder))
        for number, content in enumerate(samples):
            Path(corpus, str(number)).write_bytes(content)

        def one(content):
            file.write_bytes(content)
            with suppress(InputError):
                read()

        atheris.Setup([sys.argv[0], corpus, "-timeout=20", *sys.argv[2:]], one)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
