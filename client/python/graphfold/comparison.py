"""Makes inputs for a pair of models, and compares their outputs. Only verify imports this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphfold.errors import ModelError
from graphfold.loaded_model import LoadedModel, Signature
from graphfold.model_objects import tensor_name
from graphfold.verification import OutputCheck

_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}
_DEFAULT_TOLERANCE = 1e-4
_BATCH_SIZE = 2
_OTHER_SIZE = 64


@dataclass(frozen=True)
class Trial:
    """What the caller of verify has said of the inputs, and how close the outputs must be."""

    values: Mapping[str, Any]
    shapes: Mapping[str, Sequence[int]]
    seed: int
    tolerance: float | None

    def check_names(self, *models: LoadedModel) -> None:
        """A mistyped input would otherwise be replaced by random values, unnoticed."""
        keys = {key for m in models for ends in m.signatures.values() for key in ends.inputs}
        for name in (*self.values, *self.shapes):
            if name not in keys and not any(model.has(name) for model in models):
                raise ModelError(f"neither model has an input {name!r}")

    def run(
        self,
        old: LoadedModel,
        old_ends: Signature,
        new: LoadedModel,
        new_ends: Signature,
        prefix: str,
    ) -> list[OutputCheck]:
        if unknown := [key for key, name in old_ends.outputs.items() if not old.has(name)]:
            raise ModelError(f"the first model has no output {unknown[0]!r}")
        values = self._input_values(new, new_ends)
        fetches = {key: name for key, name in new_ends.outputs.items() if new.has(name)}
        shared = {key: name for key, name in old_ends.outputs.items() if key in fetches}
        try:
            expected = old.run(shared, _feeds(old, old_ends, values))
        except ModelError as error:
            advice = "It may need values or shapes for its inputs"
            raise ModelError(f"the first model does not run: {error}. {advice}") from error
        try:
            actual = new.run({key: fetches[key] for key in shared}, _feeds(new, new_ends, values))
        except ModelError as error:
            problem = f"the second model does not run: {error}"
            return [OutputCheck(prefix + key, problem=problem) for key in old_ends.outputs]
        return [
            compare(
                prefix + key, np.asarray(expected[key]), np.asarray(actual[key]), self.tolerance
            )
            if key in shared
            else OutputCheck(prefix + key, problem="the second model lacks it")
            for key in old_ends.outputs
        ]

    def _input_values(self, model: LoadedModel, ends: Signature) -> dict[str, Any]:
        generator = np.random.default_rng(self.seed)
        values = dict(self.values)
        given = _feeds(model, ends, self.values)
        shapes = _feeds(model, ends, self.shapes)
        for key, name in sorted(ends.inputs.items()):
            tensor = model.tensor(name)
            if tensor is not None and name not in given and tensor.op.type != "Const":
                shape = shapes[name] if name in shapes else shape_for(key, tensor.shape)
                values[key] = random_value(key, tensor.dtype, shape, generator)
        return values


def _feeds(model: LoadedModel, ends: Signature, values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` by tensor name, less those that `model` lacks."""
    named = {ends.inputs.get(key, tensor_name(key)): value for key, value in values.items()}
    return {name: value for name, value in named.items() if model.has(name)}


def shape_for(key: str, shape: Any) -> list[int]:
    if shape.rank is None:
        raise ModelError(f"the rank of the input {key!r} is unknown; give its shape or its value")
    return [
        (_OTHER_SIZE if axis else _BATCH_SIZE) if size is None else size
        for axis, size in enumerate(shape)
    ]


def random_value(key: str, dtype: Any, shape: Sequence[int], generator: np.random.Generator) -> Any:
    numpy_type = dtype.as_numpy_dtype
    if dtype.is_floating:
        return generator.random(shape).astype(numpy_type)
    if dtype.is_integer:
        # Bytes are pixels. Wider integers are often indices, of which 0 and 1 are safe.
        return generator.integers(
            256 if numpy_type == np.uint8 else 2, size=shape, dtype=numpy_type
        )
    if dtype.is_bool:
        return np.zeros(shape, bool)
    raise ModelError(f"the input {key!r} is of type {dtype.name}; give its value")


def compare(name: str, expected: Any, actual: Any, tolerance: float | None) -> OutputCheck:
    if expected.shape != actual.shape:
        return OutputCheck(name, problem=f"its shape was {expected.shape} and is {actual.shape}")
    is_text = expected.dtype.kind in "OS" and actual.dtype.kind in "OS"
    if expected.dtype != actual.dtype and not is_text:
        return OutputCheck(name, problem=f"its type was {expected.dtype} and is {actual.dtype}")
    if expected.dtype.kind not in "fc" and expected.dtype.name not in _TOLERANCES:
        if differing := np.count_nonzero(expected != actual):
            return OutputCheck(name, problem=f"{differing} of {expected.size} values differ")
        return OutputCheck(name, largest_error=0.0)
    if tolerance is None:
        tolerance = _TOLERANCES.get(expected.dtype.name, _DEFAULT_TOLERANCE)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    return _compare_numbers(name, expected.astype(wide), actual.astype(wide), tolerance)


def _compare_numbers(name: str, expected: Any, actual: Any, tolerance: float) -> OutputCheck:
    finite = np.isfinite(expected) & np.isfinite(actual)
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return OutputCheck(name, problem="its NaNs or infinities differ")
    if expected.size and not finite.any():
        return OutputCheck(name, problem="no value is finite in either model; give real inputs")
    error = np.abs(expected[finite] - actual[finite]).max(initial=0)
    return OutputCheck(
        name, float(error), tolerance * float(np.abs(expected[finite]).max(initial=0))
    )
