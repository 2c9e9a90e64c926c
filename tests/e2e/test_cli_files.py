"""The command line loses none of the user's files, and names those that it cannot use."""

import bz2
import gzip
import io
import json
import lzma
import os
import resource
import shutil
import signal
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from cli_graphs import DIGITS, v1, write

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def save_model(folder, asset):
    asset.write_text(asset.name)
    module = tf.Module()
    module.factors = tf.Variable([1.0, 2.0])
    module.words = tf.saved_model.Asset(str(asset))
    serve = tf.function(lambda x: x * module.factors).get_concrete_function(tf.TensorSpec([2]))
    tf.saved_model.save(module, str(folder), signatures=serve)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    save_model(folder / "model", folder / "words.txt")
    save_model(folder / "other", folder / "labels.txt")
    shutil.copy(DIGITS, folder / "graph.pb")
    with tf.Graph().as_default(), v1.Session() as session:
        factor = v1.Variable(2.0)
        tf.multiply(v1.placeholder(tf.float32, [2]), factor, name="y")
        session.run(factor.initializer)
        v1.train.Saver().save(session, str(folder / "run.ckpt"))
    return folder


@pytest.fixture(autouse=True)
def work_in_a_copy(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def refusal(cli):
    """Runs a command that must fail and change no file, and returns its message."""

    def run(*arguments, status=1):
        before = snapshot()
        message = cli(*arguments, status=status).stderr
        assert snapshot() == before
        return message

    return run


@pytest.mark.parametrize("name", ["assets.extra/warmup", "assets/a/b.txt", "variables/best.bak"])
@pytest.mark.parametrize("out", ["out", "out/", "missing/../out"])
def test_a_file_of_the_user_stops_a_replacement(cli, refusal, name, out):
    cli("optimize", "model", "-o", "out")
    Path("out", name).parent.mkdir(parents=True, exist_ok=True)
    Path("out", name).write_text("mine")
    assert name in refusal("optimize", "model", "-o", out, "--report", "report.json")


def test_the_assets_of_an_earlier_result_are_replaced(cli):
    cli("optimize", "other", "-o", "out")
    cli("optimize", "model", "-o", "out")
    assert os.listdir("out/assets") == ["words.txt"]


def test_dropping_the_checkpoint_is_said_even_when_quiet(cli):
    Path("model/assets.extra").mkdir()
    Path("model/assets.extra/warmup").write_text("mine")
    assert "checkpoint" not in cli("optimize", "model", "-o", "out").stdout
    assert "deleted the checkpoint" in cli("optimize", "other", "-o", "./other/").stdout
    assert "deleted the checkpoint" in cli("optimize", "model", "-o", "model", "-q").stderr
    assert Path("model/assets.extra/warmup").read_text() == "mine"
    assert cli("optimize", "model", "-o", "model", "-q").stderr == ""


@pytest.mark.parametrize("spell", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("model", "victim"),
    [
        ("graph.pb", "graph.pb"),
        ("model", "model/saved_model.pb"),
        ("model", "model/assets/words.txt"),
        ("model/saved_model.pb", "model/variables/variables.index"),
        ("run.ckpt.meta", "run.ckpt.data-00000-of-00001"),
        ("graph.pb --checkpoint run.ckpt", "run.ckpt.index"),
    ],
)
def test_nothing_overwrites_the_model(refusal, model, victim, spell):
    path = f"missing/../{victim}"
    if spell:
        path = "link"
        spell(victim, path)
    command = ["optimize", *model.split()]
    for flag in ("--report", "--html"):
        assert "the model" in refusal(*command, "-o", "out.pb", flag, path, status=2)
    if victim != model:
        assert "the model" in refusal(*command, "-o", path, status=2)


def test_a_report_may_lie_in_the_model_but_not_in_the_result(cli, refusal):
    cli("optimize", "model", "-o", "out", "--report", "model/report.json")
    command = ["optimize", "model", "-o", "out", "--report"]
    assert "lies in 'out'" in refusal(*command, "out/report.json", status=2)
    assert "belongs to the model" in refusal(*command, "model/fingerprint.pb", status=2)


def test_a_command_that_writes_into_the_model_may_be_repeated(cli):
    for _ in range(2):
        cli("optimize", "model", "-o", "model/frozen.pb", "--report", "model/report.json")
    assert Path("model/frozen.pb").stat().st_size > 0


def test_nothing_overwrites_the_pipelines(refusal):
    Path("ours.txt").write_text("# None yet.")
    command = ["optimize", "graph.pb", "-o", "out.pb", "--pipelines", "ours.txt"]
    assert "the pipelines" in refusal(*command, "--report", "ours.txt", status=2)


def test_a_dangling_link_is_followed(refusal):
    os.symlink("new.pb", "link")
    command = ["optimize", "graph.pb", "--report", "link"]
    assert "both 'link'" in refusal(*command, "-o", "new.pb", status=2)
    assert "both 'new.pb'" in refusal(*command, "-o", "out.pb", "--html", "new.pb", status=2)


def test_transform_graph_has_the_same_guards(refusal):
    command = ["transform_graph", "--in_graph=model", "--transforms=inference", "--out_graph"]
    assert "belongs to the model" in refusal(*command, "model/saved_model.pb", status=2)
    assert "TFLite" in refusal(*command, "m.tflite")


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "log"])
def test_a_report_is_appended_to_a_log(cli, name):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        streams = {"capture_output": False, "stdout": log, "stderr": subprocess.PIPE}
        result = cli("optimize", "graph.pb", "-o", "out.pb", "--report", name, **streams)
    earlier, report = Path("log").read_text().split("\n", 1)
    assert (earlier, json.loads(report)["batch_norms_folded"]) == ("earlier", "4")
    assert "Folded 4 of 4" in result.stderr


