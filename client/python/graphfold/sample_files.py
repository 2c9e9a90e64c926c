"""The `data=` and `verify=` of a call: samples as people hold them, and as the API carries them."""

import io
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphfold.errors import ModelError
from graphfold.exports import is_path
from graphfold.model_files import PathLike
from graphfold.parts import Parcel, Part

_SAMPLES_PART = "data/samples.npz"
# What numpy.savez calls an array that has no name. It feeds a model's only input.
_UNNAMED_IN_FILE = "arr_0"


def named_samples(data: Any, input_names: Sequence[str], keyword: str) -> Any:
    """One array, or a dictionary of them. A list of arrays feeds the inputs in their order."""
    if isinstance(data, Mapping) or hasattr(data, "__array__"):
        return data
    if not isinstance(data, list | tuple):
        raise TypeError(
            f"{keyword}= is {'True, ' if keyword == 'verify' else ''}an array, a list or "
            f"dictionary of arrays, or a .npz file, not a {type(data).__name__}"
        )
    if not data or not all(hasattr(each, "__array__") for each in data):
        return data
    if len(data) == len(input_names):
        return dict(zip(input_names, data, strict=True))
    if len(data) == 1:
        return data[0]
    known = f"the inputs are {list(input_names)}" if input_names else "the inputs have no order"
    raise ModelError(
        f"{keyword}= has {len(data)} arrays, but {known}. Pass one array of samples without "
        "labels, or a dictionary with an array for each input's name"
    )


def read_samples(path: PathLike) -> Any:
    """The file's arrays by name, or its only array if that was saved without a name."""
    import numpy as np

    try:
        with open(path, "rb") as file:
            found = np.load(file)
            arrays = dict(found) if isinstance(found, Mapping) else {_UNNAMED_IN_FILE: found}
    except (EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        # NumPy takes any file that it does not know for a pickle.
        cause = "it may hold pickles, which are never loaded" if "pickle" in str(error) else error
        raise ModelError(
            f"{os.fspath(path)!r} is not a whole file of arrays from numpy.savez: {cause}"
        ) from error
    return arrays[_UNNAMED_IN_FILE] if arrays.keys() == {_UNNAMED_IN_FILE} else arrays


def with_samples(parcel: Parcel, data: Any, input_names: Sequence[str]) -> Parcel:
    if data is None:
        return parcel
    if is_path(data):
        part = Part.of_file(_SAMPLES_PART, Path(data))
    else:
        part = Part.of_bytes(_SAMPLES_PART, _archive(named_samples(data, input_names, "data")))
    return replace(parcel, parts=[*parcel.parts, part])


def _archive(samples: Any) -> memoryview:
    """numpy.savez takes names as keywords, and so cannot save an input that is called "file"."""
    import numpy as np

    named = samples if isinstance(samples, Mapping) else {_UNNAMED_IN_FILE: samples}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in named.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                try:
                    np.save(entry, array, allow_pickle=False)
                except ValueError as error:
                    raise ModelError(
                        f"the samples for {name!r} are not one array of numbers: {error}"
                    ) from error
    return file.getbuffer()
