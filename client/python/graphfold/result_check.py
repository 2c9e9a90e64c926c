"""The `verify=` of optimize: turns its data and the call's options into a call of verify."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from graphfold.checks import Verification
from graphfold.errors import ModelError, VerificationError
from graphfold.exports import Export, is_path
from graphfold.model_files import PathLike
from graphfold.v1.model_pb2 import OptimizeOptions
from graphfold.verification import read_arrays, require_tensorflow, verify


def result_check(
    data: Any,
    source: Export,
    options: OptimizeOptions,
    checkpoint: PathLike | None,
    tolerance: float | None,
) -> Callable[[Any], Verification] | None:
    """A function that raises unless a result gives the values of `source`; None for no check."""
    if data is None or data is False:
        return None
    require_tensorflow()
    arguments: dict[str, Any] = {
        "samples": _samples(data, source.input_names),
        "inputs": {name: _constant(text) for name, text in options.constants.items()},
        "outputs": list(options.outputs),
        "signature": [options.signature, *options.signatures],
    }

    def check(result: Any) -> Verification:
        found = verify(
            source.model, result, checkpoint=checkpoint, tolerance=tolerance, **arguments
        )
        if not found:
            raise VerificationError(found)
        return found

    return check


def _samples(data: Any, input_names: Sequence[str]) -> Any:
    if data is True:
        return None
    if is_path(data):
        return read_arrays(data)
    if isinstance(data, Mapping) or hasattr(data, "__array__"):
        return data
    if not isinstance(data, list | tuple):
        raise TypeError(
            "verify= is True, an array, a list or dictionary of arrays, or a .npz file, "
            f"not a {type(data).__name__}"
        )
    if not data or not all(hasattr(each, "__array__") for each in data):
        return data
    if len(data) == len(input_names):
        return dict(zip(input_names, data, strict=True))
    if len(data) == 1:
        return data[0]
    known = f"the inputs are {list(input_names)}" if input_names else "the inputs have no order"
    raise ModelError(
        f"verify= has {len(data)} arrays, but {known}. Pass one array of samples without labels, "
        "or a dictionary with an array for each input's name"
    )


def _constant(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text.lower())
    return text
