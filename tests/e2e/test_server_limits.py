"""The protocol, admission, limits and cancellation, against a real server process."""

import time

import grpc
import pytest
from server_calls import (
    MIB,
    SERVICE,
    Code,
    OpenUpload,
    Request,
    calls_model,
    chain_model,
    chunks,
    connect,
    conv_model,
    eventually,
    failure_of,
    graph,
    header,
    metric,
    optimized_locally,
    result_of,
    unary_request,
)

MODEL = conv_model()
# Seconds of work, far more than any test waits for.
SLOW_MODEL = chain_model(200_000)
SLOW_PASSES = "fold_constants " * 20_000
SLOW_FLAGS = ("--workers", 1, "--max-passes", 20_000)


def wait_for_refusals(server, reason, count=1):
    eventually(lambda: metric(server, "graphfold_refusals_total", reason=reason) == count)
    assert metric(server, "graphfold_memory_reserved_bytes") == 0


def start_slow_call(connection, **options):
    slow = header(len(SLOW_MODEL), passes=SLOW_PASSES)
    return connection.send(slow, *chunks(SLOW_MODEL), **options)


def test_stream_unary_and_cli_give_the_local_bytes(server, cli, tmp_path):
    model = conv_model(3 * MIB)
    expected = optimized_locally(cli, tmp_path, model)
    assert b"FusedBatchNorm" not in expected
    connection = connect(server.address)
    responses = list(connection.send(header(len(model)), *chunks(model)))
    kinds = [response.WhichOneof("content") for response in responses]
    assert list(dict.fromkeys(kinds)) == ["progress", "result", "chunk"]
    assert responses[kinds.index("result")].result.report.batch_norms_folded == 1
    assert result_of(responses) == expected
    assert connection.unary(unary_request(model)).model.parts[0].content == expected
    assert optimized_locally(cli, tmp_path, model, "--server", server.address) == expected


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([], "without a header"),
        (chunks(MODEL), "first message must be a header"),
        ([b"\xff\xff\xff"], "not a valid graphfold.v1.OptimizeRequest"),
        ([header(1, passes="x" * MIB)], "header of at most"),
        ([header(10), header(10)], "expected a chunk"),
        ([header(len(MODEL) + 1), *chunks(MODEL)], "bytes came of the"),
        ([header(len(MODEL) - 1), *chunks(MODEL)], "more bytes came"),
        ([header(3 * MIB), Request(chunk=bytes(2 * MIB + 1))], "the most is 2097152"),
        ([header(MIB, passes="fold_afine")], "did you mean 'fold_affine'"),
        ([header(len(MODEL), outputs=["é" * 9000]), *chunks(MODEL)], "ééé"),
        ([header(100), *chunks(MODEL[:100])], "GraphDef"),
    ],
)
def test_a_bad_call_is_told_why_and_the_server_carries_on(server, messages, cause):
    connection = connect(server.address)
    error = failure_of(result_of, connection.send(*messages))
    assert error.code() == Code.INVALID_ARGUMENT
    assert cause in error.details()
    assert connection.optimize(MODEL)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--memory-limit", "40MiB", "--budget-base", "16MiB"], "memory_full"),
        (["--workers", 1, "--queue-size", 0], "queue_full"),
    ],
)
def test_a_full_server_says_when_to_retry_before_any_upload(start_server, flags, reason):
    server = start_server(*flags)
    connection = connect(server.address)
    model = conv_model(4 * MIB)
    holder = OpenUpload(connection, len(model))
    assert metric(server, "graphfold_in_flight_bytes") == len(model)
    for error in (
        failure_of(result_of, OpenUpload(connection, MIB).call),
        failure_of(connection.unary, unary_request(MODEL)),
    ):
        assert error.code() == Code.RESOURCE_EXHAUSTED
        wait = dict(error.trailing_metadata())["grpc-retry-pushback-ms"]
        assert f"retry in {wait} ms" in error.details()
    assert holder.finish(model)
    assert connection.optimize(MODEL)
    wait_for_refusals(server, reason, 2)


@pytest.mark.parametrize(
    "model", [chain_model(10_000), calls_model(100, 100)], ids=["read", "inlined"]
)
def test_nodes_take_memory_that_the_size_does_not_show(start_server, model):
    server = start_server("--memory-limit", "40MiB", "--budget-base", "1MiB")
    connection = connect(server.address)
    holder = OpenUpload(connection, 10 * MIB)
    assert connection.optimize(MODEL)
    for error in (
        failure_of(connection.optimize, model),
        failure_of(connection.unary, unary_request(model)),
    ):
        assert "memory is full" in error.details()
        assert "grpc-retry-pushback-ms" in dict(error.trailing_metadata())
    holder.call.cancel()
    eventually(lambda: metric(server, "graphfold_requests_in_flight") == 0)
    assert connection.optimize(model)
    wait_for_refusals(server, "memory_full", 2)


