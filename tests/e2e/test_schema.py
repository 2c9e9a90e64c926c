"""Our copy of TensorFlow's wire format against TensorFlow's own descriptors."""

import importlib
import subprocess
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

PROTOS = Path(__file__).resolve().parents[2] / "protos"
PACKAGE = "graphfold.tf."
TENSORFLOW_MODULES = [
    "tensorflow.core.framework.variable_pb2",
    "tensorflow.core.protobuf.fingerprint_pb2",
    "tensorflow.core.protobuf.saved_model_pb2",
    "tensorflow.core.protobuf.tensor_bundle_pb2",
    "tensorflow.core.protobuf.control_flow_pb2",
    "tensorflow.core.protobuf.queue_runner_pb2",
    "tensorflow.core.protobuf.trackable_object_graph_pb2",
    "tensorflow.python.training.checkpoint_state_pb2",
]


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    out = tmp_path_factory.mktemp("schema") / "descriptors.pb"
    files = sorted((PROTOS / "graphfold/tf").glob("*.proto"))
    subprocess.run(["protoc", f"-I{PROTOS}", "--include_imports", f"-o{out}", *files], check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file:
        pool.Add(file)
    return [pool.FindFileByName(str(file.relative_to(PROTOS))) for file in files]


@pytest.fixture(scope="module")
def theirs():
    for module in TENSORFLOW_MODULES:
        importlib.import_module(module)
    return descriptor_pool.Default()


def short_name(descriptor):
    return descriptor and descriptor.full_name.removeprefix(PACKAGE).removeprefix("tensorflow.")


def with_nested(messages):
    for message in messages:
        yield message
        yield from with_nested(message.nested_types)


def messages_of(files):
    return [m for file in files for m in with_nested(file.message_types_by_name.values())]


def wire_facts(field):
    kind = (field.type, short_name(field.message_type or field.enum_type))
    oneof = field.containing_oneof
    rivals = sorted(rival.name for rival in oneof.fields) if oneof else [field.name]
    # A map always writes its keys and values, whatever the syntax of its file.
    presence = field.has_presence or field.containing_type.GetOptions().map_entry
    return (field.number, kind, field.label, field.is_packed, presence, rivals)


def fields_of(message):
    return {short_name(field): wire_facts(field) for field in message.fields}


def test_every_message_has_exactly_tensorflows_fields(ours, theirs):
    actual, expected = {}, {}
    for message in messages_of(ours):
        actual |= fields_of(message)
        expected |= fields_of(theirs.FindMessageTypeByName("tensorflow." + short_name(message)))
    assert "TensorProto.tensor_content" in actual
    assert actual == expected


def test_every_enum_has_exactly_tensorflows_values(ours, theirs):
    enums = [enum for file in ours for enum in file.enum_types_by_name.values()]
    enums += [enum for message in messages_of(ours) for enum in message.enum_types]
    assert "DataType" in map(short_name, enums)
    for enum in enums:
        real = theirs.FindEnumTypeByName("tensorflow." + short_name(enum))
        assert {v.name: v.number for v in enum.values} == {v.name: v.number for v in real.values}
