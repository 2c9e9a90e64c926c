"""Child processes that run TensorFlow, which chooses oneDNN once for each process and can abort.

They are plain interpreters that take pickled jobs on a pipe. Those of multiprocessing would import
the caller's script, and so run it again if it has no `__main__` guard.
"""

import atexit
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar, cast

from graphfold.errors import ModelError

_Result = TypeVar("_Result")

# Importing TensorFlow takes seconds, so a child waits this long for another job.
_IDLE_SECONDS = 60
_MAIN = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class CrashError(ModelError):
    """The child ended without an answer."""


class _Child:
    def __init__(self, onednn: bool) -> None:
        # The settings are those of the CPU, and the caller may hold all of a GPU's memory.
        forced = {"TF_ENABLE_ONEDNN_OPTS": str(int(onednn)), "CUDA_VISIBLE_DEVICES": "-1"}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-c", _MAIN, *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={"TF_CPP_MIN_LOG_LEVEL": "2", **os.environ, **forced},
        )
        self._jobs = cast(IO[bytes], self._process.stdin)
        self._answers = cast(IO[bytes], self._process.stdout)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, job: bytes) -> tuple[Any, Exception | None]:
        log_start = os.fstat(self._log.fileno()).st_size
        try:
            pickle.dump((os.getcwd(), job), self._jobs)
            self._jobs.flush()
            return pickle.load(self._answers)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise self._crash(log_start) from None

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for file in (self._jobs, self._answers, self._log):
            with suppress(BrokenPipeError):
                file.close()

    def _crash(self, log_start: int) -> CrashError:
        status = self._process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._log.seek(log_start)
        last_line = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        return CrashError(": ".join([f"TensorFlow crashed ({cause})", *last_line]))


class TensorFlowProcess:
    """Keeps a child running while there are jobs. Threads may share it, and take turns."""

    def __init__(self, onednn: bool) -> None:
        self._onednn = onednn
        self._forget_child()
        atexit.register(self._stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_child)

    def start(self) -> None:
        """Returns at once, so that several children can import TensorFlow side by side."""
        with self._lock:
            self._running_child()
            self._restart_idle_timer()

    def call(self, job: Callable[[], _Result]) -> _Result:
        """Returns or raises what `job` does in the child, or raises CrashError."""
        pickled = pickle.dumps(job)
        with self._lock:
            try:
                result, error = self._running_child().ask(pickled)
            except BaseException:
                # After an interrupt, the next caller would otherwise get this job's answer.
                self._stop()
                raise
            self._restart_idle_timer()
        if error is not None:
            raise error
        return result

    def _forget_child(self) -> None:
        self._lock = threading.Lock()
        self._child: _Child | None = None
        self._idle_timer: threading.Timer | None = None

    def _running_child(self) -> _Child:
        if self._child is None or not self._child.is_alive():
            self._stop()
            self._child = _Child(self._onednn)
        return self._child

    def _restart_idle_timer(self) -> None:
        if self._idle_timer is not None:
            self._idle_timer.cancel()
        self._idle_timer = threading.Timer(_IDLE_SECONDS, self._stop_if_idle)
        self._idle_timer.daemon = True
        self._idle_timer.start()

    def _stop_if_idle(self) -> None:
        with self._lock:
            if threading.current_thread() is self._idle_timer:
                self._stop()

    def _stop(self) -> None:
        if self._child is not None:
            self._child.stop()
        self._child = None


def serve() -> None:
    """The child's main function."""
    # Ctrl-C reaches the whole process group, and is the parent's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    jobs: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=[jobs], daemon=True).start()
    # The first job raises this again, to a caller who can show it.
    with suppress(ImportError):
        import tensorflow  # noqa: F401
    while True:
        answers.write(_answer(*jobs.get()))
        answers.flush()


def _receive(jobs: "queue.SimpleQueue[tuple[str, bytes]]") -> None:
    """Ends the process when the parent is gone, even if a model is in an endless loop."""
    try:
        with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as pipe:
            while True:
                jobs.put(pickle.load(pipe))
    finally:
        os._exit(0)


def _answer(folder: str, job: bytes) -> bytes:
    try:
        os.chdir(folder)
        return pickle.dumps((pickle.loads(job)(), None))
    except Exception as error:
        return pickle.dumps((None, error))
