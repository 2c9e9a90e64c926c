"""A model as the API carries it: a format and named parts, cut into chunks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphfold.errors import ModelError, ProtocolError
from graphfold.v1.model_pb2 import ModelFormat, ModelHeader

GRAPH_PART = "graph"
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Part:
    """Bytes, or a file that is read anew for each attempt."""

    name: str
    size: int
    content: memoryview | Path

    @staticmethod
    def of_bytes(name: str, content: bytes | bytearray | memoryview) -> "Part":
        view = memoryview(content).cast("B")
        return Part(name, len(view), view)

    @staticmethod
    def of_file(name: str, path: Path) -> "Part":
        if not path.is_file():
            # A pipe has no size, and can be read only once.
            return Part.of_bytes(name, path.read_bytes())
        return Part(name, path.stat().st_size, path)

    def chunks(self) -> Iterator[bytes]:
        if isinstance(self.content, memoryview):
            for start in range(0, self.size, _CHUNK_BYTES):
                yield bytes(self.content[start : start + _CHUNK_BYTES])
            return
        with self.content.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
            if file.tell() != self.size:
                raise ModelError(f"{str(self.content)!r} changed while it was being sent")


def files_of(parts: Iterable[Part]) -> list[Path]:
    return [part.content for part in parts if isinstance(part.content, Path)]


@dataclass(frozen=True)
class Parcel:
    """A caller's model, ready to send, and the way to give back a result of the same kind."""

    format: ModelFormat
    parts: Sequence[Part]
    output_format: ModelFormat
    # Takes the result's header and its chunks, and reads those to their end.
    unpack: Callable[[ModelHeader, Iterator[bytes]], Any]
    # The ends that the model itself declares, which stand if the caller gives none.
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    # What the report must add about giving the result back, which the server cannot know.
    notes: Sequence[str] = ()

    def header(self) -> ModelHeader:
        parts = [ModelHeader.Part(name=part.name, size=part.size) for part in self.parts]
        return ModelHeader(format=self.format, parts=parts)


class ChunkReader:
    """Cuts a stream of chunks, which may span parts, at the sizes that a header declares."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = (chunk for chunk in chunks if chunk)
        self._rest = memoryview(b"")

    def take(self, size: int) -> Iterator[memoryview]:
        while size > 0:
            self._rest = self._rest or memoryview(next(self._chunks, b""))
            if not self._rest:
                raise ProtocolError("the server sent fewer bytes than it declared")
            piece, self._rest = self._rest[:size], self._rest[size:]
            size -= len(piece)
            yield piece

    def finish(self) -> None:
        """Waits for the end of the call, and so raises if that failed."""
        if self._rest or any(self._chunks):
            raise ProtocolError("the server sent more bytes than it declared")


def only_part(header: ModelHeader, chunks: Iterable[bytes]) -> Iterator[memoryview]:
    """The bytes of a model that is one file."""
    if len(header.parts) != 1:
        raise ProtocolError(f"the server sent {len(header.parts)} parts for a model that has one")
    reader = ChunkReader(chunks)
    yield from reader.take(header.parts[0].size)
    reader.finish()
