"""The Python client against real servers, in a process that has imported TensorFlow."""

import datetime
import ipaddress
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from conftest import ROOT
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import graphfold

tf1 = tf.compat.v1
DIGITS = ROOT / "docs" / "demo" / "digits.pb"
ONCE = graphfold.Retry(attempts=1, busy_seconds=0)


@pytest.fixture(scope="module")
def client(server):
    with graphfold.Client(server.address) as connected:
        yield connected


@pytest.fixture(scope="module")
def expected(cli, tmp_path_factory):
    """What the program makes of DIGITS in its own process."""
    out = tmp_path_factory.mktemp("local") / "out.pb"
    cli("optimize", DIGITS, "-o", out)
    return out.read_bytes()


class Normalized(tf.Module):
    def __init__(self):
        generator = np.random.default_rng(0)
        self.weights = tf.Variable(generator.normal(size=[2, 2, 3, 4]).astype(np.float32))
        self.parameters = [tf.Variable(generator.uniform(1, 2, 4).astype("f")) for _ in range(4)]

    @tf.function(input_signature=[tf.TensorSpec([None, 5, 5, 3], name="image")])
    def __call__(self, image):
        features = tf.nn.conv2d(image, self.weights, 1, "SAME")
        return tf1.nn.fused_batch_norm(features, *self.parameters, is_training=False)[0]


def test_bytes_give_the_bytes_of_the_program(client, expected):
    optimized, report = client.optimize(DIGITS.read_bytes())
    assert (optimized, report.batch_norms_folded) == (expected, 4)


def test_a_graph_def_gives_a_graph_def(client, expected):
    graph = tf1.GraphDef.FromString(DIGITS.read_bytes())
    optimized, _ = client.optimize(graph, inputs=["image"], outputs=["probabilities"])
    assert optimized == tf1.GraphDef.FromString(expected)
    assert graphfold.verify(graph, optimized)


def test_a_destination_picks_its_format(client, expected, tmp_path):
    path, _ = client.optimize(str(DIGITS), destination=tmp_path / "out.pb")
    assert path.read_bytes() == expected
    text, _ = client.optimize(DIGITS, destination=tmp_path / "out.PBTXT")
    assert text.read_text().startswith("node {")
    assert graphfold.verify(DIGITS, text)


def test_a_frozen_function_gives_a_function(client):
    module = Normalized()
    function = module.__call__.get_concrete_function()
    with pytest.raises(graphfold.ModelError, match="convert_variables_to_constants_v2"):
        client.optimize(function)
    frozen = convert_variables_to_constants_v2(function)
    optimized, report = client.optimize(frozen)
    image = tf.random.normal([2, 5, 5, 3], seed=0)
    np.testing.assert_allclose(optimized(image=image), frozen(image), atol=1e-5)
    assert report.batch_norms_folded == 1
    assert graphfold.verify(frozen, optimized)


def test_a_function_keeps_its_structure_and_loses_what_is_made_constant(client):
    function = tf.function(lambda x, gain: {"up": x * gain, "down": x / gain})
    concrete = function.get_concrete_function(tf.TensorSpec([1]), tf.TensorSpec([]))
    optimized, _ = client.optimize(concrete, constants={"gain": 4})
    assert {k: v.numpy()[0] for k, v in optimized(tf.ones([1])).items()} == {"up": 4, "down": 0.25}


@pytest.mark.parametrize("destination", ["optimized", "optimized.pb"])
def test_a_saved_model_goes_to_a_folder_or_a_file(client, tmp_path, destination):
    tf.saved_model.save(Normalized(), tmp_path / "model")
    path, report = client.optimize(tmp_path / "model", destination=tmp_path / destination)
    assert (report.batch_norms_folded, path.is_dir()) == (1, destination == "optimized")
    assert graphfold.verify(tmp_path / "model", path)


def test_a_saved_model_replaces_itself_and_keeps_the_users_files(client, tmp_path):
    tf.saved_model.save(Normalized(), tmp_path)
    mine = [tmp_path / name for name in ("assets/a", "assets.extra/b/c", "variables/best.bak")]
    for file in mine:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(file.name)
    _, report = client.optimize(tmp_path, destination=tmp_path)
    assert any("checkpoint" in note for note in report.notes)
    stored = tf.train.list_variables(str(tmp_path / "variables" / "variables"))
    assert [name for name, _ in stored] == ["_CHECKPOINTABLE_OBJECT_GRAPH"]
    assert [file.read_text() for file in mine] == ["a", "c", "best.bak"]


