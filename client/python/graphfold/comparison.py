"""Compares what two models computed, in each setting. Only verify imports this."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from graphfold.checks import SETTINGS, OutputCheck, Setting, SkippedCheck, Verification
from graphfold.errors import ModelError
from graphfold.trial import Case, Outcome

_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}
_DEFAULT_TOLERANCE = 1e-4


@dataclass
class Comparison:
    """Collects checks. The right values are the first model's, in the first setting it runs in."""

    tolerance: float | None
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

        def check(outcome: Outcome, which: str) -> OutputCheck:
            if isinstance(outcome, ModelError):
                return OutputCheck(name, problem=f"the {which} model does not run: {outcome}")
            expected = np.asarray(ran[reference][key])
            return compare(name, expected, np.asarray(outcome[key]), self.tolerance)

        checks = {}
        for setting, outcome in before.items():
            original = check(outcome, "first")
            if setting == reference or original.passed:
                checks[setting] = check(after[setting], "second")
                continue
            differs = f"the first model itself differs: {original.finding}"
            reason = differs if setting in ran else original.finding
            self.skipped.append(SkippedCheck(name, setting.name, reason))
        self.outputs.append(_worst(checks))


def _worst(checks: Mapping[Setting, OutputCheck]) -> OutputCheck:
    if failed := [setting for setting, check in checks.items() if not check.passed]:
        return replace(checks[failed[0]], failed_in=tuple(setting.name for setting in failed))
    return max(checks.values(), key=lambda check: check.largest_error)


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
