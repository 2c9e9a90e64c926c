"""graphfold-mlflow-hook between a real MLflow server and a real graphfold server."""

import base64
import hmac
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import keras
import mlflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from cryptography.fernet import Fernet
from saved_models import call_as_tf2

import graphfold
from graphfold.mlflow_hook import conversion, keras_loader
from graphfold.mlflow_hook.registry import Registry

SECRET = "a shared secret"
RANDOM = np.random.default_rng(3)
HOOK = [sys.executable, "-m", "graphfold.mlflow_hook"]
OPT_IN = {"graphfold.optimize": "true"}
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}


def eventually(condition, explain=str):
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)
    return value


def fetch(url, body=None, headers=None):
    """The status and the text of the answer."""
    try:
        answer = urllib.request.urlopen(
            urllib.request.Request(url, body, headers or {}), timeout=60
        )
    except urllib.error.HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, answer.read().decode()


@contextmanager
def running(command, log, env):
    """Afterwards, the process and its children are gone."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | env, start_new_session=True
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def logged(process, log, pattern):
    def look():
        assert process.poll() is None, log.read_text()
        return re.search(pattern, log.read_text())

    return eventually(look, log.read_text)


class Hook:
    def __init__(self, process, log):
        self.process, self.log = process, log
        self.url = "http://" + logged(process, log, r"listening on (\S+:\d+)")[1]

    def metric(self, series):
        text = fetch(f"{self.url}/metrics")[1]
        return float(re.search(rf"^graphfold_hook_{re.escape(series)} (\S+)$", text, re.M)[1])

    def count(self, name, outcome):
        return self.metric(f'{name}_total{{outcome="{outcome}"}}')

    def wait_for(self, name, outcome, count=1):
        eventually(lambda: self.count(name, outcome) >= count, self.log.read_text)

    def deliver(self, name, secret=SECRET, age=0, action="created", body=None):
        event = {"entity": "model_version", "action": action, "data": {"name": name}}
        body = body or json.dumps(event).encode()
        timestamp = str(int(time.time()) - age)
        digest = hmac.digest(secret.encode(), f"id.{timestamp}.".encode() + body, "sha256")
        headers = {
            "X-MLflow-Delivery-Id": "id",
            "X-MLflow-Timestamp": timestamp,
            "X-MLflow-Signature": "v1," + base64.b64encode(digest).decode(),
        }
        return fetch(f"{self.url}/webhook", body, headers)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """A client of a new MLflow server."""
    folder = tmp_path_factory.mktemp("mlflow")
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", "--port=0"]
    command += ["--workers=1", f"--backend-store-uri=sqlite:///{folder}/mlflow.db"]
    command += [f"--artifacts-destination={folder}/artifacts"]
    env = QUIET | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_WEBHOOK_ALLOWED_SCHEMES": "http",
        "MLFLOW_WEBHOOK_ALLOW_PRIVATE_IPS": "true",
        "MLFLOW_WEBHOOK_SECRET_ENCRYPTION_KEY": Fernet.generate_key().decode(),
    }
    with running(command, folder / "log", env) as process, pytest.MonkeyPatch.context() as patch:
        uri = logged(process, folder / "log", r"running on (http://127.0.0.1:[1-9]\d*)")[1]
        for name, value in (QUIET | {"MLFLOW_TRACKING_URI": uri}).items():
            patch.setenv(name, value)
        yield mlflow.MlflowClient()


@pytest.fixture(scope="module")
def start_hook(registry, server, tmp_path_factory):
    """Unless a flag says otherwise, the hook polls only as it starts."""

    @contextmanager
    def start(*flags):
        folder = tmp_path_factory.mktemp("hook")
        command = [*HOOK, "--server", server.address, "--listen=127.0.0.1:0"]
        env = {"GRAPHFOLD_WEBHOOK_SECRET": SECRET + "\r\n", "TMPDIR": str(folder)}
        with running([*command, "--poll-interval=3600", *flags], folder / "log", env) as process:
            yield Hook(process, folder / "log")

    return start


def log_model(model, flavor=mlflow.tensorflow, **options):
    # Inferring the requirements would load the model in another process.
    return flavor.log_model(model, name="model", pip_requirements=["tensorflow"], **options)


def add_version(registry, name, model, tags=None):
    return registry.create_model_version(name, model.model_uri, tags=tags)


def versions_of(registry, name):
    found = [each for each in registry.search_model_versions() if each.name == name]
    return sorted(found, key=lambda each: int(each.version))


def tag_once_set(registry, version, key, hook):
    def look():
        return registry.get_model_version(version.name, version.version).tags.get(key)

    return eventually(look, hook.log.read_text)


def result_of(registry, version, hook):
    def look():
        tags = registry.get_model_version(version.name, version.version).tags
        assert "graphfold.error" not in tags, hook.log.read_text()
        return tags.get("graphfold.result")

    return registry.get_model_version(version.name, eventually(look).rpartition("/")[2])


def load(version):
    return mlflow.pyfunc.load_model(f"models:/{version.name}/{version.version}")


def files_of(version, folder):
    root = Path(mlflow.artifacts.download_artifacts(version.source, dst_path=folder))
    files = [path for path in root.rglob("*") if path.is_file()]
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


def keras_model():
    image, extra = keras.Input([6, 6, 2], name="image"), keras.Input([1], name="extra-input")
    normalized = keras.layers.BatchNormalization()(keras.layers.Conv2D(4, 3)(image))
    pooled = keras.layers.GlobalAveragePooling2D()(keras.layers.Dropout(0.5)(normalized))
    model = keras.Model([image, extra], {"pooled": pooled, "sum": pooled + extra})
    model.set_weights([RANDOM.uniform(0.5, 1.5, each.shape) for each in model.get_weights()])
    return model


class Scorer(tf.Module):
    """Its table must survive the trip, and its signature shares its call's weights."""

    def __init__(self):
        words = tf.lookup.KeyValueTensorInitializer(["ant", "bee"], [1.0, 2.0])
        self.table = tf.lookup.StaticHashTable(words, 0.0)
        self.weights = tf.Variable(RANDOM.random((3, 50_000), np.float32))
        self.variance = tf.Variable(RANDOM.random(50_000, np.float32) + 1)

    @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.string, "words")])
    def __call__(self, words):
        scores = tf.matmul(self.table.lookup(words), self.weights)
        return tf.nn.batch_normalization(scores, 0.5, self.variance, None, None, 1e-3)