@pytest.fixture
def checkpoint(tmp_path):
    """The prefix of a checkpoint, with a .meta file beside it."""
    with tf.Graph().as_default(), tf1.Session() as session:
        gain = tf1.get_variable("gain", [3])
        tf.multiply(tf1.placeholder(tf.float32, [3], name="x"), gain, name="y")
        session.run(gain.initializer)
        return tf1.train.Saver().save(session, str(tmp_path / "model.ckpt-5"))


def test_freezes_from_a_checkpoint(client, checkpoint):
    graph = tf1.MetaGraphDef.FromString(Path(f"{checkpoint}.meta").read_bytes()).graph_def
    frozen, _ = client.optimize(graph, outputs="y", checkpoint=checkpoint)
    assert {node.op for node in frozen.node} == {"Placeholder", "Const", "Mul"}
    assert graphfold.verify(f"{checkpoint}.meta", frozen, checkpoint=checkpoint)


def test_inspect_finds_the_checkpoint_beside_a_meta_graph(client, checkpoint):
    assert "--checkpoint" in client.inspect(f"{checkpoint}.meta", outputs="y").text


def test_a_destination_overwrites_no_input(client, checkpoint, tmp_path):
    meta, model, samples = f"{checkpoint}.meta", tmp_path / "model", tmp_path / "samples"
    tf.saved_model.save(Normalized(), model)
    samples.write_text("mine")
    for source, victim, options in [
        (meta, f"{checkpoint}.data-00000-of-00001", {}),
        (meta, samples, {"data": samples}),
        (model, model / "fingerprint.pb", {}),
    ]:
        with pytest.raises(graphfold.ModelError, match="would overwrite the input"):
            client.optimize(source, victim, **options)


def test_a_slash_at_the_end_names_a_folder(client, checkpoint, tmp_path):
    with pytest.raises(graphfold.ModelError, match="it is a folder"):
        client.optimize(f"{checkpoint}.meta", f"{tmp_path}/out/")
    tf.saved_model.save(Normalized(), tmp_path / "model")
    client.optimize(tmp_path / "model", f"{tmp_path}/model.engine/")
    assert (tmp_path / "model.engine" / "saved_model.pb").exists()


def test_none_stands_for_a_default_and_infinity_for_no_timeout(client, checkpoint, tmp_path):
    options = {"passes": None, "signature": None, "timeout": float("inf"), "outputs": "y"}
    _, report = client.optimize(
        f"{checkpoint}.meta", tmp_path / "out.pb", checkpoint=checkpoint, **options
    )
    assert report.after.model_bytes < report.before.model_bytes


def test_streams_a_model_far_past_one_message(client):
    weights = np.random.default_rng(0).random([3000, 3000], np.float32)
    with tf.Graph().as_default() as graph:
        tf.multiply(tf1.placeholder(tf.float32, [1, 3000]) @ weights, 2, name="y")
    optimized, _ = client.optimize(graph.as_graph_def())
    (folded,) = (node.attr["value"].tensor for node in optimized.node if node.op == "Const")
    np.testing.assert_array_equal(tf.make_ndarray(folded), 2 * weights)


def test_reports_progress_and_stops_at_an_exception_from_there(client):
    steps = []
    client.optimize(DIGITS.read_bytes(), passes="fold_constants", on_progress=steps.append)
    assert steps == [graphfold.Progress("fold_constants", passes_done=0, passes_total=1)]
    with pytest.raises(ZeroDivisionError):
        client.optimize(DIGITS.read_bytes(), on_progress=lambda _: 1 / 0)


def test_errors_carry_the_reason_and_the_request_id(client, server):
    with pytest.raises(graphfold.InvalidRequestError, match="mean 'probabilities'") as raised:
        client.optimize(DIGITS.read_bytes(), outputs="probabilitys")
    assert raised.value.request_id
    server.wait_for_log(raised.value.request_id)
    with pytest.raises(graphfold.DeadlineError):
        client.optimize(DIGITS.read_bytes(), timeout=0)


def test_a_model_past_the_limit_is_refused_during_its_upload(start_server):
    client = graphfold.Client(start_server("--max-model-size", "1MiB").address)
    with pytest.raises(graphfold.LimitError):
        client.optimize(bytes(50 << 20))


