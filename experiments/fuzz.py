"""Coverage-guided fuzzing of the readers. Anything but a result or an `InputError` stops it.

python -m experiments.fuzz table|arrays|minari|episode|spec [-max_total_time=SECONDS]

It needs atheris and the development packages, and starts from the tests' own samples.
"""

import io
import os
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["adaptlam"]):
    from adaptlam.data.io import load
    from adaptlam.errors import InputError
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


def target(name, folder):
    """The file to overwrite, what reads it, and its first contents."""
    from tests.data import test_episodic, test_minari, test_tables
    from tests.samples import arrays

    file = folder / "file"
    if name == "table":
        saved = [c if isinstance(c, bytes) else c.encode() for c in test_tables.SAVED.values()]
        return file, lambda: load(file), saved
    if name == "arrays":
        episodes = test_episodic.d3rlpy((test_episodic.SEEN, True))
        layouts = arrays(10), test_episodic.imitation(), episodes
        return file, lambda: load(file), [write(a) for a in layouts for write in (npz, hdf5)]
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
