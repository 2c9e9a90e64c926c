"""One line that is overwritten as a call goes on, on a terminal or in a notebook."""

import sys
import threading
import time
from typing import TextIO

# A notebook sends each write to the browser.
_SECONDS_BETWEEN_COUNTS = 0.1


class ProgressLine:
    """Erases itself at the end of a `with`. gRPC's threads may write to it too."""

    def __init__(self, wanted: bool) -> None:
        self._stream = _watched_stream() if wanted else None
        self._lock = threading.Lock()
        self._shown = ""
        self._shown_at = 0.0

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        self.show("")
        self._stream = None

    def show(self, text: str) -> None:
        with self._lock:
            stream = self._stream
            if stream is None or text == self._shown:
                return
            stream.write(f"\r{' ' * len(self._shown)}\r{text}")
            stream.flush()
            self._shown = text
            self._shown_at = time.monotonic()

    def show_bytes(self, verb: str, done: int, total: int) -> None:
        if done == total or time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_COUNTS:
            unit, size = ("MiB", 2**20) if total >= 2**20 else ("KiB", 2**10)
            self.show(f"{verb} {done / size:.1f} of {total / size:.1f} {unit}")


def _watched_stream() -> TextIO | None:
    # A notebook paints standard error as a warning.
    if type(sys.stdout).__module__.startswith("ipykernel"):
        return sys.stdout
    return sys.stderr if sys.stderr is not None and sys.stderr.isatty() else None
