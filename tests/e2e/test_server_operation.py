"""Starting and stopping the server, its configuration, its log and who may call it."""

import json
import os
import re
import shutil
import signal
import subprocess
import urllib.request
from itertools import islice

import grpc
import pytest
from server_calls import (
    PATIENCE_SECONDS,
    Code,
    OpenUpload,
    connect,
    conv_model,
    eventually,
    failure_of,
    metric,
    optimized_locally,
    result_of,
    unary_request,
)

MODEL = conv_model()


@pytest.fixture
def refused_start(server_program):
    """Runs a server that must not start, and returns what it says."""

    def run(*flags, status=1):
        ports = {f"GRAPHFOLD_SERVER_{name}": "127.0.0.1:0" for name in ("LISTEN", "METRICS_LISTEN")}
        result = subprocess.run(
            [server_program, *map(str, flags)],
            env=os.environ | ports,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert result.returncode == status, result.stderr
        assert "listening on" not in result.stderr
        return result.stderr

    return run


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """The folders `old` and `new`, each with a CA and a server and a client that it signed."""
    root = tmp_path_factory.mktemp("pki")
    for folder in (root / "old", root / "new"):
        folder.mkdir()
        for name in ("ca", "server", "client"):
            command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes
                -days 2 -subj /CN={folder.name}-{name} -keyout {name}.key -out {name}.pem"""
            if name != "ca":
                command += " -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return root


def identity(folder, name):
    return ["--tls-cert", folder / f"{name}.pem", "--tls-key", folder / f"{name}.key"]


def trusting(folder):
    return grpc.ssl_channel_credentials((folder / "ca.pem").read_bytes())


def is_served(connection, token=None):
    try:
        return connection.list_passes(token and [("authorization", f"Bearer {token}")]).passes
    except grpc.RpcError:
        return False


def test_sigterm_lets_work_in_flight_finish(start_server):
    server = start_server()
    connection = connect(server.address)
    expected = connection.optimize(MODEL)
    assert connection.health() == "SERVING"
    upload = OpenUpload(connection, len(MODEL))
    server.process.terminate()
    server.wait_for_log("draining requests=1")
    assert connection.health() == "NOT_SERVING"
    assert failure_of(connection.optimize, MODEL).code() == Code.UNAVAILABLE
    assert upload.finish(MODEL) == expected
    assert server.process.wait(PATIENCE_SECONDS) == 0


def test_the_grace_period_ends(start_server):
    server = start_server("--grace-seconds", 0.1)
    upload = OpenUpload(connect(server.address), len(MODEL))
    assert server.stop() == 0
    assert failure_of(result_of, upload.call).code() == Code.UNAVAILABLE
    assert "requests_cancelled=1" in server.log()


def test_a_port_in_use_is_an_error(server, refused_start):
    for flag in ("--listen", "--metrics-listen", "--health-listen"):
        assert f"{flag}: cannot listen on {server.address}" in refused_start(flag, server.address)


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--listen", "0.0.0.0:0"], 1, "--allow-plaintext"),
        (["--listen", "8710"], 1, "is not HOST:PORT"),
        (["--memory-limit", "1MiB"], 1, "must exceed --budget-base"),
        (["--token-file", "/dev/null"], 1, "holds no token"),
        (["--token-file", ""], 2, "is empty"),
        (["--workers", 0], 2, "--workers"),
        (["--stall-seconds", "nan"], 2, "--stall-seconds"),
        (["--memory-limit", "-1"], 2, "--memory-limit"),
        (["--memory-limit", "8 parsecs"], 2, "--memory-limit"),
    ],
)
def test_a_bad_flag_is_named(refused_start, flags, status, cause):
    assert cause in refused_start(*flags, status=status)


def test_a_flag_comes_from_the_environment_unless_it_is_given(start_server):
    env = {"GRAPHFOLD_SERVER_WORKERS": "5", "GRAPHFOLD_SERVER_MEMORY_LIMIT": " 1 gib "}
    env |= {"GRAPHFOLD_SERVER_LOG_LEVEL": "INFO\r", "GRAPHFOLD_SERVER_HEALTH_LISTEN": "off\r"}
    server = start_server("--workers", 3, env=env)
    assert metric(server, "graphfold_workers") == 3
    assert metric(server, "graphfold_memory_limit_bytes") == 1 << 30


def test_named_pipelines_as_an_editor_saves_them(start_server, cli, tmp_path):
    text = """\ufeff# Ours.
        pipelines { name: "mobile" summary: "For phones" passes: "folds remove_device" }
        pipelines { name: "folds" passes: "fold_affine" }"""
    (tmp_path / "pipelines.txtpb").write_text(text, encoding="utf-8", newline="\r\n")
    server = start_server("--pipelines", tmp_path / "pipelines.txtpb")
    expected = optimized_locally(cli, tmp_path, MODEL, "--passes", "fold_affine remove_device")
    assert connect(server.address).optimize(MODEL, passes="mobile") == expected
    assert "For phones" in cli("passes", "--server", server.address).stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('pipelines { name: "a" passes: "fold_afine" }', "did you mean 'fold_affine'"),
        ('pipelines { name: "inference" passes: "fold_affine" }', "already is"),
        ('pipelines { name: "a b" passes: "fold_affine" }', "must be a letter"),
        ('pipelines { name: "a" }', "has no passes"),
        ('pipelines { name: "a" passes: "b" } pipelines { name: "b" passes: "a" }', "pipeline 'a'"),
        ('\npipelines { nme: "a" }', "line 2"),
    ],
)
def test_named_pipelines_are_checked_at_start(refused_start, tmp_path, text, cause):
    (tmp_path / "pipelines.txtpb").write_text(text)
    assert cause in refused_start("--pipelines", tmp_path / "pipelines.txtpb")


@pytest.mark.parametrize("log_format", ["text", "JSON"])
def test_a_request_is_one_line_whatever_it_holds(start_server, log_format):
    server = start_server("--log-format", log_format)
    connection = connect(server.address)
    passes = 'no"such\npass {} %s \x1b[0m é'
    connection.optimize(MODEL, [("x-request-id", "job-7")], passes="fold_affine\nremove_device")
    error = failure_of(connection.unary, unary_request(MODEL, passes=passes))
    made_id = dict(error.trailing_metadata())["x-request-id"]
    eventually(lambda: metric(server, "grpc_server_handled_total") == 2)
    server.wait_for_log(f"{made_id}.*\n")
    lines = server.log().splitlines()
    assert len(lines) == 4 and "\x1b" not in server.log()
    [first] = [line for line in lines if "job-7" in line]
    [second] = [line for line in lines if made_id in line]
    if log_format == "text":
        assert " code=OK " in first and " batch_norms_folded=1 " in first
        assert " code=InvalidArgument " in second
    else:
        assert [json.loads(line)["message"] for line in lines][2:] == ["request"] * 2
        assert json.loads(first)["batch_norms_folded"] == 1
        assert json.loads(second)["passes"] == passes
        assert json.loads(second)["error"] == error.details()
    assert "such" not in server.metrics()


class TestALogThatNobodyReads:
    CALLS = 4000

    @pytest.fixture
    def stalled(self, server_program):
        """A server that has logged more than its pipe and its queue hold, and its metrics."""
        flags = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
        with subprocess.Popen(
            [server_program, *flags], stderr=subprocess.PIPE, text=True
        ) as server:
            try:
                ports = dict(re.findall(r"(\w+) on (\S+)", "".join(islice(server.stderr, 2))))
                connection = connect(ports["listening"])
                for _ in range(self.CALLS):
                    error = failure_of(connection.unary, unary_request(b"x", passes="p" * 200))
                    assert error.code() == Code.INVALID_ARGUMENT
                yield server, f"http://{ports['metrics']}/metrics"
            finally:
                server.kill()

    def test_does_not_hold_up_sigterm(self, stalled):
        server, _ = stalled
        server.terminate()
        assert server.wait(10) == 0

    def test_accounts_for_every_line(self, stalled):
        server, url = stalled
        written = dropped = 0
        while written + dropped < self.CALLS:
            line = server.stderr.readline()
            if notice := re.search(r" warning dropped log lines lines=(\d+)$", line):
                dropped += int(notice[1])
            else:
                assert " request " in line
                written += 1
        assert dropped > 0 and written + dropped == self.CALLS
        with urllib.request.urlopen(url, timeout=PATIENCE_SECONDS) as response:
            assert f"\ngraphfold_log_lines_dropped_total {dropped}\n" in response.read().decode()


def test_tokens_guard_every_method_but_not_health(start_server, cli, tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_bytes(b"\xef\xbb\xbf# ours\r\n\r\n  first-secret \r\nsecond-secret")
    server = start_server("--token-file", tokens, "--reload-seconds", 1)
    connection = connect(server.address)
    assert connection.health() == "SERVING"
    for metadata in (None, [("authorization", "Bearer first")], [("authorization", "Bearer ")]):
        for error in (
            failure_of(connection.optimize, MODEL, metadata),
            failure_of(connection.unary, unary_request(MODEL), metadata=metadata),
            failure_of(connection.list_passes, metadata),
        ):
            assert error.code() == Code.UNAUTHENTICATED
    assert connection.optimize(MODEL, [("authorization", "bearer second-secret")])
    cli("passes", "--server", server.address, "--token-file", tokens)
    assert "needs a bearer token" in cli("passes", "--server", server.address, status=1).stderr

    tokens.write_text("")
    server.wait_for_log("keeping the old tokens")
    assert is_served(connection, "first-secret") and not is_served(connection)
    tokens.write_text("third-secret\n")
    eventually(lambda: is_served(connection, "third-secret"))
    assert not is_served(connection, "first-secret")
    assert "-secret" not in server.log()


def test_mutual_tls_leaves_a_door_for_probes(start_server, cli, pki, tmp_path):
    ours, theirs = pki / "old", pki / "new"
    server = start_server(
        *identity(ours, "server"),
        "--tls-client-ca",
        ours / "ca.pem",
        "--health-listen",
        "127.0.0.1:0",
    )
    remote = ["--server", server.address, "--tls-ca", ours / "ca.pem"]
    expected = optimized_locally(cli, tmp_path, MODEL)
    assert optimized_locally(cli, tmp_path, MODEL, *remote, *identity(ours, "client")) == expected
    for wrong in (
        remote,
        [*remote, *identity(theirs, "client")],
        [*remote[:2], *identity(ours, "client"), "--tls-ca", theirs / "ca.pem"],
        [*remote[:2], *identity(ours, "client")],
        remote[:2],
    ):
        assert "cannot reach" in cli("passes", *wrong, "--timeout", 0.5, status=1).stderr
    probes = connect(server.wait_for_log(r"health on (\S+)")[1])
    assert probes.health() == "SERVING"
    assert failure_of(probes.list_passes).code() == Code.UNIMPLEMENTED


def test_the_client_checks_the_name_on_the_certificate(start_server, cli, pki):
    server = start_server(*identity(pki / "old", "server"))
    trust = ["--tls-ca", pki / "old" / "ca.pem", "--timeout", 1]
    cli("passes", "--server", server.address, *trust)
    cli("passes", "--server", server.address.replace("127.0.0.1", "localhost"), *trust, status=1)


def test_a_new_certificate_needs_no_restart(start_server, pki, tmp_path):
    shutil.copytree(pki / "old", tmp_path, dirs_exist_ok=True)
    server = start_server(*identity(tmp_path, "server"), "--reload-seconds", 1)
    assert is_served(connect(server.address, trusting(pki / "old")))
    assert not is_served(connect(server.address, trusting(pki / "new")))
    shutil.copytree(pki / "new", tmp_path, dirs_exist_ok=True)
    eventually(lambda: is_served(connect(server.address, trusting(pki / "new"))))


def reload(server):
    """Sends SIGHUP, and waits for the line about the one file that the server has."""
    outcomes = "(reloaded the|keeping the old) .*\n"
    before = len(re.findall(outcomes, server.log()))
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: len(re.findall(outcomes, server.log())) > before)


def test_sighup_reloads_pipelines_and_spares_calls_in_flight(start_server, tmp_path):
    file = tmp_path / "pipelines.txtpb"
    file.write_text('pipelines { name: "old" passes: "fold_affine" }')
    server = start_server("--pipelines", file)
    connection = connect(server.address)
    expected = connection.optimize(MODEL, passes="old")
    upload = OpenUpload(connection, len(MODEL), passes="old")

    file.write_text('pipelines { name: "new" passes: "fold_afine" }')
    reload(server)
    assert re.search("error keeping the old pipelines .*fold_afine", server.log())
    assert metric(server, "graphfold_last_reload_successful", file="pipelines") == 0
    assert connection.optimize(MODEL, passes="old") == expected

    file.write_text('pipelines { name: "new" passes: "fold_affine" }')
    reload(server)
    assert metric(server, "graphfold_last_reload_successful", file="pipelines") == 1
    assert metric(server, "graphfold_reload_failures_total") == 1
    assert connection.optimize(MODEL, passes="new") == expected
    assert failure_of(connection.optimize, MODEL, passes="old").code() == Code.INVALID_ARGUMENT
    assert upload.finish(MODEL) == expected


def test_sighup_reloads_tokens(start_server, tmp_path):
    file = tmp_path / "tokens"
    file.write_text("old-secret\n")
    server = start_server("--token-file", file, "--reload-seconds", 86_400)
    connection = connect(server.address)
    file.unlink()
    reload(server)
    assert metric(server, "graphfold_reload_failures_total", file="tokens") == 1
    assert is_served(connection, "old-secret") and not is_served(connection)
    file.write_text("new-secret name=ads\n")
    reload(server)
    assert metric(server, "graphfold_caller_requests_total", caller="ads") == 0
    assert is_served(connection, "new-secret") and not is_served(connection, "old-secret")


def test_sighup_reloads_certificates_only_as_a_whole(start_server, cli, pki, tmp_path):
    shutil.copytree(pki / "old", tmp_path, dirs_exist_ok=True)
    files = [*identity(tmp_path, "server"), "--tls-client-ca", tmp_path / "ca.pem"]
    server = start_server(*files, "--reload-seconds", 86_400)

    def call(trusted, shown, status=0):
        tls = ["--tls-ca", pki / trusted / "ca.pem", *identity(pki / shown, "client")]
        patience = ["--timeout", 0.5] if status else []
        cli("passes", "--server", server.address, *tls, *patience, status=status)

    for name in ("ca.pem", "server.pem"):
        shutil.copy(pki / "new" / name, tmp_path)
    reload(server)
    assert re.search("keeping the old certificates .*mismatch", server.log())
    assert metric(server, "graphfold_last_reload_successful", file="certificates") == 0
    call("old", "old")

    shutil.copy(pki / "new/server.key", tmp_path)
    reload(server)
    call("new", "new")
    call("new", "old", status=1)
    for age in ("old", "new"):
        server.wait_for_log(f" caller=cert:{age}-client ")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("search hunter2", "line 1: a token is printable ASCII without spaces"),
        ("hunter2 name=", "line 1: a token's name"),
        ('hunter2 name=a"b', "line 1: a token's name"),
        ("hunter2 name=a\nhunter2 name=b", "line 2: an earlier line has the same token"),
    ],
)
def test_a_bad_token_line_is_named_but_not_quoted(refused_start, tmp_path, text, cause):
    (tmp_path / "tokens").write_text(text)
    said = refused_start("--token-file", tmp_path / "tokens")
    assert cause in said and "hunter2" not in said


def test_workers_follow_the_cpu_affinity(start_server):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        server = start_server()
    finally:
        os.sched_setaffinity(0, allowed)
    assert metric(server, "graphfold_workers") == 1


def test_bad_tls_files_stop_the_start(refused_start, pki):
    certificate = ["--tls-cert", pki / "old" / "server.pem"]
    assert "given together" in refused_start(*certificate)
    assert "mismatch" in refused_start(*certificate, "--tls-key", pki / "new" / "server.key")
    assert "No such file" in refused_start(*certificate, "--tls-key", pki / "absent")
    assert "--tls-cert" in refused_start("--tls-client-ca", pki / "old" / "ca.pem")