WORDS = np.array([["bee", "ant", "cat"]])


@pytest.fixture(scope="module")
def scorer(registry):
    return log_model(Scorer(), input_example=WORDS)


def test_a_delivery_brings_a_drop_in_for_a_keras_model(registry, start_hook, server, tmp_path):
    with start_hook() as hook:
        hook.wait_for("polls", "ok")
        events = ["model_version.created"]
        registry.create_webhook("graphfold", f"{hook.url}/webhook", events, secret=SECRET)
        registry.create_registered_model("keras", {"graphfold.optimize": " True"})
        logged_model = log_model(keras_model())
        files = files_of(source := add_version(registry, "keras", logged_model), tmp_path / "a")
        registry.set_registered_model_alias("keras", "champion", source.version)
        assert hook.deliver("keras") == (200, "accepted\n")
        result = result_of(registry, source, hook)

        # MLflow has announced the source and the result, and we repeat the first.
        assert hook.deliver("keras") == (200, "accepted\n")
        hook.wait_for("deliveries", "accepted", 4)
        registry.create_registered_model("later", {"graphfold.optimize": "maybe"})
        later = add_version(registry, "later", logged_model)
        assert "'maybe', not true or false" in tag_once_set(
            registry, later, "graphfold.error", hook
        )
        assert hook.count("versions", "optimized") == 1
        assert len(versions_of(registry, "keras")) == 2

    assert result.tags["graphfold.source"] == "models:/keras/1"
    assert result.tags["graphfold.batch_norms_folded"] == "1"
    report = json.loads(files_of(result, tmp_path / "b")["graphfold_report.json"])
    assert report["passes"]
    server.wait_for_log(f"id={report['requestId']} .* label.model=keras label.version=1\n")
    assert files_of(source, tmp_path / "c") == files
    assert registry.get_registered_model("keras").aliases == {"champion": "1"}

    # Doubles, more rows than a batch, and a last axis left out: Keras takes all of that.
    image, extra = RANDOM.random((40, 6, 6, 2)), RANDOM.random(40)
    before, after = load(source), load(result)
    for data in ([image, extra], {"image": image, "extra-input": extra}):
        expected, actual = before.predict(data), after.predict(data)
        assert actual.keys() == expected.keys()
        for key, value in expected.items():
            np.testing.assert_allclose(actual[key], value, rtol=1e-4, strict=True)


