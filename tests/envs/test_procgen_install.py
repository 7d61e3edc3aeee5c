import os
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from adaptlam.envs.procgen import install, library, prepare
from adaptlam.errors import InputError
from adaptlam.files import home


@pytest.fixture
def index(tmp_path, monkeypatch):
    """An empty home, and an empty folder as pip's only source."""
    folder = tmp_path / "index"
    folder.mkdir()
    monkeypatch.setenv("ADAPTLAM_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


def cached():
    return sorted(p.name for p in (home() / "cache" / "procgen").glob("*") if p.suffix != ".lock")


def test_home_follows_the_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("ADAPTLAM_HOME", raising=False)
    assert home() == tmp_path / ".adaptlam"
    monkeypatch.setenv("ADAPTLAM_HOME", "relative")
    assert home() == Path.cwd() / "relative"


def test_processes_that_start_together_share_one_download(index, procgen_wheel, monkeypatch):
    (index / install.WHEEL).symlink_to(procgen_wheel.absolute())
    monkeypatch.setenv("PIP_LOG", str(log := index.parent / "pip.log"))
    command = [sys.executable, "-c", "from adaptlam.envs.procgen import prepare; print(prepare())"]
    started = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    folders = {process.communicate()[0].strip() for process in started}
    assert [process.returncode for process in started] == [0, 0, 0]
    assert len(folders) == 1
    assert install.is_engine(Path(folders.pop()))
    assert cached() == ["engine-0.10.7"]
    assert log.read_text().count("Successfully downloaded") == 1


def test_a_given_wheel_needs_no_index_and_replaces_a_broken_cache(index, procgen_wheel):
    (home() / "cache" / "procgen" / "engine-0.10.7" / "assets").mkdir(parents=True)
    folder = prepare(procgen_wheel)
    assert install.is_engine(folder)
    assert prepare() == folder


def test_a_wheel_with_another_hash_is_refused(index, procgen_wheel):
    altered = shutil.copyfile(procgen_wheel, index / install.WHEEL)
    with zipfile.ZipFile(altered, "a") as archive:
        archive.writestr("procgen/extra.txt", "added later")
    for wheel in (altered, None):
        with pytest.raises(InputError, match="SHA-256"):
            prepare(wheel)
    assert cached() == []


def test_a_missing_wheel_is_named(index):
    with pytest.raises(InputError, match=r"absent\.whl cannot be read"):
        prepare(index / "absent.whl")


def test_a_failed_download_says_how_to_go_without(index):
    with pytest.raises(InputError, match=r"No matching distribution.*prepare-procgen --wheel"):
        prepare()
    assert cached() == []


def test_a_python_without_pip_is_told_so(index, monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    with pytest.raises(InputError, match="ensurepip"):
        prepare()


def test_a_home_that_cannot_be_written_is_reported(index, procgen_wheel):
    home().write_text("a file, not a folder")
    with pytest.raises(InputError, match="ADAPTLAM_HOME"):
        prepare(procgen_wheel)


def test_another_platform_is_refused(index, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(InputError, match=r"x86-64 Linux only.*aarch64"):
        prepare()


def test_an_installed_package_is_used_without_importing_it(
    index, procgen_home, tmp_path, monkeypatch
):
    package = tmp_path / "site" / "procgen"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("import gym3")
    (package / "version.txt").write_text("0.10.7\n")
    (package / "data").symlink_to(procgen_home / "cache" / "procgen" / "engine-0.10.7")
    monkeypatch.syspath_prepend(package.parent)
    assert prepare() == package / "data"
    assert not home().exists()


def test_missing_glib_names_the_package_to_install(procgen, tmp_path):
    # The real library, made to ask for a version of glib that no system has.
    original = (prepare() / library.FILE).read_bytes()
    (tmp_path / library.FILE).parent.mkdir()
    (tmp_path / library.FILE).write_bytes(original.replace(b"glib-2.0.so.0", b"glib-2.0.so.9"))
    with pytest.raises(InputError, match=r"apt-get install libglib2\.0-0"):
        library.load(tmp_path)
