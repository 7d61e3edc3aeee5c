"""The offline Procgen datasets of gen_dgrl: one file per episode, in a tar archive or a folder."""

import hashlib
import heapq
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

import numpy as np

from adaptlam.data import checks, containers, observations
from adaptlam.data.budget import Budget
from adaptlam.data.formats import safe_pickle
from adaptlam.data.levels import GAMES
from adaptlam.data.transitions import Interpretation, Transitions
from adaptlam.errors import InputError

ACTIONS = 15
# A thousand frames stored as float64 take 98 MB.
MAX_EPISODE_BYTES = 2**28
MAX_TRANSITIONS = 2_000_000
_NAME = re.compile(r"[^.].*_\d+_\d+_(?P<level>-?\d+)_-?[\d.]+\.np[yz]")
_DAMAGE = (tarfile.TarError, lzma.LZMAError)
_NAMING = "<timestamp>_<index>_<length>_<level>_<return>.npy or .npz"


@dataclass(order=True)
class _Episode:
    priority: int
    name: str
    frames: np.ndarray = field(compare=False)
    actions: np.ndarray = field(compare=False)
    rewards: np.ndarray = field(compare=False)
    terminal: bool = field(compare=False)


def matches(path: Path) -> bool:
    head = containers.head(path)
    return head.startswith((b"\xfd7zXZ", b"\x1f\x8b", b"BZh")) or head[257:262] == b"ustar"


def has_episodes(folder: Path) -> bool:
    return any(_NAME.fullmatch(file.name) for file in folder.rglob("*.np[yz]"))


def read(path: Path, levels: range | None, size: int | None, seed: int) -> Transitions:
    """The episodes of `levels`. With `size`, only a random sample that big is ever in memory."""
    kept: list[_Episode] = []
    rows, seen, games = 0, set(), set[frozenset[str]]()
    for place, content in _files(path):
        if not (match := _NAME.fullmatch(name := place.name)):
            continue
        seen.add(level := int(match["level"]))
        if levels is not None and level not in levels:
            continue
        if game := frozenset(GAMES).intersection(re.findall("[a-z]+", str(place).lower())):
            games.add(game)
            _check_one_game(games)
        # Hashing the name makes the sample the same in whatever order the files come.
        priority = int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:8])
        if size and rows >= size and priority < kept[0].priority:
            continue
        with checks.within(f"Episode {name}"):
            episode = _episode(priority, name, _arrays(content()))
        heapq.heappush(kept, episode)
        rows += len(episode.actions)
        while size and rows - len(kept[0].actions) >= size:
            rows -= len(heapq.heappop(kept).actions)
        if rows > MAX_TRANSITIONS:
            raise InputError(
                f"It has over {MAX_TRANSITIONS:,} transitions. Choose a size or fewer levels."
            )
    if not kept:
        raise InputError(_nothing_found(seen))
    data = _join(sorted(kept, reverse=True))
    return data.take(np.arange(size)) if size and size < len(data) else data


def _check_one_game(games: set[frozenset[str]]) -> None:
    """Each set holds the games that are named in an episode's path."""
    if len(games) > 1:
        found = sorted(frozenset.union(*games))
        raise InputError(
            f"It has episodes of several games, among them {' and '.join(found)}, and a dataset is "
            "one game. Name one game's folder, after extracting it if this is an archive."
        )


def _nothing_found(levels: set[int]) -> str:
    if not levels:
        return f"It has no gen_dgrl episodes ({_NAMING}). Extract it, and name a file or a folder."
    if levels == {-1}:
        return "Its episodes do not record their levels. Leave the level filter out."
    return f"It has no episode of those levels. Choose from {min(levels - {-1})}-{max(levels)}."


