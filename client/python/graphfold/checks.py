"""What verify finds, and the settings of TensorFlow that it looks in."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Setting:
    name: str
    grappler: bool
    onednn: bool


# Only oneDNN runs channels-first ops on a CPU, so the setting that judges the arithmetic has it.
GRAPPLER_OFF = Setting("Grappler off", grappler=False, onednn=True)
SETTINGS = (
    GRAPPLER_OFF,
    Setting("Grappler with oneDNN", grappler=True, onednn=True),
    Setting("Grappler without oneDNN", grappler=True, onednn=False),
)


@dataclass(frozen=True)
class OutputCheck:
    """One output. It passes if there is no `problem` and `largest_error` <= `allowed_error`.

    Under a noise floor, it passes instead if `sqnr_db` >= `min_sqnr`.
    The figures are those of the first setting that failed, or else of the least exact one.
    """

    name: str
    largest_error: float = float("inf")
    allowed_error: float = 0.0
    # Why the values could not be compared, such as a changed shape.
    problem: str = ""
    # The names of the settings in which it failed.
    failed_in: tuple[str, ...] = ()
    sqnr_db: float = float("inf")
    min_sqnr: float | None = None

    @property
    def passed(self) -> bool:
        if self.min_sqnr is not None:
            return not self.problem and self.sqnr_db >= self.min_sqnr
        return not self.problem and self.largest_error <= self.allowed_error

    @property
    def finding(self) -> str:
        if self.min_sqnr is not None and not self.problem:
            return f"{self.sqnr_db:.1f} dB of signal over noise (needed {self.min_sqnr:.1f})"
        errors = f"largest error {self.largest_error:.3g} (allowed {self.allowed_error:.3g})"
        return self.problem or errors

    def __str__(self) -> str:
        depends_on_setting = 0 < len(self.failed_in) < len(SETTINGS)
        where = f"{', '.join(self.failed_in)}: " if depends_on_setting else ""
        return f"{'PASSED' if self.passed else 'FAILED'} {self.name}: {where}{self.finding}"


@dataclass(frozen=True)
class SkippedCheck:
    """An output that was not compared in one setting, because the first model is wrong there,
    or because the second needs oneDNN."""

    name: str
    setting: str
    reason: str

    def __str__(self) -> str:
        return f"SKIPPED {self.name}: {self.setting}: {self.reason}"


@dataclass(frozen=True)
class Verification:
    """True if every output passed. As text, one line per output and per skipped check."""

    outputs: Sequence[OutputCheck]
    skipped: Sequence[SkippedCheck] = ()

    @property
    def passed(self) -> bool:
        return all(output.passed for output in self.outputs)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(map(str, [*self.outputs, *self.skipped]))
