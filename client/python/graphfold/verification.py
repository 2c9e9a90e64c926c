"""Runs two models on the same inputs, and compares what they compute."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from graphfold.errors import ModelError
from graphfold.model_files import PathLike

if TYPE_CHECKING:
    from graphfold.loaded_model import LoadedModel, Signature


@dataclass(frozen=True)
class OutputCheck:
    """One output. It passes if there is no `problem` and `largest_error` <= `allowed_error`."""

    name: str
    largest_error: float = float("inf")
    allowed_error: float = 0.0
    # Why the values could not be compared, such as a changed shape.
    problem: str = ""

    @property
    def passed(self) -> bool:
        return not self.problem and self.largest_error <= self.allowed_error

    def __str__(self) -> str:
        errors = f"largest error {self.largest_error:.3g} (allowed {self.allowed_error:.3g})"
        return f"{'PASSED' if self.passed else 'FAILED'} {self.name}: {self.problem or errors}"


@dataclass(frozen=True)
class Verification:
    """True if every output passed. As text, one line per output."""

    outputs: Sequence[OutputCheck]

    @property
    def passed(self) -> bool:
        return all(output.passed for output in self.outputs)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(map(str, self.outputs))


def verify(
    before: Any,
    after: Any,
    *,
    inputs: Mapping[str, Any] | None = None,
    outputs: Iterable[str] = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    signature: str = "",
    checkpoint: PathLike | None = None,
    seed: int = 0,
    tolerance: float | None = None,
) -> Verification:
    """Runs `before` and `after` in TensorFlow. Each is of any kind that Client.optimize takes.

    Args:
        inputs: Values by node name or signature key. Other inputs get seeded random values.
        outputs: What to compare. The default is the outputs of every signature or, without
            signatures, the sinks of `after`.
        shapes: Shapes for random inputs. Unknown sizes are otherwise 2 for the first, and then 64.
        signature: The one signature to compare.
        checkpoint: Holds the variables of a MetaGraph. Without it, `before` is initialized, and
            `after` gets the same values.
        tolerance: The error allowed, as a share of the output's largest magnitude. The default
            is 1e-4, but 1e-2 for half and 5e-2 for bfloat16. Other types must be equal.

    Raises:
        ModelError: `before` cannot be run, or `after` cannot be loaded.
    """
    if find_spec("tensorflow") is None:
        raise ModelError("verify runs models in TensorFlow, which is not installed")
    from graphfold.comparison import Trial
    from graphfold.loaded_model import LoadedModel

    names = [outputs] if isinstance(outputs, str) else list(outputs)
    trial = Trial(inputs or {}, shapes or {}, seed, tolerance)
    with (
        closing(LoadedModel(before, checkpoint)) as old,
        closing(LoadedModel(after, checkpoint)) as new,
    ):
        if checkpoint is None:
            new.copy_initial_values(old)
        trial.check_names(old, new)
        offered = _signatures_to_compare(old, new, signature, names)
        checks = []
        for key, ends in offered.items():
            if key is None or not new.signatures:
                new_ends = ends
            elif key in new.signatures:
                new_ends = new.signatures[key]
            else:
                checks.append(OutputCheck(key, problem="the second model lacks this signature"))
                continue
            checks += trial.run(old, ends, new, new_ends, f"{key}/" if len(offered) > 1 else "")
    if not checks:
        raise ModelError("there is no output to compare; name the outputs")
    return Verification(checks)


def _signatures_to_compare(
    old: "LoadedModel", new: "LoadedModel", key: str, outputs: list[str]
) -> dict[str | None, "Signature"]:
    """The first model's ends, by signature. Under None are ends that go by tensor names."""
    offered = old.signatures or new.signatures
    if key and key not in offered:
        raise ModelError(f"there is no signature {key!r}, only {sorted(offered)}")
    chosen: dict[str | None, Signature] = {
        name: ends.narrowed_to(outputs) if outputs else ends
        for name, ends in offered.items()
        if key in ("", name) and set(outputs) <= set(ends.outputs)
    }
    return chosen or {None: new.signature_of(outputs or new.sinks())}