def large_graph(floats):
    with tf.Graph().as_default() as graph:
        tf.maximum(v1.placeholder(tf.float32, []), np.arange(floats, dtype=np.float32))
    return write(graph.as_graph_def(), Path("large.pb"))


@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_a_large_result_goes_to_standard_output_in_order(cli, mode):
    cli("optimize", large_graph(1 << 21), "-o", "out.pb")
    with open("piped", mode, buffering=0) as piped:
        cli("optimize", "large.pb", "-o", "/dev/stdout", capture_output=False, stdout=piped)
        piped.write(b"later")
    assert Path("piped").read_bytes() == Path("out.pb").read_bytes() + b"later"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_the_write_leaves_nothing(graphfold_program, number):
    with open("model/assets/huge", "wb") as sparse:
        sparse.truncate(4 << 30)
    os.mkdir("results")
    command = ["env", "--default-signal", graphfold_program, "optimize", "model", "-o", "results/m"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not os.listdir("results"):
            pass
        process.send_signal(number)
    os.remove("model/assets/huge")
    assert (process.returncode, os.listdir("results")) == (-number, [])


def test_a_limit_on_file_size_leaves_nothing(cli):
    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    before = snapshot()
    cli("optimize", "graph.pb", "-o", "out.pb", preexec_fn=limit, status=-signal.SIGXFSZ)
    assert snapshot() == before


def zipped(name, content="x"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


FOREIGN_FILES = [
    ("git lfs pull", LFS_POINTER),
    ("git lfs pull", b"\xef\xbb\xbf" + LFS_POINTER.replace(b"\n", b"\r\n")),
    ("web page", b"\r\n<!-- Sign in -->\n<HTML></HTML>"),
    ("zip archive", zipped("m/saved_model.pb")),
    ("Keras file", zipped("metadata.json", '{"keras_version": "3.0"}')),
    ("Keras file", b"\x89HDF\r\n\x1a\n\0\0"),
    ("PyTorch", zipped("m/data.pkl")),
    ("tar archive", tarfile.TarInfo("m").tobuf()),
    ("gzip", gzip.compress(b"x")),
    ("compressed", bz2.compress(b"x")),
    ("compressed", lzma.compress(b"x")),
    ("TFLite", b"\x1c\0\0\0TFL3\x14\0"),
    ("ONNX", b"\x08\x07\x12\x07pytorch\x3a\0"),
    ("TensorFlow.js", b'\n{\n  "modelTopology": {}}'),
]


@pytest.mark.parametrize(("words", "content"), FOREIGN_FILES, ids=[w for w, _ in FOREIGN_FILES])
def test_a_file_of_another_kind_is_named(refusal, words, content):
    for name in ("x.pb", "x.pbtxt", "model/saved_model.pb"):
        Path(name).write_bytes(content)
    for model in ("x.pb", "x.pbtxt", "model"):
        assert words in refusal("optimize", model, "-o", "out")
        assert words in refusal("inspect", model)


@pytest.mark.parametrize("suffix", [".index", ".data-00000-of-00001"])
def test_weights_that_were_not_downloaded_are_named(refusal, suffix):
    Path(f"model/variables/variables{suffix}").write_bytes(LFS_POINTER)
    assert f"{suffix}' is a Git LFS pointer" in refusal("optimize", "model", "-o", "out")


@pytest.mark.parametrize(
    "model",
    ["run.ckpt", "run.ckpt.index", "run.ckpt.data-00000-of-00001", "checkpoint", "model/variables"],
)
def test_a_checkpoint_is_named(refusal, model):
    assert "--checkpoint PREFIX" in refusal("optimize", model, "-o", "out.pb")


@pytest.mark.parametrize("name", ["m.tflite", "M.TFLite", "m.ONNX", "m.h5", "m.pb.gz", "m.json"])
def test_a_name_that_promises_another_format_is_refused(refusal, name):
    for model in ("graph.pb", "model"):
        assert "the name promises" in refusal("optimize", model, "-o", name)


def test_the_highest_version_of_a_serving_folder_is_named(refusal):
    for version in ("9", "10", "0008", "temp-11"):
        shutil.copytree("model", f"base/{version}")
    assert "did you mean 'base/10'" in refusal("optimize", "base", "-o", "out")
