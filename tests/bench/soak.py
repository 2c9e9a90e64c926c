"""soak.py BIN MINUTES: a small server under mixed models, cancellations and reloads.

Callers come in bursts that overfill it, with pauses that keep all of this to a share of one core.
It fails if a call that was not given up gets anything but the CLI's bytes, if the server's
accounts do not add up, or if its memory or its open files have grown.
"""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf
import tf_keras
from google.protobuf import text_format
from make_models import stack
from running_server import Server, running_server

import graphfold

CALLERS = ["ads", "maps", "search"]
CALLS_IN_A_BURST = 8
SHARE_OF_A_CORE = 0.15
# Memory is compared from this share of the time on, once the code and the threads are all in use.
WARM_UP = 0.1
MOST_GROWTH_MIB = 4
# The longest that the server keeps memory which it no longer needs.
IDLE_SECONDS = 4
FLAGS = [
    *("--workers=2", "--queue-size=2", "--memory-limit=64MiB", "--budget-base=4MiB"),
    *("--pipelines=pipelines", "--token-file=tokens", "--tls-cert=cert.pem", "--tls-key=key.pem"),
]
# A lost call ends as UNAVAILABLE, which a retry would hide.
RETRY = graphfold.Retry(attempts=1)


@dataclass(frozen=True)
class Model:
    path: Path
    expected: list[bytes]
    frequency: int


class GivenUpError(Exception):
    pass


def contents(path: Path) -> list[bytes]:
    return [file.read_bytes() for file in [path, *sorted(path.rglob("*"))] if file.is_file()]


def make_models(programs: Path, folder: Path) -> list[Model]:
    (folder / "small.pb").write_bytes(stack(10, 8).SerializeToString())
    (folder / "text.pbtxt").write_text(text_format.MessageToString(stack(10, 8)))
    (folder / "many-nodes.pb").write_bytes(stack(500, 4).SerializeToString())
    (folder / "wide.pb").write_bytes(stack(4, 512).SerializeToString())
    (folder / "whole-server.pb").write_bytes(stack(6, 1024).SerializeToString())
    layers = [tf_keras.layers.Dense(64, input_shape=[64]), tf_keras.layers.BatchNormalization()]
    tf.saved_model.save(tf_keras.Sequential(layers), str(folder / "saved"))
    frequencies = {"small.pb": 8, "text.pbtxt": 3, "saved": 4, "many-nodes.pb": 3, "wide.pb": 3}
    models = []
    for name, frequency in (frequencies | {"whole-server.pb": 1}).items():
        result = folder / f"expected-{name}"
        command = [programs / "graphfold", "optimize", folder / name, "-o", result]
        subprocess.run([*command, "--quiet"], check=True)
        models.append(Model(folder / name, contents(result), frequency))
    return models


def write_configuration(folder: Path, edition: int) -> None:
    """Each edition differs in all three files, and serves the same callers."""
    names = [*CALLERS, f"spare{edition % 3}"]
    (folder / "tokens").write_text("".join(f"{name}-secret name={name}\n" for name in names))
    pipeline = f'pipelines {{ name: "ours" summary: "{edition}" passes: "inference" }}'
    (folder / "pipelines").write_text(pipeline)
    make_certificate(folder, "", "-CA ca-cert.pem -CAkey ca-key.pem")


