"""The Python client against a scripted server, for the answers that a real one does not give."""

import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import graphfold
from graphfold.v1.model_pb2 import GRAPH_DEF, ModelHeader, OptimizeOptions
from graphfold.v1.service_pb2 import OptimizeRequest, OptimizeResponse, Progress

Code = grpc.StatusCode
QUICK = graphfold.Retry(attempts=3, backoff_seconds=0.001, busy_seconds=0.5)


class Scripted:
    """Plays one script for each call, and the last one from then on.

    A script lists responses, and may end in (code, trailers).
    """

    def __init__(self, *scripts):
        self.scripts = scripts
        self.calls = []
        handler = grpc.stream_stream_rpc_method_handler(
            self._answer, OptimizeRequest.FromString, OptimizeResponse.SerializeToString
        )
        service = grpc.method_handlers_generic_handler(
            "graphfold.v1.Optimizer", {"Optimize": handler}
        )
        self.server = grpc.server(ThreadPoolExecutor(2), [service])
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def _answer(self, requests, context):
        script = self.scripts[min(len(self.calls), len(self.scripts) - 1)]
        # The C++ client waits for this before it uploads.
        context.send_initial_metadata([])
        self.calls.append((time.monotonic(), list(requests)))
        for step in script:
            if isinstance(step, tuple):
                context.set_trailing_metadata(list(step[1].items()))
                context.abort(step[0], "the reason")
            yield step


@pytest.fixture
def scripted():
    servers = []

    def start(*scripts, retry=QUICK):
        servers.append(Scripted(*scripts))
        return servers[-1], graphfold.Client(servers[-1].address, retry=retry)

    yield start
    for each in servers:
        each.server.stop(0)


def result(sizes, *chunks):
    parts = [ModelHeader.Part(name=name, size=size) for name, size in sizes.items()]
    header = OptimizeResponse.Result(model=ModelHeader(format=GRAPH_DEF, parts=parts))
    return [OptimizeResponse(result=header), *(OptimizeResponse(chunk=each) for each in chunks)]


def busy(milliseconds):
    return [(Code.RESOURCE_EXHAUSTED, {"grpc-retry-pushback-ms": str(milliseconds)})]


DONE = result({"graph": 4}, b"do", b"", b"ne")
GONE = (Code.UNAVAILABLE, {})


@pytest.fixture
def saved_model(tmp_path):
    folder = tmp_path / "model"
    for name in (
        "saved_model.pb",
        "variables/variables.index",
        "assets/sub/é.txt",
        "fingerprint.pb",
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"\x08old")
    return folder


