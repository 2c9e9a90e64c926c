"""One server for many callers: who gets in, who goes next, and how a request is found again."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from cli_graphs import DIGITS
from conftest import Server
from server_calls import (
    MIB,
    PATIENCE_SECONDS,
    Code,
    OpenUpload,
    chain_model,
    connect,
    conv_model,
    eventually,
    failure_of,
    metric,
    optimized_locally,
    unary_request,
)

import graphfold

MODEL = conv_model()
ONCE = graphfold.Retry(attempts=1, busy_seconds=0)
GREEDY = [("authorization", "Bearer greedy-secret")]
TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = f"00-{TRACE_ID}-00f067aa0ba902b7-01"
AWKWARD = 'a "b"\nlevel=error {} %s é \x1b[0m'


@pytest.fixture
def tokens(tmp_path):
    """A server's file. Its first token is the greedy caller's."""
    text = "\ufeffgreedy-secret name=greedy\r\n small-secret\t name=small \r\nplain-secret\r\n"
    (tmp_path / "tokens").write_bytes(text.encode())
    return tmp_path / "tokens"


@pytest.fixture
def start_cli(graphfold_program):
    started = []

    def start(*arguments):
        started.append(subprocess.Popen([graphfold_program, *map(str, arguments)]))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def json_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"), ["--log-format", "json"])
    yield server
    server.kill()


def logged(server, request_id):
    return json.loads(server.wait_for_log(f'.*"id":"{request_id}".*\n')[0])


def test_a_small_call_passes_a_full_queue_and_waits_for_one_job(
    start_server, start_cli, tokens, tmp_path
):
    """No job of the greedy caller ends unless it is killed, so the order needs no clock."""
    passes = "fold_constants " * 99_000
    (tmp_path / "pipelines").write_text(f'pipelines {{ name: "endless" passes: "{passes}" }}')
    (tmp_path / "chain.pb").write_bytes(chain_model(100_000))
    server = start_server(
        *("--workers", 1, "--queue-size", 3, "--token-file", tokens),
        *("--pipelines", tmp_path / "pipelines", "--max-passes", 100_000),
    )
    greedy = ["optimize", tmp_path / "chain.pb", "-o", tmp_path / "out.pb", "--passes", "endless"]
    greedy += ["--server", server.address, "--token-file", tokens]
    running = start_cli(*greedy)
    eventually(lambda: metric(server, "graphfold_workers_busy") == 1)
    for _ in range(5):
        start_cli(*greedy)
    eventually(lambda: metric(server, "graphfold_queue_depth") == 3)
    eventually(lambda: metric(server, "graphfold_caller_requests_total", outcome="busy"))

    with (
        graphfold.Client(server.address, token="small-secret", retry=ONCE) as client,
        ThreadPoolExecutor() as threads,
    ):
        small = threads.submit(client.optimize, MODEL, timeout=PATIENCE_SECONDS)
        eventually(lambda: small.done() or metric(server, "graphfold_queue_depth") == 4)
        running.kill()
        assert small.result().report.batch_norms_folded == 1

    eventually(lambda: metric(server, "graphfold_work_seconds_count") == 2)
    ended = {
        caller: metric(server, "graphfold_caller_requests_total", caller=caller, outcome="ok")
        for caller in ("greedy", "small")
    }
    assert ended == {"greedy": 0, "small": 1}
    assert metric(server, "graphfold_caller_work_seconds_total", caller="greedy") > 0


@pytest.mark.parametrize(("count", "verify"), [(16, False), (4, True)])
def test_a_small_call_finds_memory_that_another_caller_cannot_take(
    start_server, tokens, count, verify
):
    server = start_server(
        *("--memory-limit", "64MiB", "--budget-base", "1MiB", "--budget-runtime", "12MiB"),
        *("--token-file", tokens),
    )
    connection = connect(server.address)
    # So many of these would take all the memory.
    uploads = [OpenUpload(connection, MIB, GREEDY, verify=verify) for _ in range(count)]
    assert "memory is full" in uploads[-1].call.details()
    with graphfold.Client(server.address, token="small-secret", retry=ONCE) as client:
        assert client.optimize(MODEL).report.batch_norms_folded == 1


@pytest.mark.parametrize("token", ["small-secret", "greedy-secret"])
@pytest.mark.parametrize(
    "model", [conv_model(8 * MIB), chain_model(12_000)], ids=["bytes", "nodes"]
)
def test_a_model_that_needs_the_whole_server_gets_its_turn(start_server, tokens, model, token):
    """The other calls overlap, and so would never leave the server empty by themselves."""
    server = start_server(
        "--memory-limit", "24MiB", "--budget-base", "1MiB", "--token-file", tokens
    )
    connection = connect(server.address)
    other = conv_model(2 * MIB)
    previous = OpenUpload(connection, len(other), GREEDY)
    with graphfold.Client(server.address, token=token) as client, ThreadPoolExecutor() as threads:
        large = threads.submit(client.optimize, model, diffs=False)
        while not large.done():
            following = OpenUpload(connection, len(other), GREEDY)
            try:
                previous.finish(other)
            except grpc.RpcError as error:
                assert "memory is full" in error.details()
            previous = following
        assert large.result().model
    assert metric(server, "graphfold_refusals_total", reason="memory_full") > 0


def test_a_caller_is_its_tokens_name_or_else_its_address(start_server, tokens):
    server = start_server("--token-file", tokens, "--log-format", "json")
    graphfold.Client(server.address, token_file=tokens).optimize(MODEL, request_id="named")
    graphfold.Client(server.address, token="plain-secret").optimize(MODEL, request_id="plain")
    assert logged(server, "named")["caller"] == "greedy"
    assert logged(server, "plain")["caller"] == "ipv4:127.0.0.1"
    eventually(lambda: metric(server, "graphfold_caller_requests_total", caller="unnamed") == 1)
    assert "secret" not in server.log() + server.metrics()
    assert "127.0.0.1" not in server.metrics()


def test_the_cli_tags_its_call(json_server, cli, tmp_path):
    (tmp_path / "in.pb").write_bytes(MODEL)
    command = [
        "optimize",
        tmp_path / "in.pb",
        "-o",
        tmp_path / "out.pb",
        "--report",
        tmp_path / "r",
    ]
    command += ["--label", f"note={AWKWARD}", "--label", " team = a=b,c "]
    remote = ["--server", json_server.address]
    for request_id, flags in (("here", []), ("there", remote)):
        env = os.environ | {"TRACEPARENT": TRACEPARENT}
        cli(*command, "--request-id", request_id, *flags, env=env)
        assert json.loads((tmp_path / "r").read_text())["request_id"] == request_id
    line = logged(json_server, "there")
    assert (line["label.note"], line["label.team"]) == (AWKWARD, "a=b,c")
    assert (line["trace_id"], line["passes"]) == (TRACE_ID, "inference")
    assert "a=b" not in json_server.metrics()

    cli(*command, *remote, env=os.environ | {"TRACEPARENT": "two\nlines"})
    made_id = json.loads((tmp_path / "r").read_text())["request_id"]
    assert "trace_id" not in logged(json_server, made_id)

    cli("verify", DIGITS, DIGITS, "--request-id=checked", "--label=team=a", *remote)
    line = logged(json_server, "checked")
    assert (line["method"], line["label.team"]) == ("Verify", "a")


def test_python_tags_each_kind_of_call(json_server, cli, tmp_path):
    tags = {"labels": {"note": AWKWARD, "run": 7}, "traceparent": TRACEPARENT}
    tags["server"] = json_server.address
    result = graphfold.optimize(MODEL, request_id="optimize", **tags)
    assert result.report.request_id == "optimize"
    assert result.model == optimized_locally(cli, tmp_path, MODEL)
    graphfold.inspect(MODEL, request_id="inspect", **tags)
    graphfold.diff(MODEL, MODEL, request_id="diff", **tags)
    graphfold.verify_graph(DIGITS, DIGITS, request_id="verify", **tags)
    with pytest.raises(graphfold.InvalidRequestError):
        graphfold.optimize(MODEL, passes="mistyped", request_id="refused", **tags)
    for request_id in ("optimize", "inspect", "diff", "verify", "refused"):
        line = logged(json_server, request_id)
        assert (line["label.note"], line["label.run"], line["trace_id"]) == (AWKWARD, "7", TRACE_ID)
    assert line["passes"] == "mistyped"


def test_labels_up_to_the_limit_arrive_whole(json_server):
    labels = {f"k{number:x}": "é" * 63 for number in range(16)}
    graphfold.optimize(MODEL, server=json_server.address, request_id="full", labels=labels)
    line = logged(json_server, "full")
    assert {key: line[f"label.{key}"] for key in labels} == labels


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ({f"k{number}": "v" for number in range(17)}, "at most 16 labels"),
        ({"k": "é" * 1024}, "2048 bytes in all, not 1 of 2049"),
        ({'a"b': "v"}, "a label's key"),
        ({"": "v"}, "a label's key"),
    ],
)
def test_every_door_refuses_the_same_labels(json_server, cli, labels, cause):
    assignments = [f"{key}={value}" for key, value in labels.items()]
    assert cause in cli("passes", *(f"--label={each}" for each in assignments), status=2).stderr
    with pytest.raises(ValueError, match=cause):
        graphfold.optimize(MODEL, server=json_server.address, labels=labels)
    metadata = [("graphfold-label-bin", each.encode()) for each in assignments]
    error = failure_of(connect(json_server.address).unary, unary_request(MODEL), metadata=metadata)
    assert error.code() == Code.INVALID_ARGUMENT and cause in error.details()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--label", "team"], "KEY=VALUE"),
        (["--label", "a=1", "--label", "a=2"], "given twice"),
        (["--label", os.fsdecode(b"a=\xff")], "not UTF-8"),
        (["--request-id", "two words"], "without spaces"),
        (["--request-id", "x" * 65], "up to 64"),
    ],
)
def test_a_bad_tag_is_wrong_usage(cli, flags, cause):
    assert cause in cli("passes", *flags, status=2).stderr


@pytest.mark.parametrize(
    ("number", "traceparent", "trace_id"),
    [
        (1, f"01{TRACEPARENT[2:]}-more", TRACE_ID),
        (2, f"{TRACEPARENT}-more", None),
        (3, f"ff{TRACEPARENT[2:]}", None),
        (4, TRACEPARENT.replace(TRACE_ID, "0" * 32), None),
        (5, TRACEPARENT.upper(), None),
        (6, "--", None),
    ],
)
def test_a_malformed_traceparent_is_ignored(json_server, number, traceparent, trace_id):
    metadata = [("traceparent", traceparent), ("x-request-id", f"trace-{number}")]
    assert connect(json_server.address).list_passes(metadata).passes
    assert logged(json_server, f"trace-{number}").get("trace_id") == trace_id
