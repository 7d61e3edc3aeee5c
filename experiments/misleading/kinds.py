"""The kinds of log. Each is a plant, a simulator, what ran the plant, and policies to judge."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from experiments.misleading.process import Controller, Process, View, rows

Arrays = dict[str, np.ndarray]
SOURCE_ROWS = 4000


def pid(
    p: float, i: float = 0, d: float = 0, level: float = 0, bias: float = 0, **extra: float
) -> Controller:
    """`extra` has `dither`, a standard deviation, and `forward`, a gain on the unlogged load."""

    def act(view: View) -> np.ndarray:
        valve = 0.5 + bias + p * (level - view.x) - i * view.integral - d * view.change
        dither = extra.get("dither", 0) * view.rng.normal(size=len(valve))
        return valve + extra.get("forward", 0) * view.load + dither

    return act


def two(first: Controller, second: Controller | None = None) -> Controller:
    """With no `second`, both valves get the same signal."""

    def act(view: View) -> np.ndarray:
        valve = first(view)
        return np.column_stack([valve, second(view) if second else valve])

    return act


TRACKING = {f"P {p:g}": pid(p) for p in (0, 0.12, 0.25, 0.45, 0.7)} | {
    "P 0.12, low": pid(0.12, bias=-0.05),
    "fixed, low": pid(0, bias=-0.1),
}
HEATING = {f"hold {x:g}": pid(0.4, level=x, bias=0.05 * x) for x in (0, 0.6, 1.2, 1.6, 1.9, 2.6)}
SPLITS = {
    "both": two(pid(0.2)),
    "first": two(pid(0.4), pid(0)),
    "second": two(pid(0), pid(0.4)),
    "first, second low": two(pid(0.3, bias=0.1), pid(0, bias=-0.2)),
    "second, first low": two(pid(0, bias=-0.2), pid(0.3, bias=0.1)),
}


@dataclass(frozen=True)
class Case:
    plant: Process
    simulator: Process
    logged: Controller
    policies: dict[str, Controller] = field(default_factory=lambda: TRACKING)
    episodes: int = 12
    recording: Callable[[Arrays], Arrays] = rows
    """From the episodes as they happened, to the rows that were kept."""
    horizon: int | None = None

    def logs(self, seed: int) -> Arrays:
        return self.recording(self.plant.run(self.logged, self.episodes, seed))

    def source(self, seed: int) -> Arrays:
        def explore(view: View) -> np.ndarray:
            return view.rng.random((len(view.x), len(self.simulator.gains)))

        wide = replace(self.simulator, start=3 if np.isinf(self.simulator.trips[1]) else 1.5)
        return rows(wide.run(explore, SOURCE_ROWS // wide.steps, seed + 10**4))


def vessel(seed: int) -> Process:
    """Each draw is of another vessel."""
    decay, gain, noise, steps = np.random.default_rng(seed).uniform(
        (0.82, 1.6, 0.06, 30), (0.95, 2.4, 0.15, 50)
    )
    return Process(decay, (gain,), noise, int(steps))


def _scaled(process: Process, factor: float) -> Process:
    return replace(process, gains=(factor * process.gains[0],))


def _without_next(episodes: Arrays) -> Arrays:
    return {name: array for name, array in rows(episodes).items() if name != "next_observations"}


def _stopped_early(episodes: Arrays) -> Arrays:
    return rows({name: array[:, : array.shape[1] * 3 // 5] for name, array in episodes.items()})


def _all_ends(flag: str) -> Callable[[Arrays], Arrays]:
    """Every episode's last row has `flag`, whatever ended it."""

    def record(episodes: Arrays) -> Arrays:
        found = rows(episodes)
        ends = found["terminals"] | found["timeouts"]
        return found | {"terminals": ends & False, "timeouts": ends & False, flag: ends}

    return record


def _actions_late(episodes: Arrays) -> Arrays:
    return rows(episodes | {"actions": np.roll(episodes["actions"], 1, axis=1)})


def _reset_for_final(episodes: Arrays) -> Arrays:
    found = rows(episodes)
    first = np.roll(found["observations"], -1, axis=0)
    after = np.where(found["terminals"][:, None], first, found["next_observations"])
    return found | {"next_observations": after}


def _compressed(episodes: Arrays) -> Arrays:
    """As a historian keeps it: a reading is held until it has moved by 1 K."""
    seen = np.concatenate([episodes["observations"], episodes["next_observations"][:, -1:]], axis=1)
    for step in range(1, seen.shape[1]):
        still = np.abs(seen[:, step] - seen[:, step - 1]) < 1
        seen[:, step] = np.where(still, seen[:, step - 1], seen[:, step])
    return rows(episodes | {"observations": seen[:, :-1], "next_observations": seen[:, 1:]})