def files_under(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_starts_over_when_the_server_goes_away_mid_answer(scripted, tmp_path):
    server, client = scripted([*result({"graph": 9}, b"stale"), GONE], DONE)
    (tmp_path / "in.pb").write_bytes(b"model")
    client.optimize(tmp_path / "in.pb", destination=tmp_path / "out.pb")
    assert files_under(tmp_path) == {"in.pb": b"model", "out.pb": b"done"}
    assert server.calls[0][1] == server.calls[1][1]


def test_starts_over_when_a_stopping_server_cancels(scripted):
    assert scripted([(Code.CANCELLED, {})], DONE)[1].optimize(b"model")[0] == b"done"


def test_gives_up_after_the_last_attempt(scripted):
    server, client = scripted([GONE])
    with pytest.raises(graphfold.UnavailableError, match="the reason"):
        client.optimize(b"model")
    assert len(server.calls) == 3


def test_waits_as_long_as_a_busy_server_asks(scripted):
    server, client = scripted(busy(30), busy(30), busy(30), busy(200), DONE)
    assert client.optimize(b"model")[0] == b"done"
    assert server.calls[4][0] - server.calls[3][0] >= 0.2


@pytest.mark.parametrize(("retry", "timeout"), [(QUICK, None), (graphfold.Retry(), 5)])
def test_does_not_wait_past_its_patience_or_its_deadline(scripted, retry, timeout):
    server, client = scripted(busy(30_000), retry=retry)
    with pytest.raises(graphfold.BusyError) as raised:
        client.optimize(b"model", timeout=timeout)
    assert (raised.value.retry_after, len(server.calls)) == (30, 1)


@pytest.mark.parametrize(
    ("code", "trailers", "kind"),
    [
        (Code.INVALID_ARGUMENT, {}, graphfold.InvalidRequestError),
        (Code.RESOURCE_EXHAUSTED, {}, graphfold.LimitError),
        (Code.RESOURCE_EXHAUSTED, {"grpc-retry-pushback-ms": "-1"}, graphfold.LimitError),
        (Code.UNAUTHENTICATED, {}, graphfold.AuthenticationError),
        (Code.DEADLINE_EXCEEDED, {}, graphfold.DeadlineError),
        (Code.INTERNAL, {}, graphfold.RpcError),
    ],
)
def test_does_not_repeat_what_would_fail_again(scripted, code, trailers, kind):
    server, client = scripted([(code, trailers | {"x-request-id": "r1"})])
    with pytest.raises(graphfold.RpcError) as raised:
        client.optimize(b"model")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (type(error), error.code, str(error), error.request_id) == (
        kind,
        code,
        "the reason",
        "r1",
    )
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    "script",
    [
        [],
        result({"graph": 5}, b"done"),
        result({"graph": 3}, b"done"),
        result({"graph": 4}, b"done", b"more"),
        result({"graph": 2, "other": 2}, b"done"),
        [*DONE, (Code.INTERNAL, {})],
    ],
)
def test_a_broken_answer_leaves_the_destination_alone(scripted, tmp_path, script):
    model = tmp_path / "model.pb"
    model.write_bytes(b"model")
    with pytest.raises(graphfold.GraphfoldError):
        scripted(script)[1].optimize(model, destination=model)
    assert list(tmp_path.iterdir()) == [model] and model.read_bytes() == b"model"


@pytest.mark.parametrize(
    "name", ["../../out", "a/../../../out", "{tmp}/out", "", "a//b", ".", "a\0"]
)
def test_part_names_never_lead_outside_the_destination(scripted, saved_model, tmp_path, name):
    before = files_under(tmp_path)
    _, client = scripted(result({"saved_model.pb": 2, name.format(tmp=tmp_path): 2}, b"done"))
    with pytest.raises(graphfold.ProtocolError, match="no path inside a folder"):
        client.optimize(saved_model, destination=tmp_path / "result")
    assert files_under(tmp_path) == before


def test_replaces_a_saved_model_with_chunks_that_span_parts(scripted, saved_model):
    sizes = {"saved_model.pb": 3, "assets/empty": 0, "assets/a": 3}
    server, client = scripted(result(sizes, b"neww", b"or"))
    client.optimize(saved_model / "saved_model.pb", destination=saved_model)
    sent = [part.name for part in server.calls[0][1][0].header.model.parts]
    assert sent == ["saved_model.pb", "variables/variables.index", "assets/sub/é.txt"]
    assert files_under(saved_model) == {
        "saved_model.pb": b"new",
        "assets/empty": b"",
        "assets/a": b"wor",
    }
    assert list(saved_model.parent.iterdir()) == [saved_model]


@pytest.mark.parametrize(
    ("destination", "message"),
    [
        (".", "'model', which is no part of a SavedModel"),
        ("missing/out", "its folder does not exist"),
        ("out.KERAS", "graphfold writes .pb"),
        ("m.tflite", "not .tflite files"),
        ("M.Onnx", "not .onnx files"),
        ("model/saved_model.pb", "name the folder"),
    ],
)
def test_refuses_a_destination_before_it_sends(scripted, saved_model, destination, message):
    server, client = scripted(DONE)
    with pytest.raises(graphfold.ModelError, match=message):
        client.optimize(saved_model, destination=saved_model.parent / destination)
    assert server.calls == []


