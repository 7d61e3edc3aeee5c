"""Telling the user how far a job has got, on stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from adaptlam.errors import printable

if TYPE_CHECKING:
    from rich.console import Console

Advance = Callable[[float], None]


def text_console(stderr: bool = False) -> "Console":
    """Shows every string as text: never as markup, and with its control codes escaped."""
    from rich.console import Console

    class TextConsole(Console):
        def render_str(self, text: str, **options: Any) -> Any:
            return super().render_str(printable(text), **options)

    return TextConsole(stderr=stderr, markup=False, highlight=False, emoji=False)


class Progress:
    """Says nothing."""

    @contextmanager
    def stage(self, title: str, total: float, completed: float = 0) -> Iterator[Advance]:
        """Yields a function that counts work done toward `total`."""
        yield lambda amount: None

    def note(self, message: str) -> None:
        pass


class TerminalProgress(Progress):
    """Bars with time left on a terminal, and occasional lines in a log."""

    LOG_EVERY_SECONDS = 20

    def __init__(self) -> None:
        self._console = text_console(stderr=True)

    @contextmanager
    def stage(self, title: str, total: float, completed: float = 0) -> Iterator[Advance]:
        show = self._bar if self._console.is_terminal or self._console.is_jupyter else self._log
        started = time.monotonic()
        with show(title, total, completed) as advance:
            yield advance
        self.note(f"{title}: done in {clock(time.monotonic() - started)}")

    def note(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    @contextmanager
    def _bar(self, title: str, total: float, completed: float) -> Iterator[Advance]:
        from rich import progress

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            # Rounds can be minutes apart, and the default window would hold only one.
            speed_estimate_period=float("inf"),
        ) as bars:
            task = bars.add_task(printable(title), total=total, completed=int(completed))
            yield lambda amount: bars.advance(task, amount)

    @contextmanager
    def _log(self, title: str, total: float, completed: float) -> Iterator[Advance]:
        started = logged = time.monotonic()
        done = 0.0

        def advance(amount: float) -> None:
            nonlocal done, logged
            done += amount
            if done and (now := time.monotonic()) - logged > self.LOG_EVERY_SECONDS:
                left = (now - started) * max(total - completed - done, 0) / done
                self.note(f"{title}: {(completed + done) / total:.0%}, {clock(left)} left")
                logged = now

        self.note(f"{title}...")
        yield advance


def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"
