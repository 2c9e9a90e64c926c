"""`graphfold optimize`, `passes` and `--version`, as a user meets them."""

import json
import os
import pty
import re
import shutil
import subprocess
from functools import partial

import numpy as np
import pytest
from cli_graphs import DIGITS, DIGITS_ENDS, node, read, rename, two_batch_norms, v1, write
from google.protobuf import text_format
from sklearn.datasets import load_digits
from tf_settings import GRAPPLER_OFF, in_every_setting, run_graph


@pytest.fixture(params=["in_process", "through_server"])
def where(request):
    if request.param == "in_process":
        return ()
    return ("--server", request.getfixturevalue("server").address)


@pytest.fixture
def model(tmp_path):
    return write(two_batch_norms(), tmp_path / "model.pb")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.pb"


def test_the_demo_folds_a_model_that_still_reads_digits(tmp_path):
    demo = subprocess.run(
        [DIGITS.with_name("demo.sh"), tmp_path], capture_output=True, text=True, timeout=60
    )
    assert demo.returncode == 0, demo.stderr
    assert "Folded 4 of 4 batch norms." in demo.stdout
    digits = load_digits()
    call = ("probabilities:0", {"image:0": digits.images[::5, :, :, None]})
    expected = GRAPPLER_OFF.run(partial(run_graph, DIGITS, *call))
    results = in_every_setting(partial(run_graph, tmp_path / "digits_folded.pb", *call))
    for folded in results.values():
        np.testing.assert_allclose(folded, expected, atol=1e-5)
        assert np.mean(folded.argmax(axis=1) == digits.target[::5]) > 0.95
    ops = {found.op for found in read(tmp_path / "digits_folded.pb").node}
    assert not ops & {"FusedBatchNormV3", "Mul", "Rsqrt"}


@pytest.mark.parametrize("name", ["out.pb", "out.pbtxt", "out.meta"])
def test_a_server_gives_the_same_bytes(cli, server, tmp_path, name):
    local, remote = tmp_path / f"local_{name}", tmp_path / f"remote_{name}"
    cli("optimize", DIGITS, "-o", local, *DIGITS_ENDS)
    cli("optimize", DIGITS, "-o", remote, *DIGITS_ENDS, "--server", server.address)
    assert local.read_bytes() == remote.read_bytes()


def test_the_terminal_and_the_json_tell_the_same_story(cli, model, out, tmp_path, where):
    path = tmp_path / "report.json"
    text = cli("optimize", model, "-o", out, "--report", path, "--diff", *where).stdout
    report = json.loads(path.read_text())
    assert int(report["after"]["size"]["nodes"]) == len(read(out).node)
    for step in report["passes"]:
        row = rf"^{step['name']} .* ms +{step['rewrites']} +{step['after']['nodes']} "
        assert re.search(row, text, re.MULTILINE)
    assert re.search(r"^FusedBatchNormV3 +2 +1$", text, re.MULTILINE)
    assert re.search(r"~ norm = BiasAdd\(conv, .*\n +was norm = FusedBatchNormV3", text)
    (remark,) = report["remarks"]
    assert (remark["node"], remark["reason"]) == ("stuck", "VALUE_SHARED")
    assert remark["message"] in text and remark["advice"] in text
    assert "Folded 1 of 2 batch norms." in text


def damaged(edit):
    graph = two_batch_norms()
    edit(graph)
    return graph.SerializeToString()


BAD_MODELS = {
    "is empty": lambda: b"",
    "cut short": lambda: DIGITS.read_bytes()[:-1000],
    "is a MetaGraphDef": lambda: v1.MetaGraphDef(graph_def=two_batch_norms()).SerializeToString(),
    "'^nowhere'": lambda: damaged(lambda graph: node(graph, "relu").input.append("^nowhere")),
    "'conv'": lambda: damaged(lambda graph: graph.node.append(node(graph, "conv"))),
    "'filter'": lambda: damaged(
        lambda graph: node(graph, "filter").attr["value"].tensor.tensor_shape.dim.add(size=2)
    ),
}