USERS_FILES = {
    "assets/README": b"1",
    "assets.extra/notes/today.txt": b"2",
    "debug/trace.json": b"3",
    "variables/best.bak": b"4",
    "variables/old/variables.index": b"5",
}


def add_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_an_earlier_result_is_replaced_and_the_users_files_stay(scripted, saved_model, tmp_path):
    out = tmp_path / "out"
    earlier = ["saved_model.pbtxt", "assets/a", "debug/saved_model_debug_info.pb"]
    earlier += ["variables/variables.index", "variables/variables.data-00000-of-00001"]
    add_files(out, USERS_FILES | dict.fromkeys(earlier, b"earlier"))
    (out / "debug" / "latest").symlink_to("nowhere")
    sizes = {"saved_model.pb": 3, "assets/a": 3, "assets.extra/notes/today.txt": 1}
    _, client = scripted(result(sizes, b"newnew2"))
    _, report = client.optimize(saved_model, destination=out)
    assert files_under(out) == USERS_FILES | {"saved_model.pb": b"new", "assets/a": b"new"}
    assert (out / "debug" / "latest").is_symlink()
    assert not report.notes


@pytest.mark.parametrize(
    ("mine", "part"), [("assets/sub", "assets/sub/a"), ("assets.extra/a", "assets.extra/a")]
)
def test_a_users_file_in_the_way_stops_the_write(scripted, saved_model, tmp_path, mine, part):
    add_files(tmp_path / "out", {"saved_model.pb": b"earlier", mine: b"mine"})
    before = files_under(tmp_path)
    _, client = scripted(result({"saved_model.pb": 2, part: 2}, b"done"))
    with pytest.raises(graphfold.ModelError, match=f"'{mine}' would be lost"):
        client.optimize(saved_model, destination=tmp_path / "out")
    assert files_under(tmp_path) == before


def test_says_when_a_model_loses_its_checkpoint_in_place(scripted, saved_model):
    add_files(saved_model, {"variables/best.bak": b"mine"})
    _, client = scripted(result({"saved_model.pb": 4}, b"done"))
    first, second = (client.optimize(saved_model, destination=saved_model)[1] for _ in range(2))
    assert "checkpoint is gone" in first.notes[0] and not second.notes
    assert files_under(saved_model) == {"saved_model.pb": b"done", "variables/best.bak": b"mine"}


# Sends itself a signal as it calls a function of the client's.
INTERRUPTED = """
import signal, sys, graphfold
address, model, number, function = sys.argv[1:]

def trace(frame, event, _):
    if frame.f_code.co_name == function and "graphfold" in frame.f_code.co_filename:
        sys.settrace(None)
        signal.raise_signal(int(number))

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.settrace(trace)
graphfold.Client(address).optimize(model, destination=model)
"""


@pytest.mark.parametrize(
    ("stop", "function", "graph"),
    [
        (signal.SIGINT, "finish", b"\x08old"),
        (signal.SIGKILL, "finish", b"\x08old"),
        (signal.SIGINT, "_path_inside", b"done"),
        (signal.SIGTERM, "_path_inside", b"done"),
    ],
    ids=["INT-receiving", "KILL-receiving", "INT-writing", "TERM-writing"],
)
def test_an_interrupted_write_leaves_one_whole_model(scripted, saved_model, stop, function, graph):
    server, _ = scripted(result({"saved_model.pb": 4}, b"done"))
    arguments = [server.address, saved_model, str(stop.value), function]
    assert subprocess.run([sys.executable, "-c", INTERRUPTED, *arguments]).returncode == -stop
    assert list(saved_model.parent.iterdir()) == [saved_model]
    assert (saved_model / "saved_model.pb").read_bytes() == graph