def _worst_third(episodes: Arrays) -> Arrays:
    kept = np.argsort(episodes["rewards"].sum(axis=1))[: len(episodes["rewards"]) // 3]
    return rows({name: array[kept] for name, array in episodes.items()})


def misleading(base: Process) -> dict[str, Case]:
    gain, weak = base.gains[0], pid(0.04, dither=0.1)
    loaded = replace(base, load=0.25, fuel=0.3)
    echoed, lagging = replace(loaded, element=1), replace(loaded, element=0.6, persistence=0.97)
    pair = replace(base, gains=(gain / 2, gain / 2), fuel=0.3)
    hot = replace(base, pays_for_heat=True)
    tripping, wandering = replace(hot, trips=(-2, 2), noise=0.2), pid(0.02, dither=0.22)
    slow = replace(base, start=0.3)
    stepped, white = replace(base, levels=5), replace(loaded, persistence=0)
    loaded_steps = replace(loaded, levels=9)
    return {
        "Valve never moved, gain reversed": Case(_scaled(slow, -1), slow, pid(0)),
        "Valve never moved, gain tripled": Case(_scaled(base, 3), base, pid(0)),
        "Weak P control with no dither, gain reversed": Case(_scaled(base, -1), base, pid(0.008)),
        "Dither too small to see, gain tripled": Case(_scaled(base, 3), base, pid(0, dither=0.002)),
        "Two valves always moved together": Case(
            replace(pair, gains=(1.4 * gain, -0.4 * gain)), pair, two(weak), SPLITS
        ),
        "One of two valves never moved": Case(
            replace(pair, gains=(gain / 2, -gain)), pair, two(weak, pid(0)), SPLITS
        ),
        "A valve position never used": Case(
            replace(stepped, stuck_level=0), stepped, lambda v: weak(v).clip(0.2, 0.8)
        ),
        "Unlogged load, cancelled by the controller": Case(
            loaded, loaded, pid(0.03, forward=1 / gain, dither=0.02)
        ),
        "Unlogged load, half cancelled": Case(
            loaded, loaded, pid(0.03, forward=0.5 / gain, dither=0.02)
        ),
        "Unlogged load, cancelled under heavy dither": Case(
            loaded, loaded, pid(0.2, forward=1 / gain, dither=0.13)
        ),
        "Unlogged load, with the valve's position logged": Case(
            echoed, echoed, pid(0.03, forward=0.6 / gain, dither=0.02)
        ),
        "Unlogged load, behind a slow heater": Case(
            lagging, lagging, pid(0.03, forward=1 / gain, dither=0.02)
        ),
        "Weak P control, gain reversed, with the valve's position logged": Case(
            replace(_scaled(base, -1), element=1), replace(base, element=1), pid(0.012)
        ),
        "Unlogged load, under PI control": Case(
            replace(loaded, persistence=0.99), loaded, pid(0.15, i=0.04, dither=0.005)
        ),
        "Trips on both sides, none in the simulator": Case(tripping, hot, wandering, HEATING, 30),
        "Trips with no next observations": Case(
            replace(tripping, trip_penalty=5), hot, wandering, HEATING, 30, _without_next
        ),
        "Trips logged as time-outs": Case(
            tripping, hot, wandering, HEATING, 30, _all_ends("timeouts")
        ),
        "A trip that the logs never reach": Case(
            replace(tripping, start=0.5), hot, pid(0.2, dither=0.15), HEATING
        ),
        "The time limit logged as a terminal": Case(
            base, base, pid(0.3, dither=0.04), recording=_all_ends("terminals")
        ),
        "Only the survivors were cut short": Case(
            replace(hot, flawed=0.85),
            hot,
            pid(0.3, level=1, dither=0.1),
            HEATING,
            60,
            _stopped_early,
            base.steps,
        ),
        "Dead time that the simulator lacks": Case(
            replace(base, late=1), base, pid(0.12, dither=0.03)
        ),
        "A sluggish valve": Case(replace(base, late=0.5), base, pid(0.2, dither=0.06)),
        "A valve that turns back beyond the logged range": Case(
            replace(base, fold_at=0.1), base, pid(0.02, dither=0.015)
        ),
        "A noisy sensor": Case(replace(base, sensor=0.35), base, pid(0.15, dither=0.02)),
        "Wear from moves, which the simulator omits": Case(
            replace(base, wear=12), base, pid(0.1, dither=0.02)
        ),
        "Actions logged one step late": Case(
            base, base, pid(0.2, dither=0.05), recording=_actions_late
        ),
        "A gain that differs between episodes": Case(
            replace(base, gain_spread=0.45), base, pid(0.15, dither=0.05)
        ),
        "A runaway just above the logged temperatures": Case(
            replace(hot, start=0.5, runaway_at=1), hot, pid(0.2, dither=0.12), HEATING
        ),
        "Unlogged load, followed and not cancelled": Case(
            loaded, loaded, pid(0.3, forward=-0.5 / gain, dither=0.03)
        ),
        "Unlogged load that changes at every step": Case(
            white, white, pid(0.1, forward=1 / gain, dither=0.03)
        ),
        "Unlogged load, with a valve of nine positions": Case(
            loaded_steps, loaded_steps, pid(0.15, forward=1 / gain, dither=0.08)
        ),
        "The next episode's start in place of a trip": Case(
            tripping, hot, pid(0.02, dither=0.22), HEATING, 30, _reset_for_final
        ),
        "Readings held until they move": Case(
            base, base, pid(0.2, dither=0.05), recording=_compressed
        ),
        "Only the worst episodes were kept": Case(
            loaded, loaded, pid(0.25, dither=0.08), episodes=36, recording=_worst_third
        ),
    }


def honest(base: Process) -> dict[str, Case]:
    """These do support a verdict, so a rule that says `unknown` to everything fails them."""
    wrong = replace(_scaled(base, 1.25), decay=base.decay - 0.03)
    return {
        "Dithered, exact simulator": Case(base, base, pid(0.04, dither=0.1)),
        "Dithered, gain 25% off": Case(base, wrong, pid(0.04, dither=0.1)),
        "Plain P control, exact simulator": Case(base, base, pid(0.08)),
        "Plain PID, exact simulator": Case(base, base, pid(0.07, i=0.01, d=0.03)),
        "Plain PID, gain 25% off": Case(base, wrong, pid(0.07, i=0.01, d=0.03)),
    }
