"""Python's spellings of options, as the API takes them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from graphfold.v1.model_pb2 import (
    WEIGHT_STORAGE_UNSPECIFIED,
    WEIGHTS_AS_CONSTANTS,
    WEIGHTS_AS_VARIABLES,
    InputShape,
    OptimizeOptions,
    WeightStorage,
)

_WEIGHT_STORAGES = {"constants": WEIGHTS_AS_CONSTANTS, "variables": WEIGHTS_AS_VARIABLES}


def endpoint_options(
    inputs: str | Iterable[str],
    outputs: str | Iterable[str],
    constants: Mapping[str, Any] | None,
    shapes: Mapping[str, Iterable[int | None]] | None,
    signature: str | Iterable[str],
) -> OptimizeOptions:
    """The options that say how a model is called."""
    keys = signature_keys(signature)
    return OptimizeOptions(
        inputs=listed_names(inputs),
        outputs=listed_names(outputs),
        constants={name: spelled_constant(each) for name, each in (constants or {}).items()},
        shapes={name: input_shape(sizes) for name, sizes in (shapes or {}).items()},
        # One key goes in the field that every server knows.
        signature=keys[0] if len(keys) == 1 else "",
        signatures=keys if len(keys) > 1 else [],
    )


def listed_names(names: str | Iterable[str]) -> list[str]:
    listed = names.split(",") if isinstance(names, str) else names
    return [name.strip() for name in listed if name.strip()]


def signature_keys(signature: str | Iterable[str]) -> list[str]:
    """A key may hold a comma, so a string is always one key."""
    keys = [signature] if isinstance(signature, str) else signature
    return [key for key in keys or () if key]


def input_shape(sizes: Iterable[int | None]) -> InputShape:
    return InputShape(sizes=[-1 if size is None else size for size in sizes])


def weight_storage(weights: str | None) -> WeightStorage:
    if weights is None:
        return WEIGHT_STORAGE_UNSPECIFIED
    word = str(weights).strip().lower()
    if word not in _WEIGHT_STORAGES:
        raise ValueError(f"weights= is 'constants' or 'variables', not {weights!r}")
    return _WEIGHT_STORAGES[word]


def spelled_constant(value: Any) -> str:
    """A constant as the server reads it: false, 0.5, [1, 2]. NumPy values have tolist()."""
    return value if isinstance(value, str) else json.dumps(value, default=lambda x: x.tolist())
