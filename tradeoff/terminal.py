"""Progress on standard error: live in a terminal, and in a log a line when something changes."""

import os
import threading
import time
from collections.abc import Sequence

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tradeoff.observer import Observer, Running, Snapshot, duration, time_left

LIVE_EVERY_SECONDS, LOG_EVERY_SECONDS = 0.1, 20
SILENCE_SECONDS = 25
MAX_ROWS = 12
PRINTING = threading.Lock()
# Preparing forks. A child must not be born while the thread holds the locks of the console.
os.register_at_fork(
    before=PRINTING.acquire, after_in_parent=PRINTING.release, after_in_child=PRINTING.release
)


def plain_console(stderr: bool = False) -> Console:
    """Users' names are text, never markup. Lines stay whole, so that paths can be copied."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Terminal(Observer):
    """When quiet it shows warnings only."""

    def __init__(self, quiet: bool = False) -> None:
        self.console, self.quiet = plain_console(stderr=True), quiet
        self._live = Live(console=self.console, transient=True, auto_refresh=False)
        self._is_live = self.console.is_terminal and not quiet
        self._began = self._updated = self._spoke = time.monotonic()
        self._logged: set[str] = set()
        self._activity = "Starting"
        self._left = threading.Event()

    def __enter__(self) -> "Terminal":
        if self._is_live:
            self._live.start()
        elif not self.quiet:
            threading.Thread(target=self._break_silences, name="log", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with PRINTING:
            self._left.set()
        if self._is_live:
            self._live.stop()

    def say(self, message: str) -> None:
        if not self.quiet:
            self._print(message)

    def log(self, message: str) -> None:
        if not self._is_live:
            self.say(message)

    def warn(self, message: str) -> None:
        self._print(f"warning: {message}", style="yellow")

    def begin(self, activity: str) -> None:
        self._activity = activity
        if self._is_live:
            self._draw(activity, [])

    def count(self, what: str, done: int, total: int) -> None:
        if done == total:
            self._activity = f"{what}: done"
            self._live.update("", refresh=self._is_live)
        else:
            self._update(f"{what}: {done:,} of {total:,}", [Running(what, done / max(total, 1))])

    def show(self, snapshot: Snapshot) -> None:
        parts = [f"{snapshot.done:,} of {snapshot.total:,} steps done"]
        counts = {
            "running": len(snapshot.running),
            "starting": snapshot.starting,
            "waiting for a node": snapshot.waiting,
            "held by another run": snapshot.elsewhere,
            "failed or blocked": snapshot.failed,
        }
        parts += [f"{count:,} {what}" for what, count in counts.items() if count]
        self._update(", ".join(parts), snapshot.running, snapshot.seconds_left)

    def _update(self, headline: str, rows: Sequence[Running], left: float | None = None) -> None:
        self._activity = headline + time_left(left)
        age = time.monotonic() - self._began
        # A log's first lines come sooner, since they tell whether the run has got going.
        pause = LIVE_EVERY_SECONDS if self._is_live else min(LOG_EVERY_SECONDS, 2 + age / 4)
        if time.monotonic() - self._updated < pause:
            return
        self._updated = time.monotonic()
        if self._is_live:
            self._draw(self._activity, rows)
            return
        self._log(headline, left)
        for row in rows:
            if row.monitors:
                self._log(f"  {_name(row)}: {row.monitors}", row.seconds_left)

    def _log(self, news: str, left: float | None) -> None:
        """A new estimate alone is no news."""
        if news not in self._logged:
            self._logged.add(news)
            self.say(news + time_left(left))

    def _print(self, message: str, style: str | None = None) -> None:
        self._spoke = time.monotonic()
        self.console.print(message, style=style)

    def _break_silences(self) -> None:
        """Repeats what is going on whenever the log has been silent for long."""
        while not self._left.wait(max(0, self._spoke + SILENCE_SECONDS - time.monotonic())):
            with PRINTING:
                if time.monotonic() - self._spoke >= SILENCE_SECONDS and not self._left.is_set():
                    self._print(f"[{duration(time.monotonic() - self._began)}] {self._activity}")

    def _draw(self, headline: str, rows: Sequence[Running]) -> None:
        grid = Table.grid(padding=(0, 2))
        for row in rows[:MAX_ROWS]:
            bar = Text("") if row.share is None else ProgressBar(1, row.share, width=12)
            details = (row.monitors + time_left(row.seconds_left)).removeprefix(", ")
            grid.add_row(Text(_name(row)), bar, Text(details))
        if len(rows) > MAX_ROWS:
            grid.add_row(Text(f"and {len(rows) - MAX_ROWS:,} more"))
        self._live.update(Group(Text(headline, style="bold"), grid), refresh=True)


def _name(row: Running) -> str:
    return f"{row.title} on {row.host}" if row.host else row.title
