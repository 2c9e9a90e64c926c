"""small_beside_greedy.py BIN: the time of a small call while another caller keeps the queue full.

The last case gives both the same token, which shows the server without fair sharing.
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.synchronize import Event
from pathlib import Path

from running_server import Server, running_server

import graphfold

QUEUE_SIZE = 16
GREEDY_THREADS = 24
CALLS = 500
MOST_SECONDS = 30
CASES = {"Alone": None, "Beside the greedy caller": "greedy", "Under the same token": "small"}


def be_greedy(address: str, token: str, model: bytes, stop: Event) -> None:
    """It runs in a process of its own, so that its threads do not hold up the small caller."""
    patient = graphfold.Retry(busy_seconds=10 * MOST_SECONDS)
    with graphfold.Client(address, token=token, retry=patient) as client:

        def keep_calling(_: int) -> None:
            while not stop.is_set():
                client.optimize(model, diffs=False, progress=False)

        with ThreadPoolExecutor(GREEDY_THREADS) as threads:
            list(threads.map(keep_calling, range(GREEDY_THREADS)))


def time_small_calls(server: Server, model: bytes) -> list[float]:
    seconds: list[float] = []
    with graphfold.Client(server.address(), token="small") as client:
        client.list_passes()
        while len(seconds) < CALLS and sum(seconds) < MOST_SECONDS:
            began = time.perf_counter()
            client.optimize(model, diffs=False, progress=False)
            seconds.append(time.perf_counter() - began)
    return seconds


def beside(server: Server, token: str, small: bytes, large: bytes) -> list[float]:
    processes = multiprocessing.get_context("spawn")
    stop = processes.Event()
    greedy = processes.Process(target=be_greedy, args=(server.address(), token, large, stop))
    refusals = server.metric("graphfold_refusals_total")
    greedy.start()
    try:
        while server.metric("graphfold_refusals_total") == refusals and greedy.is_alive():
            time.sleep(0.1)
        seconds = time_small_calls(server, small)
    finally:
        stop.set()
        greedy.join()
    if greedy.exitcode:
        raise RuntimeError("the greedy caller failed")
    return seconds


def main(programs: Path, folder: Path) -> None:
    from make_models import stack  # Not at the top, which the greedy process runs too.

    small, large = stack(10, 8).SerializeToString(), stack(1000, 4).SerializeToString()
    (folder / "tokens").write_text("small name=small\ngreedy name=greedy\n")
    flags = ["--token-file=tokens", f"--queue-size={QUEUE_SIZE}"]
    print("| The small caller | Calls | Median | 99th percentile |\n|---|---|---|---|")
    with running_server(programs, folder, *flags) as server:
        for case, token in CASES.items():
            times = (
                beside(server, token, small, large) if token else time_small_calls(server, small)
            )
            cuts = statistics.quantiles(times, n=100, method="inclusive")
            print(f"| {case} | {len(times)} | {cuts[49] * 1e3:.1f} ms | {cuts[98] * 1e3:.1f} ms |")
        work = server.metric("graphfold_caller_work_seconds_total", '"greedy"')
        jobs = server.metric("graphfold_caller_requests_total", '"greedy",outcome="ok"')
    print(f"\nA job of the greedy caller takes {work / jobs * 1e3:.1f} ms on average.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