@pytest.mark.parametrize(
    ("flags", "model", "options", "cause"),
    [
        (["--memory-limit", "100MiB"], SLOW_MODEL, {}, "has memory for"),
        (["--max-model-size", "1KiB"], MODEL, {}, "takes 1024 at most"),
        (["--max-nodes", 4], MODEL, {}, "nodes"),
        (["--max-passes", 2], MODEL, {"passes": "fold_affine " * 3}, "passes"),
        (["--work-seconds", 0.05, *SLOW_FLAGS], SLOW_MODEL, {"passes": SLOW_PASSES}, "--work-sec"),
    ],
    ids=["memory", "size", "nodes", "passes", "time"],
)
def test_a_limit_invites_no_retry(start_server, flags, model, options, cause):
    error = failure_of(connect(start_server(*flags).address).optimize, model, **options)
    assert error.code() == Code.RESOURCE_EXHAUSTED
    assert cause in error.details()
    assert "grpc-retry-pushback-ms" not in dict(error.trailing_metadata())


def test_the_unary_call_has_a_small_cap(server):
    connection = connect(server.address)
    assert "use Optimize" in failure_of(connection.unary, unary_request(bytes(4 * MIB))).details()
    error = failure_of(connection.unary, unary_request(bytes(8 * MIB)))
    assert error.code() == Code.RESOURCE_EXHAUSTED


def test_a_compressed_message_is_never_inflated(server):
    call = connect(server.address).unary
    error = failure_of(call, unary_request(MODEL), compression=grpc.Compression.Gzip)
    assert error.code() == Code.UNIMPLEMENTED


def test_a_tiny_graph_that_describes_a_terabyte_passes_through(server):
    model = graph("""
        node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
               attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: [1, 2]
                      tensor_shape { dim { size: 500000 } dim { size: 500000 } } } } } }
        node { name: "y" op: "Sqrt" input: "c" attr { key: "T" value { type: DT_FLOAT } } }""")
    assert 0 < len(connect(server.address).optimize(model)) < 1000


def test_an_upload_that_trickles_loses_its_place(start_server):
    server = start_server("--stall-seconds", 0.3)
    upload = OpenUpload(connect(server.address), MIB)
    while not upload.call.done():
        upload.send(Request(chunk=b"x"))
        time.sleep(0.01)
    assert "upload stalled" in upload.call.details()
    wait_for_refusals(server, "stalled")


def test_a_slow_upload_that_keeps_moving_is_not_cut_off(start_server):
    model = conv_model(6 * MIB)
    upload = OpenUpload(connect(start_server("--stall-seconds", 1).address), len(model))
    for chunk in chunks(model):
        upload.send(chunk)
        time.sleep(0.2)
    assert upload.finish(b"")


@pytest.mark.parametrize("method", ["Optimize", "OptimizeUnary"])
def test_a_caller_that_does_not_read_loses_its_place(start_server, method):
    server = start_server("--stall-seconds", 0.3)
    small_window = [("grpc.http2.bdp_probe", 0)]
    channel = connect(server.address, options=small_window).channel
    model = conv_model(2 * MIB)
    messages = (
        [header(len(model)), *chunks(model)] if method == "Optimize" else [unary_request(model)]
    )
    call = channel.stream_stream(SERVICE + method)(each.SerializeToString() for each in messages)
    server.wait_for_log("download stalled")
    wait_for_refusals(server, "stalled")
    call.cancel()


def test_cancelling_frees_the_worker_and_the_queue(start_server):
    server = start_server(*SLOW_FLAGS)
    connection = connect(server.address)
    running = start_slow_call(connection)
    assert next(running).HasField("progress")
    queued = [start_slow_call(connection), connection.unary.future(unary_request(MODEL))]
    eventually(lambda: metric(server, "graphfold_queue_depth") == 2)
    for call in queued:
        call.cancel()
    eventually(lambda: metric(server, "graphfold_requests_in_flight") == 1)
    assert metric(server, "graphfold_workers_busy") == 1
    running.cancel()
    eventually(lambda: metric(server, "grpc_server_handled_total", grpc_code="Canceled") == 3)
    assert metric(server, "graphfold_work_seconds_count") == 1
    assert metric(server, "graphfold_pass_seconds_count") == 0, "the pipeline ran to its end"
    assert connection.optimize(MODEL)


def test_a_deadline_stops_the_work(start_server):
    server = start_server(*SLOW_FLAGS)
    error = failure_of(result_of, start_slow_call(connect(server.address), timeout=1))
    assert error.code() == Code.DEADLINE_EXCEEDED
    server.wait_for_log("code=DeadlineExceeded")
    assert metric(server, "graphfold_pass_seconds_count") == 0, "the pipeline ran to its end"
    assert metric(server, "graphfold_requests_in_flight") == 0
