"""The client of a graphfold server, or of several replicas."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, overload

from graphfold.connection import Connection, Tls
from graphfold.errors import ProtocolError
from graphfold.model_files import PathLike, checkpoint_parts, checkpoint_prefix, pack_path
from graphfold.model_objects import pack_object
from graphfold.parts import Parcel
from graphfold.retry import Retry, call_with_retries
from graphfold.v1.model_pb2 import InputShape, OptimizeOptions
from graphfold.v1.report_pb2 import Report
from graphfold.v1.service_pb2 import (
    ListPassesRequest,
    ListPassesResponse,
    OptimizeRequest,
    OptimizeResponse,
)

_Model = TypeVar("_Model")
_SERVICE = "/graphfold.v1.Optimizer/"


@dataclass(frozen=True)
class Progress:
    """The pass `pass_name` is starting. A retry counts from 0 again."""

    pass_name: str
    passes_done: int
    passes_total: int


class Client:
    """One connection to each replica at `address`. Any number of threads may share it.

    Args:
        address: HOST:PORT or another gRPC target. Calls take turns among the addresses that it
            resolves to, so "ipv4:10.0.0.1:8710,10.0.0.2:8710" names two replicas.
        tls: Without it, the connection is plaintext.
        token: A bearer token.
        token_file: A file whose first token is sent. Like those of `tls`, it may be replaced
            while the client lives.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:8710",
        *,
        tls: Tls | None = None,
        token: str | None = None,
        token_file: PathLike | None = None,
        retry: Retry | None = None,
    ) -> None:
        self._retry = retry or Retry()
        self._connection = Connection(address, tls, token, token_file)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @overload
    def optimize(
        self,
        model: PathLike,
        *,
        destination: PathLike,
        inputs: str | Iterable[str] = (),
        outputs: str | Iterable[str] = (),
        passes: str = "",
        constants: Mapping[str, Any] | None = None,
        shapes: Mapping[str, Iterable[int | None]] | None = None,
        signature: str = "",
        checkpoint: PathLike | None = None,
        diffs: bool = True,
        timeout: float | None = None,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> tuple[Path, Report]: ...

    @overload
    def optimize(
        self,
        model: _Model,
        *,
        inputs: str | Iterable[str] = (),
        outputs: str | Iterable[str] = (),
        passes: str = "",
        constants: Mapping[str, Any] | None = None,
        shapes: Mapping[str, Iterable[int | None]] | None = None,
        signature: str = "",
        checkpoint: PathLike | None = None,
        diffs: bool = True,
        timeout: float | None = None,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> tuple[_Model, Report]: ...

    def optimize(
        self,
        model: Any,
        *,
        destination: PathLike | None = None,
        inputs: str | Iterable[str] = (),
        outputs: str | Iterable[str] = (),
        passes: str = "",
        constants: Mapping[str, Any] | None = None,
        shapes: Mapping[str, Iterable[int | None]] | None = None,
        signature: str = "",
        checkpoint: PathLike | None = None,
        diffs: bool = True,
        timeout: float | None = None,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> tuple[Any, Report]:
        """Runs `passes` on `model`. Returns a model of the same kind, and the report.

        Args:
            model: A serialized GraphDef, a GraphDef, a MetaGraphDef, a frozen concrete function,
                or the path of a .pb, .pbtxt or .meta file or of a SavedModel.
            destination: For a path, where the result goes, whole or not at all. Its extension
                picks the format.
            inputs: Names of the nodes that callers feed.
            outputs: Names of the nodes or tensors to keep. The default is the graph's sinks.
            passes: The pipeline. The default is "inference".
            constants: Values for placeholders that are to become constants.
            shapes: Shapes to fix for inputs. None leaves a size as the model declares it.
            signature: The one signature of a SavedModel to keep.
            checkpoint: The prefix of a checkpoint to freeze variables from.
            diffs: Whether the report lists each rewrite.
            timeout: Seconds for the whole call, retries included.
            on_progress: Called in this thread. An exception from it cancels the call.
        """
        options = OptimizeOptions(
            inputs=_names(inputs),
            outputs=_names(outputs),
            passes=passes,
            constants={name: _spelled(value) for name, value in (constants or {}).items()},
            shapes={name: _input_shape(sizes) for name, sizes in (shapes or {}).items()},
            signature=signature,
            omit_diffs=not diffs,
        )
        parcel = _pack(model, destination, options)
        if checkpoint is not None:
            extra = checkpoint_parts(checkpoint_prefix(checkpoint), "checkpoint")
            parcel = replace(parcel, parts=[*parcel.parts, *extra])
        options.inputs[:] = parcel.inputs or list(options.inputs)
        options.outputs[:] = parcel.outputs or list(options.outputs)
        options.output_format = parcel.output_format
        return call_with_retries(
            lambda seconds: self._attempt(parcel, options, seconds, on_progress),
            self._retry,
            timeout,
        )

    def list_passes(self, *, timeout: float | None = None) -> ListPassesResponse:
        """The passes and named pipelines that the server offers."""
        return call_with_retries(self._list_passes, self._retry, timeout)

    def _list_passes(self, timeout: float | None) -> ListPassesResponse:
        channel, metadata = self._connection.for_call()
        call = channel.unary_unary(
            _SERVICE + "ListPasses",
            ListPassesRequest.SerializeToString,
            ListPassesResponse.FromString,
        )
        return call(ListPassesRequest(), timeout, metadata)

    def _attempt(
        self,
        parcel: Parcel,
        options: OptimizeOptions,
        timeout: float | None,
        on_progress: Callable[[Progress], object] | None,
    ) -> tuple[Any, Report]:
        upload = _Upload(parcel, options)
        channel, metadata = self._connection.for_call()
        call = channel.stream_stream(
            _SERVICE + "Optimize", OptimizeRequest.SerializeToString, OptimizeResponse.FromString
        )
        responses = call(upload.requests(), timeout, metadata)
        try:
            for response in responses:
                if response.HasField("result") and upload.error is None:
                    chunks = (each.chunk for each in responses)
                    response.result.report.notes.extend(parcel.notes)
                    return parcel.unpack(response.result.model, chunks), response.result.report
                if response.HasField("progress") and on_progress is not None:
                    step = response.progress
                    on_progress(Progress(step.pass_name, step.passes_done, step.passes_total))
            raise ProtocolError("the server ended the call without a result")
        finally:
            responses.cancel()
            if upload.error is not None:
                raise upload.error


class _Upload:
    """gRPC reads requests in a thread of its own, and would only log an exception from there."""

    def __init__(self, parcel: Parcel, options: OptimizeOptions) -> None:
        self._parcel = parcel
        self._options = options
        self.error: Exception | None = None

    def requests(self) -> Iterator[OptimizeRequest]:
        header = OptimizeRequest.Header(model=self._parcel.header(), options=self._options)
        yield OptimizeRequest(header=header)
        try:
            for part in self._parcel.parts:
                for chunk in part.chunks():
                    yield OptimizeRequest(chunk=chunk)
        except Exception as error:
            self.error = error


def _pack(model: Any, destination: PathLike | None, options: OptimizeOptions) -> Parcel:
    if isinstance(model, str | os.PathLike):
        if not destination:
            raise TypeError("a model that is a path needs destination=, where the result goes")
        return pack_path(Path(model), Path(destination))
    if destination is not None:
        raise TypeError("destination= is only for a model that is a path")
    return pack_object(model, list(options.inputs), list(options.outputs), options.constants)


def _names(names: str | Iterable[str]) -> Sequence[str]:
    listed = names.split(",") if isinstance(names, str) else names
    return [name.strip() for name in listed if name.strip()]


def _input_shape(sizes: Iterable[int | None]) -> InputShape:
    return InputShape(sizes=[-1 if size is None else size for size in sizes])


def _spelled(value: Any) -> str:
    """A constant as the server reads it: false, 0.5, [1, 2]. NumPy values have tolist()."""
    return value if isinstance(value, str) else json.dumps(value, default=lambda x: x.tolist())
