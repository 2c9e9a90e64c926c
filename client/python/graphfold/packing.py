"""Makes a parcel of a path or of a graph in memory, and keeps a result aside until it passes."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphfold.destination import check_keeps_inputs
from graphfold.exports import is_path
from graphfold.model_files import (
    PathLike,
    checkpoint_parts,
    checkpoint_prefix,
    files_that_go_with,
    pack_path,
)
from graphfold.model_objects import pack_object
from graphfold.parts import GRAPH_PART, Parcel, Part, files_of
from graphfold.v1.model_pb2 import (
    GRAPH_DEF,
    GRAPH_DEF_TEXT,
    META_GRAPH_DEF,
    SAVED_MODEL,
    ModelHeader,
    OptimizeOptions,
)

_EXTENSIONS = {GRAPH_DEF: ".pb", GRAPH_DEF_TEXT: ".pbtxt", META_GRAPH_DEF: ".meta", SAVED_MODEL: ""}


def pack(model: Any, destination: PathLike | None, options: OptimizeOptions) -> Parcel:
    """A path has a destination, and a graph in memory has none."""
    if destination is not None:
        return pack_path(Path(model), destination)
    return pack_object(model, list(options.inputs), list(options.outputs), options.constants)


def check_keeps_files(model: PathLike, parcel: Parcel, destination: PathLike, verify: Any) -> None:
    """Of all that a call reads, the result may replace only the model itself, as a whole."""
    sent = files_of(part for part in parcel.parts if part.name != GRAPH_PART)
    samples = [Path(verify)] if is_path(verify) else []
    check_keeps_inputs(Path(destination), [*sent, *files_that_go_with(model), *samples])


def pack_to_read(model: Any) -> Parcel:
    """For a call that gives no model back, so that nothing is written to its destination."""
    with tempfile.TemporaryDirectory(prefix="graphfold-") as scratch:
        destination = Path(scratch, "unused") if is_path(model) else None
        return pack(model, destination, OptimizeOptions())


def with_checkpoint(parcel: Parcel, checkpoint: PathLike | None) -> Parcel:
    if checkpoint is None:
        return parcel
    extra = checkpoint_parts(checkpoint_prefix(checkpoint), "checkpoint")
    return replace(parcel, parts=[*parcel.parts, *extra])


@contextmanager
def held_back(model: PathLike, parcel: Parcel) -> Iterator[Parcel]:
    """A parcel like `parcel`, whose result goes to a temporary path."""
    with tempfile.TemporaryDirectory(prefix="graphfold-") as scratch:
        aside = Path(scratch, "result" + _EXTENSIONS[parcel.output_format])
        yield replace(parcel, unpack=pack_path(Path(model), aside).unpack)


def release(aside: Path, header: ModelHeader, parcel: Parcel) -> Any:
    """Gives `parcel` the result that was held back, as if it came from the server now."""
    files = [aside / part.name for part in header.parts] if aside.is_dir() else [aside]
    chunks = (chunk for file in files for chunk in Part.of_file(file.name, file).chunks())
    return parcel.unpack(header, chunks)
