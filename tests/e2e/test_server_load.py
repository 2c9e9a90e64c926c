"""The server under load: memory, answers and replicas."""

import collections
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from server_calls import (
    MIB,
    PATIENCE_SECONDS,
    Code,
    OpenUpload,
    chain_model,
    chunks,
    connect,
    conv_model,
    eventually,
    header,
    metric,
    optimized_locally,
    result_of,
    unary_request,
)

import graphfold

CLIENTS = 64
MEMORY_LIMIT = 256 * MIB
LARGE = 10 * MEMORY_LIMIT // CLIENTS


def memory(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024


def in_parallel(count, work):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, range(count)))


class Case:
    """A model, its messages, and the answer that the CLI gives without a server."""

    def __init__(self, model, cli, folder):
        self.model = model
        self.messages = [each.SerializeToString() for each in (header(len(model)), *chunks(model))]
        self.expected = optimized_locally(cli, folder, model)


def good(connection, case):
    assert result_of(connection.send(*case.messages)) == case.expected


def unary(connection, case):
    assert connection.unary(unary_request(case.model)).model.parts[0].content == case.expected


def truncated(connection, case):
    result_of(connection.send(*case.messages[:-1]))


def garbage(connection, _):
    connection.optimize(b"\xff" * 1000)


def cancelled(connection, case):
    upload = OpenUpload(connection, len(case.model))
    upload.send(*case.messages[1:])
    upload.close()
    upload.call.cancel()


def stalled(connection, case):
    result_of(OpenUpload(connection, len(case.model)).call)


ENDINGS = {
    good: Code.OK,
    unary: Code.OK,
    cancelled: Code.OK,
    truncated: Code.INVALID_ARGUMENT,
    garbage: Code.INVALID_ARGUMENT,
    stalled: Code.DEADLINE_EXCEEDED,
}


def attempt(kind, connection, case):
    """Whether the call was admitted. If so, it ended as its kind must."""
    try:
        kind(connection, case)
        code = Code.OK
    except grpc.RpcError as error:
        code = error.code()
        if wait := dict(error.trailing_metadata()).get("grpc-retry-pushback-ms"):
            assert code == Code.RESOURCE_EXHAUSTED
            time.sleep(min(int(wait) / 1000, 0.2))
            return False
    assert code == ENDINGS[kind]
    return True


def test_overload_stays_within_memory_and_changes_no_answer(start_server, cli, tmp_path):
    server = start_server(
        "--memory-limit", MEMORY_LIMIT, "--budget-base", "1MiB", "--stall-seconds", 10
    )
    models = [conv_model(), chain_model(2000), conv_model(MIB), conv_model(LARGE)]
    *small, large = [Case(model, cli, tmp_path) for model in models]
    kinds = [good, good, unary, truncated, garbage, cancelled]
    mix = [(kind, case) for kind in kinds for case in small] + [(good, large)] * 2
    together = threading.Barrier(CLIENTS)

    def client(number):
        connection = connect(server.address)
        choose = random.Random(number).choice
        together.wait()
        calls = [(good, large)] + [choose(mix) for _ in range(12)]
        outcomes = [(kind, case is large, attempt(kind, connection, case)) for kind, case in calls]
        # So few of those are admitted that a kind may have had no turn.
        insistent = kinds[number % len(kinds)] if number % 8 else stalled
        eventually(lambda: attempt(insistent, connection, small[0]))
        return outcomes

    seen = collections.Counter(sum(in_parallel(CLIENTS, client), []))
    assert seen[good, True, True] and seen[good, True, False]
    eventually(lambda: metric(server, "graphfold_refusals_total", reason="stalled") == CLIENTS / 8)
    eventually(lambda: metric(server, "graphfold_memory_reserved_bytes") == 0)
    peak = memory(server, "VmHWM")
    print(f"peak {peak / MIB:.0f} MiB, {sum(seen.values())} calls")
    assert peak < MEMORY_LIMIT or is_sanitized(server)
    assert server.stop() == 0


def is_sanitized(server):
    """AddressSanitizer keeps freed memory, and finds leaks itself when the server exits."""
    return "libasan" in Path(f"/proc/{server.process.pid}/maps").read_text()


def test_ten_thousand_requests_leave_nothing_behind(start_server, cli, tmp_path):
    server = start_server()
    case = Case(conv_model(), cli, tmp_path)
    kinds = [good, unary, good, truncated, unary, garbage, unary, cancelled]
    connections = [connect(server.address) for _ in kinds]

    def idle_memory_after(requests):
        def client(number):
            for _ in range(requests // len(kinds)):
                attempt(kinds[number], connections[number], case)

        in_parallel(len(kinds), client)
        # The server gives memory back once a second.
        time.sleep(1.5)
        return memory(server, "VmRSS")

    warm = idle_memory_after(2000)
    growth = idle_memory_after(10_000) - warm
    print(f"{warm / MIB:.1f} MiB, then {growth / MIB:+.2f}")
    assert metric(server, "grpc_server_started_total") == 12_000
    assert growth < 2 * MIB or is_sanitized(server)
    assert server.stop() == 0


def test_memory_goes_back_once_large_requests_stop(start_server, cli, tmp_path):
    server = start_server()
    cases = [Case(model, cli, tmp_path) for model in (conv_model(48 * MIB), chain_model(5000))]
    at_start = memory(server, "VmRSS")

    def client(number):
        connection = connect(server.address)
        for _ in range(4):
            good(connection, cases[number % 2])

    in_parallel(4, client)
    assert memory(server, "VmHWM") > at_start + 64 * MIB
    eventually(lambda: memory(server, "VmRSS") < at_start + 16 * MIB or is_sanitized(server))


def test_no_call_fails_when_one_replica_is_killed_and_one_drained(start_server, cli, tmp_path):
    replicas = [start_server() for _ in range(3)]
    target = "ipv4:" + ",".join(replica.address for replica in replicas)
    case = Case(conv_model(2 * MIB), cli, tmp_path)
    done = threading.Event()

    def call_until_done(client, number):
        (folder := tmp_path / str(number)).mkdir()
        while not done.is_set():
            if number < 2:
                answer = optimized_locally(cli, folder, case.model, "--server", target)
            else:
                answer, _ = client.optimize(case.model)
            assert answer == case.expected

    def wait_for_more_answers(replica):
        enough = metric(replica, "grpc_server_handled_total", grpc_code="OK") + 20
        eventually(lambda: metric(replica, "grpc_server_handled_total", grpc_code="OK") > enough)

    with graphfold.Client(target) as client, ThreadPoolExecutor(8) as threads:
        callers = [threads.submit(call_until_done, client, number) for number in range(8)]
        try:
            for replica in replicas:
                wait_for_more_answers(replica)
            replicas[0].kill()
            # This keeps the replica draining, and so refusing, for as long as we like.
            last_call = OpenUpload(connect(replicas[1].address), len(case.model))
            replicas[1].process.terminate()
            replicas[1].wait_for_log("draining")
            for _ in range(5):
                wait_for_more_answers(replicas[2])
            assert last_call.finish(case.model) == case.expected
            assert replicas[1].process.wait(PATIENCE_SECONDS) == 0
            wait_for_more_answers(replicas[2])
        finally:
            done.set()
        for caller in callers:
            caller.result()
