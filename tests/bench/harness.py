"""Runs programs for the benchmarks, and prints tables."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
BUILD = HERE.parents[1] / "build"
MODELS = BUILD / "bench"

Command = Sequence[str | Path]


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    peak_mib: float
    cpu_seconds: float = 0

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.peak_mib:.0f} MiB"


def script(name: str, *arguments: str | Path) -> Command:
    return [sys.executable, HERE / f"{name}.py", *arguments]


def optimize(model: Path, out: Path) -> Command:
    return [BUILD / "bin/graphfold", "optimize", model, "-o", out, "--inputs=x", "--outputs=y"]


def run(command: Command) -> tuple[Cost, str]:
    """Raises CalledProcessError if the command fails."""
    began = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert child.stdout is not None
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    cost = Cost(
        time.perf_counter() - began, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime
    )
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return cost, output


def print_table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(map(str, row)), "|")


def google_medians(program: str, counter: str, pattern: str = ".") -> dict[str, float]:
    """By name, for the benchmarks of a Google Benchmark program that match `pattern`."""
    options = [f"filter={pattern}", "format=json", "repetitions=5", "min_time=0.2"]
    options.append("enable_random_interleaving=true")
    _cost, report = run([BUILD / "bin" / program, *(f"--benchmark_{o}" for o in options)])
    return {
        entry["run_name"]: entry[counter]
        for entry in json.loads(report)["benchmarks"]
        if entry.get("aggregate_name") == "median"
    }
