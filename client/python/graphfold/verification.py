"""Runs two models on the same inputs, and compares what they compute."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from graphfold.checks import OutputCheck, Verification
from graphfold.errors import ModelError
from graphfold.exports import exported
from graphfold.model_files import PathLike
from graphfold.model_source import ModelSource
from graphfold.options import signature_keys

__all__ = ["OutputCheck", "Verification", "verify"]


def verify(
    before: Any,
    after: Any,
    *,
    inputs: Mapping[str, Any] | None = None,
    samples: Any = None,
    outputs: Iterable[str] = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    signature: str | Iterable[str] = "",
    checkpoint: PathLike | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    min_sqnr: float | None = None,
) -> Verification:
    """Runs `before` and `after` in TensorFlow. Each is of any kind that Client.optimize takes.

    They run in child processes, in three settings: Grappler off, Grappler with oneDNN, and Grappler
    without oneDNN. A setting in which `before` itself fails or differs is skipped.

    Args:
        inputs: Values by node name or signature key. Other inputs get seeded random values.
        samples: Like `inputs`, or one array for a model with one input, with samples along the
            first axis. They run in batches.
        outputs: What to compare. The default is the outputs of every signature or, without
            signatures, the sinks of `after`.
        shapes: Shapes for random inputs. Unknown sizes are otherwise 2 for the first, and then 64.
        signature: The signatures to compare. The default is all.
        checkpoint: Holds the variables of a MetaGraph. Without it, `before` is initialized, and
            `after` gets the same values.
        tolerance: The error allowed, as a share of the output's largest magnitude. The default
            is 1e-4, but 1e-2 for half and 5e-2 for bfloat16. Other types must be equal.
        min_sqnr: In place of `tolerance`, for a quantized model: the signal over noise, in
            decibels, that floats must hold. Three quarters of other values must be equal. Since
            int8 ops need oneDNN, a setting without it is skipped if they fail there.

    Raises:
        ModelError: `before` runs in no setting, or `after` cannot be loaded.
    """
    if tolerance is not None and min_sqnr is not None:
        raise TypeError("give tolerance= or min_sqnr=, not both")
    require_tensorflow()
    # These need NumPy, which comes with TensorFlow.
    from graphfold.comparison import Criterion
    from graphfold.samples import as_arrays, check_has_samples
    from graphfold.trial import Trial, plain_value
    from graphfold.trial_runner import run_trial

    values = {name: plain_value(value) for name, value in (inputs or {}).items()}
    check_has_samples(values)
    with exported(before) as first, exported(after) as second:
        trial = Trial(
            ModelSource.of(first.model, checkpoint),
            ModelSource.of(second.model, checkpoint),
            values=values,
            samples=as_arrays(samples),
            shapes={name: list(shape) for name, shape in (shapes or {}).items()},
            outputs=[outputs] if isinstance(outputs, str) else list(outputs),
            signatures=signature_keys(signature),
            seed=seed,
        )
        return run_trial(trial, Criterion(tolerance, min_sqnr))


def require_tensorflow() -> None:
    if find_spec("tensorflow") is None:
        raise ModelError("verify runs models in TensorFlow, which is not installed")
