"""A private server for one call: a child process behind a socket file, which opens no port."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from graphfold.errors import EngineError, UnavailableError
from graphfold.model_files import PathLike

_PROGRAM = "graphfold-server"
_HOW_TO_GET_ONE = (
    "Install the graphfold-engine wheel, which `./run wheel` builds in graphfold's checkout; or "
    f"put {_PROGRAM} on the PATH; or name a running server with server='HOST:PORT'."
)
_FLAGS = (
    *("--metrics-listen=off", "--stop-with-stdin", "--grace-seconds=0"),
    # With one caller there is nobody to protect, so only the command line's limits remain.
    *("--max-model-size=1PiB", "--memory-limit=1PiB", "--budget-base=1TiB"),
    *("--work-seconds=1000000", "--stall-seconds=1000000"),
)
_EXIT_SECONDS = 1


@contextmanager
def private_engine(pipelines: PathLike | None = None) -> Iterator[str]:
    """Gives the address of an engine that only this user can reach, and ends it afterwards."""
    program = _find_program()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="graphfold-")))
        # gRPC shares connections by address, so no two engines may have the same one.
        socket = f"{folder.name}.socket"
        flags = [*_FLAGS, f"--listen=unix:{socket}"]
        if pipelines is not None:
            flags.append(f"--pipelines={os.path.abspath(pipelines)}")
        process = stack.enter_context(_start(program, flags, folder))
        stack.callback(process.kill)
        _await_listening(process, program)
        # The path of a socket has at most 107 bytes, and that of the folder may be longer.
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        try:
            yield f"unix:/proc/self/fd/{descriptor}/{socket}"
        except UnavailableError as error:
            raise _lost(process, error) from error


def _find_program() -> str:
    wheel = find_spec("graphfold_engine")
    folders = wheel.submodule_search_locations if wheel else None
    search_path = [*(os.path.join(folder, "bin") for folder in folders or ()), *os.get_exec_path()]
    program = shutil.which(_PROGRAM, path=os.pathsep.join(search_path))
    if program is None:
        raise EngineError(f"there is no engine to do the work. {_HOW_TO_GET_ONE}")
    return os.path.abspath(program)


def _start(program: str, flags: list[str], folder: Path) -> "subprocess.Popen[str]":
    # Settings that are meant for a real server could open a port, or ask for TLS.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GRAPHFOLD_SERVER_")}
    try:
        return subprocess.Popen(
            [program, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=environment,
            errors="replace",
            # Ctrl-C reaches a whole process group, and is the parent's to act on.
            start_new_session=True,
        )
    except OSError as error:
        raise EngineError(f"cannot run {program!r}: {error.strerror}. {_HOW_TO_GET_ONE}") from error


def _await_listening(process: "subprocess.Popen[str]", program: str) -> None:
    said = []
    for line in process.stdout or ():
        if "listening on unix:" in line:
            return
        said.append(line.strip())
    # With this status the program itself is sound, and has said what is wrong.
    advice = "" if process.wait() == 1 else f" It may be broken or too old. {_HOW_TO_GET_ONE}"
    raise EngineError(f"{program!r} did not start: {' '.join(said)}{advice}")


def _lost(process: "subprocess.Popen[str]", error: UnavailableError) -> EngineError:
    try:
        status = process.wait(_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        return EngineError(f"cannot reach the engine: {error}")
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    hint = "; the system may have run out of memory" if status == -signal.SIGKILL else ""
    return EngineError(f"the engine ended during the call ({cause}){hint}")
