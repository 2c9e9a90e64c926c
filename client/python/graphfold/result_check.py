"""The `verify=` of optimize: turns its data and the call's options into a call of verify."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from graphfold.checks import Verification
from graphfold.errors import VerificationError
from graphfold.exports import Export, is_path
from graphfold.model_files import PathLike
from graphfold.sample_files import named_samples, read_samples
from graphfold.v1.model_pb2 import OptimizeOptions
from graphfold.v1.report_pb2 import Report
from graphfold.verification import require_tensorflow, verify

_NOISY_PASSES = {"insert_fake_quant", "quantize_int8", "quantize_weights", "round_weights"}
_USUAL_FLOOR = 20.0
# Other samples than those that the report measured may be this much noisier.
_MARGIN = 3.0


def result_check(
    data: Any,
    source: Export,
    options: OptimizeOptions,
    checkpoint: PathLike | None,
    tolerance: float | None,
    min_sqnr: float | None,
) -> Callable[[Any, Report], Verification] | None:
    """A function that raises unless a result gives the values of `source`; None for no check."""
    if data is None or data is False:
        return None
    require_tensorflow()
    arguments: dict[str, Any] = {
        "samples": _samples(data, source.input_names),
        "inputs": {name: _constant(text) for name, text in options.constants.items()},
        "outputs": list(options.outputs),
        "signature": [options.signature, *options.signatures],
        "checkpoint": checkpoint,
        "tolerance": tolerance,
    }

    def check(result: Any, report: Report) -> Verification:
        floor = noise_floor(report) if tolerance is None and min_sqnr is None else min_sqnr
        found = verify(source.model, result, min_sqnr=floor, **arguments)
        if not found:
            raise VerificationError(found)
        return found

    return check


def noise_floor(report: Report) -> float | None:
    """The decibels that a result must hold; None unless a pass rounded values on purpose."""
    if not any(step.rewrites and step.name in _NOISY_PASSES for step in report.passes):
        return None
    if not report.quantization.HasField("sqnr_db"):
        return _USUAL_FLOOR
    return min(_USUAL_FLOOR, report.quantization.sqnr_db - _MARGIN)


def _samples(data: Any, input_names: Sequence[str]) -> Any:
    if data is True:
        return None
    return read_samples(data) if is_path(data) else named_samples(data, input_names, "verify")


def _constant(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text.lower())
    return text