def test_a_tag_names_the_samples_that_calibrate(registry, start_hook, tmp_path):
    layers = [keras.layers.Conv2D(32, 3, activation="relu") for _ in range(3)]
    model = keras.Sequential([keras.Input([32, 32, 32]), *layers])
    images = 255 * RANDOM.random((8, 32, 32, 32))
    np.savez(tmp_path / "samples.npz", images)
    with mlflow.start_run() as run:
        logged_model = log_model(model)
        mlflow.log_artifact(tmp_path / "samples.npz", "data")
    pipeline = {"graphfold.pipeline": "inference quantize_int8(cpu=avx2)"}
    registry.create_registered_model("int8", OPT_IN | pipeline)
    good, lost = (
        registry.create_model_version(
            "int8", logged_model.model_uri, run.info.run_id, {"graphfold.data": path}
        )
        for path in (" ./data/samples.npz", "samples.npz")
    )
    with start_hook() as hook:
        result = result_of(registry, good, hook)
        assert "nor a file among" in tag_once_set(registry, lost, "graphfold.error", hook)
    assert 20 < float(result.tags["graphfold.sqnr_db"]) < 60
    assert "TF_ENABLE_ONEDNN_OPTS=1" in result.tags["graphfold.requirement"]
    assert result.tags["graphfold.skipped_settings"] == "Grappler without oneDNN"


def test_a_killed_hook_and_a_missed_delivery_give_one_result(
    registry, start_hook, scorer, tmp_path
):
    registry.create_registered_model("module")
    add_version(registry, "module", scorer)
    source = add_version(registry, "module", scorer, OPT_IN)
    with start_hook() as hook:
        eventually(lambda: list(hook.log.parent.glob("*/source/**/MLmodel")), hook.log.read_text)
    assert len(versions_of(registry, "module")) == 2

    with start_hook() as hook:
        result = result_of(registry, source, hook)
    # As if it had been killed after registering the result, and before tagging the source.
    registry.delete_model_version_tag("module", source.version, "graphfold.result")
    with start_hook() as hook:
        hook.wait_for("polls", "ok")
        assert result_of(registry, source, hook).version == result.version
        hook.process.terminate()
        assert hook.process.wait(60) == 0
    assert [each.tags for each in versions_of(registry, "module")][:1] == [{}]
    assert len(versions_of(registry, "module")) == 3

    before, after = load(source), load(result)
    expected = before.predict(WORDS)
    np.testing.assert_allclose(after.predict(WORDS), expected, atol=1e-5, strict=True)
    signatures = after.get_raw_model().signatures
    assert list(signatures) == ["serving_default"]
    folder = Path(mlflow.artifacts.download_artifacts(result.source, dst_path=tmp_path))
    served = call_as_tf2(folder / keras_loader.SAVED_MODEL_FOLDER, "serving_default", words=WORDS)
    np.testing.assert_allclose(served["output_0"], expected, atol=1e-5)


def test_a_version_waits_for_the_server_and_a_wrong_result_is_not_registered(
    registry, start_hook, start_server, tmp_path
):
    model = keras.Sequential(
        [keras.Input([3]), keras.layers.Dense(2, "relu", bias_initializer="ones")]
    )
    model.set_weights([-np.ones((3, 2)), np.zeros(2)])
    registry.create_registered_model('it\'s "wrong"', OPT_IN)
    tags = {"graphfold.pipeline": "inference rename_op(old_op_name=Relu, new_op_name=Abs)"}
    source = add_version(registry, 'it\'s "wrong"', log_model(model, mlflow.keras), tags)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with start_hook(f"--server=127.0.0.1:{closed.getsockname()[1]}") as hook:
            assert "graphfold server" in tag_once_set(registry, source, "graphfold.postponed", hook)
    (tmp_path / "token").write_text("0123456789abcdef0123456789abcdef\n")
    token = f"--token-file={tmp_path / 'token'}"
    with start_hook(f"--server={start_server(token).address}", token) as hook:
        assert "does not compute the same" in tag_once_set(
            registry, source, "graphfold.error", hook
        )
    (only,) = versions_of(registry, source.name)
    assert only.tags.keys() == {"graphfold.pipeline", "graphfold.error"}


class PoolOfOne(tf.Module):
    """It returns its input in either layout, but only oneDNN pools channels-first data."""

    def __init__(self, layout):
        self.layout = layout

    @tf.function(input_signature=[tf.TensorSpec([None, 4, 4, 4], name="x")])
    def __call__(self, x):
        pooled = tf.nn.max_pool2d(x, 1, 1, "VALID", self.layout)
        pooled.op._set_attr("_layout", tf.compat.v1.AttrValue(s=b"NCHW"))
        return pooled


