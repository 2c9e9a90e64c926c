"""What verify does in TensorFlow: it plans the calls of both models, and makes them.

The jobs import TensorFlow only as they run, so a process can hand them to a child without it.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from graphfold.errors import ModelError
from graphfold.model_objects import tensor_name
from graphfold.model_source import ModelSource
from graphfold.samples import UNNAMED, in_batches, joined, named_for

if TYPE_CHECKING:
    from graphfold.loaded_model import LoadedModel, Signature

_BATCH_SIZE = 2
_OTHER_SIZE = 64

# The values of a call's outputs by key, or why there are none.
Outcome = dict[str, Any] | ModelError


class FirstModelError(ModelError):
    """The first model cannot be loaded or run, so there is nothing to compare with."""


@dataclass(frozen=True)
class Call:
    # Tensor names by output key, and for each batch the values by tensor name.
    fetches: Mapping[str, str]
    batches: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Case:
    """One signature, as a call of each model. Outputs that the second lacks are in neither."""

    prefix: str
    outputs: Sequence[str]
    before: Call
    after: Call


@dataclass(frozen=True)
class Plan:
    # By signature. None stands for one that the second model lacks.
    cases: Mapping[str, Case | None]
    # Random initializers would give each model, in each setting, different weights.
    initial_values: Mapping[str, Any]


@dataclass(frozen=True)
class Trial:
    """What the caller of verify has asked for."""

    before: ModelSource
    after: ModelSource
    values: Mapping[str, Any]
    samples: Mapping[str, Any]
    shapes: Mapping[str, Sequence[int]]
    outputs: list[str]
    signatures: Sequence[str]
    seed: int

    def plan(self) -> Plan:
        """A job."""
        from graphfold.loaded_model import LoadedModel

        try:
            old = LoadedModel(self.before, grappler=False)
        except ModelError as error:
            raise FirstModelError(str(error)) from error
        with closing(old), closing(LoadedModel(self.after, grappler=False)) as new:
            self._check_names(old, new)
            return Plan(self._cases(old, new), old.initial_values())

    def _check_names(self, *models: "LoadedModel") -> None:
        """A mistyped input would otherwise be replaced by random values, unnoticed."""
        keys = {key for m in models for ends in m.signatures.values() for key in ends.inputs}
        known = f"; their inputs are {sorted(keys)}" if keys else ""
        for name in sorted({*self.values, *self.shapes, *self.samples} - {UNNAMED}):
            if name not in keys and not any(model.has(name) for model in models):
                raise ModelError(f"neither model has an input {name!r}{known}")

    def _cases(self, old: "LoadedModel", new: "LoadedModel") -> dict[str, Case | None]:
        chosen = self._chosen_signatures(old.signatures or new.signatures)
        if not chosen:
            ends = new.signature_of(self.outputs or new.sinks())
            self._check_samples_fit(new, [ends])
            return {"": self._case(old, ends, new, ends, prefix="")}
        self._check_samples_fit(new, [new.signatures.get(key, chosen[key]) for key in chosen])
        cases: dict[str, Case | None] = {}
        for key, ends in chosen.items():
            new_ends = new.signatures.get(key) if new.signatures else ends
            prefix = f"{key}/" if len(chosen) > 1 else ""
            cases[key] = self._case(old, ends, new, new_ends, prefix) if new_ends else None
        return cases

    def _check_samples_fit(self, model: "LoadedModel", offered: Sequence["Signature"]) -> None:
        shapes = [self._open_inputs(model, ends) for ends in offered]
        if UNNAMED not in self.samples or any(named_for(self.samples, each) for each in shapes):
            return
        inputs = sorted({f"{key!r} {shape}" for each in shapes for key, shape in each.items()})
        raise ModelError(
            f"the samples have the shape {self.samples[UNNAMED].shape}, but the model takes "
            f"{', '.join(inputs) or 'nothing'}. Pass samples along the first axis, and for "
            "several inputs a dictionary by name"
        )

    def _chosen_signatures(self, offered: Mapping[str, "Signature"]) -> dict[str, "Signature"]:
        for key in self.signatures:
            if key not in offered:
                raise ModelError(f"there is no signature {key!r}, only {sorted(offered)}")
        return {
            key: ends.narrowed_to(self.outputs) if self.outputs else ends
            for key, ends in offered.items()
            if key in (self.signatures or offered) and set(self.outputs) <= set(ends.outputs)
        }

    def _case(
        self,
        old: "LoadedModel",
        old_ends: "Signature",
        new: "LoadedModel",
        new_ends: "Signature",
        prefix: str,
    ) -> Case:
        if unknown := [key for key, name in old_ends.outputs.items() if not old.has(name)]:
            raise ModelError(f"the first model has no output {unknown[0]!r}")
        shapes = self._open_inputs(new, new_ends)
        samples = in_batches(named_for(self.samples, shapes), shapes)
        batches = [self._input_values(new, new_ends, batch) for batch in samples]
        kept = {key for key, name in new_ends.outputs.items() if new.has(name)}
        shared = [key for key in old_ends.outputs if key in kept]

        def call(model: "LoadedModel", ends: "Signature") -> Call:
            fetches = {key: ends.outputs[key] for key in shared}
            return Call(fetches, [_feeds(model, ends, values) for values in batches])

        return Case(prefix, list(old_ends.outputs), call(old, old_ends), call(new, new_ends))

    def _open_inputs(self, model: "LoadedModel", ends: "Signature") -> dict[str, Any]:
        """The shapes, by key, of the inputs that have no value yet."""
        given = _feeds(model, ends, self.values)
        tensors = {key: model.tensor(name) for key, name in sorted(ends.inputs.items())}
        return {
            key: tensor.shape
            for key, tensor in tensors.items()
            if tensor is not None and ends.inputs[key] not in given and tensor.op.type != "Const"
        }

    def _input_values(
        self, model: "LoadedModel", ends: "Signature", batch: Mapping[str, Any]
    ) -> dict[str, Any]:
        generator = np.random.default_rng(self.seed)
        values = {**self.values, **batch}
        sampled = _feeds(model, ends, batch)
        batch_size = next((len(each) for each in sampled.values() if each.ndim), _BATCH_SIZE)
        shapes = _feeds(model, ends, self.shapes)
        for key, declared in self._open_inputs(model, ends).items():
            name = ends.inputs[key]
            if name not in sampled:
                shape = shapes[name] if name in shapes else shape_for(key, declared, batch_size)
                values[key] = random_value(key, model.tensor(name).dtype, shape, generator)
        return values


def make_calls(
    source: ModelSource,
    grappler: bool,
    initial_values: Mapping[str, Any],
    calls: Mapping[str, Call],
) -> dict[str, Outcome]:
    """A job. It raises ModelError if the model cannot be loaded."""
    from graphfold.loaded_model import LoadedModel

    outcomes: dict[str, Outcome] = {}
    with closing(LoadedModel(source, grappler)) as model:
        model.assign(initial_values)
        for key, call in calls.items():
            try:
                runs = [model.run(call.fetches, feeds) for feeds in call.batches]
                outcomes[key] = {name: joined([run[name] for run in runs]) for name in call.fetches}
            except ModelError as error:
                outcomes[key] = error
    return outcomes


def _feeds(model: "LoadedModel", ends: "Signature", values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` by tensor name, less those that `model` lacks."""
    named = {ends.inputs.get(key, tensor_name(key)): value for key, value in values.items()}
    return {name: value for name, value in named.items() if model.has(name)}


def plain_value(value: Any) -> Any:
    """A child cannot unpickle an array whose class only the caller's script has."""
    return np.asarray(value) if hasattr(value, "__array__") else value


def shape_for(key: str, shape: Any, batch_size: int = _BATCH_SIZE) -> list[int]:
    if shape.rank is None:
        raise ModelError(f"the rank of the input {key!r} is unknown; give its shape or its value")
    return [
        (_OTHER_SIZE if axis else batch_size) if size is None else size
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
