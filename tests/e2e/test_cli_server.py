"""The commands that give the same with a server as without, and the options that they pass on."""

import json

import numpy as np
import pytest
import tensorflow as tf
from conftest import ROOT

import graphfold

DIGITS = ROOT / "docs" / "demo" / "digits.pb"


def one_constant(path, value, size):
    """A few bytes that stand for `size` floats."""
    with tf.Graph().as_default() as graph:
        tf.constant(np.float32(value), shape=[size], name="c")
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path


@pytest.mark.parametrize("flags", [[], ["--json"], ["--outputs", "digits/conv2/Conv2D"]])
def test_inspect(cli, server, flags):
    remote = cli("inspect", DIGITS, *flags, "--server", server.address)
    assert remote.stdout == cli("inspect", DIGITS, *flags).stdout
    server.wait_for_log("method=Inspect")


def test_diff_and_its_exit_status(cli, server, tmp_path):
    other, broken = tmp_path / "other.pbtxt", tmp_path / "broken.pb"
    cli("optimize", DIGITS, "-o", other, "--passes", "round_weights")
    broken.write_text("no graph")
    for after, status in [(DIGITS, 0), (other, 1), (broken, 2)]:
        remote = cli("diff", DIGITS, after, "--server", server.address, status=status)
        local = cli("diff", DIGITS, after, status=status)
        assert (remote.stdout, remote.stderr) == (local.stdout, local.stderr)
    assert 'grpc_method="Diff"' in server.metrics()


def test_inspect_and_diff_keep_to_the_servers_limits(cli, start_server, tmp_path):
    server = start_server("--max-nodes", 10, "--budget-base", "1MiB")
    refused = cli("inspect", DIGITS, "--server", server.address, status=1)
    assert refused.stdout == ""
    server.wait_for_log("method=Inspect .*refusal=past_limit")
    pair = [one_constant(tmp_path / f"{value}.pb", value, 1 << 20) for value in (1, 2)]
    assert "1,048,576 of 1,048,576" in cli("diff", *pair, status=1).stdout
    cli("diff", *pair, "--server", server.address, status=2)
    server.wait_for_log("method=Diff .*refusal=past_limit")


def test_inspect_and_diff_need_the_token(start_server, tmp_path):
    (tmp_path / "tokens").write_text("sesame\n")
    address = start_server("--token-file", tmp_path / "tokens").address
    with pytest.raises(graphfold.AuthenticationError):
        graphfold.inspect(DIGITS, server=address)
    with pytest.raises(graphfold.AuthenticationError):
        graphfold.diff(DIGITS, DIGITS, server=address)
    assert graphfold.Client(address, token="sesame").diff(DIGITS, DIGITS).same


def test_named_pipelines_need_no_server(cli, server, tmp_path):
    file, report = tmp_path / "my pipelines", tmp_path / "report.json"
    file.write_bytes(b'\xef\xbb\xbfpipelines {\r\n name: "mine"\r\n passes: "fold_constants" }')
    command = ["optimize", DIGITS, "-o", tmp_path / "out.pb", "--pipelines", file]
    cli(*command, "--passes", "mine", "--report", report)
    assert json.loads(report.read_text())["passes"][0]["name"] == "fold_constants"
    assert "mine" in cli("passes", "--pipelines", file).stdout
    assert "--server" in cli(*command, "--server", server.address, status=2).stderr