def test_a_result_must_run_in_every_setting_that_its_source_runs_in(
    registry, start_hook, monkeypatch
):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    to_channels_first = (
        "inference remove_attribute(attribute_name=data_format) "
        "rename_attribute(old_attribute_name=_layout, new_attribute_name=data_format)"
    )
    registry.create_registered_model("pool", OPT_IN | {"graphfold.pipeline": to_channels_first})
    last, first = (add_version(registry, "pool", log_model(PoolOfOne(x))) for x in ("NHWC", "NCHW"))
    with start_hook() as hook:
        error = tag_once_set(registry, last, "graphfold.error", hook)
        result = result_of(registry, first, hook)
    assert "Grappler without oneDNN: the second model does not run" in error
    assert result.tags["graphfold.skipped_settings"] == "Grappler without oneDNN"
    assert len(versions_of(registry, "pool")) == 3


def test_polls_go_on_and_bad_deliveries_are_refused(registry, start_hook, tmp_path):
    with start_hook("--poll-interval=0.2") as hook:
        hook.wait_for("polls", "ok")
        assert fetch(f"{hook.url}/healthz") == (200, "ok\n")
        for wrong, status, reason in [
            ({"secret": "another"}, 401, "signature"),
            ({"age": 600}, 401, "timestamp"),
            ({"age": -600}, 401, "timestamp"),
            ({"body": b"[1"}, 400, "not an MLflow event"),
        ]:
            answer = hook.deliver("any", **wrong)
            assert answer[0] == status and reason in answer[1]
        assert fetch(f"{hook.url}/webhook", b"{}")[0] == 401
        assert fetch(f"{hook.url}/webhook", b"", {"Content-Length": str(2**30)})[0] == 413
        assert hook.deliver("any", action="deleted") == (200, "ignored\n")
        assert (hook.count("deliveries", "refused"), hook.count("deliveries", "accepted")) == (6, 0)

        (tmp_path / "MLmodel").write_text("flavors: {sklearn: {}}")
        run = registry.create_run("0").info
        registry.log_artifacts(run.run_id, tmp_path)
        registry.create_registered_model("forest", OPT_IN)
        forest = registry.create_model_version("forest", run.artifact_uri, run.run_id)
        assert "flavors are sklearn" in tag_once_set(registry, forest, "graphfold.error", hook)


def test_every_page_is_searched(registry, scorer):
    names = ["page_1", "pageX1", "page 2"]
    for name in names:
        registry.create_registered_model(name, OPT_IN)
    for choice in ("true", "FALSE", "true", "true", "true"):
        add_version(registry, "page_1", scorer, {"graphfold.optimize": choice})
    add_version(registry, "pageX1", scorer)
    paged = Registry(registry, "graphfold", page_size=2)
    assert set(names) <= set(paged.tagged_models())
    assert [each.version for each in paged.waiting_versions("page_1")] == ["1", "3", "4", "5"]
    for name in names:
        registry.delete_registered_model(name)


def test_a_call_that_the_result_leaves_out_is_named(cli, tmp_path):
    class Training(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec([None, 1])])
        def __call__(self, x, training=True):
            return 2 * x

    module, source, result = Training(), tmp_path / "source", tmp_path / "result"
    tf.saved_model.save(module, str(source), module.__call__)
    cli("optimize", source, "-o", result)
    with pytest.raises(graphfold.ModelError, match="left out of the result"):
        conversion._verify_calls(source, result, None, None, tmp_path)


def test_a_keras_result_answers_a_data_frame_with_one(tmp_path):
    class Doubler(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec([None, 1])])
        def __call__(self, x, mask=None):
            return 2 * x

    tf.saved_model.save(Doubler(), str(tmp_path / keras_loader.SAVED_MODEL_FOLDER))
    frame = pd.DataFrame([[1.0], [2.0]], index=["a", "b"])
    assert keras_loader._load_pyfunc(tmp_path).predict(frame)[0].to_dict() == {"a": 2, "b": 4}


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--listen=8712", "not HOST:PORT"), ("--timeout=nan", "seconds"), ("--mlflow=host", "a URI")],
)
def test_wrong_usage(flag, message):
    result = subprocess.run([*HOOK, flag], capture_output=True, text=True)
    assert result.returncode == 2 and message in result.stderr


def test_a_uri_that_mlflow_refuses_is_named_without_a_traceback():
    result = subprocess.run([*HOOK, "--mlflow=htp://host"], capture_output=True, text=True)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "cannot start" in result.stderr and "htp://host" in result.stderr
