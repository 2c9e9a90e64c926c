"""A graphfold-server for the benchmarks that are written in Python."""

import re
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    log: Path

    def address(self, of: str = "listening") -> str:
        while not (found := re.search(rf"{of} on (\S+)\n", self.log.read_text())):
            if self.process.poll() is not None:
                raise RuntimeError(f"the server did not start: {self.log.read_text()}")
            time.sleep(0.01)
        return found[1]

    def metric(self, name: str, label: str = "") -> float:
        """The sum of the series of that name whose labels hold the text `label`."""
        with urllib.request.urlopen(f"http://{self.address('metrics')}/metrics") as response:
            series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", response.read().decode(), re.M)
        return sum(float(value) for labels, value in series if label in labels)


@contextmanager
def running_server(programs: Path, folder: Path, *flags: str) -> Iterator[Server]:
    """Runs it in `folder`, on ports that the system picks."""
    ports = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    command = [str(programs.resolve() / "graphfold-server"), *ports, *flags]
    log = folder / "server.log"
    with log.open("wb") as output, subprocess.Popen(command, cwd=folder, stderr=output) as process:
        try:
            yield Server(process, log)
        finally:
            process.kill()