def _files(path: Path) -> Iterator[tuple[PurePath, Callable[[], bytes]]]:
    """Each file's path within `path`, and a way to read it. Nothing is extracted to disk."""
    if path.is_dir():
        for file in sorted(path.rglob("*.np[yz]")):
            opener = partial(file.open, "rb")
            yield file.relative_to(path), partial(_bounded, opener, file.stat().st_size)
        return
    with containers.damage_reported(*_DAMAGE), tarfile.open(path, "r|*") as archive:
        for member in archive:
            if member.isfile():
                extractor = partial(archive.extractfile, member)
                yield PurePosixPath(member.name), partial(_bounded, extractor, member.size)
        # tarfile takes a cut between two members for the end of the archive.
        if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
            raise EOFError("no end marker")


def _bounded(opener: Callable[[], Any], size: int) -> bytes:
    if size > MAX_EPISODE_BYTES:
        raise InputError(f"It is over {MAX_EPISODE_BYTES >> 20} MiB, the limit for an episode.")
    with containers.damage_reported(*_DAMAGE), opener() as stream:
        return stream.read()


def _arrays(content: bytes) -> Mapping[str, np.ndarray]:
    stream = io.BytesIO(content)
    with containers.damage_reported():
        if content.startswith(b"PK"):
            return containers.npz_arrays(zipfile.ZipFile(stream), Budget(MAX_EPISODE_BYTES))
        containers.npy_header(stream)
    return safe_pickle.read_dict(stream)


def _episode(priority: int, name: str, arrays: Mapping[str, np.ndarray]) -> _Episode:
    for key in ("observations", "actions", "rewards", "dones"):
        if key not in arrays:
            raise InputError(f"It has no '{key}' array. Remove the episode.")
    frames = observations.canonical(
        "observations", checks.numbers("observations", arrays["observations"])
    )
    actions, rewards = (checks.column(key, arrays[key]) for key in ("actions", "rewards"))
    dones = checks.flags("dones", arrays["dones"])
    checks.same_length(actions=actions, rewards=rewards, dones=dones)
    if frames.ndim != 4 or len(frames) != len(actions) + 1 or dones[:-1].any():
        raise InputError(
            f"It has observations of shape {frames.shape} for {len(actions)} steps and "
            f"{dones.sum()} ends, but should be one episode with one image more than steps. "
            "Remove it."
        )
    if not checks.is_whole(actions) or actions.min() < 0 or actions.max() >= ACTIONS:
        raise InputError(f"Its actions are not ids from 0 to {ACTIONS - 1}. Remove the episode.")
    # After the end, the last frame is the next episode's first.
    return _Episode(
        priority, name, frames[:-1] if dones[-1] else frames, actions, rewards, dones[-1]
    )


def _join(episodes: list[_Episode]) -> Transitions:
    store, index, next_index = observations.FrameStore(), [], []
    shape = episodes[0].frames.shape[1:]
    for episode in episodes:
        if episode.frames.shape[1:] != shape:
            raise InputError(f"Episode {episode.name} has frames of another size. Remove it.")
        rows, steps = [store.add(frame) for frame in episode.frames], len(episode.actions)
        index += rows[:steps]
        next_index += [*rows[1:], rows[-1]][:steps]
        # The store has its own copies.
        episode.frames = np.empty(0)
    last_rows = np.cumsum([len(episode.actions) for episode in episodes]) - 1
    terminated, truncated = np.zeros((2, len(index)), dtype=bool)
    terminated[last_rows] = [episode.terminal for episode in episodes]
    truncated[last_rows] = ~terminated[last_rows]
    return Transitions(
        frames=store.frames(),
        frame_index=np.array(index),
        next_frame_index=np.array(next_index),
        actions=np.concatenate([episode.actions for episode in episodes]).astype(np.int64),
        rewards=np.concatenate([episode.rewards for episode in episodes]).astype(np.float32),
        terminated=terminated,
        truncated=truncated,
        action_size=ACTIONS,
        interpretation=Interpretation(
            "gen_dgrl",
            {key: (key,) for key in ("observations", "actions", "rewards")} | {"done": ("dones",)},
            episodes=("The format stores each episode apart.",),
            terminals="An episode's last step is terminal where 'dones' is 1.",
        ),
        warnings=(
            "gen_dgrl does not tell time-outs from terminals, so both were read as terminal.",
        ),
    )