def make_certificate(folder: Path, prefix: str, signer: str = "") -> None:
    command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30
        -subj /CN={prefix}soak -keyout {prefix}key.pem -out {prefix}cert.pem {signer}
        -addext subjectAltName=IP:127.0.0.1"""
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


def give_up(_: graphfold.Progress) -> None:
    raise GivenUpError


class Soak:
    def __init__(self, server: Server, folder: Path, models: list[Model]) -> None:
        self.server = server
        self.address = server.address()
        self.folder = folder
        self.models = models
        self.outcomes: dict[int, str] = {}
        self.reloads = 0

    def call(self, number: int) -> str:
        """A new client, and so a new handshake. A fault is an exception."""
        dice = random.Random(number)
        [model] = dice.choices(self.models, [each.frequency for each in self.models])
        # A short deadline ends the call in its upload, its wait, its work or its download.
        ending = dice.choice([{}] * 4 + [{"on_progress": give_up}, {"timeout": dice.random() / 20}])
        result = self.folder / f"result-{number}" / model.path.name
        result.parent.mkdir()
        tls = graphfold.Tls(self.folder / "ca-cert.pem")
        token = f"{dice.choice(CALLERS)}-secret"
        options = {"passes": "ours", "request_id": f"soak-{number}", "diffs": dice.random() < 0.2}
        try:
            with graphfold.Client(self.address, tls=tls, token=token, retry=RETRY) as client:
                client.optimize(model.path, result, progress=False, **options, **ending)
            require(contents(result) == model.expected, f"call {number} gives the CLI's bytes")
            return "answered"
        except (GivenUpError, graphfold.DeadlineError, graphfold.BusyError):
            if not ending:
                raise
            return "given up"
        finally:
            shutil.rmtree(result.parent)

    def burst(self, threads: ThreadPoolExecutor) -> None:
        numbers = range(len(self.outcomes), len(self.outcomes) + CALLS_IN_A_BURST)
        self.reloads += 1
        write_configuration(self.folder, self.reloads)
        if self.reloads % 3 == 0:
            spoiled = ["tokens", "pipelines", "cert.pem"][self.reloads // 3 % 3]
            (self.folder / spoiled).write_text("half a file")
        outcomes = threads.map(self.call, numbers)
        time.sleep(random.random() / 20)
        self.server.process.send_signal(signal.SIGHUP)
        self.outcomes.update(zip(numbers, outcomes, strict=True))

    def cpu_seconds(self) -> float:
        return sum(os.times()[:4]) + self.server.metric("process_cpu_seconds_total")

    def run(self, seconds: float) -> None:
        began, cpu_before = time.monotonic(), self.cpu_seconds()
        with ThreadPoolExecutor(CALLS_IN_A_BURST) as threads:
            while time.monotonic() < began + seconds:
                self.burst(threads)
                due = began + (self.cpu_seconds() - cpu_before) / SHARE_OF_A_CORE
                time.sleep(max(0, due - time.monotonic()))

    def usage_when_idle(self) -> tuple[float, float]:
        """Resident MiB, and open files."""
        time.sleep(IDLE_SECONDS)
        mib = self.server.metric("process_resident_memory_bytes") / 2**20
        return mib, self.server.metric("process_open_fds")

    def check_accounts(self) -> None:
        metric = self.server.metric
        handled = metric("grpc_server_handled_total")
        require(metric("grpc_server_started_total") == handled, "every call that started has ended")
        require(metric("graphfold_memory_reserved_bytes") == 0, "nothing is still reserved")
        require(metric("graphfold_reload_failures_total") > 0, "bad files were noticed")
        logged = set(re.findall(r"id=soak-(\d+) .* code=OK ", self.server.log.read_text()))
        answered = {str(number) for number, each in self.outcomes.items() if each == "answered"}
        require(answered <= logged, "every answer is in the log")


def require(holds: bool, promise: str) -> None:
    if not holds:
        raise AssertionError(f"broken: {promise}")


def main(programs: Path, seconds: float, folder: Path) -> None:
    models = make_models(programs, folder)
    make_certificate(folder, "ca-")
    write_configuration(folder, 0)
    with running_server(programs, folder, *FLAGS) as server:
        soak = Soak(server, folder, models)
        cold_mib, _ = soak.usage_when_idle()
        soak.run(seconds * WARM_UP)
        warm_mib, warm_files = soak.usage_when_idle()
        soak.run(seconds * (1 - WARM_UP))
        last_mib, last_files = soak.usage_when_idle()
        figures = {
            **{f"Calls {name}": count for name, count in Counter(soak.outcomes.values()).items()},
            "Refusals that were retried or given up": server.metric("graphfold_refusals_total"),
            "Reloads": soak.reloads,
            "Bad files kept out": server.metric("graphfold_reload_failures_total"),
            "Idle MiB before any call": round(cold_mib, 1),
            "Idle MiB after the first tenth": round(warm_mib, 1),
            "Idle MiB at the end": round(last_mib, 1),
        }
        print("| Figure | Value |\n|---|---|")
        print("\n".join(f"| {name} | {value:g} |" for name, value in figures.items()))
        soak.check_accounts()
        require(last_mib <= warm_mib + MOST_GROWTH_MIB, "memory ends where it began")
        require(last_files <= warm_files, "no file is left open")
        server.process.terminate()
        require(server.process.wait() == 0, "the server stops cleanly")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), float(sys.argv[2]) * 60, Path(scratch))
