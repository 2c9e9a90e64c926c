"""Fixtures for the built programs. GRAPHFOLD_BIN names their folder, if it is not build/bin."""

import os
import re
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("GRAPHFOLD_BIN", ROOT / "build" / "bin")).resolve()
PATIENCE_SECONDS = 60

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# So that `python -m graphfold` in a child process is this checkout's.
os.environ["PYTHONPATH"] = str(ROOT / "client" / "python")


def program(name):
    path = BIN / name
    if not path.exists():
        pytest.fail(f"{path} is missing; ./run build makes it")
    return path


class Server:
    """A graphfold-server process, on loopback ports that the system picks unless flags say."""

    def __init__(self, folder, flags=(), env=None):
        command = [program("graphfold-server"), *map(str, flags)]
        for flag in ("--listen", "--metrics-listen"):
            if flag not in command:
                command += [flag, "127.0.0.1:0"]
        self._log_path = folder / "server.log"
        with self._log_path.open("wb") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | (env or {})
            )
        try:
            self.address = self.wait_for_log(r"listening on (\S+:\d+)")[1]
            self.metrics_address = self.wait_for_log(r"metrics on (\S+:\d+)")[1]
        except BaseException:
            self.kill()
            raise

    def log(self):
        return self._log_path.read_text(errors="replace")

    def wait_for_log(self, pattern):
        """Returns the first match of `pattern` in the log, once there is one."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            is_last_look = self.process.poll() is not None or time.monotonic() > deadline
            if match := re.search(pattern, self.log()):
                return match
            if is_last_look:
                pytest.fail(f"the server never logged {pattern!r}:\n{self.log()}")
            time.sleep(0.01)

    def metrics(self):
        """The text of /metrics."""
        url = f"http://{self.metrics_address}/metrics"
        with urllib.request.urlopen(url, timeout=PATIENCE_SECONDS) as response:
            return response.read().decode()

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="session")
def graphfold_program():
    return program("graphfold")


@pytest.fixture(scope="session")
def server_program():
    return program("graphfold-server")


@pytest.fixture
def engine_on_path(server_program, monkeypatch):
    monkeypatch.setenv("PATH", str(server_program.parent), prepend=os.pathsep)


@pytest.fixture(scope="session")
def cli(graphfold_program):
    """cli("optimize", path, ...) runs `graphfold`, checks its exit status and returns the result.

    `status=None` accepts any. Other keywords go to subprocess.run.
    """

    def run(*arguments, status=0, **options):
        options = {"capture_output": True, "text": True, "timeout": PATIENCE_SECONDS} | options
        result = subprocess.run([graphfold_program, *map(str, arguments)], **options)
        assert status in (None, result.returncode), f"{result.stdout}\n{result.stderr}"
        return result

    return run


@pytest.fixture
def start_server(tmp_path_factory):
    """start_server("--workers", 1, env={...}) gives a Server that is killed after the test."""
    started = []

    def start(*flags, env=None):
        started.append(Server(tmp_path_factory.mktemp("server"), flags, env))
        return started[-1]

    yield start
    for running in started:
        running.kill()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One Server with default flags, for every test that leaves it running."""
    shared = Server(tmp_path_factory.mktemp("server"))
    yield shared
    assert shared.stop() == 0, shared.log()
