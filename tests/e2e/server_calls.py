"""Models and raw calls for the server's tests, which must break rules that a client keeps."""

import queue
import re
import time

import grpc
from google.protobuf import text_format
from tensorflow.core.framework.graph_pb2 import GraphDef

from graphfold.v1 import model_pb2, service_pb2

MIB = 1 << 20
PATIENCE_SECONDS = 60
SERVICE = "/graphfold.v1.Optimizer/"
Code = grpc.StatusCode
Request = service_pb2.OptimizeRequest

_FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
_INPUT = """node { name: "n0000000" op: "Placeholder"
                   attr { key: "dtype" value { type: DT_FLOAT } } }"""


def graph(text):
    return text_format.Parse(text, GraphDef()).SerializeToString()


def const(name, shape, value=b"\x00\x00\x00\x40"):
    made = GraphDef()
    node = made.node.add(name=name, op="Const")
    node.attr["dtype"].type = node.attr["value"].tensor.dtype = 1
    for size in shape:
        node.attr["value"].tensor.tensor_shape.dim.add(size=size)
        value *= size
    node.attr["value"].tensor.tensor_content = value
    return made.SerializeToString()


def conv_model(size=1024, training=False):
    """A convolution with about `size` bytes of weights, then a batch norm."""
    return b"".join(
        [
            const("w", [1, 1, size // 64, 16], bytes([1, 2, 3, 63])),
            const("k", [16]),
            graph(f"""{_INPUT}
                node {{ name: "conv" op: "Conv2D" input: ["n0000000", "w"] {_FLOAT}
                        attr {{ key: "strides" value {{ list {{ i: [1, 1, 1, 1] }} }} }}
                        attr {{ key: "padding" value {{ s: "VALID" }} }} }}
                node {{ name: "bn" op: "FusedBatchNorm" input: ["conv", "k", "k", "k", "k"] {_FLOAT}
                        attr {{ key: "is_training" value {{ b: {str(training).lower()} }} }} }}"""),
        ]
    )


def chain_model(nodes):
    link = graph(f'node {{ name: "nTHIS___" op: "Relu" input: "nLAST___" {_FLOAT} }}')
    return graph(_INPUT) + b"".join(
        link.replace(b"THIS___", b"%07d" % (i + 1)).replace(b"LAST___", b"%07d" % i)
        for i in range(nodes - 1)
    )


def calls_model(calls, nodes):
    """A chain of calls of one function, itself a chain of `nodes`."""
    body = [
        f'node_def {{ name: "r{i}" op: "Relu" input: "{source}" {_FLOAT} }}'
        for i, source in enumerate(["x", *(f"r{i}:activations:0" for i in range(nodes - 1))])
    ]
    chain = [f'node {{ name: "n{i + 1:07}" op: "f" input: "n{i:07}" }}' for i in range(calls)]
    return graph(f"""{_INPUT} {" ".join(chain)}
        library {{ function {{
            signature {{ name: "f" input_arg {{ name: "x" type: DT_FLOAT }}
                         output_arg {{ name: "y" type: DT_FLOAT }} }}
            {" ".join(body)}
            ret {{ key: "y" value: "r{nodes - 1}:activations:0" }} }} }}""")


def header(size, **options):
    parts = [{"name": "graph", "size": size}]
    model = {"format": model_pb2.GRAPH_DEF, "parts": parts}
    return Request(header={"model": model, "options": options})


def chunks(data):
    return [Request(chunk=data[i : i + MIB]) for i in range(0, len(data), MIB)]


def unary_request(model, **options):
    parts = [{"name": "graph", "content": model}]
    return service_pb2.OptimizeUnaryRequest(
        model={"format": model_pb2.GRAPH_DEF, "parts": parts}, options=options
    )


def connect(address, credentials=None, options=()):
    """A connection that no other channel shares."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_retries", 0), *options]
    if credentials is None:
        return Connection(grpc.insecure_channel(address, options))
    return Connection(grpc.secure_channel(address, credentials, options))


class Connection:
    def __init__(self, channel):
        self.channel = channel
        self.stream = channel.stream_stream(
            SERVICE + "Optimize",
            lambda message: message if isinstance(message, bytes) else message.SerializeToString(),
            service_pb2.OptimizeResponse.FromString,
        )
        self.unary = channel.unary_unary(
            SERVICE + "OptimizeUnary",
            service_pb2.OptimizeUnaryRequest.SerializeToString,
            service_pb2.OptimizeUnaryResponse.FromString,
        )

    def send(self, *messages, timeout=PATIENCE_SECONDS, metadata=None):
        return self.stream(iter(messages), timeout=timeout, metadata=metadata)

    def optimize(self, model, metadata=None, **options):
        return result_of(
            self.send(header(len(model), **options), *chunks(model), metadata=metadata)
        )

    def list_passes(self, metadata=None):
        answer = self.channel.unary_unary(SERVICE + "ListPasses")(b"", PATIENCE_SECONDS, metadata)
        return service_pb2.ListPassesResponse.FromString(answer)

    def health(self):
        answer = self.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", PATIENCE_SECONDS)
        return {b"\x08\x01": "SERVING", b"\x08\x02": "NOT_SERVING"}[answer]


class OpenUpload:
    """A call that has sent its header, been admitted or refused, and now waits to be told."""

    def __init__(self, connection, size, metadata=None, **options):
        self._messages = queue.SimpleQueue()
        self.send(header(size, **options))
        self.call = connection.stream(
            iter(self._messages.get, None), timeout=PATIENCE_SECONDS, metadata=metadata
        )
        if not self.call.add_callback(self.close):
            self.close()
        self.call.initial_metadata()

    def send(self, *messages):
        for message in messages:
            self._messages.put(message)

    def close(self):
        self._messages.put(None)

    def finish(self, model):
        self.send(*chunks(model))
        self.close()
        return result_of(self.call)


def result_of(call):
    return b"".join(response.chunk for response in call)


def failure_of(action, *arguments, **options):
    try:
        action(*arguments, **options)
    except grpc.RpcError as error:
        return error
    raise AssertionError("the call succeeded")


def metric(server, name, **labels):
    """The sum of the series that have this name and these labels."""
    series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", server.metrics(), re.MULTILINE)
    wanted = [f'{key}="{value}"' for key, value in labels.items()]
    values = [float(value) for has, value in series if all(label in has for label in wanted)]
    assert values, f"no series {name} {labels}"
    return sum(values)


def eventually(condition):
    """Returns the first true value of `condition()`. A call is counted just after it ends."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def optimized_locally(cli, folder, model, *flags):
    (folder / "in.pb").write_bytes(model)
    cli("optimize", folder / "in.pb", "-o", folder / "out.pb", *flags)
    return (folder / "out.pb").read_bytes()