@pytest.mark.parametrize("cause", BAD_MODELS)
def test_a_bad_model_is_refused_with_its_cause(cli, tmp_path, out, where, cause):
    bad = tmp_path / "bad.pb"
    bad.write_bytes(BAD_MODELS[cause]())
    result = cli("optimize", bad, "-o", out, "--html", tmp_path / "page.html", *where, status=1)
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert (result.stdout, list(tmp_path.iterdir())) == ("", [bad])


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--outputs", "rellu"], 1, "did you mean 'relu'"),
        (["--outputs", "relu y"], 1, "commas separate names"),
        (["--inputs", "conv3"], 1, "did you mean 'conv"),
        (["--passes", "fold_afine"], 1, "did you mean 'fold_affine'"),
        (["--passes", "fold_constants\n  fold_affine(,"], 1, "line 2, column 15"),
        (["--passes", ""], 2, "the pipeline is empty"),
        (["--set", "x"], 2, "NAME=VALUE"),
        (["--set", "x=1", "--set", "x=2"], 2, "twice"),
        (["--ouputs", "y"], 2, "did you mean '--outputs'"),
        (["second.pb"], 2, "unexpected argument 'second.pb'"),
        (["--report", "./model.pb"], 2, "the report and the model are both"),
        (["--report", "r", "--html", "r"], 2, "are both 'r'"),
        (["--report", "missing/report.json"], 1, "missing/report.json"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_output_as_it_was(
    cli, model, out, flags, status, message
):
    out.write_text("earlier")
    result = cli("optimize", model, "-o", out, *flags, status=status, cwd=model.parent)
    assert message in result.stderr
    assert out.read_text() == "earlier"


def test_usage(cli):
    assert "--output is required" in cli("optimize", DIGITS, status=2).stderr
    assert "did you mean 'optimize'" in cli("optimise", status=2).stderr
    assert "inspect" in cli(status=2).stderr
    assert re.fullmatch(r"graphfold \d+\.\d+\.\d+ \(\w+\)\n", cli("--version").stdout)
    for command in ("optimize", "inspect", "diff", "passes", "transform_graph"):
        assert f"Examples:\n  graphfold {command}" in cli(command, "--help").stdout


def test_passes_lists_parameters_and_marks_those_that_change_values(cli, where):
    text = cli("passes", *where).stdout
    assert re.search(
        r"^  round_weights\(\[num_steps=256\].*\[changes values\]$", text, re.MULTILINE
    )
    assert re.search(r"^  inference\n.*\n +=.* fold_affine", text, re.MULTILINE)


def test_a_model_can_replace_itself(cli, tmp_path, out):
    cli("optimize", DIGITS, "-o", out)
    copy = shutil.copy(DIGITS, tmp_path)
    assert cli("optimize", copy, "-o", copy, "--quiet").stdout == ""
    assert (tmp_path / DIGITS.name).read_bytes() == out.read_bytes()


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_text_reads_the_same_as_people_save_and_type_it(cli, tmp_path, out, end):
    graph = rename(two_batch_norms(), {"x": "вход", "y": "出力"})
    clean = ("--inputs", "вход", "--outputs", "出力,peek", "--passes", "fold_constants fold_affine")
    cli("optimize", write(graph, tmp_path / "clean.pb"), "-o", out, *clean)
    text = "# Edited by hand\n" + text_format.MessageToString(graph, as_utf8=True)
    edited = tmp_path / "My Model.PBTXT"
    edited.write_text(text, encoding="utf-8-sig", newline=end)
    typed = {
        "--inputs": " вход:0 ",
        "--outputs": f"\ufeff# Heads, in order{end}出力:0 ,{end} peek  # for debugging{end}",
        "--passes": f"\ufeff# First{end}fold_constants ( ) # then{end}\tfold_affine # last\r",
    }
    cli("optimize", edited, "-o", tmp_path / "edited.pb", *(f"{k}={v}" for k, v in typed.items()))
    assert read(tmp_path / "edited.pb") == read(out)


def test_a_syntax_error_gives_its_line_and_column(cli, tmp_path, out):
    (tmp_path / "bad.pbtxt").write_text('node {\n  name: "x"\n  op Placeholder\n}\n')
    assert "line 3, column 6" in cli("optimize", tmp_path / "bad.pbtxt", "-o", out, status=1).stderr


def test_text_in_utf16_is_refused_as_such(cli, tmp_path, out):
    (tmp_path / "wide.pbtxt").write_text(str(two_batch_norms()), encoding="utf-16")
    assert "UTF-16" in cli("optimize", tmp_path / "wide.pbtxt", "-o", out, status=1).stderr


def on_terminal(cli, *arguments, **env):
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as output:
        environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | env
        cli(*arguments, env=environment, capture_output=False, stdout=output, stderr=output)
        return shown.read(4096)


def test_colour_is_for_terminals_only(cli, model, out):
    arguments = ("optimize", model, "-o", out, "--passes", "remove_device")
    assert b"\x1b[1mPass" in on_terminal(cli, *arguments)
    assert b"\x1b" not in on_terminal(cli, *arguments, NO_COLOR="1")
    assert "\x1b" not in cli(*arguments).stdout


def test_progress_is_for_terminals_only_and_is_erased(cli, server, model, out):
    arguments = ("optimize", model, "-o", out, "--passes", "remove_device")
    shown = on_terminal(cli, *arguments, NO_COLOR="1")
    assert re.search(rb"\rPass 1 of 1: remove_device\r.*\r +\rPass ", shown)
    assert b"\rUploading" in on_terminal(cli, *arguments, "--server", server.address)
    assert cli(*arguments).stderr == ""


def test_a_name_cannot_drive_the_terminal(cli, tmp_path, out):
    model = write(rename(two_batch_norms(), {"stuck": "a\x1b[2Jb"}), tmp_path / "model.pb")
    for text in (
        cli("optimize", model, "-o", out, "--diff").stdout,
        cli("inspect", model, "--outputs", "a\x1b[2Jb").stdout,
        cli("diff", model, DIGITS, status=1).stdout,
    ):
        assert r"a\x1b[2Jb" in text and "\x1b" not in text
