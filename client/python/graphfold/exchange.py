"""One attempt at a streaming call: a header and the parts' chunks go up, and responses return."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from graphfold.call_tags import Metadata
from graphfold.connection import Connection
from graphfold.parts import Part
from graphfold.progress_line import ProgressLine

SERVICE = "/graphfold.v1.Optimizer/"


class Upload:
    """gRPC reads requests in a thread of its own, and would only log an exception from there."""

    def __init__(
        self, header_request: Any, parts: Sequence[Part], progress: ProgressLine, tags: Metadata
    ) -> None:
        self.tags = tags
        self.request_type = type(header_request)
        self._header_request = header_request
        self._parts = parts
        self._progress = progress
        self._error: Exception | None = None

    def requests(self) -> Iterator[Any]:
        yield self._header_request
        total = sum(part.size for part in self._parts)
        done = 0
        try:
            for part in self._parts:
                for chunk in part.chunks():
                    yield self.request_type(chunk=chunk)
                    done += len(chunk)
                    self._progress.show_bytes("Uploading", done, total)
        except Exception as error:
            self._error = error

    def raise_error(self) -> None:
        if self._error is not None:
            raise self._error


@contextmanager
def exchange(
    connection: Connection, method: str, upload: Upload, response_type: Any, timeout: float | None
) -> Iterator[Iterator[Any]]:
    """Gives the responses, and cancels the call if they are not read to their end."""
    channel, metadata = connection.for_call()
    call = channel.stream_stream(
        SERVICE + method, upload.request_type.SerializeToString, response_type.FromString
    )
    responses = call(upload.requests(), timeout, [*metadata, *upload.tags])
    try:
        yield responses
    finally:
        responses.cancel()
        upload.raise_error()
