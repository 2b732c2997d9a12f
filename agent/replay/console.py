"""Results to standard output, and remarks and a progress bar to standard error, without overwriting."""

import sys
import time
from collections.abc import Callable
from typing import Self

_REDRAW_S = 0.1
_QUIET_START_S = 0.5  # a run that ends sooner needs no bar


class Console:
    """The bar is drawn only on a terminal. `count` gives the number of files, and is called only then."""

    def __init__(self, count: Callable[[], int]) -> None:
        self._count = count
        self._done = 0
        self._started = time.monotonic()
        self._draw_at = self._started + _QUIET_START_S if sys.stderr.isatty() else float("inf")
        self._total = 0
        self._shown = False
        self._shares_screen = sys.stdout.isatty()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._erase()

    def _erase(self) -> None:
        if self._shown:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()
            self._shown = False
            self._draw_at = 0.0

    def result(self, text: str) -> None:
        if self._shares_screen:
            self._erase()
        sys.stdout.write(text)

    def remark(self, line: str) -> None:
        self._erase()
        sys.stdout.flush()
        print(line, file=sys.stderr)

    def advance(self) -> None:
        self._done += 1
        now = time.monotonic()
        if now < self._draw_at:
            return
        self._total = max(self._total or self._count(), self._done)
        filled = 30 * self._done // self._total
        left_s = round((now - self._started) * (self._total / self._done - 1))
        bar = f"[{'#' * filled:-<30}] {self._done}/{self._total} files, {left_s // 60}:{left_s % 60:02} left"
        sys.stdout.flush()
        print(f"\r{bar}\x1b[K", end="", file=sys.stderr, flush=True)
        self._shown, self._draw_at = True, now + _REDRAW_S
