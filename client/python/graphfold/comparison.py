"""Compares what two models computed, in each setting. Only verify imports this."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from graphfold.checks import SETTINGS, OutputCheck, Setting, SkippedCheck, Verification
from graphfold.errors import ModelError
from graphfold.trial import Case, Outcome

_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}
_DEFAULT_TOLERANCE = 1e-4
# Noise turns close calls, so the classes that a quantized model picks cannot all be the same.
_SHARE_OF_CHANGED_CLASSES = 0.25
# Without oneDNN, an int8 op has no kernel, or one that gives nothing.
_NO_INT8_KERNEL = re.compile("Quantize|Missing 0-th output")


@dataclass(frozen=True)
class Criterion:
    """The arguments of verify with these names. Without either, only rounding is allowed."""

    tolerance: float | None = None
    min_sqnr: float | None = None


@dataclass
class Comparison:
    """Collects checks. The right values are the first model's, in the first setting it runs in."""

    criterion: Criterion
    outputs: list[OutputCheck] = field(default_factory=list)
    skipped: list[SkippedCheck] = field(default_factory=list)

    def verification(self) -> Verification:
        if not self.outputs:
            raise ModelError("there is no output to compare; name the outputs")
        return Verification(self.outputs, self.skipped)

    def add_missing(self, name: str, problem: str) -> None:
        everywhere = tuple(setting.name for setting in SETTINGS)
        self.outputs.append(OutputCheck(name, problem=problem, failed_in=everywhere))

    def add_case(
        self, case: Case, before: Mapping[Setting, Outcome], after: Mapping[Setting, Outcome]
    ) -> None:
        """`after` needs only the settings in which `before` has values."""
        for key in case.outputs:
            if key in case.after.fetches:
                self._add_output(case.prefix + key, key, before, after)
            else:
                self.add_missing(case.prefix + key, "the second model lacks it")

    def _add_output(
        self,
        name: str,
        key: str,
        before: Mapping[Setting, Outcome],
        after: Mapping[Setting, Outcome],
    ) -> None:
        ran = {setting: each for setting, each in before.items() if isinstance(each, dict)}
        reference = next(iter(ran))

        def check(outcome: Outcome, which: str, criterion: Criterion) -> OutputCheck:
            if isinstance(outcome, ModelError):
                return OutputCheck(name, problem=f"the {which} model does not run: {outcome}")
            expected = np.asarray(ran[reference][key])
            return compare(name, expected, np.asarray(outcome[key]), criterion)

        checks = {}
        for setting, outcome in before.items():
            original = check(outcome, "first", Criterion(self.criterion.tolerance))
            if setting == reference or original.passed:
                if self._needs_onednn(setting, after[setting]):
                    self.skipped.append(SkippedCheck(name, setting.name, "int8 ops need oneDNN"))
                else:
                    checks[setting] = check(after[setting], "second", self.criterion)
                continue
            differs = f"the first model itself differs: {original.finding}"
            reason = differs if setting in ran else original.finding
            self.skipped.append(SkippedCheck(name, setting.name, reason))
        unchecked = OutputCheck(name, problem="no setting runs both models")
        self.outputs.append(_worst(checks) if checks else unchecked)

    def _needs_onednn(self, setting: Setting, outcome: Outcome) -> bool:
        may_be_int8 = self.criterion.min_sqnr is not None and not setting.onednn
        failure = str(outcome) if isinstance(outcome, ModelError) else ""
        return may_be_int8 and _NO_INT8_KERNEL.search(failure) is not None


def _worst(checks: Mapping[Setting, OutputCheck]) -> OutputCheck:
    if failed := [setting for setting, check in checks.items() if not check.passed]:
        return replace(checks[failed[0]], failed_in=tuple(setting.name for setting in failed))
    return max(checks.values(), key=lambda check: check.largest_error)


def compare(name: str, expected: Any, actual: Any, criterion: Criterion) -> OutputCheck:
    if expected.shape != actual.shape:
        return OutputCheck(name, problem=f"its shape was {expected.shape} and is {actual.shape}")
    is_text = expected.dtype.kind in "OS" and actual.dtype.kind in "OS"
    if expected.dtype != actual.dtype and not is_text:
        return OutputCheck(name, problem=f"its type was {expected.dtype} and is {actual.dtype}")
    if expected.dtype.kind not in "fc" and expected.dtype.name not in _TOLERANCES:
        allowed = 0 if criterion.min_sqnr is None else _SHARE_OF_CHANGED_CLASSES * expected.size
        differing = np.count_nonzero(expected != actual)
        if differing > allowed:
            return OutputCheck(name, problem=f"{differing} of {expected.size} values differ")
        return OutputCheck(name, largest_error=0.0)
    tolerance = criterion.tolerance
    if tolerance is None:
        tolerance = _TOLERANCES.get(expected.dtype.name, _DEFAULT_TOLERANCE)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    check = _compare_numbers(name, expected.astype(wide), actual.astype(wide), tolerance)
    return replace(check, min_sqnr=criterion.min_sqnr)


def _compare_numbers(name: str, expected: Any, actual: Any, tolerance: float) -> OutputCheck:
    finite = np.isfinite(expected) & np.isfinite(actual)
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return OutputCheck(name, problem="its NaNs or infinities differ")
    if expected.size and not finite.any():
        return OutputCheck(name, problem="no value is finite in either model; give real inputs")
    errors = np.abs(expected[finite] - actual[finite])
    magnitudes = np.abs(expected[finite])
    allowed = tolerance * float(magnitudes.max(initial=0))
    sqnr_db = _decibels(float(np.sum(magnitudes**2)), float(np.sum(errors**2)))
    return OutputCheck(name, float(errors.max(initial=0)), allowed, sqnr_db=sqnr_db)


def _decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return math.inf
    return 10 * (math.log10(signal) - math.log10(noise)) if signal > 0 else -math.inf