def test_a_serving_folder_suggests_its_highest_version(scripted, tmp_path):
    add_files(tmp_path, {f"{name}/saved_model.pb": b"" for name in ("2", "9", "10", "old")})
    (tmp_path / "11").mkdir()
    with pytest.raises(graphfold.ModelError, match="did you mean '.*/10'"):
        scripted(DONE)[1].optimize(tmp_path, destination=tmp_path / "out")


def test_a_file_that_changes_between_attempts_is_an_error(scripted, tmp_path):
    model = tmp_path / "model.pb"
    model.write_bytes(b"model")
    _, client = scripted([OptimizeResponse(progress=Progress()), GONE], DONE)
    with pytest.raises(graphfold.ModelError, match="changed while it was being sent"):
        client.optimize(
            model, destination=tmp_path / "out.pb", on_progress=lambda _: model.write_bytes(b"m")
        )
    assert list(tmp_path.iterdir()) == [model]


@pytest.mark.parametrize("address", [" ", "HTTP://127.0.0.1:8710"])
def test_refuses_what_is_no_address(address):
    with pytest.raises(ValueError, match="HOST:PORT"):
        graphfold.Client(address)


def test_a_closed_client_stays_closed(scripted):
    _, client = scripted(DONE)
    client.close()
    with pytest.raises(ValueError, match="closed"):
        client.optimize(b"model")


def test_spells_options_as_the_server_reads_them(scripted):
    server, client = scripted(DONE)
    constants = {"a": False, "b": np.float32(0.5), "c": np.array([1, 2]), "d": "1e-3"}
    client.optimize(
        b"model", inputs="x, y:1", outputs=iter(["z"]), constants=constants, diffs=False
    )
    options = server.calls[0][1][0].header.options
    assert (options.inputs, options.outputs, options.omit_diffs) == (["x", "y:1"], ["z"], True)
    assert options.constants == {"a": "false", "b": "0.5", "c": "[1, 2]", "d": "1e-3"}


@pytest.mark.parametrize(
    ("keys", "weights", "expected"),
    [
        ([], None, OptimizeOptions()),
        (["a,b"], "constants", OptimizeOptions(signature="a,b", weights="WEIGHTS_AS_CONSTANTS")),
        (
            ["a", "b"],
            "Variables",
            OptimizeOptions(signatures=["a", "b"], weights="WEIGHTS_AS_VARIABLES"),
        ),
    ],
)
def test_both_clients_send_signatures_and_weights(scripted, cli, tmp_path, keys, weights, expected):
    server, client = scripted(DONE)
    client.optimize(b"model", signature=keys, weights=weights)
    (tmp_path / "in.pb").write_bytes(b"model")
    flags = [*(f"--signature={key}" for key in keys), f"--weights={weights or ''}"]
    cli(
        "optimize",
        tmp_path / "in.pb",
        "-o",
        tmp_path / "out.pb",
        "--server",
        server.address,
        *flags,
    )
    sent = [requests[0].header.options for _, requests in server.calls]
    chosen = [(each.signature, each.signatures, each.weights) for each in sent]
    assert chosen == 2 * [(expected.signature, expected.signatures, expected.weights)]


def test_both_clients_refuse_an_unknown_place_for_weights(scripted, cli):
    with pytest.raises(ValueError, match="'constants' or 'variables'"):
        scripted(DONE)[1].optimize(b"model", weights="frozen")
    refused = cli("optimize", "in.pb", "-o", "out.pb", "--weights", "frozen", status=2)
    assert "constants or variables" in refused.stderr


@pytest.mark.parametrize(
    ("model", "more", "message"),
    [
        ("model.pb", {}, "needs destination="),
        (b"model", {"input_signature": []}, "input_signature= is for a Keras model"),
        ([], {}, "not a list"),
    ],
)
def test_says_how_it_was_misused(scripted, model, more, message):
    with pytest.raises(TypeError, match=message):
        scripted(DONE)[1].optimize(model, **more)
