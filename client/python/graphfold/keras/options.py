"""The options of `quantize`, and the pipelines that they stand for."""

import difflib
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

# The variable that counts training steps, as the passes see it.
STEP = "graphfold_step"


@dataclass(frozen=True)
class Options:
    freeze_delay: int | None
    quant_delay: int
    weight_bits: int
    activation_bits: int
    skipped_layers: Sequence[Any]
    server: str | None

    def __post_init__(self) -> None:
        for name in ("freeze_delay", "quant_delay", "weight_bits", "activation_bits"):
            value = getattr(self, name)
            is_absent = value is None and name == "freeze_delay"
            if not is_absent and not hasattr(value, "__index__"):
                raise TypeError(f"{name} must be an integer, not {value!r}")

    def fold(self, is_training: bool, skipped_scopes: Iterable[str]) -> str:
        return _call(
            "fold_training_batch_norms", is_training, skipped_scopes, self._numbers("freeze_delay")
        )

    def fake_quant(self, is_training: bool, skipped_scopes: Iterable[str]) -> str:
        arguments = [
            "placement=tflite",
            *self._numbers("quant_delay", "weight_bits", "activation_bits"),
        ]
        return _call("insert_fake_quant", is_training, skipped_scopes, arguments)

    def _numbers(self, *names: str) -> list[str]:
        given = {name: getattr(self, name) for name in names}
        return [
            f"{name}={operator.index(each)}" for name, each in given.items() if each is not None
        ]


def _call(name: str, is_training: bool, skipped_scopes: Iterable[str], others: list[str]) -> str:
    # TensorFlow allows no quote in a name scope.
    skips = [f'skip="{scope}"' for scope in skipped_scopes]
    arguments = [f"is_training={str(is_training).lower()}", f"step={STEP}", *others, *skips]
    return f"{name}({', '.join(arguments)})"


def layers_of(model: Any) -> list[Any]:
    """`model` and its layers at any depth, which no public method of Keras gives."""
    return list(model._flatten_layers())


def skipped_layers(model: Any, skip: Any) -> list[Any]:
    """A name stands for every layer that has it."""
    layers = layers_of(model)
    found = []
    for wanted in skip if isinstance(skip, Iterable) and not isinstance(skip, str) else [skip]:
        matches = [layer for layer in layers if layer is wanted or layer.name == wanted]
        if not matches:
            name = str(getattr(wanted, "name", wanted))
            near = difflib.get_close_matches(name, [layer.name for layer in layers], n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise ValueError(f"skip names {name!r}, which is no layer of {model.name!r}.{hint}")
        found += matches
    return found
