"""A progress bar that redraws itself on a terminal and prints ten plain lines elsewhere."""

import os
import shutil
import sys

_LINES = 10
_CELLS = 24


class ProgressBar:
    def __init__(self) -> None:
        self._redraws = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        can_draw = self._redraws and sys.stdout.encoding.lower() == "utf-8"
        self._full, self._empty = ("█", "░") if can_draw else ("#", ".")
        self._last_line = -1

    def show(self, fraction: float, status: str) -> None:
        """`fraction` runs from 0 to 1, and 1 ends the bar."""
        filled = int(fraction * _CELLS)
        bar = self._full * filled + self._empty * (_CELLS - filled)
        line = f"  {bar} {int(100 * fraction):3}%  {status}"
        if self._redraws:
            width = shutil.get_terminal_size().columns - 1  # A wrapped line cannot be redrawn.
            print(f"\r{line[:width]}\x1b[K", end="\n" if fraction == 1 else "", flush=True)
        elif int(fraction * _LINES) > self._last_line:
            self._last_line = int(fraction * _LINES)
            print(line, flush=True)
