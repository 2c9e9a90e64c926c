"""The calls that need no server: each makes a Client for a private engine, and uses it once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from graphfold.client import Client
from graphfold.destination import check_keeps_inputs
from graphfold.engine import private_engine
from graphfold.model_files import PathLike
from graphfold.results import DiffResult, InspectResult, Result, VerifyGraphResult
from graphfold.retry import Retry


def optimize(
    model: Any,
    destination: PathLike | None = None,
    *,
    server: str | None = None,
    pipelines: PathLike | None = None,
    **options: Any,
) -> Result:
    """Makes a smaller, faster model that computes the same thing.

        result = graphfold.optimize(keras_model, "out/", verify=x_val)

    Args:
        model: A Keras model, a tf.function, a tf.Module, a path, or a graph in memory.
        destination: Where the result goes, whole or not at all.
        server: The HOST:PORT of a server to use in place of a private engine.
        pipelines: A file of named pipelines for the private engine.
        options: The keywords of Client.optimize, such as `verify`, `data` and `input_signature`.
    """
    if destination and pipelines is not None:
        check_keeps_inputs(Path(destination), [Path(pipelines)])
    with _client(server, pipelines) as client:
        return client.optimize(model, destination, **options)


def inspect(model: Any, *, server: str | None = None, **options: Any) -> InspectResult:
    """What is in `model`, and what optimizing it would do. See Client.inspect for `options`."""
    with _client(server) as client:
        return client.inspect(model, **options)


def diff(before: Any, after: Any, *, server: str | None = None, **options: Any) -> DiffResult:
    """How two models differ. See Client.diff for `options`."""
    with _client(server) as client:
        return client.diff(before, after, **options)


def verify_graph(
    before: Any, after: Any, *, server: str | None = None, **options: Any
) -> VerifyGraphResult:
    """Compares two models without TensorFlow. See Client.verify_graph for `options`."""
    with _client(server) as client:
        return client.verify_graph(before, after, **options)


@contextmanager
def _client(server: str | None, pipelines: PathLike | None = None) -> Iterator[Client]:
    if server is None:
        once = Retry(attempts=1, busy_seconds=0)
        with private_engine(pipelines) as address, Client(address, retry=once) as client:
            yield client
        return
    if pipelines is not None:
        raise TypeError("give server= or pipelines=, not both: a server has its own pipelines")
    with Client(server) as client:
        yield client
