"""Which game, levels and graphics: the checked form of a Procgen environment's arguments."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from adaptlam.data.levels import GAMES, parse_levels
from adaptlam.envs.procgen.install import prepare
from adaptlam.errors import InputError, suggestion

# The engine aborts the process on a mode that a game lacks, so the check has to happen here.
MODES = {
    "easy": (0, GAMES),
    "hard": (1, GAMES),
    "extreme": (2, ("chaser", "dodgeball", "leaper", "starpilot")),
    "memory": (10, ("caveflyer", "dodgeball", "heist", "jumper", "maze", "miner")),
}
GRAPHICS = {
    "center_agent": True,
    "paint_vel_info": False,
    "restrict_themes": False,
    "use_backgrounds": True,
    "use_monochrome_assets": False,
}
DEFAULT_LEVELS = "0-199"


@dataclass(frozen=True)
class Settings:
    game: str
    levels: range
    folder: Path
    """The engine's files as the driver found them; a worker may have another home."""
    mode: str = "easy"
    graphics: dict[str, bool] = field(default_factory=GRAPHICS.copy)
    max_episode_steps: int | None = None
    """Replaces the game's own time limit."""


def parse(game: str, arguments: dict[str, Any]) -> Settings:
    """Check a user's arguments, then set the engine up if this is its first use."""
    if game not in GAMES:
        remedy = suggestion(game, GAMES) or f" The games: {', '.join(GAMES)}."
        raise InputError(f"Procgen has no game '{game}'.{remedy}")
    known = ["levels", "distribution_mode", "max_episode_steps", *GRAPHICS]
    for name in arguments:
        if name not in known:
            remedy = suggestion(name, known) or f" Its arguments: {', '.join(known)}."
            raise InputError(f"It has no argument '{name}'.{remedy}")
    mode = arguments.get("distribution_mode", "easy")
    modes = [name for name, (_, games) in MODES.items() if game in games]
    if mode not in modes:
        raise InputError(f"distribution_mode cannot be {mode!r}: give one of {', '.join(modes)}.")
    graphics = {name: arguments.get(name, default) for name, default in GRAPHICS.items()}
    for name, value in graphics.items():
        if value not in (True, False):
            raise InputError(f"{name} cannot be {value!r}: give true or false.")
    limit = arguments.get("max_episode_steps")
    if limit is not None and (type(limit) is not int or limit < 1):
        raise InputError(f"max_episode_steps cannot be {limit!r}: give a whole number, 1 or more.")
    levels = parse_levels(arguments.get("levels", DEFAULT_LEVELS))
    return Settings(game, levels, prepare(), mode, {k: bool(v) for k, v in graphics.items()}, limit)