def test_many_threads_get_through_a_server_with_room_for_one(start_server, expected):
    client = graphfold.Client(start_server("--workers", 1, "--queue-size", 0).address)
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(lambda _: client.optimize(DIGITS.read_bytes())[0], range(12)))
    assert results == [expected] * 12


def test_takes_turns_among_replicas_and_outlives_all_but_one(start_server, expected):
    replicas = [start_server() for _ in range(3)]
    client = graphfold.Client("ipv4:" + ",".join(each.address for each in replicas))

    def call_often():
        assert [client.optimize(DIGITS.read_bytes())[0] for _ in range(30)] == [expected] * 30

    call_often()
    for each in replicas:
        each.wait_for_log("Optimize")
    replicas[0].kill()
    replicas[1].process.terminate()
    call_often()
    replicas[2].kill()
    with pytest.raises(graphfold.UnavailableError):
        graphfold.Client(replicas[2].address, retry=ONCE).list_passes()


def test_bearer_tokens(start_server, tmp_path):
    (tmp_path / "tokens").write_text("sesame\n")
    address = start_server("--token-file", tmp_path / "tokens").address
    assert graphfold.Client(address, token="\ufeffsesame\r\n").optimize(DIGITS.read_bytes())[0]
    for token in (None, "barley"):
        with pytest.raises(graphfold.AuthenticationError):
            graphfold.Client(address, token=token).optimize(DIGITS.read_bytes())
    with pytest.raises(ValueError, match="one line"):
        graphfold.Client(address, token="two\nlines")


def test_follows_a_token_file(start_server, tmp_path):
    (tmp_path / "tokens").write_text("sesame\n")
    address = start_server("--token-file", tmp_path / "tokens").address
    mine = tmp_path / "mine"
    mine.write_text("barley\n")
    client = graphfold.Client(address, token_file=mine)
    with pytest.raises(graphfold.AuthenticationError):
        client.list_passes()
    for text in ("\ufeff# Renewed.\r\n\r\n sesame \r\nbarley\r\n", ""):
        mine.write_text(text)
        assert client.list_passes().passes
    with pytest.raises(ValueError, match="holds no token"):
        graphfold.Client(address, token_file=mine)


def self_signed(folder, name):
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    paths = folder / f"{name}.crt", folder / f"{name}.key"
    paths[0].write_bytes(certificate.public_bytes(pem))
    paths[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return paths


@pytest.mark.parametrize("mutual", [False, True])
def test_tls(start_server, tmp_path, expected, mutual):
    (ca, key), caller, stranger = (self_signed(tmp_path, n) for n in ("server", "caller", "other"))
    demand = ["--tls-client-ca", caller[0]] if mutual else []
    address = start_server("--tls-cert", ca, "--tls-key", key, *demand).address

    def call(tls):
        return graphfold.Client(address, tls=tls, retry=ONCE).optimize(DIGITS.read_bytes())[0]

    assert call(graphfold.Tls(ca, *caller) if mutual else graphfold.Tls(ca)) == expected
    refused = [None, graphfold.Tls(stranger[0], *caller)]
    for tls in refused + ([graphfold.Tls(ca), graphfold.Tls(ca, *stranger)] if mutual else []):
        with pytest.raises(graphfold.UnavailableError):
            call(tls)


def test_follows_certificates_without_ending_the_call_in_flight(start_server, tmp_path, expected):
    (ca, key), caller, mine = (self_signed(tmp_path, n) for n in ("server", "caller", "mine"))
    server = start_server("--tls-cert", ca, "--tls-key", key, "--tls-client-ca", caller[0])
    client = graphfold.Client(server.address, tls=graphfold.Tls(ca, *mine), retry=ONCE)
    with pytest.raises(graphfold.UnavailableError):
        client.list_passes()

    def renew(encoding, newline):
        for old, new in zip(mine, caller, strict=True):
            old.write_text(new.read_text(), encoding, newline=newline)
        assert client.list_passes().passes

    renew("ascii", "\n")
    optimized, _ = client.optimize(
        DIGITS.read_bytes(), on_progress=lambda _: renew("utf-8-sig", "\r\n")
    )
    assert optimized == expected
    mine[1].write_bytes(b"")
    assert client.list_passes().passes
    with pytest.raises(ValueError, match="mine.key' is not an unencrypted PEM file"):
        graphfold.Client(server.address, tls=graphfold.Tls(ca, *mine))
