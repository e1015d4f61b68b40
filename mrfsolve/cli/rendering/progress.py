"""Live energy and bound on standard error, when that is a terminal and the wait is long enough to notice."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mrfsolve.cli.exits import printable
from mrfsolve.kernels import compilation
from mrfsolve.solvers.run import Progress

QUIET_SECONDS = 0.7
REFRESH_SECONDS = 0.1


class LiveProgress:
    def __init__(self, problems: int) -> None:
        self._problems = problems
        self._done = 0
        self._doing = ""
        self._latest: Progress | None = None
        self._started = time.monotonic()
        self._compiled_at = -math.inf
        self._live: Any = None
        self._lock = threading.Lock()
        self._ended = threading.Event()

    def __enter__(self) -> "LiveProgress":
        if sys.stderr.isatty():
            compilation.announce = self._note_compilation
            threading.Thread(target=self._keep_drawing, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        with self.paused():
            pass

    def watcher(self, problem: str) -> Callable[[str], Callable[[Progress], None]]:
        def begin(solver: str) -> Callable[[Progress], None]:
            self._doing, self._latest = f"{printable(problem)}: {solver}", None
            return lambda progress: setattr(self, "_latest", progress)

        begin("reading")
        return begin

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Clear the line while one more problem's result is printed."""
        with self._lock:
            self._done += 1
            if self._live:
                self._live.stop()
                self._live = None
            yield

    def _note_compilation(self) -> None:
        self._compiled_at = time.monotonic()

    def _keep_drawing(self) -> None:
        if self._ended.wait(QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True, highlight=False)
        while not self._ended.wait(REFRESH_SECONDS):
            with self._lock:
                if self._ended.is_set():
                    return
                if self._live is None:
                    self._live = Live(
                        console=console,
                        auto_refresh=False,
                        transient=True,
                        redirect_stdout=False,
                        redirect_stderr=False,
                    )
                    self._live.start()
                self._live.update(self._lines(), refresh=True)

    def _lines(self) -> Any:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        from mrfsolve.cli.rendering import text

        state = f"{time.monotonic() - self._started:.1f} s"
        if time.monotonic() - self._compiled_at < 2:
            state += "  compiling kernels, which happens only once"
        elif self._latest:
            state += f"  energy {text.number(self._latest.energy)}  bound {text.bound(self._latest.lower_bound)}"
        lines: list[Any] = [Text(line, no_wrap=True, overflow="ellipsis") for line in (self._doing, state) if line]
        if self._problems > 1:
            bar = Table.grid(padding=(0, 2))
            bar.add_row(ProgressBar(self._problems, self._done, width=40), f"{self._done} of {self._problems}")
            lines.append(bar)
        return Group(*lines)
